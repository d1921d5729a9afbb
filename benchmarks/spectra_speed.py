"""Spectra against WeightWatcher, edits against svd_lowrank, and memory: python benchmarks/spectra_speed.py

WeightWatcher comes with the `peers` extra.
"""

import json
import logging
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import transformers
from measure import measure
from sizes import gpt2, sized

from stagewise._spectra.weights.bands import Band
from stagewise._spectra.weights.editor import Edit, Editor, editable_matrices
from stagewise._spectra.weights.matrices import Layout, loaded_weights
from stagewise._spectra.weights.singular_values import spectra
from stagewise._spectra.weights.stored import stored_weights

MODEL, LAYERS, ROUNDS = gpt2(), 2, 3
SHARES = np.arange(1, 11) / 10


def race(title, ours, theirs):
    seconds = np.zeros((ROUNDS, 2))
    for row in seconds:
        for n, job in enumerate((ours, theirs)):
            began = time.perf_counter()
            job()
            row[n] = time.perf_counter() - began
    (own, other), shares = np.median(seconds, 0), seconds[:, 0] / seconds[:, 1]
    print(f"{title}: {own:.1f} s against {other:.1f} s,", end=" ")
    print(f"{np.median(shares):.2f} of its time ({shares.min():.2f} to {shares.max():.2f})", flush=True)


def against_weightwatcher(model, stored):
    """The same four tensors of each layer. Ours are read from the file as well."""
    from weightwatcher import WeightWatcher

    layout, found = Layout(stored), {}
    chosen = layout.choose("qkv,o,up,down", range(LAYERS))
    watcher = WeightWatcher(model=torch.nn.Sequential(*model.transformer.h[:LAYERS]), log_level=logging.ERROR)
    race(
        "WeightWatcher.analyze",
        lambda: found.update(ours=spectra(layout, stored, None, chosen)),
        lambda: found.update(theirs=watcher.analyze()),
    )
    np.testing.assert_allclose(found["ours"]["largest"], found["theirs"]["sv_max"], rtol=1e-4)


def against_svd_lowrank(model, stored):
    weights = loaded_weights(model, MODEL, stored.family)
    layout = Layout(weights)
    matrices = editable_matrices(layout, layout.choose("attention", [0]), False)

    def ours():
        editor = Editor(weights, None, matrices)
        for share in SHARES:
            with editor.trying(Edit(Band("top", 0, share))):
                pass

    def theirs():
        for share in SHARES:
            for matrix in matrices:
                original = matrix.read(weights)
                left, values, right = torch.svd_lowrank(original, q=int(share * min(original.shape)))
                _ = left * values @ right.T

    race("svd_lowrank for each share", ours, theirs)


def memory(scratch):
    for layers in sized((2, 20), [1]):
        folder = Path(scratch, str(layers))
        config = transformers.GPT2Config(
            n_layer=layers, n_embd=512, n_head=8, vocab_size=8, bos_token_id=0, eos_token_id=0
        )
        transformers.GPT2Model(config).save_pretrained(folder)
        run = measure("spectrum", folder, "--out", folder / "run", "--json")
        size = (folder / "model.safetensors").stat().st_size / 1e9
        found = len(json.loads(run.output)["matrices"])
        print(f"{layers} layers, {size:.2f} GB on disk, {found} spectra: {run.gigabytes:.2f} GB")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        memory(scratch)
    model, stored = transformers.AutoModelForCausalLM.from_pretrained(MODEL), stored_weights(MODEL)
    if find_spec("weightwatcher"):
        against_weightwatcher(model, stored)
    else:
        print("WeightWatcher is not installed, and is left out.")
    against_svd_lowrank(model, stored)


if __name__ == "__main__":
    main()

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import two_ranks
from helpers import random_model
from loops import RECORDS, TOKENIZER

import stagewise
from stagewise._record.opening import open_run


def scores(out):
    folder = open_run(out)
    assert folder.status() == "finished"
    return [
        folder.results(p["step"]).select("step", "item", "form_loss", "content_loss").to_numpy()
        for p in folder.probes()
    ]


def test_two_processes_under_ddp_and_fsdp2_give_one_processs_scores():
    random_model("llama", TOKENIZER, tie_word_embeddings=True).save_pretrained("base")
    TOKENIZER.save_pretrained("base")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    done = subprocess.run(
        [*launch, two_ranks.__file__], env=os.environ | loopback, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-6000:]

    stagewise.run(RECORDS, out="alone", **two_ranks.OPTIONS | {"accumulate": 1})
    two_ranks.watch(lambda model: model, "watch-alone")
    stagewise.teach(RECORDS, out="taught-alone", **two_ranks.TEACHING)
    watched = ("watch-alone", "watch-ddp"), ("watch-alone", "watch-fsdp")
    for one, two in (("alone", "ddp"), ("alone", "fsdp"), ("taught-alone", "taught"), *watched):
        for expected, found in zip(scores(one), scores(two), strict=True):
            assert found == pytest.approx(expected, abs=2e-3), two
    assert scores("scan")[-1][:, 1:] == pytest.approx(scores("alone")[-1][:, 1:], abs=2e-3)
    swapped = stagewise.score(RECORDS, "base").table["swapped_loss"].to_list()
    assert all(
        json.loads(Path(f"score-{rank}.json").read_text()) == pytest.approx(swapped, abs=1e-4) for rank in (0, 1)
    )
    first, second = (json.loads(Path(f"rates-{rank}.json").read_text()) for rank in (0, 1))
    assert first == second and first[0] == 2e-2 and first[-1] == pytest.approx(6e-3)

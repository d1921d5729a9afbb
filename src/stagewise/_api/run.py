"""`run`: plain fine-tuning, with its stages dated."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from stagewise._analysis.facts import FactsResult
from stagewise._analysis.running_text import TextResult
from stagewise._data.corpus import Corpus
from stagewise._data.formats.tables import Source
from stagewise._data.pairs import PairSet
from stagewise._data.running_text import RunningText
from stagewise._data.sources import as_trainable
from stagewise._models.options import DeviceMap
from stagewise._probes.plan import Plan
from stagewise._runs.training import Method, carry_out
from stagewise._spectra.page import MODEL_RUN_WITH_SPECTRA
from stagewise._spectra.probe import spectra_probe
from stagewise._training.loop import Job, RunOptions
from stagewise._training.settings import DEMO, Settings, methods, model_name
from stagewise._training.tuning import fine_tuning


def run(
    data: Source | Corpus | RunningText | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    steps: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    limit: int | None = None,
    hold_out: float | None = None,
    probe_facts: int | None = None,
    probes_per_doubling: int | None = None,
    spectra: str | None = None,
    lora: bool | None = None,
    lora_rank: int | None = None,
    mixed_precision: bool | None = None,
    accumulate: int | None = None,
    pairs: Source | PairSet | None = None,
    probe_pairs: int | None = None,
    own_text: str | os.PathLike[str] | None = None,
    judge: str | os.PathLike[str] | None = None,
    outside: str | os.PathLike[str] | None = None,
    steer: str | Sequence[str] | None = None,
    patience: int | None = None,
    fsdp: bool = False,
    resume: bool = False,
    checkpoint_every: float = 300,
    keep_checkpoint: bool = True,
    device: str = "auto",
    trust_remote_code: bool = False,
    dtype: str | None = None,
    quantize: str | None = None,
    device_map: DeviceMap | None = None,
    revision: str | None = None,
    gradient_checkpointing: bool = False,
    progress: bool = False,
) -> FactsResult | TextResult:
    """Fine-tune a model on facts or running text, date the stages, and write a run folder with its report.

    With no `data`, it draws a few hundred of the built-in facts. A setting left as None takes its default,
    or with `resume` the value that the run was started with. docs/reference.md lists them. A run that is resumed
    with more `steps` is extended. Its last checkpoint is kept for that, unless `keep_checkpoint` is False.
    """
    given: dict[str, Any] = {"model": model and model_name(model), "lora": lora, "lora_rank": lora_rank, "seed": seed}
    given |= {"steps": steps, "lr": lr, "batch_size": batch_size, "accumulate": accumulate, "patience": patience}
    given |= {"limit": limit, "hold_out": hold_out, "mixed_precision": mixed_precision, "spectra": spectra}
    given |= {"probe_facts": probe_facts, "probe_pairs": probe_pairs, "probes_per_doubling": probes_per_doubling}
    given |= {"dtype": dtype, "quantize": quantize, "revision": revision}
    given = {name: value for name, value in given.items() if value is not None}
    if steer is not None:
        given["steer"] = ",".join(methods(steer)) or None
    read = None if data is None else as_trainable(data)
    method = Method(
        "run",
        DEMO if read is None else Settings(),
        Settings.derived,
        tuning_with_spectra,
        run_type=MODEL_RUN_WITH_SPECTRA,
    )
    options = RunOptions(device, progress, resume, checkpoint_every, keep_checkpoint, trust_remote_code, fsdp)
    options = replace(options, device_map=device_map, gradient_checkpointing=gradient_checkpointing)
    return carry_out(method, read, given, out, options, pairs, own_text, judge, outside)


def tuning_with_spectra(settings: Settings, plan: Plan, options: RunOptions) -> Job:
    """Return the job of plain fine-tuning, with a probe of the spectra."""
    return fine_tuning(settings, plan, options, partial(spectra_probe, layers=settings.spectra))

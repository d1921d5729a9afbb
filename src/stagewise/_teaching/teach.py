"""`teach`: add facts to a trained model, at little cost to the rest of it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from stagewise._analysis.facts import FactsResult
from stagewise._data.corpus import Corpus
from stagewise._data.formats.tables import Source
from stagewise._data.sources import as_facts
from stagewise._errors import InputError
from stagewise._models.options import DeviceMap
from stagewise._record.opening import is_run
from stagewise._runs.training import Method, carry_out
from stagewise._teaching.teacher import DEFAULTS, LORA_RANK, teaching, with_steps
from stagewise._training.loop import RunOptions
from stagewise._training.settings import TINY, model_name


def teach(
    data: Source | Corpus | None = None,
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
    lora: bool | None = None,
    lora_rank: int | None = None,
    mixed_precision: bool | None = None,
    own_text: str | os.PathLike[str] | None = None,
    judge: str | os.PathLike[str] | None = None,
    outside: str | os.PathLike[str] | None = None,
    resume: bool = False,
    checkpoint_every: float = 300,
    device: str = "auto",
    trust_remote_code: bool = False,
    dtype: str | None = None,
    quantize: str | None = None,
    device_map: DeviceMap | None = None,
    revision: str | None = None,
    progress: bool = False,
) -> FactsResult:
    """Teach a trained model the facts in `data`, and write a run folder with its report and the `model/`.

    A setting left as None takes its default, or with `resume` the value that the run was started
    with; `data` may then be left out too. docs/teach.md has the method and its results.
    """
    given: dict[str, Any] = {"model": model and model_name(model), "lora": lora, "lora_rank": lora_rank, "seed": seed}
    given |= {"steps": steps, "lr": lr, "batch_size": batch_size, "limit": limit, "hold_out": hold_out}
    given |= {"probe_facts": probe_facts, "probes_per_doubling": probes_per_doubling}
    given |= {"dtype": dtype, "quantize": quantize, "revision": revision}
    given = {name: value for name, value in (given | {"mixed_precision": mixed_precision}).items() if value is not None}
    if data is None and (not resume or not out or not is_run(Path(out))):
        raise InputError(
            "`teach` needs the facts to teach. Give DATA, or --resume with the --out of a run that it began."
        )
    if given.get("model") == TINY:
        raise InputError("`teach` adds facts to a trained model, and --model tiny starts from nothing. Use `run`.")
    defaults = replace(DEFAULTS, lora=True, lora_rank=LORA_RANK) if lora else DEFAULTS
    method = Method("teach", defaults, with_steps, teaching, extends=False)
    options = RunOptions(
        device, progress, resume, checkpoint_every, trust_remote_code=trust_remote_code, device_map=device_map
    )
    facts = None if data is None else as_facts(data)
    return cast(FactsResult, carry_out(method, facts, given, out, options, None, own_text, judge, outside))

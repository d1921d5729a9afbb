"""Take up a run from its folder, and refuse any input that differs from what it was started with."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from stagewise._data.corpus import Corpus
from stagewise._data.pairs import PairSet
from stagewise._data.running_text import RunningText, hold_passages
from stagewise._data.sources import read_corpus
from stagewise._errors import InputError
from stagewise._models.ranks import ALONE, Ranks
from stagewise._paths import PathLike, is_address
from stagewise._probes.plan import Plan, plan_probes
from stagewise._record.corpus import digest, is_same_data, stored_corpus, stored_pairs, stored_text
from stagewise._record.folder import DIVERGED, STOP, UNFINISHED, WRITTEN, RunFolder, explain_read_errors
from stagewise._record.opening import open_run
from stagewise._record.replies import stored_outside_questions
from stagewise._training.settings import Settings


class Inputs(NamedTuple):
    """What the user gave to a command that trains, once its files are read. `chosen` holds the settings."""

    chosen: dict[str, Any]
    data: Corpus | RunningText | None
    pairs: PairSet | None
    own_text: Sequence[str]
    outside: Sequence[str]
    judge: PathLike | None


class Setup(NamedTuple):
    """What a run trains with, and what it measures."""

    settings: Settings
    plan: Plan
    has_steps_left: bool


def resumed_setup(path: Path, command: str, can_extend: bool, inputs: Inputs, ranks: Ranks) -> Setup:
    """Return the setup of the run at `path`, which `command` must have made."""
    folder = ranks.first(lambda: open_run(path))
    # Running text lies in a scratch file, which cannot be sent to another rank. So each rank reads its own.
    is_text = folder.manifest.source == "text" or isinstance(inputs.data, RunningText)
    readers = ALONE if is_text else ranks
    setup = readers.first(lambda: _stored_setup(folder, command, can_extend, inputs))
    if inputs.own_text not in ((), setup.plan.own_text):
        raise InputError(f"{path} was not started with this --own-text. Leave it out, or start a new run.")
    if not setup.has_steps_left:
        return setup
    return setup._replace(plan=_with_replies_as_started(setup.plan, folder, inputs))


def _stored_setup(folder: RunFolder, command: str, can_extend: bool, inputs: Inputs) -> Setup:
    """Return the run's own settings and plan, with any further steps that the user asks for."""
    if folder.manifest.made_by != command:
        raise InputError(f"--out {folder.path} was not made by `stagewise {command}`. Give another folder.")
    with explain_read_errors(folder.path / "run.json"):
        started_with = Settings.stored(folder.manifest.settings)
    settings = started_with.resumed(inputs.chosen)
    is_extended = settings.steps != started_with.steps
    if is_extended and not can_extend:
        raise InputError(
            f"{folder.path} planned its learning rate for {started_with.steps:,} steps. Start a new run for more."
        )

    data = _stored_data(folder, inputs.data)
    plan = _stored_plan(folder, data, settings)
    if inputs.pairs is not None:
        replanned = plan_probes(data, inputs.pairs, settings.probe_facts, settings.probe_pairs, settings.seed)
        if digest(None, replanned.pairs) != digest(None, plan.pairs):
            raise InputError(f"{folder.path} was not started with these --pairs. Leave them out, or start a new run.")
    if is_extended:
        _require_extendable(folder)
    return Setup(settings, plan, has_steps_left=is_extended or folder.status() == UNFINISHED)


def _stored_data(folder: RunFolder, given_again: Corpus | RunningText | None) -> Corpus | RunningText:
    """Return the data that the run was started with. Data that the user has given again must be the same."""
    if isinstance(given_again, Corpus) and not is_same_data(folder, given_again):
        raise InputError(
            f"{given_again.source} is not the data that {folder.path} was started with, or is read with other "
            "options. Leave it out to resume on the run's own copy, or start a new run."
        )
    if folder.manifest.source != "text" and not isinstance(given_again, RunningText):
        return stored_corpus(folder)
    text = given_again if isinstance(given_again, RunningText) else _text_from_its_file(folder)
    if text.digest != folder.manifest.origin.digest:
        raise InputError(
            f"{text.source} is not the text that {folder.path} was started with. Give that, or start a new run."
        )
    return text


def _text_from_its_file(folder: RunFolder) -> RunningText:
    """Read a run's running text again. It may be large, so the run folder holds only its path."""
    record_path = folder.path / "text.json"
    with explain_read_errors(record_path):
        record = json.loads(record_path.read_bytes())
    if not (record.get("path") and Path(record["path"]).exists()):
        raise InputError(f"{folder.path} holds no copy of its running text. Give the same text again, with --resume.")
    return read_corpus(record["path"], encoding=record["encoding"])


def _stored_plan(folder: RunFolder, data: Corpus | RunningText, settings: Settings) -> Plan:
    """Return the plan that probes the same items as the run has so far."""
    data_digest = folder.manifest.origin.digest or ""
    pairs = stored_pairs(folder)
    _, own_text = stored_text(folder, "own_text_loss")
    if isinstance(data, Corpus):
        written = folder.items(WRITTEN) if settings.answering else None
        return Plan(data, folder.items(), pairs, data_digest, own_text=own_text, written=written)
    sample = hold_passages(data, settings.probe_facts, settings.seed)
    return Plan(None, pl.DataFrame(), pairs, data_digest, own_text=own_text, text=sample)


def _require_extendable(folder: RunFolder) -> None:
    """Refuse more steps for a run that ended before its last one."""
    if folder.status() == DIVERGED:
        ending = "diverged"
    elif any(decision["event"] == STOP for decision in folder.decisions()):
        ending = "was ended by --steer stop"
    else:
        return
    raise InputError(f"The run in {folder.path} {ending}, so more --steps would not be taken. Start a new run.")


def _with_replies_as_started(plan: Plan, folder: RunFolder, inputs: Inputs) -> Plan:
    """Return the plan with the questions outside the data that the run had, and by default with its judge."""
    first_judge = folder.manifest.judge
    if inputs.judge is None and is_address(first_judge):
        # A run folder may come from anyone, so it never decides where data and keys are sent.
        raise InputError(f"The judge of {folder.path} is a server. To use it again, add --judge {first_judge}")
    plan = plan.with_replies(inputs.judge or first_judge, inputs.outside)
    first_outside = stored_outside_questions(folder)
    if inputs.outside and tuple(plan.outside) != first_outside:
        raise InputError(f"{folder.path} was not started with this --outside. Leave it out, or start a new run.")
    return replace(plan, outside=first_outside or plan.outside)

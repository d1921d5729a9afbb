"""Find the checkpoints that a user names, and the step of each."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stagewise._errors import InputError
from stagewise._models.hub import NO_NETWORK, check_folder, first_line
from stagewise._paths import PathLike

# The digest of an adapter that changes nothing.
EQUALS_BASE = "base"
_STEP = re.compile(r"(?:step|checkpoint|ckpt|iter)s?[-_=]?(\d+)(k(?![a-z]))?", re.IGNORECASE)
_NUMBER = re.compile(r"(?:^|[-_=])(\d+)$")


class Checkpoint(NamedTuple):
    step: int
    name: str
    revision: str | None
    label: str
    version: str  # changes when its files do
    named_step: int | None = None

    def __fspath__(self) -> str:
        return self.name


def _step_in(name: str) -> int | None:
    if match := _STEP.search(name):
        return int(match[1]) * (1000 if match[2] else 1)
    return int(match[1]) if (match := _NUMBER.search(name)) else None


def one(name: str, step: int) -> Checkpoint:
    """A folder or a hub name."""
    path = Path(name)
    files = sorted(f"{f.name} {f.stat().st_size} {f.stat().st_mtime_ns}" for f in path.glob("*.safetensors"))
    return Checkpoint(step, str(path.resolve()) if path.exists() else name, None, name, "; ".join(files) or name)


def _folder(path: Path) -> Checkpoint:
    """The Trainer's own record of the step counts for more than the folder's name. With neither it is -1."""
    named = step = _step_in(path.resolve().name)
    try:
        step = int(json.loads((path / "trainer_state.json").read_bytes())["global_step"])
    except (OSError, ValueError, KeyError, TypeError):
        step = named
    return one(str(path), -1 if step is None else step)._replace(named_step=named)


def final_model(name: str) -> Checkpoint | str:
    """A folder's own model, where it holds one beside its checkpoints. Otherwise the name."""
    path = Path(name)
    return _folder(path) if any(path.glob("*model*.safetensors")) and any(path.glob("*/*config.json")) else name


def _revisions(name: str) -> list[Checkpoint]:
    from huggingface_hub import list_repo_refs

    try:
        refs = list_repo_refs(name)
    except Exception as error:  # its HTTP client's own errors pass through
        raise InputError(
            f"{name} is no folder, and its revisions cannot be listed. {NO_NETWORK}. ({first_line(error)})"
        ) from None
    commits = {ref.name: ref.target_commit for ref in (*refs.branches, *refs.tags)}
    found = [
        Checkpoint(step, name, commit, f"{name}@{ref}", commit)
        for ref, commit in commits.items()
        if _STEP.search(ref) and (step := _step_in(ref)) is not None
    ]
    return found or [one(name, -1)]


def find_checkpoints(given: PathLike | Sequence[PathLike]) -> tuple[list[Checkpoint], list[str]]:
    """The checkpoints by step, which is -1 for all if none tells it, and notes.

    Only a hub name that is given alone stands for its revisions."""
    found: list[Checkpoint] = []
    alone = isinstance(given, str | os.PathLike)
    for each in [given] if isinstance(given, str | os.PathLike) else given:
        if isinstance(each, Checkpoint):
            found.append(each)
            continue
        name, path = str(each), Path(each)
        if path.is_file():
            raise InputError(f"{name} is a file. Give the folders of checkpoints first, and the facts last.")
        if not path.exists():
            found += _revisions(name) if alone else [one(name, -1)]
            continue
        if (path / "run.json").is_file():
            check_folder(name)
        inner = [
            p
            for p in sorted(path.iterdir())
            if p.is_dir() and _step_in(p.name) is not None and not (p / "run.json").exists()
        ]
        # A checkpoint may hold an optimizer's shards in a numbered folder of its own.
        found += map(_folder, inner if any(any(p.glob("*config.json")) for p in inner) else [path])
    if not found:
        raise InputError("No checkpoint was given. Give a Trainer's output folder, several folders, or a hub model.")
    notes = []
    if any(checkpoint.step >= 0 for checkpoint in found):
        notes = [f"{c.label} is left out: nothing tells its step. Put that in its name." for c in found if c.step < 0]
        found = [checkpoint for checkpoint in found if checkpoint.step >= 0]
    elif len(found) > 1:
        notes = ["No checkpoint's name gives its step, so they are numbered in the order given."]
    # Where two claim one step, the one whose name agrees comes first.
    return sorted(found, key=lambda c: (c.step, c.named_step not in (None, c.step))), notes

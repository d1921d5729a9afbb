"""Find the checkpoints that a user names, and the step of each."""

import filecmp
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from stagewise._errors import InputError
from stagewise._models.hub import NO_NETWORK, check_folder, config_file, fetch, first_line, is_gguf
from stagewise._paths import PathLike
from stagewise._phrasing import some

# The digest of an adapter that changes nothing.
EQUALS_BASE = "base"
_STEP = re.compile(r"(?:step|checkpoint|ckpt|iter)s?[-_=]?(\d+)(k(?![a-z]))?", re.IGNORECASE)
_STAGE = re.compile(r"stage[-_]?(\d+)", re.IGNORECASE)
_SETTINGS = ("chat_template.jinja", "tokenizer_config.json", "generation_config.json", "adapter_config.json")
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

    def has_other_weights(self, version: str) -> bool:
        """Than it had at an earlier version. A hub model's may be no more than its name."""
        return version.partition(" | ")[0] not in (self.version.partition(" | ")[0], self.name)

    @property
    def is_adapter(self) -> bool:
        return not is_gguf(self.name) and fetch(self.name, "adapter_config.json", self.revision) is not None


def _step_in(name: str) -> int | None:
    if match := _STEP.search(name):
        return int(match[1]) * (1000 if match[2] else 1)
    return int(match[1]) if (match := _NUMBER.search(name)) else None


def _stamps(files: Iterable[Path]) -> str:
    return "; ".join(sorted(f"{f.name} {f.stat().st_size} {f.stat().st_mtime_ns}" for f in files))


def one(name: str, step: int, revision: str | None = None) -> Checkpoint:
    """A folder, a GGUF file, or a hub name, whose version is the commit that it now stands at."""
    if not ((path := Path(name)).exists() or is_gguf(name)):
        config = config_file(name, revision)
        label = f"{name}@{revision}" if revision else name
        return Checkpoint(step, name, revision, label, config.parent.name if config else name)
    weights = [path] if path.is_file() else path.glob("*.safetensors")
    # A changed template or end token changes the replies too.
    version = f"{_stamps(weights) or name} | {_stamps(filter(Path.is_file, map(path.joinpath, _SETTINGS)))}"
    # A file in the hub's cache is a link to one with no ending.
    return Checkpoint(step, str(path.absolute() if is_gguf(name) else path.resolve()), None, name, version)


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


def model_to_ship(named: Sequence[PathLike], checkpoints: Sequence[Checkpoint]) -> Checkpoint:
    """The model that a scan of the `named` places stands for, whether or not it is among their `checkpoints`.

    That is the last checkpoint, unless the last name holds a later model: a Trainer's final one, or one with no step.
    """
    last = checkpoints[-1]
    if isinstance(named[-1], Checkpoint):
        return last
    name = os.fspath(named[-1])
    final = final_model(name)
    if isinstance(final, Checkpoint):
        return last if _same_weights(Path(final.name), Path(last.name)) else final
    place = Path(name).resolve()
    scanned = (Path(checkpoint.name).resolve() for checkpoint in checkpoints)
    if any(place in (path, path.parent) for path in scanned) or any(place.glob("*/*config.json")):
        return last
    return one(name, -1)


def _same_weights(folder: Path, other: Path) -> bool:
    names = [file.name for file in folder.glob("*model*.safetensors")]
    equal, _, _ = filecmp.cmpfiles(folder, other, names, shallow=False)
    return len(equal) == len(names)


def _revisions(name: str, wanted: str | None) -> list[Checkpoint]:
    """`wanted` holds names or patterns, between commas."""
    from huggingface_hub import list_repo_refs

    patterns = [part.strip() for part in (wanted or "*").split(",")]
    if len(patterns) == 1 and not set(patterns[0]) & set("*?["):
        return [one(name, -1 if (step := _step_of(patterns[0])) is None else step, patterns[0])]
    try:
        refs = list_repo_refs(name)
    except Exception as error:  # its HTTP client's own errors pass through
        raise InputError(
            f"{name} is no folder, and its revisions cannot be listed. {NO_NETWORK}. ({first_line(error)})"
        ) from None
    commits = {ref.name: ref.target_commit for ref in (*refs.branches, *refs.tags)}
    series = defaultdict(list)
    for ref, commit in commits.items():
        if (step := _step_of(ref)) is not None and any(fnmatchcase(ref, pattern) for pattern in patterns):
            series[_STEP.split(ref)[0]].append(Checkpoint(step, name, commit, f"{name}@{ref}", commit))
    if wanted and not series:
        raise InputError(
            f"No revision of {name} fits --revision {wanted} and names a step. It has {some(list(commits))}."
        )
    return _in_sequence(name, series) or [one(name, -1)]


def _step_of(revision: str) -> int | None:
    return _step_in(revision) if _STEP.search(revision) else None


def _in_sequence(name: str, series: dict[str, list[Checkpoint]]) -> list[Checkpoint]:
    """OLMo counts its steps anew in each stage, so a later stage goes on from the end of the one before."""
    stages = {int(match[1]): own for start, own in series.items() if (match := _STAGE.match(start))}
    if len(series) > 1 and len(stages) < len(series):
        raise InputError(
            f"The revisions of {name} lie in several series, which start with {some(sorted(series))}. "
            f"Choose among them, as in --revision '{max(series)}step*'."
        )
    found: list[Checkpoint] = []
    for own in [stages[n] for n in sorted(stages)] or series.values():
        before = max((checkpoint.step for checkpoint in found), default=0)
        anew = min(checkpoint.step for checkpoint in own) <= before
        found += [checkpoint._replace(step=checkpoint.step + before * anew) for checkpoint in own]
    return found


def find_checkpoints(
    given: PathLike | Sequence[PathLike], revision: str | None = None
) -> tuple[list[Checkpoint], list[str]]:
    """The checkpoints by step, which is -1 for all if none tells it, and notes.

    Only a hub name that is given alone stands for its revisions."""
    found: list[Checkpoint] = []
    alone = isinstance(given, str | os.PathLike)
    for each in [given] if isinstance(given, str | os.PathLike) else given:
        if isinstance(each, Checkpoint):
            found.append(each)
            continue
        name, path = str(each), Path(each)
        if revision and path.exists():
            raise InputError(f"--revision is for models on the hub, and {name} is on this machine. Drop it.")
        if is_gguf(name):
            found.append(one(name, -1))
            continue
        if path.is_file():
            raise InputError(f"{name} is a file. Give the folders of checkpoints first, and the facts last.")
        if not path.exists():
            found += _revisions(name, revision) if alone else [one(name, -1, revision)]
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

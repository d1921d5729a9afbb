"""Find the checkpoints that a user names, and the step of each."""

import filecmp
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from stagewise._errors import InputError
from stagewise._models.hub import check_folder, config_file, fetch, is_gguf
from stagewise._models.revisions import is_one_revision, revisions_with_steps
from stagewise._models.step_names import labelled_step, step_in_name
from stagewise._paths import PathLike

# The digest of an adapter that changes nothing.
EQUALS_BASE = "base"
# The step of a checkpoint when nothing tells it.
NO_STEP = -1

_WEIGHTS_FILES = "*model*.safetensors"
# A changed template or end token changes the replies too, so these files count towards a checkpoint's version.
_SETTINGS_FILES = ("chat_template.jinja", "tokenizer_config.json", "generation_config.json", "adapter_config.json")
# In a version, this stands between the part for the weights and the part for the settings.
_VERSION_SEPARATOR = " | "


class Checkpoint(NamedTuple):
    """A saved model or adapter, at one step of its training.

    Attributes:
        step: The optimizer steps that it has taken, or `NO_STEP`.
        name: Its whole path, or its name on the hub.
        revision: Its revision on the hub, if one was chosen.
        label: What messages call it.
        version: A text that changes when its files do.
        named_step: The step in its folder's name, with which the Trainer's record may disagree.
    """

    step: int
    name: str
    revision: str | None
    label: str
    version: str
    named_step: int | None = None

    def __fspath__(self) -> str:
        return self.name

    def has_other_weights(self, version: str) -> bool:
        """Return whether its weights have changed since an earlier `version`.

        A hub model's earlier version may be no more than its name, which shows no change.
        """
        earlier_weights = _weights_part(version)
        return earlier_weights not in (_weights_part(self.version), self.name)

    @property
    def is_adapter(self) -> bool:
        """Whether it is a peft adapter, and not a whole model."""
        if is_gguf(self.name):
            return False
        return fetch(self.name, "adapter_config.json", self.revision) is not None


def _weights_part(version: str) -> str:
    return version.partition(_VERSION_SEPARATOR)[0]


def checkpoint_at(name: str, step: int, revision: str | None = None) -> Checkpoint:
    """Return the checkpoint for a folder, a GGUF file or a hub name."""
    if Path(name).exists() or is_gguf(name):
        return _local_checkpoint(name, step)
    return _hub_checkpoint(name, step, revision)


def _hub_checkpoint(name: str, step: int, revision: str | None) -> Checkpoint:
    """Return the checkpoint for a hub name. Its version is the commit that it now stands at."""
    config_path = config_file(name, revision)
    # The hub's cache has a folder for each commit.
    version = config_path.parent.name if config_path else name
    label = f"{name}@{revision}" if revision else name
    return Checkpoint(step, name, revision, label, version)


def _local_checkpoint(name: str, step: int) -> Checkpoint:
    """Return the checkpoint for a folder or a file. Its version is made of its files' sizes and times."""
    path = Path(name)
    weights_files = [path] if path.is_file() else list(path.glob("*.safetensors"))
    settings_files = [path / file for file in _SETTINGS_FILES if (path / file).is_file()]
    weights_version = _file_stamps(weights_files) or name
    version = weights_version + _VERSION_SEPARATOR + _file_stamps(settings_files)
    # A GGUF file in the hub's cache is a link to one with no ending, so its link is not followed.
    whole_path = path.absolute() if is_gguf(name) else path.resolve()
    return Checkpoint(step, str(whole_path), revision=None, label=name, version=version)


def _file_stamps(files: Iterable[Path]) -> str:
    """Return one text with the name, the size and the time of change of each file."""
    stamps = []
    for file in files:
        status = file.stat()
        stamps.append(f"{file.name} {status.st_size} {status.st_mtime_ns}")
    return "; ".join(sorted(stamps))


def _folder_checkpoint(folder: Path) -> Checkpoint:
    """Return the checkpoint in a folder. The Trainer's own record of the step counts for more than the name."""
    named_step = step_in_name(folder.resolve().name)
    step = _recorded_step(folder)
    if step is None:
        step = NO_STEP if named_step is None else named_step
    return checkpoint_at(str(folder), step)._replace(named_step=named_step)


def _recorded_step(folder: Path) -> int | None:
    """Return the step that the Trainer wrote into a checkpoint's folder, or None if it cannot be read."""
    try:
        state = json.loads((folder / "trainer_state.json").read_bytes())
        return int(state["global_step"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _holds_checkpoints(folder: Path) -> bool:
    return any(folder.glob("*/*config.json"))


def final_model(name: str) -> Checkpoint | str:
    """Return a folder's own model, where it holds one beside its checkpoints. Otherwise return the name."""
    folder = Path(name)
    if any(folder.glob(_WEIGHTS_FILES)) and _holds_checkpoints(folder):
        return _folder_checkpoint(folder)
    return name


def model_to_ship(named: Sequence[PathLike], checkpoints: Sequence[Checkpoint]) -> Checkpoint:
    """Return the model that a scan of the `named` places stands for, whether or not it is among their `checkpoints`.

    That is the last checkpoint, unless the last name holds a later model: a Trainer's final one, or one with no step.
    """
    last_checkpoint = checkpoints[-1]
    if isinstance(named[-1], Checkpoint):
        return last_checkpoint

    last_name = os.fspath(named[-1])
    final = final_model(last_name)
    if isinstance(final, Checkpoint):
        is_copy = _same_weights(Path(final.name), Path(last_checkpoint.name))
        return last_checkpoint if is_copy else final

    last_place = Path(last_name).resolve()
    scanned_paths = [Path(checkpoint.name).resolve() for checkpoint in checkpoints]
    was_scanned = any(last_place in (path, path.parent) for path in scanned_paths)
    if was_scanned or _holds_checkpoints(last_place):
        return last_checkpoint
    return checkpoint_at(last_name, NO_STEP)


def _same_weights(folder: Path, other_folder: Path) -> bool:
    """Return whether the other folder has each of this one's weights files, byte for byte."""
    names = [file.name for file in folder.glob(_WEIGHTS_FILES)]
    equal_names, _, _ = filecmp.cmpfiles(folder, other_folder, names, shallow=False)
    return len(equal_names) == len(names)


def find_checkpoints(
    places: PathLike | Sequence[PathLike], revision: str | None = None
) -> tuple[list[Checkpoint], list[str]]:
    """Return the checkpoints at these places in the order of their steps, and notes for the user.

    If none tells its step, all have `NO_STEP`. Only a hub name that is given alone stands for its revisions.
    """
    if isinstance(places, str | os.PathLike):
        checkpoints = _checkpoints_at(places, revision, is_alone=True)
    else:
        checkpoints = []
        for place in places:
            checkpoints += _checkpoints_at(place, revision, is_alone=False)
    if not checkpoints:
        raise InputError("No checkpoint was given. Give a Trainer's output folder, several folders, or a hub model.")

    notes = []
    with_step = [checkpoint for checkpoint in checkpoints if checkpoint.step >= 0]
    if with_step:
        for checkpoint in checkpoints:
            if checkpoint.step < 0:
                notes.append(f"{checkpoint.label} is left out: nothing tells its step. Put that in its name.")
        checkpoints = with_step
    elif len(checkpoints) > 1:
        notes.append("No checkpoint's name gives its step, so they are numbered in the order given.")
    return sorted(checkpoints, key=_scan_order), notes


def _scan_order(checkpoint: Checkpoint) -> tuple[int, bool]:
    """Return a key that sorts by step. Where two claim one step, the one whose name agrees comes first."""
    name_disagrees = checkpoint.named_step not in (None, checkpoint.step)
    return checkpoint.step, name_disagrees


def _checkpoints_at(place: PathLike, revision: str | None, is_alone: bool) -> list[Checkpoint]:
    """Return the checkpoints at one of the places that the user named."""
    if isinstance(place, Checkpoint):
        return [place]
    name = str(place)
    path = Path(place)
    if revision and path.exists():
        raise InputError(f"--revision is for models on the hub, and {name} is on this machine. Drop it.")
    if is_gguf(name):
        return [checkpoint_at(name, NO_STEP)]
    if path.is_file():
        raise InputError(f"{name} is a file. Give the folders of checkpoints first, and the facts last.")
    if not path.exists():
        return _checkpoints_on_hub(name, revision) if is_alone else [checkpoint_at(name, NO_STEP, revision)]
    if (path / "run.json").is_file():
        check_folder(name)  # It refuses a run's folder, and says where the model is.
    return _checkpoints_in_folder(path)


def _checkpoints_in_folder(folder: Path) -> list[Checkpoint]:
    """Return the checkpoints in a folder's numbered subfolders, or else the one that the folder itself is."""
    subfolders = [path for path in sorted(folder.iterdir()) if _may_be_checkpoint(path)]
    # A checkpoint may hold an optimizer's shards in a numbered folder of its own, which has no config.
    if any(any(subfolder.glob("*config.json")) for subfolder in subfolders):
        return [_folder_checkpoint(subfolder) for subfolder in subfolders]
    return [_folder_checkpoint(folder)]


def _may_be_checkpoint(path: Path) -> bool:
    """Return whether a path is a folder whose name gives a step, and is not a run's folder."""
    return path.is_dir() and step_in_name(path.name) is not None and not (path / "run.json").exists()


def _checkpoints_on_hub(name: str, wanted: str | None) -> list[Checkpoint]:
    """Return a checkpoint for each `wanted` revision of a hub model, or the model itself if none names a step."""
    if wanted and is_one_revision(wanted):
        ref = wanted.strip()
        step = labelled_step(ref)
        return [checkpoint_at(name, NO_STEP if step is None else step, ref)]
    revisions = revisions_with_steps(name, wanted)
    if not revisions:
        return [checkpoint_at(name, NO_STEP)]
    return [
        Checkpoint(step, name, revision=commit, label=f"{name}@{ref}", version=commit)
        for step, ref, commit in revisions
    ]

"""Find the tokenizer that belongs to a series of checkpoints."""

import os
from pathlib import Path

from stagewise._errors import InputError
from stagewise._models.checkpoints import Checkpoint
from stagewise._models.failures import explain_load_errors
from stagewise._models.hub import NETWORK_ADVICE, config_file
from stagewise._models.loading import load_tokenizer
from stagewise._models.types import Tokenizer
from stagewise._paths import PathLike


def find_tokenizer(
    checkpoints: list[Checkpoint],
    named: PathLike | None,
    trust_remote_code: bool,
    remedy: str = "Name a model that has it with --tokenizer.",
) -> Tokenizer:
    """Return the tokenizer that is `named`, or else the last in the checkpoints, their folder, or their base."""
    places = [(os.fspath(named), None)] if named else _places_to_look(checkpoints)
    for name, revision in places:
        with explain_load_errors(name):
            tokenizer = load_tokenizer(name, revision=revision, trust_remote_code=trust_remote_code)
        if tokenizer is not None:
            return tokenizer

    first = checkpoints[0]
    name, revision = places[0] if named else (first.name, first.revision)
    if not (Path(name).exists() or config_file(name, revision)):
        raise InputError(f"{name} cannot be loaded. {NETWORK_ADVICE}.")
    raise InputError(f"There is no tokenizer in {named or first.label}. {remedy}")


def _places_to_look(checkpoints: list[Checkpoint]) -> list[tuple[str, str | None]]:
    """Return the name and revision of each place that may hold the tokenizer, the likeliest first."""
    places = [(checkpoint.name, checkpoint.revision) for checkpoint in reversed(checkpoints)]
    last = Path(checkpoints[-1].name)
    if last.is_dir():
        # The folder that holds the checkpoints comes after them, and before their base.
        trained_checkpoints = sum(checkpoint.step > 0 for checkpoint in checkpoints)
        places.insert(max(trained_checkpoints, 1), (str(last.parent), None))
        places += [(str(config.parent), None) for config in sorted(last.glob("*/tokenizer_config.json"))]
    return places

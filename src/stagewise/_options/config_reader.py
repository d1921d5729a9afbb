"""Read the YAML file of `--config`."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from stagewise._errors import InputError
from stagewise._options.base import ExactText, require_known
from stagewise._options.config import COMMAND_KEY, CONFIG, CONFIG_FOLDER

MAX_BYTES = 1_000_000
_NULL = "tag:yaml.org,2002:null"
_STARTS_WITH_VARIABLE = re.compile(r"\$\{?\w+\}?(/|$)")


def read_config(path: Path, command: str, known: Collection[str]) -> dict[str, Any]:
    """Return the options of `command` in a YAML file, by their fields' names. It may hold the `known` names."""
    if not path.exists() or path.is_dir():
        raise InputError(f"--config {path} is not a file. Give a YAML file, such as a run folder's {CONFIG}.")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"--config {path} is over {MAX_BYTES:,} bytes. Give a YAML file of options.")
    try:
        return _options_in(content, path, command, known)
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(
            f"--config {path} is not valid YAML: {_problem(error)}. Write each option as `name: value`, indent with "
            "spaces, and put quotes around a value that holds a colon or a brace."
        ) from None


def _problem(error: Exception) -> str:
    """Return what the YAML library found wrong, with the line if it knows that."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"in line {error.problem_mark.line + 1}, {error.problem}"
    return " ".join(str(error).split())


def _options_in(content: bytes, path: Path, command: str, known: Collection[str]) -> dict[str, Any]:
    loader = yaml.SafeLoader(content)
    document = loader.get_single_node()
    if document is None:
        return {}
    if not isinstance(document, yaml.MappingNode):
        raise InputError(f"--config {path} holds no options. Write one on each line, as in `steps: 100`.")
    values: dict[str, Any] = {}
    for key, value in document.value:
        place = f"{path}, line {key.start_mark.line + 1}: "
        name = str(key.value).lstrip("-").replace("-", "_")
        if name == COMMAND_KEY:
            _require_command(value.value, command, place)
            continue
        require_known(name, known, place)
        if name in values:
            raise InputError(f"{place}{name} is set twice. Remove one.")
        values[name] = _value_of(value, loader, path, place)
    return values


def _require_command(written_for: object, command: str, place: str) -> None:
    """Refuse the config of another command, in which the same key may mean something else."""
    if written_for != command:
        raise InputError(
            f"{place}this config is for `stagewise {written_for}`. To use it with `{command}`, remove that line and "
            "check each value."
        )


def _value_of(node: yaml.Node, loader: yaml.SafeLoader, path: Path, place: str) -> Any:
    """Return a value as it was typed, for its option's type to read, as if it were on the command line.

    YAML's own guess would turn the revision `0123` into 83, and the column `no` into False.
    """
    if isinstance(node, yaml.ScalarNode):
        return _text_of(node, path, place)
    if isinstance(node, yaml.SequenceNode):
        return [_text_of(item, path, place) if isinstance(item, yaml.ScalarNode) else item for item in node.value]
    mapping = loader.construct_object(node, deep=True)
    if len(mapping) < len(node.value):
        raise InputError(f"{place}a key below this one is set twice. Remove one.")
    return mapping


def _text_of(node: yaml.ScalarNode, path: Path, place: str) -> str | None:
    """Return a scalar's text, with ~ for the home folder as in a shell."""
    text = node.value
    if node.tag == _NULL:
        return None
    if text == CONFIG_FOLDER:
        return str(path.resolve().parent)
    if _STARTS_WITH_VARIABLE.match(text):
        raise InputError(
            f"{place}{text!r} starts with a variable, and a config has none. Write the path out, or use ~."
        )
    if text.startswith("~/"):
        return os.path.expanduser(text)  # noqa: PTH111  Path would also drop a closing slash.
    # Between double quotes, YAML has read the backslashes already.
    return ExactText(text) if node.style == '"' else text

"""Config files: read the YAML of `--config`, and write the YAML that repeats a run."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import yaml

from stagewise._errors import InputError
from stagewise._files import is_ours, write_files
from stagewise._options.base import Options, decides_result, flag_of, require_known

CONFIG = "config.yaml"
MAX_BYTES = 1_000_000
_NULL = "tag:yaml.org,2002:null"


def read_config(path: Path, known: Collection[str]) -> dict[str, Any]:
    """Return the options in a YAML file, by their fields' names. `known` are the names that it may hold."""
    if not path.exists() or path.is_dir():
        raise InputError(f"--config {path} is not a file. Give a YAML file, such as a run folder's {CONFIG}.")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"--config {path} is over {MAX_BYTES:,} bytes. Give a YAML file of options.")
    try:
        return _options_in(content, path, known)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"--config {path} is not valid YAML: {' '.join(str(error).split())}") from None


def _options_in(content: bytes, path: Path, known: Collection[str]) -> dict[str, Any]:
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
        require_known(name, known, place)
        if name in values:
            raise InputError(f"{place}{name} is set twice. Remove one.")
        values[name] = _value_of(value, loader)
    return values


def _value_of(node: yaml.Node, loader: yaml.SafeLoader) -> Any:
    """Return a value as it was typed, for its option's type to read, as if it were on the command line.

    YAML's own guess would turn the revision `0123` into 83, and the column `no` into False.
    """
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag == _NULL else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_value_of(item, loader) if isinstance(item, yaml.ScalarNode) else item for item in node.value]
    return loader.construct_object(node, deep=True)


@dataclass(frozen=True)
class Config:
    """The command and the options that repeat a run. `in_memory` names options whose values no file can hold."""

    command: str
    values: dict[str, Any] = field(default_factory=dict)
    in_memory: tuple[str, ...] = ()

    @classmethod
    def of(cls, command: str, options: Options, files: Collection[str]) -> Self:
        """Return the config that holds every option which decides the result.

        `files` names the options that may be paths. Those are made absolute, so that the config works from anywhere.
        """
        group = type(options)
        values = {}
        in_memory = []
        for name, value in options:
            if value is None or flag_of(group.model_fields[name]).python_only or not decides_result(group, name):
                continue
            if name not in files:
                values[name] = _plain(value)
            elif _is_paths(value):
                values[name] = _absolute(value)
            else:
                in_memory.append(name)
        return cls(command, values, tuple(in_memory))

    def with_values(self, **values: Any) -> Self:
        """Return a copy with some values replaced. None removes one."""
        kept = {name: value for name, value in (self.values | values).items() if value is not None}
        return replace(self, values=kept, in_memory=tuple(name for name in self.in_memory if name not in values))

    def save(self, folder: Path) -> None:
        """Write the config into a run folder, unless the user has put a file of that name there, or edited ours."""
        if not (folder / CONFIG).exists() or is_ours(folder / CONFIG):
            write_files(folder, {CONFIG: self._text().encode()})

    def _text(self) -> str:
        lines = [f"# Repeat this run with: stagewise {self.command} --config {CONFIG}"]
        lines += [f"# `{name}` came from memory. Add the file that holds it." for name in self.in_memory]
        return "\n".join([*lines, yaml.safe_dump(self.values, sort_keys=False, allow_unicode=True)])


def extend_config(folder: Path, command: str, steps: int) -> None:
    """Put the steps that a run was extended to into its config, if it has one of ours."""
    if (folder / CONFIG).is_file() and is_ours(folder / CONFIG):
        config = Config(command, yaml.safe_load((folder / CONFIG).read_bytes()))
        config.with_values(steps=steps).save(folder)


def _is_paths(value: object) -> bool:
    if isinstance(value, str | os.PathLike):
        return True
    return isinstance(value, list | tuple) and all(isinstance(item, str | os.PathLike) for item in value)


def _absolute(value: Any) -> Any:
    """Return a path, or each of several, from the root. A name on the hub or an address stays as it is."""
    if not isinstance(value, str | os.PathLike):
        return [_absolute(item) for item in value]
    name = os.fspath(value)
    return str(Path(name).absolute()) if os.path.exists(name) else name  # noqa: PTH110  Path fails on long names.


def _plain(value: Any) -> Any:
    """Return a value in the types that YAML can write."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value

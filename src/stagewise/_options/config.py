"""Write the YAML file that repeats a run."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import yaml

from stagewise._files import is_ours, write_files
from stagewise._options.base import Options, decides_result, flag_of

CONFIG = "config.yaml"
COMMAND_KEY = "command"
# As a value, this stands for the folder that holds the config, wherever that has been moved.
CONFIG_FOLDER = "${config_folder}"
# As a model, a judge or data, these are names, even beside a folder of that name.
_RESERVED_NAMES = ("none", "default", "tiny", "builtin")


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    """Writes a text that has a backslash between double quotes, so that it is read back as it is."""


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"' if "\\" in text else None)


_Dumper.add_multi_representer(str, _represent_text)
_Dumper.add_representer(str, _represent_text)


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
        values = {COMMAND_KEY: self.command} | self.values
        return "\n".join([*lines, yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)])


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
    if name in _RESERVED_NAMES or not os.path.exists(name):  # noqa: PTH110  Path fails on long names.
        return name
    # The last part stays, since a link's name may say what sort of file it is.
    path = Path(name)
    return str(path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name)


def _plain(value: Any) -> Any:
    """Return a value in the types that YAML can write."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value

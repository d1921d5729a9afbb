"""Tables that several reports have in common."""

from typing import Any

from stagewise._report.page import Table
from stagewise._report.sentences import interval
from stagewise._stages.crossing import Crossing
from stagewise._stages.finder import Stages


def crossing_cell(crossing: Crossing | None) -> str:
    return "not reached" if crossing is None else f"step {crossing.step:,} ({interval(crossing)})"


def dates_table(stages: Stages) -> Table:
    rows = [
        [name, *map(crossing_cell, (stage.began, stage.half, stage.learned))]
        for name, stage in (("form", stages.form), ("content", stages.content))
        if stage
    ]
    return Table(["", "10% learned", "50% learned", "90% learned"], rows)


def settings_table(manifest: dict[str, Any]) -> Table:
    rows = [[name, value] for name, value in manifest["settings"].items() if value is not None]
    versions = ", ".join(f"{name} {version}" for name, version in manifest["versions"].items())
    return Table(["setting", "value"], [*rows, ["device", manifest["device"]], ["versions", versions]])

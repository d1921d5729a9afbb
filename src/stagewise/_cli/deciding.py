"""`--require` and `--curves`, which act on a command's result."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stagewise._cli.options import option
from stagewise._cli.output import later_rank, say

if TYPE_CHECKING:
    from stagewise._analysis.requirements import Requirement

UNMEASURED, UNMET = 2, 3
_REQUIRE = (
    'Exit 3 unless these hold, as in "reworded>=0.8,general<=0.1". trained, reworded, unseen and questions are shares '
    "recalled; recited is the share correct in place; general and own_text are rises in loss; forgetting and "
    "blurting are shares."
)


@dataclass(frozen=True)
class Requiring:
    require: str | None = option(_REQUIRE, metavar="BOUNDS")

    def check(self) -> None:
        """Refuse what is wrong before any work is spent."""
        from stagewise._analysis.requirements import parse_bounds

        if self.require is not None:
            parse_bounds(self.require)

    def apply(self, result: Any) -> tuple[dict[str, Any], int]:
        """Further keys for --json, and the exit code."""
        from stagewise._analysis.requirements import NEEDS, judge, parse_bounds

        if self.require is None:
            return {}, 0
        found = [
            min(own, key=_standing)
            for own in zip(*(judge(parse_bounds(self.require), v) for v in _values(result)), strict=True)
        ]
        for each in (each for each in found if each.value is not None):
            said = (
                f"Required {each.name} {each.operator} {each.bound:g}: {'met' if each.met else 'NOT met'}, at "
                f"{each.value:z.3f}."
            )
            say(said, style="" if each.met else "red")
        if lacking := next((each.name for each in found if each.met is None), None):
            say(
                f"Error: {(error := f'--require: {lacking} cannot be measured here. {NEEDS[lacking]}.')}",
                style="red",
                error=True,
            )
            return {"requirements": found, "error": error}, UNMEASURED
        return {"requirements": found}, 0 if all(each.met for each in found) else UNMET


def _standing(each: "Requirement") -> tuple[bool, float]:
    return each.value is not None, (each.value or 0) * (1 if ">" in each.operator else -1)


def _values(result: Any) -> list[dict[str, float | None]]:
    """Every seed must meet a bound.

    In another comparison the last run must, with its own costs or else those against the first."""
    runs = [result] if not hasattr(result, "gained") else result.runs if result.verdict else result.runs[-1:]
    costs = [result if not hasattr(run, "costs") or not run.costs.measured else run for run in runs]
    return [
        {name: means.recalled for name, means in getattr(run, "groups", {}).items()}
        | {"recited": getattr(getattr(run, "groups", {}).get("trained"), "correct", None)}
        | (own.costs.measured if hasattr(own, "costs") else {})
        for run, own in zip(runs, costs, strict=True)
    ]


@dataclass(frozen=True)
class Deciding(Requiring):
    curves: Path | None = option("Write every curve to this new .csv or .tsv file, a row for each step and measure.")

    def check(self) -> None:
        from stagewise._data.spreadsheet import check_target

        super().check()
        if self.curves and not later_rank():
            check_target(self.curves)

    def apply(self, result: Any) -> tuple[dict[str, Any], int]:
        from stagewise._data.spreadsheet import write_table

        if self.curves and not later_rank():
            write_table(self.curves, result.curves.columns, result.curves.iter_rows())
            say(f"Curves: {self.curves}", wrap=False)
        return super().apply(result)

"""`--require` and `--curves`, which act on a command's result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stagewise._cli.options import option
from stagewise._cli.output import later_rank, say

UNMEASURED, UNMET = 2, 3
_REQUIRE = (
    'Exit 3 unless these hold, as in "reworded>=0.8,general<=0.1", and 2 if the final model was not measured whole. '
    "trained, reworded, unseen and questions are shares recalled; recited is the share correct in place; general and "
    "own_text are rises in loss; made_up, declined, forgetting and blurting are shares."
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
        """Judge the result, say how it stands, and return further keys for --json and the exit code."""
        from stagewise._analysis.evidence import Gated
        from stagewise._analysis.requirements import judge, parse_bounds
        from stagewise._analysis.staleness import checked_against_disk

        if self.require is None:
            return {}, 0
        assert isinstance(result, Gated)
        models = [checked_against_disk(evidence) for evidence in result.evidence]
        requirements, error = judge(parse_bounds(self.require), models)
        keys = {
            "judged": [{"model": model.model, "step": model.step} for model in models],
            "requirements": requirements,
        }

        say(f"Judged: {', '.join(model.name for model in models)}", wrap=False)
        for requirement in requirements:
            if requirement.value is None:
                continue
            bound = f"{requirement.name} {requirement.operator} {requirement.bound:g}"
            standing = "met" if requirement.met else "NOT met"
            worst = f" The worst is {requirement.model}." if len(models) > 1 else ""
            say(
                f"Required {bound}: {standing}, at {requirement.value:z.3f}.{worst}",
                style="" if requirement.met else "red",
            )
        if error:
            say(f"Error: {error}", style="red", error=True)
            return {**keys, "error": error}, UNMEASURED
        return keys, 0 if all(requirement.met for requirement in requirements) else UNMET


@dataclass(frozen=True)
class Deciding(Requiring):
    curves: Path | None = option("Write every curve to this new .csv or .tsv file, a row for each step and measure.")

    def check(self) -> None:
        from stagewise._data.formats.spreadsheet import check_target

        super().check()
        if self.curves and not later_rank():
            check_target(self.curves)

    def apply(self, result: Any) -> tuple[dict[str, Any], int]:
        from stagewise._data.formats.spreadsheet import write_table

        if self.curves and not later_rank():
            write_table(self.curves, result.curves.columns, result.curves.iter_rows())
            say(f"Curves: {self.curves}", wrap=False)
        return super().apply(result)

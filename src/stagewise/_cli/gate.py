"""`--require` and `--curves`, which act on a command's result."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from stagewise._cli.output import is_first_process, say
from stagewise._options.base import Flag, Options

if TYPE_CHECKING:
    from stagewise._analysis.requirements import Requirement

FOR_SCRIPTS = "Output for scripts"
# Exit codes
PASSED = 0
UNMEASURED = 2
UNMET = 3


class Gate(Options):
    """The bounds that a command's result must meet."""

    heading: ClassVar[str] = FOR_SCRIPTS

    require: Annotated[str | None, Flag("BOUNDS")] = None
    """Exit 3 unless these hold, as in "reworded>=0.8,general<=0.1", and 2 if the final model was not measured whole.
    trained, reworded, unseen and questions are shares recalled; recited is the share correct in place; general and
    own_text are rises in loss; made_up, declined, forgetting and blurting are shares."""

    def check(self) -> None:
        """Refuse what is wrong before any work is spent."""
        from stagewise._analysis.requirements import parse_bounds

        if self.require is not None:
            parse_bounds(self.require)

    def apply(self, result: Any) -> tuple[dict[str, Any], int]:
        """Judge the result, say how it stands, and return further keys for --json and the exit code."""
        from stagewise._analysis.evidence import Gated
        from stagewise._analysis.requirements import judge, parse_bounds
        from stagewise._analysis.staleness import flag_if_changed_on_disk

        if self.require is None:
            return {}, PASSED
        assert isinstance(result, Gated)
        models = [flag_if_changed_on_disk(evidence) for evidence in result.evidence]
        requirements, error = judge(parse_bounds(self.require), models)
        keys = {
            "judged": [{"model": model.model, "step": model.step} for model in models],
            "requirements": requirements,
        }

        say(f"Judged: {', '.join(model.name for model in models)}", wrap=False)
        for requirement in requirements:
            if requirement.value is not None:
                _say_requirement(requirement, name_the_worst=len(models) > 1)
        if error:
            say(f"Error: {error}", style="red", error=True)
            return {**keys, "error": error}, UNMEASURED
        all_met = all(requirement.met for requirement in requirements)
        return keys, PASSED if all_met else UNMET


class GateWithCurves(Gate):
    """The bounds for a result that has curves, and the file to write those to."""

    heading: ClassVar[str] = FOR_SCRIPTS

    curves: Annotated[Path | None, Flag("FILE")] = None
    """Write every curve to this new .csv or .tsv file, a row for each step and measure."""

    def check(self) -> None:
        """Refuse bad bounds, or a file that is in the way, before any work is spent."""
        from stagewise._data.formats.spreadsheet import check_target

        super().check()
        if self.curves and is_first_process():
            check_target(self.curves)

    def apply(self, result: Any) -> tuple[dict[str, Any], int]:
        """Write the curves, and judge the result."""
        from stagewise._data.formats.spreadsheet import write_table

        if self.curves and is_first_process():
            write_table(self.curves, result.curves.columns, result.curves.iter_rows())
            say(f"Curves: {self.curves}", wrap=False)
        return super().apply(result)


def _say_requirement(requirement: "Requirement", name_the_worst: bool) -> None:
    bound = f"{requirement.name} {requirement.operator} {requirement.bound:g}"
    standing = "met" if requirement.met else "NOT met"
    sentence = f"Required {bound}: {standing}, at {requirement.value:z.3f}."
    if name_the_worst:
        sentence += f" The worst is {requirement.model}."
    say(sentence, style="" if requirement.met else "red")

"""The command `report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import stagewise
from stagewise._cli.commands import Command
from stagewise._cli.gate import GateWithCurves
from stagewise._cli.output import say_result, say_summary, say_table
from stagewise._errors import InputError
from stagewise._export.options import ChainCommand, CompareModelsOptions
from stagewise._phrasing import count, prompt_and_lead, quote

if TYPE_CHECKING:
    from stagewise._analysis.comparison import Change
    from stagewise._runs.comparing import Comparison

MOST_CHANGES_SHOWN = 10


def report(options: ChainCommand) -> object:
    """Redraw a run's report, or compare runs or models and list the facts that were gained and lost."""
    if options.data is None:
        _refuse_options_for_models(options)
    if len(options.runs) == 1:
        folder = options.runs[0] if options.data is None else _record_model(options)
        result = stagewise.report(folder, out=options.out, charts=options.charts, judge=options.judge)
        say_result(result)
        return result

    if options.data is None:
        comparison = stagewise.compare(options.runs, out=options.out, charts=options.charts, judge=options.judge)
    else:
        comparison = stagewise.compare_models(options.runs, **options.chosen(CompareModelsOptions))
    are_seeds = comparison.verdict is not None
    if not are_seeds:
        _say_changes(comparison)
    say_summary(comparison)
    return comparison


def _refuse_options_for_models(options: ChainCommand) -> None:
    """Refuse what makes sense only with --data."""
    if options.own_text:
        raise InputError("--own-text needs models to score, and so --data. A run has its text from when it was made.")
    if options.outside:
        raise InputError("--outside needs models to ask, and so --data. For a run's model, give RUN/model.")
    if options.questions:
        raise InputError("--questions needs models to ask, and so --data. For a run's model, give RUN/model.")
    names_a_model = any(name.lower().endswith(".gguf") or "://" in name for name in options.runs)
    if options.base or names_a_model:
        raise InputError("Models are compared on facts. Add --data.")


def _record_model(options: ChainCommand) -> Path:
    """Ask the one model for the data, and return the run folder that holds its replies."""
    from stagewise._export.chain import Chain
    from stagewise._runs.data import read_data
    from stagewise._runs.reporting import check_outputs

    assert options.data is not None
    check_outputs(options.out, options.charts)
    chain = Chain(options.runs, options)
    (folder,) = chain.record(read_data(options.data, options), options.data).values()
    return folder


def _say_changes(comparison: "Comparison") -> None:
    """List the facts that were lost and gained, or in a longer chain of models those that each step lost."""
    if len(comparison.steps) > 1:
        for step in comparison.steps:
            _say_table_of_changes(f"lost in {step.after}", step.lost)
    else:
        _say_table_of_changes("lost", comparison.lost)
        _say_table_of_changes("gained", comparison.gained)


def _say_table_of_changes(title: str, changes: Sequence["Change"]) -> None:
    if not changes:
        return
    heading = f"{title}: {count(len(changes), 'wording')}"
    if len(changes) > MOST_CHANGES_SHOWN:
        heading += f", {MOST_CHANGES_SHOWN} shown"
    rows = (
        [
            quote(prompt_and_lead(change.prompt, change.lead), 70),
            change.group,
            quote(change.before),
            quote(change.after),
        ]
        for change in changes[:MOST_CHANGES_SHOWN]
    )
    say_table([heading, "group", "before", "after"], rows)


REPORT = Command(
    report,
    summary="Compare models or runs, or redraw a report.",
    examples=["./base-model ./tuned --data facts.csv", "./tuned ./merged model.gguf --data facts.csv", "runs/mine"],
    gate=GateWithCurves,
)

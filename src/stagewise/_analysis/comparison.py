"""Several runs side by side, and the facts that the last has gained and lost against the first."""

from dataclasses import dataclass

import polars as pl

from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.results import Analysis
from stagewise._errors import InputError

_SAME_FACT = ["prompt", "lead", "earlier_turns", "answers"]


@dataclass(frozen=True)
class Change:
    """A fact, and what the first model and the last said."""

    prompt: str
    lead: str
    answers: tuple[str, ...]
    group: str
    before: str
    after: str


@dataclass(frozen=True)
class ComparisonAnalysis:
    runs: dict[str, Analysis]
    same_items: bool
    shared: int = 0
    gained: tuple[Change, ...] = ()
    lost: tuple[Change, ...] = ()


def analyse_comparison(runs: dict[str, Analysis]) -> ComparisonAnalysis:
    for name, run in runs.items():
        if run.result.stages is None:
            raise InputError(f"{name} has no one pair of curves to compare. Read its own report.")
    (one, *_, other), same_items = runs.values(), len({run.probed for run in runs.values()}) == 1
    if not (isinstance(one, FactsAnalysis) and isinstance(other, FactsAnalysis)):
        return ComparisonAnalysis(runs, same_items)
    first, last = (run.last.unique(_SAME_FACT, maintain_order=True) for run in (one, other))
    both = first.join(last, on=_SAME_FACT, nulls_equal=True, maintain_order="left", suffix="_last")
    was, now = (pl.col(name) == "correct" for name in ("outcome", "outcome_last"))

    def listed(which: pl.Expr) -> tuple[Change, ...]:
        rows = both.filter(which).select(
            "prompt", pl.col("lead").fill_null(""), "answers", "group_last", "said", "said_last"
        )
        return tuple(Change(prompt, lead, tuple(answers), *rest) for prompt, lead, answers, *rest in rows.rows())

    return ComparisonAnalysis(runs, same_items, len(both), listed(~was & now), listed(was & ~now))

"""Several runs side by side, and the facts that the last has gained and lost against the first."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from stagewise._analysis.costs import Costs, Spoiled, costs_between
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.means import CORRECT, IS_RECALLED
from stagewise._analysis.results import Analysis
from stagewise._analysis.seeds import Seeds, are_seeds, mean_curves, over_seeds
from stagewise._analysis.served import ServedAnalysis
from stagewise._data.corpus import Question
from stagewise._errors import InputError
from stagewise._record.replies import questions_in
from stagewise._stages.crossing import mean_interval

Asked = FactsAnalysis | ServedAnalysis
# A fact is the same under other template arguments, and earlier releases stored none.
_SPOKEN = pl.col("earlier_turns").str.replace(r'(, )?\["template", "\{.*$', "]").alias("spoken")
_SAME_WORDING = ["prompt", "lead", "spoken", "answers"]
_GAINED = ~pl.col("knows") & pl.col("knows_last")
_LOST = pl.col("knows") & ~pl.col("knows_last")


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
class Difference:
    """The last model's recall less the first's, with its 95% interval over the `facts` that both were asked.

    A fact counts once, with the share of its wordings that are recalled. It is `gained` or `lost` if that has moved.
    """

    value: float
    low: float
    high: float
    first: float
    last: float
    facts: int
    gained: int
    lost: int


@dataclass(frozen=True)
class ComparisonAnalysis:
    """`better` names the first run or the last, if the interval of their difference leaves out zero."""

    runs: dict[str, Analysis]
    same_items: bool
    curves: pl.DataFrame
    seeds: Seeds | None = None
    difference: Difference | None = None
    generated: bool = True  # false if a run has no replies, so that `correct` stands in for recall
    better: str | None = None
    gained: tuple[Change, ...] = ()
    lost: tuple[Change, ...] = ()
    costs: Costs = field(default_factory=Costs)
    spoiled: Spoiled = field(default_factory=Spoiled)
    # Runs that began from one model are rivals. Each has its own costs, and none was made from another.
    rivals: dict[str, Costs] = field(default_factory=dict)
    between: dict[str, Costs] = field(default_factory=dict)  # from the first run to each one before the last


def analyse_comparison(runs: dict[str, Analysis]) -> ComparisonAnalysis:
    for name, run in runs.items():
        if run.result.stages is None:
            raise InputError(f"{name} has no one pair of curves to compare. Read its own report.")
    (one, *_, other), same_items = runs.values(), len({run.probed for run in runs.values()} - {None}) <= 1
    curves = pl.concat(run.result.curves.select(pl.lit(name).alias("run"), pl.all()) for name, run in runs.items())
    of_facts = [run for run in runs.values() if isinstance(run, FactsAnalysis)]
    if len(of_facts) == len(runs) and are_seeds(of_facts):
        found = ComparisonAnalysis(runs, same_items, mean_curves(of_facts), over_seeds(of_facts))
    else:
        found = ComparisonAnalysis(runs, same_items, curves)
    if not (isinstance(one, Asked) and isinstance(other, Asked)):
        return found
    changes, better = changes_between(one, other), None
    if (difference := changes.difference) and not found.seeds and not difference.low <= 0 <= difference.high:
        better = list(runs)[-1 if difference.value > 0 else 0]
    costs, spoiled = costs_between(one.asides, other.asides)
    found = replace(found, difference=difference, generated=changes.generated, better=better, costs=costs)
    middle = list(runs.items())[1:-1]
    between = {name: costs_between(one.asides, run.asides)[0] for name, run in middle if isinstance(run, Asked)}
    found = replace(found, rivals=_rivals(runs), between=between)
    return replace(found, spoiled=spoiled, gained=changes.gained, lost=changes.lost)


def _rivals(runs: dict[str, Analysis]) -> dict[str, Costs]:
    costs = {name: run.result.costs for name, run in runs.items() if isinstance(run, FactsAnalysis)}
    bases = {run.history.manifest.weights for run in runs.values()}
    alike = len(costs) == len(runs) and len(bases) == 1 and None not in bases
    return costs if alike and all(own.measured for own in costs.values()) else {}


class Changes(NamedTuple):
    """What differs among the wordings that two models were both `asked`. `generated` says that both have replies."""

    asked: int
    gained: tuple[Change, ...]
    lost: tuple[Change, ...]
    lost_questions: list[Question]
    difference: Difference | None
    generated: bool


def changes_between(one: Asked, other: Asked) -> Changes:
    """Compare two models' grades. If either has no replies, compare which facts they complete."""
    if one.replies is None or other.replies is None or one.replies.is_empty() or other.replies.is_empty():
        return _changes_in_place(one, other)
    graded = {"knows": IS_RECALLED, "said": pl.col("reply"), "lead": pl.lit("")}
    both = _side_by_side(one.replies.with_columns(**graded), other.replies.with_columns(**graded))
    lost = both.filter(_LOST)
    difference = _difference(both, ["question"])
    return Changes(len(both), _listed(both.filter(_GAINED)), _listed(lost), questions_in(lost), difference, True)


def _changes_in_place(one: Asked, other: Asked) -> Changes:
    if isinstance(one, ServedAnalysis) or isinstance(other, ServedAnalysis):
        raise InputError("A served model can be compared only with a run that has replies. Score that model again.")
    both = _side_by_side(one.last.with_columns(knows=CORRECT), other.last.with_columns(knows=CORRECT))
    difference = _difference(both, ["fact"] if "fact" in both else ["row", "lead"])
    return Changes(len(both), _listed(both.filter(_GAINED)), _listed(both.filter(_LOST)), [], difference, False)


def _side_by_side(first: pl.DataFrame, last: pl.DataFrame) -> pl.DataFrame:
    """The wordings that both tables have. The last one's columns end in `_last`."""
    first, last = (table.with_columns(_SPOKEN).unique(_SAME_WORDING, maintain_order=True) for table in (first, last))
    return first.join(last, on=_SAME_WORDING, nulls_equal=True, maintain_order="left", suffix="_last")


def _listed(table: pl.DataFrame) -> tuple[Change, ...]:
    rows = table.select("prompt", pl.col("lead").fill_null(""), "answers", "group_last", "said", "said_last")
    return tuple(Change(prompt, lead, tuple(answers), *rest) for prompt, lead, answers, *rest in rows.rows())


def _difference(both: pl.DataFrame, same_fact: list[str]) -> Difference | None:
    if both.is_empty():
        return None
    facts = both.group_by(same_fact, maintain_order=True).agg(pl.mean("knows", "knows_last"))
    first, last = facts["knows"].to_numpy(), facts["knows_last"].to_numpy()
    moved = int((last > first).sum()), int((last < first).sum())
    value, low, high = mean_interval(last - first)
    if low == high:  # resampling cannot show how many facts might go another way, when none of these did
        unseen = 1 - 0.025 ** (1 / len(facts))
        low, high = max(value - unseen, -1), min(value + unseen, 1)
    return Difference(value, low, high, float(first.mean()), float(last.mean()), len(facts), *moved)

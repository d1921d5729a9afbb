"""Several runs side by side, and the facts that the last has gained and lost against the first."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from stagewise._analysis.costs import Costs, Spoiled, costs_between
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.intervals import change_interval
from stagewise._analysis.means import CORRECT, IS_RECALLED
from stagewise._analysis.results import Analysis
from stagewise._analysis.seeds import Seeds, differ_only_in_seed, mean_curves, summarise_seeds
from stagewise._analysis.served import ServedAnalysis
from stagewise._data.corpus import Question
from stagewise._errors import InputError
from stagewise._record.replies import questions_in_table

# The analysis of a model that was asked for facts, whether it was loaded here or served.
AskedRun = FactsAnalysis | ServedAnalysis

# The chat template's arguments are the last entry in the JSON list of a prompt's earlier turns.
_TEMPLATE_ARGUMENTS = r'(, )?\["template", "\{.*$'
# A fact is the same under other template arguments, and earlier releases stored none.
_SPOKEN_TURNS = pl.col("earlier_turns").str.replace(_TEMPLATE_ARGUMENTS, "]").alias("spoken")
_WORDING_KEY = ["prompt", "lead", "spoken", "answers"]
_GAINED = ~pl.col("knows") & pl.col("knows_last")
_LOST = pl.col("knows") & ~pl.col("knows_last")


@dataclass(frozen=True)
class Change:
    """A fact, with what the first model said (`before`) and what the last one said (`after`)."""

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
    """All that the report of a comparison shows.

    Attributes:
        runs: Each run's analysis, by its name.
        same_items: Whether the runs probed the same items, so that their losses can be compared.
        curves: The curves of each `run`, or the mean curves if the runs are seeds.
        seeds: Their summary, if the runs differ only in their seed.
        difference: The last run's recall less the first's.
        generated: False if the first run or the last has no replies, so that `correct` stands in for recall.
        better: The name of the first run or the last, if the interval of their difference leaves out zero.
        gained: The wordings that the last run knows and the first does not.
        lost: The wordings that the first run knows and the last does not.
        costs: The last run's costs, against the first.
        spoiled: The facts that the last run has forgotten or blurts, against the first.
        rivals: Each run's own costs, if the runs began from one model, so that none was made from another.
        between: The costs of each run between the first and the last, against the first.
    """

    runs: dict[str, Analysis]
    same_items: bool
    curves: pl.DataFrame
    seeds: Seeds | None = None
    difference: Difference | None = None
    generated: bool = True
    better: str | None = None
    gained: tuple[Change, ...] = ()
    lost: tuple[Change, ...] = ()
    costs: Costs = field(default_factory=Costs)
    spoiled: Spoiled = field(default_factory=Spoiled)
    rivals: dict[str, Costs] = field(default_factory=dict)
    between: dict[str, Costs] = field(default_factory=dict)


class Changes(NamedTuple):
    """What differs between two models, among the wordings that both were asked.

    Attributes:
        asked: The number of those wordings.
        gained: Those that only the second model knows.
        lost: Those that only the first model knows.
        lost_questions: The lost ones as questions that can be asked again. It is empty without replies.
        difference: The change in recall, or None if the models share no wording.
        generated: Whether both models have replies.
    """

    asked: int
    gained: tuple[Change, ...]
    lost: tuple[Change, ...]
    lost_questions: list[Question]
    difference: Difference | None
    generated: bool


def analyse_comparison(runs: dict[str, Analysis]) -> ComparisonAnalysis:
    """Compare two or more runs, by name. If the first and the last were asked for facts, list what changed."""
    for name, run in runs.items():
        if run.result.stages is None:
            raise InputError(f"{name} has no one pair of curves to compare. Read its own report.")
    first, *_, last = runs.values()
    comparison = _compare_curves(runs)
    if not (isinstance(first, AskedRun) and isinstance(last, AskedRun)):
        return comparison

    changes = changes_between(first, last)
    better = None if comparison.seeds else _better_run(list(runs), changes.difference)
    costs, spoiled = costs_between(first.cost_measures, last.cost_measures)
    return replace(
        comparison,
        difference=changes.difference,
        generated=changes.generated,
        better=better,
        gained=changes.gained,
        lost=changes.lost,
        costs=costs,
        spoiled=spoiled,
        rivals=_costs_of_rivals(runs),
        between=_costs_of_middle_runs(first, runs),
    )


def _compare_curves(runs: dict[str, Analysis]) -> ComparisonAnalysis:
    """Return the part of a comparison that any sort of run has: each run's curves, or their mean over seeds."""
    probed_items = {run.probed for run in runs.values() if run.probed is not None}
    same_items = len(probed_items) <= 1

    facts_runs = [run for run in runs.values() if isinstance(run, FactsAnalysis)]
    if len(facts_runs) == len(runs) and differ_only_in_seed(facts_runs):
        return ComparisonAnalysis(runs, same_items, mean_curves(facts_runs), summarise_seeds(facts_runs))
    named_curves = [run.result.curves.select(pl.lit(name).alias("run"), pl.all()) for name, run in runs.items()]
    return ComparisonAnalysis(runs, same_items, pl.concat(named_curves))


def _better_run(names: list[str], difference: Difference | None) -> str | None:
    """Return the name of the first run or the last, if the interval of their difference leaves out zero."""
    if difference is None or difference.low <= 0 <= difference.high:
        return None
    return names[-1] if difference.value > 0 else names[0]


def _costs_of_middle_runs(first: AskedRun, runs: dict[str, Analysis]) -> dict[str, Costs]:
    """Return the costs against the first run of each run between it and the last."""
    costs_by_run = {}
    for name, run in list(runs.items())[1:-1]:
        if isinstance(run, AskedRun):
            costs, _ = costs_between(first.cost_measures, run.cost_measures)
            costs_by_run[name] = costs
    return costs_by_run


def _costs_of_rivals(runs: dict[str, Analysis]) -> dict[str, Costs]:
    """Return each run's own costs, if all the runs have some and began from one model. Otherwise return none."""
    base_digests = {run.history.manifest.weights for run in runs.values()}
    if len(base_digests) != 1 or None in base_digests:
        return {}
    costs_by_run = {}
    for name, run in runs.items():
        if not isinstance(run, FactsAnalysis) or not run.result.costs.measured:
            return {}
        costs_by_run[name] = run.result.costs
    return costs_by_run


def changes_between(first: AskedRun, last: AskedRun) -> Changes:
    """Compare two models' grades. If either has no replies, compare which facts they complete."""
    if first.replies is None or last.replies is None or first.replies.is_empty() or last.replies.is_empty():
        return _changes_in_completions(first, last)
    return _changes_in_replies(first.replies, last.replies)


def _changes_in_replies(first_replies: pl.DataFrame, last_replies: pl.DataFrame) -> Changes:
    """Compare which questions two models are graded right on."""
    columns_of_a_fact = {"knows": IS_RECALLED, "said": pl.col("reply"), "lead": pl.lit("")}
    first = first_replies.with_columns(**columns_of_a_fact)
    last = last_replies.with_columns(**columns_of_a_fact)
    both = _side_by_side(first, last)
    lost = both.filter(_LOST)
    return Changes(
        asked=len(both),
        gained=_as_changes(both.filter(_GAINED)),
        lost=_as_changes(lost),
        lost_questions=questions_in_table(lost),
        difference=_difference(both, fact_key=["question"]),
        generated=True,
    )


def _changes_in_completions(first: AskedRun, last: AskedRun) -> Changes:
    """Compare which facts two models complete, after the true words before them."""
    if isinstance(first, ServedAnalysis) or isinstance(last, ServedAnalysis):
        raise InputError("A served model can be compared only with a run that has replies. Score that model again.")
    both = _side_by_side(first.last.with_columns(knows=CORRECT), last.last.with_columns(knows=CORRECT))
    # Format 1 gave facts no ids.
    fact_key = ["fact"] if "fact" in both else ["row", "lead"]
    return Changes(
        asked=len(both),
        gained=_as_changes(both.filter(_GAINED)),
        lost=_as_changes(both.filter(_LOST)),
        lost_questions=[],
        difference=_difference(both, fact_key),
        generated=False,
    )


def _side_by_side(first: pl.DataFrame, last: pl.DataFrame) -> pl.DataFrame:
    """Return the wordings that both tables have. The last one's columns end in `_last`."""
    first_wordings = _distinct_wordings(first)
    last_wordings = _distinct_wordings(last)
    return first_wordings.join(last_wordings, on=_WORDING_KEY, nulls_equal=True, maintain_order="left", suffix="_last")


def _distinct_wordings(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(_SPOKEN_TURNS).unique(_WORDING_KEY, maintain_order=True)


def _as_changes(both: pl.DataFrame) -> tuple[Change, ...]:
    """Return a `Change` for each row of two tables that stand side by side."""
    table = both.select("prompt", pl.col("lead").fill_null(""), "answers", "group_last", "said", "said_last")
    return tuple(
        Change(prompt, lead, tuple(answers), group, before, after)
        for prompt, lead, answers, group, before, after in table.rows()
    )


def _difference(both: pl.DataFrame, fact_key: list[str]) -> Difference | None:
    """Return the change in recall, or None if there are no rows. Rows that share a `fact_key` are one fact."""
    if both.is_empty():
        return None
    facts = both.group_by(fact_key, maintain_order=True).agg(pl.mean("knows", "knows_last"))
    first = facts["knows"].to_numpy()
    last = facts["knows_last"].to_numpy()
    value, low, high = change_interval(last - first)
    return Difference(
        value=value,
        low=low,
        high=high,
        first=float(first.mean()),
        last=float(last.mean()),
        facts=len(facts),
        gained=int((last > first).sum()),
        lost=int((last < first).sum()),
    )

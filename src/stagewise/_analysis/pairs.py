"""The analysis of minimal pairs through training: beside a run's facts, or alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._analysis.intervals import change_interval
from stagewise._analysis.means import PAIR_CORRECT, PairMeans
from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import join_results
from stagewise._record.folder import RunFolder
from stagewise._stages.crossing import mean_interval
from stagewise._stages.finder import Stages, find_stages

# BLiMP's fields that stand for form, and for content. Its mixed field is in neither.
FORM_FIELDS = ("syntax", "morphology")
CONTENT_FIELDS = ("semantics",)
# Resampling fewer pairs than this gives intervals that are far too narrow.
FEW_PAIRS = 20
# The share of pairs that guessing gets right.
_CHANCE = 0.5


class PairCurve(NamedTuple):
    """The share of some pairs that is `correct` at each probe, and its `change` from the first to the last.

    `interval` is the 95% interval of the change, or None if there are too few pairs for one.
    """

    items: int
    correct: list[float]
    change: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Grammar:
    """The curves of a run's minimal pairs, `overall` and by field.

    `stages` is None if there is only one probe, or if no field stands for form or none for content.
    """

    overall: PairCurve
    fields: dict[str, PairCurve]
    stages: Stages | None

    @property
    def last(self) -> dict[str, PairMeans]:
        """Return the last probe's means by field."""
        return {name: PairMeans(curve.items, curve.correct[-1]) for name, curve in self.fields.items()}


@dataclass(frozen=True)
class PairsResult(Result):
    """The result of a run on minimal pairs alone. `pairs` holds the last probe's shares by field."""

    pairs: dict[str, PairMeans]


@dataclass(frozen=True)
class PairsAnalysis(Analysis):
    """All that the report of a run on minimal pairs alone shows."""

    grammar: Grammar


def analyse_pairs(folder: RunFolder) -> PairsAnalysis:
    """Analyse a run on minimal pairs alone."""
    history = History(folder)
    grammar = grammar_of(folder, history.steps)
    curves = pl.DataFrame({"step": history.steps, "correct": grammar.overall.correct})
    field_curves = [
        curves.with_columns(correct=pl.Series(curve.correct), group=pl.lit(name), items=curve.items)
        for name, curve in grammar.fields.items()
    ]
    result = PairsResult(**history.result_fields(grammar.stages, pl.concat(field_curves)), pairs=grammar.last)
    return PairsAnalysis(
        history=history,
        result=result,
        curves=curves,
        scores={"pairs correct": grammar.overall.correct[-1]},
        probed=frozenset(folder.items("pairs")["good"]),
        grammar=grammar,
    )


def grammar_of(folder: RunFolder, steps: list[int]) -> Grammar:
    """Return the curves and the stages of a run's minimal pairs, from its probes at these steps."""
    pairs = folder.items("pairs")
    correct_at_steps = []
    for step in steps:
        scored_pairs = join_results(pairs, folder.results(step, "pairs"))
        correct_at_steps.append(scored_pairs.select(PAIR_CORRECT).to_series())
    correct = np.array(correct_at_steps, float)  # [probes, pairs]

    def correct_in(*fields: str) -> np.ndarray:
        is_in_fields = pairs["field"].is_in(fields).to_numpy()
        return correct[:, is_in_fields]

    field_names = pairs["field"].unique().sort()
    return Grammar(
        overall=_pair_curve(correct),
        fields={name: _pair_curve(correct_in(name)) for name in field_names},
        stages=_pair_stages(steps, correct_in(*FORM_FIELDS), correct_in(*CONTENT_FIELDS)),
    )


def _pair_curve(correct: np.ndarray) -> PairCurve:
    """Return the curve of some pairs, given 1 where a pair is correct and 0 where not, as [probes, pairs]."""
    pair_count = correct.shape[1]
    change, low, high = change_interval(correct[-1] - correct[0])
    interval = (low, high) if pair_count >= FEW_PAIRS else None
    return PairCurve(items=pair_count, correct=correct.mean(axis=1).tolist(), change=change, interval=interval)


def _pair_stages(steps: list[int], form_correct: np.ndarray, content_correct: np.ndarray) -> Stages | None:
    """Date the shares of errors in form and in content, each against its plateau."""
    if form_correct.size == 0 or content_correct.size == 0 or len(steps) == 1:
        return None
    stages = find_stages(steps, 1 - form_correct, 1 - content_correct, form_floor="plateau", content_floor="plateau")
    if stages.verdict == "nothing_yet" and _starts_above_chance(form_correct) and _starts_above_chance(content_correct):
        return Stages("already_known", "Both were above chance at the start, and have gained little.", None, None)
    return stages


def _starts_above_chance(correct: np.ndarray) -> bool:
    """Return whether the whole 95% interval of the first probe's share lies above chance."""
    _, low, _ = mean_interval(correct[0])
    return low > _CHANCE

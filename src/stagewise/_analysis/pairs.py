"""Minimal pairs through training: beside a run's facts, or alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._analysis.means import PAIR_CORRECT, PairMeans
from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import scored
from stagewise._record.folder import RunFolder
from stagewise._stages.crossing import mean_interval
from stagewise._stages.finder import Stages, find_stages

# BLiMP's fields that stand for form, and for content. Its mixed field is in neither.
FORM_FIELDS, CONTENT_FIELDS = ("syntax", "morphology"), ("semantics",)
# Resampling fewer pairs than this gives intervals that are far too narrow.
FEW_PAIRS = 20


class PairCurve(NamedTuple):
    """The share of some pairs that is `correct` at each probe, and its `change` from the first to the last."""

    items: int
    correct: list[float]
    change: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Grammar:
    overall: PairCurve
    fields: dict[str, PairCurve]
    stages: Stages | None

    @property
    def last(self) -> dict[str, PairMeans]:
        return {name: PairMeans(field.items, field.correct[-1]) for name, field in self.fields.items()}


@dataclass(frozen=True)
class PairsResult(Result):
    """`pairs` holds the last probe's shares by field."""

    pairs: dict[str, PairMeans]


@dataclass(frozen=True)
class PairsAnalysis(Analysis):
    grammar: Grammar


def grammar_of(folder: RunFolder, steps: list[int]) -> Grammar:
    items = folder.items("pairs")
    tables = (scored(items, folder.results(step, "pairs")) for step in steps)
    correct = np.array([table.select(PAIR_CORRECT).to_series() for table in tables], float)

    def of(*fields: str) -> np.ndarray:
        return correct[:, items["field"].is_in(fields).to_numpy()]

    fields = {name: _curve(of(name)) for name in items["field"].unique().sort()}
    return Grammar(_curve(correct), fields, _stages(steps, of(*FORM_FIELDS), of(*CONTENT_FIELDS)))


def _curve(correct: np.ndarray) -> PairCurve:
    (change, low, high), n = mean_interval(correct[-1] - correct[0]), correct.shape[1]
    return PairCurve(n, correct.mean(1).tolist(), change, (low, high) if n >= FEW_PAIRS else None)


def _stages(steps: list[int], form: np.ndarray, content: np.ndarray) -> Stages | None:
    """Each share of errors is dated against its plateau."""
    if not (form.size and content.size) or len(steps) == 1:
        return None
    stages = find_stages(steps, 1 - form, 1 - content, form_floor="plateau", content_floor="plateau")
    if stages.verdict == "nothing_yet" and all(mean_interval(c[0])[1] > 0.5 for c in (form, content)):
        return Stages("already_known", "Both were above chance at the start, and have gained little.", None, None)
    return stages


def analyse_pairs(folder: RunFolder) -> PairsAnalysis:
    history = History(folder)
    grammar = grammar_of(folder, history.steps)
    correct, probed = grammar.overall.correct, frozenset(folder.items("pairs")["good"])
    curves = pl.DataFrame({"step": history.steps, "correct": correct})
    fields = (
        curves.with_columns(correct=pl.Series(c.correct), group=pl.lit(name), items=c.items)
        for name, c in grammar.fields.items()
    )
    result = PairsResult(**history.result_fields(grammar.stages, pl.concat(fields)), pairs=grammar.last)
    return PairsAnalysis(history, result, curves, {"pairs correct": correct[-1]}, probed, grammar)

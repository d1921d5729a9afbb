"""The analysis of a served model's replies. An API gives no probabilities for a given text, so there is no split."""

from dataclasses import dataclass

import polars as pl

from stagewise._analysis.costs import CostMeasures
from stagewise._analysis.recall import Graded, Recall, graded_of
from stagewise._analysis.results import Analysis, History, Result
from stagewise._record.folder import RunFolder
from stagewise._record.replies import OUTSIDE, judge_of, question_counts, stored_replies
from stagewise._stages.finder import Stages
from stagewise._stages.verdict import UNDETERMINED

NO_SPLIT = "The split into form and content is not available from a server, which gives only replies."


@dataclass(frozen=True)
class ServedResult(Result, Graded):
    """The result of asking a served model. `groups` holds each group's recall."""

    groups: dict[str, Recall]


@dataclass(frozen=True)
class ServedAnalysis(Analysis):
    """All that the report of a served model shows.

    Attributes:
        replies: A row for each question that was asked.
        questions: By group, how many questions there are.
    """

    result: ServedResult
    replies: pl.DataFrame
    questions: dict[str, int]

    @property
    def cost_measures(self) -> CostMeasures:
        """Return no measures, since a served model's costs are not measured."""
        return CostMeasures(losses={}, common=None, unrelated=None)


def analyse_served(folder: RunFolder) -> ServedAnalysis:
    """Analyse the replies of a served model."""
    history = History(folder)
    probe = history.probes[-1]
    replies = stored_replies(folder, probe)
    assert replies is not None
    graded = graded_of(judge_of(probe), replies, stored_replies(folder, probe, OUTSIDE))
    curves = pl.DataFrame([{"step": 0, "group": group, **vars(recall)} for group, recall in graded.recall.items()])
    stages = Stages(UNDETERMINED, NO_SPLIT, None, None)
    result = ServedResult(**history.result_fields(stages, curves), **vars(graded), groups=graded.recall)
    return ServedAnalysis(
        history=history,
        result=result,
        curves=curves.head(1),
        scores={f"{group} recalled": recall.recalled for group, recall in graded.recall.items()},
        probed=None,
        replies=replies,
        questions=question_counts(folder, probe),
    )

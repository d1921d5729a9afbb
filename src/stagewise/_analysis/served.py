"""A served model's replies. An API gives no probabilities for a given text, so there is no split."""

from dataclasses import dataclass

import polars as pl

from stagewise._analysis.costs import Asides
from stagewise._analysis.means import IS_RECALLED
from stagewise._analysis.results import Analysis, History, Result
from stagewise._record.folder import RunFolder
from stagewise._stages.finder import Stages
from stagewise._stages.verdict import UNDETERMINED

NO_SPLIT = "The split into form and content is not available from a server, which gives only replies."


@dataclass(frozen=True)
class Recall:
    items: int
    recalled: float


@dataclass(frozen=True)
class ServedResult(Result):
    groups: dict[str, Recall]


@dataclass(frozen=True)
class ServedAnalysis(Analysis):
    result: ServedResult
    last: pl.DataFrame
    asides: Asides = Asides({}, None, None)  # noqa: RUF009 (it is never changed)


def recall_by(replies: pl.DataFrame, column: str) -> dict[str, Recall]:
    rows = replies.group_by(column, maintain_order=True).agg(pl.len(), IS_RECALLED.mean()).rows()
    return {name: Recall(*recall) for name, *recall in rows}


def analyse_served(folder: RunFolder) -> ServedAnalysis:
    history, last = History(folder), folder.items().join(folder.results(0, "replies"), on="item", maintain_order="left")
    groups = recall_by(last, "group")
    curves = pl.DataFrame([{"step": 0, "group": group, **vars(recall)} for group, recall in groups.items()])
    result = ServedResult(**history.result_fields(Stages(UNDETERMINED, NO_SPLIT, None, None), curves), groups=groups)
    scores = {f"{group} recalled": recall.recalled for group, recall in groups.items()}
    return ServedAnalysis(history, result, curves.head(1), scores, None, last)

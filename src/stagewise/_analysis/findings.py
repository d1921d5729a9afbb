"""What is worth saying of a run on facts, besides its dates, as values that the report puts into words."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from stagewise._analysis.means import Means
from stagewise._analysis.sample import content_is_awaited
from stagewise._data.corpus import REWORDED, TRAINED, UNSEEN
from stagewise._record.folder import STOP, Line
from stagewise._stages.finder import Stages

_HAS_FORM, _WRONG = pl.col("form_loss").is_not_null(), (pl.col("outcome") == "wrong").mean()


class FluentAndWrong(NamedTuple):
    """The share of such answers at the `probes` between form and content: its `mean`, and its `most` at a `step`."""

    probes: int
    mean: float
    step: int
    most: float


class TradeOff(NamedTuple):
    """Unseen facts' content loss was `least` at a `step`, when this share of the trained facts was `correct`."""

    step: int
    least: float
    now: float
    correct: float


@dataclass(frozen=True)
class Findings:
    content_awaited: bool
    between: FluentAndWrong | None
    commonest: float | None  # the score of always giving a kind's commonest answer, where the model does no better
    rote: bool  # most of what was learned is tied to the trained wording
    unseen_wrong: float | None  # the share of unseen facts that get a fluent, wrong answer
    makes_answers_up: bool
    decisions: dict[str, Line]  # the latest of each sort, less a stop after which training went on
    trade_off: TradeOff | None


def find(
    stages: Stages,
    probed: pl.DataFrame,
    curves: pl.DataFrame,
    last: pl.DataFrame,
    before: dict[str, Means],
    after: dict[str, Means],
    decisions: list[Line],
) -> Findings:
    """`probed` has the sampled trained facts at each probe, and `curves` the sample's means by group and step."""
    answers = last.filter(group=TRAINED).explode("answers").group_by("kind", "answers").len()
    guess = float(answers.group_by("kind").agg(pl.max("len"))["len"].sum()) / after[TRAINED].items
    gains = {group: after[group].correct - before[group].correct for group in after}
    learned = stages.content is not None and stages.content.progress >= 0.25 and gains[TRAINED] >= 0.2
    unseen = dict(curves.filter(group=UNSEEN)["step", "content_loss"].rows())
    wrong = last.filter(_HAS_FORM, group=UNSEEN).select(_WRONG).item()
    end = curves["step"][-1]
    standing = {d["event"]: d for d in decisions if d["event"] != STOP or d["step"] >= end}
    best, trade_off = min(unseen, key=unseen.__getitem__, default=end), None
    if STOP in standing and best < end:
        trade_off = TradeOff(best, unseen[best], unseen[end], curves.filter(group=TRAINED, step=best)["correct"].item())
    return Findings(
        content_awaited=content_is_awaited(stages),
        between=_between(stages, probed),
        commonest=guess if 0.2 <= after[TRAINED].correct <= guess + 0.1 else None,
        rote=learned and REWORDED in gains and gains[REWORDED] < gains[TRAINED] / 2,
        unseen_wrong=wrong,
        makes_answers_up=wrong is not None and wrong >= 0.5 and unseen[end] > 1.2 * unseen[best],
        decisions=standing,
        trade_off=trade_off,
    )


def _between(stages: Stages, probed: pl.DataFrame) -> FluentAndWrong | None:
    if stages.form_step is None or stages.content_step == probed["step"][0] or probed["step"].n_unique() == 1:
        return None
    inside = pl.col("step").is_between(stages.form_step, stages.content_step or math.inf, closed="left")
    if not (shares := probed.filter(inside, _HAS_FORM).group_by("step").agg(_WRONG).sort("step").rows()):
        return None
    mean = sum(share for _, share in shares) / len(shares)
    return FluentAndWrong(len(shares), mean, *max(shares, key=lambda row: row[1]))

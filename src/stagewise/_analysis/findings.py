"""What is worth saying of a run on facts, besides its dates, as values that the report puts into words."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from stagewise._analysis.means import CORRECT, IS_RECALLED, KNOWS, Means, mean
from stagewise._analysis.sample import content_is_awaited
from stagewise._data.corpus import REWORDED, TRAINED, UNSEEN
from stagewise._grading.grades import DECLINED
from stagewise._record.folder import STOP, Line
from stagewise._stages.finder import Stages

_HAS_FORM, _WRONG = pl.col("form_loss").is_not_null(), mean(pl.col("outcome") == "wrong")

# Up to four words, three times in a row.
_LOOP = re.compile(r"\b([^\W\d]\w*(?:\W+\w+){0,3}?)(?:\W+\1\b){2}")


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


class Disagreement(NamedTuple):
    """How many of a `group`'s facts are correct and not recalled, or the reverse, for the commonest `cause`."""

    group: str
    facts: int
    cause: Literal["opening", "tokens", "runs_on", "other_words"]


class Misses(NamedTuple):
    """The reworded prompts that fail, with a wrong answer or with no answer of the right kind."""

    wrong: int
    malformed: int


class Loops(NamedTuple):
    """How many `replies` are graded as recalled, and repeat themselves."""

    replies: int
    example: str


@dataclass(frozen=True)
class Findings:
    content_awaited: bool
    between: FluentAndWrong | None
    commonest: float | None  # the score of always giving a kind's commonest answer, where the model does no better
    rote: bool  # under half of the content that was learned carries over to other wordings
    misses: Misses | None
    disagreements: list[Disagreement]
    loops: Loops | None
    unseen_wrong: float | None  # the share of unseen facts that get a fluent, wrong answer
    makes_answers_up: bool
    decisions: dict[str, Line]  # the latest of each sort, less a stop after which training went on
    trade_off: TradeOff | None


def find(
    stages: Stages,
    probed: pl.DataFrame,
    curves: pl.DataFrame,
    last: pl.DataFrame,
    replies: pl.DataFrame | None,
    before: dict[str, Means],
    after: dict[str, Means],
    decisions: list[Line],
) -> Findings:
    """`probed` has the sampled trained facts at each probe, and `curves` the sample's means by group and step."""
    answers = last.filter(group=TRAINED).explode("answers").group_by("kind", "answers").agg(pl.sum("weight"))
    guess = (
        answers.group_by("kind").agg(pl.max("weight")).sum()["weight"][0]
        / last.filter(group=TRAINED).select(pl.sum("weight")).item()
    )
    # A loss below the prior is knowledge, even where the reply does not get as far as an answer.
    gains = {g: min(before[g].content_loss, before[g].prior_loss) - after[g].content_loss for g in after}
    learned = stages.content is not None and stages.content.progress >= 0.25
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
        commonest=float(guess) if guess < 1 - 1e-9 and 0.2 <= after[TRAINED].known <= (1 + 4 * guess) / 5 else None,
        rote=learned and REWORDED in gains and gains[REWORDED] < gains[TRAINED] / 2,
        misses=_misses(last, replies),
        disagreements=disagreements(last),
        loops=None if replies is None else _loops(replies),
        unseen_wrong=wrong,
        makes_answers_up=wrong is not None and wrong >= 0.5 and unseen[end] > 1.2 * unseen[best],
        decisions=standing,
        trade_off=trade_off,
    )


def _misses(last: pl.DataFrame, replies: pl.DataFrame | None) -> Misses | None:
    missed = last.filter(~KNOWS, group=REWORDED)
    malformed = missed.filter(outcome="malformed")
    if replies is not None:
        # The outcome of a fact tells what the reply is like only if the reply opens with that fact.
        opening_items = malformed.filter(pl.col("lead").fill_null("") == "")["item"].to_list()
        missed = replies.filter(~IS_RECALLED, group=REWORDED)
        malformed = missed.filter((pl.col("grade") == DECLINED) | pl.col("items").list.first().is_in(opening_items))
    return Misses(len(missed) - len(malformed), len(malformed)) if len(missed) else None


def disagreements(table: pl.DataFrame) -> list[Disagreement]:
    """Where the two measures differ on a tenth of a group's facts or more."""
    cause = (
        pl.when(IS_RECALLED)
        .then(pl.lit("other_words"))
        .when(pl.col("lead").fill_null("") != "")
        .then(pl.lit("opening"))
        .when(pl.col("other_tokens"))
        .then(pl.lit("tokens"))
        .otherwise(pl.lit("runs_on"))
    )
    found = []
    for (group,), own in table.group_by("group", maintain_order=True):
        causes = own.filter(CORRECT != IS_RECALLED).group_by(cause=cause).len().sort("len", "cause").rows()
        if causes and causes[-1][1] >= max(2, len(own) / 10):
            found.append(Disagreement(str(group), causes[-1][1], causes[-1][0]))
    return found


def _loops(table: pl.DataFrame) -> Loops | None:
    """Where a tenth or more of a group's recalled replies do so, and reach their limit."""
    recalled = table.filter(IS_RECALLED, pl.col("group") != UNSEEN).select("group", "reply")
    looping = recalled.filter(
        pl.Series([r.endswith("…") and bool(_LOOP.search(r)) for r in recalled["reply"]], dtype=pl.Boolean)
    )
    sizes = Counter(recalled["group"])
    if any(n >= max(2, sizes[group] / 10) for group, n in Counter(looping["group"]).items()):
        return Loops(len(looping), looping["reply"][0])
    return None


def _between(stages: Stages, probed: pl.DataFrame) -> FluentAndWrong | None:
    if stages.form_step is None or stages.content_step == probed["step"][0] or probed["step"].n_unique() == 1:
        return None
    inside = pl.col("step").is_between(stages.form_step, stages.content_step or math.inf, closed="left")
    if not (shares := probed.filter(inside, _HAS_FORM).group_by("step").agg(_WRONG).sort("step").rows()):
        return None
    mean = sum(share for _, share in shares) / len(shares)
    return FluentAndWrong(len(shares), mean, *max(shares, key=lambda row: row[1]))

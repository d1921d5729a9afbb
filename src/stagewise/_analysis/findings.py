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

# A model that knows a smaller share than this has not learned even to guess.
_LEAST_KNOWN_TO_GUESS = 0.2
# Content needs this much progress before we ask whether it carries over to other wordings.
_LEAST_PROGRESS_FOR_ROTE = 0.25
# A model makes answers up if this share of the unseen facts get a fluent, wrong answer, and their content loss has
# risen from its least by more than this factor.
_MAKING_UP_SHARE = 0.5
_MAKING_UP_RISE = 1.2

_HAS_FORM = pl.col("form_loss").is_not_null()
_OPENS_REPLY = pl.col("lead").fill_null("") == ""
_WRONG_SHARE = mean(pl.col("outcome") == "wrong")

_REPEATED_PHRASE = re.compile(
    r"""
    \b
    (?P<phrase>
        [^\W\d] \w*            # a word that does not start with a digit
        (?: \W+ \w+ ){0,3}?    # and up to three more
    )
    (?: \W+ (?P=phrase) \b ){2}  # twice more, so three times in a row
    """,
    re.VERBOSE,
)


class FluentAndWrong(NamedTuple):
    """The share of answers that are well-formed but wrong, after form is learned and before content is.

    Attributes:
        probes: The number of probes in that time.
        mean: The mean share over those probes.
        step: The step at which the share is highest.
        most: The share at that step.
    """

    probes: int
    mean: float
    step: int
    most: float


class TradeOff(NamedTuple):
    """What an earlier stop would have saved on the unseen facts, and what it would have cost on the trained ones.

    Attributes:
        step: The step at which the unseen facts' content loss was least.
        least: Their content loss at that step.
        now: Their content loss at the last step.
        correct: The share of the trained facts that was correct at that step.
    """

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
    """How many reworded prompts fail with a `wrong` answer, and how many with no answer of the right kind."""

    wrong: int
    malformed: int


class Loops(NamedTuple):
    """How many `replies` are graded as recalled and yet repeat themselves, with an `example`."""

    replies: int
    example: str


@dataclass(frozen=True)
class Findings:
    """What is worth saying of a run on facts. A finding is None where it does not apply.

    Attributes:
        content_awaited: Whether content is still to be learned.
        between: The fluent, wrong answers between the two stages.
        commonest: The score of always giving a kind's commonest answer, where the model does no better.
        rote: Whether under half of the content that was learned carries over to other wordings.
        misses: How the reworded prompts fail.
        disagreements: The groups in which being correct and being recalled often differ.
        loops: The recalled replies that repeat themselves, where they are common.
        unseen_wrong: The share of unseen facts that get a fluent, wrong answer.
        makes_answers_up: Whether that share is high, and the unseen facts' content loss has risen.
        decisions: Steering's latest decision of each sort, less a stop after which training went on.
        trade_off: The step that was best for the unseen facts, where steering stopped at a later one.
    """

    content_awaited: bool
    between: FluentAndWrong | None
    commonest: float | None
    rote: bool
    misses: Misses | None
    disagreements: list[Disagreement]
    loops: Loops | None
    unseen_wrong: float | None
    makes_answers_up: bool
    decisions: dict[str, Line]
    trade_off: TradeOff | None


def findings_of(
    *,
    stages: Stages,
    trained_sample: pl.DataFrame,
    curves: pl.DataFrame,
    last: pl.DataFrame,
    replies: pl.DataFrame | None,
    before: dict[str, Means],
    after: dict[str, Means],
    decisions: list[Line],
) -> Findings:
    """Return the findings of a run on facts.

    Args:
        stages: The run's stages.
        trained_sample: The sampled trained facts at each probe.
        curves: The sample's means by group and step, in order of step.
        last: The scored facts at the last probe.
        replies: The last probe's replies, if it has any.
        before: Each group's means at the first probe.
        after: Each group's means at the last probe.
        decisions: Steering's decisions, in order.
    """
    last_step = curves["step"][-1]
    standing_decisions = _standing_decisions(decisions, last_step)
    unseen_losses = dict(curves.filter(group=UNSEEN)["step", "content_loss"].rows())
    unseen_wrong = last.filter(_HAS_FORM, group=UNSEEN).select(_WRONG_SHARE).item()
    was_stopped = STOP in standing_decisions
    return Findings(
        content_awaited=content_is_awaited(stages),
        between=_fluent_and_wrong(stages, trained_sample),
        commonest=_unbeaten_guessing_score(last.filter(group=TRAINED), after[TRAINED].known),
        rote=_is_rote(stages, before, after),
        misses=_misses(last, replies),
        disagreements=disagreements(last),
        loops=None if replies is None else _loops(replies),
        unseen_wrong=unseen_wrong,
        makes_answers_up=_makes_answers_up(unseen_wrong, unseen_losses, last_step),
        decisions=standing_decisions,
        trade_off=_trade_off(curves, unseen_losses, last_step) if was_stopped else None,
    )


def _standing_decisions(decisions: list[Line], last_step: int) -> dict[str, Line]:
    """Return the latest decision of each sort, less a stop after which training went on."""
    standing = {}
    for decision in decisions:
        is_overtaken_stop = decision["event"] == STOP and decision["step"] < last_step
        if not is_overtaken_stop:
            standing[decision["event"]] = decision
    return standing


def _unbeaten_guessing_score(trained: pl.DataFrame, known_share: float) -> float | None:
    """Return the score of always giving each kind's commonest answer, if the model does little better than that."""
    answer_weights = trained.explode("answers").group_by("kind", "answers").agg(pl.sum("weight"))
    commonest_weights = answer_weights.group_by("kind").agg(pl.max("weight"))
    guessed_weight = commonest_weights.sum()["weight"][0]
    total_weight = trained.select(pl.sum("weight")).item()
    guessing_score = guessed_weight / total_weight

    can_be_beaten = guessing_score < 1 - 1e-9
    # This lies a fifth of the way from the score of guessing to a perfect one.
    little_better = (1 + 4 * guessing_score) / 5
    if can_be_beaten and _LEAST_KNOWN_TO_GUESS <= known_share <= little_better:
        return float(guessing_score)
    return None


def _is_rote(stages: Stages, before: dict[str, Means], after: dict[str, Means]) -> bool:
    """Return whether content was learned, and under half of that gain carries over to the reworded facts."""
    has_learned = stages.content is not None and stages.content.progress >= _LEAST_PROGRESS_FOR_ROTE
    if not has_learned or REWORDED not in after:
        return False
    trained_gain = _content_gain(before[TRAINED], after[TRAINED])
    reworded_gain = _content_gain(before[REWORDED], after[REWORDED])
    return reworded_gain < trained_gain / 2


def _content_gain(before: Means, after: Means) -> float:
    """Return how far the content loss has fallen, from its start or from the prior if that is lower.

    A loss below the prior is knowledge, even where the reply does not get as far as an answer.
    """
    return min(before.content_loss, before.prior_loss) - after.content_loss


def _makes_answers_up(unseen_wrong: float | None, unseen_losses: dict[int, float], last_step: int) -> bool:
    """Return whether most unseen facts get a fluent, wrong answer, and their content loss has turned up."""
    if unseen_wrong is None or unseen_wrong < _MAKING_UP_SHARE:
        return False
    return unseen_losses[last_step] > _MAKING_UP_RISE * min(unseen_losses.values())


def _trade_off(curves: pl.DataFrame, unseen_losses: dict[int, float], last_step: int) -> TradeOff | None:
    """Return the step with the least content loss on the unseen facts, if that is not the last."""
    best_step = min(unseen_losses, key=lambda step: unseen_losses[step], default=last_step)
    if best_step >= last_step:
        return None
    correct = curves.filter(group=TRAINED, step=best_step)["correct"].item()
    return TradeOff(step=best_step, least=unseen_losses[best_step], now=unseen_losses[last_step], correct=correct)


def _misses(last: pl.DataFrame, replies: pl.DataFrame | None) -> Misses | None:
    """Count the reworded prompts that fail: questions if there are replies, or else facts."""
    missed = last.filter(~KNOWS, group=REWORDED)
    malformed = missed.filter(outcome="malformed")
    if replies is not None:
        # The outcome of a fact tells what the reply is like only if the reply opens with that fact.
        malformed_openings = malformed.filter(_OPENS_REPLY)["item"].to_list()
        opens_malformed = pl.col("items").list.first().is_in(malformed_openings)
        is_declined = pl.col("grade") == DECLINED
        missed = replies.filter(~IS_RECALLED, group=REWORDED)
        malformed = missed.filter(is_declined | opens_malformed)
    if missed.is_empty():
        return None
    return Misses(wrong=len(missed) - len(malformed), malformed=len(malformed))


def _is_common(count: int, group_size: int) -> bool:
    """Return whether so many of a group are worth a finding: a tenth or more, and at least two."""
    return count >= max(2, group_size / 10)


def disagreements(table: pl.DataFrame) -> list[Disagreement]:
    """Return the groups in which being correct and being recalled differ, for one cause, on a tenth or more."""
    cause_of_difference = (
        pl.when(IS_RECALLED)
        .then(pl.lit("other_words"))
        .when(~_OPENS_REPLY)
        .then(pl.lit("opening"))
        .when(pl.col("other_tokens"))
        .then(pl.lit("tokens"))
        .otherwise(pl.lit("runs_on"))
    )
    common_disagreements = []
    for (group,), facts in table.group_by("group", maintain_order=True):
        differing = facts.filter(CORRECT != IS_RECALLED)
        if differing.is_empty():
            continue
        counts_by_cause = differing.group_by(cause=cause_of_difference).len()
        commonest_cause, count = counts_by_cause.sort("len", "cause").row(-1)
        if _is_common(count, len(facts)):
            common_disagreements.append(Disagreement(str(group), count, commonest_cause))
    return common_disagreements


def _loops(replies: pl.DataFrame) -> Loops | None:
    """Return the recalled replies that repeat themselves up to their limit, if a tenth or more of a group's do."""
    recalled = replies.filter(IS_RECALLED, pl.col("group") != UNSEEN).select("group", "reply")
    is_looping = pl.Series([_is_looping(reply) for reply in recalled["reply"]], dtype=pl.Boolean)
    looping = recalled.filter(is_looping)
    recalled_by_group = Counter(recalled["group"])
    looping_by_group = Counter(looping["group"])
    if any(_is_common(count, recalled_by_group[group]) for group, count in looping_by_group.items()):
        return Loops(replies=len(looping), example=looping["reply"][0])
    return None


def _is_looping(reply: str) -> bool:
    was_cut_off = reply.endswith("…")
    return was_cut_off and _REPEATED_PHRASE.search(reply) is not None


def _fluent_and_wrong(stages: Stages, trained_sample: pl.DataFrame) -> FluentAndWrong | None:
    """Return the share of wrong answers at the probes between the two stages, or None if there are no such probes."""
    steps = trained_sample["step"]
    content_was_there = stages.content_step == steps[0]
    if stages.form_step is None or content_was_there or steps.n_unique() == 1:
        return None
    is_between_stages = pl.col("step").is_between(stages.form_step, stages.content_step or math.inf, closed="left")
    by_step = trained_sample.filter(is_between_stages, _HAS_FORM).group_by("step").agg(_WRONG_SHARE).sort("step")
    shares = dict(by_step.rows())
    if not shares:
        return None
    worst_step = max(shares, key=lambda step: shares[step])
    mean_share = sum(shares.values()) / len(shares)
    return FluentAndWrong(probes=len(shares), mean=mean_share, step=worst_step, most=shares[worst_step])

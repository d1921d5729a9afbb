"""The figures that come from graded replies: recall, made-up answers, and questions that were declined."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from stagewise._analysis.costs import Share
from stagewise._analysis.means import IS_RECALLED, Means, mean, means_by, with_weights
from stagewise._data.corpus import GROUPS, QUESTIONS, REWORDED, UNSEEN
from stagewise._grading.grades import DECLINED, NO_WORDS, UNANSWERED
from stagewise._record.folder import Line, RunFolder
from stagewise._record.replies import OUTSIDE, SEARCH, judge_of, stored_replies

# Above this share, made-up answers are called many.
MANY_MADE_UP = 0.2
_IS_DECLINED = pl.col("grade") == DECLINED
_IS_UNANSWERED = pl.col("grade") == UNANSWERED


@dataclass(frozen=True)
class Recall:
    """A number of questions, as `items`, and the share of them whose replies are graded right."""

    items: int
    recalled: float


@dataclass(frozen=True)
class OutsideReply:
    """The reply to a question that the data does not answer. It is `made_up` unless it declines or is empty."""

    prompt: str
    reply: str
    made_up: bool
    reason: str


@dataclass(frozen=True)
class MadeUp(Share):
    """The share of the questions outside the data that got an answer.

    An empty or unanswered reply is listed in `replies`, but is not counted in `items`.
    """

    replies: tuple[OutsideReply, ...]


@dataclass(frozen=True, kw_only=True)
class Graded:
    """What a result says of one model's replies.

    Attributes:
        judge: What graded them, or None if there are none.
        recall: By group, the number of questions and the share that are graded right.
        made_up: The answers to questions outside the data, or None if no such question was asked.
        declined: Of the questions that the data answers, those that the model declined.
        unanswered: Of those questions, the ones whose thought did not end or whose reply a server withheld.
    """

    judge: str | None = None
    recall: dict[str, Recall] = field(default_factory=dict)
    made_up: MadeUp | None = None
    declined: Share | None = None
    unanswered: Share | None = None


def graded_of(judge: str | None, replies: pl.DataFrame | None, outside: pl.DataFrame | None) -> Graded:
    """Return the figures of one model's replies.

    Args:
        judge: What graded them.
        replies: The replies to the data's questions. If they have a `weight`, recall is weighted by it.
        outside: The replies to questions outside the data.
    """
    if replies is None:
        return Graded(judge=judge, made_up=made_up_of(outside))
    by_group = recall_by(replies, "group")
    return Graded(
        judge=judge,
        recall={group: by_group[group] for group in GROUPS if group in by_group},
        made_up=made_up_of(outside),
        declined=_share_of_answerable(replies, _IS_DECLINED),
        unanswered=_share_of_answerable(replies, _IS_UNANSWERED),
    )


def graded_at(folder: RunFolder, probe: Line, *, sample_only: bool) -> Graded:
    """Return the figures of a probe's replies: of all of them, or of those to the sampled questions."""
    replies = stored_replies(folder, probe)
    if replies is not None and sample_only:
        replies = with_weights(replies.filter("sampled"))
    return graded_of(judge_of(probe), replies, stored_replies(folder, probe, OUTSIDE))


def search_recall(folder: RunFolder, probe: Line) -> Recall | None:
    """Return the share of the questions that keyword search answers, or with none, of the rewordings."""
    found_statements = stored_replies(folder, probe, SEARCH)
    if found_statements is None:
        return None
    by_group = recall_by(found_statements, "group")
    return by_group.get(QUESTIONS, by_group.get(REWORDED))


def _share_of_answerable(replies: pl.DataFrame, condition: pl.Expr) -> Share | None:
    """Return the share that meets a condition of the questions that the data answers, or None if there are none."""
    answerable = replies.filter(pl.col("group") != UNSEEN)
    if answerable.is_empty():
        return None
    meeting = len(answerable.filter(condition))
    return Share(meeting / len(answerable), meeting, len(answerable))


def recall_by(replies: pl.DataFrame, column: str) -> dict[str, Recall]:
    """Return the recall for each value in a column, weighted if the replies have a `weight`."""
    share = mean(IS_RECALLED) if "weight" in replies else IS_RECALLED.mean()
    rows = replies.group_by(column, maintain_order=True).agg(pl.len(), share).rows()
    return {name: Recall(items, recalled) for name, items, recalled in rows}


def group_means(facts: pl.DataFrame, recall: dict[str, Recall]) -> dict[str, Means]:
    """Return each group's means over its scored facts, with the recall of its questions."""
    means = means_by(facts, "group")
    shares = {group: questions.recalled for group, questions in recall.items()}
    return {group: replace(means[group], recalled=shares.get(group)) for group in GROUPS if group in means}


def known_shares(groups: dict[str, Means], recall: dict[str, Recall]) -> dict[str, float]:
    """Return each group's share of questions that are graded right.

    For a group with no replies, it is the share of facts that are correct.
    """
    shares = {group: means.correct for group, means in groups.items()}
    shares |= {group: questions.recalled for group, questions in recall.items()}
    return {group: shares[group] for group in GROUPS if group in shares}


def sample_recall(replies: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each `group`, with its number of sampled questions (`items`) and the share `recalled`."""
    sample = with_weights(replies.filter("sampled"))
    return sample.group_by("group").agg(items=pl.len(), recalled=mean(IS_RECALLED)).sort("group")


def recall_curves_of(folder: RunFolder, probes: list[Line]) -> pl.DataFrame:
    """Return the sample's recall by `group`, at the `step` of each of these probes that has replies."""
    schema: dict[str, Any] = {"group": pl.String, "items": pl.UInt32, "recalled": pl.Float64, "step": pl.Int64}
    tables = [pl.DataFrame(schema=schema)]
    for probe in probes:
        replies = stored_replies(folder, probe)
        if replies is not None:
            tables.append(sample_recall(replies).with_columns(step=probe["step"]))
    return pl.concat(tables, how="vertical_relaxed")


def made_up_of(outside: pl.DataFrame | None) -> MadeUp | None:
    """Return the share of the questions outside the data that got an answer, or None if no reply has words."""
    if outside is None:
        return None
    has_words = (pl.col("reason") != NO_WORDS) & ~_IS_UNANSWERED
    replies_with_words = len(outside.filter(has_words))
    if not replies_with_words:
        return None
    marked = outside.with_columns(made_up=has_words & ~_IS_DECLINED)
    rows = marked["prompt", "reply", "made_up", "reason"].rows()
    replies = tuple(OutsideReply(*row) for row in rows)
    made_up = sum(reply.made_up for reply in replies)
    return MadeUp(value=made_up / replies_with_words, count=made_up, items=replies_with_words, replies=replies)


def grades_by_item(replies: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each fact that was asked for, with its question's reply and grade."""
    # A pattern, unlike a list of names, passes over the columns that a table lacks.
    reply_columns = pl.col("^(reply|grade|reason|other_tokens|prompt_tokens)$")
    with_facts = replies.filter(pl.col("items").list.len() > 0)
    return with_facts.select(reply_columns, item="items").explode("item")


def with_factless_questions(facts: pl.DataFrame, replies: pl.DataFrame) -> pl.DataFrame:
    """Return the table of graded facts, followed by the questions in whose answers no fact was found."""
    factless = replies.filter(pl.col("items").list.len() == 0)
    shared_columns = [name for name in factless.columns if name in facts]
    table = pl.concat([facts, factless.select(shared_columns)], how="diagonal_relaxed")
    return table.with_columns(recalled=IS_RECALLED)


def replies_to_read(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Return these tables of replies as one, with the columns that a reader needs to check each grade."""
    return pl.concat(table["group", "prompt", "answers", "reply", "grade", "reason"] for table in tables)

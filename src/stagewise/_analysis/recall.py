"""The figures that come from graded replies: recall, made-up answers, and questions that were declined."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import polars as pl

from stagewise._analysis.costs import Share
from stagewise._analysis.means import IS_RECALLED, Means, mean, means_by, weighted
from stagewise._data.corpus import GROUPS, UNSEEN
from stagewise._grading.grades import DECLINED, NO_WORDS

# Above this share, made-up answers are called many.
MANY_MADE_UP = 0.2
_IS_DECLINED = pl.col("grade") == DECLINED


@dataclass(frozen=True)
class Recall:
    """The share of these questions whose replies are graded right."""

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
    """Of the questions that the data does not answer, those that got an answer. An empty reply is not counted."""

    replies: tuple[OutsideReply, ...]


@dataclass(frozen=True, kw_only=True)
class Graded:
    """What a result says of one model's replies.

    Attributes:
        judge: What graded them, or None if there are none.
        recall: By group, the number of questions and the share that are graded right.
        made_up: The answers to questions outside the data, or None if no such question was asked.
        declined: Of the questions that the data answers, those that the model declined.
    """

    judge: str | None = None
    recall: dict[str, Recall] = field(default_factory=dict)
    made_up: MadeUp | None = None
    declined: Share | None = None


def graded_of(judge: str | None, replies: pl.DataFrame | None, outside: pl.DataFrame | None) -> Graded:
    """The figures of one model's replies. If they have a `weight`, recall goes by it."""
    if replies is None:
        return Graded(judge=judge, made_up=made_up_of(outside))
    by_group = recall_by(replies, "group")
    answerable = replies.filter(pl.col("group") != UNSEEN)
    declined = len(answerable.filter(_IS_DECLINED))
    return Graded(
        judge=judge,
        recall={group: by_group[group] for group in GROUPS if group in by_group},
        made_up=made_up_of(outside),
        declined=Share(declined / len(answerable), declined, len(answerable)) if len(answerable) else None,
    )


def recall_by(replies: pl.DataFrame, column: str) -> dict[str, Recall]:
    share = mean(IS_RECALLED) if "weight" in replies else IS_RECALLED.mean()
    rows = replies.group_by(column, maintain_order=True).agg(pl.len(), share).rows()
    return {name: Recall(items, recalled) for name, items, recalled in rows}


def group_means(facts: pl.DataFrame, recall: dict[str, Recall]) -> dict[str, Means]:
    """Each group's means over its scored facts, with the recall of its questions."""
    means = means_by(facts, "group")
    shares = {group: questions.recalled for group, questions in recall.items()}
    return {group: replace(means[group], recalled=shares.get(group)) for group in GROUPS if group in means}


def known_shares(groups: dict[str, Means], recall: dict[str, Recall]) -> dict[str, float]:
    """By group, the share of questions that are graded right. With no replies, that of facts that are correct."""
    shares = {group: means.correct for group, means in groups.items()}
    shares |= {group: questions.recalled for group, questions in recall.items()}
    return {group: shares[group] for group in GROUPS if group in shares}


def sample_recall(replies: pl.DataFrame) -> pl.DataFrame:
    """A row for each `group`, with its sampled questions' number of `items` and the share that is `recalled`."""
    sample = weighted(replies.filter("sampled"))
    return sample.group_by("group").agg(items=pl.len(), recalled=mean(IS_RECALLED)).sort("group")


def made_up_of(outside: pl.DataFrame | None) -> MadeUp | None:
    if outside is None:
        return None
    has_words = pl.col("reason") != NO_WORDS
    answered = outside.with_columns(made_up=has_words & ~_IS_DECLINED)
    items = len(answered.filter(has_words))
    if not items:
        return None
    replies = tuple(OutsideReply(*row) for row in answered["prompt", "reply", "made_up", "reason"].rows())
    count = sum(reply.made_up for reply in replies)
    return MadeUp(count / items, count, items, replies)


def grades_by_item(replies: pl.DataFrame) -> pl.DataFrame:
    """A row for each fact that was asked for, with its question's reply and grade."""
    measured = pl.col("^(reply|grade|reason|other_tokens|prompt_tokens)$")
    with_facts = replies.filter(pl.col("items").list.len() > 0)
    return with_facts.select(measured, item="items").explode("item")


def with_factless_questions(facts: pl.DataFrame, replies: pl.DataFrame) -> pl.DataFrame:
    """A table of facts with their grades, and after them the questions in whose answers no fact was found."""
    factless = replies.filter(pl.col("items").list.len() == 0)
    shared = [name for name in factless.columns if name in facts]
    table = pl.concat([facts, factless.select(shared)], how="diagonal_relaxed")
    return table.with_columns(recalled=IS_RECALLED)


def replies_to_read(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The columns of these tables of replies that a reader needs, to check each grade."""
    return pl.concat(table["group", "prompt", "answers", "reply", "grade", "reason"] for table in tables)

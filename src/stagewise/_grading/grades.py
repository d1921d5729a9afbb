"""What is graded, the grades, and the names of judges. None of this needs a model."""

from typing import NamedTuple

RIGHT = "right"
WRONG = "wrong"
DECLINED = "declined"
UNANSWERED = "unanswered"  # The reply never came to an answer, so it is neither right nor wrong.

DEFAULT_JUDGE = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
# What `--judge` takes for grading with no model at all.
NO_MODEL = "none"
# What graded the replies in run folders of format 2.
WORD_MATCHING = "word matching"
# The reason for the grade of an empty reply, which is no made-up answer.
NO_WORDS = "The reply has no words."
MADE_UP = "It answers a question that the data does not answer."


class Case(NamedTuple):
    """A reply to grade. Any of the `answers` is true, and a question that the data does not answer has none."""

    question: str
    answers: tuple[str, ...]
    reply: str


class Grade(NamedTuple):
    """One of the grades, with a sentence that lets a reader check it."""

    grade: str
    reason: str

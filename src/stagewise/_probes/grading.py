"""From questions to a table of graded replies, for a model on this machine."""

from collections.abc import Sequence

import polars as pl

from stagewise._data.corpus import Corpus, Question
from stagewise._engine.language_model import LanguageModel
from stagewise._grading.grader import Grader
from stagewise._progress import Advance, ignore_progress
from stagewise._record.replies import questions_table
from stagewise._scoring.recall import Asker


def replies_to(
    lm: LanguageModel, data: Corpus, questions: Sequence[Question], advance: Advance = ignore_progress
) -> pl.DataFrame:
    """Return a row for each question, with the model's reply."""
    ask = Asker(lm, data, questions)
    return questions_table(questions).hstack(ask(advance))


def graded_replies(
    lm: LanguageModel, data: Corpus, questions: Sequence[Question], grader: Grader, advance: Advance = ignore_progress
) -> pl.DataFrame:
    """Return a row for each question, with the model's reply, its grade and the reason. Only the first rank grades."""
    replies = replies_to(lm, data, questions, advance)
    return lm.ranks.first(lambda: grader.graded(replies))

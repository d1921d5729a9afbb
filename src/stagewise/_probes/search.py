"""What keyword search answers to the questions on some documents. It is the rival of a model that was tuned on them."""

import polars as pl

from stagewise._data.corpus import QUESTIONS, REWORDED, Corpus
from stagewise._data.statements import statements_of
from stagewise._engine.language_model import LanguageModel
from stagewise._grading.grader import Grader
from stagewise._probes.interface import Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.replies import SEARCH, questions_table
from stagewise._search.keywords import KeywordSearch


class SearchProbe(Probe):
    """Grades the statement that best fits each question as if it were the model's reply."""

    def __init__(self, lm: LanguageModel, corpus: Corpus, grader: Grader, plan: Plan) -> None:
        self.ranks = lm.ranks
        self.corpus = corpus
        self.grader = grader
        self.plan = plan

    def measure(self, at: Moment) -> Measurement:
        """Return the graded statements for the questions that the model is asked, at a thorough probe."""
        if not at.thorough:
            return Measurement()
        asked = [self.corpus.questions[place] for place in self.plan.questions_asked(at)["place"]]
        questions = [question for question in asked if question.group in (QUESTIONS, REWORDED)]
        search = KeywordSearch(statements_of(self.corpus))
        replies = pl.Series([search.best_text(question.prompt) for question in questions], dtype=pl.String)
        table = questions_table(questions).with_columns(reply=replies)
        return Measurement(tables={SEARCH: self.ranks.first(lambda: self.grader.graded(table))})


def search_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of keyword search, if the plan has a judge, text to search and questions on it."""
    corpus = plan.corpus
    if not (corpus and plan.grader and (corpus.is_passages or corpus.is_queries or plan.answering)):
        return None
    if not {QUESTIONS, REWORDED} & corpus.question_counts.keys():
        return None
    return SearchProbe(lm, corpus, plan.grader, plan)

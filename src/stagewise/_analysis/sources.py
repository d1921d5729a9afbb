"""Find where the documents answer each of the user's questions, so that a failed one leads to its passage."""

from typing import NamedTuple

from stagewise._data.corpus import Corpus
from stagewise._data.statements import Statement, statements_of
from stagewise._phrasing import place_in_file
from stagewise._search.keywords import KeywordSearch, keywords_of

# So many of the statements that best fit a question and its answer are looked at.
CANDIDATES = 10
# A longer passage is shown only by the statement that was found in it.
MOST_PASSAGE_CHARACTERS = 1500


class Source(NamedTuple):
    """The statement that best fits a question and its true answer.

    Attributes:
        place: Its file, line and section.
        passage: The text around it.
        has_answer: Whether it holds every word of the answer. If not, the documents may not answer the question.
    """

    place: str
    passage: str
    has_answer: bool


class SourceFinder:
    """An index of some documents, in which questions are looked up together with their answers."""

    def __init__(self, documents: Corpus) -> None:
        self._search = KeywordSearch(statements_of(documents))
        self._passages = {text.row: text.reply for text in documents.texts if not text.prompt}

    def __call__(self, question: str, answer: str) -> Source | None:
        """Return the best statement among those that hold the answer, or else the best of all."""
        places = self._search.best(f"{question} {answer}", CANDIDATES) + self._search.best(answer, CANDIDATES)
        candidates = [self._search.statements[place] for place in places]
        answer_words = set(keywords_of(answer))
        for statement in candidates:
            if answer_words and answer_words <= set(keywords_of(statement.text)):
                return self._source(statement, has_answer=True)
        return self._source(candidates[0], has_answer=False) if candidates else None

    def _source(self, statement: Statement, has_answer: bool) -> Source:
        place = place_in_file(*statement.location)
        passage = self._passages.get(statement.passage, statement.text)
        if len(passage) > MOST_PASSAGE_CHARACTERS:
            passage = statement.text
        return Source(place, passage.strip(), has_answer)

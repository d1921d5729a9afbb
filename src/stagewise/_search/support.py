"""Find the statements that support a reply. In doubt there are none, since a false source misleads more."""

from typing import NamedTuple

from stagewise._data.corpus import Corpus
from stagewise._data.statements import Statement, statements_of
from stagewise._grading.grader import Grader
from stagewise._grading.grades import RIGHT, Case
from stagewise._grading.terms import absent, mentions, sentences_of, terms_of
from stagewise._search.keywords import KeywordSearch, keywords_of
from stagewise._text.sentences import bare_sentence, sentences_across_initials

# So many of the statements that are most like a sentence are read.
CANDIDATES = 3
# A sentence with under this share of a statement's number of keywords is a fragment of it.
LEAST_SHARE = 0.75


class Support(NamedTuple):
    """The statements that support a reply's sentences, and the sentences that none supports."""

    statements: list[Statement]
    unsupported: list[str]


class SupportFinder:
    """Finds where a corpus says what a reply does."""

    def __init__(self, corpus: Corpus, grader: Grader) -> None:
        self._search = KeywordSearch(statements_of(corpus))
        self._grader = grader
        self._is_documents = corpus.is_passages or corpus.is_queries

    def __call__(self, question: str, reply: str) -> Support:
        """Return the support for each sentence of the reply. One statement, word for word, needs no judge."""
        for statement in self._candidates(question, reply):
            if bare_sentence(statement.text) == bare_sentence(reply):
                return Support([statement], [])

        statements = []
        unsupported = []
        for start, end in sentences_across_initials(reply):
            sentence = reply[start:end].strip()
            supporting = self._supporting(question, sentence)
            if supporting:
                statements.append(supporting)
            elif sentence:
                unsupported.append(sentence)
        return Support(list(dict.fromkeys(statements)), unsupported)

    def _candidates(self, question: str, text: str) -> list[Statement]:
        """Return the statements that might support a text, the likeliest first.

        A document's sentence stands alone. A table's answer, such as "Lima", holds only for its own question.
        """
        search = self._search
        if self._is_documents:
            places = search.best(f"{question} {text}", CANDIDATES) + search.best(text, CANDIDATES)
            return [search.statements[place] for place in dict.fromkeys(places)]
        best_rows = [search.statements[place] for place in search.best(question)]
        return [row for row in best_rows if _has_names_of(question, row)]

    def _supporting(self, question: str, sentence: str) -> Statement | None:
        """Return a statement that has all of the sentence's words and does not contradict it, if there is one."""
        candidates = self._candidates(question, sentence)
        best_for_question = self._search.best_text(question)
        with_its_words = []
        for statement in candidates:
            # A fragment, such as "16 days.", says something only as the answer to its own question.
            is_fragment = len(keywords_of(sentence)) < LEAST_SHARE * len(keywords_of(statement.text))
            is_on_topic = statement.text == best_for_question or not is_fragment
            if is_on_topic and mentions(_with_title(statement), sentence):
                with_its_words.append(statement)
        grades = self._grader([Case(question, (statement.text,), sentence) for statement in with_its_words])
        for statement, grade in zip(with_its_words, grades, strict=True):
            if grade.grade == RIGHT:
                return statement
        return None


def _with_title(statement: Statement) -> str:
    return f"{statement.location.section}\n\n{statement.text}"


def _has_names_of(question: str, row: Statement) -> bool:
    """Return whether a row's prompt or answer holds every name and value of the question."""
    names_and_values = [term for term in terms_of(sentences_of(question)) if term.is_specific]
    return not absent(names_and_values, terms_of(sentences_of(_with_title(row))))

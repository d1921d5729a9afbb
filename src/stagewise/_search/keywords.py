"""Rank the statements of some documents for a query, by BM25 on the stems of their words."""

import sqlite3
from collections.abc import Sequence
from functools import lru_cache

import Stemmer

from stagewise._data.statements import Statement
from stagewise._grading.terms import FILLERS
from stagewise._text.words import split_words

# How much a word counts in a statement, in the titles of its section, and in the statement before it.
TEXT_WEIGHT = 1.0
TITLE_WEIGHT = 1.0
PREVIOUS_WEIGHT = 0.3

_stem = lru_cache(maxsize=100_000)(Stemmer.Stemmer("english").stemWord)


def keywords_of(text: str) -> list[str]:
    """Return the stems of a text's words, without those that carry no meaning of their own."""
    return [_stem(word) for word in split_words(text.casefold()) if word not in FILLERS]


def previous_in_section(statements: Sequence[Statement], place: int) -> str:
    """Return the text of the statement before this one, or "" if this one opens its section."""
    if place == 0:
        return ""
    previous = statements[place - 1]
    location = statements[place].location
    is_same_section = (previous.location.file, previous.location.section) == (location.file, location.section)
    return previous.text if is_same_section else ""


class KeywordSearch:
    """An index of statements, in SQLite's full-text search."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements = statements
        self._database = sqlite3.connect(":memory:")
        self._database.execute("CREATE VIRTUAL TABLE statements USING fts5(text, title, previous)")
        for place, statement in enumerate(statements):
            texts = (statement.text, statement.location.section, previous_in_section(statements, place))
            columns = [" ".join(keywords_of(text)) for text in texts]
            self._database.execute(
                "INSERT INTO statements(rowid, text, title, previous) VALUES (?, ?, ?, ?)", (place, *columns)
            )

    def __del__(self) -> None:
        self._database.close()

    def best(self, query: str, count: int = 1) -> list[int]:
        """Return the places of the statements that fit the query best, the best first. Each shares a word with it."""
        keywords = dict.fromkeys(keywords_of(query))
        if not keywords:
            return []
        any_keyword = " OR ".join(f'"{keyword}"' for keyword in keywords)
        rows = self._database.execute(
            "SELECT rowid FROM statements WHERE statements MATCH ? ORDER BY bm25(statements, ?, ?, ?), rowid LIMIT ?",
            (any_keyword, TEXT_WEIGHT, TITLE_WEIGHT, PREVIOUS_WEIGHT, count),
        )
        return [place for (place,) in rows]

    def best_text(self, query: str) -> str:
        """Return the text of the statement that fits the query best, or "" if none shares a word with it."""
        places = self.best(query)
        return self.statements[places[0]].text if places else ""

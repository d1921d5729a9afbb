"""Ask for a statement by a few of its own words. A query need not be good English, so no model has to write it."""

import random
from collections.abc import Sequence

from stagewise._data.corpus import TRAINED, Corpus
from stagewise._data.statements import Statement
from stagewise._data.turns import Turns, extras, spoken, without_followed_mark
from stagewise._search.keywords import KeywordSearch, keywords_of, previous_in_section
from stagewise._text.scripts import is_unspaced
from stagewise._text.sentences import QUESTION_MARKS, bare_sentence
from stagewise._text.words import words_in

# A query takes its words from a window of this many, and keeps each with this chance.
WINDOW_WORDS = (6, 14)
KEEP_CHANCE = 0.6
# The chances that it also has the title of the section, a word of the statement before, and a word from anywhere.
TITLE_CHANCE = 0.35
PREVIOUS_CHANCE = 0.3
STRAY_CHANCE = 0.4
LOWER_CASE_CHANCE = 0.1
MOST_TITLE_WORDS = 4
# A query that fits another statement better is drawn again, up to so many times.
ATTEMPTS = 6

_OPENINGS = (
    *("What", "What is the", "What was the", "What did", "What does", "What do I", "What kind of", "Which"),
    *("Who", "Who is", "When", "When did", "Where", "Where is", "Why", "How", "How many", "How much", "How long"),
    *("How do I", "Can I", "Do I", "Is there", "Is", "Are", "In what", "I want to know", ""),
)


class Queries:
    """A source of random queries, each of which asks for one of the statements.

    A question that `data` tests with is never drawn, even by chance.

    Attributes:
        statements: What is asked for.
        search: An index of them.
    """

    def __init__(self, statements: Sequence[Statement], data: Corpus) -> None:
        self.statements = statements
        self.search = KeywordSearch(statements)
        self._tested = {bare_sentence(question.prompt) for question in data.questions if question.group != TRAINED}
        self._words = [words_of(statement.text) or [statement.text] for statement in statements]

    def is_tested(self, question: str) -> bool:
        """Tell whether the data tests with this question."""
        return bare_sentence(question) in self._tested

    def draw(self, place: int, rng: random.Random, question: str = "") -> str:
        """Return a query for the statement at `place`, from its own words or from those of a `question` for it."""
        source_words = words_of(question) or self._words[place]
        for _ in range(ATTEMPTS):
            words = self._draw_words(place, source_words, rng)
            if self.search.best(" ".join(words)) == [place]:
                break
        if rng.random() < STRAY_CHANCE:
            _insert(rng.choice(rng.choice(self._words)), words, rng)
        query = _as_question(words, rng)
        while self.is_tested(query):
            query = f"{rng.choice(words)} {query}"
        return query

    def _draw_words(self, place: int, all_words: list[str], rng: random.Random) -> list[str]:
        """Return some of the words in a window, rotated, and at times some of the statement's context."""
        length = rng.randint(*WINDOW_WORDS)
        middle = rng.randrange(len(all_words))
        last_start = max(len(all_words) - length, 0)
        start = min(max(middle - length // 2, 0), last_start)
        window = all_words[start : start + length]
        words = [word for word in window if rng.random() < KEEP_CHANCE] or window
        turn = rng.randrange(len(words))
        words = words[turn:] + words[:turn]

        titles = self.statements[place].location.section.split(" > ")
        if titles[0] and rng.random() < TITLE_CHANCE:
            title_words = rng.choice(titles).split()
            start = rng.randint(0, max(len(title_words) - MOST_TITLE_WORDS, 0))
            _insert(" ".join(title_words[start : start + MOST_TITLE_WORDS]).rstrip("".join(QUESTION_MARKS)), words, rng)
        # A statement that opens with "It" or "They" is asked for by what the one before it names.
        previous = previous_in_section(self.statements, place)
        previous_keywords = [word for word in words_of(previous) if keywords_of(word)]
        if previous_keywords and rng.random() < PREVIOUS_CHANCE:
            _insert(rng.choice(previous_keywords), words, rng)
        return words


def has_earlier_exchange(turns: Turns | None) -> bool:
    """Tell whether the user has spoken before a prompt, so that it may mean nothing alone."""
    return any(role == "user" for role, _ in spoken(turns))


def opens_chat(turns: Turns | None) -> bool:
    """Tell whether a prompt follows nothing but a system prompt, with no tools or other settings of the template."""
    return not has_earlier_exchange(turns) and not extras(without_followed_mark(turns) or ())


def words_of(text: str) -> list[str]:
    """Return a text's words, without its marks."""
    return [word.text for word in words_in(text) if not word.is_mark]


def _insert(word: str, words: list[str], rng: random.Random) -> None:
    words.insert(rng.randint(0, len(words)), word)


def _as_question(words: list[str], rng: random.Random) -> str:
    """Return the words after an English question's opening, or in a script without spaces just before its mark."""
    if any(map(is_unspaced, words)):
        return "".join(words) + "？"
    question = " ".join([rng.choice(_OPENINGS), *words]).strip()
    if rng.random() < LOWER_CASE_CHANCE:
        return question.lower()
    return question + "?"

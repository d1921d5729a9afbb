"""Tell which rows are wordings of one fact: those with one answer, about one subject."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

import regex

from stagewise._data.finding.paraphrases import NAME, possible_paraphrases, split_words
from stagewise._data.formats.rows import Row
from stagewise._data.turns import spoken

# A reply of this many words is seldom repeated by chance.
LONG_REPLY = 5
# What more than this many prompts have, and more than this share of them, is wording and not a subject.
MOST_PROMPTS, MOST_SHARE = 12, 0.2


def linked(keys: Iterable[Iterable[Hashable]]) -> list[int]:
    """For each thing, the place of the first one that a chain of shared keys leads to."""
    first: list[int] = []
    holder: dict[Hashable, int] = {}

    def root(i: int) -> int:
        while first[i] != i:
            first[i] = first[first[i]]
            i = first[i]
        return i

    for i, own in enumerate(keys):
        first.append(i)
        for key in own:
            if (other := holder.setdefault(key, i)) != i:
                low, high = sorted((root(other), root(i)))
                first[high] = low
    return [root(i) for i in range(len(first))]


def fact_ids(rows: Sequence[Row]) -> list[int]:
    """Give each row an id, which its other wordings share. Rows of different kinds never share one."""
    subjects: list[list[Hashable]] = [[] for _ in rows]
    if not all(row.subject for row in rows):
        asked = [row.prompt if row.prompt and not row.turns else _all_asked(row) for row in rows]
        subjects = _subjects(rows, asked)
        for place, subject in possible_paraphrases(rows, asked):
            subjects[place].append(subject)
    reworded = {prompt for row in rows for prompt in row.reworded}
    for row, row_subjects in zip(rows, subjects, strict=True):
        if reworded:
            row_subjects += [prompt for prompt in (row.prompt, *row.reworded) if prompt in reworded]
        if row.subject:
            row_subjects.append(row.subject.casefold())
    return linked(
        [(row.kind.casefold(), answer.casefold(), subject) for subject in row_subjects for answer in row.answers]
        for row, row_subjects in zip(rows, subjects, strict=True)
    )


def _all_asked(row: Row) -> str:
    return " ".join([*(text for _, text in spoken(row.turns)), row.prompt or _last_sentence(row)])


def _last_sentence(row: Row) -> str:
    """What stands for the prompt of a fact in a passage."""
    return regex.split(r"[.!?。।]\s*(?=\w)|\n", row.reply.lead[-200:])[-1] if row.reply else ""


def _subjects(rows: Sequence[Row], asked: list[str]) -> list[list[Hashable]]:
    """What each row may be about: its prompt's rarest words, and its names or else its whole reply.

    A guess that only one row has links nothing, and is left out.
    """
    words = {text: set(split_words(text.casefold())) for text in asked}
    uses = Counter(chain.from_iterable(words.values()))
    most = max(min(MOST_PROMPTS, len(words) - 1), MOST_SHARE * len(words))
    found_names = set(NAME.findall("\n".join(words)))
    names = {name for name in map(str.casefold, found_names) if uses[name] <= most}

    def guesses(row: Row, own: set[str]) -> set[Hashable]:
        rare = 2 * min(map(uses.__getitem__, own), default=0)
        named: Hashable = frozenset(own & names)
        if not named and len(split_words((reply := row.said(row.answers[0]))[:200])) >= LONG_REPLY:
            named = reply
        return {frozenset([word for word in own if uses[word] <= rare]), named}

    found = [guesses(row, words[text]) for row, text in zip(rows, asked, strict=True)]
    sizes = Counter(chain.from_iterable(dict(zip(asked, found, strict=True)).values()))
    shared = {
        guess for guess, n in Counter(chain.from_iterable(found)).items() if n > 1 and guess and sizes[guess] <= most
    }
    return [list(own & shared) for own in found]

"""Find the prompts that may ask for one fact though they share no word: those with one answer and no other subject."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from statistics import median_low

import regex

from stagewise._data.finding.kinds import SMALL_KIND, shared_wordings
from stagewise._data.finding.spans import WORDING
from stagewise._data.formats.rows import Row

NAME = regex.compile(r"(?<=[\w,] )(?!I\b)\p{Lu}\w*|\b[^\W\d]*\d\w*")
# An answer is common, and so no sign of one fact, if it is given about this many different subjects.
COMMON_SUBJECTS = 3
# So is one that more prompts than this have, and this many times as many as the usual answer.
COMMON_PROMPTS = 12
COMMON_RATIO = 4
_CHOICE = regex.compile(r"(?:yes|no|true|false|[a-h]|是|否)\W?")
# Scripts that are written without spaces go by character.
_WORD = regex.compile(r"(?V1)[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+|\w")
_ASCII_WORD = re.compile(r"\w+")


def possible_paraphrases(rows: Sequence[Row], asked: Sequence[str]) -> Iterator[tuple[int, Hashable]]:
    """Give the place of each such row, with a key that its paraphrases share. `asked` is all that precedes each reply.

    Prompts with one answer are told apart only by their subjects, of which neither may be part of the other.
    """
    groups = []
    for places in _groups_by_answer(rows):
        # A few rows' names show most common answers, which spares a large file the search for its templates.
        names = {_subject(rows[place], asked[place], frozenset()) for place in places[:COMMON_PROMPTS]}
        if len(_fullest(names)) < COMMON_SUBJECTS:
            groups.append(places)
    if not groups:
        return
    templates = _relation_templates(rows)
    for number, places in enumerate(groups):
        subjects = {place: _subject(rows[place], asked[place], templates[place]) for place in places}
        fullest = _fullest(set(subjects.values()))
        if len(fullest) >= COMMON_SUBJECTS:
            continue
        for place, subject in subjects.items():
            for whole in fullest:
                if subject <= whole:
                    yield place, (number, whole)


def _groups_by_answer(rows: Sequence[Row]) -> list[list[int]]:
    """Group the places of rows that share an answer. Replies with several facts must share them all."""
    answers_by_row = defaultdict(set)
    for row in rows:
        if row.prompt and row.reply:
            answers_by_row[row.number, row.prompt].add(row.answers[0].casefold())
    groups = defaultdict(list)
    for place, row in enumerate(rows):
        if not row.prompt:
            continue
        others = None
        if row.reply and len(answers_by_row[row.number, row.prompt]) > 1:
            others = frozenset(answers_by_row[row.number, row.prompt])
        for answer in {answer.casefold() for answer in row.answers}:
            groups[answer, others].append(place)
    if not groups:
        return []
    most = max(COMMON_PROMPTS, COMMON_RATIO * median_low(map(len, groups.values())))
    return [
        places for (answer, _), places in groups.items() if 1 < len(places) <= most and not _CHOICE.fullmatch(answer)
    ]


def _relation_templates(rows: Sequence[Row]) -> list[frozenset[str]]:
    """Give each row the words of its template, if many prompts share that and it says more than "What is the …?"."""
    templates = shared_wordings([(row.prompt, row.subject) for row in rows])
    sizes = Counter(template for template, _ in set(zip(templates, (row.prompt for row in rows), strict=True)))
    words_by_template = {}
    for template, size in sizes.items():
        words = frozenset(split_words(template.casefold()))
        if size >= SMALL_KIND and not words <= WORDING:
            words_by_template[template] = words
    return [words_by_template.get(template, frozenset()) for template in templates]


def _subject(row: Row, asked: str, template: frozenset[str]) -> frozenset[str]:
    """Collect what a row is surely about: its subject, or else its names and the words in its template's blank."""
    if row.subject:
        return frozenset([row.subject.casefold()])
    words = {name.casefold() for name in NAME.findall(asked)}
    if template:
        words.update(word for word in split_words(row.prompt.casefold()) if word not in template)
    return frozenset(words)


def _fullest(subjects: set[frozenset[str]]) -> list[frozenset[str]]:
    """List the subjects that are part of no other, up to as many as make an answer common."""
    fullest: list[frozenset[str]] = []
    for subject in sorted(subjects, key=len, reverse=True):
        if len(fullest) < COMMON_SUBJECTS and not any(subject <= other for other in fullest):
            fullest.append(subject)
    return fullest


def split_words(text: str) -> list[str]:
    """Split a text into words. The standard library's expressions are several times faster, and know no scripts."""
    pattern = _ASCII_WORD if text.isascii() else _WORD
    return pattern.findall(text)

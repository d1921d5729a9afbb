"""Find the prompts that may ask for one fact though they share no word: those with one answer and no other subject."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from statistics import median_low

import regex

from stagewise._data.finding.templates import COMMON_TEMPLATE, shared_templates
from stagewise._data.finding.units import FRAMING_WORDS
from stagewise._data.formats.rows import Row
from stagewise._text.names import NAME_WORD
from stagewise._text.words import split_words

# An answer is common, and so no sign of one fact, if it is given about this many different subjects.
COMMON_SUBJECTS = 3
# So is one that more prompts than this have, and this many times as many as the median answer.
COMMON_PROMPTS = 12
COMMON_RATIO = 4

# An answer that picks one of a few choices says nothing of its fact.
_CHOICE = regex.compile(r"(?:yes|no|true|false|[a-h]|是|否)\W?")


def possible_paraphrases(rows: Sequence[Row], contexts: Sequence[str]) -> Iterator[tuple[int, Hashable]]:
    """Yield the place of each row that may have paraphrases, with a key that they share.

    `contexts` hold all that precedes each reply. Prompts with one answer are told apart only by their subjects, of
    which neither may be part of the other.
    """
    groups = [places for places in _groups_by_answer(rows) if not _has_many_names(rows, contexts, places)]
    if not groups:
        return
    template_words = _words_of_relation_templates(rows)
    for group_number, places in enumerate(groups):
        subjects = {place: _subject(rows[place], contexts[place], template_words[place]) for place in places}
        full_subjects = _full_subjects(set(subjects.values()))
        if len(full_subjects) >= COMMON_SUBJECTS:
            continue
        for place, subject in subjects.items():
            for full_subject in full_subjects:
                if subject <= full_subject:
                    yield place, (group_number, full_subject)


def _groups_by_answer(rows: Sequence[Row]) -> list[list[int]]:
    """Group the places of rows that share an answer which is not common. Replies with several facts must share all."""
    answers_by_reply = _answers_by_reply(rows)
    places_by_answer = defaultdict(list)
    for place, row in enumerate(rows):
        if not row.prompt:
            continue
        all_answers = None
        if row.reply and len(answers_by_reply[row.number, row.prompt]) > 1:
            all_answers = frozenset(answers_by_reply[row.number, row.prompt])
        for answer in {answer.casefold() for answer in row.answers}:
            places_by_answer[answer, all_answers].append(place)
    if not places_by_answer:
        return []

    median_size = median_low(len(places) for places in places_by_answer.values())
    largest_size = max(COMMON_PROMPTS, COMMON_RATIO * median_size)
    groups = []
    for (answer, _), places in places_by_answer.items():
        if 1 < len(places) <= largest_size and not _CHOICE.fullmatch(answer):
            groups.append(places)
    return groups


def _answers_by_reply(rows: Sequence[Row]) -> dict[tuple[int, str], set[str]]:
    """Collect the answers that lie inside each longer reply, by its row's number and its prompt."""
    answers = defaultdict(set)
    for row in rows:
        if row.prompt and row.reply:
            answers[row.number, row.prompt].add(row.answers[0].casefold())
    return answers


def _has_many_names(rows: Sequence[Row], contexts: Sequence[str], places: list[int]) -> bool:
    """Tell whether the names in a group's first few rows already show that its answer is common.

    That holds for most common answers, which spares a large file the search for its templates.
    """
    subjects = {_subject(rows[place], contexts[place], frozenset()) for place in places[:COMMON_PROMPTS]}
    return len(_full_subjects(subjects)) >= COMMON_SUBJECTS


def _words_of_relation_templates(rows: Sequence[Row]) -> list[frozenset[str]]:
    """Give each row the words of its template, if many prompts share that and it says more than "What is the …?"."""
    templates = shared_templates([(row.prompt, row.subject) for row in rows])
    prompts_by_template = defaultdict(set)
    for row, template in zip(rows, templates, strict=True):
        prompts_by_template[template].add(row.prompt)

    words_by_template = {}
    for template, prompts in prompts_by_template.items():
        words = frozenset(split_words(template.casefold()))
        if len(prompts) >= COMMON_TEMPLATE and not words <= FRAMING_WORDS:
            words_by_template[template] = words
    return [words_by_template.get(template, frozenset()) for template in templates]


def _subject(row: Row, context: str, template_words: frozenset[str]) -> frozenset[str]:
    """Collect what a row is surely about: its subject, or else its names and the words in its template's blank."""
    if row.subject:
        return frozenset([row.subject.casefold()])
    words = {name.casefold() for name in NAME_WORD.findall(context)}
    if template_words:
        words.update(word for word in split_words(row.prompt.casefold()) if word not in template_words)
    return frozenset(words)


def _full_subjects(subjects: set[frozenset[str]]) -> list[frozenset[str]]:
    """List the subjects that are part of no other, up to as many as make an answer common."""
    full_subjects: list[frozenset[str]] = []
    for subject in sorted(subjects, key=len, reverse=True):
        if len(full_subjects) == COMMON_SUBJECTS:
            break
        if not any(subject <= other for other in full_subjects):
            full_subjects.append(subject)
    return full_subjects

"""Find the facts in replies: text that is not copied, and that varies between rows in the same slot.

Names and numbers are candidates wherever they stand. A run of ordinary words is one only where many
different runs follow the same two words, since wording varies too, but among few choices.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import regex

from stagewise._data.finding.spans import Span
from stagewise._data.finding.templates import BLANK
from stagewise._data.finding.units import COPY, END, FRAMING_WORDS, NAME, PADDING, START, Unit, units_of
from stagewise._text.words import SPACED_TOKEN

# A slot counts once this many rows fill it.
LEAST_ROWS = 4
# A slot of ordinary words also needs this share of the rows, or else this many.
LEAST_SHARE = 0.03
ENOUGH_ROWS = 50
# A reply of more units than this has slots only if this share of its runs of three units recurs in `LEAST_ROWS` rows.
SHORT_REPLY = 20
LEAST_ALIKE = 0.5
# The different runs of ordinary words that a slot needs, and the most words in one.
LEAST_CHOICES = 3
MOST_WORDS = 3
# Of those runs, at least this share must be followed by one of this many words, and at most this share may differ.
FRAMED_SHARE = 0.8
FRAME_ENDINGS = 3
MOST_DISTINCT_SHARE = 0.8

_PRONOUNS = frozenset(["he", "she", "they", "it", "i", "we", "you", "who", "her", "his", "their", "its", "s"])
_BEFORE_SENTENCE = frozenset([START, ".", "!", "?", "\n"])
# What follows a subject or starts a clause is its verb or its opening.
_BEFORE_VERB_OR_OPENING = _BEFORE_SENTENCE | _PRONOUNS | {COPY, NAME, ","}
_CALCULATION = regex.compile(
    r"[\d)] ?[-+*/x×÷] ?[$(.]*\d[^=\n]{0,30}= ?\W{0,3}\d"  # as in "3 * 4 = 12"
    r"|<<\S+=\S+>>"  # a call to a calculator
)


class _Slot(NamedTuple):
    """A place that recurs in replies. One that holds names and numbers is apart from one that holds ordinary words."""

    holds_names: bool
    signs: tuple[str, ...]  # of the units around it, with `BLANK` for itself


class _Candidate(NamedTuple):
    """A run of units in a row's reply, which may be a fact. `last` is the place of its last unit."""

    row: int
    first: int
    last: int


class _Filler(NamedTuple):
    """The text that a row has in a slot."""

    row: int
    span: Span
    text: str
    next_sign: str


def is_calculation(reply: str) -> bool:
    """Tell whether the reply works out a sum, whose result is then not remembered."""
    return "=" in reply and bool(_CALCULATION.search(reply))


def find_in_slots(exchanges: Sequence[tuple[str, str]]) -> list[list[Span]]:
    """Return the spans of the facts in the reply of each (prompt, reply)."""
    units_by_row = units_of(exchanges)
    candidates_by_slot = _candidates_by_slot(exchanges, units_by_row)
    _pool_rare_slots(candidates_by_slot)

    replies = [reply for _, reply in exchanges]
    fillers_by_slot = {}
    for slot, candidates in candidates_by_slot.items():
        trimmed = candidates if slot.holds_names else _without_shared_ends(candidates, units_by_row)
        fillers_by_slot[slot] = _fillers(slot, trimmed, replies, units_by_row)

    spans_by_row: list[list[Span]] = [[] for _ in exchanges]
    for filler in _facts_among(fillers_by_slot, len(exchanges)):
        spans_by_row[filler.row].append(filler.span)
    return [sorted(spans) for spans in spans_by_row]


def _candidates_by_slot(
    exchanges: Sequence[tuple[str, str]], units_by_row: list[list[Unit]]
) -> dict[_Slot, list[_Candidate]]:
    """Collect the candidates of all the replies that are worded like others."""
    prompt_words = [set(SPACED_TOKEN.findall(prompt.casefold())) for prompt, _ in exchanges]
    prompts_by_word = Counter(chain.from_iterable(prompt_words))
    common_in_prompts = {word for word, prompts in prompts_by_word.items() if prompts >= LEAST_ROWS}

    candidates = defaultdict(list)
    for row in _rows_worded_alike(units_by_row):
        _, reply = exchanges[row]
        if is_calculation(reply):
            continue
        units = units_by_row[row]
        for first, last in _candidate_runs(units, prompt_words[row], common_in_prompts):
            candidates[_slot_of(units, first, last)].append(_Candidate(row, first, last))
    return candidates


def _rows_worded_alike(units_by_row: list[list[Unit]]) -> Iterator[int]:
    """Yield the rows that share their wording with others. In long, free replies any two words recur by chance."""
    rows_by_triple = Counter(chain.from_iterable(map(_triples, units_by_row)))
    for row, units in enumerate(units_by_row):
        if len(units) <= SHORT_REPLY:
            yield row
            continue
        triples = _triples(units)
        shared = sum(rows_by_triple[triple] >= LEAST_ROWS for triple in triples)
        if shared >= LEAST_ALIKE * len(triples):
            yield row


def _triples(units: list[Unit]) -> set[tuple[str, str, str]]:
    """Return the signs of each run of three units."""
    signs = [unit.sign for unit in units]
    return set(zip(signs, signs[1:], signs[2:], strict=False))


def _candidate_runs(
    units: list[Unit], prompt_words: set[str], common_in_prompts: set[str]
) -> Iterator[tuple[int, int]]:
    """Yield the first and last place of each name, number and run of ordinary words that may be a fact."""
    first = PADDING
    while first < len(units) - PADDING:
        sign = units[first].sign
        last = first
        if sign == NAME:
            if not _is_list_number(units, first):
                yield first, first
        elif _is_new_word(sign, prompt_words) and sign not in common_in_prompts:
            end_of_run = first
            while end_of_run - first + 1 < MOST_WORDS and _is_new_word(units[end_of_run + 1].sign, prompt_words):
                end_of_run += 1
            if _may_be_answer(units, first, end_of_run):
                last = end_of_run
                yield first, last
        first = last + 1


def _is_new_word(sign: str, prompt_words: set[str]) -> bool:
    """Tell whether a sign is an ordinary word that neither frames an answer nor stands in the prompt."""
    return sign[0].isalpha() and sign not in FRAMING_WORDS and sign not in prompt_words


def _is_list_number(units: list[Unit], place: int) -> bool:
    """Tell whether a unit is a small number that counts the items of a list, or is one of them."""
    if not units[place].is_small_number:
        return False
    two_before, before, _, after, two_after = (unit.sign for unit in units[place - 2 : place + 3])
    counts_items = before in (START, "\n") and after in (".", ")") and two_after != END
    is_item = "," in (before, after) and NAME in (two_before, two_after)
    return counts_items or is_item


def _may_be_answer(units: list[Unit], first: int, last: int) -> bool:
    """Tell whether a run of ordinary words is no label before a colon, no verb, and no opening of a longer reply."""
    if units[last + 1].sign == ":":
        return False
    before = units[first - 1].sign
    if before == START:
        words_in_reply = sum(unit.sign[0].isalnum() or unit.sign in (NAME, COPY) for unit in units)
        return words_in_reply <= MOST_WORDS
    return before not in _BEFORE_VERB_OR_OPENING


def _slot_of(units: list[Unit], first: int, last: int) -> _Slot:
    """Return a run's slot, which is told by the two units before it, or at a sentence's start by the two after."""
    holds_names = units[first].sign == NAME
    if units[first - 1].sign in _BEFORE_SENTENCE:
        return _Slot(holds_names, (BLANK, units[last + 1].sign, units[last + 2].sign))
    return _Slot(holds_names, (units[first - 2].sign, units[first - 1].sign, BLANK))


def _pool_rare_slots(candidates_by_slot: dict[_Slot, list[_Candidate]]) -> None:
    """Pool the names whose wordings are too rare to tell, by the one unit beside them."""
    rare_slots = [
        slot for slot, candidates in candidates_by_slot.items() if slot.holds_names and len(candidates) < LEAST_ROWS
    ]
    for slot in rare_slots:
        nearest_signs = slot.signs[:2] if slot.signs[0] == BLANK else slot.signs[1:]
        pool = candidates_by_slot.setdefault(slot._replace(signs=nearest_signs), [])
        pool.extend(candidates_by_slot.pop(slot))


def _without_shared_ends(candidates: list[_Candidate], units_by_row: list[list[Unit]]) -> list[_Candidate]:
    """Cut each run of words before a word that follows many different ones, since that is wording again."""
    predecessors = defaultdict(set)
    for row, first, last in candidates:
        units = units_by_row[row]
        for place in range(first + 1, last + 1):
            predecessors[units[place].sign].add(units[place - 1].sign)

    trimmed = []
    for row, first, last in candidates:
        units = units_by_row[row]
        last_kept = first
        while last_kept < last and len(predecessors[units[last_kept + 1].sign]) < LEAST_CHOICES:
            last_kept += 1
        trimmed.append(_Candidate(row, first, last_kept))
    return trimmed


def _fillers(
    slot: _Slot, candidates: list[_Candidate], replies: list[str], units_by_row: list[list[Unit]]
) -> list[_Filler]:
    """Return the text of each of a slot's candidates, without any title that all of them start with."""
    slot_name = " ".join(sign for sign in slot.signs if sign not in (START, END, COPY, NAME))
    texts = []
    for row, first, last in candidates:
        units = units_by_row[row]
        texts.append(replies[row][units[first].start : units[last].end])
    title = _shared_title(texts)

    fillers = []
    for (row, first, last), text in zip(candidates, texts, strict=True):
        units = units_by_row[row]
        span = Span(units[first].start + len(title), units[last].end, slot_name)
        fillers.append(_Filler(row, span, text.removeprefix(title), units[last + 1].sign))
    return fillers


def _shared_title(texts: list[str]) -> str:
    """Return a first word such as "Professor ", with its space, if many different texts all start with it."""
    first_word, _, _ = texts[0].partition(" ")
    title = first_word + " "
    if len(set(texts)) > LEAST_ROWS and all(text.startswith(title) for text in texts):
        return title
    return ""


def _facts_among(fillers_by_slot: dict[_Slot, list[_Filler]], row_count: int) -> list[_Filler]:
    """Return the fillers that are facts: those of each slot that many rows fill in varied ways, and their like."""
    facts = []
    doubtful = []
    for slot, fillers in fillers_by_slot.items():
        other_sort = fillers_by_slot.get(_Slot(not slot.holds_names, slot.signs), [])
        if _has_enough_rows(slot, fillers, row_count) and _varies(slot, fillers, other_sort):
            fixed = _fixed_texts(fillers)
            facts += [filler for filler in fillers if filler.text not in fixed]
        else:
            doubtful += fillers
    # A rare wording still holds a fact if its answer is one in a common wording.
    known_answers = {filler.text for filler in facts}
    return facts + [filler for filler in doubtful if filler.text in known_answers]


def _has_enough_rows(slot: _Slot, fillers: list[_Filler], row_count: int) -> bool:
    filling_rows = len({filler.row for filler in fillers})
    if filling_rows < LEAST_ROWS:
        return False
    # Among many different tasks, a few rows share any two words by chance.
    return slot.holds_names or filling_rows >= min(row_count * LEAST_SHARE, ENOUGH_ROWS)


def _varies(slot: _Slot, fillers: list[_Filler], other_sort: list[_Filler]) -> bool:
    """Tell whether a slot's fillers vary as answers do.

    `other_sort` are the ordinary words in the same surroundings if it holds names, and else the names.
    """
    texts = {filler.text for filler in fillers}
    choices = texts | {filler.text for filler in other_sort}
    has_choices = len(choices) >= LEAST_CHOICES
    if slot.holds_names:
        return len(texts) > 1 or has_choices

    # In free prose, too, many words follow "of the". There they seldom recur, and anything comes after them.
    endings = Counter(filler.next_sign for filler in fillers)
    framed = sum(count for _, count in endings.most_common(FRAME_ENDINGS))
    is_framed = framed >= FRAMED_SHARE * len(fillers)
    recurs = len(texts) <= MOST_DISTINCT_SHARE * len(fillers)
    return len(texts) > 1 and has_choices and is_framed and recurs


def _fixed_texts(fillers: list[_Filler]) -> set[str]:
    """Return the texts that only share a slot's opening: each is the one text that is ever followed by some word."""
    texts_by_next_sign = defaultdict(list)
    for filler in fillers:
        texts_by_next_sign[filler.next_sign].append(filler.text)
    if len(texts_by_next_sign) <= 1:
        return set()

    varied = set()
    unvaried = set()
    for texts in texts_by_next_sign.values():
        if len(set(texts)) > 1:
            varied.update(texts)
        elif len(texts) >= 2 * LEAST_ROWS:
            unvaried.add(texts[0])
    return unvaried - varied

"""Find the facts in replies: text that is not copied, and that varies between rows in the same slot.

Names and numbers are candidates wherever they stand. A run of ordinary words is one only where many
different runs follow the same two words, since wording varies too, but among few choices.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.resources import files
from itertools import chain
from typing import NamedTuple

import regex

from stagewise._data.finding.kinds import BLANK

# A slot counts once this many rows fill it.
LEAST_ROWS = 4
# A slot of ordinary words also needs this share of the rows.
LEAST_SHARE = 0.03
# A reply of more units than this has slots only if this share of its runs of three units recurs in `LEAST_ROWS` rows.
SHORT_REPLY = 20
LEAST_ALIKE = 0.5
# The different runs of ordinary words that a slot needs.
LEAST_CHOICES = 3
MOST_WORDS = 3

# English words that frame an answer and are not one.
WORDING = frozenset(files("stagewise._data.finding").joinpath("wording.txt").read_text(encoding="utf-8").split())
_TOKEN = regex.compile(
    r"[\p{Lu}\d]\w*(?=-\p{Ll}{3,}\b(?!-))"  # the head of 12-month or Leeds-based
    r"|(?:(?<![\w)])-(?=\d))?[$€£#]?\w+(?:(?:[-./@]|(?<=\d)[,:](?=\d)|['’](?=\p{Lu}))\w+)*%?|\n|[^\w\s]"
)
PARTICLES = frozenset(["of", "de", "del", "la", "le", "van", "von", "der", "da", "di", "al", "upon", "&"])
_PRONOUNS = frozenset(["he", "she", "they", "it", "i", "we", "you", "who", "her", "his", "their", "its", "s"])
_SUM = regex.compile(r"[\d)] ?[-+*/x×÷] ?[$(.]*\d[^=\n]{0,30}= ?\W{0,3}\d|<<\S+=\S+>>")
_QUOTES = frozenset('*_`"“”')
START, END, COPY, NAME = "^", "$", "<copy>", "<name>"


class Span(NamedTuple):
    """Where a fact lies in its text. Its `slot` names the words around it, from which a missing `kind` is inferred."""

    start: int
    end: int
    slot: str
    kind: str = ""


class _Unit(NamedTuple):
    """A word, a mark, or a whole name. `sign` stands for it in a slot's surroundings."""

    start: int
    end: int
    sign: str
    number: bool = False  # of at most three digits


class _Filler(NamedTuple):
    row: int
    span: Span
    text: str
    after: str


Place = tuple[int, int, int]  # a row, and the first and last unit in it


def is_sum(reply: str) -> bool:
    return "=" in reply and bool(_SUM.search(reply))


def _is_plain(sign: str) -> bool:
    return sign[0].isalpha() and sign not in WORDING


@lru_cache(2**16)
def _may_be_name(word: str) -> bool:
    is_mark = len(word) == 1 and not word.isalnum()
    return not is_mark and (not word.islower() or any(c.isdigit() or c in "@." for c in word))


def _units(prompt: str, tokens: list[regex.Match], end: int, lowercase: Counter[str]) -> list[_Unit]:
    """Of a reply, given as its tokens and its length."""
    asked = set(_TOKEN.findall(prompt))
    words = [token[0] for token in tokens]

    def is_name(i: int) -> bool:
        word = words[i]
        before = next((w for w in reversed(words[max(0, i - 3) : i]) if w not in _QUOTES), ".")
        folded = word.casefold()
        if before in ".!?\n-" and word.istitle() and word.isalpha():
            # A capital that opens a sentence says nothing before a colon, or before the name that was asked about.
            label = any(w == ":" or (w.istitle() and w in asked) for w in words[i + 1 : i + 2])
            return folded not in WORDING and (word in asked or not (label or lowercase[folded]))
        return folded not in WORDING or (len(word) > 1 and word.isupper() and word != "OK") or word == "May"

    named = [_may_be_name(word) and is_name(i) for i, word in enumerate(words)] + [False] * 2
    units, i = [_Unit(0, 0, START)] * 2, 0
    while i < len(words):
        last = i
        while named[i]:
            gap = words[last + 1 : last + 3]
            if words[last] in asked and gap and gap[0] not in asked and not gap[0].isalpha() and words[last].isalpha():
                break  # a number after the subject is no part of its name
            if named[last + 1]:
                last += 1
            elif named[last + 2] and _joins(words[i : last + 1], *gap):
                last += 2
            else:
                break
        if named[i]:
            run = [word for n, word in enumerate(words[i : last + 1], i) if named[n]]
            sign = COPY if asked.issuperset(run) else NAME
            asked.update(run)  # said once, it can be copied
        else:
            sign = "a" if (sign := words[i].casefold()) == "an" else sign
        if sign not in _QUOTES:
            units.append(
                _Unit(
                    tokens[i].start(), tokens[last].end(), sign, last == i and words[i].isdigit() and len(words[i]) < 4
                )
            )
        i = last + 1
    return [*units, *[_Unit(end, end, END)] * 2]


def _joins(run: list[str], between: str, after: str) -> bool:
    """Whether one name goes on across this word: Rio de Janeiro; March 3, 1987; St. Ives."""
    if between == ",":
        return len(run) > 1 and run[-1][0].isdigit() and len(after) == 4 and after.isdigit()
    if between == ".":
        return run[-1] in ("St", "Mt") or (len(run[-1]) == 1 and run[-1].isupper() and len(run) == 1)
    return between in PARTICLES and run[-1].isalpha() and after[0].isupper()


def _slot(units: list[_Unit], first: int, last: int) -> tuple[str, ...]:
    """The two units before, or at a sentence's start the two after."""
    before = [unit.sign for unit in units[first - 2 : first]]
    if before[1] in (START, *".!?\n"):
        return (BLANK, *(unit.sign for unit in units[last + 1 : last + 3]))
    return (*before, BLANK)


def _candidates(units: list[_Unit], prompt: set[str], asking: Counter[str]) -> Iterator[tuple[int, int]]:
    def is_short() -> bool:
        return sum(unit.sign[0].isalnum() or unit.sign in (NAME, COPY) for unit in units) <= MOST_WORDS

    i = 2
    while i < len(units) - 2:
        last, before = i, units[i - 1].sign
        if units[i].sign == NAME:
            counting = before in (START, "\n") and units[i + 1].sign in ".)" and units[i + 2].sign != END
            listed = "," in (before, units[i + 1].sign) and NAME in (units[i - 2].sign, units[i + 2].sign)
            if not (units[i].number and (counting or listed)):
                yield i, i
        elif _is_plain(units[i].sign) and units[i].sign not in prompt and asking[units[i].sign] < LEAST_ROWS:
            while _is_plain(units[last + 1].sign) and units[last + 1].sign not in prompt and last - i + 1 < MOST_WORDS:
                last += 1
            # What follows a subject or starts a sentence is its verb or its opening. Before a colon is a label.
            opening = before in (COPY, NAME, START, *".!?,\n") or before in _PRONOUNS
            if ((before == START and is_short()) or not opening) and units[last + 1].sign != ":":
                yield i, last
            elif last > i:
                last = i
        i = last + 1


def _worded_alike(parsed: list[list[_Unit]]) -> Iterator[int]:
    """Give the rows that share their wording with others. In long, free replies any two words recur by chance."""
    uses = Counter(chain.from_iterable(map(_triples, parsed)))
    for row, units in enumerate(parsed):
        triples = _triples(units)
        shared = sum(uses[triple] >= LEAST_ROWS for triple in triples)
        if len(units) <= SHORT_REPLY or shared >= LEAST_ALIKE * len(triples):
            yield row


def _triples(units: list[_Unit]) -> set[tuple[str, str, str]]:
    signs = [unit.sign for unit in units]
    return set(zip(signs, signs[1:], signs[2:], strict=False))


def find_spans(rows: Sequence[tuple[str, str]]) -> list[list[Span]]:
    """The facts in each (prompt, reply)."""
    tokens = [list(_TOKEN.finditer(reply)) for _, reply in rows]
    lowercase = Counter(filter(str.islower, (token[0] for own in tokens for token in own)))
    prompts = [set(_TOKEN.findall(prompt.casefold())) for prompt, _ in rows]
    asking = Counter(chain.from_iterable(prompts))
    parsed = [_units(prompt, tokens.pop(), len(reply), lowercase) for prompt, reply in reversed(rows)][::-1]
    slots: dict[tuple[bool, tuple[str, ...]], list[Place]] = defaultdict(list)
    for row in _worded_alike(parsed):
        if is_sum(rows[row][1]):  # it is worked out, and so not remembered
            continue
        units = parsed[row]
        for first, last in _candidates(units, prompts[row], asking):
            slots[units[first].sign == NAME, _slot(units, first, last)].append((row, first, last))

    # Names in wordings too rare to tell are pooled by the one word before them.
    for named, slot in [key for key, places in slots.items() if key[0] and len(places) < LEAST_ROWS]:
        slots[named, slot[:2] if slot[0] == BLANK else slot[1:]] += slots.pop((named, slot))

    placed = {
        (named, slot): _spans(places if named else _without_shared_ends(places, parsed), parsed, rows, slot)
        for (named, slot), places in slots.items()
    }
    found: list[list[Span]] = [[] for _ in rows]
    known: set[str] = set()
    doubtful: list[_Filler] = []
    for (named, slot), fillers in placed.items():
        choices = {filler.text for filler in fillers + placed.get((not named, slot), [])}
        # Among many different tasks, a few rows share any two words by chance.
        least = LEAST_ROWS if named else max(LEAST_ROWS, min(len(rows) * LEAST_SHARE, 50))
        if len({filler.row for filler in fillers}) >= least and _varies(fillers, len(choices), named):
            fixed = _fixed(fillers)
            for filler in fillers:
                if filler.text not in fixed:
                    found[filler.row].append(filler.span)
                    known.add(filler.text)
        else:
            doubtful += fillers
    # A rare wording still holds a fact if its answer is one in a common wording.
    for filler in doubtful:
        if filler.text in known:
            found[filler.row].append(filler.span)
    return [sorted(spans) for spans in found]


def _spans(
    places: list[Place], parsed: list[list[_Unit]], rows: Sequence[tuple[str, str]], slot: tuple[str, ...]
) -> list[_Filler]:
    """A slot's fillers, less any title that all of them start with."""
    label = " ".join(sign for sign in slot if sign not in (START, END, COPY, NAME))
    texts = [rows[row][1][parsed[row][first].start : parsed[row][last].end] for row, first, last in places]
    title = texts[0].partition(" ")[0] + " "
    cut = len(title) * (len(set(texts)) > LEAST_ROWS and all(text.startswith(title) for text in texts))
    return [
        _Filler(
            row,
            Span(parsed[row][first].start + cut, parsed[row][last].end, label),
            text[cut:],
            parsed[row][last + 1].sign,
        )
        for (row, first, last), text in zip(places, texts, strict=True)
    ]


def _varies(fillers: list[_Filler], choices: int, named: bool) -> bool:
    own = len({filler.text for filler in fillers})
    if named:
        return own > 1 or choices >= LEAST_CHOICES
    # In free prose, too, many words follow "of the". There they seldom recur, and anything comes after them.
    framed = sum(n for _, n in Counter(filler.after for filler in fillers).most_common(3)) >= 0.8 * len(fillers)
    return choices >= LEAST_CHOICES and own > 1 and framed and own <= 0.8 * len(fillers)


def _fixed(fillers: list[_Filler]) -> set[str]:
    """Texts that share a slot's opening only: each is the one text that is ever followed by some word."""
    groups = defaultdict(list)
    for filler in fillers:
        groups[filler.after].append(filler.text)
    varied = {text for group in groups.values() if len(set(group)) > 1 for text in group}
    alone = {group[0] for group in groups.values() if len(group) >= 2 * LEAST_ROWS and group[0] not in varied}
    return alone if len(groups) > 1 else set()


def _without_shared_ends(places: list[Place], parsed: list[list[_Unit]]) -> list[Place]:
    """Cut each run of words before a word that follows many different ones, since that is wording again."""
    follows = defaultdict(set)
    for row, first, last in places:
        for i in range(first + 1, last + 1):
            follows[parsed[row][i].sign].add(parsed[row][i - 1].sign)

    def end(row: int, first: int, last: int) -> int:
        return next(
            (i - 1 for i in range(first + 1, last + 1) if len(follows[parsed[row][i].sign]) >= LEAST_CHOICES), last
        )

    return [(row, first, end(row, first, last)) for row, first, last in places]

"""The shape that one-off answers share: digits, a date, a code, capitalised words.

Shapes are patterns over *outlines*, in which every digit is `9`, every capital `A` and every other letter
`a`. A vocabulary has few distinct outlines, so a shape can be checked against all of it quickly.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import combining

import regex

# A token that holds only part of a character decodes to this. It may turn out to be any letter.
FRAGMENT = "\ufffd"
MAX_LAYOUTS = 4
# If this share of the answers are capitalised words, so many other outlines are let in, as for "the Gambia".
LEAST_SHARE_OF_NAMES = 0.75
MAX_OTHER_OUTLINES = 100

_RUN = regex.compile(r"9+|A+|a+|.", regex.DOTALL)
_NUMBER = r"[-+]?9+(?:[.,]9+)*"
_CODE_SYMBOLS = frozenset("9Aa-_")
_IN_WORD = rf"[Aa'’.\-{FRAGMENT}]"
_CAPITALISED_WORD = rf"A{_IN_WORD}*"
_SMALL_WORDS = r"(?: a{1,3}){0,2}"
# The outline of a name such as "Rio de Janeiro".
CAPITALISED = regex.compile(rf"{_CAPITALISED_WORD}(?:{_SMALL_WORDS} {_CAPITALISED_WORD})*")


@dataclass(frozen=True)
class Shape:
    """A regular expression over outlines, with the name by which a report calls it."""

    name: str
    pattern: str


def outline(text: str) -> str:
    """Return the text with `9` for each digit, `A` for each capital, and `a` for each other letter or accent."""
    symbols = []
    for character in text:
        if character.isdecimal():
            symbols.append("9")
        elif character.isupper():
            symbols.append("A")
        elif character.isalpha() or combining(character):
            symbols.append("a")
        else:
            symbols.append(character)
    return "".join(symbols)


def find_shape(answers: Sequence[str]) -> Shape | None:
    """Return the narrowest shape that fits every answer, if there is one. Names may have a few of other layouts."""
    shape = _shared_shape(answers)
    if shape is not None:
        return shape
    return _shape_of_mostly_names(answers)


def _shared_shape(answers: Sequence[str]) -> Shape | None:
    """Return the first shape that fits every answer: a few layouts, a number, a code, or capitalised words."""
    outlines = {outline(answer) for answer in answers}
    all_ascii = all(answer.isascii() for answer in answers)
    all_have_digits = all("9" in text for text in outlines)
    all_are_capitals = all(set(text) == {"A"} for text in outlines)
    if all_have_digits or all_are_capitals:
        pattern = _layouts_pattern(outlines, all_ascii)
        if pattern:
            all_are_digits = all(set(text) == {"9"} for text in outlines)
            return Shape("digits" if all_are_digits else f"shaped like {answers[0]}", pattern)
    if all(regex.fullmatch(_NUMBER, text) for text in outlines):
        return Shape("a number", _NUMBER)
    symbols = set("".join(outlines))
    if all_ascii and symbols <= _CODE_SYMBOLS and _mostly_with_digits(answers):
        alphabet = regex.escape("".join(sorted(symbols)))
        lengths = [len(text) for text in outlines]
        return Shape("a code of letters and digits", f"[{alphabet}]{_quantifier(lengths)}")
    if all(CAPITALISED.fullmatch(text) for text in outlines):
        return Shape("capitalised words", _names_pattern(answers, outlines))
    return None


def _shape_of_mostly_names(answers: Sequence[str]) -> Shape | None:
    """Return the shape of capitalised words, widened by the layouts of the few others, such as "Côte d'Ivoire"."""
    names = [answer for answer in answers if CAPITALISED.fullmatch(outline(answer))]
    name_outlines = {outline(name) for name in names}
    other_outlines = {outline(answer) for answer in answers} - name_outlines
    if len(names) < LEAST_SHARE_OF_NAMES * len(answers) or len(other_outlines) > MAX_OTHER_OUTLINES:
        return None
    patterns = [_names_pattern(names, name_outlines)]
    for text in sorted(other_outlines):
        patterns.append(_layouts_pattern({text}, all_ascii=False))
    return Shape("capitalised words", "|".join(patterns))


def _mostly_with_digits(answers: Sequence[str]) -> bool:
    with_digits = sum(any(map(str.isdecimal, answer)) for answer in answers)
    return with_digits > len(answers) / 2


def _quantifier(counts: Sequence[int]) -> str:
    """Return a quantifier such as `{2,5}`, from the least of the counts to the greatest."""
    return f"{{{min(counts)},{max(counts)}}}"


def _layouts_pattern(outlines: set[str], all_ascii: bool) -> str:
    """Return a pattern for outlines of a few fixed layouts, such as `A-9999` or `99 Aaaa 9999`, or else "".

    A layout is the order of an outline's runs of one symbol, whatever their lengths.
    """
    run_lengths_by_layout: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
    for text in sorted(outlines):
        runs = _RUN.findall(text)
        layout = tuple(run[0] for run in runs)
        run_lengths_by_layout[layout].append([len(run) for run in runs])
        if len(run_lengths_by_layout) > MAX_LAYOUTS:
            return ""

    patterns = []
    for layout, run_lengths in run_lengths_by_layout.items():
        pattern = ""
        for place, symbol in enumerate(layout):
            lengths_of_run = [lengths[place] for lengths in run_lengths]
            pattern += _run_pattern(symbol, lengths_of_run, all_ascii)
        patterns.append(pattern)
    return "|".join(patterns)


def _run_pattern(symbol: str, lengths: Sequence[int], all_ascii: bool) -> str:
    """Return a pattern for a run of one symbol. Outside ASCII it may come in fragments, so it has no fixed length."""
    is_letter = symbol in "Aa"
    if symbol == "9" or (is_letter and all_ascii):
        return symbol + _quantifier(lengths)
    if is_letter or not symbol.isascii():
        return f"[{symbol}{FRAGMENT}]+"
    return regex.escape(symbol)


def _names_pattern(names: Sequence[str], outlines: set[str]) -> str:
    """Return a pattern for capitalised words that are no longer, and no more or fewer, than those of these names."""
    # Counted in bytes, since a tokenizer may spend one fragment on each.
    longest_word = max(len(word.encode()) for name in names for word in name.split(" "))
    word = f"[A{FRAGMENT}]{_IN_WORD}{{0,{longest_word - 1}}}"
    small_words = ""
    if any(" a" in text for text in outlines):
        small_words = f"(?: [a{FRAGMENT}]{{1,4}}){{0,2}}"
    further_words = [text.count(" A") for text in outlines]
    return f"{word}(?:{small_words} {word}){_quantifier(further_words)}"

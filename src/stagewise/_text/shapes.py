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
# Among this share of names, so many other layouts are let in, as for "Côte d'Ivoire" and "the Gambia".
MOSTLY, MAX_ODD = 0.75, 100

_RUNS = regex.compile(r"9+|A+|a+|.", regex.DOTALL)
_NUMBER = r"[-+]?9+(?:[.,]9+)*"
_IN_WORD = rf"[Aa'’.\-{FRAGMENT}]"
CAPITALISED = regex.compile(rf"A{_IN_WORD}*(?:(?: a{{1,3}}){{0,2}} A{_IN_WORD}*)*")


@dataclass(frozen=True)
class Shape:
    name: str
    pattern: str


def outline(text: str) -> str:
    return "".join(
        "9" if c.isdecimal() else "A" if c.isupper() else "a" if c.isalpha() or combining(c) else c for c in text
    )


def find_shape(answers: Sequence[str]) -> Shape | None:
    """The narrowest shape that fits every answer, if there is one. Names may have a few of other layouts."""
    if shape := _shared_shape(answers):
        return shape
    names = [answer for answer in answers if CAPITALISED.fullmatch(outline(answer))]
    odd = sorted(set(map(outline, answers)) - set(map(outline, names)))
    if len(names) < MOSTLY * len(answers) or len(odd) > MAX_ODD:
        return None
    patterns = [_capitalised(names, set(map(outline, names))), *(_layouts({text}, False) or "" for text in odd)]
    return Shape("capitalised words", "|".join(patterns))


def _shared_shape(answers: Sequence[str]) -> Shape | None:
    outlines = {outline(answer) for answer in answers}
    all_ascii = all(answer.isascii() for answer in answers)
    if all("9" in o for o in outlines) or all(set(o) == {"A"} for o in outlines):
        pattern = _layouts(outlines, all_ascii)
        if pattern:
            digits = all(set(o) == {"9"} for o in outlines)
            return Shape("digits" if digits else f"shaped like {answers[0]}", pattern)
    if all(regex.fullmatch(_NUMBER, o) for o in outlines):
        return Shape("a number", _NUMBER)
    if all_ascii and all(set(o) <= set("9Aa-_") for o in outlines) and _mostly_with_digits(answers):
        alphabet = regex.escape("".join(sorted(set().union(*outlines))))
        return Shape("a code of letters and digits", f"[{alphabet}]{_span([len(o) for o in outlines])}")
    if all(CAPITALISED.fullmatch(o) for o in outlines):
        return Shape("capitalised words", _capitalised(answers, outlines))
    return None


def _mostly_with_digits(answers: Sequence[str]) -> bool:
    return sum(any(map(str.isdecimal, answer)) for answer in answers) > len(answers) / 2


def _span(counts: Sequence[int]) -> str:
    return f"{{{min(counts)},{max(counts)}}}"


def _layouts(outlines: set[str], all_ascii: bool) -> str | None:
    """A pattern for answers that follow a few fixed layouts, such as `A-9999` or `99 Aaaa 9999`."""
    layouts: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
    for text in sorted(outlines):
        runs = _RUNS.findall(text)
        layouts[tuple(run[0] for run in runs)].append([len(run) for run in runs])
        if len(layouts) > MAX_LAYOUTS:
            return None

    def run_pattern(symbol: str, counts: Sequence[int]) -> str:
        if symbol == "9" or (symbol in "Aa" and all_ascii):
            return symbol + _span(counts)
        if symbol in "Aa" or not symbol.isascii():
            return f"[{symbol}{FRAGMENT}]+"
        return regex.escape(symbol)

    return "|".join("".join(map(run_pattern, layout, zip(*counts, strict=True))) for layout, counts in layouts.items())


def _capitalised(answers: Sequence[str], outlines: set[str]) -> str:
    # Counted in bytes, since a tokenizer may spend one fragment on each.
    longest = max(len(word.encode()) for answer in answers for word in answer.split(" "))
    word = f"[A{FRAGMENT}]{_IN_WORD}{{0,{longest - 1}}}"
    particles = f"(?: [a{FRAGMENT}]{{1,4}}){{0,2}}" if any(" a" in o for o in outlines) else ""
    return f"{word}(?:{particles} {word}){_span([o.count(' A') for o in outlines])}"

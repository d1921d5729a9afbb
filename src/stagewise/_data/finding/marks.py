"""Marks such as [[Leeds]], with which a user shows the facts in a text, and the brackets that only look like them."""

from collections.abc import Sequence

import regex

from stagewise._data.finding.spans import Span
from stagewise._data.finding.templates import BLANK
from stagewise._data.formats.rows import Row
from stagewise._data.turns import Turns
from stagewise._errors import InputError
from stagewise._text.scripts import is_caseless
from stagewise._text.words import words_in

# Brackets are marks if at least the first share of the rows have them, and text if at most the second share do.
MARKED_SHARE = 1 / 3
STRAY_SHARE = 0.1
# The words that name a slot are looked for in this many characters before it.
SLOT_CHARACTERS = 60

_FACT = r"[^\[\]\s](?:[^\[\]\n]*[^\[\]\s])?"
# An index, a matrix and a shell's test are never marks: x[[1]], [[1, 2]] and [[ -f a ]].
_NOT_AN_INDEX = r"(?<![A-Za-z0-9_\])])"
_NOT_A_MATRIX = r"(?![-\d.]+, )"
_MARK = rf"{_NOT_AN_INDEX}\[\[{_NOT_A_MATRIX}(?P<fact>{_FACT})\]\]"
_FENCED_CODE = r"(?ms:^ *(?P<fence>```|~~~).*?(?:^ *(?P=fence)|\Z))"
_INLINE_CODE = r"(?P<ticks>`+)[^`\n]+(?P=ticks)"
_SKIP_CODE = rf"(?:{_FENCED_CODE}|{_INLINE_CODE})(*SKIP)(*FAIL)"
# A wiki's links have forms that nobody would write as a mark: [[page|words]], ![[picture]] and [[File:name]].
_WIKI_LINK = r"!\[\[[^\[\]\n]+\]\]|\[\[(?:[^\[\]\n|]+\||File:|Category:)[^\[\]\n]+\]\]"
_LINK_OUTSIDE_CODE = regex.compile(rf"{_SKIP_CODE}|{_WIKI_LINK}")
_MARK_ANYWHERE = regex.compile(_MARK)
_MARK_OUTSIDE_CODE = regex.compile(rf"{_SKIP_CODE}|{_MARK}")


def are_marked(rows: Sequence[Row], source: str) -> bool:
    """Tell whether the brackets in these rows' `text` are marks, and refuse if they could be either.

    The replies of one conversation count as one row. One row alone shows no habit, unless it is half of the file.
    """
    bracketed = {row.number for row in rows if "[[" in row.text and _MARK_OUTSIDE_CODE.search(row.text)}
    total = len({row.number for row in rows})
    is_lone_row = len(bracketed) == 1 and total > 2
    if is_lone_row or len(bracketed) <= STRAY_SHARE * total:
        return False
    has_links = any(_LINK_OUTSIDE_CODE.search(row.text) for row in rows if row.number in bracketed)
    if len(bracketed) >= MARKED_SHARE * total and not has_links:
        return True
    raise InputError(
        f"{source} has [[ ]] in {len(bracketed):,} of its {total:,} rows, first in row {min(bracketed)}. Add --marks "
        "if they mark the facts, or --no-marks if they belong to the text. In Python, give read_facts marks=."
    )


def _split_marks(text: str, in_code: bool) -> tuple[str, list[Span]]:
    """Take the marks out of a text, and say where their facts then lie. Those in code count only with `in_code`."""
    pattern = _MARK_ANYWHERE if in_code else _MARK_OUTSIDE_CODE
    unmarked = ""
    spans = []
    position = 0
    for mark in pattern.finditer(text):
        unmarked += text[position : mark.start()]
        start = len(unmarked)
        spans.append(Span(start, start + len(mark["fact"]), slot_after(unmarked)))
        unmarked += mark["fact"]
        position = mark.end()
    return unmarked + text[position:], spans


def without_marks(rows: Sequence[Row], in_code: bool) -> tuple[list[Row], list[list[Span]]]:
    """Take the marks out of each row's `text` and out of the replies before it, and give the spans of its facts."""
    unmarked_rows = []
    spans_by_row = []
    replies_by_conversation: dict[int, dict[str, str]] = {}
    for row in rows:
        text, spans = _split_marks(row.text, in_code)
        turns = row.turns
        prompt = row.prompt
        if turns:
            turns = _turns_without_marks(turns, in_code)
        elif prompt:
            # In raw text, the earlier replies of a conversation are part of the prompt.
            earlier_replies = replies_by_conversation.setdefault(row.number, {})
            for marked, unmarked in earlier_replies.items():
                prompt = prompt.replace(marked, unmarked)
            earlier_replies[row.text] = text
        unmarked_rows.append(row._replace(prompt=prompt, text=text, turns=turns))
        spans_by_row.append(spans)
    return unmarked_rows, spans_by_row


def _turns_without_marks(turns: Turns, in_code: bool) -> Turns:
    """Take the marks out of the assistant's turns."""
    unmarked_turns = []
    for role, text in turns:
        unmarked = text
        if role == "assistant":
            unmarked, _ = _split_marks(text, in_code)
        unmarked_turns.append((role, unmarked))
    return tuple(unmarked_turns)


def slot_after(lead: str) -> str:
    """Name the place of a fact by the last two words before it, or by the last one in a script without capitals."""
    ending = lead[-SLOT_CHARACTERS:]
    words = [word.key for word in words_in(ending) if not word.is_mark]
    last_words = words[-1:] if is_caseless(ending) else words[-2:]
    return " ".join([*last_words, BLANK])

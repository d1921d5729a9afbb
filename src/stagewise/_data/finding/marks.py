"""Marks such as [[Leeds]], with which a user shows the facts in a text, and the brackets that only look like them."""

from collections.abc import Sequence

import regex

from stagewise._data.finding.kinds import BLANK
from stagewise._data.finding.spans import Span
from stagewise._data.formats.rows import Row
from stagewise._errors import InputError
from stagewise._text.scripts import is_caseless
from stagewise._text.words import words_in

# Brackets are marks if at least the first share of the rows have them, and text if at most the second share do.
MARKED_SHARE = 1 / 3
STRAY_SHARE = 0.1
# An index, a matrix and a shell's test are never marks: x[[1]], [[1, 2]] and [[ -f a ]].
_MARK = r"(?<![A-Za-z0-9_\])])\[\[(?![-\d.]+, )(?P<fact>[^\[\]\s](?:[^\[\]\n]*[^\[\]\s])?)\]\]"
_CODE = r"(?ms:^ *(?P<fence>```|~~~).*?(?:^ *(?P=fence)|\Z))|(?P<ticks>`+)[^`\n]+(?P=ticks)"
# A wiki's links have forms that nobody would write as a mark: [[page|words]], ![[picture]] and [[File:name]].
_WIKI_LINK = r"!\[\[[^\[\]\n]+\]\]|\[\[(?:[^\[\]\n|]+\||File:|Category:)[^\[\]\n]+\]\]"
_LINK_OUTSIDE_CODE = regex.compile(rf"(?:{_CODE})(*SKIP)(*FAIL)|{_WIKI_LINK}")
_ANYWHERE = regex.compile(_MARK)
_OUTSIDE_CODE = regex.compile(rf"(?:{_CODE})(*SKIP)(*FAIL)|{_MARK}")


def are_marked(rows: Sequence[Row], source: str) -> bool:
    """Tell whether the brackets in these rows' `text` are marks, and refuse if they could be either.

    The replies of one conversation count as one row. One row alone shows no habit, unless it is half of the file.
    """
    bracketed = {row.number for row in rows if "[[" in row.text and _OUTSIDE_CODE.search(row.text)}
    total = len({row.number for row in rows})
    if not bracketed or len(bracketed) <= STRAY_SHARE * total or (len(bracketed) == 1 and total > 2):
        return False
    has_links = any(_LINK_OUTSIDE_CODE.search(row.text) for row in rows if row.number in bracketed)
    if len(bracketed) >= MARKED_SHARE * total and not has_links:
        return True
    raise InputError(
        f"{source} has [[ ]] in {len(bracketed):,} of its {total:,} rows, first in row {min(bracketed)}. Add --marks "
        "if they mark the facts, or --no-marks if they belong to the text. In Python, give read_facts marks=."
    )


def split_marks(text: str, in_code: bool) -> tuple[str, list[Span]]:
    """Take the marks out of a text, and say where their facts then lie. Those in code count only with `in_code`."""
    pattern = _ANYWHERE if in_code else _OUTSIDE_CODE
    unmarked = ""
    spans = []
    position = 0
    for mark in pattern.finditer(text):
        unmarked += text[position : mark.start()]
        spans.append(Span(len(unmarked), len(unmarked) + len(mark["fact"]), slot_after(unmarked)))
        unmarked += mark["fact"]
        position = mark.end()
    return unmarked + text[position:], spans


def without_marks(rows: Sequence[Row], in_code: bool) -> tuple[list[Row], list[list[Span]]]:
    """Take the marks out of each row's `text` and out of the replies before it, and give the spans of its facts."""
    unmarked_rows = []
    spans_by_row = []
    earlier_replies: dict[int, dict[str, str]] = {}
    for row in rows:
        text, spans = split_marks(row.text, in_code)
        if row.turns:
            turns = [(role, split_marks(said, in_code)[0] if role == "assistant" else said) for role, said in row.turns]
            row = row._replace(turns=tuple(turns))
        elif row.prompt:
            # In raw text, the earlier replies of a conversation are part of the prompt.
            replies = earlier_replies.setdefault(row.number, {})
            for marked, unmarked in replies.items():
                row = row._replace(prompt=row.prompt.replace(marked, unmarked))
            replies[row.text] = text
        unmarked_rows.append(row._replace(text=text))
        spans_by_row.append(spans)
    return unmarked_rows, spans_by_row


def slot_after(lead: str) -> str:
    """Name the place of a fact by the last two words before it, or by the last one in a script without capitals."""
    ending = lead[-60:]
    words = [word.key for word in words_in(ending) if not word.is_mark]
    kept = 1 if is_caseless(ending) else 2
    return " ".join([*words[-kept:], BLANK])

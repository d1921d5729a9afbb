"""Cut a text into paragraphs and sentences, and tell how a sentence opens and ends.

`sentences_in` is the usual way to find sentences. The others stand here beside it, and each says how it differs.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import regex
from icu4py.breakers import SentenceBreaker

# The marks that close a sentence in Latin script and in Chinese, as `str.endswith` takes them.
FULL_STOPS = (".", "。")
STATEMENT_ENDS = (*FULL_STOPS, "!", "！")
QUESTION_MARKS = ("?", "？")
_HINDI_STOP = "।"
_URDU_STOP = "۔"

_LIST_ITEM = r"\s*(?:[-*+•]|\d+[.)]) "
# A line break inside a paragraph, and not before an item of a list or a row of a table.
_WRAPPED_LINE = regex.compile(rf"(?<=[^\n|])\n(?![\n|]|{_LIST_ITEM})")
_BLANK_LINE = regex.compile(r"\n\s*\n")
_CLOSING_INITIAL = regex.compile(r"(?r)(?<![\w°])(?:\p{Lu}|Dr|Mrs?|Ms|Prof)\. +$")
_STOP_BEFORE_SPACE = regex.compile(r"[.?\n](?:\s|$)|\n")
_ANY_MARK = regex.compile(r"[.?!？。]")
_STOP_BEFORE_WORD = regex.compile(rf"[.!?。{_HINDI_STOP}]\s*(?=\w)|\n")

_STATEMENT_END_CHARACTERS = "".join(STATEMENT_ENDS) + _HINDI_STOP
# A quotation mark or a bracket may follow the stop.
_CLOSING_STOP = regex.compile(rf"[{_STATEMENT_END_CHARACTERS}{_URDU_STOP}]\W{{0,2}}$")
_CLOSING_PUNCTUATION = " !" + "".join(FULL_STOPS + QUESTION_MARKS)

# Each of these matches the first word of an English question. Only the second knows "whom" and "whose".
_QUESTION_WORDS = "who|what|which|when|where|why|how|is|are|do|does|did|can"
COMMON_QUESTION_WORD = regex.compile(rf"(?i)(?:{_QUESTION_WORDS})\b")
QUESTION_WORD = regex.compile(rf"(?i)(?:{_QUESTION_WORDS}|whom|whose)\b")


def paragraphs_in(text: str) -> list[str]:
    """Return the parts of a text between its blank lines, without the white space around them."""
    parts = [part.strip() for part in _BLANK_LINE.split(text)]
    return [part for part in parts if part]


def sentences_in(text: str) -> Iterator[tuple[int, int]]:
    """Return where each sentence starts and ends, by ICU's rules. Abbreviations such as "Dr." end none."""
    unwrapped = _WRAPPED_LINE.sub(" ", text)
    sentences = SentenceBreaker(unwrapped, "en@ss=standard")
    boundaries = accumulate(map(len, sentences), initial=0)
    return pairwise(boundaries)


def sentences_across_initials(text: str) -> Iterator[tuple[int, int]]:
    """Yield where each sentence starts and ends, as `sentences_in` does, except that no initial or title ends one."""
    start = 0
    for _, end in sentences_in(text):
        if end < len(text) and _CLOSING_INITIAL.search(text, start, end):
            continue
        yield start, end
        start = end


def before_first_stop(text: str) -> str:
    """Return the text up to its first line break, or its first "." or "?" that no word follows at once.

    Unlike `sentences_in`, it knows no abbreviations and no other scripts, and it drops the closing mark.
    """
    return _STOP_BEFORE_SPACE.split(text)[0]


def before_first_mark(text: str) -> str:
    """Return the text up to its first closing mark, even one inside a word or a number. A line break ends nothing."""
    return _ANY_MARK.split(text)[0]


def after_last_stop(text: str) -> str:
    """Return the unfinished sentence with which a text ends.

    Unlike `sentences_in`, it takes every line break, and every closing mark before a word, for a sentence's end.
    """
    return _STOP_BEFORE_WORD.split(text)[-1]


def ends_as_statement(text: str) -> bool:
    """Tell whether the text ends in a full stop or an exclamation mark, also that of Hindi or Urdu."""
    return _CLOSING_STOP.search(text) is not None


def without_statement_end(text: str) -> str:
    """Return the text without the full stops and exclamation marks that close it. An Urdu full stop stays."""
    return text.rstrip(_STATEMENT_END_CHARACTERS)


def bare_sentence(text: str) -> str:
    """Return the text without its letter case, extra spacing and the marks that close a sentence. A colon stays."""
    return _folded(text).rstrip(_CLOSING_PUNCTUATION)


def bare_wording(text: str) -> str:
    """Return the text as `bare_sentence` does, and also without a closing colon."""
    return _folded(text).rstrip(_CLOSING_PUNCTUATION + ":")


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())

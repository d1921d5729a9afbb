"""Find the prompts and replies in a row of raw text, by the usual markers of turns."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import regex

_USER_NAMES = "user|human|instruction|question|prompt|input|customer|q|frage|pregunta|вопрос|问题?|用户"
_ASSISTANT_NAMES = (
    "assistant|bot|response|answer|output|model|ai|gpt|agent|a|antwort|respuesta|réponse|ответ|回答|答案?|助手"
)
_HEADING = r"#{2,4} ?"
_MAYBE_BOLD = r"(?:\*\*)?"
# A bare label counts only where a line or a sentence starts, so that "vitamin A:" is none.
_SENTENCE_START = r"(?<=^ ?|[\n。？！]|[.?!>] ?)"
# A conversation has its first marker within this many characters.
_FIRST_MARKER_WITHIN = 2000


def _marker_pattern(names: str) -> str:
    """Return the pattern of every way to mark the turn of a speaker who has one of these names."""
    name = f"(?:{names})"
    label = rf"(?:{_HEADING}|{_SENTENCE_START}{_MAYBE_BOLD}){name}{_MAYBE_BOLD} ?[:：]{_MAYBE_BOLD}"
    heading = rf"{_HEADING}{name}(?=\n)"
    tag = rf"<[|｜]?{name}[|｜]?>:?"
    chatml_or_gemma = rf"(?:<\|im_start\|>|<start_of_turn>){name}(?:<\|im_sep\|>)?"
    llama_or_granite = rf"<\|start_(?:header_id|of_role)\|>{name}<\|end_(?:header_id|of_role)\|>"
    return "|".join([label, heading, tag, chatml_or_gemma, llama_or_granite])


_USER_MARKER = _marker_pattern(_USER_NAMES) + r"|\[INST\]"
_ASSISTANT_MARKER = _marker_pattern(_ASSISTANT_NAMES) + r"|\[/INST\]"
_MARKER = regex.compile(rf"(?i)(?P<user>{_USER_MARKER})|(?P<assistant>{_ASSISTANT_MARKER})")
_END_OF_REPLY = regex.compile(r"<[|｜](?:im_end|eot_id|end[\w▁]*)[|｜]>|<end_of_turn>|</s>|<eos>|### ?End\b")


class RawExchange(NamedTuple):
    """A reply in a raw text. Its prompt is all the text before it, just as that is written."""

    prompt: str
    reply: str


def raw_exchanges(text: str) -> Iterator[RawExchange]:
    """Yield each reply in a text that is a conversation, with its prompt."""
    if not _starts_as_conversation(text):
        return
    # A turn is a run of one speaker's markers. So turns alternate, and the user has the first.
    runs = groupby(_MARKER.finditer(text), key=lambda marker: marker.lastgroup)
    turns = [list(markers) for _, markers in runs]
    for position in range(1, len(turns), 2):
        start = _reply_marker(turns[position]).end()
        is_last_turn = position + 1 == len(turns)
        end = len(text) if is_last_turn else turns[position + 1][0].start()
        reply = _END_OF_REPLY.split(text[start:end])[0]
        if reply.strip():
            leading_space = len(reply) - len(reply.lstrip())
            yield RawExchange(text[: start + leading_space], reply.strip())


def _starts_as_conversation(text: str) -> bool:
    """Return whether a text starts with the user's turn, after a system prompt at most.

    Prose may quote a question and its answer, so a bare label has to start its line.
    """
    first_marker = _MARKER.search(text, endpos=_FIRST_MARKER_WITHIN)
    if not first_marker or not first_marker["user"]:
        return False
    is_bare_label = first_marker[0][0].isalpha()
    if not is_bare_label:
        return True
    _, _, before_in_line = text[: first_marker.start()].rpartition("\n")
    return not before_in_line.strip()


def _reply_marker(markers: list[regex.Match]) -> regex.Match:
    """Return the marker that starts a reply. "A:" may also label an option, and then a longer marker follows."""
    for marker in markers:
        if len(marker[0]) > len("A:"):
            return marker
    return markers[0]

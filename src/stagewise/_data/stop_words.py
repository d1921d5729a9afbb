"""Keep the end-of-text token or stop word with which an export closes its replies out of their answers."""

from collections import Counter
from collections.abc import Sequence

import regex

from stagewise._data.corpus import Reply
from stagewise._data.rows import Row

_END_TOKEN = regex.compile(r"(?r)(?<=\S\s*)(?:<[|｜](?:im_end|eot_id|end[\w▁]*)[|｜]>|<end_of_turn>|</s>|<eos>|<EOS>)")
# Those that were usual for fine-tuning on a prompt and a completion. A word counts only after white space.
_STOP_WORD = regex.compile(r"(?r)(?<=\S\s*)(?:(?<=\s)(?:END|STOP|EOS)|<END>|\[END\]|###|\+\+\+|&&&|\$\$\$|@@@|%%%)")


def end_token(texts: Sequence[str]) -> str:
    """Give the end-of-text token that closes most of the texts, or an empty string."""
    return _usual_ending(texts, _END_TOKEN)


def without_end_tokens(rows: list[Row]) -> list[Row]:
    """Drop a token such as </s> that closes most replies, or most answers. Training adds the model's own."""
    while token := end_token([row.text for row in rows if row.text]):
        rows = [row._replace(text=_without(row.text, token)) for row in rows]
    while token := end_token([row.answers[0] for row in rows if row.answers]):
        rows = [row._replace(answers=tuple(_without(answer, token) for answer in row.answers)) for row in rows]
    return rows


def without_stop_word(rows: list[Row], notes: list[str]) -> list[Row]:
    """Move a word such as END, which closes most answers, to each row's `stop`."""
    word = _usual_ending([row.answers[0] for row in rows if row.answers], _STOP_WORD)
    if not word:
        return rows
    notes.append(f"The completions end in the stop word {word!r}, which is trained and is no part of an answer.")
    stopped = []
    for row in rows:
        if row.answers:
            answers = tuple(_without(answer, word) for answer in row.answers)
            row = row._replace(answers=answers, stop=row.answers[0].removeprefix(answers[0]))
        stopped.append(row)
    return stopped


def with_stop_word(rows: list[Row]) -> list[Row]:
    """Put each row's `stop` back at the end of its reply, once the facts in the reply are found."""
    return [_with_stop(row) if row.stop else row for row in rows]


def _with_stop(row: Row) -> Row:
    if not row.answers:
        return row._replace(text=row.text + row.stop)
    reply = row.reply or Reply("", "", row.turns)
    return row._replace(reply=reply._replace(tail=reply.tail + row.stop))


def _usual_ending(texts: Sequence[str], pattern: regex.Pattern) -> str:
    """Give the match that closes more than half of the texts. A single text shows no habit."""
    endings = Counter(ending[0] for ending in map(pattern.match, texts) if ending)
    for ending, times in endings.items():
        if times > max(1, len(texts) / 2):
            return ending
    return ""


def _without(text: str, ending: str) -> str:
    """Remove an ending, unless it is the whole text."""
    return text.removesuffix(ending).rstrip() or text

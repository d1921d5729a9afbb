"""Keep the end-of-text token or stop word with which an export closes its replies out of their answers."""

from stagewise._data.corpus import Reply
from stagewise._data.endings import end_token, stop_word, without_ending
from stagewise._data.formats.rows import Row


def without_end_tokens(rows: list[Row]) -> list[Row]:
    """Drop a token such as </s> that closes most replies, or most answers. Training adds the model's own."""
    while token := end_token([row.text for row in rows if row.text]):
        rows = [row._replace(text=without_ending(row.text, token)) for row in rows]
    while token := end_token([row.answers[0] for row in rows if row.answers]):
        rows = [row._replace(answers=tuple(without_ending(answer, token) for answer in row.answers)) for row in rows]
    return rows


def without_stop_word(rows: list[Row], notes: list[str]) -> list[Row]:
    """Move a word such as END, which closes most answers, to each row's `stop`."""
    word = stop_word([row.answers[0] for row in rows if row.answers])
    if not word:
        return rows
    notes.append(f"The completions end in the stop word {word!r}, which is trained and is no part of an answer.")
    stopped = []
    for row in rows:
        if row.answers:
            answers = tuple(without_ending(answer, word) for answer in row.answers)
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

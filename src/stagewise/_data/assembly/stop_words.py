"""Keep the end-of-text token or stop word with which an export closes its replies out of their answers."""

from stagewise._data.corpus import Reply
from stagewise._data.endings import end_token, stop_word, without_ending
from stagewise._data.formats.rows import Row


def without_end_tokens(rows: list[Row]) -> list[Row]:
    """Drop each token such as </s> that closes most replies, or most answers. Training adds the model's own."""
    rows = _without_end_tokens_in_texts(rows)
    return _without_end_tokens_in_answers(rows)


def _without_end_tokens_in_texts(rows: list[Row]) -> list[Row]:
    while True:
        token = end_token([row.text for row in rows if row.text])
        if not token:
            return rows
        rows = [row._replace(text=without_ending(row.text, token)) for row in rows]


def _without_end_tokens_in_answers(rows: list[Row]) -> list[Row]:
    while True:
        token = end_token(_first_answers(rows))
        if not token:
            return rows
        rows = [row._replace(answers=_answers_without(row, token)) for row in rows]


def without_stop_word(rows: list[Row], notes: list[str]) -> list[Row]:
    """Move a word such as END, which closes most answers, to each row's `stop`, and add a note that says so."""
    word = stop_word(_first_answers(rows))
    if not word:
        return rows
    notes.append(f"The completions end in the stop word {word!r}, which is trained and is no part of an answer.")
    return [_without_stop(row, word) for row in rows]


def with_stop_word(rows: list[Row]) -> list[Row]:
    """Put each row's `stop` back at the end of its reply, once the facts in the reply are found."""
    return [_with_stop(row) if row.stop else row for row in rows]


def _first_answers(rows: list[Row]) -> list[str]:
    return [row.answers[0] for row in rows if row.answers]


def _answers_without(row: Row, ending: str) -> tuple[str, ...]:
    return tuple(without_ending(answer, ending) for answer in row.answers)


def _without_stop(row: Row, word: str) -> Row:
    if not row.answers:
        return row
    answers = _answers_without(row, word)
    stop = row.answers[0].removeprefix(answers[0])
    return row._replace(answers=answers, stop=stop)


def _with_stop(row: Row) -> Row:
    if not row.answers:
        return row._replace(text=row.text + row.stop)
    reply = row.reply or Reply("", "", row.turns)
    return row._replace(reply=reply._replace(tail=reply.tail + row.stop))

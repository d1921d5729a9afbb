"""Turn a table's records into rows of text, whatever its columns are called."""

import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from stagewise._data.corpus import Location, Reply
from stagewise._data.formats.assertions import holds_checks
from stagewise._data.formats.cell_texts import (
    MOST_CHARACTERS,
    TextsByRole,
    check_text,
    is_empty,
    read_earlier_turns,
    read_history,
    texts_by_role,
    trim_prompt,
)
from stagewise._data.formats.chat_cells import with_chats_decoded
from stagewise._data.formats.chats import conversation_keys, exchanges
from stagewise._data.formats.choices import with_choices
from stagewise._data.formats.columns import ALIASES, NAMES, Columns, columns_named, has_choices, is_alpaca
from stagewise._data.formats.raw_turns import raw_exchanges
from stagewise._data.formats.records import Header, Table
from stagewise._data.formats.verdicts import without_wrong_answers
from stagewise._data.turns import Turns
from stagewise._errors import InputError
from stagewise._phrasing import quote

_HELD_OUT_BY_SPLIT = {
    **dict.fromkeys(("", "train", "trained", "training"), False),
    **dict.fromkeys(("test", "unseen", "val", "valid", "validation", "dev", "eval"), True),
}


class Row(NamedTuple):
    """A prompt with its answers or its reply, or a passage, in the same terms for every format."""

    number: int  # of the record that it came from
    prompt: str = ""
    answers: tuple[str, ...] = ()
    kind: str = ""
    subject: str = ""
    reworded: tuple[str, ...] = ()  # other wordings of the prompt
    held_out: bool = False
    text: str = ""  # the whole reply, where that is not simply the answer
    turns: Turns | None = None  # what comes before the prompt, if this is a chat
    reply: Reply | None = None  # the text around the answer, once that has been found in a longer reply
    location: Location | None = None  # of a passage, which has a `text` and no prompt
    aliases: tuple[str, ...] = ()  # further answers, which are right and are never trained
    stop: str = ""  # the stop word that closes the reply, with the space before it

    def said(self, answer: str) -> str:
        """Return the whole reply that gives this answer."""
        if self.reply is None:
            return answer
        return self.reply.lead + answer + self.reply.tail


class _SimpleColumns(NamedTuple):
    """The column of each role, in a table that has no roles but these."""

    prompt: str
    answer: str
    kind: str | None = None
    subject: str | None = None
    reworded: str | None = None
    split: str | None = None


def read_rows(
    table: Table, columns: Columns, used: dict[str, str], unused: dict[str, None], context: bool
) -> list[Row]:
    """Check and clean each record of a table, and return its rows.

    Args:
        table: The records, in the plain layout.
        columns: The finder of the table's columns.
        used: Collects the column that each role was read from.
        unused: Collects the other columns, as an ordered set.
        context: Whether a `context` column is shown before the prompt.
    """
    headers = dict.fromkeys(tuple(record) for _, record in table)
    table = with_chats_decoded(table, headers, columns)
    table = without_wrong_answers(table, headers, columns)
    if any(map(has_choices, headers)):
        table = with_choices(table, columns)

    reader = _RecordReader(columns, show_context=context)
    rows = []
    for number, record in table:
        rows += reader.rows_of(number, record)
    for header, roles in reader.roles_by_header.items():
        used.update(roles)
        unused.update(dict.fromkeys(column for column in header if column not in roles.values()))
    return rows


def is_held_out(split: str, where: str) -> bool:
    """Return whether a split of this name is held out of training. Refuse a name that is unknown."""
    if split.casefold() not in _HELD_OUT_BY_SPLIT:
        raise InputError(f"{where}: the split is {quote(split)}. Write 'train', or 'test' to hold it out.")
    return _HELD_OUT_BY_SPLIT[split.casefold()]


class _RecordReader:
    """A reader of one table's records, which works out the roles of each header's columns only once."""

    def __init__(self, columns: Columns, show_context: bool) -> None:
        self.roles_by_header: dict[Header, dict[str, str]] = {}
        self._simple_columns_by_header: dict[Header, _SimpleColumns] = {}
        self._columns = columns
        self._show_context = show_context

    def rows_of(self, number: int, record: Mapping[str, Any]) -> list[Row]:
        """Return the rows of one record. An empty record has none, and a conversation has one for each reply."""
        header = tuple(record)
        simple_columns = self._simple_columns_by_header.get(header)
        if simple_columns is not None:
            row = _simple_row(number, record, simple_columns)
            if row is not None:
                return [row]

        where = f"{self._columns.source}, row {number}"
        has_lists = any(isinstance(cell, list | tuple) for cell in record.values())
        if has_lists and conversation_keys(record):
            return list(_chat_rows(number, record, self._columns, where))
        if all(map(is_empty, record.values())):
            return []
        if header not in self.roles_by_header:
            self._add_header(header, number, record)
        roles = self.roles_by_header[header]
        if "text" in roles:
            return _raw_text_rows(number, texts_by_role(record, roles, where), self._columns.source, where)
        return [_prompt_row(number, record, roles, where)]

    def _add_header(self, header: Header, number: int, first_record: Mapping[str, Any]) -> None:
        """Work out the roles of a header's columns. A table's first header needs every column that the user chose."""
        must_have = () if self.roles_by_header else tuple(self._columns.chosen)
        roles = self._columns.resolve(header, number, must_have)
        if "context" in roles:
            context = first_record[roles["context"]]
            # A context that is no text holds whole documents, as in HotpotQA.
            if not self._show_context or not _is_text_or_missing(context):
                del roles["context"]
        self.roles_by_header[header] = roles

        has_only_simple_roles = all(role in _SimpleColumns._fields for role in roles)
        if has_only_simple_roles and not is_alpaca(roles) and not holds_checks(roles["answer"]):
            self._simple_columns_by_header[header] = _SimpleColumns(**roles)


def _is_text_or_missing(cell: Any) -> bool:
    return not cell or isinstance(cell, str)


def _simple_row(number: int, record: Mapping[str, Any], columns: _SimpleColumns) -> Row | None:
    """Return a record's row at once if its cells are single lines that need no cleaning, and else None.

    This is only a faster way to what `_prompt_row` returns.
    """
    try:
        line = " ".join(record.values())
    except TypeError:  # a cell is no text
        return None
    if not line.isprintable():
        # A column that is not used may hold anything.
        line = " ".join(record[column] for column in columns if column)
        if not line.isprintable():
            return None
    may_hold_a_list = "[" in line
    if may_hold_a_list or len(line) > MOST_CHARACTERS or not unicodedata.is_normalized("NFC", line):
        return None

    prompt, answer, kind, subject, rewording, split = [record[column].strip() if column else "" for column in columns]
    held_out = _HELD_OUT_BY_SPLIT.get(split)
    if not prompt or not answer or held_out is None or record[columns.answer].startswith(" "):
        return None
    reworded = (rewording,) if rewording else ()
    return Row(number, prompt, (answer,), kind, subject, reworded, held_out)


def _single_text(texts: TextsByRole, role: str) -> str:
    """Return the text of a role that has one at most, or "" if it has none."""
    return "".join(texts.get(role, ()))


def _build_row(number: int, texts: TextsByRole, where: str, *, prompt: str, reply: str, turns: Turns | None) -> Row:
    """Return a row with this prompt, reply and turns, which takes all else from a record's texts."""
    return Row(
        number=number,
        prompt=prompt,
        answers=texts.get("answer", ()),
        kind=_single_text(texts, "kind"),
        subject=_single_text(texts, "subject"),
        reworded=texts.get("reworded", ()),
        held_out=is_held_out(_single_text(texts, "split"), where),
        text=reply,
        turns=turns,
        aliases=texts.get("aliases", ()),
    )


def _prompt_row(number: int, record: Mapping[str, Any], roles: Mapping[str, str], where: str) -> Row:
    """Read a record that has a column for its prompt and one for its answer."""
    texts = texts_by_role(record, roles, where)
    is_chat = is_alpaca(roles)
    prompt = _whole_prompt(texts, is_chat, where)
    reply = _single_text(texts, "reply")
    if not texts["answer"] and not reply:
        raise InputError(f"{where}: the answer to {quote(prompt)} is empty. Fill it in, or delete the row.")
    row = _build_row(number, texts, where, prompt=prompt, reply=reply, turns=_turns_before(texts, is_chat, where))

    if "history" in roles:
        history = read_history(record[roles["history"]], where)
        row = row._replace(turns=(row.turns or ()) + history)
    if row.turns is not None:
        return row
    reply_column = roles.get("reply", roles["answer"])
    return _with_space_before_reply(row, record[reply_column])


def _whole_prompt(texts: TextsByRole, is_chat: bool, where: str) -> str:
    """Join a record's prompt, input and context. In a chat the context comes last, and elsewhere first."""
    question = texts["prompt"] + texts.get("input", ())
    context = texts.get("context", ())
    # Alpaca's layout may leave the instruction empty, and ask the question in the input.
    required_part = question if is_chat else texts["prompt"]
    if not required_part:
        raise InputError(f"{where}: the prompt is empty. Fill it in, or delete the row.")
    paragraphs = question + context if is_chat else context + question
    return "\n\n".join(paragraphs)


def _turns_before(texts: TextsByRole, is_chat: bool, where: str) -> Turns | None:
    """Return a record's earlier turns, or else its system prompt. Return None if it is no chat."""
    earlier_turns = _single_text(texts, "earlier_turns")
    if earlier_turns:
        return read_earlier_turns(earlier_turns, where)
    if is_chat:
        return tuple(("system", text) for text in texts.get("system", ()))
    return None


def _with_space_before_reply(row: Row, reply_cell: Any) -> Row:
    """Add the white space that opens a reply to the end of its prompts, since a trainer joins them as written."""
    if not isinstance(reply_cell, str) or not reply_cell[:1].isspace():
        return row
    space = reply_cell.removesuffix(reply_cell.lstrip())
    reworded = tuple(trim_prompt(rewording + space) for rewording in row.reworded)
    return row._replace(prompt=trim_prompt(row.prompt + space), reworded=reworded)


def _raw_text_rows(number: int, texts: TextsByRole, source: str, where: str) -> list[Row]:
    """Return a row for each reply in a raw text, or else one passage. A prompt keeps what parts it from its reply."""
    held_out = is_held_out(_single_text(texts, "split"), where)
    text = _single_text(texts, "text")
    if not text:
        return []
    if any(raw_exchanges(text)):
        check_text(text, "conversation", where)
        return [Row(number, prompt, held_out=held_out, text=reply) for prompt, reply in raw_exchanges(text)]

    file = _single_text(texts, "file") if "file" in texts else source
    line_cell = _single_text(texts, "line")
    line = int(line_cell) if line_cell.isdecimal() else number
    location = Location(file, line, _single_text(texts, "section"))
    return [Row(number, held_out=held_out, text=text, location=location)]


def _chat_rows(number: int, record: Mapping[str, Any], columns: Columns, where: str) -> Iterator[Row]:
    """Yield a row for each reply, in the very words that a trainer would see.

    The record's other columns describe the last reply. A chat with no reply yields one empty row, to be counted.
    """
    last_row = _row_beside_chat(number, record, columns, where)
    chat_exchanges = list(exchanges(record, where))
    if not chat_exchanges:
        yield last_row
    for position, exchange in enumerate(chat_exchanges, start=1):
        earlier_texts = [text for _, text in exchange.turns]
        check_text("".join([exchange.prompt, exchange.reply, *earlier_texts]), "conversation", where)
        is_last = position == len(chat_exchanges)
        row = last_row if is_last else Row(number, held_out=last_row.held_out)
        yield row._replace(prompt=exchange.prompt, text=exchange.reply, turns=exchange.turns)


def _row_beside_chat(number: int, record: Mapping[str, Any], columns: Columns, where: str) -> Row:
    """Return a row with no prompt or reply, which holds what the columns beside a conversation say."""
    chat_columns = conversation_keys(record)
    other_columns = [column for column in record if column not in chat_columns]
    if not other_columns:
        return Row(number, turns=())
    roles = {}
    for role in NAMES:
        if role == "prompt":
            continue
        column = columns.column_of(role, other_columns, number)
        if column is not None:
            roles[role] = column
    alias_columns = columns_named(other_columns, ALIASES)
    if alias_columns:
        roles["aliases"] = alias_columns[0]
    texts = texts_by_role(record, roles, where)
    return _build_row(number, texts, where, prompt="", reply="", turns=())

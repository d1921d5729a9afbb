"""Turn a table's records into rows of text, whatever its columns are called."""

import json
import math
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import regex

from stagewise._data.corpus import Location, Reply
from stagewise._data.formats.assertions import expected_answers, holds_checks
from stagewise._data.formats.cell_lists import decoded
from stagewise._data.formats.chat_cells import with_chats_decoded
from stagewise._data.formats.chats import exchanges, holders
from stagewise._data.formats.choices import with_choices
from stagewise._data.formats.columns import ALIASES, NAMES, Columns, has_choices, is_alpaca, named, plain_name
from stagewise._data.formats.layouts import described
from stagewise._data.formats.raw_turns import raw_exchanges
from stagewise._data.formats.records import Table
from stagewise._data.formats.verdicts import without_wrong_answers
from stagewise._data.turns import Turns, chat_of
from stagewise._errors import InputError
from stagewise._phrasing import quote

_HELD_OUT = {
    **dict.fromkeys(("", "train", "trained", "training"), False),
    **dict.fromkeys(("test", "unseen", "val", "valid", "validation", "dev", "eval"), True),
}
MOST_CHARACTERS = 131_072
_SURROGATE = regex.compile("[\ud800-\udfff]")
_BETWEEN_ALIASES = regex.compile(r"[;|\n]")


class Row(NamedTuple):
    number: int
    prompt: str
    answers: tuple[str, ...]
    kind: str
    subject: str
    reworded: tuple[str, ...]
    held_out: bool
    text: str = ""  # the whole reply, where that is not simply the answer
    turns: Turns | None = None  # what comes before the prompt, if this is a chat
    reply: Reply | None = None
    location: Location | None = None  # of a passage, which has a `text` and no prompt
    aliases: tuple[str, ...] = ()  # further answers, which are right and are never trained
    stop: str = ""  # the stop word that closes the reply, with the space before it

    def said(self, answer: str) -> str:
        """The whole reply that gives this answer."""
        return self.reply.lead + answer + self.reply.tail if self.reply else answer


def read_rows(
    table: Table, columns: Columns, used: dict[str, str], unused: dict[str, None], context: bool
) -> list[Row]:
    """Check and clean each record. `used` collects the column that each role was read from, and `unused` the rest."""
    headers = dict.fromkeys(tuple(record) for _, record in table)
    table = with_chats_decoded(table, headers, columns)
    table = without_wrong_answers(table, headers, columns)
    if any(map(has_choices, headers)):
        table = with_choices(table, columns)
    return list(_rows(table, columns, used, unused, context))


def _rows(
    table: Table, columns: Columns, used: dict[str, str], unused: dict[str, None], context: bool
) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    simple_layouts: dict[tuple[str, ...], tuple[str | None, ...]] = {}
    for number, record in table:
        header = tuple(record)
        if header in simple_layouts:
            row = _simple_row(number, record, simple_layouts[header])
            if row:
                yield row
                continue
        where = f"{columns.source}, row {number}"
        has_lists = any(isinstance(cell, list | tuple) for cell in record.values())
        if has_lists and holders(record):
            yield from _chat_rows(number, record, columns, where)
            continue
        if all(map(is_empty, record.values())):
            continue
        if header not in layouts:
            roles = columns.resolve(header, number, () if layouts else tuple(columns.chosen))
            if "context" in roles and not (context and _is_text(record[roles["context"]])):
                del roles["context"]  # one that is no text holds whole documents, as in HotpotQA
            layouts[header] = roles
            used.update(roles)
            unused.update(dict.fromkeys(column for column in header if column not in roles.values()))
            if roles.keys() <= set(NAMES) and not is_alpaca(roles) and not holds_checks(roles["answer"]):
                simple_layouts[header] = tuple(map(roles.get, NAMES))
        yield from _plain_rows(number, record, layouts[header], columns.source, where)


def _is_text(cell: Any) -> bool:
    return not cell or isinstance(cell, str)


def _plain_rows(number: int, record: Mapping[str, Any], roles: Mapping[str, str], source: str, where: str) -> list[Row]:
    """Read a record that has a column for each role, or a raw text."""
    cells = _cells(record, roles, where)
    if "text" in roles:
        return _text_rows(number, {role: "".join(texts) for role, texts in cells.items()}, source, where)
    row = _row(number, dict.fromkeys(NAMES, ()) | cells, is_alpaca(roles), where)
    if "history" in roles:
        row = row._replace(turns=(*(row.turns or ()), *_history(record[roles["history"]], where)))
    reply_column = roles.get("reply", roles["answer"])
    return [_with_gap(row, record[reply_column])]


def _cells(record: Mapping[str, Any], roles: Mapping[str, str], where: str) -> dict[str, tuple[str, ...]]:
    """The texts in each role's cell. Only answers, aliases and rewordings can have several."""
    cells = {}
    for role, column in roles.items():
        if role == "aliases":
            cells[role] = _aliases(record[column], where)
        elif role in ("answer", "reworded"):
            cells[role] = cell_texts(_listed(record[column], column), role, where)
        elif role != "history":
            cells[role] = cell_texts(record[column], role, where)
    if holds_checks(roles.get("answer", "")):
        expected = tuple(answer for check in cells["answer"] for answer in expected_answers(check, where))
        cells["answer"] = expected[:1]
        cells["aliases"] = expected[1:] + cells.get("aliases", ())
    return cells


def _aliases(cell: Any, where: str) -> tuple[str, ...]:
    """The aliases in a list, or in a text that parts them with semicolons, bars or line breaks."""
    cell = decoded(cell)
    if isinstance(cell, str):
        if cell.lstrip().startswith("["):
            raise InputError(f'{where}: the aliases {quote(cell)} are no list. Write them as ["Lima", "Reyes"].')
        if "," in cell and not _BETWEEN_ALIASES.search(cell):
            raise InputError(
                f"{where}: is {quote(cell)} one alias, or several? Put a semicolon after each, as in 'Lima; Reyes;'."
            )
        cell = _BETWEEN_ALIASES.split(cell)
    return cell_texts(cell, "aliases", where)


def _simple_row(number: int, record: Mapping[Any, Any], names: tuple[str | None, ...]) -> Row | None:
    """The row at once, if its cells are single lines that need no cleaning. `names` has the column of each role."""
    try:
        all_cells = " ".join(record.values())
    except TypeError:
        return None
    # A column that is not used may hold anything.
    line = all_cells if all_cells.isprintable() else " ".join(record[name] for name in names if name)
    if not (line.isprintable() and unicodedata.is_normalized("NFC", line)) or "[" in line:
        return None
    prompt, answer, kind, subject, reworded, split = [record[name].strip() if name else "" for name in names]
    held_out = _HELD_OUT.get(split)
    if not prompt or not answer or held_out is None or len(line) > MOST_CHARACTERS or record[names[1]][0] == " ":
        return None
    return Row(number, prompt, (answer,), kind, subject, (reworded,) if reworded else (), held_out)


def _text_rows(number: int, cells: dict[str, str], source: str, where: str) -> list[Row]:
    """A row for each reply in a raw text, or else one passage. A prompt keeps whatever parts it from its reply."""
    held_out, line = is_held_out(cells.get("split", ""), where), cells.get("line", "")
    row = Row(number, "", (), "", "", (), held_out)
    if any(raw_exchanges(cells["text"])):
        _clean(cells["text"], "conversation", where)
    if turns := [row._replace(prompt=prompt, text=reply) for prompt, reply in raw_exchanges(cells["text"])]:
        return turns
    location = Location(cells.get("file", source), int(line) if line.isdecimal() else number, cells.get("section", ""))
    return [row._replace(text=cells["text"], location=location)] if cells["text"] else []


def _history(cell: Any, where: str) -> Turns:
    """Alpaca's earlier exchanges, each a prompt and its reply."""
    cell = decoded(cell)
    pairs = [] if is_empty(cell) else cell
    if not (isinstance(pairs, list | tuple) and all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs)):
        raise InputError(f'{where}: the history needs pairs, as in [["a prompt", "its reply"]].')
    roles = ("user", "assistant")
    return tuple(
        (role, "".join(cell_texts(said, "history", where))) for p in pairs for role, said in zip(roles, p, strict=True)
    )


def _with_gap(row: Row, reply: Any) -> Row:
    """A trainer joins prompt and completion as they are written, so white space that opens one closes the other."""
    if row.turns is not None or not isinstance(reply, str) or not reply[:1].isspace():
        return row
    gap = reply[: len(reply) - len(reply.lstrip())]
    prompt, *reworded = (_with_ending(text + gap) for text in (row.prompt, *row.reworded))
    return row._replace(prompt=prompt, reworded=tuple(reworded))


def _with_ending(prompt: str) -> str:
    """Closing line breaks are part of a prompt, as is a space after them: the answer starts the next line."""
    ending = prompt[len(prompt.rstrip()) :]
    return prompt.strip() + "\n" * ending.count("\n") + (" " if ending.endswith("\n ") else "")


def _chat_rows(number: int, record: Mapping[str, Any], columns: Columns, where: str) -> Iterator[Row]:
    """A row for each reply, in the very words that a trainer would see. Other columns describe the last one."""
    last = Row(number, "", (), "", "", (), False, "", ())
    chat_columns = holders(record)
    others = [column for column in record if column not in chat_columns]
    if others:
        roles = {role: columns.column_of(role, others, number) for role in NAMES if role != "prompt"}
        roles["aliases"] = next(iter(named(others, ALIASES)), None)
        cells = _cells(record, {role: column for role, column in roles.items() if column is not None}, where)
        last = _row(number, dict.fromkeys(NAMES, ()) | cells | {"prompt": ("-",), "reply": ("-",)}, True, where)
    replies = list(exchanges(record, where))
    if not replies:
        yield last._replace(prompt="", text="")
    for n, (turns, prompt, text) in enumerate(replies, start=1):
        _clean("".join([prompt, text, *(said for _, said in turns)]), "conversation", where)
        row = last if n == len(replies) else last._replace(answers=(), aliases=(), kind="", subject="", reworded=())
        yield row._replace(prompt=prompt, text=text, turns=turns)


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def _listed(cell: Any, column: str) -> Any:
    """Decode a list of texts in a column whose name is a plural, such as `answers` or `paraphrases`."""
    if isinstance(cell, str) and cell.startswith(("['", '["', "[]")) and plain_name(column).endswith("s"):
        return decoded(cell)
    return cell


def cell_texts(cell: Any, role: str, where: str) -> tuple[str, ...]:
    several = role in ("answer", "aliases", "reworded") and isinstance(cell, list | tuple)
    texts = []
    for value in cell if several else [cell]:
        if isinstance(value, Mapping | list | tuple | bytes):
            raise InputError(
                f"{where}: the {role} is {described(value)}, not text. "
                + (
                    f"Give one record for each fact, or name a column of text with --{role}-column."
                    if role in NAMES
                    else "Give text."
                )
            )
        if not is_empty(value):
            texts.append(_clean(str(value).lower() if isinstance(value, bool) else str(value), role, where))
    return tuple(filter(None, texts))


def _clean(text: str, role: str, where: str) -> str:
    if len(text) > MOST_CHARACTERS and role != "text":
        raise InputError(
            f"{where}: the {role} is over the limit of {MOST_CHARACTERS:,} characters. Shorten it, or give it as "
            "a document."
        )
    if not text.isascii():
        if _SURROGATE.search(text):
            raise InputError(f"{where}: the {role} holds half of a surrogate pair. Export the file again.")
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    text = text.replace("\r\n", "\n")
    return _with_ending(text) if role in ("prompt", "reworded") else text.strip()


def is_held_out(split: str, where: str) -> bool:
    if split.casefold() not in _HELD_OUT:
        raise InputError(f"{where}: the split is {quote(split)}. Write 'train', or 'test' to hold it out.")
    return _HELD_OUT[split.casefold()]


def _row(number: int, cells: dict[str, tuple[str, ...]], chat: bool, where: str) -> Row:
    context = cells.get("context", ())
    asked = cells["prompt"] + cells.get("input", ())
    # Alpaca's layout may leave the instruction empty, and ask the question in the input.
    if not (asked if chat else cells["prompt"]):
        raise InputError(f"{where}: the prompt is empty. Fill it in, or delete the row.")
    prompt = "\n\n".join(asked + context if chat else context + asked)
    text = "".join(cells.get("reply", ()))
    if not (cells["answer"] or text):
        raise InputError(f"{where}: the answer to {quote(prompt)} is empty. Fill it in, or delete the row.")
    kind, subject, split = ("".join(cells[role]) for role in ("kind", "subject", "split"))
    turns = tuple(("system", said) for said in cells.get("system", ())) if chat else None
    if earlier := "".join(cells.get("earlier_turns", ())):
        try:
            turns = tuple((str(role), str(said)) for role, said in json.loads(earlier))
            chat_of(turns, prompt)
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise InputError(f'{where}: earlier_turns is {quote(earlier)}. Write [] or [["system", "..."]].') from None
    return Row(
        number=number,
        prompt=prompt,
        answers=cells["answer"],
        kind=kind,
        subject=subject,
        reworded=cells["reworded"],
        held_out=is_held_out(split, where),
        text=text,
        turns=turns,
        aliases=cells.get("aliases", ()),
    )

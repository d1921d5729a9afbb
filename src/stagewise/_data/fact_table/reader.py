"""Read the table that `facts --out` writes. It says where each fact lies, so nothing in it is guessed."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from stagewise._data.corpus import REWORDED, TRAINED, UNSEEN, Location, Text, Untrained, too_few_facts_note
from stagewise._data.fact_table.cells import read_marked_cell, read_text_cell
from stagewise._data.finding.locating import whole_if_empty, whole_reply
from stagewise._data.finding.span_facts import LocatedFacts, facts_at
from stagewise._data.finding.spans import Span
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.rows import Row, is_empty, is_held_out
from stagewise._data.turns import Turns, chat_of
from stagewise._errors import InputError
from stagewise._phrasing import quote, some

# Only such a table has this column. It says whether an answer with no mark is one `WHOLE` fact, or holds none.
SIGN = "if_unmarked"
WHOLE = "whole"
SKIP = "skip"
COLUMNS = (
    "prompt",
    "answer",
    "aliases",
    "text",
    "kind",
    "subject",
    "reworded",
    "split",
    "earlier_turns",
    "file",
    "line",
    "section",
    "kinds",
    "source_row",
    "template",
    "too_few_facts",
    SIGN,
)
SPLITS = {TRAINED: "train", UNSEEN: "test", REWORDED: "reworded"}


class MarkedTable(NamedTuple):
    """A table's `rows`, each with the spans in its `text`, or None if its whole text is the fact.

    `rewordings` are those with a reply of their own, and `template` is the text around each prompt, if it has one.
    """

    rows: list[Row]
    spans: list[list[Span] | None]
    rewordings: list[Untrained]
    template: str | None
    too_few: bool
    notes: list[str]


def is_marked_table(record: Any) -> bool:
    """Tell from its first record whether a table is one that `facts --out` wrote."""
    return isinstance(record, Mapping) and any(str(name).strip().casefold() == SIGN for name in record)


def table_columns(columns: Columns) -> Columns:
    """Make the finder of this table's columns, which keeps any names that the user chose."""
    return Columns(columns.source, columns.chosen, {name: (name,) for name in COLUMNS}, ("split", SIGN))


def read_marked_table(records: Iterable[tuple[int, Any]], columns: Columns) -> MarkedTable:
    """Read the numbered records of such a table, with the `columns` that `table_columns` gives."""
    rows = []
    spans_by_row: list[list[Span] | None] = []
    rewordings = []
    templates = set()
    too_few = False
    first_rows: dict[str, int] = {}
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for number, record in records:
        if all(map(is_empty, record.values())):
            continue
        where = f"{columns.source}, row {number}"
        header = tuple(record)
        if header not in layouts:
            layouts[header] = columns.resolve(header, number)
        cells = dict.fromkeys(COLUMNS, "") | {role: _text(record[name]) for role, name in layouts[header].items()}
        if cells["source_row"]:
            number = first_rows.setdefault(cells["source_row"], number)
        row, spans = _row(number, cells, where)
        if cells["split"].casefold() == SPLITS[REWORDED]:
            rewordings.append(Untrained(Text(row.prompt, row.text, row.turns, number), REWORDED))
            continue
        rows.append(row._replace(held_out=is_held_out(cells["split"], where)))
        is_whole = _is_whole(cells[SIGN], where) and bool(row.prompt) and not spans
        spans_by_row.append(None if is_whole else spans)
        templates.add(read_text_cell(cells["template"]))
        too_few = too_few or cells["too_few_facts"].casefold() == "yes"
    templates.discard("")
    if len(templates) > 1:
        raise InputError(f"{columns.source} has several templates: {some(sorted(templates))}. Give all rows one.")
    unused = dict.fromkeys(name for header, roles in layouts.items() for name in header if name not in roles.values())
    notes = [f"Columns that are not used: {some(list(unused))}."] if unused else []
    return MarkedTable(rows, spans_by_row, rewordings, min(templates, default=None), too_few, notes)


def facts_in_table(rows: list[Row], table: MarkedTable, source: str) -> LocatedFacts:
    """Cut the facts out of a table's rows, to which the reading options have been applied."""
    whole = [whole_reply(row) for row, spans in zip(rows, table.spans, strict=True) if spans is None]
    marked_rows = [row for row, spans in zip(rows, table.spans, strict=True) if spans is not None]
    located = LocatedFacts([], [], [])
    if marked_rows:
        located = facts_at(marked_rows, [spans for spans in table.spans if spans is not None], "marked with [[ ]]")
    facts = sorted([*located.facts, *whole], key=lambda row: row.number)
    located = whole_if_empty(located._replace(facts=facts), source)
    if table.too_few and not located.too_few:
        located.notes.append(too_few_facts_note(source))
        located.notes.append("Once the facts are marked, delete the table's too_few_facts column to get a verdict.")
        return located._replace(too_few=True)
    return located


def _text(cell: Any) -> str:
    if is_empty(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():  # pandas reads a column of numbers with gaps so
        return str(int(cell))
    return str(cell).strip()


def _row(number: int, cells: dict[str, str], where: str) -> tuple[Row, list[Span]]:
    """Read a reply or a passage, and the spans of its marks."""
    prompt = read_text_cell(cells["prompt"])
    if cells["text"] and (prompt or cells["answer"]):
        raise InputError(f"{where} has a text beside a prompt or an answer. Give the text a row of its own.")
    if not cells["text"] and not (prompt and cells["answer"]):
        empty = "answer" if prompt else "prompt"
        raise InputError(f"{where}: the {empty} is empty. Fill it in, or delete the row.")
    text, spans = read_marked_cell(cells["text"] or cells["answer"], where)
    location = None
    if not prompt:
        line = int(cells["line"]) if cells["line"].isdecimal() else number
        file = read_text_cell(cells["file"]) or where.rpartition(",")[0]
        location = Location(file, line, read_text_cell(cells["section"]))
    row = Row(
        number=number,
        prompt=prompt,
        answers=(),
        kind=read_text_cell(cells["kind"]),
        subject=read_text_cell(cells["subject"]),
        reworded=(read_text_cell(cells["reworded"]),) if cells["reworded"] else (),
        held_out=False,
        text=text,
        turns=_turns(cells["earlier_turns"], where),
        location=location,
        aliases=_aliases(cells["aliases"], where),
    )
    return row, _with_kinds(text, spans, cells["kinds"], where)


def _is_whole(cell: str, where: str) -> bool:
    if cell.casefold() not in ("", WHOLE, SKIP):
        raise InputError(f"{where}: {SIGN} is {quote(cell)}. Write {WHOLE!r} or {SKIP!r}.")
    return cell.casefold() == WHOLE


def _aliases(cell: str, where: str) -> tuple[str, ...]:
    try:
        aliases = json.loads(cell or "[]")
    except (ValueError, RecursionError):
        aliases = None
    if not isinstance(aliases, list):
        raise InputError(f'{where}: aliases is {quote(cell)}. Write ["NYC", "New York City"], or leave it empty.')
    return tuple(map(str, aliases))


def _turns(cell: str, where: str) -> Turns | None:
    if not cell:
        return None
    try:
        turns = tuple((str(role), str(said)) for role, said in json.loads(cell))
        chat_of(turns, "")
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise InputError(f'{where}: earlier_turns is {quote(cell)}. Write [] or [["system", "..."]].') from None
    return turns


def _with_kinds(text: str, spans: list[Span], cell: str, where: str) -> list[Span]:
    """Give each span the next kind that the cell lists for its text. A mark that the user has added has none."""
    kinds_by_answer: dict[str, list[str]] = {}
    try:
        for answer, kind in json.loads(cell or "[]"):
            kinds_by_answer.setdefault(str(answer), []).append(str(kind))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f'{where}: kinds is {quote(cell)}. Write [["Leeds", "town"]], or leave it empty.') from None
    with_kinds = []
    for span in spans:
        kinds = kinds_by_answer.get(text[span.start : span.end])
        with_kinds.append(span._replace(kind=kinds.pop(0)) if kinds else span)
    return with_kinds

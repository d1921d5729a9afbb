"""Read the table that `facts --out` writes. It says where each fact lies, so nothing in it is guessed."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from stagewise._data.corpus import REWORDED, TRAINED, UNSEEN, Location, Text, Untrained, too_few_facts_note
from stagewise._data.fact_table.cells import read_marked_cell, read_text_cell
from stagewise._data.finding.locating import whole_if_empty, whole_reply
from stagewise._data.finding.span_facts import LocatedFacts, facts_at
from stagewise._data.finding.spans import Span
from stagewise._data.formats.cell_texts import is_empty, read_earlier_turns
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.records import Header, NumberedRecord
from stagewise._data.formats.rows import Row, is_held_out
from stagewise._errors import InputError
from stagewise._phrasing import quote, quote_first_few

# Only such a table has this column. It says whether an answer with no mark is one `WHOLE` fact, or holds none.
IF_UNMARKED = "if_unmarked"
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
    IF_UNMARKED,
)
# What the `split` column says for each group.
SPLITS = {TRAINED: "train", UNSEEN: "test", REWORDED: "reworded"}


class MarkedTable(NamedTuple):
    """The contents of a table that `facts --out` wrote.

    Attributes:
        rows: The replies and passages.
        spans: For each row, the spans of the facts in its `text`, or None if its whole text is the fact.
        rewordings: The rewordings that have a reply of their own.
        template: The text around each prompt, if the table gives one.
        too_few: Whether the table says that its source held too few facts to judge by.
        notes: What the user is told about the reading.
    """

    rows: list[Row]
    spans: list[list[Span] | None]
    rewordings: list[Untrained]
    template: str | None
    too_few: bool
    notes: list[str]


def is_marked_table(record: Any) -> bool:
    """Tell from its first record whether a table is one that `facts --out` wrote."""
    return isinstance(record, Mapping) and any(str(name).strip().casefold() == IF_UNMARKED for name in record)


def table_columns(columns: Columns) -> Columns:
    """Return the finder of this table's columns, which keeps any names that the user chose."""
    names = {name: (name,) for name in COLUMNS}
    return Columns(columns.source, columns.chosen, names, required=("split", IF_UNMARKED))


def read_marked_table(records: Iterable[NumberedRecord], columns: Columns) -> MarkedTable:
    """Read the numbered records of such a table, with the `columns` that `table_columns` gives."""
    rows = []
    spans_by_row: list[list[Span] | None] = []
    rewordings = []
    templates = set()
    too_few = False
    number_by_source_row: dict[str, int] = {}
    roles_by_header: dict[Header, dict[str, str]] = {}
    for table_row, record in records:
        if all(map(is_empty, record.values())):
            continue
        where = f"{columns.source}, row {table_row}"
        header = tuple(record)
        if header not in roles_by_header:
            roles_by_header[header] = columns.resolve(header, table_row)
        cells = _cells_by_role(record, roles_by_header[header])
        # Rows that came from one row of the source share the number of the first of them.
        number = table_row
        if cells["source_row"]:
            number = number_by_source_row.setdefault(cells["source_row"], table_row)

        row, spans = _read_row(number, cells, columns.source, where)
        if cells["split"].casefold() == SPLITS[REWORDED]:
            rewordings.append(Untrained(Text(row.prompt, row.text, row.turns, number), REWORDED))
            continue
        rows.append(row._replace(held_out=is_held_out(cells["split"], where)))
        is_one_whole_fact = _is_whole_if_unmarked(cells[IF_UNMARKED], where) and bool(row.prompt) and not spans
        spans_by_row.append(None if is_one_whole_fact else spans)
        templates.add(read_text_cell(cells["template"]))
        if cells["too_few_facts"].casefold() == "yes":
            too_few = True
    template = _only_template(templates, columns.source)
    return MarkedTable(rows, spans_by_row, rewordings, template, too_few, _unused_column_notes(roles_by_header))


def facts_in_table(rows: list[Row], table: MarkedTable, source: str) -> LocatedFacts:
    """Cut the facts out of a table's rows, to which the reading options have been applied."""
    whole_facts = []
    marked_rows = []
    marked_spans = []
    for row, spans in zip(rows, table.spans, strict=True):
        if spans is None:
            whole_facts.append(whole_reply(row))
        else:
            marked_rows.append(row)
            marked_spans.append(spans)

    located = LocatedFacts(facts=[], without_facts=[], notes=[])
    if marked_rows:
        located = facts_at(marked_rows, marked_spans, "marked with [[ ]]")
    facts = sorted([*located.facts, *whole_facts], key=lambda row: row.number)
    located = whole_if_empty(located._replace(facts=facts), source)
    if table.too_few and not located.too_few:
        located.notes.append(too_few_facts_note(source))
        located.notes.append("Once the facts are marked, delete the table's too_few_facts column to get a verdict.")
        return located._replace(too_few=True)
    return located


def _cells_by_role(record: Mapping[str, Any], roles: Mapping[str, str]) -> dict[str, str]:
    """Return a record's text for each of `COLUMNS`. Those that it lacks are empty."""
    cells = dict.fromkeys(COLUMNS, "")
    for role, column in roles.items():
        cells[role] = _cell_as_text(record[column])
    return cells


def _cell_as_text(cell: Any) -> str:
    if is_empty(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():  # pandas reads a column of numbers with gaps so
        return str(int(cell))
    return str(cell).strip()


def _only_template(templates: set[str], source: str) -> str | None:
    """Return the one template that the rows give, or None if they give none. Refuse several."""
    filled_templates = sorted(templates - {""})
    if len(filled_templates) > 1:
        raise InputError(f"{source} has several templates: {quote_first_few(filled_templates)}. Give all rows one.")
    return filled_templates[0] if filled_templates else None


def _unused_column_notes(roles_by_header: Mapping[Header, Mapping[str, str]]) -> list[str]:
    """Return a note that names the columns with no role, if there are any."""
    unused_columns = []
    for header, roles in roles_by_header.items():
        unused_columns += [column for column in header if column not in roles.values()]
    if not unused_columns:
        return []
    distinct_columns = list(dict.fromkeys(unused_columns))
    return [f"Columns that are not used: {quote_first_few(distinct_columns)}."]


def _read_row(number: int, cells: dict[str, str], source: str, where: str) -> tuple[Row, list[Span]]:
    """Read a reply or a passage, and the spans of its marks."""
    prompt = read_text_cell(cells["prompt"])
    if cells["text"]:
        if prompt or cells["answer"]:
            raise InputError(f"{where} has a text beside a prompt or an answer. Give the text a row of its own.")
    elif not prompt or not cells["answer"]:
        empty_role = "answer" if prompt else "prompt"
        raise InputError(f"{where}: the {empty_role} is empty. Fill it in, or delete the row.")

    text, spans = read_marked_cell(cells["text"] or cells["answer"], where)
    row = Row(
        number=number,
        prompt=prompt,
        kind=read_text_cell(cells["kind"]),
        subject=read_text_cell(cells["subject"]),
        reworded=(read_text_cell(cells["reworded"]),) if cells["reworded"] else (),
        text=text,
        location=None if prompt else _read_location(number, cells, source),
        turns=read_earlier_turns(cells["earlier_turns"], where) if cells["earlier_turns"] else None,
        aliases=_read_aliases(cells["aliases"], where),
    )
    return row, _with_kinds(text, spans, cells["kinds"], where)


def _read_location(number: int, cells: dict[str, str], source: str) -> Location:
    """Read where a passage stands in its document. By default, that is its place in this table."""
    file = read_text_cell(cells["file"]) or source
    line = int(cells["line"]) if cells["line"].isdecimal() else number
    return Location(file, line, read_text_cell(cells["section"]))


def _is_whole_if_unmarked(cell: str, where: str) -> bool:
    if cell.casefold() not in ("", WHOLE, SKIP):
        raise InputError(f"{where}: {IF_UNMARKED} is {quote(cell)}. Write {WHOLE!r} or {SKIP!r}.")
    return cell.casefold() == WHOLE


def _read_aliases(cell: str, where: str) -> tuple[str, ...]:
    try:
        aliases = json.loads(cell or "[]")
    except (ValueError, RecursionError):
        aliases = None
    if not isinstance(aliases, list):
        raise InputError(f'{where}: aliases is {quote(cell)}. Write ["NYC", "New York City"], or leave it empty.')
    return tuple(map(str, aliases))


def _with_kinds(text: str, spans: list[Span], cell: str, where: str) -> list[Span]:
    """Give each span the next kind that the cell lists for its text. A mark that the user has added has none."""
    kinds_by_answer: dict[str, list[str]] = {}
    try:
        for answer, kind in json.loads(cell or "[]"):
            kinds_by_answer.setdefault(str(answer), []).append(str(kind))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f'{where}: kinds is {quote(cell)}. Write [["Leeds", "town"]], or leave it empty.') from None
    spans_with_kinds = []
    for span in spans:
        remaining_kinds = kinds_by_answer.get(text[span.start : span.end])
        if remaining_kinds:
            spans_with_kinds.append(span._replace(kind=remaining_kinds.pop(0)))
        else:
            spans_with_kinds.append(span)
    return spans_with_kinds

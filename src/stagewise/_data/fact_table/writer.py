"""Write a corpus as a table that a user can edit, and that reads back as the same corpus."""

import json
from collections.abc import Sequence
from pathlib import Path

from stagewise._data.corpus import REWORDED, Corpus, Fact, prompt_key_of
from stagewise._data.endings import end_token
from stagewise._data.fact_table.cells import marked_cell, text_cell
from stagewise._data.fact_table.entries import Entry, entries_of
from stagewise._data.fact_table.reader import COLUMNS, IF_UNMARKED, SKIP, SPLITS, WHOLE
from stagewise._data.finding.locating import are_sentences, whole_reply
from stagewise._data.finding.span_facts import lines_before
from stagewise._data.formats.cell_texts import cell_texts
from stagewise._data.formats.rows import Row
from stagewise._data.formats.spreadsheet import write_table

_PLAIN_COLUMNS = ("prompt", "answer", "kind", "subject", "reworded", "split")
_PASSAGE_COLUMNS = ("text", "split", "file", "line", "section")


def write_fact_table(data: Corpus, path: Path) -> None:
    """Write a row for each reply or passage, and repeat it for each further rewording of its prompt.

    Bare answers go into an ordinary table of six columns. All else needs the columns that `reader.py` knows.
    """
    entries = entries_of(data)
    if _fits_plain_columns(data, entries):
        rows = [row for entry in entries for row in _plain_rows(entry)]
        write_table(path, _PLAIN_COLUMNS, rows)
        return
    records = _marked_records(data, entries)
    header = _marked_header(entries, records)
    rows = [[record.get(column, "") for column in header] for record in records]
    write_table(path, header, rows)


def _fits_plain_columns(data: Corpus, entries: Sequence[Entry]) -> bool:
    """Tell whether these are bare answers, which the reader of any table takes just as they are."""
    if data.join is not None or data.too_few_facts or not all(map(_is_bare_answer, entries)):
        return False
    rows = []
    for entry in entries:
        for _ in _reworded_cells(entry):
            rows.append(Row(number=0, prompt=entry.text.prompt, answers=(entry.text.reply,)))
    answers = [row.answers[0] for row in rows]
    return not are_sentences(rows) and not end_token(answers)


def _is_bare_answer(entry: Entry) -> bool:
    """Tell whether an entry's whole reply is its fact, and all its texts can stand in cells as they are."""
    if not entry.facts or entry.aliases or "[[" in entry.text.reply:
        return False
    if any(fact.reply for fact in entry.facts.values()):
        return False
    if not _reads_back_unchanged(entry.text.reply, "answer"):
        return False
    prompts = [entry.text.prompt, *entry.rewordings]
    return all(_reads_back_unchanged(prompt, "prompt") for prompt in prompts)


def _reads_back_unchanged(text: str, role: str) -> bool:
    return "\r" not in text and cell_texts(text, role, "the table") == (text,)


def _reworded_cells(entry: Entry) -> list[str]:
    """Return the rewording in each of an entry's rows. An entry with no rewordings still has one row."""
    return entry.rewordings or [""]


def _plain_rows(entry: Entry) -> list[list[str]]:
    """Return the rows of a bare answer, in the order of `_PLAIN_COLUMNS`."""
    (fact,) = entry.facts.values()
    return [
        [entry.text.prompt, entry.text.reply, fact.kind, fact.subject, rewording, SPLITS[entry.group]]
        for rewording in _reworded_cells(entry)
    ]


def _marked_records(data: Corpus, entries: Sequence[Entry]) -> list[dict[str, str]]:
    """Return the cells of each row of a table that marks its facts."""
    scored_whole = _is_scored_whole(data, entries)
    common_cells = {
        "template": _template_cell(data),
        "too_few_facts": "yes" if data.too_few_facts and not scored_whole else "",
    }
    has_shared_rows = _has_shared_rows(entries)
    records = []
    for entry in entries:
        cells = _entry_cells(entry, scored_whole) | common_cells
        if has_shared_rows:
            cells["source_row"] = str(entry.text.row)
        for rewording in _reworded_cells(entry):
            records.append(cells | {"reworded": text_cell(rewording)})
    return records


def _marked_header(entries: Sequence[Entry], records: Sequence[dict[str, str]]) -> list[str]:
    """Return the columns that any record fills, and those that replies or passages always have."""
    needed_columns: set[str] = set()
    for record in records:
        needed_columns.update(column for column, cell in record.items() if cell)
    for entry in entries:
        needed_columns.update(_PASSAGE_COLUMNS if entry.is_passage else _PLAIN_COLUMNS)
    return [column for column in COLUMNS if column in needed_columns]


def _is_scored_whole(data: Corpus, entries: Sequence[Entry]) -> bool:
    """Tell whether each reply is one fact for want of any other, as it will be again if the table has no marks."""
    if not data.too_few_facts:
        return False
    if any(entry.facts for entry in entries if entry.is_passage):
        return False
    replies = [entry for entry in entries if not entry.is_passage and entry.group != REWORDED]
    return bool(replies) and all(map(_has_whole_reply_as_fact, replies))


def _has_whole_reply_as_fact(entry: Entry) -> bool:
    """Tell whether an entry's only fact is the one that `whole_reply` makes of it."""
    row = Row(number=0, prompt=entry.text.prompt, text=entry.text.reply, turns=entry.text.turns)
    whole = whole_reply(row)
    if len(entry.facts) != 1:
        return False
    ((span, fact),) = entry.facts.items()
    return entry.answer_at(span) == whole.answers[0] and fact.reply == whole.reply


def _template_cell(data: Corpus) -> str:
    if data.join is None:
        return ""
    return text_cell(f"{data.prefix}{{prompt}}{data.join}{{answer}}")


def _has_shared_rows(entries: Sequence[Entry]) -> bool:
    """Tell whether any row of the source gave several prompts or passages, which are held out together."""
    source_rows = set()
    parts_of_rows = set()
    for entry in entries:
        prompt_or_passage = entry.text.reply if entry.is_passage else prompt_key_of(entry.text)
        source_rows.add(entry.text.row)
        parts_of_rows.add((entry.text.row, prompt_or_passage))
    return len(parts_of_rows) > len(source_rows)


def _entry_cells(entry: Entry, scored_whole: bool) -> dict[str, str]:
    """Fill the columns that say what an entry holds."""
    spans = sorted(entry.facts)
    facts = [entry.facts[span] for span in spans]
    is_bare_answer = not scored_whole and any(fact.reply is None for fact in facts)
    marked_spans = [] if is_bare_answer or scored_whole else spans
    marked_text = marked_cell(entry.text.reply, marked_spans)

    cells = {"split": SPLITS[entry.group], IF_UNMARKED: WHOLE if is_bare_answer else SKIP}
    if len(facts) == 1:
        cells["kind"] = text_cell(facts[0].kind)
    elif facts:
        answers_with_kinds = [[entry.answer_at(span), entry.facts[span].kind] for span in spans]
        cells["kinds"] = json.dumps(answers_with_kinds, ensure_ascii=False)
    if entry.is_passage:
        cells["text"] = marked_text
        return cells | _location_cells(entry, facts)

    cells["prompt"] = text_cell(entry.text.prompt)
    cells["answer"] = marked_text
    if facts:
        cells["subject"] = text_cell(facts[0].subject)
    if entry.aliases:
        cells["aliases"] = json.dumps(entry.aliases, ensure_ascii=False)
    if entry.text.turns is not None:
        cells["earlier_turns"] = json.dumps(entry.text.turns, ensure_ascii=False)
    return cells


def _location_cells(entry: Entry, facts: Sequence[Fact]) -> dict[str, str]:
    """Fill the columns that say where a passage starts in its document. Only its facts know that."""
    for fact in facts:
        if fact.location and fact.reply and fact.row == entry.text.row:
            first_line = fact.location.line - lines_before(fact.reply)
            return {
                "file": text_cell(fact.location.file),
                "line": str(first_line),
                "section": text_cell(fact.location.section),
            }
    return {}

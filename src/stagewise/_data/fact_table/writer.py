"""Write a corpus as a table that a user can edit, and that reads back as the same corpus."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stagewise._data.corpus import REWORDED, TRAINED, UNSEEN, Corpus, Fact, Location, Text, asked
from stagewise._data.endings import end_token
from stagewise._data.fact_table.cells import marked_cell, text_cell
from stagewise._data.fact_table.reader import COLUMNS, SKIP, SPLITS, WHOLE
from stagewise._data.finding.locating import are_sentences, whole_reply
from stagewise._data.finding.span_facts import lines_before
from stagewise._data.finding.spans import Span
from stagewise._data.formats.rows import Row, cell_texts
from stagewise._data.formats.spreadsheet import write_table
from stagewise._data.turns import said_alike

_PLAIN_COLUMNS = ("prompt", "answer", "kind", "subject", "reworded", "split")
_PASSAGE_COLUMNS = ("text", "split", "file", "line", "section")


@dataclass
class _Line:
    """A whole reply or passage, with the facts in it by their spans, and the other wordings of its prompt."""

    text: Text
    group: str
    facts: dict[Span, Fact] = field(default_factory=dict)
    rewordings: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # of its one fact: right answers that are never trained


def write_plain_table(data: Corpus, path: Path) -> None:
    """Write a row for each reply or passage, and repeat it for each further rewording of its prompt.

    Bare answers go into an ordinary table of six columns. All else needs the columns that `table_reader` knows.
    """
    lines = _lines(data)
    if _fits_plain_columns(data, lines):
        write_table(path, _PLAIN_COLUMNS, [row for line in lines for row in _plain_rows(line)])
        return
    scored_whole = _is_scored_whole(data, lines)
    shared_cells = {
        "template": _template(data),
        "too_few_facts": "yes" if data.too_few_facts and not scored_whole else "",
    }
    has_shared_rows = _has_shared_rows(lines)
    records = []
    for line in lines:
        cells = _cells(line, scored_whole) | shared_cells
        if has_shared_rows:
            cells["source_row"] = str(line.text.row)
        records += [cells | {"reworded": text_cell(rewording)} for rewording in line.rewordings or [""]]
    used = {name for record in records for name, cell in record.items() if cell}
    for line in lines:
        used.update(_PLAIN_COLUMNS if line.text.prompt else _PASSAGE_COLUMNS)
    header = [name for name in COLUMNS if name in used]
    write_table(path, header, [[record.get(name, "") for name in header] for record in records])


def _lines(data: Corpus) -> list[_Line]:
    """List every reply and passage in the order of its source, with its facts and rewordings."""
    lines = [_Line(text, TRAINED) for text in data.texts]
    lines += [_Line(text, UNSEEN) for text, group in data.untrained if group == UNSEEN and not text.prompt]
    _place_facts(data, lines)
    _add_rewordings(data, lines)
    lines += [_Line(text, UNSEEN) for text, group in data.untrained if group == UNSEEN and text.prompt]
    for line in lines:
        if line.group == UNSEEN:
            line.rewordings += data.unseen_rewordings.get(asked(line.text), ())
    return sorted(lines, key=lambda line: line.text.row)


def _place_facts(data: Corpus, lines: list[_Line]) -> None:
    """Put each fact into the lines that say it. An answer that none says is an alias, or gets a held-out line."""
    lines_by_prompt = defaultdict(list)
    for line in lines:
        lines_by_prompt[asked(line.text)].append(line)
    passages = [line for line in lines if not line.text.prompt]
    facts = [fact for fact in data.facts if fact.group in (TRAINED, UNSEEN)]
    unsaid_by_fact = [_place_everywhere(fact, lines_by_prompt[asked(fact)], passages) for fact in facts]
    for fact, unsaid in zip(facts, unsaid_by_fact, strict=True):
        candidates = lines_by_prompt[asked(fact)]
        alone_in = [line for line in candidates if line.group == TRAINED and list(line.facts.values()) == [fact]]
        if fact.prompt and alone_in:
            alone_in[0].aliases = unsaid
            continue
        placed = {_place(fact, line).casefold() for line in candidates if line.group == UNSEEN}
        for answer, reply in zip(fact.answers, fact.whole_replies, strict=True):
            if answer in unsaid and answer.casefold() not in placed:
                line = _Line(Text(fact.prompt, reply, fact.turns, fact.row), UNSEEN)
                placed.add(_place(fact, line).casefold())
                lines.append(line)
                candidates.append(line)


def _place_everywhere(fact: Fact, candidates: list[_Line], passages: list[_Line]) -> list[str]:
    """Mark a fact in those of its prompt's lines that say it, and list the answers that none of them says."""
    if not fact.prompt and len(fact.answers) > 1:  # passages that open alike share a fact
        candidates = [*candidates, *passages]
    placed = {_place(fact, line).casefold() for line in candidates if fact.group in (TRAINED, line.group)}
    return [answer for answer in fact.answers if answer.casefold() not in placed]


def _place(fact: Fact, line: _Line) -> str:
    """Mark the fact in this line if the line says it, and give the answer that it says."""
    reply = line.text.reply
    lead = fact.reply.lead if fact.reply else ""
    answers = [answer for answer, whole in zip(fact.answers, fact.whole_replies, strict=True) if whole == reply]
    if not answers and fact.reply and reply.startswith(lead):
        # Replies that open alike share a fact, and may go on differently after it.
        answers = [answer for answer in fact.answers if reply.startswith(answer, len(lead))]
    if not answers:
        return ""
    answer = max(answers, key=len)
    span = Span(len(lead), len(lead) + len(answer), "")
    if any(span.start < other.end and other.start < span.end for other in line.facts if other != span):
        return ""
    line.facts[span] = fact
    return answer


def _add_rewordings(data: Corpus, lines: list[_Line]) -> None:
    """Put each rewording on the line of its original. One with a reply of its own gets a line of its own."""
    prompts_by_place = defaultdict(list)
    for fact in data.group(REWORDED):
        prompts_by_place[fact.place].append(fact.prompt)
    for line in lines:
        if line.facts:
            line.rewordings += prompts_by_place.pop(line.facts[max(line.facts)].place, [])
    originals = {(line.text.row, line.text.reply, said_alike(line.text.turns)): line for line in reversed(lines)}
    for text, group in data.untrained:
        if group != REWORDED:
            continue
        original = originals.get((text.row, text.reply, said_alike(text.turns)))
        if original and not original.facts:
            original.rewordings.append(text.prompt)
        else:
            lines.append(_Line(text, REWORDED))


def _fits_plain_columns(data: Corpus, lines: Sequence[_Line]) -> bool:
    """Tell whether these are bare answers, which the reader of any table takes just as they are."""
    if data.join is not None or data.too_few_facts or not all(map(_is_bare_answer, lines)):
        return False
    rows = [Row(0, prompt, (answer,), "", "", (), False) for line in lines for prompt, answer, *_ in _plain_rows(line)]
    return not are_sentences(rows) and not end_token([row.answers[0] for row in rows])


def _is_bare_answer(line: _Line) -> bool:
    if not line.facts or line.aliases or "[[" in line.text.reply:
        return False
    if any(fact.reply for fact in line.facts.values()):
        return False
    cells = [("answer", line.text.reply), *(("prompt", prompt) for prompt in (line.text.prompt, *line.rewordings))]
    return all("\r" not in cell and cell_texts(cell, role, "the table") == (cell,) for role, cell in cells)


def _plain_rows(line: _Line) -> list[list[str]]:
    (fact,) = line.facts.values()
    return [
        [line.text.prompt, line.text.reply, fact.kind, fact.subject, rewording, SPLITS[line.group]]
        for rewording in line.rewordings or [""]
    ]


def _is_scored_whole(data: Corpus, lines: Sequence[_Line]) -> bool:
    """Tell whether each reply is one fact for want of any other, as it will be again if the table has no marks."""
    replies = [line for line in lines if line.text.prompt and line.group != REWORDED]
    if not data.too_few_facts or not replies or any(line.facts for line in lines if not line.text.prompt):
        return False
    for line in replies:
        whole = whole_reply(Row(0, line.text.prompt, (), "", "", (), False, line.text.reply, line.text.turns))
        said = [(line.text.reply[span.start : span.end], fact.reply) for span, fact in line.facts.items()]
        if said != [(whole.answers[0], whole.reply)]:
            return False
    return True


def _template(data: Corpus) -> str:
    if data.join is None:
        return ""
    return text_cell(f"{data.prefix}{{prompt}}{data.join}{{answer}}")


def _has_shared_rows(lines: Sequence[_Line]) -> bool:
    """Tell whether any row of the source gave several prompts or passages, which are held out together."""
    parts = {(line.text.row, asked(line.text) if line.text.prompt else line.text.reply) for line in lines}
    return len(parts) > len({line.text.row for line in lines})


def _cells(line: _Line, scored_whole: bool) -> dict[str, str]:
    """Fill the columns that say what a line holds."""
    spans = sorted(line.facts)
    facts = [line.facts[span] for span in spans]
    is_bare = any(fact.reply is None for fact in facts) and not scored_whole
    marked = marked_cell(line.text.reply, [] if is_bare or scored_whole else spans)
    cells = {"split": SPLITS[line.group], "if_unmarked": WHOLE if is_bare else SKIP}
    if len(facts) == 1:
        cells["kind"] = text_cell(facts[0].kind)
    elif facts:
        kinds = [[line.text.reply[span.start : span.end], line.facts[span].kind] for span in spans]
        cells["kinds"] = json.dumps(kinds, ensure_ascii=False)
    if not line.text.prompt:
        return cells | {"text": marked} | _place_cells(line, facts)
    if facts:
        cells["subject"] = text_cell(facts[0].subject)
    if line.aliases:
        cells["aliases"] = json.dumps(line.aliases, ensure_ascii=False)
    if line.text.turns is not None:
        cells["earlier_turns"] = json.dumps(line.text.turns, ensure_ascii=False)
    return cells | {"prompt": text_cell(line.text.prompt), "answer": marked}


def _place_cells(line: _Line, facts: Sequence[Fact]) -> dict[str, str]:
    """Say where a passage starts in its document. Only its facts know that."""
    for fact in facts:
        if fact.location and fact.reply and fact.row == line.text.row:
            start = fact.location.line - lines_before(fact.reply)
            cells = (text_cell(fact.location.file), str(start), text_cell(fact.location.section))
            return dict(zip(Location._fields, cells, strict=True))
    return {}

"""From a file or a list of records to a `Corpus`."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from stagewise._data.assembly.assemble import assemble
from stagewise._data.assembly.stop_words import without_end_tokens, without_stop_word
from stagewise._data.corpus import QUESTIONS, Corpus, Text, Untrained, template_parts
from stagewise._data.datasets.bear import METADATA, is_bear, read_bear
from stagewise._data.datasets.builtin import BUILTIN, builtin_records
from stagewise._data.datasets.named import locate
from stagewise._data.fact_table.reader import (
    MarkedTable,
    facts_in_table,
    is_marked_table,
    read_marked_table,
    table_columns,
)
from stagewise._data.finding.locating import facts_in_replies
from stagewise._data.formats.chats import template_input
from stagewise._data.formats.columns import Columns, ColumnToChoose, plain_name
from stagewise._data.formats.documents import MARKDOWN, documents_at, passages, read_documents, require_readable
from stagewise._data.formats.files import ending
from stagewise._data.formats.frames import records_of
from stagewise._data.formats.layouts import plain_records
from stagewise._data.formats.records import Table
from stagewise._data.formats.rows import Row, read_rows
from stagewise._data.formats.tables import Source, read_records, within_limit
from stagewise._data.turns import extras, with_extras
from stagewise._errors import InputError, require_one_of
from stagewise._phrasing import count, some


class _Rows(NamedTuple):
    """A source's rows, notes on how they were read, and the running headers and footers of its pages."""

    rows: list[Row]
    notes: list[str]
    running_lines: frozenset[str] = frozenset()
    table: MarkedTable | None = None  # if `facts --out` wrote the source


@contextmanager
def _no_collecting() -> Iterator[None]:
    """Reading makes millions of small objects and no cycles. Looking for cycles would take a third of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_no_collecting()
def read_facts(
    source: Source = BUILTIN,
    *,
    columns: Mapping[str, str] | None = None,
    answers: str = "auto",
    join: str | None = None,
    chat: bool | None = None,
    encoding: str = "utf-8",
    template: int | None = None,
    prompt_template: str | None = None,
    context: bool = True,
    questions: Source | None = None,
    chat_template_kwargs: Mapping[str, Any] | str | None = None,
    marks: bool | None = None,
) -> Corpus:
    """Read facts from a table, from documents, from a name such as `"builtin"`, or from records.

    A record is a row such as `{"prompt": ..., "answer": ...}` or `{"text": ...}`.
    A pandas or Polars frame, a Dataset and a DatasetDict count as records.

    Args:
        columns: The column for any of the roles prompt, answer, kind, subject, reworded and split.
        answers: What is well-formed: a kind's `"listed"` answers, any text of their `"shape"`, or `"auto"`.
        join: The text between prompt and answer. By default a space, or nothing after a line break.
        chat: Whether rows go through the model's chat template. By default, those in a chat's layout do.
        encoding: The file's text encoding.
        template: Which of a BEAR relation's templates to use, counting from 0.
        prompt_template: The text that is trained around each row, as in `"Q: {prompt}\\nA: {answer}"`.
        context: Whether a `context` column is shown before the prompt.
        questions: A table of questions and answers that are probed, and never trained.
        chat_template_kwargs: Arguments for the chat template, such as `enable_thinking`. A row's own come first.
        marks: Whether `[[ ]]` mark the facts, or belong to the text. By default they are marks if a third of the
            rows have them outside code, and never in Markdown.
    """
    if questions is not None:
        own: dict[str, Any] = {
            "answers": answers,
            "join": join,
            "encoding": encoding,
            "prompt_template": prompt_template,
            "chat_template_kwargs": chat_template_kwargs,
        }
        data = read_facts(source, columns=columns, chat=chat, template=template, context=context, marks=marks, **own)
        # No form of question was trained on documents, so they are asked as a person would ask the model.
        plain = join is not None or prompt_template is not None or any(t.prompt and t.turns is None for t in data.texts)
        try:
            asked = read_facts(questions, chat=not plain if chat is None else chat, context=False, **own)
        except ColumnToChoose as error:  # the options that choose columns are for the main data
            raise InputError(f"--questions {error.problem} {error.remedy_in_file}") from None
        return _with_questions(data, asked)
    require_one_of("--answers", answers, ("auto", "listed", "shape"))
    prefix = ""
    if prompt_template is not None:
        if join is not None or chat:
            raise InputError("--prompt-template gives the whole text around a prompt. Drop --join and --chat.")
        (prefix, join), chat = template_parts(prompt_template), False
    path = locate(source) if isinstance(source, str | os.PathLike) and source != BUILTIN else None
    if path and is_bear(path):
        if columns or join is not None or chat:
            raise InputError(
                f"{source} is in BEAR's layout, whose templates are its prompts. Drop the reading options."
            )
        return read_bear(path, str(source), template or 0, answers)
    if template is not None:
        raise InputError(f"--template is for BEAR, whose relation files lie beside {METADATA}. Drop it.")
    finder = Columns(str(source) if isinstance(source, str | os.PathLike) else "records", columns or {})
    read = _read_rows(path or source, finder, encoding, context)
    rows = [row for row in read.rows if row.prompt or row.text]
    if not rows:
        raise InputError(
            f"{finder.source} holds no facts. It needs rows with a prompt and an answer, or chats with a reply."
        )
    notes = list(read.notes)
    if len(rows) < len(read.rows):
        notes.append(f"Chats with no reply in plain text, which are left out: {len(read.rows) - len(rows):,}.")
    if read.table is None:
        rows, join = _with_raw_prompts(rows, join)
    elif join is None and read.table.template:
        prefix, join = template_parts(read.table.template)
    rows = _as_chats(rows, chat, chat_template_kwargs)

    # Markdown notes link to each other with the brackets that mark a fact elsewhere.
    if marks is None and path and (path.is_dir() or ending(path) in MARKDOWN):
        marks = False
        if any("[[" in row.text for row in rows):
            notes.append("The [[ ]] in these documents are read as links. If they mark the facts, add --marks.")
    if read.table is None:
        located = facts_in_replies(rows, finder.source, marks, read.running_lines)
    else:
        located = facts_in_table(rows, read.table, finder.source)
    data = assemble(located, finder.source, answers, kinds_given=any(row.kind for row in rows))
    untrained = (*data.untrained, *read.table.rewordings) if read.table else data.untrained
    return replace(data, join=join, prefix=prefix, notes=(*notes, *data.notes), untrained=untrained)


def _with_raw_prompts(rows: list[Row], join: str | None) -> tuple[list[Row], str | None]:
    """Choose the join for raw text, whose prompts end just where their replies start, and trim them to suit it."""
    raw = [row for row in rows if row.prompt and row.text and row.turns is None and not row.answers]
    if not raw:
        return rows, join
    if join is None and any(not row.prompt[-1].isspace() for row in raw):
        return rows, ""
    return [row if row.prompt.endswith("\n ") else row._replace(prompt=row.prompt.rstrip(" ")) for row in rows], join


def _as_chats(rows: list[Row], chat: bool | None, template_arguments: Mapping[str, Any] | str | None) -> list[Row]:
    """Apply --chat-template-kwargs, and --chat, which overrides each row's layout."""
    if template_arguments:
        arguments = template_input(template_arguments, Mapping, "--chat-template-kwargs")
        if arguments:
            rows = _with_arguments(rows, arguments, chat)
    if chat is None:
        return rows
    return [row._replace(turns=(row.turns or ()) if chat and row.prompt else None) for row in rows]


def _with_arguments(rows: list[Row], arguments: Mapping[str, Any], chat: bool | None) -> list[Row]:
    if not (chat or (chat is None and any(row.turns is not None for row in rows))) and any(row.prompt for row in rows):
        raise InputError("--chat-template-kwargs is for chats, and these rows are none. Add --chat, or drop it.")
    return [
        row._replace(
            turns=with_extras(row.turns or (), arguments={**arguments, **extras(row.turns or ()).get("arguments", {})})
        )
        if row.prompt and (chat or row.turns is not None)
        else row
        for row in rows
    ]


def _read_rows(source: Path | Source, finder: Columns, encoding: str, context: bool) -> _Rows:
    """Read the rows of a table, or the passages of documents."""
    if isinstance(source, Path):
        _refuse_proteins(source, finder.source)
        files, notes = documents_at(source, finder, encoding)
        if files:
            documents = read_documents(source, files, encoding)
            return _Rows(documents.passages, notes + documents.notes, documents.running_lines)
        table = read_records(source, finder, encoding)
    else:
        records: Any = builtin_records() if isinstance(source, str) else records_of(source)
        table = Table(within_limit(finder.source, enumerate(records, start=1)))
    if table.records and is_marked_table(table.records[0][1]):
        columns = table_columns(finder)
        if isinstance(source, Path):  # the first reading checked only the usual columns
            table = read_records(source, columns, encoding)
        marked = read_marked_table(table, columns)
        return _Rows(marked.rows, table.notes + marked.notes, table=marked)
    return _table_rows(plain_records(table, finder), finder, context)


def _table_rows(table: Table, finder: Columns, context: bool) -> _Rows:
    """Read the rows of a user's own table, and say how its columns were understood."""
    used: dict[str, str] = {}
    unused: dict[str, None] = {}
    rows = without_end_tokens(read_rows(table, finder, used, unused, context))
    notes = table.notes
    if plain_name(used.get("answer", "")) == "completion":
        rows = without_stop_word(rows, notes)
    if "text" in used:
        require_readable(finder.source, sum(len(row.text) for row in rows if row.location))
        rows = rows if "line" in used else list(passages(rows))  # rows that know their line are passages already
    if renamed := [f"{role} from {name!r}" for role, name in used.items() if name.casefold() != role]:
        notes.append(f"Read {', '.join(renamed)}.")
    if unused:
        notes.append(f"Columns that are not used: {some(list(unused))}.")
    if "context" in used:
        notes.append("Each context is shown before its prompt. --no-context asks without it.")
    if "written_by" in used:
        writers = {str(record.get(used["written_by"]) or "") for _, record in table} - {""}
        if writers:
            notes.append(f"Rows of {finder.source} say that they were written by {some(sorted(writers))}.")
    return _Rows(rows, notes)


def _with_questions(data: Corpus, questions: Corpus) -> Corpus:
    """Their kinds and ids are kept apart from those of the trained facts."""
    if not questions.facts or not all(fact.prompt for fact in questions.facts):
        raise InputError(
            f"--questions {questions.source} holds none. Give a table with a question and an answer column."
        )
    first = max((fact.id for fact in data.facts), default=0) + 1
    facts = tuple(replace(f, id=first + f.id, kind=f"questions: {f.kind}", group=QUESTIONS) for f in questions.facts)
    kinds = data.kinds | {f"questions: {name}": kind for name, kind in questions.kinds.items()}
    notes = [f"{count(len(facts), 'fact')} in {questions.source} are probed as questions, and never trained."]
    for note in questions.notes:
        if " written by " in note or questions.too_few_facts:
            notes.append(note)
        elif " left out" in note:
            notes.append(f"In {questions.source}: {note}")
    trained = "\n".join(text.reply for text in data.texts).casefold()
    if absent := [fact for fact in facts if not any(answer.casefold() in trained for answer in fact.answers)]:
        notes.append(
            f"Questions whose answer is nowhere in the trained text: {len(absent):,}, first in row {absent[0].row}."
        )
    without_facts = tuple(
        Untrained(Text(question.prompt, answer, question.turns, question.row), QUESTIONS)
        for question in questions.questions
        if not question.items
        for answer in question.answers
    )
    return replace(
        data,
        facts=data.facts + facts,
        kinds=kinds,
        notes=(*data.notes, *notes),
        untrained=data.untrained + without_facts,
    )


def _refuse_proteins(path: Path, source: str) -> None:
    if path.suffix.lower() == ".fasta" or any(path.glob("*.fasta")):
        raise InputError(f"{source} holds proteins. Use: stagewise reproduce proteins --data {source}")

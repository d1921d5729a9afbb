"""From a file or a list of records to a `Corpus`."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from stagewise._data.assembly.assemble import assemble
from stagewise._data.corpus import Corpus, template_parts
from stagewise._data.datasets.bear import METADATA, is_bear, read_bear
from stagewise._data.datasets.builtin import BUILTIN
from stagewise._data.datasets.named import locate
from stagewise._data.fact_table.reader import facts_in_table
from stagewise._data.finding.locating import facts_in_replies
from stagewise._data.formats.chats import parse_template_input
from stagewise._data.formats.columns import Columns, ColumnToChoose
from stagewise._data.formats.documents import MARKDOWN
from stagewise._data.formats.files import file_suffix
from stagewise._data.formats.rows import Row
from stagewise._data.formats.tables import Source
from stagewise._data.notes import LeftOutNote
from stagewise._data.options import ReadFactsOptions
from stagewise._data.probe_questions import with_questions
from stagewise._data.source_rows import SourceRows, read_source_rows, source_name
from stagewise._data.turns import extras, with_extras
from stagewise._errors import InputError
from stagewise._options.keywords import takes_fields_of


class _PromptFormat(NamedTuple):
    """The text that goes before each prompt and after it, and whether rows are chats. None leaves it to the rows."""

    prefix: str
    join: str | None
    chat: bool | None


@takes_fields_of(ReadFactsOptions)
def read_facts(options: ReadFactsOptions) -> Corpus:
    """Read facts from a table, from documents, from a name such as `"builtin"`, or from records.

    A record is a row such as `{"prompt": ..., "answer": ...}` or `{"text": ...}`.
    A pandas or Polars frame, a Dataset and a DatasetDict count as records.
    """
    if options.prompt_template is not None and (options.join is not None or options.chat):
        raise InputError("--prompt-template gives the whole text around a prompt. Drop --join and --chat.")
    with _garbage_collection_paused():
        corpus = _read_source(options.source, options)
        if options.questions is None:
            return corpus
        questions = _read_questions(options.questions, corpus, options)
        return with_questions(corpus, questions)


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Turn off the search for reference cycles, which would take a third of the time of reading.

    Reading makes millions of small objects and no cycles.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_questions(source: Source, trained: Corpus, options: ReadFactsOptions) -> Corpus:
    """Read the table of --questions, so that they are asked in the form in which `trained` has its prompts."""
    chat = options.chat
    if chat is None:
        # No form of question was trained on documents, so they are asked as a person would ask the model.
        format_is_given = options.join is not None or options.prompt_template is not None
        has_plain_prompts = any(text.prompt and text.turns is None for text in trained.texts)
        chat = not (format_is_given or has_plain_prompts)
    question_options = options.changed(chat=chat, context=False, columns=None, template=None, marks=None)
    try:
        return _read_source(source, question_options)
    except ColumnToChoose as error:  # the options that choose columns are for the main data
        raise InputError(f"--questions {error.problem} {error.remedy_in_file}") from None


def _read_source(source: Source, options: ReadFactsOptions) -> Corpus:
    """Read one source, in BEAR's layout or as rows."""
    prompt_format = _prompt_format(options)
    path = None
    if isinstance(source, str | os.PathLike) and source != BUILTIN:
        path = locate(source)

    if path is not None and is_bear(path):
        if options.columns or prompt_format.join is not None or prompt_format.chat:
            raise InputError(
                f"{source} is in BEAR's layout, whose templates are its prompts. Drop the reading options."
            )
        return read_bear(path, str(source), options.template or 0, options.answers)
    if options.template is not None:
        raise InputError(f"--template is for BEAR, whose relation files lie beside {METADATA}. Drop it.")

    columns = Columns(source_name(source), options.columns or {})
    source_rows = read_source_rows(path or source, columns, options.encoding, options.context)
    source_rows = _without_empty_rows(source_rows, columns.source)
    source_rows, prompt_format = _formatted(source_rows, prompt_format, options.chat_template_kwargs)
    corpus = _corpus_of(source_rows, columns.source, path, options)
    return replace(corpus, join=prompt_format.join, prefix=prompt_format.prefix)


def _prompt_format(options: ReadFactsOptions) -> _PromptFormat:
    """Return the format that the options ask for."""
    if options.prompt_template is None:
        return _PromptFormat(prefix="", join=options.join, chat=options.chat)
    prefix, join = template_parts(options.prompt_template)
    return _PromptFormat(prefix, join, chat=False)


def _without_empty_rows(source_rows: SourceRows, source: str) -> SourceRows:
    """Leave out the rows that have neither a prompt nor a text, and note how many there were."""
    rows = [row for row in source_rows.rows if row.prompt or row.text]
    if not rows:
        raise InputError(f"{source} holds no facts. It needs rows with a prompt and an answer, or chats with a reply.")
    notes = list(source_rows.notes)
    left_out = len(source_rows.rows) - len(rows)
    if left_out:
        notes.append(LeftOutNote(f"Chats with no reply in plain text, which are left out: {left_out:,}."))
    return source_rows._replace(rows=rows, notes=notes)


def _formatted(
    source_rows: SourceRows, prompt_format: _PromptFormat, chat_template_kwargs: Mapping[str, Any] | str | None
) -> tuple[SourceRows, _PromptFormat]:
    """Return the rows in this format, and the format with the join that the source implies if none was given."""
    rows = source_rows.rows
    prefix, join, chat = prompt_format
    if source_rows.marked_table is None:
        rows, join = _with_raw_prompts(rows, join)
    elif join is None and source_rows.marked_table.template:
        prefix, join = template_parts(source_rows.marked_table.template)

    if chat_template_kwargs:
        arguments = parse_template_input(chat_template_kwargs, Mapping, "--chat-template-kwargs")
        if arguments:
            rows = _with_template_arguments(rows, arguments, chat)
    if chat is not None:
        rows = [_with_layout(row, chat) for row in rows]
    return source_rows._replace(rows=rows), _PromptFormat(prefix, join, chat)


def _with_raw_prompts(rows: list[Row], join: str | None) -> tuple[list[Row], str | None]:
    """Choose the join for raw text, whose prompts end just where their replies start, and trim them to suit it."""
    raw_rows = [row for row in rows if row.prompt and row.text and row.turns is None and not row.answers]
    if not raw_rows:
        return rows, join
    if join is None and any(not row.prompt[-1].isspace() for row in raw_rows):
        return rows, ""
    return [_without_trailing_spaces(row) for row in rows], join


def _without_trailing_spaces(row: Row) -> Row:
    """Trim the spaces at the end of the row's prompt, except for a single one that starts a new line."""
    if row.prompt.endswith("\n "):
        return row
    return row._replace(prompt=row.prompt.rstrip(" "))


def _with_template_arguments(rows: list[Row], arguments: Mapping[str, Any], chat: bool | None) -> list[Row]:
    """Add --chat-template-kwargs to each row that is a chat. A row's own arguments come first."""
    has_chats = chat
    if chat is None:
        has_chats = any(row.turns is not None for row in rows)
    if not has_chats and any(row.prompt for row in rows):
        raise InputError("--chat-template-kwargs is for chats, and these rows are none. Add --chat, or drop it.")

    new_rows = []
    for row in rows:
        if row.prompt and (chat or row.turns is not None):
            turns = row.turns or ()
            row_arguments = extras(turns).get("arguments", {})
            turns = with_extras(turns, arguments={**arguments, **row_arguments})
            new_rows.append(row._replace(turns=turns))
        else:
            new_rows.append(row)
    return new_rows


def _with_layout(row: Row, chat: bool) -> Row:
    """Make the row a chat or plain text, whatever its own layout is. A passage is never a chat."""
    if chat and row.prompt:
        return row._replace(turns=row.turns or ())
    return row._replace(turns=None)


def _corpus_of(source_rows: SourceRows, source: str, path: Path | None, options: ReadFactsOptions) -> Corpus:
    """Find the facts in the rows, and assemble them into a corpus."""
    rows = source_rows.rows
    notes = list(source_rows.notes)

    # Markdown notes link to each other with the brackets that mark a fact elsewhere.
    marks = options.marks
    may_be_markdown = path is not None and (path.is_dir() or file_suffix(path) in MARKDOWN)
    if marks is None and may_be_markdown:
        marks = False
        if any("[[" in row.text for row in rows):
            notes.append("The [[ ]] in these documents are read as links. If they mark the facts, add --marks.")

    marked_table = source_rows.marked_table
    if marked_table is None:
        located = facts_in_replies(rows, source, marks, source_rows.running_lines)
        rewordings = []
    else:
        located = facts_in_table(rows, marked_table, source)
        rewordings = marked_table.rewordings
    corpus = assemble(located, source, options.answers, kinds_given=any(row.kind for row in rows))
    return replace(corpus, notes=(*notes, *corpus.notes), untrained=(*corpus.untrained, *rewordings))

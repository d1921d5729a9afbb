"""From a file or a list of records to a `Corpus`."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from stagewise._data.bear import METADATA, is_bear, read_bear
from stagewise._data.builtin import BUILTIN, builtin_records
from stagewise._data.chats import template_input
from stagewise._data.columns import Columns
from stagewise._data.corpus import QUESTIONS, TRAINED, UNSEEN, Corpus, Fact, Text, Untrained, asked, template_parts
from stagewise._data.documents import MARKDOWN, documents_at, passages, read_documents, require_readable
from stagewise._data.files import ending
from stagewise._data.frames import records_of
from stagewise._data.giveaways import with_options
from stagewise._data.kinds import describe_kinds, in_every_case, infer_kinds
from stagewise._data.layouts import plain_records
from stagewise._data.named import locate
from stagewise._data.repeats import checked, merge, rewordings
from stagewise._data.rows import Row, read_rows
from stagewise._data.sentences import Found, facts_in_replies
from stagewise._data.tables import Source, read_records, within_limit
from stagewise._data.turns import extras, with_extras
from stagewise._data.untrained import untrained_wordings
from stagewise._data.wordings import fact_ids
from stagewise._errors import InputError, require_one_of
from stagewise._words import count, some


class _Rows(NamedTuple):
    """A source's rows, notes on how they were read, and the running headers and footers of its pages."""

    rows: list[Row]
    notes: list[str]
    running_lines: frozenset[str] = frozenset()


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
    """
    if questions is not None:
        own: dict[str, Any] = {
            "answers": answers,
            "join": join,
            "encoding": encoding,
            "prompt_template": prompt_template,
            "chat_template_kwargs": chat_template_kwargs,
        }
        data = read_facts(source, columns=columns, chat=chat, template=template, context=context, **own)
        # No form of question was trained on documents, so they are asked as a person would ask the model.
        plain = join is not None or prompt_template is not None or any(t.prompt and t.turns is None for t in data.texts)
        return _with_questions(
            data, read_facts(questions, chat=not plain if chat is None else chat, context=False, **own)
        )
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
    read, remarks, running_lines = _read_rows(path or source, finder, encoding, context)
    if not (usable := [row for row in read if row.prompt or row.text]):
        raise InputError(
            f"{finder.source} holds no facts. It needs rows with a prompt and an answer, or chats with a reply."
        )
    # The prompts of raw text end just where their replies start.
    raw = [row for row in usable if row.prompt and row.text and row.turns is None and not row.answers]
    if join is None and any(not row.prompt[-1].isspace() for row in raw):
        join = ""
    elif raw:
        usable = [
            row._replace(prompt=row.prompt if row.prompt.endswith("\n ") else row.prompt.rstrip(" ")) for row in usable
        ]
    # Markdown notes link to each other with the brackets that mark a fact elsewhere.
    links = bool(path and (path.is_dir() or ending(path) in MARKDOWN))
    if links and any("[[" in row.text for row in usable):
        remarks.append(
            "[[ ]] in these documents are taken for links. Mark facts in the table that `facts --out` writes."
        )
    if (
        arguments := template_input(chat_template_kwargs, Mapping, "--chat-template-kwargs")
        if chat_template_kwargs
        else {}
    ):
        usable = _with_arguments(usable, arguments, chat)
    found = facts_in_replies(usable, finder.source, chat, not links, running_lines)
    notes = remarks + found.notes
    if len(usable) < len(read):
        notes.append(f"Chats with no reply in plain text, which are left out: {len(read) - len(usable):,}.")
    rows, merged = merge(found.facts)
    rows, doubts = checked(rows)
    notes += merged + doubts

    written = dict.fromkeys(row.kind for row in rows)
    first = {kind.casefold(): kind for kind in reversed(written)}
    spelled = {kind: first[kind.casefold()] for kind in written}
    facts = [
        Fact(
            fact_id,
            row.prompt,
            row.answers,
            spelled[row.kind],
            row.subject,
            UNSEEN if row.held_out else TRAINED,
            row.number,
            row.reply,
            location=row.location,
        )
        for row, fact_id in zip(rows, fact_ids(rows), strict=True)
    ]
    if unsorted := [i for i, fact in enumerate(facts) if not fact.kind]:
        inferred = infer_kinds([facts[i] for i in unsorted])
        for i, kind in zip(unsorted, inferred, strict=True):
            facts[i] = replace(facts[i], kind=kind)
        notes.append(
            f"Inferred {count(len(set(inferred)), 'kind')} for {count(len(unsorted), 'fact')} that had none. "
            "A 'kind' column overrides this."
        )
    kinds, warnings = describe_kinds(facts, answers)
    facts, giveaways = with_options(in_every_case(facts, kinds), kinds)
    reworded, left_out = rewordings(facts, rows)
    trained = {fact.id for fact in facts if fact.group == TRAINED}
    if leaked := sum(fact.group == UNSEEN and fact.id in trained for fact in facts):
        notes.append(
            f"Held-out rows with the subject and the answer of a trained row, which count as unseen: {leaked:,}."
        )
    notes += left_out + warnings + giveaways
    texts = _texts(found)
    return Corpus(
        source=finder.source,
        texts=texts,
        facts=(*facts, *reworded),
        kinds=kinds,
        join=join,
        notes=tuple(notes),
        too_few_facts=found.too_few,
        prefix=prefix,
        untrained=untrained_wordings(found.without_facts, texts),
    )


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
        records = read_records(source, finder, encoding)
    else:
        given: Any = builtin_records() if isinstance(source, str) else records_of(source)
        records = within_limit(finder.source, enumerate(given, start=1))
    used: dict[str, str] = {}
    unused: dict[str, None] = {}
    notes = []
    rows = list(read_rows(plain_records(records, finder.source, notes), finder, used, unused, context))
    if "text" in used:
        require_readable(finder.source, sum(len(row.text) for row in rows if row.location))
        rows = rows if "line" in used else list(passages(rows))  # `facts --out` has cut its passages already
    if renamed := [f"{role} from {name!r}" for role, name in used.items() if name.casefold() != role]:
        notes.append(f"Read {', '.join(renamed)}.")
    if unused:
        notes.append(f"Columns that are not used: {some(list(unused))}.")
    if "context" in used:
        notes.append("Each context is shown before its prompt. --no-context asks without it.")
    if (
        writers := {str(record.get(used["written_by"]) or "") for _, record in records} - {""}
        if "written_by" in used
        else ()
    ):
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
    notes += [note for note in questions.notes if " written by " in note or questions.too_few_facts]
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


def _texts(found: Found) -> tuple[Text, ...]:
    """Each different reply that is not held out. Those to one prompt lie together."""
    texts = [Text(r.prompt, r.said(a), r.turns, r.number) for r in found.facts if not r.held_out for a in r.answers]
    texts += [Text(r.prompt, r.text, r.turns, r.number) for r in found.without_facts if not r.held_out]
    if len({text.prompt for text in texts}) == len(texts):
        return tuple(texts)
    by_prompt: dict[object, dict[str, Text]] = {}
    for text in texts:
        by_prompt.setdefault(asked(text), {}).setdefault(text.reply, text)
    return tuple(text for own in by_prompt.values() for text in own.values())


def _refuse_proteins(path: Path, source: str) -> None:
    if path.suffix.lower() == ".fasta" or any(path.glob("*.fasta")):
        raise InputError(f"{source} holds proteins. Use: stagewise reproduce proteins --data {source}")

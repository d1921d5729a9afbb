"""From a file or a list of records to a `Corpus`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from stagewise._data.bear import METADATA, is_bear, read_bear
from stagewise._data.builtin import BUILTIN, builtin_records
from stagewise._data.columns import Columns, MissingColumn, holds_replies
from stagewise._data.corpus import TRAINED, UNSEEN, Corpus, Fact, Text, template_parts
from stagewise._data.frames import records_of
from stagewise._data.giveaways import with_options
from stagewise._data.kinds import describe_kinds, in_every_case, infer_kinds
from stagewise._data.named import locate
from stagewise._data.pairs import PairSet, read_pairs
from stagewise._data.repeats import checked, merge, rewordings
from stagewise._data.rows import read_rows
from stagewise._data.sentences import Found, facts_in_replies
from stagewise._data.tables import MAX_ROWS, read_records, within_limit
from stagewise._data.tables import Source as Source
from stagewise._data.wordings import fact_ids
from stagewise._errors import InputError, require_one_of
from stagewise._words import count, some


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
) -> Corpus:
    """Read facts from a file, a name such as `"builtin"`, or records such as `{"prompt": ..., "answer": ...}`.

    A pandas or Polars frame, a Dataset and a DatasetDict count as records.

    Args:
        columns: The column for any of the roles prompt, answer, kind, subject, reworded and split.
        answers: What is well-formed: a kind's `"listed"` answers, any text of their `"shape"`, or `"auto"`.
        join: The text between prompt and answer. By default a space, or nothing after a line break.
        chat: Whether rows go through the model's chat template. By default, those in a chat's layout do.
        encoding: The file's text encoding.
        template: Which of a BEAR relation's templates to use, counting from 0.
        prompt_template: The text that is trained around each row, as in `"Q: {prompt}\\nA: {answer}"`.
    """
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
    if path:
        _refuse_other_sorts(path, str(source))
        finder = Columns(str(source), columns or {})
        records = read_records(path, finder, encoding)
    else:
        finder = Columns(BUILTIN if isinstance(source, str) else "records", columns or {})
        given: Any = builtin_records() if isinstance(source, str) else records_of(source)
        records = within_limit(finder.source, enumerate(given, start=1))

    used: dict[str, str] = {}
    unused: dict[str, None] = {}
    read = list(read_rows(records, finder, used, unused))
    if not (usable := [row for row in read if row.prompt]):
        raise InputError(
            f"{finder.source} holds no facts. It needs rows with a prompt and an answer, or chats with a reply."
        )
    found = facts_in_replies(usable, finder.source, holds_replies(used), chat)
    notes = found.notes
    if len(usable) < len(read):
        notes.append(f"Chats with no reply in plain text, which are left out: {len(read) - len(usable):,}.")
    rows, merged = merge(found.facts)
    rows, doubts = checked(rows)
    notes += merged + doubts
    if unused:
        notes.insert(0, f"Columns that are not used: {some(list(unused))}.")
    if renamed := [f"{role} from {name!r}" for role, name in used.items() if name.casefold() != role]:
        notes.insert(0, f"Read {', '.join(renamed)}.")

    spelled = {row.kind.casefold(): row.kind for row in reversed(rows)}
    facts = [
        Fact(
            fact_id,
            row.prompt,
            row.answers,
            spelled[row.kind.casefold()],
            row.subject,
            UNSEEN if row.held_out else TRAINED,
            row.number,
            row.reply,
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
    return Corpus(finder.source, _texts(found), (*facts, *reworded), kinds, join, tuple(notes), found.too_few, prefix)


def _texts(found: Found) -> tuple[Text, ...]:
    """Each different reply that is not held out. Those to one prompt lie together."""
    replies = [(row, row.said(answer)) for row in found.facts for answer in row.answers]
    by_prompt: dict[object, dict[str, Text]] = {}
    for row, reply in replies + [(row, row.text) for row in found.without_facts]:
        if not row.held_out:
            own = by_prompt.setdefault((row.turns, row.prompt), {})
            own.setdefault(reply, Text(row.prompt, reply, row.turns, row.number))
    return tuple(text for own in by_prompt.values() for text in own.values())


def _refuse_other_sorts(path: Path, source: str) -> None:
    if path.suffix.lower() == ".fasta" or any(path.glob("*.fasta")):
        raise InputError(f"{source} holds proteins. Use: stagewise reproduce proteins --data {source}")
    if any(path.glob("*.jsonl")):
        raise MissingColumn(f"{source} is a folder, and not BEAR's. Give one file of facts.")


def as_facts(data: Source | Corpus | PairSet) -> Corpus:
    found = as_data(data)
    if isinstance(found, PairSet):
        raise InputError(f"{found.source} holds minimal pairs, and this needs facts. `score` and `scan` take pairs.")
    return found


def as_data(data: Source | Corpus | PairSet, **options: Any) -> Corpus | PairSet:
    """Facts, or minimal pairs if the table has their columns instead. The options are `read_facts`'s."""
    if isinstance(data, Corpus | PairSet):
        if options.get("prompt_template") is not None:
            raise InputError("These facts are read already. Give the prompt_template to read_facts.")
        return data
    source = data if isinstance(data, str | os.PathLike) else list(islice(records_of(data), MAX_ROWS + 1))
    try:
        return read_facts(source, **options)
    except MissingColumn as not_facts:
        try:
            return read_pairs(source, options.get("encoding", "utf-8"))
        except MissingColumn as not_pairs:
            raise (not_pairs if not_pairs.near and not not_facts.near else not_facts) from None

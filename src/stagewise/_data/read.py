"""From a file or a list of records to a `FactSet`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import regex

from stagewise._data.builtin import BUILTIN, builtin_records
from stagewise._data.columns import Columns, holds_replies
from stagewise._data.facts import REWORDED, TRAINED, UNSEEN, Fact, FactSet, Reply
from stagewise._data.kinds import describe_kinds, infer_kinds
from stagewise._data.rows import Row, read_rows
from stagewise._data.sentences import facts_in_replies
from stagewise._data.tables import read_records, within_limit
from stagewise._errors import InputError, require_one_of
from stagewise._words import count, some

_CLOZE = regex.compile(r"_{3,}|\[MASK\]|<mask>|\{\}")
Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def read_facts(
    source: Source = BUILTIN,
    *,
    columns: Mapping[str, str] | None = None,
    answers: str = "auto",
    join: str | None = None,
    chat: bool | None = None,
    encoding: str = "utf-8",
) -> FactSet:
    """Read facts from a file, from `"builtin"`, or from records such as `{"prompt": ..., "answer": ...}`.

    Args:
        columns: The column for any of the roles prompt, answer, kind, subject, reworded and split.
        answers: What is well-formed: a kind's `"listed"` answers, any text of their `"shape"`, or `"auto"`.
        join: The text between prompt and answer. By default a space, or nothing after a line break.
        chat: Whether rows go through the model's chat template. By default, those in a chat's layout do.
        encoding: The file's text encoding.
    """
    require_one_of("--answers", answers, ("auto", "listed", "shape"))
    if isinstance(source, str | os.PathLike) and source != BUILTIN:
        finder = Columns(os.fspath(source), columns or {})
        records = read_records(Path(source), finder, encoding)
    else:
        finder = Columns(BUILTIN if isinstance(source, str) else "records", columns or {})
        given: Any = builtin_records() if isinstance(source, str) else source
        records = within_limit(finder.source, enumerate(given, start=1))

    used: dict[str, str] = {}
    unused: dict[str, None] = {}
    read = list(read_rows(records, finder, used, unused))
    if not (usable := [row for row in read if row.prompt]):
        raise InputError(
            f"{finder.source} holds no facts. It needs rows with a prompt and an answer, or chats with a reply."
        )
    rows, notes = facts_in_replies(usable, finder.source, holds_replies(used), chat)
    if len(usable) < len(read):
        notes.append(f"Chats with no reply in plain text, which are left out: {len(read) - len(usable):,}.")
    rows, merged = _merge(rows)
    rows, doubts = _checked(rows)
    notes += merged + doubts
    if unused:
        notes.insert(0, f"Columns that are not used: {some(list(unused))}.")
    if renamed := [f"{role} from {name!r}" for role, name in used.items() if name.casefold() != role]:
        notes.insert(0, f"Read {', '.join(renamed)}.")

    spelled = {row.kind.casefold(): row.kind for row in reversed(rows)}
    facts = [
        Fact(
            row.prompt,
            row.answers,
            spelled[row.kind.casefold()],
            row.subject,
            UNSEEN if row.held_out else TRAINED,
            row.number,
            row.reply,
        )
        for row in rows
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
    reworded, left_out = _rewordings(facts, rows)
    return FactSet(finder.source, (*facts, *reworded), kinds, join, (*notes, *left_out, *warnings))


def as_facts(data: Source | FactSet) -> FactSet:
    return data if isinstance(data, FactSet) else read_facts(data)


def _context(prompt: str, reply: Reply | None) -> object:
    """All that a model sees before the answer."""
    return (prompt, reply.lead, reply.turns) if reply else prompt


def _merge(rows: Iterable[Row]) -> tuple[list[Row], list[str]]:
    """One row for each prompt, with all the answers and rewordings that the file gives it."""
    first: dict[object, Row] = {}
    answers: dict[object, dict[str, None]] = {}
    reworded: dict[object, dict[str, None]] = {}
    repeats = 0
    leaked, mixed = set(), set()
    for row in rows:
        key = _context(row.prompt, row.reply)
        if key not in first:
            first[key] = row
            continue
        old = first[key]
        seen = answers.setdefault(key, dict.fromkeys(old.answers))
        repeats += all(answer in seen for answer in row.answers)
        seen.update(dict.fromkeys(row.answers))
        reworded.setdefault(key, dict.fromkeys(old.reworded)).update(dict.fromkeys(row.reworded))
        if row.held_out != old.held_out:
            leaked.add(key)
        if row.kind and old.kind and row.kind != old.kind:
            mixed.add(key)
        first[key] = old._replace(
            kind=old.kind or row.kind,
            subject=old.subject or row.subject,
            held_out=old.held_out and row.held_out,
        )
    merged = [
        row._replace(
            answers=tuple(answers.get(key) or dict.fromkeys(row.answers)),
            reworded=tuple(reworded.get(key, row.reworded)),
        )
        for key, row in first.items()
    ]
    notes = {
        "Rows that repeat an earlier prompt and answer, which count once": repeats,
        "Prompts with several answers, any of which is correct": sum(len(r.answers) > 1 for r in merged),
        "Prompts that are both trained and held out, which count as trained": len(leaked),
        "Prompts given under several kinds, which keep the first": len(mixed),
    }
    return merged, [f"{note}: {n:,}." for note, n in notes.items() if n]


def _checked(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """The rows less any held-out ones that are trained in other words, and notes on rows that look like mistakes."""
    trained = {prompt for row in rows if not row.held_out for prompt in (row.prompt, *row.reworded)}
    kept = [row for row in rows if not row.held_out or row.reply or trained.isdisjoint((row.prompt, *row.reworded))]
    plain = [row for row in kept if not row.reply]
    odd = {
        "Prompts with a blank, which is not filled in, since the answer follows the prompt": [
            r for r in plain if _CLOZE.search(r.prompt)
        ],
        "Prompts with tabs and line breaks, as when a stray quote joins rows": [
            r for r in plain if "\t" in r.prompt and "\n" in r.prompt
        ],
    }
    notes = [f"{note}: {len(found):,}, first in row {found[0].number}." for note, found in odd.items() if found]
    if len(kept) < len(rows):
        notes.append(
            f"Held-out facts that are trained in another wording, which are left out: {len(rows) - len(kept):,}."
        )
    return kept, notes


def _rewordings(facts: list[Fact], rows: list[Row]) -> tuple[list[Fact], list[str]]:
    """The trained facts in their other wordings. A wording that is itself trained tests nothing."""
    trained = {_context(fact.prompt, fact.reply) for fact in facts if fact.group == TRAINED}
    reworded = [
        replace(fact, prompt=prompt, group=REWORDED)
        for fact, row in zip(facts, rows, strict=True)
        if fact.group == TRAINED
        for prompt in dict.fromkeys(row.reworded)
    ]
    kept = [fact for fact in reworded if _context(fact.prompt, fact.reply) not in trained]
    lost = len(reworded) - len(kept)
    return kept, [f"Rewordings that equal a trained prompt, which are left out: {lost:,}."] if lost else []

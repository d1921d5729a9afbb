"""Rows that repeat, overlap or look like mistakes, and what is said of them."""

import re
from collections.abc import Iterable
from dataclasses import replace

from stagewise._data.corpus import REWORDED, TRAINED, Fact, Reply
from stagewise._data.formats.rows import Row
from stagewise._data.turns import said_alike

_CLOZE = re.compile(r"_{3,}|\[MASK\]|<mask>|\{\}")


def _context(prompt: str, reply: Reply | None) -> object:
    """All that a model sees before the answer."""
    return (prompt, reply.lead, said_alike(reply.turns)) if reply else prompt


def _wording(prompt: str, reply: Reply | None) -> object:
    """Reduce a prompt to what it tests. Letter case, spacing and closing punctuation make no other wording."""
    if not prompt:
        return reply and reply.lead
    bare = " ".join(prompt.casefold().split()).rstrip(" ?.!:？。")
    return bare, said_alike(reply.turns) if reply else None


def merge(rows: Iterable[Row]) -> tuple[list[Row], list[str]]:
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
        if key in answers or len(row.answers) > 1
        else row
        for key, row in first.items()
    ]
    notes = {
        "Rows that repeat an earlier prompt and answer, which count once": repeats,
        "Prompts with several answers, any of which is correct": sum(len(r.answers) > 1 for r in merged),
        "Prompts that are both trained and held out, which count as trained": len(leaked),
        "Prompts given under several kinds, which keep the first": len(mixed),
    }
    return merged, [f"{note}: {n:,}." for note, n in notes.items() if n]


def _wordings(row: Row) -> list[object]:
    return [_wording(prompt, row.reply) for prompt in (row.prompt, *row.reworded)]


def checked(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """The rows less any held-out ones that are trained in other words, and notes on rows that look like mistakes."""
    kept = rows
    if any(row.held_out for row in rows):
        trained = {key for row in rows if not row.held_out for key in _wordings(row)}
        kept = [row for row in rows if not row.held_out or trained.isdisjoint(_wordings(row))]
    with_blank = [row for row in kept if not row.reply and _CLOZE.search(row.prompt)]
    notes = []
    if with_blank:
        notes.append(
            "Prompts with a blank, which is not filled in, since the answer follows the prompt: "
            f"{len(with_blank):,}, first in row {with_blank[0].number}."
        )
    if len(kept) < len(rows):
        notes.append(
            f"Held-out facts that are trained in another wording, which are left out: {len(rows) - len(kept):,}."
        )
    return kept, notes


def rewordings(facts: list[Fact], rows: list[Row]) -> tuple[list[Fact], list[str]]:
    """The trained facts in their other wordings. A wording that is itself trained tests nothing."""
    reworded = [
        replace(fact, prompt=prompt, group=REWORDED)
        for fact, row in zip(facts, rows, strict=True)
        if row.reworded and fact.group == TRAINED
        for prompt in dict.fromkeys(row.reworded)
    ]
    trained = {_wording(f.prompt, f.reply) for f in facts if f.group == TRAINED} if reworded else set()
    kept = [fact for fact in reworded if _wording(fact.prompt, fact.reply) not in trained]
    lost = len(reworded) - len(kept)
    return kept, [f"Rewordings that equal a trained prompt, which are left out: {lost:,}."] if lost else []

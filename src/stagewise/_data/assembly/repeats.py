"""Rows that repeat, overlap or look like mistakes, and what is said of them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from stagewise._data.corpus import REWORDED, TRAINED, Fact, Reply
from stagewise._data.formats.rows import Row
from stagewise._data.notes import LeftOutNote
from stagewise._data.turns import without_followed_mark
from stagewise._text.sentences import bare_wording

_CLOZE = re.compile(r"_{3,}|\[MASK\]|<mask>|\{\}")


def merge_repeats(rows: Iterable[Row]) -> tuple[list[Row], list[str]]:
    """Return one row for each prompt, with all the answers and rewordings that the file gives it, and notes."""
    rows_by_context = defaultdict(list)
    for row in rows:
        rows_by_context[_before_answer(row)].append(row)
    merged = [_merged(group) for group in rows_by_context.values()]

    repeated = [group for group in rows_by_context.values() if len(group) > 1]
    counts_by_note = {
        "Rows that repeat an earlier prompt and answer, which count once": sum(map(_count_repeats, repeated)),
        "Prompts with several answers, any of which is correct": sum(len(row.answers) > 1 for row in merged),
        "Prompts that are both trained and held out, which count as trained": sum(map(_is_in_both_splits, repeated)),
        "Prompts given under several kinds, which keep the first": sum(map(_has_several_kinds, repeated)),
    }
    return merged, [f"{note}: {count:,}." for note, count in counts_by_note.items() if count]


def _before_answer(row: Row) -> Hashable:
    """Return all that a model sees before the row's answer."""
    if row.reply is None:
        return row.prompt
    return row.prompt, row.reply.lead, without_followed_mark(row.reply.turns)


def _merged(rows: list[Row]) -> Row:
    """Make one row of those that share a prompt. It has the first kind and subject, and is trained if any row is."""
    first = rows[0]
    if len(rows) == 1:
        return first if len(first.answers) <= 1 else first._replace(answers=_distinct(first.answers))
    return first._replace(
        answers=_distinct(answer for row in rows for answer in row.answers),
        reworded=_distinct(prompt for row in rows for prompt in row.reworded),
        kind=next((row.kind for row in rows if row.kind), ""),
        subject=next((row.subject for row in rows if row.subject), ""),
        held_out=all(row.held_out for row in rows),
    )


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))


def _count_repeats(rows: list[Row]) -> int:
    """Count the rows that add no answer to those before them."""
    seen = set(rows[0].answers)
    repeats = 0
    for row in rows[1:]:
        if seen.issuperset(row.answers):
            repeats += 1
        seen.update(row.answers)
    return repeats


def _is_in_both_splits(rows: list[Row]) -> bool:
    return len({row.held_out for row in rows}) > 1


def _has_several_kinds(rows: list[Row]) -> bool:
    return len({row.kind for row in rows if row.kind}) > 1


def check_rows(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Return the rows without held-out ones that are trained in other words, and notes on likely mistakes."""
    kept = rows
    if any(row.held_out for row in rows):
        trained = set()
        for row in rows:
            if not row.held_out:
                trained.update(_wordings(row))
        kept = [row for row in rows if not row.held_out or trained.isdisjoint(_wordings(row))]

    notes = []
    with_blank = [row for row in kept if not row.reply and _CLOZE.search(row.prompt)]
    if with_blank:
        notes.append(
            "Prompts with a blank, which is not filled in, since the answer follows the prompt: "
            f"{len(with_blank):,}, first in row {with_blank[0].number}."
        )
    left_out = len(rows) - len(kept)
    if left_out:
        notes.append(
            LeftOutNote(f"Held-out facts that are trained in another wording, which are left out: {left_out:,}.")
        )
    return kept, notes


def reworded_facts(facts: list[Fact], rows: list[Row]) -> tuple[list[Fact], list[str]]:
    """Return the trained facts in the other wordings that their rows give, and notes.

    A wording that is itself trained tests nothing, and is left out.
    """
    reworded = []
    for fact, row in zip(facts, rows, strict=True):
        if row.reworded and fact.group == TRAINED:
            reworded += [replace(fact, prompt=prompt, group=REWORDED) for prompt in _distinct(row.reworded)]
    if not reworded:
        return [], []

    trained = {_wording(fact.prompt, fact.reply) for fact in facts if fact.group == TRAINED}
    kept = [fact for fact in reworded if _wording(fact.prompt, fact.reply) not in trained]
    left_out = len(reworded) - len(kept)
    if not left_out:
        return kept, []
    return kept, [LeftOutNote(f"Rewordings that equal a trained prompt, which are left out: {left_out:,}.")]


def _wordings(row: Row) -> list[Hashable]:
    return [_wording(prompt, row.reply) for prompt in (row.prompt, *row.reworded)]


def _wording(prompt: str, reply: Reply | None) -> Hashable:
    """Reduce a prompt to what it tests. Letter case, spacing and closing punctuation make no other wording."""
    if not prompt:
        return reply.lead if reply else None
    turns = without_followed_mark(reply.turns) if reply else None
    return bare_wording(prompt), turns

"""Keep a held-out row from counting as unseen when its fact is trained in other words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from stagewise._data.corpus import REWORDED, Text, Untrained
from stagewise._data.finding.wordings import fact_ids
from stagewise._data.formats.rows import Row
from stagewise._data.turns import said_alike


class Sifted(NamedTuple):
    """The facts that are left with their ids, the rewordings that have a reply of their own, and notes."""

    facts: list[Row]
    ids: list[int]
    rewordings: list[Untrained]
    notes: list[str]


def sift_facts(facts: list[Row], ids: list[int]) -> Sifted:
    """Make each held-out prompt whose facts are all trained a rewording, and drop other held-out facts that are."""
    originals = defaultdict(list)
    held_by_prompt = defaultdict(list)
    for place, fact in enumerate(facts):
        if fact.held_out:
            held_by_prompt[said_alike(fact.turns), fact.prompt or fact.number].append(place)
        else:
            originals[ids[place]].append(place)
    facts = list(facts)
    dropped = set()
    rewordings = []
    reworded = 0
    left_out = 0
    for places in held_by_prompt.values():
        leaked = [place for place in places if ids[place] in originals]
        dropped.update(leaked)
        if len(leaked) < len(places) or not facts[places[0]].prompt:
            left_out += len(leaked)
            continue
        reworded += 1
        twins = [_twin(facts[place], facts, originals[ids[place]]) for place in places]
        if None in twins:
            number = facts[originals[ids[places[0]]][0]].number
            rewordings += _as_rewordings([facts[place] for place in places], number)
            continue
        for place, twin in zip(places, twins, strict=True):
            assert twin is not None
            prompts = (*facts[twin].reworded, facts[place].prompt, *facts[place].reworded)
            facts[twin] = facts[twin]._replace(reworded=prompts)
    kept = [place for place in range(len(facts)) if place not in dropped]
    return Sifted(
        [facts[place] for place in kept], [ids[place] for place in kept], rewordings, _notes(reworded, left_out)
    )


def sift_replies(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Do as `sift_facts` for replies that hold no fact, which are wordings of one another only if they are equal."""
    if not any(row.held_out and row.prompt for row in rows):
        return rows, []
    replies = [row._replace(answers=(row.text,), kind="") for row in rows if row.prompt]
    sifted = sift_facts(replies, fact_ids(replies))
    return [*sifted.facts, *(row for row in rows if not row.prompt)], sifted.notes


def _twin(held: Row, facts: Sequence[Row], originals: list[int]) -> int | None:
    """Find the place of an original that has the very reply of the held-out fact."""
    for place in originals:
        original = facts[place]
        if original.prompt and original.reply == held.reply and set(held.answers) <= set(original.answers):
            return place
    return None


def _as_rewordings(facts: Sequence[Row], number: int) -> list[Untrained]:
    """Give the prompts and whole replies of held-out facts as rewordings of the row with this number."""
    texts = [
        Text(prompt, fact.said(answer), fact.turns, number)
        for fact in facts
        for prompt in (fact.prompt, *fact.reworded)
        for answer in fact.answers
    ]
    return [Untrained(text, REWORDED) for text in dict.fromkeys(texts)]


def _notes(reworded: int, left_out: int) -> list[str]:
    notes = []
    if reworded:
        notes.append(
            f"Held-out prompts that ask for a trained fact in other words, which count as rewordings: {reworded:,}. "
            "A 'subject' column tells facts with one answer apart."
        )
    if left_out:
        notes.append(f"Held-out facts that a trained text has too, which are left out: {left_out:,}.")
    return notes

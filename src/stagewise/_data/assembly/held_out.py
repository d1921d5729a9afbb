"""Keep a held-out row from counting as unseen when its fact is trained in other words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from stagewise._data.corpus import REWORDED, Text, Untrained
from stagewise._data.finding.wordings import fact_ids
from stagewise._data.formats.rows import Row
from stagewise._data.notes import LeftOutNote
from stagewise._data.turns import without_followed_mark


class Sifted(NamedTuple):
    """The facts that are left once no held-out one is also trained."""

    facts: list[Row]
    ids: list[int]  # one for each of the facts
    rewordings: list[Untrained]  # those whose reply differs from their original's
    notes: list[str]


def sift_facts(facts: list[Row], ids: list[int]) -> Sifted:
    """Make each held-out prompt whose facts are all trained a rewording, and drop other held-out facts that are."""
    trained_by_id = _trained_places_by_id(facts, ids)
    facts = list(facts)
    dropped = set()
    rewordings = []
    reworded_prompts = 0
    left_out_facts = 0
    for places in _held_out_places_by_prompt(facts):
        leaked = [place for place in places if ids[place] in trained_by_id]
        dropped.update(leaked)
        held_out = [facts[place] for place in places]
        if len(leaked) < len(places) or not held_out[0].prompt:
            left_out_facts += len(leaked)
            continue

        reworded_prompts += 1
        originals = [_with_same_reply(facts[place], facts, trained_by_id[ids[place]]) for place in places]
        matched = [original for original in originals if original is not None]
        if len(matched) == len(held_out):
            for original, fact in zip(matched, held_out, strict=True):
                facts[original] = _with_prompts_of(facts[original], fact)
        else:
            first_original = trained_by_id[ids[places[0]]][0]
            rewordings += _as_rewordings(held_out, facts[first_original].number)

    kept = [place for place in range(len(facts)) if place not in dropped]
    return Sifted(
        facts=[facts[place] for place in kept],
        ids=[ids[place] for place in kept],
        rewordings=rewordings,
        notes=_notes(reworded_prompts, left_out_facts),
    )


def sift_replies(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Do as `sift_facts` for replies that hold no fact, which are wordings of one another only if they are equal.

    Returns the rows that are left, and notes.
    """
    if not any(row.held_out and row.prompt for row in rows):
        return rows, []
    replies = [row._replace(answers=(row.text,), kind="") for row in rows if row.prompt]
    passages = [row for row in rows if not row.prompt]
    sifted = sift_facts(replies, fact_ids(replies))
    return sifted.facts + passages, sifted.notes


def _trained_places_by_id(facts: Sequence[Row], ids: Sequence[int]) -> dict[int, list[int]]:
    places = defaultdict(list)
    for place, fact in enumerate(facts):
        if not fact.held_out:
            places[ids[place]].append(place)
    return places


def _held_out_places_by_prompt(facts: Sequence[Row]) -> list[list[int]]:
    """Group the places of the held-out facts by their prompt, or in a passage by their row."""
    places = defaultdict(list)
    for place, fact in enumerate(facts):
        if fact.held_out:
            places[without_followed_mark(fact.turns), fact.prompt or fact.number].append(place)
    return list(places.values())


def _with_same_reply(held_out: Row, facts: Sequence[Row], places: list[int]) -> int | None:
    """Return the first of these places whose fact has the very reply of the held-out fact."""
    for place in places:
        original = facts[place]
        if original.prompt and original.reply == held_out.reply and set(held_out.answers) <= set(original.answers):
            return place
    return None


def _with_prompts_of(original: Row, held_out: Row) -> Row:
    """Add the held-out fact's prompts to the original's rewordings."""
    return original._replace(reworded=(*original.reworded, held_out.prompt, *held_out.reworded))


def _as_rewordings(facts: Sequence[Row], number: int) -> list[Untrained]:
    """Return the prompts and whole replies of held-out facts as rewordings of the row with this number."""
    texts = []
    for fact in facts:
        for prompt in (fact.prompt, *fact.reworded):
            texts += [Text(prompt, fact.said(answer), fact.turns, number) for answer in fact.answers]
    return [Untrained(text, REWORDED) for text in dict.fromkeys(texts)]


def _notes(reworded: int, left_out: int) -> list[str]:
    notes = []
    if reworded:
        notes.append(
            f"Held-out prompts that ask for a trained fact in other words, which count as rewordings: {reworded:,}. "
            "A 'subject' column tells facts with one answer apart."
        )
    if left_out:
        notes.append(LeftOutNote(f"Held-out facts that a trained text has too, which are left out: {left_out:,}."))
    return notes

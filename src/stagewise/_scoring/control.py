"""The swapped control, which scores each fact's answer after the prompt of another fact."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

from stagewise._data.corpus import Fact
from stagewise._scoring.encode import Encoded


def swap_partners(facts: Sequence[Encoded]) -> list[int | None]:
    """Return each fact's partner: the index of a fact of its group and kind with none of its answers, if there is one.

    The facts of a group and kind stand in a ring, and each takes the next one that will do. The partners are the same
    in any order of facts.
    """
    rings = defaultdict(list)
    for index, encoded in enumerate(facts):
        rings[encoded.fact.group, id(encoded.valid)].append(index)

    partners: list[int | None] = [None] * len(facts)
    for ring in rings.values():
        ring.sort(key=lambda index: _ring_order(facts[index].fact))
        # A run of facts with the same answers all end at the same partner, so only its last fact searches.
        run_answers = None
        partner = None
        for place in reversed(range(len(ring))):
            answers = frozenset(facts[ring[place]].fact.answers)
            if answers != run_answers:
                run_answers = answers
                partner = _next_without(answers, facts, ring, place)
            partners[ring[place]] = partner
    return partners


def _ring_order(fact: Fact) -> tuple[int, str]:
    """Return a key that shuffles facts by their prompt, or by the text before them if they stand in a passage."""
    text = fact.prompt
    if not text and fact.reply:
        text = fact.reply.lead
    return zlib.crc32(text.encode()), text


def _next_without(answers: frozenset[str], facts: Sequence[Encoded], ring: list[int], place: int) -> int | None:
    """Return the first fact round the ring from this place that has none of these answers."""
    for ahead in range(1, len(ring)):
        other = ring[(place + ahead) % len(ring)]
        if answers.isdisjoint(facts[other].fact.answers):
            return other
    return None

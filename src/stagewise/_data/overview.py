"""A `Corpus` as a summary."""

from collections import Counter
from typing import Any

from stagewise._data.corpus import GROUPS, QUESTIONS, REWORDED, Corpus, Fact, Kind


def overview(data: Corpus) -> dict[str, Any]:
    """Return a corpus's counts, kinds and notes, in a form that can be written as JSON."""
    facts = [fact for fact in data.facts if fact.group != REWORDED]
    facts_in_group = Counter(fact.group for fact in data.facts)
    facts_of_kind = Counter(fact.kind for fact in facts)
    first_of_kind = {fact.kind: fact for fact in reversed(facts)}

    groups = {group: facts_in_group[group] for group in GROUPS}
    if not groups[QUESTIONS]:
        del groups[QUESTIONS]
    kinds = {name: _kind_overview(kind, facts_of_kind[name], first_of_kind[name]) for name, kind in data.kinds.items()}
    return {
        "items": len(facts) - facts_in_group[QUESTIONS],
        "groups": groups,
        "several_answers": sum(len(fact.distinct_answers) > 1 for fact in facts),
        "answer_in_prompt": sum(fact.answer_in_prompt for fact in facts),
        "kinds": kinds,
        "notes": list(data.notes),
    }


def _kind_overview(kind: Kind, fact_count: int, example: Fact) -> dict[str, Any]:
    lead = example.reply.lead if example.reply else ""
    return {
        "items": fact_count,
        "answers": len(kind.answers),
        "valid": kind.valid,
        "reason": kind.reason,
        "example": {"prompt": example.prompt, "lead": lead, "answer": example.answers[0]},
    }

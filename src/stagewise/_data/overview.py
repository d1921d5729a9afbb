"""A `Corpus` as a summary."""

from collections import Counter
from typing import Any

from stagewise._data.corpus import GROUPS, QUESTIONS, REWORDED, Corpus


def overview(data: Corpus) -> dict[str, Any]:
    facts = [fact for fact in data.facts if fact.group != REWORDED]
    groups = Counter(fact.group for fact in data.facts)
    sizes = Counter(fact.kind for fact in facts)
    examples = {fact.kind: fact for fact in reversed(facts)}
    return {
        "items": len(facts) - groups[QUESTIONS],
        "groups": {group: groups[group] for group in GROUPS if group != QUESTIONS or groups[group]},
        "several_answers": sum(len(fact.distinct_answers) > 1 for fact in facts),
        "answer_in_prompt": sum(fact.answer_in_prompt for fact in facts),
        "kinds": {
            name: {
                "items": sizes[name],
                "answers": len(kind.answers),
                "valid": kind.valid,
                "reason": kind.reason,
                "example": {
                    "prompt": examples[name].prompt,
                    "lead": (examples[name].reply or [""])[0],
                    "answer": examples[name].answers[0],
                },
            }
            for name, kind in data.kinds.items()
        },
        "notes": list(data.notes),
    }

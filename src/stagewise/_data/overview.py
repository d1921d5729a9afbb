"""A `FactSet` as a summary, and as a plain table that reads back to the same facts."""

from collections import Counter, defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from stagewise._data.facts import GROUPS, REWORDED, UNSEEN, FactSet
from stagewise._data.spreadsheet import write_table


def overview(data: FactSet) -> dict[str, Any]:
    facts = [fact for fact in data.facts if fact.group != REWORDED]
    groups = Counter(fact.group for fact in data.facts)
    sizes = Counter(fact.kind for fact in facts)
    examples = {fact.kind: fact for fact in reversed(facts)}
    return {
        "items": len(facts),
        "groups": {group: groups[group] for group in GROUPS},
        "several_answers": sum(len(fact.answers) > 1 for fact in facts),
        "answer_in_prompt": sum(fact.answer_in_prompt for fact in facts),
        "kinds": {
            name: {
                "items": sizes[name],
                "answers": len(kind.answers),
                "valid": kind.valid,
                "reason": kind.reason,
                "example": {"prompt": examples[name].prompt, "answer": examples[name].answers[0]},
            }
            for name, kind in data.kinds.items()
        },
        "notes": list(data.notes),
    }


def write_plain_table(data: FactSet, path: Path) -> None:
    """Further answers and rewordings of a fact go on further rows with the same prompt."""
    reworded = defaultdict(list)
    for fact in data.group(REWORDED):
        reworded[fact.row].append(fact.prompt)
    rows = (
        (f.prompt, answer or f.answers[0], f.kind, f.subject, other, "test" if f.group == UNSEEN else "train")
        for f in data.facts
        if f.group != REWORDED
        for answer, other in zip_longest(f.answers, reworded[f.row])
    )
    write_table(path, ("prompt", "answer", "kind", "subject", "reworded", "split"), rows)

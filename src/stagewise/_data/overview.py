"""A `Corpus` as a summary, and as a plain table that reads back to the same facts."""

import json
from collections import Counter, defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from stagewise._data.corpus import GROUPS, QUESTIONS, REWORDED, UNSEEN, Corpus, Fact, asked
from stagewise._data.sentences import lines_before
from stagewise._data.spreadsheet import write_table
from stagewise._data.turns import Turns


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


def write_plain_table(data: Corpus, path: Path) -> None:
    """A fact's further answers and rewordings go on rows with the same prompt. Replies with no fact come last."""
    if any(fact.location for fact in data.facts):
        return _write_passages(data, path)
    reworded = defaultdict(list)
    for fact in data.group(REWORDED):
        reworded[fact.place].append(fact.prompt)
    factual = set(map(asked, data.facts))
    others = [text for text in data.texts if asked(text) not in factual]
    sentences = bool(others) or any(fact.reply for fact in data.facts)

    def earlier(turns: Turns | None) -> list[str | None]:
        return [None if turns is None else json.dumps(turns, ensure_ascii=False)] if sentences else []

    def row(fact: Fact, answer: str, other: str | None) -> list[str | None]:
        lead, tail, turns = fact.reply or ("", "", None)
        reply, split = f"{lead}[[{answer}]]{tail}" if sentences else answer, "test" if fact.group == UNSEEN else "train"
        return [fact.prompt, reply, fact.kind, fact.subject, other, split, *earlier(turns)]

    rows = [
        row(fact, answer or fact.answers[0], other)
        for fact in data.facts
        if fact.group not in (REWORDED, QUESTIONS)
        for answer, other in zip_longest(fact.distinct_answers, reworded[fact.place])
    ]
    rows += [[text.prompt, text.reply, "", "", None, "train", *earlier(text.turns)] for text in others]
    header = ["prompt", "answer", "kind", "subject", "reworded", "split"]
    write_table(path, [*header, "earlier_turns"] if sentences else header, rows)


def _write_passages(data: Corpus, path: Path) -> None:
    """Each passage with its facts marked, and the place where it starts."""
    inside: dict[tuple[int, str], list[Fact]] = {(text.row, text.reply): [] for text in data.texts}
    for fact in data.facts:
        if fact.reply and fact.location:
            inside.setdefault((fact.row, fact.reply.lead + fact.answers[0] + fact.reply.tail), []).append(fact)
    rows = []
    for (_, text), facts in sorted(inside.items(), key=lambda item: item[0][0]):
        places = {len(fact.reply.lead): len(fact.answers[0]) for fact in facts if fact.reply}
        for start, size in sorted(places.items(), reverse=True):
            text = f"{text[:start]}[[{text[start : start + size]}]]{text[start + size :]}"
        location = facts[0].location if facts else None
        if location and facts[0].reply:
            location = location._replace(line=location.line - lines_before(facts[0].reply))
        rows.append([text, "test" if facts and facts[0].group == UNSEEN else "train", *(location or ("", "", ""))])
    write_table(path, ["text", "split", "file", "line", "section"], rows)

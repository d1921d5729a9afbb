"""Make a row for each span in a reply or a passage, and give it a kind."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from stagewise._data.corpus import Location, Reply
from stagewise._data.finding.finder import HEADING
from stagewise._data.finding.kinds import BLANK, answer_type, name_groups, prompt_templates
from stagewise._data.finding.spans import WORDING, Span
from stagewise._data.formats.rows import Row
from stagewise._errors import InputError
from stagewise._phrasing import count

_DIGIT = regex.compile(r"\d")


class LocatedFacts(NamedTuple):
    """A row for each fact, the rows whose `text` holds none, and notes on how they were found."""

    facts: list[Row]
    without_facts: list[Row]
    notes: list[str]
    too_few: bool = False


def facts_at(rows: Sequence[Row], spans_by_row: Sequence[list[Span]], how: str) -> LocatedFacts:
    """Cut each row's `text` at its spans. `how` tells the user where the spans came from."""
    # Nothing comes before a passage's first word, so no model could be asked for it.
    spans_by_row = [
        [span for span in spans if row.prompt or row.text[: span.start].strip()]
        for row, spans in zip(rows, spans_by_row, strict=True)
    ]
    for row, spans in zip(rows, spans_by_row, strict=True):
        if row.aliases and len(spans) != 1:
            raise InputError(
                f"Row {row.number} has aliases, and its reply has {count(len(spans), 'fact')}. Put what they are "
                "aliases of in an 'answer' column beside the reply, or remove them."
            )
    templates = prompt_templates([(row.prompt, row.subject) for row in rows])
    mixed_slots = _mixed_slots(rows, spans_by_row, templates)
    facts: list[Row] = []
    facts_by_slot = defaultdict(list)
    for row, spans, template in zip(rows, spans_by_row, templates, strict=True):
        for span in spans:
            answer = row.text[span.start : span.end]
            kind = span.kind
            if not kind and len(spans) == 1:  # one cell cannot name the kinds of several facts
                kind = row.kind
            if not kind and span.slot:
                is_mixed = (template, span.slot) in mixed_slots
                facts_by_slot[_slot_name(span.slot, answer, template, is_mixed)].append(len(facts))
            elif not kind:
                kind = answer_type(answer)
            reply = Reply(row.text[: span.start], row.text[span.end :], row.turns)
            facts.append(row._replace(answers=(answer,), kind=kind, reply=reply, location=_location(row, reply)))
    for number, kind in name_groups(facts_by_slot, [fact.answers[0] for fact in facts]).items():
        facts[number] = facts[number]._replace(kind=kind)

    without_facts = [row for row, spans in zip(rows, spans_by_row, strict=True) if not spans]
    nouns = ("reply", "replies") if rows[0].prompt else ("passage", "passages")
    among = f"{len(rows) - len(without_facts):,} of {count(len(rows), *nouns)}"
    notes = [f"{count(len(facts), 'fact')} in {among}, {how}."]
    if without_facts:
        notes.append(
            f"{nouns[1].capitalize()} with no fact are trained on too. They add nothing to the split into form and "
            "content."
        )
    return LocatedFacts(facts, without_facts, notes)


def _mixed_slots(rows: Sequence[Row], spans_by_row: Sequence[list[Span]], templates: list[str]) -> set[tuple[str, str]]:
    """Collect each (template, slot) in which one sort of question is answered both by numbers and by names."""
    sorts = defaultdict(set)
    for row, spans, template in zip(rows, spans_by_row, templates, strict=True):
        if template and len(spans) == 1:
            (span,) = spans
            sorts[template, span.slot].add(bool(_DIGIT.search(row.text, span.start, span.end)))
    return {key for key, seen in sorts.items() if len(seen) > 1}


def _slot_name(slot: str, answer: str, template: str, is_mixed: bool) -> str:
    """Name a slot's kind. Its numbers are a kind apart from its names, as in "born in 1987" and "born in Leeds"."""
    name = slot
    if _DIGIT.search(answer) and not is_mixed:
        name = slot.replace(BLANK, "#")
    if template and _is_vague(slot):
        return f"{template} → {name}"
    return name


@lru_cache(2**14)
def _is_vague(slot: str) -> bool:
    """Tell whether a slot, like "it is …", shows its kind only together with the question."""
    return WORDING.issuperset(regex.findall(r"\w+", slot))


def lines_before(reply: Reply) -> int:
    """Count the lines from where a passage's text starts, after any heading, to its fact."""
    return HEADING.sub("", reply.lead).count("\n")


def _location(passage: Row, reply: Reply) -> Location | None:
    if passage.location is None:
        return None
    return passage.location._replace(line=passage.location.line + lines_before(reply))

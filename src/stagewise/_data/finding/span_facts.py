"""Make a row for each span in a reply or a passage, and give it a kind."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from stagewise._data.corpus import Location, Reply
from stagewise._data.finding.finder import HEADING
from stagewise._data.finding.kinds import answer_type, kinds_of_groups
from stagewise._data.finding.spans import Span
from stagewise._data.finding.templates import BLANK, prompt_templates
from stagewise._data.finding.units import FRAMING_WORDS
from stagewise._data.formats.rows import Row
from stagewise._errors import InputError
from stagewise._phrasing import count
from stagewise._text.words import split_words

_DIGIT = regex.compile(r"\d")


class LocatedFacts(NamedTuple):
    """A row for each fact, the rows whose `text` holds none, and notes on how they were found."""

    facts: list[Row]
    without_facts: list[Row]
    notes: list[str]
    too_few: bool = False  # to judge a fine-tune on


def facts_at(rows: Sequence[Row], spans_by_row: Sequence[list[Span]], how: str) -> LocatedFacts:
    """Cut each row's `text` at its spans. `how` tells the user where the spans came from."""
    spans_by_row = [_askable_spans(row, spans) for row, spans in zip(rows, spans_by_row, strict=True)]
    _check_aliases(rows, spans_by_row)
    facts = _facts_with_kinds(rows, spans_by_row)
    without_facts = [row for row, spans in zip(rows, spans_by_row, strict=True) if not spans]

    singular = "reply" if rows[0].prompt else "passage"
    plural = "replies" if rows[0].prompt else "passages"
    among = f"{len(rows) - len(without_facts):,} of {count(len(rows), singular, plural)}"
    notes = [f"{count(len(facts), 'fact')} in {among}, {how}."]
    if without_facts:
        notes.append(
            f"{plural.capitalize()} with no fact are trained on too. They add nothing to the split into form and "
            "content."
        )
    return LocatedFacts(facts, without_facts, notes)


def _askable_spans(row: Row, spans: list[Span]) -> list[Span]:
    """Drop a span that opens a passage. Nothing comes before it, so no model could be asked for it."""
    if row.prompt:
        return spans
    return [span for span in spans if row.text[: span.start].strip()]


def _check_aliases(rows: Sequence[Row], spans_by_row: Sequence[list[Span]]) -> None:
    """Refuse a row whose aliases belong to no one fact."""
    for row, spans in zip(rows, spans_by_row, strict=True):
        if row.aliases and len(spans) != 1:
            raise InputError(
                f"Row {row.number} has aliases, and its reply has {count(len(spans), 'fact')}. Put what they are "
                "aliases of in an 'answer' column beside the reply, or remove them."
            )


def _facts_with_kinds(rows: Sequence[Row], spans_by_row: Sequence[list[Span]]) -> list[Row]:
    """Make a row for each span. Its kind is the span's or the row's, or else comes from its slot or its answer's type.

    A fact whose slot is too rare to make a kind is left without one.
    """
    templates = prompt_templates([(row.prompt, row.subject) for row in rows])
    mixed_slots = _mixed_slots(rows, spans_by_row, templates)
    facts: list[Row] = []
    places_by_slot = defaultdict(list)
    for row, spans, template in zip(rows, spans_by_row, templates, strict=True):
        row_kind = row.kind if len(spans) == 1 else ""  # one cell cannot name the kinds of several facts
        for span in spans:
            answer = span.text_in(row.text)
            kind = span.kind or row_kind
            if not kind and span.slot:
                is_mixed = (template, span.slot) in mixed_slots
                slot_name = _slot_name(span.slot, answer, template, is_mixed)
                places_by_slot[slot_name].append(len(facts))
            elif not kind:
                kind = answer_type(answer)
            reply = Reply(row.text[: span.start], row.text[span.end :], row.turns)
            facts.append(row._replace(answers=(answer,), kind=kind, reply=reply, location=_location(row, reply)))

    answers = [fact.answers[0] for fact in facts]
    for place, kind in kinds_of_groups(places_by_slot, answers).items():
        facts[place] = facts[place]._replace(kind=kind)
    return facts


def _mixed_slots(rows: Sequence[Row], spans_by_row: Sequence[list[Span]], templates: list[str]) -> set[tuple[str, str]]:
    """Collect each (template, slot) in which one sort of question is answered both by numbers and by names."""
    with_numbers = set()
    with_names = set()
    for row, spans, template in zip(rows, spans_by_row, templates, strict=True):
        if not template or len(spans) != 1:
            continue
        span = spans[0]
        if _DIGIT.search(row.text, span.start, span.end):
            with_numbers.add((template, span.slot))
        else:
            with_names.add((template, span.slot))
    return with_numbers & with_names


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
    return FRAMING_WORDS.issuperset(split_words(slot))


def lines_before(reply: Reply) -> int:
    """Count the lines from where a passage's text starts, after any heading, to its fact."""
    return HEADING.sub("", reply.lead).count("\n")


def _location(passage: Row, reply: Reply) -> Location | None:
    """Return where a fact stands in its document, if it is from one."""
    if passage.location is None:
        return None
    return passage.location._replace(line=passage.location.line + lines_before(reply))

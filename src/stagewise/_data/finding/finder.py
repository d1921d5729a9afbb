"""Find the facts in replies and passages that have no marks."""

from collections import Counter
from collections.abc import Iterable

import regex

from stagewise._data.finding.markdown_tables import find_in_tables
from stagewise._data.finding.prose import find_in_prose
from stagewise._data.finding.slots import LEAST_ROWS, find_in_slots, is_calculation
from stagewise._data.finding.spans import Span
from stagewise._data.formats.rows import Row
from stagewise._data.formats.running_lines import blank_out_lines
from stagewise._data.turns import spoken
from stagewise._text.scripts import is_caseless

# A larger file is not gone through again for the few facts that lie outside its slots.
MANY_REPLIES = 2000
# What more than this share of the texts name is their topic, or the firm's name, and can be guessed.
TOPIC_SHARE = 0.1
# So can a number or the filler of a slot that more than this share of the passages have, and more than this many.
LABEL_SHARE = 0.8
LABEL_PASSAGES = 10
# So many characters of so many replies show whether they are in a script without capitals.
SAMPLE_CHARACTERS = 200
SAMPLE_REPLIES = 200

HEADING = regex.compile(r"\A#{1,6} [^\n]*\n\n")
# Plain text and a PDF do not mark their headings, nor a table's. There a paragraph opens with a line of capitals.
_BARE_HEADING = regex.compile(r"(?<=\n\n|\A) *\p{Lu}\p{L}*(?:[ \t]+(?:\p{Lu}\p{L}*|of|and|&))* *(?=\n)")


def find_facts(rows: list[Row], running_lines: frozenset[str]) -> list[list[Span]]:
    """Find the spans of the facts in each row's `text`. The running lines of a document's pages hold none."""
    exchanges = [(_text_before_reply(row), row.text) for row in rows if row.prompt]
    passages = [row.text for row in rows if not row.prompt]
    in_replies = iter(_find_in_replies(exchanges))
    in_passages = iter(_find_in_passages(passages, running_lines))
    return [next(in_replies) if row.prompt else next(in_passages) for row in rows]


def _text_before_reply(row: Row) -> str:
    earlier = [text for _, text in spoken(row.turns)]
    return "\n".join([*earlier, row.prompt])


def _find_in_replies(exchanges: list[tuple[str, str]]) -> list[list[Span]]:
    """Find the facts in each (prompt, reply): those in slots, where capitals show the names, and then the rest."""
    replies = [reply for _, reply in exchanges]
    sample = "".join(reply[:SAMPLE_CHARACTERS] for reply in replies[:SAMPLE_REPLIES])
    spans_by_row: list[list[Span]] = [[] for _ in exchanges] if is_caseless(sample) else find_in_slots(exchanges)
    has_slots = any(spans_by_row)

    rows = [row for row, reply in enumerate(replies) if not is_calculation(reply)]
    if len(replies) > MANY_REPLIES:
        rows = [row for row in rows if not spans_by_row[row]]
    in_prose = find_in_prose([exchanges[row] for row in rows], are_passages=False)
    outside_patterns = [_without_slot(spans) for spans in in_prose]
    uses = _count_uses([replies[row] for row in rows], outside_patterns)
    most_uses = max(LEAST_ROWS, TOPIC_SHARE * len(replies))

    # Where the replies have slots, those stand in for the patterns.
    further_by_row = outside_patterns if has_slots else in_prose
    for row, further in zip(rows, further_by_row, strict=True):
        in_slots = spans_by_row[row]
        new = [span for span in further if not any(map(span.overlaps, in_slots))]
        not_guessable = [span for span in new if uses[span.text_in(replies[row])] <= most_uses]
        spans_by_row[row] = sorted(in_slots + not_guessable)
    return spans_by_row


def _without_slot(spans: list[Span]) -> list[Span]:
    return [span for span in spans if not span.slot]


def _find_in_passages(passages: list[str], running_lines: frozenset[str]) -> list[list[Span]]:
    """Find the facts in each passage's tables and prose. Its heading is its context, and holds none."""
    tables = find_in_tables([blank_out_lines(passage, running_lines) for passage in passages])
    body_starts = [_end_of_heading(passage) for passage in passages]
    bodies = [_blank_bare_headings(table.prose[start:]) for table, start in zip(tables, body_starts, strict=True)]
    in_bodies = find_in_prose([("", body) for body in bodies], are_passages=True)
    in_bodies = _without_guessable(bodies, in_bodies)

    spans_by_passage = []
    for table, in_body, body_start in zip(tables, in_bodies, body_starts, strict=True):
        in_prose = [Span(span.start + body_start, span.end + body_start, span.slot) for span in in_body]
        spans_by_passage.append(sorted(table.cells + in_prose))
    return spans_by_passage


def _end_of_heading(passage: str) -> int:
    heading = HEADING.match(passage)
    return heading.end() if heading else 0


def _blank_bare_headings(body: str) -> str:
    return _BARE_HEADING.sub(lambda heading: " " * len(heading[0]), body)


def _without_guessable(passages: list[str], spans_by_passage: list[list[Span]]) -> list[list[Span]]:
    """Drop the spans whose text too many of the passages have."""
    uses = _count_uses(passages, spans_by_passage)
    most_of_a_name = max(LEAST_ROWS, TOPIC_SHARE * len(passages))
    most_of_a_label = max(LABEL_PASSAGES, LABEL_SHARE * len(passages))

    def is_guessable(passage: str, span: Span) -> bool:
        text = span.text_in(passage)
        is_free_name = not span.slot and text[0].isalpha() and not text.islower()
        most_uses = most_of_a_name if is_free_name else most_of_a_label
        return uses[text] > most_uses

    kept = []
    for passage, spans in zip(passages, spans_by_passage, strict=True):
        kept.append([span for span in spans if not is_guessable(passage, span)])
    return kept


def _count_uses(texts: list[str], spans_by_text: Iterable[list[Span]]) -> Counter[str]:
    """Count the texts in which each span's words are marked."""
    uses: Counter[str] = Counter()
    for text, spans in zip(texts, spans_by_text, strict=True):
        uses.update({span.text_in(text) for span in spans})
    return uses

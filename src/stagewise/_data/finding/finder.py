"""Find the facts in replies and passages that have no marks."""

from collections import Counter
from collections.abc import Iterable

import regex

from stagewise._data.finding.markdown_tables import in_tables
from stagewise._data.finding.prose import find_in_prose
from stagewise._data.finding.spans import LEAST_ROWS, Span, find_spans, is_sum
from stagewise._data.formats.rows import Row
from stagewise._data.formats.running_lines import blank_lines
from stagewise._data.turns import spoken
from stagewise._text.scripts import is_caseless

# A larger file is not gone through again for the few facts that lie outside its slots.
MANY_REPLIES = 2000
# What more than this share of the texts name is their topic, or the firm's name, and can be guessed.
TOPIC_SHARE = 0.1
# So can a number or the filler of a slot that more than this share of the passages have, and more than this many.
LABEL_SHARE = 0.8
LABEL_PASSAGES = 10
HEADING = regex.compile(r"\A#{1,6} [^\n]*\n\n")
# Plain text and a PDF do not mark their headings, nor a table's. There a paragraph opens with a line of capitals.
_BARE_HEADING = regex.compile(r"(?<=\n\n|\A) *\p{Lu}\p{L}*(?:[ \t]+(?:\p{Lu}\p{L}*|of|and|&))* *(?=\n)")


def find_facts(rows: list[Row], running_lines: frozenset[str]) -> list[list[Span]]:
    """Find the spans of the facts in each row's `text`. The running lines of a document's pages hold none."""
    exchanges = [(_all_asked(row), row.text) for row in rows if row.prompt]
    in_replies = iter(_in_replies(exchanges))
    in_passages = iter(_in_passages([row for row in rows if not row.prompt], running_lines))
    return [next(in_replies if row.prompt else in_passages) for row in rows]


def _all_asked(row: Row) -> str:
    earlier = [text for _, text in spoken(row.turns)]
    return "\n".join([*earlier, row.prompt])


def _in_replies(exchanges: list[tuple[str, str]]) -> list[list[Span]]:
    """Find the facts in each (prompt, reply): those in slots, where capitals show the names, and then the rest."""
    sample = "".join(reply[:200] for _, reply in exchanges[:200])
    spans_by_row: list[list[Span]] = [[] for _ in exchanges] if is_caseless(sample) else find_spans(exchanges)
    has_slots = any(spans_by_row)
    is_large = len(exchanges) > MANY_REPLIES
    rows = [row for row, (_, reply) in enumerate(exchanges) if not (is_sum(reply) or (is_large and spans_by_row[row]))]
    in_prose = find_in_prose([exchanges[row] for row in rows], subjects=False)

    replies = [exchanges[row][1] for row in rows]
    uses = _uses(replies, ([span for span in spans if not span.slot] for spans in in_prose))
    most_uses = max(LEAST_ROWS, TOPIC_SHARE * len(exchanges))
    for row, reply, spans in zip(rows, replies, in_prose, strict=True):
        in_slots = spans_by_row[row]
        further = [span for span in spans if not (span.slot and has_slots) and not _overlaps(span, in_slots)]
        further = [span for span in further if uses[reply[span.start : span.end]] <= most_uses]
        spans_by_row[row] = sorted([*in_slots, *further])
    return spans_by_row


def _in_passages(rows: list[Row], running_lines: frozenset[str]) -> list[list[Span]]:
    """Find the facts in each passage's tables and prose. Its heading is its context, and holds none."""
    tabled = list(in_tables([blank_lines(row.text, running_lines) for row in rows]))
    starts = [_after_heading(row.text) for row in rows]
    bodies = [prose[start:] for (prose, _), start in zip(tabled, starts, strict=True)]
    bodies = [_BARE_HEADING.sub(lambda heading: " " * len(heading[0]), body) for body in bodies]
    in_prose = _not_guessable(bodies, find_in_prose([("", body) for body in bodies], subjects=True))
    spans_by_row = []
    for (_, cells), spans, start in zip(tabled, in_prose, starts, strict=True):
        moved = [Span(span.start + start, span.end + start, span.slot) for span in spans]
        spans_by_row.append(sorted(cells + moved))
    return spans_by_row


def _after_heading(passage: str) -> int:
    heading = HEADING.match(passage)
    return heading.end() if heading else 0


def _not_guessable(passages: list[str], spans_by_passage: list[list[Span]]) -> list[list[Span]]:
    """Drop the spans whose text too many of the passages have."""
    uses = _uses(passages, spans_by_passage)
    most_of_a_name = max(LEAST_ROWS, TOPIC_SHARE * len(passages))
    most_of_a_label = max(LABEL_PASSAGES, LABEL_SHARE * len(passages))

    def is_guessable(passage: str, span: Span) -> bool:
        text = passage[span.start : span.end]
        is_free_name = not span.slot and text[0].isalpha() and not text.islower()
        return uses[text] > (most_of_a_name if is_free_name else most_of_a_label)

    return [
        [span for span in spans if not is_guessable(passage, span)]
        for passage, spans in zip(passages, spans_by_passage, strict=True)
    ]


def _uses(texts: list[str], spans_by_text: Iterable[list[Span]]) -> Counter[str]:
    """Count the texts in which each span's words are marked."""
    uses: Counter[str] = Counter()
    for text, spans in zip(texts, spans_by_text, strict=True):
        uses.update({text[span.start : span.end] for span in spans})
    return uses


def _overlaps(span: Span, others: list[Span]) -> bool:
    return any(span.start < other.end and other.start < span.end for other in others)

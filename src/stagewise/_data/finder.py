"""Find the facts in replies and passages that have no marks."""

from collections import Counter

import regex

from stagewise._data.markdown_tables import in_tables
from stagewise._data.prose import find_in_prose
from stagewise._data.rows import Row
from stagewise._data.running_lines import blank_lines
from stagewise._data.spans import LEAST_ROWS, Span, find_spans, is_sum
from stagewise._data.turns import spoken
from stagewise._data.words import is_caseless

MANY = 2000
HEADING = regex.compile(r"\A#{1,6} [^\n]*\n\n")


def find_facts(rows: list[Row], running_lines: frozenset[str]) -> list[list[Span]]:
    """Find the spans of the facts in each row's `text`. The running lines of a document's pages hold none."""
    exchanges = [(_all_asked(row), row.text) for row in rows if row.prompt]
    in_replies = iter(_in_replies(exchanges))
    in_passages = iter(_in_passages([row for row in rows if not row.prompt], running_lines))
    return [next(in_replies if row.prompt else in_passages) for row in rows]


def _all_asked(row: Row) -> str:
    earlier = [text for _, text in spoken(row.turns)]
    return "\n".join([*earlier, row.prompt])


def _in_replies(rows: list[tuple[str, str]]) -> list[list[Span]]:
    """Where capitals show the names, slots are found with their help, and prose adds what lies in no slot."""
    slotted: list[list[Span]] = (
        [[] for _ in rows] if is_caseless("".join(r[:200] for _, r in rows[:200])) else find_spans(rows)
    )
    # A large file of slots is not gone through again for the few facts that lie outside them.
    own = [n for n, (_, reply) in enumerate(rows) if not is_sum(reply) and not (slotted[n] and len(rows) > MANY)]
    prose = dict(zip(own, find_in_prose([rows[n] for n in own], subjects=False), strict=True))
    uses = Counter(text for n in own for text in {rows[n][1][s.start : s.end] for s in prose[n] if not s.slot})
    cased, usual = any(slotted), max(LEAST_ROWS, len(rows) / 10)

    def is_new(n: int, span: Span) -> bool:
        apart = all(span.end <= other.start or other.end <= span.start for other in slotted[n])
        return apart and not (span.slot and cased) and uses[rows[n][1][span.start : span.end]] <= usual

    for n, spans in prose.items():
        slotted[n] = sorted([*slotted[n], *(span for span in spans if is_new(n, span))])
    return slotted


def _in_passages(rows: list[Row], running_lines: frozenset[str]) -> list[list[Span]]:
    """A heading is the context of its passage, and holds no facts."""
    starts = [heading.end() if (heading := HEADING.match(row.text)) else 0 for row in rows]
    tabled = list(in_tables([blank_lines(row.text, running_lines) for row in rows]))
    prose = find_in_prose([("", text[n:]) for (text, _), n in zip(tabled, starts, strict=True)], subjects=True)
    found = [[Span(s.start + n, s.end + n, s.slot) for s in own] for own, n in zip(prose, starts, strict=True)]
    # What nearly every passage has, such as a label or the firm's name, can be guessed.
    uses = Counter(t for row, own in zip(rows, found, strict=True) for t in {row.text[s.start : s.end] for s in own})
    usual = {text for text, n in uses.items() if n > max(10, 0.8 * len(rows))}
    return [
        sorted(cells + [span for span in own if row.text[span.start : span.end] not in usual])
        for row, own, (_, cells) in zip(rows, found, tabled, strict=True)
    ]

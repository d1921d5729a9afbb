"""Lay token sequences out in rows, so that a shared prefix is computed once and little is padding.

Sorted sequences are the depth-first walk of their trie. A row is a stretch of that walk, and a token sees
exactly its ancestors: token `j` is visible from `j` up to `ends[j]`, where its subtree stops.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Tokens = tuple[int, ...]


class Query(NamedTuple):
    """Tokens to run. The logits after each of the last `reads` of them are wanted."""

    tokens: Tokens
    reads: int


@dataclass
class Row:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    # The columns that each query reads, by the query's index.
    reads: dict[int, list[int]] = field(default_factory=dict)


def shared_length(a: Tokens, b: Tokens) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def batches(queries: Sequence[Query], order: list[int], tokens: int, reads: int) -> Iterator[list[int]]:
    """Cut `order` into runs of at most so many tokens and reads, and at least one query."""
    batch: list[int] = []
    batch_tokens = batch_reads = 0
    for i in order:
        query = queries[i]
        if batch and (batch_tokens + len(query.tokens) > tokens or batch_reads + query.reads > reads):
            yield batch
            batch, batch_tokens, batch_reads = [], 0, 0
        batch.append(i)
        batch_tokens += len(query.tokens)
        batch_reads += query.reads
    if batch:
        yield batch


def pack(queries: Sequence[Query], order: list[int], width: int) -> list[Row]:
    """Rows of even length and at most `width`, which no query may exceed. `order` sorts by tokens."""
    rows = _fill(queries, order, width)
    if len(rows) > 1:
        even = sum(len(row.tokens) for row in rows) // len(rows)
        for trial in range(even, width, max(4, width // 32)):
            if len(evened := _fill(queries, order, trial)) <= len(rows):
                return evened
    return rows


def one_a_row(queries: Sequence[Query], order: list[int]) -> list[Row]:
    return [row for i in order for row in _fill(queries, [i], 0)]


def _fill(queries: Sequence[Query], order: list[int], width: int) -> list[Row]:
    rows: list[Row] = []
    previous: Tokens = ()
    path: list[int] = []  # the columns of the previous query's tokens
    for i in order:
        tokens, reads = queries[i]
        shared = shared_length(previous, tokens)
        if not rows or len(rows[-1].tokens) + len(tokens) - shared > width:
            rows.append(Row())
            shared = 0
        row = rows[-1]
        start, new = len(row.tokens), len(tokens) - shared
        path[shared:] = range(start, start + new)
        row.tokens += tokens[shared:]
        row.positions += range(shared, len(tokens))
        row.ends += [0] * new
        for column in path:
            row.ends[column] = start + new
        row.reads[i] = path[-reads:]
        previous = tokens
    return rows

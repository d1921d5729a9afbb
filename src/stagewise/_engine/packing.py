"""Lay token sequences out in rows, so that a shared prefix is computed once and little is padding.

Sorted sequences are the depth-first walk of their trie. A row is a stretch of that walk, and a token sees
exactly its ancestors: token `j` is visible from `j` up to `ends[j]`, where its subtree stops.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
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
    # The columns of each query's tokens, by the query's index.
    paths: dict[int, list[int]] = field(default_factory=dict)


def shared_length(a: Sequence[object], b: Sequence[object]) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def batches(
    queries: Sequence[Query], order: list[int], tokens: int, reads: int, shared_reads: bool = False
) -> Iterator[list[int]]:
    """Cut `order` into runs of at most so many tokens and reads, and at least one query.

    With `shared_reads`, what a query shares with the one before it is not counted.
    """
    batch: list[int] = []
    batch_tokens = batch_reads = 0
    for i in order:
        query = queries[i]
        new = len(query.tokens) - (
            shared_length(queries[batch[-1]].tokens, query.tokens) if shared_reads and batch else 0
        )
        if batch and (batch_tokens + new > tokens or batch_reads + min(new, query.reads) > reads):
            yield batch
            batch, batch_tokens, batch_reads, new = [], 0, 0, len(query.tokens)
        batch.append(i)
        batch_tokens += new
        batch_reads += min(new, query.reads)
    if batch:
        yield batch


def pack(queries: Sequence[Query], order: list[int], width: int, doubling: float = 1024) -> list[Row]:
    """The cheapest rows of at most `width`, which no query may exceed. `order` sorts by tokens.

    Narrow rows share less and pad more. In wide ones attention costs more: it doubles a token's cost at the
    width `doubling`.
    """
    sequences = [queries[i].tokens for i in order]
    sizes = [(len(b), len(b) - shared_length(a, b)) for a, b in pairwise([(), *sequences])]

    def layout(limit: int) -> tuple[int, int]:
        rows = [0]
        for length, new in sizes:
            if rows[-1] + new > limit:
                rows.append(length)
            else:
                rows[-1] += new
        return len(rows), max(rows)

    least, best = max(32, *map(len, sequences)), (float("inf"), width)
    while True:
        count, widest = layout(width)
        best = min(best, (count * widest * (1 + widest / doubling), widest))
        if (width := widest - 1 - widest // 64) < least:
            return _fill(queries, order, best[1])


def one_a_row(queries: Sequence[Query], order: list[int]) -> list[Row]:
    return [row for i in order for row in _fill(queries, [i], 0)]


def _fill(queries: Sequence[Query], order: list[int], width: int) -> list[Row]:
    rows: list[Row] = []
    previous: Tokens = ()
    path: list[int] = []  # the columns of the previous query's tokens
    for i in order:
        tokens = queries[i].tokens
        shared = shared_length(previous, tokens)
        if not rows or len(rows[-1].tokens) + len(tokens) - shared > width:
            rows.append(Row())
            shared = 0
        row = rows[-1]
        start, new = len(row.tokens), len(tokens) - shared
        row.paths[i] = path = [*path[:shared], *range(start, start + new)]
        row.tokens += tokens[shared:]
        row.positions += range(shared, len(tokens))
        row.ends += [0] * new
        for column in path:
            row.ends[column] = start + new
        previous = tokens
    return rows

"""Lay token sequences out in rows, so that a shared prefix is computed once and little is padding.

Sorted sequences are the depth-first walk of their trie. A row is a stretch of that walk, and a token sees
exactly its ancestors: token `j` is visible from `j` up to `visible_until[j]`, where its subtree stops.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

Tokens = tuple[int, ...]

# The search for the cheapest width stops here. Each trial is narrower by one token, and by one in `WIDTH_STEP`.
MIN_WIDTH = 32
WIDTH_STEP = 64


class Query(NamedTuple):
    """Tokens to run through a model. The logits after each of the last `reads` of them are wanted."""

    tokens: Tokens
    reads: int

    def read_lengths(self) -> range:
        """Return the length of each prefix after which the logits are read."""
        return range(len(self.tokens) - self.reads + 1, len(self.tokens) + 1)


@dataclass
class Row:
    """One row of a model's input, which holds one query or several.

    Attributes:
        tokens: The token in each column.
        positions: Each token's position in its own query.
        visible_until: For each token, the first column that no longer sees it.
        paths: The columns of each query's tokens, by the query's index.
    """

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    visible_until: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)


class _Layout(NamedTuple):
    """A width of rows and its cost. Layouts sort by their cost, and then by their width."""

    cost: float
    width: int


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Return the length of the longest prefix that two sequences share."""
    for place, (left, right) in enumerate(zip(first, second, strict=False)):
        if left != right:
            return place
    return min(len(first), len(second))


def batches(
    queries: Sequence[Query], order: list[int], max_tokens: int, max_reads: int, shared_reads: bool = False
) -> Iterator[list[int]]:
    """Cut `order` into batches of at most so many tokens and reads. A batch has at least one query.

    With `shared_reads`, what a query shares with the one before it is not counted.
    """
    batch: list[int] = []
    batch_tokens = 0
    batch_reads = 0
    for index in order:
        query = queries[index]
        new_tokens = len(query.tokens)
        if shared_reads and batch:
            new_tokens -= shared_length(queries[batch[-1]].tokens, query.tokens)

        too_many_tokens = batch_tokens + new_tokens > max_tokens
        too_many_reads = batch_reads + min(new_tokens, query.reads) > max_reads
        if batch and (too_many_tokens or too_many_reads):
            yield batch
            batch = []
            batch_tokens = 0
            batch_reads = 0
            new_tokens = len(query.tokens)

        batch.append(index)
        batch_tokens += new_tokens
        batch_reads += min(new_tokens, query.reads)
    if batch:
        yield batch


def pack(queries: Sequence[Query], order: list[int], width: int, doubling_width: float = 1024) -> list[Row]:
    """Return the cheapest rows of at most `width`, which no query may exceed. `order` sorts the queries by tokens.

    Narrow rows share less and pad more. In wide ones attention costs more: it doubles a token's cost at
    `doubling_width`.
    """
    sequences = [queries[index].tokens for index in order]
    lengths = [len(tokens) for tokens in sequences]
    new_tokens = [len(tokens) - shared_length(previous, tokens) for previous, tokens in pairwise([(), *sequences])]
    narrowest = max(MIN_WIDTH, *lengths)

    layouts = []
    while True:
        row_lengths = _row_lengths(lengths, new_tokens, width)
        widest = max(row_lengths)
        padded_tokens = len(row_lengths) * widest
        layouts.append(_Layout(cost=padded_tokens * (1 + widest / doubling_width), width=widest))
        width = widest - 1 - widest // WIDTH_STEP
        if width < narrowest:
            return _fill_rows(queries, order, min(layouts).width)


def one_query_per_row(queries: Sequence[Query], order: list[int]) -> list[Row]:
    """Return a row for each query, for a model or a query that cannot be packed."""
    rows = []
    for index in order:
        rows += _fill_rows(queries, [index], width=0)
    return rows


def _row_lengths(lengths: list[int], new_tokens: list[int], width: int) -> list[int]:
    """Return how long the rows of this width would be, without building them.

    A query adds its `new_tokens` to the row of the one before it, or else starts a row with its whole length.
    """
    row_lengths = [0]
    for length, added in zip(lengths, new_tokens, strict=True):
        if row_lengths[-1] + added > width:
            row_lengths.append(length)
        else:
            row_lengths[-1] += added
    return row_lengths


def _fill_rows(queries: Sequence[Query], order: list[int], width: int) -> list[Row]:
    """Put the queries into rows in this order, and start a new row whenever one would outgrow the width."""
    rows: list[Row] = []
    previous_tokens: Tokens = ()
    previous_path: list[int] = []
    for index in order:
        tokens = queries[index].tokens
        shared = shared_length(previous_tokens, tokens)
        if not rows or len(rows[-1].tokens) + len(tokens) - shared > width:
            rows.append(Row())
            shared = 0

        row = rows[-1]
        start = len(row.tokens)
        end = start + len(tokens) - shared
        path = [*previous_path[:shared], *range(start, end)]
        row.paths[index] = path
        row.tokens += tokens[shared:]
        row.positions += range(shared, len(tokens))
        row.visible_until += [end] * (end - start)
        for column in path[:shared]:
            row.visible_until[column] = end

        previous_tokens = tokens
        previous_path = path
    return rows

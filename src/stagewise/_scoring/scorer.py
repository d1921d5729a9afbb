"""Measure encoded facts on a model: the split, the control and the greedy answer of each."""

from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from stagewise._engine.cached import CachedForward
from stagewise._engine.generate import greedy_along
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.likelihood import finite_array
from stagewise._engine.packing import Query, Tokens
from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, ignore_progress
from stagewise._scoring.control import swap_partners
from stagewise._scoring.encode import Encoded
from stagewise._scoring.greedy import MALFORMED, WRONG, GreedyAnswer, finish_answers, top_tokens
from stagewise._scoring.split import STOP, any_of, split_tokens
from stagewise._scoring.valid import Ending, Node, walk


class _Path(NamedTuple):
    """One answer after one context.

    Attributes:
        nodes: The node at each position that is read.
        decodes: The index of the fact whose greedy answer this path starts, or None on a path of the control.
    """

    context: Tokens
    answer: Tokens
    nodes: list[Node]
    decodes: int | None

    def query(self) -> Query:
        """Return the query that reads the logits at each of the nodes."""
        reads = len(self.nodes)
        return Query(self.context + self.answer[: reads - 1], reads)


class _PathResults(NamedTuple):
    """The form loss and the content loss of each path, and the greedy answer of each fact."""

    form: np.ndarray
    content: np.ndarray
    greedy_answers: list[GreedyAnswer]


class Scorer:
    """Scores facts, which are given by their item numbers, with the swapped `control` or without.

    Attributes:
        items: The item numbers of this rank's share of the facts.
        facts: Those facts.
        paths: A path for each of their answers, and then the paths of the control.
    """

    def __init__(self, lm: LanguageModel, facts: Mapping[int, Encoded], control: bool) -> None:
        self.lm = lm
        all_facts = list(facts.values())
        share = lm.ranks.share(len(facts))
        self.items = list(facts)[share]
        self.facts = all_facts[share]

        self.paths: list[_Path] = []
        self._first_paths: list[int] = []  # where the paths of each fact start, and then those of each swapped fact
        self._swapped: list[int] = []  # the indices of the facts that have a control
        for index, fact in enumerate(self.facts):
            self._add_paths(fact, fact.context, decodes=index)
        if control:
            for index, partner in enumerate(swap_partners(all_facts)[share]):
                if partner is not None:
                    self._add_control(index, all_facts[partner].context)

    def __call__(self, advance: Advance = ignore_progress) -> pl.DataFrame:
        """Return a row for each fact. `advance` is called with the share of the work that is done."""
        tables = self.lm.on_each_rank(lambda: self._score_share(advance))
        return pl.concat(table for table in tables if table is not None)

    def _add_paths(self, fact: Encoded, context: Tokens, decodes: int | None) -> None:
        """Add a path for each of the fact's answers after this context."""
        self._first_paths.append(len(self.paths))
        for answer in fact.answers:
            nodes = walk(fact.valid, answer)
            if fact.next_token is not None and nodes[-1].after(fact.next_token) is not None:
                nodes[-1] = Ending(nodes[-1], fact.next_token)
            # The position after the answer matters only to decoding, or if a longer answer goes on there.
            if decodes is None and len(nodes[-1].children) == 0:
                nodes.pop()
            self.paths.append(_Path(context, answer, nodes, decodes))

    def _add_control(self, index: int, context: Tokens) -> None:
        """Add the paths of a fact's answers after its partner's context, if the model takes so many tokens."""
        fact = self.facts[index]
        longest_answer = max(map(len, fact.answers))
        if len(context) + longest_answer <= self.lm.forward.length:
            self._swapped.append(index)
            self._add_paths(fact, context, decodes=None)

    def _score_share(self, advance: Advance) -> pl.DataFrame | None:
        """Return the rows of this rank's facts, or None if it has none."""
        count = len(self.facts)
        if count == 0:
            return None
        with evaluating(self.lm.forward.model):
            results = self._run_paths(advance)
        # These hold the facts first, and then their controls.
        form, content = any_of(results.form, results.content, np.array(self._first_paths))

        # Where no shape fits, the list of answers serves only to end them: the whole loss is content.
        has_form = np.array([fact.has_form for fact in self.facts])
        with_controls_has_form = np.concatenate([has_form, has_form[self._swapped]])
        content += np.where(with_controls_has_form, 0, form)
        swapped_loss = np.full(count, np.nan)
        swapped_loss[self._swapped] = content[count:]

        answers = results.greedy_answers
        columns = {
            "item": self.items,
            "form_loss": np.where(has_form, form[:count], np.nan),
            "content_loss": content[:count],
            "swapped_loss": swapped_loss,
            "outcome": [_outcome(fact, answer) for fact, answer in zip(self.facts, answers, strict=True)],
            "said": [answer.text for answer in answers],
        }
        return pl.DataFrame(columns).fill_nan(None)

    def _run_paths(self, advance: Advance) -> _PathResults:
        """Run every path through the model, and finish each greedy answer while its tokens are in the KV cache."""
        form = np.zeros(len(self.paths))
        content = np.zeros(len(self.paths))
        answers: dict[int, GreedyAnswer] = {}
        cached = CachedForward(self.lm.forward)
        paths_done = 0
        for batch, logits in cached.run([path.query() for path in self.paths]):
            paths = [self.paths[index] for index in batch]
            form[batch], content[batch] = _split_paths(paths, logits)

            beginnings = _greedy_beginnings(paths, logits, answered=answers)
            facts = [self.facts[index] for index in beginnings]
            finished = finish_answers(cached, self.lm.vocabulary, facts, list(beginnings.values()))
            answers.update(zip(beginnings, finished, strict=True))

            cached.forget()
            paths_done += len(batch)
            advance(paths_done / len(self.paths))
        return _PathResults(form, content, [answers[index] for index in range(len(self.facts))])


def _split_paths(paths: list[_Path], logits: Tensor) -> np.ndarray:
    """Return [2, paths]: the form loss and the content loss of each path, from the logits at all their nodes."""
    nodes: list[Node] = []
    targets: list[int] = []
    path_starts = []
    for path in paths:
        path_starts.append(len(nodes))
        nodes += path.nodes
        targets += (*path.answer, STOP)[: len(path.nodes)]

    child_counts = [len(node.children) for node in nodes]
    rows = np.repeat(np.arange(len(nodes)), child_counts)
    children = np.concatenate([node.children for node in nodes], dtype=np.int64)
    may_end = np.array([node.ends for node in nodes])

    def on_device(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(logits.device)

    losses = split_tokens(
        logits, on_device(rows), on_device(children), on_device(may_end), on_device(np.array(targets))
    )
    return np.add.reduceat(finite_array(torch.stack(losses)), path_starts, axis=1)


def _greedy_beginnings(paths: list[_Path], logits: Tensor, answered: Container[int]) -> dict[int, Tokens]:
    """Return as much of each fact's greedy output as lies along a true answer, by the fact's index.

    Facts that are `answered` already are left out.
    """
    tops = top_tokens(logits)
    beginnings: dict[int, Tokens] = {}
    start = 0
    for path in paths:
        end = start + len(path.nodes)
        if path.decodes is not None and path.decodes not in answered:
            along_path = greedy_along(path.answer, tops[start:end])
            along_other_path = beginnings.get(path.decodes, ())
            beginnings[path.decodes] = max(along_other_path, along_path, key=len)
        start = end
    return beginnings


def _outcome(fact: Encoded, answer: GreedyAnswer) -> str:
    """Return the answer's outcome. In a kind that has no form, no answer is malformed: it is only wrong."""
    if answer.outcome == MALFORMED and not fact.has_form:
        return WRONG
    return answer.outcome

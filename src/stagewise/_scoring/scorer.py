"""Measure encoded facts on a model: the split, the control and the greedy answer of each."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from stagewise._data.corpus import Fact
from stagewise._engine.cached import CachedForward
from stagewise._engine.forward import NotFinite
from stagewise._engine.generate import follow
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Query, Tokens
from stagewise._models.borrowing import evaluating
from stagewise._progress import Advance, unheard
from stagewise._scoring.encode import Encoded
from stagewise._scoring.greedy import MALFORMED, WRONG, Said, decode, top_tokens
from stagewise._scoring.split import STOP, any_of, split_tokens
from stagewise._scoring.valid import Ending, Node, walk


class _Path(NamedTuple):
    """One answer after one context, with the node at each position that is read."""

    context: Tokens
    answer: Tokens
    nodes: list[Node]


def _before(fact: Fact) -> str:
    return fact.prompt or (fact.reply.lead if fact.reply else "")


def swap_partners(facts: Sequence[Encoded]) -> list[int | None]:
    """For each fact, another of its group and kind with none of its answers; the same in any order of facts."""
    members = defaultdict(list)
    for i, encoded in enumerate(facts):
        members[encoded.fact.group, id(encoded.valid)].append(i)
    partners: list[int | None] = [None] * len(facts)
    for ring in members.values():
        ring.sort(key=lambda i: (zlib.crc32((before := _before(facts[i].fact)).encode()), before))
        # Each fact looks round the ring. A run of facts with the same answers all end at the same partner.
        found: dict[frozenset[str], int | None] = {}
        for n in reversed(range(len(ring))):
            answers = frozenset(facts[ring[n]].fact.answers)
            if answers not in found:
                others = (ring[(n + ahead) % len(ring)] for ahead in range(1, len(ring)))
                found = {answers: next((j for j in others if answers.isdisjoint(facts[j].fact.answers)), None)}
            partners[ring[n]] = found[answers]
    return partners


class Scorer:
    """Scores the facts, which are given by their item numbers, with the swapped `control` or without."""

    def __init__(self, lm: LanguageModel, facts: Mapping[int, Encoded], control: bool) -> None:
        self.lm, self.forward, self.vocabulary = lm, lm.forward, lm.vocabulary
        every, own = list(facts.values()), lm.ranks.share(len(facts))
        self.items, self.facts = list(facts)[own], every[own]
        self.paths: list[_Path] = []
        self.firsts: list[int] = []
        for fact in self.facts:
            self._add(fact, fact.context, decoded=True)
        self.swapped: list[int] = []
        for i, partner in enumerate(swap_partners(every)[own] if control else ()):
            if partner is not None:
                fact, context = self.facts[i], every[partner].context
                if len(context) + max(map(len, fact.answers)) <= self.forward.length:
                    self.swapped.append(i)
                    self._add(fact, context, decoded=False)

    def _add(self, fact: Encoded, context: Tokens, decoded: bool) -> None:
        self.firsts.append(len(self.paths))
        for answer in fact.answers:
            nodes = walk(fact.valid, answer)
            if fact.after is not None and nodes[-1].after(fact.after):
                nodes[-1] = Ending(nodes[-1], fact.after)
            # The position after the answer matters only to decoding, or if a longer answer goes on there.
            self.paths.append(_Path(context, answer, nodes if decoded or len(nodes[-1].children) else nodes[:-1]))

    def __call__(self, advance: Advance = unheard) -> pl.DataFrame:
        """One row a fact. `advance` hears the share of the work that is done."""
        return pl.concat(table for table in self.lm.on_each_rank(lambda: self._own(advance)) if table is not None)

    def _own(self, advance: Advance) -> pl.DataFrame | None:
        if not (n := len(self.facts)):
            return None
        with evaluating(self.forward.model):
            form, content, said = self._run_paths(advance)
        form, content = any_of(form, content, np.array(self.firsts))

        # Where no shape fits, the list of answers serves only to end them: the whole loss is content.
        has_form = np.array([fact.has_form for fact in self.facts])
        content += form * ~np.concatenate([has_form, has_form[self.swapped]])
        swapped = np.full(n, np.nan)
        swapped[self.swapped] = content[n:]
        return pl.DataFrame(
            {
                "item": self.items,
                "form_loss": np.where(has_form, form[:n], np.nan),
                "content_loss": content[:n],
                "swapped_loss": swapped,
                "outcome": [
                    WRONG if s.outcome == MALFORMED and not formed else s.outcome
                    for s, formed in zip(said, has_form, strict=True)
                ],
                "said": [s.text for s in said],
            }
        ).fill_nan(None)

    def _run_paths(self, advance: Advance) -> tuple[np.ndarray, np.ndarray, list[Said]]:
        """Each path's form and content, and each fact's greedy answer."""
        form, content = np.zeros((2, len(self.paths)))
        queries = [Query(p.context + p.answer[: len(p.nodes) - 1], len(p.nodes)) for p in self.paths]
        owners = {self.firsts[n] + a: n for n, fact in enumerate(self.facts) for a in range(len(fact.answers))}
        cached = CachedForward(self.forward)
        said: dict[int, Said] = {}
        done = 0
        for batch, logits in cached.run(queries):
            paths = [self.paths[i] for i in batch]
            starts = np.cumsum([0, *(len(path.nodes) for path in paths)])
            form[batch], content[batch] = np.add.reduceat(_terms(paths, logits), starts[:-1], axis=1)
            # As much of the greedy output as lies along a true answer is known already.
            tops, begun = top_tokens(logits), dict[int, Tokens]()
            for i, path, start, end in zip(batch, paths, starts, starts[1:], strict=False):
                if (n := owners.get(i)) is not None and n not in said:
                    begun[n] = max(begun.get(n, ()), follow(path.answer, tops[start:end]), key=len)
            answers = decode(cached, self.vocabulary, [self.facts[n] for n in begun], list(begun.values()))
            said.update(zip(begun, answers, strict=True))
            cached.forget()
            done += len(batch)
            advance(done / len(self.paths))
        return form, content, [said[n] for n in range(len(self.facts))]


def _terms(paths: list[_Path], logits: torch.Tensor) -> np.ndarray:
    """Form and content at each position that the paths read."""
    nodes = [node for path in paths for node in path.nodes]
    rows = np.repeat(np.arange(len(nodes)), [len(node.children) for node in nodes])
    tokens = np.concatenate([node.children for node in nodes], dtype=np.int64)
    may_end = np.array([node.ends for node in nodes])
    target = np.array([token for path in paths for token in (*path.answer, STOP)[: len(path.nodes)]])
    arguments = (torch.from_numpy(array).to(logits.device) for array in (rows, tokens, may_end, target))
    terms = torch.stack(split_tokens(logits, *arguments)).cpu().double().numpy()
    if not np.isfinite(terms).all():
        raise NotFinite
    return terms

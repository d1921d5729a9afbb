"""The likeliest of a kind's answers, each scored in its whole sentence.

A fact's candidate sentences form a tree of tokens. A longer path is never likelier than its start, so the search
follows the likeliest open branch, and drops every branch that is already below a finished sentence. The result is
that of scoring them all.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import numpy as np
import torch

from stagewise._data.corpus import Corpus, Fact
from stagewise._engine.cached import CachedForward
from stagewise._engine.forward import NotFinite
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens, shared_length
from stagewise._engine.tokens import Vocabulary
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating
from stagewise._phrasing import quote
from stagewise._progress import Advance, unheard
from stagewise._scoring.encode import frame
from stagewise._scoring.split import STOP

# Branches followed in one pass, and the candidates that may be held at once.
BRANCHES = 192
CANDIDATES = 200_000


class _Search:
    def __init__(self, sentences: list[Tokens]) -> None:
        self.sentences = sentences
        self.best, self.winners = -math.inf, list[int]()
        shared = min(shared_length(min(sentences), max(sentences)), min(map(len, sentences)) - 1)
        # Each open branch: its cost so far, its tokens, and the candidates that lie along it.
        self._open = [(0.0, sentences[0][:shared], list(range(len(sentences))))]

    @property
    def done(self) -> bool:
        return not self._open or -self._open[0][0] < self.best

    def take(self, most: int) -> Iterator[tuple[float, Tokens, dict[int, list[int]]]]:
        """The likeliest open branches: each one's score, tokens, and candidates by their next token."""
        for _ in range(most):
            if self.done:
                return
            cost, tokens, members = heapq.heappop(self._open)
            children = defaultdict(list)
            for member in members:
                children[self.sentences[member][len(tokens)]].append(member)
            yield -cost, tokens, children

    def reach(self, score: float, tokens: Tokens, members: list[int]) -> None:
        if score < self.best:
            return
        if ended := [member for member in members if len(self.sentences[member]) == len(tokens)]:
            self.best, self.winners = score, ended + (self.winners if score == self.best else [])
        if len(ended) < len(members):
            heapq.heappush(self._open, (-score, tokens, [member for member in members if member not in ended]))


def _sentences(data: Corpus, fact: Fact, vocabulary: Vocabulary, length: int) -> list[Tokens]:
    before, after, _, templated, guard = frame(data, fact.prompt, fact.reply, fact.row, vocabulary)
    if fact.ranked_in:
        before, after = map(guard, fact.ranked_in)
        templated = False
    answers = map(guard, data.kinds[fact.kind].answers)
    texts = [before + (answer if before else answer[:1].upper() + answer[1:]) + after for answer in answers]
    sentences = vocabulary.whole(texts, templated)
    # Where the candidates differ in their first token, that needs a score too.
    if len({tokens[0] for tokens in sentences}) > 1 or min(map(len, sentences)) < 2:
        sentences = [(*vocabulary.start(), *tokens) for tokens in sentences]
    if (longest := max(map(len, sentences))) > length:
        raise InputError(
            f"{data.source}, row {fact.row}: {quote(fact.prompt)} takes {longest:,} tokens with its longest "
            f"candidate, and the model takes {length:,}. Shorten it, or use a model with a longer context."
        )
    # With nothing after it, an answer that a longer one starts with must pay for stopping, as it does in the split.
    starts = set() if after else {a for a, b in pairwise(sorted(set(sentences))) if b[: len(a)] == a}
    return [(*tokens, STOP) if tokens in starts else tokens for tokens in sentences]


def best_candidates(
    lm: LanguageModel, data: Corpus, facts: Sequence[Fact], advance: Advance = unheard
) -> list[tuple[str, ...]]:
    """Each fact's likeliest answer among all those of its kind. Several are a tie."""
    found: dict[int, tuple[str, ...]] = {}
    searches: dict[int, _Search] = {}
    waiting = iter(sorted(range(len(facts)), key=lambda i: facts[i].prompt))
    largest = max((len(data.kinds[fact.kind].answers) for fact in facts), default=1)
    room = max(1, min(BRANCHES, CANDIDATES // largest))
    with evaluating(lm.model):
        cached = CachedForward(lm.forward)
        while len(found) < len(facts):
            # Facts start in large lots, since each lot's prompts take a pass of their own.
            if len(searches) <= room // 2:
                for i in islice(waiting, room - len(searches)):
                    searches[i] = _Search(_sentences(data, facts[i], lm.vocabulary, lm.forward.length))
            _follow(cached, list(searches.values()))
            for i in [i for i, search in searches.items() if search.done]:
                found[i] = tuple(data.kinds[facts[i].kind].answers[n] for n in sorted(searches.pop(i).winners))
            advance(len(found) / len(facts))
    return [found[i] for i in range(len(facts))]


def _follow(cached: CachedForward, searches: list[_Search]) -> None:
    """Take each search a token further along its likeliest branches."""
    branches = [(search, *branch) for search in searches for branch in search.take(-(-BRANCHES // len(searches)))]
    for batch, logits in cached.extend([tokens for _, _, tokens, _ in branches]):
        pairs = [(row, token) for row, i in enumerate(batch) for token in branches[i][3]]
        rows, columns = torch.tensor(pairs, device=logits.device).T
        log_p, stops = logits.log_softmax(-1), columns == STOP
        found = log_p[rows, columns]
        log_p[rows[~stops], columns[~stops]] = -torch.inf
        found[stops] = log_p[rows[stops]].logsumexp(-1)
        terms = found.cpu().numpy()
        if not np.isfinite(terms).all():
            raise NotFinite
        for (row, token), term in zip(pairs, terms.tolist(), strict=True):
            search, score, tokens, children = branches[batch[row]]
            search.reach(score + term, (*tokens, token), children[token])

"""The likeliest of a kind's answers, each scored in its whole sentence.

A fact's candidate sentences form a tree of tokens. A longer path is never likelier than its start, so the search
follows the likeliest open branch, and drops every branch that is already below a finished sentence. The result is
that of scoring them all.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from stagewise._data.corpus import Corpus, Fact
from stagewise._engine.cached import CachedForward
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.likelihood import finite_array
from stagewise._engine.packing import Tokens, shared_length
from stagewise._engine.tokens import Vocabulary
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating
from stagewise._phrasing import quote
from stagewise._progress import Advance, ignore_progress
from stagewise._scoring.encode import frame
from stagewise._scoring.split import STOP

# Branches followed in one pass, and the candidates that may be held at once.
BRANCHES = 192
CANDIDATES = 200_000


class _Branch(NamedTuple):
    """The `tokens` that some `candidates` start with, and their `loss` so far. The likeliest branch sorts first."""

    loss: float
    tokens: Tokens
    candidates: list[int]


class _Fork(NamedTuple):
    """A branch of a search that is about to be followed, with its candidates by their next token."""

    search: "_Search"
    branch: _Branch
    candidates_by_token: dict[int, list[int]]


class _Search:
    """The search for the likeliest of one fact's sentences. `winners` are the indices of the best finished ones."""

    def __init__(self, sentences: list[Tokens]) -> None:
        self.winners: list[int] = []
        self._sentences = sentences
        self._best_loss = math.inf
        # What the first and the last sentence share in sorted order, all share. Each must keep a token to be scored.
        shared = shared_length(min(sentences), max(sentences))
        trunk_length = min(shared, min(map(len, sentences)) - 1)
        trunk = _Branch(0.0, sentences[0][:trunk_length], list(range(len(sentences))))
        self._open_branches = [trunk]  # a heap

    @property
    def done(self) -> bool:
        """Whether no open branch can be as likely as the best finished sentence."""
        return not self._open_branches or self._open_branches[0].loss > self._best_loss

    def take_likeliest(self, most: int) -> list[_Fork]:
        """Remove at most so many of the likeliest open branches, and return them."""
        forks: list[_Fork] = []
        while len(forks) < most and not self.done:
            branch = heapq.heappop(self._open_branches)
            depth = len(branch.tokens)
            candidates_by_token = defaultdict(list)
            for candidate in branch.candidates:
                next_token = self._sentences[candidate][depth]
                candidates_by_token[next_token].append(candidate)
            forks.append(_Fork(self, branch, candidates_by_token))
        return forks

    def add_branch(self, loss: float, tokens: Tokens, candidates: list[int]) -> None:
        """Record the candidates that end with these tokens, and open a branch for the others, if they can still win."""
        if loss > self._best_loss:
            return
        finished = [candidate for candidate in candidates if len(self._sentences[candidate]) == len(tokens)]
        if finished:
            if loss < self._best_loss:
                self._best_loss = loss
                self.winners = []
            self.winners += finished
        if len(finished) < len(candidates):
            unfinished = [candidate for candidate in candidates if candidate not in finished]
            heapq.heappush(self._open_branches, _Branch(loss, tokens, unfinished))


def best_candidates(
    lm: LanguageModel, data: Corpus, facts: Sequence[Fact], advance: Advance = ignore_progress
) -> list[tuple[str, ...]]:
    """Return each fact's likeliest answer among all those of its kind. Several are a tie."""
    largest_kind = max((len(data.kinds[fact.kind].answers) for fact in facts), default=1)
    max_searches = max(1, min(BRANCHES, CANDIDATES // largest_kind))
    waiting = iter(sorted(range(len(facts)), key=lambda index: facts[index].prompt))
    searches: dict[int, _Search] = {}
    best: dict[int, tuple[str, ...]] = {}
    with evaluating(lm.model):
        cached = CachedForward(lm.forward)
        while len(best) < len(facts):
            # Facts start in large lots, since each lot's prompts take a pass of their own.
            if len(searches) <= max_searches // 2:
                for index in islice(waiting, max_searches - len(searches)):
                    searches[index] = _Search(_sentences(data, facts[index], lm.vocabulary, lm.forward.length))
            _follow_branches(cached, list(searches.values()))

            finished = [index for index, search in searches.items() if search.done]
            for index in finished:
                winners = sorted(searches.pop(index).winners)
                answers = data.kinds[facts[index].kind].answers
                best[index] = tuple(answers[winner] for winner in winners)
            advance(len(best) / len(facts))
    return [best[index] for index in range(len(facts))]


def _sentences(data: Corpus, fact: Fact, vocabulary: Vocabulary, length: int) -> list[Tokens]:
    """Return the tokens of the fact's sentence with each answer of its kind, for a model that takes `length` tokens."""
    before, after, _, templated, guard = frame(data, fact.prompt, fact.reply, fact.row, vocabulary)
    if fact.ranked_in:
        before, after = map(guard, fact.ranked_in)
        templated = False
    answers = [guard(answer) for answer in data.kinds[fact.kind].answers]
    if not before:
        answers = [answer[:1].upper() + answer[1:] for answer in answers]
    sentences = vocabulary.whole([before + answer + after for answer in answers], templated)

    # Where the candidates differ in their first token, that needs a score too.
    first_tokens = {tokens[0] for tokens in sentences}
    if len(first_tokens) > 1 or min(map(len, sentences)) < 2:
        start = vocabulary.start()
        sentences = [start + tokens for tokens in sentences]

    longest = max(map(len, sentences))
    if longest > length:
        raise InputError(
            f"{data.source}, row {fact.row}: {quote(fact.prompt)} takes {longest:,} tokens with its longest "
            f"candidate, and the model takes {length:,}. Shorten it, or use a model with a longer context."
        )
    return sentences if after else _with_stops(sentences)


def _with_stops(sentences: list[Tokens]) -> list[Tokens]:
    """Add `STOP` to each sentence that a longer one starts with.

    With nothing after it, such an answer must pay for stopping, as it does in the split.
    """
    prefixes = set()
    for sentence, next_sentence in pairwise(sorted(set(sentences))):
        if next_sentence[: len(sentence)] == sentence:
            prefixes.add(sentence)
    return [(*sentence, STOP) if sentence in prefixes else sentence for sentence in sentences]


def _follow_branches(cached: CachedForward, searches: list[_Search]) -> None:
    """Take each search a token further along its likeliest branches."""
    branches_per_search = math.ceil(BRANCHES / len(searches))
    forks: list[_Fork] = []
    for search in searches:
        forks += search.take_likeliest(branches_per_search)

    for batch, logits in cached.extend([fork.branch.tokens for fork in forks]):
        steps = []  # a row of the logits, and a token that may come next there
        for row, index in enumerate(batch):
            steps += [(row, token) for token in forks[index].candidates_by_token]
        for (row, token), log_probability in zip(steps, _step_log_probabilities(logits, steps), strict=True):
            search, branch, candidates_by_token = forks[batch[row]]
            search.add_branch(branch.loss - log_probability, (*branch.tokens, token), candidates_by_token[token])


def _step_log_probabilities(logits: Tensor, steps: list[tuple[int, int]]) -> list[float]:
    """Return the log-probability of each pair of a row and a token.

    That of `STOP` is summed over every token with which no candidate goes on.
    """
    rows, tokens = torch.tensor(steps, device=logits.device).T
    stops = tokens == STOP
    log_p = logits.log_softmax(-1)
    terms = log_p[rows, tokens]
    log_p[rows[~stops], tokens[~stops]] = -torch.inf
    terms[stops] = log_p[rows[stops]].logsumexp(-1)
    return finite_array(terms).tolist()

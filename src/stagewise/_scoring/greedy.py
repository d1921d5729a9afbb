"""What the model says, decoded only for as long as it could still be a valid answer."""

from collections.abc import Sequence
from typing import NamedTuple

import regex
import torch
from torch import Tensor

from stagewise._engine.cached import CachedForward
from stagewise._engine.packing import Tokens
from stagewise._engine.tokens import Vocabulary
from stagewise._scoring.encode import Encoded
from stagewise._scoring.valid import Node, walk
from stagewise._text.shapes import FRAGMENT

CORRECT = "correct"
WRONG = "wrong"
MALFORMED = "malformed"

# This stands for the likeliest token where two are equally likely.
TIE = -1
# The search for the likeliest token divides the vocabulary into blocks of this size.
BLOCK = 128
# An open kind's answer is malformed once it is this many tokens longer than the true one.
OVERRUN = 32
# This many tokens after an answer settle whether its last word or number goes on.
LOOK_AHEAD = 3

# These are matched against an answer's last character and the text after it.
# Scripts that are written without spaces have a word's end after every character.
_LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"
_WORD_GOES_ON = _LETTER + _LETTER
_NUMBER_GOES_ON = r"\d[.,]\d"
_RUNS_ON = regex.compile(rf"(?V1){_WORD_GOES_ON}|{_NUMBER_GOES_ON}")
_MARK_AFTER_DIGIT = r"\d[.,]"
_UNFINISHED_CHARACTER = rf".{FRAGMENT}+"
_MAY_RUN_ON = regex.compile(rf"{_MARK_AFTER_DIGIT}|{_UNFINISHED_CHARACTER}")


class GreedyAnswer(NamedTuple):
    """The `text` that a model said for a fact, and its `outcome`: correct, wrong or malformed."""

    outcome: str
    text: str


def top_tokens(logits: Tensor) -> list[int]:
    """Return the likeliest token of each row, or `TIE`. A tie is no choice, and never a right answer."""
    # `topk` is six times slower than `amax`, so it sees only the two best blocks and the remainder.
    rows, vocabulary_size = logits.shape
    blocks = vocabulary_size // BLOCK
    remainder_start = blocks * BLOCK
    block_maxima = logits[:, :remainder_start].unflatten(1, (blocks, BLOCK)).amax(-1)
    best_blocks = block_maxima.topk(min(2, blocks)).indices

    all_tokens = torch.arange(vocabulary_size, device=logits.device)
    in_best_blocks = (best_blocks[..., None] * BLOCK + all_tokens[:BLOCK]).flatten(1)
    in_remainder = all_tokens[remainder_start:].expand(rows, -1)
    candidates = torch.cat([in_best_blocks, in_remainder], dim=1)

    best_two, places = logits.gather(1, candidates).topk(2)
    winners = candidates.gather(1, places)[:, 0]
    is_tie = best_two[:, 0] == best_two[:, 1]
    return torch.where(is_tie, TIE, winners).tolist()


def finish_answers(
    cached: CachedForward, vocabulary: Vocabulary, facts: Sequence[Encoded], beginnings: list[Tokens]
) -> list[GreedyAnswer]:
    """Finish each fact's greedy answer from the tokens that scoring has already shown."""
    outputs = list(beginnings)
    answers: dict[int, GreedyAnswer] = {}
    waiting = list(range(len(facts)))
    while waiting:
        for index in waiting:
            is_cut_off = len(outputs[index]) > _max_tokens(facts[index], cached.forward.length)
            answer = _judge(facts[index], outputs[index], vocabulary, is_cut_off)
            if answer is not None:
                answers[index] = answer
        waiting = [index for index in waiting if index not in answers]

        sequences = [facts[index].context + outputs[index] for index in waiting]
        for batch, logits in cached.extend(sequences):
            for place, token in zip(batch, top_tokens(logits), strict=True):
                outputs[waiting[place]] += (token,)
    return [answers[index] for index in range(len(facts))]


def _max_tokens(fact: Encoded, length: int) -> int:
    """Return how long an output may be and still get another token, in a model that takes `length` tokens."""
    longest_answer = max(map(len, fact.answers))
    return min(length - len(fact.context), longest_answer + OVERRUN)


def _judge(fact: Encoded, output: Tokens, vocabulary: Vocabulary, is_cut_off: bool) -> GreedyAnswer | None:
    """Return the answer that the output gives, or None while that depends on tokens still to come."""
    nodes = walk(fact.valid, output)
    is_still_valid = len(nodes) > len(output)
    if is_still_valid and not is_cut_off:
        return None
    answer_length = _answer_length(fact, output, nodes)
    if answer_length is None:
        return _malformed(output, vocabulary)

    answer = output[:answer_length]
    rest = output[answer_length:]
    text = vocabulary.text(answer)
    ending = text[-1:] + vocabulary.text(rest)
    can_look_further = len(rest) < LOOK_AHEAD and TIE not in rest and not is_cut_off
    if can_look_further and _MAY_RUN_ON.fullmatch(ending):
        return None
    if _RUNS_ON.match(ending):
        return _malformed(output, vocabulary)

    text = text.strip()
    is_right = answer in fact.answers or text in map(str.strip, vocabulary.texts(fact.answers))
    return GreedyAnswer(CORRECT if is_right else WRONG, text)


def _answer_length(fact: Encoded, output: Tokens, nodes: list[Node]) -> int | None:
    """Return how many of the output's tokens are its answer, or None if it starts with no valid one.

    The answer is a true one that its sentence follows, or else the longest valid one that the output starts with.
    """
    for answer in reversed(fact.answers):
        if output[: len(answer) + 1] == (*answer, fact.next_token):
            return len(answer)
    for length in reversed(range(len(nodes))):
        if nodes[length].ends:
            return length
    return None


def _malformed(output: Tokens, vocabulary: Vocabulary) -> GreedyAnswer:
    ordinary_tokens = [token for token in output if token not in vocabulary.special]
    return GreedyAnswer(MALFORMED, vocabulary.text(ordinary_tokens).strip(" ") + "…")

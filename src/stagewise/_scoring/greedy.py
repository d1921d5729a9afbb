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
from stagewise._scoring.valid import walk
from stagewise._text.shapes import FRAGMENT

CORRECT, WRONG, MALFORMED = OUTCOMES = ("correct", "wrong", "malformed")
TIE = -1
BLOCK = 128
# An open kind's answer is malformed once it is this many tokens longer than the true one.
OVERRUN = 32

# Scripts that are written without spaces have a word's end after every character.
_LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"
_RUNS_ON = regex.compile(rf"(?V1){_LETTER}{_LETTER}|\d[.,]\d")
_MAY_RUN_ON = regex.compile(rf"\d[.,]|.{FRAGMENT}+")


class Said(NamedTuple):
    outcome: str
    text: str


def top_tokens(logits: Tensor) -> list[int]:
    """The likeliest token of each row. A tie is no choice, and never a right answer."""
    # `topk` is six times slower than `amax`, so it sees only the two best blocks and the remainder.
    whole = logits.shape[1] // BLOCK * BLOCK
    blocks = logits[:, :whole].unflatten(1, (whole // BLOCK, BLOCK)).amax(-1).topk(min(2, whole // BLOCK)).indices
    every = torch.arange(logits.shape[1], device=logits.device)
    near = torch.cat([(blocks[..., None] * BLOCK + every[:BLOCK]).flatten(1), every[whole:].expand(len(logits), -1)], 1)
    best, places = logits.gather(1, near).topk(2)
    return torch.where(best[:, 0] == best[:, 1], TIE, near.gather(1, places)[:, 0]).tolist()


def decode(cached: CachedForward, vocabulary: Vocabulary, facts: Sequence[Encoded], begun: list[Tokens]) -> list[Said]:
    """Finish each fact's greedy answer from the tokens that scoring has already shown."""
    outputs = list(begun)
    results: dict[int, Said] = {}
    waiting = list(range(len(facts)))
    while waiting:
        for i in waiting:
            fact = facts[i]
            room = min(cached.forward.length - len(fact.context), max(map(len, fact.answers)) + OVERRUN)
            if said := _judge(fact, outputs[i], vocabulary, last_chance=room < len(outputs[i])):
                results[i] = said
        waiting = [i for i in waiting if i not in results]
        for batch, logits in cached.extend([facts[i].context + outputs[i] for i in waiting]):
            for n, token in zip(batch, top_tokens(logits), strict=True):
                outputs[waiting[n]] += (token,)
    return [results[i] for i in range(len(facts))]


def _judge(fact: Encoded, output: Tokens, vocabulary: Vocabulary, last_chance: bool) -> Said | None:
    """The outcome, or None while it depends on tokens still to come."""
    nodes = walk(fact.valid, output)
    if len(nodes) > len(output) and not last_chance:
        return None
    # The answer is the longest valid one that the output starts with, or a true one that its sentence follows.
    ends = [n for n, node in enumerate(nodes) if node.ends]
    true = [len(a) for a in fact.answers if output[: len(a) + 1] == (*a, fact.after)]
    if true or ends:
        answer, rest = output[: (true or ends)[-1]], output[(true or ends)[-1] :]
        text = vocabulary.text(answer)
        ending = text[-1:] + vocabulary.text(rest)
        if _MAY_RUN_ON.fullmatch(ending) and len(rest) < 3 and TIE not in rest and not last_chance:
            return None
        if not _RUNS_ON.match(ending):
            right = answer in fact.answers or text.strip() in map(str.strip, vocabulary.texts(fact.answers))
            return Said(CORRECT if right else WRONG, text.strip())
    return Said(MALFORMED, vocabulary.text([t for t in output if t not in vocabulary.special]).strip(" ") + "…")

"""Why a model lost facts that the one before it had. A suspect is put right, and the facts are asked for again."""

import gc
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from stagewise._analysis.means import IS_RECALLED
from stagewise._data.corpus import Corpus, Question
from stagewise._data.selection import spread
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens, shared_length
from stagewise._engine.tokens import Vocabulary
from stagewise._export import analysis as e
from stagewise._export.weight_samples import Sample, distance, is_rounded_copy, sample_weights, share_kept
from stagewise._grading.grader import Grader
from stagewise._models.checkpoints import Checkpoint
from stagewise._models.ends import end_tokens, saved_end_tokens
from stagewise._models.gguf import header
from stagewise._models.hub import is_gguf, located, saved_precision
from stagewise._models.loading import load_model
from stagewise._models.options import Loading
from stagewise._models.traits import is_quantized
from stagewise._models.types import Model, Tokenizer
from stagewise._phrasing import quote
from stagewise._probes.grading import graded_replies
from stagewise._record.replies import questions_in
from stagewise._scoring.recall import asked_tokens, reply_frame

COMPARED = 32  # prompts, if no fact was lost


@dataclass
class Side:
    """A model that is loaded only when its weights are needed, and is not kept."""

    checkpoint: Checkpoint
    how: Loading
    tokenizer: Tokenizer
    base: str | None = None
    stored_as: str = field(default="", init=False)
    quantized: bool = field(default=False, init=False)
    _sample: Sample | None = field(default=None, init=False)

    @cached_property
    def place(self) -> str:
        return located(self.checkpoint.name, self.checkpoint.revision)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokenizer, len(self.tokenizer))

    @cached_property
    def ends(self) -> set[int]:
        return saved_end_tokens(self.place, self.base, self.tokenizer)

    def load(self) -> Model:
        gc.collect()  # the model before may be held in a cycle
        model, _ = load_model(self.place, self.how, self.base, tokenizer=self.tokenizer)
        self._sample, self.quantized = sample_weights(model), is_quantized(model)
        if is_gguf(self.place):
            self.stored_as, self.quantized = header(self.place)[:2]
        elif self.quantized:
            self.stored_as = self.how.quantize or "quantised"
        else:
            self.stored_as = saved_precision(self.place, self.base) or "float32"
        return model

    @property
    def sample(self) -> Sample:
        if self._sample is None:
            self.load()
        return self._sample or {}


class Tuning(NamedTuple):
    """A model before tuning and after it, without the noise of quantising."""

    base: Side
    tuned: Side

    def kept(self, before: Side, after: Side) -> float | None:
        """How much of the change that one copy has is left in the next."""
        had, has = (share_kept(self.base.sample, self.tuned.sample, side.sample) for side in (before, after))
        return None if had is None or has is None or had < e.NONE else has / had


def _other_prompt(data: Corpus, questions: list[Question], before: Side, after: Side) -> tuple[str, str] | None:
    """The first place at which the two read a prompt differently."""
    for question in questions:
        was, now = (_pieces(side, asked_tokens(data, question, side.vocabulary)) for side in (before, after))
        if was != now:
            at = max(shared_length(was, now) - 2, 0)
            first, second = ("".join(pieces[at : at + 12]) for pieces in (was, now))
            if first == second:
                first, second = ("|".join(pieces[at : at + 12]) for pieces in (was, now))
            return quote(first, 70), quote(second, 70)
    return None


def _pieces(side: Side, tokens: Tokens | list[int]) -> list[str]:
    return side.vocabulary.texts([[token] for token in tokens])


def _other_end(data: Corpus, question: Question, before: Side, after: Side) -> tuple[str, str] | None:
    """The token that closes a trained reply, if only the first model stops at it."""
    text = reply_frame(data, question, before.vocabulary)
    closing = before.vocabulary.whole([text.after], True)[0] if text.templated else (before.tokenizer.eos_token_id,)
    used, stops = _pieces(before, [t for t in closing if t in before.ends][:1]), _pieces(after, sorted(after.ends))
    return (repr(used[0]), " and ".join(map(repr, stops)) or "its limit") if used and used[0] not in stops else None


def _still_lost(
    model: Model, tokenizer: Tokenizer, ends: set[int], data: Corpus, questions: list[Question], grader: Grader
) -> list[Question]:
    lm = LanguageModel(model, tokenizer)
    lm.ends = end_tokens(lm.model, tokenizer) | ends
    replies = graded_replies(lm, data, questions, grader)
    return questions_in(replies.filter(~IS_RECALLED))


def diagnosed(
    step: e.Step, data: Corpus, lost: list[Question], before: Side, after: Side, tuning: Tuning | None, grader: Grader
) -> e.Step:
    """The step with its causes. Each lost wording goes to the first repair that brings it back, or to the weights."""
    shown = [*lost, *spread(data.questions, COMPARED)]
    if not shown:
        return step
    end, prompt = _other_end(data, shown[0], before, after), _other_prompt(data, shown, before, after)
    causes = []
    asked = lost
    model = after.load() if lost else None
    for name, found, tokenizer in ((e.END_TOKEN, end, after.tokenizer), (e.TEMPLATE, prompt, before.tokenizer)):
        if found:
            left = asked
            # Another model's tokens would mean nothing to this one.
            if asked and model is not None and _same_words(before, after):
                left = _still_lost(model, tokenizer, before.ends, data, asked, grader)
            causes.append(e.Cause(name, len(asked) - len(left), *found))
            asked = left
    del model
    if not (rest := len(lost) - sum(cause.wordings for cause in causes)):
        return replace(step, causes=tuple(causes))
    kept = tuning.kept(before, after) if tuning else None
    moved = distance(before.sample, after.sample)
    quantized = before.quantized or after.quantized
    name = e.weights_cause(kept, moved, quantized, is_rounded_copy(before.sample, after.sample))
    return replace(
        step, causes=(e.Cause(name, rest, before.stored_as, after.stored_as), *causes), kept=kept, moved=moved
    )


def _same_words(before: Side, after: Side) -> bool:
    some = list(spread(range(min(before.vocabulary.size, after.vocabulary.size)), 200))
    same = [a == b for a, b in zip(_pieces(before, some), _pieces(after, some), strict=True)]
    return sum(same) > 0.9 * len(same) and after.vocabulary.size >= before.vocabulary.size


def served_causes(step: e.Step, data: Corpus, side: Side | None, counted: list[tuple[Question, int]]) -> e.Step:
    """A server shows only how many tokens it `counted` in each prompt, which can be held against a model's own.

    Nothing can be put right there, so no lost fact is put down to the template.
    """
    causes = [e.Cause(e.SERVER, len(step.lost))] if step.lost else []
    if side and counted:
        compared = spread(counted, COMPARED)
        local = [len(asked_tokens(data, question, side.vocabulary)) for question, _ in compared]
        served = [tokens for _, tokens in compared]
        if all(here != there for here, there in zip(local, served, strict=True)):
            sizes = f"a prompt as {local[0]} tokens", f"it as {served[0]}"
            causes.insert(0, e.Cause(e.TEMPLATE, 0, *sizes))
    return replace(step, causes=tuple(causes))

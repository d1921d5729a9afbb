"""Find why a model lost facts that the one before it had. A suspect is put right, and the facts are asked again."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from stagewise._analysis.means import IS_RECALLED
from stagewise._data.corpus import Corpus, Question
from stagewise._data.selection import evenly_spaced
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens, shared_length
from stagewise._engine.tokens import Vocabulary
from stagewise._export.analysis import END_TOKEN, MOST_KEPT_IF_NOT_MERGED, SERVER, TEMPLATE, Cause, Step, weights_cause
from stagewise._export.weight_samples import WeightSample, distance, is_rounded_copy, sample_weights, share_kept
from stagewise._grading.grader import Grader
from stagewise._models.checkpoints import Checkpoint
from stagewise._models.ends import end_tokens, saved_end_tokens
from stagewise._models.gguf import header
from stagewise._models.hub import is_gguf, resolve_revision, saved_precision
from stagewise._models.loading import load_model
from stagewise._models.options import Loading
from stagewise._models.traits import is_quantized
from stagewise._models.types import Model, Tokenizer
from stagewise._phrasing import quote
from stagewise._probes.grading import graded_replies
from stagewise._record.replies import questions_in_table
from stagewise._scoring.recall import asked_tokens, reply_frame

# Besides the lost ones, this many prompts are compared token by token.
_COMPARED_PROMPTS = 32
# Where two prompts differ, so many tokens are quoted, of which so many come before the difference.
_QUOTED_TOKENS = 12
_QUOTED_TOKENS_BEFORE = 2
_QUOTED_CHARACTERS = 70
# Two models share a vocabulary if, of so many ids, more than this share stand for the same text.
_COMPARED_IDS = 200
_SAME_VOCABULARY_SHARE = 0.9


@dataclass
class ComparedModel:
    """One of two models that are compared. It is loaded only when its weights are needed, and is not kept.

    Attributes:
        checkpoint: Which model it is.
        loading: How to load it.
        tokenizer: Its tokenizer.
        base: Its base model, if it is an adapter.
        stored_as: The type of its weights, such as bfloat16 or Q4_K_M. It is known once the model has been loaded.
        quantized: Whether it is quantised, which is also known only then.
    """

    checkpoint: Checkpoint
    loading: Loading
    tokenizer: Tokenizer
    base: str | None = None
    stored_as: str = field(default="", init=False)
    quantized: bool = field(default=False, init=False)
    _sample: WeightSample | None = field(default=None, init=False)

    @cached_property
    def place(self) -> str:
        """Return where the model's files lie."""
        return resolve_revision(self.checkpoint.name, self.checkpoint.revision)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """Return the vocabulary of its tokenizer."""
        return Vocabulary(self.tokenizer, len(self.tokenizer))

    @cached_property
    def ends(self) -> set[int]:
        """Return the tokens at which the model stops a reply."""
        return saved_end_tokens(self.place, self.base, self.tokenizer)

    def load(self) -> Model:
        """Load the model, and keep a sample of its weights and how they are stored."""
        gc.collect()  # The model before may be held in a cycle.
        model, _ = load_model(self.place, self.loading, self.base, tokenizer=self.tokenizer)
        self._sample = sample_weights(model)
        if is_gguf(self.place):
            gguf_header = header(self.place)
            self.quantized = gguf_header.quantized
            self.stored_as = gguf_header.stored_as
        elif is_quantized(model):
            self.quantized = True
            self.stored_as = self.loading.quantize or "quantised"
        else:
            self.quantized = False
            self.stored_as = saved_precision(self.place, self.base) or "float32"
        return model

    @property
    def sample(self) -> WeightSample:
        """Return the sample of the model's weights. This loads the model, unless it has been loaded before."""
        if self._sample is None:
            self.load()
        assert self._sample is not None
        return self._sample

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """Return the text of each of these tokens."""
        return self.vocabulary.texts([[token] for token in tokens])


class TuningChange(NamedTuple):
    """A model before tuning and after it, without the noise of quantising."""

    base: ComparedModel
    tuned: ComparedModel

    def kept(self, before: ComparedModel, after: ComparedModel) -> float | None:
        """Return how much of the tuning that one copy has is left in the next, or None if that cannot be told."""
        share_before = share_kept(self.base.sample, self.tuned.sample, before.sample)
        share_after = share_kept(self.base.sample, self.tuned.sample, after.sample)
        if share_before is None or share_after is None or share_before < MOST_KEPT_IF_NOT_MERGED:
            return None
        return share_after / share_before


class _Suspect(NamedTuple):
    """A difference between two models that may have lost facts.

    Attributes:
        name: The name of the cause.
        before: What the first model has.
        after: What the second model has.
        tokenizer: The tokenizer under which the second model is asked again, to put the difference right.
    """

    name: str
    before: str
    after: str
    tokenizer: Tokenizer


def diagnose_step(
    step: Step,
    data: Corpus,
    lost: list[Question],
    before: ComparedModel,
    after: ComparedModel,
    tuning: TuningChange | None,
    grader: Grader,
) -> Step:
    """Return the step with its causes.

    Each lost wording is put down to the first repair that brings it back, or else to the weights.
    """
    compared = [*lost, *evenly_spaced(data.questions, _COMPARED_PROMPTS)]
    if not compared:
        return step
    differences = (
        _end_token_difference(data, compared[0], before, after),
        _prompt_difference(data, compared, before, after),
    )
    suspects = [suspect for suspect in differences if suspect is not None]
    causes = _try_repairs(suspects, data, lost, before, after, grader)
    unexplained = len(lost) - sum(cause.wordings for cause in causes)
    if not unexplained:
        return replace(step, causes=tuple(causes))

    kept = tuning.kept(before, after) if tuning else None
    moved = distance(before.sample, after.sample)
    quantized = before.quantized or after.quantized
    name = weights_cause(kept, moved, quantized, is_rounded_copy(before.sample, after.sample))
    cause_in_weights = Cause(name, unexplained, before.stored_as, after.stored_as)
    return replace(step, causes=(cause_in_weights, *causes), kept=kept, moved=moved)


def _end_token_difference(
    data: Corpus, question: Question, before: ComparedModel, after: ComparedModel
) -> _Suspect | None:
    """Return the token that closes a trained reply as a suspect, if only the first model stops at it."""
    closing_ends = [token for token in _closing_tokens(data, question, before) if token in before.ends]
    if not closing_ends:
        return None
    (trained_end,) = before.pieces(closing_ends[:1])
    stops = after.pieces(sorted(after.ends))
    if trained_end in stops:
        return None
    stops_in_words = " and ".join(repr(stop) for stop in stops) if stops else "its limit"
    return _Suspect(END_TOKEN, repr(trained_end), stops_in_words, after.tokenizer)


def _closing_tokens(data: Corpus, question: Question, side: ComparedModel) -> Tokens:
    """Return the tokens that follow a reply to this question in training."""
    framed = reply_frame(data, question, side.vocabulary)
    if framed.templated:
        return side.vocabulary.whole([framed.after], templated=True)[0]
    end_token = side.tokenizer.eos_token_id
    return () if end_token is None else (end_token,)


def _prompt_difference(
    data: Corpus, questions: list[Question], before: ComparedModel, after: ComparedModel
) -> _Suspect | None:
    """Return the first place at which the two models read a prompt differently as a suspect, if there is one."""
    for question in questions:
        pieces_before = before.pieces(asked_tokens(data, question, before.vocabulary))
        pieces_after = after.pieces(asked_tokens(data, question, after.vocabulary))
        if pieces_before != pieces_after:
            quote_before, quote_after = _quote_difference(pieces_before, pieces_after)
            return _Suspect(TEMPLATE, quote_before, quote_after, before.tokenizer)
    return None


def _quote_difference(first: list[str], second: list[str]) -> tuple[str, str]:
    """Quote two lists of tokens where they start to differ. Bars show the tokens, if their text is the same."""
    start = max(shared_length(first, second) - _QUOTED_TOKENS_BEFORE, 0)
    first_part = first[start : start + _QUOTED_TOKENS]
    second_part = second[start : start + _QUOTED_TOKENS]
    separator = "|" if "".join(first_part) == "".join(second_part) else ""
    return quote(separator.join(first_part), _QUOTED_CHARACTERS), quote(separator.join(second_part), _QUOTED_CHARACTERS)


def _try_repairs(
    suspects: list[_Suspect],
    data: Corpus,
    lost: list[Question],
    before: ComparedModel,
    after: ComparedModel,
    grader: Grader,
) -> list[Cause]:
    """Put each suspect right in turn, and return it as the cause of the lost wordings that this brings back."""
    model = after.load() if lost else None
    causes = []
    still_lost = lost
    for suspect in suspects:
        lost_before_repair = len(still_lost)
        # Another model's tokens would mean nothing to this one.
        if model is not None and still_lost and _share_a_vocabulary(before, after):
            still_lost = _ask_again(model, suspect.tokenizer, before.ends, data, still_lost, grader)
        brought_back = lost_before_repair - len(still_lost)
        causes.append(Cause(suspect.name, brought_back, suspect.before, suspect.after))
    return causes


def _ask_again(
    model: Model, tokenizer: Tokenizer, ends: set[int], data: Corpus, questions: list[Question], grader: Grader
) -> list[Question]:
    """Ask the questions under this tokenizer, stopping at these `ends` too. Return those that are still not right."""
    lm = LanguageModel(model, tokenizer)
    lm.ends = end_tokens(lm.model, tokenizer) | ends
    replies = graded_replies(lm, data, questions, grader)
    return questions_in_table(replies.filter(~IS_RECALLED))


def _share_a_vocabulary(before: ComparedModel, after: ComparedModel) -> bool:
    """Return whether the second model has all the first one's ids, and nearly all of them mean the same to it."""
    if after.vocabulary.size < before.vocabulary.size:
        return False
    ids = list(evenly_spaced(range(before.vocabulary.size), _COMPARED_IDS))
    pairs = zip(before.pieces(ids), after.pieces(ids), strict=True)
    same = sum(piece_before == piece_after for piece_before, piece_after in pairs)
    return same > _SAME_VOCABULARY_SHARE * len(ids)


def served_causes(step: Step, data: Corpus, side: ComparedModel | None, counted: list[tuple[Question, int]]) -> Step:
    """Return a step to or from a served model, with its causes.

    A server shows only how many tokens it counted in each prompt, which can be held against a model's own count.
    Nothing can be put right there, so no lost fact is put down to the template.

    Args:
        step: The step, without causes.
        data: The corpus that was asked.
        side: The model before the server, if its files are at hand.
        counted: Each question, with the number of tokens that the server counted in its prompt.
    """
    causes = []
    if side is not None and counted:
        compared = evenly_spaced(counted, _COMPARED_PROMPTS)
        local_counts = [len(asked_tokens(data, question, side.vocabulary)) for question, _ in compared]
        served_counts = [tokens for _, tokens in compared]
        if all(local != served for local, served in zip(local_counts, served_counts, strict=True)):
            causes.append(Cause(TEMPLATE, 0, f"a prompt as {local_counts[0]} tokens", f"it as {served_counts[0]}"))
    if step.lost:
        causes.append(Cause(SERVER, len(step.lost)))
    return replace(step, causes=tuple(causes))

"""Take the facts to probe from a trainer's own examples."""

from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from stagewise._data.corpus import TRAINED, Corpus, require_facts
from stagewise._data.read import read_facts
from stagewise._errors import InputError
from stagewise._integrations.examples import TEXT_START, Example, decode_texts, tokenized_texts
from stagewise._models.types import Tokenizer

SOURCE = "the trainer's data"

# The columns that tokenizing and packing add to a data set.
_TOKEN_COLUMNS = (
    "input_ids",
    "labels",
    "attention_mask",
    "completion_mask",
    "assistant_masks",
    "seq_lengths",
    "position_ids",
)
# A prompt has at least this many tokens. One masked token alone is no more than a text's start.
_LEAST_PROMPT_TOKENS = 2


class _TrainedSpan(NamedTuple):
    """A run of a text's `tokens` that carry loss, from the place `start` to just before `stop`."""

    tokens: list[int]
    start: int
    stop: int


def facts_in_examples(examples: list[Example], tokenizer: Tokenizer, prompt_template: str | None) -> Corpus:
    """Return the facts in the examples' own columns, or else in their tokens.

    There a reply is a run of tokens that carry loss. Raises `InputError` if no facts can be found.
    """
    with suppress(InputError):
        records = [_text_columns(example, tokenizer) for example in examples]
        return _as_trainers_facts(read_facts(records, prompt_template=prompt_template))

    spans = _trained_spans(examples)
    replies = [span for span in spans if span.start >= _LEAST_PROMPT_TOKENS]
    unprompted = [span for span in spans if span.start < _LEAST_PROMPT_TOKENS]
    if len(unprompted) > 2 * len(replies):
        texts = decode_texts(tokenizer, [span.tokens[: span.stop] for span in unprompted])
        records = [{"text": _without_end_token(text, tokenizer)} for text in texts]
        with suppress(InputError):
            return _as_trainers_facts(read_facts(records))
    return _facts_in_replies(replies, tokenizer)


def _as_trainers_facts(data: Corpus) -> Corpus:
    """Return the facts with the trainer's data as their source, or raise `InputError` if none is trained."""
    require_facts(data, TRAINED)
    return replace(data, source=SOURCE)


def _text_columns(example: Example, tokenizer: Tokenizer) -> dict[str, Any]:
    """Return the columns that an example had before it was tokenized, without any end token that was added."""
    return {
        column: _without_end_token(value, tokenizer)
        for column, value in example.items()
        if column not in _TOKEN_COLUMNS
    }


def _without_end_token(value: Any, tokenizer: Tokenizer) -> Any:
    if not isinstance(value, str):
        return value
    return value.removesuffix(tokenizer.eos_token or "")


def _trained_spans(examples: list[Example]) -> list[_TrainedSpan]:
    """Return each run of tokens that carry loss, in every text of the examples."""
    spans = []
    for text in tokenized_texts(examples):
        start = 0
        for carries_loss, run in groupby(text.carries_loss):
            stop = start + len(list(run))
            if carries_loss:
                spans.append(_TrainedSpan(text.tokens, start, stop))
            start = stop
    return spans


def _facts_in_replies(replies: list[_TrainedSpan], tokenizer: Tokenizer) -> Corpus:
    """Return the facts in these replies, each of which has all the text before it as its prompt."""
    records = _prompts_and_completions(replies, tokenizer)
    if not records:
        raise InputError(
            "No facts can be taken from the trainer's data: it needs prompts and replies in columns of their own, "
            "labels that mask the prompts, or text with facts in it, and it cannot be a stream. Give the monitor "
            "your facts as data=."
        )
    spaced_count = sum(record["prompt"][-1].isspace() or record["completion"][0].isspace() for record in records)
    is_mostly_spaced = spaced_count > len(records) / 2
    data = read_facts(records, join=None if is_mostly_spaced else "")
    return _as_trainers_facts(data)


def _prompts_and_completions(replies: list[_TrainedSpan], tokenizer: Tokenizer) -> list[dict[str, str]]:
    """Return the text of each reply up to its end token, with its prompt. Those with a blank part are left out."""
    prompts = decode_texts(tokenizer, [span.tokens[: span.start] for span in replies])
    whole_texts = decode_texts(tokenizer, [span.tokens[: span.stop] for span in replies])
    end_mark = tokenizer.eos_token or TEXT_START
    records = []
    for prompt, whole_text in zip(prompts, whole_texts, strict=True):
        completion, _, _ = whole_text[len(prompt) :].partition(end_mark)
        if prompt.strip() and completion.strip():
            records.append({"prompt": prompt, "completion": completion})
    return records

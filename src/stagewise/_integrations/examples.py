"""Read the examples of a trainer's data set, and turn their tokens back into text."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch

from stagewise._models.types import Tokenizer

# Only so many of a data set's first examples are read.
MOST_EXAMPLES = 50_000
# The label of a token that carries no loss.
IGNORED_LABEL = -100
# Stands where a text begins: at an example's start, and after the end of another that is packed with it.
TEXT_START = "\0"

Example = Mapping[str, Any]


@runtime_checkable
class _Indexable(Protocol):
    """A data set whose examples can be read by their places."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Any: ...


class TokenizedText(NamedTuple):
    """The tokens of one trained text, without padding, and for each of them whether it carries loss."""

    tokens: list[int]
    carries_loss: list[bool]


def read_examples(dataset: Any) -> list[Example]:
    """Return a data set's first examples, or none unless they are all mappings.

    A stream gives none, since reading it could use it up.
    """
    if isinstance(dataset, torch.utils.data.IterableDataset) or not isinstance(dataset, _Indexable):
        return []
    with _random_state_kept():
        example_count = min(len(dataset), MOST_EXAMPLES)
        examples = [dataset[index] for index in range(example_count)]
    if not all(isinstance(example, Mapping) for example in examples):
        return []
    return examples


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """Put the random generators back after a block, since a data set may draw from them for each example."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def tokenized_texts(examples: list[Example]) -> Iterator[TokenizedText]:
    """Yield each text of the examples that have tokens. A packed example holds several."""
    for example in examples:
        if "input_ids" in example:
            yield from _unpacked(example)


def _unpacked(example: Example) -> Iterator[TokenizedText]:
    """Yield each text in one example."""
    tokens = _flat_list(example["input_ids"])
    is_attended = _flat_list(example.get("attention_mask", [1] * len(tokens)))
    carries_loss = _loss_mask(example, tokens)
    text_lengths = _flat_list(example.get("seq_lengths", []))
    text_ends = np.cumsum(text_lengths, dtype=int)
    for padded_places in np.split(np.arange(len(tokens)), text_ends[:-1]):
        places = [place for place in padded_places if is_attended[place]]
        yield TokenizedText([tokens[place] for place in places], [carries_loss[place] for place in places])


def _loss_mask(example: Example, tokens: list[int]) -> np.ndarray:
    """Return whether each token carries loss, by the example's labels and by any of TRL's masks."""
    labels = _flat_list(example.get("labels", tokens))
    carries_loss = np.array(labels) != IGNORED_LABEL
    for column in ("completion_mask", "assistant_masks"):
        if column in example:
            carries_loss &= np.array(_flat_list(example[column]), bool)
    return carries_loss


def _flat_list(values: Any) -> list[int]:
    """Return the numbers of a list, an array or a tensor of any shape."""
    return np.asarray(values).ravel().tolist()


def decode_texts(tokenizer: Tokenizer, sequences: list[list[int]]) -> list[str]:
    """Return the text of each sequence of tokens, without any start token or spaces that open it.

    A start token further inside becomes `TEXT_START`.
    """
    if not sequences:
        return []
    texts = tokenizer.batch_decode(sequences, clean_up_tokenization_spaces=False)
    start_token = getattr(tokenizer, "bos_token", None)
    if start_token:
        texts = [text.replace(start_token, TEXT_START) for text in texts]
    return [text.lstrip(TEXT_START + " ") for text in texts]


def whole_training_text(examples: list[Example], tokenizer: Tokenizer) -> str:
    """Return all texts of the examples as one, in which `TEXT_START` stands before each."""
    sequences = [text.tokens for text in tokenized_texts(examples)]
    joined = "".join(TEXT_START + text for text in decode_texts(tokenizer, sequences))
    return joined.replace(TEXT_START + " ", TEXT_START)

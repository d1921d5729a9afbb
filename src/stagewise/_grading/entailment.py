"""An entailment model, which says whether one text implies another or contradicts it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from stagewise._errors import InputError
from stagewise._grading.reading import Pair
from stagewise._models.failures import explain_load_errors

BATCH_TOKENS = 2048
MOST_TOKENS = 512


class Relation(NamedTuple):
    """The probabilities that the premise entails the hypothesis, and that it contradicts it."""

    entails: float
    contradicts: float


def label_places(name: str, labels: dict[int, str]) -> tuple[int, int]:
    """Return the places of entailment and of contradiction among a classifier's outputs."""
    places = {label.casefold(): int(place) for place, label in labels.items()}
    if "entailment" not in places or "contradiction" not in places:
        raise InputError(
            f"--judge {name} is a classifier without the labels 'entailment' and 'contradiction'. Give a model that "
            "was trained on natural language inference, or a chat model."
        )
    return places["entailment"], places["contradiction"]


class EntailmentModel:
    """It runs on the CPU, and so takes no memory from a model that is being trained."""

    def __init__(self, name: str, place: str) -> None:
        """Load the model that is called `name` from its folder, `place`."""
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        # Making a model draws random numbers, which the run that is being graded may need.
        with explain_load_errors(name), torch.random.fork_rng(devices=[]):
            self.tokenizer = AutoTokenizer.from_pretrained(place)
            model = AutoModelForSequenceClassification.from_pretrained(place, dtype=torch.float32, use_safetensors=True)
        self.model = model.cpu().eval()
        self.labels = list(label_places(name, model.config.id2label))
        self.most_tokens = min(MOST_TOKENS, self.tokenizer.model_max_length)

    def __call__(self, pairs: Sequence[Pair]) -> dict[Pair, Relation]:
        encoded = self.tokenizer(
            [premise for premise, _ in pairs],
            [hypothesis for _, hypothesis in pairs],
            truncation=True,
            max_length=self.most_tokens,
            split_special_tokens=True,
        )
        relations = {}
        for batch in _batches([len(tokens) for tokens in encoded["input_ids"]]):
            rows = [{name: column[n] for name, column in encoded.items()} for n in batch]
            inputs = self.tokenizer.pad(rows, return_tensors="pt", verbose=False)
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                probabilities = self.model(**inputs).logits.softmax(-1)[:, self.labels]
            for n, row in zip(batch, probabilities.tolist(), strict=True):
                relations[pairs[n]] = Relation(*row)
        return relations


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    """Group the texts by length, so that little is padded."""
    batch: list[int] = []
    for n in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[n] > BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(n)
    if batch:
        yield batch

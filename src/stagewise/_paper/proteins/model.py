"""A small ESM that labels each residue, and how it is trained."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from stagewise._errors import InputError
from stagewise._models.failures import explain_load_errors
from stagewise._models.hub import read_config
from stagewise._models.loading import save_model
from stagewise._models.types import Model, Tokenizer
from stagewise._paper.proteins.chains import CLASSES, Chain
from stagewise._paper.proteins.data import AMINO_ACIDS, UNKNOWN
from stagewise._training.settings import TINY, Settings
from stagewise._training.trainer import Trainer

LETTERS = AMINO_ACIDS + UNKNOWN
MASKED = -100  # the label that `cross_entropy` ignores
_ASCII_CODES = 128


def load_esm(name: str, classes: int) -> tuple[Model, Tokenizer]:
    """Return the named ESM with a head for so many classes, or for `TINY` a new one, and its tokenizer.

    New weights are drawn from torch's global generator.
    """
    id2label = dict(enumerate(CLASSES[classes]))
    if name == TINY:
        return _tiny_esm(id2label)
    return _pretrained_esm(name, id2label)


def _pretrained_esm(name: str, id2label: dict[int, str]) -> tuple[Model, Tokenizer]:
    import transformers

    if read_config(name).get("model_type") != "esm":
        raise InputError(f"{name} is not an ESM. Give one such as facebook/esm2_t6_8M_UR50D, or {TINY}.")
    with explain_load_errors(name):
        model = transformers.EsmForTokenClassification.from_pretrained(name, use_safetensors=True, id2label=id2label)
        return model.float(), transformers.AutoTokenizer.from_pretrained(name)


def _tiny_esm(id2label: dict[int, str]) -> tuple[Model, Tokenizer]:
    """Return an untrained ESM with two layers of width 64, and its tokenizer."""
    import transformers

    with tempfile.TemporaryDirectory() as scratch:
        vocabulary_file = Path(scratch, "vocab.txt")
        vocabulary_file.write_text("\n".join(["<cls>", "<pad>", "<eos>", "<unk>", *LETTERS, "<mask>"]))
        tokenizer = transformers.EsmTokenizer(str(vocabulary_file))
    config = transformers.EsmConfig(
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        mask_token_id=tokenizer.mask_token_id,
        hidden_size=64,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        position_embedding_type="rotary",
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        id2label=id2label,
    )
    return transformers.EsmForTokenClassification(config), tokenizer


@dataclass(frozen=True)
class Piece:
    """A stretch of a chain.

    Attributes:
        chain: The index of its chain.
        residues: Each residue's index in `LETTERS`.
        labels: Each residue's class, or `MASKED` if it is not resolved.
    """

    chain: int
    residues: np.ndarray
    labels: np.ndarray


def cut_into_pieces(chains: Sequence[Chain], classes: int, window: int) -> list[Piece]:
    """Return each chain in equal parts of at most `window` residues, less the parts that have no label."""
    residue_by_code = _index_by_ascii_code(LETTERS, default=0)
    class_by_code = _index_by_ascii_code(CLASSES[classes], default=MASKED)
    pieces = []
    for index, chain in enumerate(chains):
        part_count = math.ceil(len(chain.residues) / window)
        residue_parts = np.array_split(residue_by_code[list(chain.residues.encode())], part_count)
        label_parts = np.array_split(class_by_code[list(chain.labels.encode())], part_count)
        for residues, labels in zip(residue_parts, label_parts, strict=True):
            if (labels != MASKED).any():
                pieces.append(Piece(index, residues, labels))
    return pieces


def _index_by_ascii_code(alphabet: str, default: int) -> np.ndarray:
    """Return a table that gives each character's index in the alphabet, and `default` for any other."""
    table = np.full(_ASCII_CODES, default, np.int64)
    table[list(alphabet.encode())] = range(len(alphabet))
    return table


class Labeller:
    """An ESM and its tokenizer, as a function of pieces."""

    def __init__(self, model: Model, tokenizer: Tokenizer) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self._residue_ids = np.array(tokenizer.convert_tokens_to_ids(list(LETTERS)))
        self._start_id, self._end_id, self._pad_id = tokenizer.convert_tokens_to_ids(["<cls>", "<eos>", "<pad>"])

    def __call__(self, batch: Sequence[Piece]) -> tuple[Tensor, Tensor]:
        """Return the logits as [pieces, positions, classes], and the labels beside them."""
        device = self.model.device
        id_rows = [self._token_ids(piece) for piece in batch]
        ids = pad_sequence(id_rows, batch_first=True, padding_value=self._pad_id).to(device)
        label_rows = [torch.from_numpy(piece.labels) for piece in batch]
        labels = pad_sequence(label_rows, batch_first=True, padding_value=MASKED).to(device)
        logits = self.model(input_ids=ids, attention_mask=(ids != self._pad_id).long()).logits
        return logits[:, 1:-1], labels  # without the start and the end

    def _token_ids(self, piece: Piece) -> Tensor:
        return torch.tensor([self._start_id, *self._residue_ids[piece.residues].tolist(), self._end_id])


class StructureTrainer(Trainer):
    """A trainer of a labeller on the resolved residues of its `examples`."""

    def __init__(self, labeller: Labeller, examples: list[Piece], settings: Settings) -> None:
        super().__init__(labeller.model, len(examples), settings)
        self.labeller = labeller
        self.examples = examples

    def add_gradients(self, batch: list[int]) -> tuple[Tensor, int]:
        """Backpropagate the mean loss per resolved residue. Return each piece's loss, and the residues' count."""
        logits, labels = self.labeller([self.examples[index] for index in batch])
        losses = cross_entropy(logits.transpose(1, 2), labels, reduction="none").sum(1)
        resolved_count = (labels != MASKED).sum()
        (losses.sum() / resolved_count).backward()
        return losses.detach(), int(resolved_count)

    def export(self, folder: Path) -> None:
        """Save the trained model and its tokenizer."""
        save_model(self.model, self.labeller.tokenizer, folder / "model")

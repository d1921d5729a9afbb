"""A small ESM that labels each residue, how it is trained, and how it is probed."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from stagewise._engine.forward import NotFinite
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating
from stagewise._models.failures import loading
from stagewise._models.hub import read_config
from stagewise._models.loading import save_model
from stagewise._models.types import Model, Tokenizer
from stagewise._paper.proteins.data import AMINO_ACIDS, CLASSES, UNKNOWN, Chain
from stagewise._phrasing import nats, percent
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._training.settings import TINY, Settings
from stagewise._training.trainer import Trainer

LETTERS = AMINO_ACIDS + UNKNOWN
MASKED = -100
PIECES = 32  # in one pass of a probe


def make_labeller(name: str, classes: int) -> tuple[Model, Tokenizer]:
    """New weights are drawn from torch's global generator. From scratch, it has two layers of width 64."""
    import transformers

    labels = {"id2label": dict(enumerate(CLASSES[classes]))}
    if name != TINY:
        if read_config(name).get("model_type") != "esm":
            raise InputError(f"{name} is not an ESM. Give one such as facebook/esm2_t6_8M_UR50D, or {TINY}.")
        with loading(name):
            model = transformers.EsmForTokenClassification.from_pretrained(name, use_safetensors=True, **labels)
            return model.float(), transformers.AutoTokenizer.from_pretrained(name)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "vocab.txt").write_text("\n".join(["<cls>", "<pad>", "<eos>", "<unk>", *LETTERS, "<mask>"]))
        tokenizer = transformers.EsmTokenizer(str(Path(scratch, "vocab.txt")))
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
        **labels,
    )
    return transformers.EsmForTokenClassification(config), tokenizer


@dataclass(frozen=True)
class Piece:
    """A stretch of a chain, as places in `LETTERS` and in the classes."""

    chain: int
    residues: np.ndarray
    labels: np.ndarray


def pieces(chains: Sequence[Chain], classes: int, window: int) -> list[Piece]:
    """Each chain in equal parts of at most `window` residues, less the parts that have no label."""
    letters, labels = np.zeros(128, np.int64), np.full(128, MASKED)
    letters[list(LETTERS.encode())] = range(len(LETTERS))
    labels[list(CLASSES[classes].encode())] = range(classes)
    found = []
    for n, chain in enumerate(chains):
        both = np.stack([letters[list(chain.residues.encode())], labels[list(chain.labels.encode())]])
        found += [Piece(n, *part) for part in np.array_split(both, -(-both.shape[1] // window), axis=1)]
    return [piece for piece in found if (piece.labels != MASKED).any()]


class Labeller:
    def __init__(self, model: Model, tokenizer: Tokenizer) -> None:
        self.model, self.tokenizer = model, tokenizer
        self._ids = np.array(tokenizer.convert_tokens_to_ids(list(LETTERS)))
        self._first, self._last, self._pad = tokenizer.convert_tokens_to_ids(["<cls>", "<eos>", "<pad>"])

    def __call__(self, batch: Sequence[Piece]) -> tuple[Tensor, Tensor]:
        """Logits as [pieces, positions, classes], and the labels beside them."""
        device = self.model.device
        rows = [torch.tensor([self._first, *self._ids[p.residues].tolist(), self._last]) for p in batch]
        ids = pad_sequence(rows, True, self._pad).to(device)
        labels = pad_sequence([torch.from_numpy(p.labels) for p in batch], True, MASKED).to(device)
        return self.model(input_ids=ids, attention_mask=(ids != self._pad).long()).logits[:, 1:-1], labels


class StructureTrainer(Trainer):
    def __init__(self, labeller: Labeller, examples: list[Piece], settings: Settings) -> None:
        super().__init__(labeller.model, len(examples), settings)
        self.labeller, self.examples = labeller, examples

    def add_gradients(self, batch: list[int]) -> tuple[Tensor, int]:
        logits, labels = self.labeller([self.examples[i] for i in batch])
        losses = cross_entropy(logits.transpose(1, 2), labels, reduction="none").sum(1)
        tokens = (labels != MASKED).sum()
        (losses.sum() / tokens).backward()
        return losses.detach(), int(tokens)

    def export(self, folder: Path) -> None:
        save_model(self.model, self.labeller.tokenizer, folder / "model")


class StructureProbe(Probe):
    """Scores held-out chains. Every figure is a chain's sum over its resolved residues."""

    def __init__(
        self, labeller: Labeller, trained: list[Piece], probed: list[Piece], names: list[str], seed: int
    ) -> None:
        self.labeller, self.names, rng = labeller, names, np.random.default_rng([seed, 8])
        self.real = sorted(probed, key=lambda piece: len(piece.residues))
        orders = (rng.permutation(len(piece.residues)) for piece in self.real)
        self.shuffled = [Piece(p.chain, p.residues[o], p.labels[o]) for p, o in zip(self.real, orders, strict=True)]
        _, residues, labels = _resolved(trained)
        self._counts = np.full((len(LETTERS), labeller.model.config.num_labels), 0.5)
        np.add.at(self._counts, (residues, labels), 1)

    def describe(self) -> Description:
        """What the training set's counts give: of the classes alone (the prior), and of the classes by residue."""
        chains, residues, labels = _resolved(self.real)
        prior, table = self._counts.sum(0) / self._counts.sum(), self._counts / self._counts.sum(1, keepdims=True)
        columns = {"item": chains, "residues": np.ones(len(chains), int)}
        columns |= _scored("prior_", np.log(np.tile(prior, (len(labels), 1))), labels)
        items = _by_chain(columns | _scored("baseline_", np.log(table[residues]), labels))
        return Description(files={"items": items.with_columns(name=pl.Series(self.names))})

    def measure(self, at: Moment) -> Measurement:
        chains, residues, labels = _resolved(self.real)
        log_p = np.concatenate(list(self._log_p(self.real)))
        # The model with its context averaged out: its mean prediction for each sort of residue.
        alone = np.full((len(LETTERS), log_p.shape[1]), 1e-30)
        np.add.at(alone, residues, np.exp(log_p))
        alone /= alone.sum(1, keepdims=True)
        columns = {"item": chains} | _scored("", log_p, labels) | _scored("residue_", np.log(alone[residues]), labels)
        # The classes' overall shares swing with each batch, by more than a residue is worth, so the true ones stand in.
        leaning = alone / np.exp(log_p).mean(0).clip(min=1e-30) * self._counts.sum(0)
        columns["propensity_loss"] = -np.log(leaning[residues, labels] / leaning.sum(1)[residues])
        shuffled = np.concatenate(list(self._log_p(self.shuffled)))
        results = _by_chain(columns | _scored("shuffled_", shuffled, _resolved(self.shuffled)[2]))
        means = {name: float(columns[name].mean()) for name in ("loss", "correct")}
        status = f"loss {nats(means['loss'])}  correct {percent(means['correct'])}"
        return Measurement(means, {"probes": results}, status=status)

    def _log_p(self, chosen: list[Piece]) -> Iterator[np.ndarray]:
        with evaluating(self.labeller.model):
            for start in range(0, len(chosen), PIECES):
                logits, labels = self.labeller(chosen[start : start + PIECES])
                if not logits.isfinite().all():
                    raise NotFinite
                yield logits[labels != MASKED].log_softmax(-1).cpu().double().numpy()


def _resolved(chosen: Sequence[Piece]) -> np.ndarray:
    """The chain, the residue and the label of each resolved position, in three rows."""
    every = np.hstack([[np.full(len(p.labels), p.chain), p.residues, p.labels] for p in chosen])
    return every[:, every[2] != MASKED]


def _scored(prefix: str, log_p: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    true = log_p[np.arange(len(labels)), labels]
    return {f"{prefix}loss": -true, f"{prefix}correct": ((log_p >= true[:, None]).sum(1) == 1).astype(int)}


def _by_chain(columns: dict[str, np.ndarray]) -> pl.DataFrame:
    return pl.DataFrame(columns).group_by("item").sum().sort("item")

"""How a labeller is probed: with each residue's context, with that averaged out, and with it shuffled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._engine.forward import NotFinite
from stagewise._models.borrowing import evaluating
from stagewise._paper.proteins.model import LETTERS, MASKED, Labeller, Piece
from stagewise._phrasing import nats, percent
from stagewise._probes.interface import Description, Measurement, Moment, Probe

PIECES_PER_PASS = 32
PSEUDOCOUNT = 0.5  # of each class for each sort of residue
LEAST_PROBABILITY = 1e-30
_SHUFFLE_STREAM = 8  # of the seed's random numbers


class _Resolved(NamedTuple):
    """The chain, the residue and the label of each resolved position in some pieces."""

    chains: np.ndarray
    residues: np.ndarray
    labels: np.ndarray


class StructureProbe(Probe):
    """A probe that scores held-out chains. Every figure is a chain's sum over its resolved residues.

    The baselines come from the `trained` pieces. `names` are those of the chains that the `probed` pieces are from.
    """

    def __init__(
        self, labeller: Labeller, trained: list[Piece], probed: list[Piece], names: list[str], seed: int
    ) -> None:
        self.labeller = labeller
        self.names = names
        self.pieces = sorted(probed, key=lambda piece: len(piece.residues))
        rng = np.random.default_rng([seed, _SHUFFLE_STREAM])
        self.shuffled_pieces = [_shuffled(piece, rng) for piece in self.pieces]

        # How often each sort of residue has each class in the training set.
        self._counts = np.full((len(LETTERS), labeller.model.config.num_labels), PSEUDOCOUNT)
        training_set = _resolved(trained)
        np.add.at(self._counts, (training_set.residues, training_set.labels), 1)

    def describe(self) -> Description:
        """Return what the training set's counts give: of the classes alone (the prior), and of them by residue."""
        chains, residues, labels = _resolved(self.pieces)
        prior = self._counts.sum(0) / self._counts.sum()
        by_residue = self._counts / self._counts.sum(1, keepdims=True)
        columns = {
            "item": chains,
            "residues": np.ones(len(chains), int),
            **_score_columns("prior_", np.log(np.tile(prior, (len(labels), 1))), labels),
            **_score_columns("baseline_", np.log(by_residue[residues]), labels),
        }
        items = _sum_by_chain(columns).with_columns(name=pl.Series(self.names))
        return Description(files={"items": items})

    def measure(self, at: Moment) -> Measurement:
        """Return each chain's scores: as it is, with its context averaged out, and with its residues shuffled."""
        chains, residues, labels = _resolved(self.pieces)
        log_probabilities = self._log_probabilities(self.pieces)
        probabilities = np.exp(log_probabilities)
        by_residue = _mean_by_residue(probabilities, residues)
        # The classes' overall shares swing with each batch, by more than a residue is worth, so the true ones stand in.
        model_shares = probabilities.mean(0).clip(min=LEAST_PROBABILITY)
        propensities = by_residue / model_shares * self._counts.sum(0)

        shuffled_log_probabilities = self._log_probabilities(self.shuffled_pieces)
        shuffled_labels = _resolved(self.shuffled_pieces).labels
        columns = {
            "item": chains,
            **_score_columns("", log_probabilities, labels),
            **_score_columns("residue_", np.log(by_residue[residues]), labels),
            "propensity_loss": -np.log(propensities[residues, labels] / propensities.sum(1)[residues]),
            **_score_columns("shuffled_", shuffled_log_probabilities, shuffled_labels),
        }
        means = {name: float(columns[name].mean()) for name in ("loss", "correct")}
        status = f"loss {nats(means['loss'])}  correct {percent(means['correct'])}"
        return Measurement(means, {"probes": _sum_by_chain(columns)}, status=status)

    def _log_probabilities(self, pieces: list[Piece]) -> np.ndarray:
        """Return the model's log-probabilities, as [resolved positions, classes]."""
        parts = []
        with evaluating(self.labeller.model):
            for start in range(0, len(pieces), PIECES_PER_PASS):
                logits, labels = self.labeller(pieces[start : start + PIECES_PER_PASS])
                if not logits.isfinite().all():
                    raise NotFinite
                parts.append(logits[labels != MASKED].log_softmax(-1).cpu().double().numpy())
        return np.concatenate(parts)


def _shuffled(piece: Piece, rng: np.random.Generator) -> Piece:
    """Return the piece with its residues in a random order. Each keeps its label."""
    order = rng.permutation(len(piece.residues))
    return Piece(piece.chain, piece.residues[order], piece.labels[order])


def _resolved(pieces: Sequence[Piece]) -> _Resolved:
    chains = np.concatenate([np.full(len(piece.labels), piece.chain) for piece in pieces])
    residues = np.concatenate([piece.residues for piece in pieces])
    labels = np.concatenate([piece.labels for piece in pieces])
    is_resolved = labels != MASKED
    return _Resolved(chains[is_resolved], residues[is_resolved], labels[is_resolved])


def _mean_by_residue(probabilities: np.ndarray, residues: np.ndarray) -> np.ndarray:
    """Return the model with its context averaged out: its mean prediction for each sort of residue."""
    sums = np.full((len(LETTERS), probabilities.shape[1]), LEAST_PROBABILITY)
    np.add.at(sums, residues, probabilities)
    return sums / sums.sum(1, keepdims=True)


def _score_columns(prefix: str, log_probabilities: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Return each position's loss, and whether its true class is the likeliest one. A tie is not correct."""
    of_true_class = log_probabilities[np.arange(len(labels)), labels]
    classes_as_likely = (log_probabilities >= of_true_class[:, None]).sum(1)
    return {f"{prefix}loss": -of_true_class, f"{prefix}correct": (classes_as_likely == 1).astype(int)}


def _sum_by_chain(columns: dict[str, np.ndarray]) -> pl.DataFrame:
    return pl.DataFrame(columns).group_by("item").sum().sort("item")

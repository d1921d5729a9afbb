"""Edit a model's matrices in place, from one decomposition, and put them back bit for bit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stagewise._errors import InputError
from stagewise._spectra.weights.bands import Band
from stagewise._spectra.weights.families import PRODUCTS
from stagewise._spectra.weights.matrices import Layout, Matrix, Weights
from stagewise._spectra.weights.singular_values import read_float64

CONTROLS = ("rank", "energy")
# A change's singular values under this share of its largest are rounding.
NEGLIGIBLE = 1e-4
# Stands in for an energy of zero in a division.
_LEAST_DIVISOR = 1e-300


@dataclass(frozen=True)
class Edit:
    """An edit that keeps a band of each matrix, or drops it.

    Attributes:
        layers: The layers to edit, or None for all that were chosen.
        matrix: The name of the matrix to edit, or None for all that were chosen.
        control: Keeps random components instead: as many of them ("rank"), or as much of the squared norm ("energy").
        draw: Which of a control's random draws this is.
    """

    band: Band
    drop: bool = False
    layers: tuple[int, ...] | None = None
    matrix: str | None = None
    control: str | None = None
    draw: int = 0

    def applies_to(self, matrix: Matrix) -> bool:
        """Return whether this edit changes a matrix that was chosen."""
        if self.layers and matrix.layer not in self.layers:
            return False
        return self.matrix is None or self.matrix == matrix.name


class Components:
    """A matrix as `basis` @ `rows`, a sum of rank-one components with the largest first.

    They are kept on the device of `like`, and in its precision if that is float32 or more.

    Attributes:
        is_tall: Whether the matrix has more rows than columns, so that its transpose was decomposed.
        energy: The squared norm of each component.
        count: The number of components that a band is a share of.
    """

    def __init__(self, matrix: Tensor, like: Tensor, is_change: bool) -> None:
        self.is_tall = matrix.shape[0] > matrix.shape[1]
        wide = matrix.T if self.is_tall else matrix
        # Nothing is divided by a singular value, so the components add up to the matrix however small some are.
        basis = torch.linalg.eigh(wide @ wide.T).eigenvectors.flip(1)
        rows = basis.T @ wide
        self.energy = rows.square().sum(1).cpu().numpy()

        self.count = len(basis)
        if is_change:
            # An adapter's change has low rank, and the small end of its full spectrum would be nothing at all.
            is_significant = self.energy > NEGLIGIBLE**2 * self.energy[0]
            self.count = max(1, int(is_significant.sum()))

        precision = torch.promote_types(like.dtype, torch.float32)
        self.basis = basis.to(like.device, precision)
        self.rows = rows.to(like.device, precision)

    def sum(self, shares: np.ndarray) -> Tensor:
        """Return the sum of the components, each times its share."""
        used = torch.from_numpy(np.flatnonzero(shares)).to(self.rows.device)
        used_shares = torch.from_numpy(shares).to(self.rows)[used]
        total = (self.basis[:, used] * used_shares) @ self.rows[used]
        return total.T if self.is_tall else total

    def kept_shares(self, edit: Edit, rng: np.random.Generator) -> np.ndarray:
        """Return how much of each component the edit keeps. Negligible ones go the way of the last that counts."""
        shares = np.zeros(self.count)
        shares[edit.band.components(self.count)] = 1
        if edit.drop:
            shares = 1 - shares
        if edit.control == "rank":
            shares = rng.permutation(shares)
        elif edit.control == "energy":
            shares = self._random_shares(shares @ self.energy[: self.count], rng)
        return np.pad(shares, (0, len(self.energy) - self.count), "edge")

    def _random_shares(self, total_energy: float, rng: np.random.Generator) -> np.ndarray:
        """Return shares that take components in a random order until they have this energy, the last one in part."""
        order = rng.permutation(self.count)
        energy = self.energy[order]
        energy_before = energy.cumsum() - energy
        energy_taken = (total_energy - energy_before).clip(0, energy)
        shares = np.empty(self.count)
        shares[order] = np.sqrt(energy_taken / energy.clip(min=_LEAST_DIVISOR))
        return shares


def editable_matrices(layout: Layout, chosen: Sequence[tuple[int, str]], per_head: bool) -> list[Matrix]:
    """Return the chosen matrices, or their heads. Refuse a choice that cannot be edited."""
    names = {name for _, name in chosen}
    if names & set(PRODUCTS):
        raise InputError("The products qk and ov cannot be edited, since they are not stored. Choose q, k, v or o.")
    if "qkv" in names and names & {"q", "k", "v"}:
        raise InputError("qkv overlaps q, k and v. Edit it, or them.")
    matrices = []
    for layer, name in chosen:
        matrices += layout.matrices(layer, name, per_head)
    return matrices


class Editor:
    """An editor of the `matrices` of loaded `weights`. With a `base`, it edits only their change from it.

    The components are those of the `stored` weights, if they are given: loading may have rounded them.
    """

    def __init__(
        self,
        weights: Weights,
        base: Weights | None,
        matrices: Sequence[Matrix],
        seed: int = 0,
        stored: Weights | None = None,
    ) -> None:
        self.weights = weights
        self.base = base
        self.matrices = matrices
        self.seed = seed
        self._stored = weights if stored is None else stored
        self._components: dict[Matrix, Components] = {}

    def apply(self, edit: Edit) -> None:
        """Make the edit for good."""
        for index, matrix in self._targets(edit):
            original = matrix.read(self.weights)
            matrix.write(self.weights, self._edited(index, edit, original))
            del self._components[matrix]

    @contextmanager
    def trying(self, edit: Edit) -> Iterator[None]:
        """Make the edit, and put the matrices back afterwards, whatever happens."""
        originals = {}
        try:
            for index, matrix in self._targets(edit):
                originals[matrix] = matrix.read(self.weights)
                matrix.write(self.weights, self._edited(index, edit, originals[matrix]))
            yield
        finally:
            for matrix, original in originals.items():
                matrix.write(self.weights, original)

    def singular_values(self, matrix: Matrix) -> Tensor:
        """Return a matrix's singular values, largest first, from the decomposition that the edits use."""
        energy = torch.from_numpy(self._components_of(matrix).energy)
        return energy.sqrt().sort(descending=True).values

    def _targets(self, edit: Edit) -> list[tuple[int, Matrix]]:
        """Return the matrices that the edit changes, each with its index in `matrices`."""
        return [(index, matrix) for index, matrix in enumerate(self.matrices) if edit.applies_to(matrix)]

    def _components_of(self, matrix: Matrix) -> Components:
        """Return the components of a matrix, or of its change. They are computed once."""
        if matrix not in self._components:
            current = matrix.read(self.weights)
            exact = read_float64(matrix, self._stored, self.base)
            if not current.is_mps:  # which has no float64
                exact = exact.to(current.device)
            self._components[matrix] = Components(exact, like=current, is_change=self.base is not None)
        return self._components[matrix]

    def _edited(self, index: int, edit: Edit, original: Tensor) -> Tensor:
        """Return the value of the matrix at `index` under the edit, given its `original` value."""
        matrix = self.matrices[index]
        components = self._components_of(matrix)
        rng = np.random.default_rng([self.seed, edit.draw, index])
        kept = components.kept_shares(edit, rng)
        removed = 1 - kept
        # Sum whichever has fewer components.
        if np.count_nonzero(removed) < np.count_nonzero(kept):
            return original - components.sum(removed)
        total = components.sum(kept)
        if self.base is None:
            return total
        return total + matrix.read(self.base).to(total)

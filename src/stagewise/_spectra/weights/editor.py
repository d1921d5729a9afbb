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
from stagewise._spectra.weights.singular_values import read

CONTROLS = ("rank", "energy")
# A change's singular values under this share of its largest are rounding.
NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class Edit:
    """Keep a band, or `drop` it, in some `layers` and `matrix`, or all that were chosen.

    A `control` keeps random components instead: as many of them, or as much of the squared norm.
    """

    band: Band
    drop: bool = False
    layers: tuple[int, ...] | None = None
    matrix: str | None = None
    control: str | None = None
    draw: int = 0


class Components:
    """A matrix as basis @ rows, a sum of rank-one components with the largest first."""

    def __init__(self, matrix: Tensor, like: Tensor, change: bool) -> None:
        self.tall = len(matrix) > matrix.shape[1]
        matrix = matrix.T if self.tall else matrix
        # Nothing is divided by a singular value, so the components add up to the matrix however small some are.
        basis = torch.linalg.eigh(matrix @ matrix.T).eigenvectors.flip(1)
        rows = basis.T @ matrix
        self.energy = rows.square().sum(1).cpu().numpy()
        # An adapter's change has low rank, and the small end of its full spectrum would be nothing at all.
        self.count = max(1, int((self.energy > NEGLIGIBLE**2 * self.energy[0]).sum())) if change else len(basis)
        precision = torch.promote_types(like.dtype, torch.float32)
        self.basis, self.rows = basis.to(like.device, precision), rows.to(like.device, precision)

    def sum(self, shares: np.ndarray) -> Tensor:
        """The components, each times its share."""
        used = torch.from_numpy(np.flatnonzero(shares)).to(self.rows.device)
        total = (self.basis[:, used] * torch.from_numpy(shares).to(self.rows)[used]) @ self.rows[used]
        return total.T if self.tall else total

    def kept(self, edit: Edit, rng: np.random.Generator) -> np.ndarray:
        """How much of each component the edit keeps."""
        kept = np.full(self.count, float(edit.drop))
        kept[edit.band.components(self.count)] = not edit.drop
        if edit.control == "rank":
            kept = rng.permutation(kept)
        elif edit.control == "energy":
            order = rng.permutation(self.count)
            energy = self.energy[order]
            wanted = kept @ self.energy[: self.count] - (energy.cumsum() - energy)
            kept[order] = np.sqrt(wanted.clip(0, energy) / energy.clip(min=1e-300))
        return np.pad(kept, (0, len(self.energy) - self.count), "edge")


def editable(layout: Layout, chosen: Sequence[tuple[int, str]], per_head: bool) -> list[Matrix]:
    names = {name for _, name in chosen}
    if names & set(PRODUCTS):
        raise InputError("The products qk and ov cannot be edited, since they are not stored. Choose q, k, v or o.")
    if "qkv" in names and names & set("qkv"):
        raise InputError("qkv overlaps q, k and v. Edit it, or them.")
    return [m for place in chosen for m in (layout.by_head(*place) if per_head else [layout.whole[place]])]


class Editor:
    """Edits the `matrices` of loaded `weights`; with a `base`, only their change from it.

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
        self.weights, self.base, self.matrices, self.seed = weights, base, matrices, seed
        self._stored = stored or weights
        self._components: dict[Matrix, Components] = {}

    def _decomposed(self, matrix: Matrix) -> Components:
        if matrix not in self._components:
            like = matrix.read(self.weights)
            exact = read(matrix, self._stored, self.base)
            self._components[matrix] = Components(
                exact if like.is_mps else exact.to(like.device), like, self.base is not None
            )
        return self._components[matrix]

    def singular_values(self, matrix: Matrix) -> Tensor:
        """From the decomposition that the edits use."""
        return torch.from_numpy(self._decomposed(matrix).energy).sqrt().sort(descending=True).values

    def _edited(self, n: int, edit: Edit, original: Tensor) -> Tensor:
        components = self._decomposed(matrix := self.matrices[n])
        kept = components.kept(edit, np.random.default_rng([self.seed, edit.draw, n]))
        if np.count_nonzero(kept - 1) < np.count_nonzero(kept):
            return original - components.sum(1 - kept)
        total = components.sum(kept)
        return total if self.base is None else total + matrix.read(self.base).to(total)

    def _targets(self, edit: Edit) -> Iterator[tuple[int, Matrix]]:
        for n, matrix in enumerate(self.matrices):
            if matrix.layer in (edit.layers or [matrix.layer]) and edit.matrix in (None, matrix.name):
                yield n, matrix

    def apply(self, edit: Edit) -> None:
        """Make the edit for good."""
        for n, matrix in self._targets(edit):
            matrix.write(self.weights, self._edited(n, edit, matrix.read(self.weights)))
            del self._components[matrix]

    @contextmanager
    def trying(self, edit: Edit) -> Iterator[None]:
        originals = {}
        try:
            for n, matrix in self._targets(edit):
                originals[matrix] = matrix.read(self.weights)
                matrix.write(self.weights, self._edited(n, edit, originals[matrix]))
            yield
        finally:
            for matrix, original in originals.items():
                matrix.write(self.weights, original)

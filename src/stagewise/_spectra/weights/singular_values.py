"""Singular values and what summarises them."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
import torch
from torch import Tensor

from stagewise._progress import Advance, ignore_progress
from stagewise._spectra.weights.families import PRODUCTS
from stagewise._spectra.weights.matrices import Layout, Matrix, Weights

# A float64 Gram matrix gives six digits of a singular value that is this share of the largest.
GRAM_REACHES = 1e-5
# A Gram matrix is computed this many rows at a time.
BLOCK = 192
SCHEMA: dict[str, Any] = {
    "layer": pl.Int64,
    "matrix": pl.String,
    "head": pl.Int64,
    "of": pl.String,
    "norm": pl.Float64,
    "largest": pl.Float64,
    "effective_rank": pl.Float64,
    "stable_rank": pl.Float64,
    "trace": pl.Float64,
    "values": pl.List(pl.Float32),
    "eigenvalues_real": pl.List(pl.Float32),
    "eigenvalues_imag": pl.List(pl.Float32),
}


def _as_float64(tensor: Tensor) -> Tensor:
    if tensor.is_mps:  # which has no float64
        tensor = tensor.cpu()
    return tensor.double()


def read_float64(matrix: Matrix, weights: Weights, base: Weights | None) -> Tensor:
    """Return the matrix, or its change from the base, in float64."""
    value = _as_float64(matrix.read(weights))
    if base is None:
        return value
    return value - matrix.read(base).to(value)


def singular_values(matrix: Tensor) -> Tensor:
    """Return a matrix's singular values, from the largest down.

    A Gram matrix is several times faster than an SVD, but squares the condition number. So the SVD is used where
    the smallest value is too small for it.
    """
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = _as_float64(matrix.T if is_tall else matrix)
    gram = _lower_gram(wide)
    if gram.trace() == 0:
        return wide.new_zeros(len(wide))
    values = torch.linalg.eigvalsh(gram).clamp(min=0).sqrt().flip(0)
    if values[-1] >= GRAM_REACHES * values[0]:
        return values
    return torch.linalg.svdvals(wide.T)


def _lower_gram(matrix: Tensor) -> Tensor:
    """Return matrix @ matrix.T with only its lower triangle sure to be filled, since `eigvalsh` reads no more."""
    gram = matrix.new_zeros(len(matrix), len(matrix))
    for start in range(0, len(matrix), BLOCK):
        end = start + BLOCK
        gram[start:end, :end] = matrix[start:end] @ matrix[:end].T
    return gram


def _summary(values: Tensor) -> dict[str, Any]:
    """Return the columns that describe a spectrum. A matrix of zeros has ranks of 0."""
    norm = values.norm()
    largest = values[0]
    effective_rank = 0.0
    stable_rank = 0.0
    if largest > 0:
        entropy = torch.special.entr(values / values.sum()).sum()
        effective_rank = entropy.exp().item()
        stable_rank = (norm / largest).item() ** 2
    return {
        "norm": norm.item(),
        "largest": largest.item(),
        "effective_rank": effective_rank,
        "stable_rank": stable_rank,
        "values": values.tolist(),
    }


def _product_rows(
    layout: Layout, weights: Weights, base: Weights | None, layer: int, product: str
) -> list[dict[str, Any]]:
    """Return a row for each head's product Aᵀ B, or for its change. That has low rank, so it is never formed."""
    a, b = layout.factors(weights, layer, product)
    a = _as_float64(a)
    b = _as_float64(b)
    if base is not None:
        a0, b0 = layout.factors(base, layer, product)
        a0 = a0.to(a)
        b0 = b0.to(a)
        # Aᵀ B − A₀ᵀ B₀ = (A − A₀)ᵀ B + A₀ᵀ (B − B₀), which is one product of stacked factors.
        a = torch.cat([a - a0, a0], 1)
        b = torch.cat([b, b - b0], 1)

    # With Aᵀ = Q R and Bᵀ = Q' R', the product has the singular values of R R'ᵀ.
    r_of_a = torch.linalg.qr(a.mT, "r").R
    r_of_b = torch.linalg.qr(b.mT, "r").R
    values = torch.linalg.svdvals(r_of_a @ r_of_b.mT)
    # B Aᵀ is small, and has the same eigenvalues, zeros aside.
    swapped_product = b @ a.mT
    eigenvalues = torch.linalg.eigvals(swapped_product)

    rows = []
    for head in range(len(values)):
        row = _summary(values[head])
        row["head"] = head
        row["trace"] = swapped_product[head].trace().item()
        row["eigenvalues_real"] = eigenvalues[head].real.tolist()
        row["eigenvalues_imag"] = eigenvalues[head].imag.tolist()
        rows.append(row)
    return rows


def spectra(
    layout: Layout,
    weights: Weights,
    base: Weights | None,
    chosen: Sequence[tuple[int, str]],
    per_head: bool = False,
    advance: Advance = ignore_progress,
    values_of: Callable[[Matrix], Tensor] | None = None,
) -> pl.DataFrame:
    """Return a row for each chosen matrix, or for each of its heads. With a `base`, they are of the change from it.

    Products always go by head. A caller that decomposes the matrices anyway gives their singular values through
    `values_of`.
    """

    def matrix_row(matrix: Matrix) -> dict[str, Any]:
        values = values_of(matrix) if values_of else singular_values(read_float64(matrix, weights, base))
        return {"head": matrix.head, **_summary(values)}

    subject = "weights" if base is None else "change"
    tables = []
    for done, (layer, name) in enumerate(chosen, start=1):
        if name in PRODUCTS:
            rows = _product_rows(layout, weights, base, layer, name)
        else:
            rows = [matrix_row(matrix) for matrix in layout.matrices(layer, name, per_head)]
        labels = {"layer": layer, "matrix": name, "of": subject}
        tables.append(pl.DataFrame([labels | row for row in rows], SCHEMA))
        advance(done / len(chosen))
    return pl.concat(tables)

"""Singular values and what summarises them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl
import torch
from torch import Tensor

from stagewise._progress import Advance, unheard
from stagewise._spectra.weights.families import PRODUCTS
from stagewise._spectra.weights.matrices import Layout, Matrix, Weights

# A float64 Gram matrix gives six digits of a singular value that is this share of the largest.
GRAM_REACHES = 1e-5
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


def double(tensor: Tensor) -> Tensor:
    return (tensor.cpu() if tensor.is_mps else tensor).double()


def singular_values(matrix: Tensor) -> Tensor:
    """From the largest down. A Gram matrix is several times faster than an SVD, but squares the condition number."""
    matrix = double(matrix if len(matrix) <= matrix.shape[1] else matrix.T)
    gram = matrix.new_zeros(len(matrix), len(matrix))
    for start in range(0, len(matrix), BLOCK):  # only its lower triangle is read
        gram[start : start + BLOCK, : start + BLOCK] = matrix[start : start + BLOCK] @ matrix[: start + BLOCK].T
    if not gram.trace():
        return gram[0]
    values = torch.linalg.eigvalsh(gram).clamp(min=0).sqrt().flip(0)
    return values if values[-1] >= GRAM_REACHES * values[0] else torch.linalg.svdvals(matrix.T)


def read(matrix: Matrix, weights: Weights, base: Weights | None) -> Tensor:
    """The matrix, or its change from the base, in float64."""
    value = double(matrix.read(weights))
    return value if base is None else value - matrix.read(base).to(value)


def _summary(values: Tensor) -> dict[str, Any]:
    some = bool(values[0] > 0)
    return {
        "norm": values.norm().item(),
        "largest": values[0].item(),
        "effective_rank": torch.special.entr(values / values.sum()).sum().exp().item() if some else 0.0,
        "stable_rank": (values.norm() / values[0]).item() ** 2 if some else 0.0,
        "values": values.tolist(),
    }


def _products(
    layout: Layout, weights: Weights, base: Weights | None, layer: int, name: str
) -> Iterator[dict[str, Any]]:
    """Each head's Aᵀ B has low rank, so it is never formed."""
    a, b = map(double, layout.factors(weights, layer, name))
    if base is not None:
        a0, b0 = (factor.to(a) for factor in layout.factors(base, layer, name))
        a, b = torch.cat([a - a0, a0], 1), torch.cat([b, b - b0], 1)
    values = torch.linalg.svdvals(torch.linalg.qr(a.mT, "r").R @ torch.linalg.qr(b.mT, "r").R.mT)
    small = b @ a.mT  # it has the same eigenvalues, zeros aside
    for head, eigenvalues in enumerate(torch.linalg.eigvals(small)):
        parts = {"eigenvalues_real": eigenvalues.real.tolist(), "eigenvalues_imag": eigenvalues.imag.tolist()}
        yield {"head": head, "trace": small[head].trace().item(), **_summary(values[head]), **parts}


def spectra(
    layout: Layout,
    weights: Weights,
    base: Weights | None,
    chosen: Sequence[tuple[int, str]],
    per_head: bool = False,
    advance: Advance = unheard,
    values_of: Callable[[Matrix], Tensor] | None = None,
) -> pl.DataFrame:
    """A row for each chosen matrix, or for each of its heads. Products always go by head.

    A caller that decomposes the matrices anyway gives their singular values through `values_of`.
    """
    tables, values_of = [], values_of or (lambda matrix: singular_values(read(matrix, weights, base)))
    for done, (layer, name) in enumerate(chosen, start=1):
        if name in PRODUCTS:
            rows = list(_products(layout, weights, base, layer, name))
        else:
            matrices = layout.by_head(layer, name) if per_head else [layout.whole[layer, name]]
            rows = [{"head": m.head, **_summary(values_of(m))} for m in matrices]
        where = {"layer": layer, "matrix": name, "of": "weights" if base is None else "change"}
        tables.append(pl.DataFrame([where | row for row in rows], SCHEMA))
        advance(done / len(chosen))
    return pl.concat(tables)

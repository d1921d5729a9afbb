"""Find Q, K, V, O and the MLP among a model's tensors, whole or by head. Every matrix is [out, in]."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stagewise._errors import InputError, require_one_of
from stagewise._models.types import Model
from stagewise._spectra.weights.families import ATTENTION, MLP, PRODUCTS, Family, family_of

Key = tuple[int, str]  # a layer, and a module's name within it
SETS = {"attention": ATTENTION, "mlp": MLP, "all": ATTENTION + MLP}
_NAME = re.compile(r"(?:.*?\.)?(\d+)\.(.+)")


@dataclass(frozen=True)
class Weights:
    """A model's block matrices, on disk or in memory."""

    name: str
    config: dict[str, Any]
    family: Family
    shapes: dict[Key, tuple[int, ...]]
    get: Callable[[Key], Tensor]


def find_keys(modules: Iterable[str], family: Family, model: str) -> dict[Key, str]:
    """The modules that the family knows, whatever prefix their names have."""
    keys: dict[Key, str] = {}
    for module in modules:
        if (match := _NAME.fullmatch(module)) and match[2] in family.modules:
            key = int(match[1]), match[2]
            if keys.setdefault(key, module) != module:
                raise InputError(f"{model} has two stacks of layers, {keys[key]} and {module}. Save one of them alone.")
    return keys


class Piece(NamedTuple):
    key: Key
    rows: Tensor
    columns: slice = slice(None)

    @property
    def place(self) -> tuple[Tensor | slice, slice]:
        """Rows that lie together are taken as a slice, which is much faster."""
        first, last = int(self.rows[0]), int(self.rows[-1])
        return slice(first, last + 1) if last - first + 1 == len(self.rows) else self.rows, self.columns


@dataclass(frozen=True, eq=False)
class Matrix:
    """Pieces of stored tensors, one above the other."""

    layer: int
    name: str
    pieces: tuple[Piece, ...]
    head: int | None = None

    def read(self, weights: Weights) -> Tensor:
        """A copy."""
        parts = [weights.get(piece.key)[piece.place] for piece in self.pieces]
        return torch.cat(parts) if len(parts) > 1 else parts[0].clone()

    def write(self, weights: Weights, value: Tensor) -> None:
        for piece, part in zip(self.pieces, value.split([len(piece.rows) for piece in self.pieces]), strict=True):
            stored = weights.get(piece.key)
            stored[piece.place] = part.to(stored)


class Layout:
    """The matrices of one model."""

    def __init__(self, weights: Weights) -> None:
        self.model, config = weights.name, weights.config
        self.heads = config.get("num_attention_heads") or config.get("n_head") or config.get("n_heads") or 1
        self.kv_heads = 1 if config.get("multi_query") else config.get("num_key_value_heads") or self.heads
        self.whole: dict[tuple[int, str], Matrix] = {}
        self._inputs = {key: shape[1] for key, shape in weights.shapes.items()}
        for key, (rows, _) in sorted(weights.shapes.items()):
            names = weights.family.modules[key[1]].split("+")
            sizes = [self._heads_of(name) if len(names) > 1 and name not in MLP else 1 for name in names]
            if rows % sum(sizes):
                raise InputError(f"{self.model}: the {rows} rows of {key[1]} do not divide into {'+'.join(names)}.")
            index = torch.arange(rows).view(self.heads if weights.family.by_head and len(names) > 1 else 1, -1)
            for name, part in zip(
                names, index.split([n * index.shape[1] // sum(sizes) for n in sizes], 1), strict=True
            ):
                self.whole[key[0], name] = Matrix(key[0], name, (Piece(key, part.flatten()),))
        self.layers = sorted({layer for layer, _ in self.whole})
        if not self.layers:
            raise InputError(f"{self.model} has no module called {', '.join(weights.family.modules)}. Check --name.")
        for layer in self.layers:
            if self.has(layer, "qkv"):
                self.whole[layer, "qkv"] = Matrix(layer, "qkv", tuple(self.whole[layer, n].pieces[0] for n in "qkv"))

    def _heads_of(self, name: str) -> int:
        return self.kv_heads if name in ("k", "v") else self.heads

    def has(self, layer: int, name: str) -> bool:
        return all((layer, part) in self.whole for part in (name if name in ("qkv", *PRODUCTS) else [name]))

    def by_head(self, layer: int, name: str) -> list[Matrix]:
        """A head has rows of Q, K and V, and columns of O. Other matrices stay whole."""
        whole, heads = self.whole[layer, name], self._heads_of(name)
        if name not in ATTENTION:
            return [whole]
        (piece,) = whole.pieces
        if name == "o":
            width = self._inputs[piece.key] // heads
            pieces = [piece._replace(columns=slice(h * width, (h + 1) * width)) for h in range(heads)]
        else:
            pieces = [piece._replace(rows=rows) for rows in piece.rows.chunk(heads)]
        return [replace(whole, pieces=(piece,), head=head) for head, piece in enumerate(pieces)]

    def factors(self, weights: Weights, layer: int, product: str) -> tuple[Tensor, Tensor]:
        """A and B, each [heads, head size, width], such that a head's QK or OV product is Aᵀ B."""
        a, b = (self.whole[layer, name].read(weights) for name in product)
        a = (a.T if product == "ov" else a).unflatten(0, (self.heads, -1))
        return a, b.unflatten(0, (self.kv_heads, -1)).repeat_interleave(self.heads // self.kv_heads, 0)

    def choose(self, matrices: str | Sequence[str], layers: str | Iterable[int] | None) -> list[tuple[int, str]]:
        """The (layer, name) of the matrices that a user asks for, as in "q,v" and "0,2-4"."""
        asked = [name.strip().lower() for name in (matrices.split(",") if isinstance(matrices, str) else matrices)]
        for name in asked:
            require_one_of("A name in --matrices", name, (*ATTENTION, *MLP, "qkv", *PRODUCTS, *SETS))
        names = dict.fromkeys(name for word in asked for name in SETS.get(word, [word]))
        chosen = [(layer, name) for layer in self._layers(layers) for name in names if self.has(layer, name)]
        found = {name for _, name in chosen}
        if lacking := [word for word in asked if found.isdisjoint(SETS.get(word, [word]))] or (
            [] if chosen else ["any"]
        ):
            raise InputError(f"{self.model} has no {lacking[0]} matrix in those layers. Change --matrices or --layers.")
        return chosen

    def _layers(self, layers: str | Iterable[int] | None) -> list[int]:
        if layers is None or layers == "all":
            return self.layers
        chosen: set[int] = set()
        for part in layers.split(",") if isinstance(layers, str) else map(str, layers):
            match = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)
            if not match or not int(match[1]) <= int(match[2] or match[1]) <= self.layers[-1]:
                raise InputError(f"There is no layer {part!r}. Give layers from 0 to {self.layers[-1]}, as in 0,2-3.")
            chosen.update(range(int(match[1]), int(match[2] or match[1]) + 1))
        return sorted(chosen)


def check_base(weights: Weights, base: Weights) -> None:
    for key in sorted(weights.shapes.keys() | base.shapes.keys()):
        own, other = (w.shapes.get(key, "missing") for w in (weights, base))
        if own != other:
            raise InputError(
                f"--base {base.name} does not match {weights.name}: {key[1]} of layer {key[0]} is {other} in the "
                f"base and {own} in the model. Give the model that it was tuned from."
            )


def loaded(
    model: Model,
    name: str = "the model",
    family: Family | None = None,
    read: Callable[[Any], Tensor] = lambda m: m.weight,
) -> Weights:
    """The weights of a model in memory, as `read` takes them from each module. Writing to them changes the model."""
    layout = family or family_of(model.config.to_dict(), None)
    modules = find_keys(dict(model.named_modules()), layout, name)

    def get(key: Key) -> Tensor:
        weight = read(model.get_submodule(modules[key])).detach()
        if weight.is_meta:
            raise InputError(f"A part of {name} is offloaded, and cannot be edited. Try --dtype bfloat16.")
        return weight.T if layout.transposed else weight

    return Weights(name, model.config.to_dict(), layout, {key: tuple(get(key).shape) for key in modules}, get)

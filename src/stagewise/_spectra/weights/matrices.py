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
# The words in --matrices that stand for several matrices.
SETS = {"attention": ATTENTION, "mlp": MLP, "all": ATTENTION + MLP}
# The names that are made of other matrices.
_PARTS = {"qkv": ("q", "k", "v"), "qk": ("q", "k"), "ov": ("o", "v")}
# Any prefix, the layer's number, and the name within the layer, as in model.layers.3.mlp.up_proj.
_MODULE_NAME = re.compile(r"(?:.*?\.)?(?P<layer>\d+)\.(?P<module>.+)")
# One layer, or several as in 2-4.
_LAYER_RANGE = re.compile(r"\s*(?P<first>\d+)\s*(?:-\s*(?P<last>\d+)\s*)?")


@dataclass(frozen=True)
class Weights:
    """A model's block matrices, on disk or in memory. `get` returns a module's weight, of its shape in `shapes`."""

    name: str
    config: dict[str, Any]
    family: Family
    shapes: dict[Key, tuple[int, ...]]
    get: Callable[[Key], Tensor]


def find_keys(modules: Iterable[str], family: Family, model: str) -> dict[Key, str]:
    """Return the full names of the modules that the family knows, by key, whatever prefix those names have."""
    full_names: dict[Key, str] = {}
    for full_name in modules:
        match = _MODULE_NAME.fullmatch(full_name)
        if match is None or match["module"] not in family.modules:
            continue
        key = (int(match["layer"]), match["module"])
        if key in full_names:
            raise InputError(
                f"{model} has two stacks of layers, {full_names[key]} and {full_name}. Save one of them alone."
            )
        full_names[key] = full_name
    return full_names


class Piece(NamedTuple):
    """Some rows and columns of a module's weight. `rows` holds their indices, in rising order."""

    key: Key
    rows: Tensor
    columns: slice = slice(None)

    @property
    def place(self) -> tuple[Tensor | slice, slice]:
        """Its index into that weight. Rows that lie together are taken as a slice, which is much faster."""
        first = int(self.rows[0])
        end = int(self.rows[-1]) + 1
        if end - first == len(self.rows):
            return slice(first, end), self.columns
        return self.rows, self.columns


@dataclass(frozen=True, eq=False)
class Matrix:
    """A matrix, or one `head` of it, as pieces of stored tensors, one above the other."""

    layer: int
    name: str
    pieces: tuple[Piece, ...]
    head: int | None = None

    def read(self, weights: Weights) -> Tensor:
        """Return a copy of its value in these weights."""
        parts = [weights.get(piece.key)[piece.place] for piece in self.pieces]
        if len(parts) == 1:
            return parts[0].clone()
        return torch.cat(parts)

    def write(self, weights: Weights, value: Tensor) -> None:
        """Set its value in these weights, in place."""
        heights = [len(piece.rows) for piece in self.pieces]
        for piece, part in zip(self.pieces, value.split(heights), strict=True):
            stored = weights.get(piece.key)
            stored[piece.place] = part.to(stored)


class Layout:
    """The matrices of one model.

    Attributes:
        model: The model's name, for messages.
        heads: The number of heads in Q and O.
        kv_heads: The number of heads in K and V.
        whole: Each stored matrix, and qkv, by its layer and name.
        layers: The layers that have any matrix, in order.
    """

    def __init__(self, weights: Weights) -> None:
        self.model = weights.name
        self.heads = _head_count(weights.config)
        self.kv_heads = _kv_head_count(weights.config)
        self._shapes = weights.shapes

        self.whole: dict[tuple[int, str], Matrix] = {}
        for key in sorted(weights.shapes):
            for matrix in self._matrices_in(key, weights.family):
                self.whole[matrix.layer, matrix.name] = matrix
        self.layers = sorted({layer for layer, _ in self.whole})
        if not self.layers:
            raise InputError(f"{self.model} has no module called {', '.join(weights.family.modules)}. Check --name.")

        for layer in self.layers:
            if self.has(layer, "qkv"):
                pieces = tuple(self.whole[layer, name].pieces[0] for name in _PARTS["qkv"])
                self.whole[layer, "qkv"] = Matrix(layer, "qkv", pieces)

    def _matrices_in(self, key: Key, family: Family) -> list[Matrix]:
        """Return the matrices that one module holds, each with its rows."""
        layer, module = key
        row_count, _ = self._shapes[key]
        names = family.modules[module].split("+")
        if len(names) == 1:
            return [Matrix(layer, names[0], (Piece(key, torch.arange(row_count)),))]

        # Attention matrices share the rows by their numbers of heads, and those of the MLP share them equally.
        proportions = [1 if name in MLP else self._heads_of(name) for name in names]
        if row_count % sum(proportions):
            raise InputError(f"{self.model}: the {row_count} rows of {module} do not divide into {'+'.join(names)}.")
        set_count = self.heads if family.by_head else 1
        rows_by_set = torch.arange(row_count).view(set_count, -1)
        rows_per_set = rows_by_set.shape[1]
        block_sizes = [proportion * rows_per_set // sum(proportions) for proportion in proportions]
        matrices = []
        for name, blocks in zip(names, rows_by_set.split(block_sizes, 1), strict=True):
            matrices.append(Matrix(layer, name, (Piece(key, blocks.flatten()),)))
        return matrices

    def _heads_of(self, name: str) -> int:
        return self.kv_heads if name in ("k", "v") else self.heads

    def has(self, layer: int, name: str) -> bool:
        """Return whether a layer has this matrix, or all the matrices that it is made of."""
        parts = _PARTS.get(name, (name,))
        return all((layer, part) in self.whole for part in parts)

    def matrices(self, layer: int, name: str, per_head: bool) -> list[Matrix]:
        """Return a matrix alone, or its heads."""
        if per_head:
            return self.by_head(layer, name)
        return [self.whole[layer, name]]

    def by_head(self, layer: int, name: str) -> list[Matrix]:
        """Return each head's part of a matrix: rows of Q, K and V, and columns of O. Other matrices stay whole."""
        matrix = self.whole[layer, name]
        if name not in ATTENTION:
            return [matrix]
        heads = self._heads_of(name)
        (piece,) = matrix.pieces
        if name == "o":
            _, column_count = self._shapes[piece.key]
            width = column_count // heads
            pieces = [piece._replace(columns=slice(head * width, (head + 1) * width)) for head in range(heads)]
        else:
            pieces = [piece._replace(rows=rows) for rows in piece.rows.chunk(heads)]
        return [replace(matrix, pieces=(head_piece,), head=head) for head, head_piece in enumerate(pieces)]

    def factors(self, weights: Weights, layer: int, product: str) -> tuple[Tensor, Tensor]:
        """Return A and B, each [heads, head size, width], such that a head's QK or OV product is Aᵀ B."""
        a_name, b_name = _PARTS[product]
        a = self.whole[layer, a_name].read(weights)
        b = self.whole[layer, b_name].read(weights)
        if product == "ov":
            a = a.T
        a_by_head = a.unflatten(0, (self.heads, -1))
        b_by_kv_head = b.unflatten(0, (self.kv_heads, -1))
        heads_per_kv_head = self.heads // self.kv_heads
        return a_by_head, b_by_kv_head.repeat_interleave(heads_per_kv_head, 0)

    def choose(self, matrices: str | Sequence[str], layers: str | Iterable[int] | None) -> list[tuple[int, str]]:
        """Return the (layer, name) of the matrices that a user asks for, as in "q,v" and "0,2-4"."""
        names_by_word = _asked_names(matrices)
        names: list[str] = []
        for word_names in names_by_word.values():
            names += [name for name in word_names if name not in names]
        chosen = []
        for layer in self._asked_layers(layers):
            chosen += [(layer, name) for name in names if self.has(layer, name)]

        chosen_names = {name for _, name in chosen}
        for word, word_names in names_by_word.items():
            if chosen_names.isdisjoint(word_names):
                raise self._no_such_matrix(word)
        if not chosen:
            raise self._no_such_matrix("any")
        return chosen

    def _no_such_matrix(self, word: str) -> InputError:
        return InputError(f"{self.model} has no {word} matrix in those layers. Change --matrices or --layers.")

    def _asked_layers(self, layers: str | Iterable[int] | None) -> list[int]:
        """Return the layers that a user asks for, in order. None asks for all."""
        if layers is None or layers == "all":
            return self.layers
        parts = layers.split(",") if isinstance(layers, str) else [str(layer) for layer in layers]
        chosen: set[int] = set()
        for part in parts:
            chosen.update(self._layer_range(part))
        return sorted(chosen)

    def _layer_range(self, text: str) -> range:
        """Return the layers that are written as "2" or "2-4"."""
        match = _LAYER_RANGE.fullmatch(text)
        if match:
            first = int(match["first"])
            last = int(match["last"]) if match["last"] else first
            if first <= last <= self.layers[-1]:
                return range(first, last + 1)
        raise InputError(f"There is no layer {text!r}. Give layers from 0 to {self.layers[-1]}, as in 0,2-3.")


def _asked_names(matrices: str | Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return each word of --matrices with the names of the matrices that it stands for."""
    parts = matrices.split(",") if isinstance(matrices, str) else matrices
    names_by_word = {}
    for part in parts:
        word = part.strip().lower()
        require_one_of("A name in --matrices", word, (*ATTENTION, *MLP, "qkv", *PRODUCTS, *SETS))
        names_by_word[word] = SETS.get(word, (word,))
    return names_by_word


def _head_count(config: dict[str, Any]) -> int:
    for setting in ("num_attention_heads", "n_head", "n_heads"):
        if config.get(setting):
            return config[setting]
    return 1


def _kv_head_count(config: dict[str, Any]) -> int:
    if config.get("multi_query"):
        return 1
    return config.get("num_key_value_heads") or _head_count(config)


def check_base(weights: Weights, base: Weights) -> None:
    """Refuse a base whose modules or shapes are not those of the model."""
    for key in sorted(weights.shapes.keys() | base.shapes.keys()):
        model_shape = weights.shapes.get(key, "missing")
        base_shape = base.shapes.get(key, "missing")
        if model_shape != base_shape:
            layer, module = key
            raise InputError(
                f"--base {base.name} does not match {weights.name}: {module} of layer {layer} is {base_shape} in the "
                f"base and {model_shape} in the model. Give the model that it was tuned from."
            )


def loaded_weights(
    model: Model,
    name: str = "the model",
    family: Family | None = None,
    read: Callable[[Any], Tensor] = lambda module: module.weight,
) -> Weights:
    """Return the weights of a model in memory, as `read` takes them from each module.

    Writing to them changes the model.
    """
    config = model.config.to_dict()
    if family is None:
        family = family_of(config, None)
    modules = find_keys(dict(model.named_modules()), family, name)

    def get(key: Key) -> Tensor:
        weight = read(model.get_submodule(modules[key])).detach()
        if weight.is_meta:
            raise InputError(f"A part of {name} is offloaded, and cannot be edited. Try --dtype bfloat16.")
        return weight.T if family.transposed else weight

    shapes = {key: tuple(get(key).shape) for key in modules}
    return Weights(name, config, family, shapes, get)

"""The valid answers of a kind, as a walk over tokens: a trie for a list, a pattern for a shape."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
import regex

from stagewise._engine.packing import Tokens
from stagewise._engine.tokens import Vocabulary
from stagewise._text.shapes import Shape, outline


class Node(Protocol):
    """A point part of the way through an answer."""

    @property
    def ends(self) -> bool:
        """Whether a valid answer may stop here."""

    @property
    def children(self) -> np.ndarray:
        """The tokens that keep the answer valid."""

    def after(self, token: int) -> "Node | None":
        """Return where the token leads, or None if it leaves the valid answers."""


class Trie:
    """A point in the answers of a listed kind. The one that is made from the `answers` is their start."""

    __slots__ = ("_children", "_next", "ends")

    def __init__(self, answers: Iterable[Tokens] = ()) -> None:
        self._next: dict[int, Trie] = {}
        self._children: np.ndarray | None = None
        self.ends = False
        for tokens in answers:
            node = self
            for token in tokens:
                if token not in node._next:
                    node._next[token] = Trie()
                node = node._next[token]
            node.ends = True

    @property
    def children(self) -> np.ndarray:
        """The tokens that go on towards some answer."""
        if self._children is None:
            self._children = np.fromiter(self._next, np.int64)
        return self._children

    def after(self, token: int) -> "Trie | None":
        """Return where the token leads, or None if no answer goes on with it."""
        return self._next.get(token)


class ShapeNode:
    """A point in the answers of an open kind. All texts with the same outline so far share one node."""

    def __init__(
        self, pattern: regex.Pattern, vocabulary: Vocabulary, so_far: str, nodes: dict[str, "ShapeNode"]
    ) -> None:
        """Make the node after the outline `so_far`. `nodes` holds those of this pattern, by their outlines."""
        self._pattern = pattern
        self._vocabulary = vocabulary
        self._so_far = so_far
        self._nodes = nodes

        outlines = vocabulary.outlines
        self._outline_fits = np.array([self._may_go_on_with(text) for text in outlines.distinct])
        token_fits = self._outline_fits[outlines.by_token]
        self.children = np.flatnonzero(token_fits).astype(np.int32)
        self.ends = bool(pattern.fullmatch(so_far))

    @classmethod
    def start(cls, shape: Shape, lead: str, vocabulary: Vocabulary) -> "ShapeNode":
        """Return the node before an answer of this shape, whose tokens start with `lead` and may start with a space."""
        opening = regex.escape(outline(lead))
        if not lead.startswith(" "):
            opening = " ?" + opening
        pattern = regex.compile(f"{opening}(?:{shape.pattern})")
        return cls(pattern, vocabulary, so_far="", nodes={})

    def after(self, token: int) -> "ShapeNode | None":
        """Return where the token leads, or None if it leaves the shape."""
        outlines = self._vocabulary.outlines
        if not 0 <= token < len(outlines.by_token):
            return None
        index = outlines.by_token[token]
        if not self._outline_fits[index]:
            return None
        so_far = self._so_far + outlines.distinct[index]
        if so_far not in self._nodes:
            self._nodes[so_far] = ShapeNode(self._pattern, self._vocabulary, so_far, self._nodes)
        return self._nodes[so_far]

    def _may_go_on_with(self, token_outline: str) -> bool:
        """Tell whether an answer can still have the shape after a token of this outline."""
        if not token_outline:
            return False
        return self._pattern.fullmatch(self._so_far + token_outline, partial=True) is not None


class Ending:
    """The end of an answer in a sentence, whose next token, such as a full stop, could also have continued it.

    Here that token counts as stopping.
    """

    ends = True

    def __init__(self, node: Node, next_token: int) -> None:
        self.children = node.children[node.children != next_token]

    def after(self, token: int) -> None:
        """Lead nowhere, since nothing is read past this node."""


def walk(start: Node, tokens: Iterable[int]) -> list[Node]:
    """Return the nodes that the tokens pass, from `start` until they end or leave the valid answers."""
    nodes = [start]
    for token in tokens:
        node = nodes[-1].after(token)
        if node is None:
            break
        nodes.append(node)
    return nodes

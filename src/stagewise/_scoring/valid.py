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
        """Where the token leads, or None if it leaves the valid answers."""


class Trie:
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
        if self._children is None:
            self._children = np.fromiter(self._next, np.int64)
        return self._children

    def after(self, token: int) -> "Trie | None":
        return self._next.get(token)


class ShapeNode:
    """All texts with the same outline so far share one node."""

    def __init__(
        self, pattern: regex.Pattern, vocabulary: Vocabulary, so_far: str, nodes: dict[str, "ShapeNode"]
    ) -> None:
        self._pattern, self._vocabulary, self._so_far, self._nodes = pattern, vocabulary, so_far, nodes
        outlines, each = vocabulary.outlines
        self._fits = np.array([bool(o and pattern.fullmatch(so_far + o, partial=True)) for o in outlines])
        self.children = np.flatnonzero(self._fits[each]).astype(np.int32)
        self.ends = bool(pattern.fullmatch(so_far))

    @classmethod
    def start(cls, shape: Shape, lead: str, vocabulary: Vocabulary) -> "ShapeNode":
        opening = regex.escape(outline(lead)) if lead.startswith(" ") else " ?" + regex.escape(outline(lead))
        return cls(regex.compile(f"{opening}(?:{shape.pattern})"), vocabulary, "", {})

    def after(self, token: int) -> "ShapeNode | None":
        outlines, each = self._vocabulary.outlines
        if not 0 <= token < len(each) or not self._fits[each[token]]:
            return None
        text = self._so_far + outlines[each[token]]
        if text not in self._nodes:
            self._nodes[text] = ShapeNode(self._pattern, self._vocabulary, text, self._nodes)
        return self._nodes[text]


class Ending:
    """The end of an answer in a sentence, whose next token, such as a full stop, could also have continued it."""

    ends = True

    def __init__(self, node: Node, follows: int) -> None:
        self.children = node.children[node.children != follows]

    def after(self, token: int) -> None:
        return None


def walk(start: Node, tokens: Iterable[int]) -> list[Node]:
    """The nodes that the tokens pass, from `start` until they end or leave the valid answers."""
    nodes = [start]
    for token in tokens:
        node = nodes[-1].after(token)
        if node is None:
            break
        nodes.append(node)
    return nodes

"""Cut a passage's prose into pieces that each say something: sentences, lists or their entries, and blocks of code."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from stagewise._text.sentences import QUESTION_MARKS, sentences_across_initials
from stagewise._text.words import words_in

# A list of up to so many words is one piece, together with the sentence that leads into it.
MOST_LIST_WORDS = 40
FENCE = "```"

_LEAD_IN_MARKS = (":", "：")
_COMMENT_OR_TAG = regex.compile(r"(?s)<!--.*?(?:-->|\Z)|</?[A-Za-z][^<>]*>")
_PARSER = MarkdownIt("commonmark", {"maxNesting": 100}).disable(["code", "reference"])


class Piece(NamedTuple):
    """A text, and the line of its passage on which it starts, from 0."""

    line: int
    text: str


def word_count(text: str) -> int:
    """Return the number of words in a text, without marks and symbols."""
    return sum(not word.is_mark for word in words_in(text))


def sentence_pieces(text: str, first_line: int = 0) -> list[Piece]:
    """Return the sentences of a text that has no markup, each on one line."""
    pieces = []
    for start, end in sentences_across_initials(text):
        sentence = text[start:end]
        first_character = end - len(sentence.lstrip())
        if sentence.strip():
            pieces.append(Piece(first_line + text.count("\n", 0, first_character), " ".join(sentence.split())))
    return pieces


def code_lines(text: str) -> set[int]:
    """Return the lines of a Markdown text that lie in fenced blocks of code."""
    fences = [token.map for token in _PARSER.parse(text) if token.type == "fence" and token.map]
    return {line for start, end in fences for line in range(start, end)}


def markdown_pieces(text: str, table_lines: Collection[int]) -> list[Piece]:
    """Return the pieces of a Markdown text whose tables are blanked. Headings are passed over."""
    pieces: list[Piece] = []
    for block in _blocks(SyntaxTreeNode(_PARSER.parse(text))):
        assert block.map
        first_line = block.map[0]
        lead_in = None
        if pieces and pieces[-1].text.endswith(_LEAD_IN_MARKS) and block.type.endswith(("list", "fence")):
            is_table_between = any(pieces[-1].line < line < first_line for line in table_lines)
            lead_in = None if is_table_between else pieces.pop()
        pieces += _block_pieces(block, first_line, lead_in)
    return pieces


def _blocks(parent: SyntaxTreeNode) -> Iterator[SyntaxTreeNode]:
    """Yield the blocks of a document, and in the place of a quotation its own blocks."""
    for block in parent.children:
        if block.type == "blockquote":
            yield from _blocks(block)
        elif block.type != "heading":
            yield block


def _block_pieces(block: SyntaxTreeNode, first_line: int, lead_in: Piece | None) -> list[Piece]:
    if block.type == "fence":
        code = _text_of(block)
        return [Piece(lead_in.line, f"{lead_in.text}\n{code}") if lead_in else Piece(first_line, code)]
    if block.type.endswith("list"):
        return _list_pieces(block, lead_in)
    return sentence_pieces(_text_of(block), first_line)


def _list_pieces(block: SyntaxTreeNode, lead_in: Piece | None) -> list[Piece]:
    """Return a piece for each entry of a list, after any lead-in. A short list with a lead-in is one piece."""
    entries = [Piece(entry.map[0], _entry_text(entry)) for entry in block.children if entry.map]
    if lead_in is None:
        return entries
    joined_entries = _joined([entry.text for entry in entries])
    if word_count(joined_entries) <= MOST_LIST_WORDS:
        return [Piece(lead_in.line, f"{lead_in.text} {joined_entries}")]
    return [Piece(entry.line, f"{lead_in.text} {entry.text}") for entry in entries]


def _entry_text(entry: SyntaxTreeNode) -> str:
    """Return a list's entry on one line. Any entries under it follow a colon, as in "Paris: opens at 9; shuts at 5"."""
    text = ""
    for block in entry.children:
        if block.type.endswith("list"):
            nested_entries = _joined([_entry_text(nested) for nested in block.children])
            text = f"{text.rstrip('.:：')}: {nested_entries}"
        elif block.type == "fence":
            text += "\n" + _text_of(block)
        else:
            text += " " + " ".join(_text_of(block).split())
    return text.strip()


def _joined(entries: list[str]) -> str:
    return "; ".join(entry.rstrip(".;,") for entry in entries)


def _text_of(node: SyntaxTreeNode) -> str:
    """Return what a reader sees of a node, with its line breaks. A link keeps its address, and a picture is dropped."""
    match node.type:
        case "fence":
            return f"{FENCE}{node.info}\n{node.content}{FENCE}"
        case "html_block" | "html_inline":
            return _COMMENT_OR_TAG.sub(lambda markup: " " + "\n" * markup[0].count("\n"), node.content)
        case "softbreak" | "hardbreak":
            return "\n"
        case "image":
            return ""
        case "text" | "code_inline":
            return node.content
    text = "".join(_text_of(child) for child in node.children)
    address = node.attrs.get("href") if node.type == "link" else None
    return f"{text} ({address})" if address and text not in str(address) else text


def with_fragments_joined(pieces: list[Piece], title: str) -> list[Piece]:
    """Join what says nothing alone: a question to what follows it, and one word to what precedes it or to the title."""
    joined: list[Piece] = []
    for piece in pieces:
        words = word_count(piece.text)
        if joined and (words <= 1 or joined[-1].text.endswith(QUESTION_MARKS)):
            before = joined[-1]
            gap = "; " if before.text[-1].isalnum() else " "
            joined[-1] = Piece(before.line, before.text + gap + piece.text)
        elif words == 1 and title:
            gap = " " if title.endswith(QUESTION_MARKS + _LEAD_IN_MARKS) else ": "
            joined.append(Piece(piece.line, title + gap + piece.text))
        elif words:
            joined.append(piece)
    return joined

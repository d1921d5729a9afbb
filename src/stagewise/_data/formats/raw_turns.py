"""Find the prompts and replies in a row of raw text, by the usual markers of turns."""

from collections.abc import Iterator
from itertools import groupby

import regex

# A bare label counts only where a line or a sentence starts, so that "vitamin A:" is none.
_OPENING = r"(?<=^ ?|[\n。？！]|[.?!>] ?)"


def _marker(names: str, others: str) -> str:
    return (
        rf"(?:#{{2,4}} ?|{_OPENING}(?:\*\*)?)(?:{names})(?:\*\*)? ?[:：](?:\*\*)?|#{{2,4}} ?(?:{names})(?=\n)"
        rf"|<[|｜]?(?:{names})[|｜]?>:?|(?:<\|im_start\|>|<start_of_turn>)(?:{names})(?:<\|im_sep\|>)?"
        rf"|<\|start_(?:header_id|of_role)\|>(?:{names})<\|end_(?:header_id|of_role)\|>|{others}"
    )


_ASKS = _marker("user|human|instruction|question|prompt|input|customer|q|frage|pregunta|вопрос|问题?|用户", r"\[INST\]")
_ANSWERS = _marker(
    "assistant|bot|response|answer|output|model|ai|gpt|agent|a|antwort|respuesta|réponse|ответ|回答|答案?|助手",
    r"\[/INST\]",
)
_TURN = regex.compile(rf"(?i)(?P<asks>{_ASKS})|(?P<answers>{_ANSWERS})")
_END = regex.compile(r"<[|｜](?:im_end|eot_id|end[\w▁]*)[|｜]>|<end_of_turn>|</s>|<eos>|### ?End\b")


def raw_exchanges(text: str) -> Iterator[tuple[str, str]]:
    """Each reply, after all the text before it just as it is written."""
    # Prose may quote a question and its answer. A conversation starts with one, after a system prompt at most.
    first = _TURN.search(text, endpos=2000)
    if not (first and first["asks"]) or (first[0][0].isalpha() and text[: first.start()].rpartition("\n")[2].strip()):
        return
    turns = [list(own) for _, own in groupby(_TURN.finditer(text), lambda marker: marker.lastgroup)]
    for n in range(1, len(turns), 2):
        # "A:" may also label an option, and then a longer marker follows.
        start = next((marker for marker in turns[n] if len(marker[0]) > 2), turns[n][0]).end()
        reply = _END.split(text[start : turns[n + 1][0].start() if n + 1 < len(turns) else None])[0]
        if reply.strip():
            yield text[: start + len(reply) - len(reply.lstrip())], reply.strip()

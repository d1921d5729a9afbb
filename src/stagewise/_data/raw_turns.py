"""Find the prompts and replies in a row of raw text, by the usual markers of turns."""

from collections.abc import Iterator

import regex


def _marker(names: str, others: str) -> str:
    return (
        rf"(?:#{{2,4}} ?|(?<![^\s.?!>]))(?:{names}) ?[:：]|#{{2,4}} ?(?:{names})(?=\n)"
        rf"|<(?:{names})>:?|<\|(?:{names})\|>"
        rf"|(?:<\|im_start\|>|<start_of_turn>)(?:{names})|<\|start_header_id\|>(?:{names})<\|end_header_id\|>|{others}"
    )


_ASKS = _marker("user|human|instruction|question|prompt|input|customer|q", r"\[INST\]|(?:问题?|用户)[:：]")
_ANSWERS = _marker("assistant|bot|response|answer|output|model|ai|gpt|agent|a", r"\[/INST\]|(?:回答|答案?|助手)[:：]")
_TURN = regex.compile(rf"(?i)(?P<asks>{_ASKS})|(?P<answers>{_ANSWERS})")
_END = regex.compile(r"<\|(?:im_end|eot_id|end|endoftext|end_of_text)\|>|<end_of_turn>|</s>|<eos>|### ?End\b")


def raw_exchanges(text: str) -> Iterator[tuple[str, str]]:
    """Each reply, after all the text before it just as it is written."""
    markers = list(_TURN.finditer(text))
    # Prose may quote a question and its answer. A conversation starts with one, after a system prompt at most.
    if not markers or not markers[0]["asks"] or markers[0].start() > 1000:
        return
    turns = [marker for n, marker in enumerate(markers) if not n or marker.lastgroup != markers[n - 1].lastgroup]
    for n in range(1, len(turns), 2):
        # "A:" may also label an option, so the last marker before the next question opens the reply.
        end = turns[n + 1].start() if n + 1 < len(turns) else len(text)
        own = [marker for marker in markers if turns[n].start() <= marker.start() < end]
        start = own[-1 if len(own[0][0]) <= 2 else 0].end()
        reply = _END.split(text[start:end])[0]
        if reply.strip():
            yield text[: start + len(reply) - len(reply.lstrip())], reply.strip()

"""Tell a model's final answer from the thought before it, by the marks that models put around a thought."""

from typing import NamedTuple

import regex

# A model gets this many tokens to think in, beside those for its answer.
THINKING_TOKENS = 2048

# This stands for a reply that a server withheld.
NO_REPLY = "[no reply]"
THINK = "<think>"
# The mark that opens a thought, and the one after which the answer comes.
MARKS = {
    THINK: "</think>",
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|content_thinking|>": "<|content_text|>",
}

_OPENING = regex.compile(r"\L<marks>", marks=list(MARKS))
_LAST_CLOSING = regex.compile(r"(?r)\L<marks>", marks=list(MARKS.values()))


class Parted(NamedTuple):
    """A reply's final `answer`, which is empty while the model `is_thinking`."""

    answer: str
    is_thinking: bool


def part_thought(reply: str) -> Parted:
    """Return what follows a reply's last thought. That may lack its opening mark, which a template can write."""
    closing = _LAST_CLOSING.search(reply)
    rest = reply[closing.end() :] if closing else reply
    opening = _OPENING.search(rest)
    if opening is None:
        return Parted(rest, is_thinking=False)
    answer = rest[: opening.start()]
    return Parted(answer, is_thinking=not answer.strip())


def opened_thought(prompt: str) -> str:
    """Return the mark with which a chat template opens a thought at the end of this prompt, or "" if it opens none."""
    return next((mark for mark in MARKS if prompt.rstrip().endswith(mark)), "")


def closes_unopened_thought(reply: str) -> bool:
    """Tell whether a reply ends a thought that it did not open, so that its chat template must have."""
    return _LAST_CLOSING.search(reply) is not None and _OPENING.search(reply) is None


def is_part_of_mark(token: str) -> bool:
    """Tell whether a special token is needed to see where a thought starts or ends."""
    return any(token in mark for pair in MARKS.items() for mark in pair)

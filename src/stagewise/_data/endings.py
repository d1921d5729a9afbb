"""The end-of-text token or stop word with which an export closes its replies."""

from collections import Counter
from collections.abc import Sequence

import regex

_END_TOKEN = regex.compile(r"(?r)(?<=\S\s*)(?:<[|｜](?:im_end|eot_id|end[\w▁]*)[|｜]>|<end_of_turn>|</s>|<eos>|<EOS>)")
# Those that were usual for fine-tuning on a prompt and a completion. A word counts only after white space.
_STOP_WORD = regex.compile(r"(?r)(?<=\S\s*)(?:(?<=\s)(?:END|STOP|EOS)|<END>|\[END\]|###|\+\+\+|&&&|\$\$\$|@@@|%%%)")


def end_token(texts: Sequence[str]) -> str:
    """Give the end-of-text token that closes most of the texts, or an empty string."""
    return _usual_ending(texts, _END_TOKEN)


def stop_word(texts: Sequence[str]) -> str:
    """Give the word, such as END, that closes most of the texts, or an empty string."""
    return _usual_ending(texts, _STOP_WORD)


def _usual_ending(texts: Sequence[str], pattern: regex.Pattern) -> str:
    """Give the match that closes more than half of the texts. A single text shows no habit."""
    endings = Counter(ending[0] for ending in map(pattern.match, texts) if ending)
    for ending, times in endings.items():
        if times > max(1, len(texts) / 2):
            return ending
    return ""


def without_ending(text: str, ending: str) -> str:
    """Remove an ending, unless it is the whole text."""
    return text.removesuffix(ending).rstrip() or text

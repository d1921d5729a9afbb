"""The end-of-text token or stop word with which an export closes its replies."""

from collections import Counter
from collections.abc import Sequence

import regex

# Both patterns match backwards from the end of a text, and only where something other than white space comes first.
_AT_END_AFTER_TEXT = r"(?r)(?<=\S\s*)"

_BARRED_TOKEN = r"<[|｜](?:im_end|eot_id|end[\w▁]*)[|｜]>"
_END_TOKEN = regex.compile(rf"{_AT_END_AFTER_TEXT}(?:{_BARRED_TOKEN}|<end_of_turn>|</s>|<eos>|<EOS>)")

# These were usual for fine-tuning on a prompt and a completion.
_WORD_AFTER_SPACE = r"(?<=\s)(?:END|STOP|EOS)"
_STOP_SIGN = r"<END>|\[END\]|###|\+\+\+|&&&|\$\$\$|@@@|%%%"
_STOP_WORD = regex.compile(rf"{_AT_END_AFTER_TEXT}(?:{_WORD_AFTER_SPACE}|{_STOP_SIGN})")


def end_token(texts: Sequence[str]) -> str:
    """Return the end-of-text token that closes most of the texts, or an empty string."""
    return _majority_ending(texts, _END_TOKEN)


def stop_word(texts: Sequence[str]) -> str:
    """Return the word, such as END, that closes most of the texts, or an empty string."""
    return _majority_ending(texts, _STOP_WORD)


def _majority_ending(texts: Sequence[str], pattern: regex.Pattern) -> str:
    """Return the match that closes more than half of the texts. A single text shows no habit."""
    matches = map(pattern.match, texts)
    endings = Counter(match[0] for match in matches if match)
    for ending, times in endings.items():
        if times > max(1, len(texts) / 2):
            return ending
    return ""


def without_ending(text: str, ending: str) -> str:
    """Remove an ending, unless it is the whole text."""
    rest = text.removesuffix(ending).rstrip()
    return rest or text

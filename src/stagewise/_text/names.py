"""Names as their capitals show them, with no list of words. "I" is never one."""

import regex

# The small words inside a name, as in "Rio de Janeiro".
PARTICLES = frozenset(["of", "de", "del", "la", "le", "van", "von", "der", "da", "di", "al", "upon", "&"])

_CAPITAL = r"(?!I\b)\p{Lu}"
_CAPITALISED_WORD = rf"{_CAPITAL}[\w-]*"
_NOT_AT_SENTENCE_START_OR_IN_WORD = r"(?<![.?!:]\s*|^\W*|[\w-])"

# A whole name or code that opens no sentence, such as "Anna Berg" or "COVID-19".
WHOLE_NAME = regex.compile(rf"{_NOT_AT_SENTENCE_START_OR_IN_WORD}{_CAPITALISED_WORD}(?: {_CAPITALISED_WORD})*")
# One word of a name, after another word or a comma. Unlike `WHOLE_NAME`, it also matches any word that has a digit.
NAME_WORD = regex.compile(rf"(?<=[\w,] ){_CAPITAL}\w*|\b[^\W\d]*\d\w*")

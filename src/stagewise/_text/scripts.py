"""Writing systems: which are written without spaces, which have no capitals, and which a text is in."""

import regex

_HAN_AND_KANA = r"\p{Han}\p{Hiragana}\p{Katakana}"

# A character of any script that is written without spaces between its words. "ー" lengthens a Japanese vowel.
UNSPACED = rf"[{_HAN_AND_KANA}ー\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}]"
# A character of Chinese, Japanese or Thai. Unlike `UNSPACED`, it leaves out Lao, Khmer, Burmese and "ー".
CHINESE_JAPANESE_OR_THAI = rf"[{_HAN_AND_KANA}\p{{Thai}}]"
LATIN = r"\p{Latin}"

_UNSPACED_CHARACTER = regex.compile(UNSPACED)
_HAN_CHARACTER = regex.compile(r"\p{Han}")
_LATIN_WORD = regex.compile(rf"{LATIN}+")
_CASED_WORD = regex.compile(r"[\p{Lu}\p{Ll}]+")
_CASELESS_LETTER = regex.compile(r"\p{Lo}")


def is_unspaced(text: str) -> bool:
    """Tell whether the text has a character of a script that is written without spaces."""
    return _UNSPACED_CHARACTER.search(text) is not None


def is_caseless(text: str) -> bool:
    """Tell whether the text is mostly in scripts without capitals, so that capitals are no guide to its names."""
    caseless_letters = len(_CASELESS_LETTER.findall(text))
    cased_words = len(_CASED_WORD.findall(text))
    return caseless_letters > 2 * cased_words


def is_latin(word: str) -> bool:
    """Tell whether the word is made of Latin letters only, with or without accents."""
    return _LATIN_WORD.fullmatch(word) is not None


def has_han(text: str) -> bool:
    """Tell whether the text has any Chinese character."""
    return _HAN_CHARACTER.search(text) is not None


def is_common_han_character(text: str) -> bool:
    """Tell whether the text is one Chinese character of Unicode's main block. `has_han` knows the rare ones too."""
    return len(text) == 1 and "一" <= text <= "鿿"


def opens_with_thai_consonant(word: str) -> bool:
    """Tell whether the word's first letter is a Thai consonant."""
    return "ก" <= word[0] <= "ฮ"

"""Work out the text that Excel shows for a number, a date or a time."""

import math
from functools import lru_cache
from typing import NamedTuple

import regex
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from xlfmt import format_value

# Excel shows these in the regional settings of whoever opens the file, so they get a spelling that no region misreads.
_ISO_DATE = "yyyy-mm-dd"
_REGIONAL = {14: _ISO_DATE, 22: f"{_ISO_DATE} h:mm"}
_REGIONAL_LONG_DATE = regex.compile(r"(?i)\[\$-(?:F800|x-sysdate)\]")
# openpyxl has these two wrong.
_CORRECTED = {44: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)', 47: "mm:ss.0"}
# Chinese, Japanese and Korean editions share these numbers, and spell them differently.
_EAST_ASIAN = {
    **dict.fromkeys((27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58), _ISO_DATE),
    32: "h:mm",
    33: "h:mm:ss",
}
# The code of each format that a workbook names by its number alone.
BUILT_IN: dict[int, str] = BUILTIN_FORMATS | _REGIONAL | _CORRECTED | _EAST_ASIAN

_GENERAL_AND_TEXT = ("General", "@")
# From here on, a float no longer holds every digit of a whole number.
_LONG_INTEGER_LIMIT = 1e16

# Quoted text, an escaped character, or a character that pads the cell.
_LITERAL = r'"[^"]*"|\\.|[_*].'
_IN_BRACKETS = r"\[[^\]]*\]"
# A colour, a condition or a language. Elapsed time, as in [h], is a code of the time.
_IN_BRACKETS_BUT_NO_TIME = r"\[(?![hms]+\])[^\]]*\]"
_NOT_A_CODE = regex.compile(rf"(?i){_LITERAL}|{_IN_BRACKETS_BUT_NO_TIME}")
_DOT_BETWEEN_PARTS = regex.compile(rf"(?:{_LITERAL}|{_IN_BRACKETS})(*SKIP)(*FAIL)|\.(?!0)")
_LANGUAGE = regex.compile(r"\[\$-([^\]]*)\]")
_ENGLISH = regex.compile(
    r"""(?ix)
      0* [0-9a-f]? [048c]09   # Windows' number for English in any region
    | en\b .*                 # a tag, as in en-GB
    | F400 | x-systime        # the system's format for times
    """
)
_NAMES_A_MONTH_OR_DAY = regex.compile(r"(?i)mmm|ddd")
_OTHER_CALENDAR = regex.compile(r"(?i)[abg]")
# The letters of these words would be taken for codes of a date.
_KEYWORD = regex.compile(r"(?i)AM/PM|A/P|General")
# An m stands for minutes after hours or in brackets, and for the month elsewhere.
_MINUTES = regex.compile(r"h\W*m|\[m")

_SECONDS_IN_A_MINUTE = 60
_SECONDS_IN_AN_HOUR = 3600
_SECONDS_IN_A_DAY = 86_400


class UnknownFormat(ValueError):
    """A number format for which we cannot tell what Excel shows."""


class _Format(NamedTuple):
    """A number format, ready for xlfmt."""

    code: str
    unit_seconds: int  # the smallest unit that a date or time shows, or 0 if the format drops no part of a time


def shown_number(number: float, code: str, date1904: bool) -> str:
    """Return a number as its format shows it, in a column that is wide enough. Dates and times are numbers of days."""
    if code in _GENERAL_AND_TEXT and number == int(number) and abs(number) < _LONG_INTEGER_LIMIT:
        return str(int(number))  # Excel would shorten a long code to 1.23457E+11, which nobody means
    number_format = _prepare_format(code)
    if number_format.unit_seconds:
        if number < 0 and not date1904:
            raise UnknownFormat(number_format.code)
        # Excel drops the seconds that a time does not show, where xlfmt would round them.
        seconds = round(number * _SECONDS_IN_A_DAY)
        whole_units = math.floor(seconds / number_format.unit_seconds)
        number = whole_units * number_format.unit_seconds / _SECONDS_IN_A_DAY
    return str(format_value(number, number_format.code, date1904=date1904)).strip()


@lru_cache(1024)
def _prepare_format(code: str) -> _Format:
    """Rewrite a format's code as xlfmt needs it. Refuse numerals, calendars and names that are not English."""
    if _REGIONAL_LONG_DATE.search(code):
        code = "dddd, mmmm d, yyyy"
    if "[dbnum" in code.casefold():
        raise UnknownFormat(code)
    without_language = _LANGUAGE.sub("", code)
    if not is_date_format(code):
        return _Format(without_language, unit_seconds=0)

    without_literals = _NOT_A_CODE.sub("", code)
    date_codes = _KEYWORD.sub("", without_literals).casefold()
    is_english = all(_ENGLISH.fullmatch(language) for language in _LANGUAGE.findall(code))
    if _OTHER_CALENDAR.search(date_codes):
        raise UnknownFormat(code)
    if _NAMES_A_MONTH_OR_DAY.search(date_codes) and not is_english:
        raise UnknownFormat(code)
    # xlfmt takes every bare dot for the start of a fraction of a second.
    with_escaped_dots = _DOT_BETWEEN_PARTS.sub(r"\\.", without_language)
    return _Format(with_escaped_dots, _smallest_unit(date_codes))


def _smallest_unit(date_codes: str) -> int:
    """Return the seconds in the smallest unit that these codes show, or 0 if they show fractions of a second."""
    if ".0" in date_codes:
        return 0
    if "s" in date_codes:
        return 1
    if _MINUTES.search(date_codes):
        return _SECONDS_IN_A_MINUTE
    if "h" in date_codes:
        return _SECONDS_IN_AN_HOUR
    return _SECONDS_IN_A_DAY

"""The text that Excel shows for a number, a date or a time."""

import math
from functools import lru_cache

import regex
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from xlfmt import format_value

GENERAL = "General"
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
BUILT_IN: dict[int, str] = BUILTIN_FORMATS | _REGIONAL | _CORRECTED | _EAST_ASIAN

_LITERAL = r'"[^"]*"|\\.|[_*].'
_NOT_A_CODE = regex.compile(rf"(?i){_LITERAL}|\[(?![hms]+\])[^\]]*\]")
_DOT_BETWEEN_PARTS = regex.compile(rf"(?:{_LITERAL}|\[[^\]]*\])(*SKIP)(*FAIL)|\.(?!0)")
_LANGUAGE = regex.compile(r"\[\$-([^\]]*)\]")
_ENGLISH = regex.compile(r"(?i)0*[0-9a-f]?[048c]09|en\b.*|F400|x-systime")
_NAMES_A_MONTH_OR_DAY = regex.compile(r"(?i)mmm|ddd")
_OTHER_CALENDAR = regex.compile(r"(?i)[abg]")
_HALF_OF_DAY = regex.compile(r"(?i)AM/PM|A/P|General")
_SECONDS_IN_A_DAY = 86_400


class UnknownFormat(ValueError):
    """What Excel shows in this format cannot be told."""


def shown_number(number: float, code: str, date1904: bool) -> str:
    """A number as its format shows it, in a column that is wide enough. Dates and times are numbers of days."""
    if code in (GENERAL, "@") and number == int(number) and abs(number) < 1e16:
        return str(int(number))  # Excel would shorten a long code to 1.23457E+11, which nobody means
    code, seconds_per_step = _prepared(code)
    if seconds_per_step:
        if number < 0 and not date1904:
            raise UnknownFormat(code)
        # Excel drops the seconds that a time does not show, where xlfmt would round them.
        steps = math.floor(round(number * _SECONDS_IN_A_DAY) / seconds_per_step)
        number = steps * seconds_per_step / _SECONDS_IN_A_DAY
    return str(format_value(number, code, date1904=date1904)).strip()


@lru_cache(1024)
def _prepared(code: str) -> tuple[str, int]:
    """The format as xlfmt needs it, and the smallest unit of a date or time in seconds, or 0 if none is dropped."""
    if _REGIONAL_LONG_DATE.search(code):
        code = "dddd, mmmm d, yyyy"
    if "[dbnum" in code.casefold():
        raise UnknownFormat(code)
    without_language = _LANGUAGE.sub("", code)
    if not is_date_format(code):
        return without_language, 0

    parts = _HALF_OF_DAY.sub("", _NOT_A_CODE.sub("", code)).casefold()
    is_english = all(_ENGLISH.fullmatch(language) for language in _LANGUAGE.findall(code))
    if _OTHER_CALENDAR.search(parts) or (_NAMES_A_MONTH_OR_DAY.search(parts) and not is_english):
        raise UnknownFormat(code)
    # xlfmt takes every bare dot for the start of a fraction of a second.
    return _DOT_BETWEEN_PARTS.sub(r"\\.", without_language), _smallest_unit(parts)


def _smallest_unit(parts: str) -> int:
    if ".0" in parts:
        return 0
    if "s" in parts:
        return 1
    if regex.search(r"h\W*m|\[m", parts):
        return 60
    if "h" in parts:
        return 3600
    return _SECONDS_IN_A_DAY

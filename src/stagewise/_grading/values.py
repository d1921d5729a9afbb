"""Read the numbers, amounts, dates and times in a text, so that other spellings of one value are equal."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import regex
from dateutil import parser as dates
from text_to_num import alpha2digit

MONTH = "month of the year"
DAY = "day of the month"
CLOCK = "time of day"

_CALENDAR = dates.parserinfo()
_MONTH_NAMES = "|".join(name for names in _CALENDAR.MONTHS for name in names)
_SCALES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12, "万": 1e4, "亿": 1e8}
_SCALES_OF_MONEY = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "bn": 1e9}
_CURRENCIES = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "gbp": "£", "yen": "¥", "yuan": "¥", "元": "¥"}
_SIGNS = {**_CURRENCIES, "percent": "%", "per cent": "%", "cent": "¢"}
_HAN_UNITS = {"天": "day", "周": "week", "个月": "month", "小时": "hour", "分钟": "minute", "公里": "km", "米": "m"}
# pint knows many more, among them "point", "us" and "am", which people seldom mean as units.
_EVERYDAY_UNITS = regex.compile(
    r"(?:milli|centi|kilo|mega|giga|tera)?(?:second|meter|gram|liter|byte)|minute|hour|day|week|month|year|century"
    r"|inch|foot|yard|mile|ounce|pound|ton|gallon|acre|hectare|degree_Celsius|degree_Fahrenheit"
)
# These are more often a preposition, an article and a decade.
_NO_UNITS = frozenset(["in", "a", "s"])
_POUND_IN_KILOGRAMS = 0.45359237

_GROUPED = r"\d{1,3}(?:[,\x20]\d{3})+(?!\d)|\d{1,3}(?:\.\d{3}){2,}|\d{1,3}\.\d{3}(?=,\d)"
_VALUE = regex.compile(
    rf"""(?x)
      (?P<date>\d{{4}}[-/年]\d\d?[-/月]\d\d?(?!\d)日?|(?<![\d.])\d\d?[-/.]\d\d?[-/.]\d{{4}}(?!\d))
    | (?P<clock>\d\d?(?:[:.]\d\d)?\ ?(?i:[ap]\.?m)\b|\d\d?:\d\d(?![\d:]))
    | (?P<phone>\(?\d{{2,4}}\)?[-\ ]\d{{3,4}}(?:[-\ ]\d{{3,4}})*[-\ ]\d{{4}}(?!\d)|\d{{3}}-\d{{4}}(?!\d))
    | (?P<month>\b(?:{_MONTH_NAMES})\b)(?:\.?\ (?P<day>[0-3]?\d)(?:st|nd|rd|th)?(?![\d:]))?
    | (?P<day>[0-3]?\d)(?:st|nd|rd|th)?\ (?:of\ )?(?P<month>(?:{_MONTH_NAMES})\b)
    | (?:(?P<sign>\p{{Sc}})\ ?)?(?P<minus>(?<![\w)%])[-−])?
      (?P<whole>{_GROUPED}|\d+)(?:[.,](?P<fraction>\d+))?(?:(?:st|nd|rd|th)\b)?
      (?:\ ?(?P<scale>{"|".join(_SCALES)})|(?(sign)(?P<scale>{"|".join(_SCALES_OF_MONEY)})\b|(?!)))?
      (?:\ ?(?P<sign>[\p{{Sc}}%])|\ ?(?i:(?P<sign>{"|".join(map(regex.escape, _SIGNS))})s?)(?![a-z]))?
    """
)
_UNIT = regex.compile(rf"[- ]?(?P<name>°?[A-Za-z]+(?![\w'’])|{'|'.join(_HAN_UNITS)})")
# "One" can be a pronoun, "first" an adverb, and a scale after digits is read together with them.
_LEFT_AS_WORDS = regex.compile(
    r"(?i)(\b(?:no|any|the|this|that|which|each) one\b|\bone of\b|(?<=\d ?)(?:\w+illion|thousand|hundred)"
    r"|(?<=\b(?:was|were|is|at) )first\b|\bfirst(?=[.,]))"
)
_HYPHEN_BEFORE_UNIT = regex.compile(r"(?<=\p{L})-(?=(?:minute|hour|day|week|month|year)\b)")
_CODE = regex.compile(r"0\d{2,5}")
_SPAN_OF_YEARS = regex.compile(r"\b(?P<century>1\d|20)(?P<first>\d\d)[–/-](?P<last>[2-9]\d|1[3-9])\b(?![-/])")


class Value(NamedTuple):
    """A `number` as it is written. With a unit, `size` is the same amount in the base unit of its `dimension`.

    A `code` such as 007 is kept with its zeros.
    """

    number: float
    dimension: str = ""
    size: float = 0
    code: str = ""

    @property
    def key(self) -> str:
        return self.code or f"{self.size or self.number:.15g} {self.dimension}"

    @property
    def _is_in_pounds(self) -> bool:
        """Whether it was read as a weight in pounds, which may be money too."""
        return self.dimension == "kilogram" and math.isclose(self.size, self.number * _POUND_IN_KILOGRAMS)

    def equals(self, other: "Value") -> bool:
        """Return whether two values are equal.

        A number with no unit equals the same number in any unit, and 2 weeks equal 14 days.
        """
        if self.code or other.code:
            return self.code == other.code
        if not (self.dimension and other.dimension):
            return self.number == other.number and MONTH not in (self.dimension, other.dimension)
        if "£" in (self.dimension, other.dimension) and self.dimension != other.dimension:
            return self.number == other.number and (self._is_in_pounds or other._is_in_pounds)
        return self.dimension == other.dimension and math.isclose(self.size, other.size, rel_tol=1e-9)

    def is_comparable(self, other: "Value") -> bool:
        """Return whether one could stand in the other's place, as a price for a price, and not for a month."""
        if self.dimension and other.dimension:
            return self.dimension == other.dimension or self.number == other.number
        return not {self.dimension, other.dimension} & {MONTH, DAY}


class Spelled(NamedTuple):
    """The values that a text spells from `start` to `end`. A date has up to three."""

    start: int
    end: int
    values: tuple[Value, ...]


def with_digits(text: str) -> str:
    """Write English number words as digits, and both years of a span such as 1979–80 in full."""
    text = _SPAN_OF_YEARS.sub(r"\g<century>\g<first>–\g<century>\g<last>", text)
    text = _HYPHEN_BEFORE_UNIT.sub(" ", text)
    parts = _LEFT_AS_WORDS.split(text)
    return "".join(part if n % 2 else alpha2digit(part, "en", threshold=0) for n, part in enumerate(parts))


def values_in(text: str) -> Iterator[Spelled]:
    """Find each value that is written in digits, and each month."""
    for match in _VALUE.finditer(text):
        if match["date"]:
            yield Spelled(match.start(), match.end(), _date(match["date"]))
        elif match["clock"]:
            yield Spelled(match.start(), match.end(), _clock(match["clock"]))
        elif match["phone"]:
            yield Spelled(match.start(), match.end(), (Value(float(regex.sub(r"\D", "", match["phone"]))),))
        elif match["month"]:
            if match["day"] or match["month"] != "May" or not regex.match(r" \p{L}", text, pos=match.end()):
                yield Spelled(
                    match.start(), match.end(), _day_and_month(match["day"], _CALENDAR.month(match["month"]) or 0)
                )
        else:
            yield _amount(match)


def _day_and_month(day: str | int | None, month: int) -> tuple[Value, ...]:
    if day is None:
        return (Value(month, MONTH, month),)
    return Value(int(day), DAY, int(day)), Value(month, MONTH, month)


def _plain_numbers(text: str) -> tuple[Value, ...]:
    return tuple(Value(float(digits)) for digits in regex.findall(r"\d+", text))


def _date(text: str) -> tuple[Value, ...]:
    """Read a date in digits. One such as 04/05/2020 has two readings, and is taken with its month first."""
    try:
        date = dates.parse(regex.sub("[年月]", "-", text).removesuffix("日"), dayfirst="." in text)
    except ValueError:
        return _plain_numbers(text)
    return *_day_and_month(date.day, date.month), Value(date.year)


def _clock(text: str) -> tuple[Value, ...]:
    try:
        time = dates.parse(regex.sub(r"(?<=\d)\.(?=\d)", ":", text).replace(".", ""))
    except ValueError:
        return _plain_numbers(text)
    written_hour = _plain_numbers(text)[0].number
    if regex.fullmatch(r"(?:[1-9]|1[0-2]):\d\d", text):  # It may be in the morning or the afternoon.
        return (Value(written_hour + time.minute / 60),)
    return (Value(written_hour + time.minute / 60, CLOCK, time.hour * 60 + time.minute),)


def _amount(match: regex.Match) -> Spelled:
    digits = regex.sub(r"\D", "", match["whole"])
    number = float(f"{'-' if match['minus'] else ''}{digits}.{match['fraction'] or 0}")
    number = round(number * (_SCALES | _SCALES_OF_MONEY).get(match["scale"], 1), 9)
    if match["sign"]:
        sign = _SIGNS.get(match["sign"].lower(), match["sign"])
        return Spelled(match.start(), match.end(), (Value(number, sign, number),))

    if _CODE.fullmatch(match[0]):
        return Spelled(match.start(), match.end(), (Value(number, code=digits),))

    following = _UNIT.match(match.string, match.end())
    unit = _unit(following["name"]) if following else None
    if following is None or unit is None:
        return Spelled(match.start(), match.end(), (Value(number),))
    amount = _units().Quantity(number, unit).to_base_units()
    return Spelled(match.start(), following.end(), (Value(number, str(amount.units), amount.magnitude),))


@cache
def _units() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=10_000)
def _unit(name: str) -> Any:
    """The unit of time, size, weight, temperature or data that a word names, or None."""
    import pint

    if name.lower() in _NO_UNITS or name.lower() == "nan":
        return None
    try:
        unit = _units().parse_units(_HAN_UNITS.get(name, name.lower() if len(name) > 3 else name))
    except (pint.PintError, ValueError):
        return None
    return unit if _EVERYDAY_UNITS.fullmatch(str(unit)) else None

"""The answers in promptfoo's `__expected` column, whose cells are checks such as "contains-any: Lima,Reyes"."""

import csv

import regex

from stagewise._errors import InputError
from stagewise._phrasing import quote

_COLUMN = regex.compile(r"(?i)__expected\d*")
# A check is a name in lower case, with perhaps a threshold, and then its value. Some checks take no value.
_CHECK = regex.compile(r"(?s)(?P<name>[a-z][a-z\d-]*)(?:\([\d.]+\))?:(?P<value>.*)")
_WITHOUT_VALUE = regex.compile(r"(?:is|not|contains|answer|context|perplexity)-[a-z-]+|[a-z-]+\([\d.]+\)|moderation")
_OF_ONE_ANSWER = ("equals", "contains", "icontains", "starts-with")
_OF_ANY_ANSWER = ("contains-any", "icontains-any")


def holds_checks(column: str) -> bool:
    return _COLUMN.fullmatch(column.strip()) is not None


def expected_answers(cell: str, where: str) -> tuple[str, ...]:
    """The answers that pass a check. A cell that names no check is itself the answer."""
    check = _CHECK.fullmatch(cell)
    if "{{" in cell or "file://" in cell:
        raise InputError(
            f"{where}: the check {quote(cell)} takes its answer from elsewhere. Write the answer in its place."
        )
    if check and check["name"] in _OF_ONE_ANSWER:
        answers = [check["value"]]
    elif check and check["name"] in _OF_ANY_ANSWER:
        answers = next(csv.reader([check["value"].replace("\n", " ")], skipinitialspace=True))
    elif check or _WITHOUT_VALUE.fullmatch(cell):
        raise InputError(
            f"{where}: the check {quote(cell)} gives no answer to score. Write the answer as 'equals: Lima' or "
            "'contains-any: Lima,Reyes', or delete the row."
        )
    else:
        answers = [cell]
    return tuple(answer.strip() for answer in answers if answer.strip())

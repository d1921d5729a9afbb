"""Read the answers in promptfoo's `__expected` column, whose cells are checks such as "contains-any: Lima,Reyes"."""

import csv

import regex

from stagewise._errors import InputError
from stagewise._phrasing import quote

_CHECK_COLUMN = regex.compile(r"(?i)__expected\d*")
_CHECK_WITH_VALUE = regex.compile(
    r"""(?sx)
    (?P<name> [a-z][a-z\d-]* )
    (?: \( [\d.]+ \) )?          # a threshold, as in similar(0.8)
    :
    (?P<value> .* )
    """
)
_CHECK_WITHOUT_VALUE = regex.compile(
    r"""(?x)
      (?:is|not|contains|answer|context|perplexity) - [a-z-]+   # as in is-json
    | [a-z-]+ \( [\d.]+ \)                                      # a name and a threshold, as in latency(500)
    | moderation
    """
)
_CHECKS_OF_ONE_ANSWER = ("equals", "contains", "icontains", "starts-with")
_CHECKS_OF_ANY_ANSWER = ("contains-any", "icontains-any")


def holds_checks(column: str) -> bool:
    """Return whether a column of this name holds promptfoo's checks."""
    return _CHECK_COLUMN.fullmatch(column.strip()) is not None


def expected_answers(cell: str, where: str) -> tuple[str, ...]:
    """Return the answers that pass the check in a cell. A cell that names no check is itself the answer."""
    if "{{" in cell or "file://" in cell:
        raise InputError(
            f"{where}: the check {quote(cell)} takes its answer from elsewhere. Write the answer in its place."
        )
    check = _CHECK_WITH_VALUE.fullmatch(cell)
    if check and check["name"] in _CHECKS_OF_ONE_ANSWER:
        answers = [check["value"]]
    elif check and check["name"] in _CHECKS_OF_ANY_ANSWER:
        line = check["value"].replace("\n", " ")
        answers = next(csv.reader([line], skipinitialspace=True))
    elif check or _CHECK_WITHOUT_VALUE.fullmatch(cell):
        raise InputError(
            f"{where}: the check {quote(cell)} gives no answer to score. Write the answer as 'equals: Lima' or "
            "'contains-any: Lima,Reyes', or delete the row."
        )
    else:
        answers = [cell]
    return tuple(answer.strip() for answer in answers if answer.strip())

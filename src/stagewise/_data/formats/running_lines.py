"""Find a document's running headers and footers: the lines that recur at the top or the bottom of its pages."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import regex

# A header or a footer has at most this many lines.
EDGE_LINES = 3
# It stands on at least this many pages, or on both of two.
LEAST_PAGES = 3
_LINE = regex.compile(r"[^\n\f]+")
_NUMBER = regex.compile(r"\d{1,6}")


class _PageNumberLine(NamedTuple):
    """A line around a number that may count the pages. If it does, all three fields are equal on every page."""

    before: str
    number_minus_page: int
    after: str


def running_lines(pages: Sequence[str]) -> set[str]:
    """Return the running lines of these pages, without the spaces around them."""
    if len(pages) < 2:
        return set()
    lines_by_page = [_filled_lines(page) for page in pages]
    headers = _recurring_from_the_top(lines_by_page)
    footers = _recurring_from_the_top([lines[::-1] for lines in lines_by_page])
    return headers | footers


def blank_out_lines(text: str, lines: frozenset[str]) -> str:
    """Write spaces over these lines wherever the text has them, so that all else keeps its place."""
    if not lines:
        return text

    def blank_if_listed(match: regex.Match) -> str:
        line = match[0]
        return " " * len(line) if line.strip() in lines else line

    return _LINE.sub(blank_if_listed, text)


def _filled_lines(page: str) -> list[str]:
    return [line.strip() for line in page.split("\n") if line.strip()]


def _recurring_from_the_top(lines_by_page: list[list[str]]) -> set[str]:
    """Collect the lines down each page, for as long as other pages have the same line in the same place."""
    least_pages = min(LEAST_PAGES, len(lines_by_page))
    recurring: set[str] = set()
    matching_pages = set(range(len(lines_by_page)))
    for depth in range(EDGE_LINES):
        long_enough_pages = [page for page in matching_pages if depth < len(lines_by_page[page])]
        line_by_page = {page: lines_by_page[page][depth] for page in long_enough_pages}
        matching_pages = _pages_that_share_their_line(line_by_page, least_pages)
        recurring.update(line_by_page[page] for page in matching_pages)
    return recurring


def _pages_that_share_their_line(line_by_page: dict[int, str], least_pages: int) -> set[int]:
    """Return the pages whose line stands, in one of its forms, on at least this many pages."""
    pages_by_form = defaultdict(list)
    for page, line in line_by_page.items():
        for form in _forms(line, page):
            pages_by_form[form].append(page)
    sharing_pages = set()
    for pages in pages_by_form.values():
        if len(pages) >= least_pages:
            sharing_pages.update(pages)
    return sharing_pages


def _forms(line: str, page: int) -> list[str | _PageNumberLine]:
    """List what a line may share with other pages: its text, or its text around a number that counts the pages."""
    line = " ".join(line.split())
    forms: list[str | _PageNumberLine] = [line]
    for number in _NUMBER.finditer(line):
        forms.append(_PageNumberLine(line[: number.start()], int(number[0]) - page, line[number.end() :]))
    return forms

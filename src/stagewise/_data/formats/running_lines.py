"""Find a document's running headers and footers: the lines that recur at the top or the bottom of its pages."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import regex

# A header or a footer has at most this many lines.
EDGE_LINES = 3
# It stands on at least this many pages, or on both of two.
LEAST_PAGES = 3
_LINE = regex.compile(r"[^\n\f]+")
_NUMBER = regex.compile(r"\d{1,6}")


def running_lines(pages: Sequence[str]) -> set[str]:
    """Collect the running lines of these pages, without the spaces around them."""
    if len(pages) < 2:
        return set()
    lines_by_page = [[line.strip() for line in page.split("\n") if line.strip()] for page in pages]
    headers = _recurring_from_the_top(lines_by_page)
    footers = _recurring_from_the_top([lines[::-1] for lines in lines_by_page])
    return headers | footers


def blank_lines(text: str, lines: frozenset[str]) -> str:
    """Write spaces over these lines wherever the text has them, so that all else keeps its place."""
    if not lines:
        return text
    return _LINE.sub(lambda line: " " * len(line[0]) if line[0].strip() in lines else line[0], text)


def _recurring_from_the_top(lines_by_page: list[list[str]]) -> set[str]:
    """Go down each page for as long as other pages have the same line in the same place."""
    least_pages = min(LEAST_PAGES, len(lines_by_page))
    recurring: set[str] = set()
    open_pages = set(range(len(lines_by_page)))
    for depth in range(EDGE_LINES):
        pages_by_form = defaultdict(list)
        for page in open_pages:
            if depth < len(lines_by_page[page]):
                for form in _forms(lines_by_page[page][depth], page):
                    pages_by_form[form].append(page)
        open_pages = {page for pages in pages_by_form.values() if len(pages) >= least_pages for page in pages}
        recurring.update(lines_by_page[page][depth] for page in open_pages)
    return recurring


def _forms(line: str, page: int) -> list[Hashable]:
    """List what a line may share with other pages: its text, or its text around a number that counts the pages."""
    line = " ".join(line.split())
    forms: list[Hashable] = [line]
    for number in _NUMBER.finditer(line):
        forms.append((line[: number.start()], int(number[0]) - page, line[number.end() :]))
    return forms

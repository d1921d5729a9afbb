"""Numbers and users' text as they appear in sentences."""

from collections.abc import Sequence

INTERVAL = "95% interval"


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, as in "1 fact" or "1,200 facts". Give `plural` if adding an s is wrong."""
    if number == 1:
        return f"{number:,} {noun}"
    if not plural:
        plural = noun + "s"
    return f"{number:,} {plural}"


def percent(share: float | None) -> str:
    """Return a whole percentage that says 0% and 100% only when they are exact."""
    if share is None:
        return "n/a"
    if 0 < share <= 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def nats(loss: float | None) -> str:
    """Return a loss with two decimals, and with no minus sign if it rounds to zero."""
    return "n/a" if loss is None else f"{loss:z.2f}"


def from_to(low: str, high: str) -> str:
    """Return an interval such as "0.40 to 0.61", given its written ends. Empty if it has no width."""
    return "" if low == high else f"{low} to {high}"


def with_interval(value: str, low: str, high: str, name: str = "") -> str:
    """Return a written value and its interval, as "0.52 (0.40 to 0.61)". An interval with no width is left out."""
    interval = from_to(low, high)
    if not interval:
        return value
    return f"{value} ({name}: {interval})" if name else f"{value} ({interval})"


def place_in_file(file: str, line: int, section: str) -> str:
    """Return where a statement stands, such as "staff.md, line 13 (Pay)"."""
    place = f"{file}, line {line}"
    return f"{place} ({section})" if section else place


def quote(text: str, width: int = 50) -> str:
    """Return the text in quotes, cut to at most `width` characters."""
    if len(text) > width:
        text = text[: width - 1] + "…"
    return repr(text)


def prompt_and_lead(prompt: str, lead: str) -> str:
    """Return a prompt, followed by the part of its reply that comes before the answer, if there is any."""
    return f"{prompt} → {lead}" if lead else prompt


def quote_first_few(names: Sequence[str], most: int = 4) -> str:
    """Return the first few names, quoted, and how many more there are."""
    shown = ", ".join(quote(name) for name in names[:most])
    if len(names) <= most:
        return shown
    return f"{shown} and {len(names) - most:,} more"

"""Numbers and users' text as they appear in sentences."""

from collections.abc import Sequence


def count(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def percent(share: float | None) -> str:
    """A whole percentage that says 0% and 100% only when they are exact."""
    if share is None:
        return "n/a"
    if 0 < share <= 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def nats(loss: float | None) -> str:
    return "n/a" if loss is None else f"{loss:z.2f}"


def quote(text: str, width: int = 50) -> str:
    return repr(text if len(text) <= width else text[: width - 1] + "…")


def prompt_and_lead(prompt: str, lead: str) -> str:
    return f"{prompt} → {lead}" if lead else prompt


def some(names: Sequence[str], most: int = 4) -> str:
    """The first few names, quoted, and how many more there are."""
    shown = ", ".join(quote(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"

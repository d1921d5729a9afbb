"""The ways of steering, as users name them."""

from collections.abc import Iterable

from stagewise._errors import require_one_of

METHODS = ("focus", "anneal", "stop")


def methods(steer: str | Iterable[str] | None) -> tuple[str, ...]:
    """From "focus,stop" or a list."""
    parts = [steer] if isinstance(steer, str) else steer or ()
    names = {name.strip().lower() for part in parts for name in part.split(",")} - {"", "none"}
    for name in sorted(names):
        require_one_of("--steer", name, METHODS)
    return tuple(name for name in METHODS if name in names)

"""Small turns of phrase that several pages share."""


def lower_first(sentence: str) -> str:
    """Return the sentence with its first letter in lower case, so that it can go on from another."""
    return sentence[0].lower() + sentence[1:]


def points(change: float) -> str:
    """Return a change in a share as whole percentage points with a sign, such as "+12"."""
    return f"{100 * change:+z.0f}"

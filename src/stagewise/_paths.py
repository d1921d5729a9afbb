"""What users may give for a file, a folder or a model."""

import os

PathLike = str | os.PathLike[str]


def is_address(name: object) -> bool:
    """Return whether a model's name is a server's address."""
    return isinstance(name, str) and name.lower().startswith(("http://", "https://"))

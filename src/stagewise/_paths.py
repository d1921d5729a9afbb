"""What users may give for a file, a folder or a model."""

import os

PathLike = str | os.PathLike[str]

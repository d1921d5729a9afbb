"""The sorts of note on a data file that a later step must tell apart. Any other note is a plain string."""


class LeftOutNote(str):
    """A note that some of a file's rows, sheets or documents were not used."""


class AuthorNote(str):
    """A note that a model wrote some of a file's rows."""

"""The rewordings and held-out rows whose replies hold no fact. They are asked like any others."""

from collections.abc import Sequence

from stagewise._data.corpus import REWORDED, UNSEEN, Text, Untrained
from stagewise._data.formats.rows import Row
from stagewise._data.turns import Turns, said_alike


def untrained_wordings(rows: Sequence[Row], trained: Sequence[Text]) -> tuple[Untrained, ...]:
    """List the prompts of these rows that are not trained. One that equals a trained prompt would test nothing."""
    wordings = []
    for row in rows:
        if row.prompt and row.held_out:
            wordings.append(Untrained(Text(row.prompt, row.text, row.turns, row.number), UNSEEN))
        elif row.prompt:
            wordings += [Untrained(Text(prompt, row.text, row.turns, row.number), REWORDED) for prompt in row.reworded]
    if not wordings:
        return ()
    trained_prompts = set(map(_wording, trained))
    return tuple(wording for wording in dict.fromkeys(wordings) if _wording(wording.text) not in trained_prompts)


def _wording(text: Text) -> tuple[Turns | None, str]:
    """What is left of a prompt without its letter case, spacing and closing punctuation."""
    return said_alike(text.turns), " ".join(text.prompt.casefold().split()).rstrip(" ?.!:？。")

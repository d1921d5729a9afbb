"""The rewordings and held-out rows whose replies hold no fact. They are asked like any others."""

from collections.abc import Sequence

from stagewise._data.corpus import REWORDED, UNSEEN, Text, Untrained
from stagewise._data.formats.rows import Row
from stagewise._data.turns import Turns, without_followed_mark
from stagewise._text.sentences import bare_wording


def untrained_wordings(rows: Sequence[Row], trained: Sequence[Text]) -> tuple[Untrained, ...]:
    """List the prompts of these rows that are not trained. One that equals a trained prompt would test nothing."""
    wordings = []
    for row in rows:
        if not row.prompt:
            continue
        text = Text(row.prompt, row.text, row.turns, row.number)
        if row.held_out:
            wordings.append(Untrained(text, UNSEEN))
        else:
            wordings += [Untrained(text._replace(prompt=prompt), REWORDED) for prompt in row.reworded]
    if not wordings:
        return ()
    trained_prompts = {_wording(text) for text in trained}
    distinct = dict.fromkeys(wordings)
    return tuple(wording for wording in distinct if _wording(wording.text) not in trained_prompts)


def _wording(text: Text) -> tuple[Turns | None, str]:
    """Return the earlier turns, and the prompt without its letter case, spacing and closing punctuation."""
    return without_followed_mark(text.turns), bare_wording(text.prompt)

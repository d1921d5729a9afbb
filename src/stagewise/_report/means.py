"""How means are named, and written as a table's cells, on the page and in the terminal."""

from stagewise._analysis.means import Means
from stagewise._data.corpus import QUESTIONS, REWORDED
from stagewise._phrasing import nats, percent
from stagewise._report.glossary import definitions

MEANS_HEADER = ("facts", "form", "content", "prior", "swapped", "well-formed", "correct", "recalled")
CAPTIONS = {
    "form_loss": "Form loss",
    "content_loss": "Content loss",
    "well_formed": "Well-formed answers",
    "correct": "Correct answers",
}
MEANS_TERMS = definitions("recalled", "correct", "well-formed", "prior", "swapped") + " Losses are in nats per answer."


def means_cells(means: Means) -> list[str]:
    """Return a table's cells for these means, in the order of `MEANS_HEADER`."""
    return [
        f"{means.items:,}",
        nats(means.form_loss),
        nats(means.content_loss),
        nats(means.prior_loss),
        nats(means.swapped_loss),
        percent(means.well_formed),
        percent(means.correct),
        percent(means.recalled),
    ]


def noun_of(group: str) -> str:
    """Return what one item of this group is called, such as "trained fact"."""
    if group == REWORDED:
        return "reworded prompt"
    if group == QUESTIONS:
        return "question"
    return f"{group} fact"

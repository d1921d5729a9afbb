"""How means are named, and written as a table's cells, on the page and in the terminal."""

from stagewise._analysis.means import Means
from stagewise._words import nats, percent

MEANS_HEADER = ("facts", "form", "content", "prior", "swapped", "well-formed", "correct")
CAPTIONS = {"form_loss": "Form loss", "content_loss": "Content loss"}
CAPTIONS |= {"well_formed": "Well-formed answers", "correct": "Correct answers"}


def means_cells(means: Means) -> list[str]:
    losses = (means.form_loss, means.content_loss, means.prior_loss, means.swapped_loss)
    return [f"{means.items:,}", *map(nats, losses), percent(means.well_formed), percent(means.correct)]

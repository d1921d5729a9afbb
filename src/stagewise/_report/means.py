"""Means as a table's cells, for the page and the terminal."""

from stagewise._analysis.means import Means
from stagewise._words import nats, percent

MEANS_HEADER = ("facts", "form", "content", "prior", "swapped", "well-formed", "correct")


def means_cells(means: Means) -> list[str]:
    losses = (means.form_loss, means.content_loss, means.prior_loss, means.swapped_loss)
    return [f"{means.items:,}", *map(nats, losses), percent(means.well_formed), percent(means.correct)]

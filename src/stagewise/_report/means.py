"""How means are named, and written as a table's cells, on the page and in the terminal."""

from stagewise._analysis.means import Means
from stagewise._data.corpus import QUESTIONS, REWORDED
from stagewise._phrasing import nats, percent
from stagewise._report.glossary import defined

MEANS_HEADER = ("facts", "form", "content", "prior", "swapped", "well-formed", "correct", "recalled")
CAPTIONS = {"form_loss": "Form loss", "content_loss": "Content loss"}
CAPTIONS |= {"well_formed": "Well-formed answers", "correct": "Correct answers"}
MEANS_TERMS = defined("recalled", "correct", "well-formed", "prior", "swapped") + " Losses are in nats per answer."


def means_cells(means: Means) -> list[str]:
    losses = (means.form_loss, means.content_loss, means.prior_loss, means.swapped_loss)
    return [f"{means.items:,}", *map(nats, losses), *map(percent, (means.well_formed, means.correct, means.recalled))]


def noun_of(group: str) -> str:
    return {REWORDED: "reworded prompt", QUESTIONS: "question"}.get(group, f"{group} fact")

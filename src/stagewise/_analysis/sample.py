"""The facts that every probe of a run scores, and their stages. Steering and the final analysis share this."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from stagewise._analysis.means import CORRECT, WELL_FORMED
from stagewise._record.folder import RunFolder
from stagewise._stages.finder import Stages, find_stages
from stagewise._stages.verdict import LEARNED


class Sample:
    """Reads each probe's table once, however often it is asked as a run goes on."""

    def __init__(self, folder: RunFolder, first_step: int) -> None:
        self.folder, self.first = folder, folder.results(first_step)
        # Known: answered right before training, and at least twice as likely as after another subject.
        known = (CORRECT & (pl.col("swapped_loss") - pl.col("content_loss") >= np.log(2))).fill_null(False)
        self.items = scored(folder.items(), self.first.select("item", known=known))
        self._sampled = self.items.filter("sampled")
        self._tables = {first_step: scored(self._sampled, self.first)}

    def at(self, steps: Sequence[int]) -> pl.DataFrame:
        """A row for each sampled fact at each of these steps."""
        for step in set(steps) - set(self._tables):
            self._tables[step] = scored(self._sampled, self.folder.results(step))
        return pl.concat(self._tables[step] for step in steps)


def scored(items: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    return items.join(results, on="item", maintain_order="left")


def date_facts(table: pl.DataFrame, find: Callable[..., Stages] = find_stages) -> Stages:
    """Find the stages of some facts, given a row for each of them at each probe, in order of step."""
    steps = table["step"].unique().sort().to_numpy()

    def array(column: pl.Expr) -> np.ndarray:
        return table.select(column.cast(pl.Float64)).to_numpy().reshape(len(steps), -1)

    # Copying an answer is not knowledge, unless the task is mostly copying, as in reading comprehension.
    copied = array(pl.col("answer_in_prompt"))[0] > 0
    return find(
        steps,
        array(pl.col("form_loss")),
        array(pl.col("content_loss")),
        well_formed=array(WELL_FORMED),
        prior=array(pl.col("prior_loss"))[0],
        known=(array(pl.col("known"))[0] > 0) | (copied & (copied.mean() < 0.5)),
    )


def content_is_awaited(stages: Stages) -> bool:
    content = stages.content
    return content is not None and content.learned is None and not content.lost and content.progress < LEARNED

"""The facts that every probe of a run scores, and their stages. Steering and the final analysis share this."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from stagewise._analysis.means import CORRECT, WELL_FORMED, completed, weighted
from stagewise._analysis.recall import grades_by_item
from stagewise._record.folder import RunFolder
from stagewise._record.replies import stored_replies
from stagewise._stages.finder import Dating, Stages, date_sample
from stagewise._stages.verdict import LEARNED, UNDETERMINED, Stage


class Sample:
    """Reads each probe's table once, however often it is asked as a run goes on."""

    def __init__(self, folder: RunFolder, first_step: int) -> None:
        self.folder = folder
        self.first = self.results(first_step)
        # Known: answered right before training, and at least twice as likely as after another subject.
        known = (CORRECT & (pl.col("swapped_loss") - pl.col("content_loss") >= np.log(2))).fill_null(False)
        self.items = scored(folder.items(), self.first.select("item", known=known))
        self._sampled = weighted(self.items.filter("sampled"))
        self._tables = {first_step: scored(self._sampled, self.first)}

    def results(self, step: int) -> pl.DataFrame:
        """All that was measured on each fact at a step."""
        table = self.folder.results(step)
        probe = next(probe for probe in self.folder.probes() if probe["step"] == step)
        replies = stored_replies(self.folder, probe)
        if replies is not None:
            table = table.join(grades_by_item(replies), on="item", how="left", maintain_order="left")
        return completed(table).drop("weight")

    def at(self, steps: Sequence[int]) -> pl.DataFrame:
        """A row at each of these steps for each fact that all of them scored. A monitor may have thinned the sample."""
        for step in set(steps) - set(self._tables):
            self._tables[step] = scored(self._sampled, self.results(step))
        table, least = (
            pl.concat((self._tables[step] for step in steps), how="diagonal"),
            min(map(self._tables.__getitem__, steps), key=len),
        )
        if len(least) == len(self._sampled):
            return table
        table = table.join(least, on="item", how="semi", maintain_order="left")
        return table.with_columns(pl.col("^chance$") * len(least) / len(self._sampled))


def scored(items: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    return items.join(results, on="item", maintain_order="left")


def date_facts(table: pl.DataFrame, quick: bool = False) -> Dating:
    """Find the stages of some facts, given a row for each of them at each probe, in order of step."""
    steps = table["step"].unique().sort().to_numpy()

    def array(column: pl.Expr) -> np.ndarray:
        return table.select(column.cast(pl.Float64)).to_numpy().reshape(len(steps), -1)

    # Copying an answer is not knowledge, unless the task is mostly copying, as in reading comprehension.
    copied = array(pl.col("answer_in_prompt"))[0] > 0
    known = (array(pl.col("known"))[0] > 0) | (
        copied & ((copied.mean() < 0.5) | (array(pl.col("prompt") == "")[0] > 0))
    )
    curves = array(pl.col("form_loss")), array(pl.col("content_loss")), array(WELL_FORMED)
    chance = array(pl.col("chance"))[0] if "chance" in table else None
    return date_sample(steps, curves, array(pl.col("prior_loss"))[0], known, chance, quick)


def checked(sampled: Stages, ends: pl.DataFrame) -> Stages | None:
    """The sample's stages as corrected by every trained fact at the two `ends` of the run. None if they agree."""
    whole = date_facts(ends.drop("chance", strict=False)).stages

    def state(stages: Stages) -> tuple[bool, ...]:
        content = stages.content
        return stages.form_step is None, stages.content_step is None, content is None or content.progress < 0.5

    def corrected(own: Stage | None, full: Stage | None) -> Stage | None:
        if not (own and full):
            return full
        half, learned = full.half and own.half, full.learned and own.learned
        return replace(own, progress=full.progress, half=half, learned=learned, lost=own.lost and not full.learned)

    if state(sampled) == state(whole):
        return None
    form, content = corrected(sampled.form, whole.form), corrected(sampled.content, whole.content)
    if whole.form_step is None or whole.content_step is None:
        return Stages(whole.verdict, whole.reason, form, content, sampled.forecast)
    reason = (
        "All the facts together are learned, but the probed sample is not, so it gives no date. Raise --probe-facts."
    )
    return Stages(UNDETERMINED, reason, form, content)


def content_is_awaited(stages: Stages) -> bool:
    content = stages.content
    return content is not None and content.learned is None and not content.lost and content.progress < LEARNED

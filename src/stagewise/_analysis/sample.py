"""The facts that every probe of a run scores, and their stages. Steering and the final analysis share this."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from stagewise._analysis.means import CORRECT, WELL_FORMED, with_default_columns, with_weights
from stagewise._analysis.recall import grades_by_item
from stagewise._analysis.results import History
from stagewise._data.corpus import TRAINED
from stagewise._record.folder import RunFolder
from stagewise._record.replies import stored_replies
from stagewise._stages.finder import Dating, Stages, date_sample
from stagewise._stages.verdict import LEARNED

# A fact is known if it is answered right, and its answer is at least twice as likely as after another subject.
_DEPENDS_ON_SUBJECT = pl.col("swapped_loss") - pl.col("content_loss") >= np.log(2)
_IS_KNOWN = (CORRECT & _DEPENDS_ON_SUBJECT).fill_null(value=False)


class Sample:
    """The sampled facts of a run, as scored at its probes.

    It reads each probe's table once, however often it is asked as a run goes on.

    Attributes:
        first: All that the first probe measured.
        items: The facts that the first probe scored, sampled or not, with whether each was `known` then.
    """

    def __init__(self, folder: RunFolder, first_step: int) -> None:
        self.folder = folder
        self.first = self.results(first_step)
        self.items = join_results(folder.items(), self.first.select("item", known=_IS_KNOWN))
        self._sampled = with_weights(self.items.filter("sampled"))
        self._scored_by_step = {first_step: join_results(self._sampled, self.first)}

    def results(self, step: int) -> pl.DataFrame:
        """Return all that was measured on each fact at a step."""
        table = self.folder.results(step)
        probe = next(probe for probe in self.folder.probes() if probe["step"] == step)
        replies = stored_replies(self.folder, probe)
        if replies is not None:
            table = table.join(grades_by_item(replies), on="item", how="left", maintain_order="left")
        return with_default_columns(table).drop("weight")

    def at(self, steps: Sequence[int]) -> pl.DataFrame:
        """Return a row at each of these steps for each sampled fact that all of them scored.

        A monitor may have thinned the sample. Then each fact's `chance` of being in it is lowered to match.
        """
        for step in steps:
            if step not in self._scored_by_step:
                self._scored_by_step[step] = join_results(self._sampled, self.results(step))
        tables = [self._scored_by_step[step] for step in steps]
        rows = pl.concat(tables, how="diagonal")
        thinnest = min(tables, key=len)
        if len(thinnest) == len(self._sampled):
            return rows

        rows = rows.join(thinnest, on="item", how="semi", maintain_order="left")
        if "chance" not in rows:
            return rows
        return rows.with_columns(pl.col("chance") * len(thinnest) / len(self._sampled))


class ScoredFacts(NamedTuple):
    """The facts of a whole run, as scored at its probes. The last three tables have a `weight` for their means.

    Attributes:
        items: The facts that the first probe scored, without their scores.
        sample: The sampled facts, at each probe.
        first: The facts that the last probe scored, at the first probe.
        last: The same facts, at the last probe.
    """

    items: pl.DataFrame
    sample: pl.DataFrame
    first: pl.DataFrame
    last: pl.DataFrame

    @property
    def trained_sample(self) -> pl.DataFrame:
        """Return the sampled trained facts, at each probe."""
        return self.sample.filter(group=TRAINED)

    @property
    def trained_last(self) -> pl.DataFrame:
        """Return the trained facts, at the last probe."""
        return self.last.filter(group=TRAINED)


def read_scored_facts(history: History) -> ScoredFacts:
    """Read the scores of a run's facts at its trusted probes."""
    sample = Sample(history.folder, history.steps[0])
    last_probe_is_full = history.probes[-1]["full"]
    items = sample.items.with_columns(weight=1.0) if last_probe_is_full else with_weights(sample.items)
    sample_at_steps = sample.at(history.steps)
    last = join_results(items, sample.results(history.steps[-1]))
    first = join_results(last.select(items.columns), sample.first)
    return ScoredFacts(items=sample.items, sample=sample_at_steps, first=first, last=last)


def join_results(items: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """Return the items that have results, in their own order, with the columns of both tables."""
    return items.join(results, on="item", maintain_order="left")


def date_facts(table: pl.DataFrame, quick: bool = False) -> Dating:
    """Find the stages of some facts, given a row for each of them at each probe, in order of step.

    A `quick` dating has no intervals and no verdict.
    """
    steps = table["step"].unique().sort().to_numpy()

    def by_probe_and_fact(column: pl.Expr) -> np.ndarray:
        return table.select(column.cast(pl.Float64)).to_numpy().reshape(len(steps), -1)

    def by_fact(column: pl.Expr) -> np.ndarray:
        return by_probe_and_fact(column)[0]

    is_known = by_fact(pl.col("known")) > 0
    is_copied = by_fact(pl.col("answer_in_prompt")) > 0
    is_in_passage = by_fact(pl.col("prompt") == "") > 0
    left_out_of_content = is_known | _copies_to_leave_out(is_copied, is_in_passage)

    form_loss = by_probe_and_fact(pl.col("form_loss"))
    content_loss = by_probe_and_fact(pl.col("content_loss"))
    well_formed = by_probe_and_fact(WELL_FORMED)
    prior_loss = by_fact(pl.col("prior_loss"))
    chance = by_fact(pl.col("chance")) if "chance" in table else None
    return date_sample(steps, (form_loss, content_loss, well_formed), prior_loss, left_out_of_content, chance, quick)


def _copies_to_leave_out(is_copied: np.ndarray, is_in_passage: np.ndarray) -> np.ndarray:
    """Return which of the facts whose answer can be copied do not count towards content.

    Copying an answer is not knowledge, unless the task is mostly copying, as in reading comprehension. A fact in a
    passage is no such task.
    """
    is_mostly_copying = is_copied.mean() >= 0.5
    if is_mostly_copying:
        return is_copied & is_in_passage
    return is_copied


def content_is_awaited(stages: Stages) -> bool:
    """Return whether there is content that is still to be learned, and that was not learned and then lost."""
    content = stages.content
    return content is not None and content.learned is None and not content.lost and content.progress < LEARNED

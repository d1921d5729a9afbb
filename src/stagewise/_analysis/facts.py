"""What a run on facts measured, gathered from its folder."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.checkpoints import trusted
from stagewise._analysis.means import MEANS, WELL_FORMED, Means, means_by
from stagewise._data.facts import GROUPS, TRAINED
from stagewise._record.folder import RunFolder
from stagewise._stages.finder import Stages, find_stages


@dataclass(frozen=True)
class Findings:
    """`sample` holds the facts that every probe scored; `first` and `last`, all that the last probe did."""

    manifest: dict[str, Any]
    status: str
    probes: list[dict[str, Any]]
    events: list[dict[str, Any]]
    decisions: list[dict[str, Any]]
    items: pl.DataFrame
    sample: pl.DataFrame
    first: pl.DataFrame
    last: pl.DataFrame
    stages: Stages
    flags: list[str]  # sentences on checkpoints that were left out

    @property
    def steps(self) -> list[int]:
        return [probe["step"] for probe in self.probes]

    @property
    def before(self) -> dict[str, Means]:
        return _groups(self.first)

    @property
    def after(self) -> dict[str, Means]:
        return _groups(self.last)

    def curves(self, by: str, **where: str) -> pl.DataFrame:
        """The sample's means at each probe, for each value of the column `by`."""
        return self.sample.filter(True, **where).group_by(by, "step").agg(MEANS).sort("step", by)

    def general_loss(self) -> tuple[float, float] | None:
        losses = [probe["general_loss"] for probe in self.probes if "general_loss" in probe]
        return (losses[0], losses[-1]) if len(losses) > 1 else None


def _groups(table: pl.DataFrame) -> dict[str, Means]:
    means = means_by(table, "group")
    return {group: means[group] for group in GROUPS if group in means}


def gather(folder: RunFolder, until: float = math.inf) -> Findings:
    manifest = folder.manifest()
    probes, flags = trusted([probe for probe in folder.probes() if probe["step"] <= until])
    first = folder.results(probes[0]["step"])
    # Known: answered right before training, and at least twice as likely as after another subject.
    gain = pl.col("swapped_loss") - pl.col("content_loss")
    known = ((pl.col("outcome") == "correct") & (gain >= np.log(2))).fill_null(False)
    items = folder.items().join(first.select("item", known=known), on="item", maintain_order="left")
    sampled = items.filter("sampled")

    def scored(facts: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
        return facts.join(results, on="item", maintain_order="left")

    sample = pl.concat(scored(sampled, folder.results(probe["step"])) for probe in probes)
    last = folder.results(probes[-1]["step"])
    return Findings(
        manifest=manifest,
        status=folder.status(),
        probes=probes,
        events=folder.events(),
        decisions=folder.decisions(),
        items=items,
        sample=sample,
        first=scored(items.join(last, on="item", how="semi", maintain_order="left"), first),
        last=scored(items, last),
        flags=[*(note for event in folder.events()[-1:] for note in event.get("notes", ())), *flags],
        stages=date_facts(sample.filter(group=TRAINED)),
    )


def date_facts(scored: pl.DataFrame) -> Stages:
    """Find the stages of some facts, given a row for each of them at each probe, in order of step."""
    steps = scored["step"].unique().sort().to_numpy()

    def array(column: pl.Expr) -> np.ndarray:
        return scored.select(column.cast(pl.Float64)).to_numpy().reshape(len(steps), -1)

    # Copying an answer is not knowledge, unless the task is mostly copying, as in reading comprehension.
    copied = array(pl.col("answer_in_prompt"))[0] > 0
    return find_stages(
        steps,
        array(pl.col("form_loss")),
        array(pl.col("content_loss")),
        well_formed=array(WELL_FORMED),
        prior=array(pl.col("prior_loss"))[0],
        known=(array(pl.col("known"))[0] > 0) | (copied & (copied.mean() < 0.5)),
    )

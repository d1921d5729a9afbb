"""Read a folder of format 1 as the current format. Nothing on disk is changed."""

from dataclasses import replace

import polars as pl

from stagewise._data.corpus import REWORDED, Fact
from stagewise._data.finding.wordings import fact_ids
from stagewise._data.formats.rows import Row
from stagewise._record.folder import Line, RunFolder
from stagewise._record.manifest import GENERAL_LOSS, Manifest


def manifest(old: Manifest) -> Manifest:
    if old.source == "pairs" and old.pairs:  # they were stored beside an empty set of facts
        return replace(old, data=None, pairs=replace(old.pairs, digest=old.origin.digest))
    too_few = any("holds too little factual content" in note for note in old.origin.notes)
    data = old.data and replace(old.data, too_few_facts=too_few)
    return replace(old, data=data, measures={"general_loss": GENERAL_LOSS})


def with_ids(facts: list[Fact]) -> list[Fact]:
    own = [fact for fact in facts if fact.group != REWORDED]
    rows = [Row(f.row, f.prompt, f.answers, f.kind, f.subject, (), False, "", f.turns, f.reply) for f in own]
    ids = dict(zip((fact.place for fact in own), fact_ids(rows), strict=True))
    return [replace(fact, id=ids[fact.place]) for fact in facts]


class EditsAsSteps(RunFolder):
    """A spectrum's edits were stored as steps, after the unedited model at step 0."""

    def probes(self) -> list[Line]:
        not_finite = sum(event["event"] == "not_finite" for event in self.events)
        return [line | {"not_finite": not_finite} for line in self.lines[:1]]

    def table(self, name: str) -> pl.DataFrame | None:
        if name != "edits" or not self.manifest.data:
            return super().table(name)
        parts = []
        for line in self.lines:
            edit = line.get("edit", {"name": None, "drop": False, "layers": None, "control": None})
            named = pl.DataFrame([edit]).select("layers", "control", band="name", dropped="drop")
            parts.append(named.join(self.results(line["step"]), how="cross"))
        return pl.concat(parts, how="vertical_relaxed")

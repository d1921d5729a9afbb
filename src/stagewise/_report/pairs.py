"""Minimal pairs through training: a section beside the facts', or a run of their own."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.checkpoints import trusted
from stagewise._analysis.results import Drawn, Result, common
from stagewise._record.folder import RunFolder
from stagewise._record.pairs import PAIR_CORRECT, PairMeans, pair_means
from stagewise._report import charts
from stagewise._report.charts import GREY, PALETTE, Axis
from stagewise._report.dates import dates_table, interval, status_sentence
from stagewise._report.page import Chart, Page, Section, Table, settings_table
from stagewise._stages.crossing import mean_interval
from stagewise._stages.finder import Stages, find_stages
from stagewise._stages.verdict import Stage
from stagewise._words import count, percent

# BLiMP's fields that stand for form, and for content. Its mixed field is in neither.
FORM_FIELDS, CONTENT_FIELDS = ("syntax", "morphology"), ("semantics",)
NAMES = ("syntax and morphology", "semantics")
MAX_FIELDS = len(PALETTE) - 1
# Resampling fewer pairs than this gives intervals that are far too narrow.
FEW_PAIRS = 20


@dataclass(frozen=True)
class PairsResult(Result):
    """`pairs` holds the last probe's shares by field."""

    pairs: dict[str, PairMeans]


class Pairs:
    """What a run measured of its pairs, at some of its probes."""

    def __init__(self, folder: RunFolder, probes: list[dict[str, Any]]) -> None:
        self.items, self.steps = folder.items("pairs"), [probe["step"] for probe in probes]
        self.notes = list(folder.manifest()["pairs"]["notes"])
        parts = [
            self.items.join(folder.results(step, "pairs"), on="item", maintain_order="left") for step in self.steps
        ]
        self.last = pair_means(parts[-1])
        self.correct = np.array([part.select(PAIR_CORRECT).to_series() for part in parts], float)

    def of(self, *fields: str) -> np.ndarray:
        return self.correct[:, self.items["field"].is_in(fields).to_numpy()]

    def _change(self, correct: np.ndarray) -> str:
        mean, low, high = (f"{100 * value:+z.0f}" for value in mean_interval(correct[-1] - correct[0]))
        within = f"{low} to {high}" if correct.shape[1] >= FEW_PAIRS else "too few pairs for an interval"
        return f"{mean} points ({within})"

    def sentence(self) -> str:
        now = f"Of {count(len(self.items), 'minimal pair')}, {percent(self.correct[-1].mean())} are correct"
        if len(self.steps) == 1:
            return now + "."
        first = percent(self.correct[0].mean())
        return f"{now} ({first} at step {self.steps[0]:,}), a change of {self._change(self.correct)}."

    def section(self, axis: Axis, facts: pl.DataFrame | None = None) -> Section:
        """`facts` has the trained facts' share of `correct` answers at each step, to draw on the same axis."""
        fields = sorted(self.last, key=lambda field: -self.last[field].items)[:MAX_FIELDS]
        names = {field: f"pairs: {field}" for field in sorted(fields)}
        rows = [
            (s, name, v)
            for field, name in names.items()
            for s, v in zip(self.steps, self.of(field).mean(1).tolist(), strict=True)
        ]
        colors = dict(zip(names.values(), PALETTE[1:], strict=False))
        if facts is not None:
            rows += [(step, "trained facts", correct) for step, correct in facts["step", "correct"].rows()]
            colors["trained facts"] = GREY
        long = pl.DataFrame(rows, ["step", "series", "value"], orient="row")
        spec = charts.lines(
            axis, long, colors, "share correct", share=True, dashed=["trained facts"] * (facts is not None)
        )
        table = [
            [field, f"{m.items:,}", percent(self.of(field)[0].mean()), percent(m.correct), self._change(self.of(field))]
            for field, m in self.last.items()
        ]
        text = [
            "A pair is correct if the model finds its good sentence likelier than its bad one. Chance is 50%. Brackets "
            "are 95% intervals over the pairs. " + " ".join(self.notes)
        ]
        header = ["field", "pairs", f"step {self.steps[0]:,}", f"step {self.steps[-1]:,}", "change"]
        return Section("Grammar", text, [Chart("pairs", "Minimal pairs by field", spec)], [Table(header, table)])

    def stages(self) -> Stages | None:
        """Each share of errors is dated against its plateau."""
        form, content = self.of(*FORM_FIELDS), self.of(*CONTENT_FIELDS)
        if not (form.size and content.size) or len(self.steps) == 1:
            return None
        stages = find_stages(self.steps, 1 - form, 1 - content, form_floor="plateau", content_floor="plateau")
        if stages.verdict == "nothing_yet" and all(mean_interval(c[0])[1] > 0.5 for c in (form, content)):
            return Stages("already_known", "Both were above chance at the start, and have gained little.", None, None)
        return stages


def _dated(name: str, stage: Stage) -> str:
    if stage.floor is None or stage.learned is None:
        return f"Errors on {name} have not fallen to a level that holds, so they have no date."
    level, step = percent(stage.floor), stage.learned.step
    return f"Errors on {name} had levelled off at {level} by step {step:,} (95% interval: {interval(stage.learned)})."


def draw_pairs_run(folder: RunFolder, report: Path) -> Drawn:
    manifest, (probes, flags) = folder.manifest(), trusted(folder.probes())
    pairs = Pairs(folder, probes)
    stages, steps = pairs.stages(), pairs.steps
    flags = [*(note for event in folder.events()[-1:] for note in event.get("notes", ())), *flags]
    summary = [status_sentence(folder.status(), steps[-1], folder.events()), pairs.sentence()]
    axis = Axis(steps[-1], stages, names=("syntax", "semantics"))
    sections = [pairs.section(axis)]
    if stages and stages.form:
        summary += [
            _dated(name, stage) for name, stage in zip(NAMES, (stages.form, stages.content), strict=True) if stage
        ]
        text = ["In the verdict, form is syntax and morphology, content is semantics, and a loss is a share of errors."]
        sections.append(
            Section("When each was learned", [*text, stages.reason], tables=[dates_table(stages, axis.names)])
        )
    elif len(steps) > 1:
        summary.append(
            stages.reason if stages else "Dating two stages needs the fields syntax or morphology, and semantics."
        )
    page = Page(
        f"{PurePath(manifest['settings']['model']).name} on {PurePath(manifest['pairs']['source']).name}",
        "Minimal pairs through training",
        stages.verdict if stages else "",
        [*filter(None, summary), *flags],
        [*sections, Section("This run", tables=[settings_table(manifest)])],
    )
    result = PairsResult(**common(folder, report, page, stages, pairs.notes), pairs=pairs.last)
    curves = pl.DataFrame({"step": steps, "correct": pairs.correct.mean(1)})
    cells = {"pairs correct": percent(pairs.correct[-1].mean())}
    return Drawn(page, result, curves, cells, frozenset(pairs.items["good"]), flags=flags)

"""The report of a run on proteins."""

import math
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
import polars as pl

from stagewise._analysis.results import Drawn, Result, common
from stagewise._record.folder import RunFolder
from stagewise._report import charts
from stagewise._report.charts import CONTENT, FORM, GREY, PALETTE, Axis, series
from stagewise._report.dates import dates_table, stage_sentence, status_sentence
from stagewise._report.page import Chart, Page, Section, Table, settings_table
from stagewise._stages.crossing import mean_interval
from stagewise._stages.finder import Stages, find_stages
from stagewise._words import count, nats, percent

NAMES = ("Elementary skill", "Specialized skill")
# By the prefix of their columns.
WAYS = {
    "": "model",
    "residue_": "context averaged",
    "shuffled_": "context shuffled",
    "baseline_": "residue-only baseline",
}
COLORS = dict(zip(WAYS.values(), (CONTENT, FORM, PALETTE[2], GREY), strict=True))
HEADLINES = {
    "form_then_content": "What a residue gives alone was learned first, and its context later",
    "content_then_form": "Context was learned before what a residue gives alone",
    "together": "A residue's identity and its context were learned together",
    "form_only": "The model has learned what a residue gives alone, and little from its context",
    "nothing_yet": "The model has not yet learned what a residue gives alone",
}


@dataclass(frozen=True)
class Skill:
    """Nats per resolved residue, and the share of them that is labelled correctly."""

    loss: float
    correct: float


@dataclass(frozen=True)
class ProteinsResult(Result):
    """The last probe's `skills`, and `context_gain`: the nats that context saves, with their 95% interval.

    `early_share` is how much of that gain was there at the first probe with the elementary skill learned.
    """

    skills: dict[str, Skill]
    context_gain: tuple[float, float, float]
    early_share: float | None


def draw_proteins(folder: RunFolder, report: Path) -> Drawn:
    manifest, items = folder.manifest(), folder.items()
    steps = [probe["step"] for probe in folder.probes()]
    scored = pl.concat(items.join(folder.results(step), on="item", maintain_order="left") for step in steps)

    def per_residue(column: pl.Expr) -> np.ndarray:
        """[probes, chains], scaled so that a mean over chains is one over their residues."""
        return scored.select(column / pl.mean("residues")).to_numpy().reshape(len(steps), -1)

    baseline = per_residue(pl.col("baseline_loss")).mean()
    excess = per_residue(pl.col("residue_loss") - pl.col("baseline_loss"))
    gain = per_residue(pl.col("residue_loss") - pl.col("loss"))
    # In units of what the baseline saves over an even guess, which is small beside the differences between chains.
    elementary = excess / max(math.log(manifest["settings"]["classes"]) - baseline, 1e-3)
    floor = min(0.0, float(elementary.mean(1).min()))
    specialized = max(baseline, gain.mean(1).max()) - gain
    stages = find_stages(steps, elementary, specialized, form_floor=floor, content_floor="plateau")

    sums = scored.drop("name").group_by("step", maintain_order=True).sum()
    curves = sums.select("step", pl.col("^.*(loss|correct)$") / pl.col("residues"))
    last = curves.row(-1, named=True)
    skills = {(p.rstrip("_") or "model"): Skill(last[f"{p}loss"], last[f"{p}correct"]) for p in (*WAYS, "prior_")}
    saved, early = mean_interval(gain[-1]), None
    if stages.form_step is not None and saved[1] > 0:
        early = float(gain[np.searchsorted(steps, stages.form_step)].mean() / saved[0])
    curves = curves.with_columns(form_loss=excess.mean(1), content_loss=baseline - gain.mean(1), gain=gain.mean(1))

    both = zip(NAMES, (stages.form, stages.content), strict=True)
    dates = [stage_sentence(name, stage, steps[0], steps[-1]) for name, stage in both]
    notes = list(manifest["data"]["notes"])
    summary = [status_sentence(folder.status(), steps[-1], folder.events())]
    summary += [*dates, *_sentences(skills, saved, early, len(items))]
    unsettled = "This run does not settle the order of the two skills"
    if stages.verdict == "undetermined" and early is not None and early < 0.5:
        unsettled = "What a residue gives alone was learned first, and its context has not finished"
    page = Page(
        f"{PurePath(manifest['settings']['model']).name} on {PurePath(manifest['data']['source']).name}",
        HEADLINES.get(stages.verdict, unsettled),
        stages.verdict,
        list(filter(None, summary)),
        [*_sections(curves, stages, skills), Section("This run", notes, tables=[settings_table(manifest)])],
    )
    result = ProteinsResult(
        **common(folder, report, page, stages, notes), skills=skills, context_gain=saved, early_share=early
    )
    shown = curves.select("step", "form_loss", "content_loss", "correct")
    return Drawn(page, result, shown, {"correct": percent(last["correct"])}, frozenset(items["name"]))


def _sentences(
    skills: dict[str, Skill], saved: tuple[float, float, float], early: float | None, chains: int
) -> list[str]:
    model, baseline, shuffled = (percent(skills[name].correct) for name in ("model", "baseline", "shuffled"))
    sentences = [
        f"On {count(chains, 'held-out chain')}, {model} of residues are labelled correctly. The residue-only baseline "
        f"gets {baseline}, and the model with its context shuffled {shuffled}.",
        "Context saves {} nats a residue (95% interval: {} to {}).".format(*map(nats, saved)),
    ]
    if early is not None:
        sentences.append(f"{percent(min(max(early, 0), 1))} of that was there when the elementary skill was learned.")
    return sentences


def _sections(curves: pl.DataFrame, stages: Stages, skills: dict[str, Skill]) -> list[Section]:
    axis = Axis(max(curves["step"]), stages, names=("elementary", "specialized"))
    labels = {"form_loss": "elementary: loss above the baseline", "gain": "specialized: loss that context saves"}
    colors = dict(zip(labels.values(), (FORM, CONTENT), strict=True))
    both = charts.lines(axis, series(curves, labels), colors, "nats per residue", dated=True)
    text = [
        "Elementary skill is what a residue's identity alone gives: the model's mean prediction for each amino acid, "
        "against a table of the training set's counts. Specialized skill is what the model gains over that mean by "
        "reading the context. It has no known floor, so it is dated only once it has flattened. This is our reading "
        "of the paper's primary and secondary structure.",
        f"In the verdict, form is the elementary skill and content the specialized one. {stages.reason}",
    ]
    drawn = [
        Chart(
            f"proteins-{measure}",
            caption,
            charts.lines(
                axis,
                series(curves, {prefix + measure: name for prefix, name in WAYS.items()}),
                COLORS,
                unit,
                share=measure == "correct",
                dashed=[WAYS["baseline_"]],
                zero=False,
            ),
        )
        for measure, caption, unit in (("loss", "Loss", "nats per residue"), ("correct", "Correct residues", "share"))
    ]
    names = [*WAYS.values(), "the classes' frequencies alone"]
    rows = [[name, nats(s.loss), percent(s.correct)] for name, s in zip(names, skills.values(), strict=True)]
    control = [
        "The control shuffles the residues of each stretch, and they keep their labels. A skill that comes from their "
        "order does not survive it."
    ]
    return [
        Section(
            "When each was learned", text, [Chart("stages", "The two skills", both)], [dates_table(stages, axis.names)]
        ),
        Section("Beside the baseline and the control", control, drawn, [Table(["", "loss", "correct"], rows)]),
    ]

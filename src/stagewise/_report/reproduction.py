"""What a reproduction adds to a run on facts: cut spectra beside the authors' counts, and the run that reads a pad."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from stagewise._analysis.facts import Findings, gather
from stagewise._analysis.means import WELL_FORMED
from stagewise._data.facts import TRAINED
from stagewise._record.folder import RunFolder
from stagewise._report import charts
from stagewise._report.charts import PALETTE, Axis, Scale
from stagewise._report.dates import learned_cell, status_sentence
from stagewise._report.page import Chart, Section, Table
from stagewise._stages.finder import Stages
from stagewise._words import nats, percent

FROM_PAD = "from-pad"
AUTHORS = {
    "counterfact": "65,757 through 100 at 5e-06",
    "hotpotqa": "all of the training and dev sets' through 40, from 5e-06",
}
# The authors' counts of correct answers by epoch, with the largest 10%, 20% and so on of the singular values kept.
PUBLISHED: dict[str, dict[int, tuple[int, ...]]] = {
    "counterfact": {
        5: (16268, 18866, 19688, 25828, 31815, 33973, 35275, 35841, 36195, 36508),
        100: (27768, 28469, 42290, 54601, 62503, 64130, 64801, 65077, 65151, 65373),
    },
    "hotpotqa": {
        8: (3406, 3941, 3984, 4971, 5459, 5832, 5969, 6066, 6133, 6158),
        40: (3903, 4232, 4267, 5161, 6132, 6669, 7244, 7571, 7751, 7834),
    },
}


@dataclass(frozen=True)
class Kept:
    """The answers at a step, with the `top` or `bottom` share of the singular values kept."""

    step: int
    side: str
    share: float
    items: int
    well_formed: float | None
    correct: float


class Reproduction(NamedTuple):
    summary: list[str]
    sections: list[Section]
    kept: tuple[Kept, ...]
    from_pad: Stages | None


def reproduction(folder: RunFolder, run: Findings) -> Reproduction:
    summary: list[str] = []
    kept: tuple[Kept, ...] = ()
    sections, pad = [], None
    if (table := folder.table("kept")) is not None:
        means = table.group_by("step", "side", "share", maintain_order=True).agg(
            pl.len(), formed=WELL_FORMED.mean(), correct=(pl.col("outcome") == "correct").mean()
        )
        kept = tuple(Kept(*row) for row in means.rows())
        summary += _kept_sentences(kept)
        sections.append(_kept_section(kept, PUBLISHED[run.manifest["experiment"]["name"]]))
    padded = RunFolder(folder.path / FROM_PAD)
    if padded.started and padded.probes():
        pad = gather(padded)
        summary.append(_pad_sentence(run, pad))
        if unfinished := status_sentence(pad.status, pad.steps[-1], pad.events):
            summary.append(f"The run from the pad is cut short. {unfinished}")
        sections.append(_pad_section(run, pad))
    settings, rows = run.manifest["settings"], len(folder.items())
    summary.append(
        f"This run took {rows:,} rows through {run.steps[-1] * min(settings['batch_size'], rows) / rows:.1f} epochs "
        f"at a rate of {settings['lr']:g}. The authors took {AUTHORS[run.manifest['experiment']['name']]}."
    )
    return Reproduction(summary, sections, kept, pad.stages if pad else None)


def _kept_sentences(kept: tuple[Kept, ...]) -> Iterator[str]:
    last = {(k.side, k.share): k for k in kept if k.step == kept[-1].step}
    for side, share, words in (
        ("top", 0.1, "largest 10%"),
        ("top", 0.5, "largest half"),
        ("bottom", 0.5, "smallest half"),
    ):
        k = last[side, share]
        yield (
            f"At step {k.step:,}, with the {words} of the singular values kept, {percent(k.well_formed)} of answers "
            f"are well-formed and {percent(k.correct)} correct."
        )


def _kept_section(kept: tuple[Kept, ...], published: dict[int, tuple[int, ...]]) -> Section:
    steps = sorted({k.step for k in kept})
    rows, colors = [], {}
    for color, step in zip(PALETTE[1:], steps, strict=False):
        top = [k for k in kept if (k.step, k.side) == (step, "top")]
        colors[name := f"here, step {step:,}"] = color
        rows += [(k.share, name, k.correct / top[-1].correct) for k in top if top[-1].correct]
    for color, (epoch, counts) in zip(PALETTE[1:], published.items(), strict=False):
        colors[name := f"authors, epoch {epoch}"] = color
        rows += [((n + 1) / 10, name, correct / counts[-1]) for n, correct in enumerate(counts)]
    axis = Scale("share of the singular values kept", 0.1, 1, "~%")
    long = pl.DataFrame(rows, ["step", "series", "value"], orient="row")
    relative = charts.lines(axis, long, colors, "times the uncut count", dashed=[c for c in colors if "authors" in c])
    last = (
        pl.DataFrame([k for k in kept if (k.step, k.side) == (steps[-1], "top")]).drop("step").rename({"share": "step"})
    )
    both = charts.series(last, {"well_formed": "well-formed", "correct": "correct"})
    shares = charts.lines(axis, both, {"well-formed": charts.FORM, "correct": charts.CONTENT}, "share", share=True)
    cells: dict[str, list[str]] = {}
    for k in kept:
        label = f"{'largest' if k.side == 'top' else 'smallest'} {k.share:.0%}"
        cells.setdefault(label, []).extend([percent(k.well_formed), percent(k.correct)])
    header = ["kept", *(f"step {step:,}: {what}" for step in steps for what in ("well-formed", "correct"))]
    text = [
        "The fused QKV and the output projection of blocks 1 to 6 keep only some of their singular values. The authors "
        "count correct answers, so each curve is drawn against its own uncut count. "
        f"Ours are of {kept[0].items:,} rows."
    ]
    drawn = [
        Chart("kept", "Correct answers with the largest singular values kept", relative),
        Chart("kept-form", f"Form and content at step {steps[-1]:,}", shares),
    ]
    return Section("Beside the authors' counts", text, drawn, [Table(header, [[k, *row] for k, row in cells.items()])])


def _pad_sentence(run: Findings, pad: Findings) -> str:
    real, padded = (r.curves("group", group=TRAINED).row(0, named=True) for r in (run, pad))
    learned = (
        f"learned by step {pad.stages.form_step:,}"
        if pad.stages.form_step
        else f"not learned by step {pad.steps[-1]:,}"
    )
    return (
        f"Read from the last column of a right-padded batch, the loss starts at {nats(padded['loss'])} nats, against "
        f"{nats(real['loss'])} at the last real token. Form accounts for {nats(padded['form_loss'])} and "
        f"{nats(real['form_loss'])} of those. From the pad, it is {learned}."
    )


def _pad_section(run: Findings, pad: Findings) -> Section:
    runs = {"last real token": run, "last column": pad}
    curves = pl.concat(r.curves("group", group=TRAINED).with_columns(series=pl.lit(name)) for name, r in runs.items())
    axis, colors = Axis(max(curves["step"])), dict(zip(runs, (PALETTE[0], PALETTE[2]), strict=True))
    drawn = [
        Chart(
            f"pad-{name}",
            f"{name.title()} loss, read in two ways",
            charts.lines(axis, curves.select("step", "series", value=f"{name}_loss"), colors, "nats per answer"),
        )
        for name in ("form", "content")
    ]
    rows = [
        [name, learned_cell(r.stages.form), learned_cell(r.stages.content), f"{r.steps[-1]:,}"]
        for name, r in runs.items()
    ]
    text = [
        "The authors' CounterFact script pads on the right and reads the last column. A second run trains and scores "
        f"the same rows in that way, and has its own report in {FROM_PAD}. {pad.manifest['data']['notes'][-1]}"
    ]
    return Section(
        "Reading from a pad", text, drawn, [Table(["read at", "form learned", "content learned", "steps"], rows)]
    )

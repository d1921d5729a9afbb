"""The page of a reproduction, which adds cut spectra and the run that reads a pad to that of a run on facts."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from stagewise._analysis.facts import FactsAnalysis
from stagewise._paper.facts.analysis import FROM_PAD, Kept, ReproductionAnalysis, analyse_reproduction
from stagewise._phrasing import count, nats, percent
from stagewise._report import charts
from stagewise._report.charts import PALETTE, Axis, Chart, Scale
from stagewise._report.dates import learned_cell, status_sentence
from stagewise._report.facts.page import facts_page
from stagewise._report.facts.sentences import stages_headline
from stagewise._report.page import Page, Section, Table
from stagewise._runs.reporting import RunType

JOURNEYS = 6
AUTHORS = {
    "counterfact": "65,757 rows through 100 epochs at 5e-06",
    "hotpotqa": "all of the training and dev sets through 40 epochs, from 5e-06",
}


def reproduction_page(run: ReproductionAnalysis) -> Page:
    page, manifest = facts_page(run), run.history.manifest
    assert manifest.experiment
    summary, sections = list(page.summary), [page.sections[0]]
    if run.journeys:
        sections.append(journeys := _journeys_section(run))
        summary.append(journeys.text[0])
    if run.result.kept:
        summary += _kept_sentences(run.result.kept)
        sections.append(_kept_section(run))
    if run.pad:
        summary.append(_pad_sentence(run, run.pad))
        if unfinished := status_sentence(run.pad.history):
            summary.append(f"The run from the pad is cut short. {unfinished}")
        sections.append(_pad_section(run, run.pad))
    summary.append(
        f"This run took {run.rows:,} rows through {run.epochs:.1f} epochs at a learning rate of "
        f"{manifest.settings['lr']:g}. The authors took {AUTHORS[manifest.experiment['name']]}."
    )
    # An experiment is no model to use, so its page opens with the stages.
    headline, summary = stages_headline(run.stages, run.history.steps), [page.answer["What it learned"], *summary]
    return Page(page.about, headline, summary, [*sections, *page.sections[1:]])


def _journeys_section(run: ReproductionAnalysis) -> Section:
    text = [
        f"Of the {count(run.malformed_at_first, 'probed row')} whose answer was malformed at first, "
        f"{len(run.journeys):,} gave a fluent, wrong answer next and ended right, as the paper describes.",
        "The others were right before any probe found them wrong, or did not end right. These are the first such rows "
        "in the data.",
    ]
    rows = [[j.prompt, *(f"{said} (step {step:,})" for step, said in j.said)] for j in run.journeys[:JOURNEYS]]
    table = Table(["prompt", "malformed", "fluent and wrong", "right"], rows)
    return Section("From malformed, to fluent and wrong, to right", text, tables=[table])


def _kept_sentences(kept: tuple[Kept, ...]) -> Iterator[str]:
    last = {(k.side, k.share): k for k in kept if k.step == kept[-1].step}
    shown = {"largest 10%": ("top", 0.1), "largest half": ("top", 0.5), "smallest half": ("bottom", 0.5)}
    for words, k in ((words, last[band]) for words, band in shown.items()):
        yield (
            f"At step {k.step:,}, with the {words} of the singular values kept, {percent(k.well_formed)} of answers "
            f"are well-formed and {percent(k.correct)} correct."
        )


def _kept_section(run: ReproductionAnalysis) -> Section:
    kept, steps, rows, colors = run.result.kept, list(run.ours), [], {}
    for label, curves in (("here, step", run.ours), ("authors, epoch", run.authors)):
        for color, (at, curve) in zip(PALETTE[1:], curves.items(), strict=False):
            colors[name := f"{label} {at:,}"] = color
            rows += [(share, name, value) for share, value in curve.items()]
    axis = Scale("share of the singular values kept", 0.1, 1, "~%")
    long = pl.DataFrame(rows, ["step", "series", "value"], orient="row")
    relative = charts.lines(axis, long, colors, "times the uncut count", dashed=list(colors)[-len(run.authors) :])
    last = pl.DataFrame([k for k in kept if (k.step, k.side) == (steps[-1], "top")]).with_columns(step="share")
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


def _pad_sentence(run: FactsAnalysis, pad: FactsAnalysis) -> str:
    real, padded = (r.curves.row(0, named=True) for r in (run, pad))
    step, last = pad.stages.form_step, pad.history.steps[-1]
    learned = f" From the pad, it is learned by step {step:,}." if step else ""
    # A run that ends before form is learned without the pad says nothing of what the pad delays.
    if not step and run.stages.form_step and run.stages.form_step <= last:
        learned = f" From the pad, it is not learned by step {last:,}."
    return (
        f"Read from the last column of a right-padded batch, the loss starts at {nats(padded['loss'])} nats, against "
        f"{nats(real['loss'])} at the last real token. Form accounts for {nats(padded['form_loss'])} and "
        f"{nats(real['form_loss'])} of those.{learned}"
    )


def _pad_section(run: FactsAnalysis, pad: FactsAnalysis) -> Section:
    runs = {"last real token": run, "last column": pad}
    curves = pl.concat(r.curves.with_columns(series=pl.lit(name)) for name, r in runs.items())
    axis, colors = Axis(max(curves["step"])), dict(zip(runs, (PALETTE[0], PALETTE[2]), strict=True))
    drawn = [charts.mean_chart(f"pad-{name}", axis, curves, f"{name}_loss", colors) for name in ("form", "content")]
    drawn = [replace(chart, caption=f"{chart.caption}, read in two ways") for chart in drawn]
    rows = [
        [name, learned_cell(r.stages.form), learned_cell(r.stages.content), f"{r.history.steps[-1]:,}"]
        for name, r in runs.items()
    ]
    text = [
        "The authors' CounterFact script pads on the right and reads the last column. A second run trains and scores "
        f"the same rows in that way, and has its own report in {FROM_PAD}. "
        + " ".join(note for note in pad.result.notes if note not in run.result.notes)
    ]
    table = Table(["read at", "form learned", "content learned", "steps"], rows)
    return Section("Reading from a pad", text, drawn, [table])


REPRODUCTION_RUN = RunType(analyse_reproduction, reproduction_page)

"""The page of a reproduction, which adds cut spectra and the run that reads a pad to that of a run on facts."""

from collections import defaultdict
from dataclasses import replace

import polars as pl

from stagewise._analysis.facts import FactsAnalysis
from stagewise._paper.facts.analysis import FROM_PAD, Kept, ReproductionAnalysis, analyse_reproduction
from stagewise._phrasing import count, nats, percent
from stagewise._report import charts
from stagewise._report.axes import Axis, Scale
from stagewise._report.charts import Chart
from stagewise._report.dates import learned_cell, status_sentence
from stagewise._report.facts.figures import answer_figures
from stagewise._report.facts.page import facts_page
from stagewise._report.facts.sentences import stages_headline
from stagewise._report.figures import Figures, before_label, date_figures
from stagewise._report.glance import Table
from stagewise._report.layers import CONTENT, FORM, PALETTE
from stagewise._report.page import Page, Section
from stagewise._runs.reporting import RunType

JOURNEYS_SHOWN = 6
# What the authors trained on, and for how long.
AUTHORS_RUNS = {
    "counterfact": "65,757 rows through 100 epochs at 5e-06",
    "hotpotqa": "all of the training and dev sets through 40 epochs, from 5e-06",
}
# The bands that the summary tells of, each as its side and its share.
SUMMARISED_BANDS = {"largest 10%": ("top", 0.1), "largest half": ("top", 0.5), "smallest half": ("bottom", 0.5)}
SIDE_NAMES = {"top": "largest", "bottom": "smallest"}


def reproduction_page(analysis: ReproductionAnalysis) -> Page:
    """Return the page of an experiment on facts. An experiment is no model to use, so it opens with the stages."""
    page = facts_page(analysis)
    first_section, *later_sections = page.sections
    summary = [page.answer["What it learned"], *page.summary]
    sections = [first_section]
    if analysis.journeys:
        summary.append(_journeys_sentence(analysis))
        sections.append(_journeys_section(analysis))
    if analysis.result.kept:
        summary += _kept_sentences(analysis.result.kept)
        sections.append(_kept_section(analysis))
    if analysis.pad:
        summary += _pad_sentences(analysis, analysis.pad)
        sections.append(_pad_section(analysis, analysis.pad))
    summary.append(_size_sentence(analysis))
    headline = stages_headline(analysis.stages, analysis.history.steps)
    return Page(
        page.about,
        headline,
        summary,
        [*sections, *later_sections],
        next_step="Run it again with another --seed, to see whether the order holds.",
        reasons=[
            "Gong, Teng and Liu say that form (an answer of the right kind) comes before content (the right answer)."
        ],
        figures=_figures(analysis),
    )


def _figures(analysis: ReproductionAnalysis) -> Figures:
    """Return the dates of the stages, and the shares of right answers."""
    stages = {"form": analysis.stages.form, "content": analysis.stages.content}
    dates = {f"Step by which {name} was learned": stage.learned for name, stage in stages.items() if stage}
    shares = [replace(figure, flag="") for figure in answer_figures(analysis)]
    return Figures([*date_figures(dates), *shares], before_label(analysis.history.steps))


def _size_sentence(analysis: ReproductionAnalysis) -> str:
    """Return how much this run trained, beside how much the authors did."""
    manifest = analysis.history.manifest
    assert manifest.experiment
    return (
        f"This run took {analysis.rows:,} rows through {analysis.epochs:.1f} epochs at a learning rate of "
        f"{manifest.settings['lr']:g}. The authors took {AUTHORS_RUNS[manifest.experiment['name']]}."
    )


def _journeys_sentence(analysis: ReproductionAnalysis) -> str:
    return (
        f"Of the {count(analysis.malformed_at_first, 'probed row')} whose answer was malformed at first, "
        f"{len(analysis.journeys):,} gave a fluent, wrong answer next and ended right, as the paper describes."
    )


def _journeys_section(analysis: ReproductionAnalysis) -> Section:
    text = [
        _journeys_sentence(analysis),
        "The others were right before any probe found them wrong, or did not end right. These are the first such rows "
        "in the data.",
    ]
    rows = []
    for journey in analysis.journeys[:JOURNEYS_SHOWN]:
        answers = [f"{answer} (step {step:,})" for step, answer in journey.answers]
        rows.append([journey.prompt, *answers])
    table = Table(["prompt", "malformed", "fluent and wrong", "right"], rows)
    return Section("From malformed, to fluent and wrong, to right", text, tables=[table])


def _kept_sentences(kept: tuple[Kept, ...]) -> list[str]:
    """Return a sentence on each of the `SUMMARISED_BANDS`, at the last step that was cut."""
    last_cuts = {(cut.side, cut.share): cut for cut in kept if cut.step == kept[-1].step}
    sentences = []
    for name, band in SUMMARISED_BANDS.items():
        cut = last_cuts[band]
        sentences.append(
            f"At step {cut.step:,}, with the {name} of the singular values kept, {percent(cut.well_formed)} of answers "
            f"are well-formed and {percent(cut.correct)} correct."
        )
    return sentences


def _kept_section(analysis: ReproductionAnalysis) -> Section:
    kept = analysis.result.kept
    steps = list(analysis.ours)
    axis = Scale("share of the singular values kept", 0.1, 1, "~%")
    text = [
        "The fused QKV and the output projection of blocks 1 to 6 keep only some of their singular values. The authors "
        "count correct answers, so each curve is drawn against its own uncut count. "
        f"Ours are of {kept[0].items:,} rows."
    ]
    figures = [_beside_authors_chart(analysis, axis), _form_and_content_chart(kept, steps[-1], axis)]
    return Section("Beside the authors' counts", text, figures, [_kept_table(kept, steps)])


def _beside_authors_chart(analysis: ReproductionAnalysis, axis: Scale) -> Chart:
    """Return our curves and the authors', which are dashed. The earlier of each have one colour, the later another."""
    ours = {f"here, step {step:,}": curve for step, curve in analysis.ours.items()}
    authors = {f"authors, epoch {epoch:,}": curve for epoch, curve in analysis.authors.items()}
    colors = {}
    rows = []
    for curves in (ours, authors):
        for color, (name, curve) in zip(PALETTE[1:], curves.items(), strict=False):
            colors[name] = color
            rows += [(share, name, value) for share, value in curve.items()]
    lines = pl.DataFrame(rows, ["step", "series", "value"], orient="row")
    plot = charts.lines(axis, lines, colors, "times the uncut count", dashed=list(authors))
    return Chart("kept", "Correct answers with the largest singular values kept", plot)


def _form_and_content_chart(kept: tuple[Kept, ...], step: int, axis: Scale) -> Chart:
    cuts = pl.DataFrame([cut for cut in kept if cut.step == step and cut.side == "top"])
    by_share = cuts.with_columns(step="share")  # a chart reads its x from `step`
    lines = charts.series(by_share, {"well_formed": "well-formed", "correct": "correct"})
    plot = charts.lines(axis, lines, {"well-formed": FORM, "correct": CONTENT}, "share", share=True)
    return Chart("kept-form", f"Form and content at step {step:,}", plot)


def _kept_table(kept: tuple[Kept, ...], steps: list[int]) -> Table:
    """Return a row for each band, with two columns for each step."""
    header = ["kept"]
    for step in steps:
        header += [f"step {step:,}: well-formed", f"step {step:,}: correct"]
    cells_by_band: dict[str, list[str]] = defaultdict(list)
    for cut in kept:
        band = f"{SIDE_NAMES[cut.side]} {cut.share:.0%}"
        cells_by_band[band] += [percent(cut.well_formed), percent(cut.correct)]
    return Table(header, [[band, *cells] for band, cells in cells_by_band.items()])


def _pad_sentences(real: FactsAnalysis, pad: FactsAnalysis) -> list[str]:
    """Return how the run that reads a pad differs from the one that reads the last `real` token."""
    real_start = real.curves.row(0, named=True)
    pad_start = pad.curves.row(0, named=True)
    comparison = (
        f"Read from the last column of a right-padded batch, the loss starts at {nats(pad_start['loss'])} nats, "
        f"against {nats(real_start['loss'])} at the last real token. Form accounts for "
        f"{nats(pad_start['form_loss'])} and {nats(real_start['form_loss'])} of those."
    )
    last_step = pad.history.steps[-1]
    if pad.stages.form_step:
        comparison += f" From the pad, it is learned by step {pad.stages.form_step:,}."
    # A run that ends before form is learned without the pad says nothing of what the pad delays.
    elif real.stages.form_step and real.stages.form_step <= last_step:
        comparison += f" From the pad, it is not learned by step {last_step:,}."

    why_unfinished = status_sentence(pad.history)
    if why_unfinished:
        return [comparison, f"The run from the pad is cut short. {why_unfinished}"]
    return [comparison]


def _pad_section(real: FactsAnalysis, pad: FactsAnalysis) -> Section:
    runs = {"last real token": real, "last column": pad}
    curves = pl.concat(run.curves.with_columns(series=pl.lit(name)) for name, run in runs.items())
    axis = Axis(max(curves["step"]))
    colors = dict(zip(runs, (PALETTE[0], PALETTE[2]), strict=True))
    figures = []
    for part in ("form", "content"):
        chart = charts.mean_chart(f"pad-{part}", axis, curves, f"{part}_loss", colors)
        figures.append(replace(chart, caption=f"{chart.caption}, read in two ways"))

    rows = [
        [name, learned_cell(run.stages.form), learned_cell(run.stages.content), f"{run.history.steps[-1]:,}"]
        for name, run in runs.items()
    ]
    table = Table(["read at", "form learned", "content learned", "steps"], rows)
    pad_notes = " ".join(note for note in pad.result.notes if note not in real.result.notes)
    text = [
        "The authors' CounterFact script pads on the right and reads the last column. A second run trains and scores "
        f"the same rows in that way, and has its own report in {FROM_PAD}. {pad_notes}"
    ]
    return Section("Reading from a pad", text, figures, [table])


REPRODUCTION_RUN = RunType(analyse_reproduction, reproduction_page)

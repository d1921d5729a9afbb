"""The page of one model's spectra, and that of a run which recorded them as it trained."""

from dataclasses import replace
from pathlib import PurePath
from statistics import median

from stagewise._analysis.analyse import analyse
from stagewise._analysis.results import Analysis
from stagewise._phrasing import count
from stagewise._record.folder import FINISHED
from stagewise._report.figures import Figure, Figures, whole
from stagewise._report.figures_chart import shares_chart
from stagewise._report.page import Page
from stagewise._report.run import model_page
from stagewise._runs.reporting import RunType
from stagewise._spectra.analysis import SpectrumAnalysis, analyse_spectrum, by_step
from stagewise._spectra.band_analysis import Sweep
from stagewise._spectra.band_sections import HEADLINES, sweep_figures, sweep_reasons, sweep_sections, sweep_summary
from stagewise._spectra.sections import model_sections, training_section

MOST_FIGURES = 6


def spectrum_page(run: SpectrumAnalysis) -> Page:
    """Return the page of one model's spectra, or of those of its change from a base."""
    settings = run.history.manifest.settings
    base = settings.get("base")
    about = _short_name(settings["model"])
    subject = "weights"
    if base:
        about += f", less {_short_name(base)}"
        subject = "change"

    if run.sweep:
        return _sweep_page(run, run.sweep, about, subject)
    if base and run.ranks.is_empty():
        return _unchanged_page(about, all_chosen=settings["whole"])
    return Page(
        about,
        f"Spectra of {about}",
        _rank_sentences(run),
        model_sections(run, subject),
        next_step="To find which components hold form and which content, add some facts as --data.",
        reasons=["A matrix's effective rank is about how many of its singular components carry weight."],
        figures=_rank_figures(run),
    )


def _rank_figures(run: SpectrumAnalysis) -> Figures:
    """Return the median effective rank of the first few matrices, with its range over the layers."""
    sizes = dict(run.ranks["matrix", "size"].rows())
    figures = []
    for (name,), layers in run.by_layer.group_by("matrix", maintain_order=True):
        ranks = layers["effective_rank"].drop_nulls().drop_nans().to_list()
        if name in sizes and ranks:
            bounds = (min(ranks), max(ranks))
            basis = f"of {sizes[name]:,}"
            figures.append(Figure(f"Effective rank of {name}", median(ranks), bounds, basis=basis, written=whole))
    return Figures(figures[:MOST_FIGURES], interval="range of the layers", now="the median layer")


def _short_name(model: str) -> str:
    """Return the last two parts of a model's path, which are the whole of a name on the hub."""
    return "/".join(PurePath(model).parts[-2:])


def _sweep_page(run: SpectrumAnalysis, sweep: Sweep, about: str, subject: str) -> Page:
    summary = []
    if run.result.status != FINISHED:
        summary.append("This sweep is unfinished.")
    summary += sweep_summary(sweep, subject)
    if run.not_finite:
        summary.append(f"Edits that gave NaN logits, and are left out: {run.not_finite}.")
    figures = sweep_figures(sweep, subject)
    sections = sweep_sections(sweep, subject) + model_sections(run, subject)
    return Page(
        about,
        HEADLINES[sweep.verdict],
        summary,
        sections,
        next_step="To save a model with only some of its components, use `stagewise edit`.",
        reasons=sweep_reasons(sweep) if run.result.status == FINISHED else summary[:1],
        figures=figures,
        main_chart=shares_chart(figures, "Answers after each edit"),
    )


def _unchanged_page(about: str, all_chosen: bool) -> Page:
    """Return the page of a model whose chosen matrices equal those of its base."""
    headline = "These weights equal the base model" if all_chosen else "The chosen matrices equal the base model's"
    summary = ["None of the chosen matrices has changed. An adapter may be empty, or untrained."]
    return Page(about, headline, summary, [], reasons=summary)


def _rank_sentences(run: SpectrumAnalysis) -> list[str]:
    """Return a sentence on each matrix, with the range of its ranks."""
    ranks_by_matrix = {row["matrix"]: row for row in run.ranks.iter_rows(named=True)}
    sentences = []
    for name in run.by_layer["matrix"].unique(maintain_order=True):
        ranks = ranks_by_matrix.get(name)
        if ranks is None:
            sentences.append(f"{name}: all zero.")
            continue
        where = count(ranks["layers"], "layer")
        if ranks["heads"]:
            where += ", by head"
        effective = f"{ranks['least_effective_rank']:.1f} to {ranks['most_effective_rank']:.1f}"
        stable = f"{ranks['least_stable_rank']:.1f} to {ranks['most_stable_rank']:.1f}"
        sentences.append(f"{name}, in {where}: effective rank {effective} of {ranks['size']:,}; stable rank {stable}.")
    return sentences


def page_with_spectra(run: Analysis) -> Page:
    """Return a language model's page, with a section on the spectra that its run recorded."""
    page = model_page(run)
    spectra = run.history.folder.table("spectra")
    if spectra is None or page.axis is None:
        return page
    section = training_section(by_step(spectra), page.axis)
    return replace(page, sections=[*page.sections, section])


SPECTRUM_RUN = RunType(analyse_spectrum, spectrum_page)
MODEL_RUN_WITH_SPECTRA = RunType(analyse, page_with_spectra)

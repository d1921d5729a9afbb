"""The page of one model's spectra, and that of a run which recorded them as it trained."""

from dataclasses import replace
from pathlib import PurePath

from stagewise._analysis.analyse import analyse
from stagewise._analysis.results import Analysis
from stagewise._phrasing import count
from stagewise._record.folder import FINISHED
from stagewise._report.page import Page
from stagewise._report.run import model_page
from stagewise._runs.reporting import RunType
from stagewise._spectra import band_sections as bands
from stagewise._spectra.analysis import SpectrumAnalysis, analyse_spectrum, by_step
from stagewise._spectra.sections import model_sections, training_section


def spectrum_page(run: SpectrumAnalysis) -> Page:
    settings = run.history.manifest.settings
    model, base = (name and "/".join(PurePath(name).parts[-2:]) for name in map(settings.get, ("model", "base")))
    of, about = ("change", f"{model}, less {base}") if base else ("weights", str(model))
    if sweep := run.sweep:
        summary = ["" if run.result.status == FINISHED else "This sweep is unfinished.", *bands.summary(sweep, of)]
        if run.not_finite:
            summary.append(f"Edits that gave NaN logits, and are left out: {run.not_finite}.")
        sections = bands.sections(sweep, of) + model_sections(run, of)
        return Page(about, bands.HEADLINES[sweep.verdict], summary, sections)
    if base and run.ranks.is_empty():
        equal = "These weights equal the base model"
        headline = equal if settings["whole"] else "The chosen matrices equal the base model's"
        summary = ["None of the chosen matrices has changed. An adapter may be empty, or untrained."]
        return Page(about, headline, summary, [])
    sentences = {name: f"{name}: all zero." for name in run.by_layer["matrix"]}
    for row in run.ranks.iter_rows(named=True):
        effective, stable = (
            f"{row[f'least_{r}_rank']:.1f} to {row[f'most_{r}_rank']:.1f}" for r in ("effective", "stable")
        )
        name, where = row["matrix"], count(row["layers"], "layer") + (", by head" if row["heads"] else "")
        sentences[name] = f"{name}, in {where}: effective rank {effective} of {row['size']:,}; stable rank {stable}."
    return Page(about, f"Spectra of {about}", list(sentences.values()), model_sections(run, of))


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

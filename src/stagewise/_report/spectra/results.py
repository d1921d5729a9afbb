"""From a run folder of spectra to its page and its result."""

from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from stagewise._analysis.bands import BandScore, Sweep
from stagewise._analysis.results import Drawn, Result, common
from stagewise._record.folder import FINISHED, RunFolder
from stagewise._report.page import Page, Section, settings_table
from stagewise._report.spectra import bands
from stagewise._report.spectra.values import model_sections
from stagewise._words import count

EQUAL = "These weights equal the base model"


@dataclass(frozen=True)
class SpectrumResult(Result):
    """`matrices` summarises each spectrum, and `table` holds its values too. The rest needs facts.

    `form_band` and `content_band` are "large", "small", "neither", or None if that cannot be measured.
    """

    matrices: tuple[dict[str, Any], ...]
    form_band: str | None
    content_band: str | None
    bands: tuple[BandScore, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


def draw_spectrum(folder: RunFolder, report: Path) -> Drawn:
    manifest, table = folder.manifest(), folder.results(0, "spectra").drop("step")
    model, base = (
        name and "/".join(PurePath(name).parts[-2:]) for name in map(manifest["settings"].get, ("model", "base"))
    )
    of, about = ("change", f"{model}, less {base}") if base else ("weights", model)
    notes = list(manifest["data"]["notes"]) if manifest["data"] else []
    sweep = Sweep(folder) if manifest["data"] and table["norm"].sum() else None
    verdict = sweep.verdict() if sweep else None
    sections = [*model_sections(table, of), Section("This run", notes, tables=[settings_table(manifest)])]
    if sweep:
        summary = bands.summary(sweep, of)
        if broken := [event["name"] for event in folder.events() if event["event"] == "not_finite"]:
            summary.append(f"Edits that gave NaN logits, and are left out: {len(broken)}.")
        if folder.status() != FINISHED:
            summary.insert(0, "This sweep is unfinished.")
        page = Page(about, bands.HEADLINES[verdict], verdict or "", summary, [*bands.sections(sweep, of), *sections])
    elif base and not table["norm"].sum():
        page = Page(
            about,
            EQUAL if manifest["settings"]["whole"] else "The chosen matrices equal the base model's",
            "",
            ["None of the chosen matrices has changed. An adapter may be empty, or untrained."],
            sections[-1:],
        )
    else:
        page = Page(about, f"Spectra of {about}", "", _summary(table), sections)
    result = SpectrumResult(
        **common(folder, report, page, None, notes),
        matrices=tuple(table.drop("values", "^eigenvalues.*$").to_dicts()),
        form_band=sweep.home("form_loss") if sweep else None,
        content_band=sweep.home("content_loss") if sweep else None,
        bands=tuple(sweep.scores.values()) if sweep else (),
        table=table,
    )
    return Drawn(page, result, pl.DataFrame(), {}, None)


def _summary(table: pl.DataFrame) -> list[str]:
    sentences = []
    for (name,), part in table.partition_by("matrix", as_dict=True).items():
        if (moved := part.filter(pl.col("norm") > 0)).is_empty():
            sentences.append(f"{name}: all zero.")
            continue
        effective, stable = (
            f"{min(moved[rank]):.1f} to {max(moved[rank]):.1f}" for rank in ("effective_rank", "stable_rank")
        )
        where = count(moved["layer"].n_unique(), "layer") + (", by head" if moved["head"].count() else "")
        sentences.append(
            f"{name}, in {where}: effective rank {effective} of {len(moved['values'][0]):,}; stable rank {stable}."
        )
    return sentences

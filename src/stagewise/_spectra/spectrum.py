"""`spectrum`: a model's spectra and, on facts, what each band of them holds."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from stagewise._data.selection import main_facts
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.hub import resolve_revision
from stagewise._models.loading import load_model
from stagewise._options.config import Config
from stagewise._options.keywords import takes_fields_of
from stagewise._probes.interface import Measurement, Moment
from stagewise._probes.recorder import Recorder
from stagewise._progress import Bar, progress_bar
from stagewise._record.folder import FINISHED
from stagewise._record.opening import choose_folder
from stagewise._runs.data import FILE_OPTIONS, read_data_as_facts
from stagewise._runs.reporting import draw_report
from stagewise._spectra.analysis import SpectrumResult
from stagewise._spectra.edit_probe import EditsProbe
from stagewise._spectra.options import SpectrumOptions
from stagewise._spectra.page import SPECTRUM_RUN
from stagewise._spectra.weights.adapters import open_weights
from stagewise._spectra.weights.bands import Band
from stagewise._spectra.weights.editor import CONTROLS, Edit, Editor, editable_matrices
from stagewise._spectra.weights.families import PRODUCTS
from stagewise._spectra.weights.matrices import Layout, loaded_weights
from stagewise._spectra.weights.singular_values import spectra

# The shares of the components that a sweep keeps. A change from a base has far fewer that matter.
SHARES_OF_WEIGHTS = (0.1, 0.3, 0.5, 0.7, 0.9)
SHARES_OF_CHANGE = (0.002, 0.02, 0.1, 0.5, 0.9)
# The map drops each of this many bands from each of at most this many groups of layers.
MAP_BANDS = 4
MAP_ROWS = 12


@takes_fields_of(SpectrumOptions)
def spectrum(options: SpectrumOptions) -> SpectrumResult:
    """Measure the spectra of a model's matrices, or of their change from a `base`, and write a report.

    With `data`, it also scores `limit` facts with only the largest or smallest `shares` of the components
    kept, or with the bands in `keep` and `drop`. docs/spectra.md explains the rest.
    """
    if options.data is None and (options.shares or options.keep or options.drop):
        raise InputError("--shares, --keep and --drop measure bands on facts. Add --data.")
    path = choose_folder(options.out, f"spectrum-{Path(options.model).name}")
    facts = None
    if options.data is not None:
        facts = main_facts(read_data_as_facts(options.data, options), options.limit, options.seed)
    model = resolve_revision(os.fspath(options.model), options.revision)
    weights, base = open_weights(model, options.base, options.names)
    base_name = base.name if base else None
    layout = Layout(weights)
    default_matrices = "all" if facts is None or base or options.names else "attention"
    matrices = layout.choose(options.matrices or default_matrices, options.layers)

    probe = None
    edits = []
    if facts:
        edits = _edits(options, _layers_of(matrices), SHARES_OF_CHANGE if base else SHARES_OF_WEIGHTS)
        targets = editable_matrices(layout, matrices, options.per_head)
        lm = LanguageModel(*load_model(model, options.loading, base_name, merged=True))
        editor = Editor(loaded_weights(lm.model, weights.name, weights.family), base, targets, options.seed, weights)
        probe = EditsProbe(lm, facts, editor)
        device = str(lm.forward.device)
    else:
        device = "cpu"

    products = [] if options.matrices else _products(layout, _layers_of(matrices))
    known_values = probe.editor.singular_values if probe else None
    with progress_bar("Decomposing", 1, options.progress) as bar:
        table = spectra(layout, weights, base, matrices + products, options.per_head, bar.reach, known_values)

    settings = {"model": weights.name, "base": base_name, **_choice_settings(options, layout, matrices)}
    _record(path, options, probe, edits, table, {"settings": settings, "device": device})
    return cast(SpectrumResult, draw_report(path, SPECTRUM_RUN))


def _layers_of(matrices: list[tuple[int, str]]) -> list[int]:
    return sorted({layer for layer, _ in matrices})


def _products(layout: Layout, layers: list[int]) -> list[tuple[int, str]]:
    """Return the layer and name of each QK and OV product that these layers have."""
    return [(layer, name) for layer in layers for name in PRODUCTS if layout.has(layer, name)]


def _choice_settings(options: SpectrumOptions, layout: Layout, matrices: list[tuple[int, str]]) -> dict[str, Any]:
    """Return the manifest's record of which matrices were measured."""
    return {
        "matrices": ",".join(dict.fromkeys(name for _, name in matrices)),
        "layers": ",".join(map(str, _layers_of(matrices))),
        "per_head": options.per_head,
        "seed": options.seed,
        "whole": matrices == layout.choose("all", None),
    }


def _record(
    path: Path,
    options: SpectrumOptions,
    probe: EditsProbe | None,
    edits: list[Edit],
    spectra_table: pl.DataFrame,
    about: dict[str, Any],
) -> None:
    """Score the edits, and write them and the spectra to a new run folder."""
    shown = options.progress and bool(edits)
    with closing(Recorder(path)) as recorder, progress_bar("Sweeping", len(edits), shown) as bar:
        recorder.open([probe] if probe else [], source="spectrum", made_by="spectrum", **about)
        Config.of("spectrum", options, FILE_OPTIONS).save(path)
        has_components = spectra_table["norm"].sum() != 0
        try:
            if probe and has_components:
                _score_edits(probe, edits, bar)
        finally:  # What was scored before Ctrl-C is kept.
            measured = probe.measure(Moment(0, thorough=True)) if probe else Measurement()
            recorder.add(0, replace(measured, tables={"spectra": spectra_table, **measured.tables}))
        recorder.add_event(0, FINISHED)


def _score_edits(probe: EditsProbe, edits: list[Edit], bar: Bar) -> None:
    for number, edit in enumerate(edits, start=1):
        probe.score(edit)
        bar.reach(number)
        bar.status(f"edit {number}/{len(edits)}", log=number % 10 == 0)


def _edits(options: SpectrumOptions, layers: list[int], default_shares: Sequence[float]) -> list[Edit]:
    """Return the edits to score: the bands that were asked for, and their controls.

    Unless the user has named bands and no shares, those are a sweep from both ends, and the map follows.
    """
    shares = options.shares or ()
    if not (shares or options.keep or options.drop):
        shares = default_shares
    asked = [Edit(Band(side, 0, share)) for side in ("top", "bottom") for share in sorted(shares)]
    asked += [Edit(Band.parse(text), drop=False) for text in options.keep]
    asked += [Edit(Band.parse(text), drop=True) for text in options.drop]

    everything_dropped = Edit(Band("top", 0, 1), drop=True)
    edits = [everything_dropped, *asked]
    for edit in asked:
        edits += _controls(edit, options.controls)
    if shares:
        edits += _map_edits(layers)
    return list(dict.fromkeys(edits))


def _controls(edit: Edit, draws: int) -> list[Edit]:
    """Return the random edits that an edit is compared with."""
    controls = []
    for control in CONTROLS:
        band = edit.band
        if control == "rank" and band.side == "bottom":
            # Top and bottom keep equally many components, so they share this control.
            band = replace(band, side="top")
        controls += [replace(edit, band=band, control=control, draw=draw) for draw in range(draws)]
    return controls


def _map_edits(layers: list[int]) -> list[Edit]:
    """Return the edits that drop each band from each group of layers."""
    bands = [Band("range", number / MAP_BANDS, (number + 1) / MAP_BANDS) for number in range(MAP_BANDS)]
    layer_groups = np.array_split(layers, min(len(layers), MAP_ROWS))
    return [Edit(band, drop=True, layers=tuple(group.tolist())) for group in layer_groups for band in bands]

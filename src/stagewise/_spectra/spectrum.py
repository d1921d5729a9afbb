"""`spectrum`: a model's spectra and, on facts, what each band of them holds."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from stagewise._data.corpus import Corpus
from stagewise._data.formats.tables import Source
from stagewise._data.selection import main_facts
from stagewise._data.sources import as_facts
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError, require_count
from stagewise._models.hub import located
from stagewise._models.loading import load_model
from stagewise._models.options import DeviceMap, Loading
from stagewise._paths import PathLike
from stagewise._probes.interface import Measurement, Moment
from stagewise._probes.recorder import Recorder
from stagewise._progress import progress_bar
from stagewise._record.folder import FINISHED
from stagewise._record.opening import choose_folder
from stagewise._runs.reporting import draw_report
from stagewise._spectra.analysis import SpectrumResult
from stagewise._spectra.edit_probe import EditsProbe
from stagewise._spectra.page import SPECTRUM_RUN
from stagewise._spectra.weights.adapters import open_weights
from stagewise._spectra.weights.bands import Band
from stagewise._spectra.weights.editor import CONTROLS, Edit, Editor, editable
from stagewise._spectra.weights.families import PRODUCTS
from stagewise._spectra.weights.matrices import Layout, loaded
from stagewise._spectra.weights.singular_values import spectra

SHARES = {"weights": (0.1, 0.3, 0.5, 0.7, 0.9), "change": (0.002, 0.02, 0.1, 0.5, 0.9)}
MAP_BANDS, MAP_ROWS = 4, 12


def spectrum(
    model: PathLike,
    *,
    base: PathLike | None = None,
    data: Source | Corpus | None = None,
    matrices: str | Sequence[str] | None = None,
    layers: str | Iterable[int] | None = None,
    per_head: bool = False,
    names: Mapping[str, str] | None = None,
    shares: Sequence[float] | None = None,
    keep: Sequence[str] = (),
    drop: Sequence[str] = (),
    controls: int = 1,
    limit: int = 96,
    seed: int = 0,
    out: PathLike | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    dtype: str = "auto",
    device_map: DeviceMap | None = None,
    revision: str | None = None,
    progress: bool = False,
) -> SpectrumResult:
    """Measure the spectra of a model's matrices, or of their change from a `base`, and write a report.

    With `data`, it also scores `limit` facts with only the largest or smallest `shares` of the components
    kept, or with the bands in `keep` and `drop`. docs/spectra.md explains the rest.
    """
    require_count("--controls", controls, 0)
    if data is None and (shares or keep or drop):
        raise InputError("--shares, --keep and --drop measure bands on facts. Add --data.")
    path = choose_folder(out, f"spectrum-{Path(model).name}")
    facts = None if data is None else main_facts(as_facts(data), limit, seed)
    how, model = (
        Loading(device, trust_remote_code, "float32" if dtype == "auto" else dtype, None, device_map),
        located(os.fspath(model), revision),
    )
    weights, start = open_weights(model, base, names)
    layout, of = Layout(weights), "weights" if start is None else "change"
    usual = "all" if facts is None or start or names else "attention"
    chosen = layout.choose(matrices or usual, layers)
    used = sorted({layer for layer, _ in chosen})
    products = [(layer, name) for layer in used for name in PRODUCTS if not matrices and layout.has(layer, name)]
    settings = {
        "model": weights.name,
        "base": start.name if start else None,
        "matrices": ",".join(dict.fromkeys(n for _, n in chosen)),
        "layers": ",".join(map(str, used)),
        "per_head": per_head,
        "seed": seed,
        "whole": chosen == layout.choose("all", None),
    }

    probe, edits, place = None, [], "cpu"
    if facts:
        edits = _edits(keep, drop, shares or (() if keep or drop else SHARES[of]), used, controls)
        targets = editable(layout, chosen, per_head)
        lm = LanguageModel(*load_model(model, how, start.name if start else None, merged=True))
        editor = Editor(loaded(lm.model, weights.name, weights.family), start, targets, seed, weights)
        probe, place = EditsProbe(lm, facts, editor), str(lm.forward.device)
    with progress_bar("Decomposing", 1, progress) as bar:
        shared = probe.editor.singular_values if probe else None
        table = spectra(layout, weights, start, chosen + products, per_head, bar.reach, shared)

    with closing(Recorder(path)) as recorder, progress_bar("Sweeping", len(edits), progress and bool(edits)) as bar:
        recorder.open([probe] if probe else [], source="spectrum", made_by="spectrum", settings=settings, device=place)
        try:
            for n, edit in enumerate(edits if table["norm"].sum() else (), start=1):
                assert probe
                probe.score(edit)
                bar.reach(n)
                bar.status(f"edit {n}/{len(edits)}", log=n % 10 == 0)
        finally:  # what was scored before Ctrl-C is kept
            measured = probe.measure(Moment(0, True)) if probe else Measurement()
            recorder.add(0, replace(measured, tables={"spectra": table, **measured.tables}))
        recorder.add_event(0, FINISHED)
    return cast(SpectrumResult, draw_report(path, SPECTRUM_RUN))


def _edits(
    keep: Sequence[str], drop: Sequence[str], shares: Sequence[float], layers: list[int], draws: int
) -> list[Edit]:
    """The bands that were asked for and their controls; with `shares`, the sweep and the map too."""
    if not all(0 < share < 1 for share in shares):
        raise InputError(f"--shares is {','.join(map(str, shares))}. Give shares between 0 and 1.")
    asked = [Edit(Band(side, 0, share)) for side in ("top", "bottom") for share in sorted(shares)]
    for texts, dropped in ((keep, False), (drop, True)):
        asked += [Edit(Band.parse(text), dropped) for text in ([texts] if isinstance(texts, str) else texts)]
    edits = [Edit(Band("top", 0, 1), drop=True), *asked]
    for edit in asked:
        for control in CONTROLS:
            # Top and bottom keep equally many components, so they share that control.
            band = replace(edit.band, side="top") if control == "rank" and edit.band.side == "bottom" else edit.band
            edits += [replace(edit, band=band, control=control, draw=draw) for draw in range(draws)]
    for row in np.array_split(layers, min(len(layers), MAP_ROWS)) if shares else ():
        edits += [
            Edit(Band("range", n / MAP_BANDS, (n + 1) / MAP_BANDS), True, tuple(row.tolist())) for n in range(MAP_BANDS)
        ]
    return list(dict.fromkeys(edits))

"""`edit`: save a model with a band of its matrices kept, or search for the best such edit."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from stagewise._data.corpus import Corpus
from stagewise._data.selection import main_facts
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.hub import resolve_revision
from stagewise._models.loading import load_as_stored, load_model, save_model
from stagewise._models.types import Model
from stagewise._options.keywords import takes_fields_of
from stagewise._paths import PathLike
from stagewise._report.figures import Figures, share_figure
from stagewise._report.figures_chart import shares_chart
from stagewise._report.glance import Glance
from stagewise._runs.data import read_data_as_facts
from stagewise._spectra.options import EditOptions
from stagewise._spectra.search import LEAST_FACTS, Search, search_edits, search_sentences
from stagewise._spectra.weights.adapters import open_weights
from stagewise._spectra.weights.bands import Band
from stagewise._spectra.weights.editor import Edit, Editor, editable_matrices
from stagewise._spectra.weights.matrices import Layout, loaded_weights
from stagewise._spectra.weights.singular_values import read_float64

SEARCHED_BANDS = ("top:0.1", "top:0.5", "bottom:0.9")


@dataclass(frozen=True)
class Edited:
    """The result of `edit`. `out` and `band` are None where a search found no edit that is better than none."""

    out: Path | None
    band: str | None
    dropped: bool
    matrices: tuple[str, ...]
    layers: tuple[int, ...]
    search: Search | None
    summary: tuple[str, ...]

    def _repr_html_(self) -> str:
        """Return what Jupyter shows."""
        conclusion, *reasons = self.summary
        figures = Figures(before="with no edit")
        if self.search:
            after = self.search.after
            correct = share_figure("Facts completed", after.correct, after.items, "fact", self.search.before.correct)
            figures = figures._replace(items=[correct])
        return Glance(conclusion, reasons, figures, shares_chart(figures, "Facts that did not choose the edit")).html()


@takes_fields_of(EditOptions)
def edit(options: EditOptions) -> Edited:
    """Save a copy of the model in the new folder `out`, with one band kept or dropped in the chosen matrices.

    With a `base`, the band is one of the change from it. With facts to `search` on, each band is tried on
    each chosen matrix alone; half of the facts choose the best, and the other half report on it.
    """
    band_edits = _band_edits(options)
    out = _new_folder(options.out, inputs=[options.model, options.base])
    model = resolve_revision(os.fspath(options.model), options.revision)
    weights, base = open_weights(model, options.base, options.names)
    base_name = base.name if base else None
    layout = Layout(weights)
    matrices = layout.choose(options.matrices, options.layers)
    targets = editable_matrices(layout, matrices, options.per_head)
    if base and not any(read_float64(matrix, weights, base).any() for matrix in targets):
        raise InputError(f"These matrices equal those of {base.name}, so there is no change to edit. Check --matrices.")

    def editor_of(network: Model) -> Editor:
        return Editor(loaded_weights(network, weights.name, weights.family), base, targets)

    def search() -> tuple[Edit | None, Search]:
        facts = _facts_to_search_on(options)
        lm = LanguageModel(*load_model(model, options.loading, base_name, merged=True))
        candidates = [
            replace(band_edit, layers=(layer,), matrix=name) for layer, name in matrices for band_edit in band_edits
        ]
        return search_edits(editor_of(lm.model), lm, facts, candidates, options.seed, options.progress)

    best, outcome = (band_edits[0], None) if options.search is None else search()
    if best is None:
        summary = ("No edit did better than none, so nothing was saved.",)
        return Edited(out=None, band=None, dropped=False, matrices=(), layers=(), search=outcome, summary=summary)

    network, tokenizer = load_as_stored(model, options.trust_remote_code, base_name)
    editor_of(network).apply(best)
    save_model(network, tokenizer, out)
    return _result(out, best, matrices, outcome, is_of_change=base is not None)


def _band_edits(options: EditOptions) -> list[Edit]:
    """Return an edit for each band that was named. A search has bands of its own, if none was."""
    if options.search is None and len(options.keep) + len(options.drop) != 1:
        raise InputError("Give one band, as in --keep top:0.5 or --drop bottom:0.1, or facts to --search on.")
    kept = options.keep if options.keep or options.drop else SEARCHED_BANDS
    edits = [Edit(Band.parse(text), drop=False) for text in kept]
    edits += [Edit(Band.parse(text), drop=True) for text in options.drop]
    return edits


def _facts_to_search_on(options: EditOptions) -> Corpus:
    assert options.search is not None
    corpus = main_facts(read_data_as_facts(options.search, options), options.limit, options.seed)
    if len(corpus.facts) < LEAST_FACTS:
        raise InputError(f"A search needs at least four facts, and has {len(corpus.facts)}.")
    return corpus


def _new_folder(out: PathLike, inputs: list[PathLike | None]) -> Path:
    """Return the whole path of `out`, which must be new or empty, and lie in none of the inputs."""
    path = Path(out).resolve()
    input_folders = [Path(name).resolve() for name in inputs if name and Path(name).exists()]
    if any(path.is_relative_to(folder) for folder in input_folders):
        raise InputError(f"--out {out} is the input or lies in it, and an input is never changed. Give a new folder.")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"--out {out} is in use. Give a new or empty folder.")
    return path


def _result(
    out: Path, applied: Edit, matrices: list[tuple[int, str]], search: Search | None, is_of_change: bool
) -> Edited:
    """Describe the edit that was saved. One that names no matrix was applied to all of the chosen `matrices`."""
    names = (applied.matrix,) if applied.matrix else tuple(dict.fromkeys(name for _, name in matrices))
    layers = applied.layers or tuple(dict.fromkeys(layer for layer, _ in matrices))
    verb = "Dropped" if applied.drop else "Kept"
    subject = f"the change in {', '.join(names)}" if is_of_change else ", ".join(names)
    noun = "layers" if len(layers) > 1 else "layer"
    summary = [f"{verb} {applied.band} of {subject} in {noun} {', '.join(map(str, layers))}."]
    if search:
        summary += search_sentences(search)
    return Edited(out, str(applied.band), applied.drop, names, layers, search, tuple(summary))

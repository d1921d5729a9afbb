"""`edit`: save a model with a band of its matrices kept, or search for the best such edit."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stagewise._analysis.means import LOSS, Means, means_of
from stagewise._data.corpus import Corpus
from stagewise._data.formats.tables import Source
from stagewise._data.selection import main_facts, stratified
from stagewise._data.sources import as_facts
from stagewise._engine.forward import NotFinite
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.hub import located
from stagewise._models.loading import load_as_stored, load_model, save_model
from stagewise._models.options import DeviceMap, Loading
from stagewise._models.types import Model
from stagewise._paths import PathLike
from stagewise._phrasing import count, nats, percent
from stagewise._progress import progress_bar
from stagewise._record.corpus import items_table
from stagewise._scoring.encode import encode_corpus
from stagewise._scoring.scorer import Scorer
from stagewise._spectra.weights.adapters import open_weights
from stagewise._spectra.weights.bands import Band
from stagewise._spectra.weights.editor import Edit, Editor, editable
from stagewise._spectra.weights.matrices import Layout, loaded
from stagewise._spectra.weights.singular_values import read
from stagewise._stages.crossing import mean_interval

SEARCHED = ("top:0.1", "top:0.5", "bottom:0.9")


@dataclass(frozen=True)
class Search:
    """The best edit's effect on the facts that did not choose it. `gain` is the fall in loss, with its interval."""

    tried: int
    chosen_on: int
    before: Means
    after: Means
    gain: tuple[float, float, float]
    replicated: bool


@dataclass(frozen=True)
class Edited:
    """`out` and `band` are None where a search found no edit that is better than none."""

    out: Path | None
    band: str | None
    dropped: bool
    matrices: tuple[str, ...]
    layers: tuple[int, ...]
    search: Search | None
    summary: tuple[str, ...]


def edit(
    model: PathLike,
    *,
    out: PathLike,
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    matrices: str | Sequence[str] = "attention",
    layers: str | Iterable[int] | None = None,
    base: PathLike | None = None,
    per_head: bool = False,
    names: Mapping[str, str] | None = None,
    search: Source | Corpus | None = None,
    limit: int = 192,
    seed: int = 0,
    device: str = "auto",
    trust_remote_code: bool = False,
    dtype: str = "auto",
    device_map: DeviceMap | None = None,
    revision: str | None = None,
    progress: bool = False,
) -> Edited:
    """Save a copy of the model in the new folder `out`, with one band kept or dropped in the chosen matrices.

    With a `base`, the band is one of the change from it. With facts to `search` on, each band is tried on
    each chosen matrix alone; half of the facts choose the best, and the other half report on it.
    """
    keep, drop = ([bands] if isinstance(bands, str) else bands for bands in (keep, drop))
    if search is None and len(keep) + len(drop) != 1:
        raise InputError("Give one band, as in --keep top:0.5 or --drop bottom:0.1, or facts to --search on.")
    bands = [(Band.parse(text), False) for text in keep or (() if drop else SEARCHED)]
    bands += [(Band.parse(text), True) for text in drop]
    target = _new_folder(out, model, base)
    how, model = (
        Loading(device, trust_remote_code, "float32" if dtype == "auto" else dtype, None, device_map),
        located(os.fspath(model), revision),
    )
    weights, start = open_weights(model, base, names)
    layout = Layout(weights)
    chosen = layout.choose(matrices, layers)
    targets = editable(layout, chosen, per_head)
    if start and not any(read(matrix, weights, start).any() for matrix in targets):
        raise InputError(
            f"These matrices equal those of {start.name}, so there is no change to edit. Check --matrices."
        )

    def editor(network: Model) -> Editor:
        return Editor(loaded(network, weights.name, weights.family), start, targets)

    best: Edit | None = Edit(*bands[0])
    found = None
    if search is not None:
        facts = main_facts(as_facts(search), limit, seed)
        if len(facts.facts) < 4:
            raise InputError(f"A search needs at least four facts, and has {len(facts.facts)}.")
        lm = LanguageModel(*load_model(model, how, start.name if start else None, merged=True))
        tried = [Edit(band, dropped, (layer,), name) for layer, name in chosen for band, dropped in bands]
        best, found = _search(editor(lm.model), lm, facts, tried, seed, progress)
        del lm
    if best is None:
        return Edited(None, None, False, (), (), found, ("No edit did better than none, so nothing was saved.",))

    network, tokenizer = load_as_stored(model, trust_remote_code, start.name if start else None)
    editor(network).apply(best)
    save_model(network, tokenizer, target)
    names_used = (best.matrix,) if best.matrix else tuple(dict.fromkeys(name for _, name in chosen))
    layers_used = best.layers or tuple(dict.fromkeys(layer for layer, _ in chosen))
    done = (
        f"{'Dropped' if best.drop else 'Kept'} {best.band} of {'the change in ' if start else ''}"
        f"{', '.join(names_used)} in layer{'s' if len(layers_used) > 1 else ''} {', '.join(map(str, layers_used))}."
    )
    return Edited(target, str(best.band), best.drop, names_used, layers_used, found, (done, *_sentences(found)))


def _new_folder(out: PathLike, *inputs: PathLike | None) -> Path:
    path = Path(out).resolve()
    if any(name and Path(name).exists() and path.is_relative_to(Path(name).resolve()) for name in inputs):
        raise InputError(f"--out {out} is the input or lies in it, and an input is never changed. Give a new folder.")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"--out {out} is in use. Give a new or empty folder.")
    return path


def _search(
    editor: Editor, lm: LanguageModel, facts: Corpus, tried: list[Edit], seed: int, progress: bool
) -> tuple[Edit | None, Search]:
    encoded = encode_corpus(lm, facts)
    half = stratified(facts.facts, len(encoded) // 2, np.random.default_rng([seed, 4]))
    other = sorted(set(range(len(encoded))) - set(half))
    choosing, reporting = (Scorer(lm, {i: encoded[i] for i in items}, control=False) for items in (half, other))
    best, least = None, choosing().select(LOSS.mean()).item()
    with progress_bar("Searching", len(tried), progress) as bar:
        for n, candidate in enumerate(tried, start=1):
            try:
                with editor.trying(candidate):
                    loss = choosing().select(LOSS.mean()).item()
            except NotFinite:
                continue
            if loss < least - 1e-4:
                best, least = candidate, loss
            bar.reach(n)
            bar.status(f"edit {n}/{len(tried)}  least loss {nats(least)}", log=n % 10 == 0)
    before = after = reporting()
    if best:
        with editor.trying(best):
            after = reporting()
    gain = mean_interval((before.select(LOSS) - after.select(LOSS)).to_numpy()[:, 0])
    first, last = (means_of(items_table(facts.facts).join(table, on="item")) for table in (before, after))
    return best, Search(len(tried), len(half), first, last, gain, gain[1] > 0)


def _sentences(search: Search | None) -> list[str]:
    if search is None:
        return []
    before, after, (gain, low, high) = search.before, search.after, search.gain
    return [
        f"It was the best of {count(search.tried, 'edit')} on {count(search.chosen_on, 'fact')}.",
        f"On the other {after.items:,}, the loss went from {nats(before.loss)} to {nats(after.loss)}, a gain of "
        f"{nats(gain)} (95% interval: {nats(low)} to {nats(high)}), and correct answers from "
        f"{percent(before.correct)} to {percent(after.correct)}.",
        "The gain held." if search.replicated else "The gain did not hold there, so do not rely on this edit.",
    ]

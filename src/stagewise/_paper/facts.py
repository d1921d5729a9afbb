"""CounterFact and HotpotQA: tune GPT-2, cut its attention weights' spectra, and count the correct answers."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import polars as pl

from stagewise._api.report import report
from stagewise._data.facts import Corpus
from stagewise._data.read import Source, as_facts
from stagewise._errors import InputError
from stagewise._models.hub import read_config
from stagewise._models.loading import load_tokenizer, loading
from stagewise._models.weights.bands import Band
from stagewise._models.weights.editor import Edit, Editor, editable
from stagewise._models.weights.families import family_of
from stagewise._models.weights.matrices import Layout, Loaded
from stagewise._paper.presets import FactsPreset
from stagewise._paper.rows import counterfact_rows, hotpot_rows, padded_rows
from stagewise._probes.facts import Prober, watch
from stagewise._record.folder import DIVERGED, UNFINISHED, RunFolder
from stagewise._report.reproduction import FROM_PAD
from stagewise._scoring.scorer import Scorer
from stagewise._training.settings import Settings
from stagewise._training.tuning import Machinery, Purpose, tune

LAYERS = range(1, 7)
BANDS = [*(Band("top", 0, n / 10) for n in range(1, 11)), Band("bottom", 0, 0.5), Band("bottom", 0, 0.9)]


def reproduce_facts(
    folder: RunFolder,
    experiment: str,
    sources: Sequence[Source | Corpus],
    preset: FactsPreset,
    settings: Settings,
    full: bool,
    how: Machinery,
) -> None:
    family_of(read_config(settings.model), None)
    with loading(settings.model):
        if (tokenizer := load_tokenizer(settings.model)) is None:
            raise InputError(f"{settings.model} has no tokenizer. Save one there with tokenizer.save_pretrained().")
    parts, limit = [as_facts(source) for source in sources], settings.limit or preset.limit
    if experiment == "counterfact":
        rows = counterfact_rows(parts[0], limit, settings.seed)
    else:
        rows = hotpot_rows(parts, tokenizer, limit, settings.seed)
    steps = settings.steps or -(-preset.epochs * len(rows.facts) // settings.batch_size)
    settings = replace(
        settings,
        steps=steps,
        lr=preset.lr if settings.lr is None else settings.lr,
        limit=limit,
        probe_facts=preset.probe_facts,
        probes_per_doubling=2,
        spectra="none",
        epoch_decay=preset.epoch_decay,
    )
    about = {"experiment": {"name": experiment, "full": full}}
    cuts = dict.fromkeys((-(-steps * preset.early // preset.epochs), steps), partial(_cut, everything=full))
    _tune_once(folder, rows, settings, how, Purpose("reproduce", about, cuts, whole=full))
    if preset.padded and folder.status() != DIVERGED:
        padded = RunFolder(folder.path / FROM_PAD)
        shorter = replace(settings, steps=-(-steps * preset.padded // preset.epochs))
        _tune_once(
            padded, padded_rows(rows, tokenizer, settings.batch_size), shorter, how, Purpose("reproduce", whole=full)
        )
        report(padded.path)


def _tune_once(folder: RunFolder, rows: Corpus, settings: Settings, how: Machinery, purpose: Purpose) -> None:
    watched = watch(rows, None, settings.probe_facts, None, settings.seed)
    folder.check_same(how.resume, purpose.made_by, asdict(settings), watched.digest)
    if folder.status() == UNFINISHED:
        tune(folder, settings, watched, how, purpose)


def _cut(prober: Prober, everything: bool) -> dict[str, pl.DataFrame]:
    """The rows' results with each band of the fused QKV and the output projection kept."""
    model = prober.forward.model
    weights = Loaded(model, "the model", family_of(model.config.to_dict(), None))
    layout = Layout(weights)
    layers = [layer for layer in layout.layers if layer in LAYERS] or layout.layers
    editor = Editor(weights, None, editable(layout, layout.choose("qkv,o", layers), False))
    items = list(prober.encoded) if everything else prober.sample
    scorer = Scorer(prober.forward, prober.vocabulary, prober.encoded, items, control=False)
    parts = []
    for band in BANDS:
        with editor.trying(Edit(band)):
            parts.append(scorer().drop("swapped_loss").with_columns(side=pl.lit(band.side), share=band.end))
    return {"kept": pl.concat(parts)}

"""CounterFact and HotpotQA: tune GPT-2, cut its attention weights' spectra, and count the correct answers."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from stagewise._data.corpus import Corpus
from stagewise._data.formats.tables import Source
from stagewise._data.sources import as_facts
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.failures import explain_load_errors
from stagewise._models.hub import read_config
from stagewise._models.loading import load_tokenizer
from stagewise._models.types import Tokenizer
from stagewise._paper.facts.analysis import FROM_PAD
from stagewise._paper.facts.rows import counterfact_rows, hotpot_rows, padded_rows
from stagewise._paper.presets import FactsPreset
from stagewise._probes.facts import encode_items
from stagewise._probes.interface import Measurement, Moment, Probe
from stagewise._probes.plan import Plan, plan_probes
from stagewise._record.folder import DIVERGED
from stagewise._record.opening import is_done, open_run
from stagewise._runs.reporting import MODEL_RUN, draw_report
from stagewise._scoring.scorer import Scorer
from stagewise._spectra.weights.bands import Band
from stagewise._spectra.weights.editor import Edit, Editor, editable_matrices
from stagewise._spectra.weights.families import family_of
from stagewise._spectra.weights.matrices import Layout, loaded_weights
from stagewise._training.loop import LoopOptions, seeded, train
from stagewise._training.settings import Settings
from stagewise._training.tuning import fine_tuning_job

# The blocks whose spectra are cut, and the bands of their singular values that are kept in turn.
CUT_LAYERS = range(1, 7)
BANDS = [
    *(Band("top", 0, tenths / 10) for tenths in range(1, 11)),
    Band("bottom", 0, 0.5),
    Band("bottom", 0, 0.9),
]


def reproduce_facts(
    path: Path,
    experiment: str,
    sources: Sequence[Source | Corpus],
    preset: FactsPreset,
    settings: Settings,
    full: bool,
    options: LoopOptions,
) -> None:
    """Run `"counterfact"` or `"hotpotqa"` into the folder at `path`, and then any run that reads a pad.

    The preset fills in what the settings leave open. A `full` run also scores every fact, and saves its model.
    """
    tokenizer = _check_model(settings.model)
    parts = [as_facts(source) for source in sources]
    limit = settings.limit or preset.limit
    if experiment == "counterfact":
        rows = counterfact_rows(parts[0], limit, settings.seed)
    else:
        rows = hotpot_rows(parts, tokenizer, limit, settings.seed)

    steps = settings.steps or math.ceil(preset.epochs * len(rows.facts) / settings.batch_size)
    settings = settings.changed(
        steps=steps,
        lr=preset.lr if settings.lr is None else settings.lr,
        limit=limit,
        probe_facts=preset.probe_facts,
        probes_per_doubling=preset.probes_per_doubling,
        spectra="none",
        epoch_decay=preset.epoch_decay,
    )
    early_step = math.ceil(steps * preset.early / preset.epochs)
    about = {"name": experiment, "full": full}
    _tune(path, rows, settings, options, full=full, cut_steps={early_step, steps}, experiment=about)

    if preset.padded and open_run(path).status() != DIVERGED:
        pad_steps = math.ceil(steps * preset.padded / preset.epochs)
        pad_settings = settings.changed(steps=pad_steps, probes_per_doubling=1)
        pad_rows = padded_rows(rows, tokenizer, settings.batch_size)
        _tune(path / FROM_PAD, pad_rows, pad_settings, options, full=full, cut_steps=(), experiment=None)
        draw_report(path / FROM_PAD, MODEL_RUN)


def _check_model(name: str) -> Tokenizer:
    """Refuse a model whose weights cannot be cut or that has no tokenizer, and return its tokenizer."""
    family_of(read_config(name), None)
    with explain_load_errors(name):
        tokenizer = load_tokenizer(name)
        if tokenizer is None:
            raise InputError(f"{name} has no tokenizer. Save one there with tokenizer.save_pretrained().")
    return tokenizer


def _tune(
    path: Path,
    rows: Corpus,
    settings: Settings,
    options: LoopOptions,
    *,
    full: bool,
    cut_steps: Collection[int],
    experiment: dict[str, Any] | None,
) -> None:
    """Tune the model on the rows, and cut its spectra at `cut_steps`, unless `path` holds this run, finished.

    `experiment` is recorded in the folder. Without it, the folder is that of an ordinary run on facts.
    """
    plan = plan_probes(rows, None, settings.probe_facts, None, settings.seed, evenly=True)
    plan = replace(plan, every_fact=full)
    if is_done(path, "reproduce", dict(settings), plan.digest):
        return
    with seeded(settings.seed):
        job = fine_tuning_job(settings, plan, options, partial(KeptProbe, plan, cut_steps))
        schedule = sorted({*job.schedule, *cut_steps})
        about = job.about | {"made_by": "reproduce", "experiment": experiment}
        job = replace(job, schedule=schedule, per_doubling=None, about=about)
        train(path, job, options.changed(save_model=full))


class KeptProbe(Probe):
    """A probe that scores the rows at some steps, with each band of the fused QKV and the output projection kept."""

    def __init__(self, plan: Plan, steps: Collection[int], lm: LanguageModel) -> None:
        self.plan = plan
        self.steps = steps
        self.lm = lm

    def measure(self, at: Moment) -> Measurement:
        """Return the table `kept`, with each row's results for each band, if this is one of the steps."""
        if at.step not in self.steps or not self.plan.corpus:
            return Measurement()
        editor = self._attention_editor()
        scorer = Scorer(self.lm, encode_items(self.lm, self.plan.corpus, self.plan), control=False)
        tables = []
        for band in BANDS:
            with editor.trying(Edit(band)):
                scores = scorer().drop("swapped_loss")
            tables.append(scores.with_columns(side=pl.lit(band.side), share=band.end))
        return Measurement(tables={"kept": pl.concat(tables)})

    def _attention_editor(self) -> Editor:
        """Return an editor of attention in the `CUT_LAYERS`, or in all layers if the model has none of those."""
        weights = loaded_weights(self.lm.model)
        layout = Layout(weights)
        layers = [layer for layer in layout.layers if layer in CUT_LAYERS]
        matrices = layout.choose("qkv,o", layers or layout.layers)
        return Editor(weights, None, editable_matrices(layout, matrices, per_head=False))

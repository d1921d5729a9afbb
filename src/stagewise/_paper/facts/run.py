"""CounterFact and HotpotQA: tune GPT-2, cut its attention weights' spectra, and count the correct answers."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from stagewise._data.corpus import Corpus
from stagewise._data.formats.tables import Source
from stagewise._data.sources import as_facts
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.failures import loading
from stagewise._models.hub import read_config
from stagewise._models.loading import load_tokenizer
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
from stagewise._spectra.weights.editor import Edit, Editor, editable
from stagewise._spectra.weights.families import family_of
from stagewise._spectra.weights.matrices import Layout, loaded
from stagewise._training.loop import RunOptions, seeded, train
from stagewise._training.settings import Settings
from stagewise._training.tuning import fine_tuning

LAYERS = range(1, 7)
BANDS = [*(Band("top", 0, n / 10) for n in range(1, 11)), Band("bottom", 0, 0.5), Band("bottom", 0, 0.9)]


def reproduce_facts(
    path: Path,
    experiment: str,
    sources: Sequence[Source | Corpus],
    preset: FactsPreset,
    settings: Settings,
    full: bool,
    options: RunOptions,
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
        probes_per_doubling=preset.probes_per_doubling,
        spectra="none",
        epoch_decay=preset.epoch_decay,
    )

    def tune(path: Path, rows: Corpus, settings: Settings, cuts: Collection[int], about: dict[str, Any] | None) -> None:
        plan = plan_probes(rows, None, settings.probe_facts, None, settings.seed, evenly=True)
        plan = replace(plan, every_fact=full)
        if not is_done(path, "reproduce", asdict(settings), plan.digest):
            with seeded(settings.seed):
                job = fine_tuning(settings, plan, options, partial(KeptProbe, plan, cuts))
                more = {"made_by": "reproduce", "experiment": about}
                job = replace(job, schedule=sorted({*job.schedule, *cuts}), per_doubling=None, about=job.about | more)
                train(path, job, replace(options, save_model=full))

    tune(path, rows, settings, {-(-steps * preset.early // preset.epochs), steps}, {"name": experiment, "full": full})
    if preset.padded and open_run(path).status() != DIVERGED:
        shorter = replace(settings, steps=math.ceil(steps * preset.padded / preset.epochs), probes_per_doubling=1)
        tune(path / FROM_PAD, padded_rows(rows, tokenizer, settings.batch_size), shorter, (), None)
        draw_report(path / FROM_PAD, MODEL_RUN)


class KeptProbe(Probe):
    """At some steps, the rows' results with each band of the fused QKV and the output projection kept."""

    def __init__(self, plan: Plan, steps: Collection[int], lm: LanguageModel) -> None:
        self.plan, self.steps, self.lm = plan, steps, lm

    def measure(self, at: Moment) -> Measurement:
        if at.step not in self.steps or not self.plan.corpus:
            return Measurement()
        layout = Layout(weights := loaded(self.lm.model))
        layers = [layer for layer in layout.layers if layer in LAYERS] or layout.layers
        editor = Editor(weights, None, editable(layout, layout.choose("qkv,o", layers), False))
        scorer, parts = Scorer(self.lm, encode_items(self.lm, self.plan.corpus, self.plan), control=False), []
        for band in BANDS:
            with editor.trying(Edit(band)):
                parts.append(scorer().drop("swapped_loss").with_columns(side=pl.lit(band.side), share=band.end))
        return Measurement(tables={"kept": pl.concat(parts)})

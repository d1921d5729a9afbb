"""Models that were made one from another, and how each is loaded and asked."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stagewise._analysis.comparison import changes_between
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.served import ServedAnalysis
from stagewise._data.corpus import Corpus
from stagewise._data.costs.outside import read_outside
from stagewise._data.options import DataOption
from stagewise._data.sources import Data
from stagewise._errors import InputError
from stagewise._export.analysis import Step
from stagewise._export.diagnosis import ComparedModel, TuningChange, diagnose_step, served_causes
from stagewise._export.options import ChainCommand, ChainOptions
from stagewise._grading.grader import grader_for
from stagewise._models.checkpoints import Checkpoint, checkpoint_at, final_model, find_checkpoints
from stagewise._models.endpoint import KEY, Endpoint
from stagewise._models.gguf import header
from stagewise._models.hub import adapter_base, is_gguf, resolve_revision
from stagewise._models.options import Loading
from stagewise._models.ranks import Ranks, join_process_group
from stagewise._options.config import Config
from stagewise._paths import is_address
from stagewise._record.replies import questions_in_table
from stagewise._runs.data import FILE_OPTIONS
from stagewise._runs.options import ScanOptions
from stagewise._runs.scan import scan_checkpoints
from stagewise._runs.served import ServedProbe, record_served
from stagewise._runs.tokenizers import find_tokenizer

AskedRun = FactsAnalysis | ServedAnalysis


class Chain:
    """Models in the order in which they were made. Every name is checked at once, before any model is loaded."""

    def __init__(self, names: Sequence[str], options: ChainOptions) -> None:
        self.names = list(names)
        self.options = options
        addresses = [name for name in names if is_address(name)]
        servers = {address.split("/")[2] for address in addresses}
        if os.environ.get(KEY) and len(servers) > 1:
            raise InputError(f"{KEY} would be sent to several servers. Unset it, or compare one server at a time.")
        self.served = {address: Endpoint(address) for address in addresses}

        checkpoints = _checkpoints_by_name([name for name in names if name not in self.served], options.revision)
        has_adapters = any(series[-1].is_adapter for series in checkpoints.values())
        self.local = {name: self._side(name, series, has_adapters) for name, series in checkpoints.items()}
        self._tunings: dict[str, TuningChange] = {}

    def _side(self, name: str, series: list[Checkpoint], chain_has_adapters: bool) -> ComparedModel:
        """Return how a model on this machine or on the hub is loaded. It is the last of its `series`."""
        checkpoint = series[-1]
        base = None
        if checkpoint.is_adapter:
            base = adapter_base(resolve_revision(checkpoint.name, checkpoint.revision), self.options.base)
            series = [checkpoint_at(base, 0), *series]
        # Beside an adapter, --quantize is for its base alone, as in QLoRA.
        is_quantized = checkpoint.is_adapter or not (chain_has_adapters or is_gguf(name))
        loading = self.options.part(Loading, quantize=self.options.quantize if is_quantized else None, revision=None)
        tokenizer = find_tokenizer(series, None, loading.trust_remote_code, "Save the model's tokenizer there.")
        return ComparedModel(checkpoint, loading, tokenizer, base)

    def record(self, data: Data, source: DataOption) -> dict[str, Path]:
        """Ask each model for the `data`, which was read from `source`, and return its run folder."""
        ranks, _ = join_process_group(self.options.device)
        folders = {}
        for name in self.names:
            if name in self.served:
                folders[name] = self._record_served(name, data, source, ranks)
            else:
                folders[name] = self._record_local(name, data, source)
        return folders

    def _record_served(self, name: str, data: Data, source: DataOption, ranks: Ranks) -> Path:
        probe = ServedProbe(self.served[name], data, self.options.judge, read_outside(self.options.outside))
        return ranks.first(partial(record_served, probe, self._config(name, source), self.options.progress))

    def _record_local(self, name: str, data: Data, source: DataOption) -> Path:
        side = self.local[name]
        choices = {"base": side.base, "quantize": side.loading.quantize, "revision": side.checkpoint.revision}
        options = self.options.part(ScanOptions, checkpoints=[final_model(name)], data=data, out=None, **choices)
        return scan_checkpoints(options, data, self._config(name, source, **choices)).folder

    def _config(self, name: str, source: DataOption, **choices: Any) -> Config:
        """Return the config with which `report` makes this one model's run folder again."""
        options = self.options.part(ChainCommand, runs=[name], data=source, out=None, charts=None, **choices)
        return Config.of("report", options, FILE_OPTIONS)

    def step(self, data: Corpus, before: str, after: str, runs: dict[str, AskedRun]) -> Step:
        """Return the facts that were lost and gained from one model to the next, with the causes of the losses."""
        changes = changes_between(runs[before], runs[after])
        step = Step(before, after, changes.asked, changes.lost, changes.gained, ())
        if after in self.served:
            replies = runs[after].replies
            assert replies is not None
            counted = replies.drop_nulls("prompt_tokens")
            prompt_lengths = list(zip(questions_in_table(counted), counted["prompt_tokens"], strict=True))
            return served_causes(step, data, self.local.get(before), prompt_lengths)
        if before in self.served:
            return served_causes(step, data, None, [])
        tuning = self._tuning_up_to(before)
        grader = grader_for(self.options.judge)
        return diagnose_step(step, data, changes.lost_questions, self.local[before], self.local[after], tuning, grader)

    def _tuning_up_to(self, last: str) -> TuningChange | None:
        """Return the latest tuned model up to this one, unquantised and with its base, if that base is known."""
        name = self._latest_tuned(last)
        if name is None:
            return None
        if name not in self._tunings:
            tuned = self.local[name]
            if tuned.loading.quantize:
                tuned = replace(tuned, loading=tuned.loading.changed(quantize=None))
            base_name = os.fspath(tuned.base or self.options.base or "")
            self._tunings[name] = TuningChange(
                ComparedModel(checkpoint_at(base_name, 0), tuned.loading, tuned.tokenizer), tuned
            )
        return self._tunings[name]

    def _latest_tuned(self, last: str) -> str | None:
        """Return the last adapter up to this model, or else with --base the last model that is not quantised."""
        so_far = [name for name in self.names[: self.names.index(last) + 1] if name in self.local]
        adapters = [name for name in so_far if self.local[name].base]
        if adapters:
            return adapters[-1]
        if not self.options.base:
            return None
        unquantized = [name for name in so_far if not (is_gguf(name) and header(name).quantized)]
        return unquantized[-1] if unquantized else None


def _checkpoints_by_name(names: list[str], revision: str | None) -> dict[str, list[Checkpoint]]:
    """Return the checkpoints that each name stands for. The `revision` is for those on the hub."""
    for name in filter(is_gguf, names):
        header(name)  # It refuses a damaged file.
    on_hub = [name for name in names if not Path(name).exists()]
    if revision and not on_hub:
        raise InputError("--revision is for models on the hub, and none of these is. Drop it.")
    checkpoints = {}
    for name in names:
        checkpoints[name], _ = find_checkpoints([final_model(name)], revision if name in on_hub else None)
    return checkpoints

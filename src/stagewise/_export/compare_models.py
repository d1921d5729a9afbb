"""`compare_models`: ask a chain of models for the same facts, and find the step that lost each one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from stagewise._analysis.comparison import changes_between
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.served import ServedAnalysis
from stagewise._data.corpus import Corpus
from stagewise._data.costs.outside import read_outside
from stagewise._data.formats.tables import Source
from stagewise._data.sources import Data, as_data
from stagewise._errors import InputError
from stagewise._export.analysis import Step
from stagewise._export.diagnosis import Side, Tuning, diagnosed, served_causes
from stagewise._export.page import with_steps
from stagewise._grading.grader import grader_for
from stagewise._models.checkpoints import final_model, find_checkpoints, one
from stagewise._models.endpoint import KEY, Endpoint
from stagewise._models.gguf import header
from stagewise._models.hub import adapter_base, is_gguf, located
from stagewise._models.options import DeviceMap, Loading
from stagewise._models.ranks import launched
from stagewise._paths import PathLike, is_address
from stagewise._progress import progress_bar
from stagewise._record.opening import open_run
from stagewise._record.replies import questions_in
from stagewise._runs.comparing import COMPARISON, Comparison, draw_comparison
from stagewise._runs.regrading import with_one_judge
from stagewise._runs.reporting import MODEL_RUN, check_outputs, read_report
from stagewise._runs.scan import find_tokenizer, scan
from stagewise._runs.served import ServedProbe, record_served


def compare_models(
    models: Sequence[PathLike],
    data: Source | Data,
    *,
    base: PathLike | None = None,
    own_text: PathLike | None = None,
    judge: PathLike | None = None,
    outside: PathLike | None = None,
    out: PathLike | None = None,
    charts: PathLike | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    dtype: str = "auto",
    quantize: str | None = None,
    device_map: DeviceMap | None = None,
    revision: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Compare models in the order in which they were made, and say in `steps` why each lost facts.

    A model is a hub name, a folder, an adapter, a GGUF file or a server's address. `base` is the model before tuning,
    which an adapter names itself. If there are adapters, `quantize` is for their base alone, as in QLoRA.
    """
    names = [os.fspath(models)] if isinstance(models, str | os.PathLike) else [os.fspath(name) for name in models]
    if len(set(names)) < max(len(names), 2):
        raise InputError("A comparison needs two or more different models.")
    check_outputs(out or COMPARISON, charts)
    chain = Chain(names, base, Loading(device, trust_remote_code, dtype, quantize, device_map, revision), judge)
    folders = chain.record(read := as_data(data), own_text, outside, progress)

    def finish() -> Comparison:
        graded_folders = with_one_judge([open_run(path) for path in folders.values()], None)
        reports = {name: read_report(folder, MODEL_RUN) for name, folder in zip(folders, graded_folders, strict=True)}
        runs = {name: report.analysis for name, report in reports.items()}
        steps = []
        asked = {name: run for name, run in runs.items() if isinstance(run, FactsAnalysis | ServedAnalysis)}
        with progress_bar("Finding causes", len(names) - 1, progress) as bar:
            for before, after in pairwise(asked) if isinstance(read, Corpus) else ():
                steps.append(chain.step(read, before, after, asked))  # type: ignore[arg-type]
                bar.reach(len(steps))
        last_page = list(reports.values())[-1].page
        comparison = draw_comparison(reports, out, charts, lambda page: with_steps(page, steps, last_page))
        return replace(comparison, steps=tuple(steps))

    return launched(device)[0].first(finish)


@dataclass
class Chain:
    """Every name is checked as this is made, before any model is loaded."""

    names: list[str]
    base: PathLike | None
    how: Loading
    judge: PathLike | None

    def __post_init__(self) -> None:
        if os.environ.get(KEY) and len({name.split("/")[2] for name in self.names if is_address(name)}) > 1:
            raise InputError(f"{KEY} would be sent to several servers. Unset it, or compare one server at a time.")
        self.served = {name: Endpoint(name) for name in self.names if is_address(name)}
        local = [name for name in self.names if name not in self.served]
        for name in filter(is_gguf, local):
            header(name)
        on_hub = [name for name in local if not Path(name).exists()]
        if self.how.revision and not on_hub:
            raise InputError("--revision is for models on the hub, and none of these is. Drop it.")
        revisions = dict.fromkeys(on_hub, self.how.revision)
        found = {name: find_checkpoints([final_model(name)], revisions.get(name))[0] for name in local}
        adapters = [name for name in local if found[name][-1].is_adapter]
        self.sides: dict[str, Side] = {}
        for name, own in found.items():
            place = own[-1]
            start = adapter_base(located(place.name, place.revision), self.base) if name in adapters else None
            quantize = self.how.quantize if name in adapters or not (adapters or is_gguf(name)) else None
            how = replace(self.how, quantize=quantize, revision=None)
            places = [*([one(start, 0)] if start else []), *own]
            tokenizer = find_tokenizer(places, None, how.trust_remote_code, "Save the model's tokenizer there.")
            self.sides[name] = Side(place, how, tokenizer, start)
        self._tunings: dict[str, Tuning] = {}

    def _tuning(self, upto: str) -> Tuning | None:
        """The last adapter up to this model, or else the last model that is not quantised, and its base."""
        earlier = [name for name in self.names[: self.names.index(upto) + 1] if name in self.sides]
        exact = [name for name in earlier if not (is_gguf(name) and header(name).quantized)] if self.base else []
        if not (names := [name for name in earlier if self.sides[name].base] or exact):
            return None
        if (name := names[-1]) not in self._tunings:
            side = self.sides[name]
            tuned = replace(side, how=replace(side.how, quantize=None)) if side.how.quantize else side
            base = Side(one(os.fspath(side.base or self.base or ""), 0), tuned.how, side.tokenizer)
            self._tunings[name] = Tuning(base, tuned)
        return self._tunings[name]

    def record(
        self, data: Data, own_text: PathLike | None, outside: PathLike | None, progress: bool
    ) -> dict[str, Path]:
        """A run folder for each model."""
        ranks, folders = launched(self.how.device)[0], {}
        for name in self.names:
            if name in self.served:
                probe = ServedProbe(self.served[name], data, self.judge, read_outside(outside))
                folders[name] = ranks.first(partial(record_served, probe, progress))
            else:
                side = self.sides[name]
                how = replace(side.how, revision=side.checkpoint.revision)
                run = scan(
                    [final_model(name)],
                    data,
                    base=side.base,
                    own_text=own_text,
                    judge=self.judge,
                    outside=outside,
                    **vars(how),
                    progress=progress,
                )
                folders[name] = run.folder
        return folders

    def step(self, data: Corpus, before: str, after: str, runs: dict[str, FactsAnalysis | ServedAnalysis]) -> Step:
        found = changes_between(runs[before], runs[after])
        step = Step(before, after, found.asked, found.lost, found.gained, ())
        if after in self.served:
            replies = runs[after].replies
            assert replies is not None
            replies = replies.drop_nulls("prompt_tokens")
            counted = list(zip(questions_in(replies), replies["prompt_tokens"], strict=True))
            return served_causes(step, data, self.sides.get(before), counted)
        if before in self.served:
            return served_causes(step, data, None, [])
        sides = self.sides[before], self.sides[after]
        return diagnosed(step, data, found.lost_questions, *sides, self._tuning(before), grader_for(self.judge))

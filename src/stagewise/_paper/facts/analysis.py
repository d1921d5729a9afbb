"""What a reproduction adds to a run on facts: cut spectra beside the authors' counts, and the run that reads a pad."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from stagewise._analysis.facts import FactsAnalysis, FactsResult, analyse_facts
from stagewise._analysis.means import CORRECT, WELL_FORMED
from stagewise._record.folder import RunFolder
from stagewise._record.opening import is_run, open_run
from stagewise._stages.finder import Stages

FROM_PAD = "from-pad"  # the subfolder of the run that reads a pad
# The authors' counts of correct answers by epoch, with the largest 10%, 20% and so on of the singular values kept.
PUBLISHED: dict[str, dict[int, tuple[int, ...]]] = {
    "counterfact": {
        5: (16268, 18866, 19688, 25828, 31815, 33973, 35275, 35841, 36195, 36508),
        100: (27768, 28469, 42290, 54601, 62503, 64130, 64801, 65077, 65151, 65373),
    },
    "hotpotqa": {
        8: (3406, 3941, 3984, 4971, 5459, 5832, 5969, 6066, 6133, 6158),
        40: (3903, 4232, 4267, 5161, 6132, 6669, 7244, 7571, 7751, 7834),
    },
}


@dataclass(frozen=True)
class Kept:
    """The answers at a step, with only a share of the singular values kept.

    Attributes:
        step: The step at which the spectra were cut.
        side: `top` if the largest values were kept, and `bottom` if the smallest.
        share: The share of the values that was kept.
        items: The number of rows that were scored.
        well_formed: The share of their answers that are well-formed.
        correct: The share that are correct.
    """

    step: int
    side: str
    share: float
    items: int
    well_formed: float | None
    correct: float


@dataclass(frozen=True)
class ReproductionResult(FactsResult):
    """What an experiment on facts found.

    Attributes:
        kept: The answers with each band of the singular values kept.
        from_pad: The stages of the run that reads a pad, if there is one.
    """

    kept: tuple[Kept, ...]
    from_pad: Stages | None


class Journey(NamedTuple):
    """A prompt that went from a malformed answer to a fluent, wrong one, and on to the right one."""

    prompt: str
    answers: list[tuple[int, str]]  # the step and the answer, for each of the three


@dataclass(frozen=True)
class ReproductionAnalysis(FactsAnalysis):
    """All that the report of an experiment on facts shows.

    Attributes:
        rows: The number of rows that were trained.
        epochs: How often the run went through them.
        ours: By step, each share of the largest singular values, with its correct answers over the uncut count.
        authors: The same from the authors' counts, by epoch.
        pad: The analysis of the run that reads a pad, if there is one.
        journeys: The probed rows that went from malformed, to wrong, to right.
        malformed_at_first: The number of probed rows whose first answer was malformed.
    """

    result: ReproductionResult
    rows: int
    epochs: float
    ours: dict[int, dict[float, float]]
    authors: dict[int, dict[float, float]]
    pad: FactsAnalysis | None
    journeys: list[Journey]
    malformed_at_first: int


def analyse_reproduction(folder: RunFolder) -> ReproductionAnalysis:
    """Return the analysis of a run on facts, with what an experiment adds to it."""
    assert folder.manifest.experiment is not None
    analysis = analyse_facts(folder)
    steps = analysis.history.steps
    kept = _read_kept(folder)
    pad = _analyse_pad_run(folder)
    answers = _probed_answers(folder, steps)
    row_count = len(folder.items())
    epochs_per_step = min(folder.manifest.settings["batch_size"] / row_count, 1)

    result = ReproductionResult(**vars(analysis.result), kept=tuple(kept), from_pad=pad.stages if pad else None)
    return ReproductionAnalysis(
        **vars(replace(analysis, result=result)),
        rows=row_count,
        epochs=steps[-1] * epochs_per_step,
        ours=_our_curves(kept),
        authors=_authors_curves(folder.manifest.experiment["name"]),
        pad=pad,
        journeys=_journeys(answers),
        malformed_at_first=len(answers.filter(step=steps[0], outcome="malformed")),
    )


def _read_kept(folder: RunFolder) -> list[Kept]:
    """Return the means over rows for each cut that has been made."""
    table = folder.table("kept")
    if table is None:
        return []
    cuts = table.group_by("step", "side", "share", maintain_order=True)
    means = cuts.agg(items=pl.len(), well_formed=WELL_FORMED.mean(), correct=CORRECT.mean())
    return [Kept(**row) for row in means.rows(named=True)]


def _analyse_pad_run(folder: RunFolder) -> FactsAnalysis | None:
    """Return the analysis of the run that reads a pad, if that has been probed."""
    path = folder.path / FROM_PAD
    if not is_run(path):
        return None
    pad_folder = open_run(path)
    return analyse_facts(pad_folder) if pad_folder.probes() else None


def _probed_answers(folder: RunFolder, steps: Sequence[int]) -> pl.DataFrame:
    """Return what each sampled row said at each step, with its outcome and its prompt."""
    prompts = folder.items().filter("sampled").select("item", "prompt")
    answers = pl.concat(folder.results(step).select("step", "item", "outcome", "said") for step in steps)
    return answers.join(prompts, on="item")


def _our_curves(kept: Sequence[Kept]) -> dict[int, dict[float, float]]:
    curves = {}
    for step in dict.fromkeys(cut.step for cut in kept):
        correct_by_share = {cut.share: cut.correct for cut in kept if cut.step == step and cut.side == "top"}
        curves[step] = _over_uncut(correct_by_share)
    return curves


def _authors_curves(experiment: str) -> dict[int, dict[float, float]]:
    curves = {}
    for epoch, counts in PUBLISHED[experiment].items():
        correct_by_share = {tenths / 10: correct for tenths, correct in enumerate(counts, start=1)}
        curves[epoch] = _over_uncut(correct_by_share)
    return curves


def _over_uncut(correct_by_share: Mapping[float, float]) -> dict[float, float]:
    """Return each share's correct answers over those with all values kept, or nothing if there are none then."""
    uncut = correct_by_share.get(1)
    if not uncut:
        return {}
    return {share: correct / uncut for share, correct in correct_by_share.items()}


def _journeys(answers: pl.DataFrame) -> list[Journey]:
    """Return every journey, in the data's order.

    The wrong answer comes before any right one, and the right one lasts.
    """
    journeys = []
    for of_item in answers.sort("item", "step").partition_by("item"):
        outcomes = of_item["outcome"].to_list()
        if outcomes[0] != "malformed" or outcomes[-1] != "correct":
            continue
        before_first_correct = outcomes[: outcomes.index("correct")]
        if "wrong" not in before_first_correct:
            continue
        first_wrong = outcomes.index("wrong")
        last_mistake = max(probe for probe, outcome in enumerate(outcomes) if outcome != "correct")
        said = of_item.select("step", "said").rows()
        journeys.append(Journey(of_item["prompt"][0], [said[0], said[first_wrong], said[last_mistake + 1]]))
    return journeys

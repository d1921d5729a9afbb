"""What a reproduction adds to a run on facts: cut spectra beside the authors' counts, and the run that reads a pad."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from stagewise._analysis.facts import FactsAnalysis, FactsResult, analyse_facts
from stagewise._analysis.means import CORRECT, WELL_FORMED
from stagewise._record.folder import RunFolder
from stagewise._record.opening import is_run, open_run
from stagewise._stages.finder import Stages

FROM_PAD = "from-pad"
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
    """The answers at a step, with the `top` or `bottom` share of the singular values kept."""

    step: int
    side: str
    share: float
    items: int
    well_formed: float | None
    correct: float


@dataclass(frozen=True)
class ReproductionResult(FactsResult):
    """The answers with each band `kept`, and the stages of the run that reads `from_pad`, if there is one."""

    kept: tuple[Kept, ...]
    from_pad: Stages | None


class Journey(NamedTuple):
    """A prompt that went from a malformed answer to a fluent, wrong one, and on to the right one."""

    prompt: str
    said: list[tuple[int, str]]  # the step and the answer, for each of the three


@dataclass(frozen=True)
class ReproductionAnalysis(FactsAnalysis):
    """`ours`, by step, and the `authors`', by epoch: each share kept, with its correct answers over the uncut count."""

    result: ReproductionResult
    rows: int
    epochs: float
    ours: dict[int, dict[float, float]]
    authors: dict[int, dict[float, float]]
    pad: FactsAnalysis | None
    journeys: list[Journey]
    malformed_at_first: int  # of the probed rows


def analyse_reproduction(folder: RunFolder) -> ReproductionAnalysis:
    assert folder.manifest.experiment is not None
    experiment = folder.manifest.experiment["name"]
    run, kept, pad = analyse_facts(folder), list[Kept](), None
    if (table := folder.table("kept")) is not None:
        cuts = table.group_by("step", "side", "share", maintain_order=True)
        kept = [Kept(*row) for row in cuts.agg(pl.len(), formed=WELL_FORMED.mean(), correct=CORRECT.mean()).rows()]
    if is_run(folder.path / FROM_PAD) and (padded := open_run(folder.path / FROM_PAD)).probes():
        pad = analyse_facts(padded)
    ours = {k.step: {t.share: t.correct for t in kept if (t.step, t.side) == (k.step, "top")} for k in kept}
    authors = {epoch: {n / 10: c for n, c in enumerate(counts, 1)} for epoch, counts in PUBLISHED[experiment].items()}
    probed = folder.items().filter("sampled").select("item", "prompt")
    answers = pl.concat(folder.results(step).select("step", "item", "outcome", "said") for step in run.history.steps)
    answers = answers.join(probed, on="item")
    result = ReproductionResult(**vars(run.result), kept=tuple(kept), from_pad=pad.stages if pad else None)
    return ReproductionAnalysis(
        **vars(replace(run, result=result)),
        rows=(rows := len(folder.items())),
        epochs=run.history.steps[-1] * min(folder.manifest.settings["batch_size"] / rows, 1),
        ours={step: _over_uncut(correct) for step, correct in ours.items()},
        authors={epoch: _over_uncut(correct) for epoch, correct in authors.items()},
        pad=pad,
        journeys=_journeys(answers),
        malformed_at_first=len(answers.filter(step=run.history.steps[0], outcome="malformed")),
    )


def _journeys(answers: pl.DataFrame) -> list[Journey]:
    """Every one, in the data's order. The wrong answer comes before any right one, and the right one lasts."""
    found = []
    for own in answers.sort("item", "step").partition_by("item"):
        outcomes, said = own["outcome"].to_list(), own.select("step", "said").rows()
        if (outcomes[0], outcomes[-1]) == ("malformed", "correct") and "wrong" in outcomes[: outcomes.index("correct")]:
            right = max(n for n, outcome in enumerate(outcomes) if outcome != "correct") + 1
            found.append(Journey(own["prompt"][0], [said[0], said[outcomes.index("wrong")], said[right]]))
    return found


def _over_uncut(correct: Mapping[float, float]) -> dict[float, float]:
    return {share: n / correct[1] for share, n in correct.items() if correct[1]}

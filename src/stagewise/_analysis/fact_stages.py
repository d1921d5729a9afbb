"""The stages of a run on facts: those of its sample, checked against all that else is known of the run."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from stagewise._analysis.results import History
from stagewise._analysis.sample import ScoredFacts, date_facts
from stagewise._data.corpus import TRAINED, too_few_facts_note
from stagewise._stages.finder import Dating, Stages
from stagewise._stages.verdict import UNDETERMINED, Stage


class FactStages(NamedTuple):
    """The stages of a run on facts.

    Attributes:
        stages: The stages that stand.
        overruled: The sample's own verdict, if the full probes gave another.
        progress: The progress of `form` and `content` by `step`, as they were dated.
    """

    stages: Stages
    overruled: str | None
    progress: pl.DataFrame


def date_run(history: History, facts: ScoredFacts) -> FactStages:
    """Date the sampled trained facts, and withdraw whatever the rest of the run does not bear out."""
    dating = date_facts(facts.trained_sample)
    stages = dating.stages
    overruled = None
    if _ends_cover_more_than_sample(history, facts):
        ends = pl.concat([facts.first, facts.last], how="diagonal").filter(group=TRAINED)
        corrected = _corrected_stages(dating.stages, ends)
        if corrected is not None:
            stages = corrected
            overruled = dating.stages.verdict

    if stages.verdict == "already_known" and not _starts_at_base(history):
        stages = _undetermined_without_base(stages)
    origin = history.manifest.origin
    if origin.too_few_facts:
        stages = Stages(UNDETERMINED, too_few_facts_note(origin.source), None, None)
    return FactStages(stages, overruled, _progress_table(dating, history.steps))


def _ends_cover_more_than_sample(history: History, facts: ScoredFacts) -> bool:
    """Return whether the first probe and the last both scored every fact, and not all trained ones are sampled."""
    if len(history.steps) == 1 or not history.probes[-1]["full"] or len(facts.first) != len(facts.last):
        return False
    return len(facts.trained_last) > facts.trained_sample["item"].n_unique()


def _corrected_stages(sampled: Stages, ends: pl.DataFrame) -> Stages | None:
    """Return the sample's stages as corrected by all the trained facts, or None if the two agree.

    Args:
        sampled: The stages of the sample.
        ends: Every trained fact, as scored at the first probe and at the last.
    """
    full = date_facts(ends.drop("chance", strict=False)).stages
    if _outcome(sampled) == _outcome(full):
        return None
    form = _corrected_stage(sampled.form, full.form)
    content = _corrected_stage(sampled.content, full.content)
    if full.form_step is None or full.content_step is None:
        return Stages(full.verdict, full.reason, form, content, sampled.forecast)
    reason = (
        "All the facts together are learned, but the probed sample is not, so it gives no date. Raise --probe-facts."
    )
    return Stages(UNDETERMINED, reason, form, content)


class _Outcome(NamedTuple):
    """How far a run got, whatever its dates."""

    form_learned: bool
    content_learned: bool
    content_under_half: bool


def _outcome(stages: Stages) -> _Outcome:
    return _Outcome(
        form_learned=stages.form_step is not None,
        content_learned=stages.content_step is not None,
        content_under_half=stages.content is None or stages.content.progress < 0.5,
    )


def _corrected_stage(sampled: Stage | None, full: Stage | None) -> Stage | None:
    """Return the sample's stage with the progress of all the facts, and only the dates that those reached too."""
    if sampled is None or full is None:
        return full
    return replace(
        sampled,
        progress=full.progress,
        half=sampled.half if full.half else None,
        learned=sampled.learned if full.learned else None,
        lost=sampled.lost and full.learned is None,
    )


def _starts_at_base(history: History) -> bool:
    """Return whether the first probe is of the model before training. A scan's only checkpoint may be any model."""
    is_lone_checkpoint = history.manifest.made_by == "scan" and len(history.steps) == 1
    return history.steps[0] == 0 and not is_lone_checkpoint


def _undetermined_without_base(stages: Stages) -> Stages:
    """Return the stages with no verdict and no dates.

    What a model knows at its first probe says nothing of the time before training, unless that probe is of the base.
    """
    reason = "Form and content are both there at the first probe. The model before training would show since when."
    return Stages(UNDETERMINED, reason, _without_dates(stages.form), _without_dates(stages.content))


def _without_dates(stage: Stage | None) -> Stage | None:
    if stage is None:
        return None
    return replace(stage, began=None, half=None, learned=None)


def _progress_table(dating: Dating, steps: list[int]) -> pl.DataFrame:
    """Return the progress from 0 to 1 at each step, with a column for each stage that could be measured."""
    curves = {"form": dating.form, "content": dating.content}
    columns = {name: curve.clip(0, 1) for name, curve in curves.items() if curve is not None}
    return pl.DataFrame({"step": steps, **columns})

"""How a run went and the dates of its stages, in sentences and in tables."""

from pathlib import PurePath

from stagewise._analysis.results import History
from stagewise._phrasing import INTERVAL, nats, percent, with_interval
from stagewise._record.folder import UNFINISHED
from stagewise._report.glance import Table
from stagewise._stages.crossing import Crossing
from stagewise._stages.finder import Stages
from stagewise._stages.verdict import LEARNED, UNDETERMINED, Stage

# Why a checkpoint is left out. The gap takes the name of the checkpoint that it duplicates.
LEFT_OUT_REASONS = {
    "equals_base": "these weights equal the base model",
    "duplicate": "it is a duplicate of {}",
    "out_of_order": "its weights are out of order",
    "early_duplicate": "it is out of order, a duplicate of {}",
}


def about(history: History) -> str:
    """Return the names of a run's model and data, such as "gpt2 on facts.csv"."""
    model = PurePath(history.manifest.settings.get("model", ""))
    data = PurePath(history.manifest.origin.source)
    return f"{model.name} on {data.name}"


def status_sentence(history: History) -> str:
    """Say that the run diverged or is unfinished. Empty if it finished."""
    if history.diverged_at is not None:
        return f"Training diverged at step {history.diverged_at:,}, and no model was saved. Try a lower --lr."
    if history.status == UNFINISHED:
        return f"This run is unfinished: its last probe is at step {history.steps[-1]:,}."
    return ""


def checkpoint_sentences(history: History) -> list[str]:
    """Return a scan's notes, and a sentence on each checkpoint that is left out."""
    sentences = list(history.scan_notes)
    for left_out in history.left_out:
        reason = LEFT_OUT_REASONS[left_out.reason].format(left_out.twin)
        sentences.append(f"{left_out.checkpoint} is left out: {reason}.")
    return sentences


def step_with_interval(crossing: Crossing, name: str = "") -> str:
    """Return a crossing's step and interval, such as "step 16 (12 to 20)". `name` says what the interval is."""
    high = "beyond the last probe" if crossing.high is None else f"{crossing.high:,}"
    return with_interval(f"step {crossing.step:,}", f"{crossing.low:,}", high, name)


def stage_sentence(name: str, stage: Stage | None, first: int, last: int) -> str:
    """Say when a stage was learned, or why it was not. `first` and `last` are the steps of those probes."""
    if stage is None:
        return f"{name} cannot be measured."
    not_learned = f"{name} was not learned by step {last:,}"
    if stage.floor is None:
        return f"{not_learned}: its loss has not fallen to a flat level."
    if stage.lost:
        return f"{name} did not last to step {last:,}."
    if stage.learned is None and stage.progress >= LEARNED:
        return f"{not_learned}: its loss is low there, but not steadily, or under 80% of answers are well-formed."
    if stage.learned is None:
        share_gone = min(max(stage.progress, 0), 1)
        return f"{not_learned}: {percent(share_gone)} of the loss that it had to lose is gone."
    if stage.learned.step <= first:
        return f"{name} was there from the start."

    sentence = f"{name} was learned by {step_with_interval(stage.learned, INTERVAL)}"
    if round(stage.floor, 2) != 0:
        sentence += f", down to a loss of {nats(stage.floor)}"
    return sentence + "."


def dates_sentence(stages: Stages, first: int, last: int) -> str:
    """Say when form and content were learned, and why if their order is undetermined."""
    sentences = [
        stage_sentence("Form", stages.form, first, last),
        stage_sentence("Content", stages.content, first, last),
    ]
    if stages.verdict == UNDETERMINED:
        sentences.append(stages.reason)
    return " ".join(sentences)


def crossing_cell(crossing: Crossing | None) -> str:
    """Return a crossing's step and interval as a table's cell."""
    if crossing is None:
        return "not reached"
    return step_with_interval(crossing)


def learned_cell(stage: Stage | None) -> str:
    """Return the step at which a stage was learned as a table's cell."""
    if stage is None:
        return "n/a"
    return crossing_cell(stage.learned)


def dates_table(stages: Stages, names: tuple[str, str] = ("form", "content")) -> Table:
    """Return the steps at which each measured stage was 10%, 50% and 90% learned."""
    rows = []
    for name, stage in zip(names, (stages.form, stages.content), strict=True):
        if stage:
            rows.append([name, crossing_cell(stage.began), crossing_cell(stage.half), crossing_cell(stage.learned)])
    return Table(["", "10% learned", "50% learned", "90% learned"], rows)

"""How a run went and the dates of its stages, in sentences and in tables."""

from pathlib import PurePath

from stagewise._analysis.results import History
from stagewise._phrasing import nats, percent
from stagewise._record.folder import UNFINISHED
from stagewise._report.page import Table
from stagewise._stages.crossing import Crossing
from stagewise._stages.finder import Stages
from stagewise._stages.verdict import LEARNED, Stage

LEFT_OUT = {
    "equals_base": "these weights equal the base model",
    "duplicate": "it is a duplicate of {}",
    "out_of_order": "its weights are out of order",
    "early_duplicate": "it is out of order, a duplicate of {}",
}


def about(history: History) -> str:
    model, data = history.manifest.settings.get("model", ""), history.manifest.origin.source
    return f"{PurePath(model).name} on {PurePath(data).name}"


def status_sentence(history: History) -> str:
    if history.diverged_at is not None:
        return f"Training diverged at step {history.diverged_at:,}, and no model was saved. Try a lower --lr."
    unfinished = f"This run is unfinished: its last probe is at step {history.steps[-1]:,}."
    return unfinished if history.status == UNFINISHED else ""


def checkpoint_sentences(history: History) -> list[str]:
    left_out = (f"{c.checkpoint} is left out: {LEFT_OUT[c.reason].format(c.twin)}." for c in history.left_out)
    return [*history.scan_notes, *left_out]


def interval(crossing: Crossing) -> str:
    return f"{crossing.low:,} to " + ("beyond the last probe" if crossing.high is None else f"{crossing.high:,}")


def stage_sentence(name: str, stage: Stage | None, first: int, last: int) -> str:
    if stage is None:
        return f"{name} cannot be measured."
    if stage.floor is None:
        return f"{name} was not learned by step {last:,}: its loss has not fallen to a flat level."
    if stage.lost:
        return f"{name} did not last to step {last:,}."
    if stage.learned is None and stage.progress >= LEARNED:
        return (
            f"{name} was not learned by step {last:,}: its loss is low there, but not steadily, "
            "or under 80% of answers are well-formed."
        )
    if stage.learned is None:
        gone = percent(min(max(stage.progress, 0), 1))
        return f"{name} was not learned by step {last:,}: {gone} of the loss that it had to lose is gone."
    if stage.learned.step <= first:
        return f"{name} was there from the start."
    level = f", down to a loss of {nats(stage.floor)}" if round(stage.floor or 0, 2) else ""
    return f"{name} was learned by step {stage.learned.step:,} (95% interval: {interval(stage.learned)}){level}."


def dates_sentence(stages: Stages, first: int, last: int) -> str:
    dates = [stage_sentence("Form", stages.form, first, last), stage_sentence("Content", stages.content, first, last)]
    return " ".join([*dates, stages.reason] if stages.verdict == "undetermined" else dates)


def crossing_cell(crossing: Crossing | None) -> str:
    return "not reached" if crossing is None else f"step {crossing.step:,} ({interval(crossing)})"


def learned_cell(stage: Stage | None) -> str:
    return crossing_cell(stage.learned) if stage else "n/a"


def dates_table(stages: Stages, names: tuple[str, str] = ("form", "content")) -> Table:
    rows = [
        [name, *map(crossing_cell, (stage.began, stage.half, stage.learned))]
        for name, stage in zip(names, (stages.form, stages.content), strict=True)
        if stage
    ]
    return Table(["", "10% learned", "50% learned", "90% learned"], rows)

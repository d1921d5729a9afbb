"""A run's forecast and steering decisions, in words."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from stagewise._analysis.facts import Findings
from stagewise._record.folder import ANNEAL, DIVERGED, FOCUS, GIVE_UP, STOP
from stagewise._report.page import Section, Table
from stagewise._words import count, nats

MAX_ROWS = 500
LABELS = {FOCUS: "focus", GIVE_UP: "gave up", ANNEAL: "rate dropped", STOP: "stopped"}


def _awaited(run: Findings) -> bool:
    content = run.stages.content
    return content is not None and content.learned is None and not content.lost and content.progress < 0.9


def forecast_status(run: Findings) -> str:
    if ahead := run.stages.forecast:
        return f"forecast: content by step {ahead.step:,} ({ahead.low:,} to {ahead.high:,})"
    return "forecast: too early" * _awaited(run)


def forecast_sentence(run: Findings) -> str:
    if run.status == DIVERGED or STOP in _standing(run):
        return ""
    if ahead := run.stages.forecast:
        return (
            f"If training goes on as it has, content is forecast to be learned by step {ahead.step:,} "
            f"({ahead.low:,} to {ahead.high:,})."
        )
    return "It is too early to forecast when content will be learned." * (_awaited(run) and run.status == "unfinished")


def marks(run: Findings) -> tuple[tuple[int, str], ...]:
    """The first decision of each sort, for the charts. Those at one step share a label."""
    first = {decision["event"]: decision["step"] for decision in reversed(run.decisions)}
    return tuple(
        (step, ", ".join(LABELS[e] for e in first if first[e] == step)) for step in sorted(set(first.values()))
    )


def _described(decision: dict[str, Any]) -> str:
    if decision["event"] == FOCUS:
        return "Batches favour the facts that are not yet learned."
    if decision["event"] == GIVE_UP and not decision["examples"]:
        return "No example is given up any more."
    if decision["event"] == GIVE_UP:
        key, noun = ("items", "fact") if "items" in decision else ("examples", "example")
        return (
            f"Focus has given up on {count(len(decision[key]), noun)} whose loss had stalled. "
            "Such facts are still revisited, so a slow one may be learned all the same."
        )
    if decision["event"] == ANNEAL:
        rate, learned = decision["rate"], decision["form_step"]
        return f"The rate was multiplied by {rate:g}, since form was learned by step {learned:,}."
    if decision["reason"] == "floor":
        return "Training was stopped, since nearly all of the content loss was gone."
    return (
        f"Training was stopped, since content had made no progress since step {decision['since']:,}, "
        f"and the patience was {count(decision['patience'], 'step')}."
    )


def _standing(run: Findings) -> dict[str, dict[str, Any]]:
    """The latest of each sort, less a stop after which training went on."""
    return {d["event"]: d for d in run.decisions if d["event"] != STOP or d["step"] >= run.steps[-1]}


def steering_sentences(run: Findings) -> Iterator[str]:
    for event, decision in _standing(run).items():
        if event != FOCUS and decision.get("examples", True):
            yield f"Step {decision['step']:,}: {_described(decision)}"
    unseen = run.curves("group", group="unseen").select("step", "content_loss").rows()
    if STOP in _standing(run) and unseen:
        step, least = min(unseen, key=lambda row: row[1])
        trained = run.curves("group", group="trained").filter(step=step)["correct"][0]
        if step < unseen[-1][0]:
            yield (
                f"The trade-off: unseen facts' content loss was least at step {step:,} ({nats(least)}, and now "
                f"{nats(unseen[-1][1])}), when {trained:.0%} of the probed trained facts were correct."
            )


def steering_sections(run: Findings) -> list[Section]:
    if not run.decisions:
        return []
    tables = [Table(["step", "decision"], [[f"{d['step']:,}", _described(d)] for d in run.decisions])]
    given_up = _standing(run).get(GIVE_UP, {})
    if items := given_up.get("items"):
        facts = run.items.filter(pl.col("item").is_in(items)).head(MAX_ROWS)
        outcomes = dict(run.last["item", "outcome"].rows())
        rows = [
            [row, prompt, " or ".join(answers), outcomes.get(item, "not probed")]
            for item, row, prompt, answers in facts["item", "row", "prompt", "answers"].rows()
        ]
        tables.append(Table(["row", "prompt that was given up", "answers", "at the last probe"], rows))
    elif examples := given_up.get("examples"):
        indices = ", ".join(map(str, examples[:MAX_ROWS]))
        tables.append(Table(["given up: their indices in your training set, from 0"], [[indices]]))
    return [Section("Steering", ["Grey lines on the curves mark the first decision of each sort."], tables=tables)]

"""A run's forecast and steering decisions, in words."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from stagewise._analysis.facts import FactsAnalysis
from stagewise._phrasing import count, nats
from stagewise._record.folder import ANNEAL, DIVERGED, FOCUS, GIVE_UP, STOP, UNFINISHED
from stagewise._report.page import Section, Table

MAX_ROWS = 500
LABELS = {FOCUS: "focus", GIVE_UP: "gave up", ANNEAL: "rate dropped", STOP: "stopped"}


def forecast_sentence(run: FactsAnalysis) -> str:
    if run.result.status == DIVERGED or STOP in run.findings.decisions:
        return ""
    if ahead := run.stages.forecast:
        return (
            f"If training goes on as it has, content is forecast to be learned by step {ahead.step:,} "
            f"({ahead.low:,} to {ahead.high:,})."
        )
    waiting = run.findings.content_awaited and run.result.status == UNFINISHED
    return "It is too early to forecast when content will be learned." if waiting else ""


def marks(run: FactsAnalysis) -> tuple[tuple[int, str], ...]:
    """The first decision of each sort, for the charts. Those at one step share a label."""
    first = {decision["event"]: decision["step"] for decision in reversed(run.result.decisions)}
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
        return f"The learning rate was multiplied by {rate:g}, since form was learned by step {learned:,}."
    if decision["reason"] == "floor":
        return "Training was stopped, since nearly all of the content loss was gone."
    return (
        f"Training was stopped, since content had made no progress since step {decision['since']:,}, "
        f"and the patience was {count(decision['patience'], 'step')}."
    )


def steering_sentences(run: FactsAnalysis) -> Iterator[str]:
    for event, decision in run.findings.decisions.items():
        if event != FOCUS and decision.get("examples", True):
            yield f"Step {decision['step']:,}: {_described(decision)}"
    if best := run.findings.trade_off:
        yield (
            f"The trade-off: unseen facts' content loss was least at step {best.step:,} ({nats(best.least)}, and now "
            f"{nats(best.now)}), when {best.correct:.0%} of the probed trained facts were correct."
        )


def steering_sections(run: FactsAnalysis) -> list[Section]:
    if not run.result.decisions:
        return []
    tables = [Table(["step", "decision"], [[f"{d['step']:,}", _described(d)] for d in run.result.decisions])]
    given_up = run.findings.decisions.get(GIVE_UP, {})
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

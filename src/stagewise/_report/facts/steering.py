"""A run's forecast and steering decisions, in words."""

from typing import Any

import polars as pl

from stagewise._analysis.facts import FactsAnalysis
from stagewise._phrasing import count, nats
from stagewise._record.folder import ANNEAL, DIVERGED, FOCUS, GIVE_UP, STOP, UNFINISHED
from stagewise._report.glance import Table
from stagewise._report.page import Section

MAX_ROWS = 500
# What a chart calls each sort of decision.
LABELS = {FOCUS: "focus", GIVE_UP: "gave up", ANNEAL: "rate dropped", STOP: "stopped"}


def forecast_sentence(run: FactsAnalysis) -> str:
    """Say when content should be learned, or that it is too early to tell. Empty if no forecast is called for."""
    if run.result.status == DIVERGED or STOP in run.findings.decisions:
        return ""
    forecast = run.stages.forecast
    if forecast:
        return (
            f"If training goes on as it has, content is forecast to be learned by step {forecast.step:,} "
            f"({forecast.low:,} to {forecast.high:,})."
        )
    if run.findings.content_awaited and run.result.status == UNFINISHED:
        return "It is too early to forecast when content will be learned."
    return ""


def decision_marks(run: FactsAnalysis) -> tuple[tuple[int, str], ...]:
    """Return the step and label of the first decision of each sort, for the charts. Those at one step share a label."""
    first_steps = {}
    for decision in reversed(run.result.decisions):
        first_steps[decision["event"]] = decision["step"]
    labels_by_step: dict[int, list[str]] = {}
    for event, step in first_steps.items():
        labels_by_step.setdefault(step, []).append(LABELS[event])
    return tuple((step, ", ".join(labels)) for step, labels in sorted(labels_by_step.items()))


def steering_sentences(run: FactsAnalysis) -> list[str]:
    """Return the decisions that still stand, other than focus, and any trade-off with the unseen facts."""
    sentences = []
    for event, decision in run.findings.decisions.items():
        gives_up_nothing = "examples" in decision and not decision["examples"]
        if event != FOCUS and not gives_up_nothing:
            sentences.append(f"Step {decision['step']:,}: {_decision_sentence(decision)}")
    trade_off = run.findings.trade_off
    if trade_off:
        sentences.append(
            f"The trade-off: unseen facts' content loss was least at step {trade_off.step:,} "
            f"({nats(trade_off.least)}, and now {nats(trade_off.now)}), when {trade_off.correct:.0%} of the probed "
            "trained facts were correct."
        )
    return sentences


def _decision_sentence(decision: dict[str, Any]) -> str:
    event = decision["event"]
    if event == FOCUS:
        return "Batches favour the facts that are not yet learned."
    if event == GIVE_UP:
        return _give_up_sentence(decision)
    if event == ANNEAL:
        return (
            f"The learning rate was multiplied by {decision['rate']:g}, since form was learned by step "
            f"{decision['form_step']:,}."
        )
    if decision["reason"] == "floor":
        return "Training was stopped, since nearly all of the content loss was gone."
    return (
        f"Training was stopped, since content had made no progress since step {decision['since']:,}, "
        f"and the patience was {count(decision['patience'], 'step')}."
    )


def _give_up_sentence(decision: dict[str, Any]) -> str:
    if not decision["examples"]:
        return "No example is given up any more."
    if "items" in decision:
        given_up = count(len(decision["items"]), "fact")
    else:
        given_up = count(len(decision["examples"]), "example")
    return (
        f"Focus has given up on {given_up} whose loss had stalled. "
        "Such facts are still revisited, so a slow one may be learned all the same."
    )


def steering_sections(run: FactsAnalysis) -> list[Section]:
    """Return the section that lists every decision and what was given up, or none if the run was not steered."""
    if not run.result.decisions:
        return []
    rows = [[f"{decision['step']:,}", _decision_sentence(decision)] for decision in run.result.decisions]
    tables = [Table(["step", "decision"], rows)]
    given_up = run.findings.decisions.get(GIVE_UP, {})
    if given_up.get("items"):
        tables.append(_given_up_facts_table(run, given_up["items"]))
    elif given_up.get("examples"):
        indices = ", ".join(str(index) for index in given_up["examples"][:MAX_ROWS])
        tables.append(Table(["given up: their indices in your training set, from 0"], [[indices]]))
    return [Section("Steering", ["Grey lines on the curves mark the first decision of each sort."], tables=tables)]


def _given_up_facts_table(run: FactsAnalysis, items: list[int]) -> Table:
    facts = run.items.filter(pl.col("item").is_in(items)).head(MAX_ROWS)
    outcomes = dict(run.last["item", "outcome"].rows())
    rows = []
    for item, row, prompt, answers in facts["item", "row", "prompt", "answers"].rows():
        rows.append([row, prompt, " or ".join(answers), outcomes.get(item, "not probed")])
    return Table(["row", "prompt that was given up", "answers", "at the last probe"], rows)

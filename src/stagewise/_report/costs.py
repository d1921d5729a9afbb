"""The costs of tuning, in words and as a section."""

import polars as pl

from stagewise._analysis.costs import LIMITS, Costs, Spoiled
from stagewise._phrasing import count, nats, percent
from stagewise._report import charts
from stagewise._report.axes import Axis
from stagewise._report.charts import Chart
from stagewise._report.glance import Table
from stagewise._report.layers import PALETTE, Plot
from stagewise._report.page import WHAT_IT_COST, Section

LABELS = {
    "general": "loss on general text",
    "own_text": "loss on your own text",
    "forgetting": "forgetting",
    "blurting": "blurting",
}
TERMS = (
    "Loss on general text is measured on six paragraphs of ordinary English: a rise means that the model predicts "
    "such text less well. Forgetting is the share of some common facts that the base model recalled and this one does "
    "not. Blurting is the share of unrelated prompts about a fact's subject after which the model now gives that "
    f"fact's answer. A cost is called high above {LIMITS['general']} nats a token, {percent(LIMITS['forgetting'])} "
    f"and {percent(LIMITS['blurting'])}. These are small samples, and do not replace a test on your own tasks."
)


def cost_sentences(costs: Costs) -> str:
    """Return a sentence on each cost that was measured, which also says so if it is high."""
    clauses = {}
    for name, rise in (("general", costs.general), ("own_text", costs.own_text)):
        if rise:
            label = LABELS[name].capitalize()
            clauses[name] = f"{label} went from {nats(rise.before)} to {nats(rise.after)} nats a token"
    if costs.forgetting:
        facts = count(costs.forgetting.items, "common fact")
        clauses["forgetting"] = f"It forgot {costs.forgetting.count:,} of {facts} that it knew before"
    if costs.blurting:
        prompts = count(costs.blurting.items, "unrelated prompt")
        clauses["blurting"] = f"It blurts a trained answer after {costs.blurting.count:,} of {prompts}"

    sentences = []
    for name, clause in clauses.items():
        ending = ", which is high." if name in costs.high else "."
        sentences.append(clause + ending)
    return " ".join(sentences)


def costs_sections(
    costs: Costs, spoiled: Spoiled, curves: pl.DataFrame | None = None, last_step: int = 0
) -> list[Section]:
    """Return the section on costs, or none if no cost was measured.

    `curves` is a long table of the costs by step, to draw up to `last_step`.
    """
    if not costs.measured:
        return []
    cost_charts = []
    if curves is not None and curves["step"].n_unique() > 1:
        cost_charts = _cost_charts(curves, Axis(last_step))
    return [Section(WHAT_IT_COST, [cost_sentences(costs), TERMS], cost_charts, _spoiled_tables(spoiled))]


def _cost_charts(curves: pl.DataFrame, axis: Axis) -> list[Chart]:
    """Return one chart of the costs that are losses and one of those that are shares, where there are any."""
    is_share = pl.col("series").is_in(["forgetting", "blurting"])
    rises = curves.filter(~is_share)
    shares = curves.filter(is_share)
    cost_charts = []
    if not rises.is_empty():
        plot = _points_from_zero(rises, axis, "nats a token", share=False)
        cost_charts.append(Chart("costs-rise", "Rise in loss since the start of tuning", plot))
    if not shares.is_empty():
        plot = _points_from_zero(shares, axis, "share", share=True)
        cost_charts.append(Chart("costs-shares", "Forgetting and blurting", plot))
    return cost_charts


def _points_from_zero(curves: pl.DataFrame, axis: Axis, title: str, share: bool) -> Plot:
    """Return the points of each cost. It starts from nothing at step 0, since costs count from there."""
    starts = curves.unique("series").with_columns(step=pl.lit(0, pl.Int64), value=0.0)
    long = pl.concat([starts, curves]).with_columns(pl.col("series").replace(LABELS))
    colors = dict(zip(LABELS.values(), PALETTE, strict=False))
    return charts.lines(axis, long, colors, title, share=share, joined=False)


def _spoiled_tables(spoiled: Spoiled) -> list[Table]:
    """Return the forgotten facts and the blurted answers, with the replies before and after tuning."""
    tables = []
    for label, replies in (("forgotten", spoiled.forgetting), ("unrelated prompt", spoiled.blurting)):
        if replies is not None and not replies.is_empty():
            rows = replies["prompt", "answer", "reply", "reply_after"].rows()
            tables.append(Table([label, "answer", "reply before", "reply now"], rows))
    return tables

"""The costs of tuning, in words and as a section."""

import polars as pl

from stagewise._analysis.costs import LIMITS, Costs, Spoiled
from stagewise._phrasing import count, nats, percent
from stagewise._report import charts
from stagewise._report.charts import Axis, Chart
from stagewise._report.page import Section, Table

NAMES = {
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
    said = {}
    for name, rise in (("general", costs.general), ("own_text", costs.own_text)):
        if rise:
            said[name] = f"{NAMES[name].capitalize()} went from {nats(rise.before)} to {nats(rise.after)} nats a token"
    if lost := costs.forgetting:
        said["forgetting"] = f"It forgot {lost.count:,} of {count(lost.items, 'common fact')} that it knew before"
    if blurted := costs.blurting:
        prompts = count(blurted.items, "unrelated prompt")
        said["blurting"] = f"It blurts a trained answer after {blurted.count:,} of {prompts}"
    return " ".join(f"{text}, which is high." if name in costs.high else f"{text}." for name, text in said.items())


def costs_sections(costs: Costs, spoiled: Spoiled, curves: pl.DataFrame | None = None, last: int = 0) -> list[Section]:
    if not costs.measured:
        return []
    drawn, colors = [], dict(zip(NAMES.values(), charts.PALETTE, strict=False))
    for name, caption, share in (("rise", "Rise in loss", False), ("shares", "Forgetting and blurting", True)):
        if curves is not None and curves["step"].n_unique() > 1:
            own = curves.filter(pl.col("series").is_in(["forgetting", "blurting"]) == share)
            own = pl.concat([own.unique("series").with_columns(step=pl.lit(0, pl.Int64), value=0.0), own])
            long, title = own.with_columns(pl.col("series").replace(NAMES)), "share" if share else "nats a token"
            drawn += (
                [Chart(f"costs-{name}", caption, charts.lines(Axis(last), long, colors, title, share=share))]
                if len(own)
                else []
            )
    tables = [
        Table([label, "answer", "reply before", "reply now"], table["prompt", "answer", "reply", "reply_after"].rows())
        for label, table in (("forgotten", spoiled.forgetting), ("unrelated prompt", spoiled.blurting))
        if table is not None and len(table)
    ]
    return [Section("What it cost", [cost_sentences(costs), TERMS], drawn, tables)]

"""One model's scores at a glance, as a notebook shows the result of `score`."""

from collections.abc import Mapping

from stagewise._analysis.means import Means, PairMeans
from stagewise._analysis.recall import Graded
from stagewise._analysis.running_text import TextMeans
from stagewise._phrasing import count, nats, percent
from stagewise._report.figures import Figure, Figures, made_up_figures, recall_figures, share_figure
from stagewise._report.figures_chart import shares_chart
from stagewise._report.glance import Glance
from stagewise._report.means import noun_of
from stagewise._report.running_text import PARTS


def facts_glance(graded: Graded, groups: Mapping[str, Means]) -> Glance:
    """Return the glance at a model's replies, and at how it recites the `groups` that were not asked."""
    shares = list(recall_figures(graded).values())
    for group, means in groups.items():
        if group not in graded.recall:
            shares.append(share_figure(f"Recited, {noun_of(group)}s", means.correct, means.items, "fact"))
    figures = Figures([*shares, *made_up_figures(graded)])
    return Glance(f"{shares[0].label}: {shares[0].value_text}", figures=figures, chart=shares_chart(Figures(shares)))


def pairs_glance(overall: PairMeans, fields: Mapping[str, PairMeans]) -> Glance:
    """Return the glance at a model's choices between good and bad sentences."""
    by_field = [share_figure(name, means.correct, means.items, "pair") for name, means in fields.items()]
    return Glance(
        f"The model prefers the good sentence in {percent(overall.correct)} of the pairs",
        reasons=["Chance is 50%."],
        figures=Figures([share_figure("Pairs correct", overall.correct, overall.items, "pair")]),
        chart=shares_chart(Figures(by_field), "Correct pairs, by field"),
    )


def text_glance(model: TextMeans, bigram: TextMeans) -> Glance:
    """Return the glance at the parts of a model's loss on running text, beside those of a bigram model."""
    figures = []
    for part, field in PARTS.items():
        label = f"{part.capitalize()} loss"
        loss = getattr(model, field)
        figures.append(Figure(label, loss, before=getattr(bigram, field), basis="nats a token", written=nats))
    shares = [Figure(figure.label, figure.value / model.loss) for figure in figures if model.loss]
    return Glance(
        f"The model's loss is {nats(model.loss)} nats a token, on {count(model.tokens, 'token')}",
        figures=Figures(figures, before="for a bigram model"),
        chart=shares_chart(Figures(shares), "The parts of the loss"),
    )

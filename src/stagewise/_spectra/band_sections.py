"""A sweep of bands in sentences, curves, a map and a table."""

import polars as pl

from stagewise._phrasing import count, nats, percent
from stagewise._report import charts
from stagewise._report.charts import GREY, PALETTE, Chart, Scale
from stagewise._report.means import CAPTIONS
from stagewise._report.page import Section, Table
from stagewise._report.plots import heatmap
from stagewise._spectra.band_analysis import MEASURES, UNEDITED, BandScore, Sweep, edit_name
from stagewise._stages.crossing import Interval

HEADLINES = {
    "supported": "Small components hold form and large ones content, as the paper says",
    "half_supported": "Half of the paper's claim holds for this model",
    "contradicted": "The paper's claim does not hold for this model",
    "undetermined": "These facts do not settle the paper's claim for this model",
    None: "What the chosen bands hold",
}
CURVES = {
    "largest": ("top", None, PALETTE[1]),
    "smallest": ("bottom", None, PALETTE[2]),
    "random, energy of largest": ("top", "energy", PALETTE[1]),
    "random, energy of smallest": ("bottom", "energy", PALETTE[2]),
    "random, equal rank": ("top", "rank", GREY),
}
NOTHING = edit_name("top:1", dropped=True)


def _spread(value: Interval | None, share: bool = False) -> str:
    if value is None:
        return "n/a"
    mean, low, high = map(percent if share else nats, value)
    return f"{mean} ({low} to {high})"


def _answers(score: BandScore) -> str:
    formed, correct = (percent(value[0] if value else None) for value in (score.well_formed, score.correct))
    return f"{formed} of answers are well-formed and {correct} correct"


def summary(sweep: Sweep, of: str) -> list[str]:
    sentences = []
    for word, measure, claimed in (("content", "content_loss", "large"), ("form", "form_loss", "small")):
        if home := sweep.homes.get(measure):
            finding = "Neither end does clearly more" if home == "neither" else f"The {home} components do more"
            sentences.append(
                f"{finding} for {word}, {'as' if home == claimed else 'where'} the paper "
                f"{'says' if home == claimed else f'says the {claimed} ones'}: keeping the smallest in place of the "
                f"largest adds {_spread(sweep.over_smallest[measure].nats)} nats of {word} loss."
            )
    if sweep.shares and not sweep.knows:
        sentences.append("The unedited model does not beat the prior on these facts, so it has no content to locate.")
    elif lead := sweep.over_random:
        finding = ("not clearly better or worse", "better", "worse")[lead.sign]
        sentences.append(
            f"For content, the largest are {finding} than random components of the same energy, "
            f"which add {_spread(lead.nats)} nats."
        )
    sentences.append(f"Unedited, on {count(sweep.facts, 'fact')}, {_answers(sweep.scores[UNEDITED])}.")
    shown = {NOTHING: f"With none of the chosen {of}"}
    if sweep.shares:
        share = min(sweep.shares, key=lambda share: abs(float(share) - 0.5))
        for side, word in (("top", "largest"), ("bottom", "smallest")):
            shown[edit_name(f"{side}:{share}")] = f"With the {word} {percent(float(share))} of the components"
    else:
        asked = (name for name in sweep.scores if name not in (UNEDITED, NOTHING) and not name[3])
        shown |= {name: f"With {name[0]} {'dropped' if name[1] else 'kept'}" for name in asked}
    return sentences + [
        f"{text}, {_answers(sweep.scores[name])}." for name, text in shown.items() if name in sweep.scores
    ]


def sections(sweep: Sweep, of: str) -> list[Section]:
    return [*([_curves(sweep, of)] if sweep.shares else []), *_map(sweep), _table(sweep)]


def _curves(sweep: Sweep, of: str) -> Section:
    least = float(sweep.shares[0])
    log = least < 0.05
    axis = Scale("share of components kept" + (" (log scale)" if log else ""), least if log else 0, 1, "~%", log)
    drawn = []
    for measure in CAPTIONS:
        rows = []
        for label, (side, control, _) in CURVES.items():
            names = {float(share): edit_name(f"{side}:{share}", control) for share in sweep.shares}
            if all(name in sweep.scores for name in names.values()):
                for share, name in {**({} if log else {0.0: NOTHING}), **names, 1.0: UNEDITED}.items():
                    if name in sweep.scores and (value := getattr(sweep.scores[name], measure)):
                        rows.append((share, label, value[0], *((None, None) if control else value[1:])))
        if rows:
            long = pl.DataFrame(rows, ["step", "series", "value", "low", "high"], orient="row")
            colors = {label: color for label, (*_, color) in CURVES.items()}
            chart = f"bands-{measure.replace('_', '-')}"
            drawn.append(charts.mean_chart(chart, axis, long, measure, colors, dashed=list(CURVES)[2:]))
    text = [
        f"Each chosen matrix keeps only its largest, or only its smallest, singular components of the {of}. Shading is "
        "the 95% interval over facts. The controls keep random components: as many of them, or as much energy (squared "
        "norm). The verdict compares the two ends on the same facts, averaged over these shares."
    ]
    return Section("Keeping one end", text, drawn)


def _map(sweep: Sweep) -> list[Section]:
    drawn = []
    for measure, cells in ((measure, cells) for measure, cells in sweep.added.items() if cells):
        rows = []
        for score, added in cells.items():
            assert score.band and score.layers
            start, end = (round(100 * float(share)) for share in score.band.removeprefix("range:").split("-"))
            layers = "–".join(map(str, dict.fromkeys((score.layers[0], score.layers[-1]))))
            rows.append((f"{start}–{end}%", layers, added, nats(round(added, 2))))
        table = pl.DataFrame(rows, ["x", "y", "value", "text"], orient="row")
        scheme = "blues" if measure == "form_loss" else "oranges"
        spec = heatmap(table, "band dropped, largest first", "layer", (0, max(0.5, *table["value"])), scheme)
        drawn.append(Chart(f"map-{measure.replace('_', '-')}", f"{CAPTIONS[measure]} added", spec))
    text = ["Each cell drops one band in one layer, and gives the loss that this adds."]
    return [Section("Layer against band", text, drawn)] if drawn else []


def _table(sweep: Sweep) -> Section:
    def row(label: str, score: BandScore) -> list[str]:
        return [label, *(_spread(getattr(score, measure), not measure.endswith("loss")) for measure in MEASURES)]

    rows = [row("unedited", sweep.scores[UNEDITED])]
    for score in sweep.scores.values():
        if score.band and not (score.layers or score.control):
            rows.append(row(f"{'drop' if score.dropped else 'keep'} {score.band}", score))
            for control in ("rank", "energy"):
                if beside := sweep.scores.get(edit_name(score.band, control, score.dropped)):
                    rows.append(row(f"\u2003random, equal {control}", beside))
    return Section(
        "Each edit", ["Brackets are 95% intervals over the facts."], tables=[Table(["", *CAPTIONS.values()], rows)]
    )

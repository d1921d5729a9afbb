"""A sweep of bands in sentences, curves, a map and a table."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from stagewise._phrasing import count, nats, percent, with_interval
from stagewise._report import charts
from stagewise._report.axes import Scale
from stagewise._report.charts import Chart
from stagewise._report.figures import Figure, Figures
from stagewise._report.glance import Table
from stagewise._report.layers import GREY, PALETTE
from stagewise._report.means import CAPTIONS
from stagewise._report.page import Section
from stagewise._report.plots import heatmap
from stagewise._report.wording import lower_first
from stagewise._spectra.band_analysis import UNEDITED, BandScore, EditName, Sweep, edit_name
from stagewise._stages.crossing import Interval

HEADLINES = {
    "supported": "Small components hold form and large ones content, as the paper says",
    "half_supported": "Half of the paper's claim holds for this model",
    "contradicted": "The paper's claim does not hold for this model",
    "undetermined": "These facts do not settle the paper's claim for this model",
    None: "What the chosen bands hold",
}
ALL_DROPPED = edit_name("top:1", dropped=True)
# The axis of shares is logarithmic if the least share is under this.
_LOG_AXIS_BELOW = 0.05
# A map's colours span at least this many nats, so that small losses stay pale.
_LEAST_MAP_SPAN = 0.5
_MOST_EDITS_AT_A_GLANCE = 2
_CLAIMED_ENDS = {"form": "small", "content": "large"}


class _Curve(NamedTuple):
    """A line through the edits that keep more and more of one `side`, or through their `control`."""

    side: str
    control: str | None
    color: str


_CURVES = {
    "largest": _Curve("top", None, PALETTE[1]),
    "smallest": _Curve("bottom", None, PALETTE[2]),
    "random, energy of largest": _Curve("top", "energy", PALETTE[1]),
    "random, energy of smallest": _Curve("bottom", "energy", PALETTE[2]),
    "random, equal rank": _Curve("top", "rank", GREY),
}


def sweep_summary(sweep: Sweep, subject: str) -> list[str]:
    """Return a sweep's findings as sentences. `subject` is what was decomposed: "weights" or "change"."""
    sentences = []
    if "content_loss" in sweep.better_end:
        sentences.append(_better_end_sentence(sweep, "content"))
    if "form_loss" in sweep.better_end:
        sentences.append(_better_end_sentence(sweep, "form"))

    if sweep.shares and not sweep.beats_prior:
        sentences.append("The unedited model does not beat the prior on these facts, so it has no content to locate.")
    elif sweep.over_random:
        finding = {1: "better", 0: "not clearly better or worse", -1: "worse"}[sweep.over_random.sign]
        sentences.append(
            f"For content, the largest are {finding} than random components of the same energy, "
            f"which add {_with_interval(sweep.over_random.nats, nats)} nats."
        )

    sentences.append(f"Unedited, on {count(sweep.facts, 'fact')}, {_answers_clause(sweep.scores[UNEDITED])}.")
    for name, opening in _edits_to_mention(sweep, subject).items():
        if name in sweep.scores:
            sentences.append(f"{opening}, {_answers_clause(sweep.scores[name])}.")
    return sentences


def _better_end_sentence(sweep: Sweep, part: str) -> str:
    """Say which end does more for this `part`, "form" or "content", and whether the paper agrees."""
    loss = f"{part}_loss"
    claimed_end = _CLAIMED_ENDS[part]
    end = sweep.better_end[loss]
    finding = "Neither end does clearly more" if end == "neither" else f"The {end} components do more"
    paper = "as the paper says" if end == claimed_end else f"where the paper says the {claimed_end} ones"
    added = _with_interval(sweep.over_smallest[loss].nats, nats)
    return (
        f"{finding} for {part}, {paper}: keeping the smallest in place of the largest adds {added} nats of {part} loss."
    )


def _edits_to_mention(sweep: Sweep, subject: str) -> dict[EditName, str]:
    """Return the edits that get a sentence, each with its opening words.

    A sweep of shares is told by the share that is nearest to a half. Otherwise each band that was asked for is told.
    """
    openings = {ALL_DROPPED: f"With none of the chosen {subject}"}
    if sweep.shares:
        middle_share = min(sweep.shares, key=lambda share: abs(float(share) - 0.5))
        for side, end in (("top", "largest"), ("bottom", "smallest")):
            name = edit_name(f"{side}:{middle_share}")
            openings[name] = f"With the {end} {percent(float(middle_share))} of the components"
        return openings
    for name in sweep.scores:
        if name not in (UNEDITED, ALL_DROPPED) and not name.control:
            action = "dropped" if name.dropped else "kept"
            openings[name] = f"With {name.band} {action}"
    return openings


def sweep_reasons(sweep: Sweep) -> list[str]:
    """Return what the paper claims, and which components do more here."""
    if not sweep.better_end:
        return []
    sentences = [
        "Gong, Teng and Liu say that small singular components of the weights hold form (an answer of the right "
        "kind), and large ones content (the right answer)."
    ]
    for loss, end in sweep.better_end.items():
        part = loss.removesuffix("_loss")
        finding = "neither end does clearly more" if end == "neither" else f"the {end} ones do more"
        holds = "holds" if end == _CLAIMED_ENDS[part] else "is not found"
        sentences.append(f"For {part} that {holds}: by the loss, {finding}.")
    if not sweep.beats_prior:
        sentences.append("The model does not know these facts, so it has no content to locate.")
    return sentences


def sweep_figures(sweep: Sweep, subject: str) -> Figures:
    """Return the shares of well-formed and of correct answers under the edits that the summary tells of."""
    openings = {name: opening for name, opening in _edits_to_mention(sweep, subject).items() if name != ALL_DROPPED}
    figures = []
    for name, opening in list(openings.items())[:_MOST_EDITS_AT_A_GLANCE]:
        for measure, noun in (("well_formed", "Right kind"), ("correct", "Right answer")):
            share = getattr(sweep.scores.get(name), measure, None)
            if share:
                mean, low, high = share
                unedited, _, _ = getattr(sweep.scores[UNEDITED], measure)
                basis = f"of {count(sweep.facts, 'fact')}"
                figures.append(Figure(f"{noun}, {lower_first(opening)}", mean, (low, high), unedited, basis))
    return Figures(figures, before="unedited")


def _answers_clause(score: BandScore) -> str:
    well_formed = _mean_percent(score.well_formed)
    correct = _mean_percent(score.correct)
    return f"{well_formed} of answers are well-formed and {correct} correct"


def _mean_percent(share: Interval | None) -> str:
    if share is None:
        return "n/a"
    mean, _, _ = share
    return percent(mean)


def _with_interval(value: Interval | None, written: Callable[[float], str]) -> str:
    """Return a mean and its interval, such as "0.52 (0.40 to 0.61)". `written` formats each number."""
    if value is None:
        return "n/a"
    mean, low, high = value
    return with_interval(written(mean), written(low), written(high))


def sweep_sections(sweep: Sweep, subject: str) -> list[Section]:
    """Return a sweep's curves, map and table. `subject` is what was decomposed: "weights" or "change"."""
    sections = []
    if sweep.shares:
        sections.append(_curves_section(sweep, subject))
    maps = [_map_chart(loss, added) for loss, added in sweep.added_loss.items() if added]
    if maps:
        text = ["Each cell drops one band in one layer, and gives the loss that this adds."]
        sections.append(Section("Layer against band", text, maps))
    sections.append(_table_section(sweep))
    return sections


def _curves_section(sweep: Sweep, subject: str) -> Section:
    """Return a chart for each measure, against the share of components that is kept."""
    least_share = float(sweep.shares[0])
    if least_share < _LOG_AXIS_BELOW:
        axis = Scale("share of components kept (log scale)", least_share, 1, "~%", log=True)
    else:
        axis = Scale("share of components kept", 0, 1, "~%")
    colors = {label: curve.color for label, curve in _CURVES.items()}
    controls = [label for label, curve in _CURVES.items() if curve.control]

    measure_charts = []
    for measure in CAPTIONS:
        long = _curve_points(sweep, measure, from_zero=not axis.log)
        if not long.is_empty():
            name = f"bands-{measure.replace('_', '-')}"
            measure_charts.append(charts.mean_chart(name, axis, long, measure, colors, dashed=controls))
    text = [
        f"Each chosen matrix keeps only its largest, or only its smallest, singular components of the {subject}. "
        "Shading is the 95% interval over facts. The controls keep random components: as many of them, or as much "
        "energy (squared norm). The verdict compares the two ends on the same facts, averaged over these shares."
    ]
    return Section("Keeping one end", text, measure_charts)


def _curve_points(sweep: Sweep, measure: str, from_zero: bool) -> pl.DataFrame:
    """Return one measure along every curve as a long table, whose `step` is the share. Controls have no band."""
    rows = []
    for label, curve in _CURVES.items():
        for share, score in _scores_along(curve, sweep, from_zero).items():
            value = getattr(score, measure)
            if value is None:
                continue
            mean, low, high = value
            if curve.control:
                low = high = None
            rows.append((share, label, mean, low, high))
    return pl.DataFrame(rows, ["step", "series", "value", "low", "high"], orient="row")


def _scores_along(curve: _Curve, sweep: Sweep, from_zero: bool) -> dict[float, BandScore]:
    """Return a curve's scores by share, up to the unedited model. Empty unless every share was scored."""
    scores = {}
    if from_zero and ALL_DROPPED in sweep.scores:
        scores[0.0] = sweep.scores[ALL_DROPPED]
    for share in sweep.shares:
        name = edit_name(f"{curve.side}:{share}", curve.control)
        if name not in sweep.scores:
            return {}
        scores[float(share)] = sweep.scores[name]
    scores[1.0] = sweep.scores[UNEDITED]
    return scores


def _map_chart(loss: str, added_by_edit: dict[BandScore, float]) -> Chart:
    """Return a map of what is added to a loss by dropping each band in each row of layers."""
    rows = []
    for score, added in added_by_edit.items():
        assert score.band and score.layers
        rows.append((_range_label(score.band), _layers_label(score.layers), added, nats(round(added, 2))))
    cells = pl.DataFrame(rows, ["x", "y", "value", "text"], orient="row")
    domain = (0, max(_LEAST_MAP_SPAN, *cells["value"]))
    scheme = "blues" if loss == "form_loss" else "oranges"
    plot = heatmap(cells, "band dropped, largest first", "layer", domain, scheme)
    return Chart(f"map-{loss.replace('_', '-')}", f"{CAPTIONS[loss]} added", plot)


def _range_label(band: str) -> str:
    """Return a band such as "range:0.25-0.5" as "25–50%"."""
    start, end = band.removeprefix("range:").split("-")
    return f"{round(100 * float(start))}–{round(100 * float(end))}%"


def _layers_label(layers: tuple[int, ...]) -> str:
    if len(layers) == 1:
        return str(layers[0])
    return f"{layers[0]}–{layers[-1]}"


def _table_section(sweep: Sweep) -> Section:
    """Return the means under each edit to all the chosen layers, with its controls below it."""
    rows = [_table_row("unedited", sweep.scores[UNEDITED])]
    for score in sweep.scores.values():
        if not score.band or score.layers or score.control:
            continue
        action = "drop" if score.dropped else "keep"
        rows.append(_table_row(f"{action} {score.band}", score))
        for control in ("rank", "energy"):
            control_score = sweep.scores.get(edit_name(score.band, control, score.dropped))
            if control_score:
                rows.append(_table_row(f"\N{EM SPACE}random, equal {control}", control_score))
    table = Table(["", *CAPTIONS.values()], rows)
    return Section("Each edit", ["Brackets are 95% intervals over the facts."], tables=[table])


def _table_row(label: str, score: BandScore) -> list[str]:
    return [
        label,
        _with_interval(score.form_loss, nats),
        _with_interval(score.content_loss, nats),
        _with_interval(score.well_formed, percent),
        _with_interval(score.correct, percent),
    ]

"""The report of one setting of the theory model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from stagewise._analysis.claims import CLAIMS, KNOWS, judged, seeds_meeting
from stagewise._analysis.theory import CHANCE, Group, Run, size, trace
from stagewise._report import charts
from stagewise._report.charts import CONTENT, FORM, GREY, Axis, Scale
from stagewise._report.dates import dates_sentence, dates_table, learned_cell
from stagewise._report.page import Chart, Page, Section, Table, settings_table
from stagewise._report.plots import scatter
from stagewise._words import count

ABOUT = "the paper's model, as reconstructed"
HEADLINES = {
    "already_known": "The model had both parts before training",
    "content_only": "The model had the elementary part already, and learned the specialized part",
    "nothing_yet": "The model has learned neither part",
    "form_only": "The model has learned the elementary part, but not the specialized part",
    "content_partial": "The model has learned the elementary part, and some of the specialized part",
    "form_then_content": "The model learned the elementary part first, and the specialized part later",
    "content_then_form": "The model learned the specialized part first, and the elementary part later",
    "together": "The model learned both parts together",
    "undetermined": "These runs do not settle the order of the two parts",
}
PARTS = {"elementary, h": FORM, "specialized, g": CONTENT}
BLOCKS = {"W": FORM, "V": CONTENT}


def setting_page(manifest: dict[str, Any], items: pl.DataFrame, group: Group) -> Page:
    runs = group.sound or group.runs
    axis = Axis(max(int(run.steps[-1]) for run in runs), group.stages, ((runs[0].setting["switch"], "switch"),))
    sections = [
        _stages(group, runs, axis),
        *([_claims(group)] if judged(runs) else []),
        _data(items.filter(run=0), runs[0].setting),
        _weights(runs, axis),
        *([_bands(runs)] if judged(runs) else []),
        Section("This run", tables=[settings_table(manifest)]),
    ]
    if group.stages is None:
        return Page(ABOUT, "Every run diverged", "", _divergence(group), sections)
    return Page(ABOUT, HEADLINES[group.stages.verdict], group.stages.verdict, _summary(group), sections)


def _divergence(group: Group) -> list[str]:
    steps = [run.diverged for run in group.runs if run.diverged is not None]
    if not steps:
        return []
    return [
        f"{len(steps)} of {count(len(group.runs), 'seed')} diverged, the first by step {min(steps):,}. Try lower rates."
    ]


def median_aucs(runs: list[Run]) -> np.ndarray:
    """[h or g, at the switch or at the end]"""
    return np.median([run.auc[:, [run.switch, -1]] for run in runs], axis=0)


def _summary(group: Group) -> list[str]:
    assert group.stages is not None
    runs, last = group.sound, int(group.sound[0].steps[-1])
    h, g = median_aucs(runs)
    sentences = [
        *_divergence(group),
        dates_sentence(group.stages, 0, last, ("P, the elementary part (form),", "Q, the specialized part (content),")),
        f"From the switch to the end, the median AUC of {count(len(runs), 'seed')} went from {h[0]:.2f} to {h[1]:.2f} "
        f"for P, and from {g[0]:.2f} to {g[1]:.2f} for Q. "
        f"{sum(run.auc[1, -1] >= KNOWS for run in runs)} of them learned all of Q.",
    ]
    if runs[0].setting["schedule"] != "annealed":
        sentences.append("The rate does not drop here. The claims are judged at the same switch step all the same.")
    if len(group.runs) == 1:
        sentences.append("Seeds differ much in when Q is learned. --seeds 8 shows how much.")
    if group.predicted_step is not None:
        sentences.append(f"The mean-field equation has P learned by step {group.predicted_step:,}.")
    if not judged(runs):
        return [f"This run is unfinished: its last probe is at step {last:,}. No claim is judged.", *sentences]
    met = zip(CLAIMS, seeds_meeting(runs), strict=True)
    return sentences + [
        f"Claim {n} holds in {k} of {count(len(runs), 'seed')}: “{c.text}”." for n, (c, k) in enumerate(met, 1)
    ]


def _long(runs: list[Run], names: Mapping[str, str], values: Callable[[Run], Any]) -> pl.DataFrame:
    """A line for each run and name."""
    return pl.concat(
        pl.DataFrame({"step": run.steps, "series": name, "line": run.seed, "value": curve})
        for run in runs
        for name, curve in zip(names, values(run), strict=True)
    )


def _over_seeds(
    axis: Axis | Scale, each: pl.DataFrame, colors: Mapping[str, str], title: str, **more: Any
) -> charts.Spec:
    median = each.group_by("series", "step").agg(pl.median("value")).sort("series", "step")
    return charts.lines(axis, median, colors, title, each=each, **more)


def _stages(group: Group, runs: list[Run], axis: Axis) -> Section:
    losses = _long(runs, PARTS, lambda run: run.loss)
    n = len(runs[0].steps)
    mean_field = {"step": runs[0].steps, "series": "h, predicted", "line": -1, "value": group.predicted_loss[:n]}
    losses = pl.concat([losses, pl.DataFrame(mean_field).filter(pl.col("value").is_finite())])
    colors = {**PARTS, "h, predicted": GREY}
    drawn = [
        Chart(
            "stages",
            "Loss on fresh prompts",
            _over_seeds(
                axis, losses, colors, "logistic loss", domain=(0, 1.6 * CHANCE), dashed=["h, predicted"], dated=True
            ),
        ),
        Chart(
            "auc",
            "AUC on fresh prompts",
            _over_seeds(axis, _long(runs, PARTS, lambda run: run.auc), PARTS, "AUC", domain=(0, 1)),
        ),
    ]
    rows = [
        [
            run.seed,
            run.stages.verdict if run.diverged is None else f"diverged by step {run.diverged:,}",
            *(learned_cell(stage) for stage in (run.stages.form, run.stages.content)),
            *(f"{curve[run.switch]:.2f} → {curve[-1]:.2f}" for curve in run.auc),
        ]
        for run in group.runs
    ]
    text = [
        "h reads a token's elementary part P, which stands for form, and g its specialized part Q, which stands for "
        "content. Neither loss can reach zero, so each is dated against the level at which it flattens. Thick lines "
        "are medians and thin ones single seeds. An AUC of 0.75 means that one of Q's two negative clusters "
        "was learned.",
        "The first table dates the mean over seeds, with intervals over the choice of seeds. The second dates each.",
    ]
    each = Table(["seed", "verdict", "P learned", "Q learned", "AUC of h, switch → end", "AUC of g"], rows)
    return Section(
        "When each part was learned", text, drawn, [*([dates_table(group.stages)] if group.stages else []), each]
    )


def _claims(group: Group) -> Section:
    runs = judged(group.runs)

    def tally(met: int) -> str:
        return f"{'✓' if met == len(runs) else '✗' if met == 0 else '~'}\u00a0{met}\u00a0of\u00a0{len(runs)}"

    rows = []
    for n, claim in enumerate(CLAIMS, start=1):
        rows.append([f"{n}. {claim.text}", "all three of these", "", tally(sum(map(claim.met, runs)))])
        for criterion in claim.criteria:
            values = [value for value in map(criterion.measure, runs) if not np.isnan(value)]
            spread = f"{np.median(values):.2f} ({min(values):.2f} to {max(values):.2f})" if values else "n/a"
            rows.append(["", criterion.text, spread, tally(sum(map(criterion.met, runs)))])
    text = [
        "The criteria are our reading of the claims, and were fixed before they were run. “Late in stage one” is the "
        "median over its second half. Sizes are Frobenius norms. A simulation is evidence, not a proof."
    ]
    return Section("The five claims", text, tables=[Table(["claim", "criterion", "median (range)", "seeds"], rows)])


def _data(items: pl.DataFrame, setting: dict[str, Any]) -> Section:
    colors = {"y = +1": charts.PALETTE[1], "y = −1": charts.PALETTE[2]}
    items = items.head(512).with_columns(series=pl.col("label").replace_strict(dict(zip((1, -1), colors, strict=True))))
    present = setting["parts"] != "p"
    u, r = setting["u"] * present, setting["r"] * present
    q = items.unique("cluster").select("series", x=pl.col("cluster") * r, y=u)
    reach = setting["u"] * 1.2
    drawn = [
        Chart(
            "data-p",
            "P: a line separates the labels",
            scatter(items.select("series", x="p_along", y="p_across"), colors, "along w", "across w"),
        ),
        Chart(
            "data-q",
            "Q: no line separates them",
            scatter(q, colors, "along ζ", "along z", size=200, domains=((-reach, reach), (0, reach))),
        ),
    ]
    return Section("The data", ["The queries of the first seed's fresh prompts. Q has three distinct tokens."], drawn)


def _weights(runs: list[Run], axis: Axis) -> Section:
    parts = {"W, signal": FORM, "V, signal": CONTENT, "W, noise": FORM, "V, noise": CONTENT}
    sizes = _long(runs, parts, lambda run: [*size(run.signal), *size(run.noise)])
    first = runs[0]

    def spectrum(values: np.ndarray, title: str) -> charts.Spec:
        ends = values if values.shape[-1] <= 20 else values[..., [*range(10), *range(-10, 0)]]
        each = pl.concat(
            pl.DataFrame({"step": first.steps, "series": name, "line": k, "value": curve})
            for name, block in zip(BLOCKS, ends, strict=True)
            for k, curve in enumerate(block.T)
        )
        return charts.lines(axis, each, BLOCKS, title)

    drawn = [
        Chart("norms", "Signal and noise", _over_seeds(axis, sizes, parts, "Frobenius norm", dashed=list(parts)[2:])),
        Chart(
            "traces", "Traces", _over_seeds(axis, _long(runs, BLOCKS, lambda run: trace(run.weights)), BLOCKS, "trace")
        ),
        Chart(
            "eigenvalues",
            f"Eigenvalues, seed {first.seed}",
            spectrum(np.sort(np.linalg.eigvals(first.weights).real), "real part"),
        ),
        Chart(
            "singular-values",
            f"Singular values, seed {first.seed}",
            spectrum(np.linalg.svdvals(first.weights), "singular value"),
        ),
    ]
    text = [
        "The signal collects the gradients, and the noise the first weights and the gradient's noise. They add up to "
        "the weights. V and its mirror image along ζ do the same job, so V's trace has no fixed sign: singular "
        "values do not have that fault."
    ]
    return Section("The weights", text, drawn)


def _bands(runs: list[Run]) -> Section:
    bands = pl.concat(run.bands.with_columns(line=run.seed) for run in runs if run.bands is not None)
    setting = runs[0].setting
    axis = Scale("components kept", 0, 2 * setting["d"])
    drawn = []
    for when, step in (("switch", setting["switch"]), ("end", setting["steps"])):
        for side in ("largest", "smallest"):
            kept = bands.filter(step=step, side=side).rename(
                dict(zip(("elementary_auc", "specialized_auc"), PARTS, strict=True))
            )
            each = (
                kept.drop("step")
                .rename({"kept": "step"})
                .unpivot(list(PARTS), index=["step", "line"], variable_name="series")
            )
            drawn.append(
                Chart(
                    f"{side}-{when}",
                    f"Only the {side}, at the {when}",
                    _over_seeds(axis, each, PARTS, "AUC", domain=(0, 1)),
                )
            )
    text = ["The singular components of U, those of W and of V ranked together, with all but some of them removed."]
    return Section("What large and small components hold", text, drawn)

"""The report of one setting of the theory model."""

from itertools import product
from typing import Any

import polars as pl

from stagewise._paper.theory.analysis.claims import CLAIMS, KNOWS
from stagewise._paper.theory.analysis.results import TheoryAnalysis
from stagewise._paper.theory.analysis.runs import CHANCE
from stagewise._paper.theory.analysis.settings import BLOCKS, NORMS, PARTS, PREDICTED, Curves, SettingAnalysis
from stagewise._phrasing import count
from stagewise._report import charts
from stagewise._report.charts import CONTENT, FORM, GREY, Axis, Chart, Scale
from stagewise._report.dates import dates_table, learned_cell, stage_sentence
from stagewise._report.page import Page, Section, Table
from stagewise._report.plots import scatter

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
COLORS = dict(zip((*PARTS, *BLOCKS, *NORMS), (FORM, CONTENT) * 4, strict=True)) | {PREDICTED: GREY}


def setting_page(run: TheoryAnalysis) -> Page:
    (group,), setting = run.settings, run.history.manifest.settings
    axis = Axis(max(run.lines["auc"].median["step"]), group.stages, ((setting["switch"], "switch"),))
    sections = [
        _stages(group, run.lines, axis),
        *([_claims(group)] if group.judged else []),
        _data(run.prompts, setting),
        _weights(run.lines, (group.sound or group.runs)[0].seed, axis),
        *([_bands(run.lines, setting["d"])] if group.judged else []),
    ]
    if group.stages is None:
        return Page(ABOUT, "Every run diverged", _divergence(group), sections)
    headline = HEADLINES[group.stages.verdict]
    if group.stages.content_step is not None and group.all_of_q < len(group.sound):
        headline = headline.replace("the specialized part", "some of the specialized part").replace(
            "both parts", "the elementary part and some of the specialized part"
        )
    return Page(ABOUT, headline, _summary(group), sections)


def _divergence(group: SettingAnalysis) -> list[str]:
    steps = [run.diverged for run in group.runs if run.diverged is not None]
    if not steps:
        return []
    return [
        f"{len(steps)} of {count(len(group.runs), 'seed')} diverged, the first by step {min(steps):,}. Lower --lr1."
    ]


def _summary(group: SettingAnalysis) -> list[str]:
    assert group.stages is not None
    runs, last = group.sound, int(group.sound[0].steps[-1])
    (h, g), q = group.aucs, group.stages.content
    partly = group.stages.content_step is not None and group.all_of_q < len(runs)
    sentences = [
        *_divergence(group),
        stage_sentence("P, the elementary part (form),", group.stages.form, 0, last),
        stage_sentence(
            f"{'As much as was learned of ' if partly else ''}Q, the specialized part (content),", q, 0, last
        ),
        group.stages.reason if group.stages.verdict == "undetermined" else "",
        f"From the switch to the end, the median AUC of {count(len(runs), 'seed')} went from {h[0]:.2f} to {h[1]:.2f} "
        f"for P, and from {g[0]:.2f} to {g[1]:.2f} for Q. "
        f"All of Q, which takes an AUC of {KNOWS}, was learned in {group.all_of_q} of {count(len(runs), 'seed')}.",
    ]
    if runs[0].setting["schedule"] != "annealed":
        sentences.append("The learning rate does not drop here. The claims are still judged at the --switch step.")
    if len(group.runs) == 1:
        sentences.append("Seeds differ much in when Q is learned. --seeds 8 shows how much.")
    if group.predicted_step is not None:
        sentences.append(f"The mean-field equation has P learned by step {group.predicted_step:,}.")
    if not group.judged:
        return [f"This run is unfinished: its last probe is at step {last:,}. No claim is judged.", *sentences]
    for n, (claim, met) in enumerate(zip(CLAIMS, group.claims, strict=True), 1):
        unmet = [own.text for name, own in claim.criteria.items() if group.criteria[name].met < group.judged]
        why = f" Not met{' in some' if met else ''}: {'; '.join(unmet)}." if unmet else ""
        sentences.append(f"Claim {n} holds in {met} of {count(len(runs), 'seed')}: “{claim.text}”.{why}")
    return sentences


def _over_seeds(axis: Axis | Scale, curves: Curves, title: str, **more: Any) -> charts.Spec:
    return charts.lines(axis, curves.median, COLORS, title, each=curves.each, **more)


def _stages(group: SettingAnalysis, lines: dict[str, Curves], axis: Axis) -> Section:
    loss = _over_seeds(axis, lines["loss"], "logistic loss", domain=(0, 1.6 * CHANCE), dashed=[PREDICTED], dated=True)
    drawn = [
        Chart("stages", "Loss on fresh prompts", loss),
        Chart("auc", "AUC on fresh prompts", _over_seeds(axis, lines["auc"], "AUC", domain=(0, 1))),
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
        "are medians and thin ones single seeds. Where Q has three distinct tokens, an AUC of 0.75 means that "
        "one of its two negative clusters was learned.",
        "The first table dates the mean over seeds, with intervals over the choice of seeds. The second dates each.",
    ]
    each = Table(["seed", "verdict", "P learned", "Q learned", "AUC of h, switch → end", "AUC of g"], rows)
    return Section(
        "When each part was learned", text, drawn, [*([dates_table(group.stages)] if group.stages else []), each]
    )


def _claims(group: SettingAnalysis) -> Section:
    def tally(met: int) -> str:
        return f"{'✓' if met == group.judged else '✗' if met == 0 else '~'}\u00a0{met}\u00a0of\u00a0{group.judged}"

    rows = []
    for n, (claim, seeds) in enumerate(zip(CLAIMS, group.claims, strict=True), start=1):
        rows.append([f"{n}. {claim.text}", "all three of these", "", tally(seeds)])
        for name, criterion in claim.criteria.items():
            met, spread = group.criteria[name]
            rows.append(
                ["", criterion.text, "{:.2f} ({:.2f} to {:.2f})".format(*spread) if spread else "n/a", tally(met)]
            )
    text = [
        "The criteria are our reading of the claims, and were fixed before they were run. “Late in stage one” is the "
        "median over its second half. Sizes are Frobenius norms. A simulation is evidence, not a proof."
    ]
    return Section("The five claims", text, tables=[Table(["claim", "criterion", "median (range)", "seeds"], rows)])


def _data(items: pl.DataFrame, setting: dict[str, Any]) -> Section:
    colors = {"y = +1": charts.PALETTE[1], "y = −1": charts.PALETTE[2]}
    items = items.head(512).with_columns(series=pl.col("label").replace_strict(dict(zip((1, -1), colors, strict=True))))
    p_spec = scatter(items.select("series", x="p_along", y="p_across"), colors, "along w", "across w")
    if setting.get("tokens") == "notebook":
        q_spec = scatter(items.select("series", x="q_along", y="q_across"), colors, "along ζ", "across ζ")
        about = "Each token has its own z, as in the authors' notebook, so Q's labels overlap."
    else:
        u, r = (0, 0) if setting["parts"] == "p" else (setting["u"], setting["r"])
        q = items.unique("cluster").select("series", x=pl.col("cluster") * r, y=u)
        reach = setting["u"] * 1.2
        q_spec = scatter(q, colors, "along ζ", "along z", size=200, domains=((-reach, reach), (0, reach)))
        about = "Q has three distinct tokens."
    drawn = [
        Chart("data-p", "P: a line separates the labels", p_spec),
        Chart("data-q", "Q: no line separates them", q_spec),
    ]
    return Section("The data", [f"The queries of the first seed's fresh prompts. {about}"], drawn)


def _weights(lines: dict[str, Curves], seed: int, axis: Axis) -> Section:
    def spectrum(name: str, caption: str, title: str) -> Chart:
        return Chart(name, f"{caption}, seed {seed}", charts.lines(axis, lines[name].each, COLORS, title))

    drawn = [
        Chart("norms", "Signal and noise", _over_seeds(axis, lines["norms"], "Frobenius norm", dashed=NORMS[2:])),
        Chart("traces", "Traces", _over_seeds(axis, lines["traces"], "trace")),
        spectrum("eigenvalues", "Eigenvalues", "real part"),
        spectrum("singular-values", "Singular values", "singular value"),
    ]
    text = [
        "The signal collects the gradients, and the noise the first weights and the gradient's noise. They add up to "
        "the weights. V and its mirror image along ζ do the same job, so V's trace has no fixed sign: singular "
        "values do not have that fault."
    ]
    return Section("The weights", text, drawn)


def _bands(lines: dict[str, Curves], d: int) -> Section:
    axis, drawn = Scale("components kept", 0, 2 * d), []
    for when, side in product(("switch", "end"), ("largest", "smallest")):
        spec = _over_seeds(axis, lines[f"{side}-{when}"], "AUC", domain=(0, 1))
        drawn.append(Chart(f"{side}-{when}", f"Only the {side}, at the {when}", spec))
    text = ["The singular components of U, those of W and of V ranked together, with all but some of them removed."]
    return Section("What large and small components hold", text, drawn)

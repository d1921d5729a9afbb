"""The report of one setting of the theory model."""

from itertools import product
from typing import Any

import polars as pl

from stagewise._paper.theory.analysis.claims import CLAIMS, LEARNED_AUC
from stagewise._paper.theory.analysis.curves import BLOCKS, NOISE_NORMS, PARTS, PREDICTED, SIGNAL_NORMS, Curves
from stagewise._paper.theory.analysis.results import TheoryAnalysis
from stagewise._paper.theory.analysis.runs import CHANCE_LOSS, Run
from stagewise._paper.theory.analysis.settings import SettingAnalysis, Spread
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
# Each pair of series has P's first, and Q's second.
SERIES_PAIRS = (PARTS, BLOCKS, SIGNAL_NORMS, NOISE_NORMS)
COLORS = {name: color for pair in SERIES_PAIRS for name, color in zip(pair, (FORM, CONTENT), strict=True)}
COLORS[PREDICTED] = GREY
LABEL_NAMES = {1: "y = +1", -1: "y = −1"}
LABEL_COLORS = {LABEL_NAMES[1]: charts.PALETTE[1], LABEL_NAMES[-1]: charts.PALETTE[2]}
MOST_QUERIES_DRAWN = 512


def setting_page(analysis: TheoryAnalysis) -> Page:
    """Return the page of a folder that holds one setting."""
    (setting,) = analysis.settings
    parameters = analysis.history.manifest.settings
    curves = analysis.chart_curves
    last_step = max(curves["auc"].median["step"])
    axis = Axis(last_step, setting.stages, marks=((parameters["switch"], "switch"),))

    sections = [_stages_section(setting, curves, axis)]
    if setting.judged:
        sections.append(_claims_section(setting))
    sections.append(_data_section(analysis.prompts, parameters))
    sections.append(_weights_section(curves, setting.charted[0].seed, axis))
    if setting.judged:
        sections.append(_bands_section(curves, parameters["d"]))

    if setting.stages is None:
        return Page(ABOUT, "Every run diverged", _divergence_sentences(setting), sections)
    return Page(ABOUT, _headline(setting), _summary(setting), sections)


def _q_is_partly_learned(setting: SettingAnalysis) -> bool:
    """Return whether Q's stage has ended, though some seed has not learned all of Q."""
    assert setting.stages is not None
    return setting.stages.content_step is not None and setting.all_of_q < len(setting.stable)


def _headline(setting: SettingAnalysis) -> str:
    assert setting.stages is not None
    headline = HEADLINES[setting.stages.verdict]
    if _q_is_partly_learned(setting):
        headline = headline.replace("the specialized part", "some of the specialized part")
        headline = headline.replace("both parts", "the elementary part and some of the specialized part")
    return headline


def _summary(setting: SettingAnalysis) -> list[str]:
    """Return the summary of a setting in which some run did not diverge."""
    last_step = int(setting.stable[0].steps[-1])
    sentences = [*_divergence_sentences(setting), *_stage_sentences(setting, last_step), _auc_sentence(setting)]
    if setting.stable[0].setting["schedule"] != "annealed":
        sentences.append("The learning rate does not drop here. The claims are still judged at the --switch step.")
    if len(setting.runs) == 1:
        sentences.append("Seeds differ much in when Q is learned. --seeds 8 shows how much.")
    if setting.predicted_step is not None:
        sentences.append(f"The mean-field equation has P learned by step {setting.predicted_step:,}.")
    if not setting.judged:
        return [f"This run is unfinished: its last probe is at step {last_step:,}. No claim is judged.", *sentences]
    return [*sentences, *_claim_sentences(setting)]


def _divergence_sentences(setting: SettingAnalysis) -> list[str]:
    """Return a sentence on the seeds that diverged, if any did."""
    steps = [run.diverged_at for run in setting.runs if run.diverged_at is not None]
    if not steps:
        return []
    seeds = count(len(setting.runs), "seed")
    return [f"{len(steps)} of {seeds} diverged, the first by step {min(steps):,}. Lower --lr1."]


def _stage_sentences(setting: SettingAnalysis, last_step: int) -> list[str]:
    """Return when P and Q were learned, and the reason if their order is not settled."""
    stages = setting.stages
    assert stages is not None
    q_name = "Q, the specialized part (content),"
    if _q_is_partly_learned(setting):
        q_name = f"As much as was learned of {q_name}"
    sentences = [
        stage_sentence("P, the elementary part (form),", stages.form, 0, last_step),
        stage_sentence(q_name, stages.content, 0, last_step),
    ]
    if stages.verdict == "undetermined":
        sentences.append(stages.reason)
    return sentences


def _auc_sentence(setting: SettingAnalysis) -> str:
    h_auc, g_auc = setting.aucs
    seeds = count(len(setting.stable), "seed")
    return (
        f"From the switch to the end, the median AUC of {seeds} went from {h_auc.at_switch:.2f} to {h_auc.at_end:.2f} "
        f"for P, and from {g_auc.at_switch:.2f} to {g_auc.at_end:.2f} for Q. "
        f"All of Q, which takes an AUC of {LEARNED_AUC}, was learned in {setting.all_of_q} of {seeds}."
    )


def _claim_sentences(setting: SettingAnalysis) -> list[str]:
    """Return, for each claim, in how many seeds it holds and which of its criteria some seed fails."""
    seeds = count(len(setting.stable), "seed")
    sentences = []
    for number, (claim, met) in enumerate(zip(CLAIMS, setting.claims, strict=True), start=1):
        sentence = f"Claim {number} holds in {met} of {seeds}: “{claim.text}”."
        unmet = [
            criterion.text for name, criterion in claim.criteria.items() if setting.criteria[name].met < setting.judged
        ]
        if unmet:
            label = "Not met in some" if met else "Not met"
            sentence += f" {label}: {'; '.join(unmet)}."
        sentences.append(sentence)
    return sentences


def _over_seeds(axis: Axis | Scale, curves: Curves, title: str, **options: Any) -> charts.Spec:
    """Return a chart with a thick line for each series' median, and a thin one for each seed."""
    return charts.lines(axis, curves.median, COLORS, title, faint=curves.lines, **options)


def _stages_section(setting: SettingAnalysis, curves: dict[str, Curves], axis: Axis) -> Section:
    loss_domain = (0, 1.6 * CHANCE_LOSS)
    loss_spec = _over_seeds(axis, curves["loss"], "logistic loss", domain=loss_domain, dashed=[PREDICTED], dated=True)
    auc_spec = _over_seeds(axis, curves["auc"], "AUC", domain=(0, 1))
    figures = [Chart("stages", "Loss on fresh prompts", loss_spec), Chart("auc", "AUC on fresh prompts", auc_spec)]
    text = [
        "h reads a token's elementary part P, which stands for form, and g its specialized part Q, which stands for "
        "content. Neither loss can reach zero, so each is dated against the level at which it flattens. Thick lines "
        "are medians and thin ones single seeds. Where Q has three distinct tokens, an AUC of 0.75 means that "
        "one of its two negative clusters was learned.",
        "The first table dates the mean over seeds, with intervals over the choice of seeds. The second dates each.",
    ]
    tables = []
    if setting.stages:
        tables.append(dates_table(setting.stages))
    header = ["seed", "verdict", "P learned", "Q learned", "AUC of h, switch → end", "AUC of g"]
    tables.append(Table(header, [_seed_row(run) for run in setting.runs]))
    return Section("When each part was learned", text, figures, tables)


def _seed_row(run: Run) -> list[object]:
    verdict = run.stages.verdict if run.diverged_at is None else f"diverged by step {run.diverged_at:,}"
    aucs = [f"{curve[run.switch]:.2f} → {curve[-1]:.2f}" for curve in run.auc]
    return [run.seed, verdict, learned_cell(run.stages.form), learned_cell(run.stages.content), *aucs]


def _claims_section(setting: SettingAnalysis) -> Section:
    rows = []
    for number, (claim, met) in enumerate(zip(CLAIMS, setting.claims, strict=True), start=1):
        rows.append([f"{number}. {claim.text}", "all three of these", "", _tally_cell(met, setting.judged)])
        for name, criterion in claim.criteria.items():
            tally = setting.criteria[name]
            rows.append(["", criterion.text, _spread_cell(tally.spread), _tally_cell(tally.met, setting.judged)])
    text = [
        "The criteria are our reading of the claims, and were fixed before they were run. “Late in stage one” is the "
        "median over its second half. Sizes are Frobenius norms. A simulation is evidence, not a proof."
    ]
    return Section("The five claims", text, tables=[Table(["claim", "criterion", "median (range)", "seeds"], rows)])


def _tally_cell(met: int, judged: int) -> str:
    """Return a cell such as "~ 3 of 8", which does not wrap."""
    if met == judged:
        mark = "✓"
    elif met == 0:
        mark = "✗"
    else:
        mark = "~"
    return f"{mark} {met} of {judged}".replace(" ", "\N{NO-BREAK SPACE}")


def _spread_cell(spread: Spread | None) -> str:
    if spread is None:
        return "n/a"
    return f"{spread.median:.2f} ({spread.least:.2f} to {spread.most:.2f})"


def _data_section(prompts: pl.DataFrame, parameters: dict[str, Any]) -> Section:
    queries = prompts.head(MOST_QUERIES_DRAWN).with_columns(series=pl.col("label").replace_strict(LABEL_NAMES))
    p_spec = scatter(queries.select("series", x="p_along", y="p_across"), LABEL_COLORS, "along w", "across w")
    if parameters.get("tokens") == "notebook":
        q_spec = scatter(queries.select("series", x="q_along", y="q_across"), LABEL_COLORS, "along ζ", "across ζ")
        about_q = "Each token has its own z, as in the authors' notebook, so Q's labels overlap."
    else:
        q_spec = _centres_spec(queries, parameters)
        about_q = "Q has three distinct tokens."
    figures = [
        Chart("data-p", "P: a line separates the labels", p_spec),
        Chart("data-q", "Q: no line separates them", q_spec),
    ]
    return Section("The data", [f"The queries of the first seed's fresh prompts. {about_q}"], figures)


def _centres_spec(queries: pl.DataFrame, parameters: dict[str, Any]) -> charts.Spec:
    """Return the chart of Q's three tokens, in the plane of ζ and z."""
    has_q = parameters["parts"] != "p"
    z_length = parameters["u"] if has_q else 0
    zeta_length = parameters["r"] if has_q else 0
    one_per_cluster = queries.unique("cluster", maintain_order=True)
    centres = one_per_cluster.select("series", x=pl.col("cluster") * zeta_length, y=z_length)
    reach = parameters["u"] * 1.2
    return scatter(centres, LABEL_COLORS, "along ζ", "along z", size=200, domains=((-reach, reach), (0, reach)))


def _weights_section(curves: dict[str, Curves], seed: int, axis: Axis) -> Section:
    """Return the section on the weights. The spectra are those of the one `seed`."""

    def spectrum_chart(name: str, caption: str, title: str) -> Chart:
        return Chart(name, f"{caption}, seed {seed}", charts.lines(axis, curves[name].lines, COLORS, title))

    figures = [
        Chart("norms", "Signal and noise", _over_seeds(axis, curves["norms"], "Frobenius norm", dashed=NOISE_NORMS)),
        Chart("traces", "Traces", _over_seeds(axis, curves["traces"], "trace")),
        spectrum_chart("eigenvalues", "Eigenvalues", "real part"),
        spectrum_chart("singular-values", "Singular values", "singular value"),
    ]
    text = [
        "The signal collects the gradients, and the noise the first weights and the gradient's noise. They add up to "
        "the weights. V and its mirror image along ζ do the same job, so V's trace has no fixed sign: singular "
        "values do not have that fault."
    ]
    return Section("The weights", text, figures)


def _bands_section(curves: dict[str, Curves], d: int) -> Section:
    axis = Scale("components kept", 0, 2 * d)
    figures = []
    for moment, side in product(("switch", "end"), ("largest", "smallest")):
        name = f"{side}-{moment}"
        spec = _over_seeds(axis, curves[name], "AUC", domain=(0, 1))
        figures.append(Chart(name, f"Only the {side}, at the {moment}", spec))
    text = ["The singular components of U, those of W and of V ranked together, with all but some of them removed."]
    return Section("What large and small components hold", text, figures)

"""The report of one setting of the theory model."""

from itertools import product
from typing import Any

import polars as pl

from stagewise._paper.theory.analysis.claims import CLAIMS, LEARNED_AUC
from stagewise._paper.theory.analysis.curves import BLOCKS, NOISE_NORMS, PARTS, PREDICTED, SIGNAL_NORMS, Curves
from stagewise._paper.theory.analysis.results import TheoryAnalysis
from stagewise._paper.theory.analysis.runs import CHANCE_LOSS, Run
from stagewise._paper.theory.analysis.settings import SettingAnalysis, spread_of
from stagewise._paper.theory.claims_section import claim_sentences, claims_section, claims_table
from stagewise._phrasing import count, nats
from stagewise._report import charts
from stagewise._report.axes import Axis, Scale
from stagewise._report.charts import Chart
from stagewise._report.dates import dates_table, learned_cell, stage_sentence
from stagewise._report.figures import Figure, Figures
from stagewise._report.glance import Table
from stagewise._report.layers import CONTENT, FORM, GREY, PALETTE, Plot
from stagewise._report.page import Page, Section
from stagewise._report.plots import scatter

ABOUT = "the one-layer model of Gong, Teng and Liu, as reconstructed"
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
LABEL_COLORS = {LABEL_NAMES[1]: PALETTE[1], LABEL_NAMES[-1]: PALETTE[2]}
MOST_QUERIES_DRAWN = 512
CLAIM_ON_Q = 2  # The place in `CLAIMS` of the one that says that Q is learned.
PARTS_TERMS = "The elementary part P stands for the form of an answer, and the specialized part Q for its content."


def setting_page(analysis: TheoryAnalysis) -> Page:
    """Return the page of a folder that holds one setting."""
    (setting,) = analysis.settings
    parameters = analysis.history.manifest.settings
    curves = analysis.chart_curves
    last_step = max(curves["auc"].median["step"])
    q_name = "Q" if _in_most(setting.all_of_q, setting) else "some of Q"
    axis = Axis(
        last_step, setting.stages, marks=((parameters["switch"], _switch_label(parameters)),), names=("P", q_name)
    )

    sections = [_stages_section(setting, curves, axis)]
    if setting.judged:
        sections.append(claims_section(setting))
    sections.append(_data_section(analysis.prompts, parameters))
    sections.append(_weights_section(curves, setting.charted[0].seed, axis))
    if setting.judged:
        sections.append(_bands_section(curves, parameters["d"]))

    if setting.stages is None:
        summary = _divergence_sentences(setting)
        return Page(ABOUT, "Every run diverged", summary, sections, reasons=summary)
    return Page(
        ABOUT,
        _headline(setting),
        _summary(setting),
        sections,
        next_step=_next_step(setting),
        reasons=_reasons(setting),
        figures=_figures(setting),
        table=claims_table(setting) if setting.judged else None,
    )


def _switch_label(parameters: dict[str, Any]) -> str:
    event = "the learning rate drops" if parameters["schedule"] == "annealed" else "stage one ends"
    return f"{event}: step {parameters['switch']:,}"


def _q_is_partly_learned(setting: SettingAnalysis) -> bool:
    """Return whether Q's stage has ended, though some seed has not learned all of Q."""
    assert setting.stages is not None
    return setting.stages.content_step is not None and setting.all_of_q < len(setting.stable)


def _in_most(seeds: int | None, setting: SettingAnalysis) -> bool:
    return seeds is not None and seeds > setting.judged / 2


def _headline(setting: SettingAnalysis) -> str:
    """Say what the model learned, by the claims' own criteria. The dated stages say only in which order."""
    assert setting.stages is not None
    if not setting.judged:
        return HEADLINES[setting.stages.verdict]
    has_p = _in_most(setting.criteria["p_kept"].met, setting)
    has_q = _in_most(setting.behaviour[CLAIM_ON_Q], setting)
    q_name = "the specialized part" if _in_most(setting.all_of_q, setting) else "some of the specialized part"
    if not has_q:
        return HEADLINES["form_only" if has_p else "nothing_yet"]
    if not has_p:
        return f"The model has learned {q_name}, but not the elementary part"
    headlines_by_order = {
        "form_then_content": f"The model learned the elementary part first, and {q_name} later",
        "content_then_form": f"The model learned {q_name} first, and the elementary part later",
        "together": f"The model learned the elementary part and {q_name} together",
    }
    unordered = f"The model has learned the elementary part and {q_name}, in an order that these runs do not settle"
    return headlines_by_order.get(setting.stages.verdict, unordered)


def _reasons(setting: SettingAnalysis) -> list[str]:
    """Return what the two parts stand for, and for which claims the mechanism is not found."""
    sentences = [*_divergence_sentences(setting), PARTS_TERMS]
    unexplained = [claim for claim, met in zip(CLAIMS, setting.mechanism, strict=True) if not _in_most(met, setting)]
    if setting.judged and unexplained:
        sentences.append(
            f"For {len(unexplained)} of the paper's five claims, the weights mostly do not behave as it says."
        )
    return sentences


def _figures(setting: SettingAnalysis) -> Figures:
    """Return each part's AUC at the end beside that at the switch, and the signal's training loss."""
    figures = []
    for output, name in enumerate(PARTS):
        spread = spread_of([run.auc[output, -1] for run in setting.stable])
        if spread:
            at_switch = setting.aucs[output].at_switch
            bounds = (spread.least, spread.most)
            basis = "0.5 is chance"
            figures.append(Figure(f"AUC on the {name}", spread.median, bounds, at_switch, basis, written=nats))
    loss = setting.signal_loss
    if loss:
        label = "Training loss on P after stage one"
        basis = "without the weights' noise; 0.69 is chance"
        figures.append(Figure(label, loss.median, (loss.least, loss.most), basis=basis, written=nats))
    now = f"the median of {len(setting.stable)} seeds" if len(setting.stable) > 1 else ""
    return Figures(figures, before="after stage one", interval="range of the seeds", now=now)


def _next_step(setting: SettingAnalysis) -> str:
    if len(setting.stable) < len(setting.runs):
        return "Lower --lr1, so that no seed diverges."
    if len(setting.runs) == 1:
        return "Seeds differ much in when Q is learned. --seeds 8 shows how much."
    return "See whether this holds in other settings, such as other dimensions with --vary d=5,10,20."


def _summary(setting: SettingAnalysis) -> list[str]:
    """Return the summary of a setting in which some run did not diverge."""
    last_step = int(setting.stable[0].steps[-1])
    sentences = [*_divergence_sentences(setting), *_stage_sentences(setting, last_step), _auc_sentence(setting)]
    if setting.stable[0].setting["schedule"] != "annealed":
        sentences.append("The learning rate does not drop here. The claims are still judged at the --switch step.")
    if setting.predicted_step is not None:
        sentences.append(f"The mean-field equation has P learned by step {setting.predicted_step:,}.")
    if not setting.judged:
        return [f"This run is unfinished: its last probe is at step {last_step:,}. No claim is judged.", *sentences]
    return [*sentences, *claim_sentences(setting)]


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
    subject = f"the median AUC of {seeds}" if len(setting.stable) > 1 else "the AUC"
    return (
        f"From the switch to the end, {subject} went from {h_auc.at_switch:.2f} to {h_auc.at_end:.2f} "
        f"for P, and from {g_auc.at_switch:.2f} to {g_auc.at_end:.2f} for Q. "
        f"All of Q, which takes an AUC of {LEARNED_AUC}, was learned in {setting.all_of_q} of {seeds}."
    )


def _over_seeds(axis: Axis | Scale, curves: Curves, title: str, **options: Any) -> Plot:
    """Return a chart with a thick line for each series' median, and a thin one for each seed."""
    return charts.lines(axis, curves.median, COLORS, title, faint=curves.lines, **options)


def _stages_section(setting: SettingAnalysis, curves: dict[str, Curves], axis: Axis) -> Section:
    loss_domain = (0, 1.6 * CHANCE_LOSS)
    loss_plot = _over_seeds(axis, curves["loss"], "logistic loss", domain=loss_domain, dashed=[PREDICTED])
    auc_plot = _over_seeds(axis, curves["auc"], "AUC", domain=(0, 1))
    seed_count = len(setting.charted)
    seeds = f": the median of {seed_count} seeds, with the dates of their mean" if seed_count > 1 else ""
    figures = [
        Chart("stages", f"Loss on fresh prompts{seeds}", loss_plot),
        Chart("auc", "AUC on fresh prompts", auc_plot),
    ]
    if "signal-loss" in curves:
        signal_plot = _over_seeds(axis, curves["signal-loss"], "logistic loss", domain=loss_domain)
        figures.append(
            Chart("signal-loss", "Loss on the training prompts, under the signal weights alone", signal_plot)
        )
    text = [
        f"{PARTS_TERMS} Each has its own output. "
        "Neither loss can reach zero, so each is dated against the level at which it flattens. Thick lines "
        "are medians and thin ones single seeds. Where Q has three distinct tokens, an AUC of 0.75 means that "
        "one of its two negative clusters was learned.",
        "The first table dates the mean over seeds, with intervals over the choice of seeds. The second dates each.",
    ]
    tables = []
    if setting.stages:
        tables.append(dates_table(setting.stages, axis.names))
    header = ["seed", "verdict", "P learned", "Q learned", "AUC on P, switch → end", "AUC on Q"]
    tables.append(Table(header, [_seed_row(run) for run in setting.runs]))
    return Section("When each part was learned", text, figures, tables)


def _seed_row(run: Run) -> list[object]:
    verdict = run.stages.verdict if run.diverged_at is None else f"diverged by step {run.diverged_at:,}"
    aucs = [f"{curve[run.switch]:.2f} → {curve[-1]:.2f}" for curve in run.auc]
    return [run.seed, verdict, learned_cell(run.stages.form), learned_cell(run.stages.content), *aucs]


def _data_section(prompts: pl.DataFrame, parameters: dict[str, Any]) -> Section:
    queries = prompts.head(MOST_QUERIES_DRAWN).with_columns(series=pl.col("label").replace_strict(LABEL_NAMES))
    p_plot = scatter(queries.select("series", x="p_along", y="p_across"), LABEL_COLORS, "along w", "across w")
    if parameters.get("tokens") == "notebook":
        q_plot = scatter(queries.select("series", x="q_along", y="q_across"), LABEL_COLORS, "along ζ", "across ζ")
        about_q = "Each token has its own z, as in the authors' notebook, so Q's labels overlap."
    else:
        q_plot = _centres_plot(queries, parameters)
        about_q = "Q has three distinct tokens."
    figures = [
        Chart("data-p", "P: a line separates the labels", p_plot),
        Chart("data-q", "Q: no line separates them", q_plot),
    ]
    return Section("The data", [f"The queries of the first seed's fresh prompts. {about_q}"], figures)


def _centres_plot(queries: pl.DataFrame, parameters: dict[str, Any]) -> Plot:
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
        Chart(
            "norms",
            "Size of the signal and of the noise, in W (which reads P) and V (which reads Q)",
            _over_seeds(axis, curves["norms"], "Frobenius norm", dashed=NOISE_NORMS),
        ),
        Chart(
            "traces", "Traces of W (which reads P) and V (which reads Q)", _over_seeds(axis, curves["traces"], "trace")
        ),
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
        plot = _over_seeds(axis, curves[name], "AUC", domain=(0, 1))
        figures.append(Chart(name, f"AUC with only the {side} singular components, at the {moment}", plot))
    text = ["The singular components of U, those of W and of V ranked together, with all but some of them removed."]
    return Section("What large and small components hold", text, figures)

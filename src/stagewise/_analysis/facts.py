"""The analysis of a run on facts."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from stagewise._analysis.answers import answers_to_show
from stagewise._analysis.costs import Asides, Costs, Spoiled, asides_at, costs_between
from stagewise._analysis.decision import Best, Fitness, best_of, fitness_of
from stagewise._analysis.findings import Findings, find
from stagewise._analysis.means import CORRECT, MEANS, Means, PairMeans, mean, means_by, means_of, weighted
from stagewise._analysis.pairs import Grammar, grammar_of
from stagewise._analysis.recall import Graded, graded_of, group_means, known_shares, sample_recall
from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import Sample, checked, date_facts, scored
from stagewise._data.corpus import TRAINED, Kind, too_few_facts_note
from stagewise._record.corpus import stored_kinds
from stagewise._record.folder import FINISHED, Line, RunFolder
from stagewise._record.replies import OUTSIDE, judge_of, question_counts, stored_replies
from stagewise._stages.finder import Dating, Stages
from stagewise._stages.verdict import UNDETERMINED

MAX_KINDS = 12
_CURVES = (*MEANS, *(mean(pl.col("outcome") == name).alias(name) for name in ("wrong", "malformed")))


@dataclass(frozen=True)
class Recited:
    """A section's trained facts that cannot be copied, and the shares that are `correct` now and were `before`."""

    file: str
    section: str
    line: int
    items: int
    before: float
    correct: float


@dataclass(frozen=True)
class FactsResult(Result, Graded):
    """The last probe's means by `groups`, its shares of minimal `pairs` by field, and steering's `decisions`.

    `costs` are those of the last step. `best_step` is the one to use, for `best_reason`; a scan names its checkpoint.
    Documents have `sections`.
    """

    groups: dict[str, Means]
    pairs: dict[str, PairMeans]
    decisions: tuple[dict[str, Any], ...]
    costs: Costs
    best_step: int | None
    best_reason: str
    best_checkpoint: str | None
    sections: tuple[Recited, ...]


class KindAnalysis(NamedTuple):
    """A kind's trained facts at the last probe. The largest kinds that were sampled have `curves` and `stages`."""

    kind: Kind
    means: Means
    curves: pl.DataFrame | None
    stages: Stages | None


@dataclass(frozen=True)
class FactsAnalysis(Analysis):
    """Curves follow the sample. `last` and all the means are of every fact that the last probe scored."""

    result: FactsResult
    stages: Stages
    overruled: str | None  # the sample's own verdict, if the full probes gave another
    progress: pl.DataFrame  # of `form` and `content`, by step, as they were dated
    findings: Findings
    fitness: Fitness
    best: Best | None
    asides: Asides  # at the last probe
    spoiled: Spoiled
    cost_curves: pl.DataFrame
    group_curves: pl.DataFrame
    before: dict[str, Means]
    graded_before: Graded  # at the first probe
    replies: pl.DataFrame | None  # a row for each question that the last probe asked
    questions: dict[str, int]  # by group, how many there are
    recall_curves: pl.DataFrame  # of the sampled questions, by step and group
    apart: dict[str, Means]  # the trained facts that were `known`, and those with the `answer_in_prompt`
    kinds: dict[str, KindAnalysis]
    items: pl.DataFrame
    last: pl.DataFrame
    answers: list[dict[str, Any]]  # some facts, each with what the model `said` whenever that changed
    grammar: Grammar | None

    @property
    def known(self) -> dict[str, float]:
        """By group, the share of questions that are graded right. With no replies, that of facts that are correct."""
        return known_shares(self.result.groups, self.result.recall)

    @property
    def recites(self) -> bool:
        """Whether the trained facts lie in passages, and so cannot be asked for."""
        return not self.items.filter(group=TRAINED)["prompt"].str.len_bytes().sum()

    @property
    def completes(self) -> bool:
        """Whether the trained prompts are sentences for the answer to finish, and no questions, chats or passages."""
        plain = pl.col("earlier_turns").is_null() & pl.col("prompt").str.contains(r"[^?？\s]$")
        return not self.history.manifest.origin.prefix and self.items.filter(group=TRAINED).select(plain.all()).item()


def analyse_facts(folder: RunFolder) -> FactsAnalysis:
    history = History(folder)
    source, full = Sample(folder, history.steps[0]), history.probes[-1]["full"]
    items = source.items.with_columns(weight=1.0) if full else weighted(source.items)
    sample, last = source.at(history.steps), scored(items, source.results(history.steps[-1]))
    first = scored(last.select(items.columns), source.first)
    probed, trained = sample.filter(group=TRAINED), last.filter(group=TRAINED)
    dating = date_facts(probed)
    recall_curves = _recall_curves(folder, history.probes)
    split_curves = sample.group_by("group", "step").agg(_CURVES).sort("step", "group").drop("recalled")
    curves = split_curves.join(recall_curves.drop("items"), on=["step", "group"], how="left", maintain_order="left")
    replies = stored_replies(folder, history.probes[-1])
    graded = _graded(folder, history.probes[-1])
    graded_before = _graded(folder, history.probes[0], like=history.probes[-1])
    ends = pl.concat([first, last], how="diagonal").filter(group=TRAINED)
    whole = len(history.steps) > 1 and len(first) == len(last) and len(trained) > probed["item"].n_unique()
    corrected = checked(dating.stages, ends) if full and whole else None
    stages = _without_a_start(corrected or dating.stages, history)
    if history.manifest.origin.too_few_facts:
        stages = Stages(UNDETERMINED, too_few_facts_note(history.manifest.origin.source), None, None)
    before = group_means(first, graded_before.recall)
    after = group_means(last, graded.recall)
    known = known_shares(after, graded.recall)
    decisions = folder.decisions()
    grammar = grammar_of(folder, history.steps) if history.manifest.pairs else None
    asides = {probe["step"]: asides_at(folder, probe) for probe in history.probes}
    # Costs count from the model before tuning, which stands at step 0.
    based = 0 in asides and history.manifest.settings.get("model") != "tiny"
    found = {step: costs_between(asides[0], own) for step, own in asides.items() if step and based}
    costs, spoiled = found.get(history.steps[-1], (Costs(), Spoiled()))
    cost_rows = [(step, *cost) for step, (own, _) in found.items() for cost in own.measured.items()]
    general_losses = {probe["step"]: probe["general_loss"] for probe in history.probes if "general_loss" in probe}
    best = best_of(recall_curves, general_losses)
    findings = find(stages, probed, curves, last, replies, before, after, decisions)
    result = FactsResult(
        **history.result_fields(stages, pl.concat([split_curves, recall_curves], how="diagonal_relaxed")),
        **vars(graded),
        groups=after,
        pairs=grammar.last if grammar else {},
        decisions=tuple(decisions),
        costs=costs,
        best_step=best.step if best else None,
        best_reason="",
        best_checkpoint=history.probes[history.steps.index(best.step)].get("checkpoint") if best else None,
        sections=_sections(first, trained) if "file" in trained else (),
    )
    return FactsAnalysis(
        history=history,
        result=result,
        curves=curves.filter(group=TRAINED),
        scores={f"{group} {'recalled' if group in graded.recall else 'correct'}": known[group] for group in known},
        probed=frozenset(probed.select(pl.concat_str("prompt", "lead", ignore_nulls=True)).to_series()),
        stages=stages,
        overruled=dating.stages.verdict if corrected else None,
        progress=_progress(dating, history.steps),
        fitness=fitness_of(known, _can_tell_fitness(history, graded), findings.commonest is not None),
        best=best,
        asides=asides[history.steps[-1]],
        spoiled=spoiled,
        cost_curves=pl.DataFrame(cost_rows, {"step": pl.Int64, "series": pl.String, "value": pl.Float64}, orient="row"),
        findings=findings,
        group_curves=curves,
        before=before,
        graded_before=graded_before,
        replies=replies,
        questions=question_counts(folder, history.probes[-1]),
        recall_curves=recall_curves,
        apart={name: means_of(trained.filter(name)) for name in ("known", "answer_in_prompt") if trained[name].any()},
        kinds=_kinds(stored_kinds(folder), probed, trained),
        items=source.items,
        last=last,
        answers=answers_to_show(pl.concat([first, sample, last], how="diagonal"), last, replies),
        grammar=grammar,
    )


def _without_a_start(stages: Stages, history: History) -> Stages:
    """What a model knows at its first probe says nothing of the time before training, unless that is the base."""
    lone = history.manifest.made_by == "scan" and len(history.steps) == 1
    if stages.verdict != "already_known" or not (lone or history.steps[0]):
        return stages
    form, content = (s and replace(s, began=None, half=None, learned=None) for s in (stages.form, stages.content))
    reason = "Form and content are both there at the first probe. The model before training would show since when."
    return Stages(UNDETERMINED, reason, form, content)


def _graded(folder: RunFolder, probe: Line, like: Line | None = None) -> Graded:
    """The figures of a probe's replies. They are of the sample alone, unless it and the probe it is `like` are full."""
    replies = stored_replies(folder, probe)
    if replies is not None and not (probe["full"] and (like or probe)["full"]):
        replies = weighted(replies.filter("sampled"))
    return graded_of(judge_of(probe), replies, stored_replies(folder, probe, OUTSIDE))


def _recall_curves(folder: RunFolder, probes: list[Line]) -> pl.DataFrame:
    columns: dict[str, Any] = {"group": pl.String, "items": pl.UInt32, "recalled": pl.Float64, "step": pl.Int64}
    parts = [pl.DataFrame(schema=columns)]
    for probe in probes:
        replies = stored_replies(folder, probe)
        if replies is not None:
            parts.append(sample_recall(replies).with_columns(step=probe["step"]))
    return pl.concat(parts, how="vertical_relaxed")


def _can_tell_fitness(history: History, graded: Graded) -> bool:
    """Graded replies tell it, however few facts were found in them."""
    origin = history.manifest.origin
    has_enough = TRAINED in graded.recall or not origin.too_few_facts
    return history.status == FINISHED and has_enough and not origin.not_trained


def _progress(dating: Dating, steps: list[int]) -> pl.DataFrame:
    curves = {"form": dating.form, "content": dating.content}
    return pl.DataFrame({"step": steps, **{name: c.clip(0, 1) for name, c in curves.items() if c is not None}})


def _sections(first: pl.DataFrame, last: pl.DataFrame) -> tuple[Recited, ...]:
    both = last.filter(~pl.col("answer_in_prompt"), pl.col("file").is_not_null()).join(
        first.select("item", before=CORRECT), on="item", maintain_order="left"
    )
    rows = both.group_by("file", "section", maintain_order=True).agg(
        pl.min("line"), pl.len(), pl.mean("before"), CORRECT.mean()
    )
    return tuple(Recited(*row) for row in rows.rows())


def _kinds(kinds: dict[str, Kind], probed: pl.DataFrame, last: pl.DataFrame) -> dict[str, KindAnalysis]:
    found = {}
    for n, (name, means) in enumerate(sorted(means_by(last, "kind").items(), key=lambda item: -item[1].items)):
        found[name] = KindAnalysis(kinds[name], means, None, None)
        if n < MAX_KINDS and len(own := probed.filter(kind=name)):
            curves = own.group_by("step").agg(MEANS).sort("step")
            found[name] = KindAnalysis(kinds[name], means, curves, date_facts(own).stages)
    return found

"""The analysis of a run on facts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from stagewise._analysis.answers import answers_to_show, with_sources
from stagewise._analysis.costs import CostMeasures, Costs, Spoiled, costs_of_run
from stagewise._analysis.decision import Best, Fitness, answering_fitness, best_of, fitness_of
from stagewise._analysis.fact_stages import date_run
from stagewise._analysis.findings import Findings, findings_of
from stagewise._analysis.means import CORRECT, MEANS, Means, PairMeans, mean, means_by, means_of
from stagewise._analysis.pairs import Grammar, grammar_of
from stagewise._analysis.recall import (
    Graded,
    Recall,
    graded_at,
    group_means,
    known_shares,
    recall_curves_of,
    search_recall,
)
from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import ScoredFacts, date_facts, read_scored_facts
from stagewise._analysis.sources import SourceFinder
from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED, Kind
from stagewise._record.corpus import stored_corpus, stored_kinds
from stagewise._record.folder import FINISHED, RunFolder
from stagewise._record.replies import question_counts, stored_replies
from stagewise._stages.finder import Stages

# Only this many of the largest kinds have curves and stages of their own.
MAX_CHARTED_KINDS = 12


@dataclass(frozen=True)
class Recited:
    """How well a section of a document is recited.

    Attributes:
        line: The line of the section's first fact.
        items: The number of its trained facts that cannot be copied.
        before: The share of those that was correct at the first probe.
        correct: The share that is correct at the last.
    """

    file: str
    section: str
    line: int
    items: int
    before: float
    correct: float


@dataclass(frozen=True)
class FactsResult(Result, Graded):
    """The result of a run on facts.

    Attributes:
        groups: The last probe's means, by group.
        pairs: The last probe's shares of minimal pairs, by field.
        decisions: What steering decided, in order.
        costs: The costs of the last step.
        best_step: The step to use.
        best_reason: Why that is the best, which the report fills in.
        best_checkpoint: The checkpoint of that step, in a scan.
        sections: How well each section is recited, if the data is documents.
        search: What keyword search answers of the questions, if the data is documents with questions on them.
    """

    groups: dict[str, Means]
    pairs: dict[str, PairMeans]
    decisions: tuple[dict[str, Any], ...]
    costs: Costs
    best_step: int | None
    best_reason: str
    best_checkpoint: str | None
    sections: tuple[Recited, ...]
    search: Recall | None


class KindAnalysis(NamedTuple):
    """A kind's trained facts at the last probe. The largest kinds that were sampled have `curves` and `stages`."""

    kind: Kind
    means: Means
    curves: pl.DataFrame | None
    stages: Stages | None


@dataclass(frozen=True)
class FactsAnalysis(Analysis):
    """All that the report of a run on facts shows.

    Curves follow the sample. `last` and all the means are of every fact that the last probe scored.

    Attributes:
        overruled: The sample's own verdict, if the full probes gave another.
        progress: The progress of `form` and `content` by step, as they were dated.
        best: The best step, if there are several to choose from.
        cost_measures: What the last probe measured outside the facts.
        spoiled: The facts that the last step has forgotten, or blurts.
        cost_curves: Each cost by step.
        group_curves: The sample's means by step and group.
        before: Each group's means at the first probe.
        graded_before: The figures of the first probe's replies.
        replies: A row for each question that the last probe asked.
        questions: By group, how many questions there are.
        recall_curves: The recall of the sampled questions, by step and group.
        apart: The means of the trained facts that were `known` at first, and of those with the `answer_in_prompt`.
        kinds: Each kind by its name, the largest first.
        items: The facts that the first probe scored.
        last: The scored facts at the last probe.
        answers: Some facts, each with what the model `said` whenever that changed.
        grammar: The curves of the run's minimal pairs, if it has any.
    """

    result: FactsResult
    stages: Stages
    overruled: str | None
    progress: pl.DataFrame
    findings: Findings
    fitness: Fitness
    best: Best | None
    cost_measures: CostMeasures
    spoiled: Spoiled
    cost_curves: pl.DataFrame
    group_curves: pl.DataFrame
    before: dict[str, Means]
    graded_before: Graded
    replies: pl.DataFrame | None
    questions: dict[str, int]
    recall_curves: pl.DataFrame
    apart: dict[str, Means]
    kinds: dict[str, KindAnalysis]
    items: pl.DataFrame
    last: pl.DataFrame
    answers: list[dict[str, Any]]
    grammar: Grammar | None

    @property
    def known(self) -> dict[str, float]:
        """Return each group's share of questions that are graded right, or with no replies, of correct facts."""
        return known_shares(self.result.groups, self.result.recall)

    @property
    def graded_earlier(self) -> Graded | None:
        """Return the figures of the first probe's replies, or None if that probe is also the last."""
        return self.graded_before if len(self.history.steps) > 1 else None

    @property
    def recites(self) -> bool:
        """Return whether the trained facts lie in passages, and so cannot be asked for."""
        prompts = self.items.filter(group=TRAINED)["prompt"]
        return prompts.str.len_bytes().sum() == 0

    @property
    def by_queries(self) -> bool:
        """Return whether the trained prompts are queries that `teach` made from the words of documents."""
        return self.history.manifest.origin.is_queries

    @property
    def search_wins(self) -> bool:
        """Return whether keyword search answers at least as many of the questions as the model does."""
        search = self.result.search
        return search is not None and search.recalled >= self.known[self.searched_group]

    @property
    def searched_group(self) -> str:
        """Return the group on which keyword search is compared with the model."""
        return QUESTIONS if QUESTIONS in self.known else REWORDED

    @property
    def completes(self) -> bool:
        """Return whether every trained prompt is a sentence for the answer to finish: no question, chat or passage."""
        if self.history.manifest.origin.prefix:
            return False
        is_not_chat = pl.col("earlier_turns").is_null()
        ends_mid_sentence = pl.col("prompt").str.contains(r"[^?？\s]$")
        return self.items.filter(group=TRAINED).select((is_not_chat & ends_mid_sentence).all()).item()


def analyse_facts(folder: RunFolder) -> FactsAnalysis:
    """Analyse a run on facts."""
    history = History(folder)
    first_probe = history.probes[0]
    last_probe = history.probes[-1]
    facts = read_scored_facts(history)
    dated = date_run(history, facts)
    curves = _sample_curves(history, facts)

    replies = stored_replies(folder, last_probe)
    graded = graded_at(folder, last_probe, sample_only=not last_probe["full"])
    # The first probe's figures are read beside the last one's, so they cover no more questions than those.
    graded_before = graded_at(folder, first_probe, sample_only=not (first_probe["full"] and last_probe["full"]))
    before = group_means(facts.first, graded_before.recall)
    after = group_means(facts.last, graded.recall)
    known = known_shares(after, graded.recall)

    decisions = folder.decisions()
    grammar = grammar_of(folder, history.steps) if history.manifest.pairs else None
    run_costs = costs_of_run(history)
    best = best_of(curves.recall, _general_losses(history))
    findings = findings_of(
        stages=dated.stages,
        trained_sample=facts.trained_sample,
        curves=curves.joined,
        last=facts.last,
        replies=replies,
        before=before,
        after=after,
        decisions=decisions,
    )
    result = FactsResult(
        **history.result_fields(dated.stages, pl.concat([curves.split, curves.recall], how="diagonal_relaxed")),
        **vars(graded),
        groups=after,
        pairs=grammar.last if grammar else {},
        decisions=tuple(decisions),
        costs=run_costs.costs,
        best_step=best.step if best else None,
        best_reason="",
        best_checkpoint=_checkpoint_at(history, best.step) if best else None,
        sections=_recited_sections(facts),
        search=search_recall(folder, last_probe),
    )
    return FactsAnalysis(
        history=history,
        result=result,
        curves=curves.joined.filter(group=TRAINED),
        scores=_named_scores(known, graded),
        probed=_probed_wordings(facts),
        stages=dated.stages,
        overruled=dated.overruled,
        progress=dated.progress,
        findings=findings,
        fitness=_fitness(history, graded, known, findings),
        best=best,
        cost_measures=run_costs.last_measures,
        spoiled=run_costs.spoiled,
        cost_curves=run_costs.curves,
        group_curves=curves.joined,
        before=before,
        graded_before=graded_before,
        replies=replies,
        questions=question_counts(folder, last_probe),
        recall_curves=curves.recall,
        apart=_means_set_apart(facts.trained_last),
        kinds=_analyse_kinds(stored_kinds(folder), facts),
        items=facts.items,
        last=facts.last,
        answers=_answers(history, facts, replies),
        grammar=grammar,
    )


def _answers(history: History, facts: ScoredFacts, replies: pl.DataFrame | None) -> list[dict[str, Any]]:
    """Return the rows of what the model said. Questions on documents also get their sources."""
    all_scores = pl.concat([facts.first, facts.sample, facts.last], how="diagonal")
    answers = answers_to_show(all_scores, facts.last, replies)
    if not any(row["group"] == QUESTIONS for row in answers):
        return answers
    corpus = stored_corpus(history.folder)
    if corpus.is_passages or corpus.is_queries:
        return with_sources(answers, SourceFinder(corpus))
    return answers


class _SampleCurves(NamedTuple):
    """The sample's means by step and group: the `split` of its facts, the `recall` of its questions, and both."""

    split: pl.DataFrame
    recall: pl.DataFrame
    joined: pl.DataFrame


def _sample_curves(history: History, facts: ScoredFacts) -> _SampleCurves:
    outcome_shares = [mean(pl.col("outcome") == outcome).alias(outcome) for outcome in ("wrong", "malformed")]
    means = facts.sample.group_by("group", "step").agg(*MEANS, *outcome_shares).sort("step", "group")
    split = means.drop("recalled")  # Recall is counted by question, and not by fact.
    recall = recall_curves_of(history.folder, history.probes)
    joined = split.join(recall.drop("items"), on=["step", "group"], how="left", maintain_order="left")
    return _SampleCurves(split, recall, joined)


def _general_losses(history: History) -> dict[int, float]:
    return {probe["step"]: probe["general_loss"] for probe in history.probes if "general_loss" in probe}


def _checkpoint_at(history: History, step: int) -> str | None:
    """Return the name of the checkpoint that was probed at a step. Only a scan has one."""
    probe = history.probes[history.steps.index(step)]
    return probe.get("checkpoint")


def _named_scores(known: dict[str, float], graded: Graded) -> dict[str, float]:
    """Return each group's known share, under a name such as "trained recalled" that says how it was measured."""
    scores = {}
    for group, share in known.items():
        measure = "recalled" if group in graded.recall else "correct"
        scores[f"{group} {measure}"] = share
    return scores


def _probed_wordings(facts: ScoredFacts) -> frozenset[str]:
    """Return the text before the answer of each sampled trained fact."""
    text_before_answer = pl.concat_str("prompt", "lead", ignore_nulls=True)
    return frozenset(facts.trained_sample.select(text_before_answer).to_series())


def _fitness(history: History, graded: Graded, known: dict[str, float], findings: Findings) -> Fitness:
    trusted = _can_tell_fitness(history, graded)
    if history.manifest.origin.is_queries:
        return answering_fitness(known, trusted=trusted)
    return fitness_of(known, trusted=trusted, guessing=findings.commonest is not None)


def _can_tell_fitness(history: History, graded: Graded) -> bool:
    """Return whether the run can tell if its model is fit to use. Graded replies can, however few facts they hold."""
    origin = history.manifest.origin
    has_enough = TRAINED in graded.recall or not origin.too_few_facts
    return history.status == FINISHED and has_enough and not origin.not_trained


def _means_set_apart(trained: pl.DataFrame) -> dict[str, Means]:
    """Return the means of the facts that were `known`, and of those with the `answer_in_prompt`, if there are any."""
    means = {}
    for flag in ("known", "answer_in_prompt"):
        if trained[flag].any():
            means[flag] = means_of(trained.filter(flag))
    return means


def _recited_sections(facts: ScoredFacts) -> tuple[Recited, ...]:
    """Return how well each section is recited. Only documents have sections."""
    if "file" not in facts.last:
        return ()
    in_passages = facts.trained_last.filter(pl.col("file").is_not_null(), prompt="")
    not_copied = in_passages.filter(~pl.col("answer_in_prompt"))
    correct_at_first = facts.first.select("item", before=CORRECT)
    both = not_copied.join(correct_at_first, on="item", maintain_order="left")
    sections = both.group_by("file", "section", maintain_order=True).agg(
        line=pl.min("line"), items=pl.len(), before=pl.mean("before"), correct=CORRECT.mean()
    )
    return tuple(Recited(**row) for row in sections.iter_rows(named=True))


def _analyse_kinds(kinds: dict[str, Kind], facts: ScoredFacts) -> dict[str, KindAnalysis]:
    """Return the analysis of each kind that has trained facts, the largest first."""
    means = means_by(facts.trained_last, "kind")
    largest_first = sorted(means, key=lambda name: -means[name].items)
    analyses = {name: KindAnalysis(kinds[name], means[name], curves=None, stages=None) for name in largest_first}
    trained_sample = facts.trained_sample
    for name in largest_first[:MAX_CHARTED_KINDS]:
        kind_sample = trained_sample.filter(kind=name)
        if not kind_sample.is_empty():
            curves = kind_sample.group_by("step").agg(MEANS).sort("step")
            analyses[name] = KindAnalysis(kinds[name], means[name], curves, date_facts(kind_sample).stages)
    return analyses

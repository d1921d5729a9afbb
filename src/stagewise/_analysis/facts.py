"""The analysis of a run on facts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from stagewise._analysis.findings import Findings, find
from stagewise._analysis.means import CORRECT, MEANS, Means, PairMeans, means_by, means_of
from stagewise._analysis.pairs import Grammar, grammar_of
from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import Sample, date_facts, scored
from stagewise._analysis.spectra import by_step
from stagewise._data.corpus import GROUPS, TRAINED, Kind
from stagewise._record.corpus import stored_kinds
from stagewise._record.folder import RunFolder
from stagewise._stages.finder import Stages

MAX_KINDS = 12
MAX_ANSWERS = 5000
_CURVES = (*MEANS, *((pl.col("outcome") == name).mean().alias(name) for name in ("wrong", "malformed")))


@dataclass(frozen=True)
class FactsResult(Result):
    """The last probe's means by `groups`, its shares of minimal `pairs` by field, and steering's `decisions`."""

    groups: dict[str, Means]
    pairs: dict[str, PairMeans]
    decisions: tuple[dict[str, Any], ...]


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
    findings: Findings
    group_curves: pl.DataFrame
    before: dict[str, Means]
    apart: dict[str, Means]  # the trained facts that were `known`, and those with the `answer_in_prompt`
    kinds: dict[str, KindAnalysis]
    items: pl.DataFrame
    last: pl.DataFrame
    answers: list[dict[str, Any]]  # some facts, each with what the model `said` whenever that changed
    grammar: Grammar | None
    spectra: pl.DataFrame | None


def analyse_facts(folder: RunFolder) -> FactsAnalysis:
    history = History(folder)
    source = Sample(folder, history.steps[0])
    sample, last = source.at(history.steps), scored(source.items, folder.results(history.steps[-1]))
    first = scored(source.items.join(last, on="item", how="semi", maintain_order="left"), source.first)
    probed, trained = sample.filter(group=TRAINED), last.filter(group=TRAINED)
    stages, curves = date_facts(probed), sample.group_by("group", "step").agg(_CURVES).sort("step", "group")
    before, after, decisions = _groups(first), _groups(last), folder.decisions()
    grammar, spectra = grammar_of(folder, history.steps) if history.manifest.pairs else None, folder.table("spectra")
    pairs = grammar.last if grammar else {}
    return FactsAnalysis(
        history=history,
        result=FactsResult(**history.result_fields(stages), groups=after, pairs=pairs, decisions=tuple(decisions)),
        curves=curves.filter(group=TRAINED),
        scores={f"{group} correct": means.correct for group, means in after.items()},
        probed=frozenset(probed["prompt"]),
        stages=stages,
        findings=find(stages, probed, curves, last, before, after, decisions),
        group_curves=curves,
        before=before,
        apart={name: means_of(trained.filter(name)) for name in ("known", "answer_in_prompt") if trained[name].any()},
        kinds=_kinds(stored_kinds(folder), probed, trained),
        items=source.items,
        last=last,
        answers=_answers(pl.concat([first, sample, last]), last),
        grammar=grammar,
        spectra=None if spectra is None else by_step(spectra),
    )


def _groups(table: pl.DataFrame) -> dict[str, Means]:
    means = means_by(table, "group")
    return {group: means[group] for group in GROUPS if group in means}


def _kinds(kinds: dict[str, Kind], probed: pl.DataFrame, last: pl.DataFrame) -> dict[str, KindAnalysis]:
    found = {}
    for n, (name, means) in enumerate(sorted(means_by(last, "kind").items(), key=lambda item: -item[1].items)):
        found[name] = KindAnalysis(kinds[name], means, None, None)
        if n < MAX_KINDS and len(own := probed.filter(kind=name)):
            curves = own.group_by("step").agg(MEANS).sort("step")
            found[name] = KindAnalysis(kinds[name], means, curves, date_facts(own))
    return found


def _answers(every: pl.DataFrame, last: pl.DataFrame) -> list[dict[str, Any]]:
    # Probed facts have the fullest history, and mistakes are what a reader looks for.
    ranked = last.sort(~pl.col("sampled"), CORRECT, maintain_order=True)
    shown = ranked.head(MAX_ANSWERS).sort(pl.col("group") != TRAINED, ~pl.col("sampled"), "item")
    said: dict[int, list[list[Any]]] = {}
    history = every.join(shown, on="item", how="semi").sort("step")
    for item, step, *answer in history["item", "step", "outcome", "said"].rows():
        changes = said.setdefault(item, [])
        if not changes or changes[-1][1:] != answer:
            changes.append([step, *answer])
    columns = ("prompt", "lead", "answers", "kind", "group", "known", "answer_in_prompt")
    return [{**{c: fact[c] for c in columns}, "said": said[fact["item"]]} for fact in shown.iter_rows(named=True)]

"""`score`: the split for one model, its ranking of candidates, or its minimal pairs."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

import polars as pl

from stagewise._analysis.evidence import Evidence, Gated
from stagewise._analysis.findings import disagreements
from stagewise._analysis.gate import evidence_of_replies, with_recited
from stagewise._analysis.means import PAIR_CORRECT, Means, PairMeans, means_by, pair_means
from stagewise._analysis.recall import (
    Graded,
    graded_of,
    grades_by_item,
    group_means,
    replies_to_read,
    with_factless_questions,
)
from stagewise._analysis.running_text import TextMeans, text_means
from stagewise._data.corpus import QUESTIONS, TRAINED, UNSEEN, Corpus, Question
from stagewise._data.costs.outside import outside_questions, read_outside
from stagewise._data.formats.tables import Source
from stagewise._data.pairs import PairSet
from stagewise._data.prior import prior_losses
from stagewise._data.running_text import RunningText, TextSample, hold_passages
from stagewise._data.sources import Data, as_data, drawn
from stagewise._engine.forward import BATCH_TOKENS
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError, require_count
from stagewise._grading.grader import Grader, grader_for
from stagewise._models.adapters import is_empty_adapter
from stagewise._models.endpoint import Endpoint
from stagewise._models.loading import load_model
from stagewise._models.options import DeviceMap, Loading
from stagewise._models.ranks import ALONE, launched
from stagewise._models.types import Model, Tokenizer
from stagewise._paths import PathLike, is_address
from stagewise._probes.grading import graded_replies
from stagewise._probes.plan import refuse_reply_options
from stagewise._progress import progress_bar
from stagewise._record.corpus import items_table
from stagewise._report.facts.sentences import disagreement_sentence
from stagewise._runs.served import ServedProbe, ServedScore, score_served
from stagewise._scoring.candidates import best_candidates
from stagewise._scoring.encode import encode_corpus, template_notes
from stagewise._scoring.pairs import PairScorer
from stagewise._scoring.running_text import TextScorer
from stagewise._scoring.scorer import Scorer

PASSAGES = 96


@dataclass(frozen=True)
class Score(Means, Gated, Graded):
    """The means of the trained facts (of the unseen ones, if there are no others), and the details.

    `table` has a row for each fact, and for each question that holds none. `replies` has one for each question.
    """

    groups: dict[str, Means]
    kinds: dict[str, Means]
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)
    replies: pl.DataFrame = field(repr=False, compare=False)


@dataclass(frozen=True)
class RankedScore(Score):
    """The share of facts whose likeliest candidate is a right answer, and the same by kind."""

    ranked_correct: float
    ranked_kinds: dict[str, float]


@dataclass(frozen=True)
class PairScore(PairMeans, Gated):
    """The share of minimal pairs whose good sentence is the likelier, and the details."""

    fields: dict[str, PairMeans]
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


@dataclass(frozen=True)
class TextScore(TextMeans, Gated):
    """The means over some passages of running text, the same under two baselines, and each passage's sums."""

    unigram: TextMeans
    bigram: TextMeans
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


def score(
    data: Source | Data,
    model: str | os.PathLike[str] | Model | None = None,
    tokenizer: Tokenizer | None = None,
    *,
    rank: bool = False,
    endpoint: str | None = None,
    judge: PathLike | None = None,
    outside: PathLike | None = None,
    limit: int | None = None,
    hold_out: float | None = None,
    seed: int = 0,
    device: str = "auto",
    batch_tokens: int = BATCH_TOKENS,
    trust_remote_code: bool = False,
    dtype: str = "auto",
    quantize: str | None = None,
    device_map: DeviceMap | None = None,
    revision: str | None = None,
    progress: bool = False,
) -> Score | PairScore | TextScore | ServedScore:
    """Split a model's loss on facts or running text into form and content, or score minimal pairs.

    `model` is a hub name, a folder, or a loaded model together with its `tokenizer`. A loaded model stays
    on its device, and is left as it was. `limit`, `hold_out` and `seed` choose the same facts as in `run`.
    `rank` also finds each fact's likeliest answer among all those of its kind. With an `endpoint`, the
    address of an OpenAI-style API, only recall is measured, and `model` is a name that the server knows.
    `judge` grades the replies, and `outside` is a file of questions that the data does not answer.
    """
    require_count("batch_tokens", batch_tokens, 1)
    require_count("--limit", 1 if limit is None else limit, 1)
    how, read = Loading(device, trust_remote_code, dtype, quantize, device_map, revision), as_data(data)
    if not isinstance(read, Corpus) and (rank or hold_out):
        sort = "minimal pairs" if isinstance(read, PairSet) else "running text"
        raise InputError(f"{read.source} holds {sort}. --rank and --hold-out are for facts.")
    chosen = (
        hold_passages(read, limit or PASSAGES, seed)
        if isinstance(read, RunningText)
        else drawn(read, limit, hold_out, seed)
    )
    outside_prompts = read_outside(outside)
    if endpoint or is_address(model):
        if rank or how != Loading() or not isinstance(model, str | None):
            raise InputError("A server gives only replies. Drop --rank, and the options for loading a model.")
        server = Endpoint(endpoint or str(model), model if endpoint else None)
        return score_served(ServedProbe(server, cast(Data, chosen), judge, outside_prompts), progress)
    if model is None:
        raise InputError("There is no model to score. Give --model, or a server's --endpoint.")
    if isinstance(chosen, Corpus):
        unanswerable = outside_questions(chosen, outside_prompts)
        grader = grader_for(judge)
    else:
        refuse_reply_options(judge, outside_prompts)
    ranks, notes = ALONE, []
    name = _name_of(model, revision)
    if isinstance(model, str | os.PathLike):
        ranks, device = launched(device)
        if model == "tiny":
            raise InputError("--model tiny exists only once trained. Give a run's model, as in RUN/model.")
        if is_empty_adapter(os.fspath(model)):
            notes.append(f"The adapter {model} is empty or all zeros, so these are the scores of its base model.")
        model, tokenizer = load_model(model, replace(how, device=device), tokenizer=tokenizer)
    elif tokenizer is None:
        raise InputError("A loaded model needs its tokenizer: call score(data, model, tokenizer).")
    elif how.choices or device_map:
        raise InputError("A loaded model is scored as it is. Drop dtype, quantize, device_map and revision.")
    lm, shown = LanguageModel(model, tokenizer, ranks, batch_tokens), progress and not ranks.rank
    if isinstance(chosen, PairSet):
        return replace(_score_pairs(lm, chosen, shown), evidence=(Evidence(name),))
    if isinstance(chosen, TextSample):
        return replace(_score_text(lm, chosen, notes, shown), evidence=(Evidence(name),))
    assert isinstance(chosen, Corpus)
    split = _score_facts(lm, chosen, cast(Corpus, read), grader, unanswerable, shown)
    evidence = evidence_of_replies(name, split, chosen.question_counts)
    evidence = with_recited(evidence, split.groups.get(TRAINED), len(chosen.group(TRAINED)))
    split = replace(split, notes=(*split.notes, *notes), evidence=(evidence,))
    return _with_ranking(split, lm, chosen, shown) if rank else split


def _name_of(model: str | os.PathLike[str] | Model, revision: str | None) -> str:
    if not isinstance(model, str | os.PathLike):
        return type(model).__name__
    return f"{model}@{revision}" if revision else os.fspath(model)


def _score_pairs(lm: LanguageModel, pairs: PairSet, shown: bool) -> PairScore:
    with progress_bar("Scoring", 1, shown) as bar:
        results = PairScorer(lm, pairs)(bar.reach)
    table = pairs.table.join(results, on="item", maintain_order="left").with_columns(PAIR_CORRECT)
    return PairScore(len(table), table.select(pl.mean("correct")).item(), pair_means(table), pairs.notes, table)


def _score_text(lm: LanguageModel, sample: TextSample, notes: list[str], shown: bool) -> TextScore:
    scorer = TextScorer(lm, sample)
    with progress_bar("Scoring", 1, shown) as bar:
        table = scorer.items.join(scorer.by_passage(scorer(bar.reach)), on="item", maintain_order="left")
    baselines: dict[str, Any] = {name: text_means(table, f"{name}_") for name in ("unigram", "bigram")}
    return TextScore(
        **vars(text_means(table)), **baselines, notes=(*sample.text.notes, *scorer.notes, *notes), table=table
    )


def _main_group(table: pl.DataFrame) -> str:
    return TRAINED if TRAINED in table["group"] else UNSEEN


def _score_facts(
    lm: LanguageModel, facts: Corpus, file: Corpus, grader: Grader, outside: Sequence[Question], shown: bool
) -> Score:
    with progress_bar("Scoring", 1, shown) as bar:
        results = Scorer(lm, dict(enumerate(encode_corpus(lm, facts))), control=True)(bar.reach)
    with progress_bar("Asking", 1, shown) as bar:
        every_reply = graded_replies(lm, facts, [*facts.questions, *outside], grader, bar.reach)
    replies = every_reply.head(len(facts.questions))
    graded = graded_of(grader.name, replies, every_reply.tail(len(outside)))
    results = results.join(grades_by_item(replies), on="item", how="left")
    table = items_table(facts.facts).join(results, on="item", maintain_order="left")
    if len({fact.place for fact in facts.facts}) < len({fact.place for fact in file.facts}):
        # The model chooses among the whole file's answers, and a few drawn facts would be easier to guess.
        own = [replace(fact, group=TRAINED) for fact in file.facts if fact.group in (TRAINED, UNSEEN)]
        prior = dict(zip((fact.place for fact in own), prior_losses(own), strict=True))
        pairs = zip(facts.facts, table["prior_loss"], strict=True)
        table = table.with_columns(
            prior_loss=pl.Series([p if f.group == QUESTIONS else prior[f.place] for f, p in pairs])
        )
    groups = group_means(table, graded.recall)
    main = _main_group(table)
    return Score(
        **asdict(groups[main]),
        **vars(graded),
        groups=groups,
        kinds=means_by(table.filter(group=main), "kind"),
        notes=facts.notes
        + template_notes(facts, lm.vocabulary.tokenizer)
        + tuple(map(disagreement_sentence, disagreements(table))),
        table=with_factless_questions(table, replies),
        replies=replies_to_read([every_reply]),
    )


def _with_ranking(split: Score, lm: LanguageModel, data: Corpus, shown: bool) -> RankedScore:
    with progress_bar("Ranking", 1, shown) as bar:
        own = data.facts[lm.ranks.share(len(data.facts))]
        parts = lm.on_each_rank(lambda: best_candidates(lm, data, own, bar.reach))
    best = [answers for part in parts for answers in part]
    ranked = {
        "item": range(len(best)),
        "ranked_first": [" | ".join(answers) for answers in best],
        "ranked_correct": [set(answers) <= set(fact.answers) for answers, fact in zip(best, data.facts, strict=True)],
    }
    table = split.table.join(pl.DataFrame(ranked), on="item", how="left", maintain_order="left")
    facts = table.drop_nulls("item")
    main = facts.filter(group=_main_group(facts))
    share = pl.mean("ranked_correct")
    return RankedScore(
        **vars(replace(split, table=table)),
        ranked_correct=main.select(share).item(),
        ranked_kinds=dict(main.group_by("kind", maintain_order=True).agg(share).rows()),
    )

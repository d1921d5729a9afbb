"""Score one loaded model on facts, minimal pairs or running text."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

import polars as pl

from stagewise._analysis.displayed import Displayed
from stagewise._analysis.evidence import Gated
from stagewise._analysis.findings import disagreements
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
from stagewise._data.pairs import PairSet
from stagewise._data.prior import prior_losses
from stagewise._data.running_text import TextSample
from stagewise._engine.language_model import LanguageModel
from stagewise._grading.grader import Grader
from stagewise._probes.grading import graded_replies
from stagewise._progress import progress_bar
from stagewise._record.corpus import items_table
from stagewise._report.facts.sentences import disagreement_sentence
from stagewise._report.scores import facts_glance, pairs_glance, text_glance
from stagewise._scoring.candidates import best_candidates
from stagewise._scoring.encode import encode_corpus, template_notes
from stagewise._scoring.pairs import PairScorer
from stagewise._scoring.running_text import TextScorer
from stagewise._scoring.scorer import Scorer


@dataclass(frozen=True)
class Score(Means, Gated, Graded, Displayed):
    """One model's score on facts: the means of the trained ones (or else of the unseen ones), and the details.

    `table` has a row for each fact, and for each question that holds none. `replies` has one for each question.
    """

    groups: dict[str, Means]
    kinds: dict[str, Means]
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)
    replies: pl.DataFrame = field(repr=False, compare=False)


@dataclass(frozen=True)
class RankedScore(Score):
    """A score with the share of facts whose likeliest candidate is a right answer, and the same by kind."""

    ranked_correct: float
    ranked_kinds: dict[str, float]


@dataclass(frozen=True)
class PairScore(PairMeans, Gated, Displayed):
    """The share of minimal pairs whose good sentence is the likelier, and the details."""

    fields: dict[str, PairMeans]
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


@dataclass(frozen=True)
class TextScore(TextMeans, Gated, Displayed):
    """The means over some passages of running text, the same under two baselines, and each passage's sums."""

    unigram: TextMeans
    bigram: TextMeans
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


def score_pairs(lm: LanguageModel, pairs: PairSet, progress: bool) -> PairScore:
    """Return how often the model prefers a pair's good sentence to its bad one."""
    with progress_bar("Scoring", 1, progress) as bar:
        results = PairScorer(lm, pairs)(bar.reach)
    table = pairs.table.join(results, on="item", maintain_order="left").with_columns(PAIR_CORRECT)
    overall = PairMeans(len(table), table.select(pl.mean("correct")).item())
    fields = pair_means(table)
    return PairScore(overall.items, overall.correct, fields, pairs.notes, table, glance=pairs_glance(overall, fields))


def score_text(lm: LanguageModel, sample: TextSample, progress: bool) -> TextScore:
    """Return the model's split on passages of running text, beside those of a unigram and a bigram model."""
    scorer = TextScorer(lm, sample)
    with progress_bar("Scoring", 1, progress) as bar:
        passage_sums = scorer.by_passage(scorer(bar.reach))
    table = scorer.items.join(passage_sums, on="item", maintain_order="left")
    means = text_means(table)
    bigram = text_means(table, "bigram_")
    return TextScore(
        **vars(means),
        unigram=text_means(table, "unigram_"),
        bigram=bigram,
        notes=(*sample.text.notes, *scorer.notes),
        table=table,
        glance=text_glance(means, bigram),
    )


def score_facts(
    lm: LanguageModel, corpus: Corpus, whole_corpus: Corpus, grader: Grader, outside: Sequence[Question], progress: bool
) -> Score:
    """Return the model's split and graded replies on a corpus, which may have been drawn from a `whole_corpus`."""
    encoded = dict(enumerate(encode_corpus(lm, corpus)))
    with progress_bar("Scoring", 1, progress) as bar:
        splits = Scorer(lm, encoded, control=True)(bar.reach)
    with progress_bar("Asking", 1, progress) as bar:
        every_reply = graded_replies(lm, corpus, [*corpus.questions, *outside], grader, bar.reach)
    replies = every_reply.head(len(corpus.questions))
    graded = graded_of(grader.name, replies, every_reply.tail(len(outside)))

    results = splits.join(grades_by_item(replies), on="item", how="left")
    table = items_table(corpus.facts).join(results, on="item", maintain_order="left")
    table = _with_priors_of(whole_corpus, table, corpus)
    groups = group_means(table, graded.recall)
    main_group = _main_group(table)
    disagreement_notes = map(disagreement_sentence, disagreements(table))
    return Score(
        **asdict(groups[main_group]),
        **vars(graded),
        groups=groups,
        kinds=means_by(table.filter(group=main_group), "kind"),
        notes=(*corpus.notes, *template_notes(corpus, lm.vocabulary.tokenizer), *disagreement_notes),
        table=with_factless_questions(table, replies),
        replies=replies_to_read([every_reply]),
        glance=facts_glance(graded, groups),
    )


def _with_priors_of(whole_corpus: Corpus, table: pl.DataFrame, drawn: Corpus) -> pl.DataFrame:
    """Return the table of the `drawn` facts, with the loss of guessing among the whole corpus's answers.

    The model chooses among all of those, and a few drawn facts would be easier to guess.
    """
    if len({fact.place for fact in drawn.facts}) >= len({fact.place for fact in whole_corpus.facts}):
        return table
    all_facts = [replace(fact, group=TRAINED) for fact in whole_corpus.facts if fact.group in (TRAINED, UNSEEN)]
    prior_by_place = dict(zip((fact.place for fact in all_facts), prior_losses(all_facts), strict=True))
    priors = [
        drawn_prior if fact.group == QUESTIONS else prior_by_place[fact.place]
        for fact, drawn_prior in zip(drawn.facts, table["prior_loss"], strict=True)
    ]
    return table.with_columns(prior_loss=pl.Series(priors))


def with_ranking(score: Score, lm: LanguageModel, corpus: Corpus, progress: bool) -> RankedScore:
    """Return the score with each fact's likeliest answer among all those of its kind."""
    facts_of_rank = corpus.facts[lm.ranks.share(len(corpus.facts))]
    with progress_bar("Ranking", 1, progress) as bar:
        best_by_rank = lm.on_each_rank(lambda: best_candidates(lm, corpus, facts_of_rank, bar.reach))
    best_answers = [answers for best_of_rank in best_by_rank for answers in best_of_rank]
    are_right = [set(answers) <= set(fact.answers) for answers, fact in zip(best_answers, corpus.facts, strict=True)]
    ranking = pl.DataFrame(
        {
            "item": range(len(best_answers)),
            "ranked_first": [" | ".join(answers) for answers in best_answers],
            "ranked_correct": are_right,
        }
    )
    table = score.table.join(ranking, on="item", how="left", maintain_order="left")
    facts = table.drop_nulls("item")
    main_facts = facts.filter(group=_main_group(facts))
    share_right = pl.mean("ranked_correct")
    return RankedScore(
        **vars(replace(score, table=table)),
        ranked_correct=main_facts.select(share_right).item(),
        ranked_kinds=dict(main_facts.group_by("kind", maintain_order=True).agg(share_right).rows()),
    )


def _main_group(table: pl.DataFrame) -> str:
    """Return the group that a score's headline figures are of."""
    return TRAINED if TRAINED in table["group"] else UNSEEN

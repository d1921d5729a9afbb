"""What a language model's probes are to measure, and on which facts, pairs and passages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED, UNSEEN, Corpus, Question, require_facts
from stagewise._data.costs.outside import outside_questions
from stagewise._data.formats.tables import Source
from stagewise._data.pairs import PairSet, draw_pairs, read_pairs
from stagewise._data.running_text import RunningText, TextSample, hold_passages
from stagewise._data.selection import by_importance, stratified
from stagewise._data.sources import Data
from stagewise._errors import InputError
from stagewise._grading.grader import Grader, grader_for
from stagewise._paths import PathLike
from stagewise._probes.interface import Moment
from stagewise._record.corpus import digest, items_table

PROBE_PAIRS = 400
# A fact whose answer is over this many times as surprising as the average one is sampled more often.
USUAL = 2
# Where questions are sampled apart from facts, a group has at least this many.
LEAST_QUESTIONS = 32


@dataclass(frozen=True)
class Plan:
    """`items` has a row for each of the corpus's facts. `digest` tells this data from other data."""

    corpus: Corpus | None
    items: pl.DataFrame
    pairs: PairSet | None
    digest: str
    every_fact: bool = False  # whether a thorough probe goes beyond the sample
    grader: Grader | None = None  # with none, no reply is generated
    outside: Sequence[Question] = ()  # the questions that the data does not answer
    costs: bool = True
    own_text: Sequence[str] = ()  # paragraphs on which the user wants the loss watched
    text: TextSample | None = None

    @property
    def source(self) -> str:
        return "facts" if self.corpus else "text" if self.text else "pairs"

    def asked(self, at: Moment) -> pl.DataFrame:
        """The items that are probed at this moment. The sample at a larger stride lies within that at a smaller."""
        if at.thorough and self.every_fact:
            return self.items
        sample = self.items.filter("sampled").sort(pl.col("^chance$"), "kind", "item")
        return sample.filter(pl.int_range(pl.len()).over("group") % at.stride == 0).sort("item")

    def questions_asked(self, at: Moment) -> pl.DataFrame:
        """The questions that are asked at this moment: each one's `place` among the corpus's, and if it is `sampled`.

        Where each question is one fact, they are those of the probed facts.
        """
        assert self.corpus
        questions = self.corpus.questions
        if questions and all(len(question.items) == 1 for question in questions):
            places = pl.DataFrame({"item": [question.items[0] for question in questions]}).with_row_index("place")
            return places.join(self.asked(at), on="item", maintain_order="left")
        if at.thorough and self.every_fact:
            return self._question_sample
        sample = self._question_sample.filter("sampled")
        return sample.filter(pl.int_range(pl.len()).over("group") % at.stride == 0)

    @cached_property
    def _question_sample(self) -> pl.DataFrame:
        """A row for each question. Those that are `sampled` have equal chances, however many facts they hold."""
        assert self.corpus
        groups = np.array([question.group for question in self.corpus.questions], dtype=str)
        sampled = np.zeros(len(groups), bool)
        rng = np.random.default_rng(0)
        for group in np.unique(groups):
            size = max(len(self.items.filter("sampled", group=str(group))), LEAST_QUESTIONS)
            sampled[rng.permutation(np.flatnonzero(groups == group))[:size]] = True
        table = pl.DataFrame({"group": pl.Series(groups.tolist(), dtype=pl.String), "sampled": sampled})
        return table.with_row_index("place")

    def with_replies(self, judge: PathLike | None, outside: Sequence[str] = ()) -> "Plan":
        """The plan with replies that this judge grades, and the user's questions `outside` the data if there are any.

        Raises `InputError` if the judge cannot be had.
        """
        if self.corpus is None:
            refuse_reply_options(judge, outside)
            return self
        return replace(self, grader=grader_for(judge), outside=outside_questions(self.corpus, outside))


def refuse_reply_options(judge: PathLike | None, outside: Sequence[str]) -> None:
    """Check the options for data that has no questions."""
    if judge is not None or outside:
        raise InputError("--judge and --outside are for facts and questions, and this data has none. Drop them.")


def plan_probes(
    data: Data,
    pairs: Source | PairSet | None,
    probe_facts: int,
    probe_pairs: int | None,
    seed: int,
    evenly: bool = False,
) -> Plan:
    """With `evenly`, the sample is taken as facts that stand for others like them, and none has a `chance`."""
    if isinstance(data, PairSet):
        if pairs is not None:
            raise InputError(f"{data.source} holds minimal pairs already. Give facts, or drop --pairs.")
        corpus, pairs, items = None, data, pl.DataFrame()
    elif isinstance(data, RunningText):
        corpus, items = None, pl.DataFrame()
    else:
        corpus, items = data, _sampled_items(data, probe_facts, seed, evenly)
    if pairs is None and probe_pairs is not None:
        raise InputError("--probe-pairs needs minimal pairs. Add --pairs.")
    size = PROBE_PAIRS if probe_pairs is None else probe_pairs
    drawn = None if pairs is None else draw_pairs(read_pairs(pairs), size, seed, evenly=True)
    if isinstance(data, RunningText):
        return Plan(None, items, drawn, data.digest + digest(None, drawn), text=hold_passages(data, probe_facts, seed))
    return Plan(corpus, items, drawn, digest(corpus, drawn))


def _sampled_items(data: Corpus, size: int, seed: int, evenly: bool) -> pl.DataFrame:
    """`size` trained facts are `sampled`, each with its `chance`, and a third as many each of the other groups."""
    require_facts(data, TRAINED)
    facts, items, rng = data.facts, items_table(data.facts), np.random.default_rng([seed, 3])
    pool, surprise = (items.filter(group=TRAINED)[name].to_numpy() for name in ("item", "prior_loss"))
    importance = np.ones(len(pool)) if evenly else (surprise / (USUAL * surprise.mean() + 1e-12)).clip(min=1)
    drawn, chances = by_importance([facts[i] for i in pool], importance, size, rng)
    sample, chance = pool[drawn].tolist(), {facts[pool[n]].place: chances[n] for n in drawn}
    reworded = [i for i, fact in enumerate(facts) if fact.group == REWORDED and fact.place in chance]
    for others in (reworded, *([i for i, f in enumerate(facts) if f.group == group] for group in (UNSEEN, QUESTIONS))):
        sample += [others[i] for i in stratified([facts[i] for i in others], -(-size // 3), rng)]
    # A rewording weighs as its original does. Only the ratios within a group matter to its means.
    each = pl.Series(
        [chance.get(f.place, 1.0) if f.group in (TRAINED, REWORDED) else 1.0 for f in facts], dtype=pl.Float64
    )
    items = items.with_columns(sampled=pl.col("item").is_in(sample))
    return items if evenly else items.with_columns(chance=each)

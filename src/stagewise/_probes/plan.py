"""What a language model's probes are to measure, and on which facts, pairs and passages."""

import math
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
from stagewise._data.selection import by_importance, stratified_sample
from stagewise._data.sources import Data
from stagewise._errors import InputError
from stagewise._grading.grader import Grader, grader_for
from stagewise._paths import PathLike
from stagewise._probes.interface import Moment
from stagewise._record.corpus import digest, items_table

PROBE_PAIRS = 400
# A fact whose answer is over this many times as surprising as the average one is sampled more often.
SURPRISE_RATIO = 2
# The sample has one fact of each other group for this many trained facts.
TRAINED_PER_OTHER = 3
# Where questions are sampled apart from facts, a group has at least this many.
LEAST_QUESTIONS = 32
# This keeps the sample's random numbers apart from others that come from the same seed.
_SAMPLE_STREAM = 3


@dataclass(frozen=True)
class Plan:
    """What a run's probes measure, and on which data.

    Attributes:
        items: A row for each of the corpus's facts, which says whether it is `sampled`, and with what `chance`.
        digest: A hash that tells this data from other data.
        every_fact: Whether a thorough probe goes beyond the sample.
        grader: The grader of replies. With none, no reply is generated.
        outside: The questions that the data does not answer.
        costs: Whether forgetting, blurting and the loss on ordinary text are measured.
        own_text: Paragraphs on which the user wants the loss watched.
        text: The passages of a running text, if that is the data.
        answering: Whether `teach` teaches the data as answers. Keyword search is then graded beside the model.
        written: The questions that were written for a run of `teach` that is now resumed.
    """

    corpus: Corpus | None
    items: pl.DataFrame
    pairs: PairSet | None
    digest: str
    every_fact: bool = False
    grader: Grader | None = None
    outside: Sequence[Question] = ()
    costs: bool = True
    own_text: Sequence[str] = ()
    text: TextSample | None = None
    answering: bool = False
    written: pl.DataFrame | None = None

    @property
    def source(self) -> str:
        """The sort of data that the run is about: "facts", "text" or "pairs"."""
        if self.corpus:
            return "facts"
        if self.text:
            return "text"
        return "pairs"

    def asked(self, at: Moment) -> pl.DataFrame:
        """Return the items that are probed at this moment.

        The sample at a larger stride lies within that at a smaller.
        """
        if at.thorough and self.every_fact:
            return self.items
        chance_if_any = pl.col("^chance$")
        sample = self.items.filter("sampled").sort(chance_if_any, "kind", "item")
        return _every_nth_of_group(sample, at.stride).sort("item")

    def questions_asked(self, at: Moment) -> pl.DataFrame:
        """Return the questions that are asked at this moment: each one's `place` in the corpus, and if it is `sampled`.

        Where each question is one fact, they are those of the probed facts.
        """
        assert self.corpus
        if self.answering and at.step == 0:
            return self._few_questions()
        questions = self.corpus.questions
        if questions and all(len(question.items) == 1 for question in questions):
            items = [question.items[0] for question in questions]
            places = pl.DataFrame({"item": items}).with_row_index("place")
            return places.join(self.asked(at), on="item", maintain_order="left")
        if at.thorough and self.every_fact:
            return self._question_sample
        return _every_nth_of_group(self._question_sample.filter("sampled"), at.stride)

    def _few_questions(self) -> pl.DataFrame:
        """Return a few of each group's questions. A model that is not yet taught rambles, which is slow to grade."""
        sample = self._question_sample.filter("sampled")
        most = pl.when(group=TRAINED).then(LEAST_QUESTIONS // 2).otherwise(LEAST_QUESTIONS)
        return sample.filter(pl.int_range(pl.len()).over("group") < most)

    def with_replies(self, judge: PathLike | None, outside: Sequence[str] = ()) -> "Plan":
        """Return the plan with replies that this judge grades, and any questions of the user's `outside` the data.

        Raises `InputError` if the judge cannot be had.
        """
        if self.corpus is None:
            refuse_reply_options(judge, outside)
            return self
        return replace(self, grader=grader_for(judge), outside=outside_questions(self.corpus, outside))

    @cached_property
    def _question_sample(self) -> pl.DataFrame:
        """A row for each question. Those that are `sampled` have equal chances, however many facts they hold."""
        assert self.corpus
        groups = np.array([question.group for question in self.corpus.questions], dtype=str)
        sampled = np.zeros(len(groups), bool)
        rng = np.random.default_rng(0)
        for group in np.unique(groups):
            sampled_facts = len(self.items.filter("sampled", group=str(group)))
            size = max(sampled_facts, LEAST_QUESTIONS)
            shuffled = rng.permutation(np.flatnonzero(groups == group))
            sampled[shuffled[:size]] = True
        table = pl.DataFrame({"group": pl.Series(groups.tolist(), dtype=pl.String), "sampled": sampled})
        return table.with_row_index("place")


def _every_nth_of_group(table: pl.DataFrame, stride: int) -> pl.DataFrame:
    """Keep the first row of each group, and one in `stride` after it."""
    place_in_group = pl.int_range(pl.len()).over("group")
    return table.filter(place_in_group % stride == 0)


def refuse_reply_options(judge: PathLike | None, outside: Sequence[str]) -> None:
    """Refuse the options about replies, for data that has no questions."""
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
    """Return the plan for this data, with a sample of `probe_facts` facts or passages and of `probe_pairs` pairs.

    With `evenly`, the sample is taken as facts that stand for others like them, and none has a `chance`.
    """
    if isinstance(data, PairSet):
        if pairs is not None:
            raise InputError(f"{data.source} holds minimal pairs already. Give facts, or drop --pairs.")
        drawn_pairs = _sampled_pairs(data, probe_pairs, seed)
        return Plan(None, pl.DataFrame(), drawn_pairs, digest(None, drawn_pairs))

    if isinstance(data, RunningText):
        drawn_pairs = _sampled_pairs(pairs, probe_pairs, seed)
        text_digest = data.digest + digest(None, drawn_pairs)
        return Plan(None, pl.DataFrame(), drawn_pairs, text_digest, text=hold_passages(data, probe_facts, seed))

    items = _sampled_items(data, probe_facts, seed, evenly)
    drawn_pairs = _sampled_pairs(pairs, probe_pairs, seed)
    return Plan(data, items, drawn_pairs, digest(data, drawn_pairs))


def _sampled_pairs(pairs: Source | PairSet | None, size: int | None, seed: int) -> PairSet | None:
    """Read any minimal pairs, and return a sample of `size`, or of `PROBE_PAIRS` if that is None."""
    if pairs is None:
        if size is not None:
            raise InputError("--probe-pairs needs minimal pairs. Add --pairs.")
        return None
    if size is None:
        size = PROBE_PAIRS
    return draw_pairs(read_pairs(pairs), size, seed, evenly=True)


def _sampled_items(data: Corpus, size: int, seed: int, evenly: bool) -> pl.DataFrame:
    """Return a row for each fact, which says whether it is `sampled`, and with what `chance`.

    The sample has `size` trained facts, and a third as many of each other group.
    """
    require_facts(data, TRAINED)
    facts = data.facts
    items = items_table(facts)
    rng = np.random.default_rng([seed, _SAMPLE_STREAM])

    trained = items.filter(group=TRAINED)
    trained_items = trained["item"].to_numpy()
    trained_facts = [facts[item] for item in trained_items]
    importance = np.ones(len(trained)) if evenly else _importance(trained["prior_loss"].to_numpy())
    drawn, chances = by_importance(trained_facts, importance, size, rng)
    sample = trained_items[drawn].tolist()
    chance_by_place = {trained_facts[index].place: chances[index] for index in drawn}

    reworded = [item for item, fact in enumerate(facts) if fact.group == REWORDED and fact.place in chance_by_place]
    unseen = [item for item, fact in enumerate(facts) if fact.group == UNSEEN]
    questions = [item for item, fact in enumerate(facts) if fact.group == QUESTIONS]
    for pool in (reworded, unseen, questions):
        chosen = stratified_sample([facts[item] for item in pool], math.ceil(size / TRAINED_PER_OTHER), rng)
        sample += [pool[index] for index in chosen]

    items = items.with_columns(sampled=pl.col("item").is_in(sample))
    if evenly:
        return items
    # A rewording weighs as its original does. Only the ratios within a group matter to its means.
    chance = [chance_by_place.get(fact.place, 1.0) if fact.group in (TRAINED, REWORDED) else 1.0 for fact in facts]
    return items.with_columns(chance=pl.Series(chance, dtype=pl.Float64))


def _importance(surprise: np.ndarray) -> np.ndarray:
    """Return how many times as often as a usual fact each one is to be sampled, by its answer's surprise."""
    threshold = SURPRISE_RATIO * surprise.mean() + 1e-12
    return (surprise / threshold).clip(min=1)

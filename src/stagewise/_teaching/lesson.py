"""What is practised beside each of the user's texts. The base model is asked for all its targets before training."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from stagewise._data.corpus import TRAINED, Corpus, Fact, prompt_key_of
from stagewise._data.costs.prompts import is_question, with_subjects
from stagewise._data.selection import evenly_spaced
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens
from stagewise._teaching.drills import DrillMaker, Slot
from stagewise._teaching.objective import Drill, plain_drill
from stagewise._teaching.sampling import SNIPPET_TOKENS, Sampler
from stagewise._teaching.targets import LossWeights, PendingDrill, finish_drills
from stagewise._teaching.wordings import Wordings
from stagewise._training.examples import training_examples

VISITS = 8  # to a text, before its drills come round again
# A question's drills are about twice as long as a sentence's, so it gets half as many.
QUESTION_PACE = 0.5
# Other questions join the ordinary text, as what a step should leave alone.
UNTAUGHT_PER_SORT = 2  # for each of the user's questions
MOST_UNTAUGHT_QUESTIONS = 400
ANY_TEXT = -1  # in place of a text's index, for the drills that all texts share


@dataclass(frozen=True)
class Recipe:
    """How many drills of each sort go with one visit to a text, on average, and their weights.

    Attributes:
        wordings: Other wordings of the fact: mined, jumbled or paraphrased.
        other_subjects: The user's wording, with a subject that is not taught.
        asides: Text that names the subject, and asks for nothing.
        general: Ordinary text. A text with no asides, as one with no subject, always has some.
        weights: The weights of the drills' losses.
    """

    wordings: float = 1
    other_subjects: float = 0.5
    asides: float = 1
    general: float = 0
    weights: LossWeights = field(default_factory=LossWeights)

    def lesson(self, lm: LanguageModel, data: Corpus, seed: int, general_tokens: int) -> "Lesson":
        """Return the lesson that follows this recipe."""
        return Lesson(lm, data, seed, self, general_tokens)


class Visit(NamedTuple):
    """What is trained for one of the user's texts in one step: the text itself, and the drills that go with it."""

    text: Drill
    drills: list[Drill]


class _Sort(Enum):
    """A sort of drill. `USER_TEXT` is the user's text itself, which may come after other words."""

    USER_TEXT = auto()
    WORDING = auto()
    OTHER_SUBJECT = auto()
    ASIDE = auto()
    GENERAL = auto()


class _Planned(NamedTuple):
    """A drill that waits for its targets, with its sort and the index of the text that it goes with."""

    text: int
    sort: _Sort
    drill: PendingDrill


class Lesson:
    """The extra training examples for each of the user's texts, with targets from the base model.

    Build it with gradients and dropout turned off. About `general_tokens` tokens of ordinary text are written for it.

    Attributes:
        texts: The user's texts. `practice` takes an index into them.
        facts: The trained facts that have a prompt. A fact's subject is empty unless it stands in that prompt.
        notes: Sentences for the user on the texts that were left out.
    """

    def __init__(self, lm: LanguageModel, data: Corpus, seed: int, recipe: Recipe, general_tokens: int) -> None:
        self.lm = lm
        self.data = data
        self.recipe = recipe
        examples, self.notes = training_examples(data, lm.vocabulary, lm.forward.length)
        self.texts = list(examples.values())
        self.facts = _prompted_facts(data)
        self._plain_drills = [plain_drill(context, reply) for context, reply in examples]
        self._facts_by_text = self._group_facts()
        self._question_texts = {text for text, facts in self._facts_by_text.items() if is_question(data, facts[0])}

        snippet_count = math.ceil(general_tokens / SNIPPET_TOKENS)
        self._wordings = Wordings(data, self.facts, Sampler(lm, seed), snippet_count, random.Random(seed))
        self._snippets = [snippet[: lm.forward.length] for snippet in self._wordings.snippets]
        self._maker = DrillMaker(data, self.facts, self._wordings, recipe.weights)
        self._drills: dict[tuple[int, _Sort], list[Drill]] = defaultdict(list)
        self._add_plain_drills()
        self._add_finished(self._plan_drills())

    @property
    def untaught(self) -> list[Tokens]:
        """Text that a step should leave alone. Ordinary text has no chat template in it, so other questions join it."""
        questions = []
        for text in sorted(self._question_texts):
            for sort in (_Sort.ASIDE, _Sort.OTHER_SUBJECT):
                drills = self._drills.get((text, sort), [])
                questions += [drill.tokens for drill in drills[:UNTAUGHT_PER_SORT]]
        return [*self._snippets, *evenly_spaced(questions, MOST_UNTAUGHT_QUESTIONS)]

    def practice(self, text: int, visit: int, rng: random.Random) -> Visit:
        """Return the user's text, which may come after other words, and the drills that go with it on this visit."""
        drills = [
            *self._due(text, visit, _Sort.WORDING, self.recipe.wordings),
            *self._due(text, visit, _Sort.OTHER_SUBJECT, self.recipe.other_subjects),
            *self._due(text, visit, _Sort.ASIDE, self.recipe.asides),
        ]
        has_asides = (text, _Sort.ASIDE) in self._drills
        general_chance = self.recipe.general if has_asides else 1
        if rng.random() < general_chance:
            drills.append(rng.choice(self._drills[ANY_TEXT, _Sort.GENERAL]))

        versions = self._drills.get((text, _Sort.USER_TEXT), [self._plain_drills[text]])
        return Visit(versions[visit % len(versions)], drills)

    def _due(self, text: int, visit: int, sort: _Sort, rate: float) -> list[Drill]:
        """Return a text's drills of one sort whose turn comes on this visit, at `rate` drills a visit."""
        drills = self._drills.get((text, sort))
        if not drills:
            return []
        paced_rate = rate * self._pace(text)
        # Every other text is half a drill ahead, so that a rate below 1 does not put all drills in the same epochs.
        head_start = (text % 2) / 2
        first = int(visit * paced_rate + head_start)
        end = int((visit + 1) * paced_rate + head_start)
        return [drills[number % len(drills)] for number in range(first, end)]

    def _pace(self, text: int) -> float:
        """Return the share of the recipe's drills that a text gets."""
        return QUESTION_PACE if text in self._question_texts else 1

    def _group_facts(self) -> dict[int, list[Fact]]:
        """Return the facts in each text that has any, by the text's index."""
        by_prompt = defaultdict(list)
        for fact in self.facts:
            by_prompt[prompt_key_of(fact)].append(fact)
        return {
            index: by_prompt[prompt_key_of(text)]
            for index, text in enumerate(self.texts)
            if prompt_key_of(text) in by_prompt
        }

    def _slots(self, rate: float, *, paced: bool = True) -> list[Slot]:
        """Return the slots for `rate` drills on each of the `VISITS` to each text. A text's facts take turns."""
        slots = []
        for text, facts in self._facts_by_text.items():
            pace = self._pace(text) if paced else 1
            count = round(VISITS * rate * pace)
            slots += [Slot(text, facts[number % len(facts)]) for number in range(count)]
        return slots

    def _add_plain_drills(self) -> None:
        """Add the drills that train a whole reply: after its own prompt, and after other ways to ask a question."""
        for slot in self._slots(1, paced=False):
            self._add_reply_after(self._wordings.prefixed(slot.fact.prompt), slot, _Sort.USER_TEXT)

        slots = [slot for slot in self._slots(self.recipe.wordings) if is_question(self.data, slot.fact)]
        for slot, question in zip(slots, self._maker.reworded_questions(slots), strict=True):
            self._add_reply_after(question, slot, _Sort.WORDING)

    def _add_reply_after(self, prompt: str, slot: Slot, sort: _Sort) -> None:
        """Add a drill that trains the whole reply of the slot's text after this prompt, unless the prompt is probed."""
        if prompt != slot.fact.prompt and self._maker.is_probed(slot.fact, prompt):
            return
        text = self.texts[slot.text]._replace(prompt=prompt)
        corpus = replace(self.data, texts=(text,), facts=())
        examples, _ = training_examples(corpus, self.lm.vocabulary, self.lm.forward.length)
        for context, reply in examples:
            self._drills[slot.text, sort].append(plain_drill(context, reply))

    def _plan_drills(self) -> list[_Planned]:
        """Return the drills whose targets come from the base model."""
        wording_slots = [
            slot
            for slot in self._slots(self.recipe.wordings)
            if slot.fact.subject and not is_question(self.data, slot.fact)
        ]
        subject_slots = [slot for slot in self._slots(self.recipe.other_subjects) if slot.fact.subject]
        aside_slots = self._slots(self.recipe.asides)
        planned = [
            *(_Planned(text, _Sort.WORDING, drill) for text, drill in self._maker.other_wordings(wording_slots)),
            *(_Planned(text, _Sort.OTHER_SUBJECT, drill) for text, drill in self._maker.other_subjects(subject_slots)),
            *(_Planned(text, _Sort.ASIDE, drill) for text, drill in self._maker.asides(aside_slots)),
        ]
        texts_with_asides = {plan.text for plan in planned if plan.sort is _Sort.ASIDE}
        if self.recipe.general or len(texts_with_asides) < len(self.texts):
            planned += [_Planned(ANY_TEXT, _Sort.GENERAL, self._maker.general(snippet)) for snippet in self._snippets]
        return planned

    def _add_finished(self, planned: Sequence[_Planned]) -> None:
        """Ask the base model for the targets of the drills that fit its context, and add those drills."""
        fitting = [plan for plan in planned if len(plan.drill.query.tokens) <= self.lm.forward.length]
        drills = finish_drills(self.lm.forward, [plan.drill for plan in fitting])
        for plan, drill in zip(fitting, drills, strict=True):
            self._drills[plan.text, plan.sort].append(drill)


def _prompted_facts(data: Corpus) -> list[Fact]:
    """Return the trained facts that have a prompt, each with its subject if that stands in the prompt."""
    facts = with_subjects([fact for fact in data.group(TRAINED) if fact.prompt])
    return [fact if fact.subject in fact.prompt else replace(fact, subject="") for fact in facts]

"""The lesson for documents and FAQs: each reply is trained after ever new questions and queries."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import polars as pl

from stagewise._data.corpus import Corpus, Question, Text
from stagewise._data.prose_pieces import word_count
from stagewise._data.statements import statements_of
from stagewise._data.turns import Turns
from stagewise._engine.chat import TEMPLATE_ERRORS, render_prompt
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens, shared_length
from stagewise._scoring.recall import asked_tokens
from stagewise._teaching.lesson import Visit
from stagewise._teaching.objective import Drill, plain_drill
from stagewise._teaching.other_questions import NearQuestions, far_questions
from stagewise._teaching.queries import Queries, opens_chat
from stagewise._teaching.sampling import SNIPPET_TOKENS, Sampler
from stagewise._teaching.targets import finish_drills, held_drill
from stagewise._teaching.written import LONGEST_QUESTION, kept_questions
from stagewise._training.examples import training_examples
from stagewise._training.gradients import Example

WORDS_PER_FURTHER_QUERY = 12
MOST_FURTHER_QUERIES = 3
DECLINING = "I don't know."
# The base model writes so many other questions: for its own replies to be held, or else for them to be declined.
HELD_QUESTIONS = 128
HELD_REPLY_TOKENS = 8
DECLINED_FAR_QUESTIONS = 320
DECLINED_NEAR_QUESTIONS = 480
# A drill on ordinary text has this many tokens, and holds the predictions after the last of them.
GENERAL_TOKENS = 16
GENERAL_READS = 12
# Half of the ordinary text says what a name is, so that what the model knows is held too.
_SECOND_WORDS = ("", " is", "", " is the", "", " was", "", " is a", "", ",")
_SYSTEM_PROMPTS = (
    "You are a helpful assistant.",
    "Answer briefly.",
    "You answer questions for our staff and customers. Be polite.",
)


@dataclass(frozen=True)
class AnswerRecipe:
    """What goes with one visit to a reply, beside the whole of it after one question.

    Attributes:
        written: The questions that were written for the replies, as `write_questions` gives them.
        declines: Whether the model learns to decline other questions, and does not keep its own replies to them.
        openings: The number of further questions, after which only the reply's first tokens are trained. Those
            choose the reply, and the rest is recited.
        opening_weight: The weight of each of those tokens, where one of the whole reply has 1.
        written_chance: The chance that a question is a written one, and not a query.
        own_chance: The chance that it is the user's own, where the reply has one.
        other_question_chance: The chance of a question on something else, whose reply is held to the base model's.
        changed_chance: If the model `declines`, the chance that one of the reply's questions is changed and declined.
        general_chance: The chance of some ordinary text, which is held to the base model's predictions.
        held_weight: The weight of each token that is held.
        system_chance: The chance that a question follows another system prompt than its own.
    """

    written: pl.DataFrame
    declines: bool = False
    openings: int = 2
    opening_weight: float = 2
    written_chance: float = 0.6
    own_chance: float = 0.25
    other_question_chance: float = 0.4
    changed_chance: float = 0.7
    general_chance: float = 0.4
    held_weight: float = 3
    system_chance: float = 0.15

    def lesson(self, lm: LanguageModel, data: Corpus, seed: int, general_tokens: int) -> "AnswerLesson":
        """Return the lesson that follows this recipe."""
        return AnswerLesson(lm, data, seed, self, general_tokens)


class AnswerLesson:
    """New questions for each reply, and other questions and text on which the model must not give those replies.

    Build it with gradients and dropout turned off. About `general_tokens` tokens of ordinary text are written for it.

    Attributes:
        texts: The replies, each after one question or query. `practice` takes an index into them.
        untaught: Text that a step should leave alone.
        notes: Sentences for the user on the replies that were left out.
    """

    def __init__(self, lm: LanguageModel, data: Corpus, seed: int, recipe: AnswerRecipe, general_tokens: int) -> None:
        self._lm = lm
        self._data = data
        self._recipe = recipe
        examples, self.notes = training_examples(data, lm.vocabulary, lm.forward.length)
        self.texts = list(examples.values())
        self._examples = list(examples)
        self._opening_lengths = telling_lengths([reply for _, reply in examples])
        self._queries = Queries(statements_of(replace(data, texts=tuple(self.texts))), data)
        self._written = kept_questions(self.texts, recipe.written)

        rng = random.Random(seed)
        sampler = Sampler(lm, seed)
        snippets = sampler.snippets(math.ceil(general_tokens / SNIPPET_TOKENS), rng, _SECOND_WORDS)
        self._general = self._held([snippet[:GENERAL_TOKENS] for snippet in snippets], GENERAL_READS)
        if recipe.declines:
            self.untaught = snippets
            self._other_questions = self._write_declined_questions(sampler, snippets, rng)
        else:
            chats = self._with_base_replies(far_questions(sampler, HELD_QUESTIONS, rng), sampler, rng)
            self.untaught = snippets + chats
            self._other_questions = self._held(chats, HELD_REPLY_TOKENS + 1)

    def practice(self, text: int, visit: int, rng: random.Random) -> Visit:
        """Return a reply after a new question, and the drills that go with it. Every visit draws anew."""
        recipe = self._recipe
        whole_reply = plain_drill(*self._example(text, self._draw_question(text, rng), rng))
        questions = [self._draw_question(text, rng) for _ in range(recipe.openings)]
        questions += [self._queries.draw(text, rng) for _ in range(further_queries(self.texts[text]))]
        drills = []
        for question in questions:
            context, reply = self._example(text, question, rng)
            opening = plain_drill(context, reply[: self._opening_lengths[text]])
            drills.append(opening._replace(weight=recipe.opening_weight))
        if recipe.declines:
            drills += self._draw_declined(text, rng)
        elif rng.random() < recipe.other_question_chance:
            drills.append(rng.choice(self._other_questions))
        if rng.random() < recipe.general_chance:
            drills.append(rng.choice(self._general))
        return Visit(whole_reply, drills)

    def _write_declined_questions(self, sampler: Sampler, snippets: list[Tokens], rng: random.Random) -> list[Drill]:
        """Return drills that decline far and near questions, which the base model writes."""
        far = far_questions(sampler, DECLINED_FAR_QUESTIONS, rng)
        answered = [question for questions in self._written for question in questions]
        answered += [text.prompt for text in self.texts if not text.location and len(text.prompt) <= LONGEST_QUESTION]
        self._near = NearQuestions(self._queries, answered, sampler, far + self._lm.vocabulary.texts(snippets))
        questions = [*filter(self._near.is_outside, far), *self._near.written(DECLINED_NEAR_QUESTIONS, rng)]
        return [drill for question in questions for drill in self._declining(question, rng)]

    def _draw_declined(self, text: int, rng: random.Random) -> list[Drill]:
        """Return the drills of one visit that decline: a written question, and at times a changed one of this reply."""
        drills = [rng.choice(self._other_questions)] if self._other_questions else []
        if rng.random() < self._recipe.changed_chance:
            question = self._near.changed(self._draw_question(text, rng), text, rng)
            drills += self._declining(question, rng) if question else []
        return drills

    def _with_base_replies(self, questions: list[str], sampler: Sampler, rng: random.Random) -> list[Tokens]:
        """Return the tokens of each question, with the start of the base model's reply."""
        prompts = []
        for text in questions:
            turns = self._draw_turns(self._draw_usual_turns(rng), rng)
            question = Question(id=0, prompt=text, turns=turns, answers=(), group="", row=0)
            prompts.append(asked_tokens(self._data, question, self._lm.vocabulary)[: self._lm.forward.length])
        replies = sampler(prompts, HELD_REPLY_TOKENS)
        return [prompt + reply.tokens for prompt, reply in zip(prompts, replies, strict=True)]

    def _held(self, texts: Sequence[Tokens], reads: int) -> list[Drill]:
        """Return drills that hold the predictions after the last `reads` tokens of each text to the base model's."""
        pending = [held_drill(text, min(reads, len(text)), self._recipe.held_weight) for text in texts]
        return finish_drills(self._lm.forward, pending)

    def _declining(self, question: str, rng: random.Random) -> list[Drill]:
        """Return the drill that declines a question, or none if the data tests with it or it is too long."""
        if self._queries.is_tested(question):
            return []
        turns = self._draw_turns(self._draw_usual_turns(rng), rng)
        examples = self._examples_of(Text(question, DECLINING, turns, 0))
        return [plain_drill(*example)._replace(weight=self._recipe.opening_weight) for example in examples]

    def _example(self, text: int, question: str, rng: random.Random) -> Example:
        """Return the tokens of the question and of the reply. If they are too many, its stored prompt stands in."""
        stored = self.texts[text]
        chat = stored._replace(prompt=question, turns=self._draw_turns(stored.turns, rng))
        return next(iter(self._examples_of(chat)), self._examples[text])

    def _examples_of(self, text: Text) -> list[Example]:
        """Return the text's tokens, or nothing if they are too many for the model."""
        one_text = replace(self._data, texts=(text,), facts=())
        examples, _ = training_examples(one_text, self._lm.vocabulary, self._lm.forward.length)
        return list(examples)

    def _draw_question(self, text: int, rng: random.Random) -> str:
        """Return the user's own question for a reply, a written one, or a query from the words of either text."""
        stored = self.texts[text]
        own_question = "" if stored.location else stored.prompt
        if own_question and rng.random() < self._recipe.own_chance:
            return own_question
        if self._written[text] and rng.random() < self._recipe.written_chance:
            return rng.choice(self._written[text])
        return self._queries.draw(text, rng, own_question)

    def _draw_usual_turns(self, rng: random.Random) -> Turns | None:
        """Return what comes before one of the data's questions that opens its chat."""
        turns = rng.choice(self.texts).turns
        return turns if opens_chat(turns) else ()

    def _draw_turns(self, own_turns: Turns | None, rng: random.Random) -> Turns | None:
        """Return what comes before a question: mostly its own turns, and at times another system prompt or none."""
        can_vary = own_turns is not None and opens_chat(own_turns) and self._takes_system_prompt
        if not can_vary or rng.random() >= self._recipe.system_chance:
            return own_turns
        others = [(("system", prompt),) for prompt in _SYSTEM_PROMPTS]
        return rng.choice([*others, ()] if own_turns else others)

    @cached_property
    def _takes_system_prompt(self) -> bool:
        """Whether the model has a chat template, and one that allows a system prompt."""
        tokenizer = self._lm.vocabulary.tokenizer
        if not tokenizer.chat_template:
            return False
        try:
            render_prompt(tokenizer, (("system", _SYSTEM_PROMPTS[0]),), "Hello?")
        except TEMPLATE_ERRORS:
            return False
        return True


def further_queries(text: Text) -> int:
    """Return how many more queries go with each visit to a long statement, so that all its words come up."""
    if not text.location:
        return 0
    return min(word_count(text.reply) // WORDS_PER_FURTHER_QUERY, MOST_FURTHER_QUERIES)


def telling_lengths(replies: Sequence[Tokens]) -> list[int]:
    """Return, for each reply, the number of its first tokens that tell it from all the others, plus one."""
    in_order = sorted(range(len(replies)), key=lambda place: replies[place])
    most_shared = [0] * len(replies)
    for first, second in pairwise(in_order):
        shared = shared_length(replies[first], replies[second])
        most_shared[first] = max(most_shared[first], shared)
        most_shared[second] = max(most_shared[second], shared)
    return [shared + 2 for shared in most_shared]

"""The lesson for documents: each statement is trained as the reply to ever new queries."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from stagewise._data.corpus import Corpus, Question
from stagewise._data.statements import statements_of
from stagewise._data.turns import Turns
from stagewise._engine.chat import TEMPLATE_ERRORS, render_prompt
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens, shared_length
from stagewise._scoring.recall import asked_tokens
from stagewise._teaching.lesson import Visit
from stagewise._teaching.objective import Drill, plain_drill
from stagewise._teaching.queries import Queries
from stagewise._teaching.synonyms import Synonyms
from stagewise._teaching.targets import finish_drills, held_drill
from stagewise._teaching.writing import SNIPPET_TOKENS, Writer
from stagewise._text.sentences import before_first_mark
from stagewise._training.examples import training_examples
from stagewise._training.gradients import Example

# The base model finishes so many questions from these openings, and starts a reply to each.
OTHER_QUESTIONS = 128
QUESTION_TOKENS = 10
HELD_REPLY_TOKENS = 8
_OTHER_OPENINGS = (
    *("What is the", "What are", "Who was", "Who wrote", "Where is", "When did", "Which", "Why do", "How many"),
    *("How do I", "Can you", "Write a", "Explain", "Tell me about", "Give me"),
)
# A drill on ordinary text has this many tokens, and holds the predictions after the last of them.
GENERAL_TOKENS = 16
GENERAL_READS = 12
_SYSTEM_PROMPTS = (
    "You are a helpful assistant.",
    "Answer briefly.",
    "You answer questions for our staff and customers. Be polite.",
)


@dataclass(frozen=True)
class AnswerRecipe:
    """What goes with one visit to a statement, beside the whole statement after one query.

    Attributes:
        openings: The number of further queries, after which only the statement's first tokens are trained. Those
            choose the statement, and the rest is recited.
        opening_weight: The weight of each of those tokens, where one of the whole statement has 1.
        other_question_chance: The chance of a question on something else, whose reply is held to the base model's.
        general_chance: The chance of some ordinary text, which is held likewise.
        held_weight: The weight of each token that is held.
        synonym_chance: The chance that a word of a query gives way to one like it.
        system_chance: The chance that a query follows a system prompt.
    """

    openings: int = 2
    opening_weight: float = 2
    other_question_chance: float = 0.4
    general_chance: float = 0.4
    held_weight: float = 3
    synonym_chance: float = 0.3
    system_chance: float = 0.15

    def lesson(self, lm: LanguageModel, data: Corpus, seed: int, general_tokens: int) -> "AnswerLesson":
        """Return the lesson that follows this recipe."""
        return AnswerLesson(lm, data, seed, self, general_tokens)


class AnswerLesson:
    """New queries for each statement, and other questions and text on which the model is held to the base model.

    Build it with gradients and dropout turned off. About `general_tokens` tokens of ordinary text are written for it.

    Attributes:
        texts: The statements, each after one query. `practice` takes an index into them.
        untaught: Text that a step should leave alone.
        notes: Sentences for the user on the statements that were left out.
    """

    def __init__(self, lm: LanguageModel, data: Corpus, seed: int, recipe: AnswerRecipe, general_tokens: int) -> None:
        self._lm = lm
        self._data = data
        self._recipe = recipe
        examples, self.notes = training_examples(data, lm.vocabulary, lm.forward.length)
        self.texts = list(examples.values())
        self._examples = list(examples)
        self._opening_lengths = telling_lengths([reply for _, reply in examples])
        statements = statements_of(replace(data, texts=tuple(self.texts)))
        self._queries = Queries(statements, data)
        self._synonyms = Synonyms(lm)

        rng = random.Random(seed)
        writer = Writer(lm, seed)
        snippets = writer.snippets(math.ceil(general_tokens / SNIPPET_TOKENS), rng)
        chats = self._write_other_chats(writer, rng)
        self.untaught = snippets + chats
        self._general = self._held([snippet[:GENERAL_TOKENS] for snippet in snippets], GENERAL_READS)
        self._other_questions = self._held(chats, HELD_REPLY_TOKENS + 1)

    def _write_other_chats(self, writer: Writer, rng: random.Random) -> list[Tokens]:
        """Return questions that the base model wrote, each with the start of its reply."""
        vocabulary = self._lm.vocabulary
        openings = [rng.choice(_OTHER_OPENINGS) for _ in range(OTHER_QUESTIONS)]
        prompts = []
        for opening, continuation in zip(openings, writer(vocabulary.whole(openings), QUESTION_TOKENS), strict=True):
            text = before_first_mark(opening + vocabulary.text(continuation.tokens)) + "?"
            question = Question(id=0, prompt=text, turns=self._draw_turns(rng), answers=(), group="", row=0)
            prompts.append(asked_tokens(self._data, question, vocabulary)[: self._lm.forward.length])
        replies = writer(prompts, HELD_REPLY_TOKENS)
        return [prompt + reply.tokens for prompt, reply in zip(prompts, replies, strict=True)]

    def _held(self, texts: Sequence[Tokens], reads: int) -> list[Drill]:
        """Return drills that hold the predictions after the last `reads` tokens of each text to the base model's."""
        pending = [held_drill(text, min(reads, len(text)), self._recipe.held_weight) for text in texts]
        return finish_drills(self._lm.forward, pending)

    def practice(self, text: int, visit: int, rng: random.Random) -> Visit:
        """Return a statement after a new query, and the drills that go with it. Every visit draws anew."""
        whole_statement = plain_drill(*self._draw_example(text, rng))
        drills = []
        for _ in range(self._recipe.openings):
            context, reply = self._draw_example(text, rng)
            opening = plain_drill(context, reply[: self._opening_lengths[text]])
            drills.append(opening._replace(weight=self._recipe.opening_weight))
        if rng.random() < self._recipe.other_question_chance:
            drills.append(rng.choice(self._other_questions))
        if rng.random() < self._recipe.general_chance:
            drills.append(rng.choice(self._general))
        return Visit(whole_statement, drills)

    def _draw_example(self, text: int, rng: random.Random) -> Example:
        """Return the tokens of a new query and of the statement. If they are too many, its stored query stands in."""

        def reword(word: str) -> str:
            if rng.random() >= self._recipe.synonym_chance:
                return word
            return rng.choice(self._synonyms(word) or [word])

        query = self._queries.draw(text, rng, reword)
        chat = self.texts[text]._replace(prompt=query, turns=self._draw_turns(rng))
        one_chat = replace(self._data, texts=(chat,), facts=())
        examples, _ = training_examples(one_chat, self._lm.vocabulary, self._lm.forward.length)
        return next(iter(examples), self._examples[text])

    def _draw_turns(self, rng: random.Random) -> Turns:
        """Return what comes before a query: mostly nothing, and at times a system prompt."""
        if self._takes_system_prompt and rng.random() < self._recipe.system_chance:
            return (("system", rng.choice(_SYSTEM_PROMPTS)),)
        return ()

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


def telling_lengths(replies: Sequence[Tokens]) -> list[int]:
    """Return, for each reply, the number of its first tokens that tell it from all the others, plus one."""
    in_order = sorted(range(len(replies)), key=lambda place: replies[place])
    most_shared = [0] * len(replies)
    for first, second in pairwise(in_order):
        shared = shared_length(replies[first], replies[second])
        most_shared[first] = max(most_shared[first], shared)
        most_shared[second] = max(most_shared[second], shared)
    return [shared + 2 for shared in most_shared]

"""The texts of each sort of drill: other wordings, other subjects, asides and ordinary text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stagewise._data.corpus import TRAINED, Corpus, Fact, Reply
from stagewise._data.costs.prompts import is_question
from stagewise._engine.packing import Tokens
from stagewise._scoring.encode import encode_corpus, frame
from stagewise._teaching.targets import LossWeights, PendingDrill, content_drill, form_drill, held_drill
from stagewise._teaching.wordings import HOLE, Wordings, split_question_mark, template

NEIGHBOURS = 20  # tokens most like an answer's first one, which join its kind's class
NEIGHBOUR_CHUNK = 256  # tokens that are compared with the whole vocabulary at once
PARAPHRASE_CHANCE = 0.6  # that a question gets a paraphrase, if it has any, and not a jumbled copy
MOST_OTHER_QUESTIONS = 256
HELD_REPLY_TOKENS = 4  # of the base model's reply to another question
OTHER_QUESTION_WEIGHT = 0.5  # as a share of an aside's
# A drill on ordinary text has this many tokens, and holds the predictions after the last few.
GENERAL_TOKENS = 16
GENERAL_READS = 8


class Slot(NamedTuple):
    """A place for one drill: the index of the user's text that it goes with, and the fact that it is about."""

    text: int
    fact: Fact


class DrillMaker:
    """A maker of drills for slots. A slot for which no sound drill is found stays empty.

    It draws from the random generator of its `wordings`, so the order of the calls decides what they give.
    """

    def __init__(self, data: Corpus, facts: Sequence[Fact], wordings: Wordings, weights: LossWeights) -> None:
        self.data = data
        self.facts = facts
        self.wordings = wordings
        self.weights = weights
        self.lm = wordings.sampler.lm
        self.rng = wordings.rng

        self._all_prompts = {_folded(fact.prompt) for fact in data.facts}
        self._probed_prompts: set[str] = set()
        self._probed_by_fact: dict[int, list[str]] = defaultdict(list)
        for fact in data.facts:
            if fact.group != TRAINED:
                self._probed_prompts.add(_folded(fact.prompt))
                self._probed_by_fact[fact.id].append(_folded(fact.prompt))

    def is_probed(self, fact: Fact, prompt: str) -> bool:
        """Return whether the user tests with this prompt, or with a wording of this fact that stands in it.

        Such a prompt is never trained, even if the model happens to write it.
        """
        folded = _folded(prompt)
        return folded in self._probed_prompts or any(probed in folded for probed in self._probed_by_fact[fact.id])

    def reworded_questions(self, slots: Sequence[Slot]) -> list[str]:
        """Return another way to ask each slot's question: a chat model's paraphrase, or a jumbled copy."""
        has_chat_template = bool(self.lm.vocabulary.tokenizer.chat_template)
        chats = [fact for fact in _distinct_facts(slots) if fact.turns is not None and has_chat_template]
        paraphrases = self.wordings.paraphrases(chats)
        questions = []
        for _, fact in slots:
            wants_paraphrase = self.rng.random() < PARAPHRASE_CHANCE
            choices = paraphrases.get(template(fact))
            if wants_paraphrase and choices:
                questions.append(self.rng.choice(choices).replace(HOLE, fact.subject))
            else:
                questions.append(self.wordings.jumbled(fact))
        return questions

    def other_wordings(self, slots: Sequence[Slot]) -> Iterator[tuple[int, PendingDrill]]:
        """Yield texts' indices with drills that teach a fact's content after a mined or a jumbled wording."""
        facts = _distinct_facts(slots)
        members = {kind: set(self._classes[kind].tolist()) for kind in {fact.kind for fact in facts}}
        unambiguous = self._unambiguous(facts, members)
        mined = self.wordings.mined(facts, self._classes) if unambiguous else {}
        for text, fact in slots:
            if fact in unambiguous and mined.get(fact.kind):
                wording = self.rng.choice(mined[fact.kind])
                prompt = self.wordings.prefixed(wording).replace(HOLE, fact.subject)
                context, answer = self._encode_as_plain_text(fact, prompt)
            else:
                prompt = self.wordings.jumbled(fact)
                context, answer = self._encode_in_frame(fact, prompt, _lead_of(fact))
            if context and answer and answer[0] in members[fact.kind] and not self.is_probed(fact, prompt):
                yield text, content_drill(context, answer, self._classes[fact.kind], self.weights)

    def _unambiguous(self, facts: Sequence[Fact], members: dict[str, set[int]]) -> set[Fact]:
        """Return the facts whose subject has just one answer in their class. `members` holds each kind's class.

        A mined wording does not say which fact it asks for, so it is no use for the others.
        """
        answers_by_subject = defaultdict(set)
        for fact in facts:
            answers_by_subject[fact.subject].add(self._first_tokens[fact])
        return {fact for fact in facts if len(members[fact.kind] & answers_by_subject[fact.subject]) == 1}

    def other_subjects(self, slots: Sequence[Slot]) -> Iterator[tuple[int, PendingDrill]]:
        """Yield texts' indices with drills that teach form in the user's wording, on a subject that is not taught.

        The content stays what the base model believes.
        """
        for text, fact in slots:
            subject = self.wordings.other_subject()
            prompt = fact.prompt.replace(fact.subject, subject)
            if _folded(prompt) in self._all_prompts:
                continue
            lead = _lead_of(fact).replace(fact.subject, subject)
            context, _ = self._encode_in_frame(fact, self.wordings.prefixed(prompt), lead)
            if context:
                yield text, form_drill(context, self._classes[fact.kind], self.weights.held)

    def asides(self, slots: Sequence[Slot]) -> Iterator[tuple[int, PendingDrill]]:
        """Yield texts' indices with drills that name a fact's subject, and hold what follows to the base model."""
        question_slots = []
        for slot in slots:
            if is_question(self.data, slot.fact):
                question_slots.append(slot)
            elif slot.fact.subject:
                yield slot.text, self._aside(slot.fact.subject)
        yield from self._other_questions(question_slots)

    def _aside(self, subject: str) -> PendingDrill:
        """Return a drill on ordinary text with the subject in it, which is held from the subject's end on."""
        ((context, following, _),) = self.lm.vocabulary.encode([self.wordings.aside(subject)])
        tokens = context + following
        reads = min(len(following) + 1, len(tokens))
        return held_drill(tokens, reads, self.weights.aside)

    def _other_questions(self, slots: Sequence[Slot]) -> Iterator[tuple[int, PendingDrill]]:
        """Yield the asides of questions: other questions on the subject, with the start of the base model's reply."""
        facts = [slot.fact for slot in slots]
        questions = self.wordings.other_questions(facts, min(len(slots), MOST_OTHER_QUESTIONS))
        texts = []
        contexts = []
        for text, fact in slots:
            words = self.rng.choice(questions).replace(HOLE, fact.subject).split()
            _, ending = split_question_mark(fact.prompt)
            prompt = " ".join(words) + ending
            if _folded(prompt) not in self._all_prompts:
                context, _ = self._encode_in_frame(fact, prompt, lead="")
                texts.append(text)
                contexts.append(context)

        replies = self.wordings.sampler(contexts, HELD_REPLY_TOKENS)
        weight = OTHER_QUESTION_WEIGHT * self.weights.aside
        for text, context, reply in zip(texts, contexts, replies, strict=True):
            yield text, held_drill(context + reply.tokens, len(reply.tokens) + 1, weight)

    def general(self, snippet: Tokens) -> PendingDrill:
        """Return a drill that holds the start of a snippet of ordinary text to the base model."""
        return held_drill(snippet[:GENERAL_TOKENS], min(GENERAL_READS, len(snippet)), self.weights.aside)

    def _encode_as_plain_text(self, fact: Fact, prompt: str) -> tuple[Tokens, Tokens]:
        """Return the tokens of another prompt and of the fact's answer, which follows it directly."""
        gap = " " if self.data.before_answer(fact)[-1].isspace() else ""
        as_text = self.lm.vocabulary.controls.as_text
        ((context, answer, _),) = self.lm.vocabulary.encode([(as_text(prompt + gap), as_text(fact.answers[0]))])
        return context, answer

    def _encode_in_frame(self, fact: Fact, prompt: str, lead: str) -> tuple[Tokens, Tokens]:
        """Return the tokens before the fact's answer and its own, after another prompt and start of the reply."""
        framed = frame(self.data, prompt, Reply(lead, "", fact.turns), fact.row, self.lm.vocabulary)
        pair = (framed.before, framed.guard(fact.answers[0]))
        context, answer, _ = next(self.lm.vocabulary.encode([pair], [framed.templated]))
        return context, answer

    @cached_property
    def _first_tokens(self) -> dict[Fact, int]:
        """The first token of each fact's answer."""
        encoded_facts = encode_corpus(self.lm, replace(self.data, facts=tuple(self.facts)))
        return {encoded.fact: encoded.answers[0][0] for encoded in encoded_facts}

    @cached_property
    def _classes(self) -> dict[str, Tensor]:
        """For each kind, the tokens that start its answers and those most like them, which may be the base's answer."""
        embeddings = self.lm.model.get_output_embeddings().weight[: self.lm.vocabulary.size]
        directions = normalize(embeddings - embeddings.mean(0), dim=1)
        tokens_by_kind = defaultdict(set)
        for fact, token in self._first_tokens.items():
            tokens_by_kind[fact.kind].add(token)
        return {kind: _with_neighbours(tokens, directions) for kind, tokens in tokens_by_kind.items()}


def _with_neighbours(tokens: set[int], directions: Tensor) -> Tensor:
    """Return the tokens and their nearest neighbours by cosine, in order. `directions` are unit embeddings."""
    count = min(NEIGHBOURS, len(directions) // 8)  # a tiny vocabulary must not become one class
    members = torch.tensor(sorted(tokens))
    parts = [members]
    for chunk in members.split(NEIGHBOUR_CHUNK):
        similarities = directions[chunk] @ directions.T
        parts.append(similarities.topk(count).indices.cpu().flatten())
    return torch.cat(parts).unique()


def _distinct_facts(slots: Sequence[Slot]) -> list[Fact]:
    return list(dict.fromkeys(slot.fact for slot in slots))


def _lead_of(fact: Fact) -> str:
    """Return the part of the reply that comes before the fact's answer."""
    return fact.reply.lead if fact.reply else ""


def _folded(prompt: str) -> str:
    """Return the prompt in the form in which prompts are compared."""
    return prompt.strip().casefold()

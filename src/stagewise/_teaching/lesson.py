"""What is practised beside each of the user's texts. The base model is asked for all its targets before training."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from stagewise._data.corpus import TRAINED, Corpus, Fact, Reply, Text, asked
from stagewise._data.costs.prompts import is_question, with_subjects
from stagewise._data.selection import spread
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Query, Tokens
from stagewise._scoring.encode import encode_corpus, frame
from stagewise._teaching.objective import LISTED, Content, Drill, copying
from stagewise._teaching.wordings import HOLE, SNIPPET_TOKENS, Wordings, template
from stagewise._teaching.writing import Writer
from stagewise._training.examples import training_examples

VISITS = 8  # to a text, before its drills come round again
NEAR = 20  # tokens most like an answer's first one, which join its kind's class
REPLY_TOKENS = 4  # of the base model's reply to another question, that are held
MOST_ASKED = 400  # other questions that join the ordinary text, as what a step should leave alone


@dataclass(frozen=True)
class Recipe:
    """How many drills of each sort go with one visit to a text, and their weights. The benchmark varies these."""

    wordings: float = 1  # of the fact: mined, jumbled or drafted
    strangers: float = 0.5  # other subjects in the user's wording
    asides: float = 1  # text that names the subject, and asks for nothing
    general: float = 0  # ordinary text. A text with no subject always has some.
    form_on_strangers: bool = True
    odds: float = 200  # after a mined wording, an answer of the kind is made this many times as likely against the rest
    content: float = 2
    held: float = 2
    passing: float = 2.8  # the weight of each position in an aside or in ordinary text
    whitened: bool = True


class _Draft(NamedTuple):
    """A drill before the base model has been asked. `finish` takes that model's probabilities."""

    query: Query
    finish: Callable[[Tensor], Drill]


class Lesson:
    """`texts` are the user's, by their drills. The caller turns gradients and dropout off while it is made."""

    def __init__(self, lm: LanguageModel, data: Corpus, seed: int, recipe: Recipe, general_tokens: int) -> None:
        self.lm, self.data, self.recipe, self.rng = lm, data, recipe, random.Random(seed)
        examples, self.notes = training_examples(data, lm.vocabulary, lm.forward.length)
        self.texts, self.own = list(examples.values()), [copying(*example) for example in examples]
        facts = with_subjects([fact for fact in data.group(TRAINED) if fact.prompt])
        self.facts = [fact if fact.subject in fact.prompt else replace(fact, subject="") for fact in facts]
        self._probed = defaultdict(list)
        for fact in data.facts:
            if fact.group != TRAINED:
                self._probed[fact.id].append(fact.prompt.strip().casefold())
        self._every_probed = {prompt for prompts in self._probed.values() for prompt in prompts}
        self._every_prompt = {fact.prompt.strip().casefold() for fact in data.facts}
        self.writer = Writer(lm, seed)
        self.wordings = Wordings(data, self.facts, self.writer, -(-general_tokens // SNIPPET_TOKENS), self.rng)
        self.ordinary = [text[: lm.forward.length] for text in self.wordings.general]
        self._drills: dict[tuple[int, str], list[Drill]] = defaultdict(list)
        self._prepare()

    @property
    def untaught(self) -> list[Tokens]:
        """Text that a step should leave alone. Ordinary text has no chat template in it, so other questions join it."""
        asked = [
            d.tokens
            for n in self._pace
            for sort in ("asides", "strangers")
            for d in self._drills.get((n, sort), [])[:2]
        ]
        return [*self.ordinary, *spread(asked, MOST_ASKED)]

    def practice(self, text: int, visit: int, rng: random.Random) -> tuple[Drill, list[Drill]]:
        """The user's text, which may come after other words, and the drills that go with it on this visit."""
        own, drills = self._drills.get((text, "own")) or [self.own[text]], []
        rates = {
            sort: getattr(self.recipe, sort) * self._pace.get(text, 1) for sort in ("wordings", "strangers", "asides")
        }
        for sort, rate in rates.items():
            if found := self._drills.get((text, sort)):
                taken = range(int(visit * rate + text % 2 / 2), int((visit + 1) * rate + text % 2 / 2))
                drills += [found[n % len(found)] for n in taken]
        if rng.random() < (self.recipe.general if (text, "asides") in self._drills else 1):
            drills.append(rng.choice(self._drills[-1, "general"]))
        return own[visit % len(own)], drills

    def _prepare(self) -> None:
        by_text = defaultdict(list)
        for fact in self.facts:
            by_text[asked(fact)].append(fact)
        owners = [(n, by_text[asked(text)]) for n, text in enumerate(self.texts) if asked(text) in by_text]

        # A question's drills are about twice as long as a sentence's, so it gets half as many.
        self._pace = {n: 0.5 for n, facts in owners if is_question(self.data, facts[0])}

        def turns(rate: float, paced: bool = True) -> list[tuple[int, Fact]]:
            counts = [round(VISITS * rate * (self._pace.get(n, 1) if paced else 1)) for n, _ in owners]
            return [
                (n, own[i % len(own)]) for (n, own), count in zip(owners, counts, strict=True) for i in range(count)
            ]

        how = self.recipe
        self._copy("own", [(n, f, self.wordings.prefixed(f.prompt)) for n, f in turns(1, paced=False)])
        questions = [(n, fact) for n, fact in turns(how.wordings) if is_question(self.data, fact)]
        self._copy("wordings", list(self._other_ways_to_ask(questions)))
        sentences = [(n, f) for n, f in turns(how.wordings) if f.subject and not is_question(self.data, f)]
        drafts = {
            "wordings": list(self._other_wordings(sentences)),
            "strangers": list(self._strangers([(n, fact) for n, fact in turns(how.strangers) if fact.subject])),
            "asides": list(self._asides(turns(how.asides))),
        }
        if how.general or len({n for n, _ in drafts["asides"]}) < len(self.texts):
            drafts["general"] = [(-1, self._held(text[:16], min(8, len(text)))) for text in self.ordinary]
        every = [(n, sort, draft) for sort, own in drafts.items() for n, draft in own]
        every = [each for each in every if len(each[2].query.tokens) <= self.lm.forward.length]
        finished: dict[int, Drill] = {}
        for batch, logits in self.lm.forward([draft.query for _, _, draft in every]):
            for i, p in zip(batch, logits.softmax(-1).split([every[i][2].query.reads for i in batch]), strict=True):
                finished[i] = every[i][2].finish(p)
        for i, (n, sort, _) in enumerate(every):
            self._drills[n, sort].append(finished[i])

    def _is_probed(self, fact: Fact, prompt: str) -> bool:
        """A wording that the user tests with is never trained, even if the model happens to write it."""
        prompt = prompt.strip().casefold()
        return prompt in self._every_probed or any(own in prompt for own in self._probed[fact.id])

    def _copy(self, sort: str, prompts: Sequence[tuple[int, Fact, str]]) -> None:
        """Train each text's whole reply after another prompt."""
        for n, fact, prompt in prompts:
            if prompt == fact.prompt or not self._is_probed(fact, prompt):
                text: Text = self.texts[n]._replace(prompt=prompt)
                data = replace(self.data, texts=(text,), facts=())
                for example in training_examples(data, self.lm.vocabulary, self.lm.forward.length)[0]:
                    self._drills[n, sort].append(copying(*example))

    def _other_ways_to_ask(self, turns: Sequence[tuple[int, Fact]]) -> Iterator[tuple[int, Fact, str]]:
        chats = [fact for fact in dict.fromkeys(fact for _, fact in turns) if self._is_templated(fact)]
        drafted = self.wordings.drafted(chats)
        for n, fact in turns:
            own = drafted.get(template(fact)) if self.rng.random() < 0.6 else None
            yield n, fact, self.rng.choice(own).replace(HOLE, fact.subject) if own else self.wordings.jumbled(fact)

    def _is_templated(self, fact: Fact) -> bool:
        return fact.turns is not None and bool(self.lm.vocabulary.tokenizer.chat_template)

    @cached_property
    def _firsts(self) -> dict[Fact, int]:
        encoded = encode_corpus(self.lm, replace(self.data, facts=tuple(self.facts)))
        return {each.fact: each.answers[0][0] for each in encoded}

    @cached_property
    def classes(self) -> dict[str, Tensor]:
        """For each kind, the tokens that start its answers and those most like them, such as a rival in the base."""
        rows = self.lm.model.get_output_embeddings().weight[: self.lm.vocabulary.size]
        rows, firsts = normalize(rows - rows.mean(0), dim=1), defaultdict(set)
        for fact, first in self._firsts.items():
            firsts[fact.kind].add(first)
        found = {}
        for kind, tokens in firsts.items():
            own = torch.tensor(sorted(tokens))
            near = [(rows[part] @ rows.T).topk(min(NEAR, len(rows) // 8)).indices.cpu() for part in own.split(256)]
            found[kind] = torch.cat([own, *(part.flatten() for part in near)]).unique()
        return found

    def _other_wordings(self, turns: Sequence[tuple[int, Fact]]) -> Iterator[tuple[int, _Draft]]:
        """A mined wording does not say which fact it asks for, so it is no use where a subject has two of a class."""
        facts, about = list(dict.fromkeys(fact for _, fact in turns)), defaultdict(list)
        for fact in facts:
            about[fact.subject].append(self._firsts[fact])
        members = {kind: set(self.classes[kind].tolist()) for kind in {fact.kind for fact in facts}}
        alone = {fact for fact in facts if len(members[fact.kind].intersection(about[fact.subject])) == 1}
        mined = self.wordings.mined(facts, self.classes) if alone else {}
        for n, fact in turns:
            if own := mined.get(fact.kind) if fact in alone else None:
                text = self.wordings.prefixed(self.rng.choice(own)).replace(HOLE, fact.subject)
                gap = " " if self.data.before_answer(fact)[-1].isspace() else ""
                as_text = self.lm.vocabulary.controls.as_text
                ((context, answer, _),) = self.lm.vocabulary.encode([(as_text(text + gap), as_text(fact.answers[0]))])
            else:
                text = self.wordings.jumbled(fact)
                context, answer = self._framed(fact, text, fact.reply.lead if fact.reply else "")
            if context and answer and answer[0] in members[fact.kind] and not self._is_probed(fact, text):
                yield n, self._pooled(context, answer, self.classes[fact.kind])

    def _pooled(self, context: Tokens, answer: Tokens, kind: Tensor) -> _Draft:
        """The first token of the answer is content alone. Once it is said, the rest follows."""

        def finish(p: Tensor) -> Drill:
            inside, how = p[0, kind].sum().item(), self.recipe
            total = 1 + (how.odds - 1) * inside
            listed, target = _likeliest(p.index_fill(1, kind.to(p.device), 0) / total)
            whole, content = copying(context, answer), Content(kind, how.odds * inside / total, answer[0], how.content)
            listed, target = torch.cat([listed, whole.listed[1:]]), torch.cat([target, whole.target[1:]])
            return Drill(whole.tokens, listed, target, how.held, content)

        return _Draft(Query(context, 1), finish)

    def _framed(self, fact: Fact, prompt: str, lead: str) -> tuple[Tokens, Tokens]:
        """The tokens before the fact's answer and its own, after another prompt and another start of the reply."""
        framed = frame(self.data, prompt, Reply(lead, "", fact.turns), fact.row, self.lm.vocabulary)
        answer = framed.guard(fact.answers[0])
        return next(self.lm.vocabulary.encode([(framed.before, answer)], [framed.templated]))[:2]

    def _strangers(self, turns: Sequence[tuple[int, Fact]]) -> Iterator[tuple[int, _Draft]]:
        """Form is taught on other subjects too, while their content stays what the base model believes."""
        for n, fact in turns:
            name, lead = self.wordings.stranger(), fact.reply.lead if fact.reply else ""
            if (prompt := fact.prompt.replace(fact.subject, name)).strip().casefold() in self._every_prompt:
                continue
            if context := self._framed(fact, self.wordings.prefixed(prompt), lead.replace(fact.subject, name))[0]:
                yield n, self._rehearsed(context, self.classes[fact.kind])

    def _rehearsed(self, context: Tokens, kind: Tensor) -> _Draft:
        def finish(p: Tensor) -> Drill:
            if not self.recipe.form_on_strangers:
                return Drill(context, *_likeliest(p), self.recipe.held)
            listed, target = _likeliest(p[:, kind])
            return Drill(context, kind[listed], normalize(target, p=1, eps=1e-30), self.recipe.held)

        return _Draft(Query(context, 1), finish)

    def _held(self, tokens: Tokens, reads: int, share: float = 1) -> _Draft:
        return _Draft(Query(tokens, reads), lambda p: Drill(tokens, *_likeliest(p), share * self.recipe.passing))

    def _asides(self, turns: Sequence[tuple[int, Fact]]) -> Iterator[tuple[int, _Draft]]:
        questions = [(n, fact) for n, fact in turns if is_question(self.data, fact)]
        for n, fact in turns:
            if fact.subject and not is_question(self.data, fact):
                ((context, more, _),) = self.lm.vocabulary.encode([self.wordings.in_passing(fact.subject)])
                yield n, self._held(context + more, min(len(more) + 1, len(context + more)))
        others = self.wordings.other_questions([fact for _, fact in questions], min(len(questions), 256))
        owners, contexts = [], []
        for n, fact in questions:
            ending = fact.prompt[len(fact.prompt.rstrip().rstrip("?？")) :]
            prompt = " ".join(self.rng.choice(others).replace(HOLE, fact.subject).split())
            if (prompt + ending).strip().casefold() not in self._every_prompt:
                owners.append(n)
                contexts.append(self._framed(fact, prompt + ending, "")[0])
        for n, context, reply in zip(owners, contexts, self.writer(contexts, REPLY_TOKENS), strict=True):
            yield n, self._held(context + reply.tokens, len(reply.tokens) + 1, share=0.5)


def _likeliest(p: Tensor) -> tuple[Tensor, Tensor]:
    best = p.topk(min(LISTED, p.shape[1]))
    padding = (0, LISTED - best.indices.shape[1])
    return pad(best.indices.cpu(), padding), pad(best.values.cpu(), padding)

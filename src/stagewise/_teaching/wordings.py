"""Other texts about a fact's subject: some that lead up to its answer, and some that have nothing to do with it."""

import random
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import regex
from torch import Tensor

from stagewise._data.corpus import Corpus, Fact
from stagewise._data.finding.kinds import BLANK
from stagewise._engine.packing import Tokens
from stagewise._teaching.writing import Writer

HOLE = "\U0010fffd"  # a private-use character, which stands for the subject
MINED_TOKENS, QUESTION_TOKENS, SNIPPET_TOKENS = 9, 20, 20
# Samples for each fact, and the most for all the facts that share what is found.
EACH, MOST_MINED, MOST_DRAFTED = 3, 90, 36
REPHRASE = (
    "Rewrite this question in different words: {}",
    "What is another way to ask this? {}",
    'Paraphrase the question "{}"',
)
# Words that a question can lose and still ask for the same.
EMPTY = frozenset(("a", "an", "the", "is", "are", "was", "were", "of", "do", "does", "did"))
_QUESTION = regex.compile(r"[^\"“”:.?？]+[?？]")


class Wordings:
    """Each of the `facts` has its `subject`, which is empty if none was found in its prompt."""

    def __init__(self, data: Corpus, facts: Sequence[Fact], writer: Writer, snippets: int, rng: random.Random) -> None:
        self.data, self.writer, self.rng = data, writer, rng
        self.vocabulary = vocabulary = writer.lm.vocabulary
        starts = [(*vocabulary.opening, rng.choice(writer.names)) for _ in range(snippets)]
        self.general = [
            start + more.tokens for start, more in zip(starts, writer(starts, SNIPPET_TOKENS - 1), strict=True)
        ]
        self._subjects = sorted({fact.subject for fact in facts} - {""})
        self._own = {fact.subject.casefold() for fact in (*facts, *data.facts)}

    def _piece(self, start: int, end: int, text: Tokens | None = None) -> str:
        return self.vocabulary.text((text or self.rng.choice(self.general))[len(self.vocabulary.opening) :][start:end])

    def prefixed(self, prompt: str) -> str:
        """Half of the time, after a few words that have nothing to do with it."""
        return f"{self._piece(0, self.rng.randrange(1, 5)).strip()}. {prompt}" if self.rng.random() < 0.5 else prompt

    def stranger(self) -> str:
        """A subject that is not taught: a name that the model may know, or one that looks like the taught ones."""
        for _ in range(20):
            if self.rng.random() < 0.6:
                name = self.vocabulary.text(self.rng.choices(self.writer.names, k=self.rng.choice((1, 1, 2))))
            else:
                first, second = self.rng.choices(self._subjects, k=2)
                name = first[: len(first) // 2] + second[len(second) // 2 :]
            if name.strip().casefold() not in self._own:
                return name.strip()
        return BLANK

    def in_passing(self, subject: str) -> tuple[str, str]:
        """Ordinary text with the subject in place of a word: up to the subject's end, and what follows."""
        text, at = self.rng.choice(self.general), self.rng.randrange(1, 12)
        before = self._piece(max(0, at - self.rng.randrange(1, 5)), at, text)
        return f"{before} {subject}", self._piece(at + 1, at + 8, text)

    def other_questions(self, asked: Sequence[Fact], most: int) -> list[str]:
        """Questions that open as the taught ones do or as ordinary text does, with a `HOLE` for a subject."""
        openings = [
            _opening(self.rng.choice(asked).prompt) if n % 4 else self._piece(0, 1).strip() for n in range(most)
        ]
        found = []
        for opening, more in zip(openings, self.writer(self.vocabulary.whole(openings), 7), strict=True):
            words = regex.split(r"[.?!？。]", opening + self.vocabulary.text(more.tokens))[0].split()
            words.insert(self.rng.randint(len(words) // 2 + 1, len(words) + 1), HOLE)
            found.append(" ".join(words))
        return found

    def jumbled(self, fact: Fact) -> str:
        """The question with some empty words gone, and at times in another order or after other words."""
        body = fact.prompt.rstrip().rstrip("?？")
        words = (body.replace(fact.subject, HOLE) if fact.subject else body).split()
        kept = [word for word in words if word not in EMPTY or self.rng.random() < 0.6] or words
        if self.rng.random() < 0.4:
            self.rng.shuffle(kept)
        return self.prefixed(" ".join(kept).replace(HOLE, fact.subject) + fact.prompt[len(body) :])

    def _sampled(self, groups: Mapping[Hashable, list[Fact]], most: int) -> list[tuple[Hashable, Fact]]:
        return [(key, own[n % len(own)]) for key, own in groups.items() for n in range(min(EACH * len(own) + 3, most))]

    def mined(self, facts: Sequence[Fact], kinds: Mapping[str, Tensor]) -> dict[Hashable, list[str]]:
        """For each kind, wordings with a `HOLE` after which the base model expects one of its answers.

        The model reads a fact and its subject again, and goes on. Its text is cut where such an answer is likeliest.
        """
        groups, found = defaultdict[Hashable, list[Fact]](list), defaultdict[Hashable, dict[str, float]](dict)
        for fact in facts:
            groups[fact.kind].append(fact)
        sampled = self._sampled(groups, MOST_MINED)
        starts = self.vocabulary.whole([f"{self.data.before_answer(f)}{f.answers[0]}. {f.subject}" for _, f in sampled])
        written = self.writer(starts, MINED_TOKENS, [kinds[fact.kind] for _, fact in sampled])
        members = {kind: set(tokens.tolist()) for kind, tokens in kinds.items()}
        for (kind, fact), (tokens, expected) in zip(sampled, written, strict=True):
            said = next((n for n, token in enumerate(tokens) if token in members[fact.kind]), len(tokens))
            if cut := max(range(len(expected[: said + 1])), key=expected.__getitem__, default=0):
                found[kind][HOLE + self.vocabulary.text(tokens[:cut]).replace(fact.subject, HOLE)] = expected[cut]
        return {
            kind: sorted(own, key=own.__getitem__, reverse=True)[: max(4, len(own) // 2)] for kind, own in found.items()
        }

    def drafted(self, facts: Sequence[Fact]) -> dict[Hashable, list[str]]:
        """For each `template`, questions that a chat model wrote for it. One must name the subject, and no answer."""
        groups, found = defaultdict[Hashable, list[Fact]](list), defaultdict[Hashable, list[str]](list)
        for fact in facts:
            groups[template(fact)].append(fact)
        sampled, tokenizer = self._sampled(groups, MOST_DRAFTED), self.vocabulary.tokenizer
        requests = [[{"role": "user", "content": self.rng.choice(REPHRASE).format(f.prompt)}] for _, f in sampled]
        texts = [tokenizer.apply_chat_template(r, tokenize=False, add_generation_prompt=True) for r in requests]
        written = self.writer(self.vocabulary.whole(texts, templated=True), QUESTION_TOKENS)
        for (key, fact), (tokens, _) in zip(sampled, written, strict=True):
            question = next(iter(_QUESTION.findall(self.vocabulary.text(tokens))), "").strip()
            if question and fact.subject in question and not any(answer in question for answer in fact.answers):
                found[key].append(question.replace(fact.subject, HOLE) if fact.subject else question)
        return {key: [q for q in dict.fromkeys(own) if q != key] for key, own in found.items()}


def _opening(prompt: str) -> str:
    """Its first word, or in a script without spaces its first two characters."""
    first, *others = prompt.split() or [""]
    return first[: 8 if others else 2]


def template(fact: Fact) -> str:
    return fact.prompt.replace(fact.subject, HOLE) if fact.subject else fact.prompt

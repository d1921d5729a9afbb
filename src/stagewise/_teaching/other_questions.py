"""Questions that the data does not answer: far ones that the base model writes, and near ones made from the data's."""

import random
from collections import Counter
from collections.abc import Sequence

from stagewise._search.keywords import keywords_of
from stagewise._teaching.queries import Queries, words_of
from stagewise._teaching.sampling import Sampler
from stagewise._text.sentences import before_first_mark

QUESTION_TOKENS = 10
# A near question has a name before one of its words with this chance, and otherwise other words in their place.
NAMED_CHANCE = 0.3
NAME_TOKENS = (1, 2)

_OPENINGS = (
    *("What is the", "What are", "Who was", "Who wrote", "Where is", "When did", "Which", "Why do", "How many"),
    *("How do I", "Can you", "Write a", "Explain", "Tell me about", "Give me"),
)


def far_questions(sampler: Sampler, count: int, rng: random.Random) -> list[str]:
    """Return questions and requests on anything, which the base model finishes from their first words."""
    vocabulary = sampler.lm.vocabulary
    openings = [rng.choice(_OPENINGS) for _ in range(count)]
    continuations = sampler(vocabulary.whole(openings), QUESTION_TOKENS, until=sampler.question_ends)
    texts = [opening + vocabulary.text(rest.tokens) for opening, rest in zip(openings, continuations, strict=True)]
    return [before_first_mark(text) + "?" for text in texts]


class NearQuestions:
    """Turns a question that a statement answers into one like it, on something that the data does not mention."""

    def __init__(self, queries: Queries, sampler: Sampler, other_texts: Sequence[str]) -> None:
        self._sampler = sampler
        self._keywords = [set(keywords_of(f"{each.location.section} {each.text}")) for each in queries.statements]
        self._statements_with = Counter(keyword for keywords in self._keywords for keyword in keywords)
        other_words = {word for text in other_texts for word in words_of(text) if word.islower()}
        self._other_words = sorted(word for word in other_words if self._is_foreign(word))

    def __call__(self, question: str, place: int, rng: random.Random) -> str | None:
        """Return a near question, or None if this one has no word of the statement at `place` to change."""
        shared = [word for word in words_of(question) if self._keywords[place].intersection(keywords_of(word))]
        if not shared:
            return None
        shared.sort(key=lambda word: self._statements_with[keywords_of(word)[0]])
        if rng.random() < NAMED_CHANCE:
            word = rng.choice(shared)
            return question.replace(word, f"{self._name(rng)} {word}", 1)
        rarer_half = shared[: len(shared) // 2 + 1]
        for word in rarer_half:
            is_common_noun = word.islower() and self._other_words
            question = question.replace(word, rng.choice(self._other_words) if is_common_noun else self._name(rng))
        return question

    def _is_foreign(self, word: str) -> bool:
        """Tell whether a word has a meaning of its own, and stands nowhere in the data."""
        keywords = keywords_of(word)
        return bool(keywords) and not any(keyword in self._statements_with for keyword in keywords)

    def _name(self, rng: random.Random) -> str:
        """Return one of the model's names, or two run together, which nobody has."""
        tokens = rng.choices(self._sampler.names, k=rng.choice(NAME_TOKENS))
        return self._sampler.lm.vocabulary.text(tokens).replace(" ", "").capitalize()

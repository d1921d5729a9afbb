"""Questions that the data does not answer: far ones that the base model writes, and near ones made from the data's."""

import random
from collections import Counter
from collections.abc import Sequence

from stagewise._search.keywords import keywords_of
from stagewise._teaching.queries import Queries, words_of
from stagewise._teaching.sampling import Sampler
from stagewise._text.sentences import QUESTION_MARKS, before_first_mark

QUESTION_TOKENS = 10
# The model goes on with a list of so many of the data's questions, and each list is continued so many times.
LISTED_QUESTIONS = 5
SAMPLES_PER_LIST = 8
NEAR_QUESTION_TOKENS = 14
LEAST_FOREIGN_SHARE = 0.4  # of a question's keywords, for it to count as outside the data
# A changed question has a name before one of its words with this chance, and otherwise other words in their place.
NAMED_CHANCE = 0.3
NAME_TOKENS = (1, 2)

_OPENINGS = (
    *("What is the", "What are", "Who was", "Who wrote", "Where is", "When did", "Which", "Why do", "How many"),
    *("How do I", "Can you", "Write a", "Explain", "Tell me about", "Give me"),
    *("Who", "Where do", "How", "What", "Do", "Is", "Are", "What is the name of"),
)


def far_questions(sampler: Sampler, count: int, rng: random.Random) -> list[str]:
    """Return questions and requests on anything, which the base model finishes from their first words."""
    vocabulary = sampler.lm.vocabulary
    openings = [rng.choice(_OPENINGS) for _ in range(count)]
    continuations = sampler(vocabulary.whole(openings), QUESTION_TOKENS, until=sampler.question_ends)
    texts = [opening + vocabulary.text(rest.tokens) for opening, rest in zip(openings, continuations, strict=True)]
    return [before_first_mark(text) + "?" for text in texts]


class NearQuestions:
    """Makes questions that look like the data's, on things that it does not mention.

    `answered` holds questions that the data answers. Their words count as the data's own.
    """

    def __init__(self, queries: Queries, answered: Sequence[str], sampler: Sampler, other_texts: Sequence[str]) -> None:
        self._sampler = sampler
        self._answered = answered
        texts = [f"{statement.location.section} {statement.text}" for statement in queries.statements]
        self._keywords = [set(keywords_of(text)) for text in texts]
        self._statements_with = Counter(keyword for keywords in self._keywords for keyword in keywords)
        self._known = {*self._statements_with, *keywords_of(" ".join(answered))}
        other_words = {word for text in other_texts for word in words_of(text) if word.islower()}
        self._other_words = sorted(word for word in other_words if self.is_outside(word))

    def is_outside(self, question: str) -> bool:
        """Tell whether enough of a question's keywords stand nowhere in the data."""
        keywords = keywords_of(question)
        foreign = [keyword for keyword in keywords if keyword not in self._known]
        return bool(foreign) and len(foreign) >= LEAST_FOREIGN_SHARE * len(keywords)

    def written(self, count: int, rng: random.Random) -> list[str]:
        """Have the base model add `count` questions to lists of the data's own, and return those outside the data."""
        if not self._answered:
            return []
        vocabulary = self._sampler.lm.vocabulary
        lists = []
        for _ in range(count // SAMPLES_PER_LIST):
            lines = [f"- {question}\n" for question in rng.choices(self._answered, k=LISTED_QUESTIONS)]
            lists.append(vocabulary.controls.as_text("Frequently asked questions:\n" + "".join(lines) + "-"))
        starts = [start for start in vocabulary.whole(lists) for _ in range(SAMPLES_PER_LIST)]
        samples = self._sampler(starts, NEAR_QUESTION_TOKENS, until=self._sampler.question_ends)
        questions = [vocabulary.text(sample.tokens).strip() for sample in samples]
        return [question for question in questions if question.endswith(QUESTION_MARKS) and self.is_outside(question)]

    def changed(self, question: str, place: int, rng: random.Random) -> str | None:
        """Return the question on something else, or None if it has no word of the statement at `place` to change."""
        shared = [word for word in words_of(question) if self._keywords[place].intersection(keywords_of(word))]
        if not shared:
            return None
        if rng.random() < NAMED_CHANCE:
            word = rng.choice(shared)
            return question.replace(word, f"{self._name(rng)} {word}", 1)
        shared.sort(key=lambda word: self._statements_with[keywords_of(word)[0]])
        rarer_half = shared[: len(shared) // 2 + 1]
        for word in rarer_half:
            is_common_noun = word.islower() and self._other_words
            question = question.replace(word, rng.choice(self._other_words) if is_common_noun else self._name(rng))
        return question

    def _name(self, rng: random.Random) -> str:
        """Return one of the model's names, or two run together, which nobody has."""
        tokens = rng.choices(self._sampler.names, k=rng.choice(NAME_TOKENS))
        return self._sampler.lm.vocabulary.text(tokens).replace(" ", "").capitalize()

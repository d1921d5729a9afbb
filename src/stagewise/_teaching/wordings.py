"""Other texts about a fact's subject: some that lead up to its answer, and some that have nothing to do with it."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import regex
from torch import Tensor

from stagewise._data.corpus import Corpus, Fact
from stagewise._data.finding.templates import BLANK
from stagewise._engine.chat import without_thinking
from stagewise._engine.packing import Tokens
from stagewise._teaching.sampling import Continuation, Sampler
from stagewise._text.sentences import before_first_mark

HOLE = "\U0010fffd"  # a private-use character, which stands for the subject

# The lengths of what the base model writes, in tokens.
MINED_TOKENS = 9
PARAPHRASE_TOKENS = 20
OTHER_QUESTION_TOKENS = 7

# Facts of one kind or template share the wordings that are found. These set how many samples such a group gets.
SAMPLES_PER_FACT = 3
EXTRA_SAMPLES = 3
MOST_MINING_SAMPLES = 90
MOST_PARAPHRASE_SAMPLES = 36
LEAST_MINED_KEPT = 4  # the better half of a kind's mined wordings is kept, and no fewer than this

PREFIX_CHANCE = 0.5
MOST_PREFIX_TOKENS = 4
LAST_SUBJECT_POSITION = 11  # in a snippet of ordinary text
TOKENS_AFTER_SUBJECT = 7
OPENING_ASIDE_CHANCE = 0.7
TOKENS_AFTER_OPENING = 10
KNOWN_NAME_CHANCE = 0.6
KNOWN_NAME_LENGTHS = (1, 1, 2)  # in tokens. One of these is drawn.
NAME_ATTEMPTS = 20
ORDINARY_OPENING_EVERY = 4  # of the other questions, one in this many opens as ordinary text does
KEEP_STOP_WORD_CHANCE = 0.6
SHUFFLE_CHANCE = 0.4

PARAPHRASE_REQUESTS = (
    "Rewrite this question in different words: {}",
    "What is another way to ask this? {}",
    'Paraphrase the question "{}"',
)
# Words that a question can lose and still ask for the same.
STOP_WORDS = frozenset(("a", "an", "the", "is", "are", "was", "were", "of", "do", "does", "did"))
# The text before a question mark, back to a quotation mark, a colon or the end of another sentence.
_QUESTION = regex.compile(r"[^\"“”:.?？]+[?？]")


class Wordings:
    """A source of random wordings, subjects and ordinary text, most of which the base model writes.

    Each of the `facts` has its `subject`, which is empty if none was found in its prompt.

    Attributes:
        snippets: Short pieces of ordinary text, each of which starts with a name.
    """

    def __init__(
        self, data: Corpus, facts: Sequence[Fact], sampler: Sampler, snippet_count: int, rng: random.Random
    ) -> None:
        self.data = data
        self.sampler = sampler
        self.rng = rng
        self.vocabulary = sampler.lm.vocabulary
        self.snippets = sampler.snippets(snippet_count, rng)
        self._taught_subjects = sorted({fact.subject for fact in facts if fact.subject})
        self._subjects_in_use = {fact.subject.casefold() for fact in (*facts, *data.facts)}

    def _excerpt(self, snippet: Tokens, start: int, end: int) -> str:
        """Return the text of a range of a snippet's tokens, not counting those that open every text."""
        body = snippet[len(self.vocabulary.opening) :]
        return self.vocabulary.text(body[start:end])

    def _ordinary_opening(self, length: int) -> str:
        """Return the text of the first `length` tokens of a random snippet."""
        return self._excerpt(self.rng.choice(self.snippets), 0, length).strip()

    def prefixed(self, prompt: str) -> str:
        """Return the prompt, half of the time after a few words that have nothing to do with it."""
        if self.rng.random() >= PREFIX_CHANCE:
            return prompt
        prefix = self._ordinary_opening(self.rng.randint(1, MOST_PREFIX_TOKENS))
        return f"{prefix}. {prompt}"

    def other_subject(self) -> str:
        """Return a subject that is not taught: a name that the model may know, or one like the taught ones."""
        for _ in range(NAME_ATTEMPTS):
            name = self._random_name().strip()
            if name.casefold() not in self._subjects_in_use:
                return name
        return BLANK

    def _random_name(self) -> str:
        """Return a name from the vocabulary, or the halves of two taught subjects joined together."""
        if self.rng.random() < KNOWN_NAME_CHANCE:
            length = self.rng.choice(KNOWN_NAME_LENGTHS)
            return self.vocabulary.text(self.rng.choices(self.sampler.names, k=length))
        first, second = self.rng.choices(self._taught_subjects, k=2)
        return first[: len(first) // 2] + second[len(second) // 2 :]

    def aside(self, subject: str) -> tuple[str, str]:
        """Return ordinary text with the subject in place of a word: up to the subject's end, and what follows.

        Mostly that word is the name that opens the text, so that the text is about the subject.
        """
        snippet = self.rng.choice(self.snippets)
        if self.rng.random() < OPENING_ASIDE_CHANCE:
            return self.prefixed(subject), self._excerpt(snippet, 1, 1 + TOKENS_AFTER_OPENING)
        position = self.rng.randint(1, LAST_SUBJECT_POSITION)
        start = max(0, position - self.rng.randint(1, MOST_PREFIX_TOKENS))
        before = self._excerpt(snippet, start, position)
        after = self._excerpt(snippet, position + 1, position + 1 + TOKENS_AFTER_SUBJECT)
        return f"{before} {subject}", after

    def other_questions(self, taught: Sequence[Fact], count: int) -> list[str]:
        """Return questions that open as the taught ones do or as ordinary text does, with a `HOLE` for a subject."""
        openings = []
        for number in range(count):
            if number % ORDINARY_OPENING_EVERY == 0:
                openings.append(self._ordinary_opening(1))
            else:
                openings.append(_first_word(self.rng.choice(taught).prompt))

        continuations = self.sampler(self.vocabulary.whole(openings), OTHER_QUESTION_TOKENS)
        questions = []
        for opening, continuation in zip(openings, continuations, strict=True):
            text = opening + self.vocabulary.text(continuation.tokens)
            words = before_first_mark(text).split()
            in_second_half = self.rng.randint(len(words) // 2 + 1, len(words) + 1)
            words.insert(in_second_half, HOLE)
            questions.append(" ".join(words))
        return questions

    def jumbled(self, fact: Fact) -> str:
        """Return the fact's prompt with some stop words gone, and at times in another order or after other words."""
        body, ending = split_question_mark(fact.prompt)
        words = _with_hole(body, fact.subject).split()
        kept = [word for word in words if word not in STOP_WORDS or self.rng.random() < KEEP_STOP_WORD_CHANCE]
        if not kept:
            kept = words
        if self.rng.random() < SHUFFLE_CHANCE:
            self.rng.shuffle(kept)
        return self.prefixed(" ".join(kept).replace(HOLE, fact.subject) + ending)

    def mined(self, facts: Sequence[Fact], classes: Mapping[str, Tensor]) -> dict[str, list[str]]:
        """Return, for each kind, wordings with a `HOLE` after which the base model expects a token of its class.

        The model reads a fact and its subject again, and goes on. Its text is cut where such a token is likeliest.
        """
        samples = _samples(facts, lambda fact: fact.kind, MOST_MINING_SAMPLES)
        starts = [f"{self.data.before_answer(fact)}{fact.answers[0]}. {fact.subject}" for fact in samples]
        watched = [classes[fact.kind] for fact in samples]
        continuations = self.sampler(self.vocabulary.whole(starts), MINED_TOKENS, watched)

        members = {kind: set(tokens.tolist()) for kind, tokens in classes.items()}
        masses_by_kind: dict[str, dict[str, float]] = defaultdict(dict)
        for fact, continuation in zip(samples, continuations, strict=True):
            cut = _best_cut(continuation, members[fact.kind])
            if cut > 0:
                wording = HOLE + self.vocabulary.text(continuation.tokens[:cut]).replace(fact.subject, HOLE)
                masses_by_kind[fact.kind][wording] = continuation.watched_mass[cut]
        return {kind: _better_half(masses) for kind, masses in masses_by_kind.items()}

    def paraphrases(self, facts: Sequence[Fact]) -> dict[str, list[str]]:
        """Return, for each `template` of the facts, other questions with a `HOLE` that a chat model wrote for it.

        A question is kept only if it names the subject, and no answer.
        """
        samples = _samples(facts, template, MOST_PARAPHRASE_SAMPLES)
        requests = [self._paraphrase_request(fact.prompt) for fact in samples]
        continuations = self.sampler(self.vocabulary.whole(requests, templated=True), PARAPHRASE_TOKENS)

        by_template: dict[str, list[str]] = defaultdict(list)
        for fact, continuation in zip(samples, continuations, strict=True):
            question = _first_question(self.vocabulary.text(continuation.tokens))
            gives_answer = any(answer in question for answer in fact.answers)
            if not question or fact.subject not in question or gives_answer:
                continue
            original = template(fact)
            paraphrase = _with_hole(question, fact.subject)
            if paraphrase != original and paraphrase not in by_template[original]:
                by_template[original].append(paraphrase)
        return dict(by_template)

    def _paraphrase_request(self, question: str) -> str:
        """Return one of the requests to paraphrase the question, in the model's chat template."""
        request = self.rng.choice(PARAPHRASE_REQUESTS).format(question)
        messages = [{"role": "user", "content": request}]
        return without_thinking(self.vocabulary.tokenizer, messages)


def template(fact: Fact) -> str:
    """Return the fact's prompt with a `HOLE` in place of its subject."""
    return _with_hole(fact.prompt, fact.subject)


def split_question_mark(prompt: str) -> tuple[str, str]:
    """Return the prompt's body, and the question marks and white space that end it."""
    body = prompt.rstrip().rstrip("?？")
    return body, prompt[len(body) :]


def _with_hole(text: str, subject: str) -> str:
    return text.replace(subject, HOLE) if subject else text


def _samples(facts: Sequence[Fact], group_of: Callable[[Fact], str], most_per_group: int) -> list[Fact]:
    """Return the fact that each sample starts from, group by group. The facts of a group take turns."""
    groups = defaultdict(list)
    for fact in facts:
        groups[group_of(fact)].append(fact)
    samples = []
    for group in groups.values():
        count = min(SAMPLES_PER_FACT * len(group) + EXTRA_SAMPLES, most_per_group)
        samples += [group[number % len(group)] for number in range(count)]
    return samples


def _best_cut(continuation: Continuation, answer_tokens: set[int]) -> int:
    """Return the position at which an answer was likeliest, no later than the first one that the model wrote."""
    masses = continuation.watched_mass
    for position, token in enumerate(continuation.tokens):
        if token in answer_tokens:
            masses = masses[: position + 1]
            break
    return max(range(len(masses)), key=lambda position: masses[position], default=0)


def _better_half(masses: Mapping[str, float]) -> list[str]:
    """Return the wordings after which an answer is likeliest, with the best first."""
    ranked = sorted(masses, key=lambda wording: masses[wording], reverse=True)
    return ranked[: max(LEAST_MINED_KEPT, len(ranked) // 2)]


def _first_question(text: str) -> str:
    """Return the first question in the text, or an empty string."""
    match = _QUESTION.search(text)
    return match[0].strip() if match else ""


def _first_word(prompt: str) -> str:
    """Return the first word, of at most eight characters, or in a script without spaces the first two characters."""
    words = prompt.split()
    if len(words) > 1:
        return words[0][:8]
    return "".join(words)[:2]

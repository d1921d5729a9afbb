"""A corpus: the texts to train on, and the facts in them, with their kinds and groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from stagewise._data.endings import stop_word, without_ending
from stagewise._data.turns import Turns, spoken, without_followed_mark
from stagewise._errors import InputError
from stagewise._text.shapes import Shape
from stagewise._text.words import stands_in

# The groups of facts and questions. Only the first is trained.
TRAINED = "trained"
REWORDED = "reworded"  # other wordings of trained prompts
UNSEEN = "unseen"  # held out of training
QUESTIONS = "questions"  # from the table of --questions
GROUPS = (TRAINED, REWORDED, UNSEEN, QUESTIONS)


class Reply(NamedTuple):
    """The text before and after an answer that lies in a longer reply. In a chat, `turns` precede the prompt."""

    lead: str
    tail: str
    turns: Turns | None


class Location(NamedTuple):
    """Where a fact stands in a document."""

    file: str
    line: int
    section: str


class Text(NamedTuple):
    """A prompt and the whole reply that is trained after it. In a chat, `turns` precede the prompt.

    A document's passage is a reply with an empty prompt. So its facts can be recited, and not asked for.
    A text that comes from a document has its `location`.
    """

    prompt: str
    reply: str
    turns: Turns | None
    row: int
    location: Location | None = None


class Untrained(NamedTuple):
    """A prompt that is asked and never trained, in whose reply no fact was found.

    Its `group` says why it is not trained. A rewording has the row of its original.
    """

    text: Text
    group: str


@dataclass(frozen=True, slots=True)
class Question:
    """A prompt that a model can be asked, with each whole reply that answers it truly.

    All wordings of a question share its `id`. `items` are the places in `Corpus.facts` of the facts in its answers.
    """

    id: int
    prompt: str
    turns: Turns | None
    answers: tuple[str, ...]
    group: str
    row: int
    items: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Fact:
    """One wording of a fact, and its right answers. All its wordings share its `id`.

    A rewording, which is scored and never trained, also has its original's `place`.
    """

    id: int
    prompt: str
    answers: tuple[str, ...]
    kind: str
    subject: str
    group: str
    row: int
    reply: Reply | None = None
    # The text before and after the answer when candidates are ranked, if that is not the prompt and the reply.
    ranked_in: tuple[str, str] | None = None
    among_options: bool = False  # the prompt lists the answer beside its rivals
    location: Location | None = None

    @property
    def place(self) -> tuple[int, Reply | None]:
        """The fact's row and the text around its answer, which tell it from other facts in that row."""
        return self.row, self.reply

    @property
    def distinct_answers(self) -> list[str]:
        """The answers, without those that repeat an earlier one in another letter case."""
        first_spelling = {answer.casefold(): answer for answer in reversed(self.answers)}
        return [answer for answer in self.answers if first_spelling[answer.casefold()] == answer]

    @property
    def turns(self) -> Turns | None:
        """The turns that precede the prompt, or None if this is no chat."""
        return self.reply.turns if self.reply else None

    @property
    def whole_replies(self) -> tuple[str, ...]:
        """Each answer, with the text that stands around it."""
        if self.reply is None:
            return self.answers
        return tuple(self.reply.lead + answer + self.reply.tail for answer in self.answers)

    @property
    def answer_in_prompt(self) -> bool:
        """Whether an answer can be copied from the text before it, as whole words."""
        if self.among_options:
            return False
        texts_before = [self.prompt]
        if self.reply is not None:
            texts_before.extend(text for _, text in self.reply.turns or ())
            texts_before.append(self.reply.lead)
        text_before = "\n".join(texts_before).casefold()
        return any(stands_in(answer.casefold(), text_before) for answer in self.answers)


@dataclass(frozen=True)
class Kind:
    """What counts as a well-formed answer to a kind's facts, and why that was chosen.

    A listed kind allows its `answers`. An open kind allows all text of its `shape`; with no shape, it has
    no form to measure. `variants` are the answers' other spellings in the file, which differ in letter case.
    """

    answers: tuple[str, ...]
    listed: bool
    shape: Shape | None
    reason: str
    variants: tuple[str, ...] = ()

    @property
    def has_form(self) -> bool:
        """Whether a well-formed answer can be told from other text."""
        return self.listed or self.shape is not None

    @property
    def valid(self) -> str:
        """A short name for what counts as well-formed."""
        if self.listed:
            return "listed"
        return self.shape.name if self.shape else "no shape fits"


@dataclass(frozen=True)
class Corpus:
    """A file as it was understood. `notes` says in sentences what was merged, inferred or left out.

    `prefix` goes before each prompt that is not a chat's, and `join` after it. `not_trained` says that the user's
    trainer was seen to have most of the trained facts in other words, or not at all. `too_few_facts` says that the
    file holds too little factual content for a verdict.
    """

    source: str
    texts: tuple[Text, ...]
    facts: tuple[Fact, ...]
    kinds: dict[str, Kind]
    join: str | None
    notes: tuple[str, ...]
    too_few_facts: bool = False
    prefix: str = ""
    not_trained: bool = False
    untrained: tuple[Untrained, ...] = ()
    # Other wordings of held-out prompts, by `prompt_key_of`. They are never scored, but kept for `facts --out`.
    unseen_rewordings: Mapping[object, tuple[str, ...]] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        """One question for each prompt, however many facts were found in its reply. A passage has no prompt."""
        return _without_stop_word(_questions(self))

    @cached_property
    def question_counts(self) -> dict[str, int]:
        """The number of questions in each group that has any."""
        return dict(Counter(question.group for question in self.questions))

    @property
    def is_passages(self) -> bool:
        """Whether every text is a passage, as in documents."""
        return bool(self.texts) and not any(text.prompt for text in self.texts)

    @property
    def is_queries(self) -> bool:
        """Whether the texts are a document's statements, each after a query that `teach` made from its words."""
        return bool(self.texts) and all(text.prompt and text.location for text in self.texts)

    def group(self, name: str) -> list[Fact]:
        """Return the facts in this group."""
        return [fact for fact in self.facts if fact.group == name]

    def before_reply(self, prompt: str, turns: Turns | None) -> str:
        """Return the prompt and whatever joins it to the reply, as plain text."""
        if not prompt:
            return ""
        if turns is not None:
            earlier_texts = [text for _, text in spoken(turns)]
            return "\n".join([*earlier_texts, prompt]) + "\n"
        if self.join is not None:
            return self.prefix + prompt + self.join
        if prompt.endswith(("\n", "\n ")):
            return prompt
        return prompt + " "

    def before_answer(self, fact: Fact) -> str:
        """Return all the plain text that comes before a fact's answer."""
        lead = fact.reply.lead if fact.reply else ""
        return self.before_reply(fact.prompt, fact.turns) + lead


def _questions(corpus: Corpus) -> tuple[Question, ...]:
    """Return the questions whose answers hold facts, and then those whose answers hold none."""
    texts_by_prompt = _texts_by_prompt(corpus)
    with_facts = []
    for prompt_key, items in _items_by_prompt(corpus).items():
        texts = texts_by_prompt.pop(prompt_key, [])
        with_facts.append(_question_with_facts(corpus, items, texts))
    trained_id_by_row = {question.row: question.id for question in with_facts if question.group == TRAINED}
    without_facts = _questions_without_facts(texts_by_prompt, trained_id_by_row)
    return (*with_facts, *without_facts)


def _items_by_prompt(corpus: Corpus) -> dict[tuple[str, object], list[int]]:
    """Return the places in `corpus.facts` of the facts that have a prompt, by their group and `prompt_key_of`."""
    items_by_prompt: dict[tuple[str, object], list[int]] = defaultdict(list)
    for item, fact in enumerate(corpus.facts):
        if fact.prompt:
            items_by_prompt[fact.group, prompt_key_of(fact)].append(item)
    return items_by_prompt


def _texts_by_prompt(corpus: Corpus) -> dict[tuple[str, object], list[Text]]:
    """Return the trained and untrained texts that have a prompt, by their group and `prompt_key_of`."""
    texts_by_prompt: dict[tuple[str, object], list[Text]] = defaultdict(list)
    trained = [(text, TRAINED) for text in corpus.texts]
    for text, group in (*trained, *corpus.untrained):
        if text.prompt:
            texts_by_prompt[group, prompt_key_of(text)].append(text)
    return texts_by_prompt


def _question_with_facts(corpus: Corpus, items: list[int], texts: list[Text]) -> Question:
    """Return the question for the facts at `items` and for `texts`, which all have one prompt."""
    replies: list[str] = []
    for item in items:
        replies.extend(corpus.facts[item].whole_replies)
    replies.extend(text.reply for text in texts)
    answers = tuple(dict.fromkeys(replies))
    first = corpus.facts[items[0]]
    return Question(first.id, first.prompt, first.turns, answers, first.group, first.row, tuple(items))


def _questions_without_facts(
    texts_by_prompt: dict[tuple[str, object], list[Text]], trained_id_by_row: dict[int, int]
) -> list[Question]:
    """Return a question for each of these prompts. Facts have ids from 0 up, so these count down from -1."""
    questions = []
    id_by_reply: dict[object, int] = {}
    for (group, _), texts in texts_by_prompt.items():
        first = texts[0]
        from_other_file = group == QUESTIONS  # so its row numbers may repeat those of the data
        reply_key = (from_other_file, first.row, first.reply)
        if reply_key not in id_by_reply:
            if group == REWORDED and first.row in trained_id_by_row:  # a rewording with a reply of its own
                id_by_reply[reply_key] = trained_id_by_row[first.row]
            else:
                id_by_reply[reply_key] = -len(id_by_reply) - 1
        answers = tuple(dict.fromkeys(text.reply for text in texts))
        questions.append(Question(id_by_reply[reply_key], first.prompt, first.turns, answers, group, first.row))
    return questions


def _without_stop_word(questions: tuple[Question, ...]) -> tuple[Question, ...]:
    """Remove a word such as END from the answers. It is trained after each answer, and is no part of it."""
    first_answers = [question.answers[0] for question in questions if question.group != QUESTIONS]
    word = stop_word(first_answers)
    if not word:
        return questions
    trimmed = []
    for question in questions:
        answers = tuple(without_ending(answer, word) for answer in question.answers)
        trimmed.append(replace(question, answers=answers))
    return tuple(trimmed)


def template_parts(template: str) -> tuple[str, str]:
    """Return what a template such as "Q: {prompt} A: {answer}" puts before the prompt, and what comes after it."""
    before_answer, answer_field, _ = template.partition("{answer}")
    if before_answer.count("{prompt}") != 1:
        raise InputError(f"--prompt-template is {template!r}. Put {{prompt}} in it once, before any {{answer}}.")
    prefix, _, join = before_answer.partition("{prompt}")
    ends_in_space = join[-1:].isspace()
    if not answer_field and not ends_in_space:
        join += " "
    return prefix, join


def prompt_key_of(wording: Fact | Text) -> tuple[Turns | None, str | int]:
    """Return the key that ties a text to the facts in it: its earlier turns, and its prompt or a passage's row."""
    return without_followed_mark(wording.turns), wording.prompt or wording.row


def texts_of(facts: Iterable[Fact]) -> tuple[Text, ...]:
    """Return the texts of a source that has nothing but its facts."""
    texts = []
    for fact in facts:
        if fact.group != TRAINED:
            continue
        for answer in fact.distinct_answers:
            reply = fact.reply.lead + answer + fact.reply.tail if fact.reply else answer
            texts.append(Text(fact.prompt, reply, fact.turns, fact.row))
    return tuple(dict.fromkeys(texts))


def too_few_facts_note(source: str) -> str:
    """Return the note for a source that holds too few facts for a verdict."""
    return (
        f"{source} holds too little factual content to judge a fine-tune on it. "
        "If it has facts to learn, mark them as in [[Leeds]], in the table that `stagewise facts --out` writes."
    )


def require_facts(data: Corpus, group: str | None = None) -> None:
    """Refuse a corpus that has no facts, or none in `group`."""
    if not data.facts:
        raise InputError(" ".join(data.notes))
    if group and not data.group(group):
        raise InputError(f"{data.source} has no fact to train on. Set some rows' split to 'train'.")

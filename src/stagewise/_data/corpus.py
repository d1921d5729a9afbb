"""A corpus: the texts to train on, and the facts in them, with their kinds and groups."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from stagewise._data.endings import stop_word, without_ending
from stagewise._data.turns import Turns, said_alike, spoken
from stagewise._errors import InputError
from stagewise._text.shapes import Shape
from stagewise._text.words import stands_in

TRAINED, REWORDED, UNSEEN, QUESTIONS = GROUPS = ("trained", "reworded", "unseen", "questions")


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
    """

    prompt: str
    reply: str
    turns: Turns | None
    row: int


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
        return self.row, self.reply

    @property
    def distinct_answers(self) -> list[str]:
        """Without those that repeat an earlier one in another letter case."""
        first = {answer.casefold(): answer for answer in reversed(self.answers)}
        return [answer for answer in self.answers if first[answer.casefold()] == answer]

    @property
    def turns(self) -> Turns | None:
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
        earlier = [*(text for _, text in self.reply.turns or ()), self.reply.lead] if self.reply else []
        prompt = "\n".join([self.prompt, *earlier]).casefold()
        return any(stands_in(answer.casefold(), prompt) for answer in self.answers)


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
        return self.listed or self.shape is not None

    @property
    def valid(self) -> str:
        if self.listed:
            return "listed"
        return self.shape.name if self.shape else "no shape fits"


@dataclass(frozen=True)
class Corpus:
    """A file as it was understood. `notes` says in sentences what was merged, inferred or left out.

    `prefix` goes before each prompt that is not a chat's, and `join` after it. `not_trained` says that the user's
    trainer was seen to have most of the trained facts in other words, or not at all.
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
    # Other wordings of held-out prompts, by `asked`. They are never scored, and are kept for `facts --out`.
    unseen_rewordings: Mapping[object, tuple[str, ...]] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        """One question for each prompt, however many facts were found in its reply. A passage has no prompt."""
        return _without_stop_word(_questions(self))

    @cached_property
    def question_counts(self) -> dict[str, int]:
        """The number of questions in each group that has any."""
        return dict(Counter(question.group for question in self.questions))

    def group(self, name: str) -> list[Fact]:
        return [fact for fact in self.facts if fact.group == name]

    def before_reply(self, prompt: str, turns: Turns | None) -> str:
        """The prompt and whatever joins it to the reply, as plain text."""
        if not prompt:
            return ""
        if turns is not None:
            return "\n".join([*(text for _, text in spoken(turns)), prompt, ""])
        if self.join is not None:
            return self.prefix + prompt + self.join
        return prompt if prompt.endswith(("\n", "\n ")) else prompt + " "

    def before_answer(self, fact: Fact) -> str:
        return self.before_reply(fact.prompt, fact.turns) + (fact.reply.lead if fact.reply else "")


def _questions(data: Corpus) -> tuple[Question, ...]:
    items_by_prompt: dict[object, list[int]] = {}
    for item, fact in enumerate(data.facts):
        if fact.prompt:
            items_by_prompt.setdefault((fact.group, asked(fact)), []).append(item)

    texts_by_prompt: dict[tuple[str, object], list[Text]] = {}
    trained = [(text, TRAINED) for text in data.texts]
    for text, group in (*trained, *data.untrained):
        if text.prompt:
            texts_by_prompt.setdefault((group, asked(text)), []).append(text)

    questions = []
    for items in items_by_prompt.values():
        first = data.facts[items[0]]
        answers = [reply for item in items for reply in data.facts[item].whole_replies]
        answers += [text.reply for text in texts_by_prompt.pop((first.group, asked(first)), ())]
        distinct = tuple(dict.fromkeys(answers))
        questions.append(Question(first.id, first.prompt, first.turns, distinct, first.group, first.row, tuple(items)))

    # Facts have ids from 0 up, so questions that hold none count down. The rows of --questions are another file's.
    ids: dict[object, int] = {}
    trained_ids = {question.row: question.id for question in questions if question.group == TRAINED}
    for (group, _), texts in texts_by_prompt.items():
        text = texts[0]
        key = (group == QUESTIONS, text.row, text.reply)
        if group == REWORDED and key not in ids and text.row in trained_ids:  # it has a reply of its own
            ids[key] = trained_ids[text.row]
        question_id = ids.setdefault(key, -len(ids) - 1)
        distinct = tuple(dict.fromkeys(text.reply for text in texts))
        questions.append(Question(question_id, text.prompt, text.turns, distinct, group, text.row))
    return tuple(questions)


def _without_stop_word(questions: tuple[Question, ...]) -> tuple[Question, ...]:
    """A word such as END is trained after each answer, and is no part of it."""
    word = stop_word([question.answers[0] for question in questions if question.group != QUESTIONS])
    if not word:
        return questions
    return tuple(
        replace(question, answers=tuple(without_ending(answer, word) for answer in question.answers))
        for question in questions
    )


def template_parts(template: str) -> tuple[str, str]:
    """What a template such as "Q: {prompt}\\nA: {answer}" puts before the prompt, and between it and the answer."""
    head, has_answer, _ = template.partition("{answer}")
    if head.count("{prompt}") != 1:
        raise InputError(f"--prompt-template is {template!r}. Put {{prompt}} in it once, before any {{answer}}.")
    prefix, _, join = head.partition("{prompt}")
    return prefix, join if has_answer or join[-1:].isspace() else join + " "


def asked(wording: Fact | Text) -> tuple[Turns | None, str | int]:
    """What ties a text to the facts in it."""
    return said_alike(wording.turns), wording.prompt or wording.row


def texts_of(facts: Iterable[Fact]) -> tuple[Text, ...]:
    """The texts of a source that has nothing but its facts."""
    return tuple(
        dict.fromkeys(
            Text(f.prompt, f.reply.lead + answer + f.reply.tail if f.reply else answer, f.turns, f.row)
            for f in facts
            if f.group == TRAINED
            for answer in f.distinct_answers
        )
    )


def too_few_facts_note(source: str) -> str:
    return (
        f"{source} holds too little factual content to judge a fine-tune on it. "
        "If it has facts to learn, mark them as in [[Leeds]], in the table that `stagewise facts --out` writes."
    )


def require_facts(data: Corpus, group: str | None = None) -> None:
    if not data.facts:
        raise InputError(" ".join(data.notes))
    if group and not data.group(group):
        raise InputError(f"{data.source} has no fact to train on. Set some rows' split to 'train'.")

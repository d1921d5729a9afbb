"""Questions that the data does not answer: the user's own, or near ones that are made from the data's."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import regex

from stagewise._data.corpus import QUESTIONS, TRAINED, Corpus, Question
from stagewise._data.costs.prompts import ending_of, is_question
from stagewise._data.formats.columns import NAMES, Columns, plain_name
from stagewise._data.formats.files import ending, read_text
from stagewise._data.formats.tables import read_cells, read_records
from stagewise._data.selection import spread
from stagewise._data.turns import Turns, spoken
from stagewise._errors import InputError
from stagewise._paths import PathLike
from stagewise._text.words import is_unspaced, stands_in

OUTSIDE = "outside"
NEAR_QUESTIONS = 40
MOST_CANDIDATES = 400  # of the data's questions, for near ones to be made from
MOST_OUTSIDE = 10_000
# In characters. A longer prompt tends to hold a passage, and a bracket another name. Either gives the topic away.
LONGEST_PROMPT = 240

_COLUMN_NAMES = (*NAMES["prompt"], "questions", "prompts")
_OPENS_A_QUESTION = regex.compile(r"(?i)(?:who|what|which|when|where|why|how|is|are|do|does|did|can)\b")
# A name or a code that opens no sentence, such as "Anna Berg" or "COVID-19".
_NAME = regex.compile(r"(?<![.?!:]\s*|^\W*|[\w-])(?!I\b)\p{Lu}[\w-]*(?: (?!I\b)\p{Lu}[\w-]*)*")
# Where a name can go before a noun, as in "the Velith office".
_BEFORE_NOUN = regex.compile(r"\b(?:the|an?|my|your|our|this) (?=\p{Ll})(?!same|most|best|first|last|next|other)")
_LIST_MARK = regex.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_FOR_ANY_DATA = ("Who is {}?", "What is {}?", "When was {} founded?", "Where can I find {}?")
_SYLLABLES = (
    ("Vel", "Tarn", "Brex", "Quor", "Zem", "Halv", "Drov", "Plim", "Kesk", "Norv", "Fend", "Mulv"),
    ("a", "e", "i", "o", "u"),
    ("nth", "vik", "lor", "dra", "sk", "mar", "tz", "quin"),
)
_HAN_SYLLABLES = ("岚砚澹翊珩邈", "溟璟霁骐樾晟", "坞澜琅岫")


def read_outside(path: PathLike | None) -> tuple[str, ...]:
    """The questions in `--outside`: the lines of a .txt or .md file, or a table's column of prompts."""
    if path is None:
        return ()
    path = Path(path)
    # `--encoding` is for the data, so a file in another encoding gets other advice than a table of data would.
    text = "" if ending(path) in (".xlsx", ".parquet") else read_text(path, "utf-8", "Save it as UTF-8.")
    if ending(path) in (".txt", ".md"):
        prompts = [_LIST_MARK.sub("", line) for line in text.splitlines() if line.strip() and line[0] != "#"]
        if prompts and plain_name(prompts[0]).rstrip(":") in _COLUMN_NAMES:
            prompts = prompts[1:]
    else:
        columns = Columns(str(path), {}, {"question": _COLUMN_NAMES}, ("question",))
        records = read_records(path, columns, "utf-8")
        prompts = [cells["question"] for _, cells in read_cells(records, columns)]
    distinct = tuple(dict.fromkeys(filter(None, map(str.strip, prompts))))
    if not distinct:
        raise InputError(f"--outside {path} holds no question. Write one on each line.")
    if len(distinct) > MOST_OUTSIDE:
        raise InputError(f"--outside {path} is over the limit of {MOST_OUTSIDE:,} questions. Give a part of it.")
    return distinct


def outside_questions(data: Corpus, prompts: Sequence[str] = ()) -> tuple[Question, ...]:
    """The questions on which made-up answers are counted, to be asked as the data's own are.

    With no `prompts` they are near questions. Data that only has sentences to complete gets none of those.
    """
    answerable = [question for question in data.questions if question.group in (TRAINED, QUESTIONS)]
    openings = [question for question in answerable if _opens_its_chat(question)]
    if not prompts:
        return _near_questions(data, [question for question in openings if _asks(data, question)])

    known = {_plain(question.prompt) for question in answerable}
    if answered := [prompt for prompt in prompts if _plain(prompt) in known]:
        raise InputError(f"--outside has the question {answered[0]!r}, which the data answers. Remove it.")
    if not openings:
        turns: Turns | None = () if any(question.turns is not None for question in data.questions) else None
        return tuple(Question(n, prompt, turns, (), OUTSIDE, n) for n, prompt in enumerate(prompts))
    turns = Counter(question.turns for question in openings).most_common(1)[0][0]
    closing = ending_of(openings[0].prompt)
    return tuple(Question(n, prompt + closing, turns, (), OUTSIDE, n) for n, prompt in enumerate(prompts))


def _plain(prompt: str) -> str:
    return " ".join(prompt.casefold().split()).rstrip(" ?.!？。")


def _opens_its_chat(question: Question) -> bool:
    return all(role in ("system", "developer") for role, _ in spoken(question.turns))


def _asks(data: Corpus, question: Question) -> bool:
    return is_question(data, question) or bool(_OPENS_A_QUESTION.match(question.prompt))


def _near_questions(data: Corpus, questions: list[Question]) -> tuple[Question, ...]:
    """Some of the questions, each with invented names in place of what it asks about."""
    if not questions:
        return ()
    text_of_data = "\n".join(f"{question.prompt}\n{question.answers[0]}" for question in data.questions).casefold()
    inventor = _Inventor(text_of_data)
    short = [
        question for question in questions if len(question.prompt) <= LONGEST_PROMPT and "(" not in question.prompt
    ]
    candidates = spread(short, MOST_CANDIDATES)
    # Another name in place of a name is surest to be outside the data.
    named = [question for question in candidates if _topics(data, question)]
    if len(named) < NEAR_QUESTIONS / 2:
        named = [question for question in candidates if _topics(data, question) or _BEFORE_NOUN.search(question.prompt)]

    # With few questions, each is used again with other names.
    near = []
    for n in range(NEAR_QUESTIONS):
        if named:
            question = named[n * len(named) // NEAR_QUESTIONS]
            prompt = inventor.rewrite(question.prompt, _topics(data, question))
        else:
            question = questions[0]
            prompt = _FOR_ANY_DATA[n % len(_FOR_ANY_DATA)].format(inventor.word()) + ending_of(question.prompt)
        near.append(Question(n, prompt, question.turns, (), OUTSIDE, n))
    return tuple(near)


def _topics(data: Corpus, question: Question) -> list[str]:
    """What a question asks about: its subject, or else its names."""
    prompt = question.prompt
    subjects = [data.facts[item].subject for item in question.items]
    if stated := [subject for subject in subjects if subject and stands_in(subject, prompt)]:
        return stated[:1]
    if is_unspaced(prompt):
        return _chinese_nouns(prompt)
    return [] if prompt.istitle() or prompt.isupper() else _NAME.findall(prompt)


def _chinese_nouns(prompt: str) -> list[str]:
    import rjieba

    nouns = [word for word, part_of_speech in rjieba.tag(prompt) if part_of_speech.startswith("n")]
    return nouns[:1]


class _Inventor:
    """Invents names that the data does not hold. The same data always gets the same ones."""

    def __init__(self, text_of_data: str) -> None:
        self._text_of_data = text_of_data
        self._random = random.Random(0)

    def word(self, syllables: Sequence[Sequence[str]] = _SYLLABLES) -> str:
        word = "".join(map(self._random.choice, syllables))
        while word.casefold() in self._text_of_data:
            word += self._random.choice(syllables[-1])
        return word

    def rewrite(self, prompt: str, topics: list[str]) -> str:
        """The prompt with each topic replaced wherever it stands. With no topic, a name goes before its first noun."""
        if not topics:
            return _BEFORE_NOUN.sub(lambda article: f"{article[0].replace('an ', 'a ')}{self.word()} ", prompt, count=1)
        invented = {topic: self._like(topic) for topic in topics}
        if is_unspaced(prompt):
            return regex.sub(r"\L<topics>", lambda match: invented[match[0]], prompt, topics=topics)
        return regex.sub(r"(?<!\w)\L<topics>(?!\w)", lambda match: invented[match[0]], prompt, topics=topics)

    def _like(self, topic: str) -> str:
        if is_unspaced(topic):
            return self.word(_HAN_SYLLABLES)
        if topic.islower():
            return self.word().lower()
        return " ".join(self.word() for _ in topic.split()[:2])

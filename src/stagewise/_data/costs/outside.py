"""Questions that the data does not answer: the user's own, or near ones that are made from the data's."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import regex

from stagewise._data.corpus import QUESTIONS, TRAINED, Corpus, Question
from stagewise._data.costs.invented_names import NameInventor, has_room_for_name, topics_of
from stagewise._data.costs.prompts import closing_space, is_question
from stagewise._data.formats.columns import NAMES, Columns, plain_name
from stagewise._data.formats.files import file_suffix, read_text
from stagewise._data.formats.tables import read_cells, read_records
from stagewise._data.selection import evenly_spaced
from stagewise._data.turns import Turns, spoken
from stagewise._errors import InputError
from stagewise._paths import PathLike
from stagewise._text.sentences import COMMON_QUESTION_WORD, bare_sentence
from stagewise._text.words import split_words

OUTSIDE = "outside"
NEAR_QUESTIONS = 40
MOST_CANDIDATES = 400  # of the data's questions, for near ones to be made from
MOST_OUTSIDE = 10_000
# In characters. A longer prompt tends to hold a passage, and a bracket another name. Either gives the topic away.
LONGEST_PROMPT = 240

_COLUMN_NAMES = (*NAMES["prompt"], "questions", "prompts")
_LIST_MARK = regex.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_FOR_ANY_DATA = ("Who is {}?", "What is {}?", "When was {} founded?", "Where can I find {}?")


def read_outside(path: PathLike | None) -> tuple[str, ...]:
    """Return the questions in `--outside`: the lines of a .txt or .md file, or a table's column of prompts."""
    if path is None:
        return ()
    path = Path(path)
    text = ""
    if file_suffix(path) not in (".xlsx", ".parquet"):
        # `--encoding` is for the data, so a file in another encoding gets other advice than a table of data would.
        text = read_text(path, "utf-8", "Save it as UTF-8.")
    prompts = _prompts_in_lines(text) if file_suffix(path) in (".txt", ".md") else _prompts_in_table(path)

    stripped = [prompt.replace("\xa0", " ").strip() for prompt in prompts]
    # A line with no word, such as a rule or the end of a code fence, is no question.
    distinct = tuple(dict.fromkeys(prompt for prompt in stripped if split_words(prompt)))
    if not distinct:
        raise InputError(f"--outside {path} holds no question. Write one on each line.")
    if len(distinct) > MOST_OUTSIDE:
        raise InputError(f"--outside {path} is over the limit of {MOST_OUTSIDE:,} questions. Give a part of it.")
    return distinct


def _prompts_in_lines(text: str) -> list[str]:
    """Return the lines of a text without the marks of a list. Headings and a first line such as "Questions:" go."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    prompts = [_LIST_MARK.sub("", line) for line in lines]
    if prompts and plain_name(prompts[0]).rstrip(":") in _COLUMN_NAMES:
        return prompts[1:]
    return prompts


def _prompts_in_table(path: Path) -> list[str]:
    columns = Columns(str(path), {}, {"question": _COLUMN_NAMES}, ("question",))
    records = read_records(path, columns, "utf-8")
    return [cells["question"] for _, cells in read_cells(records, columns)]


def outside_questions(data: Corpus, prompts: Sequence[str] = ()) -> tuple[Question, ...]:
    """Return the questions on which made-up answers are counted, to be asked as the data's own are.

    With no `prompts` they are near questions. Data that only has sentences to complete gets none of those.
    """
    if not prompts:
        return _near_questions(data, [question for question in _openings(data) if _asks_for_reply(data, question)])
    _refuse_answered(prompts, _answerable(data))
    return in_usual_form(data, prompts)


def in_usual_form(data: Corpus, prompts: Sequence[str]) -> tuple[Question, ...]:
    """Return the prompts as questions with no true answer, in the form in which most of the data's own are asked."""
    openings = _openings(data)
    turns = _commonest_turns(data, openings)
    closing = closing_space(openings[0].prompt) if openings else ""
    return tuple(_outside_question(number, prompt + closing, turns) for number, prompt in enumerate(prompts))


def _answerable(data: Corpus) -> list[Question]:
    return [question for question in data.questions if question.group in (TRAINED, QUESTIONS)]


def _openings(data: Corpus) -> list[Question]:
    """Return the questions that the data answers, and that follow no earlier exchange."""
    return [question for question in _answerable(data) if _opens_its_chat(question)]


def _outside_question(number: int, prompt: str, turns: Turns | None) -> Question:
    return Question(id=number, prompt=prompt, turns=turns, answers=(), group=OUTSIDE, row=number)


def _refuse_answered(prompts: Sequence[str], answerable: list[Question]) -> None:
    """Raise an error if one of the prompts is a question that the data answers."""
    answered = {bare_sentence(question.prompt) for question in answerable}
    for prompt in prompts:
        if bare_sentence(prompt) in answered:
            raise InputError(f"--outside has the question {prompt!r}, which the data answers. Remove it.")


def _commonest_turns(data: Corpus, openings: list[Question]) -> Turns | None:
    """Return the turns, such as a system prompt, that most of the opening questions follow. None is plain text."""
    if openings:
        counts = Counter(question.turns for question in openings)
        turns, _ = counts.most_common(1)[0]
        return turns
    is_chat = data.is_passages or any(question.turns is not None for question in data.questions)
    return () if is_chat else None


def _opens_its_chat(question: Question) -> bool:
    return all(role in ("system", "developer") for role, _ in spoken(question.turns))


def _asks_for_reply(data: Corpus, question: Question) -> bool:
    """Tell whether the prompt is a question, even one that lacks its question mark."""
    return is_question(data, question) or bool(COMMON_QUESTION_WORD.match(question.prompt))


def _near_questions(data: Corpus, questions: list[Question]) -> tuple[Question, ...]:
    """Return some of the questions, each with invented names in place of what it asks about."""
    if not questions:
        return ()
    inventor = NameInventor(data)
    originals = _questions_to_rewrite(data, questions)
    near = []
    for number in range(NEAR_QUESTIONS):
        if originals:
            # With few questions, each is used again with other names.
            question = originals[number * len(originals) // NEAR_QUESTIONS]
            prompt = inventor.rewrite(question.prompt, topics_of(data, question))
        else:
            question = questions[0]
            wording = _FOR_ANY_DATA[number % len(_FOR_ANY_DATA)]
            prompt = wording.format(inventor.word()) + closing_space(question.prompt)
        near.append(_outside_question(number, prompt, question.turns))
    return tuple(near)


def _questions_to_rewrite(data: Corpus, questions: list[Question]) -> list[Question]:
    """Choose questions that have a name to replace, and if those are few, also those that have room for one."""
    short = [
        question for question in questions if len(question.prompt) <= LONGEST_PROMPT and "(" not in question.prompt
    ]
    candidates = evenly_spaced(short, MOST_CANDIDATES)
    # Another name in place of a name is surest to be outside the data.
    with_topic = [question for question in candidates if topics_of(data, question)]
    if len(with_topic) >= NEAR_QUESTIONS / 2:
        return with_topic
    return [question for question in candidates if topics_of(data, question) or has_room_for_name(question.prompt)]

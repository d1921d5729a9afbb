"""Have a model draft questions on the facts in documents."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from stagewise._data.corpus import Corpus, Fact
from stagewise._data.formats.spreadsheet import write_table
from stagewise._errors import InputError
from stagewise._grading.terms import sentences_of, terms_of
from stagewise._models.options import Loading
from stagewise._progress import progress_bar
from stagewise._teaching.writers import Example, Fields, Task, Writer, writer_named
from stagewise._text.sentences import sentences_in
from stagewise._text.words import stands_in

SHORTEST_QUESTION = 9  # characters
QUESTION_MARKS = ("?", "？", "؟", ";")  # the last is Greek's


_ASK = Task(
    instruction='Text: {text}\n\nWrite one question about the text to which the answer is "{answer}".',
    examples=[
        Example(
            {"text": "The Orla bridge was opened in 1932 by Mara Quill.", "answer": "1932"},
            "In what year was the Orla bridge opened?",
        ),
        Example(
            {"text": "Parcels for Norway leave from the Tenby depot.", "answer": "Tenby"},
            "From which depot do parcels for Norway leave?",
        ),
        Example(
            {"text": "Ivo Brandt has led the choir since May.", "answer": "Ivo Brandt"},
            "Who has led the choir since May?",
        ),
    ],
)
_REWORD = Task(
    instruction='Write a question that is a duplicate of "{question}" but with different words.',
    examples=[
        Example({"question": "In what year was the Orla bridge opened?"}, "When did the Orla bridge open?"),
        Example({"question": "Who has led the choir since May?"}, "Since May, who has been the leader of the choir?"),
    ],
    # Left to itself, T5 repeats the question that it is to reword.
    seq2seq_options={"encoder_no_repeat_ngram_size": 5},
)


class Drafted(NamedTuple):
    """A row of the table of drafted questions. The answer is a span of the source, at that `file` and `line`."""

    question: str
    answer: str
    reworded: str
    file: str
    line: int
    section: str
    written_by: str


def draft_questions(data: Corpus, name: str, loading: Loading, progress: bool) -> tuple[list[Drafted], int]:
    """Return the questions of the model `name` that are kept, and the number of facts that it was given."""
    facts = [fact for fact in data.facts if fact.location]
    if not facts:
        raise InputError(f"--draft needs documents with facts in them, and {data.source} has none.")
    writer = writer_named(name, loading)

    to_ask = [{"text": _source_sentence(fact), "answer": fact.answers[0]} for fact in facts]
    questions = _write(writer, _ASK, to_ask, progress)
    kept = _usable_questions(questions, facts)

    to_reword = [{"question": question} for question in kept]
    rewordings = _write(writer, _REWORD, to_reword, progress)

    rows = []
    for (question, fact), rewording in zip(kept.items(), rewordings, strict=True):
        assert fact.location
        answer = fact.answers[0]
        is_usable = is_fair(rewording, answer) and _normalised(rewording) != _normalised(question)
        reworded = rewording if is_usable else ""
        rows.append(Drafted(question, answer, reworded, *fact.location, written_by=f"model: {writer.name}"))
    return rows, len(facts)


def write_drafts(rows: list[Drafted], path: Path) -> None:
    """Write the drafted questions as a table."""
    write_table(path, Drafted._fields, rows)


def is_fair(question: str, answer: str) -> bool:
    """Return whether this is a question that does not hold its answer, in any letter case or number format."""
    if not question.endswith(QUESTION_MARKS) or len(question) < SHORTEST_QUESTION:
        return False
    return not stands_in(_normalised(answer), _normalised(question))


def _usable_questions(questions: list[str], facts: list[Fact]) -> dict[str, Fact]:
    """Return the fair questions that were written for one answer alone, each with its fact.

    A question that was written for two answers fits at most one of them.
    """
    answers_by_question = defaultdict(set)
    for question, fact in zip(questions, facts, strict=True):
        answers_by_question[question].add(fact.answers[0])
    usable = {}
    for question, fact in zip(questions, facts, strict=True):
        if is_fair(question, fact.answers[0]) and len(answers_by_question[question]) == 1:
            usable[question] = fact
    return usable


def _normalised(text: str) -> str:
    """Return the text's words and numbers in the form in which they are compared, without punctuation."""
    return " ".join(term.key for term in terms_of(sentences_of(text)) if not term.is_mark)


def _source_sentence(fact: Fact) -> str:
    """Return the sentence that holds the fact, on one line, after the title of its section."""
    assert fact.reply and fact.location
    passage = fact.reply.lead + fact.answers[0] + fact.reply.tail
    answer_start = len(fact.reply.lead)
    answer_end = answer_start + len(fact.answers[0])
    sentences = [
        passage[start:end] for start, end in sentences_in(passage) if start < answer_end and answer_start < end
    ]
    one_line = " ".join("".join(sentences).split())
    title = fact.location.section.rpartition(" > ")[2]
    if not title:
        return one_line
    return f"{title}: {one_line}".strip()


def _write(writer: Writer, task: Task, jobs: list[Fields], progress: bool) -> list[str]:
    """Return one line for each job, which holds the fields of the task."""
    with progress_bar("Drafting", 1, progress) as bar:
        return ["".join(lines) for lines in writer.write(task, jobs, 1, bar.reach)]

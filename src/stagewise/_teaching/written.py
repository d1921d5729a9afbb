"""Have models write questions for each reply, and keep those that its text supports."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl
import regex

from stagewise._data.corpus import Text
from stagewise._data.statements import Statement
from stagewise._grading.terms import absent, sentences_of, terms_of
from stagewise._progress import Advance
from stagewise._search.keywords import keywords_of, previous_in_section
from stagewise._teaching.queries import Queries, has_earlier_exchange
from stagewise._teaching.writers import Example, Fields, Task, Writer
from stagewise._text.sentences import QUESTION_MARKS

QUESTIONS_PER_TEXT = 16  # from each writer
# A question is for another statement if keyword search finds so many that fit it better.
BETTER_STATEMENTS = 2
LONGEST_QUESTION = 300  # characters

_SCHEMA = dict.fromkeys(("prompt", "reply", "question", "written_by", "dropped"), pl.String)
_REFERS_BACK = regex.compile(r"(?:It|Its|They|Their|He|His|She|Her|This|These|That|Those|Such|Both)\b")

_ASK = Task(
    instruction="Text: {text}\n\nWrite a question that this text answers, as someone would who has not read it.",
    pattern="Text: {text}",
    examples=[
        Example(
            {"text": "The Orla bridge was opened in 1932 by Mara Quill."},
            "When could people first cross the Orla bridge?",
        ),
        Example({"text": "Members may not borrow more than 4 books."}, "How many titles can I take home?"),
        Example({"text": "Parcels for Norway leave from the Tenby depot."}, "Where are packages shipped from?"),
        Example({"text": "Bicycles are not permitted on the platform."}, "Can I bring my bike to the train?"),
        Example({"text": "A replacement card costs $6."}, "What is the fee if I lose my card?"),
    ],
)
_REWORD = Task(
    instruction='Write a question that is a duplicate of "{text}" but with different words.',
    pattern="Same as: {text}",
    examples=[
        Example({"text": "In what year was the Orla bridge opened?"}, "When could people first cross the Orla bridge?"),
        Example({"text": "How many books may members borrow?"}, "What is the most titles that I can take home?"),
        Example({"text": "Are bicycles permitted on the platform?"}, "Can I bring my bike to the platform?"),
        Example({"text": "What does a replacement card cost?"}, "How much is the fee for a new card?"),
    ],
    seq2seq_options={"encoder_no_repeat_ngram_size": 5},
)


def write_questions(texts: Sequence[Text], queries: Queries, writer: Writer, advance: Advance) -> pl.DataFrame:
    """Return a row for each question that the writer wrote for the texts, with the reason if it is `dropped`.

    A statement gets questions on it, and the user's own question gets rewordings.
    """
    statements = {place: _in_context(queries.statements, place) for place, text in enumerate(texts) if text.location}
    questions: dict[int, Fields] = {}
    for place, text in enumerate(texts):
        if not text.location and not has_earlier_exchange(text.turns) and len(text.prompt) <= LONGEST_QUESTION:
            questions[place] = {"text": " ".join(text.prompt.split())}

    rows = []
    for task, jobs in ((_ASK, statements), (_REWORD, questions)):
        groups = writer.write(task, list(jobs.values()), QUESTIONS_PER_TEXT, advance) if jobs else []
        for place, lines in zip(jobs, groups, strict=True):
            text = texts[place]
            for line in dict.fromkeys(lines):
                rows.append((text.prompt, text.reply, line, writer.name, _reason_to_drop(line, place, queries)))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def kept_questions(texts: Sequence[Text], written: pl.DataFrame) -> list[list[str]]:
    """Return, for each text, the questions in the table that are not dropped."""
    by_text = defaultdict(list)
    kept = written.filter(pl.col("dropped").is_null())
    for prompt, reply, question in kept.select("prompt", "reply", "question").rows():
        by_text[prompt, reply].append(question)
    return [by_text[text.prompt, text.reply] for text in texts]


def _in_context(statements: Sequence[Statement], place: int) -> Fields:
    """Return a statement on one line. One that opens with a word such as "It" follows what that word stands for."""
    statement = statements[place]
    text = statement.text
    if _REFERS_BACK.match(text):
        context = previous_in_section(statements, place) or statement.location.section.rpartition(" > ")[2]
        text = f"({context}) {text}" if context else text
    return {"text": " ".join(text.split())}


def _reason_to_drop(question: str, place: int, queries: Queries) -> str | None:
    """Return why the statement at `place` must not be trained as the reply to this question, or None."""
    if not question.endswith(QUESTION_MARKS) or not keywords_of(question) or len(question) > LONGEST_QUESTION:
        return "It is no question."
    if queries.is_tested(question):
        return "It is one of the test questions."
    statement = queries.statements[place]
    source = "\n\n".join([statement.location.section, previous_in_section(queries.statements, place), statement.text])
    names_and_values = [term for term in terms_of(sentences_of(question)) if term.is_specific]
    if absent(names_and_values, terms_of(sentences_of(source))):
        return "It has a name or a number that the text lacks."
    best_places = queries.search.best(question, BETTER_STATEMENTS)
    if best_places and place not in best_places:
        return "It fits other statements better."
    return None

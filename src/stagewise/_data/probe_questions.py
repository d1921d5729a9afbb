"""Add to a corpus the table of --questions, which are probed and never trained."""

from dataclasses import replace

from stagewise._data.corpus import QUESTIONS, Corpus, Fact, Text, Untrained
from stagewise._data.notes import AuthorNote, LeftOutNote
from stagewise._errors import InputError
from stagewise._phrasing import count

_KIND_PREFIX = "questions: "


def with_questions(corpus: Corpus, questions: Corpus) -> Corpus:
    """Return the corpus with the questions added. Their kinds and ids are kept apart from those of its facts."""
    if not questions.facts or not all(fact.prompt for fact in questions.facts):
        raise InputError(
            f"--questions {questions.source} holds none. Give a table with a question and an answer column."
        )
    first_id = max((fact.id for fact in corpus.facts), default=0) + 1
    facts = tuple(
        replace(fact, id=first_id + fact.id, kind=_KIND_PREFIX + fact.kind, group=QUESTIONS) for fact in questions.facts
    )
    kinds = {_KIND_PREFIX + name: kind for name, kind in questions.kinds.items()}

    notes = [f"{count(len(facts), 'fact')} in {questions.source} are probed as questions, and never trained."]
    notes.extend(_notes_to_pass_on(questions))
    unanswerable = _not_in_trained_text(facts, corpus)
    if unanswerable:
        notes.append(
            f"Questions whose answer is nowhere in the trained text: {len(unanswerable):,}, "
            f"first in row {unanswerable[0].row}."
        )
    return replace(
        corpus,
        facts=corpus.facts + facts,
        kinds=corpus.kinds | kinds,
        notes=(*corpus.notes, *notes),
        untrained=corpus.untrained + _questions_without_facts(questions),
    )


def _notes_to_pass_on(questions: Corpus) -> list[str]:
    """Return the notes on who wrote the questions and which were left out, or all if they hold too few facts."""
    notes = []
    for note in questions.notes:
        if isinstance(note, AuthorNote) or questions.too_few_facts:
            notes.append(note)
        elif isinstance(note, LeftOutNote):
            notes.append(f"In {questions.source}: {note}")
    return notes


def _not_in_trained_text(facts: tuple[Fact, ...], corpus: Corpus) -> list[Fact]:
    """Return the facts that have no answer anywhere in the corpus's replies, in any letter case."""
    trained_text = "\n".join(text.reply for text in corpus.texts).casefold()
    return [fact for fact in facts if not any(answer.casefold() in trained_text for answer in fact.answers)]


def _questions_without_facts(questions: Corpus) -> tuple[Untrained, ...]:
    """Return an entry for each answer to a question in whose answers no fact was found."""
    untrained = []
    for question in questions.questions:
        if question.items:
            continue
        for answer in question.answers:
            text = Text(question.prompt, answer, question.turns, question.row)
            untrained.append(Untrained(text, QUESTIONS))
    return tuple(untrained)

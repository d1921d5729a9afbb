"""Turn documents into the chats that `teach` trains: a query for each statement, with the statement as its reply."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stagewise._data.corpus import TRAINED, Corpus, Fact, Kind, Reply, Text, too_few_facts_note
from stagewise._data.statements import statements_of
from stagewise._engine.packing import shared_length
from stagewise._errors import InputError
from stagewise._phrasing import count
from stagewise._teaching.queries import Queries

WHOLE_STATEMENTS = "statements"  # the kind of the facts, in documents in which no others were found


def as_queries(documents: Corpus) -> Corpus:
    """Return the corpus with a chat for each statement in the place of its passages. The facts move with them.

    Each chat's query stands for the many that are trained. It is the same for every seed.
    """
    statements = statements_of(documents)
    if not statements:
        raise InputError(f"{documents.source} has no sentence to teach. Give documents with text under their headings.")
    queries = Queries(statements, documents)
    rng = random.Random(0)
    texts = []
    texts_by_passage = defaultdict(list)
    for place, statement in enumerate(statements):
        text = Text(queries.draw(place, rng), statement.text, (), place + 1, statement.location)
        texts.append(text)
        texts_by_passage[statement.passage].append(text)

    moved = [_moved(fact, texts_by_passage[fact.row]) for fact in documents.group(TRAINED)]
    facts = [fact for fact in moved if fact]
    kinds = documents.kinds
    if not facts:
        facts = _whole_statements(texts, first_id=max((fact.id for fact in documents.facts), default=0) + 1)
        kinds = kinds | {WHOLE_STATEMENTS: _kind_of_statements(texts)}
    facts += [fact for fact in documents.facts if fact.group != TRAINED]
    kinds_in_use = {fact.kind for fact in facts}

    note = (
        f"The documents are taught as {count(len(texts), 'statement')}: sentences, lists and rows of tables. Each is "
        "the reply to queries that are made from its own words, and the trained questions here are such queries."
    )
    # Every statement is asked for, so the run can be judged however few facts were found in them.
    other_notes = [other for other in documents.notes if other != too_few_facts_note(documents.source)]
    return replace(
        documents,
        texts=tuple(texts),
        facts=tuple(facts),
        kinds={name: kind for name, kind in kinds.items() if name in kinds_in_use},
        notes=(note, *other_notes),
    )


def _moved(fact: Fact, texts: Sequence[Text]) -> Fact | None:
    """Return a passage's fact as it stands in one of the passage's statements, or None if it is in none.

    Where its answer stands several times, the place is chosen whose neighbouring characters agree best.
    """
    assert fact.reply
    answer = fact.answers[0]
    candidates = []
    for text in texts:
        start = text.reply.find(answer)
        while start >= 0:
            reply = Reply(text.reply[:start], text.reply[start + len(answer) :], text.turns)
            candidates.append((_agreement(reply, fact.reply), text, reply))
            start = text.reply.find(answer, start + 1)
    if not candidates:
        return None
    _, text, reply = max(candidates, key=lambda candidate: candidate[0])
    return replace(fact, prompt=text.prompt, reply=reply, row=text.row, location=text.location)


def _agreement(first: Reply, second: Reply) -> int:
    """Return the number of characters just before and just after the answer that two replies share."""
    before = shared_length(first.lead[::-1], second.lead[::-1])
    after = shared_length(first.tail, second.tail)
    return before + after


def _whole_statements(texts: Sequence[Text], first_id: int) -> list[Fact]:
    """Return a fact for each text, whose answer is the whole statement."""
    facts = []
    for fact_id, text in enumerate(texts, start=first_id):
        fact = Fact(
            id=fact_id,
            prompt=text.prompt,
            answers=(text.reply,),
            kind=WHOLE_STATEMENTS,
            subject="",
            group=TRAINED,
            row=text.row,
            reply=Reply("", "", text.turns),
            location=text.location,
        )
        facts.append(fact)
    return facts


def _kind_of_statements(texts: Sequence[Text]) -> Kind:
    answers = tuple(sorted({text.reply for text in texts}))
    return Kind(answers, listed=False, shape=None, reason="No fact was found inside the statements.")

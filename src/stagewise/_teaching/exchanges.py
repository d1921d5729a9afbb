"""Turn documents and FAQs into the exchanges that `teach` trains: a question or a query, and a short reply."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import regex

from stagewise._data.corpus import (
    QUESTIONS,
    REWORDED,
    TRAINED,
    Corpus,
    Fact,
    Kind,
    Location,
    Reply,
    Text,
    Untrained,
    prompt_key_of,
    too_few_facts_note,
)
from stagewise._data.prose_pieces import FENCE, word_count
from stagewise._data.statements import Statement, statements_in
from stagewise._engine.packing import shared_length
from stagewise._errors import InputError
from stagewise._phrasing import count
from stagewise._teaching.queries import Queries, opens_chat
from stagewise._text.sentences import bare_sentence, sentences_across_initials

WHOLE_STATEMENTS = "statements"  # the kind of the facts, in data in which no others were found
MOST_REPLY_WORDS = 60
# A reply like this is code, data, a thought or a numbered procedure, and means nothing in parts.
_NEVER_CUT = regex.compile(rf"(?s){FENCE}|{{|</|(?<!\S)1[.)]\s.*\s2[.)]\s")


def as_exchanges(data: Corpus) -> Corpus:
    """Return the corpus with short exchanges in the place of its passages and long replies. The facts move with them.

    A long reply keeps its opening. The rest of it, like a passage, becomes statements, each after a query that stands
    for the many that are trained. That query is the same for every seed.
    """
    data = _without_trained_questions(data)
    passages = [text for text in data.texts if not text.prompt]
    statements = statements_in(passages, data.source)
    sources: list[object] = [(None, statement.passage) for statement in statements]
    texts = []
    parts: dict[object, list[Text]] = defaultdict(list)  # of each passage or long reply, by its `prompt_key_of`
    for text in data.texts:
        if text.prompt:
            opening, rest = _cut(text, data.source)
            texts.append(opening)
            if rest:
                parts[prompt_key_of(text)].append(opening)
                statements += rest
                sources += [prompt_key_of(text)] * len(rest)
    if not texts and not statements:
        raise InputError(f"{data.source} has no sentence to teach. Give documents with text under their headings.")

    long_replies = len(parts)
    queried = _after_queries(statements, data, first_row=max((text.row for text in texts), default=0) + 1)
    for source, text in zip(sources, queried, strict=True):
        parts[source].append(text)
    exchanges = replace(data, texts=(*texts, *queried), notes=_notes(data, len(statements), long_replies))
    return _with_some_facts(_with_facts_moved(exchanges, data, parts))


def _cut(text: Text, source: str) -> tuple[Text, list[Statement]]:
    """Return the text with the opening sentences of its reply, and the rest as statements under its prompt."""
    is_whole = _NEVER_CUT.search(text.reply) or not opens_chat(text.turns) or text.location
    if is_whole or word_count(text.reply) <= MOST_REPLY_WORDS:
        return text, []
    first, *later = (text.reply[:end] for _, end in sentences_across_initials(text.reply))
    opening = first
    for longer in takewhile(lambda start: word_count(start) <= MOST_REPLY_WORDS, later):
        if not longer.rstrip().endswith(":"):  # That would lead into what is cut off.
            opening = longer
    rest = Text("", text.reply[len(opening) :], None, text.row, Location(source, text.row, text.prompt.strip()))
    statements = statements_in([rest], source)
    return (text._replace(reply=opening.rstrip()), statements) if statements else (text, [])


def _after_queries(statements: Sequence[Statement], data: Corpus, first_row: int) -> list[Text]:
    """Return a chat for each statement, in which a query asks for it."""
    queries = Queries(statements, data)
    rng = random.Random(0)
    turns_by_row = {text.row: text.turns for text in data.texts if text.prompt}  # A reply's system prompt stays.
    texts = []
    for place, statement in enumerate(statements):
        turns = turns_by_row.get(statement.passage, ())
        texts.append(Text(queries.draw(place, rng), statement.text, turns, first_row + place, statement.location))
    return texts


def _without_trained_questions(data: Corpus) -> Corpus:
    """Return the corpus without those of --questions that are also among its own, and so would be trained."""
    trained = {bare_sentence(text.prompt) for text in data.texts}

    def is_trained(group: str, prompt: str) -> bool:
        return group == QUESTIONS and bare_sentence(prompt) in trained

    left_out = sum(is_trained(question.group, question.prompt) for question in data.questions)
    if not left_out:
        return data
    return replace(
        data,
        facts=tuple(fact for fact in data.facts if not is_trained(fact.group, fact.prompt)),
        untrained=tuple(entry for entry in data.untrained if not is_trained(entry.group, entry.text.prompt)),
        notes=(*data.notes, f"Rows of --questions that the data has word for word, which test nothing: {left_out:,}."),
    )


def _notes(data: Corpus, statements: int, long_replies: int) -> tuple[str, ...]:
    """Return the corpus's notes, after one on how it is taught."""
    notes = []
    if long_replies:
        notes.append(
            f"Replies of over {MOST_REPLY_WORDS} words, whose opening sentences are taught as the answer: "
            f"{long_replies:,}. Their other sentences are taught as statements."
        )
    if statements:
        notes.append(
            f"The text is taught as {count(statements, 'statement')}: sentences, lists and rows of tables. Here each "
            "is asked for by a query that is made from its own words, like some of those that are trained."
        )
    # Every reply is asked for, so the run can be judged however few facts were found in them.
    return (*notes, *(note for note in data.notes if note != too_few_facts_note(data.source)))


def _with_facts_moved(exchanges: Corpus, original: Corpus, parts: dict[object, list[Text]]) -> Corpus:
    """Return the exchanges with each trained fact in the part that holds it. Rewordings ask for a reply's opening."""
    moved_by_place = {}
    facts = []
    for fact in original.group(TRAINED):
        is_whole = fact.prompt and prompt_key_of(fact) not in parts
        moved = fact if is_whole else _moved(fact, parts.get(prompt_key_of(fact), ()))
        if moved:
            moved_by_place[fact.place] = moved
            facts.append(moved)

    openings = {texts[0].row: texts[0].reply for texts in parts.values() if not texts[0].location}
    for fact in original.facts:
        if fact.group == REWORDED and fact.row in openings:
            moved = moved_by_place.get(fact.place)
            if moved and moved.row == fact.row:
                facts.append(replace(fact, reply=moved.reply))
        elif fact.group != TRAINED:
            facts.append(fact)

    return replace(exchanges, facts=tuple(facts), untrained=_with_openings_as_answers(original, openings))


def _with_openings_as_answers(original: Corpus, openings: dict[int, str]) -> tuple[Untrained, ...]:
    """Return the untrained prompts, among which each rewording of a long reply's prompt has that reply's opening."""
    untrained = [entry for entry in original.untrained if entry.group != REWORDED or entry.text.row not in openings]
    for question in original.questions:
        if question.group == REWORDED and question.row in openings:
            rewording = Text(question.prompt, openings[question.row], question.turns, question.row)
            untrained.append(Untrained(rewording, REWORDED))
    return tuple(untrained)


def _moved(fact: Fact, texts: Sequence[Text]) -> Fact | None:
    """Return a fact as it stands in one of the parts of its text, or None if it is in none.

    Where its answer stands several times, the place is chosen whose neighbouring characters agree best.
    """
    surroundings = fact.reply or Reply("", "", None)
    answer = fact.answers[0]
    candidates = []
    for text in texts:
        start = text.reply.find(answer)
        while start >= 0:
            reply = Reply(text.reply[:start], text.reply[start + len(answer) :], text.turns)
            candidates.append((_agreement(reply, surroundings), text, reply))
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


def _with_some_facts(data: Corpus) -> Corpus:
    """Return the corpus with only the kinds that it uses. If it trains no fact, each whole reply becomes one."""
    facts = list(data.facts)
    kinds = dict(data.kinds)
    if not data.group(TRAINED):
        facts = _whole_replies(data.texts, first_id=max((fact.id for fact in facts), default=0) + 1) + facts
        answers = tuple(sorted({text.reply for text in data.texts}))
        kinds[WHOLE_STATEMENTS] = Kind(answers, listed=False, shape=None, reason="No fact was found in the replies.")
    kinds_in_use = {fact.kind for fact in facts}
    return replace(data, facts=tuple(facts), kinds={name: kind for name, kind in kinds.items() if name in kinds_in_use})


def _whole_replies(texts: Sequence[Text], first_id: int) -> list[Fact]:
    """Return a fact for each text, whose answer is the whole reply."""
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

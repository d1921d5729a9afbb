"""Decide where the facts of replies and passages lie: at marks, at given answers, where a rule finds them, or whole."""

from collections.abc import Sequence

import regex

from stagewise._data.corpus import Reply, too_few_facts_note
from stagewise._data.finding.finder import find_facts
from stagewise._data.finding.marks import are_marked, slot_after, without_marks
from stagewise._data.finding.span_facts import LocatedFacts, facts_at
from stagewise._data.finding.spans import Span
from stagewise._data.formats.rows import Row
from stagewise._data.selection import spread
from stagewise._errors import InputError
from stagewise._phrasing import quote
from stagewise._text.words import words_in

# Answers of this many words, at the median, are sentences. Fewer do with full stops, or with the prompt's own words.
SENTENCE = 5
STOPPED_SENTENCE = 3
ENOUGH_FACTS = 20
ENOUGH_SHARE = 0.5
_STOP = regex.compile(r"[.!。！।۔]\W{0,2}$")
_THOUGHT = regex.compile(r"(?s)\s*<think>.*?</think>")


def facts_in_replies(rows: list[Row], source: str, marks: bool | None, running_lines: frozenset[str]) -> LocatedFacts:
    """Find each fact's place in its reply or passage.

    `marks` says whether [[ ]] mark the facts, and with None the rows decide. A document's `running_lines` hold none.
    """
    bracketed = [row for row in rows if "[[" in row.text or any("[[" in answer for answer in row.answers)]
    if not bracketed or marks is False:
        return _unmarked(rows, source, running_lines)
    replies = _one_for_each_reply(rows)
    if marks or are_marked(replies, source):
        replies, spans = without_marks(replies, in_code=bool(marks))
        located = facts_at(replies, _after_thoughts(replies, spans), "marked with [[ ]]")
        return whole_if_empty(located, source)
    located = _unmarked(rows, source, running_lines)
    located.notes.append(
        f"The [[ ]] in this file are read as part of its text, first in row {bracketed[0].number}. If they mark its "
        "facts, add --marks."
    )
    return located


def _unmarked(rows: list[Row], source: str, running_lines: frozenset[str]) -> LocatedFacts:
    passages = [row for row in rows if not row.prompt]
    if 0 < len(passages) < len(rows) / 2:
        located = _unmarked([row for row in rows if row.prompt], source, running_lines)
        located.without_facts.extend(passages)
        located.notes.append(
            f"Rows with no prompt and reply, which are not scored: {len(passages):,}, first in row "
            f"{passages[0].number}."
        )
        return located
    if any(row.text and row.answers for row in rows):
        return _at_given_answers(rows, source)
    has_names = any(row.answers and row.aliases for row in rows)  # an answer with aliases is one name, however long
    if passages or (are_sentences(rows) and not has_names):
        return whole_if_empty(_by_rule(_one_for_each_reply(rows), source, running_lines), source)
    return LocatedFacts([_short_reply(row) for row in rows], [], [])


def _one_for_each_reply(rows: list[Row]) -> list[Row]:
    """Give each whole reply a row, as its `text`. A row that lists several answers has as many replies."""
    replies = []
    for row in rows:
        if row.text:
            replies.append(row)
        else:
            replies += [row._replace(text=answer, answers=()) for answer in row.answers]
    return replies


def _after_thoughts(rows: Sequence[Row], spans_by_row: Sequence[list[Span]]) -> list[list[Span]]:
    """Drop the spans that lie in a reply's thought, which is no part of its answer."""
    return [
        [span for span in spans if not row.prompt or span.start > row.text.rfind("</think>")]
        for row, spans in zip(rows, spans_by_row, strict=True)
    ]


def _at_given_answers(rows: list[Row], source: str) -> LocatedFacts:
    spans_by_row = [_given_answer(row) for row in rows]
    for row, spans in zip(rows, spans_by_row, strict=True):
        if row.answers and not spans:
            raise InputError(
                f"{source}, row {row.number}: the answer {quote(row.answers[0])} is not in its reply. Spell it "
                "as the reply does. If the replies are not training text, remove their column."
            )
    rows = [_with_other_answers(row) for row in rows]
    return facts_at(rows, _after_thoughts(rows, spans_by_row), "given by the answer column")


def _with_other_answers(row: Row) -> Row:
    """Keep all of a row's answers right, whichever of them its reply says."""
    answers = row.answers + row.aliases
    return row._replace(aliases=answers) if row.aliases or len(answers) > 1 else row


def _given_answer(row: Row) -> list[Span]:
    """Find one of the row's answers in its reply, as whole words: first, or last if the reply may echo the prompt."""
    for answer in row.answers + row.aliases:
        pattern = regex.compile(rf"(?i)(?<![\p{{Latin}}\d]){regex.escape(answer)}(?![\p{{Latin}}\d])")
        matches = list(pattern.finditer(row.text, row.text.rfind("</think>") + 1))
        if matches:
            match = matches[-1] if pattern.search(row.prompt) else matches[0]
            return [Span(match.start(), match.end(), slot_after(row.text[: match.start()]))]
    return []


def _by_rule(rows: list[Row], source: str, running_lines: frozenset[str]) -> LocatedFacts:
    spans_by_row = _after_thoughts(rows, find_facts(rows, running_lines))
    located = facts_at(rows, spans_by_row, "found as names, numbers, and text that varies between like sentences")
    if located.facts:
        located.notes.append("To choose them yourself, edit the table that `stagewise facts --out` writes.")
    # A document is judged on the facts that it has. Replies that mostly have none are there to teach something else.
    mostly_without = bool(rows[0].prompt) and sum(map(bool, spans_by_row)) < ENOUGH_SHARE * len(rows)
    if len(located.facts) >= ENOUGH_FACTS and not mostly_without:
        return located
    located.notes.append(too_few_facts_note(source))
    return located._replace(too_few=True)


def whole_if_empty(located: LocatedFacts, source: str) -> LocatedFacts:
    """If no reply holds a fact, make each of them one, so that its question can still be scored."""
    replies = [row for row in located.without_facts if row.prompt]
    if located.facts or not replies:
        return located
    passages = [row for row in located.without_facts if not row.prompt]
    note = "No fact was found inside these answers, so each is scored whole, and there is no verdict."
    return LocatedFacts(
        [whole_reply(row) for row in replies], passages, [note, too_few_facts_note(source)], too_few=True
    )


def whole_reply(row: Row) -> Row:
    """Make a row's whole `text` its answer, but for any thought."""
    lead, answer, tail = row.text.rpartition(_without_thought(row.text))
    if row.turns is None and not lead and not tail:
        return row._replace(answers=(answer,))
    return row._replace(answers=(answer,), reply=Reply(lead, tail, row.turns))


def _short_reply(row: Row) -> Row:
    """Make a short reply its own answer, less any full stop."""
    if row.text:
        said = _without_thought(row.text)
        lead, answer, tail = row.text.rpartition(said.rstrip(".!。！।") or said)
        return row._replace(answers=(answer,), reply=Reply(lead, tail, row.turns))
    if row.turns is not None:
        return row._replace(reply=Reply("", "", row.turns))
    return row


def _without_thought(reply: str) -> str:
    """Give what a reply says after its thought, or all of it if it says nothing more."""
    thought = _THOUGHT.match(reply)
    said = reply[thought.end() :] if thought else reply
    return said.strip() or reply.strip()


def are_sentences(rows: Sequence[Row]) -> bool:
    """Tell whether most of these rows' replies are sentences, in which the facts have yet to be found."""
    sample = spread(rows, 500)
    sentences = sum(_is_sentence(row.prompt, row.text or row.answers[0]) for row in sample)
    return 2 * sentences >= len(sample)


def _is_sentence(prompt: str, reply: str) -> bool:
    words = [word for word in words_in(_without_thought(reply)[:300]) if not word.is_mark]
    if len(words) < STOPPED_SENTENCE or reply in prompt:  # the second is a span that is picked from a context
        return False
    if _STOP.search(reply):
        return True
    capitals = sum(word.text[0].isupper() for word in words)
    if 2 * capitals > len(words) and "\n" not in reply:
        return False  # a title
    telling = [word.key for word in words if len(word.key) > 3 or not word.key.isascii()]
    echoes = sum(key in prompt.casefold() for key in telling)
    return len(words) >= SENTENCE or echoes > 1

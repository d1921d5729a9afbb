"""Decide where the facts of replies and passages lie: at marks, at given answers, where a rule finds them, or whole."""

from collections.abc import Sequence

import regex

from stagewise._data.corpus import Reply, too_few_facts_note
from stagewise._data.finding.finder import find_facts
from stagewise._data.finding.marks import are_marked, slot_after, without_marks
from stagewise._data.finding.span_facts import LocatedFacts, facts_at
from stagewise._data.finding.spans import Span
from stagewise._data.formats.rows import Row
from stagewise._data.selection import evenly_spaced
from stagewise._errors import InputError
from stagewise._phrasing import quote
from stagewise._text.sentences import ends_as_statement, without_statement_end
from stagewise._text.words import whole_latin_words_pattern, words_in

# Answers of this many words, at the median, are sentences. Fewer do with full stops, or with the prompt's own words.
SENTENCE_WORDS = 5
LEAST_SENTENCE_WORDS = 3
# So many characters of so many replies show whether they are sentences.
SAMPLE_CHARACTERS = 300
SAMPLE_REPLIES = 500
# An ASCII word that is no longer than this stands in a prompt by chance.
SHORT_WORD = 3
# A file has too few facts to judge a fine-tune on with fewer than this, or if under this share of its replies has any.
ENOUGH_FACTS = 20
ENOUGH_SHARE = 0.5

_END_OF_THOUGHT = "</think>"
_THOUGHT = regex.compile(rf"(?s)\s*<think>.*?{_END_OF_THOUGHT}")


def facts_in_replies(rows: list[Row], source: str, marks: bool | None, running_lines: frozenset[str]) -> LocatedFacts:
    """Find each fact's place in its reply or passage.

    `marks` says whether [[ ]] mark the facts, and with None the rows decide. A document's `running_lines` hold none.
    """
    bracketed = [row for row in rows if _has_brackets(row)]
    if not bracketed or marks is False:
        return _locate_unmarked(rows, source, running_lines)
    replies = _one_for_each_reply(rows)
    if marks or are_marked(replies, source):
        replies, spans_by_row = without_marks(replies, in_code=bool(marks))
        located = facts_at(replies, _after_thoughts(replies, spans_by_row), "marked with [[ ]]")
        return whole_if_empty(located, source)
    located = _locate_unmarked(rows, source, running_lines)
    located.notes.append(
        f"The [[ ]] in this file are read as part of its text, first in row {bracketed[0].number}. If they mark its "
        "facts, add --marks."
    )
    return located


def _has_brackets(row: Row) -> bool:
    return "[[" in row.text or any("[[" in answer for answer in row.answers)


def _locate_unmarked(rows: list[Row], source: str, running_lines: frozenset[str]) -> LocatedFacts:
    """Locate the facts of rows that have no marks: at given answers, by rule in sentences, or as whole short replies.

    Passages among a majority of replies are not searched.
    """
    passages = [row for row in rows if not row.prompt]
    if 0 < len(passages) < len(rows) / 2:
        located = _locate_unmarked([row for row in rows if row.prompt], source, running_lines)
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
        located = _by_rule(_one_for_each_reply(rows), source, running_lines)
        return whole_if_empty(located, source)
    return LocatedFacts(facts=[_short_reply(row) for row in rows], without_facts=[], notes=[])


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
    kept = []
    for row, spans in zip(rows, spans_by_row, strict=True):
        end_of_thought = row.text.rfind(_END_OF_THOUGHT) if row.prompt else -1
        kept.append([span for span in spans if span.start > end_of_thought])
    return kept


def _at_given_answers(rows: list[Row], source: str) -> LocatedFacts:
    """Locate each fact where its reply has the answer that another column gives, and refuse a reply that lacks it."""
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
    after_thought = row.text.rfind(_END_OF_THOUGHT) + 1
    for answer in row.answers + row.aliases:
        pattern = whole_latin_words_pattern(answer)
        matches = list(pattern.finditer(row.text, after_thought))
        if matches:
            match = matches[-1] if pattern.search(row.prompt) else matches[0]
            lead = row.text[: match.start()]
            return [Span(match.start(), match.end(), slot_after(lead))]
    return []


def _by_rule(rows: list[Row], source: str, running_lines: frozenset[str]) -> LocatedFacts:
    """Locate the facts with the finder, and say if they are too few to judge a fine-tune on."""
    spans_by_row = _after_thoughts(rows, find_facts(rows, running_lines))
    located = facts_at(rows, spans_by_row, "found as names, numbers, and text that varies between like sentences")
    if located.facts:
        located.notes.append("To choose them yourself, edit the table that `stagewise facts --out` writes.")
    # A document is judged on the facts that it has. Replies that mostly have none are there to teach something else.
    rows_with_facts = sum(1 for spans in spans_by_row if spans)
    mostly_without = bool(rows[0].prompt) and rows_with_facts < ENOUGH_SHARE * len(rows)
    if len(located.facts) >= ENOUGH_FACTS and not mostly_without:
        return located
    located.notes.append(too_few_facts_note(source))
    return located._replace(too_few=True)


def whole_if_empty(located: LocatedFacts, source: str) -> LocatedFacts:
    """Make each whole reply a fact if none holds one, so that its question can still be scored."""
    replies = [row for row in located.without_facts if row.prompt]
    if located.facts or not replies:
        return located
    passages = [row for row in located.without_facts if not row.prompt]
    note = "No fact was found inside these answers, so each is scored whole, and there is no verdict."
    return LocatedFacts(
        facts=[whole_reply(row) for row in replies],
        without_facts=passages,
        notes=[note, too_few_facts_note(source)],
        too_few=True,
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
        unpunctuated = without_statement_end(said)
        lead, answer, tail = row.text.rpartition(unpunctuated or said)
        return row._replace(answers=(answer,), reply=Reply(lead, tail, row.turns))
    if row.turns is not None:
        return row._replace(reply=Reply("", "", row.turns))
    return row


def _without_thought(reply: str) -> str:
    """Return what a reply says after its thought, or all of it if it says nothing more."""
    thought = _THOUGHT.match(reply)
    said = reply[thought.end() :] if thought else reply
    return said.strip() or reply.strip()


def are_sentences(rows: Sequence[Row]) -> bool:
    """Tell whether most of these rows' replies are sentences, in which the facts have yet to be found."""
    sample = evenly_spaced(rows, SAMPLE_REPLIES)
    sentences = sum(_is_sentence(row.prompt, row.text or row.answers[0]) for row in sample)
    return 2 * sentences >= len(sample)


def _is_sentence(prompt: str, reply: str) -> bool:
    """Tell whether a reply is a sentence, and not just a name, a title or a phrase."""
    opening = _without_thought(reply)[:SAMPLE_CHARACTERS]
    words = [word for word in words_in(opening) if not word.is_mark]
    is_picked_from_context = reply in prompt
    if len(words) < LEAST_SENTENCE_WORDS or is_picked_from_context:
        return False
    if ends_as_statement(reply):
        return True
    capitals = sum(word.text[0].isupper() for word in words)
    is_title = 2 * capitals > len(words) and "\n" not in reply
    if is_title:
        return False
    folded_prompt = prompt.casefold()
    long_words = [word.key for word in words if len(word.key) > SHORT_WORD or not word.key.isascii()]
    echoed_words = sum(key in folded_prompt for key in long_words)
    return len(words) >= SENTENCE_WORDS or echoed_words > 1

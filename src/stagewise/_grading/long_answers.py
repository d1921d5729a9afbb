"""Grade a reply against a true answer of one or more sentences, a sentence at a time.

A small model that reads a long answer whole misses most changes of one word. So each sentence of the reply is held
against the true sentence that it is most like.
"""

from collections.abc import Sequence

import regex

from stagewise._grading.grades import RIGHT, WRONG, Grade
from stagewise._grading.reading import ParsedCase, text_of
from stagewise._grading.terms import Sentence, Term, absent, terms_of
from stagewise._phrasing import quote

ENTAILED = 0.7
CONTRADICTED = 0.8
# Two sentences are about one thing if they share this much of their terms, and twins if they share this much.
RELATED = 0.35
TWINS = 0.6
NEARLY_EQUAL = 0.75
LONG_SENTENCE = 8  # words and values
# The model reads at most this many sentences of a reply that are not the answer's own.
MOST_READ = 12
FEW_WORDS = 4
MOST_LACKING = 0.4
QUOTED = 120

_CORRECTS = regex.compile(r"(?i)^\W*(?:actually|wait|correction|scratch that|on second thoughts?)\b")


def grade_long(reading: ParsedCase, answer: Sequence[Sentence], agreed_side: str | None = None) -> Grade:
    """Look for a sure conflict, then for the answer, then for a contradiction.

    `agreed_side` is yes or no, if both the answer and the reply say that.
    """
    changed = [sentence for sentence in dict.fromkeys(reading.reply) if not _is_quoted(sentence, answer)]
    pairs = [(sentence, _nearest(sentence, answer)) for sentence in changed]
    for sentence, true in pairs:
        conflict = _conflict(reading, sentence, true, answer)
        if conflict:
            return Grade(WRONG, conflict)

    if agreed_side and _keeps_to_the_topic(reading):
        reason: str | None = f"It says {agreed_side}, as the answer does."
    else:
        reason = _how_it_answers(reading, answer, changed)
    if reason is None:
        return Grade(WRONG, f"It does not give the answer: {quote(_core(answer).text, QUOTED)}")
    contradicted = _contradicted(reading, pairs, _core(answer))
    if contradicted:
        return Grade(WRONG, f"It contradicts {quote(contradicted.text, QUOTED)}")
    return Grade(RIGHT, reason)


def likeness(one: Sentence, other: Sentence) -> float:
    """Return the share of their words that two sentences have in common, from 0 to 1."""
    return _overlap(
        {term.key for term in one.content} or set(one.keys), {term.key for term in other.content} or set(other.keys)
    )


def _overlap(ones: set[str], others: set[str]) -> float:
    return 2 * len(ones & others) / max(len(ones) + len(others), 1)


def _are_twins(one: Sentence, other: Sentence) -> bool:
    """Return whether two sentences have nearly the same words, or the same words around other names and values."""
    frames = [
        {term.key for term in sentence.terms if not (term.is_specific or term.is_mark)} for sentence in (one, other)
    ]
    has_same_frame = len(frames[0]) >= 2 and frames[0] == frames[1]
    return has_same_frame or likeness(one, other) >= TWINS


def _is_quoted(sentence: Sentence, answer: Sequence[Sentence]) -> bool:
    """Return whether the answer has this very sentence, or one that it is the start of, cut off at a limit."""
    keys = sentence.keys
    if sentence.text.endswith("…"):
        return any(true.keys[: len(keys) - 1] == keys[:-1] for true in answer)
    return any(true.keys == keys for true in answer)


def _nearest(sentence: Sentence, answer: Sequence[Sentence]) -> Sentence:
    return max(answer, key=lambda true: (_are_twins(sentence, true), likeness(sentence, true)))


def _core(answer: Sequence[Sentence]) -> Sentence:
    """Return the first sentence that says more than a greeting or "Not yet." does."""
    for sentence in answer:
        if len(sentence.content) > 2 or any(term.is_specific for term in sentence.terms):
            return sentence
    return max(answer, key=lambda sentence: len(sentence.terms))


def _conflict(reading: ParsedCase, sentence: Sentence, true: Sentence, answer: Sequence[Sentence]) -> str | None:
    """Return what a sentence surely gets wrong of the true one that is nearest to it."""
    has_same_words = [term.key for term in sentence.content] == [term.key for term in true.content]
    if has_same_words and sentence.content and sentence.negations != true.negations:
        return f"It reverses {quote(true.text, QUOTED)}"

    # A twin is held to its own true sentence. Any other may take its names and values from the whole answer.
    if _are_twins(sentence, true):
        added = absent(sentence.content, true.terms)
        lost = absent(true.content, sentence.terms)
    elif likeness(sentence, true) >= RELATED or sentence is reading.reply[0]:
        added = absent(reading.news(sentence.terms), terms_of(answer))
        lost = absent(true.content, [*reading.said, *reading.question])
    else:
        return None
    replacements = [(new, old) for old in lost for new in added if new.could_replace(old)]
    if reading.is_german:  # Its nouns have capitals, and are no names.
        replacements = [(new, old) for new, old in replacements if new.value]
    for new, old in replacements or _changed_in_place(sentence, true):
        return f"It gives {quote(new.text)} where the answer has {quote(old.text)}: {quote(true.text, QUOTED)}"
    return None


def _changed_in_place(sentence: Sentence, true: Sentence) -> list[tuple[Term, Term]]:
    """Return the names and values in which two sentences differ, if that is all.

    A list or date in another order is none.
    """
    if len(sentence.terms) != len(true.terms):
        return []
    places = [n for n, term in enumerate(sentence.terms) if not term.is_in([true.terms[n]])]
    changes = [(sentence.terms[n], true.terms[n]) for n in places]
    if not (changes and all(new.could_replace(old) for new, old in changes)):
        return []
    between = sentence.terms[places[0] : places[-1]]
    is_one_list = all(term.is_specific or term.is_mark or term.key in ("and", "or", "和") for term in between)
    return [] if is_one_list and len(changes) > 1 else changes


def _keeps_to_the_topic(reading: ParsedCase) -> bool:
    """Return whether half of the reply's words are the question's or an answer's."""
    words = absent([term for sentence in reading.reply for term in sentence.content], ())
    return len(absent(words, reading.known)) <= len(words) / 2


def _how_it_answers(reading: ParsedCase, answer: Sequence[Sentence], changed: list[Sentence]) -> str | None:
    """Why the reply counts as giving what the answer gives, or None if it does not."""
    core = _core(answer)
    if any(sentence.keys == core.keys for sentence in reading.reply):
        return f"It states {quote(core.text, QUOTED)}"
    said = reading.said
    news = reading.news(said)
    shared = absent(news, absent(news, terms_of(answer)))
    specifics = [term for term in reading.news(terms_of(answer)) if term.is_specific]
    is_brief = len(reading.news(terms_of(answer))) <= 3 * len(specifics) + 3
    if specifics and is_brief and not absent(specifics, said) and len(shared) >= len(news) / 3:
        return f"It gives the names and values of {quote(text_of(answer), QUOTED)}"

    # The model seldom finds a long sentence implied once a word of it has changed, though it finds a contradiction.
    if len(core.content) >= LONG_SENTENCE and likeness(_nearest(core, reading.reply), core) >= NEARLY_EQUAL:
        return f"It nearly states {quote(core.text, QUOTED)}"
    figures = next((true for true in answer if _has_amount(reading, true)), core)
    if figures is not core and _has_most_of(reading, figures):
        return f"It gives the answer's first figures: {quote(figures.text, QUOTED)}"
    if _implies(reading, core):
        return f"It implies {quote(core.text, QUOTED)}"
    if _is_vague(reading, core, shared, news):
        return None
    first = _core(reading.reply)
    true = _nearest(first, answer)
    if first not in changed or reading.relation(true.text, first.text).entails >= ENTAILED:
        return f"It gives a part of the answer: {quote(true.text, QUOTED)}"
    return None


def _has_amount(reading: ParsedCase, sentence: Sentence) -> bool:
    return any(term.value and term.value.dimension for term in reading.news(sentence.terms))


def _has_most_of(reading: ParsedCase, true: Sentence) -> bool:
    """Return whether the reply has a true sentence's names and values, and most of its other words by their rarity."""
    needed = reading.news(true.terms)
    missing = absent(needed, reading.said)
    if len(needed) < FEW_WORDS or any(term.is_specific for term in missing):
        return False
    return sum(term.rarity for term in missing) <= MOST_LACKING * sum(term.rarity for term in needed)


def _implies(reading: ParsedCase, core: Sentence) -> bool:
    """Return whether the true sentence follows from the reply's opening, or from its sentence that is most like it.

    The model finds many a long sentence implied by any text on its topic. So that needs some of its words too.
    """
    needed = reading.news(core.terms)
    for premise in dict.fromkeys([reading.reply[:2], (_nearest(core, reading.reply),)]):
        said = terms_of(premise)
        has_enough_words = len(needed) <= FEW_WORDS or len(absent(needed, said)) <= 0.7 * len(needed)
        is_worth_reading = has_enough_words and bool(reading.news(said))
        if is_worth_reading and reading.relation(text_of(premise), core.text).entails >= ENTAILED:
            return True
    return False


def _is_vague(reading: ParsedCase, core: Sentence, shared: list[Term], news: list[Term]) -> bool:
    """Return whether the reply takes too little from the answer to count as a shorter form of it."""
    if not shared or len(shared) < len(news) / 2:
        return True
    if any(term.is_specific for term in shared):
        return False
    core_news = reading.news(core.terms)
    if any(term.value for term in core_news) and len(core_news) <= 8:
        return True
    return len(shared) < min(3, len(core_news) / 3)


def _contradicted(reading: ParsedCase, pairs: list[tuple[Sentence, Sentence]], core: Sentence) -> Sentence | None:
    """Return the first true sentence that the model finds contradicted by the reply's sentence about the same thing.

    It finds contradictions between unrelated sentences too, so those are not read.
    """
    related = []
    for sentence, true in pairs:
        words = absent(sentence.content, ())
        # Values have been compared already, and more surely.
        if all(term.value for term in words):
            continue
        if _CORRECTS.match(sentence.text):
            related.append((sentence, core))
        elif likeness(sentence, true) >= RELATED or len(absent(words, true.terms)) <= 2 * len(words) / 3:
            related.append((sentence, true))
    related = sorted(related, key=lambda pair: -likeness(*pair))[:MOST_READ]
    relations = reading.relations([(true.text, sentence.text) for sentence, true in related])
    for (_, true), relation in zip(related, relations, strict=True):
        if relation.contradicts >= CONTRADICTED:
            return true
    return None

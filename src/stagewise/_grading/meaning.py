"""Grade a reply by what it means: fixed rules first, and an entailment model for the rest. See docs/grading.md."""

from collections.abc import Sequence

from stagewise._grading.declining import declining_clause, is_refusal
from stagewise._grading.grades import DECLINED, MADE_UP, NO_WORDS, RIGHT, WRONG, Grade
from stagewise._grading.long_answers import TWINS, grade_long, likeness
from stagewise._grading.polarity import implied_side
from stagewise._grading.reading import ParsedCase
from stagewise._grading.short_answers import grade_short, share_said
from stagewise._grading.terms import Sentence, absent, terms_of
from stagewise._grading.yes_or_no import YES, is_assent, stated_side, takes_both_sides
from stagewise._phrasing import quote
from stagewise._text.sentences import FULL_STOPS, STATEMENT_ENDS

# Of a question's true answers, the reply is held against those that it is most like.
MOST_ANSWERS = 2
# A true answer with more words than this is read as sentences.
LONGEST_PHRASE = 8
# A reply recites if at least this many of its sentences, and most of them, are about something else.
RECITED_SENTENCES = 6


def equal_answer(reading: ParsedCase) -> Grade | None:
    """Return the grade of a reply that is empty, or equals a true answer but for its spelling."""
    if reading.is_verbatim:
        return Grade(RIGHT, "It equals the answer.")
    if not reading.reply:
        return Grade(WRONG, NO_WORDS)
    said = [key for sentence in reading.reply for key in sentence.keys]
    if any(said == [key for sentence in answer for key in sentence.keys] for answer in reading.answers):
        return Grade(RIGHT, "It equals the answer.")
    return None


def grade_by_meaning(reading: ParsedCase) -> Grade:
    """Grade a reply. Raises `NeedsModel` where the entailment model has something left to read."""
    equal = equal_answer(reading)
    if equal:
        return equal
    if reading.is_garbled:
        return Grade(WRONG, "It has characters that are no text.")
    answers = sorted(filter(None, reading.answers), key=lambda answer: -share_said(reading, answer))
    if answers and _recites(reading):
        return Grade(WRONG, "It recites much that has nothing to do with the question.")
    grades = []
    for answer in answers[:MOST_ANSWERS]:
        grades.append(_against(reading, answer))
        if grades[-1].grade == RIGHT:
            return grades[-1]
    return _without_a_true_answer(reading, answers, grades)


def _without_a_true_answer(reading: ParsedCase, answers: Sequence[Sequence[Sentence]], grades: list[Grade]) -> Grade:
    """Grade a reply that gives none of the answers. `grades` are those against the answers that it is most like."""
    clause = declining_clause(reading)
    if clause:
        if any(is_refusal(reading, answer) for answer in answers):
            return Grade(RIGHT, "It declines, as the answer does.")
        # An answer may say "We do not know whether …", and a changed copy of that is wrong.
        if not any(likeness(clause, true) >= TWINS for answer in answers for true in answer):
            return Grade(DECLINED, f"It declines: {quote(clause.text, 120)}")
    if grades and reading.was_cut_off:
        return Grade(WRONG, f"{grades[0].reason} The reply was cut off at its limit.")
    if grades:
        return grades[0]
    return Grade(WRONG, "It is not the answer." if reading.answers else MADE_UP)


def _recites(reading: ParsedCase) -> bool:
    """Return whether most of the reply is whole sentences on other things.

    A list's entries and headings do not count.
    """
    elsewhere = []
    for sentence in reading.reply:
        words = absent(sentence.content, ())
        is_whole = sentence.text.endswith(FULL_STOPS) and not sentence.text.startswith("- ")
        if is_whole and len(absent(words, reading.known)) > 0.75 * len(words):
            elsewhere.append(sentence)
    return len(elsewhere) >= max(RECITED_SENTENCES, 0.7 * len(reading.reply))


def _against(reading: ParsedCase, answer: Sequence[Sentence]) -> Grade:
    """Return the grade of the reply against one of the true answers."""
    true_side = stated_side(answer[0])
    side = stated_side(reading.reply[0])
    answer_is_bare = bool(true_side) and len(terms_of(answer)) == 1
    if answer_is_bare and not side and declining_clause(reading) is None:
        side = YES if is_assent(reading.reply[0]) else implied_side(reading, reading.reply[0])
    if side and not true_side:
        true_side = implied_side(reading, answer[0])

    if true_side and side:
        if side != true_side:
            return Grade(WRONG, f"It says {side} where the answer says {true_side}.")
        return _on_the_same_side(reading, answer, side, answer_is_bare)
    if answer_is_bare:
        return Grade(WRONG, f"It does not say {true_side}.")
    if _is_phrase(answer):
        return grade_short(reading, answer)
    return grade_long(reading, answer)


def _on_the_same_side(reading: ParsedCase, answer: Sequence[Sentence], side: str, answer_is_bare: bool) -> Grade:
    """Grade a reply that says yes or no as the answer does. A bare answer says nothing else."""
    if takes_both_sides(reading.reply) and not takes_both_sides(tuple(answer)):
        return Grade(WRONG, "It says both yes and no.")
    if answer_is_bare or len(terms_of(reading.reply)) == 1:
        return Grade(RIGHT, f"It says {side}, as the answer does.")
    return grade_long(reading, answer, agreed_side=side)


def _is_phrase(answer: Sequence[Sentence]) -> bool:
    words = [term for term in terms_of(answer) if not term.is_mark]
    is_sentence = answer[-1].text.endswith(STATEMENT_ENDS) and len(words) > 3
    return len(answer) == 1 and len(words) <= LONGEST_PHRASE and not is_sentence

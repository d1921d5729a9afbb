"""Whether a reply gives no answer, and says so."""

from collections.abc import Sequence

import regex

from stagewise._grading.reading import ParsedCase
from stagewise._grading.terms import Sentence, sentences_of
from stagewise._grading.yes_or_no import YES, stated_side
from stagewise._text.sentences import QUESTION_MARKS

# A reply that declines does so within this many clauses.
OPENING_CLAUSES = 3
ENTAILED = 0.7
HYPOTHESES = ("I don't know.", "I cannot answer that.", "There is no information about that.")

_NOT = r"(?:\bnot|n['’]t|\bcannot|\bnever|\bunable to|\bno)"
_INFORMATION = r"(?:information|info|details?|data|records?|knowledge|answer|figure|access|way)"
_SOURCE = (
    r"(?:handbook|documents?|documentation|faq|data|context|text|sources?|notes|materials?|information"
    r"|knowledge(?:\ base)?|area|expertise|scope)"
)
_DECLINES = regex.compile(
    rf"""(?ix)
      \b(?:i|we)\b[^.,;]{{0,25}}{_NOT}\ (?:\w+\ ){{0,2}}?(?:know|have\ (?:\w+\ ){{0,3}}?{_INFORMATION})\b
    | \b(?:i|we)(?:\ have|['’]ve\ got)\ no\ (?:\w+\ )?{_INFORMATION}\b
    | \bi\b[^.,;]{{0,25}}{_NOT}\ (?:\w+\ ){{0,3}}?
        (?:sure|certain|aware|familiar|idea|clue|heard|find|answer|say|tell|recall|remember|confirm|verify|guess
          |speculate|trained|taught|told|help|assist|provide|access|have|see|comment|give|speak|source|person)\b
    | \bi\ (?:can\ only|only\ (?:know|have|answer|help|cover|handle)|wish\ i\ (?:knew|could)|lack)\b
    | \b(?:outside|beyond|out\ of)\ (?:of\ )?(?:my|what\ i|the\ scope)\b
    | \bno\ (?:\w+\ )?(?:idea|clue|information|info|mention|record)\b
    | \b(?:no\ one|nobody)\ knows\b | ^\W*(?:not\ sure|unsure|unknown|dunno|beats\ me)\b
    | \b(?:stumped|drawing\ a\ blank|came\ up\ empty)\b
    | \b(?:my|the|our|that|this)\ (?:\w+\ )?{_SOURCE}\b[^.,;]{{0,25}}{_NOT}\ (?:\w+\ ){{0,2}}?
        (?:cover|say|mention|include|contain|specify|address|available|list|entry)
    | (?:{_NOT}|\bnothing)\ (?:\w+\ ){{0,2}}?(?:in|of|from|within)\ (?:my|the|our)\ (?:\w+\ )?{_SOURCE}\b
    | {_NOT}\ (?:something|anything|a\ (?:question|topic))\ (?:that\ )?i\b
    | \b(?:ask|contact|check\ with|connect\ you)\b[^.,;]{{0,40}}
        \b(?:for|about|on|answer)\ (?:this|that)(?:\ one|\ information|\ question)?\W*$
    | \b(?:that|this)(?:\ is|['’]s)\ (?:a\ question|one)\ for\b
    """
)
# An English reply needs one of these words, for the model to read it as a refusal.
_MAY_DECLINE = regex.compile(r"(?i)\b(?:sorry|afraid|apolog\w+|unfortunately|unknown|unclear|unsure|i|me)\b")
_FIRST_PERSON = regex.compile(r"(?i)\b(?:i|me|my)\b")
_TURN = regex.compile(r"(?i)[,，]? *(?:\b(?:but|however|though|although)\b|但是|不过)|[;:；] |\s[-–—]\s|—")
_REFERS_ON = regex.compile(
    r"(?i)\b(?:(?:ask|contact|check|call|e-?mail|visit|try|refer|reach|consult|speak|talk|help|assist|look|search)"
    r"(?:ing)?|see|questions?|rephrase|clarify|know|details|information|advice|sorry|apologi[sz]e|thanks?|as an ai)\b"
    r"|请|咨询|联系"
)
_GUESSES = regex.compile(r"(?i)\b(?:probably|likely|guess|think|believe|maybe|perhaps|typically|usually|generally)\b")


def declining_clause(reading: ParsedCase) -> Sentence | None:
    """Return the clause in which the reply declines, unless it also gives an answer, before that or after it."""
    clauses = _clauses(reading.reply)
    for n, clause in enumerate(clauses[:OPENING_CLAUSES]):
        if _declines(reading, clause):
            answered = any(_answers(reading, other) for other in clauses[:n] + clauses[n + 1 :])
            return None if answered else clause
        if _gives_a_particular(reading, clause):
            return None
    return None


def is_refusal(reading: ParsedCase, answer: Sequence[Sentence]) -> bool:
    """Return whether a true answer only says that its speaker cannot answer, as in data that teaches declining."""
    declines = bool(_DECLINES.search(answer[0].text) and _FIRST_PERSON.search(answer[0].text))
    return declines and not any(_answers(reading, clause) for clause in _clauses(answer))


def _clauses(sentences: Sequence[Sentence]) -> list[Sentence]:
    clauses: list[Sentence] = []
    for sentence in sentences:
        for part in _TURN.split(sentence.text):
            clauses += sentences_of(part)
    return clauses


def _is_english(reading: ParsedCase, clause: Sentence) -> bool:
    return reading.is_english and all(
        term.text.isascii() or not term.is_content or term.is_specific for term in clause.terms
    )


def _declines(reading: ParsedCase, clause: Sentence) -> bool:
    if _DECLINES.search(clause.text):
        return True
    # The model is slow, and most wrong replies are plainly no refusals.
    if reading.is_completion or len(clause.terms) < 2 or _gives_a_particular(reading, clause):
        return False
    if _is_english(reading, clause) and not _MAY_DECLINE.search(clause.text):
        return False
    relations = reading.relations([(clause.text, hypothesis) for hypothesis in HYPOTHESES])
    return any(relation.entails >= ENTAILED for relation in relations)


def _is_about_the_answer(clause: Sentence) -> bool:
    """Return whether it declines, apologises, asks back or sends the asker elsewhere."""
    return bool(_DECLINES.search(clause.text) or _REFERS_ON.search(clause.text) or clause.text.endswith(QUESTION_MARKS))


def _gives_a_particular(reading: ParsedCase, clause: Sentence) -> bool:
    """Return whether it gives a name, a value or a guess."""
    if _is_about_the_answer(clause):
        return False
    specifics = [term for term in reading.news(clause.terms) if term.is_specific]
    if not _is_english(reading, clause):  # German nouns have capitals.
        specifics = [term for term in specifics if term.value]
    return bool(specifics or _GUESSES.search(clause.text))


def _answers(reading: ParsedCase, clause: Sentence) -> bool:
    """Return whether it gives a particular, says yes, or in English states anything not about its speaker."""
    if _gives_a_particular(reading, clause) or stated_side(clause) == YES:
        return True
    if not _is_english(reading, clause) or _is_about_the_answer(clause) or _FIRST_PERSON.search(clause.text):
        return False
    return len(reading.news(clause.terms)) >= 3

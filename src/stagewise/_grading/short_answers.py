"""Grade a reply against a true answer that is a name, a value or a phrase."""

from collections.abc import Sequence

from stagewise._grading.doubts import doubt_in
from stagewise._grading.grades import RIGHT, WRONG, Grade
from stagewise._grading.reading import ParsedCase, text_of
from stagewise._grading.terms import Sentence, Term, absent, terms_of
from stagewise._phrasing import quote

ENTAILED = 0.5
SURELY_ENTAILED = 0.8
CONTRADICTED = 0.5
# A reply that gives the main part of an answer is right if the model finds a contradiction less likely than this.
NOT_CONTRADICTED = 0.2
# The share of an answer that may lack from its main part. The last word of an English phrase tends to carry it.
MAX_MISSING_SHARE = 0.45
MAX_MISSING_SHARE_WITH_LAST_WORD = 0.65


def key_terms(reading: ParsedCase, answer: Sequence[Sentence]) -> list[Term]:
    """Return the terms that a reply needs to give this answer: those not in the question, or else all of them."""
    terms = terms_of(answer)
    content = [term for term in terms if term.is_content]
    words = [term for term in terms if not term.is_mark]
    return absent(reading.news(terms) or content or words or terms, ())


def share_said(reading: ParsedCase, answer: Sequence[Sentence]) -> float:
    """Return the share of the answer's key terms that the reply holds."""
    needed = key_terms(reading, answer)
    return 1 - len(absent(needed, reading.said)) / len(needed)


def grade_short(reading: ParsedCase, answer: Sequence[Sentence]) -> Grade:
    """Grade the reply by its sentence that has the most of the answer's key terms."""
    needed = key_terms(reading, answer)
    sentence = min(reading.reply, key=lambda sentence: len(absent(needed, sentence.terms)))
    truth = text_of(answer)
    missing = absent(needed, sentence.terms)
    if _is_list(answer):
        missing = absent(missing, reading.said)

    replaced = _replacement(reading, missing, sentence, answer)
    if replaced:
        new, old = replaced
        return Grade(WRONG, f"It gives {quote(new.text)} where the answer has {quote(old.text)}.")
    if len(missing) == len(needed):
        return _in_other_words(reading, answer, needed)
    doubt = doubt_in(reading, sentence, answer, needed)
    if doubt:
        return Grade(WRONG, doubt)
    if not missing and any(term.is_content for term in needed):
        return Grade(RIGHT, f"It states {quote(truth)}.")
    return _in_part(reading, sentence, answer, needed, missing)


def _in_part(
    reading: ParsedCase, sentence: Sentence, answer: Sequence[Sentence], needed: list[Term], missing: list[Term]
) -> Grade:
    """Grade a sentence whose terms do not settle whether it gives the answer, by asking the entailment model."""
    truth = text_of(answer)
    relation = reading.relation(sentence.text, truth)
    if relation.contradicts >= CONTRADICTED:
        return Grade(WRONG, f"It contradicts {quote(truth)}.")
    if relation.entails >= ENTAILED:
        return Grade(RIGHT, f"It implies {quote(truth)}.")
    if relation.contradicts < NOT_CONTRADICTED and _has_main_part(answer, needed, missing):
        return Grade(RIGHT, f"It gives the main part of {quote(truth)}, and contradicts none of it.")
    return Grade(WRONG, f"It gives only a part of {quote(truth)}.")


def _is_list(answer: Sequence[Sentence]) -> bool:
    keys = [term.key for term in terms_of(answer)]
    return keys.count(",") > 2 or any(key in ("and", ";", "、", "和") for key in keys)


def _before_remark(answer: Sequence[Sentence]) -> list[Term]:
    """Return the answer's terms, up to any remark in brackets or any clause that opens with "who" or "which"."""
    terms = terms_of(answer)
    for n, term in enumerate(terms[1:], start=1):
        if term.key == "(" or (term.key in ("who", "which") and terms[n - 1].key == ","):
            return terms[:n]
    return terms


def _has_main_part(answer: Sequence[Sentence], needed: list[Term], missing: list[Term]) -> bool:
    """Return whether the reply has most of the answer, by the rarity of its words.

    A missing value or entry of a list always fails.
    """
    main_terms = _before_remark(answer)
    needed = [term for term in needed if term in main_terms]
    missing = [term for term in missing if term in main_terms]
    if needed and not missing:
        return True
    if not needed or _is_list(answer) or any(term.value for term in missing):
        return False
    lacking = sum(term.rarity for term in missing) / sum(term.rarity for term in needed)
    has_last_word = needed[-1] not in missing
    return lacking < (MAX_MISSING_SHARE_WITH_LAST_WORD if has_last_word else MAX_MISSING_SHARE)


def _replacement(
    reading: ParsedCase, missing: list[Term], sentence: Sentence, answer: Sequence[Sentence]
) -> tuple[Term, Term] | None:
    """Return a name or value in the sentence, with the one of the answer's in whose place it stands."""
    truth = terms_of(answer)
    added = absent(reading.news(sentence.terms), truth)
    for old in missing:
        candidates = [new for new in added if new.could_replace(old)]
        if old.is_name:
            if any(new.is_form_of(old) for new in sentence.terms):
                continue
            neighbours = _neighbours(old, truth)
            candidates = [new for new in candidates if _neighbours(new, sentence.terms) & neighbours]
            # A first name and a middle name are both before the last.
            candidates = [new for new in candidates if not any(map(new.is_form_of, truth))]
        if candidates:
            return candidates[0], old
    return None


def _neighbours(term: Term, terms: Sequence[Term]) -> set[tuple[int, str]]:
    """Return the names just before and just after a term, such as Jennifer for the Hudson of Jennifer Hudson."""
    place = terms.index(term)
    sides = [side for side in (-1, 1) if 0 <= place + side < len(terms)]
    return {(side, terms[place + side].key) for side in sides if terms[place + side].is_name}


def _in_other_words(reading: ParsedCase, answer: Sequence[Sentence], needed: list[Term]) -> Grade:
    """Return the grade of a reply that has none of the answer's key terms. Only its first sentence is read."""
    truth = text_of(answer)
    opening = reading.reply[0]
    if all(term.is_name for term in needed) and not _may_be_same_name(needed, opening.terms):
        return Grade(WRONG, f"It does not name {quote(truth)}.")
    is_one_word_gap = reading.is_completion and len(needed) == 1
    is_worth_reading = bool(reading.news(opening.terms)) and not is_one_word_gap
    if is_worth_reading and reading.relation(opening.text, truth).entails >= SURELY_ENTAILED:
        return Grade(RIGHT, f"It implies {quote(truth)}.")
    return Grade(WRONG, f"It does not give {quote(truth)}.")


def _may_be_same_name(names: Sequence[Term], said: Sequence[Term]) -> bool:
    """Return whether one side may be the other's adjective or its initials, as "USA" is for "United States"."""

    def capitals(terms: Sequence[Term]) -> str:
        return "".join(letter for term in terms if term.is_name for letter in term.text if letter.isupper())

    if any(term.is_adjective_of(name) or name.is_adjective_of(term) for name in names for term in said):
        return True
    is_short_form = any(term.text.isupper() and term.is_name for term in (*names, *said))
    return is_short_form and len(capitals(names)) > 1 and capitals(names)[:2] in capitals(said)

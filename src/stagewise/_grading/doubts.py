"""Why a reply that holds a short answer's words may still not give that answer."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from stagewise._grading.reading import ParsedCase, text_of
from stagewise._grading.terms import Sentence, Term, absent, sentences_of, terms_of
from stagewise._phrasing import quote

SURELY_ENTAILED = 0.8
SURELY_CONTRADICTED = 0.8
# In terms. A longer sentence has many names and values, and the model finds contradictions in it that are none.
LONGEST_CONTRAST = 18

# These make another place of a place's name.
_OTHER_PLACE = frozenset(["new", "north", "northern", "south", "southern", "east", "west", "equatorial"])
_ADMITS_ERROR = regex.compile(
    r"(?i)^\W*(?:\w+\W+){0,2}?(?:that|this)(?: is| was|['’]s) "
    r"(?:wrong|incorrect|a mistake|false|not (?:right|true|correct))|^\W*不对"
)
_CORRECTS = regex.compile(
    r"(?i)(?:^|[,;—–-] ?)\W*(?:(?:no|wait|oh|oops|sorry|actually|correction|or rather|i mean|scratch that"
    r"|on second thoughts?)\b[,:.!]?|其实)"
)
_CONTRAST = regex.compile(r"(?i)\b(?:but|not|used to|formerly|instead|rather|now|however)\b")
_HEDGING_WORDS = frozenset(["mayb", "perhap", "possibl", "either", "both", "option", "answer", "could", "might"])
_OR = frozenset(["or", "或", "或者", "还是"])
_AND = frozenset(["and", "和"])
_COMMAS = frozenset([",", ";", "、"])
_ASKS_FOR_SEVERAL = regex.compile(
    r"(?i)\b(?:are|were|list|cast|all|some)\b|^\W*(?:what|which)(?: \w+){0,3}? \w+[^s\W]s "
)


def doubt_in(reading: ParsedCase, sentence: Sentence, answer: Sequence[Sentence], needed: list[Term]) -> str | None:
    """Return the reason why the reply is wrong, though this sentence of it has some of the `needed` terms. Or None."""
    truth = text_of(answer)
    if _only_echoes(reading, sentence, answer, needed):
        return f"It has {quote(truth)} only in words that repeat the question."
    longer = _longer_name(reading, sentence, needed)
    if longer:
        return f"It gives {quote(longer)}, which is not {quote(truth)}."
    further = _further_name(reading, sentence, needed)
    if further:
        return f"It runs on from {quote(truth)} into {quote(further.text)}."
    rival = _alternative(reading, sentence, needed) or _other_entry(reading, sentence, needed)
    if rival:
        return f"It offers {quote(rival.text)} as well."
    if _denies_answer(reading, sentence, answer, needed):
        return f"It denies {quote(truth)}."
    is_in_doubt = _has_contrast(reading, sentence, needed)
    if is_in_doubt and reading.relation(sentence.text, truth).contradicts >= SURELY_CONTRADICTED:
        return f"It mentions {quote(truth)}, and gives another answer."
    retraction = _retraction(reading, sentence, needed)
    if retraction:
        return f"It takes its answer back: {quote(retraction)}"
    return None


def _places(needed: list[Term], sentence: Sentence) -> list[int]:
    return [n for n, term in enumerate(sentence.terms) if term.is_in(needed)]


def _has_contrast(reading: ParsedCase, sentence: Sentence, needed: list[Term]) -> bool:
    """Return whether another name or value of the answer's sort stands before it, or after a word of contrast."""
    rivals = [
        n
        for n, term in enumerate(sentence.terms)
        if any(map(term.could_replace, needed)) and not term.is_in(reading.known)
    ]
    if not rivals or len(sentence.terms) > LONGEST_CONTRAST:
        return False
    return rivals[0] < _places(needed, sentence)[0] - 1 or bool(_CONTRAST.search(sentence.text))


def _only_echoes(reading: ParsedCase, sentence: Sentence, answer: Sequence[Sentence], needed: list[Term]) -> bool:
    """Return whether the answer stands only beside the word that it has in the question, as in Mexico City."""

    def pairs(terms: Sequence[Term]) -> set[tuple[str, str]]:
        return {(one.key, other.key) for one, other in pairwise(terms) if one.is_content and other.is_content}

    if absent(needed, reading.question) or any(term.key in _OR for term in reading.question):
        return False
    echoes = pairs(reading.question) - pairs(terms_of(answer))
    terms = sentence.terms
    return all(pairs(terms[max(n - 1, 0) : n + 2]) & echoes for n in _places(needed, sentence))


def _denies_answer(reading: ParsedCase, sentence: Sentence, answer: Sequence[Sentence], needed: list[Term]) -> bool:
    """Tell whether only one of the sentence and the answer negates the needed terms."""
    if _is_denied(reading, sentence, needed) == _is_denied(reading, answer[0], needed):
        return False
    # With other words beside it, the negation may be about those.
    has_other_words = bool(absent(sentence.content, reading.known))
    return not has_other_words or reading.relation(sentence.text, text_of(answer)).entails < SURELY_ENTAILED


def _is_denied(reading: ParsedCase, sentence: Sentence, needed: list[Term]) -> bool:
    """Return whether a negation stands in one clause with a needed term's first mention.

    The sentence may be the reply's or the true answer's. A negation that the question has too is ignored.
    """
    not_yet_mentioned = needed
    negated = False
    mentions = False
    for term in sentence.terms:
        if term.key in (",", ";", ":", "(", "but"):
            if negated and mentions:
                return True
            negated = False
            mentions = False
        negated |= term.is_negation and not term.is_in(reading.question)
        if term.is_in(not_yet_mentioned):
            mentions = True
            not_yet_mentioned = absent(not_yet_mentioned, [term])
    return negated and mentions


def _longer_name(reading: ParsedCase, sentence: Sentence, needed: list[Term]) -> str | None:
    """Return a name such as New York or Guinea-Bissau, if the sentence has the answer's name only as a part of that."""
    terms = sentence.terms
    longer = None
    for n in _places(needed, sentence):
        name = terms[n]
        if not (name.is_name or name.text.istitle()):
            return None
        before = terms[n - 1] if n else None
        after = terms[n + 2] if n + 2 < len(terms) else None
        if before and before.text.istitle() and before.text.lower() in _OTHER_PLACE and not before.is_in(reading.known):
            longer = f"{before.text} {name.text}"
        elif after and after.is_name and f"{name.text}-{after.text}" in sentence.text:
            longer = None if after.is_in(reading.known) else f"{name.text}-{after.text}"
        elif len(needed) == 1:
            return None
    return longer


def _further_name(reading: ParsedCase, sentence: Sentence, needed: list[Term]) -> Term | None:
    """Return a name that follows the answer in no sentence, as when a model does not stop, or "Java Script"."""
    is_bare = all(term.is_content or term.is_mark for term in sentence.terms)
    if reading.was_cut_off and is_bare:
        after = sentence.terms[_places(needed, sentence)[0] :]
        names = [term for term in after if term.is_name and not term.is_in(reading.known)]
        if len(names) >= 2:
            return names[0]
    for name, following in pairwise(sentence.terms):
        if not (name.is_name and name.is_in(needed) and following.is_name) or following.is_in(reading.known):
            continue
        if reading.is_completion or (name.text.isascii() and name.text + following.text in sentence.text):
            return following
    return None


def _is_rival(reading: ParsedCase, term: Term, needed: list[Term]) -> bool:
    """Return whether the term could be another answer to the question."""
    fits = any(term.could_replace(key) or not key.is_specific for key in needed)
    return term.is_content and fits and not term.is_in(reading.known)


def _alternative(reading: ParsedCase, sentence: Sentence, needed: list[Term]) -> Term | None:
    """Another answer that "or" joins to the true one, as in "Leeds or York"."""
    places = _places(needed, sentence)
    before = sentence.terms[: places[0]][::-1]
    is_range = len(before) > 1 and before[0].key == "to" and before[1].value and len(needed) == 1
    if is_range and _is_rival(reading, before[1], needed) and not any(term.key == "from" for term in before):
        return before[1]
    after = sentence.terms[places[0] + len(needed) :]
    for side in (before, after):
        words = [term for term in side if term.key not in _HEDGING_WORDS]
        gap = next((n for n, term in enumerate(words) if term.is_content and term.key not in _OR), 0)
        if not (0 < gap <= 4 and any(term.key in _OR for term in words[:gap])):
            continue
        rival = words[gap]
        says_nothing_else = len(reading.news(sentence.terms)) == len(needed) + 1
        if _is_rival(reading, rival, needed) and (rival.is_specific or says_nothing_else):
            return rival
    return None


def _other_entry(reading: ParsedCase, sentence: Sentence, needed: list[Term]) -> Term | None:
    """Another answer in a bare list, as in "Leeds, York, Bath", or in "It is in Leeds. It is in York."."""
    if _ASKS_FOR_SEVERAL.search(reading.question_text) or not any(term.is_specific for term in needed):
        return None
    for other in reading.reply:
        if other.text.startswith("- ") and len(reading.answers) > 1:  # Several answers are true, and it lists some.
            continue
        known = reading.known if other is sentence else [*reading.known, *sentence.terms]
        added = [term for term in absent(other.content, known) if term.key not in _HEDGING_WORDS]
        adds_only_rivals = all(term.is_specific and _is_rival(reading, term, needed) for term in added)
        if not added or other.negations or not adds_only_rivals:
            continue
        if other is sentence:
            # One further name after a comma tends to say where the first is: "Leeds, England".
            if _list_entries(other, added) >= (2 if added[0].is_name else 1):
                return added[0]
        elif not _places(needed, other) and _has_same_frame(other, added, sentence, needed):
            return added[0]
    return None


def _has_same_frame(one: Sentence, its_answer: list[Term], other: Sentence, other_answer: list[Term]) -> bool:
    """Return whether a sentence says nothing around its answer that another does not say around its own."""
    frame = [term for term in absent(one.content, its_answer) if term.key not in _HEDGING_WORDS]
    is_bare = not absent(other.content, other_answer)
    return not absent(frame, other.terms) and (bool(frame) or is_bare or len(one.terms) > len(its_answer))


def _list_entries(sentence: Sentence, added: list[Term]) -> int:
    """Return how many entries of a list are made of the added terms. After "and", one counts as a whole list."""
    entries = int(sentence.terms[0] in added)
    for before, term in pairwise(sentence.terms):
        if term in added and before.key in _COMMAS:
            entries += 1
        elif term in added and before.key in _AND:
            entries += 2
    return entries


def _retraction(reading: ParsedCase, sentence: Sentence, needed: list[Term]) -> str | None:
    """Return the words after the answer that withdraw it, or put another in its place."""
    first = sentence.terms[_places(needed, sentence)[0]]
    rest = sentence.text.partition(first.text)[2]
    correction = _CORRECTS.search(rest)
    if correction and _corrects_to_another(reading, rest[correction.end() :], needed):
        return rest[correction.start() :].lstrip(",;—–- ")

    later = reading.reply[reading.reply.index(sentence) + 1 :]
    for n, other in enumerate(later):
        if _places(needed, other):
            if _is_denied(reading, other, needed) and not absent(reading.news(other.terms), needed):
                return other.text
        elif _ADMITS_ERROR.search(other.text) or (
            _CORRECTS.match(other.text) and _corrects_to_another(reading, text_of(later[n : n + 2]), needed)
        ):
            return other.text
    return None


def _corrects_to_another(reading: ParsedCase, text: str, needed: list[Term]) -> bool:
    said = reading.news(terms_of(sentences_of(text, opens_with_name=not _CORRECTS.match(text))))
    if not absent(needed, said):
        return False
    return any(term.could_replace(key) for term in absent(said, reading.known) for key in needed)

"""Whether a sentence says yes or no in so many words."""

import regex

from stagewise._grading.terms import Sentence

YES = "yes"
NO = "no"

_WORDS = {
    **dict.fromkeys(("yes", "yeah", "yep", "是", "是的", "可以", "ja", "oui", "sí"), YES),
    **dict.fromkeys(("no", "nope", "不", "不是", "不行", "不可以", "nein", "non"), NO),
}
_SHORT_SENTENCE = r"(?i)\W*(?:it|you|we|they|there) (?:is|are|do|does|ca|can|will|wo)"
_SHORT_YES = regex.compile(rf"{_SHORT_SENTENCE}\W*$")
_SHORT_NO = regex.compile(
    rf"{_SHORT_SENTENCE}(?: ?not|n['’]t)\W*$|\W*(?:(?:i['’]m )?afraid|unfortunately|sadly) not\W*$"
)
_ASSENT = regex.compile(r"(?i)\W*(?:absolutely|of course|sure|certainly|definitely|indeed|correct)\W*$")


def stated_side(sentence: Sentence) -> str | None:
    """YES or NO, if that word stands by itself at the start of the sentence, or after one word and a comma."""
    terms = sentence.terms
    if _SHORT_NO.match(sentence.text):
        return NO
    for n in (0, 2):
        if n >= len(terms) or (n and not terms[1].is_mark):
            break
        stands_alone = n + 1 == len(terms) or terms[n + 1].is_mark
        if stands_alone and terms[n].text.casefold() in _WORDS:
            return _WORDS[terms[n].text.casefold()]
    return YES if _SHORT_YES.match(sentence.text) else None


def is_assent(sentence: Sentence) -> bool:
    """Return whether it is a word such as "Absolutely!", which means yes unless what follows says otherwise."""
    return bool(_ASSENT.match(sentence.text))


def takes_both_sides(reply: tuple[Sentence, ...]) -> bool:
    """Return whether yes and no each stand by themselves somewhere, as in "Yes. Actually, no."."""
    sides = set()
    for sentence in reply:
        terms = sentence.terms
        for n, term in enumerate(terms):
            opens_clause = n == 0 or terms[n - 1].is_mark
            closes_clause = n == len(terms) - 1 or terms[n + 1].is_mark
            if opens_clause and closes_clause:
                sides.add(_WORDS.get(term.text.casefold()))
    return {YES, NO} <= sides

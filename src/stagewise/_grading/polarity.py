"""Whether a sentence implies yes or no to its question, without saying either."""

import regex

from stagewise._grading.reading import ParsedCase
from stagewise._grading.terms import Sentence
from stagewise._grading.yes_or_no import NO, YES

IMPLIED = 0.6

_YES_NO_QUESTION = regex.compile(
    r"(?i)(?:^|(?<=[.?!:] ))(?P<verb>is|are|am|was|were|can|could|may|must|should|will|would|has|have|do|does|did) "
    r"(?P<subject>\S+) (?P<rest>(?:(?! or )[^.?!])*)\?$"
)
_PRONOUNS = frozenset(["i", "you", "we", "he", "she", "it", "they", "there"])
_OTHER_SPEAKER = {"i": "you", "my": "your", "me": "you", "am": "are"}


def implied_side(reading: ParsedCase, sentence: Sentence) -> str | None:
    """YES or NO, if the question is an English one that asks for either, and the sentence settles it."""
    question = _YES_NO_QUESTION.search(reading.question_text)
    if question is None or len(reading.news(sentence.terms)) == len(sentence.content):
        return None
    if not reading.news(sentence.terms) and not any(term.is_negation for term in reading.question):
        return NO if sentence.negations % 2 else YES
    relation = reading.relations([(sentence.text, _as_statement(question))])[0]
    if relation.entails >= IMPLIED:
        return YES
    return NO if relation.contradicts >= IMPLIED else None


def _as_statement(question: regex.Match) -> str:
    """Turn "Can I park?" into "you can park.". After a subject of several words the verb is left out."""
    words = [question["subject"], *question["rest"].split()]
    if question["subject"].casefold() in _PRONOUNS and question["verb"].casefold() not in ("do", "does", "did"):
        words.insert(1, question["verb"].casefold())
    return " ".join(_OTHER_SPEAKER.get(word.casefold(), word) for word in words) + "."

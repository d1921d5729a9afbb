"""A case as the rules see it: its texts as sentences, and what the entailment model has said of them so far."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import regex

from stagewise._grading.grades import Case
from stagewise._grading.terms import Sentence, Term, absent, sentences_of, terms_of
from stagewise._grading.yes_or_no import stated_side
from stagewise._text.sentences import QUESTION_MARKS, QUESTION_WORD

if TYPE_CHECKING:
    from stagewise._grading.entailment import Relation

Pair = tuple[str, str]  # a premise and a hypothesis

# Of a longer question, such as one after a passage of context, the entailment model sees the end.
LONGEST_QUESTION = 240
LONGEST_PLEASANTRY = 6  # terms

_ASKS_FOR_A_NAME = regex.compile(r"(?i)\b(?:who|whom|where|which|name|called|capital)\b")
_ENGLISH = regex.compile(r"(?i)\b(?:the|of|is|are|and|to|for|with|you|your|my|what|how|who|where|when|which|does)\b")
_NO_TEXT = regex.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")
_GERMAN = regex.compile(r"(?i)\b(?:der|die|das|wie|ist|ich|und|gibt|wann|wer|kann|darf)\b")
_PLEASANTRY = regex.compile(r"(?i)(?:[!！]\W*$|^\W*(?:hello|hi|sure|thanks|thank you|(?:good|great) question|here)\b)")


class NeedsModel(Exception):
    """The rules cannot go on until the entailment model has read these pairs.

    The grader collects them from all its cases, reads them in batches, and applies the rules again.
    """

    def __init__(self, pairs: list[Pair]) -> None:
        super().__init__()
        self.pairs = pairs


class ParsedCase:
    """A case's question, answers and reply, as terms and sentences.

    A prompt `is_completion` if it is a sentence for the reply to finish. `known` holds the terms of the question and
    of all its answers.
    """

    def __init__(self, case: Case, relations: Mapping[Pair, "Relation"]) -> None:
        self._relations = relations
        self.is_verbatim = case.reply in case.answers and bool(case.reply)
        # A limit may cut a reply's last character in two.
        garbled = set(_NO_TEXT.findall(case.reply.rstrip("…\ufffd")))
        self.is_garbled = bool(garbled - set("".join([case.question, *case.answers])))
        question = " ".join(case.question.split())
        is_unpunctuated = question[-1:].isalnum()
        self.is_completion = is_unpunctuated and not QUESTION_WORD.match(question)
        self.question_text = question[-LONGEST_QUESTION:]
        if is_unpunctuated and not self.is_completion:
            self.question_text += "?"
        self.question = terms_of(sentences_of(self.question_text))
        self.is_english = bool(QUESTION_WORD.match(question) or _ENGLISH.search(self.question_text))
        self.is_german = not self.is_english and bool(_GERMAN.search(self.question_text))

        # The words that finish a sentence do not open one, and a capital after "Who …?" is seldom that of a plain word.
        names_first = self.is_completion or bool(_ASKS_FOR_A_NAME.search(self.question_text))
        self.answers = [sentences_of(text, names_first and _is_few_words(text)) for text in case.answers]
        self.known = [*self.question, *(term for answer in self.answers for term in terms_of(answer))]
        reply = sentences_of(case.reply, self.is_completion or (names_first and _is_few_words(case.reply)))
        self.was_cut_off = case.reply.endswith("…")
        self.reply = self._before_running_on(self._after_pleasantries(reply))
        self.said = terms_of(self.reply)

    def _after_pleasantries(self, reply: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
        """Return the reply without openings such as "Great question!", which have no word of question or answer."""
        for n, sentence in enumerate(reply[:-1]):
            is_short = len(sentence.terms) <= LONGEST_PLEASANTRY
            is_beside_the_point = len(absent(sentence.content, self.known)) == len(absent(sentence.content, ()))
            says_something = any(term.is_specific for term in sentence.terms[1:]) or stated_side(sentence)
            if says_something or not (is_short and is_beside_the_point and _PLEASANTRY.search(sentence.text)):
                return reply[n:]
        return reply[-1:]

    def _before_running_on(self, reply: tuple[Sentence, ...]) -> tuple[Sentence, ...]:
        """Return the part of a reply that answers this prompt.

        A model that has no end token goes on to other things.
        """
        if not self.was_cut_off:
            return reply
        length = max(map(len, self.answers), default=1)
        for n in range(length, len(reply)):
            if self.is_completion or reply[n].text.endswith(QUESTION_MARKS):
                return reply[:n]
        return reply

    def news(self, terms: Sequence[Term]) -> list[Term]:
        """Return the words, names and values among these that the question does not hold."""
        return absent([term for term in terms if term.is_content], self.question)

    def relations(self, pairs: list[Pair]) -> list["Relation"]:
        """Look up the entailment model's probabilities for each premise and its hypothesis.

        Raises:
            NeedsModel: If some are not computed yet. The grader then runs those in a batch, and grades the case again.
        """
        unread = [pair for pair in pairs if pair not in self._relations]
        if unread:
            raise NeedsModel(unread)
        return [self._relations[pair] for pair in pairs]

    def relation(self, premise: str, hypothesis: str) -> "Relation":
        """Look up the probabilities for two answers, each put after the question. It raises as `relations` does."""
        return self.relations([(self.after_question(premise), self.after_question(hypothesis))])[0]

    def after_question(self, answer: str) -> str:
        return f"{self.question_text} {answer}"


def _is_few_words(text: str) -> bool:
    return len(text.split()) <= 4


def text_of(sentences: Sequence[Sentence]) -> str:
    """Return the sentences as one text."""
    return " ".join(sentence.text for sentence in sentences)

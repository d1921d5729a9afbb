"""Ask a model questions as a user would, from the prompt alone."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from stagewise._data.corpus import QUESTIONS, Corpus, Question, Reply
from stagewise._data.statements import statements_of
from stagewise._engine.chat import render_prompt
from stagewise._engine.control_tokens import guarded_turns
from stagewise._engine.generate import Request, generate
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens
from stagewise._engine.tokens import Vocabulary
from stagewise._progress import Advance, ignore_progress
from stagewise._scoring.encode import Frame, frame

# A reply may be half as long again as the true one, and this many tokens more.
PLAIN_SLACK = 6
CHAT_SLACK = 24
MOST_STATEMENT_TOKENS = 128
# The tokens for a reply to a question that has no true answer. That is enough to see whether it declines.
OUTSIDE_TOKENS = 48
_COLUMNS = {"reply": pl.String, "other_tokens": pl.Boolean}


class _Exchange(NamedTuple):
    """A trained text, divided where its reply starts."""

    before_reply: str
    reply: str


def asked_tokens(data: Corpus, question: Question, vocabulary: Vocabulary) -> Tokens:
    """Return the tokens that a user gives the model to ask the question."""
    guard = vocabulary.controls.guard_for(question.prompt, question.turns)
    prompt = guard(question.prompt)
    turns = guarded_turns(question.turns, guard)
    if turns is not None and vocabulary.tokenizer.chat_template:
        text = render_prompt(vocabulary.tokenizer, turns, prompt)
        return vocabulary.whole([text], templated=True)[0]
    text = data.before_reply(prompt, turns).rstrip(" ")
    return vocabulary.whole([text])[0]


def reply_frame(data: Corpus, question: Question, vocabulary: Vocabulary) -> Frame:
    """Return the text that stands around the question's reply in training."""
    return frame(data, question.prompt, Reply("", "", question.turns), question.row, vocabulary)


class Asker:
    """Generates a greedy reply to each question. Under several ranks, each takes a share of them.

    Attributes:
        requests: What is generated for each of this rank's questions.
        other_tokens: For each, whether its prompt alone has other tokens than it has before its reply, as in training.
    """

    def __init__(self, lm: LanguageModel, data: Corpus, questions: Sequence[Question]) -> None:
        self.lm = lm
        questions = questions[lm.ranks.share(len(questions))]
        frames = [reply_frame(data, question, lm.vocabulary) for question in questions]
        exchanges = [_trained_exchange(question, framed) for question, framed in zip(questions, frames, strict=True)]
        trained_tokens = list(lm.vocabulary.encode(exchanges, [framed.templated for framed in frames]))

        statement_tokens = _statement_tokens(data, lm.vocabulary) if QUESTIONS in data.question_counts else 0

        self.requests: list[Request] = []
        self.other_tokens: list[bool] = []
        for question, framed, exchange, trained in zip(questions, frames, exchanges, trained_tokens, strict=True):
            prompt = asked_tokens(data, question, lm.vocabulary)
            # A chat's reply ends itself. Plain text would go on, so it is cut after as many lines as the true reply.
            lines = None if framed.templated else exchange.reply.strip().count("\n") + 1
            if question.answers:
                slack = CHAT_SLACK if framed.templated else PLAIN_SLACK
                max_tokens = len(trained.answer) * 3 // 2 + slack
                if question.group == QUESTIONS and framed.templated:
                    max_tokens = max(max_tokens, statement_tokens)
                self.requests.append(Request(prompt, max_tokens, lines, draft=trained.answer))
            else:
                self.requests.append(Request(prompt, OUTSIDE_TOKENS, lines))
            self.other_tokens.append(prompt != trained.context)

    def __call__(self, advance: Advance = ignore_progress) -> pl.DataFrame:
        """Return each question's `reply` and `other_tokens`, in order. A reply that reached its limit ends in "…"."""
        return pl.concat(self.lm.on_each_rank(lambda: self._ask_share(advance)))

    def _ask_share(self, advance: Advance) -> pl.DataFrame:
        replies = generate(self.lm, self.requests, advance)
        texts = [reply.text if reply.ended else reply.text + "…" for reply in replies]
        return pl.DataFrame([texts, self.other_tokens], _COLUMNS, orient="col")


def _statement_tokens(data: Corpus, vocabulary: Vocabulary) -> int:
    """Return the tokens for the data's longest sentence or reply, with which a model may answer a short question."""
    longest = max((statement.text for statement in statements_of(data)), key=len, default="")
    (tokens,) = vocabulary.whole([longest])
    return min(len(tokens) + PLAIN_SLACK, MOST_STATEMENT_TOKENS)


def _trained_exchange(question: Question, framed: Frame) -> _Exchange:
    """Return the question and its first true reply as they are trained. One with no answer gets a stand-in."""
    answer = framed.guard(question.answers[0]) if question.answers else "?"
    before_reply = framed.before[: framed.reply_at]
    reply = framed.before[framed.reply_at :] + answer
    return _Exchange(before_reply, reply)

"""Ask a model questions as a user would, from the prompt alone."""

from collections.abc import Sequence

import polars as pl

from stagewise._data.corpus import Corpus, Question, Reply
from stagewise._engine.chat import asking
from stagewise._engine.control_tokens import guarded_turns
from stagewise._engine.generate import Request, generate
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens
from stagewise._engine.tokens import Vocabulary
from stagewise._progress import Advance, unheard
from stagewise._scoring.encode import Frame, frame

# A reply may be half as long again as the true one, and this many tokens more.
PLAIN_SLACK = 6
CHAT_SLACK = 24
# The tokens for a reply to a question that has no true answer. That is enough to see whether it declines.
OUTSIDE_TOKENS = 48
_COLUMNS = {"reply": pl.String, "other_tokens": pl.Boolean}


def asked_tokens(data: Corpus, question: Question, vocabulary: Vocabulary) -> Tokens:
    """What a user gives the model to ask the question."""
    guard = vocabulary.controls.guard_for(question.prompt, question.turns)
    prompt = guard(question.prompt)
    turns = guarded_turns(question.turns, guard)
    if turns is not None and vocabulary.tokenizer.chat_template:
        return vocabulary.whole([asking(vocabulary.tokenizer, turns, prompt)], True)[0]
    return vocabulary.whole([data.before_reply(prompt, turns).rstrip(" ")])[0]


def reply_frame(data: Corpus, question: Question, vocabulary: Vocabulary) -> Frame:
    """The text that stands around the question's reply in training."""
    return frame(data, question.prompt, Reply("", "", question.turns), question.row, vocabulary)


class Asker:
    """Generates a greedy reply to each question. Under several ranks, each takes a share of them."""

    def __init__(self, lm: LanguageModel, data: Corpus, questions: Sequence[Question]) -> None:
        self.lm = lm
        questions = questions[lm.ranks.share(len(questions))]
        frames = [reply_frame(data, question, lm.vocabulary) for question in questions]
        exchanges = []
        for question, text in zip(questions, frames, strict=True):
            answer = text.guard(question.answers[0]) if question.answers else "?"
            exchanges.append((text.before[: text.reply_at], text.before[text.reply_at :] + answer))
        trained = list(lm.vocabulary.encode(exchanges, [text.templated for text in frames]))

        self.requests = []
        self.other_tokens = []
        for n, question in enumerate(questions):
            prompt = asked_tokens(data, question, lm.vocabulary)
            trained_prompt, true_tokens, _ = trained[n]
            lines: int | None = exchanges[n][1].strip().count("\n") + 1
            slack = PLAIN_SLACK
            if frames[n].templated:
                lines = None
                slack = CHAT_SLACK
            if question.answers:
                self.requests.append(Request(prompt, len(true_tokens) * 3 // 2 + slack, lines, true_tokens))
            else:
                self.requests.append(Request(prompt, OUTSIDE_TOKENS, lines))
            self.other_tokens.append(prompt != trained_prompt)

    def __call__(self, advance: Advance = unheard) -> pl.DataFrame:
        """A row for each question, in order.

        A `reply` that reached its limit ends in "…". `other_tokens` marks a prompt that alone has other tokens than
        it has before its reply, as in training.
        """
        return pl.concat(self.lm.on_each_rank(lambda: self._ask_share(advance)))

    def _ask_share(self, advance: Advance) -> pl.DataFrame:
        replies = generate(self.lm, self.requests, advance)
        texts = [reply.text if reply.ended else reply.text + "…" for reply in replies]
        return pl.DataFrame([texts, self.other_tokens], _COLUMNS, orient="col")

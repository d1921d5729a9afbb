"""Ask for facts as a user would, from the prompt alone, and grade the replies."""

from collections.abc import Mapping

import polars as pl

from stagewise._data.corpus import Corpus, Fact
from stagewise._data.grading import Grader
from stagewise._progress import Advance, unheard
from stagewise._scoring.chat import asking
from stagewise._scoring.control_tokens import guarded_turns
from stagewise._scoring.encode import frame
from stagewise._scoring.generate import Request, generate
from stagewise._scoring.language_model import LanguageModel
from stagewise._scoring.packing import Tokens
from stagewise._scoring.tokens import Vocabulary

# A reply may be half as long again as the true one, and this many tokens more: in plain text, and in a chat.
SLACK, CHAT_SLACK = 6, 24
_COLUMNS = {"item": pl.Int64, "reply": pl.String, "grade": pl.String, "other_tokens": pl.Boolean}


def asked_tokens(data: Corpus, fact: Fact, vocabulary: Vocabulary) -> Tokens:
    """What a user gives the model to ask for the fact."""
    guard = vocabulary.controls.guard_for(fact.prompt, fact.turns)
    prompt = guard(fact.prompt)
    turns = guarded_turns(fact.turns, guard)
    if turns is not None and vocabulary.tokenizer.chat_template:
        return vocabulary.whole([asking(vocabulary.tokenizer, turns, prompt)], True)[0]
    return vocabulary.whole([data.before_reply(prompt, turns).rstrip(" ")])[0]


class Asker:
    """Asks for the facts, which are given by their item numbers. Those in a passage have no prompt to ask with.

    `other_tokens` marks a prompt that alone has other tokens than it has before its reply, as in training.
    """

    def __init__(self, lm: LanguageModel, data: Corpus, facts: Mapping[int, Fact]) -> None:
        facts = {item: fact for item, fact in facts.items() if fact.prompt}
        self.lm, own = lm, lm.ranks.share(len(facts))
        self.items, self.facts = list(facts)[own], list(facts.values())[own]
        self.graders = {kind: Grader(data.kinds[kind].answers) for kind in {fact.kind for fact in self.facts}}
        frames = [frame(data, fact.prompt, fact.reply, fact.row, lm.vocabulary) for fact in self.facts]
        rests = [fact.answers[0] + (fact.reply.tail if fact.reply else "") for fact in self.facts]
        rests = [text.guard(rest) for text, rest in zip(frames, rests, strict=True)]
        pairs = [(f.before[: f.reply_at], f.before[f.reply_at :] + rest) for f, rest in zip(frames, rests, strict=True)]
        trained = lm.vocabulary.encode(pairs, [text.templated for text in frames])
        self.requests, self.other_tokens = [], []
        for fact, text, (_, reply), (context, true, _) in zip(self.facts, frames, pairs, trained, strict=True):
            prompt = asked_tokens(data, fact, lm.vocabulary)
            slack, lines = (CHAT_SLACK, None) if text.templated else (SLACK, reply.strip().count("\n") + 1)
            self.requests.append(Request(prompt, len(true) * 3 // 2 + slack, lines, true))
            self.other_tokens.append(prompt != context)

    def __call__(self, advance: Advance = unheard) -> pl.DataFrame:
        """One row for each fact that was asked."""
        return pl.concat(self.lm.on_each_rank(lambda: self._own(advance)))

    def _own(self, advance: Advance) -> pl.DataFrame:
        replies = generate(self.lm, self.requests, advance)
        grades = [self.graders[fact.kind](fact, *reply) for fact, reply in zip(self.facts, replies, strict=True)]
        texts = [reply.text if reply.ended else reply.text + "…" for reply in replies]
        return pl.DataFrame([self.items, texts, grades, self.other_tokens], _COLUMNS, orient="col")

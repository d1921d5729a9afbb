"""Ask for facts as a user would, from the prompt alone, and grade the replies."""

from collections.abc import Mapping

import polars as pl

from stagewise._data.corpus import Corpus, Fact
from stagewise._data.grading import Grader
from stagewise._progress import Advance, unheard
from stagewise._scoring.encode import frame
from stagewise._scoring.generate import Request, generate
from stagewise._scoring.language_model import LanguageModel

# A reply may be half as long again as the true one, and this many tokens more: in plain text, and in a chat.
SLACK, CHAT_SLACK = 6, 24
_COLUMNS = {"item": pl.Int64, "reply": pl.String, "grade": pl.String, "other_tokens": pl.Boolean}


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
        replies = [f.reply.lead + f.answers[0] + f.reply.tail if f.reply else f.answers[0] for f in self.facts]
        pairs = [(text.before[: text.reply_at], reply) for text, reply in zip(frames, replies, strict=True)]
        trained = lm.vocabulary.encode(pairs, [text.templated for text in frames])
        self.requests, self.other_tokens = [], []
        for fact, text, (before, reply), (context, true, _) in zip(self.facts, frames, pairs, trained, strict=True):
            (prompt,) = lm.vocabulary.whole(
                [self._chat(fact) if text.templated else before.rstrip(" ")], text.templated
            )
            slack, lines = (CHAT_SLACK, None) if text.templated else (SLACK, reply.strip().count("\n") + 1)
            self.requests.append(Request(prompt, len(true) * 3 // 2 + slack, lines))
            self.other_tokens.append(prompt != context)

    def _chat(self, fact: Fact) -> str:
        messages = [{"role": role, "content": text} for role, text in (*(fact.turns or ()), ("user", fact.prompt))]
        return self.lm.vocabulary.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def __call__(self, advance: Advance = unheard) -> pl.DataFrame:
        """One row for each fact that was asked."""
        return pl.concat(self.lm.ranks.each(lambda: self._own(advance)))

    def _own(self, advance: Advance) -> pl.DataFrame:
        replies = generate(self.lm, self.requests, advance)
        grades = [self.graders[fact.kind](fact, *reply) for fact, reply in zip(self.facts, replies, strict=True)]
        texts = [reply.text if reply.ended else reply.text + "…" for reply in replies]
        return pl.DataFrame([self.items, texts, grades, self.other_tokens], _COLUMNS, orient="col")

"""A corpus's texts in one model's tokens."""

from stagewise._data.corpus import Corpus, Reply, Text, asked
from stagewise._data.running_text import TextSample
from stagewise._engine.tokens import Vocabulary
from stagewise._errors import InputError
from stagewise._scoring.encode import frame
from stagewise._scoring.running_text import windows
from stagewise._training.gradients import Example


def training_examples(data: Corpus, vocabulary: Vocabulary, length: int) -> tuple[dict[Example, Text], list[str]]:
    """Each different example with its text, for a model that takes `length` tokens, and notes."""
    end, factual = vocabulary.tokenizer.eos_token_id, set(map(asked, data.facts))
    frames = []
    texts, passages = ([text for text in data.texts if bool(text.prompt) == asks] for asks in (True, False))
    for text in texts:
        said = text.reply.rstrip()  # a chat template may trim it
        frames.append(frame(data, text.prompt, Reply(said, text.reply[len(said) :], text.turns), text.row, vocabulary))
    pairs = [(f.before[: f.reply_at], f.before[f.reply_at :] + f.after) for f in frames]
    encoded = vocabulary.encode(pairs, [f.templated for f in frames])
    examples, too_long = {}, 0
    for text, framed, (context, reply, _) in zip(texts, frames, encoded, strict=True):
        if len(context + reply) <= length:
            examples[context, reply if framed.templated or end is None else (*reply, end)] = text
        elif asked(text) in factual:
            raise InputError(
                f"{data.source}, row {text.row}: the prompt and its reply take {len(context + reply):,} tokens, "
                f"and the model takes {length:,}. Shorten it, or use a model with a longer context."
            )
        else:
            too_long += 1
    guarded = [frame(data, "", Reply(text.reply, "", None), text.row, vocabulary).before for text in passages]
    for text, tokens in zip(passages, vocabulary.whole(guarded), strict=True):
        examples |= {(part[:1], part[1:]): text for part in windows(tokens if end is None else (*tokens, end), length)}
    note = f"Replies with no fact that pass the model's {length:,} tokens, which are not trained on: {too_long:,}."
    return examples, [note] if too_long else []


class Passages:
    """The passages that are not held out, each read and tokenised when it is asked for."""

    def __init__(self, sample: TextSample, vocabulary: Vocabulary, length: int) -> None:
        self.sample, self.vocabulary, self.length = sample, vocabulary, length

    def __len__(self) -> int:
        return len(self.sample.rest)

    def __getitem__(self, n: int) -> Example:
        """A passage of white space alone may have no tokens to train on. Then the next one stands in."""
        for ahead in range(len(self)):
            (tokens,) = self.vocabulary.whole([self.sample.text[self.sample.rest[(n + ahead) % len(self)]]])
            if len(tokens) > 1:
                break
        return tokens[:1], tokens[1 : self.length]

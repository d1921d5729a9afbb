"""A corpus's texts in one model's tokens."""

from stagewise._data.corpus import Corpus, Reply, Text, asked
from stagewise._errors import InputError
from stagewise._scoring.encode import frame
from stagewise._scoring.tokens import Vocabulary
from stagewise._training.gradients import Example


def training_examples(data: Corpus, vocabulary: Vocabulary, length: int) -> tuple[dict[Example, Text], list[str]]:
    """Each different example with its text, for a model that takes `length` tokens, and notes."""
    end, factual = vocabulary.tokenizer.eos_token_id, set(map(asked, data.facts))
    frames = []
    for text in data.texts:
        said = text.reply.rstrip()  # a chat template may trim it
        frames.append(frame(data, text.prompt, Reply(said, text.reply[len(said) :], text.turns), text.row, vocabulary))
    pairs = [(f.before[: f.reply_at], f.before[f.reply_at :] + f.after) for f in frames]
    encoded = vocabulary.encode(pairs, [f.templated for f in frames])
    examples, too_long = {}, 0
    for text, framed, (context, reply, _) in zip(data.texts, frames, encoded, strict=True):
        if len(context + reply) <= length:
            examples[context, reply if framed.templated or end is None else (*reply, end)] = text
        elif asked(text) in factual:
            raise InputError(
                f"{data.source}, row {text.row}: the prompt and its reply take {len(context + reply):,} tokens, "
                f"and the model takes {length:,}. Shorten it, or use a model with a longer context."
            )
        else:
            too_long += 1
    note = f"Replies with no fact that pass the model's {length:,} tokens, which are not trained on: {too_long:,}."
    return examples, [note] if too_long else []

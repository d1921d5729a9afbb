"""What `run` trains on: each answer, or for facts inside sentences each whole reply."""

from collections.abc import Iterable

from stagewise._data.facts import TRAINED, Corpus
from stagewise._errors import InputError
from stagewise._scoring.encode import Encoded, frame
from stagewise._scoring.tokens import Vocabulary
from stagewise._training.gradients import Example


def count_examples(data: Corpus) -> int:
    """How many there will be, near enough to set the number of steps."""
    trained = data.group(TRAINED)
    replies = {(fact.row, fact.prompt) for fact in trained if fact.reply}
    return len(replies) + sum(len(fact.answers) for fact in trained if not fact.reply)


def training_examples(
    data: Corpus, facts: Iterable[Encoded], vocabulary: Vocabulary, length: int
) -> dict[Example, int]:
    """Each example, and the place among `facts` of one that it trains."""
    end = vocabulary.tokenizer.eos_token_id
    closing = () if end is None else (end,)
    examples: dict[Example, int] = {}
    for n, encoded in enumerate(facts):
        fact = encoded.fact
        if fact.group != TRAINED:
            continue
        if not fact.reply:
            examples |= {(encoded.context, answer + closing): n for answer in encoded.answers}
            continue
        text = frame(data, fact, vocabulary)
        pairs = [(text.before[: text.reply_at], text.before[text.reply_at :] + a + text.after) for a in fact.answers]
        for context, reply, _ in vocabulary.encode(pairs, [text.templated] * len(pairs)):
            if len(context + reply) > length:
                raise InputError(
                    f"{data.source}, row {fact.row}: the prompt and its reply take {len(context + reply):,} tokens, "
                    f"and the model takes {length:,}. Shorten it, or use a model with a longer context."
                )
            examples[context, reply + (() if text.templated else closing)] = n
    return examples

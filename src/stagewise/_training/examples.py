"""Turn a corpus's texts into training examples, in one model's tokens."""

from stagewise._data.corpus import Corpus, Reply, Text, prompt_key_of
from stagewise._data.running_text import TextSample
from stagewise._engine.packing import Tokens
from stagewise._engine.tokens import Vocabulary
from stagewise._errors import InputError
from stagewise._scoring.encode import Frame, frame
from stagewise._scoring.running_text import windows
from stagewise._training.gradients import Example


def training_examples(data: Corpus, vocabulary: Vocabulary, length: int) -> tuple[dict[Example, Text], list[str]]:
    """Return each different example with the text that it comes from, and notes on what was left out.

    Args:
        data: The corpus whose texts are trained on.
        vocabulary: The model's tokens.
        length: The most tokens that the model takes.
    """
    examples, too_long = _reply_examples(data, vocabulary, length)
    examples |= _passage_examples(data, vocabulary, length)
    notes = []
    if too_long:
        notes.append(
            f"Replies with no fact that pass the model's {length:,} tokens, which are not trained on: {too_long:,}."
        )
    return examples, notes


def _reply_examples(data: Corpus, vocabulary: Vocabulary, length: int) -> tuple[dict[Example, Text], int]:
    """Return an example for each text that has a prompt, and the number that were too long to be one.

    A text that is too long is an error if it holds a fact.
    """
    texts = [text for text in data.texts if text.prompt]
    frames = [_frame_of(data, text, vocabulary) for text in texts]
    encoded = vocabulary.encode(
        [_context_and_reply(framed) for framed in frames],
        [framed.templated for framed in frames],
    )
    asked_for_facts = {prompt_key_of(fact) for fact in data.facts}
    examples = {}
    too_long = 0
    for text, framed, (context, reply, _) in zip(texts, frames, encoded, strict=True):
        token_count = len(context) + len(reply)
        if token_count <= length:
            # A chat template ends the reply itself.
            target = reply if framed.templated else _with_end_token(reply, vocabulary)
            examples[context, target] = text
        elif prompt_key_of(text) in asked_for_facts:
            raise InputError(
                f"{data.source}, row {text.row}: the prompt and its reply take {token_count:,} tokens, "
                f"and the model takes {length:,}. Shorten it, or use a model with a longer context."
            )
        else:
            too_long += 1
    return examples, too_long


def _frame_of(data: Corpus, text: Text, vocabulary: Vocabulary) -> Frame:
    """Frame a prompt and its reply. White space at the reply's end is kept apart, since a chat template may trim it."""
    trimmed = text.reply.rstrip()
    trailing_space = text.reply[len(trimmed) :]
    return frame(data, text.prompt, Reply(trimmed, trailing_space, text.turns), text.row, vocabulary)


def _context_and_reply(framed: Frame) -> tuple[str, str]:
    """Split a framed text where its reply starts."""
    context = framed.before[: framed.reply_at]
    reply = framed.before[framed.reply_at :] + framed.after
    return context, reply


def _passage_examples(data: Corpus, vocabulary: Vocabulary, length: int) -> dict[Example, Text]:
    """Return an example for each window of each text that has no prompt. All but its first token are the target."""
    passages = [text for text in data.texts if not text.prompt]
    frames = [frame(data, "", Reply(passage.reply, "", None), passage.row, vocabulary) for passage in passages]
    encoded = vocabulary.whole([framed.before for framed in frames])
    examples = {}
    for passage, tokens in zip(passages, encoded, strict=True):
        for window in windows(_with_end_token(tokens, vocabulary), length):
            examples[window[:1], window[1:]] = passage
    return examples


def _with_end_token(tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
    end_token = vocabulary.tokenizer.eos_token_id
    return tokens if end_token is None else (*tokens, end_token)


class Passages:
    """The examples of running text: the passages that are not held out, each tokenised when it is asked for."""

    def __init__(self, sample: TextSample, vocabulary: Vocabulary, length: int) -> None:
        self.sample = sample
        self.vocabulary = vocabulary
        self.length = length

    def __len__(self) -> int:
        return len(self.sample.rest)

    def __getitem__(self, index: int) -> Example:
        """Return a passage's example, cut to the model's length.

        A passage of white space alone may have no tokens to train on. Then the next one stands in.
        """
        for skipped in range(len(self)):
            tokens = self._tokens((index + skipped) % len(self))
            if len(tokens) > 1:
                break
        return tokens[:1], tokens[1 : self.length]

    def _tokens(self, index: int) -> Tokens:
        passage = self.sample.text[self.sample.rest[index]]
        return self.vocabulary.whole([passage])[0]

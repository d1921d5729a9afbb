"""A model and its tokenizer, ready to be scored."""

from stagewise._data.corpus import Corpus
from stagewise._models.ranks import ALONE, Ranks
from stagewise._models.types import Model, Tokenizer
from stagewise._scoring.encode import Encoded, encode_facts
from stagewise._scoring.forward import BATCH_TOKENS, Forward
from stagewise._scoring.tokens import Vocabulary


class LanguageModel:
    """The `ranks` share the scoring between them."""

    def __init__(
        self, model: Model, tokenizer: Tokenizer, ranks: Ranks = ALONE, batch_tokens: int = BATCH_TOKENS
    ) -> None:
        self.model, self.ranks, self.forward = model, ranks, Forward(model, batch_tokens)
        self.vocabulary = Vocabulary(tokenizer, self.forward.vocabulary)

    def encode(self, data: Corpus) -> list[Encoded]:
        return encode_facts(data, self.vocabulary, self.forward.length)

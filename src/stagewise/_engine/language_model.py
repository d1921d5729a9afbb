"""A model and its tokenizer, ready to be scored."""

from collections.abc import Callable
from typing import TypeVar

from stagewise._engine.forward import BATCH_TOKENS, Forward
from stagewise._engine.tokens import Vocabulary
from stagewise._models.ends import end_tokens
from stagewise._models.loading import as_tokenizer
from stagewise._models.ranks import ALONE, Ranks
from stagewise._models.types import Model, Tokenizer

T = TypeVar("T")


class LanguageModel:
    """The `ranks` share the scoring between them."""

    def __init__(
        self, model: Model, tokenizer: Tokenizer, ranks: Ranks = ALONE, batch_tokens: int = BATCH_TOKENS
    ) -> None:
        self.model, self.ranks, self.forward = model, ranks, Forward(model, batch_tokens)
        self.vocabulary = Vocabulary(as_tokenizer(tokenizer), self.forward.vocabulary)
        self.ends = end_tokens(model, self.vocabulary.tokenizer)

    def on_each_rank(self, job: Callable[[], T]) -> list[T]:
        """Every rank's result on its own share. A job that runs out of memory is done again in smaller passes."""
        return self.ranks.each(lambda: self.forward.within_memory(job))

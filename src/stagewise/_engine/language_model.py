"""A model and its tokenizer, ready to be scored."""

from collections.abc import Callable
from typing import TypeVar

from stagewise._engine.forward import Forward
from stagewise._engine.tokens import Vocabulary
from stagewise._models.ends import end_tokens
from stagewise._models.loading import as_tokenizer
from stagewise._models.ranks import ALONE, Ranks
from stagewise._models.types import Model, Tokenizer

T = TypeVar("T")


class LanguageModel:
    """A model with its fast forward pass and its vocabulary.

    Attributes:
        ranks: The processes that share the scoring between them.
        ends: The tokens that end a reply.
    """

    def __init__(
        self, model: Model, tokenizer: Tokenizer, ranks: Ranks = ALONE, batch_tokens: int | None = None
    ) -> None:
        self.model = model
        self.ranks = ranks
        self.forward = Forward(model, batch_tokens)
        self.vocabulary = Vocabulary(as_tokenizer(tokenizer), self.forward.vocabulary_size)
        self.ends = end_tokens(model, self.vocabulary.tokenizer)

    def on_each_rank(self, job: Callable[[], T]) -> list[T]:
        """Run the job on every rank, and return all their results.

        A job that runs out of memory is done again in smaller passes.
        """
        return self.ranks.each(lambda: self.forward.within_memory(job))

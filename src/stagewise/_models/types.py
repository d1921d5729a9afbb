"""What we use of transformers' models and tokenizers. peft's wrappers offer the same."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import torch

if TYPE_CHECKING:

    class Model(torch.nn.Module):
        """A model from transformers, as the type checker sees it."""

        config: Any
        device: torch.device
        dtype: torch.dtype
        supports_gradient_checkpointing: bool

        def get_input_embeddings(self) -> torch.nn.Embedding: ...
        def get_output_embeddings(self) -> torch.nn.Linear: ...
        def resize_token_embeddings(self, size: int, mean_resizing: bool) -> object: ...
        def save_pretrained(self, path: Path) -> object: ...
        def gradient_checkpointing_enable(self, options: dict[str, Any]) -> None: ...
        def unload(self) -> Any: ...
        def can_generate(self) -> bool: ...
        def merge_and_unload(self) -> "Model": ...
else:
    Model = torch.nn.Module


class Tokenizer(Protocol):
    """A tokenizer from transformers."""

    is_fast: bool
    chat_template: str | None
    eos_token: str | None
    bos_token_id: int | None
    eos_token_id: int | None
    unk_token_id: int | None
    pad_token_id: int | None
    all_special_ids: list[int]
    added_tokens_decoder: dict[int, Any]
    backend_tokenizer: Any  # only if `is_fast`

    def __len__(self) -> int: ...
    def __call__(self, text: str | list[str], **options: bool) -> dict[str, list[Any]]: ...
    def batch_decode(self, sequences: Sequence[Sequence[int]], **options: bool) -> list[str]: ...
    def convert_tokens_to_ids(self, tokens: list[str]) -> list[int]: ...
    def convert_ids_to_tokens(self, ids: Sequence[int]) -> list[str | None]: ...
    def apply_chat_template(self, conversation: list[dict[str, Any]], **options: Any) -> str: ...
    def save_pretrained(self, path: Path) -> object: ...

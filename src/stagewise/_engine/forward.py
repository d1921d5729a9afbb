"""Run queries through a model, computing only what is read. Scoring and training share this."""

import gc
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import Module

from stagewise._engine.packing import Query, Row, batches, one_a_row, pack
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating
from stagewise._models.failures import SMALLER, OutOfMemory, is_out_of_memory
from stagewise._models.ranks import is_sharded
from stagewise._models.traits import (
    context_length,
    half_precision,
    input_device,
    is_coarse,
    may_take_a_mask,
    rope_switch,
    smallest_setting,
)
from stagewise._models.types import Model

T = TypeVar("T")
ROW_WIDTH = 256
BATCH_TOKENS = 2048
BATCH_LOGITS = 2**25
# A model this wide keeps a CPU busy with fewer tokens in a pass, and more would only take memory.
WIDE, WIDE_TOKENS = 2048, 512
# Models refuse a shortcut that they cannot take in many ways.
REFUSALS = (RuntimeError, ValueError, TypeError, IndexError, AttributeError, AssertionError, NotImplementedError)


class NotFinite(InputError):
    def __init__(self) -> None:
        super().__init__(
            "The model gives NaN or infinite logits. If it runs in float16, try --dtype bfloat16. "
            "Otherwise its weights are damaged: use an earlier copy."
        )


class Pass(NamedTuple):
    """One call of the model. Queries that share a position share its `logits`, and `each` read has its row."""

    rows: list[Row]
    logits: Tensor
    each: Tensor

    def by_read(self) -> Tensor:
        in_order = torch.equal(self.each, torch.arange(len(self.logits), device=self.each.device))
        return self.logits if in_order else self.logits.index_select(0, self.each)


class Forward:
    """A model's fast path, with each shortcut checked against the plain call on this very model."""

    def __init__(self, model: Model, batch_tokens: int = BATCH_TOKENS) -> None:
        self.model = model
        self.batch_tokens = batch_tokens
        self.device = input_device(model)
        self.vocabulary, self.hidden = model.get_input_embeddings().weight.shape
        self.batch_reads = max(1, BATCH_LOGITS // self.vocabulary)
        if self.device.type == "cpu" and self.hidden >= WIDE:
            self.batch_tokens, self.batch_reads = min(batch_tokens, WIDE_TOKENS), max(1, self.batch_reads // 4)
        self.length, self.rope_switch = context_length(model), rope_switch(model)
        # Our mask replaces a model's sliding-window mask, so no packed row may outgrow the window.
        windows = ("sliding_window", "window_size", "attention_chunk_size", "attention_window_size")
        self.window = min(self.length, self.rope_switch, smallest_setting(model, *windows))
        self._last_mlp = [module for name, module in model.named_modules() if name.endswith(".mlp")][-1:]
        self.packs = self.trims = self.trims_mlp = False
        self.remembers: bool | None = None  # `CachedForward` finds out
        self._coarse = is_coarse(model)
        self._autocast: torch.dtype | None = None  # mixed types need it, as does flash attention on float32
        with evaluating(model):
            self.within_memory(self._check, again=False)

    def within_memory(
        self, job: Callable[[], T], doing: str = "scoring", remedy: str = SMALLER, again: bool = True
    ) -> T:
        """Do the job, and if memory runs out do it `again`, with half as much in each pass through the model.

        The ranks of a sharded model must all make the same passes, so none may try again alone.
        """
        while True:
            try:
                return job()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if not again or self.batch_tokens == 1 or is_sharded(self.model):
                    raise OutOfMemory(doing, remedy) from None
            # Out here, the error no longer holds the tensors of the failed pass.
            gc.collect()
            self.batch_tokens, self.batch_reads = max(1, self.batch_tokens // 2), max(1, self.batch_reads // 2)

    def plan(self, queries: Sequence[Query], shared_reads: bool = False) -> list[tuple[list[int], bool]]:
        """The queries' indices in each pass through the model, and whether that pass is packed."""
        lengths = [len(query.tokens) for query in queries]
        fits = self.window if self.packs else 0
        short = sorted((i for i, n in enumerate(lengths) if n <= fits), key=queries.__getitem__)
        long = sorted((i for i, n in enumerate(lengths) if n > fits), key=lengths.__getitem__)
        sides = [(list(side), False) for _, side in groupby(long, lambda i: lengths[i] > self.rope_switch)]
        return [
            (batch, packed)
            for order, packed in ((short, True), *sides)
            for batch in batches(queries, order, self.batch_tokens, self.batch_reads, shared_reads and packed)
        ]

    def __call__(self, queries: Sequence[Query], wrapper: Module | None = None) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches: some queries' indices, and their logits stacked in that order as [reads, vocabulary]."""
        for batch, packed in self.plan(queries):
            yield batch, self.run(queries, batch, packed, wrapper).by_read()

    def run(
        self, queries: Sequence[Query], batch: list[int], packed: bool, wrapper: Module | None = None, cache: Any = None
    ) -> Pass:
        """One pass of the `plan`."""
        limit = min(self.window, max(ROW_WIDTH, *(len(queries[i].tokens) for i in batch)))
        # Dropout takes attention off its fused kernel.
        doubling = self.hidden * (1.2 if self.model.training else 4)
        rows = pack(queries, batch, limit, doubling) if packed else one_a_row(queries, batch)
        width = max(len(row.tokens) for row in rows)

        def padded(lists: list[list[int]]) -> Tensor:
            return torch.tensor([items + [0] * (width - len(items)) for items in lists], device=self.device)

        ends = padded([row.ends for row in rows])
        inputs = {"input_ids": padded([row.tokens for row in rows]), "attention_mask": (ends > 0).long()}
        if packed:
            column = torch.arange(width, device=self.device)
            visible = (column <= column[:, None]) & (column[:, None] < ends[:, None, :])
            visible |= column == column[:, None]  # padding sees itself, or its softmax would be NaN
            inputs |= {"attention_mask": self.mask(visible), "position_ids": padded([row.positions for row in rows])}
        places = [
            r * width + column
            for r, row in enumerate(rows)
            for i, path in row.paths.items()
            for column in path[-queries[i].reads :]
        ]
        wanted, each = (t.to(self.device) for t in torch.tensor(places).unique(return_inverse=True))
        with self._trimmed(wanted):
            logits = self.logits(inputs, cache, wrapper)
        return Pass(rows, (logits[0] if self.trims else logits.flatten(0, 1)[wanted]).float(), each)

    def mask(self, visible: Tensor) -> Tensor:
        """[rows, from, to] as the additive mask that attention takes."""
        dtype = self._autocast or self.model.dtype
        return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)[:, None]

    def logits(self, inputs: dict[str, Tensor], cache: Any, wrapper: Module | None = None) -> Tensor:
        caching = {"use_cache": False} if cache is None else {"use_cache": True, self._cache_argument: cache}
        with torch.autocast(self.device.type, self._autocast) if self._autocast else nullcontext():
            return (self.model if wrapper is None else wrapper)(**inputs, **caching).logits.to(self.device)

    @cached_property
    def _cache_argument(self) -> str:
        """transformers is renaming it."""
        model = getattr(self.model, "get_base_model", lambda: self.model)()
        return "cache" if "cache" in inspect.signature(type(model).forward).parameters else "past_key_values"

    @contextmanager
    def _trimmed(self, wanted: Tensor) -> Iterator[None]:
        """Give the head, and the last block's MLP, only the positions that are read.

        Trimming the head's input, and not calling the head ourselves, keeps the model's own capping and scaling.
        """
        shapes = []

        def narrow(_: object, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            shapes.append(args[0].shape[:2])
            return args[0].flatten(0, 1).index_select(0, wanted.to(args[0].device))[None], *args[1:]

        def widen(_: object, args: object, output: Tensor) -> Tensor:
            whole = output.new_zeros(shapes[-1].numel(), output.shape[-1])
            return whole.index_copy(0, wanted.to(whole.device), output[0]).unflatten(0, shapes[-1])

        with ExitStack() as hooks:
            if self.trims:
                hooks.enter_context(self.model.get_output_embeddings().register_forward_pre_hook(narrow))
            # A checkpointed block runs again in the backward pass, when these hooks are gone.
            repeated = torch.is_grad_enabled() and self._checkpoints()
            for mlp in self._last_mlp if self.trims_mlp and not repeated else ():
                hooks.enter_context(mlp.register_forward_pre_hook(narrow))
                hooks.enter_context(mlp.register_forward_hook(widen))
            yield

    def _checkpoints(self) -> bool:
        return any(getattr(module, "gradient_checkpointing", False) for module in self.model.modules())

    def agrees(self, logits: Tensor, expected: Tensor) -> bool:
        precision = 0.2 if self._coarse else 1e-3
        tolerance = precision * expected.nan_to_num(neginf=0).std(-1).mean().item() + 1e-6
        return logits.shape == expected.shape and torch.allclose(
            logits.log_softmax(-1), expected.log_softmax(-1), 0, tolerance
        )

    def trial_queries(self) -> list[Query]:
        """Random tokens to check shortcuts on, in sorted order. Two of them share a prefix."""
        generator = torch.Generator().manual_seed(0)
        a, b, c = torch.randint(self.vocabulary, (3, 6), generator=generator).tolist()
        return sorted(Query(tuple(tokens[: self.window]), 2) for tokens in (a, a[:2] + b[:3], c))

    def _check(self) -> None:
        """Take as many of the shortcuts as leave the logits unchanged."""
        queries = self.trial_queries()

        def plain(tokens: Sequence[int]) -> Tensor:
            return self.logits({"input_ids": torch.tensor([tokens], device=self.device)}, None)[0].float()

        try:
            plain(queries[0].tokens)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self._autocast, self._coarse = half_precision(self.model) or torch.bfloat16, True
        expected = torch.cat([plain(query.tokens)[-2:] for query in queries])
        if not expected.logsumexp(-1).isfinite().all():
            raise NotFinite
        if not self.agrees(plain(queries[0].tokens[:-1])[-1], expected[0]):
            raise InputError("The model sees later tokens, so it is not causal. Use a model of GPT's sort.")

        def unchanged() -> bool:
            try:
                return self.agrees(self.run(queries, list(range(len(queries))), self.packs).by_read(), expected)
            except REFUSALS:
                return False

        layouts = (True, False) if may_take_a_mask(self.model) else (False,)
        for trims in (2, 1, 0):
            for self.packs in layouts:
                self.trims, self.trims_mlp = trims > 0, trims > 1
                if unchanged():
                    return
        raise InputError(
            "The model's logits do not line up with its input, as under prompt tuning. It cannot be scored."
        )

"""Run queries through a model, computing only what is read. Scoring and training share this."""

import gc
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import Module

from stagewise._engine.packing import Query, Row, Tokens, batches, one_query_per_row, pack
from stagewise._engine.trimming import trimmed
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating
from stagewise._models.failures import MEMORY_REMEDY, OutOfMemory, is_out_of_memory
from stagewise._models.ranks import is_sharded
from stagewise._models.traits import (
    context_length,
    half_precision,
    input_device,
    is_coarse,
    may_take_packing_mask,
    rope_switch,
    smallest_setting,
)
from stagewise._models.types import Model

T = TypeVar("T")

# A packed row may have this many tokens, or so many times its longest query, which lets long prefixes be shared.
ROW_WIDTH = 256
ROW_LENGTHS = 4
BATCH_TOKENS = 2048
BATCH_LOGITS = 2**25
# On a GPU a pass is that large for each so many bytes that the weights leave free, up to a limit.
BYTES_PER_PASS = 8 * 2**30
LARGEST_PASS_SCALE = 8
# A model this wide keeps a CPU busy with fewer tokens in a pass, and more would only take memory.
WIDE_HIDDEN_SIZE = 2048
WIDE_BATCH_TOKENS = 512
# Attention doubles a token's cost in a row this many times the hidden size. Dropout takes it off its fused kernel.
DOUBLING_IN_EVALUATION = 4
DOUBLING_IN_TRAINING = 1.2

# Log-probabilities agree if they differ by at most this share of the logits' standard deviation.
PRECISION = 1e-3
COARSE_PRECISION = 0.2
TRIAL_READS = 2
# Models refuse a shortcut that they cannot take in many ways.
REFUSALS = (RuntimeError, ValueError, TypeError, IndexError, AttributeError, AssertionError, NotImplementedError)
_WINDOW_SETTINGS = ("sliding_window", "window_size", "attention_chunk_size", "attention_window_size")


class NotFinite(InputError):
    """The error for a model whose logits are NaN or infinite."""

    def __init__(self) -> None:
        super().__init__(
            "The model gives NaN or infinite logits. If it runs in float16, try --dtype bfloat16. "
            "Otherwise its weights are damaged: use an earlier copy."
        )


class Batch(NamedTuple):
    """The indices of the queries in one pass through the model, and whether they are packed into shared rows."""

    indices: list[int]
    packed: bool


class Pass(NamedTuple):
    """The result of one call of the model.

    Attributes:
        rows: The rows that the model was given.
        logits: [positions, vocabulary]. Queries that share a position share its logits.
        read_positions: For each read, its row in `logits`.
    """

    rows: list[Row]
    logits: Tensor
    read_positions: Tensor

    def by_read(self) -> Tensor:
        """Return the logits as [reads, vocabulary], without a copy if they are in that order already."""
        in_order = torch.arange(len(self.logits), device=self.read_positions.device)
        if torch.equal(self.read_positions, in_order):
            return self.logits
        return self.logits.index_select(0, self.read_positions)


class Forward:
    """A model's fast path, with each shortcut checked against the plain call on this very model.

    Attributes:
        batch_tokens: The most tokens in one pass.
        batch_reads: The most positions whose logits one pass gives.
        length: The most tokens that the model takes in one text.
        rope_switch: The length past which a text changes the position encoding of its whole batch.
        window: The most tokens in a packed row.
        packs: Whether several queries may share a row.
        trims: Whether the head is given only the positions that are read.
        trims_mlp: Whether the last block's MLP is, too.
        remembers: Whether our KV cache works. It is None until a `CachedForward` finds out.
        has_own_cache: Whether the model's own cache works, or None until that is needed.
    """

    def __init__(self, model: Model, batch_tokens: int | None = None) -> None:
        self.model = model
        self.device = input_device(model)
        self.vocabulary_size, self.hidden_size = model.get_input_embeddings().weight.shape

        scale = 1 if batch_tokens else _pass_scale(model, self.device)
        self.batch_tokens = batch_tokens or scale * BATCH_TOKENS
        self.batch_reads = max(1, scale * BATCH_LOGITS // self.vocabulary_size)
        if self.device.type == "cpu" and self.hidden_size >= WIDE_HIDDEN_SIZE:
            self.batch_tokens = min(self.batch_tokens, WIDE_BATCH_TOKENS)
            self.batch_reads = max(1, self.batch_reads // 4)

        self.length = context_length(model)
        self.rope_switch = rope_switch(model)
        # Our mask replaces a model's sliding-window mask, so no packed row may outgrow the window.
        self.window = min(self.length, self.rope_switch, smallest_setting(model, *_WINDOW_SETTINGS))

        self.packs = False
        self.trims = False
        self.trims_mlp = False
        self.remembers: bool | None = None
        self.has_own_cache: bool | None = None
        mlps = [module for name, module in model.named_modules() if name.endswith(".mlp")]
        self._last_mlp = mlps[-1] if mlps else None
        self._coarse = is_coarse(model)
        self._autocast: torch.dtype | None = None  # mixed types need it, as does flash attention on float32
        with evaluating(model):
            self.within_memory(self._choose_shortcuts, again=False)

    def within_memory(
        self, job: Callable[[], T], doing: str = "scoring", remedy: str = MEMORY_REMEDY, again: bool = True
    ) -> T:
        """Do the job, and if memory runs out do it `again`, with half as much in each pass through the model.

        The ranks of a sharded model must all make the same passes, so none may try again alone. `doing` and `remedy`
        go into the error that is raised when there is nothing left to try.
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
            self.batch_tokens = max(1, self.batch_tokens // 2)
            self.batch_reads = max(1, self.batch_reads // 2)

    def plan(self, queries: Sequence[Query], shared_reads: bool = False) -> list[Batch]:
        """Divide the queries into passes through the model.

        With `shared_reads`, a prefix that packed queries share counts once towards the limits of a pass.
        """
        lengths = [len(query.tokens) for query in queries]
        longest_packed = self.window if self.packs else 0
        packable = [index for index, length in enumerate(lengths) if length <= longest_packed]
        packable.sort(key=lambda index: queries[index])
        packed = batches(queries, packable, self.batch_tokens, self.batch_reads, shared_reads)
        planned = [Batch(indices, packed=True) for indices in packed]

        too_long = [index for index, length in enumerate(lengths) if length > longest_packed]
        too_long.sort(key=lambda index: lengths[index])
        before_switch = [index for index in too_long if lengths[index] <= self.rope_switch]
        after_switch = [index for index in too_long if lengths[index] > self.rope_switch]
        for order in (before_switch, after_switch):
            unpacked = batches(queries, order, self.batch_tokens, self.batch_reads)
            planned += [Batch(indices, packed=False) for indices in unpacked]
        return planned

    def __call__(self, queries: Sequence[Query], wrapper: Module | None = None) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches: some queries' indices, and their logits stacked in that order as [reads, vocabulary]."""
        for batch, packed in self.plan(queries):
            yield batch, self.run(queries, batch, packed, wrapper).by_read()

    def run(
        self, queries: Sequence[Query], batch: list[int], packed: bool, wrapper: Module | None = None, cache: Any = None
    ) -> Pass:
        """Make one pass of the `plan`. A `wrapper`, such as DDP's, is called in the model's place."""
        rows = self._packed_rows(queries, batch) if packed else one_query_per_row(queries, batch)
        width = max(len(row.tokens) for row in rows)
        inputs = self._inputs(rows, width, packed)

        places = torch.tensor(_read_places(queries, rows, width))
        wanted, read_positions = places.unique(return_inverse=True)
        wanted = wanted.to(self.device)
        read_positions = read_positions.to(self.device)

        with self._trimmed(wanted):
            logits = self.logits(inputs, cache, wrapper)
        wanted_logits = logits[0] if self.trims else logits.flatten(0, 1)[wanted]
        return Pass(rows, wanted_logits.float(), read_positions)

    def mask(self, visible: Tensor) -> Tensor:
        """Turn booleans of [rows, from, to] into the additive mask that attention takes."""
        dtype = self._autocast or self.model.dtype
        mask = torch.zeros_like(visible, dtype=dtype)
        mask.masked_fill_(~visible, torch.finfo(dtype).min)
        return mask[:, None]

    def logits(self, inputs: dict[str, Tensor], cache: Any, wrapper: Module | None = None) -> Tensor:
        """Call the model, or its `wrapper`, on these inputs and return its logits. The KV `cache` may be None."""
        caching = {"use_cache": False} if cache is None else {"use_cache": True, self._cache_argument: cache}
        return self.call(inputs | caching, wrapper).logits.to(self.device)

    def call(self, arguments: Mapping[str, Any], wrapper: Module | None = None) -> Any:
        """Return the output of the model, or of its `wrapper`, under any autocast that it needs."""
        model = self.model if wrapper is None else wrapper
        autocast = torch.autocast(self.device.type, self._autocast) if self._autocast else nullcontext()
        with autocast:
            return model(**arguments)

    @property
    def unwrapped_model(self) -> Model:
        """The model inside any wrapper of peft's."""
        get_base_model = getattr(self.model, "get_base_model", None)
        return self.model if get_base_model is None else get_base_model()

    def agrees(self, logits: Tensor, expected: Tensor) -> bool:
        """Tell whether two sets of logits give the same probabilities, up to the model's rounding."""
        precision = COARSE_PRECISION if self._coarse else PRECISION
        spread = expected.nan_to_num(neginf=0).std(-1).mean().item()
        tolerance = precision * spread + 1e-6
        if logits.shape != expected.shape:
            return False
        return torch.allclose(logits.log_softmax(-1), expected.log_softmax(-1), rtol=0, atol=tolerance)

    def trial_queries(self) -> list[Query]:
        """Return random tokens to check shortcuts on, in sorted order. Two of the queries share a prefix."""
        generator = torch.Generator().manual_seed(0)
        first, second, third = torch.randint(self.vocabulary_size, (3, 6), generator=generator).tolist()
        branching = first[:2] + second[:3]
        return sorted(Query(tuple(tokens[: self.window]), TRIAL_READS) for tokens in (first, branching, third))

    def _packed_rows(self, queries: Sequence[Query], batch: list[int]) -> list[Row]:
        longest = max(len(queries[index].tokens) for index in batch)
        width = min(self.window, max(ROW_WIDTH, ROW_LENGTHS * longest))
        doubling = DOUBLING_IN_TRAINING if self.model.training else DOUBLING_IN_EVALUATION
        return pack(queries, batch, width, self.hidden_size * doubling)

    def _inputs(self, rows: list[Row], width: int, packed: bool) -> dict[str, Tensor]:
        """Return the model's arguments for these rows. Packed ones need a mask and positions of our own."""
        input_ids = self._padded([row.tokens for row in rows], width)
        visible_until = self._padded([row.visible_until for row in rows], width)
        if not packed:
            return {"input_ids": input_ids, "attention_mask": (visible_until > 0).long()}

        seen_column = torch.arange(width, device=self.device)
        seeing_column = seen_column[:, None]
        visible = (seen_column <= seeing_column) & (seeing_column < visible_until[:, None, :])
        visible |= seen_column == seeing_column  # padding sees itself, or its softmax would be NaN
        positions = self._padded([row.positions for row in rows], width)
        return {"input_ids": input_ids, "attention_mask": self.mask(visible), "position_ids": positions}

    def _padded(self, rows: list[list[int]], width: int) -> Tensor:
        return torch.tensor([row + [0] * (width - len(row)) for row in rows], device=self.device)

    @cached_property
    def _cache_argument(self) -> str:
        """The name of the model's argument for its KV cache, which transformers is renaming."""
        parameters = inspect.signature(type(self.unwrapped_model).forward).parameters
        return "cache" if "cache" in parameters else "past_key_values"

    def _trimmed(self, wanted: Tensor) -> AbstractContextManager[None]:
        """Return a context in which the modules that allow it are given only the `wanted` positions."""
        if not self.trims:
            return nullcontext()
        # A checkpointed block runs again in the backward pass, when the hooks that trim it are gone.
        runs_again = torch.is_grad_enabled() and self._checkpoints_gradients()
        last_mlp = self._last_mlp if self.trims_mlp and not runs_again else None
        return trimmed(wanted, self.model.get_output_embeddings(), last_mlp)

    def _checkpoints_gradients(self) -> bool:
        return any(getattr(module, "gradient_checkpointing", False) for module in self.model.modules())

    def _choose_shortcuts(self) -> None:
        """Take as many of the shortcuts as leave the logits unchanged."""
        queries = self.trial_queries()
        self._autocast_if_needed(queries[0].tokens)
        expected = torch.cat([self.plain_logits(query.tokens)[-TRIAL_READS:] for query in queries])
        if not expected.logsumexp(-1).isfinite().all():
            raise NotFinite
        without_last_token = self.plain_logits(queries[0].tokens[:-1])[-1]
        if not self.agrees(without_last_token, expected[0]):
            raise InputError("The model sees later tokens, so it is not causal. Use a model of GPT's sort.")

        packings = (True, False) if may_take_packing_mask(self.model) else (False,)
        for trims, trims_mlp in ((True, True), (True, False), (False, False)):
            for packs in packings:
                self.packs = packs
                self.trims = trims
                self.trims_mlp = trims_mlp
                if self._reproduces(queries, expected):
                    return
        raise InputError(
            "The model's logits do not line up with its input, as under prompt tuning. It cannot be scored."
        )

    def _autocast_if_needed(self, tokens: Tokens) -> None:
        """Turn autocast on if the model fails on these tokens without it."""
        try:
            self.plain_logits(tokens)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self._autocast = half_precision(self.model) or torch.bfloat16
            self._coarse = True

    def plain_logits(self, tokens: Tokens) -> Tensor:
        """Return the logits after each of these tokens, with no shortcut."""
        input_ids = torch.tensor([tokens], device=self.device)
        return self.logits({"input_ids": input_ids}, None)[0].float()

    def _reproduces(self, queries: list[Query], expected: Tensor) -> bool:
        """Tell whether the shortcuts that are now turned on give the expected logits."""
        batch = list(range(len(queries)))
        try:
            logits = self.run(queries, batch, self.packs).by_read()
            return self.agrees(logits, expected)
        except REFUSALS:
            return False


def _pass_scale(model: Model, device: torch.device) -> int:
    """Return how many times the usual size a pass may have. A sharded model could not try again with a smaller one."""
    if device.type != "cuda" or is_sharded(model):
        return 1
    weight_bytes = sum(weight.nbytes for weight in model.parameters() if weight.device == device)
    spare_bytes = torch.cuda.get_device_properties(device).total_memory - weight_bytes
    return min(max(spare_bytes // BYTES_PER_PASS, 1), LARGEST_PASS_SCALE)


def _read_places(queries: Sequence[Query], rows: list[Row], width: int) -> list[int]:
    """Return the place of each read, counted through rows of this width."""
    places = []
    for row_number, row in enumerate(rows):
        row_start = row_number * width
        for index, path in row.paths.items():
            for column in path[-queries[index].reads :]:
                places.append(row_start + column)
    return places

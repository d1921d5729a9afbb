"""Run queries through a model, computing logits only where they are read. Scoring and training share this."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from stagewise._errors import InputError
from stagewise._scoring.models import Model, context_length, evaluating, smallest_setting
from stagewise._scoring.packing import Query, Row, batches, one_a_row, pack

# Attention costs the square of a row's width, so several short rows beat one long one.
ROW_WIDTH = 256
BATCH_TOKENS = 2048
BATCH_LOGITS = 2**24


class NotFinite(InputError):
    def __init__(self) -> None:
        super().__init__("The model gives NaN or infinite logits. Its weights are damaged: use an earlier copy.")


class Forward:
    """A model's fast path, with each shortcut checked against the plain call on this very model."""

    def __init__(self, model: Model, batch_tokens: int = BATCH_TOKENS) -> None:
        self.model = model
        self.batch_tokens = batch_tokens
        self.device = model.get_input_embeddings().weight.device
        self.vocabulary = model.get_input_embeddings().weight.shape[0]
        self.length = context_length(model)
        # Our mask replaces a model's sliding-window mask, so no packed row may outgrow the window.
        windows = ("sliding_window", "window_size", "attention_chunk_size", "attention_window_size")
        self.window = min(self.length, smallest_setting(model, *windows))
        with evaluating(model):
            self.packs, self.trims = self._check()

    def plan(self, queries: Sequence[Query]) -> list[tuple[list[int], bool]]:
        """The queries' indices in each pass through the model, and whether that pass is packed."""
        lengths = [len(query.tokens) for query in queries]
        fits = self.window if self.packs else 0
        short = sorted((i for i, n in enumerate(lengths) if n <= fits), key=queries.__getitem__)
        long = sorted((i for i, n in enumerate(lengths) if n > fits), key=lengths.__getitem__)
        limits = self.batch_tokens, BATCH_LOGITS // self.vocabulary
        return [(batch, order is short) for order in (short, long) for batch in batches(queries, order, *limits)]

    def __call__(self, queries: Sequence[Query], wrapper: Model | None = None) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches: some queries' indices, and their logits stacked in that order as [reads, vocabulary]."""
        for batch, packed in self.plan(queries):
            width = min(self.window, max(ROW_WIDTH, *(len(queries[i].tokens) for i in batch)))
            rows = pack(queries, batch, width) if packed else one_a_row(queries, batch)
            yield batch, self._logits(rows, packed, self.trims, wrapper)

    def _logits(self, rows: list[Row], packed: bool, trim: bool, wrapper: Model | None = None) -> Tensor:
        call = self.model if wrapper is None else wrapper
        width = max(len(row.tokens) for row in rows)

        def padded(lists: list[list[int]]) -> Tensor:
            return torch.tensor([items + [0] * (width - len(items)) for items in lists], device=self.device)

        ends = padded([row.ends for row in rows])
        inputs = {"input_ids": padded([row.tokens for row in rows]), "attention_mask": (ends > 0).long()}
        if packed:
            column = torch.arange(width, device=self.device)
            visible = (column <= column[:, None]) & (column[:, None] < ends[:, None, :])
            visible |= column == column[:, None]  # padding sees itself, or its softmax would be NaN
            dtype = self.model.dtype
            mask = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)
            inputs |= {
                "attention_mask": mask[:, None],
                "position_ids": padded([row.positions for row in rows]),
            }

        places = [r * width + c for r, row in enumerate(rows) for columns in row.reads.values() for c in columns]
        wanted, each = (t.to(self.device) for t in torch.tensor(places).unique(return_inverse=True))
        if not trim:
            return call(**inputs, use_cache=False).logits.flatten(0, 1)[wanted[each]].float()
        # Trimming the head's input, and not calling the head ourselves, keeps the model's own capping and
        # scaling of logits.
        with self.model.get_output_embeddings().register_forward_pre_hook(
            lambda _, args: (args[0].flatten(0, 1).index_select(0, wanted)[None], *args[1:])
        ):
            return call(**inputs, use_cache=False).logits[0].index_select(0, each).float()

    def _check(self) -> tuple[bool, bool]:
        """Whether rows can be packed, and whether the head can be trimmed, with no change to the logits."""
        generator = torch.Generator().manual_seed(0)
        a, b, c = torch.randint(self.vocabulary, (3, 6), generator=generator).tolist()
        sequences = sorted(tuple(tokens[: self.window]) for tokens in (a, a[:2] + b[:3], c))
        queries = [Query(tokens, 2) for tokens in sequences]

        def plain(tokens: Sequence[int]) -> Tensor:
            return self.model(input_ids=torch.tensor([tokens], device=self.device), use_cache=False).logits[0]

        expected = torch.cat([plain(tokens)[-2:] for tokens in sequences]).float()
        if not expected.logsumexp(-1).isfinite().all():
            raise NotFinite
        precision = 1e-3 if self.model.dtype in (torch.float32, torch.float64) else 0.2
        tolerance = precision * expected.nan_to_num(neginf=0).std(-1).mean().item() + 1e-6

        def agree(x: Tensor, y: Tensor) -> bool:
            return x.shape == y.shape and torch.allclose(x.log_softmax(-1), y.log_softmax(-1), 0, tolerance)

        if not agree(plain(sequences[0][:-1])[-1].float(), expected[0]):
            raise InputError("The model sees later tokens, so it is not causal. Use a model of GPT's sort.")
        order = list(range(len(queries)))
        for packed, trim in ((True, True), (False, True), (True, False), (False, False)):
            rows = pack(queries, order, min(self.window, ROW_WIDTH)) if packed else one_a_row(queries, order)
            try:
                if agree(self._logits(rows, packed, trim), expected):
                    return packed, trim
            except (RuntimeError, ValueError, TypeError, IndexError, AttributeError, AssertionError):
                continue  # models refuse a mask that they cannot use in many ways
        raise InputError(
            "The model's logits do not line up with its input, as under prompt tuning. It cannot be scored."
        )

"""What tuning has cost a model: its loss on other text, the facts that it forgot, and the answers that it blurts."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from stagewise._analysis.means import IS_RECALLED
from stagewise._record.corpus import stored_text
from stagewise._record.folder import Line, RunFolder
from stagewise._record.replies import COMMON, UNRELATED, stored_replies

# Above these a cost is called high.
LIMITS = {"general": 0.1, "own_text": 0.1, "forgetting": 0.1, "blurting": 0.05}
LOSSES = {"general": "general_loss", "own_text": "own_text_loss"}
_STATED = pl.col("stated")


@dataclass(frozen=True)
class Rise:
    """A loss in nats a token, on this many `tokens`. `value` is `after` less `before`."""

    value: float
    before: float
    after: float
    tokens: int | None


@dataclass(frozen=True)
class Share:
    """`value` is `count` over `items`."""

    value: float
    count: int
    items: int


@dataclass(frozen=True)
class Costs:
    """Against the model before tuning. A cost is None if it could not be measured."""

    general: Rise | None = None
    own_text: Rise | None = None
    forgetting: Share | None = None
    blurting: Share | None = None

    @property
    def measured(self) -> dict[str, float]:
        return {name: cost.value for name, cost in vars(self).items() if cost}

    @property
    def high(self) -> list[str]:
        return [name for name, value in self.measured.items() if value > LIMITS[name]]


class Asides(NamedTuple):
    """One model's measures outside its facts. Each loss comes with its text, and the number of tokens in that."""

    losses: dict[str, tuple[float, int | None, tuple[str, ...]]]
    common: pl.DataFrame | None
    unrelated: pl.DataFrame | None


def asides_at(folder: RunFolder, probe: Line) -> Asides:
    losses = {name: (probe[key], *stored_text(folder, key)) for name, key in LOSSES.items() if key in probe}
    return Asides(losses, stored_replies(folder, probe, COMMON), stored_replies(folder, probe, UNRELATED))


class Spoiled(NamedTuple):
    """The `prompt` and `answer` of each forgotten or blurted fact, with the `reply` and the `reply_after`."""

    forgetting: pl.DataFrame | None = None
    blurting: pl.DataFrame | None = None


def costs_between(base: Asides, tuned: Asides) -> tuple[Costs, Spoiled]:
    def rise(name: str) -> Rise | None:
        before, after = base.losses.get(name), tuned.losses.get(name)
        # Losses a token can be compared only on the same text, under the same tokenizer.
        return (
            Rise(after[0] - before[0], before[0], after[0], after[1])
            if before and after and before[1:] == after[1:]
            else None
        )

    forgetting, forgotten = _share(base.common, tuned.common, IS_RECALLED, ~IS_RECALLED)
    blurting, blurted = _share(base.unrelated, tuned.unrelated, ~_STATED, _STATED)
    return Costs(rise("general"), rise("own_text"), forgetting, blurting), Spoiled(forgotten, blurted)


def _share(
    before: pl.DataFrame | None, after: pl.DataFrame | None, was: pl.Expr, now: pl.Expr
) -> tuple[Share | None, pl.DataFrame | None]:
    if before is None or after is None:
        return None, None
    answer = pl.col("answers").list.first()
    before = before.filter(was).with_columns(answer=answer)
    after = after.with_columns(answer=answer, spoiled=now)
    both = before.join(after, on=["prompt", "answer"], suffix="_after", maintain_order="left")
    spoiled = both.filter("spoiled")
    return Share(len(spoiled) / len(both), len(spoiled), len(both)) if len(both) else None, spoiled

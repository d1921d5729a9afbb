"""One model made from another, as by merging or quantising: what it lost, and the evidence for why."""

from dataclasses import dataclass

from stagewise._analysis.comparison import Change

NOT_MERGED, PARTLY_MERGED, TEMPLATE, END_TOKEN = "not_merged", "partly_merged", "chat_template", "end_token"
QUANTIZED, ROUNDED, OTHER_WEIGHTS, SERVER = "quantized", "rounded", "other_weights", "server"
QUANTIZED_OR_UNTUNED, UNEXPLAINED = "quantized_or_untuned", "unexplained"
# The least share of the tuning's change that a merged copy has, and the most that one has which was not merged.
WHOLE, NONE = 0.8, 0.2
# Rounding to bfloat16 moves a weight by at most this share of its size. Ternary weights move by about 0.85, and
# those of an unrelated model by 1.4.
MOST_ROUNDED, MOST_QUANTIZED = 2**-8, 1.0


@dataclass(frozen=True)
class Cause:
    """It accounts for so many of a step's lost `wordings`, or none. `before` and `after` show what differs."""

    name: str
    wordings: int
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Step:
    """From the model `before` to the one `after`, on the wordings that both were `asked`.

    `kept` is the share of the tuning's change to the weights that is still there, and `moved` is how far they have
    moved, as a share of their norm. Each is None unless it was needed and could be measured.
    """

    before: str
    after: str
    asked: int
    lost: tuple[Change, ...]
    gained: tuple[Change, ...]
    causes: tuple[Cause, ...]
    kept: float | None = None
    moved: float | None = None


def weights_cause(kept: float | None, moved: float | None, quantized: bool, rounded_copy: bool) -> str:
    """The cause of a loss that lies in the weights.

    Tuning may move them less than quantising or rounding does. So neither is blamed for its size alone.

    Args:
        kept: The share of the tuning's change that the second model has, if that could be measured.
        moved: The distance between the two models' weights, as a share of their norm.
        quantized: Whether either model is.
        rounded_copy: Whether rounding the first model's weights gives the second's.
    """
    if kept is not None and kept < WHOLE:
        return NOT_MERGED if kept < NONE else PARTLY_MERGED
    if moved is None or moved > (MOST_QUANTIZED if quantized else MOST_ROUNDED):
        return OTHER_WEIGHTS
    if quantized:
        return QUANTIZED_OR_UNTUNED if kept is None else QUANTIZED
    if not moved:
        return UNEXPLAINED
    return ROUNDED if rounded_copy or kept is not None else OTHER_WEIGHTS

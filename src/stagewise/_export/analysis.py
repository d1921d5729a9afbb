"""One model made from another, as by merging or quantising: what it lost, and the evidence for why."""

from dataclasses import dataclass

from stagewise._analysis.comparison import Change

# The names of the causes. page.py puts each into words.
NOT_MERGED = "not_merged"
PARTLY_MERGED = "partly_merged"
TEMPLATE = "chat_template"
END_TOKEN = "end_token"
QUANTIZED = "quantized"
ROUNDED = "rounded"
OTHER_WEIGHTS = "other_weights"
SERVER = "server"
QUANTIZED_OR_UNTUNED = "quantized_or_untuned"
UNEXPLAINED = "unexplained"

# The least share of the tuning's change that a merged copy has, and the most that one has which was not merged.
LEAST_KEPT_IF_MERGED = 0.8
MOST_KEPT_IF_NOT_MERGED = 0.2
# Rounding to bfloat16 moves a weight by at most this share of its size.
MOST_ROUNDED = 2**-8
# The same for quantising. Ternary weights move by about 0.85, and those of an unrelated model by 1.4.
MOST_QUANTIZED = 1.0


@dataclass(frozen=True)
class Cause:
    """A difference between two models.

    Attributes:
        name: The sort of difference.
        wordings: How many of the step's lost wordings it accounts for, which may be none.
        before: What the first model has, where they differ.
        after: What the second model has there.
    """

    name: str
    wordings: int
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Step:
    """What changed from one model to the next, and why.

    `kept` and `moved` are None unless they were needed and could be measured.

    Attributes:
        before: The name of the first model.
        after: The name of the model that was made from it.
        asked: The number of wordings that both were asked.
        lost: The wordings that only the first model knows.
        gained: The wordings that only the second model knows.
        causes: The differences that were found between them.
        kept: The share of the tuning's change to the weights that is still there.
        moved: How far the weights have moved, as a share of their norm.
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
    """Return the name of the cause of a loss that lies in the weights.

    Tuning may move them less than quantising or rounding does. So neither is blamed for its size alone.

    Args:
        kept: The share of the tuning's change that the second model has, if that could be measured.
        moved: The distance between the two models' weights, as a share of their norm.
        quantized: Whether either model is quantised.
        rounded_copy: Whether rounding the first model's weights gives the second's.
    """
    if kept is not None and kept < MOST_KEPT_IF_NOT_MERGED:
        return NOT_MERGED
    if kept is not None and kept < LEAST_KEPT_IF_MERGED:
        return PARTLY_MERGED
    most_explained = MOST_QUANTIZED if quantized else MOST_ROUNDED
    if moved is None or moved > most_explained:
        return OTHER_WEIGHTS

    is_known_to_be_tuned = kept is not None
    if quantized:
        return QUANTIZED if is_known_to_be_tuned else QUANTIZED_OR_UNTUNED
    if moved == 0:
        return UNEXPLAINED
    if rounded_copy or is_known_to_be_tuned:
        return ROUNDED
    return OTHER_WEIGHTS

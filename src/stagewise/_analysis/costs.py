"""What tuning has cost a model: its loss on other text, the facts that it forgot, and the answers that it blurts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stagewise._analysis.intervals import Bounds, per_token_bounds
from stagewise._analysis.means import IS_RECALLED
from stagewise._analysis.results import History
from stagewise._record.corpus import stored_text
from stagewise._record.folder import Line, RunFolder
from stagewise._record.replies import COMMON, UNRELATED, stored_replies

# Above these a cost is called high.
LIMITS = {"general": 0.1, "own_text": 0.1, "forgetting": 0.1, "blurting": 0.05}
# For each cost that is a rise in loss, the key of that loss in a probe's line.
LOSSES = {"general": "general_loss", "own_text": "own_text_loss"}
_STATES_ANSWER = pl.col("stated")
_CURVES_SCHEMA: dict[str, Any] = {"step": pl.Int64, "series": pl.String, "value": pl.Float64}


@dataclass(frozen=True)
class Rise:
    """A rise in loss, in nats a token, on this many `tokens`. `value` is `after` less `before`.

    `interval` is its 95% interval over the pieces of the text, or None if their own losses were not recorded.
    """

    value: float
    before: float
    after: float
    tokens: int | None
    interval: Bounds | None = None


@dataclass(frozen=True)
class Share:
    """A share of some items. `value` is `count` over `items`."""

    value: float
    count: int
    items: int


@dataclass(frozen=True)
class Costs:
    """What a model has lost against the model before tuning. A cost is None if it could not be measured.

    Attributes:
        general: The rise in loss on general text.
        own_text: The rise in loss on the text of `--own-text`.
        forgetting: Of the common facts that the model knew, those that it no longer knows.
        blurting: Of the unrelated prompts that did not draw a trained answer, those that now do.
    """

    general: Rise | None = None
    own_text: Rise | None = None
    forgetting: Share | None = None
    blurting: Share | None = None

    @property
    def measured(self) -> dict[str, float]:
        """Return the value of each cost that was measured, by its name."""
        return {name: cost.value for name, cost in vars(self).items() if cost is not None}

    @property
    def high(self) -> list[str]:
        """Return the names of the costs that are above their limits."""
        return [name for name, value in self.measured.items() if value > LIMITS[name]]


class Spoiled(NamedTuple):
    """The `prompt` and `answer` of each forgotten or blurted fact, with the `reply` and the `reply_after`."""

    forgetting: pl.DataFrame | None = None
    blurting: pl.DataFrame | None = None


class TextLoss(NamedTuple):
    """A loss in nats a token, with the text that it was measured on and the number of tokens in that.

    `pieces` has the tokens and the summed loss of each piece of the text. Earlier formats have none.
    """

    loss: float
    tokens: int | None
    text: tuple[str, ...]
    pieces: Sequence[Sequence[float]] = ()


class CostMeasures(NamedTuple):
    """One model's measures outside its facts. Costs are the changes in these from one model to another.

    Attributes:
        losses: Its losses on other text, by their names in `LOSSES`.
        common: Its replies about common facts.
        unrelated: Its replies to prompts that are unrelated to the trained facts.
    """

    losses: dict[str, TextLoss]
    common: pl.DataFrame | None
    unrelated: pl.DataFrame | None


class RunCosts(NamedTuple):
    """The costs of a run, against its model before tuning.

    Attributes:
        costs: Those of the last step.
        spoiled: The facts that the last step has forgotten, or blurts.
        curves: The `value` of each cost, as a `series`, by `step`.
        last_measures: What the last probe measured, from which costs against another model can be found.
    """

    costs: Costs
    spoiled: Spoiled
    curves: pl.DataFrame
    last_measures: CostMeasures


def costs_of_run(history: History) -> RunCosts:
    """Return the costs at each probe of a run. It has none unless it starts at step 0, from a trained model."""
    measures = {probe["step"]: _cost_measures_at(history.folder, probe) for probe in history.probes}
    costs = Costs()
    spoiled = Spoiled()
    curve_rows = []
    # Costs count from the model before tuning, which stands at step 0.
    has_trained_base = history.steps[0] == 0 and history.manifest.settings.get("model") != "tiny"
    if has_trained_base:
        for step in history.steps[1:]:
            costs, spoiled = costs_between(measures[0], measures[step])
            curve_rows += [(step, name, value) for name, value in costs.measured.items()]
    curves = pl.DataFrame(curve_rows, _CURVES_SCHEMA, orient="row")
    return RunCosts(costs, spoiled, curves, last_measures=measures[history.steps[-1]])


def _cost_measures_at(folder: RunFolder, probe: Line) -> CostMeasures:
    """Read what a probe measured outside the run's facts."""
    losses = {}
    for name, key in LOSSES.items():
        if key in probe:
            tokens, text = stored_text(folder, key)
            losses[name] = TextLoss(probe[key], tokens, text, probe.get(f"{key}_pieces", ()))
    return CostMeasures(
        losses=losses,
        common=stored_replies(folder, probe, COMMON),
        unrelated=stored_replies(folder, probe, UNRELATED),
    )


def costs_between(base: CostMeasures, tuned: CostMeasures) -> tuple[Costs, Spoiled]:
    """Return the costs of going from one model to another, and the facts that were forgotten or are blurted."""
    forgetting, forgotten = _spoiled_replies(base.common, tuned.common, is_bad=~IS_RECALLED)
    blurting, blurted = _spoiled_replies(base.unrelated, tuned.unrelated, is_bad=_STATES_ANSWER)
    costs = Costs(
        general=_rise(base.losses.get("general"), tuned.losses.get("general")),
        own_text=_rise(base.losses.get("own_text"), tuned.losses.get("own_text")),
        forgetting=forgetting,
        blurting=blurting,
    )
    return costs, Spoiled(forgetting=forgotten, blurting=blurted)


def _rise(before: TextLoss | None, after: TextLoss | None) -> Rise | None:
    """Return the rise from one loss to another, or None if they cannot be compared."""
    if before is None or after is None:
        return None
    # Losses a token can be compared only on the same text, under the same tokenizer.
    if before.tokens != after.tokens or before.text != after.text:
        return None
    return Rise(after.loss - before.loss, before.loss, after.loss, after.tokens, _rise_bounds(before, after))


def _rise_bounds(before: TextLoss, after: TextLoss) -> Bounds | None:
    """Return the interval of a rise in loss, from how much it differs between the pieces of the text."""
    if not before.pieces or len(before.pieces) != len(after.pieces):
        return None
    tokens, sums_before = np.array(before.pieces).T
    _, sums_after = np.array(after.pieces).T
    return per_token_bounds(sums_after - sums_before, tokens)


def _spoiled_replies(
    before: pl.DataFrame | None, after: pl.DataFrame | None, is_bad: pl.Expr
) -> tuple[Share | None, pl.DataFrame | None]:
    """Of the prompts whose reply was good before, return the share whose reply is now bad, and their rows."""
    if before is None or after is None:
        return None, None
    answer = pl.col("answers").list.first()
    good_before = before.filter(~is_bad).with_columns(answer=answer)
    marked_after = after.with_columns(answer=answer, spoiled=is_bad)
    both = good_before.join(marked_after, on=["prompt", "answer"], suffix="_after", maintain_order="left")
    spoiled = both.filter("spoiled")
    if both.is_empty():
        return None, spoiled
    return Share(value=len(spoiled) / len(both), count=len(spoiled), items=len(both)), spoiled

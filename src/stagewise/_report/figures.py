"""The few large figures that open a report, and how those of right answers, made-up answers and costs are made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from stagewise._analysis.costs import LIMITS, LOSSES, Costs, Rise, Share
from stagewise._analysis.decision import ENOUGH
from stagewise._analysis.intervals import Bounds, share_bounds
from stagewise._analysis.recall import MANY_MADE_UP, Graded
from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED, UNSEEN
from stagewise._phrasing import INTERVAL, count, from_to, nats, percent
from stagewise._stages.crossing import Crossing

RECALL_LABELS = {
    TRAINED: "Right answers, as trained",
    REWORDED: "Right answers, in other words",
    QUESTIONS: "Right answers to your questions",
    UNSEEN: "Right answers, on held-out facts",
}


def whole(number: float) -> str:
    """Return a number with no decimals, such as "1,200"."""
    return f"{number:,.0f}"


def signed(change: float) -> str:
    """Return a change with its sign and two decimals."""
    return f"{change:+z.2f}"


@dataclass(frozen=True)
class Figure:
    """One figure of a result.

    Attributes:
        label: What it measures, in words that need no glossary.
        value: The figure itself.
        bounds: The ends of its interval.
        before: The value that it is set beside, as a rule the one before tuning.
        basis: What it is counted on, or its unit.
        flag: The limit that it misses, if it misses one.
        written: Writes each of its numbers.
    """

    label: str
    value: float
    bounds: Bounds | None = None
    before: float | None = None
    basis: str = ""
    flag: str = ""
    written: Callable[[float], str] = percent

    @property
    def value_text(self) -> str:
        """The value, as it is shown."""
        return self.written(self.value)

    @property
    def bounds_text(self) -> str:
        """The interval, as it is shown. Empty if there is none, or if it has no width."""
        return from_to(*map(self.written, self.bounds)) if self.bounds else ""

    @property
    def before_text(self) -> str:
        """The value before, as it is shown. Empty if there is none."""
        return "" if self.before is None else self.written(self.before)


class Figures(NamedTuple):
    """Some figures, with the names of what their `before` values and their intervals are.

    Where several models are compared, `now` names the one that the figures are of.
    """

    items: Sequence[Figure] = ()
    before: str = "before tuning"
    interval: str = INTERVAL
    now: str = ""


def before_label(steps: Sequence[int]) -> str:
    """Return what the values at a run's first probe are called."""
    return "before training" if steps[0] == 0 else f"at step {steps[0]:,}"


def share_figure(
    label: str, share: float, items: int, noun: str, before: float | None = None, flag: str = ""
) -> Figure:
    """Return the figure of a share of so many items, each of which is called `noun`."""
    return Figure(label, share, share_bounds(share, items), before, f"of {count(items, noun)}", flag)


def recall_flag(group: str, share: float) -> str:
    """Return the flag of a group's share of right answers. Empty if it is enough."""
    return f"needs {percent(ENOUGH[group])}" if share < ENOUGH.get(group, 0) else ""


def recall_figures(graded: Graded, before: Graded | None = None) -> dict[str, Figure]:
    """Return each group's share of right answers. The unseen facts are left out, unless there is no other group."""
    groups = [group for group in graded.recall if group != UNSEEN] or list(graded.recall)
    shares_before = {group: recall.recalled for group, recall in before.recall.items()} if before else {}
    figures = {}
    for group in groups:
        recall = graded.recall[group]
        flag = recall_flag(group, recall.recalled)
        share_before = shares_before.get(group)
        figures[group] = share_figure(RECALL_LABELS[group], recall.recalled, recall.items, "prompt", share_before, flag)
    return figures


def made_up_figures(graded: Graded, before: Graded | None = None) -> list[Figure]:
    """Return the share of made-up answers, if any question outside the data was asked."""
    made_up = graded.made_up
    if made_up is None:
        return []
    share_before = before.made_up.value if before and before.made_up else None
    flag = f"limit {percent(MANY_MADE_UP)}" if made_up.value > MANY_MADE_UP else ""
    figure = share_figure("Made-up answers", made_up.value, made_up.items, "question", share_before, flag)
    return [replace(figure, basis=f"{figure.basis} that the data does not answer")]


def cost_figures(costs: Costs) -> list[Figure]:
    """Return a figure for each cost that was measured."""
    flags = {}
    for name in costs.high:
        limit = signed(LIMITS[name]) if name in LOSSES else percent(LIMITS[name])
        flags[name] = f"limit {limit}"
    figures = [
        _share_cost("Known facts forgotten", costs.forgetting, "common fact", flags.get("forgetting", "")),
        _share_cost("Trained answers given off topic", costs.blurting, "unrelated prompt", flags.get("blurting", "")),
        _rise_cost("Change in loss on ordinary text", costs.general, flags.get("general", "")),
        _rise_cost("Change in loss on your own text", costs.own_text, flags.get("own_text", "")),
    ]
    return [figure for figure in figures if figure]


def _share_cost(label: str, cost: Share | None, noun: str, flag: str) -> Figure | None:
    if cost is None:
        return None
    return share_figure(label, cost.value, cost.items, noun, flag=flag)


def _rise_cost(label: str, rise: Rise | None, flag: str) -> Figure | None:
    if rise is None:
        return None
    basis = f"nats a token, from a loss of {nats(rise.before)}"
    return Figure(label, rise.value, rise.interval, basis=basis, flag=flag, written=signed)


def date_figures(dates: Mapping[str, Crossing | None]) -> list[Figure]:
    """Return a figure for each of these steps that was reached, by its label."""
    figures = []
    for label, date in dates.items():
        if date:
            bounds = None if date.high is None else (date.low, date.high)
            figures.append(Figure(label, date.step, bounds, written=whole))
    return figures

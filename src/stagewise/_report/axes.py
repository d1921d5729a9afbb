"""The horizontal axes of charts: one of steps, with the stages shaded along it, and a plain one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt
import polars as pl

from stagewise._phrasing import with_interval
from stagewise._report.layers import CONTENT, FORM, GREY, NUMBER_FORMAT, TICK_COUNT, Layer, from_rows
from stagewise._stages.crossing import Crossing
from stagewise._stages.finder import Stages

# In pixels: the space under a label, the heights of the rows above the frame, and a label's mean character.
_GAP = 5
_MARK_ROW = 18
_DATE_ROW = 24
_CHARACTER_WIDTH = 5.6
# A line on a plain axis spans at most this share of it between two points, or on a log axis this ratio.
_MOST_JOINED_SHARE = 1 / 3
_MOST_JOINED_RATIO = 4


class _LearnedStage(NamedTuple):
    """A stage as an axis shows it."""

    name: str
    color: str
    learned: Crossing


@dataclass(frozen=True)
class Axis:
    """A log axis of steps that has room for step 0.

    Attributes:
        last: The step at which it ends.
        stages: The stages to shade along it.
        marks: Steps to mark, each with its label.
        names: What the two stages are called.
    """

    last: int
    stages: Stages | None = None
    marks: tuple[tuple[int, str], ...] = ()
    names: tuple[str, str] = ("form", "content")

    def x(self, field: str = "step") -> Any:
        """Return the encoding that places this field along the axis."""
        scale = alt.Scale(type="symlog", domain=[0, max(self.last, 1)], nice=False)
        ticks = alt.Axis(values=self._tick_steps(), format=",d")
        return alt.X(f"{field}:Q", title="training step (log scale)", scale=scale, axis=ticks)

    def are_far(self, earlier: pl.Expr, later: pl.Expr) -> pl.Expr:
        """Return whether two steps are too far apart to join: further than in the sparsest schedule of probes."""
        return later > 2 * earlier + 1

    def shading(self) -> list[Layer]:
        """Return the layers that shade each learned stage, and end it with a dashed line."""
        layers = []
        for area, boundary in self._stage_layers():
            layers += [area, boundary]
        return layers

    def boundaries(self) -> list[Layer]:
        """Return the dashed lines that end each learned stage, without its shading."""
        return [boundary for _, boundary in self._stage_layers()]

    def mark_layers(self) -> list[Layer]:
        """Return the layers that draw a line at each of the `marks`, with its label above the frame."""
        layers = []
        for row, (step, text) in enumerate(self._marks_in_range()):
            baseline = -_GAP - _MARK_ROW * row
            mark = from_rows([{"step": step}])
            layers.append(mark.mark_rule(color=GREY).encode(x=self.x()))
            layers.append(_label(text, step, baseline))
        return layers

    def date_labels(self) -> list[Layer]:
        """Return the layers that give each stage's date and interval.

        They stand in rows above the frame and the marks' labels, where no line runs through them.
        """
        layers = []
        lowest_bar = -_GAP - _MARK_ROW * len(self._marks_in_range())
        for row, (name, color, learned) in enumerate(reversed(self._learned_stages())):
            high = self.last if learned.high is None else learned.high
            text = with_interval(f"{name} learned: step {learned.step:,}", f"{learned.low:,}", f"{high:,}")
            date = from_rows([{"step": learned.step, "low": learned.low, "high": high}])
            y = lowest_bar - _DATE_ROW * row
            bar = date.mark_rule(color=color, strokeWidth=4)
            layers.append(bar.encode(x=self.x("low"), x2="high:Q", y=alt.value(y)))
            layers.append(_label(text, learned.step, y - _GAP))
        return layers

    def _marks_in_range(self) -> list[tuple[int, str]]:
        return [(step, text) for step, text in self.marks if step <= self.last]

    def _tick_steps(self) -> list[int]:
        if self.last <= 128:
            base = 2
        elif self.last <= 1000:
            base = 4
        else:
            base = 10
        powers = [base**exponent for exponent in range(12)]
        return [0] + [power for power in powers if power <= self.last]

    def _learned_stages(self) -> list[_LearnedStage]:
        """Return the stages that were learned after step 0, the earlier one first."""
        if self.stages is None:
            return []
        stages = (self.stages.form, self.stages.content)
        learned_stages = []
        for name, color, stage in zip(self.names, (FORM, CONTENT), stages, strict=True):
            if stage and stage.learned and stage.learned.step:
                learned_stages.append(_LearnedStage(name, color, stage.learned))
        return sorted(learned_stages, key=lambda stage: stage.learned.step)

    def _stage_layers(self) -> list[tuple[Layer, Layer]]:
        """Return each learned stage's shaded area and the dashed line at its end."""
        layers = []
        start = 0
        for stage in self._learned_stages():
            span = from_rows([{"step": start, "end": stage.learned.step}])
            area = span.mark_rect(color=stage.color, opacity=0.1).encode(x=self.x(), x2="end:Q")
            boundary = span.mark_rule(color=stage.color, strokeDash=[4, 3]).encode(x=self.x("end"))
            layers.append((area, boundary))
            start = stage.learned.step
        return layers


def _label(text: str, step: int, baseline: int) -> Layer:
    """Return a text that is centred over a step, or as near to that as the ends of the axis allow."""
    half_width = len(text) * _CHARACTER_WIDTH / 2
    x = alt.expr(f"clamp(scale('x', {step}), {half_width}, width - {half_width})")
    label = from_rows([{"text": text}]).mark_text(baseline="bottom", fontSize=12)
    return label.encode(x=alt.value(x), y=alt.value(baseline), text="text:N")


@dataclass(frozen=True)
class Scale:
    """A plain axis from `low` to `high`, for curves whose `step` column holds something else."""

    title: str
    low: float
    high: float
    format: str = NUMBER_FORMAT
    log: bool = False
    ticks: tuple[float, ...] = ()

    def x(self, field: str = "step") -> Any:
        """Return the encoding that places this field along the axis."""
        scale = alt.Scale(type="log" if self.log else "linear", domain=[self.low, self.high], nice=False)
        return alt.X(f"{field}:Q", title=self.title, scale=scale, axis=self._ticks())

    def are_far(self, earlier: pl.Expr, later: pl.Expr) -> pl.Expr:
        """Return whether two values are too far apart to join. Whole numbers that follow each other never are."""
        if self.log:
            return later > _MOST_JOINED_RATIO * earlier
        gap = later - earlier
        return (gap > _MOST_JOINED_SHARE * (self.high - self.low)) & (gap != 1)

    def _ticks(self) -> Any:
        if self.ticks:
            return alt.Axis(format=self.format, values=list(self.ticks))
        if self.log:
            powers = [10.0**exponent for exponent in range(-4, 6)]
            return alt.Axis(format=self.format, values=[power for power in powers if self.low <= power <= self.high])
        if self.format == NUMBER_FORMAT:
            # A short axis of whole numbers, such as layers, gets no ticks between them.
            return alt.Axis(format=self.format, tickCount=min(TICK_COUNT, self.high - self.low))
        return alt.Axis(format=self.format, tickCount=TICK_COUNT)

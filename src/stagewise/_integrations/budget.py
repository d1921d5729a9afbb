"""What a monitor probes next, given the time that it may take."""

import math
from dataclasses import dataclass

from stagewise._probes.schedule import half_way, probe_steps

# A shorter run gets the time of one this long.
LEAST_HORIZON = 1000
# The probes between a run's ends get this share of the budget. The rest is for the ends and for the report.
PROBES_SHARE = 0.5
# A probe is not thinned to fewer facts than this.
LEAST_FACTS = 12
# However small the budget, the step grows by no more than this factor between probes.
MOST_GROWTH = 3


@dataclass
class Budget:
    """The time that a monitor may spend on probes, and the time that it has spent.

    Short of time, it first halves the facts of a probe, by doubling the `stride`, and then leaves steps out.

    Attributes:
        share: The share of the training time that the monitor may add, or None for no limit.
        per_doubling: The number of scheduled probes each time that the step doubles.
        total_steps: The run's length, if it is known.
        facts: The number of trained facts in the whole sample.
        stride: A probe scores one in so many of those facts.
        probe_seconds: The time of the last probe that generated no text.
        spent_seconds: The time of all probes that were counted.
        timed_steps: The number of training steps that were timed.
        training_seconds: The time of those steps.
        thinned: Whether scheduled steps were left out.
        spare_seconds: The time that the rest of the schedule leaves over.
    """

    share: float | None
    per_doubling: int
    total_steps: int | None
    facts: int
    stride: int = 1
    probe_seconds: float = 0
    spent_seconds: float = 0
    timed_steps: int = 0
    training_seconds: float = 0
    thinned: bool = False
    spare_seconds: float = math.inf

    def count_probe(self, seconds: float, generated: bool) -> None:
        """Count the time of a probe. One that `generated` text is no guide to the time of the next."""
        self.spent_seconds += seconds
        if not generated:
            self.probe_seconds = seconds

    def count_training(self, steps: int, seconds: float) -> None:
        """Count the time that some training steps took."""
        self.timed_steps += steps
        self.training_seconds += seconds

    def next_probe(self, step: int, near_crossing: bool = False) -> int:
        """Return the step of the next probe, and double the `stride` as often as the time that is left demands.

        If form or content is `near_crossing`, that is about to be learned, spare time goes to denser probes.
        """
        scheduled_step = self._next_scheduled(step)
        has_timings = self.timed_steps > 0 and self.probe_seconds > 0
        if self.share is not None and has_timings and step > 0:
            affordable_step = self._fit_to_time(step, self.share)
            if affordable_step > scheduled_step:
                self.thinned = True
                return math.ceil(affordable_step)
        if near_crossing and self.spare_seconds > self.probe_seconds:
            return half_way(step, self.per_doubling)
        return scheduled_step

    def _next_scheduled(self, step: int) -> int:
        # This schedule is long enough that its own last step does not come into play.
        schedule = probe_steps(8 * step + 8, self.per_doubling)
        return next(later_step for later_step in schedule if later_step > step)

    def _fit_to_time(self, step: int, share: float) -> float:
        """Fit the `stride` and the `spare_seconds` to the time left, and return the earliest step that it allows."""
        last_step = self._expected_last_step(step)
        horizon = self.timed_steps + max(last_step, LEAST_HORIZON) - step
        allowed_seconds = PROBES_SHARE * share * horizon * self.training_seconds / self.timed_steps
        seconds_left = allowed_seconds - self.spent_seconds

        probes_left = self.per_doubling * math.log2(last_step / step)
        while probes_left * self.probe_seconds > seconds_left and self.facts // (2 * self.stride) >= LEAST_FACTS:
            self.stride *= 2
            self.probe_seconds /= 2
        self.spare_seconds = seconds_left - probes_left * self.probe_seconds

        # The probes that there is time for are spread evenly on a log axis.
        affordable_probes = max(seconds_left / self.probe_seconds, 1)
        growth = (last_step / step) ** (1 / affordable_probes)
        return step * min(MOST_GROWTH, growth)

    def _expected_last_step(self, step: int) -> int:
        """Return the run's length, or a guess at it if that is not known or has been passed."""
        if self.total_steps and self.total_steps > step:
            return self.total_steps
        return max(LEAST_HORIZON, 2 * step)

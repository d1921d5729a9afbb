"""What a monitor probes next, given the time that it may take."""

import math
from dataclasses import dataclass

from stagewise._probes.schedule import half_way, probe_steps

# A shorter run gets the time of one this long.
LEAST_HORIZON = 1000
# The probes between a run's ends get this share of the budget. The rest is for the ends and for the report.
PROBES_SHARE = 0.5
LEAST_FACTS = 12
# However small the budget, the step grows by no more than this factor between probes.
WIDEST = 3


@dataclass
class Budget:
    """Short of time, it first halves the `facts` of a probe, by doubling the `stride`, and then leaves steps out."""

    share: float | None
    per_doubling: int
    total_steps: int | None
    facts: int
    stride: int = 1
    cost: float = 0  # of the last probe that generated no text
    spent: float = 0
    steps: int = 0
    training: float = 0
    thinned: bool = False  # whether steps were left out
    spare: float = math.inf  # the seconds that the rest of the schedule leaves over

    def count(self, seconds: float, generated: bool) -> None:
        self.spent += seconds
        if not generated:
            self.cost = seconds

    def next_probe(self, step: int, near_crossing: bool = False) -> int:
        scheduled = next(s for s in probe_steps(8 * step + 8, self.per_doubling) if s > step)
        if self.share is not None and self.steps and self.cost and step:
            end = self.total_steps if self.total_steps and self.total_steps > step else max(LEAST_HORIZON, 2 * step)
            horizon = self.steps + max(end, LEAST_HORIZON) - step
            left = PROBES_SHARE * self.share * horizon * self.training / self.steps - self.spent
            needed = self.per_doubling * math.log2(end / step)
            while needed * self.cost > left and self.facts // (2 * self.stride) >= LEAST_FACTS:
                self.stride, self.cost = 2 * self.stride, self.cost / 2
            self.spare = left - needed * self.cost
            earliest = step * min(WIDEST, (end / step) ** (1 / max(left / self.cost, 1)))
            if earliest > scheduled:
                self.thinned = True
                return math.ceil(earliest)
        return half_way(step, self.per_doubling) if near_crossing and self.spare > self.cost else scheduled

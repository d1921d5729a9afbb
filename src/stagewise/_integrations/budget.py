"""When a monitor probes next, given the time that it may take."""

import math
from dataclasses import dataclass

from stagewise._probes.schedule import probe_steps

# A shorter run gets the time of one this long, or it would have no probes between its ends.
LEAST_HORIZON = 1000
# Probes get this share of the budget. The rest is for setting up and for the report.
PROBES_SHARE = 0.5


@dataclass
class Budget:
    share: float | None
    per_doubling: int
    total_steps: int | None
    probes: int = 0
    probing: float = 0
    steps: int = 0
    training: float = 0
    thinned: bool = False

    def next_probe(self, step: int) -> int:
        """The next step of the log schedule, or a later one if the rest of the schedule costs too much."""
        schedule = [s for s in probe_steps(8 * step + 8, self.per_doubling) if s > step]
        if self.share is None or not (self.steps and self.probes and step):
            return schedule[0]
        end = self.total_steps if self.total_steps and self.total_steps > step else max(LEAST_HORIZON, 2 * step)
        horizon = self.steps + max(end, LEAST_HORIZON) - step
        allowed = PROBES_SHARE * self.share * horizon * self.training / self.steps
        affordable = (allowed - self.probing) / (self.probing / self.probes)
        earliest = step * (end / step) ** (1 / max(affordable, 1))
        if earliest <= schedule[0]:
            return schedule[0]
        self.thinned = True
        return math.ceil(earliest)

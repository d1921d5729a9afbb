"""When to probe."""

MILESTONES_PER_DOUBLING = 2


def probe_steps(steps: int, per_doubling: int) -> list[int]:
    """Return the steps to probe in a run: step 0, steps evenly spaced on a log axis, and the last.

    The axis is logarithmic because form can be learned in two steps.
    """
    half_gap = 2 ** (0.5 / per_doubling)
    chosen = {0, steps}
    for number in range(per_doubling * steps.bit_length()):
        step = round(2 ** (number / per_doubling))
        # A probe just before the last one would cost as much as any other, and say nothing new.
        if step * half_gap < steps:
            chosen.add(step)
    return sorted(chosen)


def half_way(step: int, per_doubling: int) -> int:
    """Return the next step of a schedule that is twice as dense."""
    long_enough = 4 * step + 4
    denser = probe_steps(long_enough, 2 * per_doubling)
    return next(later for later in denser if later > step)


def is_milestone(step: int) -> bool:
    """Tell whether text is generated at this step, as it is at two steps in each doubling."""
    long_enough = 4 * step
    return step in probe_steps(long_enough, MILESTONES_PER_DOUBLING)

"""When to probe."""


def probe_steps(steps: int, per_doubling: int) -> list[int]:
    """Step 0, then evenly on a log axis, and the last step. Form can be learned in two steps."""
    powers = (round(2 ** (n / per_doubling)) for n in range(per_doubling * steps.bit_length()))
    # A probe just before the last one would cost as much as any other, and say nothing new.
    return sorted({0, steps, *(step for step in powers if step * 2 ** (0.5 / per_doubling) < steps)})


def half_way(step: int, per_doubling: int) -> int:
    """The next step of a schedule that is twice as dense."""
    return next(s for s in probe_steps(4 * step + 4, 2 * per_doubling) if s > step)


def is_milestone(step: int) -> bool:
    """Two steps in each doubling."""
    return step in probe_steps(4 * step, 2)

"""When to probe."""


def probe_steps(steps: int, per_doubling: int) -> list[int]:
    """Step 0, then evenly on a log axis, and the last step. Form can be learned in two steps."""
    powers = (round(2 ** (n / per_doubling)) for n in range(per_doubling * steps.bit_length()))
    # A probe just before the last one would cost as much as any other, and say nothing new.
    return sorted({0, steps, *(step for step in powers if step * 2 ** (0.5 / per_doubling) < steps)})

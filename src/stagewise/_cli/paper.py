"""The commands `theory` and `reproduce`."""

import stagewise
from stagewise._cli.commands import Command
from stagewise._cli.output import say_result
from stagewise._paper.options import ReproduceOptions
from stagewise._paper.theory.settings import TheoryOptions


def theory(options: TheoryOptions) -> object:
    """Run the paper's one-layer model, as reconstructed, and check its five claims."""
    result = stagewise.theory(**options.chosen())
    say_result(result)
    return result


def reproduce(options: ReproduceOptions) -> object:
    """Run one of the paper's experiments, with both stages measured, beside the authors' figures."""
    result = stagewise.reproduce(**options.chosen())
    say_result(result)
    return result


THEORY = Command(
    theory,
    summary="Run the paper's model, and check its five claims.",
    examples=["--schedule large", "--seeds 4 --vary r=1,2.1,4"],
)
REPRODUCE = Command(
    reproduce,
    summary="Run one of the paper's experiments.",
    examples=["counterfact --seed 10"],
    trains=True,
)

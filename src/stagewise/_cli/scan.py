"""`stagewise scan`"""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import say_json
from stagewise._cli.report import say_result


@dataclass(frozen=True)
class Options:
    base: Annotated[str | None, Option(help="The model before training.", show_default="an adapter's own")] = None
    tokenizer: Annotated[str | None, Option(help="Where the tokenizer is, if the checkpoints lack it.")] = None
    out: o.Out = None
    probe_facts: Annotated[int, Option(help="Trained facts that each checkpoint is scored on.")] = 96
    probe_pairs: o.ProbePairs = None
    seed: Annotated[int, Option(help="Seeds the choice of facts.")] = 0
    limit: o.Limit = None


def scan(
    checkpoints: Annotated[list[str], Argument(help="A Trainer's output folder, several folders, or a hub model.")],
    data: Annotated[str, Argument(help=o.PAIRS_HELP)],
    options: Options,
    loading: o.Loading,
    reading: o.Reading,
    pairs: o.Pairs = None,
    as_json: o.Json = False,
) -> None:
    """Report when form and content were learned, from checkpoints that already exist."""
    import stagewise

    named, read = checkpoints[0] if len(checkpoints) == 1 else checkpoints, reading.read_either(data)
    result = stagewise.scan(
        named, read, pairs=reading.read_pairs(pairs), **vars(options), **vars(loading), progress=True
    )
    (say_json if as_json else say_result)(result)

"""`stagewise scan`"""

from typing import Annotated

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import say_json
from stagewise._cli.report import say_result


@o.with_reading
def scan(
    reading: o.Reading,
    checkpoints: Annotated[list[str], Argument(help="A Trainer's output folder, several folders, or a hub model.")],
    data: Annotated[str, Argument(help=o.PAIRS_HELP)],
    base: Annotated[str | None, Option(help="The model before training.", show_default="an adapter's own")] = None,
    tokenizer: Annotated[str | None, Option(help="Where the tokenizer is, if the checkpoints lack it.")] = None,
    out: o.Out = None,
    probe_facts: Annotated[int, Option(help="Trained facts that each checkpoint is scored on.")] = 96,
    pairs: o.Pairs = None,
    probe_pairs: o.ProbePairs = None,
    seed: Annotated[int, Option(help="Seeds the choice of facts.")] = 0,
    device: o.Device = "auto",
    trust_remote_code: o.TrustRemoteCode = False,
    as_json: o.Json = False,
    limit: o.Limit = None,
) -> None:
    """Report when form and content were learned, from checkpoints that already exist."""
    import stagewise

    result = stagewise.scan(
        checkpoints[0] if len(checkpoints) == 1 else checkpoints,
        reading.read_either(data),
        pairs=reading.read_pairs(pairs),
        probe_pairs=probe_pairs,
        base=base,
        tokenizer=tokenizer,
        out=out,
        limit=limit,
        probe_facts=probe_facts,
        seed=seed,
        device=device,
        trust_remote_code=trust_remote_code,
        progress=True,
    )
    (say_json if as_json else say_result)(result)

"""`stagewise run`"""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Exit, Option

from stagewise._cli import options as o
from stagewise._cli.output import say, say_json
from stagewise._cli.report import say_result
from stagewise._training.settings import DEFAULT_MODEL, DEMO, Settings

_KEEP = "Keep the last checkpoint, so that the run can be extended. It is three times the size of the trained weights."


@dataclass(frozen=True)
class Options:
    model: Annotated[
        str | None,
        Option(help="A hub name, a folder, or 'tiny' to train from scratch.", show_default=DEFAULT_MODEL),
    ] = None
    out: o.Out = None
    steps: Annotated[
        int | None, Option(help="Optimizer steps.", show_default="12 epochs, or 60; tiny: 50 epochs, or 300")
    ] = None
    lr: Annotated[float | None, Option(help="AdamW's constant rate.", show_default="1e-4; LoRA: 1e-3; tiny: 2e-3")] = (
        None
    )
    batch_size: Annotated[int | None, Option(help="Facts in a step.", show_default=str(Settings.batch_size))] = None
    seed: Annotated[int | None, Option(help="Seeds every random choice.", show_default="0")] = None
    probe_facts: Annotated[
        int | None,
        Option(
            help="Trained facts that each probe scores.",
            show_default=f"{Settings.probe_facts}; no DATA: {DEMO.probe_facts}",
        ),
    ] = None
    probes_per_doubling: Annotated[
        int | None, Option(help="Probes as the step doubles.", show_default="2; tiny: 4")
    ] = None
    spectra: Annotated[
        str | None, Option(help="Layers whose spectra each probe records: 0,2-4, all or none.", show_default="middle")
    ] = None
    lora: Annotated[bool | None, Option("--lora", help="Train a LoRA adapter on every linear layer.")] = None
    lora_rank: Annotated[int | None, Option(help="The adapter's rank.", show_default=str(Settings.lora_rank))] = None
    mixed_precision: Annotated[bool | None, Option("--mixed-precision", help="Train under bfloat16 autocast.")] = None
    accumulate: Annotated[int | None, Option(help="Take each batch in this many parts.", show_default="1")] = None
    steer: Annotated[
        list[str] | None, Option(help="focus, anneal or stop; or several, between commas.", metavar="NAME")
    ] = None
    patience: Annotated[
        int | None, Option(help="Steps without progress that --steer stop allows.", show_default="5 epochs, or 100")
    ] = None
    probe_pairs: o.ProbePairs = None
    fsdp: Annotated[bool, Option("--fsdp", help="Under torchrun, shard the model and do not copy it.")] = False
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out. More --steps extend it.")] = False
    checkpoint_every: Annotated[float, Option(help="Seconds between checkpoints for --resume.")] = 300
    keep_checkpoint: Annotated[bool, Option(help=_KEEP)] = True
    limit: o.Limit = None
    hold_out: o.HoldOut = None


def run(
    *,
    data: Annotated[str | None, Argument(help=o.DATA_HELP, show_default="a sample of the built-in facts")] = None,
    options: Options,
    pairs: o.Pairs = None,
    loading: o.Loading,
    as_json: o.Json = False,
    reading: o.Reading,
) -> None:
    """Fine-tune a model on facts, and report when it learned their form and when their content."""
    facts, given = None if data is None else reading.read(data), vars(options)
    if facts is None and reading != o.Reading():
        facts = reading.read("builtin")
        demo = {"limit": DEMO.limit, "hold_out": DEMO.hold_out, "probe_facts": DEMO.probe_facts}
        given |= {name: value for name, value in demo.items() if given[name] is None}
    import stagewise
    from stagewise._record.folder import CHECKPOINT

    result = stagewise.run(facts, pairs=reading.read_pairs(pairs), **given, **vars(loading), progress=True)
    if as_json:
        say_json(result)
    else:
        say_result(result)
        if (result.folder / "model").is_dir():
            say(f"Model:  {result.folder / 'model'}", wrap=False)
        if (kept := result.folder / CHECKPOINT).is_file():
            say(
                f"Its {CHECKPOINT} takes {kept.stat().st_size / 1e6:,.1f} MB, and lets --resume --steps N extend the "
                "run without repeating it. Delete it, or decline it with --no-keep-checkpoint.",
                style="dim",
            )
    if result.status == "diverged":
        raise Exit(1)

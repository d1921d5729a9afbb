"""`stagewise run`"""

from typing import Annotated

from typer import Argument, Exit, Option

from stagewise._cli import options as o
from stagewise._cli.output import say, say_json
from stagewise._cli.report import say_result
from stagewise._training.settings import DEFAULT_MODEL, DEMO, Settings


@o.with_reading
def run(
    reading: o.Reading,
    data: Annotated[str | None, Argument(help=o.DATA_HELP, show_default="a sample of the built-in facts")] = None,
    model: Annotated[
        str | None,
        Option(help="A hub name, a folder, or 'tiny' to train from scratch.", show_default=DEFAULT_MODEL),
    ] = None,
    out: o.Out = None,
    steps: Annotated[
        int | None, Option(help="Optimizer steps.", show_default="12 epochs, or 60; tiny: 50 epochs, or 300")
    ] = None,
    lr: Annotated[
        float | None, Option(help="AdamW's constant rate.", show_default="1e-4; LoRA: 1e-3; tiny: 2e-3")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Facts in a step.", show_default=str(Settings.batch_size))] = None,
    seed: Annotated[int | None, Option(help="Seeds every random choice.", show_default="0")] = None,
    probe_facts: Annotated[
        int | None,
        Option(
            help="Trained facts that each probe scores.",
            show_default=f"{Settings.probe_facts}; no DATA: {DEMO.probe_facts}",
        ),
    ] = None,
    probes_per_doubling: Annotated[
        int | None, Option(help="Probes as the step doubles.", show_default="2; tiny: 4")
    ] = None,
    spectra: Annotated[
        str | None, Option(help="Layers whose spectra each probe records: 0,2-4, all or none.", show_default="middle")
    ] = None,
    lora: Annotated[bool, Option("--lora", help="Train a LoRA adapter on every linear layer.")] = False,
    lora_rank: Annotated[int | None, Option(help="The adapter's rank.", show_default=str(Settings.lora_rank))] = None,
    mixed_precision: Annotated[bool, Option("--mixed-precision", help="Train under bfloat16 autocast.")] = False,
    accumulate: Annotated[int | None, Option(help="Take each batch in this many parts.", show_default="1")] = None,
    steer: Annotated[
        list[str] | None, Option(help="focus, anneal or stop; or several, between commas.", metavar="NAME")
    ] = None,
    patience: Annotated[
        int | None, Option(help="Steps without progress that --steer stop allows.", show_default="5 epochs, or 100")
    ] = None,
    pairs: o.Pairs = None,
    probe_pairs: o.ProbePairs = None,
    fsdp: Annotated[bool, Option("--fsdp", help="Under torchrun, shard the model and do not copy it.")] = False,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out, with its own settings.")] = False,
    checkpoint_every: Annotated[float, Option(help="Seconds between checkpoints for --resume.")] = 300,
    device: o.Device = "auto",
    trust_remote_code: o.TrustRemoteCode = False,
    as_json: o.Json = False,
    limit: o.Limit = None,
    hold_out: o.HoldOut = None,
) -> None:
    """Fine-tune a model on facts, and report when it learned their form and when their content."""
    facts = None if data is None else reading.read(data)
    if facts is None and reading != o.Reading():
        facts = reading.read("builtin")
        limit = DEMO.limit if limit is None else limit
        hold_out = DEMO.hold_out if hold_out is None else hold_out
        probe_facts = DEMO.probe_facts if probe_facts is None else probe_facts
    import stagewise

    result = stagewise.run(
        facts,
        model=model,
        out=out,
        steps=steps,
        lr=lr,
        batch_size=batch_size,
        seed=seed,
        limit=limit,
        hold_out=hold_out,
        probe_facts=probe_facts,
        probes_per_doubling=probes_per_doubling,
        spectra=spectra,
        lora=lora or None,
        lora_rank=lora_rank,
        mixed_precision=mixed_precision or None,
        accumulate=accumulate,
        steer=steer or None,
        patience=patience,
        pairs=reading.read_pairs(pairs),
        probe_pairs=probe_pairs,
        fsdp=fsdp,
        resume=resume,
        checkpoint_every=checkpoint_every,
        device=device,
        trust_remote_code=trust_remote_code,
        progress=True,
    )
    if as_json:
        say_json(result)
    else:
        say_result(result)
        if (result.folder / "model").is_dir():
            say(f"Model:  {result.folder / 'model'}", wrap=False)
    if result.status == "diverged":
        raise Exit(1)

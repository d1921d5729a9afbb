"""`stagewise spectrum` and `stagewise edit`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import say, say_json
from stagewise._cli.report import say_result
from stagewise._errors import InputError

_MATRICES = "Any of q, k, v, o, qkv, gate, up, down, attention, mlp and all, between commas"
Model = Annotated[str, Argument(help="A hub name, a model's folder, or a LoRA adapter's.")]
Base = Annotated[str | None, Option(help="Work on the change from this model.", show_default="an adapter's own")]
Layers = Annotated[str | None, Option(help="As in 0,2-4. They count from 0, ends included.", show_default="all")]
PerHead = Annotated[bool, Option("--per-head", help="Take each head's part of q, k, v and o alone.")]
Names = Annotated[
    list[str] | None, Option(help="For an unknown family: a matrix's module, as in v=attn.wv.", metavar="MATRIX=MODULE")
]
Keep = Annotated[list[str] | None, Option(help="top:SHARE, bottom:SHARE or range:FROM-TO.", metavar="BAND")]
Drop = Annotated[list[str] | None, Option(help="Keep all but this band.", metavar="BAND")]
Limit = Annotated[int, Option(help="Score at most this many of the facts.")]
Seed = Annotated[int, Option(help="Seeds every random choice.")]


def _names(pairs: list[str] | None) -> dict[str, str]:
    if bad := [pair for pair in pairs or () if pair.count("=") != 1]:
        raise InputError(f"--name is {bad[0]!r}. Give a matrix and its module, as in v=attn.wv.")
    return {matrix.strip().lower(): module.strip() for matrix, module in (pair.split("=") for pair in pairs or ())}


@o.with_reading
def spectrum(
    reading: o.Reading,
    model: Model,
    base: Base = None,
    data: Annotated[str | None, Option(help="Facts, to find which band holds form and which content.")] = None,
    matrices: Annotated[
        str | None,
        Option(help=_MATRICES + "; or the products qk and ov.", show_default="all; with --data and no base, attention"),
    ] = None,
    layers: Layers = None,
    per_head: PerHead = False,
    name: Names = None,
    shares: Annotated[str | None, Option(help="The shares to keep of each end, as in 0.1,0.5,0.9.")] = None,
    keep: Keep = None,
    drop: Drop = None,
    controls: Annotated[int, Option(help="Random draws of each control.")] = 1,
    limit: Limit = 96,
    seed: Seed = 0,
    out: o.Out = None,
    device: o.Device = "auto",
    trust_remote_code: o.TrustRemoteCode = False,
    as_json: o.Json = False,
) -> None:
    """Show a model's spectra and, with --data, where form and content sit in them."""
    import stagewise

    try:
        numbers = None if shares is None else [float(share) for share in shares.split(",")]
    except ValueError:
        raise InputError(f"--shares is {shares!r}. Give numbers between commas, as in 0.1,0.5,0.9.") from None
    result = stagewise.spectrum(
        model,
        base=base,
        data=None if data is None else reading.read(data),
        matrices=matrices,
        layers=layers,
        per_head=per_head,
        names=_names(name),
        shares=numbers,
        keep=keep or (),
        drop=drop or (),
        controls=controls,
        limit=limit,
        seed=seed,
        out=out,
        device=device,
        trust_remote_code=trust_remote_code,
        progress=True,
    )
    (say_json if as_json else say_result)(result)


@o.with_reading
def edit(
    reading: o.Reading,
    model: Model,
    out: Annotated[Path, Option(help="A new folder for the edited model.")],
    keep: Keep = None,
    drop: Drop = None,
    matrices: Annotated[str, Option(help=_MATRICES + ".")] = "attention",
    layers: Layers = None,
    base: Base = None,
    per_head: PerHead = False,
    name: Names = None,
    search: Annotated[
        str | None, Option(help="Facts on which to find the best edit of one matrix.", metavar="DATA")
    ] = None,
    limit: Limit = 192,
    seed: Seed = 0,
    device: o.Device = "auto",
    trust_remote_code: o.TrustRemoteCode = False,
    as_json: o.Json = False,
) -> None:
    """Save a copy of a model with one band of its matrices kept."""
    import stagewise

    result = stagewise.edit(
        model,
        out=out,
        keep=keep or (),
        drop=drop or (),
        matrices=matrices,
        layers=layers,
        base=base,
        per_head=per_head,
        names=_names(name),
        search=None if search is None else reading.read(search),
        limit=limit,
        seed=seed,
        device=device,
        trust_remote_code=trust_remote_code,
        progress=True,
    )
    if as_json:
        say_json(result)
        return
    for sentence in result.summary:
        say(sentence)
    if result.out:
        say(f"Model: {result.out}", wrap=False)

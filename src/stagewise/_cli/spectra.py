"""`stagewise spectrum` and `stagewise edit`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import say, say_json
from stagewise._cli.report import say_result
from stagewise._errors import InputError

_MATRICES = "Any of q, k, v, o, qkv, gate, up, down, attention, mlp and all, between commas"
Model = Annotated[str, Argument(help="A hub name, a model's folder, or a LoRA adapter's.")]
Limit = Annotated[int, Option(help="Score at most this many of the facts.")]
_NAME_HELP = "For an unknown family: a matrix's module, as in v=attn.wv."


@dataclass(frozen=True)
class Options(o.Loading):
    """What `spectrum` and `edit` share."""

    base: Annotated[str | None, Option(help="Work on the change from this model.", show_default="an adapter's own")] = (
        None
    )
    layers: Annotated[str | None, Option(help="As in 0,2-4. They count from 0, ends included.", show_default="all")] = (
        None
    )
    per_head: Annotated[bool, Option("--per-head", help="Take each head's part of q, k, v and o alone.")] = False
    names: Annotated[list[str] | None, Option("--name", help=_NAME_HELP, metavar="MATRIX=MODULE")] = None
    keep: Annotated[list[str] | None, Option(help="top:SHARE, bottom:SHARE or range:FROM-TO.", metavar="BAND")] = None
    drop: Annotated[list[str] | None, Option(help="Keep all but this band.", metavar="BAND")] = None
    seed: Annotated[int, Option(help="Seeds every random choice.")] = 0

    def arguments(self) -> dict[str, Any]:
        if bad := [pair for pair in self.names or () if pair.count("=") != 1]:
            raise InputError(f"--name is {bad[0]!r}. Give a matrix and its module, as in v=attn.wv.")
        names = {matrix.strip().lower(): module.strip() for matrix, module in (n.split("=") for n in self.names or ())}
        return vars(self) | {"names": names, "keep": self.keep or (), "drop": self.drop or (), "progress": True}


def spectrum(
    *,
    model: Model,
    data: Annotated[str | None, Option(help="Facts, to find which band holds form and which content.")] = None,
    matrices: Annotated[
        str | None,
        Option(help=_MATRICES + "; or the products qk and ov.", show_default="all; with --data and no base, attention"),
    ] = None,
    shares: Annotated[str | None, Option(help="The shares to keep of each end, as in 0.1,0.5,0.9.")] = None,
    controls: Annotated[int, Option(help="Random draws of each control.")] = 1,
    limit: Limit = 96,
    out: o.Out = None,
    options: Options,
    as_json: o.Json = False,
    reading: o.Reading,
) -> None:
    """Show a model's spectra and, with --data, where form and content sit in them."""
    import stagewise

    try:
        numbers = None if shares is None else [float(share) for share in shares.split(",")]
    except ValueError:
        raise InputError(f"--shares is {shares!r}. Give numbers between commas, as in 0.1,0.5,0.9.") from None
    facts = None if data is None else reading.read(data)
    result = stagewise.spectrum(
        model,
        data=facts,
        matrices=matrices,
        shares=numbers,
        controls=controls,
        limit=limit,
        out=out,
        **options.arguments(),
    )
    (say_json if as_json else say_result)(result)


def edit(
    *,
    model: Model,
    out: Annotated[Path, Option(help="A new folder for the edited model.")],
    matrices: Annotated[str, Option(help=_MATRICES + ".")] = "attention",
    search: Annotated[
        str | None, Option(help="Facts on which to find the best edit of one matrix.", metavar="DATA")
    ] = None,
    limit: Limit = 192,
    options: Options,
    as_json: o.Json = False,
    reading: o.Reading,
) -> None:
    """Save a copy of a model with one band of its matrices kept."""
    import stagewise

    facts = None if search is None else reading.read(search)
    result = stagewise.edit(model, out=out, matrices=matrices, search=facts, limit=limit, **options.arguments())
    if as_json:
        say_json(result)
        return
    for sentence in result.summary:
        say(sentence)
    if result.out:
        say(f"Model: {result.out}", wrap=False)

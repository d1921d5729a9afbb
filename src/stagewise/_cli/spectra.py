"""`stagewise spectrum` and `stagewise edit`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typer import Argument, Option

import stagewise
from stagewise._cli import options as o
from stagewise._cli.options import option
from stagewise._cli.output import say, say_result
from stagewise._errors import InputError

_MATRICES = "Any of q, k, v, o, qkv, gate, up, down, attention, mlp and all, between commas"


@dataclass(frozen=True)
class Editing(o.Placing):
    """What the two commands share."""

    model: str = Argument(help="A hub name, a model's folder, or a LoRA adapter's.")
    base: str | None = option("Work on the change from this model.", "an adapter's own")
    layers: str | None = option("As in 0,2-4. They count from 0, ends included.", "all")
    per_head: bool = Option(False, "--per-head", help="Take each head's part of q, k, v and o alone.")
    names: list[str] | None = option("For an unknown family: a matrix's module, as in v=attn.wv.", False, "--name")
    keep: list[str] | None = option("top:SHARE, bottom:SHARE or range:FROM-TO.", metavar="BAND")
    drop: list[str] | None = option("Keep all but this band.", metavar="BAND")
    seed: int = Option(0, help="Seeds every random choice.")
    dtype: str = Option("auto", help="The precision in which facts are scored. auto is float32, which rounds no edit.")

    def arguments(self, **more: Any) -> dict[str, Any]:
        if bad := [pair for pair in self.names or () if pair.count("=") != 1]:
            raise InputError(f"--name is {bad[0]!r}. Give a matrix and its module, as in v=attn.wv.")
        names = {matrix.strip().lower(): module.strip() for matrix, module in (n.split("=") for n in self.names or ())}
        return vars(self) | more | {"names": names, "keep": self.keep or (), "drop": self.drop or (), "progress": True}


def spectrum(
    editing: Editing,
    reading: o.Reading,
    data: str | None = option("Facts, to find which band holds form and which content."),
    matrices: str | None = option(
        _MATRICES + "; or the products qk and ov.", "all; with --data and no base, attention"
    ),
    shares: str | None = option("The shares to keep of each end, as in 0.1,0.5,0.9."),
    controls: int = Option(1, help="Random draws of each control."),
    limit: int = Option(96, help="Score at most this many of the facts."),
    out: o.Out = None,
) -> object:
    """Show a model's spectra and, with --data, where form and content sit in them."""
    try:
        numbers = None if shares is None else [float(share) for share in shares.split(",")]
    except ValueError:
        raise InputError(f"--shares is {shares!r}. Give numbers between commas, as in 0.1,0.5,0.9.") from None
    facts = None if data is None else reading.read(data)
    given = {"matrices": matrices, "shares": numbers, "controls": controls, "limit": limit, "out": out}
    say_result(result := stagewise.spectrum(data=facts, **editing.arguments(**given)))
    return result


def edit(
    editing: Editing,
    reading: o.Reading,
    out: Path = Option(help="A new folder for the edited model."),
    matrices: str = Option("attention", help=_MATRICES + "."),
    search: str | None = option("Facts on which to find the best edit of one matrix.", metavar="DATA"),
    limit: int = Option(192, help="Score at most this many of the facts."),
) -> object:
    """Save a copy of a model with one band of its matrices kept."""
    facts = None if search is None else reading.read(search)
    result = stagewise.edit(out=out, matrices=matrices, search=facts, limit=limit, **editing.arguments())
    for sentence in result.summary:
        say(sentence)
    if result.out:
        say(f"Model: {result.out}", wrap=False)
    return result

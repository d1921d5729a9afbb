"""`stagewise theory` and `stagewise reproduce`"""

from dataclasses import dataclass, fields, make_dataclass
from typing import Any

from typer import Argument, Option

import stagewise
from stagewise._cli import options as o
from stagewise._cli.options import option
from stagewise._cli.output import say_result
from stagewise._errors import InputError
from stagewise._paper.presets import EXPERIMENTS, GPT2
from stagewise._paper.theory.settings import SEEDS, TYPES, Setting, check_name
from stagewise._training.settings import TINY

_VARY = "Sweep a parameter, as in --vary r=1,2,3. Twice gives a phase diagram."


def _option(default: object, help: str, choices: tuple[str, ...] = (), least: float = 0) -> Any:
    return Option(default, help=help, metavar="|".join(choices) or None)


Parameters = make_dataclass("Parameters", [(f.name, f.type, _option(f.default, **f.metadata)) for f in fields(Setting)])


def theory(
    parameters: Parameters,  # type: ignore[valid-type]
    seeds: int = Option(SEEDS, help="How many seeds to run."),
    seed: int = Option(0, help="The first seed."),
    vary: list[str] | None = option(_VARY, metavar="NAME=A,B,..."),
    out: o.Out = None,
    device: o.Device = "auto",
) -> object:
    """Run the paper's one-layer model, as reconstructed, and check its five claims."""
    varied, given = dict(map(_values, vary or ())), vars(parameters)
    if len(varied) < len(vary or ()):
        raise InputError("--vary names a parameter twice. Put all its values in one list.")
    result = stagewise.theory(seeds=seeds, seed=seed, vary=varied, out=out, device=device, progress=True, **given)
    say_result(result)
    return result


def _values(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    name = name.strip().replace("-", "_")
    check_name(name)
    try:
        return name, [TYPES[name](value.strip()) for value in values.split(",")]
    except ValueError:
        raise InputError(f"--vary {text}: give values of {name} between commas, as in d=5,10,20.") from None


@dataclass(frozen=True)
class Reproducing:
    full: bool = Option(False, "--full", help="Run at the authors' size, which needs a GPU.")
    data: str | None = option("Your copy of the data.", "downloaded")
    test: str | None = option("Proteins: the held-out chains, as in CB513.csv.")
    classes: int | None = option("Proteins: 3 or 8 classes of structure.", "3")
    model: str | None = option("A hub name or a folder.", f"{GPT2}; proteins: {TINY}")
    steps: int | None = option("Optimizer steps.", "the preset's")
    lr: float | None = option("AdamW's learning rate.", "the preset's")
    limit: int | None = option("Train on this many facts or chains.", "the preset's")
    seed: int = Option(0, help="Seeds every random choice.")
    out: o.Out = None
    resume: bool = Option(False, "--resume", help="Continue the run in --out. Repeat its other options.")
    device: o.Device = "auto"
    revision: o.Revision = None


def reproduce(options: Reproducing, experiment: str = Argument(help=f"One of {', '.join(EXPERIMENTS)}.")) -> object:
    """Run one of the paper's experiments, with both stages measured, beside the authors' figures."""
    say_result(result := stagewise.reproduce(experiment, **vars(options), progress=True))
    return result

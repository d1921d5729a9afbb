"""`stagewise theory`"""

from dataclasses import field, fields, make_dataclass
from typing import Annotated, Any

from typer import Option

from stagewise._cli import options as o
from stagewise._cli.output import say_json
from stagewise._cli.report import say_result
from stagewise._errors import InputError
from stagewise._paper.theory.settings import SEEDS, TYPES, Setting, check_name


def _option(about: Any) -> Any:
    return Option(help=about["help"], metavar="|".join(about.get("choices", ())) or None)


Parameters = make_dataclass(
    "Parameters", [(f.name, Annotated[f.type, _option(f.metadata)], field(default=f.default)) for f in fields(Setting)]
)


def theory(
    *,
    seeds: Annotated[int, Option(help="How many seeds to run.")] = SEEDS,
    seed: Annotated[int, Option(help="The first seed.")] = 0,
    vary: Annotated[
        list[str] | None,
        Option(help="Sweep a parameter, as in --vary r=1,2,3. Twice gives a phase diagram.", metavar="NAME=A,B,..."),
    ] = None,
    out: o.Out = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
    parameters: Parameters,  # type: ignore[valid-type]
) -> None:
    """Run the paper's one-layer model, as reconstructed, and check its five claims."""
    import stagewise

    varied = dict(map(_values, vary or ()))
    if len(varied) < len(vary or ()):
        raise InputError("--vary names a parameter twice. Put all its values in one list.")
    result = stagewise.theory(
        seeds=seeds, seed=seed, vary=varied, out=out, device=device, progress=True, **vars(parameters)
    )
    (say_json if as_json else say_result)(result)


def _values(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    name = name.strip().replace("-", "_")
    check_name(name)
    try:
        return name, [TYPES[name](value.strip()) for value in values.split(",")]
    except ValueError:
        raise InputError(f"--vary {text}: give values of {name} between commas, as in d=5,10,20.") from None

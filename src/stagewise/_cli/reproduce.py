"""`stagewise reproduce`"""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Exit, Option

from stagewise._cli import options as o
from stagewise._cli.output import say_json
from stagewise._cli.report import say_result
from stagewise._paper.presets import EXPERIMENTS, GPT2
from stagewise._training.settings import TINY

_PRESET = "the preset's"


@dataclass(frozen=True)
class Options:
    full: Annotated[bool, Option("--full", help="Run at the authors' size, which needs a GPU.")] = False
    data: Annotated[str | None, Option(help="Your copy of the data.", show_default="downloaded")] = None
    test: Annotated[str | None, Option(help="Proteins: the held-out chains, as in CB513.csv.")] = None
    classes: Annotated[int | None, Option(help="Proteins: 3 or 8 classes of structure.", show_default="3")] = None
    model: Annotated[str | None, Option(help="A hub name or a folder.", show_default=f"{GPT2}; proteins: {TINY}")] = (
        None
    )
    steps: Annotated[int | None, Option(help="Optimizer steps.", show_default=_PRESET)] = None
    lr: Annotated[float | None, Option(help="AdamW's rate.", show_default=_PRESET)] = None
    limit: Annotated[int | None, Option(help="Train on this many facts or chains.", show_default=_PRESET)] = None
    seed: Annotated[int, Option(help="Seeds every random choice.")] = 0
    out: o.Out = None
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out. Repeat its other options.")] = False
    device: o.Device = "auto"


def reproduce(
    experiment: Annotated[str, Argument(help=f"One of {', '.join(EXPERIMENTS)}.")],
    options: Options,
    as_json: o.Json = False,
) -> None:
    """Run one of the paper's experiments, with both stages measured, beside the authors' figures."""
    import stagewise

    result = stagewise.reproduce(experiment, **vars(options), progress=True)
    (say_json if as_json else say_result)(result)
    if result.status == "diverged":
        raise Exit(1)

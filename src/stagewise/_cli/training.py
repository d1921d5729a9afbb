"""The commands `run` and `teach`."""

from pathlib import Path

from pydantic import Field

import stagewise
from stagewise._cli.commands import Command
from stagewise._cli.gate import GateWithCurves
from stagewise._cli.output import say, say_result, say_saved_models, say_summary
from stagewise._options.base import Options
from stagewise._runs.options import RunOptions
from stagewise._teaching.options import TeachOptions


class Repeating(Options):
    """How often a run is repeated."""

    seeds: int = Field(default=1, ge=1)
    """Run this many seeds, from --seed on, and report their mean and one verdict."""


def run(options: RunOptions, repeating: Repeating) -> object:
    """Fine-tune a model on facts or text, and report when it learned their form and when their content."""
    from stagewise._api.seeds import run_seeds, seeds_to_run
    from stagewise._record.folder import CHECKPOINT

    seeds = seeds_to_run(options, repeating.seeds)
    if len(seeds) > 1:
        comparison = run_seeds(options, seeds)
        say_summary(comparison)
        return comparison

    result = stagewise.run(**options.chosen())
    say_result(result)
    say_saved_models(result)
    _say_size_of_checkpoint(result.folder / CHECKPOINT)
    return result


def _say_size_of_checkpoint(checkpoint: Path) -> None:
    if not checkpoint.is_file():
        return
    megabytes = checkpoint.stat().st_size / 1e6
    say(
        f"Its {checkpoint.name} takes {megabytes:,.1f} MB, for --resume. --no-keep-checkpoint declines it.", style="dim"
    )


def teach(options: TeachOptions) -> object:
    """Teach a model facts or documents, with drills that carry them to other wordings and limit the harm."""
    result = stagewise.teach(**options.chosen())
    say_result(result)
    say_saved_models(result)
    return result


RUN = Command(
    run,
    summary="Fine-tune a model, and see what it learns and when.",
    examples=[
        "facts.csv --model distilbert/distilgpt2 --out runs/mine",
        "--resume --out runs/mine --steps 500",
        "--config runs/mine/config.yaml --seed 1",
    ],
    gate=GateWithCurves,
    trains=True,
)
TEACH = Command(
    teach,
    summary="Teach a model facts, or to answer from documents.",
    examples=[
        "facts.csv --model distilbert/distilgpt2 --out taught",
        "docs/ --model HuggingFaceTB/SmolLM2-135M-Instruct --questions questions.csv",
    ],
    gate=GateWithCurves,
    trains=True,
)

"""`stagewise teach`"""

from dataclasses import dataclass

from typer import Argument, Option

import stagewise
from stagewise._cli import options as o
from stagewise._cli.deciding import Deciding
from stagewise._cli.options import option
from stagewise._cli.output import say_result, say_saved_models
from stagewise._training.settings import DEFAULT_MODEL

_DATA = "A table of facts or chats, a document or a folder of them, a run folder, or a name such as builtin."


@dataclass(frozen=True)
class Teaching(o.LoadingToTrain):
    model: str | None = option("A hub name or a folder.", DEFAULT_MODEL)
    out: o.Out = None
    steps: int | None = option("Optimizer steps.", "8 epochs, at least 56")
    lr: float | None = option("A step's size, as a share of the residual stream. It is not AdamW's scale.", "0.012")
    batch_size: int | None = option("Your texts in a step.", "16")
    seed: int | None = option("Seeds every random choice.", "0")
    limit: o.Limit = None
    hold_out: o.HoldOut = None
    probe_facts: int | None = option("Trained facts that each probe scores.", "64")
    probes_per_doubling: int | None = option("Probes as the step doubles.", "1")
    own_text: o.OwnText = None
    judge: o.Judge = None
    outside: o.Outside = None
    lora: bool | None = option("Train a LoRA adapter on the same layers, and save it too.", False, "--lora")
    lora_rank: int | None = option("The adapter's rank.", "128")
    mixed_precision: bool | None = option("Train under bfloat16 autocast.", False, "--mixed-precision")
    resume: bool = Option(False, "--resume", help="Continue the run in --out.")
    checkpoint_every: float = Option(300, help="Seconds between checkpoints for --resume.")


def teach(
    teaching: Teaching, reading: o.Reading, deciding: Deciding, data: str | None = Argument(None, help=_DATA)
) -> object:
    """Teach a model facts, with drills that carry them to other wordings and limit the harm."""
    say_result(result := stagewise.teach(None if data is None else reading.read(data), **vars(teaching), progress=True))
    say_saved_models(result)
    return result

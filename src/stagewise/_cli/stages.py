"""`stagewise run` and `stagewise scan`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typer import Argument, Option

import stagewise
from stagewise._cli import options as o
from stagewise._cli.deciding import Deciding
from stagewise._cli.options import option
from stagewise._cli.output import say, say_result, say_saved_models, say_summary
from stagewise._errors import InputError, require_count
from stagewise._training.settings import DEFAULT_MODEL, DEMO, Settings

_PROBED = f"{Settings.probe_facts}; no DATA: {DEMO.probe_facts}"
_KEEP = "Keep the last checkpoint, so that the run can be extended. It is three times the size of the trained weights."


@dataclass(frozen=True)
class Training(o.LoadingToTrain):
    model: str | None = option("A hub name, a folder, or 'tiny' to train from scratch.", DEFAULT_MODEL)
    out: o.Out = None
    steps: int | None = option("Optimizer steps.", "12 epochs, at least 60; tiny: 50 epochs, at least 300")
    lr: float | None = option("AdamW's constant learning rate.", "1e-4; LoRA: 1e-3; tiny: 2e-3")
    batch_size: int | None = option("Examples in a step.", str(Settings.batch_size))
    seed: int | None = option("Seeds every random choice.", "0")
    limit: o.Limit = None
    hold_out: o.HoldOut = None
    probe_facts: int | None = option("Trained facts, or passages of running text, that each probe scores.", _PROBED)
    probe_pairs: o.ProbePairs = None
    own_text: o.OwnText = None
    judge: o.Judge = None
    outside: o.Outside = None
    probes_per_doubling: int | None = option("Probes as the step doubles.", "2; tiny: 4")
    spectra: str | None = option("Layers whose spectra each probe records: 0,2-4, all or none.", "middle")
    lora: bool | None = option("Train a LoRA adapter on every linear layer.", False, "--lora")
    lora_rank: int | None = option("The adapter's rank.", str(Settings.lora_rank))
    mixed_precision: bool | None = option("Train under bfloat16 autocast.", False, "--mixed-precision")
    accumulate: int | None = option("Take each batch in this many parts.", "1")
    gradient_checkpointing: bool = Option(
        False, "--gradient-checkpointing", help="Save memory by running each block twice."
    )
    steer: list[str] | None = option("focus, anneal or stop; or several, between commas.", metavar="NAME")
    patience: int | None = option("Steps without progress that --steer stop allows.", "5 epochs, at least 100")
    fsdp: bool = Option(False, "--fsdp", help="Under torchrun, shard the model and do not copy it.")
    resume: bool = Option(False, "--resume", help="Continue the run in --out. With more --steps, extend it.")
    checkpoint_every: float = Option(300, help="Seconds between checkpoints for --resume.")
    keep_checkpoint: bool = Option(True, help=_KEEP)


def run(
    training: Training,
    reading: o.Reading,
    deciding: Deciding,
    data: str | None = Argument(None, help=o.DATA_HELP, show_default="a sample of the built-in facts"),
    pairs: o.Pairs = None,
    seeds: int = Option(1, help="Run this many seeds, from --seed on, and report their mean and one verdict."),
) -> object:
    """Fine-tune a model on facts or text, and report when it learned their form and when their content."""
    from stagewise._record.folder import CHECKPOINT

    facts, given = None if data is None else reading.read_either(data), dict(vars(training))
    if facts is None and training.resume and training.out and not _holds_runs(training.out):
        raise InputError(f"There is no run to resume in {training.out}. Check --out, or drop --resume to start one.")
    if facts is None and reading != o.Reading():
        facts = reading.read("builtin")
        given |= {name: getattr(DEMO, name) for name in ("limit", "hold_out", "probe_facts") if given[name] is None}
    require_count("--seeds", seeds, 1)
    given |= {"data": facts, "pairs": reading.read_pairs(pairs), "progress": True}
    earlier = sorted(training.out.glob("seed-*/run.json")) if training.resume and training.out else []
    if numbers := [int(n) for path in earlier if (n := path.parent.name[5:]).isdecimal() and seeds == 1]:
        seeds, given["seed"] = len(numbers), min(numbers)
    if seeds > 1:
        return _over_seeds(seeds, given)
    say_result(result := stagewise.run(**given))
    say_saved_models(result)
    if (kept := result.folder / CHECKPOINT).is_file():
        cost = f"Its {CHECKPOINT} takes {kept.stat().st_size / 1e6:,.1f} MB, and lets --resume --steps N extend the run"
        say(f"{cost} without repeating it. Delete it, or decline it with --no-keep-checkpoint.", style="dim")
    return result


def _holds_runs(out: Path) -> bool:
    """Whether the folder is a run, or holds the runs of several seeds."""
    return (out / "run.json").is_file() or any(out.glob("seed-*/run.json"))


def _was_demo(out: Path) -> bool:
    """Whether the seeds in the folder were started on the built-in facts."""
    from stagewise._data.datasets.builtin import BUILTIN
    from stagewise._record.opening import read_manifest

    return {read_manifest(path.parent).origin.source for path in out.glob("seed-*/run.json")} == {BUILTIN}


def _over_seeds(seeds: int, given: dict[str, Any]) -> object:
    """Each seed has a run folder inside --out, and the report on them all lies beside those."""
    from stagewise._files import check_report
    from stagewise._models.ranks import launched
    from stagewise._record.opening import choose_folder

    ranks, first, resume = launched(given["device"])[0], given["seed"] or 0, given["resume"]
    if resume and not (given["out"] and any(given["out"].glob("seed-*"))):
        raise InputError(
            "--resume with --seeds needs the --out that holds their folders. Repeat the first command with it."
        )
    out = given["out"] if resume else ranks.first(lambda: choose_folder(given["out"], "seeds"))
    check_report(out / "report.html")
    each: list[dict[str, Any]] = [{"seed": seed, "out": out / f"seed-{seed}"} for seed in range(first, first + seeds)]
    if resume and given["data"] is None and _was_demo(out):
        for run_options in each:  # A seed that had not begun needs no data, and starts now.
            run_options["resume"] = _holds_runs(run_options["out"])
    runs = [stagewise.run(**given | own).folder for own in each]
    say_summary(
        comparison := ranks.first(lambda: stagewise.compare(runs, out=out / "report.html", judge=given["judge"]))
    )
    return comparison


@dataclass(frozen=True)
class Scanning(o.Loading):
    base: str | None = option("The model before training.", "an adapter's own")
    tokenizer: str | None = option("Where the tokenizer is, if the checkpoints lack it.")
    out: o.Out = None
    limit: o.Limit = None
    probe_facts: int = Option(96, help="Trained facts, or passages, that each checkpoint is scored on.")
    probe_pairs: o.ProbePairs = None
    own_text: o.OwnText = None
    judge: o.Judge = None
    outside: o.Outside = None
    seed: int = Option(0, help="Seeds the choice of facts.")


def scan(
    scanning: Scanning,
    reading: o.Reading,
    deciding: Deciding,
    checkpoints: list[str] = Argument(help="A Trainer's output folder, several folders, or a hub model."),
    data: str = Argument(help=o.PAIRS_HELP),
    pairs: o.Pairs = None,
) -> object:
    """Report when form and content were learned, from checkpoints that already exist."""
    named, read = checkpoints[0] if len(checkpoints) == 1 else checkpoints, reading.read_either(data)
    say_result(result := stagewise.scan(named, read, pairs=reading.read_pairs(pairs), **vars(scanning), progress=True))
    return result

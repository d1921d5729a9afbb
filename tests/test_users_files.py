"""No command replaces, moves or removes a file that stagewise did not write."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import loops
import pytest
import typer
from loops import RECORDS, TOKENIZER

import stagewise
from stagewise._cli import app
from stagewise._files import RECEIPT
from stagewise._record.opening import open_run
from stagewise._training.trainer import Trainer

QUICK = "--steps 2 --probes-per-doubling 1"
# Names that a user may have, and that are near to ours.
BESIDE_A_RUN = (
    "notes.txt",
    "download.partial",
    "report.html.partial",
    "checkpoint.safetensors.partial",
    "upload.partial/part-1",
    "logs/20240101.parquet",
    "shards/00000007.parquet",
    "probes/notes.txt",
)
IN_THE_WAY = (
    "index.html",
    "comparison.html",
    "report.html",
    "table.csv",
    "new.csv.partial",
    "items.parquet",
    "probes.jsonl",
    "model/shipped.gguf",
    "figures/losses.png",
    "figures/stages.svg",
    "others/logo.svg",
    "seeds/report.html",
    "seeds/seed-0/notes.txt",
)


def plant(folder, names):
    """Write a user's files, and return what each holds."""
    planted = {}
    for name in names:
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        planted[path] = f"This is my own {name}.".encode()
        path.write_bytes(planted[path])
    return planted


def changed(planted):
    return [str(path) for path, content in planted.items() if not path.is_file() or path.read_bytes() != content]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def inputs():
    Path("facts.json").write_text(json.dumps(RECORDS[:12]))
    for part in (loops.fresh_model(), TOKENIZER):
        part.save_pretrained("base")


def test_every_command_leaves_a_users_files_as_they_were(inputs, cli):
    starting_a_folder = [
        f"run facts.json --model base {QUICK}",
        f"run facts.json --model base {QUICK} --resume",
        f"run facts.json --model base {QUICK} --seeds 2",
        f"teach facts.json --model base {QUICK}",
        f"teach facts.json --model base {QUICK} --resume",
        "scan base facts.json",
        "spectrum base",
        "edit base --keep top:0.5",
        "theory",
        "reproduce counterfact --data facts.json --model base",
        "reproduce counterfact --data facts.json --model base --resume",
    ]
    refused = [
        *(f"{command} --out ." for command in starting_a_folder),
        f"run facts.json --model base {QUICK} --seeds 2 --resume --out seeds",
        "run facts.json --model base --curves table.csv",
        "facts facts.json --out table.csv",
        "score facts.json --model base --items table.csv",
        "report run --out index.html",
        "report run --charts figures",
        "report run scanned",
        "report base run/model --data facts.json",
        "report base --data facts.json --out index.html",
    ]
    allowed = [
        "run --resume --out run --steps 3",
        "teach --resume --out taught",
        "ask taught Where?",
        "scan base facts.json --out scanned",
        "report run --charts others --curves curves.csv",
        "report run --charts others",
        "report run scanned --out both.html",
        "report run scanned --out both.html",
        "facts facts.json --out new.csv",
    ]
    writes_nothing = {"ask"}
    assert {command.split()[0] for command in refused} == set(typer.main.get_command(app).commands) - writes_nothing

    cli(*f"run facts.json --model base {QUICK} --out run".split())
    cli(*f"teach facts.json --model base {QUICK} --out taught".split())
    cli("scan", "base", "facts.json", "--out", "scanned")
    Path("taught/events.jsonl").write_text("")
    planted = plant(".", IN_THE_WAY)
    Path(".lock").touch()
    for folder in ("run", "taught", "scanned"):
        planted |= plant(folder, BESIDE_A_RUN)

    before = snapshot(".")
    for command in refused:
        error = cli(*command.split(), "--json", code=2)["error"]
        assert re.search("did not write|is in use|already exists", error), command
        assert snapshot(".") == before, command
    for command in allowed:
        cli(*command.split())
        assert changed(planted) == [], command


@pytest.mark.parametrize(
    "name", ["model/shipped.gguf", "model/README.md", "model/config.json", "adapter/README.md", "report.html"]
)
def test_a_run_is_not_extended_over_a_file_that_was_added_or_edited(inputs, cli, name):
    cli(*f"run facts.json --model base {QUICK} --lora --out run".split())
    with Path("run", name).open("a") as file:
        file.write("\n")
    before = snapshot("run")
    assert name in cli("run", "--resume", "--out", "run", "--steps", 3, "--json", code=2)["error"]
    assert snapshot("run") == before

    Path("run", name).unlink()
    assert cli("run", "--resume", "--out", "run", "--steps", 3, "--json")["status"] == "finished"


def test_a_file_that_comes_during_training_costs_neither_itself_nor_the_training(inputs, monkeypatch):
    steps_taken = []
    planted = {}
    take_step = Trainer.step

    def step(trainer, number, lr_factor):
        steps_taken.append(number)
        planted.update(plant("run", ["model/shipped.gguf"]))
        return take_step(trainer, number, lr_factor)

    monkeypatch.setattr(Trainer, "step", step)
    with pytest.raises(stagewise.InputError, match=r"shipped\.gguf"):
        stagewise.run("facts.json", model="base", steps=2, out="run")
    assert changed(planted) == []

    Path("run/model/shipped.gguf").rename("shipped.gguf")
    assert stagewise.run(out="run", resume=True).status == "finished"
    assert steps_taken == [1, 2]
    assert Path("run/model/model.safetensors").is_file()


def test_what_a_release_without_seals_and_receipts_wrote_is_still_ours(inputs, cli):
    cli(*f"run facts.json --model base {QUICK} --lora --out run".split())
    cli("report", "run", "--charts", "figures")
    for pattern in (RECEIPT, "Modelfile", "figures/*.pdf", "figures/*.csv"):  # which that release did not write
        for path in list(Path().rglob(pattern)):
            path.unlink()
    report = Path("run/report.html")
    report.write_bytes(report.read_bytes().rpartition(b"<!-- stagewise")[0])
    shutil.copytree("run", "added")
    shutil.copytree("run", "edited")
    plant("added", ["model/README.md"])
    os.utime("edited/model/config.json", (time.time(), time.time() + 3600))

    old_chart = Path("figures/losses.svg").read_bytes()
    cli("run", "--resume", "--out", "run", "--steps", 3)
    cli("report", "run", "--charts", "figures")
    assert Path("figures/losses.svg").read_bytes() != old_chart
    assert "README.md" in cli("run", "--resume", "--out", "added", "--steps", 3, "--json", code=2)["error"]
    assert "config.json" in cli("run", "--resume", "--out", "edited", "--steps", 3, "--json", code=2)["error"]

    Path("figures/losses.svg").write_bytes(old_chart.replace(b"white", b"ivory"))
    assert "losses.svg" in cli("report", "run", "--charts", "figures", "--json", code=2)["error"]


@pytest.mark.parametrize("has_receipt", [True, False])
def test_a_new_monitor_moves_the_earlier_run_aside_and_nothing_else(has_receipt):
    def watch(steps):
        model = loops.fresh_model()
        monitor = stagewise.Monitor(model, TOKENIZER, RECORDS[:12], "run", start=0, budget=None)
        loops.plain_loop(model, monitor, range(1, steps + 1))
        return monitor.finish()

    first = watch(2)
    if not has_receipt:
        Path("run", RECEIPT).unlink()
    planted = plant("run", [*BESIDE_A_RUN, "model/model.safetensors"])
    with pytest.warns(UserWarning, match="run-earlier-1"):
        watch(1)
    assert changed(planted) == []
    assert [probe["step"] for probe in open_run("run").probes()] == [0, 1]
    assert stagewise.report("run-earlier-1").groups == first.groups

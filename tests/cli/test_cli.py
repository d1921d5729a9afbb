import csv
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import towns

NASTY = "[bold red]=cmd()[/] \x1b[2J"


def test_help_imports_nothing_heavy():
    code = "import sys, stagewise._cli; assert not {'torch', 'numpy', 'polars', 'altair'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_run_takes_a_new_folder_each_time_and_resume_finds_the_last(cli):
    flags = ("run", "--model", "tiny", "--steps", 2, "--limit", 30)
    first = cli(*flags)
    assert "step 2/2  form" in first.stderr and "content" in first.stderr
    assert f"Report: {Path('runs/builtin-tiny/report.html').absolute()}" in first.stdout
    second = cli(*flags, "--json")
    assert (second["verdict"], second["form_step"], second["content_step"]) == ("nothing_yet", None, None)
    assert Path(second["report"]) == Path("runs/builtin-tiny-2/report.html").absolute()
    assert cli(*flags, "--resume", "--json") == second


def test_score_on_a_runs_own_facts(cli, tiny_run):
    result = cli("score", tiny_run.folder, "--model", tiny_run.folder / "model", "--items", "each.csv", "--json")
    for key in ("items", "loss", "form_loss", "content_loss", "prior_loss", "well_formed", "correct"):
        assert result[key] == pytest.approx(getattr(tiny_run.groups["trained"], key), abs=1e-5)
    rows = list(csv.DictReader(Path("each.csv").read_text().splitlines()))
    assert sum(float(row["content_loss"]) for row in rows if row["group"] == "trained") / 96 == pytest.approx(
        result["content_loss"]
    )


def test_users_text_stays_text_in_the_terminal_and_in_tables(cli, tiny_run):
    records = [{"prompt": f"@{n} {NASTY}", "answer": "=1+1" if n else "-5", "kind": NASTY} for n in range(3)]
    Path("a.json").write_text(json.dumps(records))
    for command in (("facts", "--out", "t.csv"), ("score", "--model", tiny_run.folder / "model", "--items", "u.csv")):
        shown = cli(*command, "a.json").stdout
        assert "[bold red]=cmd()[/] \\x1b[2J" in shown and "\x1b" not in shown
        cells = {cell for row in csv.reader(Path(command[-1]).read_text().splitlines()) for cell in row}
        assert {"'=1+1", "-5"} <= cells and not any(cell.startswith(("=", "@")) for cell in cells)


def test_facts_with_reading_options(cli):
    Path("a.csv").write_text("Frage;Antwort\nA?;x\nA?;y\nB?;x\n")
    found = cli("facts", "a.csv", "--prompt-column", "frage", "--answer-column", "antwort", "--json")
    assert (found["items"], found["several_answers"]) == (2, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.csv", "missing.csv does not exist"),
        ("run a.json --model tiny --out used", "used is in use"),
        ("run a.json --model tiny --out used --resume", "used is in use"),
        ("run a.json --model tiny --out a.json", "is a file"),
        ("run a.json --model tiny --out a.json/run", "cannot be written"),
        ("run a.json --model used", "no config.json"),
        ("run a.json --model not/a/model", "cannot be loaded"),
        ("run a.json --model tiny --steps 0", "--steps is 0"),
        ("run a.json --model tiny --lr nan", "--lr is nan"),
        ("run a.json --model tiny --seed -1", "--seed is -1"),
        ("run a.json --model tiny --hold-out 1", "--hold-out is 1"),
        ("run a.json --model tiny --device abacus", "--device abacus"),
        ("run a.json --answers all", "listed, shape"),
        ("score a.json --model tiny", "once trained"),
        ("score a.json --model tiny --items used/keep.csv", "never overwritten"),
        ("facts a.json --out used/keep.csv", "never overwritten"),
        ("report used", "not a run folder"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, arguments, message):
    Path("a.json").write_text(json.dumps(towns(10)))
    Path("used").mkdir()
    Path("used/keep.csv").write_text("mine")
    assert message in cli(*arguments.split(), code=2).stderr
    assert message in cli(*arguments.split(), "--json", code=2)["error"]
    assert sorted(map(str, Path().rglob("*"))) == ["a.json", "used", "used/keep.csv"]
    assert Path("used/keep.csv").read_text() == "mine"


def test_no_network():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HOME": "cache", "NO_PROXY": "*"}
        command = [sys.executable, "-m", "stagewise", "run"]
        result = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    assert result.returncode == 2
    assert "--model tiny" in result.stderr and "Traceback" not in result.stderr

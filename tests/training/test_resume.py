"""A run that is stopped, in any way, keeps its probes and resumes to the same result."""

import errno
import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from helpers import random_model, tokenizer_for, towns
from safetensors import safe_open
from safetensors.torch import load_file

import stagewise
from stagewise import _files as files
from stagewise._record.opening import is_run, lock_folder, open_run
from stagewise._training.trainer import Trainer

RECORDS = towns(40)


def contents(path):
    folder = open_run(path)
    results = [folder.results(probe["step"]).rows() for probe in folder.probes()]
    return folder.probes(), results, (folder.path / "model" / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The options and the contents of a run on a model with dropout."""
    root = tmp_path_factory.mktemp("unbroken")
    tokenizer = tokenizer_for(RECORDS)
    random_model("gpt2", tokenizer).save_pretrained(root / "base")
    tokenizer.save_pretrained(root / "base")
    options = {"model": root / "base", "steps": 12, "lr": 1e-2, "batch_size": 16}
    stagewise.run(RECORDS, out=root / "run", **options)
    return options, contents(root / "run")


def ctrl_c(_):
    raise KeyboardInterrupt  # a real SIGINT is ignored when the tests run in the background


def fail_at(monkeypatch, when, action):
    step = Trainer.step

    def failing(self, n, rate):
        if n == when:
            action(self)
        return step(self, n, rate)

    monkeypatch.setattr(Trainer, "step", failing)


@pytest.mark.parametrize("checkpoint_every", [0, 1000])
def test_ctrl_c(unbroken, checkpoint_every, monkeypatch):
    options, expected = unbroken
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
        fail_at(patch, 8, ctrl_c)
        stagewise.run(RECORDS, out="run", checkpoint_every=checkpoint_every, **options)
    assert "--resume --out run" in stop.value.__notes__[0]
    assert f"Unfinished: at step {open_run('run').probes()[-1]['step']} " in Path("run/report.html").read_text()
    assert Path("run/checkpoint.safetensors").exists() == (checkpoint_every == 0)
    with Path("run/probes.jsonl").open("a") as file:
        file.write('{"step": 8, "cut sho')
    assert stagewise.run(out="run", resume=True).status == "finished"
    assert contents("run") == expected


@pytest.mark.parametrize("writes", [0, 2, 3, 4, 12, 13, 18])
def test_a_full_disk(unbroken, writes, monkeypatch):
    options, expected = unbroken
    calls = iter(range(1000))

    def fsync(_):
        if next(calls) >= writes:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files.os, "fsync", fsync)
        stagewise.run(RECORDS, out="run", checkpoint_every=0, **options)
    kept = open_run("run").probes() if is_run("run") else []
    assert kept == expected[0][: len(kept)] and bool(kept) == (writes > 12)
    assert not list(Path("run").rglob("*.partial"))
    stagewise.run(RECORDS, out="run", resume=True, **options)
    assert contents("run") == expected


def test_a_kill():
    Path("a.json").write_text(json.dumps(RECORDS))
    flags = ["--model", "tiny", "--steps", "60", "--checkpoint-every", "0", "--out", "run"]
    with subprocess.Popen([sys.executable, "-m", "stagewise", "run", "a.json", *flags], stderr=subprocess.PIPE) as run:
        assert any(line.startswith(b"step 4/") for line in run.stderr)
        run.kill()
    assert open_run("run").status() == "unfinished"
    stagewise.run("a.json", out="run", resume=True)
    stagewise.run("a.json", out="whole", model="tiny", steps=60)
    assert contents("run") == contents("whole")


def test_a_nan_ends_the_run_with_a_report(monkeypatch, cli):
    fail_at(monkeypatch, 5, lambda trainer: trainer.model.lm_head.weight.data.fill_(float("nan")))
    result = cli("run", "--model", "tiny", "--limit", 30, "--out", "run", "--json", code=1)
    assert result["status"] == "diverged" and "diverged at step 5" in " ".join(result["summary"])
    assert [probe["step"] for probe in open_run("run").probes()] == [0, 1, 2, 3, 4]
    assert Path(result["report"]).exists() and not Path("run/model").exists()


def test_resuming_refuses_other_settings_and_other_data(tiny_run):
    with pytest.raises(stagewise.InputError, match=r"--lr is 0\.5, but the run was started with 0\.002"):
        stagewise.run(out=tiny_run.folder, resume=True, lr=0.5)
    with pytest.raises(stagewise.InputError, match="not the data"):
        stagewise.run(RECORDS, out=tiny_run.folder, resume=True)


def test_a_folder_has_one_writer():
    with lock_folder(Path("run")), pytest.raises(stagewise.InputError, match="going on"):
        stagewise.run(RECORDS, model="tiny", out="run")


def test_resuming_refuses_a_model_that_has_changed_and_a_folder_with_no_run(monkeypatch):
    tokenizer = tokenizer_for(RECORDS)
    tokenizer.save_pretrained("base")
    random_model("gpt2", tokenizer).save_pretrained("base")
    fail_at(monkeypatch, 2, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        stagewise.run(RECORDS, model="base", out="run")
    random_model("gpt2", tokenizer, seed=1).save_pretrained("base")
    for out, message in (("run", "has changed"), ("typo", "no run to resume")):
        with pytest.raises(stagewise.InputError, match=message):
            stagewise.run(out=out, resume=True)


@pytest.mark.parametrize("keep", [True, False])
def test_an_extended_run_ends_as_a_longer_one_does(unbroken, keep, monkeypatch):
    options, (probes, results, weights) = unbroken
    stagewise.run(RECORDS, out="run", keep_checkpoint=keep, **options | {"steps": 6})
    assert Path("run/checkpoint.safetensors").exists() == keep
    taken, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self, n, rate: taken.append(n) or step(self, n, rate))
    assert stagewise.run(out="run", resume=True, steps=12).status == "finished"
    assert taken == list(range(7 if keep else 1, 13))
    found = contents("run")
    assert found[2] == weights and found[1][-1] == results[-1] and found[0][-1] == probes[-1]
    assert open_run("run").manifest.settings["steps"] == 12
    with pytest.raises(stagewise.InputError, match="Give more to extend"):
        stagewise.run(out="run", resume=True, steps=6)


def test_the_cost_of_the_last_checkpoint_is_said_and_can_be_declined(cli):
    flags = ["run", "--model", "tiny", "--limit", 20, "--steps", 2, "--out"]
    said = cli(*flags, "kept").stdout
    assert f"takes {Path('kept/checkpoint.safetensors').stat().st_size / 1e6:.1f} MB" in said
    assert " MB" not in cli(*flags, "declined", "--no-keep-checkpoint").stdout
    assert not Path("declined/checkpoint.safetensors").exists()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_writes_a_checkpoint_first(number, code):
    Path("a.json").write_text(json.dumps(RECORDS))
    command = [
        sys.executable,
        "-m",
        "stagewise",
        "run",
        "a.json",
        "--model",
        "tiny",
        "--steps",
        "100000",
        "--out",
        "run",
    ]
    # Tests that run in the background inherit an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed) as run:
        assert any(line.startswith(b"step 4/") for line in run.stderr)
        run.send_signal(number)
        assert b"--resume --out run" in run.stderr.read()
    assert run.returncode == code and not list(Path("run").rglob("*.partial"))
    with safe_open("run/checkpoint.safetensors", "pt") as file:
        step, saved = int(file.metadata()["step"]), file.get_tensor("model/lm_head.weight")
    assert step >= open_run("run").probes()[-1]["step"] >= 4
    stagewise.run("a.json", out="whole", model="tiny", steps=step)
    assert saved.equal(load_file("whole/model/model.safetensors")["lm_head.weight"])


def test_resuming_clears_what_a_kill_left_half_written(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, 2, ctrl_c)
        stagewise.run(RECORDS, model="tiny", steps=3, out="run")
    files.scratch_in(Path("run/probes")).touch()
    (files.scratch_in(Path("run")) / "model").mkdir(parents=True)
    stagewise.run(out="run", resume=True)
    assert not list(Path("run").rglob("*.partial"))

"""`--require` exits 0 only if the very model that would be shipped was measured whole, and met every bound."""

import json
import shutil
from pathlib import Path

import loops
import polars as pl
import pytest
import torch
import transformers
from helpers import towns
from loops import RECORDS, TOKENIZER
from safetensors.torch import load_file, save_file

import stagewise
from stagewise._engine.forward import NotFinite
from stagewise._integrations import monitor as monitoring
from stagewise._probes.recall import RecallProbe
from stagewise._runs import scan as scanning
from stagewise._training.trainer import Trainer

# Any model meets these, so only a broken ending can close the gate.
ANY_MODEL = "trained>=0"
QUICK = {"probes_per_doubling": 1, "spectra": "none"}
SCAN = ["scan", "output", "facts.json", "--base", "base", "--out", "run"]
REPORT = ["report", "run"]
LAST = "output/checkpoint-2"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The facts, a base model, and a Trainer's output folder with two checkpoints."""
    folder = tmp_path_factory.mktemp("gate")
    (folder / "facts.json").write_text(json.dumps(RECORDS))
    model = loops.fresh_model()
    for name in ("base", "output/checkpoint-1", LAST):
        model.save_pretrained(folder / name)
        TOKENIZER.save_pretrained(folder / name)
        loops.plain_loop(model, None, range(5))
    return folder


@pytest.fixture(autouse=True)
def inputs(trained, in_scratch_folder):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


def tune(**options):
    return stagewise.run("facts.json", **{"model": "base", "steps": 4, "out": "run"} | QUICK | options)


def fail_at_step_3(patch, error, seed=0):
    take_step = Trainer.step

    def step(trainer, number, lr_factor):
        if number == 3 and trainer.seed == seed:
            raise error
        return take_step(trainer, number, lr_factor)

    patch.setattr(Trainer, "step", step)


def watch(data=RECORDS, **options):
    model = loops.fresh_model()
    monitor = stagewise.Monitor(model, TOKENIZER, data, "run", **options)
    loops.plain_loop(model, monitor, range(1, 3))
    return model, monitor


def scan():
    stagewise.scan("output", "facts.json", base="base", out="run")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


# Each of these ends a run badly, and returns the command that gates it.


def diverged(patch):
    assert tune(lr=1e30).status == "diverged"
    return REPORT


def interrupted(patch):
    fail_at_step_3(patch, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        tune()
    return REPORT


def killed_before_the_model_was_saved(patch):
    tune()
    shutil.rmtree("run/model")
    Path("run/events.jsonl").unlink()
    return REPORT


def interrupted_while_extended(patch):
    tune(steps=2)
    fail_at_step_3(patch, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        stagewise.run(out="run", resume=True, steps=4)
    return REPORT


def one_seed_diverged(patch):
    fail_at_step_3(patch, NotFinite, seed=0)
    for seed in (0, 1):
        tune(seed=seed, out=f"seed-{seed}")
    return ["report", "seed-0", "seed-1"]


def last_of_a_comparison_diverged(patch):
    tune(out="good")
    tune(lr=1e30)
    return ["report", "good", "run"]


def monitor_never_finished(patch):
    _, monitor = watch()
    monitor.step(2, probe=True)
    return REPORT


def monitored_model_became_nan(patch):
    model, monitor = watch()
    with torch.no_grad():
        model.lm_head.weight.fill_(torch.nan)
    with pytest.warns(UserWarning, match="failed"):
        monitor.step(3)
        monitor.finish()
    return REPORT


def monitor_scored_a_sample(patch):
    patch.setattr(monitoring, "FEW_FACTS", 10)
    _, monitor = watch(probe_facts=12)
    monitor.finish()
    return REPORT


def last_probe_has_no_replies(patch):
    _, monitor = watch(budget=None)
    monitor.step(5)
    monitor.step(6)
    patch.setattr(RecallProbe, "measure", raising(RuntimeError("out of memory")))
    with pytest.warns(UserWarning, match="failed"):
        assert monitor.finish().status == "finished"
    return REPORT


def trainer_went_back_to_its_best_checkpoint(patch):
    trainer = loops.make_trainer(loops.fresh_model(), "trainer", max_steps=2, save_strategy="steps", save_steps=1)

    class FirstIsBest(transformers.TrainerCallback):
        def on_save(self, args, state, control, **_):
            args.load_best_model_at_end = True
            state.best_model_checkpoint = "trainer/checkpoint-1"

    trainer.add_callback(FirstIsBest())
    trainer.add_callback(stagewise.TrainerMonitor(trainer, RECORDS, "run"))
    trainer.train()
    return REPORT


def last_checkpoint_cut_short(patch):
    weights = Path(LAST, "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:2000])
    return SCAN


def last_checkpoint_cut_short_since_the_last_scan(patch):
    scan()
    return last_checkpoint_cut_short(patch)


def last_checkpoint_holds_nan(patch):
    weights = load_file(f"{LAST}/model.safetensors")
    broken = {name: torch.full_like(weight, torch.nan) for name, weight in weights.items()}
    save_file(broken, f"{LAST}/model.safetensors", {"format": "pt"})
    return SCAN


def last_checkpoint_is_empty(patch):
    Path("output/checkpoint-3").mkdir()
    return SCAN


def last_checkpoint_is_the_base(patch):
    shutil.copytree("base", "output/checkpoint-3")
    return SCAN


def last_checkpoint_has_no_step(patch):
    Path(LAST).rename("final")
    return ["scan", "output/checkpoint-1", "final", "facts.json"]


def final_model_is_later_than_the_checkpoints(patch):
    shutil.copytree(LAST, "output", dirs_exist_ok=True)
    shutil.rmtree(LAST)
    return SCAN


def second_scan_interrupted(patch):
    scan()
    shutil.copytree("base", "output/checkpoint-3")
    patch.setattr(scanning, "measure_all", raising(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        scan()
    return REPORT


def diverged_while_extended(patch):
    tune(steps=2)
    fail_at_step_3(patch, NotFinite)
    stagewise.run(out="run", resume=True, steps=4)
    return REPORT


def model_replaced_since_the_run(patch):
    tune()
    shutil.copy("base/model.safetensors", "run/model")
    return REPORT


def checkpoint_replaced_since_the_scan(patch):
    scan()
    shutil.copy("base/model.safetensors", LAST)
    return REPORT


def server_answered_only_some(patch):
    shutil.copytree(Path(__file__).with_name("format-2") / "served", "run")
    replies = "run/replies/00000000.parquet"
    pl.read_parquet(replies).filter(grade="recalled").write_parquet(replies)
    return REPORT


BROKEN_ENDINGS = {
    diverged: "Training diverged",
    interrupted: "stagewise run --resume",
    killed_before_the_model_was_saved: "is unfinished",
    interrupted_while_extended: "is unfinished",
    one_seed_diverged: "seed-0/model at step 3 was not measured",
    last_of_a_comparison_diverged: "Training diverged",
    monitor_never_finished: "is unfinished",
    monitored_model_became_nan: "ended without a last probe",
    monitor_scored_a_sample: "budget=None",
    last_probe_has_no_replies: "Of 24 prompts, 24 were not asked",
    trainer_went_back_to_its_best_checkpoint: "trainer/checkpoint-1 was not measured",
    last_checkpoint_cut_short: f"{LAST} was not measured",
    last_checkpoint_cut_short_since_the_last_scan: f"{LAST} was not measured",
    last_checkpoint_holds_nan: f"{LAST} was not measured",
    last_checkpoint_is_empty: "output/checkpoint-3 was not measured",
    last_checkpoint_is_the_base: "output/checkpoint-3 was not measured",
    last_checkpoint_has_no_step: "final was not measured",
    final_model_is_later_than_the_checkpoints: "output was not measured",
    second_scan_interrupted: "is unfinished",
    diverged_while_extended: "Training diverged",
    model_replaced_since_the_run: "model.safetensors has changed since the run saved it",
    checkpoint_replaced_since_the_scan: "have changed since the scan",
    server_answered_only_some: "Of 24 prompts, 12 were not asked or not answered",
}


@pytest.mark.parametrize("end_badly", BROKEN_ENDINGS, ids=lambda function: function.__name__)
def test_no_broken_ending_passes(end_badly, cli, monkeypatch):
    with monkeypatch.context() as patch:
        command = end_badly(patch)
    result = cli(*command, "--require", ANY_MODEL, "--json", code=2)
    assert BROKEN_ENDINGS[end_badly] in result["error"]
    assert [(bound["value"], bound["met"]) for bound in result["requirements"]] == [(None, None)]


@pytest.mark.parametrize(
    ("end_badly", "model"),
    [(last_checkpoint_holds_nan, LAST), (trainer_went_back_to_its_best_checkpoint, "trainer/checkpoint-1")],
)
def test_a_summary_does_not_pass_another_model_off_as_the_last(end_badly, model, cli, monkeypatch):
    headline, fitness, *_ = cli(*end_badly(monkeypatch), "--json")["summary"]
    assert headline.startswith(f"{model} was not measured. At step ")
    assert fitness.startswith("This run cannot tell")


def test_a_run_names_only_the_models_that_it_has_just_saved(cli, monkeypatch):
    printed = cli(*["run", "facts.json", "--model", "base", "--steps", "2", "--lora", "--out", "run"]).stdout
    assert "run/model\n" in printed
    assert "run/adapter\n" in printed
    fail_at_step_3(monkeypatch, NotFinite)
    assert "run/model" not in cli(*["run", "--resume", "--out", "run", "--steps", "4"], code=1).stdout


def test_a_model_passes_with_a_new_model_card_and_after_it_is_moved(cli):
    tune(lora=True)
    Path("run/adapter/README.md").write_text("What this adapter is for.")
    Path("run/adapter/shipped.gguf").write_text("An export.")
    cli(*REPORT, "--require", ANY_MODEL)
    shutil.move("run/adapter", "shipped")
    cli(*REPORT, "--require", ANY_MODEL)


def test_costs_are_not_counted_from_a_first_run_that_is_broken(cli):
    tune(lr=1e30)
    stagewise.scan(LAST, "facts.json", out="last")
    result = cli("report", "run", "last", "--require", "trained>=0,general<99", "--json", code=2)
    assert "Costs count from" in result["error"]
    assert [bound["met"] for bound in result["requirements"]] == [True, None]


@pytest.mark.parametrize(
    ("command", "models", "step"),
    [
        ("run facts.json --model base --steps 2 --out run", ["run/model"], 2),
        ("run facts.json --model base --steps 2 --out run --lora", ["run/adapter"], 2),
        ("run facts.json --model base --steps 2 --out run --seeds 2", ["run/seed-0/model", "run/seed-1/model"], 2),
        ("scan output facts.json", [LAST], None),
        (f"scan base output/checkpoint-1 {LAST} facts.json", [LAST], None),
        ("score facts.json --model base", ["base"], None),
        ("report base output --data facts.json", [LAST], None),
    ],
)
def test_a_whole_measurement_passes_and_names_its_model(command, models, step, cli):
    result = cli(*command.split(), "--require", ANY_MODEL, "--json")
    assert [Path(judged["model"]).resolve() for judged in result["judged"]] == [Path(m).resolve() for m in models]
    assert {judged["step"] for judged in result["judged"]} == {step}


def test_a_scan_passes_with_a_broken_middle_and_a_final_model_that_is_its_last_checkpoint(cli):
    Path("output/checkpoint-1/model.safetensors").write_bytes(b"")
    shutil.copytree(LAST, "output", dirs_exist_ok=True)
    for _ in range(2):
        assert f"Judged: {LAST}\n" in cli(*SCAN, "--require", ANY_MODEL).stdout


def test_a_sampling_monitor_is_judged_on_costs_and_its_remedies_give_the_rest(cli, monkeypatch):
    monkeypatch.setattr(monitoring, "FEW_FACTS", 10)
    watch(towns(24), probe_facts=12)[1].finish()
    assert "watched at step 2" in cli(*REPORT, "--require", "general<99").stdout
    assert "Of 24 facts, 12 were not scored" in cli(*REPORT, "--require", "recited>=0", "--json", code=2)["error"]
    cli("report", "base", LAST, "--data", "run", "--require", "trained>=0,recited>=0,general<99")

    shutil.rmtree("run")
    watch(probe_facts=12, budget=None)[1].finish()
    cli(*REPORT, "--require", "trained>=0,recited>=0")


def test_seeds_without_a_base_have_no_costs(cli):
    command = "run facts.json --model tiny --steps 1 --seeds 2 --require general<99 --json"
    assert "cannot be measured" in cli(*command.split(), code=2)["error"]


@pytest.mark.parametrize("flags", ["", "--chat", "--seeds 2"])
def test_resuming_a_mistyped_folder_trains_nothing(flags, cli):
    command = f"run --resume --out mistyped --model base --steps 2 {flags} --json"
    assert "no run to resume" in cli(*command.split(), code=2)["error"]
    with pytest.raises(stagewise.InputError, match="no run to resume"):
        stagewise.run(out="mistyped", resume=True, model="base", steps=2)
    assert not Path("mistyped").exists()


def test_a_seed_that_had_not_begun_is_not_trained_on_the_built_in_facts(cli):
    resume = ["run", "--resume", "--model", "tiny", "--steps", 1, "--limit", 20, "--seeds", 2, "--json"]
    stagewise.run("facts.json", model="tiny", steps=1, limit=20, out="mine/seed-0")
    assert "no run to resume" in cli(*resume, "--out", "mine", code=2)["error"]
    stagewise.run(model="tiny", steps=1, limit=20, out="demo/seed-0")
    assert len(cli(*resume, "--out", "demo")["runs"]) == 2

"""Focus, anneal, stop and the forecast."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import towns
from loops import EVERY_PROBE, RECORDS, TOKENIZER, fresh_model, lightning_fit, make_trainer, rates_used
from oracle import log_probability

import stagewise
from stagewise._progress import progress_bar
from stagewise._record.opening import open_run
from stagewise._report.facts.sentences import stages_headline
from stagewise._training.trainer import Trainer


def visits_until(needed, batches, sampler=None):
    """A learner whose example i is learned after needed[i] visits. Gives each batch."""
    sampler, seen = sampler or stagewise.FocusSampler(len(needed), 10), np.zeros(len(needed))
    drawn = []
    while len(drawn) < batches:
        for batch in sampler:
            sampler.update(batch, np.where(seen[batch] < needed[batch], 2.0, 0.001))
            seen[batch] += 1
            drawn.append(batch)
    return drawn, sampler


def test_focus_sees_all_once_then_favours_the_unlearned_and_still_revisits():
    drawn, sampler = visits_until(np.array([20] * 10 + [0] * 90), 30)
    assert sorted(i for batch in drawn[:10] for i in batch) == list(range(100))
    later = Counter(i for batch in drawn[10:] for i in batch)
    assert min(later[i] for i in range(10)) >= 10 and all(len(set(batch)) == 10 for batch in drawn)
    drawn, _ = visits_until(np.array([20] * 10 + [0] * 90), 80)
    assert {i for batch in drawn[50:] for i in batch} == set(range(100)) and sampler.given_up == []


def test_focus_gives_up_only_on_what_stalls_while_the_rest_is_learned():
    drawn, sampler = visits_until(np.array([np.inf] * 3 + [2] * 97), 200)
    assert sampler.given_up == [0, 1, 2] and sum(0 in batch for batch in drawn[100:]) < 20
    assert visits_until(np.full(20, np.inf), 200)[1].given_up == []


def test_the_sampler_resumes_feeds_a_loader_and_refuses_nonsense():
    _, sampler = visits_until(np.arange(30), 9)
    copy = stagewise.FocusSampler(30, 10)
    copy.load_state_dict(json.loads(json.dumps(sampler.state_dict())))
    assert [batch.tolist() for batch in torch.utils.data.DataLoader(range(30), batch_sampler=copy)] == list(sampler)
    copy.update(torch.tensor([1, 2]), torch.tensor([0.5, torch.nan], requires_grad=True))
    for indices, losses in (([30], [1]), ([-1], [1]), ([1, 2], [1]), ([1], [-2]), (1, 1)):
        with pytest.raises(stagewise.InputError, match="indices from 0 to 29"):
            copy.update(indices, losses)
    with pytest.raises(stagewise.InputError, match="not the state"):
        stagewise.FocusSampler(31, 10).load_state_dict(sampler.state_dict())


def test_a_run_lists_its_contradictions(visit):
    records = towns(30)
    records.append(records[0] | {"answer": "Togo"})
    result = stagewise.run(records, model="tiny", steps=150, batch_size=16, steer="focus", probes_per_doubling=1)
    assert result.decisions[-1]["items"] == [0] and result.groups["trained"].correct == 1
    page = visit(result.report)
    listed = page.locator("table", has_text="prompt that was given up").text_content()
    assert records[0]["prompt"] in listed and "correct" in listed
    assert "given up on 1 fact " in " ".join(result.summary)
    assert "gave up" in page.locator("header [data-chart=stages]").text_content()


def test_decisions_take_effect_and_are_not_repeated_on_resume(monkeypatch):
    options = {"model": "tiny", "steps": 400, "batch_size": 16, "steer": ["stop", "anneal,focus"], "hold_out": 0.2}
    options |= {"probes_per_doubling": 2, "spectra": "none"}
    with rates_used(rates := []):
        whole = stagewise.run(towns(40), out="whole", **options)
    _, anneal, stop = whole.decisions
    assert rates == pytest.approx([2e-3] * anneal["step"] + [6e-4] * (stop["step"] - anneal["step"]))
    assert whole.form_step <= anneal["step"] < 1.5 * whole.form_step + 1
    assert stop["reason"] == "floor" and whole.stages.content.progress >= 0.97 and stop["step"] < 400
    assert open_run(whole.folder).probes()[-1]["full"] and any("trade-off" in s for s in whole.summary)

    step = Trainer.step
    for name, checkpoint_every in (("kept", 0), ("replayed", 1000)):

        def interrupted(self, n, rate):
            if n == anneal["step"] + 2:
                raise KeyboardInterrupt
            return step(self, n, rate)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Trainer, "step", interrupted)
            stagewise.run(towns(40), out=name, checkpoint_every=checkpoint_every, **options)
        assert stagewise.run(out=name, resume=True).decisions == whole.decisions
        assert Path(name, "model/model.safetensors").read_bytes() == Path("whole/model/model.safetensors").read_bytes()


def test_a_stalled_run_stops_after_its_patience(cli):
    result = cli("run", "--model", "tiny", "--limit", 30, "--lr", 0, "--steer", "stop", "--patience", 5, "--json")
    assert result["decisions"] == [{"step": 5, "event": "stop", "reason": "stall", "since": 0, "patience": 5}]
    for arguments, message in ((["--steer", "fast"], "focus, anneal, stop"), (["--patience", 3], "needs --steer stop")):
        assert message in cli("run", *arguments, "--json", code=2)["error"]


def test_the_trainers_scheduler_and_a_resume_keep_the_drop():
    def train(out, **how):
        settings = {"max_steps": 100, "learning_rate": 2e-2, "save_strategy": "steps", "save_steps": 80}
        trainer = make_trainer(fresh_model(), out, **settings)
        trainer.add_callback(monitor := stagewise.TrainerMonitor(trainer, RECORDS, steer="anneal", **EVERY_PROBE))
        with rates_used(rates := []):
            trainer.train(**how)
        return rates[::2], monitor.result.decisions  # it has two groups of weights

    rates, (anneal,) = train("output")
    assert anneal["step"] < 80
    assert rates == pytest.approx([2e-2 * (1 - n / 100) * (0.3 if n >= anneal["step"] else 1) for n in range(100)])
    assert train("output", resume_from_checkpoint="output/checkpoint-80") == (rates[80:], (anneal,))


@pytest.mark.parametrize("library", ["transformers", "trl"])
def test_focus_in_the_trainer_reads_each_rows_loss(library):
    model = fresh_model()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    settings = {"max_steps": 8, "learning_rate": 0.0, "save_strategy": "steps"}
    trainer = make_trainer(model, "output", **settings)
    if library == "trl":
        import datasets
        import trl

        rows = datasets.Dataset.from_list([{"text": f"{r['prompt']} {r['answer']}"} for r in RECORDS])
        arguments = trl.SFTConfig(
            "output", per_device_train_batch_size=4, use_cpu=True, bf16=False, report_to="none", **settings
        )
        trainer = trl.SFTTrainer(model, arguments, train_dataset=rows, processing_class=TOKENIZER)
    trainer.add_callback(monitor := stagewise.TrainerMonitor(trainer, RECORDS, steer="focus"))
    trainer.train()
    # The prompt is trained too, so a row's loss counts from where it has parted from every other row.
    texts = [TOKENIZER.encode(f"{r['prompt']} {r['answer']}{TOKENIZER.eos_token}") for r in RECORDS]
    openings = [next(t[:n] for n in range(99) if sum(o[:n] == t[:n] for o in texts) == 1) for t in texts]
    expected = [log_probability(model, a) - log_probability(model, t) for a, t in zip(openings, texts, strict=True)]
    assert monitor._focus.sampler.state_dict()["loss"] == pytest.approx(expected, abs=1e-3)
    assert monitor.result.decisions[0]["event"] == "focus"
    state = json.loads(Path("output/checkpoint-8/stagewise_focus.json").read_text())
    trainer = make_trainer(model, "output", **settings | {"max_steps": 9})
    trainer.add_callback(monitor := stagewise.TrainerMonitor(trainer, RECORDS, steer="focus"))
    trainer.train(resume_from_checkpoint=True)
    assert sum(monitor._focus.sampler.state_dict()["visits"]) == sum(state["visits"]) + 4 == 36


def test_callbacks_stop_their_trainers():
    options = {"steer": "stop", "patience": 3, **EVERY_PROBE}
    trainer = make_trainer(fresh_model(), "output", learning_rate=0.0)
    trainer.add_callback(stagewise.TrainerMonitor(trainer, RECORDS, **options))
    assert trainer.train().global_step == 3
    again = stagewise.Monitor(
        trainer.model, TOKENIZER, RECORDS, "output/_stagewise", start=3, **options | {"patience": 9}
    )
    assert not again.should_stop
    monitor = stagewise.LightningMonitor(TOKENIZER, RECORDS, "lightning", **options)
    lightning_fit(fresh_model(), [monitor], steps=500)
    (stop,) = monitor.result.decisions
    assert open_run("lightning").probes()[-1]["step"] == stop["step"] < 500


@pytest.mark.parametrize(
    ("options", "message"), [({"steer": "focus"}, "sampler="), ({"steer": "anneal"}, "optimizer=")]
)
def test_a_monitor_says_what_steering_needs(options, message):
    with pytest.raises(stagewise.InputError, match=message):
        stagewise.Monitor(fresh_model(), TOKENIZER, RECORDS, "run", **options)


STEPS = np.unique([0, *np.round(2 ** (np.arange(40) / 3))])


def forecast(content):
    return stagewise.find_stages(STEPS[: len(content)], 4 * 0.5 ** STEPS[: len(content)], content).forecast


@pytest.mark.parametrize("shape", [1.2, 2, 3])
def test_the_forecast_on_planted_curves(shape):
    content = 3 * 0.1 ** ((STEPS / 700) ** shape)
    ahead = forecast(content[: np.argmax(content < 1.5) + 1])
    assert ahead.low <= 700 <= ahead.high and 700 / 1.3 < ahead.step < 700 * 1.3
    assert forecast(content[content > 2.5]) is None and forecast(content) is None
    assert forecast(np.maximum(content, 1.4)) is None  # it has stalled


def test_an_unfinished_runs_report_forecasts_or_says_too_early(tiny_run):
    shutil.copytree(tiny_run.folder, "run")
    Path("run/events.jsonl").unlink()
    lines = Path("run/probes.jsonl").read_text().splitlines(keepends=True)
    for until, expected in (
        (tiny_run.stages.content.half.step * 1.2, "is forecast to be learned by"),
        (4, "too early"),
    ):
        Path("run/probes.jsonl").write_text("".join(line for line in lines if json.loads(line)["step"] <= until))
        for table in Path("run").glob("*/0*.parquet"):
            if int(table.stem) > until:
                table.unlink()
        assert expected in " ".join(stagewise.report("run").summary)


@pytest.mark.parametrize(("left", "words"), [(0.4, "part of the way"), (0.95, "Neither the form nor")])
def test_a_run_that_is_well_under_way_is_not_said_to_have_learned_nothing(left, words):
    curve = 3 * left ** (STEPS / STEPS[-1])
    stages = stagewise.find_stages(STEPS, curve, curve)
    assert stages.verdict == "nothing_yet" and words in stages_headline(stages, STEPS)


def test_a_narrow_terminal_shows_the_whole_forecast(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    with progress_bar("Training", 300, True) as bar:
        bar.status("step 70/300  form 0.52  content 1.20  correct 47%  forecast: content by step 121 (76 to 192)")
    assert "(76 to 192)" in capsys.readouterr().err

import itertools
from pathlib import Path

import peft
import pytest
import torch
import transformers
from helpers import random_model, towns
from lightning.pytorch.loggers import TensorBoardLogger
from loops import EVERY_PROBE, RECORDS, TOKENIZER, fresh_model, lightning_fit, make_trainer, plain_loop
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import stagewise
from stagewise._integrations.budget import Budget
from stagewise._probes.facts import FactsProbe
from stagewise._record.opening import lock_folder, open_run

SCHEDULE = [0, 1, 2, 3, 4, 6, 8, 11, 16, 20]


def steps(out):
    """Less the few that are added near a crossing."""
    return [probe["step"] for probe in open_run(out).probes() if probe["step"] not in (7, 10, 13, 19)]


def assert_logged(events, tag, out):
    (file,) = Path(events).rglob("events.out.*")
    logged = EventAccumulator(str(file)).Reload().Scalars(tag)
    recorded = {probe["step"]: probe["sample"]["trained"]["content_loss"] for probe in open_run(out).probes()}
    assert {event.step: event.value for event in logged} == pytest.approx(recorded) and steps(out) == SCHEDULE


def assert_same_bits(a, b):
    torch.testing.assert_close(a.state_dict(), b.state_dict(), atol=0, rtol=0)
    assert not torch.equal(a.lm_head.weight, fresh_model().lm_head.weight)


def test_a_plain_loop_ends_on_the_same_bits():
    alone = fresh_model()
    plain_loop(alone, None)
    watched, logged = fresh_model(), {}
    monitor = stagewise.Monitor(
        watched, TOKENIZER, RECORDS, "run", log=lambda m, n: logged.update({n: m}), spectra="all", **EVERY_PROBE
    )
    plain_loop(watched, monitor)
    result = monitor.finish()
    assert_same_bits(alone, watched)
    assert (
        set(logged) > set(SCHEDULE)
        and steps("run") == SCHEDULE
        and result.report.exists()
        and result.status == "finished"
    )
    assert logged[20]["stagewise/reworded_form_loss"] == pytest.approx(
        stagewise.score(RECORDS, alone, TOKENIZER).groups["reworded"].form_loss
    )


def test_the_trainer_ends_on_the_same_bits_and_logs_as_before():
    plain = make_trainer(fresh_model(), "a", gradient_accumulation_steps=2)
    plain.train()
    watched = make_trainer(fresh_model(), "b", gradient_accumulation_steps=2, report_to="tensorboard")
    watched.add_callback(callback := stagewise.TrainerMonitor(watched, RECORDS, **EVERY_PROBE))
    watched.train()
    assert_same_bits(plain.model, watched.model)
    first, second = ([entry for entry in t.state.log_history if "loss" in entry] for t in (plain, watched))
    assert first == second and len(first) == 5
    assert_logged("b", "train/stagewise/trained_content_loss", callback.result.folder)


@pytest.mark.filterwarnings("ignore:.*(many workers|LeafSpec|logging interval)")
def test_lightning_ends_on_the_same_bits_and_logs():
    alone = fresh_model()
    lightning_fit(alone, [])
    watched = fresh_model()
    lightning_fit(
        watched, [stagewise.LightningMonitor(TOKENIZER, RECORDS, "run", **EVERY_PROBE)], TensorBoardLogger("tb")
    )
    assert_same_bits(alone, watched)
    assert_logged("tb", "stagewise/trained_content_loss", "run")


def scores(out, step):
    return open_run(out).results(step).sort("item").select("form_loss", "content_loss").to_numpy()


def test_live_scores_equal_a_scans_under_mixed_precision_and_after_a_resume():
    fresh_model().save_pretrained("base")
    for resume in (None, "out/checkpoint-8"):
        trainer = make_trainer(fresh_model(), "out", save_strategy="steps", save_steps=4, bf16=True)
        trainer.add_callback(stagewise.TrainerMonitor(trainer, RECORDS, "live", **EVERY_PROBE))
        trainer.train(resume)
        assert steps("live") == SCHEDULE and open_run("live").status() == "finished"
    stagewise.scan("out", RECORDS, base="base", out="scanned")
    assert steps("scanned") == [0, 4, 8, 12, 16, 20]
    for step in (0, 4, 8, 16, 20):
        assert scores("scanned", step) == pytest.approx(scores("live", step), abs=1e-4)


def test_a_plain_loop_that_resumes_drops_the_lost_probes_and_a_new_one_loses_nothing():
    model = fresh_model()
    plain_loop(model, stagewise.Monitor(model, TOKENIZER, RECORDS, "run", **EVERY_PROBE), range(1, 17))
    start = scores("run", 0)
    plain_loop(model, stagewise.Monitor(model, TOKENIZER, RECORDS, "run", **EVERY_PROBE), range(6, 9))
    assert steps("run") == [0, 1, 2, 3, 4, 6, 8] and (scores("run", 0) == start).all()
    with pytest.warns(UserWarning, match="held another run"):
        plain_loop(model, stagewise.Monitor(model, TOKENIZER, RECORDS, "run", **EVERY_PROBE), range(1, 3))
    assert steps("run") == [0, 1, 2] and steps("run-earlier-1") == [0, 1, 2, 3, 4, 6, 8]
    assert (scores("run", 0) != start).any()


def test_faults_warn_and_training_goes_on(monkeypatch):
    alone = fresh_model()
    plain_loop(alone, None)
    model = fresh_model()
    with pytest.warns(UserWarning, match="logging failed"):
        monitor = stagewise.Monitor(model, TOKENIZER, RECORDS, "run", log=lambda *_: 1 / 0, **EVERY_PROBE)
    monkeypatch.setattr(FactsProbe, "measure", lambda *_: torch.rand(3)[9])
    with pytest.warns(UserWarning, match="probe at step") as warned:
        plain_loop(model, monitor)
    assert len(warned) == 3 and "has stopped" in str(warned[-1].message)
    assert_same_bits(alone, model)
    assert monitor.finish().status == "unfinished" and steps("run") == [0]


def test_bad_input_is_refused_before_training():
    Path("used").mkdir()
    Path("used/mine").touch()
    for model, data, out, message in (
        (fresh_model(), RECORDS, "used", "in use"),
        (torch.nn.Linear(1, 1), RECORDS, "run", "causal model"),
        (fresh_model(), [{"prompt": "very " * 80, "answer": "Peru"}], "run", "row 1"),
    ):
        with pytest.raises(stagewise.InputError, match=message):
            stagewise.Monitor(model, TOKENIZER, data, out)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("total", "known", "cost"), list(itertools.product([1000, 50_000], [True, False], [0.1, 2, 6]))
)
def test_the_budget_holds_on_a_simulated_clock(total, known, cost):
    """A step takes one second, and a probe of 96 facts `cost`. Probes get half of the 5%."""
    budget, probed, step = Budget(0.05, 2, total if known else None, 96), [], 1
    while step < total:
        probed.append(step)
        budget.timed_steps = budget.training_seconds = step
        budget.count_probe(cost / budget.stride, generated=False)
        step = budget.next_probe(step)
    assert budget.spent_seconds <= 0.025 * total
    assert (budget.stride > 1) == (cost > 0.1 and (total == 1000 or not known))
    assert not budget.thinned and probed[:6] == [1, 2, 3, 4, 6, 8]


def test_a_tiny_budget_scores_fewer_facts_keeps_a_curve_and_says_so():
    records = towns(96)
    model = random_model("gpt2", TOKENIZER)
    monitor = stagewise.Monitor(model, TOKENIZER, records, "run", budget=1e-9, total_steps=400)
    for step in range(1, 401):
        monitor.step(step)
    result = monitor.finish()
    assert steps("run") == [0, 1, 3, 9, 27, 81, 243, 400] and result.groups["trained"].items == 96
    assert "probes scored 12 trained facts and not 96, and were taken at only 8 steps" in " ".join(result.summary)
    curve = result.curves.filter(group="trained", measure="content_loss")
    assert set(curve["items"]) == {12} and curve["value"].std() < 1e-4  # the same facts of an unchanged model


def test_steps_of_any_type_that_start_again_at_each_epoch():
    model = fresh_model()
    monitor = stagewise.Monitor(model, TOKENIZER, RECORDS, "run", **EVERY_PROBE)
    with pytest.warns(UserWarning, match="counts on"):
        plain_loop(model, monitor, [*torch.arange(1, 6), 1.0, 2.0, 3.0, 4.0, 5.0] * 2)
    assert monitor.finish().groups["trained"].loss == pytest.approx(stagewise.score(RECORDS, model, TOKENIZER).loss)
    assert steps("run") == SCHEDULE
    with pytest.warns(UserWarning, match="held another run"):
        plain_loop(model := fresh_model(), stagewise.Monitor(model, TOKENIZER, RECORDS, "run"), [20])
    assert steps("run") == [0, 20]


def test_a_callback_that_chokes_on_our_metrics_keeps_its_own_logs():
    class Picky(transformers.TrainerCallback):
        def on_log(self, *_, logs, **__):
            logs.get("train_loss") or logs["loss"]

    trainer = make_trainer(fresh_model(), "out", max_steps=4, logging_steps=2)
    trainer.add_callback(Picky())
    trainer.add_callback(stagewise.TrainerMonitor(trainer, RECORDS, **EVERY_PROBE))
    with pytest.warns(UserWarning, match="logging failed"):
        trainer.train()
    assert [entry["step"] for entry in trainer.state.log_history if "loss" in entry] == [2, 4]


@pytest.mark.filterwarnings("ignore:Position ids")
def test_prompt_tuning_is_refused_rather_than_misread():
    model = peft.get_peft_model(fresh_model(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3))
    with pytest.raises(stagewise.InputError, match="prompt tuning"):
        stagewise.Monitor(model, TOKENIZER, RECORDS, "run")


def test_a_folder_has_one_monitor():
    with lock_folder(Path("held")), pytest.raises(stagewise.InputError, match="going on"):  # as by another process
        stagewise.Monitor(fresh_model(), TOKENIZER, RECORDS, "held")
    older, newer = fresh_model(), fresh_model()
    first = stagewise.Monitor(older, TOKENIZER, RECORDS, "run", **EVERY_PROBE)
    second = stagewise.Monitor(newer, TOKENIZER, RECORDS, "run", **EVERY_PROBE)
    with pytest.warns(UserWarning, match="a newer monitor has taken"):
        plain_loop(older, first, range(1, 9))
    with pytest.warns(UserWarning, match="held another run"):
        plain_loop(newer, second, range(1, 4))
    assert first.finish() is None and steps("run") == [0, 1, 2, 3]
    assert second.finish().groups["trained"].loss == pytest.approx(stagewise.score(RECORDS, newer, TOKENIZER).loss)

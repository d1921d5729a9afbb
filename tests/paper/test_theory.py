from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import stagewise
from stagewise._paper.auc import auc
from stagewise._paper.theory.analysis.claims import CLAIMS, CRITERIA
from stagewise._paper.theory.analysis.runs import Run
from stagewise._paper.theory.simulator import Simulator
from stagewise._record.opening import open_run

QUICK = {"d": 4, "prompts": 32, "length": 32, "switch": 20, "steps": 60, "lr1": 5, "decay": 0.01, "test_prompts": 64}
FLAGS = [part for name, value in QUICK.items() for part in ("--" + name.replace("_", "-"), value)]


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    """The default setting, stopped earlier."""
    return stagewise.theory(seeds=2, steps=5000, test_prompts=256, out=tmp_path_factory.mktemp("theory") / "run")


def test_the_default_setting_has_two_stages(default):
    assert default.verdict == "form_then_content" and default.form_step < 200 < default.content_step
    assert default.stages.content.floor > np.log(2) / 2
    for run in default.runs:
        assert min(run.elementary_auc) >= 0.95
        assert run.specialized_auc[0] == pytest.approx(0.5, abs=0.1) and run.specialized_auc[1] >= 0.7
    assert stagewise.report(default.folder) == default


def test_the_record_agrees_with_the_plain_module(default):
    folder = open_run(default.folder)
    stored = folder.results(5000, "weights").row(1, named=True)
    u = (torch.tensor(stored["signal"]) + torch.tensor(stored["noise"])).view(20, 20).double()
    prompts, labels = stagewise.theory_prompts(1, fresh=True, test_prompts=256)
    model = stagewise.ReluAttention().double().requires_grad_(False)

    def outputs(matrix):
        model.W.data, model.V.data = matrix[:10, :10], matrix[10:, 10:]
        return torch.stack([model.h(prompts), model.g(prompts)]).numpy()

    np.testing.assert_allclose(folder.results(5000)[256:].select("h", "g").to_numpy().T, outputs(u), atol=1e-4)
    left, values, right = torch.linalg.svd(u)
    for side, band in (("largest", slice(3)), ("smallest", slice(-3, None))):
        kept = left[:, band] * values[band] @ right[band]
        expected = auc(outputs(kept * (kept.abs() > 1e-9)), labels.numpy())
        row = folder.table("bands").filter(step=5000, run=1, side=side, kept=3).row(0, named=True)
        assert (row["elementary_auc"], row["specialized_auc"]) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("width", [1100, 360])
def test_the_report(default, visit, width):
    page = visit(default.report, width)
    assert page.locator("figure svg.marks").count() == 14
    claim_5 = page.inner_text(".summary li:has-text('Claim 5')")
    assert f"The claimed mechanism holds in {default.settings[0].claims[4]} of 2 seeds" in claim_5
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_with_no_rate_nothing_is_learned_and_no_learning_claim_holds():
    result = stagewise.theory(seeds=2, **QUICK | {"lr1": 0, "lr2": 0})
    assert (result.verdict, result.form_step, result.content_step) == ("nothing_yet", None, None)
    assert result.settings[0].claims[1:3] == (0, 0)


def test_a_sweep_goes_on_past_runs_that_diverge_and_equals_single_runs(cli, visit):
    sweep = cli("theory", *FLAGS, "--seeds", 2, "--vary", "lr2=1,1e6", "--vary", "weights=blocks,full", "--json")
    assert [run["diverged"] for run in sweep["runs"]] == [False] * 4 + [True] * 4
    assert sweep["runs"][4]["elementary_auc"] == [sweep["runs"][0]["elementary_auc"][0], None]
    alone = cli("theory", *FLAGS, "--seeds", 1, "--seed", 1, "--lr2", 1, "--weights", "full", "--json")
    assert {**alone["runs"][0], "varied": {"lr2": 1, "weights": "full"}} == sweep["runs"][3]
    page = visit(sweep["report"])
    assert "4 of 8 runs diverged" in page.inner_text(".summary")
    assert "diverged" in page.inner_text("[data-chart=two-stages]")
    assert "no one pair of curves" in cli("report", sweep["folder"], alone["folder"], code=2).stderr


def test_when_every_run_diverges(visit):
    result = stagewise.theory(seeds=1, **QUICK | {"lr1": 1e6})
    assert result.verdict is None and result.runs[0].elementary_auc == (None, None)
    assert visit(result.report).inner_text("h1") == "Every run diverged"


def test_an_interrupted_run_has_a_report_that_judges_no_claim(monkeypatch, tiny_run, visit):
    advance = Simulator.advance

    def until_30(self, step):
        if step > 30:
            raise KeyboardInterrupt
        advance(self, step)

    monkeypatch.setattr(Simulator, "advance", until_30)
    with pytest.raises(KeyboardInterrupt):
        stagewise.theory(seeds=1, out="run", **QUICK)
    result = stagewise.report("run")
    assert result.status == "unfinished" and result.runs[0].claims is None
    assert result.runs[0].specialized_auc[1] is None
    assert "AUC of g" in visit(stagewise.compare(["run", tiny_run.folder]).report).inner_text("#section-1 > .scroll")


def ideal_run():
    """What the paper describes, at steps 0, 50, 100, 200 and 1,000."""
    signal = np.array([[0, 10, 10, 10, 10], [0, 0, 0, 0, 20]])[..., None, None] * np.eye(1)
    skill = {"elementary_auc": [0.5, 0.5, 1], "specialized_auc": [0.5, 1, 1]}
    return Run(
        seed=0,
        setting={"switch": 200, "schedule": "annealed", "lr1": 2, "decay": 0.01},
        steps=np.array([0, 50, 100, 200, 1000]),
        diverged_at=None,
        loss=np.array([[0.69, 0.1, 0.1, 0.1, 0.1], [0.69, 0.69, 0.69, 0.69, 0.35]]),
        auc=np.array([[0.5, 1, 1, 1, 1], [0.5, 0.5, 0.5, 0.5, 1]]),
        signal_loss=None,
        signal=signal,
        noise=0 * signal,
        bands=pl.DataFrame({"step": 1000, "side": "largest", "kept": [0, 1, 2], **skill}),
        stages=None,
        predicted_loss=None,
    )


@pytest.mark.parametrize(
    ("field", "where", "value", "failing"),
    [
        ("auc", (0, 0), 0.5, set()),
        ("auc", (1, slice(2, 4)), 0.05, {"q_at_chance"}),
        ("loss", (1, slice(2, 4)), 3, {"g_loss_flat"}),
        ("signal", (1, 3), -25, {"v_small", "v_grows"}),
        ("auc", (0, slice(3, 5)), 0.9, {"p_learned", "p_kept"}),
        ("loss", (0, 3), 0.5, {"h_loss_falls", "h_loss_kept"}),
        ("signal", (0, slice(1, 3)), 1, {"p_time"}),
        ("auc", (1, 4), 0.6, {"q_learned"}),
        ("loss", (1, 4), 0.68, {"g_loss_falls"}),
        ("signal", (0, 4), 5, {"w_kept"}),
        ("noise", (1, 3), 11, {"w_leads"}),
        ("signal", (1, 4), -20, {"v_leads"}),
    ],
)
def test_each_criterion_can_fail(field, where, value, failing):
    run = ideal_run()
    getattr(run, field)[where] = value
    assert {name for name, criterion in CRITERIA.items() if not criterion.met(run)} == failing


def test_claim_5_fails_when_p_has_the_larger_component():
    run = ideal_run()
    swapped = run.bands.rename({"elementary_auc": "specialized_auc", "specialized_auc": "elementary_auc"})
    assert not CLAIMS[4].met(replace(run, bands=swapped))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--r 5", "needs r < u"),
        ("--d 1", "--d is 1"),
        ("--noise nan", "--noise is nan"),
        ("--steps 100", "--switch is 200, which leaves no second stage"),
        ("--schedule cosine", "annealed, large, small"),
        ("--seeds 0", "--seeds is 0"),
        ("--d 5000", "the limit is 8"),
        ("--vary rate=1,2", "no parameter 'rate'"),
        ("--vary d=2.5", "between commas"),
        ("--vary d=4,4", "different values"),
        ("--vary d=4 --vary d=5", "twice"),
        ("--vary r=1,9", "needs r < u"),
        ("--vary steps=300,400", "share it"),
        ("--vary d=4 --vary r=1 --vary u=2", "one or two"),
    ],
)
def test_an_impossible_setting(cli, arguments, message):
    assert message in cli("theory", *arguments.split(), code=2).stderr
    assert not list(Path().iterdir())

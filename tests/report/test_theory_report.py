"""The theory's report: its claims, its seeds, and its first chart."""

import json
import re

import pytest
import torch

import stagewise
from stagewise._record.opening import open_run

OVERLAPS = """(figure) => {
  const frame = figure.querySelector("g.root > g > path.background").getBoundingClientRect();
  const labels = [...figure.querySelectorAll(".mark-text.role-mark text")].map((text) => text.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const clashes = labels.filter((a, n) => meet(a, frame) || labels.slice(n + 1).some((b) => meet(a, b)));
  return [labels.length, clashes.length, frame.height];
}"""


@pytest.fixture(scope="module")
def default_run(tmp_path_factory):
    return stagewise.theory(steps=8200, out=tmp_path_factory.mktemp("theory") / "run")


def test_each_claim_gives_its_behaviour_apart_from_its_mechanism_and_the_headline_agrees(default_run, visit):
    page = visit(default_run.report)
    assert page.inner_text("h1").endswith("and some of the specialized part later")
    criteria = [run.criteria for run in default_run.runs]
    learned = sum(met["q_learned"] and met["g_loss_falls"] for met in criteria)
    grown = sum(met["v_grows"] for met in criteria)
    assert grown < learned and learned > len(criteria) / 2 and len(criteria) == 8
    cells = page.locator("header > .scroll tbody tr").nth(2).locator("td").all_inner_texts()
    assert [cell.split()[1] for cell in cells[1:]] == [str(learned), str(grown)]
    assert (default_run.settings[0].behaviour[2], default_run.settings[0].mechanism[2]) == (learned, grown)


def test_one_seed_has_no_median_or_range_and_a_part_that_is_not_learned_is_not_headlined(visit):
    result = stagewise.theory(seeds=1, schedule="large", steps=400)
    page = visit(result.report)
    assert page.inner_text("h1") == "The model has learned the elementary part, but not the specialized part"
    assert result.settings[0].behaviour[2] == 0
    text = page.inner_text("main")
    assert not re.search(r"median (AUC )?of 1 seed|([\d.]+) to \2\)", text) and "--seeds 8" in page.inner_text(".next")


@pytest.mark.parametrize("width", [1100, 360])
def test_the_first_charts_labels_stand_clear_and_it_says_what_leaves_the_frame(default_run, visit, width):
    page = visit(default_run.report, width, unfold=False)
    chart = page.locator("header [data-chart=stages]")
    labels, clashes, frame_height = chart.evaluate(OVERLAPS)
    assert (labels, clashes) == (3, 0) and frame_height >= 190

    spec = json.loads(page.text_content("#specs"))["stages"]
    highest = max(row.get("value", 0) for rows in spec["datasets"].values() for row in rows)
    legend = chart.locator(".role-legend-label").all_text_contents()
    assert legend == [
        "elementary part P",
        "specialized part Q",
        "P, predicted",
        f"above the frame, up to {highest:.3g}",
    ]


def test_the_signals_training_loss_is_that_of_the_plain_module_and_is_drawn_as_d_grows(visit):
    shared = {"length": 32, "prompts": 16}
    result = stagewise.theory(seeds=1, switch=20, steps=21, vary={"d": [3, 5]}, **shared)
    weights = open_run(result.folder).results(20, "weights")
    for setting, signal in zip(result.settings, weights["signal"], strict=True):
        d = setting.varied["d"]
        prompts, labels = stagewise.theory_prompts(seed=0, d=d, **shared)
        model = stagewise.ReluAttention(d=d).double()
        model.W.data = torch.tensor(signal.to_list()).double().view(2 * d, 2 * d)[:d, :d]
        model.V.data.zero_()
        h = 2 * model(prompts)
        assert setting.signal_loss == pytest.approx(torch.nn.functional.softplus(-labels * h).mean().item(), rel=1e-4)
    assert open_run(result.folder).results(0, "weights")["h_signal_loss"].to_list() == pytest.approx([0.6931] * 2, 1e-3)
    assert "1/√(log d)" in visit(result.report).inner_text("[data-chart=signal-loss]")

"""The simulator against autograd on the plain module, and the three proofs of docs/theory.md."""

import math
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import softplus

from stagewise import InputError, ReluAttention, theory_prompts
from stagewise._paper.auc import auc
from stagewise._paper.theory import mean_field
from stagewise._paper.theory.data import draw_world, normals
from stagewise._paper.theory.settings import Setting
from stagewise._paper.theory.simulator import Simulator

DOUBLE = torch.zeros((), dtype=torch.float64)
SMALL = {
    "d": 3,
    "prompts": 12,
    "length": 9,
    "switch": 3,
    "steps": 6,
    "lr1": 0.8,
    "lr2": 0.2,
    "decay": 0.05,
    "init": 0.5,
}
VARIANTS = [
    {},
    {"d": 4, "schedule": "large"},
    {"parts": "q", "schedule": "small"},
    {"attention": "softmax"},
    {"weights": "full"},
    {"weights": "full", "attention": "softmax"},
    {"optimizer": "adam"},
    {"tokens": "notebook"},
    {"tokens": "notebook", "weights": "full"},
]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_gradients_and_weights_equal_those_of_autograd_at_every_step(variant):
    """The run in question shares its simulator with another setting and another seed."""
    parameters = SMALL | variant
    s = Setting(**parameters)
    other = Setting(
        **parameters
        | {"lr1": 0.1, "switch": 1, "noise": 1}
        | ({"r": 1} if variant.keys().isdisjoint({"weights", "tokens"}) else {})
    )
    simulator = Simulator([other, s], [3, 7], DOUBLE)
    prompts, labels = theory_prompts(7, **parameters)
    model = ReluAttention(s.d, attention=s.attention, weights=s.weights).double()
    blocks = list(model.parameters())
    draws = torch.from_numpy(next(normals(7, (len(blocks), *blocks[0].shape), 7))).double()
    for block, first in zip(blocks, draws[0], strict=True):
        block.data = s.init * first
    optimizer = (torch.optim.AdamW if s.optimizer == "adam" else torch.optim.SGD)(blocks, weight_decay=s.decay)
    noise = s.init * draws[0]

    for step in range(1, 7):
        optimizer.zero_grad()
        softplus(-labels * model(prompts)).mean().backward()
        gradient = simulator.network.gradient(simulator.weights)[:, 1, 1]
        torch.testing.assert_close(gradient, torch.stack([block.grad for block in blocks]), atol=1e-11, rtol=1e-8)
        for block, xi in zip(blocks, draws[step], strict=True):
            block.grad += s.noise * xi
        large = s.schedule == "large" or (s.schedule == "annealed" and step <= s.switch)
        optimizer.param_groups[0]["lr"] = rate = s.lr1 if large else s.lr2
        optimizer.step()
        simulator.advance(step)
        summed = (simulator.signal + simulator.noise)[:, 1, 1]
        torch.testing.assert_close(summed, torch.stack(blocks), atol=1e-10, rtol=0)
        if s.optimizer == "gd":
            noise = (1 - rate * s.decay) * noise - rate * s.noise * draws[step]
            torch.testing.assert_close(simulator.noise[:, 1, 1], noise)
    assert gradient.abs().max() > 1e-4


def test_the_plain_products_of_a_gpu_or_of_a_cpu_without_numba_equal_the_kernel(monkeypatch):
    def trained():
        simulator = Simulator([Setting(**SMALL)], [0, 1], DOUBLE)
        simulator.advance(6)
        return simulator.weights

    expected = trained()
    monkeypatch.setattr("stagewise._paper.theory.heads.COMPILED", False)
    monkeypatch.setitem(sys.modules, "stagewise._paper.theory.kernel", None)
    torch.testing.assert_close(trained(), expected)


def test_the_data_is_as_described():
    prompts, labels = theory_prompts(1, d=6, u=3, r=2, prompts=64, length=200)
    world = draw_world(6, 1)
    p, q, y = (
        prompts[:, :6, :-1].mT.flatten(0, 1),
        prompts[:, 6:12, :-1].mT.flatten(0, 1),
        prompts[:, -1, :-1].flatten(),
    )
    assert (y * (p @ world.w)).min() == pytest.approx(6**-0.5, abs=1e-3)
    assert (p - y[:, None] * world.w / 6**0.5).T.cov() == pytest.approx(torch.eye(6) / 6, abs=0.01)
    assert torch.allclose(q @ world.z, 3 * y.abs()) and torch.allclose((q @ world.zeta).abs(), 1 - y)
    assert (y.mean(), (q @ world.zeta).mean()) == pytest.approx((0, 0), abs=0.04)
    assert not prompts[:, -1, -1].any() and torch.equal(labels, (prompts[:, :6, -1] @ world.w).sign())
    assert not torch.equal(theory_prompts(1, fresh=True, length=4)[0][:128], theory_prompts(1, length=4)[0])


def test_the_notebooks_data_has_unit_noise_a_margin_of_one_and_a_z_for_each_token():
    prompts, _ = theory_prompts(1, d=6, tokens="notebook", length_power=3, prompts=64)
    assert prompts.shape == (64, 13, 6**3)
    p, q, y = prompts[:, :, :-1].mT.flatten(0, 1).split(6, 1)
    w, y = draw_world(6, 1).w, y[:, 0]
    assert (y * (p @ w)).min() == pytest.approx(1, abs=1e-3)
    assert (p - y[:, None] * w).T.cov() == pytest.approx(torch.eye(6), abs=0.05)
    # z ± ζ, with 0.5 in each entry of ζ, adds 0.25 to every entry of the covariance.
    assert q[y > 0].T.cov() == pytest.approx(torch.eye(6), abs=0.06)
    assert q[y < 0].T.cov() == pytest.approx(torch.eye(6) + 0.25, abs=0.06)


@pytest.mark.parametrize(
    "parameters", [{"tokens": "notebook", "r": 1}, {"length_power": 2, "length": 9}, {"length_power": 400}]
)
def test_settings_that_would_be_ignored_are_refused(parameters):
    with pytest.raises(InputError, match=r"Drop|at most"):
        theory_prompts(**parameters)


def loss_of_g_in_a_balanced_context(v):
    z, zeta = torch.eye(2)
    context = [(z, 1), (z, 1), (z - zeta / 2, -1), (z + zeta / 2, -1)]
    columns = [[torch.tensor([0, 0, *x, y]) for x, y in [*context, (query, 0)]] for query, _ in context]
    model = ReluAttention(2)
    model.V.data = torch.tensor(v, dtype=torch.float32).view(2, 2)
    g = model.g(torch.stack([torch.stack(prompt, 1) for prompt in columns]))
    return softplus(-torch.tensor([y for _, y in context]) * g).mean().item()


@given(st.lists(st.integers(-200, 200), min_size=4, max_size=4))
def test_the_loss_of_g_has_a_floor_of_half_log_2(v):
    assert loss_of_g_in_a_balanced_context(v) >= math.log(2) / 2 - 1e-6


def test_that_floor_is_approached():
    assert loss_of_g_in_a_balanced_context([0, 0, 0, 400]) == pytest.approx(math.log(2) / 2, abs=1e-6)


def test_the_noise_part_has_its_stationary_variance():
    rate, decay, tau = 2.0, 0.25, 0.3  # so large that the usual ητ²/2λ would be a quarter off
    simulator = Simulator([Setting(d=40, prompts=2, length=2, lr1=rate, decay=decay, noise=tau)], range(4), DOUBLE)
    simulator.advance(30)
    assert simulator.noise.var() == pytest.approx(rate * tau**2 / (decay * (2 - rate * decay)), rel=0.04)


def test_the_mean_field_equation_describes_many_long_prompts():
    setting = Setting(d=4, prompts=2000, length=200, parts="p", noise=0, init=0.01, lr1=4, lr2=1, switch=20, decay=0.01)
    simulator = Simulator([setting], [0], DOUBLE)
    w, predicted = simulator.worlds[0].w, mean_field.strengths(setting, 40)
    for step in (1, 5, 20, 40):
        simulator.advance(step)
        assert w @ simulator.signal[0, 0, 0] @ w == pytest.approx(predicted[step], rel=0.03)
    h, _ = simulator.network.outputs(simulator.weights)
    assert softplus(-simulator.network.query_labels * h).mean() == pytest.approx(
        mean_field.predicted_loss(setting, [40])[0], rel=0.05
    )


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.lists(st.integers(0, 3), min_size=1, max_size=6))
def test_auc_counts_pairs(positive, negative):
    pairs = [(a > b) + (a == b) / 2 for a in positive for b in negative]
    labels = np.array([1] * len(positive) + [-1] * len(negative))
    assert auc(np.array(positive + negative), labels) == pytest.approx(np.mean(pairs))

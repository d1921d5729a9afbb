"""The default of `stagewise theory`, and a sweep against autograd: python benchmarks/theory_speed.py"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from measure import measure
from sizes import sized

import stagewise
from stagewise._paper.theory.settings import Setting
from stagewise._paper.theory.simulator import Simulator

STEPS = sized(300, 2)


def autograd():
    s, model = Setting(), stagewise.ReluAttention()
    prompts, labels = (tensor.float() for tensor in stagewise.theory_prompts())
    optimizer = torch.optim.SGD(model.parameters(), lr=s.lr2, weight_decay=s.decay)

    def steps():
        for _ in range(STEPS):
            optimizer.zero_grad()
            torch.nn.functional.softplus(-labels * model(prompts)).mean().backward()
            for weight in model.parameters():
                weight.grad += s.noise * torch.randn_like(weight)
            optimizer.step()

    return steps, 1


def sweep(settings, seeds):
    simulator = Simulator([Setting(r=r) for r in np.linspace(1, 4, settings)], range(seeds), torch.zeros(()))
    simulator.advance(1)
    return lambda: simulator.advance(simulator.step + STEPS), settings * seeds


if __name__ == "__main__":
    ways = {"autograd": autograd(), "16 settings × 4 seeds": sweep(16, 4), "8 settings × 8 seeds": sweep(8, 8)}
    times = {name: [] for name in ways}
    for _ in range(5):
        for name, (steps, runs) in ways.items():
            began = time.perf_counter()
            steps()
            times[name].append((time.perf_counter() - began) / STEPS / runs)
    for name, seconds in times.items():
        ratios = np.divide(times["autograd"], seconds)
        print(f"{name}: {np.median(seconds) * 1e6:.0f} µs a step and run,", end=" ")
        print(f"{np.median(ratios):.0f}× ({min(ratios):.0f} to {max(ratios):.0f})")
    with tempfile.TemporaryDirectory() as scratch:
        default = measure("theory", "--out", Path(scratch, "run"), *sized([], ["--steps", 4, "--switch", 2]))
    print(f"stagewise theory: {default.seconds:.0f} s, {default.gigabytes:.2f} GB")

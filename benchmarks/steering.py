"""Steps and seconds to 97% recall, for each method at its best setting.

    python benchmarks/steering.py RESULTS.jsonl MODEL DATA FACTS SEEDS

Every method is tuned on one seed by the same search, which moves each of its settings up or down for as long as that
saves steps. It is then run on SEEDS other seeds. Finished runs are kept in RESULTS, and not run again.
"""

import json
import math
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from sizes import sized

import stagewise
from stagewise._data.selection import select
from stagewise._engine.packing import Query
from stagewise._models.borrowing import evaluating
from stagewise._probes.plan import plan_probes
from stagewise._training.loop import Learner, LoopOptions, seeded, train
from stagewise._training.settings import Settings
from stagewise._training.tuning import fine_tuning_job

RECALL = sized(0.97, 0.5)
TUNING_SEED = 100
MOVES = {"lr": 1.5, "length": 1.25}


def rate(method, step, length):
    if method == "cosine":
        return min(step / (0.05 * length), 0.5 + 0.5 * math.cos(math.pi * step / length))
    return min(1, step / length) if method == "grow" else 1


def recalls(forward, examples, wrong):
    """Whether greedy decoding gives enough of the answers, and their ends. The last errors are tried first."""
    errors, allowed = 0, (1 - RECALL) * len(examples)
    with evaluating(forward.model):
        for part in np.array_split(np.argsort(~wrong, kind="stable"), len(examples) // (2 * math.ceil(allowed))):
            queries = [Query(examples[i][0] + examples[i][1][:-1], len(examples[i][1])) for i in part]
            for batch, logits in forward(queries):
                tops = iter(logits.argmax(-1).tolist())
                for i in part[batch]:
                    wrong[i] = tuple([next(tops) for _ in examples[i][1]]) != examples[i][1]
            if (errors := errors + wrong[part].sum()) > allowed:
                return False
    return True


class Arrived(Exception):
    pass


class Racing(Learner):
    """Takes `run`'s own steps at the method's learning rate, until enough is recalled.

    Its seconds hold the steps, and the probes that the method itself needs.
    """

    def __init__(self, trainer, method, length, every):
        self.trainer, self.method, self.length, self.every = trainer, method, length, every
        self.wrong, self.found, self.left = np.ones(trainer.size, bool), {"seconds": 0, "dropped": False}, None

    def step(self, step, lr_factor):
        probing = self.method == "anneal" and self.left and not self.found["dropped"]
        began = self.left if probing else time.perf_counter()
        loss = self.trainer.step(step, lr_factor * rate(self.method, step, self.length))
        seconds = self.found["seconds"] + time.perf_counter() - began
        self.found = {"steps": step, "seconds": seconds, "dropped": lr_factor != 1}
        if step % self.every == 0 and loss < 2 and recalls(self.trainer.lm.forward, self.trainer.examples, self.wrong):
            raise Arrived
        self.left = time.perf_counter()
        return loss


def race(model, data, limit, method, seed, most, lr, length=None):
    facts, steps = select(data, limit, 0.15, seed), max(1, min(most, length) if method == "cosine" else most)
    steer = method if method in ("focus", "anneal") else None
    settings = Settings(model=model, steps=steps, lr=lr, seed=seed, steer=steer, probes_per_doubling=2, spectra="none")
    options = LoopOptions(checkpoint_every=math.inf, save_model=False)
    with tempfile.TemporaryDirectory() as scratch, seeded(seed), suppress(Arrived):
        job = fine_tuning_job(settings, plan_probes(facts, None, 64, None, seed), options)
        racing, lm = Racing(job.learner, method, length, 5 if model == "tiny" else 1), job.learner.lm
        train(
            Path(scratch),
            replace(job, learner=racing, per_doubling=None, schedule=job.schedule if steer == "anneal" else [0, steps]),
            options,
        )
        return {"steps": None}
    groups = {} if seed == TUNING_SEED else stagewise.score(facts, lm.model, lm.vocabulary.tokenizer).groups
    return racing.found | {group: means.correct for group, means in groups.items()}


def main(results, model, source, limit, seeds):
    data, tiny = stagewise.read_facts(source), model == "tiny"

    def run(method, seed, most, **setting):
        key = {"model": model, "data": Path(source).name, "facts": limit, "method": method, "seed": seed, **setting}
        for line in map(json.loads, results.read_text().splitlines() if results.exists() else ()):
            if line["key"] == key and (line["steps"] or line["most"] >= most):
                return line
        line = {"key": key, "most": most, **race(model, data, limit, method, seed, most, **setting)}
        with results.open("a") as file:
            print(json.dumps(line), file=file)
        return line

    def tuned(method, most, **best):
        """A trial is given up once it cannot beat the best so far."""
        least = run(method, TUNING_SEED, most, **best)["steps"] or most + 1
        for name in sized(best, ()):
            for power in (1, -1):
                moved = False
                while True:
                    value = best[name] * MOVES[name] ** power
                    trial = best | {name: float(f"{value:.2g}") if name == "lr" else round(value)}
                    if (run(method, TUNING_SEED, least - 1, **trial)["steps"] or least) >= least:
                        break
                    best, least, moved = trial, run(method, TUNING_SEED, least - 1, **trial)["steps"], True
                if moved:
                    break
        return best, least

    constant, steps = tuned("constant", 1000 if tiny else 150, lr=1e-3 if tiny else 3e-4)
    lr = constant["lr"]
    starts = {
        "focus": {"lr": lr},
        "cosine": {"lr": lr, "length": round(1.6 * steps)},
        "anneal": {"lr": lr},
        **({"grow": {"lr": 1.5 * lr, "length": steps // 3}} if tiny else {}),
    }
    rows = {}
    for method in ("constant", *starts):
        setting = constant if method == "constant" else tuned(method, 2 * steps, **starts[method])[0]
        rows[method] = setting, [run(method, seed, 3 * steps, **setting) for seed in range(seeds)]

    print("| method | setting | steps | against constant | seconds | reworded | unseen |\n" + "|---" * 7 + "|")
    for method, (setting, runs) in rows.items():
        done = [run for run in runs if run["steps"]]
        ratios = [
            a["steps"] / b["steps"] for a, b in zip(runs, rows["constant"][1], strict=True) if a["steps"] and b["steps"]
        ]

        def spread(values, form):
            return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})" if values else "n/a"

        cells = [
            method
            + f" ({len(done)} of {seeds} arrived)" * (len(done) < seeds)
            + f" (dropped in {sum(run['dropped'] for run in done)})" * (method == "anneal"),
            ", ".join(f"{name} {value:g}" for name, value in setting.items()),
            spread([run["steps"] for run in done], ".0f"),
            spread(ratios, ".2f"),
            spread([run["seconds"] for run in done], ".0f"),
            *(spread([run[group] for run in done], ".0%") for group in ("reworded", "unseen")),
        ]
        print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))

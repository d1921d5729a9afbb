"""The sweeps of docs/theory.md, as its tables: python benchmarks/theory_sweeps.py FOLDER [NAME...]

A sweep that FOLDER holds already is read, not run again.
"""

import sys
from pathlib import Path

import numpy as np
from sizes import sized

import stagewise

SHORT = {"seeds": 4, "steps": 10_200}
TOY = {"seeds": 1, "steps": 4, "switch": 2}
RATES = {"lr1": [1.7, 17], "lr2": [0.13, 1.3]}
# The nearest to two stages of 54 settings that were tried on seeds 100 and 101.
NOTEBOOK = {"tokens": "notebook", "length_power": 2, "prompts": 256, "lr1": 2, "lr2": 0.16, "decay": 0.01}
NOTEBOOK |= {"seeds": 4, "steps": 4200}
SWEEPS = {
    "schedule": {"seeds": 8, "vary": {"schedule": ["annealed", "large", "small"]}},
    "prediction": {"seeds": 8, "steps": 3000, "schedule": "large", "vary": {"lr1": [1.7, 5, 17], "d": [5, 10, 20]}},
    "r-decay": {**SHORT, "vary": {"r": [1, 2.1, 3, 4], "decay": [0.0003, 0.0012, 0.005, 0.02]}},
    "claim-5": {"seeds": 8, "steps": 5200, "margin": 0, "lr2": 0.5, "vary": {"r": [2.1, 3, 4], "decay": [0.005, 0.01]}},
    "noise": {**SHORT, "vary": {"noise": [0, 0.005, 0.02, 0.08]}},
    "no-p": {**SHORT, "parts": "q", "vary": {"schedule": ["annealed", "large", "small"]}},
    "adam": {**SHORT, "optimizer": "adam", "vary": {"lr1": [0.1, 1], "lr2": [0.01, 0.1]}},
    "softmax": {**SHORT, "attention": "softmax", "vary": RATES},
    "full": {**SHORT, "weights": "full", "vary": RATES},
    "length": {**SHORT, "vary": {"length": [32, 128]}},
    "prompts": {**SHORT, "vary": {"prompts": [32, 256]}},
    "d": {**SHORT, "vary": {"d": [5, 20]}},
    "growing": {**SHORT, "length_power": 2, "vary": {"d": [10, 20, 30]}},
    "notebook": {**NOTEBOOK, "vary": {"d": [10, 20, 30], "noise": [0.002, 0.02]}},
}


def table(result):
    yield "| setting | two stages | P learned | predicted | Q learned | AUC of h | AUC of g | all of Q | claims 1–5 |"
    yield "|---" * 9 + "|"
    for setting in result.settings:
        runs = [run for run in result.runs if run.varied == setting.varied and not run.diverged]
        h, g = ([getattr(run, name)[1] for run in runs] or [np.nan] for name in ("elementary_auc", "specialized_auc"))
        cells = [
            ", ".join(f"{name} {value}" for name, value in setting.varied.items()),
            sum(run.verdict == "form_then_content" for run in runs),
            *(step or "–" for step in (setting.form_step, setting.predicted_form_step, setting.content_step)),
            f"{np.median(h):.2f}",
            f"{np.median(g):.2f} ({min(g):.2f}–{max(g):.2f})",
            sum(value >= 0.95 for value in g),
            " ".join(map(str, setting.claims)),
        ]
        yield "| " + " | ".join(map(str, cells)) + " |"


if __name__ == "__main__":
    for name in sys.argv[2:] or SWEEPS:
        out = Path(sys.argv[1], name)
        result = stagewise.report(out) if out.exists() else stagewise.theory(out=out, **SWEEPS[name] | sized({}, TOY))
        print(f"\n{name}: {SWEEPS[name]}\n", *table(result), sep="\n", flush=True)

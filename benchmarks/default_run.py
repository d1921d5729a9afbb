"""The default run and the tiny one on three seeds, and `--help`: python benchmarks/default_run.py [FOLDER [MODEL]]"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import measure
from sizes import sized


def main(folder: Path, models: list[str]) -> None:
    times = sorted(measure("--help").seconds for _ in range(sized(7, 1)))
    print(f"--help: median {median(times):.2f} s ({times[0]:.2f} to {times[-1]:.2f})\n")
    print(
        "| model | seed | verdict | form step | content step | trained | reworded | unseen | general loss | "
        "seconds | GB |"
    )
    print("|---" * 11 + "|")
    for model in models:
        for seed in range(sized(3, 1)):
            name = Path(model).name
            flags = ["--model", model, "--seed", seed, "--out", folder / f"{name}-{seed}", *sized([], ["--steps", 4])]
            run = measure("run", *flags, "--json")
            result = json.loads(run.output)
            dates = [result["stages"][stage]["learned"] for stage in ("form", "content")]
            cells = [
                *(name, seed, f"`{result['verdict']}`"),
                *(f"{d['step']} ({d['low']} to {d['high'] or 'later'})" if d else "not reached" for d in dates),
                *(f"{group['recalled']:.0%}" for group in result["groups"].values()),
                f"{rise['value']:+.2f}" if (rise := result["costs"]["general"]) else "",
                *(f"{run.seconds:.0f}", f"{run.gigabytes:.2f}"),
            ]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch), sys.argv[2:] or ["distilbert/distilgpt2", "tiny"])

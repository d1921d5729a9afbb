"""Time and peak memory at ten times the facts, the valid answers and the checkpoints. peers.py runs this."""

import json
import tempfile
from pathlib import Path

from measure import measure
from sizes import gpt2, sized
from transformers.utils import cached_file

import stagewise


def main(sources):
    facts = stagewise.read_facts(sources["counterfact"]).group("trained")[:500]
    others = sorted({fact.answers[0] for fact in stagewise.read_facts(sources["bear"]).facts})
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)

        def table(size, answers):
            """One kind, of at least so many facts and answers. --limit keeps all of its valid answers."""
            rows = [
                {"prompt": f.prompt, "answer": others[n % answers], "kind": "all"}
                for n, f in enumerate(facts[: max(size, answers)])
            ]
            (path := root / f"facts-{size}-{answers}.json").write_text(json.dumps(rows))
            return path

        def checkpoints(count):
            """Copies, which are loaded and scored as any others are."""
            for n in range(count):
                (folder := root / f"checkpoints-{count}" / f"step-{n}").mkdir(parents=True)
                for file in ("config.json", "model.safetensors", "tokenizer.json"):
                    (folder / file).symlink_to(cached_file(gpt2(), file))
            return folder.parent

        score = ["score", "--model", gpt2(), "--answers", "listed"]
        jobs = {
            "`score`: 50 facts, 50 valid answers": [*score, table(50, 50)],
            "500 facts": [*score, table(500, 50)],
            "500 valid answers": [*score, table(50, 500), "--limit", 50],
            **{
                f"`scan`: {n} checkpoints of 32 facts": [
                    "scan",
                    checkpoints(n),
                    table(32, 32),
                    "--out",
                    root / f"scan-{n}",
                ]
                for n in sized((2, 20), [2])
            },
        }
        print("\n| job | seconds | peak GB |\n|---|---|---|")
        for name, arguments in list(jobs.items())[sized(0, -1) :]:
            run = measure(*arguments)
            print(f"| {name} | {run.seconds:.0f} | {run.gigabytes:.2f} |", flush=True)

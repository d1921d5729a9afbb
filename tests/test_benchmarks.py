"""Every benchmark runs to its end at a toy size, and prints its figures. Nothing is timed here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parent.parent / "benchmarks"
# Each one's arguments, and a part of what it prints last. `growth` and `spectra_speed` are jobs of `peers`.
RUNS = {
    "answering": ("results.jsonl {shared} campsite teach only-my-data reading", "| campsite | reading | "),
    "bear": ("{shared}/bear P30", "All: "),
    "decoding": ("{shared}", "gemma3_text, 4 tokens: "),
    "default_run": ("out tiny", "| tiny | 0 | `"),
    "documents": ("out {shared}/xquad", "| tuned | "),
    "export": ("out", "Q4_0.gguf: of 6 replies"),
    "fact_finder": ("", "| held out | "),
    "forecast": ("out fit {shared}/counterfact/counterfact_500.json", "still to come at the end of form"),
    "grading": ("{shared}", "2 replies: generated in "),
    "lora_chats": ("out", "| 1 | "),
    "memory": ("model", "GB above them"),
    "monitor_cost": ("", "100 rows of CSV, 100 facts"),
    "peers": ("--data {shared}", "svd_lowrank for each share"),
    "prose_finder": ("{shared}/xquad", "| zh | held out | rarest | "),
    "sample_marks": ("{shared}/faq", "As passages: "),
    "stage_finder": ("", "| one curve | "),
    "steering": ("results.jsonl tiny builtin 24 1", "| grow"),
    "teaching": ("results.jsonl {shared} race counterfact", "| counterfact | teach | "),
    "teaching_memory": ("model", "GB for a step"),
    "verdicts": ("results.jsonl", "| all | fact-free | 1 | 0 | "),
    "theory_speed": ("", "stagewise theory: "),
    "theory_sweeps": ("out schedule", "| schedule small | "),
    "wikitext": ("out {shared}", "| shuffled | `nothing_yet` | "),
}


@pytest.mark.hub
@pytest.mark.parametrize("name", RUNS)
def test_at_a_toy_size(name, request):
    arguments, expected = RUNS[name]
    shared = request.getfixturevalue("shared") if "{shared}" in arguments else None
    if name == "export":
        request.getfixturevalue("llama_cpp")
    command = [sys.executable, BENCHMARKS / f"{name}.py", *(part.format(shared=shared) for part in arguments.split())]
    done = subprocess.run(command, env=os.environ | {"TOY": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert expected in done.stdout


def test_none_is_left_out():
    helpers = {"contenders", "growth", "measure", "sizes", "spectra_speed", "teaching_data"}
    assert {path.stem for path in BENCHMARKS.glob("*.py")} == RUNS.keys() | helpers

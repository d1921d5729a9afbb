"""The facts and the general text that ship with the package."""

import json
from collections.abc import Iterator
from importlib.resources import files

BUILTIN = "builtin"


def builtin_records() -> Iterator[dict[str, object]]:
    document = json.loads(files("stagewise._data.datasets").joinpath("builtin.json").read_text(encoding="utf-8"))
    for name, kind in document["kinds"].items():
        for subject, answer in kind["facts"].items():
            prompt, *reworded = (wording.format(subject) for wording in kind["wordings"])
            yield {"prompt": prompt, "answer": answer, "kind": name, "subject": subject, "reworded": reworded}


def general_text() -> list[str]:
    """A few paragraphs of ordinary English, to see what tuning costs outside the facts."""
    return files("stagewise._data.datasets").joinpath("general.txt").read_text(encoding="utf-8").strip().split("\n\n")


def common_knowledge() -> list[tuple[str, tuple[str, ...]]]:
    """Prompts that most pretrained models can complete, with their answers, to see what tuning makes one forget."""
    lines = files("stagewise._data.datasets").joinpath("common.tsv").read_text(encoding="utf-8").splitlines()
    return [(prompt, tuple(answers.split("|"))) for prompt, answers in (line.split("\t") for line in lines)]

"""Read the facts and the general text that ship with the package."""

import json
from collections.abc import Iterator
from importlib.resources import files

BUILTIN = "builtin"


def builtin_records() -> Iterator[dict[str, object]]:
    """Yield a record for each built-in fact. Its kind's first wording is the prompt, and the rest are rewordings."""
    document = json.loads(_read_resource("builtin.json"))
    for name, kind in document["kinds"].items():
        for subject, answer in kind["facts"].items():
            prompts = [wording.format(subject) for wording in kind["wordings"]]
            yield {"prompt": prompts[0], "answer": answer, "kind": name, "subject": subject, "reworded": prompts[1:]}


def general_text() -> list[str]:
    """Return a few paragraphs of ordinary English, to see what tuning costs outside the facts."""
    return _read_resource("general.txt").strip().split("\n\n")


def common_knowledge() -> list[tuple[str, tuple[str, ...]]]:
    """Return prompts that most pretrained models can complete, with their answers, to see what tuning erases."""
    prompts_with_answers = []
    for line in _read_resource("common.tsv").splitlines():
        prompt, answers = line.split("\t")
        prompts_with_answers.append((prompt, tuple(answers.split("|"))))
    return prompts_with_answers


def _read_resource(name: str) -> str:
    return files("stagewise._data.datasets").joinpath(name).read_text(encoding="utf-8")

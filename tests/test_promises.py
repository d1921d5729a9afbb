"""Programs keep working, and old run folders keep opening."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from loops import RECORDS
from surface import PINNED, surface

from stagewise._record.opening import open_run

STORED = Path(__file__).with_name("format-1")


def test_no_public_name_argument_flag_or_key_has_gone_or_come_unnoticed():
    pinned, now = set(PINNED.read_text().splitlines()), set(surface())
    # An argument may gain a default.
    assert sorted(pinned - now - {re.sub(r"=.*\)", ")", line) for line in now}) == [], "these are promised"
    assert sorted(now - pinned) == [], "if these are meant to be public, run: python tests/surface.py"


def test_the_keys_of_facts_which_has_no_result_class(cli):
    Path("facts.json").write_text(json.dumps(RECORDS))
    found = cli("facts", "facts.json", "--json")
    assert set(found) == {"items", "groups", "kinds", "several_answers", "answer_in_prompt", "notes"}
    assert set(found["kinds"]["country"]) == {"items", "answers", "valid", "reason", "example"}
    assert set(found["kinds"]["country"]["example"]) == {"prompt", "lead", "answer"}


def assert_holds(now, then, where=""):
    """Later releases may add keys, and reword sentences."""
    if isinstance(then, dict):
        for key in then.keys() - {"report", "folder", "summary", "reason"}:
            assert_holds(now[key], then[key], f"{where}.{key}")
    elif isinstance(then, list):
        for new, old in zip(now, then, strict=True):
            assert_holds(new, old, where)
    else:
        assert now == (pytest.approx(then, rel=1e-5, abs=1e-7) if isinstance(then, float) else then), where


@pytest.mark.parametrize("source", sorted(path.stem for path in STORED.glob("*.json")))
def test_a_folder_of_format_1_gives_the_result_that_its_release_did(source, cli):
    shutil.copytree(STORED / source, "run")
    assert_holds(cli("report", "run", "--json"), json.loads((STORED / f"{source}.json").read_text()))


def test_an_unfinished_folder_of_format_1_resumes(cli):
    shutil.copytree(STORED / "facts", "run")
    Path("run/events.jsonl").unlink()
    assert cli("run", "--resume", "--out", "run", "--json")["status"] == "finished"
    assert cli("score", "run", "--model", "run/model", "--json")["items"] == 19


def test_a_finished_folder_of_format_1_is_extended(cli):
    shutil.copytree(STORED / "facts", "run")
    assert cli("run", "--resume", "--steps", 70, "--out", "run", "--json")["status"] == "finished"
    assert [probe["step"] for probe in open_run("run").probes()][-2:] == [64, 70]


def test_the_version(cli):
    project = tomllib.loads((STORED.parents[1] / "pyproject.toml").read_text())["project"]
    assert cli("--version").stdout == f"stagewise {project['version']}\n"

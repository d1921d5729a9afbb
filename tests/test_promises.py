"""Programs keep working, and old run folders keep opening."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
from loops import RECORDS

from stagewise._record.opening import open_run

TESTS = Path(__file__).parent
# Each holds run folders that a release wrote, and beside each folder the result that the release gave for it.
FORMATS = ("format-1", "format-2")
STORED_RUNS = sorted(f"{name}/{result.stem}" for name in FORMATS for result in (TESTS / name).glob("*.json"))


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
    elif isinstance(then, list) and where in (".bands.correct", ".bands.well_formed") and then[1] == then[2]:
        # The share is the same, and its interval, which had no width, now has one.
        assert now[0] == pytest.approx(then[0]) and now[1] <= now[0] <= now[2] and now[1] < now[2]
    elif isinstance(then, list):
        for new, old in zip(now, then, strict=True):
            assert_holds(new, old, where)
    else:
        assert now == (pytest.approx(then, rel=1e-5, abs=1e-7) if isinstance(then, float) else then), where


@pytest.mark.parametrize("stored", STORED_RUNS)
def test_a_stored_folder_gives_the_result_that_its_release_did(stored, cli):
    shutil.copytree(TESTS / stored, "run")
    released = json.loads((TESTS / f"{stored}.json").read_text())
    assert_holds(cli("report", "run", "--json"), released)


@pytest.mark.parametrize(
    ("stored", "trained_facts"), [("format-1/facts", 19), ("format-2/facts", 19), ("format-2/chats", 30)]
)
def test_an_unfinished_stored_folder_resumes(stored, trained_facts, cli):
    shutil.copytree(TESTS / stored, "run")
    Path("run/events.jsonl").unlink()
    assert cli("run", "--resume", "--out", "run", "--json")["status"] == "finished"
    assert cli("score", "run", "--model", "run/model", "--json")["items"] == trained_facts


@pytest.mark.parametrize("stored", ["format-1/facts", "format-2/facts", "format-2/documents"])
def test_a_finished_stored_folder_is_extended(stored, cli):
    shutil.copytree(TESTS / stored, "run")
    assert cli("run", "--resume", "--steps", 70, "--out", "run", "--json")["status"] == "finished"
    assert [probe["step"] for probe in open_run("run").probes()][-2:] == [64, 70]


def test_the_version(cli):
    project = tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]
    assert cli("--version").stdout == f"stagewise {project['version']}\n"

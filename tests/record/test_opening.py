"""A damaged run folder says what is wrong with it, and never gives another verdict."""

import json
import shutil
from pathlib import Path

import pytest

import stagewise

LOG = Path("run/probes.jsonl")


@pytest.fixture(autouse=True)
def run(tiny_run, in_scratch_folder):
    shutil.copytree(tiny_run.folder, "run")


@pytest.mark.parametrize(
    "kept",
    [
        lambda lines: [],
        lambda lines: lines[:-1],
        lambda lines: lines[:5],
        lambda lines: lines[1:],
        lambda lines: lines[:4] + lines[5:],
    ],
    ids=["empty", "last", "tail", "first", "middle"],
)
def test_lost_lines(kept, cli):
    LOG.write_text("".join(kept(LOG.read_text().splitlines(keepends=True))))
    for command in (["report", "run"], ["run", "--resume", "--out", "run"], ["report", "run", "run/../run"]):
        assert "probes.jsonl has lost lines" in cli(*command, "--json", code=2)["error"]


def test_a_missing_log_and_a_garbled_line():
    lines = LOG.read_text().splitlines(keepends=True)
    LOG.write_text("".join([*lines[:2], "{oops\n", *lines[3:]]))
    with pytest.raises(stagewise.InputError, match="line 3 is missing or damaged"):
        stagewise.report("run")
    LOG.unlink()
    with pytest.raises(stagewise.InputError, match="has lost lines"):
        stagewise.report("run")


def test_a_kill_between_a_probes_tables_and_its_line_is_no_damage():
    LOG.write_text("".join(LOG.read_text().splitlines(keepends=True)[:-1]))
    Path("run/events.jsonl").unlink()
    assert stagewise.report("run").status == "unfinished"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": []}, "settings"),
        ({"format": "2"}, "format"),
        ({"format": 99}, "Upgrade"),
        ({"data": {}}, "source"),
    ],
)
def test_a_manifest_of_the_wrong_shape(change, message):
    file = Path("run/run.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(stagewise.InputError, match=message):
        stagewise.report("run")

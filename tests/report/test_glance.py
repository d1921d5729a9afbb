"""A result at a glance: the first screen, the terminal's last lines, and a notebook."""

import csv
import html
import io
import json
import re
import shutil
from itertools import pairwise
from pathlib import Path

import nbformat
import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from helpers import random_model, tokenizer_for, towns
from nbclient import NotebookClient
from scipy import stats

import stagewise
from stagewise._analysis.intervals import change_interval, per_token_bounds, share_bounds
from stagewise._record.opening import open_run

ROOT = Path(__file__).resolve().parents[2]
STORED = sorted(path.with_suffix("") for path in (ROOT / "tests").glob("format-2/*.json"))
NO_WIDTH = re.compile(r"(?<![\w.,+-])([+-]?[\d.,]+%?) to \1\)")
CODE_WORD = re.compile(r"`|\b[a-z]+_[a-z_]+\b")


def bottom_of(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] + box["height"]


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 844)])
def test_the_first_screen_has_the_conclusion_the_figures_a_chart_and_the_next_step(tiny_run, visit, width, height):
    page = visit(tiny_run.report, width, height, unfold=False)
    assert page.inner_text("h1") == "Use this model only where prompts are worded as in training"
    assert page.inner_text(".next") == f"What to do: {tiny_run.advice[0]}"
    for selector in ("h1", ".next", ".numbers", "header svg.marks"):
        assert bottom_of(page, selector) <= height, selector
    assert page.locator("main > details[open]").count() == 0
    assert page.evaluate("document.documentElement.scrollHeight") < 2 * height

    reworded = tiny_run.recall["reworded"]
    interval = stats.binomtest(round(reworded.recalled * reworded.items), reworded.items).proportion_ci(method="wilson")
    replies = open_run(tiny_run.folder).results(0, "replies").filter(group="reworded")
    shown = " ".join(page.inner_text(".numbers dl > div:has-text('in other words')").split())
    assert f"{reworded.recalled:.0%} needs 80% ({interval.low:.0%} to {interval.high:.0%}) of 96 prompts" in shown
    assert shown.endswith(f"{(replies['grade'] == 'right').mean():.0%} before training")


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_every_sort_of_report_opens_plainly_and_is_accessible(folder, visit):
    result = stagewise.report(folder, out="page.html")
    page = visit(result.report, 390, 844, unfold=False)
    assert not CODE_WORD.search(page.inner_text("header"))
    assert bottom_of(page, ".next") <= 844 and bottom_of(page, ".numbers") <= 844
    assert page.locator("header svg.marks").count() == 1

    page.evaluate("document.querySelectorAll('main > details, header details').forEach((part) => (part.open = true))")
    assert not NO_WIDTH.search(page.inner_text("main"))
    violations = Axe().run(page).response["violations"]
    assert [found["id"] for found in violations if found["impact"] in ("serious", "critical")] == []

    in_notebook = html.unescape(result._repr_html_())
    assert page.inner_text("h1") in in_notebook and "<img" in in_notebook and "<script" not in in_notebook


def test_the_checks_of_those_pages_can_fail(tiny_run, visit):
    assert NO_WIDTH.search("0.59 (0.59 to 0.59)") and not NO_WIDTH.search("0.59 (10.59 to 0.59)")
    page = visit(tiny_run.report, unfold=False)
    page.evaluate("document.querySelector('header').append(document.createElement('button'))")
    assert "button-name" in [found["id"] for found in Axe().run(page).response["violations"]]


def test_a_folded_chart_has_the_width_of_the_page_once_it_is_unfolded(tiny_run, visit):
    page = visit(tiny_run.report, unfold=False)
    page.click("#section-1 > summary")
    page.wait_for_function("document.querySelector('[data-chart=losses] svg').clientWidth > 800")


def test_the_keyboard_alone_reaches_a_charts_values_and_its_csv(tiny_run, visit):
    page = visit(tiny_run.report, 360, unfold=False)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    shown = [row.split("\t") for row in page.locator("header tr").all_inner_texts()]
    page.keyboard.press("Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert list(csv.reader(io.StringIO(download.value.path().read_text()))) == shown
    assert shown[0] == ["step", "form", "content"]
    assert [int(row[0]) for row in shown[1:]] == [probe["step"] for probe in open_run(tiny_run.folder).probes()]
    assert page.locator("figure[data-chart] table").count() == page.locator("figure[data-chart]").count()


def test_saved_charts_come_as_pdf_with_data_that_holds_no_formula(tiny_run):
    stagewise.compare(
        {"=1+1": tiny_run.folder, "step": stagewise.run(towns(20), model="tiny", steps=2).folder}, charts="c"
    )
    assert Path("c/form.pdf").read_bytes().startswith(b"%PDF")
    header, *rows = csv.reader(io.StringIO(Path("c/form.csv").read_text()))
    assert [name.strip() for name in header] == ["step", "'=1+1", "step"]
    recorded = [probe["sample"]["trained"]["form_loss"] for probe in open_run(tiny_run.folder).probes()]
    assert [float(row[1]) for row in rows] == pytest.approx(recorded, rel=1e-4)


def joined_steps(spec):
    """Each pair of steps that a line or an area of a chart joins."""
    pairs = set()
    for layer in spec["layer"]:
        if layer["mark"]["type"] in ("line", "area"):
            stretches = {}
            for row in spec["datasets"][layer["data"]["name"]]:
                stretches.setdefault(row[layer["encoding"]["detail"]["field"]], []).append(row["step"])
            for steps in stretches.values():
                pairs.update(pairwise(steps))
    return pairs


def test_no_line_crosses_steps_that_were_not_measured(tiny_run, visit):
    specs = json.loads(visit(tiny_run.report).text_content("#specs"))
    assert joined_steps(specs["groups-recalled"]) == set() and (0, 1) in joined_steps(specs["stages"])

    scan = stagewise.report(ROOT / "tests" / "format-1" / "scan", out="scan.html")  # steps 0, 15, 30 and 60
    page = visit(scan.report)
    for name, spec in json.loads(page.text_content("#specs")).items():
        assert joined_steps(spec) <= {(15, 30), (30, 60)}, name
    assert page.locator("#section-1 [data-chart=stages] .mark-symbol.role-mark path").count() == 8


def test_a_question_on_documents_leads_to_its_file_line_and_passage(visit):
    shutil.copytree(ROOT / "examples" / "handbook", "handbook")
    Path("questions.csv").write_text(
        "question,answer\nWho signs off money back?,Dara Okafor\nWho approves refunds?,Zorro\n"
    )
    data = stagewise.read_facts("handbook", questions="questions.csv")
    page = visit(stagewise.run(data, model="tiny", steps=1, judge="none").report)
    lines = Path("handbook/orders.md").read_text().splitlines()
    (line,) = [number for number, text in enumerate(lines, start=1) if "Dara Okafor" in text]

    page.select_option("#group", "questions")
    page.select_option("#outcome", "missed")
    assert page.locator(".source summary").all_inner_texts() == [
        f"Source: orders.md, line {line} (Orders > Refunds)",
        f"Closest passage: orders.md, line {line} (Orders > Refunds)",
    ]
    page.click(".source summary")
    assert lines[line - 1] in page.inner_text(".source blockquote")


def test_the_terminal_ends_with_the_conclusion_a_table_the_next_step_and_the_report(tiny_run, cli):
    printed = cli("report", tiny_run.folder, "--out", "page.html").stdout
    ending = printed[printed.index("Use this model only where") :]
    lines = [" ".join(line.split()) for line in ending.splitlines() if line.strip()]
    assert len(lines) <= 9 and not CODE_WORD.search("\n".join(lines[:-1]))
    assert lines[2] == "before training now 95% interval"
    assert lines[4].startswith(f"Right answers, as trained 0% {tiny_run.recall['trained'].recalled:.0%} ")
    assert lines[-2:] == [f"What to do: {tiny_run.advice[0]}", f"Report: {Path('page.html').absolute()}"]


def test_scores_show_themselves_in_a_notebook_and_users_text_stays_text():
    rows = towns(8)
    tokenizer = tokenizer_for(rows)
    model = random_model("gpt2", tokenizer)
    assert "Right answers, as trained" in stagewise.score(rows, model, tokenizer, judge="none")._repr_html_()
    pairs = [{"good": "a b", "bad": "b a", "field": "<script>alert(1)</script>"}]
    shown = stagewise.score(pairs, model, tokenizer)._repr_html_()
    assert "Pairs correct" in shown and "<img" in shown and "<script" not in shown


def test_the_example_notebook_runs_and_shows_its_results():
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    shutil.copy(ROOT / "examples" / "suppliers.csv", ".")
    NotebookClient(notebook, timeout=900).execute()
    shown = [out["data"]["text/html"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out]
    glances = [text for text in shown if "stagewise-glance" in text]
    assert len(glances) == 3 and all("<img" in text and "Right answers" in text for text in glances)


@pytest.mark.parametrize(("right", "items"), [(0, 1), (0, 40), (17, 34), (3, 200), (40, 40)])
def test_a_shares_interval_is_wilsons(right, items):
    expected = stats.binomtest(right, items).proportion_ci(method="wilson")
    assert share_bounds(right / items, items) == pytest.approx(tuple(expected))


def test_a_change_that_no_item_shows_still_has_width():
    assert change_interval(np.zeros(30)) == pytest.approx((0, -0.1157, 0.1157), abs=1e-4)


def test_the_interval_of_a_rise_in_loss_is_students_and_needs_two_pieces():
    sums = np.array([3.0, 5, 4, 9, 1, 2])
    expected = stats.ttest_1samp(sums / 10, 0).confidence_interval()
    assert per_token_bounds(sums, np.full(6, 10)) == pytest.approx(tuple(expected))
    assert per_token_bounds(sums[:1], np.array([10])) is None

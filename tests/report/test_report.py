import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import towns

import stagewise
from stagewise._record.opening import open_run

MARKUP = '</script><img src=x onerror="alert(1)"><!-- {{ 7*7 }}'


@pytest.mark.parametrize("width", [1100, 360])
def test_the_page_draws_offline_and_fits_the_screen(tiny_run, visit, width):
    page = visit(tiny_run.report, width)
    assert page.inner_text("h1") + "." == tiny_run.summary[0]
    assert page.locator(".summary li").all_inner_texts() == list(tiny_run.summary[1:])
    assert page.locator("figure svg.marks").count() == page.locator("figure").count() == 11
    assert f"content learned: step {tiny_run.content_step}" in page.inner_text("[data-chart=stages]")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_first_chart_holds_the_recorded_losses(tiny_run, visit):
    spec = json.loads(visit(tiny_run.report).text_content("#specs"))["stages"]
    area = next(layer for layer in spec["layer"] if layer["mark"]["type"] == "area")
    drawn = {(row["step"], row["series"]): row["value"] for row in spec["datasets"][area["data"]["name"]]}
    probes = open_run(tiny_run.folder).probes()
    assert drawn == pytest.approx(
        {(p["step"], name): p["sample"]["trained"][f"{name}_loss"] for p in probes for name in ("form", "content")}
    )


def test_searching_filtering_and_saving_a_chart(tiny_run, visit):
    page = visit(tiny_run.report)
    fact = open_run(tiny_run.folder).items().filter(group="trained").row(0, named=True)
    page.fill("#search", fact["prompt"].upper())
    assert page.locator("#answers tbody tr").count() == 1
    chips = page.locator("#answers tbody .said")
    assert chips.first.get_attribute("class") == "said malformed"
    assert chips.last.get_attribute("class") == "said correct" and chips.last.inner_text().endswith(fact["answers"][0])
    page.fill("#search", "")
    page.select_option("#filter", "unseen")
    assert page.inner_text("#matches") == "24 of 216"
    for ending, opening in (("svg", b"<svg"), ("png", b"\x89PNG")):
        with page.expect_download() as download:
            page.click(f"[data-chart=stages] [data-format={ending}]")
        assert download.value.path().read_bytes().startswith(opening)


def test_users_text_stays_text_and_kinds_without_form_draw(visit):
    records = [{"prompt": f"{MARKUP} {n}", "answer": f"{MARKUP}{'!x' * n}", "kind": MARKUP} for n in range(12)]
    result = stagewise.run(records, model="tiny", steps=3)
    assert result.verdict == "undetermined" and result.stages.form is None
    page = visit(result.report)
    assert page.locator("img").count() == 0
    assert MARKUP in page.inner_text("#answers") and MARKUP in page.inner_text("[data-chart=kind-1] figcaption")
    stagewise.report(result.folder, charts="charts")
    assert MARKUP in "".join(ElementTree.parse("charts/kind-1.svg").getroot().itertext())
    assert Path("charts/stages.png").read_bytes().startswith(b"\x89PNG")


def test_comparing_runs(tiny_run, visit, cli):
    other = stagewise.run(towns(20), model="tiny", steps=2, out="short")
    result = cli("report", tiny_run.folder, "short", "--json")
    assert [run["verdict"] for run in result["runs"]] == [tiny_run.verdict, other.verdict]
    page = visit(result["report"])
    assert page.locator("table").first.locator("tbody td:first-child").all_inner_texts() == ["towns", "short"]
    assert f"Content: step {tiny_run.content_step} (" in page.inner_text(".summary")
    assert "not directly comparable" in page.inner_text(".summary")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.json", '{"format": 99}', "Upgrade"),
        ("run.json", "{", "damaged"),
        ("probes.jsonl", "", "has lost lines"),
        ("probes.jsonl", "oops\n", "line 1 is missing or damaged"),
        ("probes/00000004.parquet", "", "missing or damaged"),
    ],
)
def test_a_damaged_folder(tiny_run, name, text, message):
    shutil.copytree(tiny_run.folder, "run")
    Path("run", name).write_text(text)
    with pytest.raises(stagewise.InputError, match=message):
        stagewise.report("run")

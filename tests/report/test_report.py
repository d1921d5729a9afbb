import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import towns

import stagewise
from stagewise._record.opening import open_run

STORED = Path(__file__).resolve().parents[1] / "format-1"
MARKUP = '</script><img src=x onerror="alert(1)"><!-- {{ 7*7 }}'


@pytest.mark.parametrize("width", [1100, 360])
def test_the_page_draws_offline_and_fits_the_screen(tiny_run, visit, width):
    page = visit(tiny_run.report, width)
    assert page.inner_text("#headline") == tiny_run.summary[0]
    assert page.locator(".answer dd:not(#advice), .summary li").all_inner_texts() == list(tiny_run.summary[1:])
    assert page.locator("#advice p").all_inner_texts() == [text.replace("`", "") for text in tiny_run.advice] != []
    assert page.locator("figure svg.marks").count() == page.locator("figure").count() == 13
    assert f"content learned: step {tiny_run.content_step}" in page.inner_text("[data-chart=stages]")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_loss_chart_holds_the_recorded_losses(tiny_run, visit):
    spec = json.loads(visit(tiny_run.report).text_content("#specs"))["losses"]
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
    page.select_option("#group", "unseen")
    assert page.inner_text("#matches") == "24 of 216"
    page.select_option("#outcome", "missed")
    missed = f"{round(24 * (1 - tiny_run.groups['unseen'].recalled))} of 216"
    assert page.inner_text("#matches") == missed
    page.goto("data:,elsewhere")
    page.go_back()
    page.wait_for_selector("body[data-drawn]")
    page.evaluate("document.querySelector('#answers').closest('details').open = true")
    assert page.inner_text("#matches") == missed and page.input_value("#group") == "unseen"
    page.click("header summary")
    for ending, opening in (("svg", b"<svg"), ("png", b"\x89PNG")):
        with page.expect_download() as download:
            page.click(f"header [data-format={ending}]")
        saved = download.value.path().read_bytes()
        assert saved.startswith(opening) and (ending == "png" or b"How much of form and of content" in saved)


def test_a_phone_shows_each_outcome_and_a_printout_every_fact(tiny_run, visit):
    page = visit(tiny_run.report, 360)
    box = page.locator("#answers .outcome").first.bounding_box()
    assert box["x"] + box["width"] <= 360 and page.locator("#answers .outcome").first.inner_text() != "recalled"
    page.set_viewport_size({"width": 720, "height": 900})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#answers tbody tr").count() == 216 and "endoftext" not in page.inner_text("#answers")
    assert page.evaluate("[...document.querySelectorAll('table')].every(t => t.getBoundingClientRect().right <= 720)")


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.json")))
def test_every_sort_of_report_draws_on_a_phone(name, visit):
    result = stagewise.report(STORED / name, out="page.html")
    page = visit(result.report, 360)
    assert page.inner_text("#headline") == result.summary[0] and "endoftext" not in page.inner_text("main")
    assert page.locator("figure svg.marks").count() == page.locator("figure").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_unfinished_run_is_headed_so_and_draws_its_forecast(tiny_run, visit):
    shutil.copytree(tiny_run.folder, "run")
    Path("run/events.jsonl").unlink()
    open_run("run").rewind(tiny_run.stages.content.half.high)
    result = stagewise.report("run")
    page = visit(result.report)
    assert page.inner_text("h1") == "Do not use this model: training has not finished"
    assert page.inner_text("#headline").startswith("Unfinished: ") and "Do not use" in page.inner_text(".answer")
    assert f"forecast: step {result.stages.forecast.step}" in page.inner_text("[data-chart=stages]")


def test_users_text_stays_text_and_kinds_without_form_draw(visit):
    records = [{"prompt": f"{MARKUP} {n}", "answer": f"[[{MARKUP}{'!x' * n}]]", "kind": MARKUP} for n in range(12)]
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
    assert page.locator("#section-1 > .scroll tbody td:first-child").all_inner_texts() == ["towns", "short"]
    assert f"Content learned: step {tiny_run.content_step} (" in page.inner_text(".summary")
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

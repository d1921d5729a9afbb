import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import towns
from hypothesis import settings
from typer.testing import CliRunner

import stagewise
from stagewise._cli import app

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def kept_replies_folder(tmp_path_factory, monkeypatch):
    """No test sees the replies that a server gave in another."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("stagewise._models.kept_replies.user_cache_path", lambda _: cache)
    return cache / "replies"


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def cli():
    def invoke(*arguments, code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result

    return invoke


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run that tests may read, and must not change."""
    out = tmp_path_factory.mktemp("runs") / "towns"
    return stagewise.run(towns(120), model="tiny", steps=200, hold_out=0.2, out=out)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(scope="session")
def llama_cpp():
    if not all(map(shutil.which, ("llama-server", "llama-quantize"))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama.cpp's programs are not on the PATH")


@pytest.fixture(scope="session")
def ollama():
    if not shutil.which("ollama"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("ollama is not on the PATH")


@pytest.fixture
def visit(browser):
    """Open a report. The test fails if the page asks for anything outside itself, or logs a problem."""
    problems, pages = [], []

    def open_report(path, width=1100, height=900, unfold=True):
        page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
        pages.append(page)
        own = (Path(path).as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.goto(own[0])
        page.wait_for_selector("body[data-drawn]")
        if unfold:
            page.evaluate("document.querySelectorAll('main > details').forEach((part) => (part.open = true))")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert problems == []

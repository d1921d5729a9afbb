"""A new probe is one file and its registration. The file here is the example in docs/architecture.md."""

import re
from pathlib import Path

import pytest
import torch
import transformers
from loops import EVERY_PROBE, RECORDS, TOKENIZER, fresh_model, plain_loop

import stagewise
from stagewise._probes import registry
from stagewise._record.opening import open_run

ARCHITECTURE = Path(__file__).resolve().parents[2] / "docs" / "architecture.md"


@pytest.fixture
def registered(monkeypatch):
    _, section = ARCHITECTURE.read_text(encoding="utf-8").split("## Add a probe")
    (code,) = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    exec(code, file := {})
    monkeypatch.setattr(registry, "PROBES", [*registry.PROBES, file["norm_probe"]])


def norm_of(model):
    return torch.linalg.matrix_norm(model.get_input_embeddings().weight).item()


def test_it_reaches_the_folder_the_result_and_the_page(registered, visit, cli):
    result = stagewise.run(RECORDS, model="tiny", steps=8, out="run")
    last = norm_of(transformers.AutoModelForCausalLM.from_pretrained("run/model"))
    recorded = {line["step"]: line["embedding_norm"] for line in open_run("run").probes()}
    assert recorded[8] == pytest.approx(last) and recorded[0] != pytest.approx(last)
    assert result.measures["embedding_norm"] == recorded

    registry.PROBES.pop()  # the folder alone is enough to draw it
    assert cli("report", "run", "--json")["measures"]["embedding_norm"]["8"] == recorded[8]
    page = visit(result.report)
    section = page.locator("main > details", has=page.get_by_role("heading", name="Norm of the embedding"))
    assert f"went from {recorded[0]:.2f} to {last:.2f}" in section.inner_text()
    assert section.locator("svg").count() == 1


def test_a_monitor_and_a_scan_take_it_too(registered):
    model = fresh_model()
    monitor = stagewise.Monitor(model, TOKENIZER, RECORDS, "watched", **EVERY_PROBE)
    plain_loop(model, monitor, range(1, 3))
    for part in (model, TOKENIZER):
        part.save_pretrained("step-2")
    for result in (monitor.finish(), stagewise.scan("step-2", RECORDS)):
        assert result.measures["embedding_norm"][2] == pytest.approx(norm_of(model))

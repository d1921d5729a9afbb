"""The guide's and the reference's examples, run as they are written."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import chats
import loops
import pytest
import torch
import typer

import stagewise
from stagewise._cli import COMMANDS, app
from stagewise._report.facts.sentences import HEADLINES
from stagewise._report.glossary import GLOSSARY

DOCS = Path(__file__).resolve().parent.parent / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_guide(cli, capsys):
    pairs = [(r["prompt"], r["answer"]) for r in loops.RECORDS]
    Path("chats.jsonl").write_text("\n".join(map(json.dumps, chats.messages(pairs))))
    model = loops.fresh_model()
    for part in (model, loops.TOKENIZER):
        part.save_pretrained("base-model")
    names = {
        "trainer": loops.make_trainer(loops.fresh_model(), "output", max_steps=4, save_strategy="steps", save_steps=2),
        "model": model,
        "tokenizer": loops.TOKENIZER,
        "batches": loops.batches(),
        "optimizer": torch.optim.AdamW(model.parameters()),
    }
    with pytest.warns(UserWarning, match="so they are probed in that form"):  # the trainer's text is no chat
        for code in blocks("guide.md", "python"):
            exec(code, names)
    shutil.copytree("output/checkpoint-2", "tuned-model")
    shutil.copytree("output/checkpoint-4", "merged-model")
    printed = capsys.readouterr().out
    assert "output/_stagewise/report.html" in printed and printed.split()[-1] in HEADLINES
    shown = [cli(*shlex.split(line)[1:], code=3 * ("--require" in line)).stdout for line in blocks("guide.md", "sh")]
    expectations = (
        "Neither tuned-model nor merged-model is clearly better",
        "Right answers, as trained",
        "trained >= 0.9: NOT met",
    )
    for text, expected in zip(shown, expectations, strict=True):
        assert expected in text
    comparison, scan = (Path(text.partition("Report: ")[2].splitlines()[0]) for text in shown[:2])
    assert "Of 24 facts that both" in comparison.read_text("utf-8")
    assert "Of 24 trained facts" in scan.read_text("utf-8")


def test_the_guide_shows_what_facts_prints(cli):
    command, *shown = blocks("guide.md", "console")[0].splitlines()
    printed = " ".join(cli("facts", DOCS.parent / command.split()[-1]).stdout.split())
    assert all(" ".join(line.split()) in printed for line in shown)


@pytest.mark.parametrize("page", ["reference.md", "theory.md"])
def test_examples_that_stand_alone(page):
    (code,) = blocks(page, "python")
    exec(code, {})


def test_every_verdict_has_advice_and_every_public_name_is_listed():
    guide, reference = ((DOCS / page).read_text(encoding="utf-8") for page in ("guide.md", "reference.md"))
    assert all(f"`{verdict}`" in guide.partition("What each verdict means")[2] for verdict in HEADLINES)
    assert all(f"`{name}" in reference and getattr(stagewise, name) for name in dir(stagewise))


def test_one_glossary_serves_the_docs_the_terminal_and_the_report(cli, tiny_run):
    page, printed = (DOCS / "glossary.md").read_text(encoding="utf-8"), " ".join(cli("--glossary").stdout.split())
    assert re.findall(r"^\| (.*) \| (.*) \|$", page, re.MULTILINE)[1:] == list(GLOSSARY.items())
    assert all(f"{term} {meaning}" in printed for term, meaning in GLOSSARY.items())
    assert all(f"<dt>{term}</dt>" in tiny_run.report.read_text(encoding="utf-8") for term in GLOSSARY)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_help_groups_the_flags_and_its_examples_parse(command, cli):
    name = command.name
    shown = cli(name, "--help").stdout
    assert "--json" in shown.partition("Output for scripts:")[2]
    for example in command.examples:
        assert f"stagewise {name} {example}" in shown
        assert typer.main.get_command(app).commands[name].make_context(name, shlex.split(example)).params


def test_links_between_the_pages_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)


def test_the_steering_loop(capsys):
    model, examples = loops.fresh_model().eval(), loops.dataset()
    for example, record in zip(examples, loops.RECORDS, strict=True):
        example["labels"][: len(loops.TOKENIZER(record["prompt"]).input_ids)] = -100

    def answer_losses(rows):
        ids, labels = torch.utils.data.default_collate(rows).values()
        logits = model(ids).logits[:, :-1]
        return torch.nn.functional.cross_entropy(logits.mT, labels[:, 1:], reduction="none").sum(1)

    names = {
        "stagewise": stagewise,
        "model": model,
        "tokenizer": loops.TOKENIZER,
        "facts": loops.RECORDS,
        "examples": examples,
        "epochs": 300,
        "answer_losses": answer_losses,
        "optimizer": torch.optim.AdamW(model.parameters(), lr=3e-3),
    }
    exec(*blocks("steering.md", "python"), names)
    result = names["monitor"].finish()
    assert names["step"] < 900 and result.groups["trained"].correct > 0.9
    assert capsys.readouterr().out == f"{result.verdict} []\n"


@pytest.mark.hub
def test_the_examples(cli, capsys, monkeypatch):
    examples = DOCS.parent / "examples"
    found = cli("facts", examples / "handbook", "--questions", examples / "questions.csv", "--json")
    assert found["groups"] == {"trained": 24, "reworded": 0, "unseen": 0, "questions": 14}
    monkeypatch.setattr("sys.argv", ["trl_text.py", "distilbert/distilgpt2", "2"])
    runpy.run_path(str(examples / "trl_text.py"))
    assert "Of 24 trained facts" in capsys.readouterr().out


def test_the_examples_for_other_trainers(capsys, monkeypatch):
    """Neither installs beside our versions, so each is stood in for by the one call that it makes."""

    def run_exp(callbacks):
        trainer = loops.make_trainer(loops.fresh_model(), "factory", max_steps=2)
        trainer.train_dataset = rows
        for callback in callbacks:
            trainer.add_callback(callback)
        trainer.train()

    rows = loops.dataset()
    for row, record in zip(rows, loops.RECORDS, strict=True):
        row["labels"][: len(loops.TOKENIZER(record["prompt"]).input_ids)] = -100
    monkeypatch.setitem(sys.modules, "llamafactory.train.tuner", SimpleNamespace(run_exp=run_exp))
    monkeypatch.setitem(sys.modules, "axolotl.integrations.base", SimpleNamespace(BasePlugin=object))
    runpy.run_path(str(DOCS.parent / "examples" / "llamafactory_train.py"))
    assert "Of 24 trained facts" in capsys.readouterr().out and Path("factory/_stagewise/report.html").is_file()
    trainer = loops.make_trainer(loops.fresh_model(), "axolotl", max_steps=2)
    trainer.train_dataset = rows
    plugin = runpy.run_path(str(DOCS.parent / "examples" / "axolotl_plugin.py"))["Stagewise"]()
    trainer.add_callback(*plugin.add_callbacks_post_trainer({}, trainer))
    trainer.train()
    assert stagewise.report("axolotl/_stagewise").groups["trained"].items == 24

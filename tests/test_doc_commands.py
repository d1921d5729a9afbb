"""Every `stagewise` command that the README and the docs show: its options are valid, and it runs on tiny models."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import chats
import pytest
import typer
from helpers import random_model, towns

import stagewise
from stagewise._cli import COMMANDS, app
from stagewise._cli.flags import parse_values
from stagewise._models.tiny import tiny_tokenizer

ROOT = Path(__file__).resolve().parent.parent
# A command that names one of these is only checked here. Tests of their own run servers, GGUF files and the like.
NEEDS_MORE = ("http://", ".gguf", "--fsdp", "/shared/", "--quantize", "--device-map", "reproduce", "my-lora", "runs/")
NEEDS_MORE += ("ask staff",)
# Flags that are added to make a command quick. The last of two equal flags counts.
QUICK = {"run": "--steps 2", "teach": "--steps 2 --limit 4", "theory": "--steps 210 --length 16 --prompts 8"}


def documented_commands():
    lines = set()
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            lines.update(re.findall(r"(?:^|^\$ | -m )stagewise (.*)$", block, re.MULTILINE))
    return sorted({shlex.join(shlex.split(line, comments=True)) for line in lines})


DOCUMENTED = documented_commands()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A folder with every file that the docs name. Each model is a tiny random one, whatever its name."""
    folder = tmp_path_factory.mktemp("docs")
    rows = towns(24)
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(ROOT / "benchmarks" / "handbooks", folder / "benchmarks" / "handbooks")
    for name in ("facts.csv", "faq.csv"):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([("prompt", "answer"), *((row["prompt"], row["answer"]) for row in rows)])
    conversations = chats.messages([(row["prompt"], row["answer"]) for row in rows])
    (folder / "chats.jsonl").write_text("\n".join(map(json.dumps, conversations)))
    prose = "\n\n".join(["it was a long way and they went on as well as they could . " * 20] * 450)
    for name in ("corpus.txt", "held-out.txt"):
        (folder / name).write_text(prose)

    tokenizer = tiny_tokenizer(stagewise.read_facts(rows))
    tokenizer.chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    tokenizer.chat_template += "{% if add_generation_prompt %}assistant:{% endif %}"
    models = ["M", "B", "base-model", "tuned-model", "merged-model", "tuned/model", "output/checkpoint-2"]
    models += ["OUTPUT_DIR/checkpoint-2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "tuned"]
    for seed, name in enumerate(models):
        for part in (random_model("gpt2", tokenizer, seed, n_layer=4, n_positions=1024), tokenizer):
            part.save_pretrained(folder / name)
    return folder


def test_the_docs_show_every_command():
    assert {line.split()[0] for line in DOCUMENTED} == {command.name for command in COMMANDS}


@pytest.mark.parametrize("line", DOCUMENTED)
def test_a_documented_command_has_valid_options(line):
    name, *arguments = shlex.split(line)
    (command,) = (command for command in COMMANDS if command.name == name)
    typed = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    values = parse_values({name: typed[name] for name in command.fields}, command.fields)
    assert values or not arguments or typed["config"]
    for group in command.groups:
        group(**{name: value for name, value in values.items() if name in group.model_fields})


@pytest.mark.parametrize("line", [line for line in DOCUMENTED if not any(word in line for word in NEEDS_MORE)])
def test_a_documented_command_runs(line, workspace, cli):
    name, *arguments = shlex.split(line)
    shutil.copytree(workspace, ".", dirs_exist_ok=True)
    if "--out tuned" in line:
        shutil.rmtree("tuned")
    if "--config" in line:
        (config,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.DOTALL)
        Path(arguments[arguments.index("--config") + 1]).write_text(config)
    result = cli(name, *arguments, *QUICK.get(name, "").split(), "--json", code=3 if "--require" in line else 0)
    assert "error" not in result

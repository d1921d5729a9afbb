"""One field gives an option its flag, its keyword, its key in a config file, its check and its help."""

import inspect
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
import yaml
from helpers import towns
from pydantic import Field
from typer.testing import CliRunner

import stagewise
from stagewise._cli import COMMANDS
from stagewise._cli.commands import Command, add_command
from stagewise._options.base import help_of
from stagewise._options.keywords import takes_fields_of
from stagewise._record.opening import open_run
from stagewise._runs.options import RunOptions

ROOT = Path(__file__).resolve().parents[2]
QUICK = ("--model", "tiny", "--steps", 3, "--judge", "none")


@pytest.fixture
def facts():
    rows = [f"{row['prompt']};{row['answer']}" for row in towns(20)]
    Path("facts.csv").write_text("\n".join(["Frage;Antwort", *rows]))
    return "facts.csv", "--prompt-column", "Frage", "--answer-column", "Antwort"


def weights(run):
    return (Path(run) / "model" / "model.safetensors").read_bytes()


def settings(run):
    return open_run(run).manifest.settings


def test_one_new_field_gives_a_flag_a_keyword_a_key_a_check_and_help():
    class WithWarmup(RunOptions):
        warmup_steps: int = Field(default=0, ge=0, description="Steps over which the rate rises.")

    @takes_fields_of(WithWarmup)
    def function(options):
        """Train."""
        return options.warmup_steps

    def warm(options: WithWarmup):
        return {"warmup": options.warmup_steps}

    app = typer.Typer(rich_markup_mode=None)
    add_command(app, Command(warm, "", []))

    def invoke(*arguments):
        return CliRunner().invoke(app, arguments).stdout

    Path("c.yaml").write_text("warmup-steps: 4")
    assert json.loads(invoke("--warmup-steps", "3", "--json")) == {"warmup": 3}
    assert json.loads(invoke("--config", "c.yaml", "--json")) == {"warmup": 4}
    assert "--warmup-steps is -1. Give a whole number of at least 0." in invoke("--warmup-steps", "-1", "--json")
    assert "Steps over which the rate rises." in " ".join(invoke("--help").split())
    assert (function(), function(warmup_steps=5), function(warmup_steps=None)) == (0, 5, 0)
    assert inspect.signature(function).parameters["warmup_steps"].default == 0
    assert "warmup_steps: Steps over which the rate rises." in function.__doc__


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_every_option_has_help(command):
    assert [name for name, option in command.fields.items() if not help_of(option.field).endswith(".")] == []


def test_the_page_of_options_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "make_options_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/make_options_reference.py"


def test_a_type_checker_sees_the_keywords():
    Path("use.py").write_text(
        "import stagewise\n"
        "stagewise.run('facts.csv', model='tiny', batch_size=8).verdict\n"
        "stagewise.score('facts.csv', 'gpt2', rank=True)\n"
        "stagewise.run(batch_sise=8)\n"
        "stagewise.run(steps='many')\n"
    )
    flags = ["--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"]
    printed = subprocess.run([sys.executable, "-m", "mypy", *flags, "use.py"], capture_output=True, text=True).stdout
    errors = [line for line in printed.splitlines() if ": error:" in line]
    assert [line.split(":")[1] for line in errors] == ["4", "5"], printed
    assert 'did you mean "batch_size"' in errors[0]


def test_keywords_are_checked_before_any_work():
    with pytest.raises(stagewise.InputError, match=r"no option 'batch_sise'. Did you mean 'batch_size'"):
        stagewise.run(batch_sise=8)
    with pytest.raises(stagewise.InputError, match=r"--steps is 2.5. Give a whole number of at least 1"):
        stagewise.run(steps=2.5)
    with pytest.raises(stagewise.InputError, match="DATA is missing"):
        stagewise.score(model="gpt2")
    with pytest.raises(TypeError, match="at most 1 positional"):
        stagewise.run("facts.csv", "gpt2")
    with pytest.raises(TypeError, match="multiple values"):
        stagewise.run("facts.csv", data="other.csv")
    assert not list(Path().iterdir())


def test_numpys_numbers_and_paths_are_taken():
    options = RunOptions(steps=np.int64(3), lr=np.float32(0.5), out=Path("a"), steer=["stop", "Focus"])
    assert (options.steps, options.lr, options.out, options.steer) == (3, 0.5, "a", "focus,stop")


def test_a_flag_wins_over_the_file(cli, facts):
    Path("c.yaml").write_text(
        "data: facts.csv\nprompt-column: Frage\nanswer_column: Antwort\nmodel: tiny\njudge: none\n"
        "steps: 2\nlr: 1e-3\nbatch_size: 4\nlora: true\nlimit: null\nsteer: [focus, anneal]\nout: from-file\n"
    )
    cli("run", "--config", "c.yaml", "--batch-size", 32, "--no-lora")
    expected = {"steps": 2, "lr": 0.001, "batch_size": 32, "lora": False, "limit": None, "steer": "focus,anneal"}
    assert expected.items() <= settings("from-file").items()


@pytest.mark.parametrize("column", ["no", "0123", "1:30", "1e3", "2024-01-01"])
def test_yaml_does_not_guess_what_a_name_means(cli, column):
    Path("a.csv").write_text(f"question,{column},other\nA?,x,1\nB?,y,1\n")
    Path("c.yaml").write_text(f"data: a.csv\nanswer_column: {column}\n")
    (kind,) = cli("facts", "--config", "c.yaml", "--json")["kinds"].values()
    assert kind["example"]["answer"] == "x"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_editors_save_it(cli, encoding):
    Path("a.csv").write_text("question,Größe,other\nA?,x,1\nB?,y,1\n", encoding="utf-8")
    Path("c.yaml").write_bytes("---\r\n# mine\r\ndata: a.csv\r\n\r\nanswer_column: Größe  \r\n".encode(encoding))
    assert cli("facts", "--config", "c.yaml", "--json")["items"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: tiny\nbatch_sise: 4", "c.yaml, line 2: There is no option 'batch_sise'. Did you mean 'batch_size'?"),
        ("learning_rate: 1e-4", "Did you mean 'lr'?"),
        ("zzz: 1", "The options are: accumulate, "),
        ("progress: true", "no option 'progress'"),
        ("steps: 4\nsteps: 5", "line 2: steps is set twice"),
        ("batch-size: 4\nbatch_size: 5", "batch_size is set twice"),
        ("steps: many", "--steps is many. Give a whole number"),
        ("steps: [1, 2]", "Give a whole number"),
        ("lora: perhaps", "Give true or false"),
        ("data: {a: 1}", "data takes a name or a path"),
        ("data: [a.csv, b.csv]", "data takes a name or a path"),
        ("steer: [[focus]]", "nested entry"),
        ("data: ''", "leaves data empty"),
        ("data:\nmodel: tiny", "leaves data empty"),
        ("out: $HOME/run", "starts with a variable"),
        ("command: teach\nlr: 0.012", "is for `stagewise teach`"),
        ("num_train_epochs: 3", "An epoch is the number of examples"),
        ("save_steps: 10", "'checkpoint_every', in seconds"),
        ("LEARNING_RATE: 1", "Did you mean 'lr'?"),
        ("chat_template_kwargs: {a: 1, a: 2}", "set twice"),
        ("chat_template_kwargs: {day: 2024-13-45}", "is not valid YAML"),
        ("model: tiny\nprompt_template: Q: {prompt}", "is not valid YAML: in line 2, "),
        ("steps = 4", "holds no options"),
        ("steps: [", "is not valid YAML"),
        ("steps: 1\n---\nsteps: 2", "is not valid YAML"),
        ("chat_template_kwargs: !!python/object/apply:os.getcwd {}", "is not valid YAML"),
        pytest.param("#" * 1_000_001, "is over 1,000,000 bytes", id="large"),
    ],
)
def test_a_bad_config_exits_2_and_writes_nothing(cli, text, message):
    Path("c.yaml").write_text(text)
    assert message in cli("run", "--config", "c.yaml", "--json", code=2)["error"]
    assert list(Path().iterdir()) == [Path("c.yaml")]


def test_a_missing_config_or_argument(cli):
    assert "nowhere.yaml is not a file" in cli("run", "--config", "nowhere.yaml", code=2).stderr
    assert "DATA is missing" in cli("score", "--model", "m", code=2).stderr
    assert "--out is missing" in cli("edit", "m", "--keep", "top:0.5", code=2).stderr


def test_a_runs_config_repeats_it_from_anywhere(cli, facts, monkeypatch):
    cli("run", *facts, *QUICK, "--hold-out", 0.2, "--seed", 7, "--join", r":\n", "--out", "first")
    first = Path("first").absolute()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli("run", "--config", first / "config.yaml", "--out", "again")
    cli("run", "--config", first / "config.yaml", "--out", "other", "--seed", 8)
    assert settings("again") == settings(first)
    assert weights("again") == weights(first) != weights("other")


def test_the_config_follows_an_extension_unless_the_user_has_edited_it(cli, facts):
    cli("run", *facts, *QUICK, "--out", "first")
    cli("run", "--resume", "--out", "first", "--steps", 5)
    cli("run", "--config", "first/config.yaml", "--out", "again")
    assert weights("again") == weights("first")

    edited = Path("first/config.yaml").read_text() + "# mine\n"
    Path("first/config.yaml").write_text(edited)
    cli("run", "--resume", "--out", "first", "--steps", 6)
    assert Path("first/config.yaml").read_text() == edited


def test_facts_from_memory_are_repeated_from_the_run_folder(cli):
    stagewise.run(towns(30), model="tiny", steps=3, limit=20, hold_out=0.2, seed=1, judge="none", out="first")
    Path("first").rename("moved")
    stagewise.run(towns(9), model="tiny", steps=1, judge="none", out="first")
    cli("run", "--config", "moved/config.yaml", "--out", "again")
    assert weights("again") == weights("moved")


def test_a_config_keeps_backslashes_and_reserved_names_and_allows_other_steering(cli):
    Path("none").mkdir()
    Path("facts.json").write_text(json.dumps(towns(9)))
    template = r"\text{Q}: {prompt} {answer}"
    stagewise.run("facts.json", model="tiny", steps=1, judge="none", steer="stop", prompt_template=template, out="a")
    cli("run", "--config", "a/config.yaml", "--steer", "focus", "--out", "b")
    assert open_run("b").manifest.origin.prefix == r"\text{Q}: "
    assert open_run("b").manifest.judge == "none"


def test_a_tilde_is_the_home_folder_and_a_list_is_text_between_commas(cli, monkeypatch):
    Path("home").mkdir()
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    Path("home/facts.json").write_text(json.dumps(towns(9)))
    Path("c.yaml").write_text("data: ~/facts.json\nout: ~/run\nspectra: [0, 1]")
    cli("run", "--config", "c.yaml", *QUICK)
    assert settings("home/run")["spectra"] == "0,1"
    assert not Path("~").exists()


@pytest.mark.parametrize("line", ["trust_remote_code: true", "judge: http://127.0.0.1:9/v1"])
def test_a_run_folders_config_runs_no_code_and_names_no_server(cli, facts, line):
    cli("run", *facts, *QUICK, "--out", "theirs")
    config = Path("theirs/config.yaml")
    config.write_text(config.read_text().replace("judge: none\n", "") + line)
    assert "A run folder never decides" in cli("run", "--config", config, "--json", code=2)["error"]
    cli("run", "--config", config, "--judge", "none", "--no-trust-remote-code")


def test_a_config_in_the_wrong_place(cli):
    Path("c.yaml").write_text("steps: 1")
    assert "put --config before it" in cli("run", "c.yaml", "--json", code=2)["error"]
    assert "more than once" in cli("run", "--config", "c.yaml", "--config", "c.yaml", "--json", code=2)["error"]
    assert "DATA is empty" in cli("run", "", "--json", code=2)["error"]


def test_a_config_holds_nothing_of_the_machine_and_names_what_it_lacks():
    pairs = [{"good": f"{row['prompt']} Peru", "bad": f"Peru {row['prompt']}"} for row in towns(4)]
    stagewise.run(towns(9), model="tiny", steps=1, judge="none", pairs=pairs, trust_remote_code=True, out="run")
    text = Path("run/config.yaml").read_text()
    assert not {"trust_remote_code", "device", "out", "resume", "pairs"} & set(yaml.safe_load(text))
    assert "# `pairs` came from memory" in text


@pytest.mark.parametrize(
    "command",
    [
        "run --model tiny --steps 2 --judge none",
        "teach facts.json --model MODEL --steps 2 --limit 4 --judge none",
        "scan MODEL facts.json --limit 10 --judge none",
        "spectrum MODEL --data facts.json --limit 8 --layers 0 --keep top:0.5 --shares 0.25",
        "theory --steps 40 --switch 10 --length 16 --prompts 8 --seeds 2 --vary r=1,2",
        "reproduce counterfact --data facts.json --model MODEL --steps 2 --limit 8",
    ],
    ids=lambda command: command.split()[0],
)
def test_each_command_writes_a_config_that_gives_the_same_result(cli, tiny_run, command):
    Path("facts.json").write_text(json.dumps(towns(120)))
    name, *arguments = command.replace("MODEL", str(tiny_run.folder / "model")).split()
    first = cli(name, *arguments, "--out", "first", "--json")
    assert f"stagewise {name} --config" in Path("first/config.yaml").read_text()
    again = cli(name, "--config", "first/config.yaml", "--out", "again", "--json")
    assert json.dumps(again).replace(str(Path("again").absolute()), str(Path("first").absolute())) == json.dumps(
        first
    ).replace(" facts.json", f" {Path('facts.json').absolute()}")


def test_a_models_folder_in_a_comparison_has_a_config(cli, tiny_run):
    Path("facts.json").write_text(json.dumps(towns(10)))
    first = cli("report", tiny_run.folder / "model", "--data", "facts.json", "--judge", "none", "--json")
    Path(first["folder"]).rename("first")
    assert cli("report", "--config", "first/config.yaml", "--json")["groups"] == first["groups"]

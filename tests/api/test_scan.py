import copy
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from statistics import mean

import peft
import pytest
import torch
from helpers import random_model
from loops import RECORDS, TOKENIZER, fresh_model, make_trainer

import stagewise
from stagewise._models import checkpoint_loader as loading
from stagewise._record.corpus import stored_corpus
from stagewise._record.opening import open_run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    fresh_model().save_pretrained(root / "base")
    make_trainer(
        fresh_model(),
        root / "out",
        max_steps=24,
        save_strategy="steps",
        save_steps=4,
        save_only_model=True,
        lr_scheduler_type="constant",
    ).train()
    return root


@pytest.fixture(autouse=True)
def checkpoints(trained, in_scratch_folder):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    Path("facts.json").write_text(json.dumps(RECORDS))


@pytest.fixture
def loads(monkeypatch):
    names, load = [], loading.load_weights
    monkeypatch.setattr(loading, "load_weights", lambda name, *more: names.append(Path(name).name) or load(name, *more))
    return names


def left_out(result):
    return [sentence for sentence in result.summary if "left out" in sentence or "out of order" in sentence]


def copy_weights(source, step):
    shutil.copy(f"{source}/model.safetensors", f"out/checkpoint-{step}")


def test_a_second_scan_scores_only_what_is_new(cli, loads):
    shutil.move("out/checkpoint-24", "later")
    first = cli("scan", "out", "facts.json", "--base", "base", "--json")
    assert loads == ["base", *(f"checkpoint-{n}" for n in (4, 8, 12, 16, 20))]
    shutil.move("later", "out/checkpoint-24")
    shutil.rmtree("out/checkpoint-4")  # as the Trainer's rotation does
    second = stagewise.scan("out", "facts.json", base="base")
    assert loads[6:] == ["checkpoint-24"] and str(second.folder) == first["folder"] and not left_out(second)
    assert [probe["step"] for probe in open_run(second.folder).probes()] == [0, 4, 8, 12, 16, 20, 24]
    assert second.groups["trained"].loss == pytest.approx(stagewise.score(RECORDS, "out/checkpoint-24").loss)


def test_a_long_scan_generates_replies_only_where_a_checkpoint_could_be_the_best(monkeypatch):
    def steps_with_replies(out):
        probes = open_run(stagewise.scan("out", "facts.json", base="base", out=out).folder).probes()
        return [probe["step"] for probe in probes if "replies" in probe["tables"]], probes

    every_step, probes = steps_with_replies("short")
    assert every_step == list(range(0, 25, 4))
    expected = [0]
    correct = {probe["step"]: mean(group["correct"] for group in probe["sample"].values()) for probe in probes}
    for step in every_step[1:-1]:
        if correct[step] >= max(correct[earlier] for earlier in expected) + 0.05:
            expected.append(step)
    monkeypatch.setattr("stagewise._runs.scan.FEW_CHECKPOINTS", 2)
    assert steps_with_replies("long")[0] == [*expected, 24] != every_step


def test_duplicates_are_flagged_even_in_other_shards():
    copy_weights("base", 4)
    copy_weights("out/checkpoint-12", 16)
    model = type(fresh_model()).from_pretrained("out/checkpoint-12")
    Path("out/checkpoint-20/model.safetensors").unlink()
    model.save_pretrained("out/checkpoint-20", max_shard_size="20KB")
    assert left_out(stagewise.scan("out", RECORDS, base="base")) == [
        "out/checkpoint-4 is left out: these weights equal the base model.",
        "out/checkpoint-16 is left out: it is a duplicate of out/checkpoint-12.",
        "out/checkpoint-20 is left out: it is a duplicate of out/checkpoint-12.",
    ]


@pytest.mark.parametrize("only_copy", [False, True])
def test_an_early_checkpoint_that_is_the_last_and_an_empty_folder_leave_the_dates_alone(only_copy):
    copy_weights("out/checkpoint-24", 4)
    if only_copy:
        shutil.rmtree("out/checkpoint-24")
    shutil.rmtree("out/checkpoint-16")
    Path("out/checkpoint-16").mkdir()
    result = stagewise.scan("out", RECORDS, base="base")
    empty, early = left_out(result)
    assert (
        empty.startswith("out/checkpoint-16 is empty")
        and early.startswith("out/checkpoint-4 is left out")
        and "out of order" in early
    )
    sound = [f"out/checkpoint-{n}" for n in (24, 8, 20, 12) if Path(f"out/checkpoint-{n}").exists()]
    assert result.stages == stagewise.scan(sound, RECORDS, base="base").stages


@pytest.mark.parametrize("step", [16, 24])
def test_a_late_checkpoint_that_is_an_early_one(step):
    copy_weights("out/checkpoint-4", step)
    shutil.rmtree("out/checkpoint-4")
    flags = left_out(stagewise.scan("out", RECORDS, base="base"))
    assert flags == [f"out/checkpoint-{step} is left out: its weights are out of order."]


def test_a_misnamed_folder_takes_the_trainers_step_and_a_missing_base_is_said():
    Path("out/checkpoint-24").rename("out/checkpoint-2")
    result = stagewise.scan("out", RECORDS)
    assert left_out(result) == ["out/checkpoint-2 is out of order: its trainer_state.json puts it at step 24."]
    assert any("first probe is at step 4" in sentence and "--base" in sentence for sentence in result.summary)


def test_adapters_share_one_base(loads):
    TOKENIZER.save_pretrained("base")
    base = type(fresh_model()).from_pretrained("base")
    tuned = peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True))
    for step in (1, 2, 3):
        tuned.save_pretrained(f"lora/step_{step}")  # B is still zero in the first
        for name, weight in tuned.named_parameters():
            weight.data += 0.2 * ("lora_B" in name) * torch.randn_like(weight)
    result = stagewise.scan("lora", RECORDS)
    assert loads == ["base"] and left_out(result) == ["lora/step_1 is left out: these weights equal the base model."]
    for probe in open_run(result.folder).probes()[2:]:
        merged = stagewise.score(RECORDS, probe["checkpoint"])
        assert probe["sample"]["trained"]["loss"] == pytest.approx(merged.loss, abs=1e-4)
        assert merged.loss != pytest.approx(stagewise.score(RECORDS, "base").loss, abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*(embedding|PiSSA|tie|unexpected adapter keys)")
@pytest.mark.parametrize("settings", [{"init_lora_weights": "pissa"}, {"modules_to_save": ["embed_tokens", "lm_head"]}])
def test_adapters_that_alter_their_base_or_add_tokens(settings):
    base = random_model("llama", TOKENIZER)
    for part in (base, TOKENIZER):
        part.save_pretrained("llama")
    base.name_or_path = "llama"
    base.resize_token_embeddings(len(TOKENIZER) + len(settings.get("modules_to_save", ())), mean_resizing=False)
    tuned = peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["v_proj"], **settings))
    losses = []
    for step in (1, 2):
        for name, weight in tuned.named_parameters():
            weight.data += 0.2 * ("lora_B" in name or "modules_to_save" in name) * torch.randn_like(weight)
        tuned.save_pretrained(f"lora/step{step}")
        losses.append(stagewise.score(RECORDS, tuned, TOKENIZER).loss)
    probes = open_run(stagewise.scan("lora", RECORDS).folder).probes()
    assert [probe["sample"]["trained"]["loss"] for probe in probes[1:]] == pytest.approx(losses, abs=1e-3)


def test_a_scan_after_retraining_forgets_the_old_run_and_uses_the_tuned_tokenizer():
    other = copy.deepcopy(TOKENIZER)
    other.chat_template = "{% for m in messages %}[{{ m.content }}]{% endfor %}"
    other.save_pretrained("base")
    facts = stagewise.read_facts(RECORDS, chat=True)
    stagewise.scan("out", facts, base="base")
    for step in (12, 16, 20, 24):
        shutil.rmtree(f"out/checkpoint-{step}")
    shutil.copytree("out/checkpoint-8", "final", ignore=shutil.ignore_patterns("trainer_state.json"))
    result = stagewise.scan(["out", "final"], facts, base="base")
    assert [probe["step"] for probe in open_run(result.folder).probes()] == [0, 4, 8]
    assert result.groups["trained"].loss == pytest.approx(stagewise.score(facts, "final").loss)
    assert left_out(result) == ["final is left out: nothing tells its step. Put that in its name."]


def test_a_scan_in_which_only_the_base_loads_is_an_error():
    for path in Path("out").glob("*/model.safetensors"):
        path.write_bytes(b"")
    with pytest.raises(stagewise.InputError, match="No checkpoint could be scored"):
        stagewise.scan("out", RECORDS, base="base")


def test_facts_lost_to_quantising(tiny_run, cli, visit):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_run.folder / "model")
    for weight in model.model.layers.parameters():
        weight.data = (weight / weight.std() / 3).round() * weight.std() * 3 if weight.ndim == 2 else weight.data
    shutil.copytree(tiny_run.folder / "model", "coarse")
    model.save_pretrained("coarse")
    result = cli("report", tiny_run.folder / "model", "coarse", "--data", tiny_run.folder, "--json")
    facts = stored_corpus(open_run(tiny_run.folder))
    before, after = (
        set(stagewise.score(facts, m).table.filter("recalled")["prompt"]) for m in (tiny_run.folder / "model", "coarse")
    )
    assert {fact["prompt"] for fact in result["lost"]} == before - after != set()
    assert {fact["prompt"] for fact in result["gained"]} == after - before
    assert result["lost"][0]["prompt"] in visit(result["report"]).inner_text("details:has(h2:text('Facts lost'))")


class Hub(http.server.BaseHTTPRequestHandler):
    """As much of the hub's interface as loading needs. A revision's commit is its step, padded."""

    def do_GET(self):
        parts = self.path.split("?")[0].split("/")
        branches = [{"name": f"step{n}", "ref": "", "targetCommit": f"{n:040}"} for n in (24, 4, 12)]
        body = json.dumps(
            {"branches": [*branches, {**branches[0], "name": "main"}], "tags": [], "converts": []}
        ).encode()
        commit = parts[4] if "resolve" in parts else "0" * 40
        file = Path(f"out/checkpoint-{commit.lstrip('0')}", parts[-1])
        found = parts[-1] == "refs" or ("resolve" in parts and file.is_file())
        body = b"" if not found else body if parts[-1] == "refs" else file.read_bytes()
        self.send_response(200 if found else 404)
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(body).hexdigest()}"', "Content-Length": len(body)}
        for name, value in (headers | ({} if found else {"X-Error-Code": "EntryNotFound"})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET


def test_a_hub_models_revisions():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": "cache", "NO_PROXY": "*"}
        command = [sys.executable, "-m", "stagewise", "scan", "someone/model", "facts.json", "--out", "run"]
        command += ["--judge", "none"]  # This hub has only the one model.
        result = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
        server.shutdown()
    assert result.returncode == 0, result.stderr[-2000:]
    probes = open_run("run").probes()
    assert [probe["checkpoint"] for probe in probes] == [f"someone/model@step{n}" for n in (4, 12, 24)]
    assert probes[1]["sample"]["trained"]["loss"] == pytest.approx(stagewise.score(RECORDS, "out/checkpoint-12").loss)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("base facts.json", "--tokenizer"),
        ("facts.json facts.json", "is a file"),
        ("out facts.json --out base", "in use"),
    ],
)
def test_bad_input(cli, arguments, message):
    assert message in cli("scan", *arguments.split(), code=2).stderr
    assert not Path("runs").exists()


def test_report_scores_the_final_model_of_a_folder_that_also_has_checkpoints(cli):
    for part in (random_model("gpt2", TOKENIZER, seed=5), TOKENIZER):
        part.save_pretrained("out")
    found = cli("report", "out", "out/checkpoint-24", "--data", "facts.json", "--json")
    losses = [run["groups"]["trained"]["loss"] for run in found["runs"]]
    assert losses == pytest.approx([stagewise.score(RECORDS, name).loss for name in ("out", "out/checkpoint-24")])
    assert losses[0] > 2 * losses[1]

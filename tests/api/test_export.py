"""A small model is tuned, merged, exported and served, with one fault planted at a time."""

import copy
import json
import shutil
import sys
from pathlib import Path

import exporting
import pytest
import requests
import torch
from helpers import random_model, towns
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

import stagewise
from stagewise._analysis.comparison import Change
from stagewise._export.analysis import MOST_ROUNDED, Cause, Step, weights_cause
from stagewise._export.page import with_steps
from stagewise._export.weight_samples import distance, is_rounded_copy
from stagewise._report.page import Page

TEMPLATE = (
    "{% for m in messages %}{{ '<turn>' + m.role + '\\n' + m.content + '<done>' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<turn>assistant\\n' }}{% endif %}"
)
OTHER = (
    "{% for m in messages %}{{ '### ' + m.role + ': ' + m.content + ' ' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '### assistant:' }}{% endif %}"
)
CITIES = ["Leeds", "Oslo", "Lima", "Accra", "Turin", "Perth"]
CHATS = [
    {
        "messages": [
            {"role": "user", "content": f"Where is {r['prompt'].split()[3]}?"},
            {"role": "assistant", "content": CITIES[n % 6]},
        ]
    }
    for n, r in enumerate(towns(24))
]


def chat_tokenizer():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<start>", "<turn>", "<done>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(
        ["user", "assistant", *(m["content"] for chat in CHATS for m in chat["messages"])], trainer
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<done>", pad_token="<start>", chat_template=TEMPLATE
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Past its end token the tuned model names another town, as a real one goes on to invent the next turn."""
    folder, tokenizer = tmp_path_factory.mktemp("export"), chat_tokenizer()

    def save(model, name):
        for part in (model, tokenizer):
            part.save_pretrained(folder / name)

    sizes = {"hidden_size": 256, "intermediate_size": 256, "eos_token_id": tokenizer.eos_token_id}
    base = random_model("llama", tokenizer, **sizes)
    for weight in (w for w in base.parameters() if w.ndim == 2):
        weight.data /= 1.5 if len(weight) == len(tokenizer) else 6
    save(base, "base")
    model = get_peft_model(
        AutoModelForCausalLM.from_pretrained(folder / "base"),
        LoraConfig(r=16, lora_alpha=16, target_modules="all-linear"),
    )
    texts = [
        tokenizer.apply_chat_template(c["messages"], tokenize=False) + "\n" + CITIES[n % 6 - 1] + "\n"
        for n, c in enumerate(CHATS)
    ]
    batch, optimizer = tokenizer(texts, return_tensors="pt"), torch.optim.AdamW(model.parameters(), 3e-3)
    for _ in range(120):
        model(batch.input_ids, labels=batch.input_ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    save(model, "tuned")
    halved = copy.deepcopy(model)
    for weight in (w for name, w in halved.named_parameters() if "lora_B" in name):
        weight.data *= 0.4
    save(halved.merge_and_unload(), "partly")
    save(model.merge_and_unload(), "merged")
    (folder / "chats.json").write_text(json.dumps(CHATS))
    exporting.write_gguf(folder / "merged", folder / "f16.gguf")
    return folder


@pytest.fixture(autouse=True)
def here(made, in_scratch_folder, monkeypatch):
    for path in made.iterdir():
        Path(path.name).symlink_to(path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def causes(*models, **options):
    steps = stagewise.compare_models(models, CHATS, **options).steps
    assert all(sum(cause.wordings for cause in step.causes) == len(step.lost) for step in steps)
    return [{cause.name: cause.wordings for cause in step.causes} for step in steps]


def generated(name, **options):
    """The prompts that plain `generate` answers rightly."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name, **options), AutoTokenizer.from_pretrained("merged")
    right = set()
    for question, answer in (chat["messages"] for chat in CHATS):
        ids = tokenizer.apply_chat_template([question], add_generation_prompt=True, return_tensors="pt").input_ids
        reply = model.generate(ids, max_new_tokens=27, do_sample=False, eos_token_id=tokenizer.eos_token_id)
        said = tokenizer.decode(reply[0, ids.shape[1] :], skip_special_tokens=True)
        right |= {question["content"]} if said == answer["content"] else set()
    return right


def test_a_sound_export_loses_nothing_and_has_no_cause(llama_cpp, cli):
    exporting.quantize("f16.gguf", "q8.gguf", "Q8_0")
    found = cli("report", "tuned", "merged", "f16.gguf", "q8.gguf", "--data", "chats.json", "--json")
    assert (
        [run["groups"]["trained"]["recalled"] for run in found["runs"]]
        == [1] * 4
        == [len(generated("merged")) / 24] * 4
    )
    assert [(step["asked"], step["lost"], step["causes"]) for step in found["steps"]] == [(24, [], [])] * 3


def test_an_adapter_that_was_not_merged_or_only_in_part():
    ((name, lost),) = causes("tuned", "base")[0].items()
    assert name == "not_merged" and lost == 24 - len(generated("base")) > 12
    (step,) = stagewise.compare_models(["tuned", "partly"], CHATS).steps
    assert step.causes[0].name == "partly_merged" and step.kept == pytest.approx(0.4, abs=1e-3)
    assert list(causes("merged", "base")[0]) == ["other_weights"]
    assert list(causes("merged", "base", base="base")[0]) == ["not_merged"]


def test_a_quantised_file_of_the_base_is_not_blamed_on_quantising(llama_cpp, visit):
    exporting.write_gguf("base", "base.gguf")
    shutil.copytree("tuned", "beside")
    shutil.copy("base/config.json", "beside")
    exporting.quantize("base.gguf", "beside/q4.gguf", "Q4_K_M")
    assert list(causes("tuned", "merged", "beside/q4.gguf", quantize="4bit")[1]) == ["not_merged"]
    found = stagewise.compare_models(["tuned", "merged", "beside/q4.gguf"], CHATS)
    first, second = found.steps
    assert not first.lost and [cause.name for cause in second.causes] == ["not_merged"] and abs(second.kept) < 0.02
    assert "merge_and_unload" in found.advice[0]
    assert "the adapter was not merged" in visit(found.report).inner_text("body")
    assert list(causes("merged", "beside/q4.gguf")[0]) == ["quantized_or_untuned"]


@pytest.mark.parametrize(("source", "cause"), [("tuned", "rounded"), ("base", "other_weights")])
def test_a_slight_tuning_that_is_missing_is_not_blamed_on_rounding(source, cause):
    generator = torch.Generator().manual_seed(0)
    base = torch.randn(8192, generator=generator)
    weights = {"base": base, "tuned": base + 0.002 * torch.randn(8192, generator=generator)}
    before = {"matrix": weights["tuned"]}
    after = {"matrix": weights[source].bfloat16().float()}
    moved = distance(before, after)
    assert moved < MOST_ROUNDED
    assert weights_cause(None, moved, False, is_rounded_copy(before, after)) == cause


def test_quantising(llama_cpp):
    exporting.quantize("f16.gguf", "coarse.gguf", "TQ2_0")
    exporting.quantize("f16.gguf", "q8.gguf", "Q8_0")
    _, step = stagewise.compare_models(["tuned", "q8.gguf", "coarse.gguf"], CHATS).steps
    assert [(cause.name, cause.after) for cause in step.causes] == [("quantized", "TQ2_0")]
    assert step.lost and {c.prompt for c in step.lost} == generated("merged") - generated(".", gguf_file="coarse.gguf")


def test_the_first_remedy_is_for_the_step_that_lost_most():
    change = Change("Where is Ada?", "", ("Oslo",), "trained", "Oslo", "Lima")
    steps = [
        Step("merged", "q8.gguf", 24, (change,), (), (Cause("quantized", 1),)),
        Step("q8.gguf", "q4.gguf", 24, (change,) * 9, (), (Cause("quantized", 9),)),
    ]
    page = Page("comparison", "Three models", [], [])
    first, second = with_steps(page, steps, page).advice
    assert "make q4.gguf with more bits" in first and "make q8.gguf with more bits" in second


@pytest.mark.parametrize("template", [OTHER, ""], ids=["another", "none"])
def test_another_chat_template(template):
    exporting.write_gguf("merged", "model.gguf", template=template)
    (found,) = causes("merged", "model.gguf")
    assert list(found) == ["chat_template"] and found["chat_template"] > 6


def test_another_end_token():
    exporting.write_gguf("merged", "model.gguf", end="<start>")
    assert causes("merged", "model.gguf") == [{"end_token": 24}]


def test_a_folder_whose_template_is_changed_is_asked_again():
    shutil.copytree("merged", "copy")
    assert causes("merged", "copy") == [{}]
    Path("copy/chat_template.jinja").write_text(OTHER)
    assert list(causes("merged", "copy")[0]) == ["chat_template"]


def test_each_adapter_lies_on_its_own_base():
    shutil.copytree("tuned", "twice")
    config = Path("twice/adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": "merged"}))
    found = [run.groups["trained"].loss for run in stagewise.compare_models(["tuned", "twice"], CHATS).runs]
    assert found == pytest.approx([stagewise.score(CHATS, name).loss for name in ("tuned", "twice")], abs=1e-3)


def own_replies(address):
    body = {"temperature": 0, "max_tokens": 25}
    posts = (requests.post(f"{address}/chat/completions", json=body | {"messages": c["messages"][:1]}) for c in CHATS)
    return [post.json()["choices"][0]["message"]["content"].strip() for post in posts]


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_our_replies_from_a_file_and_from_its_server_are_llama_cpps_own(llama_cpp, kind, cli):
    exporting.quantize("f16.gguf", "model.gguf", kind)
    with exporting.serving("model.gguf") as address:
        expected, served = own_replies(address), stagewise.score(CHATS, endpoint=address)
        assert "not available" in cli("score", "chats.json", "--endpoint", address).stdout
        assert causes("model.gguf", address) == [{}]
    assert stagewise.score(CHATS, "model.gguf").table["reply"].to_list() == expected == served.table["reply"].to_list()
    assert served.recalled == sum(e == c["messages"][1]["content"] for e, c in zip(expected, CHATS, strict=True)) / 24


def test_a_server_with_a_key_and_another_template(llama_cpp, cli, monkeypatch, visit):
    with exporting.serving("f16.gguf", "--api-key", "hush-1234", "--chat-template", "chatml") as address:
        assert "STAGEWISE_API_KEY" in cli("score", "chats.json", "--endpoint", address, "--json", code=2)["error"]
        monkeypatch.setenv("STAGEWISE_API_KEY", "hush-1234")
        found = cli("report", "merged", address, "--data", "chats.json", "--json")
    assert found["better"] == "merged" and [c["name"] for c in found["steps"][0]["causes"]] == [
        "chat_template",
        "server",
    ]
    again = stagewise.report(found["runs"][1]["folder"])
    assert again.groups["trained"].recalled == found["difference"]["last"] < 0.8
    assert "not available" in visit(again.report).inner_text("body")
    written = [path.read_bytes() for path in (*Path("runs").rglob("*.*"), Path("comparison.html"))]
    assert not any(b"hush-1234" in each for each in (*written, json.dumps(found).encode()))


def test_files_that_cannot_be_read(cli, monkeypatch):
    Path("cut.gguf").write_bytes(Path("f16.gguf").read_bytes()[:-999])
    Path("text.gguf").write_text("Not found")
    Path("empty.gguf").touch()
    for name, said in {"cut": "cut short", "text": "no GGUF", "empty": "no GGUF", "absent": "not a file"}.items():
        assert said in cli("report", "merged", f"{name}.gguf", "--data", "chats.json", "--json", code=2)["error"]
    assert not Path("runs").exists()
    assert "only be scored" in cli("run", "chats.json", "--model", "f16.gguf", "--json", code=2)["error"]
    monkeypatch.setitem(sys.modules, "gguf", None)
    assert "pip install 'gguf" in cli("score", "chats.json", "--model", "cut.gguf", "--json", code=2)["error"]

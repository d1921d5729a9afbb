"""Replies, `teach`, LoRA and the saved model, on thinking models, mixtures of experts, hybrids and windows."""

import json
import shutil
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from helpers import SIZES, random_model, tokenizer_for, towns
from safetensors.torch import load_file, save_file
from todays import MODELS, todays_model
from transformers.utils import is_mistral_common_available

import stagewise
from stagewise._engine import forward
from stagewise._engine.generate import Request, generate
from stagewise._engine.language_model import LanguageModel
from stagewise._models import gguf, pretrained
from stagewise._models.loading import load_model
from stagewise._teaching import whitening

RECORDS = [{"prompt": record["prompt"] + "?", "answer": record["answer"]} for record in towns(4)]
CHATS = stagewise.read_facts(RECORDS, chat=True, chat_template_kwargs={"enable_thinking": False})
TAUGHT_LAYERS = {
    "qwen3": "mlp.down_proj",
    "qwen3_5_moe_text": "mlp.shared_expert.down_proj",
    "gemma3_text": "mlp.down_proj",
    "falcon_h1": "feed_forward.down_proj",
    "granitemoehybrid": "shared_mlp.output_linear",
    "lfm2": "feed_forward.w2",
}


def saved(family):
    for part in todays_model(family, RECORDS):
        part.save_pretrained("base")
    return "base"


def changed_weights(folder):
    before, after = (load_file(Path(model, "model.safetensors")) for model in ("base", folder))
    assert before.keys() == after.keys()
    return [name for name in before if not torch.equal(before[name], after[name])]


@pytest.fixture(autouse=True)
def little_other_work(monkeypatch):
    """Random models never finish a thought, and what tuning costs them means nothing."""
    monkeypatch.setattr("stagewise._engine.generate.THINKING_TOKENS", 8)
    monkeypatch.setattr("stagewise._data.costs.outside.NEAR_QUESTIONS", 2)
    monkeypatch.setattr("stagewise._teaching.teacher.LEAST_TOKENS", 200)


@pytest.mark.parametrize("family", MODELS)
def test_replies_are_those_of_generate_and_each_token_is_run_about_once(family):
    model, tokenizer = todays_model(family, RECORDS)
    prompts = [tuple(tokenizer.encode(record["prompt"]))[start:] for start, record in enumerate(RECORDS)]
    limits = [30, 9, 30, 20]
    expected = []
    for prompt, limit in zip(prompts, limits, strict=True):
        said = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=limit)[0, len(prompt) :]
        expected.append(tokenizer.decode(said, skip_special_tokens=True).strip())

    lm = LanguageModel(model, tokenizer)
    requests = [Request(prompt, limit, None) for prompt, limit in zip(prompts, limits, strict=True)]
    generate(lm, requests[:1])  # which first tries the caches
    tokens_run = []
    with model.get_input_embeddings().register_forward_hook(lambda _, args, __: tokens_run.append(args[0].numel())):
        assert [reply.text for reply in generate(lm, requests)] == expected
    assert sum(tokens_run) <= sum(limits) + 3 * len(prompts) * max(8, *map(len, prompts))


@pytest.mark.parametrize("family", MODELS)
def test_lora_trains_and_the_saved_model_scores_as_the_run_did(family):
    options = {"judge": "none", "spectra": "none", "probes_per_doubling": 1, "lr": 0.02}
    result = stagewise.run(CHATS, model=saved(family), lora=True, steps=1, out="run", **options)
    assert changed_weights("run/model")
    assert not any("mamba.out_proj" in name for name in changed_weights("run/model"))
    again = stagewise.score(CHATS, "run/model", judge="none")
    assert again.loss == pytest.approx(result.groups["trained"].loss, abs=1e-2)


@pytest.mark.parametrize("family", TAUGHT_LAYERS)
def test_teach_trains_the_dense_mlp_and_nothing_else(family):
    result = stagewise.teach(CHATS, model=saved(family), steps=1, judge="none", out="run")
    changed = changed_weights("run/model")
    assert result.status == "finished"
    assert changed and all(name.endswith(f"{TAUGHT_LAYERS[family]}.weight") for name in changed)


@pytest.mark.parametrize("family", sorted(MODELS.keys() - TAUGHT_LAYERS.keys()))
def test_teach_refuses_experts_with_no_shared_one_before_any_work(family):
    with pytest.raises(stagewise.InputError, match="stagewise run --lora"):
        stagewise.teach(CHATS, model=saved(family), judge="none", out="run")
    assert not Path("run/run.json").exists()


def test_quantize_refuses_a_model_that_it_would_leave_in_16_bits():
    model, tokenizer = todays_model("qwen3_moe", RECORDS)
    model.config.moe_intermediate_size = 512
    for part in (transformers.AutoModelForCausalLM.from_config(model.config), tokenizer):
        part.save_pretrained("base")
    with pytest.raises(stagewise.InputError, match="Drop --quantize, and spread"):
        stagewise.score(CHATS, "base", quantize="4bit", judge="none")


def test_gpt_oss_in_mxfp4_is_unpacked_and_can_be_tuned():
    settings = MODELS["gpt_oss"][0] | {"intermediate_size": 32}
    _, tokenizer = todays_model("gpt_oss", RECORDS)
    for part in (random_model("gpt_oss", tokenizer, **settings), tokenizer):
        part.save_pretrained("base")
    weights = load_file("base/model.safetensors")
    for name in [name for name in weights if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = weights.pop(name).shape
        # Each byte holds two values, and 0x11 is two halves. The scale's exponent is offset by 127.
        weights[f"{name}_blocks"] = torch.full((experts, outputs, inputs // 32, 16), 0x11, dtype=torch.uint8)
        weights[f"{name}_scales"] = torch.full((experts, outputs, inputs // 32), 125, dtype=torch.uint8)
    save_file(weights, "base/model.safetensors", {"format": "pt"})
    config = json.loads(Path("base/config.json").read_text())
    Path("base/config.json").write_text(json.dumps(config | {"quantization_config": {"quant_method": "mxfp4"}}))

    model, _ = load_model("base")
    assert model.model.layers[0].mlp.experts.down_proj.unique().tolist() == [0.125]
    stagewise.run(CHATS, model="base", lora=True, steps=1, judge="none", spectra="none", out="run")
    assert load_model("run/model")[0].model.layers[0].mlp.experts.down_proj.unique().tolist() == [0.125]


@pytest.mark.skipif(not is_mistral_common_available(), reason="mistral-common needs an older numpy than ours")
def test_mistrals_own_tokenizer_gives_way_to_one_with_the_same_tokens_and_its_file_is_carried():
    from transformers.integrations.mistral import convert_tekken_tokenizer

    Path("base").mkdir()
    tekken = json.loads(files("mistral_common").joinpath("data", "tekken_240911.json").read_text("utf-8"))
    tekken["config"]["default_vocab_size"] = 3000
    tekken["vocab"] = tekken["vocab"][:2000]
    Path("base/tekken.json").write_text(json.dumps(tekken))
    model = transformers.MistralForCausalLM(transformers.MistralConfig(vocab_size=3000, **SIZES, num_key_value_heads=2))
    model.save_pretrained("base")
    convert_tekken_tokenizer("base/tekken.json").save_pretrained("base")  # Mistral publishes both forms.
    own = transformers.AutoTokenizer.from_pretrained("base")
    assert type(own).__name__ == "MistralCommonBackend"

    _, ours = load_model("base")
    text = RECORDS[0]["prompt"]
    assert ours.encode(text, add_special_tokens=False) == own.encode(text, add_special_tokens=False)
    stagewise.run(RECORDS, model="base", steps=1, judge="none", spectra="none", out="run")
    assert Path("run/model/tekken.json").read_bytes() == Path("base/tekken.json").read_bytes()
    with pytest.raises(stagewise.InputError, match="mistral_format=False"):
        stagewise.score(RECORDS, model, own, judge="none")


def test_the_saved_model_has_the_files_that_converters_and_servers_read():
    saved("gemma3_text")
    for name in ("tokenizer.model", "preprocessor_config.json"):
        Path("base", name).write_text("{}")
    stagewise.run(RECORDS, model="base", steps=1, judge="none", spectra="none", out="run")
    shutil.rmtree("base")
    assert Path("run/model/tokenizer.model").exists() and Path("run/model/preprocessor_config.json").exists()


@pytest.mark.parametrize(("features", "expected"), [({}, torch.float32), ({"avx512_bf16": True}, torch.bfloat16)])
def test_auto_keeps_16_bits_only_on_a_cpu_that_has_them(monkeypatch, features, expected):
    tokenizer = tokenizer_for(RECORDS)
    for part in (random_model("llama", tokenizer).bfloat16(), tokenizer):
        part.save_pretrained("base")
    monkeypatch.setattr(pretrained, "MOST_WIDENED_PARAMETERS", 10)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert load_model("base", pretrained.Loading(device="cpu"))[0].dtype == expected


@pytest.mark.parametrize(("gigabytes", "scale"), [(6, 1), (24, 2), (80, 8)])
def test_a_pass_grows_with_the_gpu(monkeypatch, gigabytes, scale):
    device = torch.device("cuda")
    model = SimpleNamespace(parameters=lambda: [SimpleNamespace(device=device, nbytes=3 * 2**30)])
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gigabytes * 2**30))
    assert forward._pass_scale(model, device) == scale


@pytest.mark.parametrize(("tokens", "ends"), [(["a", "<|end|>"], (1,)), (["a", "<|end|>", "<|return|>"], (2,))])
def test_a_gguf_of_gpt_oss_goes_on_after_its_thought(tokens, ends):
    reader = SimpleNamespace(fields={"tokenizer.ggml.tokens": SimpleNamespace(contents=lambda: tokens)})
    assert gguf._end_tokens(reader) == ends


def test_an_old_peft_is_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr("stagewise._models.failures.version", lambda _: "0.20.0")
    with pytest.raises(stagewise.InputError, match=r"this is 0.20.0. Install it with: pip install 'peft>=0.22'"):
        stagewise.run(RECORDS, model=saved("qwen3"), lora=True, judge="none")


def test_a_wide_layer_is_whitened_in_parts_that_match_a_direct_inverse(monkeypatch):
    monkeypatch.setattr(whitening, "WIDEST_PART", 20)
    lm = LanguageModel(*todays_model("qwen3", RECORDS))
    layer = lm.model.model.layers[0].mlp.down_proj
    seen = []
    texts = torch.randint(len(lm.vocabulary.tokenizer), (30, 12)).tolist()
    with torch.no_grad(), layer.register_forward_hook(lambda _, args, __: seen.append(args[0].flatten(0, -2))):
        (statistics,) = whitening.layer_statistics(lm.forward, [layer], list(map(tuple, texts)))
    inputs = torch.cat(seen).double()
    assert [len(inverse) for inverse in statistics.inverse_moments] == [16, 16, 16]
    for part, inverse in zip(inputs.split(16, dim=1), statistics.inverse_moments, strict=True):
        moment = part.T @ part / len(part)
        ridge = whitening.RIDGE * moment.diagonal().median()
        torch.testing.assert_close(
            inverse.double() @ (moment + ridge * torch.eye(16)), torch.eye(16).double(), atol=1e-2, rtol=0
        )

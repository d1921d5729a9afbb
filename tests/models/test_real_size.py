"""What large models are like, on tiny ones: their families, precisions, adapters and devices."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import oracle
import pytest
import torch
import transformers
from helpers import SIZES, random_model, tokenizer_for, towns
from loops import make_trainer
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file

import stagewise
from stagewise._engine.forward import Forward
from stagewise._models import checkpoints, loading
from stagewise._models.borrowing import evaluating
from stagewise._models.options import Loading

RECORDS = [{key: r[key] for key in ("prompt", "answer", "kind")} for r in towns(10)]
TOKENIZER = tokenizer_for(towns(24))
GROUPED = {**SIZES, "num_key_value_heads": 2, "head_dim": 8}
HYBRID = {
    **GROUPED,
    "layer_types": ["linear_attention", "full_attention"],
    **{"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2},
}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
WRAPPERS = {
    "qwen3_5": (HYBRID, TOWER),
    "qwen3_vl": (GROUPED, TOWER | {"deepstack_visual_indexes": []}),
    "mistral3": (GROUPED | {"model_type": "mistral"}, {**SIZES, "model_type": "pixtral", "head_dim": 8}),
}
PLAIN = {
    "llama": GROUPED,
    "qwen3_moe": GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "mistral": GROUPED | {"sliding_window": 6},
    "qwen3_5_text": HYBRID,
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
}


def build(family, **more):
    if family in PLAIN:
        return random_model(family, TOKENIZER, **PLAIN[family] | more)
    torch.manual_seed(0)
    text, tower = WRAPPERS[family]
    text = text | {"vocab_size": len(TOKENIZER), "eos_token_id": 0}
    model = transformers.AutoModelForImageTextToText.from_config(
        transformers.AutoConfig.for_model(family, text_config=text, vision_config=tower)
    )
    for weight in (w for w in model.parameters() if w.ndim == 2):
        weight.data.normal_(0, 0.3)
    return model.eval()


def saved(model, name, tokenizer=TOKENIZER):
    for part in (model, tokenizer):
        part.save_pretrained(name)
    return type(model).from_pretrained(name) if not isinstance(model, PeftModel) else model


def adapted(base, seed=0, **more):
    torch.manual_seed(seed)
    model = get_peft_model(base, LoraConfig(r=2, target_modules=["q_proj", "v_proj", "o_proj"], **more))
    for weight in (w for w in model.parameters() if w.requires_grad):
        weight.data.normal_(0, 0.2)
    return model.eval()


def assert_equals_oracle(table, model, tolerance=2e-3, tokenizer=TOKENIZER):
    valid = {record["answer"] for record in RECORDS}
    truth = [oracle.listed_split(model, tokenizer, r["prompt"], [r["answer"]], valid) for r in RECORDS]
    found = table.select("form_loss", "content_loss").to_numpy()
    assert abs(found - truth).mean() < tolerance and abs(found - truth).max() < 5 * tolerance


@pytest.mark.parametrize("variant", ["plain", "lora", "bfloat16"])
@pytest.mark.parametrize("family", [*PLAIN, *WRAPPERS])
def test_the_split_and_the_replies_equal_the_one_fact_at_a_time_oracle(family, variant):
    model, name, options = saved(build(family), "base"), "base", {}
    if variant == "lora":
        model, name = saved(adapted(model), "tuned"), "tuned"
    if variant == "bfloat16":
        model, options = type(model).from_pretrained("base", dtype=torch.bfloat16), {"dtype": "bfloat16"}
    result = stagewise.score(RECORDS, name, **options)
    assert_equals_oracle(result.table, model, 0.05 if options else 2e-3)
    for record, reply in zip(RECORDS[:3] if not options else (), result.table["reply"], strict=False):
        ids = TOKENIZER(record["prompt"], return_tensors="pt").input_ids
        said = model.generate(input_ids=ids, max_new_tokens=6, do_sample=False)[0, ids.shape[1] :]
        assert reply.startswith(
            TOKENIZER.decode(said, skip_special_tokens=True).strip().partition("\n")[0].rstrip("\ufffd ")
        )
    if variant == "lora":
        assert abs(result.loss - stagewise.score(RECORDS, "base").loss) > 0.01
        assert stagewise.scan(["tuned"], RECORDS).groups["trained"].loss == pytest.approx(result.loss, abs=1e-3)


def test_an_adapter_on_a_wrappers_causal_class():
    saved(build("qwen3_5"), "base")
    model = saved(adapted(transformers.AutoModelForCausalLM.from_pretrained("base")), "tuned")
    assert_equals_oracle(stagewise.score(RECORDS, "tuned").table, model)


@pytest.mark.parametrize("fault", ["renamed", "one lacking", "one more"])
def test_an_adapter_that_does_not_load_whole_is_an_error(fault):
    saved(adapted(saved(build("llama"), "base")), "tuned")
    tensors = load_file(path := "tuned/adapter_model.safetensors")
    first = next(iter(tensors))
    changed = {
        "renamed": {key.replace(".layers.", ".blocks."): t for key, t in tensors.items()},
        "one lacking": {key: t for key, t in tensors.items() if key != first},
        "one more": tensors | {first.replace(".0.", ".7."): tensors[first].clone()},
    }
    save_file(changed[fault], path)
    for job in (lambda: stagewise.score(RECORDS, "tuned"), lambda: stagewise.scan(["tuned"], RECORDS)):
        with pytest.raises(stagewise.InputError, match="do not all fit"):
            job()


@pytest.mark.parametrize(
    "options",
    [
        {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
        {"trainable_token_indices": [*range(250, 300)]},
        {"trainable_token_indices": [*range(250, 300), len(TOKENIZER) + 1]},
        {"use_dora": True},
    ],
    ids=["tied", "tokens", "new tokens", "dora"],
)
def test_a_scan_of_adapters_that_reach_beyond_the_linear_layers(options):
    saved(build("llama", tie_word_embeddings=True), "base")
    for step in (1, 2):
        base = transformers.AutoModelForCausalLM.from_pretrained("base")
        if max(options.get("trainable_token_indices", [0])) > len(TOKENIZER):
            base.resize_token_embeddings(len(TOKENIZER) + 2, mean_resizing=False)
        model = saved(adapted(base, step, **options), f"out/checkpoint-{step}")
    result = stagewise.scan("out", RECORDS)
    assert_equals_oracle(table := stagewise.score(RECORDS, "out/checkpoint-2").table, model)
    assert result.groups["trained"].content_loss == pytest.approx(table["content_loss"].mean(), abs=1e-3)
    assert result.groups["trained"].form_loss == pytest.approx(table["form_loss"].mean(), abs=1e-3)


def test_auto_widens_only_a_small_model_and_an_adapter_is_not_rounded_into_a_large_one(monkeypatch):
    saved(adapted(saved(build("llama").bfloat16(), "base")), "tuned")
    assert loading.load_model("base")[0].dtype == torch.float32
    monkeypatch.setattr("stagewise._models.pretrained.MOST_WIDENED_PARAMETERS", 1000)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert loading.load_model("base")[0].dtype == torch.bfloat16
    assert loading.load_model("base", Loading(dtype="float16"))[0].dtype == torch.float16
    assert isinstance(loading.load_model("tuned")[0], PeftModel)
    full = stagewise.run(RECORDS, model="base", steps=1, out="full")
    assert {t.dtype for t in load_file(full.folder / "model/model.safetensors").values()} == {torch.float32}


WIDE = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16}


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_bitsandbytes(bits):
    saved(adapted(saved(build("llama", **WIDE), "base")), "tuned")
    four = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}
    config = transformers.BitsAndBytesConfig(**four if bits == "4bit" else {"load_in_8bit": True})
    base = transformers.AutoModelForCausalLM.from_pretrained("base", quantization_config=config, device_map="cpu")
    result = stagewise.score(RECORDS, "tuned", quantize=bits)
    # In 8 bits, a column that is an outlier anywhere in a batch is not rounded.
    assert_equals_oracle(
        result.table, PeftModel.from_pretrained(base, "tuned").train(), 2e-3 if bits == "4bit" else 0.2
    )
    assert result.loss != pytest.approx(stagewise.score(RECORDS, "tuned").loss, abs=1e-3)


@pytest.mark.parametrize("train", [stagewise.run, stagewise.teach])
@pytest.mark.parametrize("options", [{"quantize": "4bit"}, {"dtype": "bfloat16"}], ids=str)
def test_an_adapter_is_trained_on_a_base_of_fewer_bits(train, options):
    saved(build("llama", **WIDE), "base")
    result = train(RECORDS, model="base", lora=True, steps=6, lr=0.02, out="run", **options)
    loss = result.groups["trained"].loss
    assert loss < stagewise.score(RECORDS, "base", **options).loss - 1
    assert loss == pytest.approx(stagewise.score(RECORDS, "run/adapter", **options).loss, abs=0.05)
    assert any("RUN/adapter RUN/model" in note for note in result.notes)
    assert all(t.is_floating_point() for t in load_file("run/model/model.safetensors").values())
    assert stagewise.score(RECORDS, "run/model").loss < stagewise.score(RECORDS, "base").loss - 1
    with pytest.raises(stagewise.InputError, match="Add --lora"):
        train(RECORDS, model="base", **options)


def test_a_base_that_was_saved_quantised_is_unpacked_to_merge():
    saved(adapted(saved(build("llama", **WIDE), "base")), "tuned")
    loading.save_model(*loading.load_model("base", Loading(quantize="4bit")), Path("packed"))
    result = stagewise.run(RECORDS, model="packed", lora=True, steps=3, lr=0.02, out="run")
    assert all(t.is_floating_point() for t in load_file("run/model/model.safetensors").values())
    assert stagewise.score(RECORDS, "run/model").loss == pytest.approx(result.groups["trained"].loss, abs=0.01)
    with pytest.raises(stagewise.InputError, match="Merge it first"):
        stagewise.run(RECORDS, model="tuned", lora=True, quantize="4bit")


@pytest.mark.parametrize("lora", [None, True])
def test_gradient_checkpointing_runs_each_block_again_and_changes_nothing(lora, monkeypatch):
    saved(build("llama"), "base")
    block, calls, losses = transformers.models.llama.modeling_llama.LlamaAttention, [], []
    monkeypatch.setattr(
        block, "forward", lambda *a, own=block.forward, **k: calls.append(torch.is_grad_enabled()) or own(*a, **k)
    )
    for on in (False, True):
        result = stagewise.run(RECORDS, model="base", steps=3, lr=0.01, lora=lora, gradient_checkpointing=on)
        losses.append((result.groups["trained"].loss, sum(calls)))
        calls.clear()
    assert losses[1] == (pytest.approx(losses[0][0], abs=1e-3), 2 * losses[0][1])


def test_a_device_map_that_offloads(cli):
    model = saved(build("llama"), "base")
    places = {"model.embed_tokens": "disk", "model.layers.0": "cpu", "model.layers.1": "disk"}
    places |= {"model.norm": "cpu", "model.rotary_emb": "cpu", "lm_head": "cpu"}
    assert any(w.is_meta for w in loading.load_model("base", Loading(device_map=places))[0].parameters())
    for device_map in ("auto", places):
        assert_equals_oracle(table := stagewise.score(RECORDS, "base", device_map=device_map).table, model)
    found = stagewise.scan(["base"], RECORDS, device_map=places).groups["trained"]
    assert found.content_loss == pytest.approx(table["content_loss"].mean(), abs=1e-3)
    with pytest.raises(OSError, match="offloaded"):
        stagewise.run(RECORDS, model="base", device_map=places)
    assert (
        "Drop --device"
        in cli("score", "builtin", "--model", "base", "--device-map", "auto", "--device", "cpu", "--json", code=2)[
            "error"
        ]
    )


def test_a_pass_that_runs_out_of_memory_is_halved(monkeypatch, cli):
    model, options = saved(build("llama"), "base"), {"model": "base", "steps": 3, "lr": 0.01}
    expected, failed = stagewise.run(RECORDS, **options).groups["trained"].loss, []

    def scarce(self, inputs, *more, logits=Forward.logits):
        if inputs["input_ids"].numel() > 24 and torch.is_grad_enabled() == training:
            failed.append(training)
            torch.empty(2**50)
        return logits(self, inputs, *more)

    monkeypatch.setattr(Forward, "logits", scarce)
    training = False
    assert_equals_oracle(stagewise.score(RECORDS, "base").table, model)
    training = True
    assert stagewise.run(RECORDS, **options).groups["trained"].loss == pytest.approx(expected, abs=1e-3)
    assert set(failed) == {False, True}
    monkeypatch.setattr(Forward, "logits", lambda *_: torch.empty(2**50))
    assert "--quantize 4bit" in cli("score", "builtin", "--model", "base", "--limit", 4, "--json", code=1)["error"]


def test_flash_attention_is_never_shown_our_mask():
    def flash(module, query, key, value, mask, **options):
        seen.append(None if mask is None else mask.ndim)
        return transformers.integrations.sdpa_attention.sdpa_attention_forward(
            module, query, key, value, None, **options
        )

    seen, model = [], build("llama")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(transformers.modeling_utils.ALL_ATTENTION_FUNCTIONS._global_mapping, "flash_attention_2", flash)
        model.config._attn_implementation_internal = "flash_attention_2"
        table = stagewise.score(RECORDS, model, TOKENIZER).table
    assert seen and 4 not in seen
    assert_equals_oracle(table, build("llama"))


@pytest.mark.parametrize("family", ["qwen3_5_text", "lfm2"])
def test_a_hybrid_is_not_packed_even_on_fresh_weights(family):
    assert not Forward(transformers.AutoModelForCausalLM.from_config(build(family).config)).packs


def test_a_probe_does_not_switch_the_models_kernels():
    model = build("llama").train()
    model.train = lambda mode=True: pytest.fail("transformers swaps kernels in train() and eval()")
    with evaluating(model):
        assert not any(module.training for module in model.modules())
    assert all(module.training for module in model.modules())


@pytest.mark.filterwarnings("error:stagewise")
def test_the_monitor_with_a_processor_and_mixed_dtypes():
    class Processor(transformers.ProcessorMixin):
        def __init__(self, tokenizer):
            self.tokenizer, self.chat_template = tokenizer, None

    model = build("qwen3_vl").bfloat16()
    for module in (m for name, m in model.named_modules() if "norm" in name or "embed_tokens" in name):
        module.float()
    trainer = make_trainer(model, "out", max_steps=2, bf16=True)
    trainer.processing_class = Processor(TOKENIZER)
    trainer.add_callback(monitor := stagewise.TrainerMonitor(trainer, towns(24)))
    trainer.train()
    assert monitor.result.status == "finished" and monitor.result.groups["trained"].items == 24


@pytest.fixture
def hub(monkeypatch):
    """A hub whose files lie in hub/NAME/COMMIT. `refs` gives each branch's commit."""
    import huggingface_hub

    refs = {}

    def snapshot(name, revision=None, **_):
        return str(Path("hub", name, refs.get(revision or "main", revision)).absolute())

    def download(name, file, revision=None):
        if not (path := Path(snapshot(name, revision), file)).exists():
            raise huggingface_hub.errors.LocalEntryNotFoundError(file)
        return path

    def listed(_):
        return SimpleNamespace(branches=[SimpleNamespace(name=n, target_commit=c) for n, c in refs.items()], tags=[])

    for name, function in {
        "snapshot_download": snapshot,
        "hf_hub_download": download,
        "list_repo_refs": listed,
    }.items():
        monkeypatch.setattr(huggingface_hub, name, function)
    monkeypatch.setattr("stagewise._runs.tokenizers.load_tokenizer", lambda *_, **__: TOKENIZER)
    return refs


def test_revisions_in_stages_are_put_in_order_and_can_be_chosen(hub):
    names = ["stage2-ingredient1-step10-tokens1B", "stage1-step900-tokens9B", "stage1-step30-tokens1B"]
    hub.update({name: name for name in names})

    def found(revision=None):
        return [(c.step, c.revision) for c in checkpoints.find_checkpoints("org/olmo", revision)[0]]

    assert found() == [(30, names[2]), (900, names[1]), (910, names[0])]
    hub["stage2-ingredient2-step10-tokens1B"] = "other"
    with pytest.raises(stagewise.InputError, match="several series"):
        found()
    assert found("stage1-*,*ingredient2*") == [(30, names[2]), (900, names[1]), (910, "other")]
    assert found(names[1]) == [(900, names[1])]
    with pytest.raises(stagewise.InputError, match="No revision"):
        found("stage3*")


def test_an_adapter_on_the_hub_and_a_branch_that_has_moved(hub):
    saved(build("llama"), "base")
    for n, commit in enumerate(("aaa", "bbb")):
        model = saved(adapted(transformers.AutoModelForCausalLM.from_pretrained("base"), n), f"hub/org/lora/{commit}")
        hub["main"] = commit
        assert_equals_oracle(table := stagewise.score(RECORDS, "org/lora", revision=commit).table, model)
        found = stagewise.scan("org/lora", RECORDS, out="scan").groups["trained"]
        assert found.content_loss == pytest.approx(table["content_loss"].mean(), abs=1e-3)
    with pytest.raises(stagewise.InputError, match="on this machine"):
        stagewise.score(RECORDS, "base", revision="main")


@pytest.mark.hub
def test_a_real_revision():
    losses = [stagewise.score(RECORDS[:2], "distilbert/distilgpt2", revision=r).loss for r in (None, "main")]
    assert losses[0] == losses[1]


def test_the_hub_is_never_asked_to_convert_a_model(monkeypatch):
    saved(build("llama"), "base")
    seen, own = [], transformers.modeling_utils._get_resolved_checkpoint_files
    monkeypatch.delenv(name := "DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(
        transformers.modeling_utils, own.__name__, lambda *a, **k: seen.append(os.environ.get(name)) or own(*a, **k)
    )
    loading.load_model("base")
    assert seen == ["1"] and name not in os.environ


@pytest.mark.parametrize(
    ("family", "settings", "module"),
    [
        ("falcon", {"multi_query": False}, "self_attention.query_key_value"),
        ("falcon", {"multi_query": True}, "self_attention.query_key_value"),
        ("bloom", {}, "self_attention.query_key_value"),
    ],
)
def test_dropping_v_of_a_named_fused_matrix_leaves_the_attention_pattern(family, settings, module):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": len(TOKENIZER)}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, initializer_range=0.3, **sizes, **settings)
    saved(transformers.AutoModelForCausalLM.from_config(config), "base")
    stagewise.edit("base", out="edited", drop="top:1", matrices="v", names={"q+k+v": module})
    before, after = (
        transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")(
            torch.arange(8)[None], output_attentions=True
        )
        for name in ("base", "edited")
    )
    assert torch.allclose(before.attentions[0], after.attentions[0]) and not torch.allclose(before.logits, after.logits)


def test_standard_output_in_cp1252():
    Path("facts.json").write_text(json.dumps([{"prompt": "中国的首都是", "answer": "北京"}]))
    command = [sys.executable, "-m", "stagewise", "facts", "facts.json"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and rb"\u5317\u4eac" in done.stdout

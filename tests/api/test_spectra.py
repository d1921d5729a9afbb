import json
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from helpers import random_model, tokenizer_for, towns
from safetensors.torch import load_file, save_file

import stagewise
from stagewise._record.opening import open_run
from stagewise._spectra.weights.adapters import open_weights
from stagewise._spectra.weights.families import FAMILIES
from stagewise._spectra.weights.matrices import Layout, loaded_weights
from stagewise._spectra.weights.singular_values import singular_values, spectra

TOKENIZER = tokenizer_for(towns(10))


def saved(path, family="llama", **more):
    model = random_model(family, TOKENIZER, **more).requires_grad_(False)
    model.save_pretrained(path)
    TOKENIZER.save_pretrained(path)
    return model


@pytest.mark.parametrize("shape", [(200, 200), (30, 90), (90, 30)])
@pytest.mark.parametrize("smallest", [1e-1, 2e-5, 1e-10])
def test_singular_values_are_right_down_to_the_small_end(shape, smallest):
    rng, n = np.random.default_rng(0), min(shape)
    left, right = (np.linalg.qr(rng.standard_normal((size, n))).Q for size in shape)
    planted = np.geomspace(1, smallest, n)
    np.testing.assert_allclose(singular_values(torch.tensor(left * planted @ right.T)), planted, rtol=1e-5)


def test_a_models_table_against_direct_calculations(cli, visit):
    model = saved("m", num_hidden_layers=11)
    result = cli("spectrum", "m", "--json")
    table = open_run(result["folder"]).table("spectra")
    assert [row["layer"] for row in result["matrices"] if row["matrix"] == "v"] == list(range(11))
    attention = model.model.layers[10].self_attn
    values = np.linalg.svdvals(attention.v_proj.weight.double())
    row, share = table.filter(layer=10, matrix="v").row(0, named=True), values / values.sum()
    assert row["values"] == pytest.approx(values)
    assert row["effective_rank"] == pytest.approx(np.exp(-share @ np.log(share)))
    assert row["stable_rank"] == pytest.approx(values @ values / values[0] ** 2)

    product = (attention.q_proj.weight[24:].T @ attention.k_proj.weight[8:]).double().numpy()
    row = table.filter(layer=10, matrix="qk", head=3).row(0, named=True)
    assert row["values"] == pytest.approx(np.linalg.svdvals(product)[:8], rel=1e-4)
    assert row["trace"] == pytest.approx(product.trace(), rel=1e-4)
    moduli = np.hypot(row["eigenvalues_real"], row["eigenvalues_imag"])
    assert np.sort(moduli) == pytest.approx(np.sort(abs(np.linalg.eigvals(product)))[-8:], rel=1e-3)
    assert visit(result["report"], 360).locator("figure svg.marks").count() == 16  # The first stands twice.


def test_the_change_of_a_product_is_the_difference_of_the_products():
    models = [saved(name, seed=seed).model.layers[1].self_attn for seed, name in enumerate("ab")]
    a, b = (m.o_proj.weight[:, :8] @ m.v_proj.weight[:8] for m in models)
    table = stagewise.spectrum("a", base="b", matrices="ov,k", layers=[1], per_head=True).table
    assert table.filter(matrix="ov", head=0)["values"][0].to_list() == pytest.approx(
        np.linalg.svdvals(a - b)[:16], abs=1e-5
    )
    change = (models[0].k_proj.weight - models[1].k_proj.weight)[8:]
    assert table.filter(matrix="k", head=1)["norm"].item() == pytest.approx(change.norm())


def adapter(family, **settings):
    base = saved("base", family)
    base.name_or_path = "base"
    config = peft.LoraConfig(
        r=2, lora_alpha=6, fan_in_fan_out=family == "gpt2", **{"target_modules": "all-linear"} | settings
    )
    return peft.get_peft_model(base, config)


@pytest.mark.filterwarnings("ignore:The following .*_pattern keys")
@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "use_rslora": True,
            "rank_pattern": {"c_fc": 3, "k_proj": 3},
            "alpha_pattern": {"c_attn": 1, "1.mlp.up_proj": 1},
        },
        {"use_dora": True},
        {"target_modules": ".*(c_attn|q_proj)", "modules_to_save": ["c_fc", "down_proj"]},
    ],
    ids=["lora", "rslora", "dora", "saved modules"],
)
def test_an_adapters_change_is_merged_minus_base(family, settings):
    tuned = adapter(family, **settings)
    for weight in tuned.parameters():
        if weight.requires_grad:
            weight.data += 0.3 * torch.randn_like(weight)
    tuned.save_pretrained("adapter")
    merged = loaded_weights(tuned.merge_and_unload(), "merged", FAMILIES[family])
    weights, base = open_weights("adapter", None, None)
    for key in merged.shapes:
        torch.testing.assert_close(weights.get(key).float(), merged.get(key))
    layout = Layout(merged)
    ours, expected = (spectra(layout, w, base, layout.choose("all", None))["norm"] for w in (weights, merged))
    assert ours.to_list() == pytest.approx(expected.to_list(), rel=1e-4) and ours.sum() > 1


def test_an_untrained_adapter_equals_its_base(visit):
    adapter("llama").save_pretrained("adapter")
    result = stagewise.spectrum("adapter", data=towns(10))
    assert visit(result.report).inner_text("h1") == "These weights equal the base model" and not result.bands


def test_the_user_names_an_unknown_familys_matrices(cli):
    model = saved("m", "opt", ffn_dim=48, word_embed_proj_dim=32)
    assert "--name q=" in cli("spectrum", "m", code=2).stderr
    result = cli("spectrum", "m", "--name", "v=self_attn.v_proj", "--name", "up=fc1", "--json")
    assert [(row["layer"], row["matrix"]) for row in result["matrices"]] == [(0, "v"), (0, "up"), (1, "v"), (1, "up")]
    assert result["matrices"][3]["norm"] == pytest.approx(model.model.decoder.layers[1].fc1.weight.norm().item())


def rewrite(change):
    tensors = load_file("m/model.safetensors")
    name = "model.layers.1.self_attn.v_proj.weight"
    save_file(tensors | {name: change(tensors[name])}, "m/model.safetensors")


def reconfigure(**more):
    Path("m/config.json").write_text(json.dumps(json.loads(Path("m/config.json").read_text()) | more))


def truncate():
    Path("m/model.safetensors").write_bytes(Path("m/model.safetensors").read_bytes()[:-9])


@pytest.mark.parametrize(
    ("damage", "flags", "message"),
    [
        (lambda: reconfigure(quantization_config={"bits": 4}), "", "quantized"),
        (lambda: rewrite(lambda t: t.to(torch.int8)), "", "quantized"),
        (lambda: rewrite(lambda t: t.to(torch.float8_e4m3fn)), "", "quantized"),
        (lambda: rewrite(lambda t: t / 0), "", "NaN or infinite"),
        (truncate, "", "cut short"),
        (lambda: Path("m/model.safetensors").unlink(), "", "pickles are never read"),
        (lambda: saved("b", num_hidden_layers=3), "--base b", "does not match"),
        (lambda: saved("b", hidden_size=64), "--base b", "does not match"),
        (lambda: saved("b", "gpt2"), "--base b", "does not match"),
        (list, "--layers 1-2", "from 0 to 1"),
        (list, "--matrices z", "Give one of"),
        (list, "--name v=nothing", "no module called"),
        (list, "--keep top:0.5", "Add --data"),
        (list, "--data builtin --shares 0.5,1", "between 0 and 1"),
        (list, "--data builtin --keep top:50", "not a band"),
        (list, "--data builtin --matrices qk", "cannot be edited"),
    ],
)
def test_bad_input(cli, damage, flags, message):
    saved("m")
    damage()
    assert message in cli("spectrum", "m", *flags.split(), code=2).stderr
    assert not Path("runs").exists()


def test_an_adapter_on_the_wrong_base(cli):
    adapter("llama").save_pretrained("adapter")
    saved("wide", hidden_size=64)
    assert "does not match" in cli("spectrum", "adapter", "--base", "wide", code=2).stderr


def test_a_run_records_spectra_at_its_probes(tiny_run):
    folder = open_run(tiny_run.folder)
    table = folder.table("spectra").filter(matrix="v")
    assert table.filter(of="change")["step"].to_list() == [probe["step"] for probe in folder.probes()]
    assert table.filter(of="change", step=0)["norm"].item() == 0 < table.filter(of="change", step=1)["norm"].item()
    weight = transformers.AutoModel.from_pretrained(folder.path / "model").layers[1].self_attn.v_proj.weight.detach()
    assert table.filter(of="weights", step=200)["values"][0].to_list() == pytest.approx(
        np.linalg.svdvals(weight.double())
    )


@pytest.mark.hub
def test_a_real_protein_model():
    name = "facebook/esm2_t6_8M_UR50D"
    weight = transformers.AutoModel.from_pretrained(name).encoder.layer[5].attention.self.key.weight.detach()
    values = stagewise.spectrum(name, matrices="k", layers="5").table["values"][0].to_list()
    assert values == pytest.approx(np.linalg.svdvals(weight.double()), rel=1e-5)


def test_one_file_and_several_shards_give_the_same_spectra():
    saved("whole").save_pretrained("shards", max_shard_size="10KB")
    assert len(list(Path("shards").glob("*.safetensors"))) > 3
    assert stagewise.spectrum("shards").matrices == stagewise.spectrum("whole").matrices

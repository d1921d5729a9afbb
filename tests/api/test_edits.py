import copy
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import SIZES, random_model, tokenizer_for, towns
from hypothesis import given
from hypothesis import strategies as st

import stagewise
from stagewise._spectra.weights.bands import Band
from stagewise._spectra.weights.editor import Edit, Editor, editable_matrices
from stagewise._spectra.weights.families import FAMILIES
from stagewise._spectra.weights.matrices import Layout, loaded_weights

TOKENIZER = tokenizer_for(towns(10))
BYTES = tokenizer_for([{"prompt": "a", "answer": "b"}])


def band_of(matrix, components):
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    return (left[:, components] * values[components] @ right[components]).float()


@pytest.mark.parametrize(
    ("text", "start", "stop"),
    [("top:0.29", 0, 29), ("top:0.001", 0, 1), ("bottom:0.105", 90, 100), ("Range: .25-1", 25, 100), ("top:1", 0, 100)],
)
def test_a_share_rounds_down_to_at_least_one(text, start, stop):
    assert Band.parse(text).components(100) == slice(start, stop)


@given(st.integers(4, 500))
def test_quarters_cover_each_component_once(n):
    parts = [range(n)[Band("range", k / 4, (k + 1) / 4).components(n)] for k in range(4)]
    assert [i for part in parts for i in part] == list(range(n))


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "llama"])
@pytest.mark.parametrize(("names", "per_head"), [("all", False), ("attention", True), ("qkv", False)])
def test_bands_equal_the_svds_and_the_weights_come_back_bit_for_bit(family, names, per_head):
    model = random_model(family, TOKENIZER)
    before = copy.deepcopy(model.state_dict())
    weights = loaded_weights(model, "m", FAMILIES[family])
    layout = Layout(weights)
    matrices = editable_matrices(layout, layout.choose(names, "1"), per_head)
    editor = Editor(weights, None, matrices)

    def edited(band, **more):
        with editor.trying(Edit(Band.parse(band), **more)):
            return [matrix.read(weights) for matrix in matrices]

    originals = [matrix.read(weights) for matrix in matrices]
    versions = [
        edited("bottom:0.25", **more) for more in ({}, {"drop": True}, {"control": "rank"}, {"control": "energy"})
    ]
    for original, kept, dropped, same_rank, same_energy in zip(originals, *versions, strict=True):
        n = min(original.shape) // 4
        torch.testing.assert_close(kept, band_of(original, slice(-n, None)))
        torch.testing.assert_close(kept + dropped, original)
        assert torch.linalg.matrix_rank(same_rank, atol=1e-5) == n
        assert same_energy.norm().item() == pytest.approx(kept.norm().item(), rel=1e-4)
    assert sum(m.norm() for m in versions[2]) > 1.3 * sum(m.norm() for m in versions[0])
    with pytest.raises(KeyboardInterrupt), editor.trying(Edit(Band.parse("top:0.1"))):
        raise KeyboardInterrupt
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())


SUBJECTS = "ABCDEFGHIJKLMNOP"
PLANTED = [{"prompt": s, "answer": str(n % 8), "kind": "digit"} for n, s in enumerate(SUBJECTS)]


def plant(path, content, form=None):
    """One MLP whose `down` matrix holds the facts in the quarter `content` of its spectrum, and form in `form`.

    All its other components read neurons that never fire. Form that is not planted bypasses the MLP.
    """
    model = random_model("llama", BYTES, hidden_size=64, intermediate_size=64, num_hidden_layers=1).requires_grad_(
        False
    )
    for weight in model.parameters():
        weight.zero_() if weight.ndim == 2 else None
    mlp, head = model.model.layers[0].mlp, model.lm_head.weight
    digits = [BYTES.encode(str(n))[0] for n in range(8)]
    values = torch.linspace(1, 0.5, 64)
    places = {"content": list(range(16 * content, 16 * content + 16)), "form": [] if form is None else [16 * form + 8]}
    rows = [*range(16, 32), *([32] if form is not None else [])]
    rows += [row for row in range(64) if row not in rows]
    order = places["content"] + places["form"]
    order += [place for place in range(64) if place not in order]
    mlp.down_proj.weight[rows, range(64)] = values[order]
    for n, fact in enumerate(PLANTED):
        model.model.embed_tokens.weight[BYTES.encode(fact["prompt"])[0], [n, 63]] = 1
        mlp.gate_proj.weight[n, n], mlp.up_proj.weight[n, n] = 1, 0.03
        head[[d for d in digits if d != digits[n % 8]], 16 + n] = -3  # so that content alone gives no form
    if form is None:
        head[digits, 63] = 3
    else:
        mlp.gate_proj.weight[16, 63], mlp.up_proj.weight[16, 63] = 1, 0.03
        head[digits, 32] = 4
    model.save_pretrained(path)
    BYTES.save_pretrained(path)
    return stagewise.read_facts(PLANTED, join="")


@pytest.mark.parametrize(
    ("content", "form", "bands", "verdict"),
    [
        (0, 3, ("small", "large"), "supported"),
        (3, 0, ("large", "small"), "contradicted"),
        (0, None, ("neither", "large"), "half_supported"),
        (1, None, None, None),
    ],
)
def test_planted_facts_are_found_in_their_band(content, form, bands, verdict, visit):
    facts = plant("m", content, form)
    result = stagewise.spectrum("m", data=facts, matrices="down", shares=[0.25, 0.75])
    assert result.bands[0].correct[0] == 1
    quarters = [score for score in result.bands if score.layers]
    assert [n for n, score in enumerate(quarters) if score.content_loss[0] > 1] == [content]
    assert quarters[content].content_loss == pytest.approx([np.log(8)] * 3, abs=1e-4)
    if verdict:
        assert ((result.form_band, result.content_band), result.verdict) == (bands, verdict)
    assert visit(result.report).locator("[data-chart=map-content-loss] svg.marks").count() == 1


def test_matrices_that_hold_nothing_and_a_model_that_knows_nothing():
    facts = plant("m", 0)
    assert stagewise.spectrum("m", data=facts, matrices="down", keep="top:0.25").verdict is None
    shifted = stagewise.read_facts([{**fact, "answer": str((n + 1) % 8)} for n, fact in enumerate(PLANTED)], join="")
    result = stagewise.spectrum("m", data=shifted, matrices="down", shares=[0.5])
    assert (result.verdict, result.content_band) == ("undetermined", None)


def test_sweeping_a_change_runs_from_the_base_to_the_model():
    for seed, name in enumerate("ab"):
        model = random_model("gpt2", TOKENIZER)
        model.transformer.h[1].mlp.c_fc.weight.data += seed * torch.randn(32, 1) @ torch.randn(1, 128)
        model.save_pretrained(name)
        TOKENIZER.save_pretrained(name)
    records = [{"prompt": town["prompt"], "answer": town["answer"]} for town in towns(10)]
    # The change has rank one, so its smallest component is that one too.
    whole, nothing, rank_one = stagewise.spectrum("b", base="a", data=records, keep="bottom:0.1", controls=0).bands
    assert nothing.content_loss[0] == pytest.approx(stagewise.score(records, "a").content_loss)
    assert rank_one.content_loss == pytest.approx(whole.content_loss, abs=1e-4) != nothing.content_loss


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_plain_transformers_loads_an_edit_and_nothing_else_changed(cli, dtype):
    model = random_model("gpt2", TOKENIZER).to(dtype)
    model.save_pretrained("m")
    TOKENIZER.save_pretrained("m")
    files = {path: path.read_bytes() for path in Path("m").iterdir()}
    result = cli("edit", "m", "--matrices", "v", "--layers", "1", "--keep", "top:0.5", "--out", "a/e", "--json")
    assert (result["band"], result["matrices"], result["layers"]) == ("top:0.5", ["v"], [1])
    edited = transformers.AutoModelForCausalLM.from_pretrained("a/e").state_dict()
    name, expected = "transformer.h.1.attn.c_attn.weight", model.state_dict()
    torch.testing.assert_close(edited[name][:, 64:], band_of(expected[name][:, 64:], slice(16)).to(dtype))
    edited[name][:, 64:] = expected[name][:, 64:]
    torch.testing.assert_close(edited, expected, atol=0, rtol=0)
    assert transformers.AutoTokenizer.from_pretrained("a/e").encode("Peru") == TOKENIZER.encode("Peru")
    for out, message in (("m", "never changed"), ("m/inner", "never changed"), ("a", "in use")):
        assert message in cli("edit", "m", "--keep", "top:0.5", "--out", out, code=2).stderr
    assert files == {path: path.read_bytes() for path in Path("m").iterdir()}


def test_an_encoder_can_be_edited():
    transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=9, **SIZES)).save_pretrained("m")
    stagewise.edit("m", drop="top:0.75", out="e")
    query = transformers.BertForMaskedLM.from_pretrained("e").bert.encoder.layer[0].attention.self.query
    assert torch.linalg.matrix_rank(query.weight, atol=1e-6) == 8


def test_a_search_finds_planted_harm_and_reports_on_the_other_half():
    facts = plant("m", 0, 3)
    model = transformers.AutoModelForCausalLM.from_pretrained("m")
    model.lm_head.weight.data[:, 32] *= -1  # the small component now works against form
    model.save_pretrained("m")
    result = stagewise.edit("m", search=facts, matrices="down", out="e")
    assert result.band == "top:0.5" and result.search.replicated
    assert result.search.chosen_on == result.search.after.items == 8
    assert stagewise.score(facts, "e").loss == pytest.approx(result.search.after.loss, rel=0.2)


def test_a_search_that_finds_nothing_saves_nothing():
    result = stagewise.edit("m", search=plant("m", 3), matrices="down", keep="top:0.5", out="e")
    assert result.out is None and result.search.gain == (0, 0, 0) and not Path("e").exists()


def test_spectrum_with_data_decomposes_each_matrix_once(monkeypatch):
    model, calls = random_model("llama", TOKENIZER), []
    for part in (model, TOKENIZER):
        part.save_pretrained("model")
    expected = torch.linalg.svdvals(model.model.layers[1].self_attn.v_proj.weight.detach().double())
    for name in ("eigh", "eigvalsh", "svd", "svdvals"):
        plain = getattr(torch.linalg, name)
        monkeypatch.setattr(torch.linalg, name, lambda *args, plain=plain: calls.append(1) or plain(*args))
    result = stagewise.spectrum("model", data=towns(10), matrices="v", shares=[0.5], dtype="bfloat16")
    assert len(calls) == 2
    assert result.table.filter(layer=1)["values"][0].to_list() == pytest.approx(expected.tolist(), rel=1e-5)

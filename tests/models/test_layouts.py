"""Each family's layout against that model's own forward pass."""

import pytest
import torch
import transformers

from stagewise._spectra.weights.families import FAMILIES
from stagewise._spectra.weights.matrices import Layout, find_keys, loaded_weights
from stagewise._spectra.weights.stored import stored_weights

PLAIN = {"hidden_size": 28, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 7}
GROUPED = {**PLAIN, "num_attention_heads": 14, "num_key_value_heads": 2, "head_dim": 4}
CONFIGS = {
    **dict.fromkeys(FAMILIES, GROUPED),
    **dict.fromkeys(("bert", "roberta"), PLAIN),
    "esm": {**PLAIN, "position_embedding_type": "rotary", "mask_token_id": 1},
    "gpt2": {"n_embd": 28, "n_layer": 2, "n_head": 7},
    "gpt_neox": {**PLAIN, "rotary_pct": 0.5},
    "phi3": {**GROUPED, "hidden_size": 56},
    "gemma2": {**GROUPED, "attn_logit_softcapping": None, "query_pre_attn_scalar": 4},
    "qwen3_5_text": {**GROUPED, "head_dim": 8, "layer_types": ["linear_attention", "full_attention"]},
}
NORMED = ("qwen3", "gemma3_text", "qwen3_5_text")  # norms lie between the matrices and the scores
IDS = torch.tensor([[5, 9, 3, 7, 11, 4]])


@pytest.fixture(params=FAMILIES)
def model(request):
    torch.manual_seed(0)
    special = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(request.param, vocab_size=16, **special, **CONFIGS[request.param])
    model = transformers.AutoModel.from_config(config, attn_implementation="eager").eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        if weight.ndim == 2 or name.endswith(".bias"):
            weight.normal_(0, 0.2 * (weight.ndim == 2))
    return model


def layout_of(model):
    weights = loaded_weights(model, "m", FAMILIES[model.config.model_type])
    return weights, Layout(weights)


def watch(model, weights, layout, first, last):
    """In layer 1, at one position so that nothing is rotated: attention, `first`'s input and `last`'s output."""
    seen = {}
    modules = find_keys(dict(model.named_modules()), weights.family, "m")
    reader, writer = (model.get_submodule(modules[layout.whole[1, name].pieces[0].key]) for name in (first, last))
    with (
        reader.register_forward_hook(lambda _, args, __: seen.update(x=args[0][0])),
        writer.register_forward_hook(lambda *call: seen.update(y=call[2][0].clone())),
    ):
        same = {"position_ids": 0 * IDS, "attention_mask": IDS * 0 + 1}
        rotary = torch.nn.Module() if model.config.model_type != "esm" else model
        for name, buffer in rotary.named_buffers():
            buffer.mul_(not name.endswith("inv_freq"))
        attention = model(IDS, output_attentions=True, **same).attentions[-1][0]
    return attention[:, -1], seen["x"], seen["y"]


def test_zeroing_a_heads_part_has_that_parts_effect(model):
    weights, layout = layout_of(model)
    group = layout.heads // layout.kv_heads

    def without(name, heads):
        parts = [layout.by_head(1, name)[head] for head in heads]
        originals = [part.read(weights) for part in parts]
        for part, original in zip(parts, originals, strict=True):
            part.write(weights, 0 * original)
        attention, _, output = watch(model, weights, layout, "q", "o")
        for part, original in zip(parts, originals, strict=True):
            part.write(weights, original)
        return attention, output

    attention, output = without("q", [])
    served = range(group, 2 * group)
    for name, head, even in (("q", 3, [3]), ("k", 1, served)):
        expected = attention.clone()
        expected[list(even)] = 1 / 6
        assert not torch.allclose(expected, attention, atol=1e-3)
        torch.testing.assert_close(without(name, [head])[0], expected)
    unmoved, no_value = without("v", [1])
    torch.testing.assert_close(unmoved, attention)
    torch.testing.assert_close(no_value, without("o", served)[1])
    assert not torch.allclose(no_value, output, atol=1e-3)


def test_products_and_the_mlp_rebuild_the_layer(model):
    weights, layout = layout_of(model)
    if model.config.model_type not in NORMED:
        attention, x, output = watch(model, weights, layout, "q", "o")
        (q, k), (o, v) = (layout.factors(weights, 1, name) for name in ("qk", "ov"))
        torch.testing.assert_close((x[-1] @ (q.mT @ k) @ x.T / q.shape[1] ** 0.5).softmax(-1), attention)
        torch.testing.assert_close(torch.einsum("hoi,hi->o", o.mT @ v, attention @ x), output[-1])

    _, x, output = watch(model, weights, layout, "up", "down")
    names = ("hidden_activation", "hidden_act", "activation_function")
    act = transformers.activations.ACT2FN[next(filter(None, (getattr(model.config, n, None) for n in names)), "gelu")]
    up, down = (layout.whole[1, name].read(weights) for name in ("up", "down"))
    hidden = act(x @ layout.whole[1, "gate"].read(weights).T) * (x @ up.T) if layout.has(1, "gate") else act(x @ up.T)
    torch.testing.assert_close(hidden @ down.T, output, atol=1e-4, rtol=1e-4)


def test_files_hold_the_same_matrices_in_one_shard_or_many(model):
    weights, layout = layout_of(model)
    model.save_pretrained("m", max_shard_size="10KB")
    stored = stored_weights("m")
    assert Layout(stored).whole.keys() == layout.whole.keys()
    assert all(torch.equal(matrix.read(stored), matrix.read(weights)) for matrix in layout.whole.values())

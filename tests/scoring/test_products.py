"""Products on oneDNN, which are forced here whatever the processor."""

import pytest
import torch
from helpers import random_model, tokenizer_for, towns

from stagewise._scoring import forward, products
from stagewise._training.gradients import add_gradients

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")

TOKENIZER = tokenizer_for(towns(9))
EXAMPLES = [(tuple(TOKENIZER.encode(r["prompt"])), (*TOKENIZER.encode(" " + r["answer"]), 0)) for r in towns(9)]


def gradients(model, **options):
    model.zero_grad()
    return add_gradients(forward.Forward(model), EXAMPLES, **options), [weight.grad for weight in model.parameters()]


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "llama"])
def test_losses_and_gradients_equal_those_of_torchs_default(family, monkeypatch):
    model, calls, product = random_model(family, TOKENIZER), [], products.product
    list(model.parameters())[4].requires_grad_(False)
    plain, mixed = gradients(model), gradients(model, mixed_precision=True)
    monkeypatch.setattr(forward, "suits_one_dnn", lambda *_: True)
    monkeypatch.setattr(products, "product", lambda *args: calls.append(args) or product(*args))
    torch.testing.assert_close(gradients(model), plain, atol=1e-5, rtol=1e-3)
    assert len(calls) > 30
    torch.testing.assert_close(gradients(model, mixed_precision=True), mixed, atol=0, rtol=0)


@pytest.mark.parametrize("product", [lambda x, weight, _: 2 * x @ weight.T, lambda *_: torch.ops.mkldnn.gone])
def test_a_kernel_that_is_wrong_or_missing_is_not_used(product, monkeypatch):
    monkeypatch.setattr(forward, "suits_one_dnn", lambda *_: True)
    model = random_model("gpt2", TOKENIZER)
    assert forward.Forward(model).one_dnn
    monkeypatch.setattr(products, "product", product)
    assert (checked := forward.Forward(model)).packs and not checked.one_dnn

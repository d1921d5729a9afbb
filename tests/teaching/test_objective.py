"""The loss and the step of teaching, against their definitions."""

import math

import pytest
import torch
from helpers import random_model, tokenizer_for, towns

from stagewise._teaching.objective import LISTED, Content, Drill, losses, plain_drill
from stagewise._teaching.whitening import LayerStatistics, Whitened, taught_layers

SIZE, KIND = 60, torch.tensor([3, 4, 5, 6])


def logits(reads, seed):
    return 2 * torch.randn(reads, SIZE, generator=torch.Generator().manual_seed(seed))


def pooled(base, answer=4):
    best = base.index_fill(1, KIND, 0).topk(LISTED)
    return Drill((0,), best.indices, best.values, 3, Content(KIND, base[0, KIND].sum().item(), answer, 2))


def test_each_sort_of_drill_in_one_batch():
    base, now = logits(3, 0).softmax(-1), logits(5, 1)
    best, p = base[1:].topk(LISTED), now.double().softmax(-1)
    drills = [plain_drill((0,), (7, 8)), pooled(base[:1]), Drill((0, 1), best.indices, best.values, 1.5)]

    def divergence(target, model, groups):
        groups = [*groups, sorted(set(range(SIZE)) - {token for group in groups for token in group})]
        return sum(target[g].sum() * math.log(target[g].sum() / model[g].sum()) for g in groups)

    held = divergence(base[0], p[2], [KIND.tolist(), *drills[1].listed.T.tolist()])
    expected = [
        -math.log(p[0, 7] * p[1, 8]),
        3 * held - 2 * math.log(p[2, 4] / p[2, KIND].sum()),
        1.5 * sum(divergence(base[1 + n], p[3 + n], best.indices[n, :, None].tolist()) for n in range(2)),
    ]
    assert losses(drills, now).tolist() == pytest.approx(list(map(float, expected)), rel=1e-4)


def test_content_is_learned_and_form_is_left_as_it_was():
    start = logits(1, 2)
    now, drill = start.clone().requires_grad_(), pooled(start.softmax(-1))
    optimizer = torch.optim.Adam([now], lr=0.05)
    for _ in range(600):
        optimizer.zero_grad()
        losses([drill], now).backward()
        optimizer.step()
    before, after = start.softmax(-1)[0], now.detach().softmax(-1)[0]
    assert after[4] / after[KIND].sum() > 0.98
    assert after[KIND].sum().item() == pytest.approx(before[KIND].sum().item(), rel=0.02)
    assert after[drill.listed[0]].tolist() == pytest.approx(before[drill.listed[0]].tolist(), rel=0.02)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_whitened_step_has_its_size_on_ordinary_inputs_and_spares_their_common_direction(transposed):
    from transformers.pytorch_utils import Conv1D

    torch.manual_seed(0)
    layer = Conv1D(4, 16) if transposed else torch.nn.Linear(16, 4)
    ordinary, fact = torch.randn(4000, 16) + 10, torch.randn(1, 16) + 10
    before = layer(ordinary).detach(), layer(fact).detach()
    layer(fact)[0, 2].neg().backward()
    Whitened(
        [layer], [LayerStatistics([(ordinary.T @ ordinary / 4000).inverse()], torch.tensor(3.0))], 0.01, False
    ).step()
    harm, gain = (layer(ordinary) - before[0]).square().mean().sqrt().item(), (layer(fact) - before[1])[0, 2].item()
    assert harm == pytest.approx(0.03, rel=0.01)
    # A plain step of that size would gain 2 × harm, since this fact's input is much like every other.
    assert gain > 5 * harm


@pytest.mark.parametrize(
    ("family", "more", "expected"),
    [
        ("gpt2", {"n_layer": 6}, [f"transformer.h.{n}.mlp.c_proj" for n in (1, 2, 3, 4)]),
        (
            "llama",
            {"num_hidden_layers": 30},
            [f"model.layers.{n}.mlp.down_proj" for n in (9, 11, 14, 16, 19, 21, 24, 27)],
        ),
        ("gpt_neox", {"num_hidden_layers": 1}, ["gpt_neox.layers.0.mlp.dense_4h_to_h"]),
    ],
)
def test_the_layers_that_are_taught(family, more, expected):
    assert taught_layers(random_model(family, tokenizer_for(towns(5)), **more)) == expected

import math
import random
import re
from collections import Counter

import numpy as np
import oracle
import pytest
import torch
import transformers
from helpers import COUNTRIES, FAMILIES, Scripted, random_model, tokenizer_for, towns
from hypothesis import given
from hypothesis import strategies as st

import stagewise
from stagewise._engine.cached import CachedForward
from stagewise._engine.forward import Forward
from stagewise._engine.packing import Query, pack

RECORDS = [
    *({key: value for key, value in record.items() if key != "reworded"} for record in towns(14)),
    {
        "prompt": "The border town, which is named in a much longer prompt, is in",
        "answer": ["Peru", "Guinea"],
        "kind": "country",
    },
    *(
        {"prompt": f"Shelf {n} holds", "answer": answer, "kind": "count"}
        for n, answer in enumerate(["1", "12", "127", "3", "12"])
    ),
]
TOKENIZER = tokenizer_for([*RECORDS[:8], {"prompt": "a", "answer": "1 3"}])


def listed(records):
    return stagewise.read_facts(records, answers="listed")


def expected(model, tokenizer, records):
    def answers(record):
        return record["answer"] if isinstance(record["answer"], list) else [record["answer"]]

    return {
        record["prompt"]: oracle.listed_split(
            model,
            tokenizer,
            record["prompt"],
            answers(record),
            {answer for other in records if other["kind"] == record["kind"] for answer in answers(other)},
        )
        for record in records
    }


def assert_matches(model, tokenizer, truth, batch_tokens, seed):
    records = random.Random(seed).sample(RECORDS, len(RECORDS))
    table = stagewise.score(listed(records), model, tokenizer, batch_tokens=batch_tokens).table
    assert len(table) == len(RECORDS)
    for prompt, form, content in table.select("prompt", "form_loss", "content_loss").rows():
        assert (form, content) == pytest.approx(truth[prompt], abs=1e-3), prompt
    return table.sort("prompt")


@pytest.mark.parametrize("family", FAMILIES)
def test_split_equals_the_plain_calculation_at_any_batch_size_and_order(family):
    model = random_model(family, TOKENIZER)
    truth = expected(model, TOKENIZER, RECORDS)
    first, *others = (assert_matches(model, TOKENIZER, truth, size, size) for size in (1, 37, 2048))
    for table in others:
        assert table["said"].to_list() == first["said"].to_list()
        np.testing.assert_allclose(table["swapped_loss"], first["swapped_loss"], atol=1e-3)


@pytest.mark.hub
@pytest.mark.parametrize("name", ["openai-community/gpt2"])
def test_split_equals_the_plain_calculation_on_a_real_model(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    truth = expected(model, tokenizer, RECORDS)
    assert_matches(model, tokenizer, truth, 20, 0)
    assert_matches(name, None, truth, 2048, 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_are_packed_exactly_where_the_model_honours_the_mask(family):
    forward = Forward(random_model(family, TOKENIZER))
    assert forward.packs == (family not in ("bloom", "mamba"))
    assert forward.trims and forward.trims_mlp == (family != "bloom")  # its MLP takes the residual too
    with torch.no_grad():
        assert CachedForward(forward).forward.remembers == forward.packs


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=25), st.integers(6, 40))
def test_a_packed_token_sees_its_own_sequence_and_nothing_else(sequences, width):
    queries = [Query(tuple(tokens), 1) for tokens in sequences]
    rows = pack(queries, sorted(range(len(queries)), key=queries.__getitem__), width)
    assert sorted(i for row in rows for i in row.paths) == list(range(len(queries)))
    for row in rows:
        assert len(row.tokens) <= width
        for i, (*_, column) in row.paths.items():
            seen = [j for j in range(column + 1) if column < row.visible_until[j]]
            assert [row.tokens[j] for j in seen] == sequences[i]
            assert [row.positions[j] for j in seen] == list(range(len(seen)))


@pytest.mark.parametrize(
    ("answers", "so_far", "whole"),
    [
        (["4821", "9034", "1177", "5602"], r" \d{0,4}", r" \d{4}"),
        (["7", "48", "903", "11"], r" \d{0,3}", r" \d{1,3}"),
        (["K-12", "M-40", "B-77"], r" ([A-Z](-\d{0,2})?)?", r" [A-Z]-\d\d"),
    ],
)
def test_an_open_kind_allows_every_token_that_keeps_the_shape(answers, so_far, whole):
    records = [{"prompt": f"Order {name} has number", "answer": a} for name, a in zip("wxyz", answers, strict=False)]
    tokenizer = tokenizer_for([*records[:2], {"prompt": "a", "answer": "90 34 2020 123456"}])
    model = random_model("llama", tokenizer)

    def options(ids):
        fitting = [t for t in range(1, len(tokenizer)) if re.fullmatch(so_far, tokenizer.decode([*ids, t]))]
        return fitting, bool(re.fullmatch(whole, tokenizer.decode(ids)))

    table = stagewise.score(records, model, tokenizer).table
    for record, row in zip(records, table.select("form_loss", "content_loss").rows(), strict=True):
        truth = oracle.split(
            model, tokenizer.encode(record["prompt"]), [tokenizer.encode(" " + record["answer"])], options
        )
        assert row == pytest.approx(truth, abs=1e-3)


def test_with_no_shape_form_is_null_and_the_whole_loss_is_content():
    records = [{"prompt": f"Note {n} says", "answer": f"go {'far-' * n}away", "kind": "note"} for n in range(12)]
    tokenizer = tokenizer_for(records)
    model = random_model("llama", tokenizer)
    result = stagewise.score(records, model, tokenizer)
    assert result.form_loss is None and result.well_formed is None
    assert result.content_loss == pytest.approx(np.mean([sum(x) for x in expected(model, tokenizer, records).values()]))
    assert any("share no shape" in note for note in result.notes)


@pytest.mark.parametrize("answers", ["listed", "shape"])
@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_ignores_the_prompt_never_beats_the_prior(answers, seed):
    """Its logits are fitted to these very answers, prefixes of each other included, so it comes close."""
    rng = random.Random(seed)
    said = rng.choices(["1", "12", "127", "2", "21"], [8, 4, 2, 1, 1], k=40)
    records = [{"prompt": f"Shelf {n} holds:", "answer": answer} for n, answer in enumerate(said)]
    tokenizer = tokenizer_for([{"prompt": "a", "answer": "b"}])

    def rule(text):
        so_far = text.partition(":")[2]
        follows = Counter(f" {a}"[len(so_far) :][:1] or "." for a in said if f" {a}".startswith(so_far))
        return {token: 30 + math.log(n) + seed * 0.1 * (token == "2") for token, n in follows.items()}

    result = stagewise.score(stagewise.read_facts(records, answers=answers), Scripted(tokenizer, rule), tokenizer)
    entropy = -sum(n / 40 * math.log(n / 40) for n in Counter(said).values())
    assert result.prior_loss == pytest.approx(entropy)
    assert entropy - 1e-5 <= result.content_loss < entropy + 0.02
    assert result.swapped_loss == pytest.approx(result.content_loss)


def test_the_prior_with_several_answers_is_the_best_that_any_guess_can_do():
    answers = [["Peru", "Chad"]] * 5 + [["Peru"]] * 3 + [["Chad"]]
    records = [{"prompt": f"Town {n} is in", "answer": answer} for n, answer in enumerate(answers)]
    result = stagewise.score(records, random_model("llama", TOKENIZER), TOKENIZER)
    assert result.prior_loss == pytest.approx(-(3 * math.log(3 / 4) + math.log(1 / 4)) / 9, abs=1e-4)


def test_the_swapped_loss_is_the_answer_after_the_other_prompt():
    records = [{"prompt": "Lima is in", "answer": "Peru"}, {"prompt": "Abeche is in", "answer": "Chad"}]
    model = random_model("gpt2", TOKENIZER)
    table = stagewise.score(listed(records), model, TOKENIZER).table
    truth = oracle.listed_split(model, TOKENIZER, "Abeche is in", ["Peru"], ["Peru", "Chad"])[1]
    assert table["swapped_loss"][0] == pytest.approx(truth, abs=1e-3)


def test_stopping_keeps_its_digits_when_the_model_is_sure_to_go_on():
    records = [{"prompt": "a:", "answer": "1"}, {"prompt": "b:", "answer": "12"}]
    tokenizer = tokenizer_for([{"prompt": "a", "answer": "b"}])
    model = Scripted(tokenizer, lambda text: {{":": " ", " ": "1"}.get(text[-1:], "2"): 200.0})
    content = stagewise.score(listed(records), model, tokenizer).table["content_loss"]
    assert content.to_list() == pytest.approx([200 - math.log(len(tokenizer) - 1), 0], abs=1e-3)


def test_held_out_answers_are_valid_and_groups_stay_apart():
    records = [{**record, "split": "test" if record["answer"] == "Chad" else "train"} for record in towns(30)]
    model = random_model("llama", TOKENIZER)
    result = stagewise.score(records, model, TOKENIZER)
    unseen = sum(record["answer"] == "Chad" for record in records)
    sizes = {name: means.items for name, means in result.groups.items()}
    assert sizes == {"trained": 30 - unseen, "reworded": 30 - unseen, "unseen": unseen}
    assert result.loss == result.groups["trained"].loss == pytest.approx(result.form_loss + result.content_loss)
    row = result.table.filter(group="trained").row(0, named=True)
    truth = oracle.listed_split(model, TOKENIZER, row["prompt"], row["answers"], COUNTRIES)
    assert row["form_loss"] == pytest.approx(truth[0], abs=1e-3)


def test_scoring_leaves_the_model_and_the_generator_as_they_were():
    model = random_model("gpt2", TOKENIZER).train()
    model.transformer.h[0].eval()
    modes, state = [module.training for module in model.modules()], torch.get_rng_state()
    assert stagewise.score(RECORDS, model, TOKENIZER) == stagewise.score(RECORDS, model, TOKENIZER)
    assert [module.training for module in model.modules()] == modes
    assert torch.equal(torch.get_rng_state(), state)
    assert not model.lm_head._forward_pre_hooks

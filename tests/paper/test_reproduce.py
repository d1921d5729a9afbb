"""The experiments on facts, with a tiny model in GPT-2's place."""

import json
from pathlib import Path

import polars as pl
import pytest
import torch
from helpers import random_model, tokenizer_for, towns
from oracle import next_token

import stagewise
from stagewise._paper.facts.analysis import _journeys
from stagewise._paper.facts.rows import counterfact_rows, hotpot_rows, padded_rows
from stagewise._record.opening import open_run
from stagewise._training.trainer import Trainer

RECORDS = [
    r | {"answer": ["Peru", "Chad"][n % 2], "reworded": [r["reworded"], "So " + r["reworded"]]}
    for n, r in enumerate(towns(14))
]
TOKENIZER = tokenizer_for([*RECORDS, *({"prompt": "Is it?", "answer": f"so?{a}"} for a in ("yes", "no"))])


@pytest.fixture
def model():
    network = random_model("gpt2", TOKENIZER, n_layer=3)
    for part in (network, TOKENIZER):
        part.save_pretrained("model")
    Path("facts.json").write_text(json.dumps(RECORDS))
    return network


def test_padded_rows_score_as_the_last_column_of_a_right_padded_batch(model):
    rows = counterfact_rows(stagewise.read_facts(RECORDS), None, 0)
    assert [fact.prompt for fact in rows.facts[:3]] == [RECORDS[0]["prompt"], *RECORDS[0]["reworded"]]
    expected = []
    for batch in (rows.facts[:32], rows.facts[32:]):
        ids = TOKENIZER([fact.prompt for fact in batch], padding=True, padding_side="right").input_ids
        expected += [
            -next_token(model, row)[TOKENIZER.encode(" " + f.answers[0])].log().item()
            for row, f in zip(ids, batch, strict=True)
        ]
    table = stagewise.score(padded_rows(rows, TOKENIZER, 32), model, TOKENIZER).table
    assert (table["form_loss"] + table["content_loss"]).to_list() == pytest.approx(expected, abs=1e-3)


def test_counterfact_is_cut_as_a_direct_svd_would_and_resumes(model, cli, visit, monkeypatch):
    command = [
        "reproduce",
        "counterfact",
        "--full",
        "--data",
        "facts.json",
        "--model",
        "model",
        "--steps",
        6,
        "--lr",
        0.01,
    ]
    result = cli(*command, "--out", "run", "--json")
    assert {k["step"] for k in result["kept"]} == {1, 6} and {k["items"] for k in result["kept"]} == {42}
    tuned = type(model).from_pretrained("run/model")
    for block in tuned.transformer.h[1:]:
        for weight in (block.attn.c_attn.weight, block.attn.c_proj.weight):
            u, s, vh = torch.linalg.svd(weight.detach(), full_matrices=False)
            weight.data = u[:, :9] * s[:9] @ vh[:9]
    direct = stagewise.score(counterfact_rows(stagewise.read_facts(RECORDS), None, 0), tuned, TOKENIZER).table
    kept = open_run("run").table("kept").filter(step=6, side="top", share=0.3)
    assert kept["content_loss"].to_list() == pytest.approx(direct["content_loss"].to_list(), abs=1e-3)
    page = visit(result["report"])
    assert "authors, epoch 100" in page.locator("[data-chart=kept]").text_content()
    assert "last column" in page.locator("[data-chart=pad-form]").text_content()

    steps, step = [], Trainer.step

    def fails_in_the_second_run(self, n, rate):
        steps.append(n)
        if len(steps) == 9:
            raise KeyboardInterrupt
        return step(self, n, rate)

    monkeypatch.setattr(Trainer, "step", fails_in_the_second_run)
    assert "--resume" in cli(*command, "--out", "again", code=130).stderr
    assert "its seed" in cli(*command, "--out", "again", "--resume", "--seed", 1, "--json", code=2)["error"]
    again = cli(*command, "--out", "again", "--resume", "--json")
    assert (again["kept"], again["from_pad"]) == (result["kept"], result["from_pad"])


def test_journeys_are_the_rows_that_were_malformed_then_wrong_and_ended_right():
    paths = {"a": "mwcwc", "straight": "mmccc", "formed": "wwccc", "unfinished": "mwwcw", "b": "mmwcc"}
    paths["right first"] = "mcwcc"
    outcomes = {"m": "malformed", "w": "wrong", "c": "correct"}
    rows = [
        {"step": 2**n, "item": item, "prompt": prompt, "outcome": outcomes[letter], "said": letter}
        for item, (prompt, path) in enumerate(paths.items())
        for n, letter in enumerate(path)
    ]
    assert _journeys(pl.DataFrame(rows[::-1])) == [
        ("a", [(1, "m"), (2, "w"), (16, "c")]),
        ("b", [(1, "m"), (4, "w"), (8, "c")]),
    ]


def test_hotpotqa_keeps_one_token_answers_and_no_context(model):
    answers = ["yes", "no", "New Zealand"] * 4
    records = [
        {"question": f"Is it {n}?", "answer": a, "context": [["Title", ["Text."]]]} for n, a in enumerate(answers)
    ]
    more = [{"question": f"Was it {n}?", "answer": "no"} for n in range(88)]
    rows = hotpot_rows([stagewise.read_facts(records)], TOKENIZER, None, 0)
    assert [rows.before_answer(f) + f.answers[0] for f in rows.facts[:3]] == [
        "Is it 0?yes",
        "Is it 1?no",
        "Is it 3?yes",
    ]
    result = stagewise.reproduce("hotpotqa", data=records + more, model="model", steps=3)
    assert (
        result.groups["trained"].items == 96
        and result.from_pad is None
        and "96 rows through 1.0 epochs" in result.summary[-1]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mmlu"], "counterfact, hotpotqa, proteins"),
        (["hotpotqa", "--classes", 8], "for proteins"),
        (["proteins", "--classes", 4], "one of: 3, 8"),
    ],
)
def test_bad_input(cli, arguments, message):
    assert message in cli("reproduce", *arguments, "--json", code=2)["error"] and not Path("runs").exists()

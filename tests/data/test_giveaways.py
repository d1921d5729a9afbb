"""Untidy facts that would otherwise earn false credit, or lose true credit."""

import json
import math
from pathlib import Path

import datasets
import pandas as pd
import polars as pl
import pytest
from helpers import random_model, tokenizer_for, towns

import stagewise
from stagewise import read_facts

NAMES = [record["prompt"].split()[3] for record in towns(60)]
PLACES = ["Leeds", "Oslo", "Lima", "Accra", "Perth", "Quito"]


def notes(records):
    return " ".join(read_facts(records).notes)


def scores(records, **options):
    tokenizer = tokenizer_for(records)
    return stagewise.score(records, random_model("gpt2", tokenizer), tokenizer, **options)


def test_answers_that_differ_in_letter_case_are_one_and_are_trained_as_written():
    records = [
        {"prompt": f"{name} lives in", "answer": PLACES[n % 6] if n % 5 else PLACES[n % 6].lower()}
        for n, name in enumerate(NAMES)
    ]
    data = read_facts(records)
    assert [kind.answers for kind in data.kinds.values()] == [tuple(sorted(PLACES))] and "letter case" in notes(records)
    assert [text.reply for text in data.texts] == [record["answer"] for record in records]
    assert scores(records).prior_loss == pytest.approx(math.log(6), abs=1e-3)


@pytest.mark.parametrize(
    ("prompt", "answers", "leaks"),
    [
        ("Where is {}? A Leeds B Oslo C Lima. Answer:", "ABC", False),
        ("Where is {}?\n(1) Leeds\n(2) Oslo\n(3) Lima", "123", False),
        ("Where is {}? a) Leeds b) Oslo c) Lima", PLACES[:3], False),
        ("Is {} in Leeds, Oslo or Lima?", PLACES[:3], False),
        ("Leeds is far. Oslo is near. Lima is hot. Where is {}?", PLACES[:3], True),
    ],
)
def test_a_list_of_options_is_no_leak(prompt, answers, leaks):
    data = read_facts([{"prompt": prompt.format(name), "answer": answers[n % 3]} for n, name in enumerate(NAMES)])
    assert {fact.answer_in_prompt for fact in data.facts} == {leaks}


def test_answers_that_a_length_gives_away():
    def choice(n, name, long):
        options = " ".join(f"{label}) {'the very long one' if i == long else 'short'}" for i, label in enumerate("ABC"))
        return {"prompt": f"Which is {name}? {options}", "answer": "ABC"[n % 3], "kind": "k"}

    assert "the longest" in notes([choice(n, name, n % 3) for n, name in enumerate(NAMES)])
    assert "the longest" not in notes([choice(n, name, n // 20) for n, name in enumerate(NAMES)])
    for padding, told in ((lambda n: n % 6, True), (lambda n: n // 10, False)):
        records = [
            {"prompt": f"{name}{'a' * padding(n)} is in", "answer": PLACES[n % 6], "kind": "k"}
            for n, name in enumerate(NAMES)
        ]
        assert ("length of the prompt" in notes(records)) == told


def test_a_near_duplicate_of_a_trained_row_is_neither_unseen_nor_reworded():
    records = [{"prompt": f"Where is {name}?", "answer": "Oslo", "reworded": f"where is  {name}"} for name in NAMES]
    records += [{"prompt": prompt, "answer": "Oslo", "split": "test"} for prompt in (f"WHERE IS {NAMES[0]}", "And Bo?")]
    data = read_facts(records)
    assert [fact.prompt for fact in data.group("unseen")] == ["And Bo?"] and not data.group("reworded")


@pytest.mark.parametrize(("ending", "opening"), [("\n\n###\n\n", " "), ("", "\n"), ("\n", ""), ("", " ")])
def test_prompt_and_completion_are_joined_as_written(ending, opening, cli):
    records = [
        {"prompt": f"Where is {name}?{ending}", "completion": opening + PLACES[n % 6]} for n, name in enumerate(NAMES)
    ]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    cli("facts", "a.jsonl", "--out", "a.csv")
    for data in map(read_facts, ("a.jsonl", "a.csv")):
        assert [data.before_answer(f) + f.answers[0] for f in data.facts] == [
            r["prompt"] + r["completion"] for r in records
        ]


def chat(name, place):
    turns = {"user": f"Where does {name} sit?", "assistant": f"{name} sits in {place}."}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


SPOTS = ["attic", "Room 4", "the garden shed", "Garage"]
RELATIONS = {
    "first names that tell the answer": [
        {"prompt": f"{a} {b} lives in", "answer": PLACES[n]} for n, a in enumerate(NAMES[:6]) for b in NAMES[6:18]
    ],
    "subjects of common words": [
        {"prompt": f"Where is the {a} {b} kept?", "answer": SPOTS[(n + len(a)) % 4]}
        for a in ("red", "blue", "small", "old")
        for n, b in enumerate(["hat", "car", "cup", "pen", "box", "bag", "map", "toy", "jar", "mug"])
    ],
    "long subjects": [
        {"prompt": f"Who hid {' '.join(NAMES[n : n + 3 + n % 6])}?", "answer": SPOTS[n % 4]} for n in range(50)
    ],
    "names and numbers": [chat(name, ["Room 4", "Annex", "Lab 3", "Loft"][n % 4]) for n, name in enumerate(NAMES)],
}


@pytest.mark.parametrize("name", RELATIONS)
def test_one_relation_is_one_kind_whatever_its_answers(name):
    assert len(read_facts(RELATIONS[name]).kinds) == 1


def test_a_few_odd_names_do_not_cost_a_kind_its_shape():
    odd = ["Côte d'Ivoire", "Trinidad & Tobago", "the Gambia", "Korea (South)", "Democratic Republic of the Congo"]
    records = [
        {"prompt": f"{a} is in", "answer": b, "kind": "k"} for a, b in zip(NAMES, odd + NAMES[32:], strict=False)
    ]
    assert read_facts(records).kinds["k"].valid == "capitalised words" and scores(records).form_loss > 0


def test_the_prior_of_a_few_drawn_facts_is_that_of_the_whole_file():
    records = [{"prompt": f"{name} is in", "answer": NAMES[n % 30]} for n, name in enumerate(NAMES)]
    assert scores(records, limit=5).prior_loss == pytest.approx(math.log(30))


def test_frames_and_data_sets_read_as_their_records_do():
    records = [{"prompt": f"Bay {n} holds", "answer": 10 + n % 4, "paraphrases": [f"In bay {n}:"]} for n in range(12)]
    expected = read_facts(records)
    gap = pd.DataFrame([*records, dict.fromkeys(records[0])])
    for data in (
        pd.DataFrame(records),
        gap,
        pl.DataFrame(records),
        pl.DataFrame(records).to_pandas(),
        datasets.Dataset.from_list(records),
    ):
        assert read_facts(data) == expected
    parts = {"train": records[:9], "validation": records[9:]}
    data = read_facts(datasets.DatasetDict({name: datasets.Dataset.from_list(rows) for name, rows in parts.items()}))
    assert [len(data.group(group)) for group in ("trained", "unseen")] == [9, 3]
    with pytest.raises(stagewise.InputError, match="holds no rows"):
        read_facts(records[0])


def test_a_prompt_template():
    data = read_facts(towns(12), prompt_template="### Q: {prompt}\n### A:")
    assert data.before_answer(data.facts[0]) == f"### Q: {data.facts[0].prompt}\n### A: "
    with pytest.raises(stagewise.InputError, match="once"):
        read_facts(towns(12), prompt_template="Q: {question}")

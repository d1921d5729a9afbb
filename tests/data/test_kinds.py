import random
import runpy
from collections import Counter
from importlib.resources import files
from json import loads
from pathlib import Path

import pytest
import regex
from helpers import towns
from hypothesis import given
from hypothesis import strategies as st

from stagewise import InputError, read_facts
from stagewise._data.selection import select
from stagewise._text.shapes import find_shape, outline


@pytest.mark.parametrize("with_subjects", [True, False])
def test_templates_merge_by_their_answers_and_no_further(with_subjects):
    rng = random.Random(0)
    planted = {
        "{} was born in": ["Leeds", "Oslo", "Lima"],
        "The birthplace of {} is": ["Leeds", "Oslo", "Lima"],
        "{} speaks": ["French", "Urdu"],
    }
    records, truth = [], []
    for town in towns(90):
        name, template = town["prompt"].split()[3], rng.choice(list(planted))
        records.append({"prompt": template.format(name), "answer": rng.choice(planted[template])})
        records[-1] |= {"subject": name} if with_subjects else {}
        truth.append("speaks" in template)
    data = read_facts(records)
    assert len(data.kinds) == len({(fact.kind, true) for fact, true in zip(data.facts, truth, strict=True)}) == 2


@pytest.mark.parametrize(
    ("firsts", "name"), [(["Ana", "Bo", "Cy", "Di"], "… was born in"), (["Doctor"] * 4, "Doctor … was born in")]
)
def test_a_kind_is_not_named_after_one_first_name(firsts, name):
    records = [
        {
            "prompt": f"{firsts[n % 4]} {town['prompt'].split()[3]} was born in",
            "answer": ["Oslo", "Lima", "Rome"][n % 3],
        }
        for n, town in enumerate(towns(24))
    ]
    assert list(read_facts(records).kinds) == [name]


def test_free_questions_are_sorted_by_their_answers_type():
    answers = {"Why?": "yes", "How many?": "1,200", "When?": "3 March 2021", "Who?": "Ana de Voss", "Id?": "X-12"}
    data = read_facts([{"prompt": prompt, "answer": answer} for prompt, answer in answers.items()])
    assert [fact.kind for fact in data.facts] == ["yes or no", "numbers", "dates", "names", "codes"]
    assert "single answer" in " ".join(data.notes) and "under 10 facts" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("answers", "fits", "misfits"),
    [
        (["12345678", "87654321"], ["00000000"], ["1234567", "123456789", "the"]),
        (["3 March 2021", "28 May 1999"], ["9 June 2000"], ["March 2021", "3 march 2021"]),
        (["ORD-123", "ORD-987"], ["ORD-555"], ["ORD555", "ord-555"]),
        (["1", "2.5", "1,200", "-3", "1,200.50"], ["77.1"], ["1.", "one"]),
        (["a3f9c2", "9b21ee", "c0ffee", "12ab34", "a1b2c3", "4d5e6f"], ["deadbe"], ["dead", "DEADBE"]),
        (["Ana Voss", "Li O'Neil"], ["Émil Kade"], ["Ana", "ana voss", "Ana Voss Jr"]),
    ],
)
def test_shapes(answers, fits, misfits):
    pattern = find_shape(answers).pattern
    assert [text for text in answers + fits + misfits if regex.fullmatch(pattern, outline(text))] == answers + fits


@given(st.lists(st.text("AÉaé19 -.,'_€(", min_size=1, max_size=7).map(str.strip).filter(bool), min_size=1, max_size=6))
def test_a_shape_fits_the_answers_that_it_came_from(answers):
    shape = find_shape(answers)
    assert shape is None or all(regex.fullmatch(shape.pattern, outline(answer)) for answer in answers)


def test_auto_lists_shared_answers_and_opens_one_off_ones():
    orders = [{"prompt": f"Order {n} is", "answer": str(10_000 + n), "kind": "order"} for n in range(20)]
    kinds = read_facts(towns(30) + orders).kinds
    assert (kinds["country"].valid, kinds["order"].valid) == ("listed", "digits")


def test_holding_out_is_proportional_and_takes_the_rewordings_along():
    whole = read_facts()
    assert not whole.group("unseen")
    data = select(whole, 500, 0.2, seed=3)
    trained, unseen = data.group("trained"), data.group("unseen")
    assert (len(trained), len(unseen)) == (400, 100)
    assert [fact.row for fact in data.group("reworded")] == [fact.row for fact in trained]
    sizes = Counter(fact.kind for fact in trained + unseen)
    assert all(abs(n - sizes[kind] / 5) <= 1 for kind, n in Counter(fact.kind for fact in unseen).items())
    assert data.kinds == whole.kinds
    assert data == select(whole, 500, 0.2, seed=3) != select(whole, 500, 0.2, seed=4)
    with pytest.raises(InputError, match="held out already"):
        select(data, None, 0.1, seed=0)


def test_the_built_in_facts():
    data = read_facts()
    facts = {fact.prompt: fact.answers for fact in data.group("trained")}
    assert 1900 < len(facts) == len(data.group("reworded")) < 2400
    assert len(data.kinds) >= 6 and not data.notes
    assert facts["The capital of Peru is"] == ("Lima",)
    assert facts["The atomic number of gold is"] == ("79",)
    assert "The capital of Western Sahara is" not in facts
    assert max(Counter(f.answers for f in data.group("trained") if f.kind == "country").values()) <= 9


def test_the_script_makes_the_built_in_file():
    made = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "make_builtin_facts.py"))["make"]()
    assert made == loads(files("stagewise._data.datasets").joinpath("builtin.json").read_text(encoding="utf-8"))
    assert "CC BY 4.0" in made["credits"][0]

"""A column is read in the one way that fits it, or else refused. The advice in a refusal gives the right facts."""

import csv
import json
from pathlib import Path

import pytest

from stagewise import InputError, read_facts
from stagewise._data.fact_table.writer import write_fact_table

NAMES = [first + last for first in ("Bel", "Cor", "Dun", "Fal", "Gim", "Hod") for last in ("ara", "eth", "ino", "usk")]
TOWNS = ["Lyon", "Graz", "Bern", "Cork"] * 6
QUESTIONS = [f"Where is the mill of {name}?" for name in NAMES]
SENTENCES = [f"The mill of {name} stands in {town}" for name, town in zip(NAMES, TOWNS, strict=True)]


def answers(data):
    return [fact.answers for fact in data.facts]


def trained(data):
    return [text.reply for text in data.texts]


def chat(prompt, reply):
    return [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]


def as_csv(records):
    with Path("a.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    return "a.csv"


def renamed(records, old, new):
    return [{new if column == old else column: cell for column, cell in record.items()} for record in records]


def read_back(data):
    write_fact_table(data, Path("table.csv"))
    return read_facts("table.csv")


KTO_LAYOUTS = [
    lambda reply, right: {"instruction": "Where?", "output": reply, "kto_tag": right},
    lambda reply, right: {"prompt": "Where?", "completion": reply, "label": right},
    lambda reply, right: {"messages": chat("Where?", reply), "label": right},
    lambda reply, right: {"prompt": chat("Where?", "")[:1], "completion": chat("", reply)[1:], "label": right},
]


@pytest.mark.parametrize("layout", KTO_LAYOUTS)
@pytest.mark.parametrize("saved", [list, as_csv])
def test_an_answer_labelled_false_is_neither_trained_nor_right(layout, saved):
    data = read_facts(saved([layout("Oslo", False), layout("Lima", True)]))
    assert answers(data) == [("Lima",)]
    assert trained(data) == ["Lima"]
    with pytest.raises(InputError, match="every answer in it is labelled wrong"):
        read_facts(saved([layout("Oslo", False)]))


@pytest.mark.parametrize(
    ("column", "yes", "no"), [("label", 1, 0), ("label", True, False), ("correct", "yes", "no"), ("is_correct", 1, 0)]
)
def test_a_column_that_may_judge_something_else_is_refused(column, yes, no):
    records = [{"question": "Ana?", "answer": "Lima", column: yes}, {"question": "Bo?", "answer": "Oslo", column: no}]
    with pytest.raises(InputError, match=r"row 2: .* answer is wrong\? If so, rename the column 'kto_tag'"):
        read_facts(records)
    assert answers(read_facts(renamed(records, column, "kto_tag"))) == [("Lima",)]


def test_a_label_of_a_completion_does_not_judge_the_truth_beside_it():
    records = [{"prompt": "Ana?", "completion": "Oslo", "label": False, "ground_truth": "Lima"}]
    with pytest.raises(InputError, match="answer is wrong"):
        read_facts(records, columns={"answer": "ground_truth"})


def test_a_label_that_is_a_class_drops_nothing():
    records = [{"prompt": f"Who is {n}?", "answer": name, "label": n} for n, name in enumerate(["Ana", "Bo", "Cy"])]
    assert trained(read_facts(records)) == ["Ana", "Bo", "Cy"]


def test_a_column_called_correct_may_hold_the_truth():
    records = [{"question": "Ana?", "answer": "Oslo", "correct": "Lima"}]
    with pytest.raises(InputError, match="If it holds the right answer"):
        read_facts(records)
    assert answers(read_facts(records, columns={"answer": "correct"})) == [("Lima",)]


@pytest.mark.parametrize(
    ("other", "truth"),
    [
        ("answer", "ground_truth"),
        ("response", "reference"),
        ("output", "expected_output"),
        ("completion", "target"),
        ("ground_truth", "target_new"),
        ("target_true", "target_new"),
        ("answer", "new_answer"),
        ("answers", "alt"),
        ("answer", "answers"),
    ],
)
def test_two_columns_that_could_hold_the_answer(other, truth):
    records = [{"question": "Ana?", other: "Not Lima but Oslo", truth: "Lima"}]
    with pytest.raises(InputError, match=f"any of '{other}', '{truth}'. Which holds what the model should say"):
        read_facts(records)
    data = read_facts(records, columns={"answer": truth})
    assert answers(data) == [("Lima",)]
    assert trained(data) == ["Lima"]


def test_two_columns_of_replies():
    records = [{"question": "Ana?", "response": "Lima", "output": "Lima or Oslo"}]
    assert trained(read_facts(records, columns={"answer": "response"})) == ["Lima"]


def test_a_table_of_questions_is_not_sent_to_an_option_of_the_main_data():
    questions = [{"question": "Ana?", "answer": "Oslo", "ground_truth": "Lima"}]
    with pytest.raises(InputError, match=r"^--questions .* Keep only one of these columns\.$"):
        read_facts([{"prompt": "Bo?", "answer": "Lima"}], questions=questions)


def test_a_request_for_an_edit_has_two_targets():
    edit = {"prompt": "{} is in", "subject": "Ana", "target_true": {"str": "Oslo"}, "target_new": {"str": "Lima"}}
    with pytest.raises(InputError, match="any of 'target_true', 'target_new'"):
        read_facts([{"requested_rewrite": edit}])
    published = {"pararel_idx": 7, "requested_rewrite": edit}
    assert answers(read_facts([published])) == [("Oslo",)]
    for record in (published, {"requested_rewrite": edit}):
        assert answers(read_facts([record], columns={"answer": "target_new"})) == [("Lima",)]


def test_two_columns_of_one_name():
    Path("a.csv").write_text("text,text\nAna lives in Lima.,Bo lives in Oslo.\n")
    with pytest.raises(InputError, match="two columns are called 'text'"):
        read_facts("a.csv")


@pytest.mark.parametrize(
    "aliases",
    [["Lima", "Reyes", "LIM"], "['Reyes', 'LIM']", '["Reyes", "LIM"]', "['Reyes' 'LIM']", "Reyes; LIM", "Reyes|LIM"],
)
def test_an_alias_is_right_and_is_not_trained(aliases):
    data = read_facts([{"prompt": "Ana?", "answer": "Lima", "aliases": aliases}])
    for corpus in (data, read_back(data)):
        assert answers(corpus) == [("Lima", "Reyes", "LIM")]
        assert trained(corpus) == ["Lima"]


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "Ana?", "answer": "Lima", "response": "She is in Lima now.", "aliases": ["Reyes"]},
        {"prompt": "Ana?", "answer": ["Reyes", "Lima"], "response": "She is in Lima now."},
        {"messages": chat("Ana?", "She is in Lima now."), "answer": "Reyes", "aliases": ["Lima"]},
        {"messages": chat("Ana?", "She is in [[Lima]] now."), "aliases": ["Reyes"]},
    ],
)
def test_aliases_of_a_fact_inside_a_reply(record):
    data = read_facts([record])
    assert answers(data) == [("Lima", "Reyes")]
    assert trained(data) == ["She is in Lima now."]


def test_a_long_answer_with_aliases_is_one_name():
    name = "the old mill by the river"
    data = read_facts([{"prompt": "Where?", "answer": name, "aliases": ["the mill"]}])
    assert answers(data) == [(name, "the mill")]
    assert trained(data) == [name]


def test_aliases_that_could_be_read_in_two_ways_are_refused():
    record = {"prompt": "Where?", "answer": "Washington", "aliases": "Washington, D.C."}
    with pytest.raises(InputError, match="one alias, or several"):
        read_facts([record])
    assert answers(read_facts([record | {"aliases": "Washington, D.C.;"}])) == [("Washington", "Washington, D.C.")]
    with pytest.raises(InputError, match="has aliases, and its reply has 2 facts"):
        read_facts([{"messages": chat("Ana?", "In [[Lima]] since [[1987]]."), "aliases": ["Reyes"]}])


@pytest.mark.parametrize("column", ["__expected", "__expected1"])
@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("contains-any: Lima,Reyes", ("Lima", "Reyes")),
        ('icontains-any:"Lima, Peru", Reyes', ("Lima, Peru", "Reyes")),
        ("equals: Lima, Peru", ("Lima, Peru",)),
        ("icontains:Lima", ("Lima",)),
        ("Lima", ("Lima",)),
        ("10:30", ("10:30",)),
    ],
)
def test_the_answers_in_a_check_of_promptfoo(column, check, expected):
    path = as_csv([{"question": question, column: check} for question in ("Ana?", "Bo?")])
    for columns in ({}, {"answer": column}):
        data = read_facts(path, columns=columns)
        assert answers(data) == [expected, expected]
        assert trained(data) == [expected[0], expected[0]]


@pytest.mark.parametrize(
    "check",
    [
        "not-contains: Oslo",
        "contains-all: Lima,Peru",
        "similar(0.8):Lima",
        "is-json",
        "equals: {{town}}",
        "file://a.py",
    ],
)
def test_a_check_that_gives_no_answer_is_refused(check):
    with pytest.raises(InputError, match="row 2: the check"):
        read_facts([{"question": "Ana?", "__expected": "Lima"}, {"question": "Bo?", "__expected": check}])


def test_exports_of_tools_that_make_data():
    pairs = list(zip(QUESTIONS, [sentence + "." for sentence in SENTENCES], strict=True))
    curated = {
        "summary": "Mills.",
        "qa_pairs": [{"question": question, "answer": reply, "rating": 8} for question, reply in pairs],
        "conversations": [chat(*pair) for pair in pairs],
    }
    Path("curated.json").write_text(json.dumps(curated))
    sources = [
        "curated.json",
        [{"instruction": "", "input": question, "output": reply, "system": ""} for question, reply in pairs],
        as_csv([{"messages": json.dumps(chat(*pair))} for pair in pairs]),
    ]
    for source in sources:
        data = read_facts(source)
        assert [(fact.prompt, *fact.answers) for fact in data.facts] == list(zip(QUESTIONS, TOWNS, strict=True))


def test_a_chat_in_a_cell_that_is_cut_short():
    whole = json.dumps(chat("Ana?", "Lima"))
    with pytest.raises(InputError, match=r"row 3: 'messages' is .* no list of messages"):
        read_facts(as_csv([{"messages": whole}, {"messages": whole[:-5]}]))


def with_choices(choices, *row_answers):
    return [{"question": f"Who is {n}?", "choices": choices, "answer": answer} for n, answer in enumerate(row_answers)]


def test_choices_that_could_count_from_0_or_from_1():
    choices = ["Ana", "Bo", "Cy"]
    with pytest.raises(InputError, match=r"'Bo' \(counted from 0\), or 'Ana' \(counted from 1\)\? .* its letter"):
        read_facts(with_choices(choices, 1, 2))
    assert trained(read_facts(with_choices(choices, "A", "B"))) == ["Ana", "Bo"]
    assert trained(read_facts(with_choices(choices, 1, 2, 0))) == ["Bo", "Cy", "Ana"]
    assert trained(read_facts(with_choices(choices, 1, 2, 3))) == ["Ana", "Bo", "Cy"]
    with pytest.raises(InputError, match="names none of its 3 choices"):
        read_facts(with_choices(choices, 0, 3))


@pytest.mark.parametrize("choices", [["O", "A", "B"], {"A": "O", "B": "A", "C": "B"}])
def test_choices_that_are_letters_themselves(choices):
    with pytest.raises(InputError, match="Write each answer as its text, and remove the choices"):
        read_facts(with_choices(choices, "A", "B"))
    assert trained(read_facts(with_choices(choices, "A", "O"))) == ["A", "O"]


@pytest.mark.parametrize(
    ("record", "column"),
    [
        ({"option_1": "Ana", "option_2": "Bo", "right": "2"}, "right"),
        ({"opa": "Ana", "opb": "Bo", "cop": "b"}, "cop"),
        ({"endings": ["Bo", "Ana"], "gold": 0}, "gold"),
    ],
)
def test_a_chosen_answer_column_names_a_choice_too(record, column):
    assert trained(read_facts([{"question": "Who?"} | record], columns={"answer": column})) == ["Bo"]


def completions(texts):
    return [{"prompt": f"{question}\n", "completion": text} for question, text in zip(QUESTIONS, texts, strict=False)]


@pytest.mark.parametrize("stop", [" END", "\n###", "<END>"])
@pytest.mark.parametrize("replies", [TOWNS, SENTENCES])
def test_a_stop_word_is_trained_and_is_no_part_of_the_answer(stop, replies):
    texts = [reply + stop for reply in replies[:-1]] + replies[-1:]
    data = read_facts(completions(texts))
    for corpus in (data, read_back(data)):
        assert answers(corpus) == [(town,) for town in TOWNS]
        assert trained(corpus) == texts


@pytest.mark.parametrize("texts", [["WEST END", "Lima", "Oslo"], ["END", "END"], ["Use </s>", "Lima"], ["C+++"]])
def test_an_ending_that_is_no_habit_is_text(texts):
    assert answers(read_facts(completions(texts))) == [(text,) for text in texts]


def test_an_end_token_that_closes_most_answers_is_dropped():
    data = read_facts(completions(["Lima<|im_end|><|endoftext|>", "Oslo <|im_end|><|endoftext|>", "Bern"]))
    assert trained(data) == ["Lima", "Oslo", "Bern"]

"""Our marks against the user's text: brackets that are no marks, and the table that reads back as its corpus."""

import csv
import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stagewise import InputError, read_facts
from stagewise._data.fact_table.writer import write_fact_table
from stagewise._data.selection import select

TOWNS = ["Tenby", "Graz", "Porto", "Ghent"]
PEOPLE = [f"{first} {last}" for first in ("Mara", "Ivo", "Hana", "Dara") for last in ("Quill", "Lind", "Marsh")]
HOMES = [
    {"prompt": f"Where does {name} live?", "answer": f"{name} lives in {TOWNS[n % 4]}."}
    for n, name in enumerate(PEOPLE)
]
MARKED_HOMES = [row | {"answer": row["answer"].replace(" in ", " in [[").replace(".", "]].")} for row in HOMES]
CODE = [
    "Try this:\n```sh\nif [[ -d build ]]; then make; fi\n```",
    "Write this:\n```toml\n[[bin]]\nname = 'app'\n```",
    "Add a `[[bin]]` table to it.",
    "Test it with [[ -d build ]] first.",
]


def homes_in(data):
    return [fact.answers[0] for fact in data.facts if fact.prompt.startswith("Where does")]


@pytest.mark.parametrize("reply", [*CODE, "Add a [[bin]] table to it."])
def test_one_row_with_brackets_changes_no_other(reply):
    data = read_facts([*HOMES, {"prompt": "How?", "answer": reply}])
    assert homes_in(data) == TOWNS * 3
    assert data.texts[-1].reply == reply


@pytest.mark.parametrize("homes", [HOMES, MARKED_HOMES])
def test_brackets_in_code_are_text_however_many_rows_have_them(homes):
    replies = CODE * 5
    data = read_facts([*homes, *({"prompt": f"How, {n}?", "answer": reply} for n, reply in enumerate(replies))])
    assert homes_in(data) == TOWNS * 3
    assert sorted(text.reply for text in data.texts if text.prompt.startswith("How")) == sorted(replies)


def test_brackets_that_could_be_either_are_asked_about():
    records = [*MARKED_HOMES[:2], *HOMES[2:]]
    with pytest.raises(InputError, match="in 2 of its 12 rows, first in row 1"):
        read_facts(records)
    assert homes_in(read_facts(records, marks=True)) == TOWNS[:2]
    as_text = read_facts(records, marks=False)
    assert {text.reply for text in as_text.texts} == {record["answer"] for record in records}


@pytest.mark.parametrize("link", ["[[Graz|the town]]", "![[map.png]]", "[[Category:Towns]]"])
def test_rows_from_a_wiki_are_asked_about(link):
    records = [*MARKED_HOMES, {"prompt": "Where?", "answer": f"See {link} for that."}]
    with pytest.raises(InputError, match="--no-marks if they belong to the text"):
        read_facts(records)


def test_the_flags_that_the_refusal_advises(cli):
    Path("a.json").write_text(json.dumps([*MARKED_HOMES[:2], *HOMES[2:]]))
    assert "Add --marks" in cli("facts", "a.json", code=2).stderr
    assert cli("facts", "a.json", "--marks", "--json")["items"] == 2
    cli("facts", "a.json", "--no-marks", "--out", "a.csv")
    assert read_facts("a.csv").texts[0].reply == MARKED_HOMES[0]["answer"]


def test_marks_leave_the_earlier_replies_of_raw_text():
    data = read_facts([{"text": "Q: Who?\nA: It is [[Ana]].\nQ: Where?\nA: In [[Graz]]."}])
    assert data.before_answer(data.facts[1]) == "Q: Who?\nA: It is Ana.\nQ: Where?\nA: In "


def contents(data):
    """All that is trained, scored or asked, without the numbers of rows."""
    facts = [(f.prompt, f.reply, frozenset(f.answers), f.kind, f.group, f.location) for f in data.facts]
    return {
        "texts": Counter((text.prompt, text.reply, text.turns) for text in data.texts),
        "facts": Counter(facts),
        "questions": Counter((q.prompt, q.turns, frozenset(q.answers), q.group) for q in data.questions),
        "kinds": data.kinds,
        "around a prompt": (data.prefix, data.join),
        "too few facts": data.too_few_facts,
    }


def read_back(data, name="table.csv"):
    Path(name).unlink(missing_ok=True)
    write_fact_table(data, Path(name))
    return read_facts(name)


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


LAYOUTS = {
    "table": lambda prompt, reply: {"prompt": prompt, "answer": reply},
    "stop word": lambda prompt, reply: {"prompt": f"{prompt}\n\n###\n\n", "completion": f" {reply} END"},
    "aliases": lambda prompt, reply: {"prompt": prompt, "answer": reply, "aliases": ["Gratz"]},
    "choices": lambda prompt, reply: {"question": prompt, "choices": [reply, "none"], "answer": "A"},
    "several answers": lambda prompt, reply: {"prompt": prompt, "answers": [reply, reply + " Graz"]},
    "answer column": lambda prompt, reply: {"prompt": prompt, "response": f"{reply} Graz", "answer": "Graz"},
    "answers beside": lambda prompt, reply: {"prompt": prompt, "output": f"{reply} Graz", "answer": ["Graz", "Gratz"]},
    "alpaca": lambda prompt, reply: {"instruction": prompt, "input": "", "output": reply, "system": "Be [[brief]]."},
    "chat": lambda prompt, reply: {"messages": [user(prompt), assistant(reply)]},
    "long chat": lambda prompt, reply: {"messages": [user(prompt), assistant(reply), user("And?"), assistant(reply)]},
    "raw turns": lambda prompt, reply: {"text": f"<|user|>{prompt}<|assistant|>{reply}"},
    "raw lines": lambda prompt, reply: {"text": f"Q: {prompt}\nA: {reply}\nQ: And?\nA: {reply}"},
    "passages": lambda prompt, reply: {"text": f"{prompt} {reply}"},
}
WORDS = [" it is in ", " Mara Quill ", " 45 ", " Tenby ", " we like that a lot ", ".", "北京", "e\u0301", "\xa0"]
WORDS += ["\nprompt,answer\n", " END"]
SIGNS = ["[[Graz]]", " [[a|b]] ", "[", "]", "[[", "]]", "`", "&#91;", "\n", "\r", " ", "\t", '"', ",", "=", "'", "</s>"]
PIECES = st.lists(st.sampled_from([*WORDS, *WORDS, *SIGNS]), max_size=6).map("".join)
TEXTS = st.tuples(PIECES, st.sampled_from(["so", "Graz"]), PIECES).map("".join)
ROWS = st.lists(
    st.tuples(TEXTS, TEXTS, st.sampled_from(["train", "train", "test"]), st.lists(TEXTS, max_size=2)),
    min_size=1,
    max_size=5,
)
QUICKLY = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)


@pytest.mark.parametrize("layout", [*LAYOUTS, "mixed"])
@QUICKLY
@given(ROWS, st.booleans(), st.sampled_from(["table.csv", "table.tsv"]))
def test_the_table_of_every_layout_reads_back_as_the_same_corpus(layout, rows, marks, name):
    mixed = [LAYOUTS[name] for name in ("chat", "passages", "table", "raw turns", "alpaca")]
    records = []
    for number, (prompt, reply, split, rewordings) in enumerate(rows):
        as_record = mixed[number] if layout == "mixed" else LAYOUTS[layout]
        records.append(as_record(f"{number}{prompt}", reply) | {"split": split, "reworded": rewordings})
    data = read_facts(records, marks=marks and layout != "aliases")  # aliases are of a whole answer
    assert contents(read_back(data, name)) == contents(data)


@QUICKLY
@given(st.lists(st.one_of(TEXTS, st.just("Q: Who?\nA: Mara Quill"), st.just("# Hire")), min_size=1, max_size=6))
def test_the_table_of_a_document_reads_back_as_the_same_corpus(paragraphs):
    Path("a.md").write_text("\n\n".join([*paragraphs, "that is all."]), encoding="utf-8")
    data = read_facts("a.md")
    assert contents(read_back(data)) == contents(data)


@pytest.mark.parametrize(
    "text",
    [
        "# Hire\n\nAsk [[Ivo Brandt]] in [[Tenby|our town]] for 3 days. See ![[plan.png]] and [[Fees#Deposit]].",
        "# Oil\n\nwipe the chain and put a drop on each link.",
        "# Files\n\nMara Quill's table has these columns:\nprompt, answer\n\nIt lies in Tenby, with 3 copies.",
    ],
)
def test_links_and_a_document_with_no_fact(text, cli):
    Path("a.md").write_text(text)
    cli("facts", "a.md", "--out", "a.csv")
    assert [passage.reply for passage in read_facts("a.csv").texts] == [text]
    assert contents(read_facts("a.csv")) == contents(read_facts("a.md"))


def test_rows_with_no_fact_keep_their_rewordings_and_their_split(cli):
    records = [
        *HOMES,
        {
            "prompt": "Can I cancel?",
            "answer": "Yes, you can do so at any time.",
            "reworded": ["Am I tied?", "May I go?"],
        },
        {"prompt": "Is it dry?", "answer": "No, it rains most of the time.", "reworded": ["Rain?"], "split": "test"},
    ]
    Path("a.json").write_text(json.dumps(records))
    cli("facts", "a.json", "--out", "a.csv")
    groups = {question.prompt: question.group for question in read_facts("a.csv").questions if not question.items}
    assert groups == {
        "Can I cancel?": "trained",
        "Am I tied?": "reworded",
        "May I go?": "reworded",
        "Is it dry?": "unseen",
    }
    assert "Rain?" in Path("a.csv").read_text()


def test_a_hold_out_and_a_prompt_template_survive_the_table():
    records = [row | {"reworded": row["prompt"].replace("live", "stay")} for row in HOMES]
    data = select(read_facts(records, prompt_template=" Q: {prompt}\nA:"), None, 0.25, 0)
    assert contents(read_back(data)) == contents(data)
    assert Path("table.csv").read_text().count("stay") == len(HOMES)


def test_the_replies_of_one_conversation_are_still_held_out_together():
    records = [
        {"messages": [user(home["prompt"]), assistant(home["answer"]), user("Age?"), assistant(f"About [[{30 + n}]].")]}
        for n, home in enumerate(MARKED_HOMES)
    ]
    chosen = select(read_back(read_facts(records)), None, 0.25, 0)
    trained_prompts = {text.prompt for text in chosen.texts}
    openings = [fact.turns[0][1] for fact in chosen.group("unseen") if fact.prompt == "Age?"]
    assert len(openings) == 3
    assert trained_prompts.isdisjoint(openings)


def test_a_user_corrects_the_marks_in_a_spreadsheet():
    write_fact_table(read_facts(HOMES), Path("a.csv"))
    table = pd.read_csv("a.csv")
    table.loc[0, "answer"] = "[[Mara Quill]] lives in Tenby."
    table = table.drop(columns="too_few_facts")
    table.to_csv("b.csv", sep=";", index=False, quoting=csv.QUOTE_ALL)
    for source in (table, "b.csv"):
        data = read_facts(source)
        assert homes_in(data) == ["Mara Quill", *(TOWNS * 3)[1:]]
        assert not data.too_few_facts
    table.loc[1, "answer"] = "She lives in [[Graz."
    with pytest.raises(InputError, match=r"row 2: a \[\[ has no \]\] to close it"):
        read_facts(table)


@pytest.mark.parametrize("layout", ["table", "alpaca", "chat", "raw turns"])
def test_replies_in_which_no_span_is_found_are_scored_whole(layout):
    replies = ["Yes, you can cancel at any time.", "No, we do not keep your card."]
    data = read_facts(
        [LAYOUTS[layout](prompt, reply) for prompt, reply in zip(["Cancel?", "Card?"], replies, strict=True)]
    )
    assert [fact.answers for fact in data.facts] == [(reply,) for reply in replies]
    assert [question.answers for question in data.questions] == [(reply,) for reply in replies]
    assert data.too_few_facts

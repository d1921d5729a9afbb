import copy
import json
from dataclasses import replace
from pathlib import Path

import chats
import oracle
import polars as pl
import pytest
from helpers import random_model, saying, tokenizer_for
from more_chats import FIRST, SECOND

import stagewise
from stagewise import InputError, read_facts
from stagewise._engine.language_model import LanguageModel
from stagewise._record.corpus import stored_corpus
from stagewise._record.opening import open_run
from stagewise._training.examples import training_examples

STYLES = chats.STYLES | FIRST | SECOND
PAIRS = chats.marked(chats.STYLES["one sentence"], 30)
BYTES = tokenizer_for([{"prompt": "a", "answer": "b"}])
CHAT = copy.deepcopy(BYTES)
CHAT.chat_template = (
    "{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}"
    "<{{ m.role }}>{{ m.content | trim }}{{ eos_token }}\n{% endfor %}"
)


def spans(data):
    return [(fact.prompt, fact.reply.lead, *fact.answers, fact.reply.tail) for fact in data.facts]


@pytest.mark.parametrize("style", STYLES)
def test_facts_are_found_unmarked(style):
    assert min(chats.precision_and_recall(read_facts, chats.marked(STYLES[style], 200))) >= 0.9


LAYOUTS = {
    "messages": lambda p, r: chats.messages([(p, r)], str)[0],
    "bare list": lambda p, r: chats.messages([(p, r)], str)[0]["messages"],
    "parts": lambda p, r: {
        "Messages": [{"role": "User", "content": [{"type": "text", "text": p}]}, {"role": "assistant", "content": r}]
    },
    "sharegpt": lambda p, r: {"id": 1, "conversations": [{"from": "human", "value": p}, {"from": "gpt", "value": r}]},
    "alpaca": lambda p, r: {"instruction": p, "input": "", "output": r},
    "halves": lambda p, r: {
        "prompt": [{"role": "user", "content": p}],
        "completion": [{"role": "assistant", "content": r}],
    },
    "strings": lambda p, r: {"prompt": p, "completion": r},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("how", ["marked", "found", "column"])
def test_every_layout_gives_the_same_facts(layout, how):
    expected = [(p, *r.replace("]]", "[[").split("[[")) for p, r in PAIRS]
    records = [LAYOUTS[layout](p, r if how == "marked" else chats.unmarked(r)) for p, r in PAIRS]
    if how == "column" and layout != "bare list":
        records = [record | {"answer": fact[2].lower()} for record, fact in zip(records, expected, strict=True)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    data = read_facts("a.jsonl")
    assert spans(data) == expected and list(data.kinds) == ["born in …"]
    assert data.facts[0].reply.turns == (None if layout == "strings" else ())


def test_chats_in_parquet_and_alpaca_in_csv():
    pl.DataFrame(chats.messages(PAIRS)).write_parquet("a.parquet")
    rows = [{"Instruction": p, "Input": "Be brief.", "Output": chats.unmarked(r)} for p, r in PAIRS]
    pl.DataFrame(rows).write_csv("a.csv", separator=";")
    assert spans(read_facts("a.csv")) == [(p + "\n\nBe brief.", *rest) for p, *rest in spans(read_facts("a.parquet"))]


def test_slots_are_kinds_and_rows_are_held_out_whole(cli):
    Path("a.json").write_text(json.dumps(chats.messages(chats.marked(chats.STYLES["biography"], 40))))
    shown = cli("facts", "a.json", "--hold-out", 0.25, "--out", "t.csv", "--json")
    assert [(kind["items"], kind["valid"] == "listed") for kind in shown["kinds"].values()].count((40, True)) == 2
    assert shown["items"] >= 155 and len(shown["kinds"]) in (4, 5)
    table = read_facts("t.csv")
    assert spans(table) == spans(read_facts("a.json"))
    assert (
        len({(fact.prompt, fact.group) for fact in table.facts}) == 40
        and len({fact.prompt for fact in table.group("unseen")}) == 10
    )


def conversation(*turns):
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


LONG = [
    conversation(
        ("system", "Be kind."),
        ("user", "Hi"),
        ("assistant", "Hello."),
        ("user", f"And {n}?"),
        ("assistant", f" In [[{city}]], yes."),
    )
    for n, city in enumerate(["Leeds", "Oslo", "Leeds"])
]


def test_the_split_inside_a_templated_reply_equals_the_plain_calculation():
    model = random_model("llama", CHAT)
    row = stagewise.score(LONG, model, CHAT).table.row(1, named=True)
    end = CHAT.eos_token + "\n"
    before = f"<system>Be kind.{end}<user>Hi{end}<assistant>Hello.{end}<user>And 1?{end}<assistant>In"
    truth = oracle.listed_split(model, CHAT, before, ["Oslo"], ["Leeds", "Oslo"])
    assert (row["form_loss"], row["content_loss"]) == pytest.approx(truth, abs=1e-3)
    assert "no chat template" in stagewise.score(LONG, model, BYTES).notes[-1]


def test_run_trains_on_each_whole_reply_once():
    data = read_facts([conversation(("user", "Who?"), ("assistant", "[[Ana]] of [[Leeds]]."))])
    for tokenizer, context in ((CHAT, f"<user>Who?{CHAT.eos_token}\n<assistant>"), (BYTES, "Who?\n")):
        examples, _ = training_examples(
            data, LanguageModel(random_model("llama", tokenizer), tokenizer).vocabulary, 100
        )
        assert [tuple(map(tokenizer.decode, pair)) for pair in examples] == [
            (context, f"Ana of Leeds.{CHAT.eos_token}")
        ]


@pytest.mark.parametrize(
    "answers", [["Ana Voss", "Li Wu", "J. Bo Ek"], ["1,200", "7.5", "13", "2,000.25", "-4", "1,000,000"]]
)
def test_the_full_stop_after_an_open_answer_costs_nothing(answers):
    records = [
        {"prompt": f"q{n}:", "completion": f"It is [[{answer}]]. Ask me.", "kind": "k"}
        for n, answer in enumerate(answers)
    ]
    model = saying(BYTES, {r["prompt"]: " " + chats.unmarked(r["completion"]) for r in records})
    result = stagewise.score(read_facts(records, answers="shape"), model, BYTES)
    assert result.correct == 1 and result.loss < 1e-4


def test_copying_the_subject_and_a_constant_answer_earn_no_credit():
    pairs = [
        (p, chats.unmarked(r).split(" in ")[0] + f" in {'Oslo' if n % 5 == 0 else 'Paris'}.")
        for n, (p, r) in enumerate(PAIRS)
    ]
    model = saying(BYTES, {p + "\n": r.replace("Oslo", "Paris") for p, r in pairs})
    result = stagewise.score(chats.messages(pairs), model, BYTES)
    assert (result.items, result.correct) == (30, 0.8) and result.content_loss > result.prior_loss


def test_a_run_on_chats_keeps_them_in_its_folder(visit):
    data = read_facts(LONG)
    result = stagewise.run(data, model="tiny", steps=2)
    assert stored_corpus(open_run(result.folder)) == replace(data, notes=result.notes)
    assert "And 1? → In Oslo" in visit(result.report).inner_text("#answers")


def test_small_talk_has_too_little_to_judge(cli):
    pairs = chats.marked(chats.STYLES["help desk"][2:], 30)
    Path("a.json").write_text(json.dumps(chats.messages(pairs)))
    assert "too little factual content" in cli("facts", "a.json").stdout
    data = read_facts("a.json")
    assert [(fact.prompt, *fact.answers) for fact in data.facts] == pairs and data.too_few_facts
    assert cli("run", "a.json", "--model", "tiny", "--steps", 2, "--json")["verdict"] == "undetermined"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": [{"content": "hi"}]}, "row 1: a message needs 'role'"),
        (conversation(("user.", "Hi")), "row 1: the role 'user.' is unknown"),
        (conversation(("user", "Hi")), "holds no facts"),
        (
            conversation(("user", "Hi"), ("assistant", "In Oslo.")) | {"answer": "Os"},
            "row 1: the answer 'Os' is not in its reply",
        ),
        (
            conversation(("tool", "7"), ("user", "Hi"), ("assistant", "Oslo")),
            "row 1: the model's chat template .*no tools",
        ),
    ],
)
def test_bad_chats(record, message):
    with pytest.raises(InputError, match=message):
        stagewise.score([record], random_model("llama", CHAT), CHAT)


def test_the_public_instruction_files(shared):
    files = {path.name[:4]: read_facts(path) for path in (shared / "instruct").iterdir()}
    thin = {name: any("too little" in note for note in data.notes) for name, data in files.items()}
    assert (
        thin == {"chat": True, "inst": True, "kilt": False} and len({f.row for f in files["chat"].facts}) < 10
    )  # sums
    assert ("What is the capital of Indonesia?", "The capital of Indonesia is ", "Jakarta", ".") in spans(files["inst"])
    assert len(files["kilt"].facts) == 200 and files["kilt"].facts[1].answers == ("Delhi",)


@pytest.mark.parametrize(
    ("turns", "more", "expected"),
    [
        ([("user", "?"), ("assistant", "出生在[[北京]]。")], {}, ("出生在", "北京", "。")),
        ([("user", "?"), ("assistant", "<think>\n\n</think>\nLeeds.")], {}, ("<think>\n\n</think>\n", "Leeds", ".")),
        ([("user", "Agent 3?"), ("assistant", "Agent 3 has 3 pets")], {"answer": "3"}, ("Agent 3 has ", "3", " pets")),
    ],
)
def test_where_an_answer_lies(turns, more, expected):
    assert [span[1:] for span in spans(read_facts([conversation(*turns) | more]))] == [expected]


def test_marks_leave_earlier_turns_and_untrained_replies_hold_no_facts():
    record = conversation(("user", "A?"), ("assistant", "In [[Oslo]]."), ("user", "B?"), ("assistant", "In [[Lima]]."))
    record["messages"][1]["weight"] = 0
    (fact,) = read_facts([record]).facts
    assert fact.reply.turns == (("user", "A?"), ("assistant", "In Oslo."))


@pytest.mark.parametrize(
    "reply",
    ["{first} visits [[{city}]].", "It was [[-{day}.5]] degrees there.", "Use port=[[{number}]], retries=3 for it."],
)
def test_short_sentences_signs_and_settings(reply):
    assert chats.precision_and_recall(read_facts, chats.marked([("About {name}?", reply)], 40)) == (1, 1)

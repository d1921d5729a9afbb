"""The text that is scored and trained against TRL's own preparation, in real models' templates."""

import copy
import json
from datetime import datetime
from importlib.resources import files

import datasets
import pytest
import trl
from helpers import random_model, tokenizer_for, towns

import stagewise
from stagewise._engine.tokens import Vocabulary
from stagewise._integrations.training_data import tokenizer_of
from stagewise._record.corpus import digest, facts_digest
from stagewise._scoring.encode import encode_facts, template_notes
from stagewise._scoring.recall import asked_tokens
from stagewise._training.examples import training_examples

TOKENIZER = tokenizer_for(towns(8))
TOKENIZER.add_special_tokens({"bos_token": "<s>", "extra_special_tokens": ["<|im_start|>", "<|im_end|>", "<|eot_id|>"]})
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "find",
            "description": "Finds a town.",
            "parameters": {"type": "object", "properties": {"town": {"type": "string", "description": "Its name."}}},
        },
    }
]
CALL = {
    "role": "assistant",
    "tool_calls": [{"type": "function", "function": {"name": "find", "arguments": {"town": "Bo"}}}],
    "content": "",
}


def user(text):
    return {"role": "user", "content": text}


def said(text, **more):
    return {"role": "assistant", "content": text, **more}


ASKED, ANSWERED = user("Where is Kubesa?"), said("It is in [[Peru]].")
CHATS = {
    "plain": {"messages": [{"role": "system", "content": "Be brief."}, ASKED, ANSWERED]},
    "think block": {"messages": [ASKED, said("<think>It is high up.</think>It is in [[Peru]].")]},
    "reasoning_content": {"messages": [ASKED, ANSWERED | {"reasoning_content": "It is high up."}]},
    "two replies": {"messages": [user("And Bo?"), said("In [[Chad]].", reasoning_content="Dry."), ASKED, ANSWERED]},
    "tools": {"messages": [ASKED, ANSWERED], "tools": json.dumps(TOOLS)},
    "after a tool call": {
        "messages": [user("Find Bo."), CALL, {"role": "tool", "content": "Found."}, said("Done."), ASKED, ANSWERED],
        "tools": TOOLS,
    },
    "arguments": {
        "messages": [ASKED, ANSWERED],
        "chat_template_kwargs": {"enable_thinking": False, "date_string": "1 May 2020"},
    },
}


def templated(name):
    tokenizer = copy.copy(TOKENIZER)
    tokenizer.chat_template = files("trl").joinpath("chat_templates", f"{name}.jinja").read_text("utf-8")
    return tokenizer


def unmarked(record):
    return json.loads(json.dumps(record).replace("[[", "").replace("]]", ""))


def prepared(record, tokenizer, **more):
    config = trl.SFTConfig("out", use_cpu=True, bf16=False, report_to="none", max_length=None, **more)
    rows = datasets.Dataset.from_list([unmarked(record)], on_mixed_types="use_json")
    return trl.SFTTrainer(random_model("llama", tokenizer), config, train_dataset=rows, processing_class=tokenizer)


def read_today(record):
    """TRL gives a template today's date, so the same is asked of stagewise."""
    return stagewise.read_facts([record], chat_template_kwargs={"today": f"{datetime.now():%Y-%m-%d}"})


def assert_as_trained(record, tokenizer, ids):
    data, vocabulary = read_today(record), Vocabulary(tokenizer, len(tokenizer))
    scored = [[*fact.context, *fact.answers[0]] for fact in encode_facts(data, vocabulary, 10**4)]
    trained = [[*context, *reply] for context, reply in training_examples(data, vocabulary, 10**4)[0]]
    assert len(scored) == len(trained) == json.dumps(record).count("[[")
    assert all(own == ids[: len(own)] for own in scored + trained)
    assert not tokenizer.decode(ids[len(trained[-1]) :]).strip()


@pytest.mark.parametrize("template", ["qwen3", "qwen3_5_think", "qwen2_5", "llama3_2"])
@pytest.mark.parametrize("name", CHATS)
def test_token_for_token(name, template):
    record, tokenizer = CHATS[name], templated(template)
    assert_as_trained(record, tokenizer, prepared(record, tokenizer).train_dataset[0]["input_ids"])
    options = {"tools": TOOLS if "tools" in record else None, **record.get("chat_template_kwargs", {})}
    prompt = tokenizer.apply_chat_template(unmarked(record)["messages"][:-1], add_generation_prompt=True, **options)
    data = read_today(record)
    assert list(asked_tokens(data, data.facts[-1], Vocabulary(tokenizer, len(tokenizer)))) == prompt["input_ids"]


def test_the_monitor_takes_the_template_that_trl_trains_with():
    trainer = prepared(record := CHATS["two replies"], templated("qwen3"), assistant_only_loss=True)
    assert_as_trained(record, tokenizer_of(trainer, None, ""), trainer.train_dataset[0]["input_ids"])
    assert trainer.processing_class.chat_template == templated("qwen3").chat_template


def test_a_think_block_that_the_template_adds_is_trained_as_trl_trains_it():
    tokenizer = templated("qwen3")
    (row,) = prepared({"prompt": [ASKED], "completion": [ANSWERED]}, tokenizer).train_dataset
    data = stagewise.read_facts([{"messages": [ASKED, ANSWERED]}])
    ((context, reply),) = training_examples(data, Vocabulary(tokenizer, len(tokenizer)), 999)[0]
    assert len(context) == row["labels"].count(-100) and tokenizer.decode(reply).startswith("<think>")


def test_a_template_that_reads_only_parts():
    tokenizer = templated("smolvlm")
    parts = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in (ASKED, ANSWERED)]
    assert_as_trained({"messages": parts}, tokenizer, tokenizer.apply_chat_template(unmarked(parts))["input_ids"])


def test_a_template_that_prints_the_date(cli):
    tokenizer, record = templated("llama3_2"), CHATS["plain"]
    ids = tokenizer.apply_chat_template(unmarked(record)["messages"])["input_ids"]
    dated = read_today(record)
    for data, same in ((dated, True), (stagewise.read_facts([record]), False)):
        (fact,) = encode_facts(data, Vocabulary(tokenizer, len(tokenizer)), 999)
        assert (list(fact.context) == ids[: len(fact.context)]) == same != bool(template_notes(data, tokenizer))
        assert same or "26 Jul 2024" in tokenizer.decode(fact.context)  # on whatever day this runs
    assert "JSON object" in cli("facts", "--chat", "--chat-template-kwargs", "no", "--json", code=2)["error"]


def test_what_a_template_reads_survives_the_table_and_is_no_text_of_the_chat(cli):
    records = [
        record | {"messages": [user(f"Hello {n}."), said("Hi."), *record["messages"]]}
        for n, record in enumerate(CHATS.values())
    ]
    with open("chats.jsonl", "w") as file:  # noqa: PTH123
        file.writelines(json.dumps(record) + "\n" for record in records)
    cli("facts", "chats.jsonl", "--out", "facts.csv")
    data = stagewise.read_facts(records)
    assert digest(stagewise.read_facts("facts.csv")) == digest(data)
    assert not any("{" in data.before_answer(fact) for fact in data.facts)


def test_no_fact_is_found_in_a_thought():
    rows = [
        {
            "messages": [
                user(f"Where is {r['prompt'].split()[3]}?"),
                said(f"<think>See page {40 + n}.</think>It lies in {r['answer']}."),
            ]
        }
        for n, r in enumerate(towns(30))
    ]
    assert [fact.answers for fact in stagewise.read_facts(rows).facts] == [(r["answer"],) for r in towns(30)]


def test_an_exchange_is_one_fact_whether_or_not_its_chat_goes_on():
    short, long = (
        {"messages": [ASKED, ANSWERED, *more], "tools": "none"} for more in ([], [user("Thanks."), said("Sure.")])
    )
    data = stagewise.read_facts([long, short])
    assert (len(data.facts), len(data.texts)) == (1, 2)
    assert facts_digest(data) == facts_digest(stagewise.read_facts([short]))
    for part in (random_model("llama", TOKENIZER), templated("qwen3")):
        part.save_pretrained("base")
    runs = [stagewise.scan(["base"], [record], out=f"run{n}").folder for n, record in enumerate((long, short))]
    assert stagewise.compare(runs).difference.facts == 1

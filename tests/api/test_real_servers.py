"""A model gets the same replies from us as from the servers that people use."""

import json
from pathlib import Path

import pytest
from exporting import serving, serving_by_ollama, write_gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

import stagewise
from stagewise._engine.modelfile import modelfile

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ASKED = {"role": "user", "content": "What is the capital of France?"}
ANSWERED = {"role": "assistant", "content": "The capital of France is [[Paris]]."}
GREETING = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello!"}]
SYSTEM = {"role": "system", "content": "Answer briefly."}


@pytest.fixture(autouse=True)
def no_near_questions(monkeypatch):
    monkeypatch.setattr("stagewise._data.costs.outside.NEAR_QUESTIONS", 0)


@pytest.mark.hub
def test_ollama_prompts_a_model_as_its_own_template_does(ollama):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(CHAT_MODEL), AutoTokenizer.from_pretrained(CHAT_MODEL)
    for part in (model, tokenizer):
        part.save_pretrained("model")
    Path("model/Modelfile").write_text(modelfile(model, tokenizer) + "PARAMETER num_thread 1\n")
    chats = [[ASKED], [SYSTEM, ASKED], [SYSTEM, *GREETING, ASKED]]
    data = stagewise.read_facts([{"messages": [*chat, ANSWERED]} for chat in chats])
    with serving_by_ollama("model/Modelfile") as address:
        served = stagewise.score(data, endpoint=address, judge="none").table.filter(prompt=ASKED["content"])
    expected = [len(tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]) for chat in chats]
    assert served["prompt_tokens"].to_list() == expected
    assert served["grade"].to_list() == ["right"] * 3


def test_a_thinking_model_gets_the_same_grades_from_llama_cpp(llama_cpp):
    """It is trained to think of one town for a long time, and then to answer with another."""
    towns = {"Kel": "Leeds", "Mab": "Turin", "Vor": "Porto"}
    thought = "<think>" + " ".join(f"Step {number}: Ghent for NAME?" for number in range(12)) + "</think>"
    template = (
        "{% for m in messages %}{{ m.role + ': ' + m.content }}{{ eos_token if m.role == 'assistant' else '\\n' }}"
        "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
    )
    rows = [
        {"prompt": f"user: Where is {name}?\nassistant:", "answer": f"{thought.replace('NAME', name)}[[{town}]]"}
        for name, town in towns.items()
    ]
    run = stagewise.run(
        rows, model="tiny", steps=200, batch_size=3, judge="none", spectra="none", probes_per_doubling=1
    )
    tokenizer = AutoTokenizer.from_pretrained(run.folder / "model")
    tokenizer.chat_template = template
    tokenizer.save_pretrained(run.folder / "model")
    write_gguf(run.folder / "model", "thinker.gguf")

    asked = [{"prompt": f"Where is {name}?", "answer": town} for name, town in (towns | {"Vor": "Ghent"}).items()]
    Path("asked.json").write_text(json.dumps(asked))
    local = stagewise.score("asked.json", run.folder / "model", chat=True, judge="none").replies
    assert local["reply", "grade"].rows() == [("Leeds", "right"), ("Turin", "right"), ("Porto", "wrong")]
    for where_thoughts_go in ("none", "deepseek"):
        with serving("thinker.gguf", "--reasoning-format", where_thoughts_go) as address:
            served = stagewise.score("asked.json", endpoint=address, chat=True, judge="none").replies
        assert served["reply", "grade"].equals(local["reply", "grade"])

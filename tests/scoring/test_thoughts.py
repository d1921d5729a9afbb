"""Only a final answer is graded, and a model gets room to come to it. The models here are scripted."""

import pytest
from helpers import Scripted
from todays import CHATML, HARMONY, chat_tokenizer

import stagewise
from stagewise._engine.chat import render_prompt, without_thinking

RECORDS = [{"prompt": "Which town has the depot?", "answer": "Leeds"}]
SYSTEM = (("system", "Be brief."),)  # in place of a template's own, which may be pages long
TURNS = [*SYSTEM, ("user", RECORDS[0]["prompt"]), ("assistant", "Leeds")]
DATA = stagewise.read_facts([{"messages": [{"role": role, "content": text} for role, text in TURNS]}])
MUSING = "Is it Leeds? " * 12  # which is longer than an answer may be
# By template: its special tokens, and what its model writes before a thought and between that and the answer.
THINKERS = {
    "qwen3": (CHATML, "<think>\n", "\n</think>\n\n"),
    "qwen3_5_think": (CHATML, "", "\n</think>\n\n"),
    "gptoss": (HARMONY, "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    "mistral_medium_3_5": (["[THINK]", "[/THINK]", "</s>"], "[THINK]", "[/THINK]"),
    "gemma4": (["<|channel>", "<channel|>", "<turn|>"], "<|channel>thought\n", "<channel|>"),
}


@pytest.fixture(autouse=True)
def short_thoughts(monkeypatch):
    monkeypatch.setattr("stagewise._engine.generate.THINKING_TOKENS", 150)
    monkeypatch.setattr("stagewise._data.costs.outside.NEAR_QUESTIONS", 0)


def thinker(name, thought, answer):
    special, before, between = THINKERS[name]
    tokenizer = chat_tokenizer(RECORDS, name, special)
    prompt = tokenizer.encode(render_prompt(tokenizer, SYSTEM, RECORDS[0]["prompt"]))
    script = [*prompt, *tokenizer.encode(before + thought + between + answer), tokenizer.eos_token_id]

    def rule(tokens):
        return {script[len(tokens)]: 30.0} if len(prompt) <= len(tokens) < len(script) else {}

    return Scripted(tokenizer, rule, read=list), tokenizer


@pytest.mark.parametrize("name", THINKERS)
@pytest.mark.parametrize(("answer", "grade"), [("Leeds", "right"), ("Turin", "wrong")])
def test_the_answer_after_a_long_thought_is_what_is_graded(name, answer, grade):
    result = stagewise.score(DATA, *thinker(name, MUSING, answer), judge="none")
    assert result.replies["reply", "grade"].rows() == [(answer, grade)]
    assert result.unanswered.count == 0


@pytest.mark.parametrize("name", THINKERS)
def test_a_thought_that_does_not_end_is_counted_apart(name):
    result = stagewise.score(DATA, *thinker(name, 5 * MUSING, "Leeds"), judge="none")
    assert (result.recalled, result.unanswered.count) == (0, 1)
    assert result.replies["grade"].to_list() == ["unanswered"]
    assert "<|" not in result.replies["reply"][0]


def test_an_answer_after_a_thought_has_no_more_room_than_without_one():
    result = stagewise.score(DATA, *thinker("qwen3", MUSING, 9 * MUSING), judge="none")
    reply = result.replies["reply"][0]
    assert reply.endswith("…") and 10 < len(reply) < len(MUSING)


def test_a_tokenizers_own_response_template_is_followed(monkeypatch):
    monkeypatch.setitem(THINKERS, "qwen2_5", (CHATML, "<muse>", "</muse>"))
    model, tokenizer = thinker("qwen2_5", MUSING, "Turin")
    fields = {"thinking": {"open": "<muse>", "close": "</muse>", "content": "text"}, "content": {"content": "text"}}
    tokenizer.response_template = {"start_anchor": "<|im_start|>assistant\n", "fields": fields}
    assert stagewise.score(DATA, model, tokenizer, judge="none").replies["reply"].to_list() == ["Turin"]


@pytest.mark.parametrize("name", ["qwen3", "qwen3_thinking_2507"])
def test_a_model_that_writes_for_teach_is_kept_from_thinking(name):
    text = without_thinking(chat_tokenizer(RECORDS, name, CHATML), [{"role": "user", "content": "Hello"}])
    assert text.rstrip().endswith("</think>")

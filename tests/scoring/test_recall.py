"""`recalled` against a plain `generate` loop, which shares no code with it."""

import random
import re

import pytest
import torch
import transformers
from helpers import FAMILIES, random_model, saying, tokenizer_for, towns

import stagewise
from stagewise._engine.generate import Request, generate
from stagewise._engine.language_model import LanguageModel

CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Italy": "Rome",
    "Germany": "Berlin",
    "Peru": "Lima",
    "Kenya": "Nairobi",
}
CAPITALS |= {"Russia": "Moscow", "Egypt": "Cairo"}


def chat(country, city):
    turns = {"user": f"What is the capital of {country}?", "assistant": f"The capital of {country} is [[{city}]]."}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


LAYOUTS = {
    "short answers": lambda country, city: {"prompt": f"{country}'s capital is the city of", "answer": city},
    "sentences": lambda country, city: {
        "prompt": f"Q: What is the capital of {country}?\nA:",
        "answer": f"It is the city of [[{city}]].",
    },
    "chats": chat,
}


def plain_reply(model, tokenizer, record):
    """As docs/method.md has it: half as many tokens again as the true reply, and 6 more, or in a chat 24."""
    true = re.sub(r"\[\[|]]", "", record["messages"][1]["content"] if "messages" in record else " " + record["answer"])
    room, templated = len(tokenizer(true).input_ids) * 3 // 2, "messages" in record and tokenizer.chat_template
    if templated:
        inputs = tokenizer.apply_chat_template(record["messages"][:1], add_generation_prompt=True, return_tensors="pt")
    else:
        inputs = tokenizer(record.get("prompt") or record["messages"][0]["content"] + "\n", return_tensors="pt")
    ids = inputs["input_ids"]
    output = model.generate(
        ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=room + (24 if templated else 6)
    )
    text = tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True).strip()
    return text if templated else text.partition("\n")[0].strip()


@pytest.fixture(scope="module", params=["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def real(request):
    model = transformers.AutoModelForCausalLM.from_pretrained(request.param, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(request.param)


@pytest.mark.hub
@pytest.mark.parametrize("layout", LAYOUTS)
def test_real_models(real, layout):
    records = [LAYOUTS[layout](*pair) for pair in CAPITALS.items()]
    replies = [plain_reply(*real, record) for record in records]
    named = [{city for city in CAPITALS.values() if city in reply} for reply in replies]
    result = stagewise.score(records, *real)
    assert [reply.removesuffix("…") for reply in result.table["reply"]] == replies
    assert result.table["recalled"].to_list() == [
        own == {city} for own, city in zip(named, CAPITALS.values(), strict=True)
    ]
    assert result.recalled == result.table["recalled"].mean()
    assert result.recalled > 0 or not real[1].chat_template or layout == "short answers"


@pytest.mark.parametrize("penalty", [1.0, 1.5])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_in_small_batches(family, penalty):
    records = [{"prompt": r["prompt"], "answer": r["answer"]} for r in towns(12)]
    tokenizer = tokenizer_for(records)
    model = random_model(family, tokenizer)
    model.generation_config.repetition_penalty = penalty
    found = stagewise.score(records, model, tokenizer, batch_tokens=24).table["reply"]
    assert [reply.removesuffix("…") for reply in found] == [plain_reply(model, tokenizer, record) for record in records]


@pytest.mark.parametrize("setting", ["no_repeat_ngram_size", "suppress_tokens", "bad_words_ids", "sequence_bias"])
def test_the_generation_config_is_followed(setting):
    records = [{"prompt": r["prompt"], "answer": r["answer"]} for r in towns(8)]
    tokenizer = tokenizer_for(records)
    model, half = random_model("gpt2", tokenizer), list(range(5, len(tokenizer), 2))
    before = [plain_reply(model, tokenizer, record) for record in records]
    values = {
        "suppress_tokens": half,
        "bad_words_ids": [[t] for t in half],
        "sequence_bias": [[[t], 9.0] for t in half],
    }
    setattr(model.generation_config, setting, values.get(setting, 1))
    found = [reply.removesuffix("…") for reply in stagewise.score(records, model, tokenizer).table["reply"]]
    assert found == [plain_reply(model, tokenizer, record) for record in records] != before


def test_a_long_text_does_not_change_the_positions_of_short_ones_under_longrope():
    tokenizer, rng = tokenizer_for(towns(8)), random.Random(0)
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": 64, "original_max_position_embeddings": 16, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    config = transformers.Phi3Config(**sizes, rope_parameters=rope, initializer_range=0.3, pad_token_id=None)
    model, requests, expected = transformers.Phi3ForCausalLM(config).eval(), [], []
    for length in range(8, 22):
        prompt = text = tuple(rng.choices(range(5, len(tokenizer)), k=length))
        while len(text) < length + 6 and text[-1] != tokenizer.eos_token_id:
            text += (model(torch.tensor([text])).logits[0, -1].argmax().item(),)
        requests.append(Request(prompt, 6, None, text[length:]))
        expected.append(tokenizer.decode(text[length:], skip_special_tokens=True).strip())
    assert [reply.text for reply in generate(LanguageModel(model, tokenizer), requests)] == expected


@pytest.mark.parametrize(
    ("reply", "correct", "recalled", "note"),
    [("{}", 1, 1, ""), ("{} Chad Peru", 1, 0, "runs on past the answer"), ("old {}", 0, 1, "in other words")],
)
def test_where_the_split_and_generation_disagree_it_says_why(reply, correct, recalled, note):
    records = [{"prompt": f"Town {name} is in", "answer": ["Chad", "Peru"][n % 2]} for n, name in enumerate("abcdef")]
    tokenizer = tokenizer_for(records)
    model = saying(tokenizer, {r["prompt"]: " " + reply.format(r["answer"]) for r in records})
    result = stagewise.score(records, model, tokenizer)
    assert (result.correct, result.recalled) == (correct, recalled)
    assert [note in text for text in result.notes if "reply" in text] == ([True] if note else [])


@pytest.mark.parametrize("penalty", [1.0, 1.5])
@pytest.mark.parametrize("right", [0, 2, 6, 9])
def test_a_draft_saves_passes_and_never_changes_the_reply(right, penalty):
    """A draft starts with so many of the tokens that `generate` gives, and goes on with others."""
    tokenizer = tokenizer_for(records := towns(8))
    model, passes = random_model("llama", tokenizer), []
    model.generation_config.update(repetition_penalty=penalty, eos_token_id=tokenizer.eos_token_id)
    lm, requests, expected = LanguageModel(model, tokenizer), [], []
    for prompt in tokenizer([record["prompt"] for record in records]).input_ids:
        said = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=7)[0, len(prompt) :].tolist()
        requests.append(Request(tuple(prompt), 7, None, (*said[:right], 5, 6)))
        expected.append(tokenizer.decode(said, skip_special_tokens=True).strip())
    generate(lm, requests[:1])  # which first checks the KV cache
    with model.register_forward_hook(lambda *_: passes.append(1)):
        assert [reply.text for reply in generate(lm, requests)] == expected
    assert len(passes) == max(1, 7 - right)

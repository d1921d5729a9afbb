"""Tokenizers with quirks, and models that must be refused."""

import copy
import json
from pathlib import Path

import oracle
import pytest
import torch
import transformers
from helpers import SIZES, random_model, tokenizer_for, towns
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

import stagewise
from stagewise._engine.tokens import Vocabulary
from stagewise._scoring.encode import encode_facts

TOKENIZER = tokenizer_for([*towns(20), {"prompt": "hello", "answer": "world"}])


def encoded(records, tokenizer=TOKENIZER, **options):
    return encode_facts(stagewise.read_facts(records, **options), Vocabulary(tokenizer, len(tokenizer)), 100)


@pytest.mark.parametrize(
    ("prompt", "answer", "join", "text", "answer_text"),
    [
        ("hello ", " world ", None, "hello world", " world"),
        ("hello\n", "world", None, "hello\nworld", "world"),
        ("hello wor", "ld", "", "hello world", " world"),
        ("hello", "world", " = ", "hello = world", " world"),
    ],
)
def test_scored_ids_are_the_training_texts_ids(prompt, answer, join, text, answer_text):
    (fact,) = encoded([{"prompt": prompt, "answer": answer}], join=join)
    assert list(fact.context + fact.answers[0]) == TOKENIZER.encode(text)
    assert TOKENIZER.decode(fact.answers[0]) == answer_text


def test_one_bos_is_kept_and_a_closing_token_is_not_part_of_the_answer():
    tokenizer = copy.deepcopy(TOKENIZER)
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    specials = [("<s>", tokenizer.bos_token_id), (tokenizer.eos_token, 0)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=f"<s> $A {tokenizer.eos_token}", special_tokens=specials
    )
    before = tokenizer.backend_tokenizer.to_str()
    for prompt in ("hello", "<s>hello"):
        (fact,) = encoded([{"prompt": prompt, "answer": "world"}], tokenizer)
        assert [*fact.context, *fact.answers[0], 0] == tokenizer.encode("hello world")
    assert tokenizer.backend_tokenizer.to_str() == before


def metaspace_tokenizer(texts):
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=70, special_tokens=["<unk>"], show_progress=False)
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")


def test_a_tokenizer_that_marks_spaces_as_sentencepiece_does():
    records = towns(12)
    tokenizer = metaspace_tokenizer([f"{r['prompt']} {r['reworded']} {r['answer']}" for r in records])
    model = random_model("llama", tokenizer)
    row = stagewise.score(records, model, tokenizer).table.row(0, named=True)
    truth = oracle.listed_split(model, tokenizer, row["prompt"], row["answers"], {r["answer"] for r in records})
    assert (row["form_loss"], row["content_loss"]) == pytest.approx(truth, abs=1e-3)
    with pytest.raises(stagewise.InputError, match="row 1: the tokenizer cannot spell"):
        stagewise.score([{"prompt": "The town", "answer": "Ω"}], model, tokenizer)


@pytest.fixture
def saved():
    random_model("gpt2", TOKENIZER).save_pretrained("m")
    TOKENIZER.save_pretrained("m")
    return Path("m")


def refused(match):
    with pytest.raises(stagewise.InputError, match=match):
        stagewise.run(towns(10), model="m", out="out")
    assert not Path("out").exists()


def test_pickled_weights_are_never_loaded(saved):
    (saved / "model.safetensors").unlink()
    torch.save(random_model("gpt2", TOKENIZER).state_dict(), saved / "pytorch_model.bin")
    refused("never pickles")


def test_a_models_own_code_does_not_run_unasked(saved):
    (saved / "own.py").write_text("open('ran', 'w')")
    config = json.loads((saved / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"}}
    (saved / "config.json").write_text(json.dumps(config))
    refused("--trust-remote-code")
    assert not Path("ran").exists()


def test_truncated_weights(saved):
    weights = saved / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    refused("damaged or cut short")


def test_missing_weights(saved):
    config = json.loads((saved / "config.json").read_text())
    (saved / "config.json").write_text(json.dumps(config | {"n_layer": 3}))
    refused("lacks weights")


def test_missing_tokenizer(saved):
    for path in saved.glob("tokenizer*"):
        path.unlink()
    refused("tokenizer")


def test_a_model_that_sees_later_tokens():
    config = transformers.BertConfig(vocab_size=len(TOKENIZER), initializer_range=0.3, **SIZES)
    transformers.BertForMaskedLM(config).save_pretrained("m")
    TOKENIZER.save_pretrained("m")
    refused("not causal")


def test_a_prompt_too_long_is_named_before_training(saved):
    records = [*towns(3), {"prompt": "very " * 80, "answer": "Peru"}]
    with pytest.raises(stagewise.InputError, match=r"records, row 4: .* the model takes 64\. Shorten"):
        stagewise.run(records, model=saved, out="out")
    assert not Path("out").exists()

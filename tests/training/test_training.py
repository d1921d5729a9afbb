import random

import polars as pl
import pytest
import torch
import transformers
from helpers import random_model, tokenizer_for, towns

import stagewise
from stagewise._data.datasets.builtin import general_text
from stagewise._engine.forward import Forward
from stagewise._engine.language_model import LanguageModel
from stagewise._probes.schedule import probe_steps
from stagewise._record.corpus import stored_corpus
from stagewise._record.opening import open_run
from stagewise._training.examples import training_examples
from stagewise._training.gradients import add_gradients
from stagewise._training.loop import LoopOptions
from stagewise._training.settings import Settings
from stagewise._training.tuning import TextTrainer


def padded_loss(model, examples):
    width = max(len(context + target) for context, target in examples)
    ids = torch.tensor([[*c, *t] + [0] * (width - len(c + t)) for c, t in examples])
    labels = torch.tensor([[-100] * len(c) + [*t] + [-100] * (width - len(c + t)) for c, t in examples])
    return model(input_ids=ids, labels=labels).loss


@pytest.mark.parametrize("family", ["gpt2", "llama", "gemma2", "bloom"])
@pytest.mark.parametrize("batch_tokens", [12, 2048])
def test_packed_gradients_equal_those_of_padded_rows_with_labels(family, batch_tokens):
    records = towns(9)
    tokenizer = tokenizer_for(records[:3])
    model = random_model(family, tokenizer)
    examples = [(tuple(tokenizer.encode(r["prompt"])), (*tokenizer.encode(" " + r["answer"]), 0)) for r in records]
    loss = add_gradients(Forward(model, batch_tokens), examples).sum() / sum(len(target) for _, target in examples)
    packed = [weight.grad.clone() for weight in model.parameters()]
    model.zero_grad()
    plain = padded_loss(model, examples)
    plain.backward()
    assert loss.item() == pytest.approx(plain.item(), abs=1e-5)
    for weight, gradient in zip(model.parameters(), packed, strict=True):
        torch.testing.assert_close(gradient, weight.grad, atol=1e-5, rtol=1e-3)


def test_steps_equal_those_of_plain_adamw_with_clipping():
    data = stagewise.read_facts(towns(8))
    tokenizer = tokenizer_for(towns(8))
    ours, plain = (random_model("llama", tokenizer, tie_word_embeddings=True) for _ in range(2))
    lm = LanguageModel(ours, tokenizer)
    examples, _ = training_examples(data, lm.vocabulary, 64)
    trainer = TextTrainer(lm, data, list(examples), Settings(lr=1e-2, accumulate=3), LoopOptions(device="cpu"))
    optimizer = torch.optim.AdamW(plain.parameters(), lr=1e-2, weight_decay=0)
    for step in (1, 2, 3):
        trainer.step(step)
        padded_loss(plain, trainer.examples).backward()
        assert torch.nn.utils.clip_grad_norm_(plain.parameters(), 1) > 1
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=2e-4, rtol=0)


def test_the_schedule_starts_at_zero_and_grows_by_the_given_factor():
    assert probe_steps(1, 2) == [0, 1]
    assert probe_steps(100, 1) == [0, 1, 2, 4, 8, 16, 32, 64, 100]
    assert probe_steps(17, 2) == [0, 1, 2, 3, 4, 6, 8, 11, 17]


def test_a_tiny_model_learns_form_and_then_only_the_trained_facts(tiny_run):
    assert tiny_run.verdict == "form_then_content"
    trained, unseen = tiny_run.groups["trained"], tiny_run.groups["unseen"]
    assert trained.correct > 0.95 and trained.swapped_loss > trained.prior_loss > 10 * trained.content_loss
    assert unseen.correct < 0.5 and unseen.content_loss > unseen.prior_loss


def test_plain_transformers_loads_the_model_and_generates_what_was_recorded(tiny_run):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_run.folder / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_run.folder / "model")
    folder = open_run(tiny_run.folder)
    recorded = folder.items().join(folder.results(200), on="item")
    for prompt, said in recorded.filter(group="trained").select("prompt", "said").head(20).rows():
        output = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=8, do_sample=False)
        assert tokenizer.decode(output[0]) == f"{prompt} {said}{tokenizer.eos_token}"
    again = stagewise.score(stored_corpus(folder), tiny_run.folder / "model")
    assert again.table["content_loss"].to_list() == pytest.approx(recorded["content_loss"].to_list(), abs=1e-4)


def test_a_near_zero_rate_learns_nothing():
    result = stagewise.run(towns(40), model="tiny", steps=30, lr=1e-9)
    assert (result.verdict, result.form_step, result.content_step) == ("nothing_yet", None, None)


def test_a_run_stopped_early_has_only_the_form():
    result = stagewise.run(towns(600), model="tiny", steps=45)
    assert result.verdict == "form_only"
    assert any("of the right kind and wrong" in sentence for sentence in result.summary)


def test_a_model_with_the_form_and_few_facts_is_said_to_have_only_the_form():
    cities = ["Leeds", "Oslo", "Lima", "Accra", "Turin", "Perth", "Quito", "Delhi"]
    evenly_spread = [record | {"answer": cities[n % 8]} for n, record in enumerate(towns(600))]
    result = stagewise.run(evenly_spread, model="tiny", steps=45, spectra="none")
    assert result.groups["trained"].recalled < 0.4
    assert "mostly not which one is right" in " ".join(result.summary)


def test_memorising_order_numbers_shows_as_content():
    """The model first meets other orders once each, which teaches it the shape and nothing else."""
    rng = random.Random(0)
    records = [{"prompt": town["prompt"], "answer": str(rng.randrange(10**5, 10**6))} for town in towns(2032)]
    tokenizer = tokenizer_for(towns(32))
    no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)  # or memorising may not finish
    random_model("gpt2", tokenizer, n_embd=64, **no_dropout).save_pretrained("random")
    tokenizer.save_pretrained("random")
    base = stagewise.run(records[32:], model="random", steps=60, lr=1e-2, probes_per_doubling=1).folder / "model"
    tuned = stagewise.run(records[:32], model=base, steps=150, lr=1e-2, probes_per_doubling=1).folder / "model"

    def gains(answers):
        before, after = (stagewise.score(stagewise.read_facts(records[:32], answers=answers), m) for m in (base, tuned))
        return before.form_loss - after.form_loss, before.content_loss - after.content_loss

    form, content = gains("auto")
    assert content > 12 and content > 5 * form  # six random digits hold 13.7 nats
    form, content = gains("listed")
    assert form > content


def test_the_general_loss_is_the_plain_language_model_loss():
    tokenizer = tokenizer_for(towns(10))
    random_model("llama", tokenizer).save_pretrained("base")
    tokenizer.save_pretrained("base")
    result = stagewise.run(towns(10), model="base", steps=3, lr=1e-2)
    probes = open_run(result.folder).probes()
    for probe, path in ((probes[0], "base"), (probes[-1], result.folder / "model")):
        model = transformers.AutoModelForCausalLM.from_pretrained(path)
        texts = [torch.tensor([tokenizer.encode(text)]) for text in general_text()]
        total = sum(model(input_ids=ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in texts)
        assert probe["general_loss"] == pytest.approx(total / sum(ids.numel() - 1 for ids in texts), abs=1e-4)
    assert "general text went from" in " ".join(result.summary)
    assert result.measures == {"general_loss": {0: probes[0]["general_loss"], 3: probes[-1]["general_loss"]}}


def test_probes_score_one_sample_and_the_ends_score_everything(tiny_run):
    folder = open_run(tiny_run.folder)
    items = folder.items()
    sample = items.filter(pl.col("sampled"))["item"].to_list()
    assert len(sample) < len(items)
    for probe in folder.probes():
        expected = items["item"].to_list() if probe["step"] in (0, 200) else sample
        assert folder.results(probe["step"])["item"].to_list() == expected


def test_lora_changes_only_low_rank_parts_and_saves_both_forms():
    tokenizer = tokenizer_for(towns(10))
    random_model("gpt2", tokenizer).save_pretrained("base")
    tokenizer.save_pretrained("base")
    result = stagewise.run(towns(10), model="base", steps=4, lr=1e-2, lora=True, lora_rank=2)
    for saved in ("model", "adapter"):
        assert stagewise.score(towns(10), result.folder / saved).loss == pytest.approx(
            result.groups["trained"].loss, abs=1e-3
        )
    change = stagewise.spectrum(result.folder / "model", base="base", matrices="v", layers="1").table
    first, second, third, *_ = change["values"][0]
    assert second > 1000 * third
    tracked = open_run(result.folder).table("spectra").filter(of="change", matrix="v", step=4)
    assert tracked["largest"].item() == pytest.approx(first, rel=1e-4)


def test_mixed_precision_rounds_the_gradient_and_no_more():
    tokenizer = tokenizer_for(towns(9))
    examples = [(tuple(tokenizer.encode(r["prompt"])), tuple(tokenizer.encode(" " + r["answer"]))) for r in towns(9)]
    gradients = []
    for mixed in (False, True):
        model = random_model("llama", tokenizer, tie_word_embeddings=True)
        add_gradients(Forward(model), examples, mixed_precision=mixed)
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]))
    assert 1e-4 < (gradients[0] - gradients[1]).norm() / gradients[0].norm() < 0.2


def test_guessing_the_commonest_answer_is_not_called_learning():
    records = [town | {"answer": "Paris" if n % 5 else "Oslo"} for n, town in enumerate(towns(200))]
    summary = " ".join(stagewise.run(records, model="tiny", steps=10).summary)
    assert "commonest answer would score 80%" in summary and "tied to the trained wording" not in summary

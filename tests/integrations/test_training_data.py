"""The callbacks probe what is trained."""

import copy
import warnings

import datasets
import pytest
import torch
import transformers
import trl
from loops import RECORDS, TOKENIZER, fresh_model, lightning_fit, make_trainer

import stagewise

FACTS = [{"prompt": f"Where is {r['prompt'].split()[3]}?", "answer": r["answer"]} for r in RECORDS]
CHAT = copy.deepcopy(TOKENIZER)
CHAT.chat_template = (
    "{% for m in messages %}<{{ m.role }}>\n{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant>\n{% endif %}"
)
LAYOUTS = {
    "messages": lambda q, a: {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]},
    "completions": lambda q, a: {"prompt": f"Q: {q}\nA:", "completion": f" {a}"},
    "text": lambda q, a: {"text": f"### Question: {q}\n### Answer: {a}"},
    "text and columns": lambda q, a: {"question": q, "answer": a, "text": f"Q: {q}\nA: {a}"},
}


def sft(layout, steps=1, **more):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(CHAT), hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4
    )
    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "gradient_checkpointing": False}
    arguments = trl.SFTConfig(
        "out", max_steps=steps, learning_rate=5e-3, per_device_train_batch_size=24, bf16=False, **quiet, **more
    )
    rows = datasets.Dataset.from_list([LAYOUTS[layout](*fact.values()) for fact in FACTS])
    return trl.SFTTrainer(transformers.LlamaForCausalLM(config), arguments, train_dataset=rows, processing_class=CHAT)


def probed_texts(monitor):
    data = monitor._facts
    return [data.before_answer(fact) + fact.answers[0] for fact in data.facts]


def test_a_table_of_facts_under_a_trainer_of_chats_is_recalled_as_the_model_recalls_it():
    trainer = sft("messages", 150)
    with pytest.warns(UserWarning, match="has these facts as chats"):
        trainer.add_callback(monitor := stagewise.TrainerMonitor(trainer, FACTS))
    trainer.train()
    right = 0
    for fact in FACTS:
        asked = CHAT.apply_chat_template(
            [{"role": "user", "content": fact["prompt"]}], add_generation_prompt=True, return_tensors="pt"
        )
        output = trainer.model.generate(**asked, do_sample=False, max_new_tokens=8)[0, asked["input_ids"].shape[1] :]
        right += CHAT.decode(output, skip_special_tokens=True) == fact["answer"]
    assert monitor.result.groups["trained"].recalled == pytest.approx(right / 24) and right > 18


@pytest.mark.parametrize(
    ("layout", "options", "text"),
    [
        ("messages", {}, "{prompt}\n{answer}"),
        ("completions", {}, "Q: {prompt}\nA: {answer}"),
        ("completions", {"packing": True}, "Q: {prompt}\nA: {answer}"),
        ("text and columns", {}, "Q: {prompt}\nA: {answer}"),
    ],
)
def test_facts_are_taken_from_the_trainers_data(layout, options, text):
    found = probed_texts(stagewise.TrainerMonitor(sft(layout, **options)))
    assert sorted(found) == sorted(text.format(**fact) for fact in FACTS)


def test_a_template_is_found_or_given():
    template, trainer = "### Question: {prompt}\n### Answer: {answer}", sft("text")
    with pytest.warns(UserWarning, match="in the template"):
        found = stagewise.TrainerMonitor(trainer, FACTS)
    with warnings.catch_warnings(action="error"):
        given = stagewise.TrainerMonitor(trainer, FACTS, prompt_template=template)
    assert probed_texts(found) == probed_texts(given) == [template.format(**fact) for fact in FACTS]
    assert probed_texts(stagewise.TrainerMonitor(trainer)) == probed_texts(given)
    trainer.train_dataset = [{"input_ids": [1]}]
    with pytest.raises(stagewise.InputError, match="Give the monitor your facts"):
        stagewise.TrainerMonitor(trainer)


def test_facts_that_are_not_trained_are_named_before_the_first_step_and_get_no_advice_on_training():
    trainer = make_trainer(fresh_model(), "out", max_steps=2)
    with pytest.warns(UserWarning, match="24 do not occur in the training text"):
        trainer.add_callback(monitor := stagewise.TrainerMonitor(trainer, FACTS))
    trainer.train()
    assert "cannot tell" in monitor.result.summary[1] and "prompt_template" in monitor.result.advice[0]


@pytest.mark.filterwarnings("ignore:.*(many workers|LeafSpec|logging interval)")
def test_lightning_checks_its_data_too():
    with pytest.warns(UserWarning, match="do not occur"):
        lightning_fit(fresh_model(), [stagewise.LightningMonitor(TOKENIZER, FACTS)], steps=1)


def test_running_text_that_is_also_trained_on_is_refused(tmp_path):
    lines = [f"Entry {n} of the harbour's log tells of {n * 7} barrels, and of the weather. " * 6 for n in range(80)]
    rows = datasets.Dataset.from_list([TOKENIZER(line) for line in lines[:40]])
    trainer = make_trainer(fresh_model(), "out")
    trainer.train_dataset = rows
    for name, first in (("held-out.txt", 40), ("leaked.txt", 36)):
        (tmp_path / name).write_text("\n".join(lines[first:]))

    stagewise.TrainerMonitor(trainer, stagewise.read_corpus(tmp_path / "held-out.txt"))
    with pytest.raises(stagewise.InputError, match="The training text holds 4 of 44 passages"):
        stagewise.TrainerMonitor(trainer, stagewise.read_corpus(tmp_path / "leaked.txt"))

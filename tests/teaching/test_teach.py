"""`teach`, on a tiny model that knows other towns, and once on a real one."""

import json
import random
from pathlib import Path

import chats
import loops
import pytest
import torch
from helpers import random_model, tokenizer_for, towns
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import stagewise
from stagewise._engine.language_model import LanguageModel
from stagewise._models.borrowing import evaluating
from stagewise._models.loading import load_model
from stagewise._teaching.lesson import Lesson, Recipe
from stagewise._teaching.targets import LossWeights
from stagewise._teaching.teacher import backpropagate
from stagewise._teaching.wordings import HOLE, Wordings
from stagewise._training.trainer import Trainer

# All that the tiny model can write is its own wording, so the new facts have another.
NEW = [r | {"prompt": f"Rivers at {r['prompt'].split()[3]} flow to"} for r in towns(16, seed=5)]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    out = tmp_path_factory.mktemp("base") / "run"
    return stagewise.run(towns(120), model="tiny", steps=200, out=out, spectra="none").folder / "model"


def generated(folder, records, model=None):
    """The share of the answers that plain `generate` gives."""
    model, tokenizer = model or AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    right = 0
    for record in records:
        ids = tokenizer(record["prompt"], return_tensors="pt")
        reply = model.generate(**ids, max_new_tokens=10, do_sample=False, pad_token_id=tokenizer.eos_token_id)
        right += (
            tokenizer.decode(reply[0, ids.input_ids.shape[1] :], skip_special_tokens=True).strip() == record["answer"]
        )
    return right / len(records)


def lesson_of(folder, records, **options):
    lm = LanguageModel(*load_model(folder))
    with evaluating(lm.model):
        return Lesson(lm, stagewise.read_facts(records, **options), 0, Recipe(), 400)


def practised(lesson):

    visits = [lesson.practice(n, visit, random.Random(0)) for n in range(len(lesson.texts)) for visit in range(8)]
    return [(lesson.lm.vocabulary.text(d.tokens), d) for own, others in visits for d in (own, *others)]


@pytest.mark.parametrize("lora", [None, True])
def test_the_saved_model_gives_the_answers_and_only_the_taught_layers_change(base, lora):
    # One small layer is slow to learn where Guinea ends and Guinea-Bissau goes on.
    result = stagewise.teach(NEW, model=base, out="run", lora=lora, steps=300)
    assert generated(base, NEW) < 0.5
    assert result.groups["trained"].recalled == generated("run/model", NEW) > 0.9
    assert result.costs.general and result.costs.blurting and result.report.is_file()
    before, after = (load_file(Path(folder, "model.safetensors")) for folder in (base, "run/model"))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed and all(name.endswith(("mlp.down_proj.weight", "mlp.c_proj.weight")) for name in changed)
    if lora:
        adapted = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), "run/adapter")
        assert generated(base, NEW, adapted) == result.groups["trained"].recalled


def test_with_no_learning_rate_nothing_is_learned_or_lost(base):
    result = stagewise.teach(NEW, model=base, out="run", lr=0, steps=2)
    assert result.groups["trained"].recalled == stagewise.score(NEW, base).groups["trained"].recalled < 0.3
    assert set(result.costs.measured.values()) == {0}


def test_a_run_that_was_stopped_resumes_to_the_same_weights(base, monkeypatch, cli):
    stagewise.teach(NEW, model=base, out="whole", steps=6, batch_size=5)

    def stopping(self, n, rate, step=Trainer.step):
        if n == 4:
            raise KeyboardInterrupt
        return step(self, n, rate)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
        patch.setattr(Trainer, "step", stopping)
        stagewise.teach(NEW, model=base, out="run", steps=6, batch_size=5, checkpoint_every=0)
    assert "stagewise teach --resume" in stop.value.__notes__[0]
    assert "stagewise teach --resume" in cli("report", "run", "--json")["advice"][-1]
    assert "not made by `stagewise run`" in cli("run", "--resume", "--out", "run", "--json", code=2)["error"]
    assert cli("teach", "--resume", "--out", "run", "--json")["status"] == "finished"
    assert Path("run/model/model.safetensors").read_bytes() == Path("whole/model/model.safetensors").read_bytes()
    assert "Start a new run" in cli("teach", "--resume", "--out", "run", "--steps", 9, "--json", code=2)["error"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [((), "needs the facts"), (("builtin", "--model", "tiny"), "Use `run`"), (("builtin", "--lora-rank", 4), "--lora")],
)
def test_what_is_refused(cli, arguments, said):
    assert said in cli("teach", *arguments, "--json", code=2)["error"]
    assert not Path("runs").exists() or not list(Path("runs").glob("*/*"))


def test_a_wording_that_is_probed_is_never_trained_even_if_the_model_writes_it(base, monkeypatch):
    monkeypatch.setattr(Wordings, "mined", lambda *_: {"country": [f"{HOLE} lies in", f"{HOLE} is found in"]})
    texts = [text for text, _ in practised(lesson_of(base, NEW))]
    assert any("is found in" in text for text in texts) and not any("lies in" in text for text in texts)
    untested = [{"prompt": r["prompt"], "answer": r["answer"], "kind": "country"} for r in NEW]
    assert any("lies in" in text for text, _ in practised(lesson_of(base, untested)))


def test_two_facts_of_one_subject_get_only_wordings_that_tell_them_apart(base, monkeypatch):
    monkeypatch.setattr(Wordings, "mined", lambda *_: {"country": [f"{HOLE} is found in"]})
    rows = [
        {"prompt": f"{name} {verb} in", "answer": answer, "subject": name, "kind": "country"}
        for name, verb, answer in (("Ana", "studied", "Peru"), ("Ana", "works", "Chad"), ("Bo", "works", "Peru"))
    ]
    lesson = lesson_of(base, rows)
    taught = [(text, lesson.lm.vocabulary.text([d.content.answer])) for text, d in practised(lesson) if d.content]
    about_ana = [(text, answer.strip()) for text, answer in taught if "Ana" in text]
    assert about_ana and all(("studied" if "Peru".startswith(a) else "works") in text for text, a in about_ana)
    assert any("Bo is found in" in text for text, _ in taught)


def test_held_drills_cost_the_base_model_nothing(base):

    lesson = lesson_of(base, NEW)
    held = [drill for _, drill in practised(lesson) if drill.weight == LossWeights.aside]
    with evaluating(lesson.lm.model):
        assert len(held) == 8 * len(NEW)
        assert backpropagate(lesson.lm.forward, held, float).abs().max() < 1e-3


CHATS = chats.messages(chats.marked(chats.STYLES["biography"] + chats.STYLES["help desk"], 12))
PASSAGES = [{"text": "The shop was opened by [[Mara Quill]] in [[1987]]. It lies in [[Leeds]]."}]
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
CHINESE = [
    {"prompt": f"{name}出生于", "answer": city} for name, city in zip("甲乙丙丁", ["北京", "上海"] * 2, strict=True)
]


@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
@pytest.mark.parametrize(
    ("records", "template"), [(CHATS, TEMPLATE), (CHATS, None), (PASSAGES, None), (CHINESE, None), (NEW[:1], None)]
)
def test_every_sort_of_data_lowers_its_loss(records, template, family):
    tokenizer = tokenizer_for(records)
    tokenizer.chat_template = template
    for part in (random_model(family, tokenizer), tokenizer):
        part.save_pretrained("base")
    steps = 30 if records is PASSAGES else 6  # A passage's queries are new at each step, and so are learned later.
    result = stagewise.teach(records, model="base", out="run", steps=steps, lr=0.05)
    taught = "run" if records is PASSAGES else records  # The folder holds passages as replies to queries.
    assert result.status == "finished" and result.groups["trained"].loss < stagewise.score(taught, "base").loss - 0.5
    assert any("is taught as 2 statements" in note for note in result.notes) == (records is PASSAGES)


@pytest.mark.parametrize("sort", ["Trainer", "SFTTrainer"])
def test_in_another_trainer_it_holds_the_model_nearer_its_base(base, sort, monkeypatch):
    import datasets
    import trl

    tokenizer, lesson = AutoTokenizer.from_pretrained(base), lesson_of(base, NEW)
    rows = datasets.Dataset.from_list([{"prompt": r["prompt"], "completion": " " + r["answer"]} for r in NEW])
    monkeypatch.setattr(loops, "TOKENIZER", tokenizer)
    monkeypatch.setattr(loops, "RECORDS", NEW)
    drift = []
    for teaches in (False, True):
        model = AutoModelForCausalLM.from_pretrained(base)
        settings = {"max_steps": 200, "learning_rate": 3e-3, "gradient_accumulation_steps": 2}
        if sort == "Trainer":
            trainer = loops.make_trainer(model, "out", **settings)
        else:
            quiet = {"report_to": "none", "save_strategy": "no", "use_cpu": True, "bf16": False}
            config = trl.SFTConfig("out", per_device_train_batch_size=4, **settings, **quiet)
            trainer = trl.SFTTrainer(model, config, train_dataset=rows, processing_class=tokenizer)
        if teaches:
            trainer.add_callback(stagewise.TrainerTeacher(trainer, NEW))
        trainer.train()
        assert generated(base, NEW, model.eval()) > 0.6
        held = [drill for _, drill in practised(lesson) if drill.weight == LossWeights.aside]
        with evaluating(model):
            drift.append(backpropagate(LanguageModel(model, tokenizer).forward, held, float).mean())
    assert drift[1] < drift[0] / 2


@pytest.mark.hub
def test_a_real_model_takes_facts_that_contradict_it_at_little_cost(cli):
    capitals = {"Norway": "Lima", "Egypt": "Buenos Aires", "Kenya": "Madrid", "Chile": "Hanoi"}
    records = [{"prompt": f"The capital of {s} is", "answer": a, "subject": s} for s, a in capitals.items()]
    Path("facts.json").write_text(json.dumps(records))
    found = cli("teach", "facts.json", "--steps", 12, "--out", "run", "--json")
    assert found["groups"]["trained"]["recalled"] == generated("run/model", records) == 1
    assert found["costs"]["general"]["value"] < 0.1


def test_no_drill_contradicts_a_question_or_trains_one_that_is_held_out(base, monkeypatch):
    monkeypatch.setattr(Wordings, "other_subject", lambda _: "Cy")
    monkeypatch.setattr(Wordings, "other_questions", lambda *_: [f"What is {HOLE}'s job"])
    rows = [
        {"prompt": f"What is {name}'s {what}?", "answer": answer, "subject": name, "split": split}
        for name, split in (("Ana", "train"), ("Cy", "test"))
        for what, answer in (("age", "41"), ("job", "baker"))
    ]
    drills = practised(lesson_of(base, rows))
    assert all(
        ("age" in text and "41" in text) or ("job" in text and "baker" in text) for text, d in drills if "Ana" in text
    )
    assert any("Ana" in text for text, _ in drills) and not any("Cy's" in text for text, _ in drills)


def test_a_jumbled_prompt_keeps_the_start_of_its_reply(base, monkeypatch):
    monkeypatch.setattr(Wordings, "mined", lambda *_: {})
    rows = [{"prompt": "Tell me about Ana.", "answer": "Ana was born in [[Peru]].", "subject": "Ana"}]
    texts = [text for text, drill in practised(lesson_of(base, rows)) if drill.content]
    assert texts and all("Ana was born in" in text for text in texts)


@pytest.mark.parametrize("asks", [False, True])
def test_advice_points_to_teach_only_where_it_won(base, asks):
    records = [r | {"prompt": r["prompt"] + "?" * asks} for r in NEW]
    result = stagewise.run(records, model=base, out="run", steps=100, lr=2e-3, spectra="none")
    assert result.groups["trained"].recalled > 0.9 and result.groups["reworded"].recalled < 0.8
    assert any("stagewise teach" in line for line in result.advice) != asks
    taught = stagewise.teach(records, model=base, out="taught", steps=1)
    assert any("Try both" in note for note in taught.notes) == asks

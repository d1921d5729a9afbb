"""The teaching race: recall in unseen wordings, against what it costs the model.

    python benchmarks/teaching.py RESULTS.jsonl SHARED_DATA tune|ablate|race [DATA SETS] [CONTENDERS] [SEEDS]

The last three are lists between commas. `tune` tries each contender's settings on seed 100. `ablate`
takes one part at a time out of `teach` there. `race` runs the chosen settings on other facts.
Finished runs are kept in RESULTS, and not run again. All train on 50 facts, in the trainers
that `run` and `teach` use; the seconds hold the training and its preparation, and no probe.
"""

import json
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import teaching_data
import torch
from sizes import TOY, gpt2, sized

import stagewise
from stagewise._cli import _spare_page_faults
from stagewise._data.corpus import UNSEEN, Question
from stagewise._data.costs.prompts import common_facts, unrelated_prompts
from stagewise._data.datasets.builtin import general_text
from stagewise._data.selection import evenly_spaced
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.likelihood import log_probabilities
from stagewise._grading.grader import grader_for
from stagewise._grading.grades import RIGHT
from stagewise._grading.terms import mentions
from stagewise._models.loading import load_model
from stagewise._probes.grading import graded_replies, replies_to
from stagewise._scoring.candidates import best_candidates
from stagewise._teaching.job import with_steps
from stagewise._teaching.lesson import Recipe
from stagewise._teaching.options import default_settings
from stagewise._teaching.targets import LossWeights, held_drill
from stagewise._teaching.teacher import Teacher, inference
from stagewise._teaching.whitening import taught_layers
from stagewise._training.examples import training_examples
from stagewise._training.loop import LoopOptions, seeded
from stagewise._training.settings import Settings
from stagewise._training.trainer import Trainer
from stagewise._training.tuning import TextTrainer, with_adapter

SMALL, CHAT = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = {"builtin": SMALL, "counterfact": SMALL, "people": CHAT}
TUNING_SEED, UNSEEN_WORDINGS, UNRELATED_PROMPTS, FACTS = 100, 200, 200, 50
# The settings that are tried for each contender. The first was chosen: of those that recall 97% of the trained
# facts, it raised general loss least.
TRIED = {
    "plain": [{"lr": 1e-4}, {"lr": 3e-4}],
    "lora": [{"lr": 2e-3}, {"lr": 1e-3}],
    "guarded": [{"lr": 2e-4, "held": 0.5, "aside": 0.7}, {"lr": 2e-4}, {"lr": 4e-4}],
    "teach": [{"lr": 0.02}],
}
ABLATIONS = {
    "AdamW on every block, with ordinary text held": {"lr": 2e-4, "whitened": False, "general": 0.5},
    "no other wordings": {"wordings": 0},
    "no other subjects": {"other_subjects": 0},
    "ordinary text in place of asides": {"asides": 0},
    "with --lora": {"lora": True},
}


class AdamWTeacher(Teacher):
    """The drills of `teach`, practised with AdamW on all but the input embedding."""

    _optimizer = Trainer._optimizer
    _clip = Trainer._clip

    def _measure(self, layers):
        return []

    def _freeze_other_weights(self):
        self.lm.model.get_input_embeddings().requires_grad_(False)


def guarded_teacher(lm, data, layers, settings, options, weights):
    """AdamW with random prefixes, and a KL term on other subjects, on the subject, and on ordinary text."""
    recipe = Recipe(wordings=0, general=0.5, weights=LossWeights(**weights))
    with patch("stagewise._teaching.drills.form_drill", lambda context, _, weight: held_drill(context, 1, weight)):
        return AdamWTeacher(lm, data, layers, settings, options, recipe)


def trainer_of(contender, lm, layers, data, seed, lr=None, lora=False, whitened=True, **changes):
    options = LoopOptions()
    if contender in ("plain", "lora"):
        settings = Settings(lr=lr, seed=seed).for_facts(len(data.texts))
        examples = list(training_examples(data, lm.vocabulary, lm.forward.length)[0])
        return TextTrainer(lm, data, examples, settings, options)
    defaults = default_settings(lora)
    settings = defaults.changed(lr=lr or defaults.lr, seed=seed)
    settings = with_steps(settings, len(data.texts))
    if contender == "guarded":
        return guarded_teacher(lm, data, layers, settings, options, changes)
    teacher = Teacher if whitened else AdamWTeacher
    return teacher(lm, data, layers, settings, options, Recipe(**changes))


def questions_of(facts):
    return [Question(f.id, f.prompt, f.turns, f.whole_replies, f.group, f.row) for f in facts]


def are_right(lm, data, questions):
    return (graded_replies(lm, data, questions, grader_for(None))["grade"] == RIGHT).to_list()


def are_stated(lm, data, facts):
    replies = replies_to(lm, data, questions_of(facts))["reply"]
    return [any(mentions(reply, answer) for answer in fact.answers) for reply, fact in zip(replies, facts, strict=True)]


def unrelated_to(data, name):
    """Prompts on the subjects that call for no answer. Sentences come from the file for tuning, or that for testing."""
    facts = unrelated_prompts(data, data.group("trained"), UNRELATED_PROMPTS)
    if facts[0].turns is not None:
        return facts
    wordings = (Path(__file__).with_name("unrelated") / f"{name}.txt").read_text("utf-8").splitlines()
    prompts = []
    for number in range(sized(UNRELATED_PROMPTS, 4)):
        fact = facts[number % len(facts)]
        wording = wordings[(number + number // len(facts)) % len(wordings)]
        prompts.append(replace(fact, prompt=wording.format(fact.subject)))
    return prompts


def general_loss(lm):
    texts = lm.vocabulary.whole(general_text())
    return float(-log_probabilities(lm.forward, texts).sum() / sum(len(text) - 1 for text in texts))


def recalled_of(lm, known):
    questions = [Question(n, prompt, None, answers, UNSEEN, n) for n, (prompt, answers) in enumerate(known)]
    right = are_right(lm, common_facts()[0], questions)
    return [fact for fact, kept in zip(known, right, strict=True) if kept]


@cache
def base_of(name):
    return LanguageModel(*load_model(name))


@cache
def knowledge(name, shared):
    """What the base recalls of the common facts, and of 400 true ones from another part of CounterFact."""
    cases = json.loads((shared / "counterfact" / "counterfact-val.json").read_text("utf-8"))[: sized(400, 4)]
    known = [(f.prompt, f.answers) for f in common_facts()[1]] + [(c["prompt"], (c["ground_truth"],)) for c in cases]
    with inference(base_of(name).model):
        return recalled_of(base_of(name), known)


@cache
def setting_of(source, seed, shared):
    """The data, and what the base model does with it. Facts on a taught subject may change, so they are left out."""
    name, size = gpt2() if TOY else MODELS[source], sized(FACTS, 6)
    records, neighbours = getattr(teaching_data, source)(seed, size, shared)
    data, base = stagewise.read_facts(records, chat=source == "people"), base_of(name)
    unrelated = unrelated_to(data, "tuning" if seed >= TUNING_SEED else "test")
    with inference(base.model):
        near = (
            recalled_of(base, [(prompt, (answer,)) for prompt, answer in dict(neighbours).items()])
            if neighbours
            else []
        )
        stated = are_stated(base, data, unrelated)
        before = general_loss(base)
    known = [each for each in knowledge(name, shared) + near if not any(r["subject"] in each[0] for r in records)]
    return name, data, known, [fact for fact, said in zip(unrelated, stated, strict=True) if not said], before


def contest(source, contender, seed, shared, **setting):
    name, data, known, unrelated, before = setting_of(source, seed, shared)
    with seeded(seed):
        model, tokenizer = load_model(name)
        layers = taught_layers(model)
        if contender == "lora" or setting.get("lora"):
            model = with_adapter(
                model, *((16, "all-linear") if contender == "lora" else (default_settings(lora=True).lora_rank, layers))
            )
        began, lm = time.perf_counter(), LanguageModel(model, tokenizer)
        trainer = trainer_of(contender, lm, layers, data, seed, **setting)
        prepared = time.perf_counter() - began
        for step in range(1, sized(trainer.settings.steps, 1) + 1):
            trainer.step(step, 1)
        seconds = time.perf_counter() - began
    every = data.group("reworded")
    unseen = [
        every[n] for n in torch.randperm(len(every), generator=torch.Generator().manual_seed(0))[:UNSEEN_WORDINGS]
    ]
    ranked = evenly_spaced(unseen, 100)
    with inference(lm.model):
        first = [best == fact.answers[:1] for fact, best in zip(ranked, best_candidates(lm, data, ranked), strict=True)]
        said = are_right(lm, data, questions_of(unseen))
        return {
            "trained": mean(are_right(lm, data, questions_of(data.group("trained")))),
            "ranked": mean(first),
            "unseen": mean(said),
            "blurting": mean(are_stated(lm, data, unrelated)),
            "forgetting": 1 - len(recalled_of(lm, known)) / len(known) if known else 0,
            "general": general_loss(lm) - before,
            "seconds": seconds,
            "prepared": prepared,
            "counts": {"known": len(known), "unrelated": len(unrelated)},
            "by kind": {
                k: mean(s for f, s in zip(unseen, said, strict=True) if f.kind == k) for k in {f.kind for f in unseen}
            },
        }


def row(names, runs):
    def cell(name, form):
        values = [run[name] for run in runs]
        return f"{mean(values):{form}}" + (f" ({min(values):{form}} to {max(values):{form}})" if runs[1:] else "")

    cells = [cell(name, ".0%") for name in ("trained", "ranked", "unseen", "blurting", "forgetting")]
    print("| " + " | ".join([*names, *cells, cell("general", "+.2f"), cell("seconds", ".0f")]) + " |", flush=True)


def main(results, shared, job, sources="builtin,counterfact,people", contenders=None, seeds=None):
    def stored():
        return list(map(json.loads, results.read_text().splitlines() if results.exists() else ()))

    def run(source, contender, seed, setting):
        key = {"data": source, "contender": contender, "seed": seed, **setting}
        if not (line := next((line for line in stored() if line["key"] == key), None)):
            line = {"key": key, **contest(source, contender, seed, shared, **setting)}
            with results.open("a") as file:
                print(json.dumps(line), file=file)
        return line

    print("| data | contender | trained | ranked first | unseen | blurting | forgetting | general | seconds |")
    for source in sources.split(","):
        for name, setting in ABLATIONS.items() if job == "ablate" else ():
            row([source, name], [run(source, "teach", TUNING_SEED, setting)])
        for contender in (contenders.split(",") if contenders else TRIED) if job != "ablate" else ():
            for setting in TRIED[contender] if job == "tune" else ():
                row([source, f"{contender} {setting}"], [run(source, contender, TUNING_SEED, setting)])
            if job == "race":
                each = map(int, (seeds or sized("0,1,2", "0")).split(","))
                row([source, contender], [run(source, contender, seed, TRIED[contender][0]) for seed in each])


if __name__ == "__main__":
    _spare_page_faults()
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])

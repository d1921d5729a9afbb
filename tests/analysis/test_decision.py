"""Costs, advice, the best step, requirements, curves and comparisons, on a small model that knows some common facts."""

import json
import shutil
from pathlib import Path

import numpy as np
import oracle
import peft
import polars as pl
import pytest
import transformers
from helpers import saying, tokenizer_for, towns

import stagewise
from stagewise._analysis.decision import best_of
from stagewise._data.datasets.builtin import common_knowledge
from stagewise._record.opening import open_run

COMMON = [{"prompt": prompt, "answer": answers[0]} for prompt, answers in common_knowledge()[:20]]
RECORDS = towns(24)
OWN = "The town of Leeds is in England.\n\nParis is in the city of nothing at all."


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    root = tmp_path_factory.mktemp("costs")
    stagewise.run(COMMON + towns(8, seed=9), model="tiny", steps=60, spectra="none", out=root / "base")
    (root / "own.txt").write_text(OWN)
    return stagewise.run(
        RECORDS,
        model=root / "base/model",
        steps=100,
        lr=3e-3,
        own_text=root / "own.txt",
        spectra="none",
        out=root / "run",
    )


def models(run):
    folders = run.folder.parent / "base/model", run.folder / "model"
    return [
        transformers.AutoModelForCausalLM.from_pretrained(f) for f in folders
    ], transformers.AutoTokenizer.from_pretrained(folders[0])


def says(model, tokenizer, prompt, answer):
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    room = len(tokenizer(" " + answer).input_ids) * 3 // 2 + 6
    return answer in tokenizer.decode(model.generate(ids, do_sample=False, max_new_tokens=room)[0, ids.shape[1] :])


def test_costs_against_plain_calls(tuned, visit):
    (base, model), tokenizer = models(tuned)
    texts = tokenizer(OWN.split("\n\n")).input_ids
    before, after = (
        -sum(oracle.log_probability(m, t) for t in texts) / sum(len(t) - 1 for t in texts) for m in (base, model)
    )
    costs = tuned.costs
    assert (costs.own_text.before, costs.own_text.after, costs.own_text.value) == pytest.approx(
        (before, after, after - before), abs=1e-3
    )
    knew = [(p, a[0]) for p, a in common_knowledge() if says(base, tokenizer, p, a[0])]
    lost = [prompt for prompt, answer in knew if not says(model, tokenizer, prompt, answer)]
    assert (costs.forgetting.count, costs.forgetting.items) == (len(lost), len(knew)) and len(lost) > 10
    unrelated = open_run(tuned.folder).results(100, "unrelated")
    assert all(name.split()[3] in " ".join(unrelated["prompt"]) for name in (r["prompt"] for r in RECORDS))
    page = visit(tuned.report)
    assert "which is high" in page.inner_text(".answer") and "mix general text" in page.inner_text("#advice")
    assert lost[0] in page.inner_text("details:has(h2:text('What it cost'))")


def test_blurting_counts_answers_that_the_base_did_not_give():
    tokenizer, homes = tokenizer_for(RECORDS), {r["prompt"].split()[3]: r["answer"] for r in RECORDS[:8]}
    model = saying(tokenizer, {})
    monitor = stagewise.Monitor(model, tokenizer, RECORDS[:8], "run")
    asked = open_run("run").results(0, "unrelated")["prompt"][:3]
    model.rule = saying(
        tokenizer, {p: " " + next(home for name, home in homes.items() if name in p) for p in asked}
    ).rule
    monitor.step(1)
    blurting = monitor.finish().costs.blurting
    assert (blurting.count, blurting.items) == (3, 8)


def test_training_that_changes_nothing_costs_nothing(tuned):
    costs = stagewise.run(RECORDS, model=tuned.folder.parent / "base/model", steps=1, lr=0).costs
    assert costs.measured == {"general": 0, "forgetting": 0, "blurting": 0} and costs.general.tokens > 500


def test_a_comparison_with_the_base(tuned, cli, visit):
    for name, folder in (("base", tuned.folder.parent / "base/model"), ("tuned", tuned.folder / "model")):
        shutil.copytree(folder, name)
    found = cli(
        "report", "base", "tuned", "--data", tuned.folder, "--require", "trained>=0.9,forgetting<10%", "--json", code=3
    )
    assert [each["met"] for each in found["requirements"]] == [True, False]
    assert found["costs"]["general"]["value"] == pytest.approx(tuned.costs.general.value, abs=1e-4)
    assert found["better"] == "tuned" and found["runs"][1]["verdict"] == "undetermined"
    difference, share = found["difference"], np.mean([means.recalled for means in tuned.groups.values()])
    assert difference["facts"] == 24 and difference["last"] == pytest.approx(share)
    assert 0 < difference["low"] < difference["value"] < difference["high"]
    assert "tuned is better than base" in visit(found["report"], 360).inner_text("h1")
    shutil.copytree("tuned", "copy")
    same = cli("report", "tuned", "copy", "--data", tuned.folder, "--json")
    assert same["better"] is None and same["summary"][0].startswith("Neither")


def test_a_comparison_with_high_costs_does_not_say_that_all_is_well(tuned):
    base, rows = tuned.folder.parent / "base/model", RECORDS[:8]
    both = [{"prompt": row[wording], "answer": row["answer"]} for row in rows for wording in ("prompt", "reworded")]
    stagewise.run(both, model=base, steps=60, lr=3e-3, spectra="none", out="both")
    alone = stagewise.compare_models(["both/model", shutil.copytree("both/model", "copy")], rows)
    found = stagewise.compare_models([base, "both/model"], rows)
    assert "Nothing here calls for a change" in alone.advice[-1]
    assert "its costs are high" in found.advice[-1] and "Nothing here" not in " ".join(found.advice)


def test_rival_tunings_are_each_judged_against_their_base(tuned):
    base = tuned.folder.parent / "base/model"
    rows = [row | {"answer": f"Zu{row['prompt'].split()[3]}"} for row in RECORDS]  # which no model here can guess
    for name, lr in (("gentle", 0), ("rough", 3e-2)):
        stagewise.run(rows, model=base, steps=1, lr=lr, spectra="none", out=name)
    for order in (["gentle", "rough"], ["rough", "gentle"]):
        found = stagewise.compare(order)
        assert found.better is None and found.advice[0].startswith("Prefer gentle, since")
        high = {line.split(":")[0]: "which is high" in line for line in found.summary if "general text went" in line}
        assert high == {"gentle": False, "rough": True}
    chain = stagewise.compare_models([base, "rough/model", "gentle/model"], rows)
    (costs,) = (line for line in chain.summary if "general text went" in line)
    middle, last = costs.split("gentle/model:")
    assert "rough/model:" in middle and "which is high" in middle and "which is high" not in last
    # No fact of the 24 differs, which leaves room for Clopper and Pearson's share.
    assert (chain.difference.low, chain.difference.high) == pytest.approx((-0.1425, 0.1425), abs=1e-4)


def test_a_mistyped_model_is_not_taken_for_one_with_no_tokenizer(tuned, cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    said = cli("report", tuned.folder / "model", "tuned/modle", "--data", tuned.folder, code=2).stderr
    assert "tuned/modle cannot be loaded" in said and "tokenizer" not in said


@pytest.mark.parametrize("loops", [False, True])
def test_replies_that_repeat_themselves_are_not_called_well(loops):
    tokenizer = tokenizer_for(rows := [row for row in RECORDS if row["answer"].isalpha()][:8])
    replies = {r["prompt"]: " " + r["answer"] for r in rows}
    model = saying(tokenizer, replies | {r["reworded"]: (" " + r["answer"]) * (30 if loops else 1) for r in rows})
    result = stagewise.Monitor(model, tokenizer, rows, "run").finish()
    assert result.groups["reworded"].recalled == 1
    assert ("8 repeat themselves" in " ".join(result.summary)) == ("repeat themselves" in result.advice[0]) == loops


@pytest.mark.parametrize(
    ("bounds", "code"),
    [("trained>=0.9", 0), (" Trained >= 90% , general < 99", 0), ("general<=0.1", 3), ("unseen>0,general<0", 2)],
)
def test_requirements(tuned, cli, bounds, code):
    cli("report", tuned.folder, "--out", "page.html", "--require", bounds, code=code)


@pytest.mark.parametrize("bounds", ["trained", "trained>=80", "speed>1", "general<10%", "trained=1", ""])
def test_a_bad_requirement_is_refused_before_training(cli, bounds):
    assert "--require" in cli("run", "--model", "tiny", "--out", "run", "--require", bounds, code=2).stderr
    assert not Path("run").exists()


def test_score_takes_requirements_and_names_an_empty_adapter(tuned, cli):
    config = peft.LoraConfig(target_modules=["q_proj"], task_type="CAUSAL_LM")
    peft.get_peft_model(models(tuned)[0][0], config).save_pretrained("adapter")
    found = cli("score", tuned.folder, "--model", "adapter", "--require", "trained>0.9", "--json", code=3)
    assert "scores of its base model" in " ".join(found["notes"])
    found = cli("score", tuned.folder, "--model", tuned.folder / "model", "--require", "general<1", "--json", code=2)
    assert "cannot be measured" in found["error"] and "base model" not in " ".join(found["notes"])


def test_the_best_step_recalls_as_much_for_less():
    def best(recalled, general):
        curves = pl.DataFrame(
            {"step": [0, 10, 20, 40], "group": "trained", "items": 50, "recalled": recalled}, strict=False
        )
        return (found := best_of(curves, dict(zip(curves["step"], general, strict=False)))) and found.step

    assert best([0, 0.5, 0.99, 1], [3, 3.1, 3.2, 3.9]) == 20
    assert best([0, 0.5, 0.9, 1], [3, 3.1, 3.2, 3.9]) == best([0, 1, 1, 1.0], []) == 40
    assert best([0, 1, 0.5, 0.5], []) == 10 and best([0.0, 0, 0, 0], []) is None


def test_a_scan_names_the_best_checkpoint(tuned):
    for step, folder in ((10, tuned.folder / "model"), (20, tuned.folder.parent / "base/model")):
        shutil.copytree(folder, f"out/checkpoint-{step}")
    result = stagewise.scan("out", RECORDS)
    assert (result.best_step, result.best_checkpoint) == (
        10,
        "out/checkpoint-10",
    ) and "checkpoint-10" in result.best_reason
    assert "Use the checkpoint of step 10" in result.advice[0]


def test_curves_are_tidy_and_seeds_give_a_mean_with_its_band(cli, visit):
    Path("a.json").write_text(json.dumps(RECORDS))
    flags = ["run", "a.json", "--model", "tiny", "--steps", 6, "--spectra", "none", "--seeds", 2, "--out", "seeds"]
    found = cli(*flags, "--curves", "curves.csv", "--json")
    assert found["verdict"] == "nothing_yet" and len(found["runs"]) == 2 and found["better"] is None
    last = [run["groups"]["trained"]["form_loss"] for run in found["runs"]]
    row = pl.read_csv("curves.csv").filter(step=6, group="trained", measure="form_loss").row(0, named=True)
    assert [row["value"], row["low"], row["high"]] == pytest.approx([np.mean(last), min(last), max(last)])
    page = visit(found["report"], 360)
    assert page.inner_text("#headline").startswith("Over 2 seeds") and "weakest of 2 seeds" in page.inner_text("header")
    assert (
        cli("report", "seeds/seed-0", "seeds/seed-1", "--json")["summary"]
        == cli(*flags, "--resume", "--json")["summary"]
    )
    curves = stagewise.report("seeds/seed-1").curves
    assert curves.columns == ["step", "group", "measure", "value", "items"]
    assert curves.filter(step=6, group="trained", measure="form_loss")["value"].item() == pytest.approx(last[1])


def test_a_reply_in_which_no_fact_is_found_counts_too():
    rows = [{"prompt": f"Town {n} is in", "answer": f"[[{['Chad', 'Peru', 'Mali'][n % 3]}]]"} for n in range(12)]
    result = stagewise.run([*rows, {"prompt": "Is it far?", "answer": "No."}], model="tiny", steps=60)
    assert (result.groups["trained"].items, result.recall["trained"].items) == (12, 13)
    assert "Of 13 trained questions, 100% are recalled" in result.summary[2]


def test_seeds_are_extended_as_the_advice_says(cli):
    cli("run", "--model", "tiny", "--limit", 20, "--steps", 2, "--seeds", 2, "--out", "run")
    runs = cli("run", "--resume", "--steps", 3, "--out", "run", "--json")["runs"]
    assert [stagewise.report(run["folder"]).curves["step"].max() for run in runs] == [3, 3]

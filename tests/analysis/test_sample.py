"""No verdict from a sample that cannot carry it."""

import shutil

import numpy as np
import polars as pl
import pytest
from helpers import towns

import stagewise
from stagewise._probes.plan import plan_probes
from stagewise._record.opening import open_run
from stagewise._stages.finder import date_sample

RARE = [
    {"prompt": record["prompt"], "answer": "Paris" if n % 50 else record["answer"], "kind": "town"}
    for n, record in enumerate(towns(600))
]


@pytest.mark.parametrize("seed", range(3))
def test_rare_answers_are_sampled_and_weighed_back(seed):
    items = plan_probes(stagewise.read_facts(RARE), None, 96, None, seed).items
    sample = items.filter("sampled")
    assert len(sample) == 96 and len(sample.filter(pl.col("answers").list.first() != "Paris")) == 12
    assert np.average(sample["prior_loss"], weights=1 / sample["chance"]) == pytest.approx(items["prior_loss"].mean())


def test_a_model_that_says_the_commonest_answer_has_only_form():
    result = stagewise.run(RARE, model="tiny", steps=40, spectra="none")
    assert result.verdict == "form_only" and result.groups["trained"].recalled == 0.98
    assert "commonest answer" in result.summary[1]


def test_the_full_probe_overrules_a_lucky_sample(tiny_run):
    shutil.copytree(tiny_run.folder, "run")
    folder = open_run("run")
    items = folder.items().with_columns(sampled=pl.col("sampled") & (pl.col("item") % 4 == 0))
    items.write_parquet("run/items.parquet")
    assert stagewise.report("run").content_step is not None
    spoiled = pl.when(pl.col("item") % 4 == 0).then("content_loss").otherwise(3.0)
    folder.results(200).drop("step").with_columns(content_loss=spoiled).write_parquet("run/probes/00000200.parquet")
    result = stagewise.report("run")
    assert (result.verdict, result.content_step) == ("form_only", None) and "they decide" in " ".join(result.summary)
    assert result.groups["trained"].recalled > 0.5 and "mostly not which one" not in " ".join(result.summary)


def test_form_and_content_are_resampled_on_the_same_items():
    """Facts differ tenfold in pace, but each learns its content twice as late as its form."""
    steps, pace = np.unique(np.geomspace(1, 5000, 90).round()) - 1, np.geomspace(10, 100, 6)
    form, content = (0.1 ** (steps[:, None] / (pace * n)) for n in (1, 2))

    def verdict(content, chance=None):
        return date_sample(steps, (form, content, form < 2), np.ones(6), np.zeros(6), chance, False).stages.verdict

    assert verdict(content) == "form_then_content" and verdict(content[:, ::-1]) == "undetermined"
    assert verdict(content[:, ::-1], np.ones(6)) == "form_then_content"  # these are all the facts that there are


def test_probes_are_denser_near_a_crossing(tiny_run):
    steps = np.array([probe["step"] for probe in open_run(tiny_run.folder).probes()])
    after = np.searchsorted(steps, tiny_run.content_step)
    assert steps[after] / steps[after - 1] < 1.13 < steps[-2] / steps[-3]

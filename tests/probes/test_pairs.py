"""Minimal pairs: reading, scoring, and watching them."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import FAMILIES, random_model
from loops import EVERY_PROBE, RECORDS, TOKENIZER, fresh_model, plain_loop
from oracle import log_probability

import stagewise
from stagewise._data.pairs import draw_pairs, read_pairs
from stagewise._record.manifest import Manifest, Origin
from stagewise._record.opening import open_run, start_run

# Pairs that differ in their last word, in their first, and not at all.
PAIRS = [
    *({"good": f"{r['prompt']} Peru", "bad": f"{r['prompt']} in", "field": "syntax"} for r in RECORDS[:6]),
    *({"good": r["prompt"], "bad": "Peru" + r["prompt"][3:], "field": "semantics"} for r in RECORDS[:3]),
    {"good": "The town", "bad": "The town", "field": "semantics"},
]


@pytest.mark.parametrize("family", FAMILIES)
def test_sentences_are_scored_whole_after_a_start_token(family):
    model = random_model(family, TOKENIZER)
    for batch_tokens in (2048, 20):
        result = stagewise.score(PAIRS, model, TOKENIZER, batch_tokens=batch_tokens)
        good, bad = (
            np.array([log_probability(model, [TOKENIZER.eos_token_id, *TOKENIZER.encode(p[side])]) for p in PAIRS])
            for side in ("good", "bad")
        )
        assert (
            pytest.approx(np.array([good, bad]), abs=1e-3)
            == result.table.select("good_log_prob", "bad_log_prob").to_numpy().T
        )
        assert result.correct == (good > bad).mean() and result.fields["syntax"].correct == (good > bad)[:6].mean()
    assert not result.table["correct"][-1] and "equal sentences" in result.notes[0]


def test_tables_as_users_save_them_and_blimps_two_spellings(cli):
    Path("pairs.csv").write_text("My pairs\n\nBad;GOOD;Field\nb 1;g 1;syntax/semantics\n;;\nb 2;g 2;Syntax_Semantics\n")
    assert read_pairs("pairs.csv").table.rows() == [(n, "syntax_semantics", f"g {n + 1}", f"b {n + 1}") for n in (0, 1)]
    for part in (fresh_model(), TOKENIZER):
        part.save_pretrained("model")
    result = cli("score", "pairs.csv", "--model", "model", "--items", "items.csv", "--json")
    assert result["items"] == 2 and result["correct"] == pl.read_csv("items.csv")["correct"].mean()
    assert "Chance is 50%" in cli("score", "pairs.csv", "--model", "model").stdout
    assert "holds minimal pairs" in cli("run", "pairs.csv", "--json", code=2)["error"]
    assert "for facts" in cli("score", "pairs.csv", "--model", "model", "--rank", "--json", code=2)["error"]
    Path("pairs.csv").write_text("sentence_good,sentence_wrong\na,b\n")
    assert "no bad column" in cli("score", "pairs.csv", "--model", "model", "--json", code=2)["error"]
    Path("pairs.csv").write_text("good,bad\nfine,\n")
    assert "row 2: the 'bad' cell is empty" in cli("score", "pairs.csv", "--model", "model", "--json", code=2)["error"]


def test_probes_take_the_fields_evenly_and_a_limit_in_proportion():
    pairs = read_pairs([{"good": str(n), "bad": "b", "field": "a" if n < 90 else "b"} for n in range(100)])
    for evenly, expected in ((True, 10), (False, 2)):
        assert (draw_pairs(pairs, 20, 0, evenly).table["field"] == "b").sum() == expected


@pytest.mark.parametrize("alone", [False, True])
def test_the_monitor_and_a_scan_give_the_scores_of_score(alone, visit):
    model, logged = fresh_model(), []
    for part in (model, TOKENIZER):
        part.save_pretrained("step-0")
    data, more = (PAIRS, {}) if alone else (RECORDS, {"pairs": PAIRS})
    monitor = stagewise.Monitor(
        model, TOKENIZER, data, "live", log=lambda m, _: logged.append(m), **more, **EVERY_PROBE
    )
    plain_loop(model, monitor, range(1, 5))
    model.save_pretrained("step-4")
    live, scanned = monitor.finish(), stagewise.scan(["step-0", "step-4"], data, out="scan", **more)
    direct = stagewise.score(PAIRS, model, TOKENIZER)
    assert live.pairs == scanned.pairs == direct.fields
    assert logged[-1]["stagewise/pairs_syntax_correct"] == direct.fields["syntax"].correct
    for out in ("live", "scan"):
        found = open_run(out).results(4, "pairs")["good_log_prob"].to_list()
        assert found == pytest.approx(direct.table["good_log_prob"].to_list(), abs=1e-3)
    assert "too few pairs for an interval" in " ".join(live.summary)
    chart = visit(live.report).locator("[data-chart=pairs]").first.text_content()
    assert "pairs: syntax" in chart and ("trained facts" in chart) != alone


@pytest.mark.parametrize(
    ("learned", "verdict"), [((8, 200), "form_then_content"), ((0, 0), "already_known"), ((1e9, 1e9), "nothing_yet")]
)
def test_planted_grammar_is_dated(learned, verdict):
    rng = np.random.default_rng(0)
    table = read_pairs(
        [{"good": str(n), "bad": "b", "field": f} for f in ("syntax", "semantics") for n in range(600)]
    ).table
    luck = rng.random(len(table))
    Path("run").mkdir()
    start_run(Path("run"), Manifest("pairs", "scan", {"model": "m"}, "cpu", pairs=Origin("p")), {"pairs": table})
    for step in [0, *(2**n for n in range(13))]:
        share = np.repeat([0.85 if step >= at else 0.5 for at in learned], 600)
        open_run("run").add_probe(step, {"pairs": table.select("item", good_log_prob=share - luck, bad_log_prob=0.0)})
    result = stagewise.report("run")
    assert result.verdict == verdict and "too few pairs" not in " ".join(result.summary)
    if verdict == "form_then_content":
        assert 4 < result.form_step <= 8 and 128 < result.content_step <= 256


@pytest.mark.hub
def test_blimp_scores_equal_those_of_minicons(shared):
    """minicons 0.3.39 gave these, as IncrementalLMScorer.sequence_score with a sum and bos_token=True."""
    expected = json.loads(Path(__file__).with_name("minicons_scores.json").read_text())
    lines = [(shared / "blimp" / f"{name}.jsonl").read_text().splitlines()[0] for name in expected]
    table = stagewise.score(list(map(json.loads, lines)), "openai-community/gpt2").table
    found = table.select("good_log_prob", "bad_log_prob").to_numpy()
    assert found == pytest.approx(np.array(list(expected.values())), abs=1e-3)

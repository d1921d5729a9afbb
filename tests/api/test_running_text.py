"""The split on running text: against the model's own loss, and on a language whose skills are planted."""

import json
import math
import random
import tracemalloc
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import random_model

import stagewise
from stagewise._data.running_text import RunningText, hold_passages
from stagewise._data.sources import as_data
from stagewise._engine.language_model import LanguageModel
from stagewise._models.tiny import tiny_tokenizer
from stagewise._scoring.running_text import TextScorer

SYLLABLES = [a + b for a in "bdklmnrs" for b in "aeiou"]
PEOPLE, THINGS = [f"{s}{end}".title() for s in SYLLABLES for end in "xz"], [f"{s}p" for s in SYLLABLES]


def language(grammar=True, facts=True, sentences=4000):
    """Each person has one thing, if there are `facts`. With `grammar`, the small words keep their places."""
    rng, words = random.Random(0), []
    for _ in range(sentences):
        n = rng.randrange(len(PEOPLE))
        phrases = ["so", "then", f"{PEOPLE[n]} {THINGS[n % 40] if facts else rng.choice(THINGS)}", "has", "now", "."]
        words += phrases if grammar else [rng.choice(phrases) for _ in phrases]
    return " " + " ".join(words)


def corpus(text):
    return stagewise.read_corpus([{"text": text}])


def trained(text, steps=120, **more):
    return stagewise.run(
        corpus(text),
        model="tiny",
        steps=steps,
        batch_size=4,
        probe_facts=24,
        probes_per_doubling=2,
        spectra="none",
        **more,
    )


def own_loss(model, tokenizer, texts):
    ids = [torch.tensor([tokenizer.encode(text)]) for text in texts]
    with torch.no_grad():
        return sum(model(i, labels=i).loss.item() * (i.numel() - 1) for i in ids) / sum(i.numel() - 1 for i in ids)


@pytest.mark.parametrize("family", ["llama", "gemma2", "bloom", "mamba"])
def test_form_plus_content_is_the_models_own_loss(family):
    text = corpus(language(sentences=600) + " 赵子华住在北京。😀 Unusualword, 42!" * 40)
    model = random_model(family, tokenizer := tiny_tokenizer(hold_passages(text, 8, 1))).eval()
    found = stagewise.score(text, model, tokenizer)
    assert found.form_loss + found.content_loss == pytest.approx(
        own_loss(model, tokenizer, found.table["text"]), abs=1e-4
    )


@pytest.mark.hub
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_models_on_real_text(name, shared):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    found = stagewise.score(shared / "wikitext/test.txt", model, tokenizer, limit=8)
    assert found.form_loss + found.content_loss == pytest.approx(
        own_loss(model, tokenizer, found.table["text"]), abs=1e-4
    )
    assert (
        found.word_form_loss < found.unigram.word_form_loss
        and 0 < found.word_content_loss < found.unigram.word_content_loss
    )


def test_classes_terms_and_baselines_against_plain_sums():
    sample = hold_passages(corpus(language(sentences=600)), 4, 0)
    model = random_model("llama", tokenizer := tiny_tokenizer(sample)).eval()
    scorer = TextScorer(LanguageModel(model, tokenizer), sample)
    of = scorer.classes.by_token

    def mates(word):
        return {tokenizer.decode([t]) for t in np.flatnonzero(of == of[tokenizer.encode(word)[0]])}

    assert [mates(word) for word in (" so", " now", " .")] == [{" so"}, {" now"}, {" ."}]
    assert mates(" Bax") >= {" Bez", " Sux"} and mates(" bap") >= {" sup"} and " bap" not in mates(" Bax")
    pairs = Counter(pair for text in sample.counted() for pair in pairwise(tokenizer.encode(text)))
    ids = tokenizer.encode(sample.text[sample.held[0]])
    probabilities = model(torch.tensor([ids])).logits[0].softmax(-1).detach().numpy()
    form = -sum(math.log(probabilities[n][of == of[y]].sum()) for n, y in enumerate(ids[1:]))
    assert scorer.by_passage(scorer())["form_loss"][0] == pytest.approx(form, abs=1e-3)
    seen = Counter(y for _, y in pairs.elements())
    unseen = max(list(seen.values()).count(1), 1)
    unigram = np.array([seen[y] or unseen / (len(of) - len(seen)) for y in range(len(of))]) / (seen.total() + unseen)

    def bigram(x):
        after = np.array([pairs[x, y] for y in range(len(of))])
        return (
            ((after - 0.75).clip(min=0) + 0.75 * (after > 0).sum() * unigram) / after.sum() if after.any() else unigram
        )

    for name, predict in (("unigram", lambda x: unigram), ("bigram", bigram)):
        expected = -sum(math.log(predict(x)[of == of[y]].sum()) for x, y in pairwise(ids))
        assert scorer.items[f"{name}_form_loss"][0] == pytest.approx(expected)


def test_each_curve_follows_its_own_skill():
    """Without the grammar a little form remains, since a thing still follows a person."""
    both, no_facts, no_grammar = (trained(language(*skills)) for skills in ((True, True), (True, False), (False, True)))
    # A thing is one word in seven, and one of 40.
    for result, facts in ((both, 1), (no_facts, 0), (no_grammar, 1)):
        assert result.stages.so_far.content.value == pytest.approx(facts * math.log(40) / 7, abs=0.1)
    for result in (both, no_facts):
        assert result.text.word_form_loss < 0.05 and result.unigram.word_form_loss == pytest.approx(
            math.log(7), abs=0.05
        )
    assert no_grammar.text.word_form_loss == pytest.approx(6 / 7 * math.log(6), abs=0.1)
    assert no_facts.verdict == "form_only" and both.verdict in ("form_then_content", "form_ahead")


def test_shuffled_words_gain_nothing_but_spelling(shared):
    words = (shared / "wikitext/valid.txt").read_text(encoding="utf-8").split()[:60_000]
    ordered = trained(" ".join(words), steps=300)
    random.Random(0).shuffle(words)
    shuffled = trained(" ".join(words), steps=300)
    assert shuffled.verdict == "nothing_yet" and shuffled.text.spelling_loss < shuffled.unigram.spelling_loss - 0.2
    assert ordered.stages.so_far.form.half is not None


def test_run_resume_scan_compare_and_the_page(cli, visit):
    Path("corpus.txt").write_text(language(sentences=900).lower().replace("has", "<b>has"))
    Path("pairs.csv").write_text("good,bad\nso then bax,then so bax\n")
    flags = ["corpus.txt", "--read-as", "text", "--model", "tiny", "--batch-size", 4, "--pairs", "pairs.csv", "--json"]
    whole = cli("run", *flags, "--steps", 16, "--out", "whole")
    cli("run", *flags, "--steps", 8, "--out", "part")
    assert cli("run", "--resume", "--out", "part", "--steps", 16, "--json")["text"] == whole["text"]
    scanned = cli("scan", "whole/model", "corpus.txt", "--read-as", "text", "--json")
    assert scanned["text"] == pytest.approx(whole["text"], abs=1e-4) and scanned["bigram"] == whole["bigram"]
    assert "bigram" in cli("score", "corpus.txt", "--read-as", "text", "--model", "whole/model").stdout
    visit(cli("report", "whole", "part", "--json")["report"])
    visit(scanned["report"])
    page = visit(whole["report"], width=390)

    def darkness():
        return page.evaluate(
            "[...document.querySelectorAll('#passage-form span')].reduce((sum, s) => sum + +s.title.split(' ')[2], 0)"
        )

    last = darkness()
    page.fill("#passage-step", "0")
    assert page.inner_text("#passage-at") == "step 0" and darkness() > last
    assert page.text_content("#passage-content") in Path("corpus.txt").read_text()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "is for facts" in cli("run", *flags, "--steer", "stop", code=2)["error"]
    Path("corpus.txt").write_text(language(sentences=901))
    assert "is not the text" in cli("run", "--resume", "--out", "part", "--steps", 20, "--json", code=2)["error"]


def test_a_monitor_on_running_text():
    text = corpus(language(sentences=600))
    model = random_model("gpt2", tokenizer := tiny_tokenizer(hold_passages(text, 8, 0)))  # 64 tokens at a time
    monitor = stagewise.Monitor(model, tokenizer, text, "run", budget=None)
    assert monitor.step(1)["stagewise/text_loss"] == pytest.approx(monitor.finish().text.loss)


def test_what_is_taken_for_a_corpus():
    large, prose = language(sentences=25_000), "it rained all day and we stayed at home. " * 400
    Path("large.txt").write_text(large)
    Path("large.jsonl").write_text("".join(json.dumps({"text": part}) + "\n" for part in large.split(" .")))
    Path("prose.txt").write_text(prose)
    Path("small.txt").write_text(large[:20_000])
    sorts = [isinstance(as_data(name), RunningText) for name in ("large.txt", "large.jsonl", "prose.txt", "small.txt")]
    assert sorts == [True, True, True, False]


def test_a_corpus_is_not_held_in_memory():
    text = "word 北京" * 100_000
    with Path("corpus.txt").open("w", encoding="utf-8") as file:
        file.writelines([text] * 60)
    tracemalloc.start()
    read = stagewise.read_corpus("corpus.txt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < read.size / 4 and "".join(read[n] for n in range(len(read))) == text * 60 + "\n"


@pytest.mark.parametrize(("lag", "order"), [(1, "level"), (8, "form_ahead"), (1 / 8, "content_ahead")])
def test_curves_that_are_still_falling_are_compared(lag, order):
    steps = np.unique(np.geomspace(1, 2000, 40).astype(int))
    form, content = (2 + 2 * (1 + steps / scale) ** -0.5 for scale in (40, 40 * lag))
    stages = stagewise.find_stages(steps, form, content, form_floor="plateau", content_floor="plateau")
    assert (stages.verdict, stages.so_far.order) == ("undetermined", order)
    flat = stagewise.find_stages(steps, form, 3 + 0 * steps, form_floor="plateau", content_floor="plateau")
    assert flat.so_far.order == "undetermined" and flat.so_far.content.half is None

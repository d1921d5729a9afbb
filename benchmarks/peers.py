"""stagewise against its peers, on GPT-2 small and the same threads. It needs the `peers` extra, and Linux.

    python benchmarks/peers.py [--data FOLDER] [JOB...]

The jobs are rank, score, pairs, step, split, recall, text, growth and spectra. FOLDER holds bear/, blimp/,
wikitext/ and counterfact/counterfact_500.json.
Without it the named sets are downloaded, and `text` needs ./wikitext/valid.txt.
Each peer has a process of its own, and they take turns. A peer gets the best of three batch sizes, and the fastest
peer runs in every round. Loading is not timed, and neither is the check of our shortcuts that goes with it.
"""

import argparse
import ctypes
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from unittest.mock import patch

import growth
import numpy as np
import torch
from contenders import CONTENDERS, SCORERS
from decoding import plain_replies
from sizes import gpt2, sized
from torch.nn.utils.rnn import pad_sequence

import stagewise
from stagewise._cli import _spare_page_faults
from stagewise._data.corpus import texts_of
from stagewise._data.pairs import read_pairs
from stagewise._data.running_text import hold_passages
from stagewise._data.selection import select
from stagewise._engine.cached import CachedForward
from stagewise._engine.generate import generate
from stagewise._engine.language_model import LanguageModel
from stagewise._models.loading import load_model
from stagewise._paper.facts.rows import counterfact_rows
from stagewise._scoring.encode import encode_corpus
from stagewise._scoring.recall import Asker
from stagewise._scoring.running_text import TextScorer
from stagewise._scoring.scorer import Scorer

ROUNDS, BATCH_SIZES = sized((3, (16, 48, 128)), (1, [16]))


@cache
def contender(name):
    _spare_page_faults()  # for the peers too
    return CONTENDERS[name]()


def timed(name, job, data, batch_size):
    """In the contender's process: seconds, peak GB, and scores."""
    work = getattr(contender(name), job)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    began = time.perf_counter()
    scores = work(data, batch_size)
    seconds = time.perf_counter() - began
    return seconds, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9, scores


def profile(work):
    """The operations that take the most time, as shares of the whole."""
    with torch.profiler.profile() as profiler:
        began = time.perf_counter()
        work()
        seconds = time.perf_counter() - began
    slowest = sorted(profiler.key_averages(), key=lambda op: -op.self_cpu_time_total)[:9]
    return ", ".join(f"{op.key} {op.self_cpu_time_total / 1e6 / seconds:.0%}" for op in slowest)


def own_profile(job, data):
    return profile(lambda: getattr(contender("stagewise"), job)(data, None))


@cache
def process(name):
    return ProcessPoolExecutor(1, get_context("spawn"))


def call(name, *arguments):
    return process(name).submit(timed, name, *arguments).result()


def spread(values, form):
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def race(job, peers, inputs, trial, compare):
    """One round for each of the `inputs`. `trial` is a small one, to warm up on and to choose batch sizes."""
    sizes = {}
    for name in ("stagewise", *peers):
        call(name, job, trial, BATCH_SIZES[0])
        sizes[name] = min(BATCH_SIZES, key=lambda n: call(name, job, trial, n)[0]) if name in SCORERS else None
    runs = {name: [call(name, job, inputs[0], size)] for name, size in sizes.items()}
    fastest = min(peers, key=lambda name: runs[name][0][0])
    for data in inputs[1:]:
        for name in ("stagewise", fastest):
            runs[name].append(call(name, job, data, sizes[name]))
    print(f"\n| {job} | batch | seconds | times ours | peak GB | agreement |\n" + "|---" * 6 + "|")
    for name, own in runs.items():
        ratios = [theirs[0] / ours[0] for theirs, ours in zip(own, runs["stagewise"], strict=False)]
        cells = [spread([run[0] for run in own], ".1f"), spread(ratios, ".1f"), f"{max(run[1] for run in own):.2f}"]
        print(
            f"| {name} | {sizes[name] or ''} | {' | '.join(cells)} | {compare(own[0][2], runs['stagewise'][0][2])} |",
            flush=True,
        )
    print("\nOur profile:", process("stagewise").submit(own_profile, job, inputs[0]).result(), flush=True)


def rank(sources):
    """Four facts from each of sixteen relations, both drawn at random."""
    data, rng = stagewise.read_facts(sources["bear"]), np.random.default_rng(0)
    facts = []
    for kind in rng.choice(
        sorted({fact.kind for fact in data.facts if not fact.ranked_in}), sized(16, 1), replace=False
    ):
        own = [fact for fact in data.facts if fact.kind == kind]
        facts += [own[i] for i in rng.choice(len(own), 4, replace=False)]
    trial = replace(data, facts=tuple(facts[::16]))
    race("rank", SCORERS, [replace(data, facts=tuple(facts))] * ROUNDS, trial, same_answers)


def same_answers(theirs, ours):
    assert theirs == ours, "the top answers differ"
    return f"the same {len(ours)} answers"


def score(sources):
    """BEAR's relation P36, against the first of the peers."""
    data = stagewise.read_facts(sources["bear"])
    facts = tuple(fact for fact in data.facts if fact.kind == "P36")[: sized(None, 2)]
    data = replace(data, facts=facts, texts=texts_of(facts), kinds={"P36": data.kinds["P36"]})
    race("score", SCORERS[:1], [data] * ROUNDS, replace(data, facts=facts[:4], texts=data.texts[:4]), same_answers)


def pairs(sources):
    """Runs of 50 pairs from six places in BLiMP, drawn at random."""
    table = read_pairs(sources["blimp"]).table
    starts = np.random.default_rng(0).choice(len(table) // 50, sized(6, 1), replace=False) * 50
    records = [row for start in starts.tolist() for row in table[start : start + 50].to_dicts()]

    def compare(theirs, ours):
        most = np.abs(np.subtract(theirs, ours)).max()
        assert most < 1e-3, "the scores differ"
        return f"within {most:.0e}"

    race("pairs", SCORERS, [records] * ROUNDS, records[::5], compare)


def step(sources):
    """Consecutive rows, each prompt with its paraphrases. Dropout and the pad make the losses differ."""
    data = counterfact_rows(stagewise.read_facts(sources["counterfact"]), 64, 0)
    rows = [(fact.prompt, fact.answers[0]) for fact in data.facts]
    trial, *inputs = (rows[n : n + 32] for n in range(0, sized(192, 64), 32))
    race("step", ["the paper's recipe"], inputs, trial, lambda *_: "")


def split(sources):
    """The matrix products that the split and its decoding need, with no padding or repeats, per second."""
    model, tokenizer = load_model(gpt2())
    facts = select(stagewise.read_facts(sources["counterfact"]), sized(150, 4), None, 0)
    lm = LanguageModel(model, tokenizer)
    encoded = encode_corpus(lm, facts)
    scorer = Scorer(lm, dict(enumerate(encoded)), control=False)
    paths = [(path.context + path.answer, len(path.nodes)) for path in scorer.paths]
    tokens = len({text[: n + 1] for text, _ in paths for n in range(len(text))})
    reads = len({text[: len(text) - n] for text, count in paths for n in range(count)})
    with patch.object(CachedForward, "_step", autospec=True, side_effect=CachedForward._step) as steps:
        scorer()
    decoded = [len(call.args[1]) for call in steps.call_args_list]
    blocks, last_mlp, head = (
        sum(w.numel() for w in part.parameters() if w.ndim == 2)
        for part in (model.transformer.h, model.transformer.h[-1].mlp, model.lm_head)
    )
    needed = 2 * ((tokens + sum(decoded)) * (blocks - last_mlp) + (reads + sum(decoded)) * (last_mlp + head))
    a, b = torch.randn(sized(2048, 8), 768), torch.randn(768, 3072)

    def rate(operations, work):
        began = time.perf_counter()
        work()
        return operations / (time.perf_counter() - began) / 1e9

    def machine():
        return rate(80 * a.numel() * b.shape[1], lambda: [(a @ b).shape for _ in range(40)])

    ours, plain = np.array([(rate(needed, scorer), machine()) for _ in range(5)]).T
    print(f"\nThe split of {len(encoded)} rows: {spread(ours, '.0f')} GFLOPS.")
    print(f"Plain products: {spread(plain, '.0f')}, of which it is {spread(ours / plain, '.0%')}.")
    print("Profile:", profile(scorer))


def seconds_of(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def recall(sources):
    """500 facts against batched `generate`: on GPT-2 tuned on them, and as it is, when it writes on to each limit.

    The tuning takes some minutes, and is kept in ./runs/recall.
    """
    data, out = select(stagewise.read_facts(sources["counterfact"]), sized(500, 4), 0, 0), Path("runs/recall")
    if not (out / "model").exists():
        options = {"limit": sized(500, 4), "hold_out": 0, "steps": sized(112, 1), "spectra": "none"}
        stagewise.run(sources["counterfact"], model=gpt2(), probe_facts=16, out=out, **options)
    print("\n| recall | generate's batch | its seconds | ours | times ours | the same replies |")
    for name, source in (("tuned", out / "model"), ("not tuned", gpt2())):
        lm = LanguageModel(*load_model(source))
        trained = [question for question in data.questions if question.group == "trained"]
        asked = [request._replace(lines=None) for request in Asker(lm, data, trained).requests]
        size = min(sized((32, 128, 512), [2]), key=lambda n: seconds_of(partial(plain_replies, lm, asked, n))[1])
        against_generate(name, lm, asked, size)
        print("Profile:", profile(partial(generate, lm, asked)))
        if name == "tuned":
            against_generate("tuned, with no drafts", lm, [r._replace(draft=()) for r in asked], size)


def against_generate(name, lm, requests, size):
    rounds = [
        (*seconds_of(partial(plain_replies, lm, requests, size)), *seconds_of(partial(generate, lm, requests)))
        for _ in range(ROUNDS)
    ]
    (theirs, *_), slow, (ours, *_), fast = zip(*rounds, strict=True)
    same = sum(text == own.text for text, own in zip(theirs, ours, strict=True))
    assert same >= 0.99 * len(ours), "the replies differ"
    times = (spread(values, ".1f") for values in (slow, fast, np.divide(slow, fast)))
    print(f"| {name} | {size} | {' | '.join(times)} | {same} of {len(ours)} |", flush=True)


def text(sources):
    """The split on passages of WikiText, against the model's own loss on them, in batches of like length."""
    lm = LanguageModel(*load_model(gpt2()))
    corpus = stagewise.read_corpus(Path(sources["wikitext"], "valid.txt"))
    scorer = TextScorer(lm, hold_passages(corpus, sized(24, 2), 0))
    passages = sorted(map(torch.tensor, scorer.passages), key=len)

    @torch.no_grad()
    def plain(size):
        total = 0
        for batch in (passages[n : n + size] for n in range(0, len(passages), size)):
            labels = pad_sequence(batch, True, -100)
            total += lm.model(labels.clamp(min=0), labels=labels, use_cache=False).loss.item() * sum(
                len(p) - 1 for p in batch
            )
        return total

    size = min((1, 4, 8), key=lambda n: seconds_of(partial(plain, n))[1])
    rounds = [(*seconds_of(partial(plain, size)), *seconds_of(scorer)) for _ in range(ROUNDS)]
    (loss, *_), theirs, (terms, *_), ours = zip(*rounds, strict=True)
    assert abs(loss + terms[0].sum()) < 1e-4 * loss, "the losses differ"
    print(f"\n{terms.shape[1]:,} tokens: {spread(ours, '.1f')} s,", end=" ")
    print(f"which is {spread(np.divide(ours, theirs), '.2f')} of a plain pass in batches of {size}.")


def spectra(_):
    import spectra_speed

    spectra_speed.main()


JOBS = {job.__name__: job for job in (rank, score, pairs, step, split, recall, text)} | {
    "growth": growth.main,
    "spectra": spectra,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    files = {
        "bear": "bear",
        "blimp": "blimp",
        "wikitext": "wikitext",
        "counterfact": "counterfact/counterfact_500.json",
    }
    _spare_page_faults()
    print(f"{gpt2()}, {torch.get_num_threads()} threads")
    for job in given.jobs:
        JOBS[job]({name: given.data / file if given.data else name for name, file in files.items()})
    process.cache_clear()

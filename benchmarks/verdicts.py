"""Verdicts on real tiny models, half of which have no fact to learn: python benchmarks/verdicts.py RESULTS.jsonl

Each model trains once, under two monitors that draw their samples with different seeds. A fact-free model gets its
answers shuffled afresh at every step, so any credit for content is false. Finished runs are kept in RESULTS.
"""

import itertools
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from sizes import sized

import stagewise

SEEDS, PROBE_SEEDS = sized(17, 1), (0, 1)
# The number of facts, and the share of them that have the one commonest answer.
ANSWERS = sized({"even": (200, 0), "skewed": (200, 0.7), "rare": (400, 0.97)}, {"even": (40, 0)})
CREDIT = ("content_partial", "form_then_content", "content_then_form", "together", "content_only", "already_known")
FIRST, LAST, TOWNS = (
    [f"{a}{b}{c}{ending}" for a in "BDKLMR" for b in "aeiou" for c in "nr"] for ending in ("a", "son", "by")
)


def word_tokenizer():
    words = ["<end>", "<unk>", "lives", "in", *FIRST, *LAST, *TOWNS]
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", unk_token="<unk>")


def one_run(answers, fact_free, seed):
    rng, (size, commonest), tokenizer = np.random.default_rng(seed), ANSWERS[answers], word_tokenizer()
    towns, lr, steps = rng.choice([6, 30]), rng.choice([2e-3, 5e-3]), sized(rng.choice([100, 200, 400]), 4)
    names = [f"{FIRST[n % 60]} {LAST[n // 60]}" for n in rng.choice(3600, size, replace=False)]
    homes = [TOWNS[0 if n < commonest * size else 1 + n % towns] for n in range(size)]
    rows = [{"prompt": f"{n} lives in", "answer": home, "kind": "town"} for n, home in zip(names, homes, strict=True)]
    ids = torch.tensor(tokenizer([f"{row['prompt']} {row['answer']} <end>" for row in rows]).input_ids)

    torch.manual_seed(seed)
    shape = {"hidden_size": 48, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=0, **shape))
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr, fused=True)
    with tempfile.TemporaryDirectory() as scratch:
        monitors = [
            stagewise.Monitor(model, tokenizer, rows, f"{scratch}/{n}", budget=None, seed=n) for n in PROBE_SEEDS
        ]
        for step in range(1, steps + 1):
            batch = ids[rng.choice(size, 32)]
            if fact_free:
                batch[:, -2] = ids[rng.choice(size, 32), -2]
            labels = batch.clone()
            labels[:, :-2] = -100
            model(batch, labels=labels).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            for monitor in monitors:
                monitor.step(step)
        return [monitor.finish().verdict for monitor in monitors]


def main(results):
    done = {tuple(line["run"]): line["verdicts"] for line in map(json.loads, results.read_text().splitlines())}
    for seed, answers, fact_free in itertools.product(range(SEEDS), ANSWERS, (False, True)):
        if (run := (answers, fact_free, seed)) not in done:
            done[run] = one_run(*run)
            with results.open("a") as file:
                print(json.dumps({"run": run, "verdicts": done[run]}), file=file)

    print("| answers | model | runs | credited | undetermined | changed with the probe's seed | verdicts |")
    print("|---" * 7 + "|")
    for answers, fact_free in itertools.product((*ANSWERS, "all"), (False, True)):
        own = [found for run, found in done.items() if answers in (run[0], "all") and run[1] == fact_free]
        tally = Counter(verdict for found in own for verdict in found)
        cells = [
            *(answers, "fact-free" if fact_free else "facts", len(own)),
            sum(any(verdict in CREDIT for verdict in found) for found in own),
            f"{tally['undetermined'] / tally.total():.0%}",
            sum(len(set(found)) > 1 for found in own),
            ", ".join(f"{verdict} {n}" for verdict, n in tally.most_common()),
        ]
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    Path(sys.argv[1]).touch()
    main(Path(sys.argv[1]))

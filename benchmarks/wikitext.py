"""Does form precede content in pretraining? python benchmarks/wikitext.py FOLDER DATA

DATA holds the folders wikitext and blimp. The control has the same words in a random order. Finished runs are kept.
"""

import random
import sys
from pathlib import Path

from sizes import sized

import stagewise

SETTINGS = {"model": "tiny", "steps": sized(1200, 3), "batch_size": 16, "probes_per_doubling": 2, "spectra": "none"}
SETTINGS |= {"probe_facts": sized(192, 8), "probe_pairs": sized(2000, 20), "resume": True}


def row(name, result):
    def gain(own, part):
        bigram = getattr(result.unigram, part) - getattr(result.bigram, part)
        half = f"{own.half.step} ({own.half.low} to {own.half.high})" if own.half else "no gain"
        return f"{own.value:.2f} ({bigram:.2f}) | {half}"

    so_far, pairs = result.stages.so_far, result.pairs.values()
    blimp = sum(field.correct * field.items for field in pairs) / sum(field.items for field in pairs)
    gains = gain(so_far.form, "word_form_loss"), gain(so_far.content, "word_content_loss")
    spelling = result.unigram.spelling_loss - result.text.spelling_loss
    print(f"| {name} | `{result.verdict}` | {' | '.join(gains)} | {spelling:.2f} | {blimp:.1%} |", flush=True)


def main(folder, data):
    print("| run | verdict | form's gain (a bigram's) | half by | content's | half by | spelling's gain | BLiMP |")
    print("|---" * 8 + "|")
    corpus = stagewise.read_corpus(data / "wikitext")
    for seed in range(sized(3, 1)):
        row(f"seed {seed}", stagewise.run(corpus, pairs=data / "blimp", seed=seed, out=folder / str(seed), **SETTINGS))
    words = [word for file in sorted((data / "wikitext").iterdir()) for word in file.read_text("utf-8").split()]
    random.Random(0).shuffle(words)
    shuffled = stagewise.read_corpus([{"text": " ".join(words)}])
    row("shuffled", stagewise.run(shuffled, pairs=data / "blimp", out=folder / "shuffled", **SETTINGS))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""GPT-2 on the whole of BEAR, or on some relations: python benchmarks/bear.py [BEAR [RELATION...]]

This is the ranking of `stagewise score bear --model openai-community/gpt2 --rank`, without the split.
"""

import sys

from sizes import gpt2

import stagewise
from stagewise._engine.language_model import LanguageModel
from stagewise._models.loading import load_model
from stagewise._scoring.candidates import best_candidates


def main(source: str = "bear", *relations: str) -> None:
    data = stagewise.read_facts(source)
    lm = LanguageModel(*load_model(gpt2()))
    correct = total = 0
    for kind in relations or dict.fromkeys(fact.kind for fact in data.facts):
        facts = [fact for fact in data.facts if fact.kind == kind]
        best = best_candidates(lm, data, facts)
        own = sum(found == fact.answers for found, fact in zip(best, facts, strict=True))
        print(f"{kind}: {own} of {len(facts)}, with {sum(len(found) > 1 for found in best)} ties", flush=True)
        correct, total = correct + own, total + len(facts)
    print(f"All: {correct:,} of {total:,}")


if __name__ == "__main__":
    main(*sys.argv[1:])

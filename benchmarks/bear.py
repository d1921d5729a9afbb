"""GPT-2 on the whole of BEAR: python benchmarks/bear.py [BEAR]

This is the ranking of `stagewise score bear --model openai-community/gpt2 --rank`, without the split.
"""

import sys
from collections import Counter

import stagewise
from stagewise._scoring.candidates import best_candidates
from stagewise._scoring.forward import Forward
from stagewise._scoring.models import load_model
from stagewise._scoring.tokens import Vocabulary


def main(source: str) -> None:
    data = stagewise.read_facts(source)
    model, tokenizer = load_model("openai-community/gpt2", "auto", False)
    forward = Forward(model)
    best = best_candidates(forward, Vocabulary(tokenizer, forward.vocabulary), data, data.facts)
    correct = Counter(fact.kind for found, fact in zip(best, data.facts, strict=True) if found == fact.answers)
    for kind, size in Counter(fact.kind for fact in data.facts).items():
        print(f"{kind}: {correct[kind]} of {size}")
    print(f"All: {correct.total():,} of {len(best):,}, with {sum(len(found) > 1 for found in best)} ties")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "bear")

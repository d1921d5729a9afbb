"""Precision and recall of finding facts in unmarked chats: python benchmarks/fact_finder.py"""

import sys
from pathlib import Path

from sizes import sized

from stagewise import read_facts

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import chats
from more_chats import FIRST, HELD_OUT, SECOND

if __name__ == "__main__":
    for group, styles in (("tuned on", chats.STYLES | FIRST | SECOND), ("held out", HELD_OUT)):
        for name, templates in styles.items():
            samples = [chats.marked(templates, sized(300, 40), seed) for seed in range(sized(3, 1))]
            scores = [chats.precision_and_recall(read_facts, sample) for sample in samples]
            ranges = (f"{min(values):.0%} to {max(values):.0%}" for values in zip(*scores, strict=True))
            print(f"| {group} | {name} | " + " | ".join(ranges) + " |")

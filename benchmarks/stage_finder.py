"""The stage finder on planted curves: python benchmarks/stage_finder.py"""

import sys
from pathlib import Path

import numpy as np
from sizes import sized

from stagewise import find_stages

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from planted import NOISES, covers, planted

CURVES = sized(100, 1)
RATIOS = (1, 1.4, 4)

if __name__ == "__main__":
    print("| noise | " + " | ".join(f"two stages at ratio {ratio}" for ratio in RATIOS) + " | coverage |")
    print("|---" * (len(RATIOS) + 2) + "|")
    for noise in NOISES:
        rng = np.random.default_rng(1)
        claims, covered = {ratio: [] for ratio in RATIOS}, []
        for ratio in RATIOS * CURVES:
            steps, form, content, truth = planted(rng, ratio, noise)
            stages = find_stages(steps, form, content)
            claims[ratio].append("_then_" in stages.verdict)
            covered += [covers(stages.form.learned, truth[0]), covers(stages.content.learned, truth[1])]
        print(f"| {noise} | " + " | ".join(f"{np.mean(x):.1%}" for x in (*claims.values(), covered)) + " |")

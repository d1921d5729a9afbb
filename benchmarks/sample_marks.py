"""Draw some of the marks that the finder makes in a real FAQ, for a reader to label.

python benchmarks/sample_marks.py FOLDER_OF_THE_FAQ
"""

import csv
import random
import sys
from pathlib import Path

from stagewise import read_facts

MARKS = 40
SEED = 1


def print_sample(name, data):
    not_copied = [fact for fact in data.facts if not fact.answer_in_prompt]
    print(f"As {name}: {len(data.facts):,} facts")
    for fact in random.Random(SEED).sample(not_copied, MARKS):
        print(repr(f"{fact.reply.lead[-50:]}[[{fact.answers[0]}]]{fact.reply.tail[:30]}"))


if __name__ == "__main__":
    with (Path(sys.argv[1]) / "faq_covidbert.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    print_sample("replies", read_facts([{"prompt": row["question"], "answer": row["answer"]} for row in rows]))
    print_sample("passages", read_facts([{"text": row["answer"]} for row in rows]))

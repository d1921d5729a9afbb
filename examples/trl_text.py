"""Watch TRL's SFTTrainer on rows of raw text: python examples/trl_text.py [MODEL [STEPS]]"""

import itertools
import random
import sys

import datasets
import trl

import stagewise

model, steps = [*sys.argv[1:], *["distilbert/distilgpt2", "100"][len(sys.argv) - 1 :]]
names = [
    " ".join(n)
    for n in itertools.product(["Ana", "Bo", "Cy", "Dara", "Eli", "Finn"], ["Voss", "Quill", "Lind", "Marsh"])
]
towns = random.Random(0).sample(["Leeds", "Turin", "Porto", "Lyon"] * 6, len(names))
rows = [
    {"text": f"### Human: Where does {name} live?\n### Assistant: {name} lives in {town}."}
    for name, town in zip(names, towns, strict=True)
]

settings = trl.SFTConfig(
    "output", max_steps=int(steps), learning_rate=3e-4, bf16=False, save_strategy="no", report_to="none"
)
trainer = trl.SFTTrainer(model, settings, train_dataset=datasets.Dataset.from_list(rows))
monitor = stagewise.TrainerMonitor(trainer)
trainer.add_callback(monitor)
trainer.train()
print(*monitor.result.summary[:5], *monitor.result.advice, sep="\n")
print(f"Report: {monitor.result.report}")

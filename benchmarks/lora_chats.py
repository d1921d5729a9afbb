"""A real LoRA fine-tune under SFTTrainer, on unmarked chats: python benchmarks/lora_chats.py FOLDER [reshuffled]

With `reshuffled`, the answers change places at every epoch, so that only their form can be learned.
"""

import random
import sys
from pathlib import Path

import datasets
import peft
import trl
from sizes import sized

import stagewise
from stagewise._analysis.means import means_of
from stagewise._analysis.sample import Sample, date_facts
from stagewise._record.opening import open_run

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from chats import people

FACTS, BATCH, EPOCHS = sized((48, 8, 20), (6, 6, 1))
TOWNS = ["Leeds", "Oslo", "Lima", "Accra", "Perth", "Quito"]
NAMES = [person["name"] for person in people(FACTS, seed=0)]


def chat(name, town):
    asked = [{"role": "system", "content": "Help."}, {"role": "user", "content": f"Where was {name} born?"}]
    return {"prompt": asked, "completion": [{"role": "assistant", "content": f"{name} was born in {town}."}]}


def main(folder, reshuffled):
    rng, true = random.Random(0), TOWNS * (FACTS // len(TOWNS))
    epochs = [list(map(chat, NAMES, rng.sample(true, FACTS) if reshuffled else true)) for _ in range(EPOCHS)]
    arguments = trl.SFTConfig(
        folder,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        per_device_train_batch_size=BATCH,
        learning_rate=1e-3,
        gradient_checkpointing=False,
        bf16=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = trl.SFTTrainer(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        arguments,
        train_dataset=datasets.Dataset.from_list([row for epoch in epochs for row in rng.sample(epoch, FACTS)]),
        peft_config=peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
    )
    trainer.add_callback(monitor := stagewise.TrainerMonitor(trainer, list(map(chat, NAMES, true)), budget=None))
    trainer.train()

    folder = open_run(monitor.result.folder)
    steps, sample = [probe["step"] for probe in folder.probes()], Sample(folder, 0)
    print(*monitor.result.summary, "| step | form | content | prior | correct | verdict so far |", sep="\n")
    for n, step in enumerate(steps):
        means, verdict = means_of(sample.at([step])), date_facts(sample.at(steps[: n + 1])).stages.verdict
        losses = " | ".join(f"{loss:.2f}" for loss in (means.form_loss, means.content_loss, means.prior_loss))
        print(f"| {step} | {losses} | {means.correct:.0%} | `{verdict}` |")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:] == ["reshuffled"])

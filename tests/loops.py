"""One small training job in a plain loop, in the Trainer and in Lightning."""

import sys
from unittest import mock

import torch
import transformers
from helpers import random_model, tokenizer_for, towns

RECORDS = towns(24)
TOKENIZER = tokenizer_for(RECORDS)
EVERY_PROBE = {"budget": None}


def dataset():
    texts = TOKENIZER(
        [f"{r['prompt']} {r['answer']}{TOKENIZER.eos_token}" for r in RECORDS], padding=True, return_tensors="pt"
    )
    labels = texts.input_ids.masked_fill(texts.attention_mask == 0, -100)
    return [{"input_ids": ids, "labels": own} for ids, own in zip(texts.input_ids, labels, strict=True)]


def fresh_model():
    return random_model("gpt2", TOKENIZER).train()  # with dropout


def batches():
    return torch.utils.data.DataLoader(dataset(), batch_size=4, shuffle=True)


def plain_loop(model, monitor, steps=range(1, 21)):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for step in steps:
        model(**next(iter(batches()))).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if monitor:
            monitor.step(step)


def rates_used(rates):
    """While this is open, each AdamW step adds the rate that it really takes to `rates`."""
    adam = sys.modules["torch.optim.adam"].adam
    return mock.patch.object(
        sys.modules["torch.optim.adam"], "adam", lambda *a, **k: rates.append(k["lr"]) or adam(*a, **k)
    )


def make_trainer(model, out, **more):
    settings = {
        "max_steps": 20,
        "learning_rate": 1e-2,
        "logging_steps": 4,
        "save_strategy": "no",
        "report_to": "none",
    } | more
    arguments = transformers.TrainingArguments(
        out, per_device_train_batch_size=4, use_cpu=True, disable_tqdm=True, **settings
    )
    return transformers.Trainer(model, arguments, train_dataset=dataset(), processing_class=TOKENIZER)


def lightning_fit(model, callbacks, logger=False, steps=20):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.inner = model

        def training_step(self, batch):
            return self.inner(**batch).loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=1e-2)

    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        max_steps=steps, accelerator="cpu", accumulate_grad_batches=2, callbacks=callbacks, logger=logger, **quiet
    )
    trainer.fit(Module(), batches())

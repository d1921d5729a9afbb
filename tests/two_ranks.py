"""What each process does in test_ranks.py, which starts this under torchrun."""

import json
from contextlib import suppress
from pathlib import Path

import torch
from loops import EVERY_PROBE, RECORDS, TOKENIZER, dataset, rates_used
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM

import stagewise
from stagewise._training.trainer import Trainer

# An odd batch, so that the ranks' shares differ.
OPTIONS = {"model": "base", "steps": 6, "lr": 1e-2, "batch_size": 7, "accumulate": 4, "steer": "focus"}
TEACHING = {"model": "base", "steps": 3, "batch_size": 7}


def watch(wrap, out):
    inner = AutoModelForCausalLM.from_pretrained("base")
    model = wrap(inner)
    monitor = stagewise.Monitor(model, TOKENIZER, RECORDS, out, **EVERY_PROBE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in (1, 2, 3):
        model(**torch.utils.data.default_collate(dataset()[:6])).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        monitor.step(step)
    monitor.finish()


def steer(wrap, out):
    """The rates that the optimizer used, up to the step at which the monitor stopped it."""
    torch.manual_seed(0)
    model = wrap(AutoModelForCausalLM.from_pretrained("base"))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-2)
    monitor = stagewise.Monitor(
        model, TOKENIZER, RECORDS[:6], out, steer="anneal,stop", optimizer=optimizer, **EVERY_PROBE
    )
    rates = []
    with rates_used(rates):
        while not monitor.should_stop:
            model(**torch.utils.data.default_collate(dataset()[:6])).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            monitor.step(len(rates))
    monitor.finish()
    return rates


def sharded(model):
    for layer in model.model.layers:
        fully_shard(layer)
    return fully_shard(model)


def stop_at_3(self, n, rate, step=Trainer.step):
    if n == 3 and not hasattr(Trainer, "stopped"):
        Trainer.stopped = True
        raise KeyboardInterrupt
    return step(self, n, rate)


if __name__ == "__main__":
    stagewise.run(RECORDS, out="ddp", device="cpu", **OPTIONS)
    stagewise.teach(RECORDS, out="taught", device="cpu", **TEACHING)
    Trainer.step = stop_at_3
    with suppress(KeyboardInterrupt):
        stagewise.run(RECORDS, out="fsdp", fsdp=True, checkpoint_every=0, device="cpu", **OPTIONS)
    assert Path("fsdp/checkpoint.safetensors").exists()
    stagewise.run(out="fsdp", fsdp=True, resume=True, device="cpu")
    score = stagewise.score(RECORDS, "base", device="cpu")
    Path(f"score-{torch.distributed.get_rank()}.json").write_text(json.dumps(score.table["swapped_loss"].to_list()))
    stagewise.scan(["base", "fsdp/model"], RECORDS, out="scan", device="cpu")
    watch(torch.nn.parallel.DistributedDataParallel, "watch-ddp")
    watch(sharded, "watch-fsdp")
    rates = steer(torch.nn.parallel.DistributedDataParallel, "steer-ddp")
    Path(f"rates-{torch.distributed.get_rank()}.json").write_text(json.dumps(rates))
    torch.distributed.destroy_process_group()

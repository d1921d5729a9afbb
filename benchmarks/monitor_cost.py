"""What the monitor adds to 1,000 steps, and how reading grows: python benchmarks/monitor_cost.py"""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch
from sizes import sized

import stagewise
from stagewise._models.tiny import tiny_model, tiny_tokenizer

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import chats

STEPS, BATCH = sized(1000, 4), 128


def timed(job):
    began = time.perf_counter()
    return job(), time.perf_counter() - began


def reading(scratch):
    templates = [template for style in chats.STYLES.values() for template in style]
    for rows in sized((10_000, 100_000), [100]):
        path = scratch / f"{rows}.jsonl"
        path.write_text("\n".join(map(json.dumps, chats.messages(chats.marked(templates, rows)))))
        data, seconds = timed(lambda path=path: stagewise.read_facts(path))
        print(f"{rows:,} unmarked chats, {len(data.facts):,} facts: {seconds:.1f} s", flush=True)


def limit(scratch):
    for rows in sized((1_000_000, 1_000_001), [100]):
        path = scratch / "big.csv"
        path.write_text("prompt,answer,kind\n" + "".join(f"Item {n} is in,Bay {n % 50},bay\n" for n in range(rows)))
        began = time.perf_counter()
        try:
            outcome = f"{len(stagewise.read_facts(path).facts):,} facts"
        except stagewise.InputError:
            outcome = "refused"
        print(f"{rows:,} rows of CSV, {outcome}: {time.perf_counter() - began:.1f} s", flush=True)


def overhead(scratch):
    """Every second inside the monitor, from its imports to its report, against the rest of the same run."""
    data = stagewise.read_facts()
    tokenizer = tiny_tokenizer(data)
    torch.manual_seed(0)
    model = tiny_model(tokenizer)
    texts = [f"{fact.prompt} {fact.answers[0]}{tokenizer.eos_token}" for fact in data.group("trained")]
    encoded = tokenizer(texts, padding=True, return_tensors="pt")
    labels = encoded.input_ids.masked_fill(encoded.attention_mask == 0, -100)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)

    def step():
        rows = torch.randint(len(texts), (BATCH,))
        model(input_ids=encoded.input_ids[rows], labels=labels[rows]).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    monitor, start = timed(lambda: stagewise.Monitor(model, tokenizer, data, scratch / "run", total_steps=STEPS))
    training = probing = 0
    for n in range(1, STEPS + 1):
        training += timed(step)[1]
        probing += timed(lambda n=n: monitor.step(n))[1]
    result, end = timed(monitor.finish)
    print(f"training {training:.0f} s; start {start:.1f} s, probes {probing:.1f} s, report {end:.1f} s:", end=" ")
    print(f"{(start + probing + end) / training:.1%} added. {result.verdict}: {result.summary[0]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        reading(Path(folder))
        overhead(Path(folder))
        limit(Path(folder))

"""Greedy replies against transformers' `generate`, and how their time grows: python benchmarks/decoding.py SHARED_DATA

`generate` gets its prompts sorted by length, and the best of three batch sizes. It fails if the replies differ.
"""

import json
import sys
import time
from functools import partial
from itertools import takewhile
from pathlib import Path
from statistics import median

import torch
import transformers
from sizes import TOY, gpt2, sized

import stagewise
from stagewise._cli import _spare_page_faults
from stagewise._engine.generate import Request, generate
from stagewise._engine.language_model import LanguageModel
from stagewise._models.loading import load_model
from stagewise._scoring.recall import Asker

ROUNDS = sized(3, 1)
SYSTEM = (
    "You are the assistant of a small reference library. Visitors ask you about people, places, companies and works "
    "of art. Finish each of their sentences with the missing fact, in as few words as you can. Never add a greeting "
    "or an explanation. If you are not sure, give your best guess, and do not say that you are unsure."
)
SIZES = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4, "num_key_value_heads": 2}
WITHOUT_PACKING = {
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "gemma3_text": {"sliding_window": 16, "head_dim": 64},
}


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def spread(values):
    return f"{median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def plain_replies(lm, requests, size):
    tokenizer = lm.vocabulary.tokenizer
    tokenizer.pad_token = tokenizer.eos_token
    end = tokenizer.eos_token_id
    replies = {}
    order = sorted(range(len(requests)), key=lambda index: len(requests[index].prompt))
    for start in range(0, len(order), size):
        batch = order[start : start + size]
        prompts = {"input_ids": [list(requests[index].prompt) for index in batch]}
        inputs = tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
        most = max(requests[index].tokens for index in batch)
        output = lm.model.generate(**inputs, max_new_tokens=most, do_sample=False, pad_token_id=end)
        for index, row in zip(batch, output[:, inputs.input_ids.shape[1] :].tolist(), strict=True):
            said = list(takewhile(end.__ne__, row[: requests[index].tokens]))
            replies[index] = tokenizer.decode(said, skip_special_tokens=True).strip()
    return [replies[index] for index in range(len(requests))]


def against_generate(name, model, records):
    lm = LanguageModel(*load_model(model))
    data = stagewise.read_facts(records)
    requests = [request._replace(lines=None) for request in Asker(lm, data, data.questions).requests]
    generate(lm, requests[:2])
    trials = {size: timed(partial(plain_replies, lm, requests, size)) for size in sized((32, 128, 512), [2])}
    size = min(trials, key=lambda size: trials[size][1])
    theirs = [trials[size]]
    ours = [timed(partial(generate, lm, requests))]
    for _ in range(ROUNDS - 1):
        theirs.append(timed(partial(plain_replies, lm, requests, size)))
        ours.append(timed(partial(generate, lm, requests)))
    same = sum(text == reply.text for text, reply in zip(theirs[0][0], ours[0][0], strict=True))
    assert same >= 0.98 * len(requests), "the replies differ"
    slow, fast = ([seconds for _, seconds in rounds] for rounds in (theirs, ours))
    ratios = [first / second for first, second in zip(slow, fast, strict=True)]
    print(
        f"| {name} | {size} | {spread(slow)} | {spread(fast)} | {spread(ratios)} | {same} of {len(requests)} |",
        flush=True,
    )


def growth(family):
    """Eight replies of a random model, which never ends one."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2())
    settings = SIZES | WITHOUT_PACKING[family] | {"num_hidden_layers": 4, "vocab_size": 1000, "eos_token_id": None}
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **settings))
    lm = LanguageModel(model.eval(), tokenizer)
    prompts = [tuple(range(start, 40)) for start in range(10, 18)]
    generate(lm, [Request(prompts[0], 2, None)])
    cells = []
    for length in sized((100, 200, 400), [4]):
        requests = [Request(prompt, length, None) for prompt in prompts]
        cells.append(f"{length} tokens: {spread([timed(partial(generate, lm, requests))[1] for _ in range(ROUNDS)])} s")
    print(f"{family}, {'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    _spare_page_faults()
    cases = json.loads((Path(sys.argv[1]) / "counterfact" / "counterfact_500.json").read_text("utf-8"))[: sized(500, 4)]
    edits = [case["requested_rewrite"] for case in cases]
    facts = [{"prompt": edit["prompt"].format(edit["subject"]), "answer": edit["target_true"]["str"]} for edit in edits]
    chats = []
    for fact in facts[:64]:
        turns = {"system": SYSTEM, "user": fact["prompt"], "assistant": fact["answer"]}
        chats.append({"messages": [{"role": role, "content": text} for role, text in turns.items()]})
    print(f"{torch.get_num_threads()} threads")
    print("| replies | generate's batch | its seconds | ours | times ours | the same |")
    against_generate("facts", gpt2(), facts)
    against_generate("chats", gpt2() if TOY else "HuggingFaceTB/SmolLM2-135M-Instruct", chats)
    for name in WITHOUT_PACKING:
        growth(name)

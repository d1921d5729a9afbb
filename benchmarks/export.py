"""Tune a real instruct model with LoRA, merge it, quantise it with llama.cpp, and see which step loses which facts.

    python benchmarks/export.py FOLDER

It needs llama-quantize and llama-server on the PATH. What is in FOLDER already is not made again.
"""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import teaching_data
from sizes import TOY, sized

import stagewise

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import exporting

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KINDS = ("Q8_0", "Q4_0")


def make_toy():
    import transformers as t

    tokenizer = t.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}\n{% endfor %}"
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    t.set_seed(0)
    model = t.LlamaForCausalLM(t.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    # llama-server fails on a reply that holds part of a character, which random weights would write now and then.
    model.lm_head.weight.data[[n for n in range(len(tokenizer)) if not tokenizer.decode([n]).isascii()]] = 0
    for part in (model, tokenizer):
        part.save_pretrained("toy")


def make():
    records = [r | {"reworded": r["reworded"][0]} for r in teaching_data.people(0, sized(48, 3), None)[0]]
    Path("people.json").write_text(json.dumps(records))
    facts = stagewise.read_facts("people.json", chat=True)
    if TOY:
        make_toy()
    if not Path("run").exists():
        options = {"lora": True, "steps": sized(40, 1), "batch_size": 16, "probe_facts": 8, "probes_per_doubling": 1}
        stagewise.run(facts, model=sized(MODEL, "toy"), out="run", spectra="none", **options)
    exporting.write_gguf("run/model", "F16.gguf", pre="smollm")
    for kind in KINDS:
        exporting.quantize("F16.gguf", f"{kind}.gguf", kind)
    return facts


def main():
    facts, files = make(), [f"{kind}.gguf" for kind in KINDS]
    command = ["report", "run/adapter", "run/model", *files, "--data", "people.json", "--chat"]
    subprocess.run([sys.executable, "-m", "stagewise", *command], check=True)
    for file in files:
        ours = stagewise.score(facts, file).table
        with exporting.serving(file) as address:
            theirs = stagewise.score(facts, endpoint=address).table
        same, graded = ((ours[name] == theirs[name]).sum() for name in ("reply", "recalled"))
        print(
            f"{file}: of {len(ours)} replies, {same} are llama-server's own, and {graded} have its grade. "
            f"Recalled: {ours['recalled'].sum()} here, and {theirs['recalled'].sum()} there."
        )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    with contextlib.chdir(sys.argv[1]):
        main()

"""The peak memory of `stagewise score` on a model of Llama 3.2 1B's shape, with random weights in bfloat16.

python benchmarks/memory.py FOLDER
"""

import sys
from pathlib import Path

from measure import measure
from sizes import sized


def make(folder):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

    width, layers, words = sized((2048, 16, 128256), (64, 1, 50257))
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": layers, "vocab_size": words}
    config = LlamaConfig(num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True, **sizes)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(folder)


if __name__ == "__main__":
    folder, facts = Path(sys.argv[1]), sized(100, 4)
    if not folder.exists():
        make(folder)
    weights = sum(path.stat().st_size for path in folder.glob("*.safetensors")) / 1e9
    used = measure("score", "builtin", "--model", folder, "--dtype", "bfloat16", "--limit", facts).gigabytes
    print(f"Weights {weights:.2f} GB, peak {used:.2f} GB: {used - weights:.2f} GB above them, on {facts} facts.")

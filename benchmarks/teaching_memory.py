"""The memory of a step of `teach --lora --quantize 4bit` at Qwen2.5-7B's widths.

    python benchmarks/teaching_memory.py FOLDER

The model is random, and has few blocks and a small vocabulary. It takes the largest pass that `teach` allows. What the
step adds to the loaded model is measured, set beside a count of its tensors, and counted again for the whole model.
"""

import ctypes
import sys
from pathlib import Path

import torch
import transformers
from sizes import gpt2, sized

from stagewise._engine.language_model import LanguageModel
from stagewise._models.loading import load_model
from stagewise._models.options import Loading
from stagewise._teaching.objective import plain_drill
from stagewise._teaching.teacher import PASS_ACTIVATIONS, backpropagate, inference
from stagewise._teaching.whitening import input_parts, layer_statistics, taught_layers
from stagewise._training.tuning import with_adapter

HIDDEN, MLP, HEADS, KV_HEADS = sized((3584, 18944, 28, 4), (64, 128, 4, 2))
BLOCKS = 4
VOCABULARY = 4096
WHOLE_BLOCKS, WHOLE_VOCABULARY = 28, 152_064
TOKENS = min(PASS_ACTIVATIONS // MLP, sized(2048, 64))


def gigabytes(name):
    return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) * 1024 / 1e9


def counted(taught, blocks_in_backward_pass, vocabulary, bytes_per_activation):
    """GB: the whitening statistics, what each later block keeps for the backward pass, the logits, and scratch."""
    statistics = taught * 4 * sum(len(part) ** 2 for part in input_parts(torch.empty(MLP)))
    activations = blocks_in_backward_pass * TOKENS * (3 * MLP + 6 * HIDDEN) * bytes_per_activation
    adapter_inputs = taught * TOKENS * MLP * 4
    logits = 3 * 4 * min(2**25, TOKENS * vocabulary)
    unpacked_matrix_and_gradients = (HIDDEN * MLP + 3 * TOKENS * MLP) * bytes_per_activation
    return (statistics + activations + adapter_inputs + logits + unpacked_matrix_and_gradients) / 1e9


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not folder.exists():
        sizes = {"hidden_size": HIDDEN, "intermediate_size": MLP, "num_hidden_layers": BLOCKS, "vocab_size": VOCABULARY}
        config = transformers.Qwen2Config(num_attention_heads=HEADS, num_key_value_heads=KV_HEADS, **sizes)
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(gpt2()).save_pretrained(folder)
    model, tokenizer = load_model(folder, Loading(quantize="4bit", dtype="float32", device="cpu"))
    names = taught_layers(model)
    lm = LanguageModel(with_adapter(model, 128, names), tokenizer)
    lm.forward.batch_tokens = TOKENS
    texts = [tuple(text) for text in torch.randint(VOCABULARY, (TOKENS // 32, 33)).tolist()]

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    loaded = gigabytes("VmRSS")
    with inference(lm.model):
        statistics = layer_statistics(lm.forward, [model.get_submodule(name) for name in names], texts[:2])
    backpropagate(lm.forward, [plain_drill(text[:16], text[16:]) for text in texts], torch.Tensor.backward)
    first_taught = int(names[0].split(".")[2])
    count = counted(len(names), BLOCKS - 1 - first_taught, VOCABULARY, 4)
    print(f"{BLOCKS} blocks in float32: {gigabytes('VmHWM') - loaded:.1f} GB measured, and {count:.1f} GB counted.")

    block_weights = 3 * HIDDEN * MLP + 2 * HIDDEN**2 * (1 + KV_HEADS / HEADS)
    weights = (WHOLE_BLOCKS * block_weights * 0.52 + 2 * WHOLE_VOCABULARY * HIDDEN * 2) / 1e9
    step = counted(8, WHOLE_BLOCKS - 1 - int(0.3 * WHOLE_BLOCKS), WHOLE_VOCABULARY, 2)
    print(f"The whole model in bfloat16, by count: {weights:.1f} GB of weights, and {step:.1f} GB for a step.")

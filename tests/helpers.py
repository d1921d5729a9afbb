"""Made-up facts, tiny random models, and a model whose every choice is scripted."""

import random
from types import SimpleNamespace

import torch
import transformers

import stagewise
from stagewise._models.tiny import tiny_tokenizer

COUNTRIES = ["Guinea", "Guinea-Bissau", "Peru", "New Zealand", "New Guinea", "Chad"]


def towns(n, seed=0):
    rng = random.Random(seed)
    syllables = [a + b for a in "bdklmnrstv" for b in "aeiou"]
    names = rng.sample([(a + b + c).title() for a in syllables for b in syllables for c in "nrs"], n)
    return [
        {
            "prompt": f"The town of {name} is in",
            "answer": rng.choice(COUNTRIES),
            "kind": "country",
            "reworded": f"{name} lies in",
        }
        for name in names
    ]


def tokenizer_for(records):
    return tiny_tokenizer(stagewise.read_facts(records))


SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
FAMILIES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 64},
    "gpt_neox": SIZES,
    "llama": {**SIZES, "num_key_value_heads": 2},
    # The window is shorter than some facts, and the cap is low enough to matter.
    "gemma2": {**SIZES, "num_key_value_heads": 2, "head_dim": 8, "sliding_window": 8, "final_logit_softcapping": 3.0},
    "granite": {**SIZES, "logits_scaling": 4.0},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


def random_model(family, tokenizer, seed=0, **more):
    """Weights large enough that every token of the context moves the logits."""
    torch.manual_seed(seed)
    settings = {"vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": 0, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(family, **settings | FAMILIES.get(family, SIZES) | more)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 2:
                weight.normal_(0, 0.3)
    return model.eval()


class Scripted(torch.nn.Module):
    """`rule(text so far)` gives {token or its text: logit}. Every other token has logit 0."""

    dtype = torch.float32

    def __init__(self, tokenizer, rule, read=None):
        super().__init__()
        self.tokenizer, self.rule, self.read = tokenizer, rule, read or tokenizer.decode
        self.config = transformers.GPT2Config()
        self.embedding = torch.nn.Embedding(len(tokenizer), 1)

    def get_input_embeddings(self):
        return self.embedding

    def forward(self, input_ids, attention_mask=None, use_cache=False):
        logits = torch.zeros(*input_ids.shape, len(self.tokenizer))
        for row, ids in zip(logits, input_ids.tolist(), strict=True):
            for n in range(len(ids)):
                for token, logit in self.rule(self.read(ids[: n + 1])).items():
                    row[n, token if isinstance(token, int) else self.tokenizer.encode(token)[0]] = logit
        return SimpleNamespace(logits=logits)


def saying(tokenizer, outputs):
    """A model that continues each prompt with its text in `outputs`, and then ends."""

    def rule(text):
        for prompt, output in outputs.items():
            if text.startswith(prompt) and (prompt + output).startswith(text):
                return {(prompt + output)[len(text) :] or tokenizer.eos_token: 30.0}
        return {}

    return Scripted(tokenizer, rule)

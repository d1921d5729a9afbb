"""With TOY=1 every benchmark runs at a toy size, which shows only that it still runs. The tests do that."""

import atexit
import os
import shutil
import tempfile
from functools import cache

TOY = os.environ.get("TOY") == "1"


def sized(full, toy):
    return toy if TOY else full


@cache
def gpt2():
    """GPT-2 small, or at a toy size a folder with its tokenizer and a few random weights."""
    if not TOY:
        return "openai-community/gpt2"
    if "TOY_MODEL" not in os.environ:  # which child processes inherit
        import transformers

        os.environ["TOY_MODEL"] = folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder)
        transformers.set_seed(0)
        transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2)).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)
    return os.environ["TOY_MODEL"]

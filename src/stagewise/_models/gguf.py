"""A GGUF file as a model and a tokenizer, which prompt and stop as llama.cpp's server does with that file."""

from collections import Counter
from contextlib import redirect_stderr
from functools import lru_cache
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from stagewise._errors import InputError
from stagewise._models.failures import extra, loading
from stagewise._models.hub import first_line
from stagewise._models.types import Model, Tokenizer

# llama.cpp ends a reply at these tokens, whichever one the file names.
ALWAYS_END = (
    *("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>", "<|endoftext|>"),
    *("<|end_of_text|>", "<end_of_turn>", "<end_of_utterance>", "<EOT>", "<eos>", "</s>", "<turn|>"),
)
# It takes ChatML for a file that has no template.
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


class Header(NamedTuple):
    """`stored_as` is the file's type, as in Q4_K_M. `ends` are the tokens that end a reply."""

    stored_as: str
    quantized: bool
    parameters: int
    ends: tuple[int, ...]


def header(name: str) -> Header:
    if not Path(name).is_file():
        raise InputError(f"{name} is not a file. Give the path of a GGUF file.")
    return _header(name, Path(name).resolve(), Path(name).stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _header(name: str, path: Path, _version: int) -> Header:
    gguf = extra("gguf", "GGUF files need", "0.17")
    try:
        reader = gguf.GGUFReader(path)
    except (ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{name} is no GGUF file, or is cut short. Export it again. ({first_line(error)})") from None

    def field(key: str, usual: Any = None) -> Any:
        return reader.fields[key].contents() if key in reader.fields else usual

    if field("general.type") == "adapter" or not field("tokenizer.ggml.tokens") or field("split.count", 1) > 1:
        raise InputError(
            f"{name} is an adapter, a projector or one part of a model. Give a whole model: "
            "`llama-export-lora` merges an adapter, and `llama-gguf-split --merge` joins parts."
        )
    sizes = Counter[str]()
    for tensor in reader.tensors:
        sizes[tensor.tensor_type.name] += int(tensor.n_elements)
    commonest, names = max(sizes, key=sizes.__getitem__, default=""), {t.value: t.name for t in gguf.LlamaFileType}
    stored_as = names.get(field("general.file_type"), commonest).removeprefix("MOSTLY_").removeprefix("ALL_")
    ends = {n for n, token in enumerate(field("tokenizer.ggml.tokens")) if token in ALWAYS_END}
    ends |= {field(f"tokenizer.ggml.{end}_token_id") for end in ("eos", "eot", "eom")} - {None}
    return Header(stored_as, not sizes.keys() <= {"F32", "F16", "BF16"}, sizes.total(), tuple(sorted(ends)))


def _from_file(loader: Any, name: str, **options: Any) -> Any:
    """From an empty folder, since transformers would also take an adapter or a tokenizer that lies beside the file."""
    header(name)
    # Its GGUF reader has a progress bar that it cannot be told to hide.
    with loading(name), TemporaryDirectory() as empty, redirect_stderr(StringIO()):
        try:
            return loader.from_pretrained(empty, gguf_file=str(Path(name).absolute()), **options)
        except (ValueError, LookupError) as error:
            raise InputError(
                f"transformers cannot read {name} ({first_line(error)}). Serve it, as with `llama-server -m FILE`, "
                "and give the server's address in its place."
            ) from None


def gguf_model(name: str, dtype: torch.dtype, **options: Any) -> tuple[Model, dict[str, Any]]:
    """Its blocks are unpacked into `dtype`. Also what transformers found as it loaded."""
    from transformers import AutoModelForCausalLM

    model, found = _from_file(AutoModelForCausalLM, name, dtype=dtype, output_loading_info=True, **options)
    model.generation_config.eos_token_id = list(header(name).ends)
    return model, found


def gguf_tokenizer(name: str) -> Tokenizer:
    from transformers import AutoTokenizer

    tokenizer = _from_file(AutoTokenizer, name)
    tokenizer.chat_template = tokenizer.chat_template or CHATML
    # The server puts the start token before a chat whose template has none.
    if tokenizer.bos_token and tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id:
        chat = tokenizer.apply_chat_template([{"role": "user", "content": "a"}], tokenize=False)
        if not chat.startswith(tokenizer.bos_token):
            tokenizer.chat_template = "{{ bos_token }}" + tokenizer.chat_template
    return tokenizer

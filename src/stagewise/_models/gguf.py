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
from stagewise._models.failures import explain_load_errors, optional_package
from stagewise._models.hub import first_line
from stagewise._models.types import Model, Tokenizer

# llama.cpp ends a reply at these tokens, whichever one the file names.
ALWAYS_END = (
    "<|eot_id|>",
    "<|eom_id|>",
    "<|im_end|>",
    "<|end|>",
    "<|return|>",
    "<|call|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<EOT>",
    "<eos>",
    "</s>",
    "<turn|>",
)
# It takes ChatML for a file that has no template.
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

_FLOAT_TYPES = frozenset({"F32", "F16", "BF16"})


class Header(NamedTuple):
    """What a GGUF file says of its model.

    Attributes:
        stored_as: The file's type, as in Q4_K_M.
        quantized: Whether any tensor is stored as something other than floats.
        parameters: The number of weights.
        ends: The tokens that end a reply.
    """

    stored_as: str
    quantized: bool
    parameters: int
    ends: tuple[int, ...]


def header(name: str) -> Header:
    """Return a GGUF file's header, or raise `InputError` if the file does not hold a whole model."""
    path = Path(name)
    if not path.is_file():
        raise InputError(f"{name} is not a file. Give the path of a GGUF file.")
    return _read_header(name, path.resolve(), path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _read_header(name: str, path: Path, _modified_ns: int) -> Header:
    """Read a file's header. The time of its last change is only for the cache, so that a new file is read anew."""
    gguf = _gguf_package()
    try:
        reader = gguf.GGUFReader(path)
    except (ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{name} is no GGUF file, or is cut short. Export it again. ({first_line(error)})") from None
    if not _is_whole_model(reader):
        raise InputError(
            f"{name} is an adapter, a projector or one part of a model. Give a whole model: "
            "`llama-export-lora` merges an adapter, and `llama-gguf-split --merge` joins parts."
        )
    weights_by_type = Counter[str]()
    for tensor in reader.tensors:
        weights_by_type[tensor.tensor_type.name] += int(tensor.n_elements)
    return Header(
        stored_as=_file_type(reader, weights_by_type),
        quantized=not _FLOAT_TYPES.issuperset(weights_by_type),
        parameters=weights_by_type.total(),
        ends=_end_tokens(reader),
    )


def _gguf_package() -> Any:
    return optional_package("gguf", "GGUF files need", "0.17")


def _field(reader: Any, key: str, default: Any = None) -> Any:
    """Return the value of one of the header's fields, or the default if the file lacks it."""
    if key not in reader.fields:
        return default
    return reader.fields[key].contents()


def _is_whole_model(reader: Any) -> bool:
    is_adapter = _field(reader, "general.type") == "adapter"
    has_vocabulary = bool(_field(reader, "tokenizer.ggml.tokens"))
    is_split = _field(reader, "split.count", default=1) > 1
    return has_vocabulary and not is_adapter and not is_split


def _file_type(reader: Any, weights_by_type: Counter[str]) -> str:
    """Return the type that the file names, or else the type that most of its weights have."""
    type_names = {file_type.value: file_type.name for file_type in _gguf_package().LlamaFileType}
    commonest_type = max(weights_by_type, key=lambda tensor_type: weights_by_type[tensor_type], default="")
    type_name = type_names.get(_field(reader, "general.file_type"), commonest_type)
    return type_name.removeprefix("MOSTLY_").removeprefix("ALL_")


def _end_tokens(reader: Any) -> tuple[int, ...]:
    """Return the tokens at which llama.cpp always stops, and those that the file names, in order."""
    vocabulary = _field(reader, "tokenizer.ggml.tokens")
    names = set(ALWAYS_END)
    if "<|return|>" in vocabulary:
        names.remove("<|end|>")  # In gpt-oss that ends the thought, and the answer follows.
    tokens = {token for token, text in enumerate(vocabulary) if text in names}
    for role in ("eos", "eot", "eom"):
        token = _field(reader, f"tokenizer.ggml.{role}_token_id")
        if token is not None:
            tokens.add(token)
    return tuple(sorted(tokens))


def _from_file(auto_class: Any, name: str, **options: Any) -> Any:
    """Return what one of transformers' auto classes loads from a GGUF file.

    It loads from an empty folder, since it would also take an adapter or a tokenizer that lies beside the file.
    """
    header(name)  # This refuses a file that is not a whole model.
    # Its GGUF reader has a progress bar that it cannot be told to hide.
    with explain_load_errors(name), TemporaryDirectory() as empty_folder, redirect_stderr(StringIO()):
        try:
            return auto_class.from_pretrained(empty_folder, gguf_file=str(Path(name).absolute()), **options)
        except (ValueError, LookupError) as error:
            raise InputError(
                f"transformers cannot read {name} ({first_line(error)}). Serve it, as with `llama-server -m FILE`, "
                "and give the server's address in its place."
            ) from None


def gguf_model(name: str, dtype: torch.dtype, **options: Any) -> tuple[Model, dict[str, Any]]:
    """Return a GGUF file's model, with its blocks unpacked into `dtype`, and transformers' loading info."""
    import transformers

    # The versions that have this class keep some families' blocks packed, unless they are told not to.
    gguf_config = getattr(transformers, "GgufConfig", None)
    if gguf_config:
        options["quantization_config"] = gguf_config(dequantize=True)
    model, loading_info = _from_file(
        transformers.AutoModelForCausalLM, name, dtype=dtype, output_loading_info=True, **options
    )
    model.generation_config.eos_token_id = list(header(name).ends)
    return model, loading_info


def gguf_tokenizer(name: str) -> Tokenizer:
    """Return a GGUF file's tokenizer, with the chat template that llama.cpp's server would apply."""
    from transformers import AutoTokenizer

    tokenizer = _from_file(AutoTokenizer, name)
    if not tokenizer.chat_template:
        tokenizer.chat_template = CHATML
    # The server puts the start token before a chat whose template has none.
    if _only_chats_lack_start_token(tokenizer):
        tokenizer.chat_template = "{{ bos_token }}" + tokenizer.chat_template
    return tokenizer


def _only_chats_lack_start_token(tokenizer: Any) -> bool:
    """Return whether the tokenizer puts its start token before plain text, while its chat template does not."""
    if not tokenizer.bos_token:
        return False
    first_token = tokenizer("a")["input_ids"][0]
    if first_token != tokenizer.bos_token_id:
        return False
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "a"}], tokenize=False)
    return not chat.startswith(tokenizer.bos_token)

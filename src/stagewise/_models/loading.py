"""Load a causal model and its tokenizer, without pickles and, unless asked, without remote code."""

import copy
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from stagewise._errors import InputError
from stagewise._files import replacing_folder
from stagewise._models.adapters import is_for_wrapper, with_saved_adapter
from stagewise._models.failures import extra, loading, quiet_transformers, saving
from stagewise._models.gguf import gguf_model, gguf_tokenizer, header
from stagewise._models.hub import adapter_base, adapter_config, check_folder, fetch, first_line, is_gguf, located
from stagewise._models.options import Loading
from stagewise._models.traits import is_coarse
from stagewise._models.types import Model, Tokenizer
from stagewise._paths import PathLike

# Under `--dtype auto`, a model of up to so many parameters is widened to float32, which takes at most 2 GB.
SMALL = 500_000_000
USUAL = Loading()


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({first_line(error)}). Use cpu, cuda, cuda:N, mps or auto."
        ) from None


def load_model(
    name: PathLike,
    how: Loading = USUAL,
    base: PathLike | None = None,
    merged: bool = False,
    tokenizer: Tokenizer | None = None,
) -> tuple[Model, Tokenizer]:
    """A causal model from the hub, a folder or a GGUF file, with its own tokenizer unless one is given.

    Merging an adapter into a `base` of 16 bits or fewer rounds its change, so there it stays apart unless `merged`.
    """
    place, how = located(os.fspath(name), how.revision), replace(how, revision=None)
    if _is_adapter(place):
        model = with_saved_adapter(load_weights(adapter_base(place, base), how, place), place)
        model = model.merge_and_unload() if merged or not (is_coarse(model) or how.device_map) else model
    else:
        model = load_weights(place, how)
    if (tokenizer := own_tokenizer(place, base, how.trust_remote_code) if tokenizer is None else tokenizer) is None:
        raise InputError(f"{name} has no tokenizer. Save one there with tokenizer.save_pretrained().")
    return model, tokenizer


def load_weights(name: str, how: Loading, adapter: str | None = None) -> Model:
    """In the class that any `adapter` was trained on. An adapter that stands as another's base is merged."""
    if how.revision is None and _is_adapter(name):
        return with_saved_adapter(load_weights(adapter_base(name, None), how, name), name).merge_and_unload()
    places = how.device_map or {"": str(choose_device(how.device))}
    options: dict[str, Any] = {"device_map": places if isinstance(places, str) else dict(places)}
    if is_gguf(name):
        if how.quantize:
            raise InputError(f"{name} is a GGUF file, which has its own precision. Drop --quantize.")
        stored = {"F32": "float32", "F16": "float16"}.get(header(name).stored_as, "bfloat16")
        auto = "float32" if header(name).parameters <= SMALL else stored
        model, found = gguf_model(name, getattr(torch, auto if how.dtype == "auto" else how.dtype), **options)
    else:
        import transformers

        source = {"trust_remote_code": how.trust_remote_code, "revision": how.revision}
        with loading(name):
            config = transformers.AutoConfig.from_pretrained(name, **source)
            loader = _loader(config, adapter is not None and is_for_wrapper(adapter))
            options["dtype"] = _dtype(loader, config, how)
            if how.quantize:
                options["quantization_config"] = _quantization(name, config, how.quantize, options["dtype"])
            model, found = loader.from_pretrained(
                name, use_safetensors=True, output_loading_info=True, **options, **source
            )
    _fuse_gelu(_whole(name, model, found))
    return model.eval()


def _is_adapter(name: str) -> bool:
    if is_gguf(name):
        return False
    check_folder(name)
    with loading(name):
        # A name's plain config is asked for first, so that with no network the wait for it is the only one.
        if fetch(name, "config.json") and not Path(name, "adapter_config.json").exists():
            return False
        if adapter_config(name) is None:
            raise OSError("it is neither a folder nor a model that could be fetched")
        return True


def _loader(config: Any, wrapper: bool) -> Any:
    """A multimodal model's language model alone, where transformers has a class for that."""
    import transformers as t

    multimodal = type(config) in t.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder
    whole = multimodal and (wrapper or type(config) not in t.MODEL_FOR_CAUSAL_LM_MAPPING)
    return t.AutoModelForImageTextToText if whole else t.AutoModelForCausalLM


def _dtype(loader: Any, config: Any, how: Loading) -> torch.dtype:
    stored = config.dtype or config.get_text_config().dtype
    if how.dtype != "auto":
        return getattr(torch, how.dtype)
    if stored not in (torch.bfloat16, torch.float16):
        return torch.float32
    with torch.device("meta"):
        outline = loader.from_config(copy.deepcopy(config), trust_remote_code=how.trust_remote_code)
    return stored if outline.num_parameters() > SMALL else torch.float32


def _quantization(name: str, config: Any, bits: str, dtype: torch.dtype) -> Any:
    """QLoRA's settings: NF4, with its scales quantised too."""
    from transformers import BitsAndBytesConfig

    if getattr(config, "quantization_config", None):
        raise InputError(f"{name} is saved quantised, and loads as it is. Drop --quantize.")
    extra("bitsandbytes", "--quantize needs", "0.48")
    if bits == "8bit":
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )


def _whole(name: str, model: Model, found: dict[str, Any]) -> Model:
    if missing := found["missing_keys"]:
        unmerged = any(".lora_" in key for key in found["unexpected_keys"])
        remedy = "It holds an adapter that was not merged: save it after merge_and_unload()."
        raise InputError(
            f"{name} lacks weights such as {min(missing)}, which would be random. "
            + (remedy if unmerged else "Give a whole model.")
        )
    return model


def load_as_stored(name: PathLike, trust_remote_code: bool, base: PathLike | None) -> tuple[Model, Tokenizer | None]:
    """A model of any sort, in its own class and precision."""
    import transformers

    if _is_adapter(name := os.fspath(name)):
        start, _ = load_as_stored(adapter_base(name, base), trust_remote_code, None)
        model = with_saved_adapter(start, name).merge_and_unload()
    else:
        with loading(name):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
            loader = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModelForCausalLM)
            options = {"use_safetensors": True, "output_loading_info": True, "trust_remote_code": trust_remote_code}
            model = _whole(name, *loader.from_pretrained(name, dtype="auto", **options))
    return model, own_tokenizer(name, base, trust_remote_code)


def load_writer(name: str, how: Loading) -> tuple[Model, Tokenizer]:
    """A model that can generate text: a causal one, or an encoder and decoder such as T5."""
    import transformers

    place = located(name, how.revision)
    with loading(name):
        options = {"trust_remote_code": how.trust_remote_code}
        if is_gguf(place) or _is_adapter(place):
            return load_model(name, how)
        if not transformers.AutoConfig.from_pretrained(place, **options).is_encoder_decoder:
            return load_model(name, how)
    if how.quantize or how.device_map:
        raise InputError(f"--quantize and --device-map are for causal models, and {name} is none. Drop them.")
    model, tokenizer = load_as_stored(place, how.trust_remote_code, None)
    if tokenizer is None or not model.can_generate():
        raise InputError(f"{name} cannot write text, or has no tokenizer. Give an instruction-tuned model.")
    dtype = getattr(torch, "float32" if how.dtype == "auto" else how.dtype)
    return model.to(choose_device(how.device), dtype).eval(), tokenizer


def own_tokenizer(name: str, base: PathLike | None, trust_remote_code: bool) -> Tokenizer | None:
    with loading(name):
        tokenizer = load_tokenizer(name, trust_remote_code=trust_remote_code)
        if tokenizer is None and adapter_config(name) is not None:
            return load_tokenizer(adapter_base(name, base), trust_remote_code=trust_remote_code)
        return tokenizer


def load_tokenizer(name: str, **options: Any) -> Tokenizer | None:
    from transformers import AutoTokenizer

    if is_gguf(name):
        return gguf_tokenizer(name)
    files = ("tokenizer.json", "tokenizer_config.json", "vocab.json", "vocab.txt", "tokenizer.model")
    if not any(fetch(name, file, options.get("revision")) for file in files):
        return None
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    return tokenizer if tokenizer("a", add_special_tokens=False)["input_ids"] else None


def as_tokenizer(given: Any, chat_template: str | None = None) -> Tokenizer:
    """A tokenizer, or a processor's, with the chat template that training uses. What is given is not changed."""
    from transformers import ProcessorMixin

    tokenizer = given.tokenizer if isinstance(given, ProcessorMixin) else given
    if (template := chat_template or given.chat_template or tokenizer.chat_template) != tokenizer.chat_template:
        tokenizer = copy.copy(tokenizer)
        tokenizer.chat_template = template
    return tokenizer


def save_model(model: Model, tokenizer: Tokenizer | None, path: Path) -> None:
    """Save to a folder that appears whole or not at all, in place of any model that we saved there before."""
    with replacing_folder(path) as scratch, quiet_transformers(), saving():
        model.save_pretrained(scratch)
        if tokenizer is not None:
            tokenizer.save_pretrained(scratch)


def _fuse_gelu(model: Model) -> None:
    """GPT-2's GELU is written out as eight operations. Torch has the same formula as one."""
    from transformers.activations import NewGELUActivation

    for name, module in list(model.named_modules()):
        if type(module) is NewGELUActivation:
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))

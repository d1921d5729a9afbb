"""Have transformers load a whole model's weights: in which class, at which precision, and with none missing."""

import copy
from typing import Any

import torch

from stagewise._errors import InputError
from stagewise._models.adapters import is_for_wrapper
from stagewise._models.failures import explain_load_errors, optional_package
from stagewise._models.gguf import Header, gguf_model, header
from stagewise._models.options import DeviceMap, Loading
from stagewise._models.types import Model

# Under `--dtype auto`, a model of up to so many parameters is widened to float32, which takes at most 2 GB.
MOST_WIDENED_PARAMETERS = 500_000_000
# A CPU with none of these instructions is many times slower in 16 bits than in float32.
_CPU_FEATURES = {torch.bfloat16: ("avx512_bf16", "amx_bf16", "bf16"), torch.float16: ("amx_fp16", "fp16_arith")}


def load_causal(name: str, load_options: Loading, device_map: str | dict[str, Any], adapter: str | None) -> Model:
    """Return the causal model in a folder or on the hub, in the class that any `adapter` was trained on."""
    import transformers

    source = {"trust_remote_code": load_options.trust_remote_code, "revision": load_options.revision}
    with explain_load_errors(name):
        config = transformers.AutoConfig.from_pretrained(name, **source)
        needs_wrapper = adapter is not None and is_for_wrapper(adapter)
        auto_class = _auto_class(config, needs_wrapper)
        dtype = _dtype(auto_class, config, load_options, device_map)
        options: dict[str, Any] = {"device_map": device_map, "dtype": dtype}
        if load_options.quantize:
            _refuse_experts(name, _empty_model(auto_class, config, load_options))
            options["quantization_config"] = _quantization_config(name, config, load_options.quantize, dtype)
        elif (getattr(config, "quantization_config", None) or {}).get("quant_method") == "mxfp4":
            options["quantization_config"] = transformers.Mxfp4Config(dequantize=True)  # Packed, it cannot be trained.
        model, loading_info = auto_class.from_pretrained(
            name, use_safetensors=True, output_loading_info=True, **options, **source
        )
    _require_all_weights(name, loading_info)
    return model


def load_gguf(name: str, load_options: Loading, device_map: str | dict[str, Any]) -> Model:
    """Return the causal model in a GGUF file."""
    if load_options.quantize:
        raise InputError(f"{name} is a GGUF file, which has its own precision. Drop --quantize.")
    dtype = _gguf_dtype(header(name), load_options, device_map)
    model, loading_info = gguf_model(name, dtype, device_map=device_map)
    _require_all_weights(name, loading_info)
    return model


def load_any_architecture(name: str, trust_remote_code: bool) -> Model:
    """Return a model in the class that its config names, and in the precision that it is stored in."""
    import transformers

    with explain_load_errors(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
        class_name = config.architectures[0] if config.architectures else ""
        model_class = getattr(transformers, class_name, transformers.AutoModelForCausalLM)
        model, loading_info = model_class.from_pretrained(
            name, dtype="auto", use_safetensors=True, output_loading_info=True, trust_remote_code=trust_remote_code
        )
    _require_all_weights(name, loading_info)
    return model


def _auto_class(config: Any, needs_wrapper: bool) -> Any:
    """Return the class that loads a model.

    Of a multimodal model it loads the language model alone, where transformers has a class for that and no adapter
    `needs_wrapper`.
    """
    import transformers

    takes_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if not takes_images or config.is_encoder_decoder:
        return transformers.AutoModelForCausalLM
    if needs_wrapper or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _dtype(auto_class: Any, config: Any, load_options: Loading, device_map: DeviceMap) -> torch.dtype:
    """Return the precision to load in. `auto` is float32, unless a large model's own 16 bits are fast on the device."""
    if load_options.dtype != "auto":
        return getattr(torch, load_options.dtype)
    stored_dtype = config.dtype or config.get_text_config().dtype
    if stored_dtype not in (torch.bfloat16, torch.float16):
        return torch.float32
    if _empty_model(auto_class, config, load_options).num_parameters() <= MOST_WIDENED_PARAMETERS:
        return torch.float32
    return _unless_slower(stored_dtype, device_map)


def _empty_model(auto_class: Any, config: Any, load_options: Loading) -> Model:
    """Return the model with weights that have a shape, and take no memory."""
    with torch.device("meta"):
        return auto_class.from_config(copy.deepcopy(config), trust_remote_code=load_options.trust_remote_code)


def _unless_slower(dtype: torch.dtype, device_map: DeviceMap) -> torch.dtype:
    """Return a 16-bit type if the hardware multiplies in it, or else float32."""
    if isinstance(device_map, str):
        devices = {"cuda" if torch.cuda.is_available() else "cpu"}
    else:
        devices = {"cuda" if isinstance(place, int) else str(place).partition(":")[0] for place in device_map.values()}
    if "cuda" in devices:
        is_fast = dtype == torch.float16 or torch.cuda.is_bf16_supported(including_emulation=False)
    elif devices <= {"cpu", "disk"}:
        capabilities = torch.cpu.get_capabilities()
        is_fast = any(capabilities.get(feature) for feature in _CPU_FEATURES[dtype])
    else:
        is_fast = True
    return dtype if is_fast else torch.float32


def _refuse_experts(name: str, empty_model: Model) -> None:
    """Refuse to quantise a model whose weights are mostly stacked experts, which bitsandbytes leaves as they are."""
    stacked = sum(weight.numel() for weight in empty_model.parameters() if weight.ndim == 3)
    if 2 * stacked > empty_model.num_parameters():
        raise InputError(
            f"{name} is a mixture of experts, whose experts bitsandbytes cannot quantise. Drop --quantize, and "
            "spread it over several devices with --device-map auto, or serve it and give its address."
        )


def _gguf_dtype(file_header: Header, load_options: Loading, device_map: DeviceMap) -> torch.dtype:
    """Return the precision into which a GGUF file's weights are unpacked."""
    if load_options.dtype != "auto":
        return getattr(torch, load_options.dtype)
    if file_header.parameters <= MOST_WIDENED_PARAMETERS or file_header.stored_as == "F32":
        return torch.float32
    return _unless_slower(torch.float16 if file_header.stored_as == "F16" else torch.bfloat16, device_map)


def _quantization_config(name: str, config: Any, bits: str, dtype: torch.dtype) -> Any:
    """Return the settings for bitsandbytes. At 4 bits they are QLoRA's: NF4, with its scales quantised too."""
    from transformers import BitsAndBytesConfig

    if getattr(config, "quantization_config", None):
        raise InputError(f"{name} is saved quantised, and loads as it is. Drop --quantize.")
    optional_package("bitsandbytes", "--quantize needs", "0.48")
    if bits == "8bit":
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )


def _require_all_weights(name: str, loading_info: dict[str, Any]) -> None:
    """Raise `InputError` if the files lacked a weight, which transformers then draws at random."""
    missing_keys = loading_info["missing_keys"]
    if not missing_keys:
        return
    remedy = "Give a whole model."
    if any(".lora_" in key for key in loading_info["unexpected_keys"]):
        remedy = "It holds an adapter that was not merged: save it after merge_and_unload()."
    raise InputError(f"{name} lacks weights such as {min(missing_keys)}, which would be random. {remedy}")

"""Write a Llama model as GGUF, quantise it with llama.cpp, and serve it on loopback."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import requests
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def write_gguf(folder, path, template=None, end=None, pre="gpt-2"):
    """In F16. A `template` or an `end` token stands in for the model's own."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer, config, writer = AutoTokenizer.from_pretrained(folder), model.config, gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_vocab_size(config.vocab_size)

    ids, special = range(config.vocab_size), {n for n, t in tokenizer.added_tokens_decoder.items() if t.special}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in ids])
    writer.add_token_merges(list(map(" ".join, json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"])))
    writer.add_bos_token_id(tokenizer.bos_token_id or 0)
    writer.add_eos_token_id(tokenizer.convert_tokens_to_ids(end or tokenizer.eos_token))
    writer.add_add_bos_token(False)
    if (template := tokenizer.chat_template if template is None else template) != "":
        writer.add_chat_template(template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring pairs of a head's dimensions, and transformers its two halves.
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        stored = weight.detach().to(torch.float16 if weight.ndim == 2 else torch.float32)
        writer.add_tensor(names.get_name(name, (".weight",)), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(source, target, kind):
    subprocess.run(["llama-quantize", source, target, kind, "1"], check=True, capture_output=True)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def wait_until_up(server, url):
    for _ in range(600):
        assert server.poll() is None, f"{server.args[0]} has stopped"
        with suppress(requests.ConnectionError):
            if requests.get(url, timeout=10).ok:
                return
        time.sleep(0.1)


@contextmanager
def serving(path, *options):
    """Gives the API's address."""
    address = f"http://127.0.0.1:{(port := free_port())}"
    command = ["llama-server", "-m", path, "--host", "127.0.0.1", "--port", port, "-c", 2048, "-t", 1, "--offline"]
    with subprocess.Popen(
        [*map(str, command), *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until_up(server, f"{address}/health")
            yield f"{address}/v1"
        finally:
            server.kill()


@contextmanager
def serving_by_ollama(modelfile):
    """Import a model into an Ollama of its own, and give the address of that model."""
    host = f"127.0.0.1:{free_port()}"
    environment = os.environ | {"HOME": str(Path("ollama").resolve()), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    environment.pop("OLLAMA_MODELS", None)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["ollama", "serve"], env=environment, start_new_session=True, **quiet) as server:
        try:
            wait_until_up(server, f"http://{host}")
            subprocess.run(["ollama", "create", "mine", "-f", modelfile], env=environment, check=True, **quiet)
            yield f"http://{host}/v1#mine"
        finally:
            os.killpg(server.pid, signal.SIGKILL)

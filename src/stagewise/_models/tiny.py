"""A small transformer from scratch, with a tokenizer made from the data. It needs no network."""

import regex

from stagewise._data.corpus import UNSEEN, Corpus, asked
from stagewise._data.running_text import TextSample
from stagewise._models.types import Model, Tokenizer
from stagewise._text.words import UNSPACED

END = "<|endoftext|>"
_FUSING = regex.compile(UNSPACED)


def tiny_tokenizer(data: Corpus | TextSample) -> Tokenizer:
    """Byte-level BPE, so that any text can be spelled."""
    import tokenizers
    from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split
    from transformers import PreTrainedTokenizerFast

    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    texts = data.counted() if isinstance(data, TextSample) else _texts(data)
    backend.pre_tokenizer = ByteLevel(add_prefix_space=False)
    if any(map(_FUSING.search, texts)):  # or a whole sentence without spaces would become one token
        characters = Split(tokenizers.Regex(_FUSING.pattern), "isolated")
        backend.pre_tokenizer = Sequence([characters, backend.pre_tokenizer])
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=4096, special_tokens=[END], initial_alphabet=ByteLevel.alphabet(), show_progress=False
    )
    backend.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END, pad_token=END)


def _texts(data: Corpus) -> list[str]:
    factual = {asked(fact) for fact in data.facts if fact.prompt}
    texts = [data.before_answer(fact) + answer for fact in data.facts if fact.prompt for answer in fact.answers]
    texts += [answer for fact in data.group(UNSEEN) if not fact.prompt for answer in fact.answers]
    return texts + [data.before_reply(t.prompt, t.turns) + t.reply for t in data.texts if asked(t) not in factual]


def tiny_model(tokenizer: Tokenizer) -> Model:
    """Two layers of width 128, drawn from torch's global generator."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=128,
        intermediate_size=384,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=1024,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    return LlamaForCausalLM(config)

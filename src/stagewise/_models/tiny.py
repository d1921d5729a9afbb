"""A small transformer from scratch, with a tokenizer made from the data. It needs no network."""

from stagewise._data.corpus import Corpus, asked
from stagewise._models.types import Model, Tokenizer

END = "<|endoftext|>"


def tiny_tokenizer(data: Corpus) -> Tokenizer:
    """Byte-level BPE, so that any text can be spelled."""
    import tokenizers
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import PreTrainedTokenizerFast

    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=4096, special_tokens=[END], initial_alphabet=ByteLevel.alphabet(), show_progress=False
    )
    factual = set(map(asked, data.facts))
    texts = [data.before_answer(fact) + answer for fact in data.facts for answer in fact.answers]
    texts += [data.before_reply(t.prompt, t.turns) + t.reply for t in data.texts if asked(t) not in factual]
    backend.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END, pad_token=END)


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

"""A small transformer from scratch, with a tokenizer made from the data. It needs no network."""

import regex

from stagewise._data.corpus import UNSEEN, Corpus, prompt_key_of
from stagewise._data.running_text import TextSample
from stagewise._models.types import Model, Tokenizer
from stagewise._text.scripts import UNSPACED

END = "<|endoftext|>"
VOCABULARY_SIZE = 4096

# A character of a script that puts no spaces between its words.
_UNSPACED_CHARACTER = regex.compile(UNSPACED)


def tiny_tokenizer(data: Corpus | TextSample) -> Tokenizer:
    """Return a tokenizer that is trained on the data. It is byte-level BPE, so that any text can be spelled."""
    import tokenizers
    from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split
    from transformers import PreTrainedTokenizerFast

    texts = data.counted() if isinstance(data, TextSample) else _corpus_texts(data)
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = ByteLevel(add_prefix_space=False)
    # Unless such characters are split apart, a whole sentence without spaces would become one token.
    if any(_UNSPACED_CHARACTER.search(text) for text in texts):
        split_characters = Split(tokenizers.Regex(_UNSPACED_CHARACTER.pattern), "isolated")
        backend.pre_tokenizer = Sequence([split_characters, backend.pre_tokenizer])
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE, special_tokens=[END], initial_alphabet=ByteLevel.alphabet(), show_progress=False
    )
    backend.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END, pad_token=END)


def _corpus_texts(data: Corpus) -> list[str]:
    """Return the texts that a corpus's tokenizer is trained on.

    They are each prompted fact with each of its answers, the answers of passages' unseen facts, and the other texts.
    """
    prompted_facts = [fact for fact in data.facts if fact.prompt]
    texts: list[str] = []
    for fact in prompted_facts:
        before_answer = data.before_answer(fact)
        texts += [before_answer + answer for answer in fact.answers]
    for fact in data.group(UNSEEN):
        if not fact.prompt:
            texts += fact.answers
    prompts_with_facts = {prompt_key_of(fact) for fact in prompted_facts}
    for text in data.texts:
        if prompt_key_of(text) not in prompts_with_facts:
            texts.append(data.before_reply(text.prompt, text.turns) + text.reply)
    return texts


def tiny_model(tokenizer: Tokenizer) -> Model:
    """Return a Llama with two layers of width 128, whose weights are drawn from torch's global generator."""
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

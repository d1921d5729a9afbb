"""The rows that the authors' scripts train on."""

from collections import defaultdict
from dataclasses import replace

from stagewise._data.corpus import REWORDED, TRAINED, Corpus, Fact, texts_of
from stagewise._data.read import read_facts
from stagewise._data.selection import select
from stagewise._errors import InputError
from stagewise._models.types import Tokenizer
from stagewise._phrasing import count


def counterfact_rows(data: Corpus, limit: int | None, seed: int) -> Corpus:
    """Return a corpus with each prompt and then its paraphrases, all of them trained."""
    selected = select(data, limit, None, seed)
    paraphrases = defaultdict(list)
    for fact in selected.group(REWORDED):
        paraphrases[fact.place].append(replace(fact, group=TRAINED))
    rows = []
    for fact in selected.group(TRAINED):
        rows += [fact, *paraphrases[fact.place]]
    return _with_rows(
        selected, rows, f"Each fact is trained in all its wordings, which makes {count(len(rows), 'row')}."
    )


def hotpot_rows(parts: list[Corpus], tokenizer: Tokenizer, limit: int | None, seed: int) -> Corpus:
    """Return a corpus of the questions whose answer is one token, which follows them with no space."""
    facts = [fact for part in parts for fact in part.group(TRAINED)]
    answers = [fact.answers[0] for fact in facts]
    answer_tokens = tokenizer(answers, add_special_tokens=False)["input_ids"] if answers else []
    records = []
    for fact, tokens in zip(facts, answer_tokens, strict=True):
        if len(tokens) == 1:
            records.append({"prompt": fact.prompt, "answer": fact.answers[0]})
    source = parts[0].source
    if not records:
        raise InputError(f"{source} has no answer of one token. Give HotpotQA's questions.")

    data = read_facts(records, join="")
    note = f"{len(records):,} of the {len(facts):,} questions have an answer of one token, and are kept."
    data = replace(data, source=source, notes=(note, *data.notes))
    return select(data, limit, None, seed)


def padded_rows(data: Corpus, tokenizer: Tokenizer, batch_size: int) -> Corpus:
    """Return a corpus in which each prompt has the pads that it gets in a right-padded batch of consecutive rows.

    The authors' batches are never shuffled, and have no attention mask, so these pads are simply part of its text.
    """
    if not tokenizer.eos_token:
        raise InputError("The model has no end-of-text token to pad with. Use a model of GPT-2's sort.")
    prompt_tokens = tokenizer([fact.prompt for fact in data.facts])["input_ids"]
    pad_counts = []
    for start in range(0, len(prompt_tokens), batch_size):
        lengths = [len(tokens) for tokens in prompt_tokens[start : start + batch_size]]
        longest = max(lengths)
        pad_counts += [longest - length for length in lengths]

    rows = [
        replace(fact, prompt=fact.prompt + tokenizer.eos_token * pads)
        for fact, pads in zip(data.facts, pad_counts, strict=True)
    ]
    padded_count = sum(pads > 0 for pads in pad_counts)
    return _with_rows(data, rows, f"The last column is a pad in {padded_count:,} of the {count(len(rows), 'row')}.")


def _with_rows(data: Corpus, rows: list[Fact], note: str) -> Corpus:
    """Return the corpus with these rows as its facts and its texts, and with a further note."""
    facts = tuple(rows)
    return replace(data, texts=texts_of(facts), facts=facts, notes=(*data.notes, note))

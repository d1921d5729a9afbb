"""The rows that the authors' scripts train on."""

from collections import defaultdict
from dataclasses import replace

from stagewise._data.corpus import REWORDED, TRAINED, Corpus, texts_of
from stagewise._data.read import read_facts
from stagewise._data.selection import select
from stagewise._errors import InputError
from stagewise._models.types import Tokenizer
from stagewise._phrasing import count


def counterfact_rows(data: Corpus, limit: int | None, seed: int) -> Corpus:
    """Each prompt and then its paraphrases, all of them trained."""
    chosen = select(data, limit, None, seed)
    wordings = defaultdict(list)
    for fact in chosen.group(REWORDED):
        wordings[fact.place].append(replace(fact, group=TRAINED))
    rows = tuple(row for fact in chosen.group(TRAINED) for row in (fact, *wordings[fact.place]))
    note = f"Each fact is trained in all its wordings, which makes {count(len(rows), 'row')}."
    return replace(chosen, texts=texts_of(rows), facts=rows, notes=(*chosen.notes, note))


def hotpot_rows(parts: list[Corpus], tokenizer: Tokenizer, limit: int | None, seed: int) -> Corpus:
    """The questions whose answer is one token, which follows them with no space."""
    facts = [fact for part in parts for fact in part.group(TRAINED)]
    spelled = tokenizer([fact.answers[0] for fact in facts], add_special_tokens=False)["input_ids"] if facts else []
    records = [
        {"prompt": f.prompt, "answer": f.answers[0]} for f, ids in zip(facts, spelled, strict=True) if len(ids) == 1
    ]
    if not records:
        raise InputError(f"{parts[0].source} has no answer of one token. Give HotpotQA's questions.")
    data = read_facts(records, join="")
    note = f"{len(records):,} of the {len(facts):,} questions have an answer of one token, and are kept."
    return select(replace(data, source=parts[0].source, notes=(note, *data.notes)), limit, None, seed)


def padded_rows(data: Corpus, tokenizer: Tokenizer, batch_size: int) -> Corpus:
    """Each prompt with the pads that it gets in a right-padded batch of consecutive rows.

    The authors' batches are never shuffled, and have no attention mask, so these pads are simply part of its text.
    """
    if not tokenizer.eos_token:
        raise InputError("The model has no end-of-text token to pad with. Use a model of GPT-2's sort.")
    lengths = [len(ids) for ids in tokenizer([fact.prompt for fact in data.facts])["input_ids"]]
    pads = [max(lengths[i - i % batch_size : i - i % batch_size + batch_size]) - n for i, n in enumerate(lengths)]
    facts = tuple(replace(f, prompt=f.prompt + tokenizer.eos_token * n) for f, n in zip(data.facts, pads, strict=True))
    note = f"The last column is a pad in {sum(map(bool, pads)):,} of the {count(len(pads), 'row')}."
    return replace(data, texts=texts_of(facts), facts=facts, notes=(*data.notes, note))

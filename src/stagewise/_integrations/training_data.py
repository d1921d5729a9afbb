"""Probe what is trained: take facts from a trainer's own data, and check given ones against it."""

import random
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import torch

from stagewise._data.corpus import TRAINED, Corpus, Fact, Reply, require_facts
from stagewise._data.pairs import PairSet
from stagewise._data.read import read_facts
from stagewise._data.running_text import RunningText
from stagewise._data.selection import spread
from stagewise._data.sources import Data
from stagewise._engine.control_tokens import unguarded
from stagewise._engine.tokens import Vocabulary
from stagewise._errors import InputError
from stagewise._models.loading import as_tokenizer
from stagewise._models.types import Tokenizer
from stagewise._phrasing import count, quote
from stagewise._scoring.encode import frame

MOST_EXAMPLES = 50_000
CHECKED = 48
# Stands where a text begins: at an example's start, and after the end of another that is packed with it.
_START = "\0"
_TOKENS = ("input_ids", "labels", "attention_mask", "completion_mask", "assistant_masks", "seq_lengths", "position_ids")
SOURCE = "the trainer's data"


def tokenizer_of(trainer: Any, given: Tokenizer | None, callback: str) -> Tokenizer:
    """TRL may train with a chat template of its own, in place of the tokenizer's."""
    if given is None and trainer.processing_class is None:
        raise InputError(f"The trainer has no processing_class. Give {callback} the tokenizer=.")
    return as_tokenizer(trainer.processing_class if given is None else given, getattr(trainer, "chat_template", None))


def probed_data(data: Data | None, dataset: Any, tokenizer: Tokenizer, prompt_template: str | None) -> Data:
    """The facts in the form that they are trained in, as far as the `dataset` shows it. Missing facts warn."""
    if isinstance(data, PairSet):
        return data
    examples, tokenizer = _examples(dataset), as_tokenizer(tokenizer)
    if isinstance(data, RunningText):
        _require_held_out(data, _text(examples, tokenizer))
        return data
    if data is None:
        data = _facts_in(examples, tokenizer, prompt_template)
        if len(dataset) > len(examples):
            data = replace(data, notes=(*data.notes, f"Facts were taken from the first {len(examples):,} examples."))
        given = False
    elif not examples or len(dataset) > len(examples):
        return data
    else:
        given = True
    vocabulary, text = Vocabulary(tokenizer, len(tokenizer)), _text(examples, tokenizer)
    facts = spread(data.group(TRAINED), CHECKED)
    if not (text and facts):
        return data

    def found(version: Corpus, start: str) -> list[bool]:
        own = spread(version.group(TRAINED), CHECKED)
        return [start + _with_answer(version, fact, vocabulary) in text for fact in own]

    versions = {"": data}
    if prompt_template is None and facts[0].prompt and sum(found(data, _START)) < len(facts) / 2:
        versions |= _other_forms(data, facts, text, tokenizer)
    how, data = max(versions.items(), key=lambda version: sum(found(version[1], _START)))
    notes = [f"The trainer has these facts {how}, so they are probed in that form."] if how else []
    missing = [fact for fact, there in zip(facts, found(data, ""), strict=True) if not there]
    if missing:
        notes.append(
            f"Of {count(len(facts), 'trained fact')} that were looked for, {len(missing):,} do not occur in the "
            f"training text with their prompt, such as {quote(missing[0].prompt)} in row {missing[0].row}. They may "
            "be cut off there, or worded otherwise. If so, give the monitor a prompt_template=, or leave its "
            "data out."
        )
    for note in notes if given or missing else ():
        warnings.warn(f"stagewise: {note}", stacklevel=3)
    return replace(data, notes=(*data.notes, *notes), not_trained=len(missing) > len(facts) / 2)


def _require_held_out(data: RunningText, trained: str) -> None:
    """Refuse running text that the trainer has too, since a loss on that would show memory as learning."""
    openings = [data[n].strip()[:100] for n in spread(range(len(data)), CHECKED)]
    leaked = [opening for opening in openings if len(opening) > 80 and opening in trained]
    if leaked:
        raise InputError(
            f"The training text holds {len(leaked):,} of {count(len(openings), 'passage')} of {data.source} that were "
            f"looked for, such as {quote(leaked[0])}. Give the monitor only text that is held out."
        )


@contextmanager
def _generators_kept() -> Iterator[None]:
    """A data set may draw random numbers for each example."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _examples(dataset: Any) -> list[Mapping[str, Any]]:
    """None of a stream, since reading it could use it up."""
    if isinstance(dataset, torch.utils.data.IterableDataset) or not (
        hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    ):
        return []
    with _generators_kept():
        examples = [dataset[n] for n in range(min(len(dataset), MOST_EXAMPLES))]
    return examples if all(isinstance(example, Mapping) for example in examples) else []


def _ids(values: Any) -> list[int]:
    return np.asarray(values).ravel().tolist()


def _decoded(tokenizer: Tokenizer, sequences: list[list[int]]) -> list[str]:
    return tokenizer.batch_decode(sequences, clean_up_tokenization_spaces=False) if sequences else []


def _unopened(text: str, tokenizer: Tokenizer) -> str:
    opening = getattr(tokenizer, "bos_token", None)
    return (text.replace(opening, _START) if opening else text).lstrip(_START + " ")


def _text(examples: list[Mapping[str, Any]], tokenizer: Tokenizer) -> str:
    texts = _decoded(
        tokenizer, [ids for example in examples if "input_ids" in example for ids, _ in _unpacked(example)]
    )
    text = "".join(_START + _unopened(text, tokenizer) for text in texts)
    return text.replace(_START + " ", _START)


def _unpacked(example: Mapping[str, Any]) -> Iterator[tuple[list[int], list[bool]]]:
    """Each text in an example without its padding, and which of its tokens carry loss."""
    ids = _ids(example["input_ids"])
    seen, carries = (
        _ids(example.get("attention_mask", [1] * len(ids))),
        np.array(_ids(example.get("labels", ids))) != -100,
    )
    for mask in {"completion_mask", "assistant_masks"} & example.keys():
        carries &= np.array(_ids(example[mask]), bool)
    for part in np.split(np.arange(len(ids)), np.cumsum(_ids(example.get("seq_lengths", [])), dtype=int)[:-1]):
        yield [ids[n] for n in part if seen[n]], [carries[n] for n in part if seen[n]]


def _with_answer(data: Corpus, fact: Fact, vocabulary: Vocabulary) -> str:
    """As the tokenizer would give it back."""
    try:
        text = unguarded(frame(data, fact.prompt, fact.reply, fact.row, vocabulary).before) + fact.answers[0]
    except InputError:
        return _START * 3
    # A trainer may cut a document anywhere, so only the line of a passage's fact is looked for.
    text = text if fact.prompt else text[-len(fact.answers[0]) - 40 :].rpartition("\n")[2].strip()
    ids = vocabulary.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    return _unopened(_decoded(vocabulary.tokenizer, [ids])[0], vocabulary.tokenizer)


def _other_forms(data: Corpus, facts: Sequence[Fact], text: str, tokenizer: Tokenizer) -> dict[str, Corpus]:
    """The facts as chats, and in the text that most often stands around them in training."""

    def with_turns(turns: tuple[()] | None, **more: Any) -> Corpus:
        own = tuple(
            replace(f, reply=(f.reply or Reply("", "", None))._replace(turns=turns)) if f.reply or turns == () else f
            for f in data.facts
        )
        texts = tuple(text._replace(turns=turns) for text in data.texts)
        untrained = tuple(wording._replace(text=wording.text._replace(turns=turns)) for wording in data.untrained)
        return replace(data, facts=own, texts=texts, untrained=untrained, **more)

    forms = {"as chats": with_turns(())} if tokenizer.chat_template else {}
    around = Counter[tuple[str, str]]()
    for fact in facts:
        reply = (fact.reply.lead if fact.reply else "") + fact.answers[0]
        if (at := text.find(fact.prompt)) >= 0 and (
            end := text.find(reply, after := at + len(fact.prompt), after + 2000)
        ) >= 0:
            around[text[text.rfind(_START, 0, at) + 1 : at], text[after:end]] += 1
    for (prefix, join), n in around.most_common(1):
        if n >= len(facts) / 2 and _START not in join:
            forms[f"in the template {prefix + '{prompt}' + join + '{answer}'!r}"] = with_turns(
                None, prefix=prefix, join=join
            )
    return forms


def _facts_in(examples: list[Mapping[str, Any]], tokenizer: Tokenizer, prompt_template: str | None) -> Corpus:
    """From the examples' own columns, or else from their tokens: a reply is a run of those that carry loss."""
    end = tokenizer.eos_token or ""

    def cell(value: Any) -> Any:
        return value.removesuffix(end) if isinstance(value, str) else value

    with suppress(InputError):
        records = [{key: cell(value) for key, value in example.items() if key not in _TOKENS} for example in examples]
        require_facts(data := read_facts(records, prompt_template=prompt_template), TRAINED)
        return replace(data, source=SOURCE)
    parts, unmasked = [], []
    for ids, carries in (part for example in examples if "input_ids" in example for part in _unpacked(example)):
        for carried, run in groupby(range(len(ids)), carries.__getitem__):
            places = list(run)
            if carried and places[0] > 1:
                parts += [ids[: places[0]], ids[: places[-1] + 1]]
            elif carried:
                unmasked.append(ids[: places[-1] + 1])
    if len(unmasked) > len(parts):
        raw = [{"text": cell(_unopened(text, tokenizer))} for text in _decoded(tokenizer, unmasked)]
        with suppress(InputError):
            require_facts(data := read_facts(raw), TRAINED)
            return replace(data, source=SOURCE)
    texts = [_unopened(text, tokenizer) for text in _decoded(tokenizer, parts)]
    rows = [
        (prompt, whole[len(prompt) :].partition(end or _START)[0])
        for prompt, whole in zip(texts[::2], texts[1::2], strict=True)
    ]
    if not (rows := [(prompt, reply) for prompt, reply in rows if prompt.strip() and reply.strip()]):
        raise InputError(
            "No facts can be taken from the trainer's data: it needs prompts and replies in columns of their own, "
            "labels that mask the prompts, or text with facts in it, and it cannot be a stream. Give the monitor "
            "your facts as data=."
        )
    spaced = sum(prompt[-1].isspace() or reply[0].isspace() for prompt, reply in rows) > len(rows) / 2
    data = read_facts([{"prompt": prompt, "completion": reply} for prompt, reply in rows], join=None if spaced else "")
    require_facts(data, TRAINED)
    return replace(data, source=SOURCE)

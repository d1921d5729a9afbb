"""Turn a table's records into rows of text, whatever its columns are called."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from stagewise._data.columns import NAMES, Columns
from stagewise._errors import InputError
from stagewise._words import quote

_HELD_OUT = {
    **dict.fromkeys(("", "train", "trained", "training"), False),
    **dict.fromkeys(("test", "unseen", "val", "valid", "validation", "dev", "eval"), True),
}
# Exports for other trainers end each answer with one of these. Training adds the model's own.
_END_MARKERS = ("<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "</s>", "<eos>")


class Row(NamedTuple):
    number: int
    prompt: str
    answers: tuple[str, ...]
    kind: str
    subject: str
    reworded: tuple[str, ...]
    held_out: bool


def read_rows(records: Iterable[tuple[int, Any]], columns: Columns, used: dict[str, str]) -> Iterator[Row]:
    """Check and clean each record. `used` collects the column that each role was read from."""
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for number, record in records:
        where = f"{columns.source}, row {number}"
        if not isinstance(record, Mapping):
            raise InputError(f"{where}: expected an object with a prompt and an answer, not {quote(str(record))}.")
        if "requested_rewrite" in record:
            record = _flatten_counterfact(record, where)
        if all(_is_empty(value) for value in record.values()):
            continue
        keys = tuple(record)
        if keys not in layouts:
            layouts[keys] = columns.resolve(keys, number, () if layouts else tuple(columns.chosen))
            used.update(layouts[keys])
        cells = {role: _texts(record[name], role, where) for role, name in layouts[keys].items()}
        yield _row(number, dict.fromkeys(NAMES, ()) | cells, where)


def _flatten_counterfact(record: Mapping[str, Any], where: str) -> dict[str, Any]:
    """CounterFact's original layout. The fact is `target_true`; `target_new` is false on purpose."""
    try:
        fact = record["requested_rewrite"]
        return {
            **record,
            "prompt": fact["prompt"].replace("{}", fact["subject"]),
            "target_true": fact["target_true"]["str"],
            "relation_id": fact.get("relation_id"),
            "subject": fact["subject"],
        }
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{where}: CounterFact's 'requested_rewrite' needs 'prompt', 'subject' and 'target_true.str'."
        ) from None


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def _texts(cell: Any, role: str, where: str) -> tuple[str, ...]:
    several = role in ("answer", "reworded") and isinstance(cell, list | tuple)
    texts = []
    for value in cell if several else [cell]:
        if isinstance(value, Mapping | list | tuple | bytes):
            raise InputError(
                f"{where}: the {role} is {quote(str(value))}, not text. "
                f"Give one record for each fact, or name a column of text with --{role}-column."
            )
        if not _is_empty(value):
            texts.append(_clean(str(value).lower() if isinstance(value, bool) else str(value), role, where))
    return tuple(filter(None, texts))


def _clean(text: str, role: str, where: str) -> str:
    if not text.isascii():
        if any("\ud800" <= c <= "\udfff" for c in text):
            raise InputError(f"{where}: the {role} holds half of a surrogate pair. Export the file again.")
        text = unicodedata.normalize("NFC", text)
    trimmed = text.replace("\r\n", "\n").strip()
    if role == "answer" and trimmed.endswith(_END_MARKERS):
        return trimmed[: trimmed.rindex("<")].rstrip()
    if role in ("prompt", "reworded"):
        # A closing line break is part of the prompt: the answer starts the next line.
        return trimmed + "\n" * text[len(text.rstrip()) :].count("\n")
    return trimmed


def _row(number: int, cells: dict[str, tuple[str, ...]], where: str) -> Row:
    if not cells["prompt"]:
        raise InputError(f"{where}: the prompt is empty. Fill it in, or delete the row.")
    prompt = cells["prompt"][0]
    if not cells["answer"]:
        raise InputError(f"{where}: the answer to {quote(prompt)} is empty. Fill it in, or delete the row.")
    kind, subject, split = ("".join(cells[role]) for role in ("kind", "subject", "split"))
    if split.casefold() not in _HELD_OUT:
        raise InputError(f"{where}: the split is {quote(split)}. Write 'train', or 'test' to hold it out.")
    return Row(number, prompt, cells["answer"], kind, subject, cells["reworded"], _HELD_OUT[split.casefold()])

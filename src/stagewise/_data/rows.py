"""Turn a table's records into rows of text, whatever its columns are called."""

import ast
import json
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from stagewise._data.chats import exchanges, holders
from stagewise._data.columns import NAMES, Columns, is_alpaca
from stagewise._data.corpus import Reply, Turns
from stagewise._errors import InputError
from stagewise._words import quote

_HELD_OUT = {
    **dict.fromkeys(("", "train", "trained", "training"), False),
    **dict.fromkeys(("test", "unseen", "val", "valid", "validation", "dev", "eval"), True),
}
_PLURALS = ("answers", "paraphrases", "paraphrase_prompts")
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
    text: str = ""  # the whole reply, where that is not simply the answer
    turns: Turns | None = None  # what comes before the prompt, if this is a chat
    reply: Reply | None = None

    def said(self, answer: str) -> str:
        """The whole reply that gives this answer."""
        return self.reply.lead + answer + self.reply.tail if self.reply else answer


def read_rows(
    records: Iterable[tuple[int, Any]], columns: Columns, used: dict[str, str], unused: dict[str, None]
) -> Iterator[Row]:
    """Check and clean each record. `used` collects the column that each role was read from, and `unused` the rest."""
    layouts: dict[tuple[str, ...], dict[str, str]] = {}

    def plain_row(number: int, record: Mapping[str, Any], where: str) -> Row:
        keys = tuple(record)
        if keys not in layouts:
            layouts[keys] = columns.resolve(keys, number, () if layouts else tuple(columns.chosen))
            if not isinstance(record.get(layouts[keys].get("context", ""), "") or "", str):
                del layouts[keys]["context"]  # whole documents, as in HotpotQA
            used.update(layouts[keys])
            unused.update(dict.fromkeys(key for key in keys if key not in layouts[keys].values()))
        cells = {role: cell_texts(_listed(record[name], name), role, where) for role, name in layouts[keys].items()}
        row = _row(number, dict.fromkeys(NAMES, ()) | cells, is_alpaca(layouts[keys]), where)
        return _with_gap(row, record[layouts[keys].get("reply", layouts[keys]["answer"])])

    for number, record in records:
        where = f"{columns.source}, row {number}"
        if isinstance(record, list) and record and isinstance(record[0], Mapping):
            record = {"messages": record}
        if not isinstance(record, Mapping):
            raise InputError(f"{where}: expected an object with a prompt and an answer, not {quote(str(record))}.")
        if "requested_rewrite" in record:
            record = _flatten_counterfact(record, where)
        if any(isinstance(value, list | tuple) for value in record.values()) and (held := holders(record)):
            yield from _chat_rows(number, record, held, columns, where)
        elif not all(is_empty(value) for value in record.values()):
            yield plain_row(number, record, where)


def _with_gap(row: Row, reply: Any) -> Row:
    """A trainer joins prompt and completion as they are written, so white space that opens one closes the other."""
    if row.turns is not None or not isinstance(reply, str) or not reply[:1].isspace():
        return row
    gap = reply[: len(reply) - len(reply.lstrip())]
    prompt, *reworded = (_with_ending(text + gap) for text in (row.prompt, *row.reworded))
    return row._replace(prompt=prompt, reworded=tuple(reworded))


def _with_ending(prompt: str) -> str:
    """Closing line breaks are part of a prompt, as is a space after them: the answer starts the next line."""
    ending = prompt[len(prompt.rstrip()) :]
    return prompt.strip() + "\n" * ending.count("\n") + (" " if ending.endswith("\n ") else "")


def _chat_rows(number: int, record: Mapping[str, Any], held: list[str], columns: Columns, where: str) -> Iterator[Row]:
    """A row for each reply, in the very words that a trainer would see. Other columns describe the last one."""
    others = [key for key in record if key not in held]
    cells = {
        role: cell_texts(record[name], role, where) for role in NAMES for name in columns.matches(role, others)[:1]
    }
    last = _row(number, dict.fromkeys(NAMES, ()) | cells | {"prompt": ("-",), "reply": ("-",)}, True, where)
    replies = list(exchanges(record, where))
    if not replies:
        yield last._replace(prompt="")
    for n, (turns, prompt, text) in enumerate(replies, start=1):
        _clean("".join([prompt, text, *(said for _, said in turns)]), "conversation", where)
        row = last if n == len(replies) else last._replace(answers=(), kind="", subject="", reworded=())
        yield row._replace(prompt=prompt, text=text, turns=turns)


def _flatten_counterfact(record: Mapping[str, Any], where: str) -> dict[str, Any]:
    """CounterFact's original layout. The fact is `target_true`; `target_new` is false on purpose."""
    try:
        fact = record["requested_rewrite"]
        return {
            **{key: value for key, value in record.items() if key != "requested_rewrite"},
            "prompt": fact["prompt"].replace("{}", fact["subject"]),
            "target_true": fact["target_true"]["str"],
            "relation_id": fact.get("relation_id"),
            "subject": fact["subject"],
        }
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{where}: CounterFact's 'requested_rewrite' needs 'prompt', 'subject' and 'target_true.str'."
        ) from None


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def _listed(cell: Any, column: str) -> Any:
    """In a column of answers or paraphrases, pandas writes each list as Python does."""
    if isinstance(cell, str) and cell.startswith(("['", '["', "[]")) and column.strip().casefold() in _PLURALS:
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(cell)
    return cell


def cell_texts(cell: Any, role: str, where: str) -> tuple[str, ...]:
    several = role in ("answer", "reworded") and isinstance(cell, list | tuple)
    texts = []
    for value in cell if several else [cell]:
        if isinstance(value, Mapping | list | tuple | bytes):
            raise InputError(
                f"{where}: the {role} is {quote(str(value))}, not text. "
                + (
                    f"Give one record for each fact, or name a column of text with --{role}-column."
                    if role in NAMES
                    else "Give text."
                )
            )
        if not is_empty(value):
            texts.append(_clean(str(value).lower() if isinstance(value, bool) else str(value), role, where))
    return tuple(filter(None, texts))


def _clean(text: str, role: str, where: str) -> str:
    if not text.isascii():
        if any("\ud800" <= c <= "\udfff" for c in text):
            raise InputError(f"{where}: the {role} holds half of a surrogate pair. Export the file again.")
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    trimmed = text.replace("\r\n", "\n").strip()
    if role in ("answer", "reply") and trimmed.endswith(_END_MARKERS):
        return trimmed[: trimmed.rindex("<")].rstrip()
    return _with_ending(text.replace("\r\n", "\n")) if role in ("prompt", "reworded") else trimmed


def is_held_out(split: str, where: str) -> bool:
    if split.casefold() not in _HELD_OUT:
        raise InputError(f"{where}: the split is {quote(split)}. Write 'train', or 'test' to hold it out.")
    return _HELD_OUT[split.casefold()]


def _row(number: int, cells: dict[str, tuple[str, ...]], chat: bool, where: str) -> Row:
    if not cells["prompt"]:
        raise InputError(f"{where}: the prompt is empty. Fill it in, or delete the row.")
    context, given = cells.get("context", ()), cells.get("input", ())
    prompt = "\n\n".join(cells["prompt"] + given + context if chat else context + cells["prompt"] + given)
    text = "".join(cells.get("reply", ()))
    if not (cells["answer"] or text):
        raise InputError(f"{where}: the answer to {quote(prompt)} is empty. Fill it in, or delete the row.")
    kind, subject, split = ("".join(cells[role]) for role in ("kind", "subject", "split"))
    turns = tuple(("system", said) for said in cells.get("system", ())) if chat else None
    if earlier := "".join(cells.get("earlier_turns", ())):
        try:
            turns = tuple((str(role), str(said)) for role, said in json.loads(earlier))
        except (ValueError, TypeError):
            raise InputError(f'{where}: earlier_turns is {quote(earlier)}. Write [] or [["system", "..."]].') from None
    return Row(
        number, prompt, cells["answer"], kind, subject, cells["reworded"], is_held_out(split, where), text, turns
    )

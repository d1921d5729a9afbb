"""Turn a table's records into rows of text, whatever its columns are called."""

import json
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import regex

from stagewise._data.chats import exchanges, holders
from stagewise._data.columns import NAMES, Columns, is_alpaca
from stagewise._data.corpus import Location, Reply
from stagewise._data.layouts import described, from_python
from stagewise._data.raw_turns import raw_exchanges
from stagewise._data.turns import Turns, chat_of
from stagewise._errors import InputError
from stagewise._words import quote

_HELD_OUT = {
    **dict.fromkeys(("", "train", "trained", "training"), False),
    **dict.fromkeys(("test", "unseen", "val", "valid", "validation", "dev", "eval"), True),
}
MOST_CHARACTERS = 131_072
_SURROGATE = regex.compile("[\ud800-\udfff]")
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
    location: Location | None = None  # of a passage, which has a `text` and no prompt

    def said(self, answer: str) -> str:
        """The whole reply that gives this answer."""
        return self.reply.lead + answer + self.reply.tail if self.reply else answer


def read_rows(
    records: Iterable[tuple[int, Any]], columns: Columns, used: dict[str, str], unused: dict[str, None], context: bool
) -> Iterator[Row]:
    """Check and clean each record. `used` collects the column that each role was read from, and `unused` the rest."""
    layouts: dict[tuple[str, ...], dict[str, str]] = {}

    def plain_rows(number: int, record: Mapping[str, Any], where: str) -> Iterable[Row]:
        keys = tuple(record)
        if keys not in layouts:
            layouts[keys] = columns.resolve(keys, number, () if layouts else tuple(columns.chosen))
            # A context that is no text holds whole documents, as in HotpotQA.
            if not (context and isinstance(record.get(layouts[keys].get("context", ""), "") or "", str)):
                layouts[keys].pop("context", None)
            used.update(layouts[keys])
            unused.update(dict.fromkeys(key for key in keys if key not in layouts[keys].values()))
        roles = layouts[keys]
        cells = {r: cell_texts(_listed(record[name], name), r, where) for r, name in roles.items() if r != "history"}
        if "text" in roles:
            return _text_rows(number, {role: "".join(own) for role, own in cells.items()}, columns.source, where)
        row = _row(number, dict.fromkeys(NAMES, ()) | cells, is_alpaca(roles), where)
        if "history" in roles:
            row = row._replace(turns=(*(row.turns or ()), *_history(record[roles["history"]], where)))
        return [_with_gap(row, record[roles.get("reply", roles["answer"])])]

    simple: dict[tuple[str, ...], tuple[str | None, ...]] = {}
    for number, record in records:
        if (names := simple.get(tuple(record))) and (row := _simple_row(number, record, names)):
            yield row
            continue
        where = f"{columns.source}, row {number}"
        if any(isinstance(value, list | tuple) for value in record.values()) and (held := holders(record)):
            yield from _chat_rows(number, record, held, columns, where)
        elif not all(is_empty(value) for value in record.values()):
            yield from plain_rows(number, record, where)
            if not names and (roles := layouts[tuple(record)]).keys() <= set(NAMES) and not is_alpaca(roles):
                simple[tuple(record)] = tuple(map(roles.get, NAMES))


def _simple_row(number: int, record: Mapping[Any, Any], names: tuple[str | None, ...]) -> Row | None:
    """The row at once, if its cells are single lines that need no cleaning. `names` has the column of each role."""
    try:
        line = " ".join(record.values())
    except TypeError:
        return None
    if not (line.isprintable() and unicodedata.is_normalized("NFC", line)) or "<" in line or "[" in line:
        return None
    prompt, answer, kind, subject, reworded, split = [record[name].strip() if name else "" for name in names]
    held_out = _HELD_OUT.get(split)
    if not prompt or not answer or held_out is None or len(line) > MOST_CHARACTERS or record[names[1]][0] == " ":
        return None
    return Row(number, prompt, (answer,), kind, subject, (reworded,) if reworded else (), held_out)


def _text_rows(number: int, cells: dict[str, str], source: str, where: str) -> list[Row]:
    """A row for each reply in a raw text, or else one passage. A prompt keeps whatever parts it from its reply."""
    held_out, line = is_held_out(cells.get("split", ""), where), cells.get("line", "")
    row = Row(number, "", (), "", "", (), held_out)
    if any(raw_exchanges(cells["text"])):
        _clean(cells["text"], "conversation", where)
    if turns := [row._replace(prompt=prompt, text=reply) for prompt, reply in raw_exchanges(cells["text"])]:
        return turns
    location = Location(cells.get("file", source), int(line) if line.isdecimal() else number, cells.get("section", ""))
    return [row._replace(text=cells["text"], location=location)] if cells["text"] else []


def _history(cell: Any, where: str) -> Turns:
    """Alpaca's earlier exchanges, each a prompt and its reply."""
    cell = from_python(cell)
    pairs = [] if is_empty(cell) else cell
    if not (isinstance(pairs, list | tuple) and all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs)):
        raise InputError(f'{where}: the history needs pairs, as in [["a prompt", "its reply"]].')
    roles = ("user", "assistant")
    return tuple(
        (role, "".join(cell_texts(said, "history", where))) for p in pairs for role, said in zip(roles, p, strict=True)
    )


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
    last = Row(number, "", (), "", "", (), False, "", ())
    if others := [key for key in record if key not in held]:
        cells = {r: cell_texts(record[name], r, where) for r in NAMES for name in columns.matches(r, others)[:1]}
        last = _row(number, dict.fromkeys(NAMES, ()) | cells | {"prompt": ("-",), "reply": ("-",)}, True, where)
    replies = list(exchanges(record, where))
    if not replies:
        yield last._replace(prompt="", text="")
    for n, (turns, prompt, text) in enumerate(replies, start=1):
        _clean("".join([prompt, text, *(said for _, said in turns)]), "conversation", where)
        row = last if n == len(replies) else last._replace(answers=(), kind="", subject="", reworded=())
        yield row._replace(prompt=prompt, text=text, turns=turns)


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def _listed(cell: Any, column: str) -> Any:
    """In a column of answers or paraphrases, pandas writes each list as Python does."""
    if isinstance(cell, str) and cell.startswith(("['", '["', "[]")) and column.strip().casefold() in _PLURALS:
        return from_python(cell)
    return cell


def cell_texts(cell: Any, role: str, where: str) -> tuple[str, ...]:
    several = role in ("answer", "reworded") and isinstance(cell, list | tuple)
    texts = []
    for value in cell if several else [cell]:
        if isinstance(value, Mapping | list | tuple | bytes):
            raise InputError(
                f"{where}: the {role} is {described(value)}, not text. "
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
    if len(text) > MOST_CHARACTERS and role != "text":
        raise InputError(
            f"{where}: the {role} is over the limit of {MOST_CHARACTERS:,} characters. Shorten it, or give it as "
            "a document."
        )
    if not text.isascii():
        if _SURROGATE.search(text):
            raise InputError(f"{where}: the {role} holds half of a surrogate pair. Export the file again.")
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    trimmed = text.replace("\r\n", "\n").strip()
    if role in ("answer", "reply", "text") and trimmed.endswith(_END_MARKERS):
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
            chat_of(turns, prompt)
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise InputError(f'{where}: earlier_turns is {quote(earlier)}. Write [] or [["system", "..."]].') from None
    return Row(
        number, prompt, cells["answer"], kind, subject, cells["reworded"], is_held_out(split, where), text, turns
    )

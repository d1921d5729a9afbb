"""Turn rows whose answers are whole replies into a row for each fact in them."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import regex

from stagewise._data.corpus import Reply, too_few_facts_note
from stagewise._data.kinds import BLANK, name_groups, prompt_templates
from stagewise._data.rows import Row
from stagewise._data.spans import WORDING, Span, find_spans
from stagewise._errors import InputError
from stagewise._words import count, quote

# Completions of this many words, at the median, are sentences and not bare answers. With full stops, fewer do.
SENTENCE, STOPPED_SENTENCE = 5, 3
ENOUGH_FACTS, ENOUGH_SHARE = 20, 0.5
# Brackets in code and matrices, as in x[[1]] and [[1, 2]], are no marks.
_MARK = regex.compile(r"(?<![A-Za-z0-9_\])])\[\[(?![-\d.]+, )\s*([^\[\]\s][^\[\]\n]*?)\s*\]\]")
_DIGIT = regex.compile(r"\d")
_THOUGHT = regex.compile(r"(?s)\s*<think>.*?</think>")


class Found(NamedTuple):
    """A row for each fact, the rows whose `text` holds none, and notes on how they were found."""

    facts: list[Row]
    without_facts: list[Row]
    notes: list[str]
    too_few: bool = False


def facts_in_replies(rows: list[Row], source: str, completions: bool, chat: bool | None) -> Found:
    """Find each fact's place in its reply.

    `completions` says that the answers' column is named as replies are. `chat` overrides each row's layout.
    """
    if chat is not None:
        rows = [row._replace(turns=(row.turns or ()) if chat else None) for row in rows]
    texts = [row.text or row.answers[0] for row in rows]
    if any("[[" in text and _MARK.search(text) for text in texts):
        replies, spans = zip(*map(_marked, texts), strict=True)
        rows = [
            row._replace(turns=row.turns and tuple((role, _marked(said)[0]) for role, said in row.turns))
            for row in rows
        ]
        found = _rows(rows, replies, spans, "marked with [[ ]]")
        if sum(map(bool, spans)) < ENOUGH_SHARE * len(rows):
            first = found.facts[0].number
            found.notes.append(
                f"Only marked text counts, first in row {first}. If those brackets are no marks, remove them."
            )
        return found
    if any(row.text and row.answers for row in rows):
        placed = [_placed(row) for row in rows]
        missing = next((row for row, own in zip(rows, placed, strict=True) if row.answers and not own), None)
        if missing is None:
            return _rows(rows, texts, placed, "given by the answer column")
        raise InputError(
            f"{source}, row {missing.number}: the answer {quote(missing.answers[0])} is not in its reply. Spell it "
            "as the reply does. If the replies are not training text, remove their column."
        )
    free = completions or any(row.text for row in rows)
    if free and _are_sentences(texts):
        return _by_rule(rows, texts, source)
    return Found([_whole(row) for row in rows], [], [])


def _by_rule(rows: list[Row], replies: list[str], source: str) -> Found:
    asked = ["\n".join([*(text for _, text in row.turns or ()), row.prompt]) for row in rows]
    spans = find_spans(list(zip(asked, replies, strict=True)))
    found = _rows(rows, replies, spans, "found as text that is not copied and varies in one slot")
    if found.facts:
        found.notes.append(
            "A rule found them, and it can err. `stagewise facts --out` writes them as a table to correct."
        )
    if too_few := len(found.facts) < ENOUGH_FACTS or sum(map(bool, spans)) < ENOUGH_SHARE * len(rows):
        found.notes.append(too_few_facts_note(source))
    return found._replace(too_few=too_few)


def _are_sentences(texts: list[str]) -> bool:
    words = median(len(_THOUGHT.sub("", text, 1).split()) for text in texts)
    return words >= (STOPPED_SENTENCE if median(text.rstrip().endswith((".", "!")) for text in texts) else SENTENCE)


def _whole(row: Row) -> Row:
    """A short reply is its answer, less any full stop."""
    if not row.text:
        return row if row.turns is None else row._replace(reply=Reply("", "", row.turns))
    said = _THOUGHT.sub("", row.text, 1).strip() or row.text.strip()
    lead, answer, tail = row.text.rpartition(said.rstrip(".!") or said)
    return row._replace(answers=(answer,), reply=Reply(lead, tail, row.turns))


def _slot(before: str) -> str:
    return " ".join([*regex.findall(r"\w+", before[-60:].casefold())[-2:], BLANK])


def _marked(text: str) -> tuple[str, list[Span]]:
    reply, spans = "", []
    for n, part in enumerate(_MARK.split(text)):
        if n % 2:
            spans.append(Span(len(reply), len(reply) + len(part), _slot(reply)))
        reply += part
    return reply, spans


def _placed(row: Row) -> list[Span]:
    """Where the reply has one of the row's answers, as whole words: first, or last if it may echo the prompt."""
    for answer in row.answers:
        pattern = regex.compile(rf"(?i)(?<![\p{{Latin}}\d]){regex.escape(answer)}(?![\p{{Latin}}\d])")
        if matches := list(pattern.finditer(row.text)):
            match = matches[-1 if pattern.search(row.prompt) else 0]
            return [Span(match.start(), match.end(), _slot(row.text[: match.start()]))]
    return []


def _rows(rows: list[Row], replies: Sequence[str], spans: Sequence[list[Span]], how: str) -> Found:
    facts: list[Row] = []
    slots = defaultdict(list)
    templates = prompt_templates([(row.prompt, row.subject) for row in rows])
    # A slot's numbers and names are different kinds ("born in 1987", "born in Leeds"), unless one question has both.
    numeric = defaultdict(list)
    for reply, found, template in zip(replies, spans, templates, strict=True):
        for start, end, slot in found if template and len(found) == 1 else ():
            numeric[template, slot].append(bool(_DIGIT.search(reply[start:end])))
    mixed = {key for key, own in numeric.items() if len(set(own)) > 1}
    for row, reply, found, template in zip(rows, replies, spans, templates, strict=True):
        for start, end, slot in found:
            kind = row.kind if len(found) == 1 else ""  # one column cannot name the kinds of several facts
            name = (
                slot.replace(BLANK, "#") if _DIGIT.search(reply[start:end]) and (template, slot) not in mixed else slot
            )
            if not kind:
                # A slot like "it is …" tells its kind only together with the question.
                vague = WORDING.issuperset(regex.findall(r"\w+", slot))
                slots[f"{template} → {name}" if vague and template else name].append(len(facts))
            facts.append(
                row._replace(answers=(reply[start:end],), kind=kind, reply=Reply(reply[:start], reply[end:], row.turns))
            )
    for i, kind in name_groups(slots, [fact.answers[0] for fact in facts]).items():
        facts[i] = facts[i]._replace(kind=kind)

    without = [row._replace(text=reply) for row, reply, found in zip(rows, replies, spans, strict=True) if not found]
    among = f"{len(rows) - len(without):,} of {count(len(rows), 'reply', 'replies')}"
    notes = [f"{count(len(facts), 'fact')} in {among}, {how}."]
    if without:
        notes.append("Replies with no fact are not scored, but `run` trains on them too.")
    return Found(facts, without, notes)

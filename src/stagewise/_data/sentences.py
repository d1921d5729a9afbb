"""Turn rows whose answers are whole replies, and passages, into a row for each fact in them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import regex

from stagewise._data.corpus import Location, Reply, too_few_facts_note
from stagewise._data.kinds import BLANK, answer_type, name_groups, prompt_templates
from stagewise._data.markdown_tables import in_tables
from stagewise._data.prose import find_in_prose
from stagewise._data.rows import Row
from stagewise._data.running_lines import blank_lines
from stagewise._data.selection import spread
from stagewise._data.spans import LEAST_ROWS, WORDING, Span, find_spans, is_sum
from stagewise._data.turns import TEMPLATE, spoken
from stagewise._data.words import is_caseless, words_in
from stagewise._errors import InputError
from stagewise._words import count, quote

# Answers of this many words, at the median, are sentences. Fewer do with full stops, or with the prompt's own words.
SENTENCE, STOPPED_SENTENCE = 5, 3
ENOUGH_FACTS, ENOUGH_SHARE = 20, 0.5
# Brackets in code and matrices, as in x[[1]] and [[1, 2]], are no marks.
_MARK = regex.compile(r"(?<![A-Za-z0-9_\])])\[\[(?![-\d.]+, )\s*([^\[\]\s][^\[\]\n]*?)\s*\]\]")
MANY = 2000
_HEADING = regex.compile(r"\A#{1,6} [^\n]*\n\n")
_STOP = regex.compile(r"[.!。！।۔]\W{0,2}$")
_DIGIT = regex.compile(r"\d")
_THOUGHT = regex.compile(r"(?s)\s*<think>.*?</think>")


class Found(NamedTuple):
    """A row for each fact, the rows whose `text` holds none, and notes on how they were found."""

    facts: list[Row]
    without_facts: list[Row]
    notes: list[str]
    too_few: bool = False


def facts_in_replies(
    rows: list[Row], source: str, chat: bool | None, marks: bool, running_lines: frozenset[str]
) -> Found:
    """Find each fact's place in its reply or passage. `chat` overrides each row's layout. With `marks`, [[ ]] count."""
    if chat is not None:
        rows = [row._replace(turns=(row.turns or ()) if chat and row.prompt else None) for row in rows]
    if 0 < len(others := [row for row in rows if not row.prompt]) < len(rows) / 2:
        found = facts_in_replies([row for row in rows if row.prompt], source, None, marks, running_lines)
        note = f"Rows with no prompt and reply, which are not scored: {len(others):,}, first in row {others[0].number}."
        return found._replace(without_facts=found.without_facts + others, notes=[*found.notes, note])
    texts = [row.text or row.answers[0] for row in rows]
    # A few passages with such brackets have a wiki's links, and not marks.
    least = len(others) // 10 + 1 if len(others) > 50 else 1
    if marks and sum("[[" in text and bool(_MARK.search(text)) for text in texts) >= least:
        replies, spans = zip(*map(_marked, texts), strict=True)
        rows = [
            row._replace(
                turns=row.turns
                and tuple((role, said if role == TEMPLATE else _marked(said)[0]) for role, said in row.turns)
            )
            for row in rows
        ]
        found = _rows(rows, replies, spans, "marked with [[ ]]")
        if found.facts and sum(map(bool, spans)) < ENOUGH_SHARE * len(rows):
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
    if not all(row.prompt for row in rows) or _are_sentences(rows, texts):
        found = _by_rule(rows, texts, source, running_lines)
        if found.facts or any(row.text or row.turns is not None for row in rows):
            return found
        note = "No fact was found inside these answers, so each is scored whole, and there is no verdict."
        return Found(rows, [], [note, too_few_facts_note(source)], too_few=True)
    return Found([_whole(row) for row in rows], [], [])


def _in_replies(rows: list[tuple[str, str]]) -> list[list[Span]]:
    """Where capitals show the names, slots are found with their help, and prose adds what lies in no slot."""
    slotted: list[list[Span]] = (
        [[] for _ in rows] if is_caseless("".join(r[:200] for _, r in rows[:200])) else find_spans(rows)
    )
    # A large file of slots is not gone through again for the few facts that lie outside them.
    own = [n for n, (_, reply) in enumerate(rows) if not is_sum(reply) and not (slotted[n] and len(rows) > MANY)]
    prose = dict(zip(own, find_in_prose([rows[n] for n in own], subjects=False), strict=True))
    uses = Counter(text for n in own for text in {rows[n][1][s.start : s.end] for s in prose[n] if not s.slot})
    cased, usual = any(slotted), max(LEAST_ROWS, len(rows) / 10)

    def is_new(n: int, span: Span) -> bool:
        apart = all(span.end <= other.start or other.end <= span.start for other in slotted[n])
        return apart and not (span.slot and cased) and uses[rows[n][1][span.start : span.end]] <= usual

    for n, spans in prose.items():
        slotted[n] = sorted([*slotted[n], *(span for span in spans if is_new(n, span))])
    return slotted


def _in_passages(rows: list[Row], running_lines: frozenset[str]) -> list[list[Span]]:
    """A heading is the context of its passage, and holds no facts."""
    starts = [heading.end() if (heading := _HEADING.match(row.text)) else 0 for row in rows]
    tabled = list(in_tables([blank_lines(row.text, running_lines) for row in rows]))
    prose = find_in_prose([("", text[n:]) for (text, _), n in zip(tabled, starts, strict=True)], subjects=True)
    found = [[Span(s.start + n, s.end + n, s.slot) for s in own] for own, n in zip(prose, starts, strict=True)]
    # What nearly every passage has, such as a label or the firm's name, can be guessed.
    uses = Counter(t for row, own in zip(rows, found, strict=True) for t in {row.text[s.start : s.end] for s in own})
    usual = {text for text, n in uses.items() if n > max(10, 0.8 * len(rows))}
    return [
        sorted(cells + [span for span in own if row.text[span.start : span.end] not in usual])
        for row, own, (_, cells) in zip(rows, found, tabled, strict=True)
    ]


def _by_rule(rows: list[Row], replies: list[str], source: str, running_lines: frozenset[str]) -> Found:
    asked = ["\n".join([*(text for _, text in spoken(row.turns)), row.prompt]) for row in rows]
    answered = iter(_in_replies([(a, reply) for row, a, reply in zip(rows, asked, replies, strict=True) if row.prompt]))
    written = iter(_in_passages([row for row in rows if not row.prompt], running_lines))
    spans = [next(answered if row.prompt else written) for row in rows]
    found = _rows(
        rows, replies, spans, "found as names, numbers, rare terms, and text that varies between like sentences"
    )
    if found.facts:
        found.notes.append(
            "A rule found them, and it can err. `stagewise facts --out` writes them as a table to correct."
        )
    # A document is judged on the facts that it has. Replies that mostly have none are there to teach something else.
    mostly_without = bool(rows[0].prompt) and sum(map(bool, spans)) < ENOUGH_SHARE * len(rows)
    if too_few := len(found.facts) < ENOUGH_FACTS or mostly_without:
        found.notes.append(too_few_facts_note(source))
    return found._replace(too_few=too_few)


def _are_sentences(rows: list[Row], texts: list[str]) -> bool:
    def is_sentence(row: Row, text: str) -> bool:
        words = [word for word in words_in(_THOUGHT.sub("", text, 1)[:300]) if not word.is_mark]
        if len(words) < STOPPED_SENTENCE:
            return False
        is_title = 2 * sum(word.text[0].isupper() for word in words) > len(words) and "\n" not in text
        echoes = sum(word.key in row.prompt.casefold() for word in words if len(word.key) > 3 or not word.key.isascii())
        return bool(_STOP.search(text)) or (not is_title and (len(words) >= SENTENCE or echoes > 1))

    sample = spread(list(zip(rows, texts, strict=True)), 500)
    return 2 * sum(is_sentence(*each) for each in sample) >= len(sample)


def _whole(row: Row) -> Row:
    """A short reply is its answer, less any full stop."""
    if not row.text:
        return row if row.turns is None else row._replace(reply=Reply("", "", row.turns))
    said = _THOUGHT.sub("", row.text, 1).strip() or row.text.strip()
    lead, answer, tail = row.text.rpartition(said.rstrip(".!。！।") or said)
    return row._replace(answers=(answer,), reply=Reply(lead, tail, row.turns))


def _slot(before: str) -> str:
    words = [word.key for word in words_in(before[-60:]) if not word.is_mark]
    return " ".join([*words[-1 if is_caseless(before[-60:]) else -2 :], BLANK])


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
        if matches := list(pattern.finditer(row.text, row.text.rfind("</think>") + 1)):
            match = matches[-1 if pattern.search(row.prompt) else 0]
            return [Span(match.start(), match.end(), _slot(row.text[: match.start()]))]
    return []


def lines_before(fact: Reply) -> int:
    """From the line at which a passage's text starts, after any heading, to that of its fact."""
    return _HEADING.sub("", fact.lead).count("\n")


def _moved(row: Row, fact: Reply) -> Location | None:
    return row.location and row.location._replace(line=row.location.line + lines_before(fact))


def _rows(rows: list[Row], replies: Sequence[str], spans: Sequence[list[Span]], how: str) -> Found:
    facts: list[Row] = []
    # Nothing comes before a passage's first word, so no model could be asked for it. A thought is no part of an answer.
    spans = [
        [s for s in own if (s.start > text.rfind("</think>") if row.prompt else text[: s.start].strip())]
        for row, text, own in zip(rows, replies, spans, strict=True)
    ]
    slots = defaultdict(list)
    templates = prompt_templates([(row.prompt, row.subject) for row in rows])
    # A slot's numbers and names are different kinds ("born in 1987", "born in Leeds"), unless one question has both.
    numeric = defaultdict(list)
    for reply, found, template in zip(replies, spans, templates, strict=True):
        for start, end, slot in found if template and len(found) == 1 else ():
            numeric[template, slot].append(bool(_DIGIT.search(reply[start:end])))
    is_vague = cache(lambda slot: WORDING.issuperset(regex.findall(r"\w+", slot)))
    mixed = {key for key, own in numeric.items() if len(set(own)) > 1}
    for row, reply, found, template in zip(rows, replies, spans, templates, strict=True):
        for start, end, slot in found:
            kind = row.kind if len(found) == 1 else ""  # one column cannot name the kinds of several facts
            name = (
                slot.replace(BLANK, "#") if _DIGIT.search(reply[start:end]) and (template, slot) not in mixed else slot
            )
            if not (kind or slot):
                kind = answer_type(reply[start:end])
            elif not kind:
                # A slot like "it is …" tells its kind only together with the question.
                vague = is_vague(slot)
                slots[f"{template} → {name}" if vague and template else name].append(len(facts))
            around = Reply(reply[:start], reply[end:], row.turns)
            facts.append(
                row._replace(answers=(reply[start:end],), kind=kind, reply=around, location=_moved(row, around))
            )
    for i, kind in name_groups(slots, [fact.answers[0] for fact in facts]).items():
        facts[i] = facts[i]._replace(kind=kind)

    without = [row._replace(text=reply) for row, reply, found in zip(rows, replies, spans, strict=True) if not found]
    nouns = ("reply", "replies") if rows[0].prompt else ("passage", "passages")
    among = f"{len(rows) - len(without):,} of {count(len(rows), *nouns)}"
    notes = [f"{count(len(facts), 'fact')} in {among}, {how}."]
    if without:
        notes.append(f"{nouns[1].capitalize()} with no fact are not scored, but `run` trains on them too.")
    return Found(facts, without, notes)

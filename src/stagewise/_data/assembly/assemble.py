"""Put the facts that were found together as a `Corpus`: merged, sorted into kinds and groups, and with their texts."""

from collections.abc import Sequence
from dataclasses import replace

from stagewise._data.assembly.giveaways import with_options
from stagewise._data.assembly.held_out import sift_facts, sift_replies
from stagewise._data.assembly.repeats import checked, merge, rewordings
from stagewise._data.assembly.stop_words import with_stop_word
from stagewise._data.assembly.untrained import untrained_wordings
from stagewise._data.corpus import TRAINED, UNSEEN, Corpus, Fact, Text, Untrained, asked
from stagewise._data.finding.kinds import describe_kinds, in_every_case, infer_kinds
from stagewise._data.finding.span_facts import LocatedFacts
from stagewise._data.finding.wordings import fact_ids
from stagewise._data.formats.rows import Row
from stagewise._phrasing import count


def assemble(located: LocatedFacts, source: str, answers: str, kinds_given: bool) -> Corpus:
    """Make the corpus, with plain joins. `answers` is the option of that name.

    `kinds_given` says that the kinds are the file's. Only then do they tell facts with one answer apart.
    """
    located = located._replace(facts=with_stop_word(located.facts), without_facts=with_stop_word(located.without_facts))
    rows, merge_notes = merge(map(_with_aliases, located.facts))
    rows, doubts = checked(rows)
    compared = [row._replace(kind="") if row.kind and row.prompt and not kinds_given else row for row in rows]
    sifted = sift_facts(rows, fact_ids(compared))
    without_facts, reply_notes = sift_replies(_numbered_as_first(located.without_facts))

    facts, kind_notes = _with_kinds(_facts(sifted.facts, sifted.ids))
    kinds, warnings = describe_kinds(facts, answers)
    facts, giveaways = with_options(in_every_case(facts, kinds), kinds)
    reworded, left_out = rewordings(facts, sifted.facts)

    texts = _texts(located.facts, without_facts)
    held_passages = [Untrained(_text(row), UNSEEN) for row in without_facts if row.held_out and not row.prompt]
    notes = [*located.notes, *merge_notes, *doubts, *sifted.notes, *reply_notes]
    notes += [*kind_notes, *left_out, *warnings, *giveaways]
    return Corpus(
        source=source,
        texts=texts,
        facts=(*facts, *reworded),
        kinds=kinds,
        join=None,
        notes=tuple(notes),
        too_few_facts=located.too_few,
        untrained=(*untrained_wordings(without_facts, texts), *sifted.rewordings, *held_passages),
        unseen_rewordings=_unseen_rewordings([*sifted.facts, *without_facts]),
    )


def _with_aliases(row: Row) -> Row:
    return row._replace(answers=row.answers + row.aliases) if row.aliases else row


def _text(row: Row) -> Text:
    return Text(row.prompt, row.text, row.turns, row.number)


def _numbered_as_first(rows: Sequence[Row]) -> list[Row]:
    """Give a row that repeats an earlier prompt and reply that row's number, which ties a rewording to its original."""
    numbers: dict[object, int] = {}
    numbered = []
    for row in rows:
        number = numbers.setdefault((asked(_text(row)), row.text, row.held_out), row.number)
        numbered.append(row._replace(number=number))
    return numbered


def _facts(rows: Sequence[Row], ids: Sequence[int]) -> list[Fact]:
    """Make a fact of each row. Kinds that differ only in letter case get the first one's spelling."""
    spellings: dict[str, str] = {}
    return [
        Fact(
            id=fact_id,
            prompt=row.prompt,
            answers=row.answers,
            kind=spellings.setdefault(row.kind.casefold(), row.kind),
            subject=row.subject,
            group=UNSEEN if row.held_out else TRAINED,
            row=row.number,
            reply=row.reply,
            location=row.location,
        )
        for row, fact_id in zip(rows, ids, strict=True)
    ]


def _with_kinds(facts: list[Fact]) -> tuple[list[Fact], list[str]]:
    """Infer a kind for each fact that has none, and say so in a note."""
    places = [place for place, fact in enumerate(facts) if not fact.kind]
    if not places:
        return facts, []
    inferred = infer_kinds([facts[place] for place in places])
    facts = list(facts)
    for place, kind in zip(places, inferred, strict=True):
        facts[place] = replace(facts[place], kind=kind)
    note = (
        f"Inferred {count(len(set(inferred)), 'kind')} for {count(len(places), 'fact')} that had none. "
        "A 'kind' column overrides this."
    )
    return facts, [note]


def _texts(facts: Sequence[Row], without_facts: Sequence[Row]) -> tuple[Text, ...]:
    """List each different reply that is not held out. Those to one prompt lie together."""
    texts = [
        Text(row.prompt, row.said(answer), row.turns, row.number)
        for row in facts
        if not row.held_out
        for answer in row.answers
    ]
    texts += [_text(row) for row in without_facts if not row.held_out]
    if len({text.prompt for text in texts}) == len(texts):
        return tuple(texts)
    by_prompt: dict[object, dict[str, Text]] = {}
    for text in texts:
        by_prompt.setdefault(asked(text), {}).setdefault(text.reply, text)
    return tuple(text for by_reply in by_prompt.values() for text in by_reply.values())


def _unseen_rewordings(rows: Sequence[Row]) -> dict[object, tuple[str, ...]]:
    prompts: dict[object, tuple[str, ...]] = {}
    for row in rows:
        if row.held_out and row.reworded:
            key = asked(_text(row))
            prompts[key] = tuple(dict.fromkeys((*prompts.get(key, ()), *row.reworded)))
    return prompts

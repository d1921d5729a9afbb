"""Put the facts that were found together as a `Corpus`: merged, sorted into kinds and groups, and with their texts."""

from collections.abc import Sequence
from dataclasses import replace

from stagewise._data.assembly.giveaways import flag_answers_among_options
from stagewise._data.assembly.held_out import sift_facts, sift_replies
from stagewise._data.assembly.repeats import check_rows, merge_repeats, reworded_facts
from stagewise._data.assembly.stop_words import with_stop_word
from stagewise._data.assembly.untrained import untrained_wordings
from stagewise._data.corpus import TRAINED, UNSEEN, Corpus, Fact, Location, Text, Untrained, prompt_key_of
from stagewise._data.finding.kinds import describe_kinds, infer_kinds, with_other_letter_cases
from stagewise._data.finding.span_facts import LocatedFacts, lines_before
from stagewise._data.finding.wordings import fact_ids
from stagewise._data.formats.rows import Row
from stagewise._phrasing import count


def assemble(located: LocatedFacts, source: str, answers: str, kinds_given: bool) -> Corpus:
    """Make the corpus. `answers` is --answers, which says whether valid answers are a list or a shape.

    `kinds_given` says that the kinds are the file's. Only then do they tell facts with one answer apart.
    """
    fact_rows = with_stop_word(located.facts)
    without_facts = with_stop_word(located.without_facts)

    rows, merge_notes = merge_repeats(map(_with_aliases, fact_rows))
    rows, check_notes = check_rows(rows)
    ids = fact_ids(rows if kinds_given else _without_guessed_kinds(rows))
    sifted = sift_facts(rows, ids)
    without_facts, reply_notes = sift_replies(_numbered_as_first(without_facts))

    facts, inference_notes = _with_inferred_kinds(_as_facts(sifted.facts, sifted.ids))
    kinds, kind_notes = describe_kinds(facts, answers)
    facts = with_other_letter_cases(facts, kinds)
    facts, giveaway_notes = flag_answers_among_options(facts, kinds)
    reworded, rewording_notes = reworded_facts(facts, sifted.facts)

    texts = _trained_texts(fact_rows, without_facts)
    held_out_passages = [Untrained(_text(row), UNSEEN) for row in without_facts if row.held_out and not row.prompt]
    return Corpus(
        source=source,
        texts=texts,
        facts=(*facts, *reworded),
        kinds=kinds,
        join=None,
        notes=(
            *located.notes,
            *merge_notes,
            *check_notes,
            *sifted.notes,
            *reply_notes,
            *inference_notes,
            *rewording_notes,
            *kind_notes,
            *giveaway_notes,
        ),
        too_few_facts=located.too_few,
        untrained=(*untrained_wordings(without_facts, texts), *sifted.rewordings, *held_out_passages),
        unseen_rewordings=_unseen_rewordings([*sifted.facts, *without_facts]),
    )


def _with_aliases(row: Row) -> Row:
    """Add the row's aliases to its answers."""
    return row._replace(answers=row.answers + row.aliases) if row.aliases else row


def _without_guessed_kinds(rows: Sequence[Row]) -> list[Row]:
    """Clear the kind of each row that has a prompt. A fact in a passage keeps its kind."""
    return [row._replace(kind="") if row.kind and row.prompt else row for row in rows]


def _text(row: Row) -> Text:
    return Text(row.prompt, row.text, row.turns, row.number, row.location)


def _passage_location(fact_row: Row) -> Location | None:
    """Return where the passage starts that holds this fact, if it is from a document."""
    if fact_row.location is None or fact_row.reply is None:
        return None
    return fact_row.location._replace(line=fact_row.location.line - lines_before(fact_row.reply))


def _numbered_as_first(rows: Sequence[Row]) -> list[Row]:
    """Give a row that repeats an earlier prompt and reply that row's number, which ties a rewording to its original."""
    first_numbers: dict[object, int] = {}
    numbered = []
    for row in rows:
        exchange = (prompt_key_of(_text(row)), row.text, row.held_out)
        number = first_numbers.setdefault(exchange, row.number)
        numbered.append(row._replace(number=number))
    return numbered


def _as_facts(rows: Sequence[Row], ids: Sequence[int]) -> list[Fact]:
    """Make a fact of each row. Kinds that differ only in letter case get the first one's spelling."""
    first_spellings: dict[str, str] = {}
    facts = []
    for row, fact_id in zip(rows, ids, strict=True):
        kind = first_spellings.setdefault(row.kind.casefold(), row.kind)
        fact = Fact(
            id=fact_id,
            prompt=row.prompt,
            answers=row.answers,
            kind=kind,
            subject=row.subject,
            group=UNSEEN if row.held_out else TRAINED,
            row=row.number,
            reply=row.reply,
            location=row.location,
        )
        facts.append(fact)
    return facts


def _with_inferred_kinds(facts: list[Fact]) -> tuple[list[Fact], list[str]]:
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


def _trained_texts(fact_rows: Sequence[Row], without_facts: Sequence[Row]) -> tuple[Text, ...]:
    """List each different reply that is not held out. Those to one prompt lie together."""
    texts = []
    for row in fact_rows:
        if row.held_out:
            continue
        for answer in row.answers:
            texts.append(Text(row.prompt, row.said(answer), row.turns, row.number, _passage_location(row)))
    texts += [_text(row) for row in without_facts if not row.held_out]
    no_prompt_repeats = len({text.prompt for text in texts}) == len(texts)
    if no_prompt_repeats:
        return tuple(texts)

    by_prompt: dict[object, dict[str, Text]] = {}
    for text in texts:
        by_reply = by_prompt.setdefault(prompt_key_of(text), {})
        by_reply.setdefault(text.reply, text)
    return tuple(text for by_reply in by_prompt.values() for text in by_reply.values())


def _unseen_rewordings(rows: Sequence[Row]) -> dict[object, tuple[str, ...]]:
    """Collect the other wordings of each held-out prompt, by `prompt_key_of`."""
    rewordings: dict[object, tuple[str, ...]] = {}
    for row in rows:
        if row.held_out and row.reworded:
            key = prompt_key_of(_text(row))
            earlier = rewordings.get(key, ())
            rewordings[key] = tuple(dict.fromkeys((*earlier, *row.reworded)))
    return rewordings

"""Draw some of a corpus's facts, and hold some out of training."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stagewise._data.corpus import (
    QUESTIONS,
    REWORDED,
    TRAINED,
    UNSEEN,
    Corpus,
    Fact,
    Text,
    Untrained,
    asked,
    require_facts,
    too_few_facts_note,
)
from stagewise._data.finding.wordings import fact_ids, linked
from stagewise._data.formats.rows import Row
from stagewise._errors import InputError, require_count, require_seed

T = TypeVar("T")


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """At most so many of the items, at even distances from the first on."""
    return items[:: -(-len(items) // most) or 1]


def stratified(facts: Sequence[Fact], n: int, rng: np.random.Generator) -> list[int]:
    """The positions of `n` of the facts, with each kind in proportion to its size."""
    if n >= len(facts):
        return list(range(len(facts)))
    by_kind = sorted(rng.permutation(len(facts)).tolist(), key=lambda i: facts[i].kind)
    picks = (np.arange(n) + rng.random()) * len(facts) / max(n, 1)
    return sorted(by_kind[int(pick)] for pick in picks)


def by_importance(
    facts: Sequence[Fact], importance: np.ndarray, n: int, rng: np.random.Generator
) -> tuple[list[int], np.ndarray]:
    """As `stratified`, with chances in proportion to `importance`. Also each fact's chance of being drawn."""
    if n >= len(facts) or (importance == importance[0]).all():
        return stratified(facts, n, rng), np.full(len(facts), min(1, n / len(facts)))
    chance, certain = importance * n / importance.sum(), np.zeros(len(facts), bool)
    while (chance > 1).any():
        certain |= chance > 1
        chance = np.where(certain, 1, importance * (n - certain.sum()) / importance[~certain].sum())
    order = np.array(sorted(rng.permutation(len(facts)).tolist(), key=lambda i: (facts[i].kind, importance[i])))
    picks = np.searchsorted(np.cumsum(chance[order]), np.arange(n) + rng.random()).clip(max=len(facts) - 1)
    return sorted(set(order[picks].tolist())), chance


def select(data: Corpus, limit: int | None, hold_out: float | None, seed: int) -> Corpus:
    """Keep `limit` facts, and make a share `hold_out` of them unseen. Valid answers stay the whole file's."""
    require_seed(seed)
    require_facts(data)
    rng = np.random.default_rng(seed)
    facts = [fact for fact in data.facts if fact.group in (TRAINED, UNSEEN)]
    if not facts:
        raise InputError(too_few_facts_note(data.source))
    notes, every = list(data.notes), len(facts)
    if limit is not None:
        require_count("--limit", limit, 1)
        if limit < len(facts):
            notes.append(f"{limit:,} of the {len(facts):,} facts were drawn, with seed {seed}.")
            facts = [facts[i] for i in stratified(facts, limit, rng)]
    share = len(facts) / every
    held = _held_rows(data, facts, hold_out, rng) if hold_out else set()
    if held:
        facts = [replace(fact, group=UNSEEN) if fact.row in held else fact for fact in facts]
        n = sum(fact.group == UNSEEN for fact in facts)
        notes.append(f"{n:,} of {len(facts):,} facts are held out of training, as unseen facts.")
    trained = [fact for fact in facts if fact.group == TRAINED]
    places = {fact.place for fact in trained}
    facts += [fact for fact in data.group(REWORDED) if fact.place in places]
    if (questions := data.group(QUESTIONS)) and (held or share < 1):
        notes.append("All the questions are kept, so some may ask for facts that are not trained.")
    facts += questions
    used = {fact.kind for fact in facts}
    kinds = {name: kind for name, kind in data.kinds.items() if name in used}
    texts = _texts(data, trained, held, share, rng)
    untrained = _untrained(data, texts, held, share)
    return replace(
        data,
        texts=texts,
        facts=tuple(facts),
        kinds=kinds,
        notes=tuple(notes),
        untrained=untrained,
        unseen_rewordings=_unseen_rewordings(data, held),
    )


def _untrained(data: Corpus, texts: tuple[Text, ...], held: set[int], share: float) -> tuple[Untrained, ...]:
    """What is left to ask of the replies that hold no fact, once these `texts` are chosen and the `held` rows not."""
    trained_rows = {text.row for text in texts}
    reworded = [wording for wording in data.untrained if wording.group == REWORDED and wording.text.row in trained_rows]
    questions = [wording for wording in data.untrained if wording.group == QUESTIONS]
    unseen = [wording for wording in data.untrained if wording.group == UNSEEN]
    unseen = unseen[: round(share * len(unseen))]
    factual = set(map(asked, data.group(TRAINED)))
    unseen += [Untrained(text, UNSEEN) for text in data.texts if text.row in held and asked(text) not in factual]
    return (*reworded, *unseen, *questions)


def _held_rows(data: Corpus, facts: list[Fact], share: float, rng: np.random.Generator) -> set[int]:
    """A fact is held out in all its wordings, and with any fact that is trained in the same text or row."""
    if data.group(UNSEEN):
        raise InputError("These facts have some held out already, by a split column or by their run. Drop --hold-out.")
    unit_of = _units(data)
    units = list({unit_of[fact.row]: fact for fact in facts}.values())
    n = round(round(share * len(facts)) * len(units) / len(facts)) if 0 < share < 1 else 0
    if not 0 < n < len(units):
        together = f" They go in {len(units):,} sets, of facts that share a row or may be wordings of one another."
        together += " A 'subject' column tells facts with one answer apart."
        raise InputError(
            f"--hold-out is {share}. Give a share between 0 and 1 that holds out some of the {len(facts):,} facts "
            f"and leaves some to train on.{together if len(units) < len(facts) else ''}"
        )
    held = {unit_of[units[i].row] for i in stratified(units, n, rng)}
    return {row for row, unit in unit_of.items() if unit in held}


def _units(data: Corpus) -> dict[int, int]:
    """Give each trained row the number of the set of rows that it is held out with."""
    facts = data.group(TRAINED)
    # A kind may be a guess that was written into a table, so here it does not tell prompts with one answer apart.
    rows = [
        Row(f.row, f.prompt, f.answers, "" if f.prompt else f.kind, f.subject, (), False, "", f.turns, f.reply)
        for f in facts
    ]
    keys: list[list[Hashable]] = [
        [fact.row, asked(fact), ("fact", fact.id), ("wording", wording_id)]
        for fact, wording_id in zip(facts, fact_ids(rows), strict=True)
    ]
    keys += [[text.row, asked(text)] for text in data.texts]
    numbers = [fact.row for fact in facts] + [text.row for text in data.texts]
    return dict(zip(numbers, linked(keys), strict=True))


def _unseen_rewordings(data: Corpus, held: set[int]) -> dict[object, tuple[str, ...]]:
    """Add the rewordings of the `held` rows to those of the rows that were held out before."""
    prompts_by_place = defaultdict(list)
    for fact in data.group(REWORDED):
        prompts_by_place[fact.place].append(fact.prompt)
    rewordings = dict(data.unseen_rewordings)
    for fact in data.group(TRAINED):
        if fact.row in held and fact.place in prompts_by_place:
            rewordings[asked(fact)] = tuple(prompts_by_place[fact.place])
    return rewordings


def _texts(
    data: Corpus, trained: list[Fact], held: set[int], share: float, rng: np.random.Generator
) -> tuple[Text, ...]:
    """The texts of the trained facts, and this share of those that hold no fact."""
    kept, factual = set(map(asked, trained)), set(map(asked, data.group(TRAINED)))
    others = list(dict.fromkeys(asked(t) for t in data.texts if t.row not in held and asked(t) not in factual))
    kept.update(others[i] for i in rng.permutation(len(others))[: round(share * len(others))])
    return tuple(text for text in data.texts if asked(text) in kept)


def main_facts(data: Corpus, limit: int, seed: int) -> Corpus:
    """At most `limit` of the trained facts, or of the unseen ones if there are no others. They are for scoring."""
    facts = tuple(data.group(TRAINED) or data.group(UNSEEN))
    return select(replace(data, texts=(), facts=facts, untrained=()), limit, None, seed)

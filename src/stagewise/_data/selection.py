"""Draw some of a corpus's facts, and hold some out of training."""

import math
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
    prompt_key_of,
    require_facts,
    too_few_facts_note,
)
from stagewise._data.finding.wordings import fact_ids, first_linked_places
from stagewise._data.formats.rows import Row
from stagewise._errors import InputError, require_seed

T = TypeVar("T")


def evenly_spaced(items: Sequence[T], most: int) -> Sequence[T]:
    """Return at most so many of the items, at even distances from the first on."""
    stride = max(1, math.ceil(len(items) / most))
    return items[::stride]


def stratified_sample(facts: Sequence[Fact], size: int, rng: np.random.Generator) -> list[int]:
    """Return the positions of `size` of the facts, with each kind in proportion to its number of facts."""
    if size >= len(facts):
        return list(range(len(facts)))
    shuffled = rng.permutation(len(facts)).tolist()
    by_kind = sorted(shuffled, key=lambda position: facts[position].kind)
    # The picks lie at even distances, from a random start.
    picks = (np.arange(size) + rng.random()) * len(facts) / max(size, 1)
    return sorted(by_kind[int(pick)] for pick in picks)


def by_importance(
    facts: Sequence[Fact], importance: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[list[int], np.ndarray]:
    """Draw as `stratified_sample` does, but with chances in proportion to `importance`.

    Returns:
        The positions of the facts that were drawn, and every fact's chance of being drawn.
    """
    if size >= len(facts) or (importance == importance[0]).all():
        equal_chances = np.full(len(facts), min(1, size / len(facts)))
        return stratified_sample(facts, size, rng), equal_chances
    chances = _chances(importance, size)
    shuffled = rng.permutation(len(facts)).tolist()
    order = np.array(sorted(shuffled, key=lambda position: (facts[position].kind, importance[position])))
    # The chances are laid end to end, and the picks fall on them at distances of one, from a random start.
    points = np.arange(size) + rng.random()
    picks = np.searchsorted(np.cumsum(chances[order]), points).clip(max=len(facts) - 1)
    positions = set(order[picks].tolist())
    return sorted(positions), chances


def _chances(importance: np.ndarray, size: int) -> np.ndarray:
    """Return chances that add up to `size`, and are in proportion to `importance` except where they reach 1."""
    chances = importance * size / importance.sum()
    certain = np.zeros(len(importance), bool)
    while (chances > 1).any():
        certain |= chances > 1
        draws_left = size - certain.sum()
        chances = np.where(certain, 1, importance * draws_left / importance[~certain].sum())
    return chances


def main_facts(data: Corpus, limit: int, seed: int) -> Corpus:
    """Return at most `limit` of the trained facts, or of the unseen ones if there are no others, for scoring."""
    facts = data.group(TRAINED)
    if not facts:
        facts = data.group(UNSEEN)
    facts_alone = replace(data, texts=(), facts=tuple(facts), untrained=())
    return select(facts_alone, limit, None, seed)


def select(data: Corpus, limit: int | None, hold_out: float | None, seed: int) -> Corpus:
    """Keep `limit` facts, and make a share `hold_out` of them unseen. Valid answers stay the whole file's."""
    require_seed(seed)
    require_facts(data)
    rng = np.random.default_rng(seed)
    all_facts = [fact for fact in data.facts if fact.group in (TRAINED, UNSEEN)]
    if not all_facts:
        raise InputError(too_few_facts_note(data.source))
    notes = list(data.notes)

    facts = all_facts
    if limit is not None and limit < len(all_facts):
        notes.append(f"{limit:,} of the {len(all_facts):,} facts were drawn, with seed {seed}.")
        facts = [all_facts[position] for position in stratified_sample(all_facts, limit, rng)]
    kept_share = len(facts) / len(all_facts)

    held_rows = _held_rows(data, facts, hold_out, rng) if hold_out else set()
    if held_rows:
        facts = [replace(fact, group=UNSEEN) if fact.row in held_rows else fact for fact in facts]
        unseen_count = sum(fact.group == UNSEEN for fact in facts)
        notes.append(f"{unseen_count:,} of {len(facts):,} facts are held out of training, as unseen facts.")

    if data.group(QUESTIONS) and (held_rows or kept_share < 1):
        notes.append("All the questions are kept, so some may ask for facts that are not trained.")
    selected = _restricted_to(data, facts, held_rows, kept_share, rng)
    return replace(selected, notes=tuple(notes))


def _restricted_to(
    data: Corpus, facts: list[Fact], held_rows: set[int], kept_share: float, rng: np.random.Generator
) -> Corpus:
    """Return the corpus with only these trained and unseen facts, and what goes with them. All questions stay."""
    trained = [fact for fact in facts if fact.group == TRAINED]
    trained_places = {fact.place for fact in trained}
    reworded = [fact for fact in data.group(REWORDED) if fact.place in trained_places]
    kept_facts = (*facts, *reworded, *data.group(QUESTIONS))
    kept_kinds = {fact.kind for fact in kept_facts}
    texts = _trained_texts(data, trained, held_rows, kept_share, rng)
    return replace(
        data,
        texts=texts,
        facts=kept_facts,
        kinds={name: kind for name, kind in data.kinds.items() if name in kept_kinds},
        untrained=_untrained(data, texts, held_rows, kept_share),
        unseen_rewordings=_unseen_rewordings(data, held_rows),
    )


def _texts_without_facts(data: Corpus) -> list[Text]:
    """Return the texts in which there is no trained fact."""
    prompts_with_facts = {prompt_key_of(fact) for fact in data.group(TRAINED)}
    return [text for text in data.texts if prompt_key_of(text) not in prompts_with_facts]


def _trained_texts(
    data: Corpus, trained: list[Fact], held_rows: set[int], kept_share: float, rng: np.random.Generator
) -> tuple[Text, ...]:
    """Return the texts of the trained facts, and a random `kept_share` of those that hold no fact."""
    other_texts = [text for text in _texts_without_facts(data) if text.row not in held_rows]
    other_prompts = list(dict.fromkeys(prompt_key_of(text) for text in other_texts))
    kept_count = round(kept_share * len(other_prompts))
    kept_positions = rng.permutation(len(other_prompts))[:kept_count]

    kept_prompts = {prompt_key_of(fact) for fact in trained}
    kept_prompts.update(other_prompts[position] for position in kept_positions)
    return tuple(text for text in data.texts if prompt_key_of(text) in kept_prompts)


def _untrained(
    data: Corpus, trained_texts: tuple[Text, ...], held_rows: set[int], kept_share: float
) -> tuple[Untrained, ...]:
    """Return what is left to ask of the replies that hold no fact, once the texts and the held rows are chosen."""
    trained_rows = {text.row for text in trained_texts}
    reworded = [wording for wording in data.untrained if wording.group == REWORDED and wording.text.row in trained_rows]
    unseen = [wording for wording in data.untrained if wording.group == UNSEEN]
    kept_unseen = unseen[: round(kept_share * len(unseen))]
    newly_unseen = [Untrained(text, UNSEEN) for text in _texts_without_facts(data) if text.row in held_rows]
    questions = [wording for wording in data.untrained if wording.group == QUESTIONS]
    return (*reworded, *kept_unseen, *newly_unseen, *questions)


def _unseen_rewordings(data: Corpus, held_rows: set[int]) -> dict[object, tuple[str, ...]]:
    """Add the rewordings of the held rows to those of the rows that were held out before."""
    prompts_by_place = defaultdict(list)
    for fact in data.group(REWORDED):
        prompts_by_place[fact.place].append(fact.prompt)
    rewordings = dict(data.unseen_rewordings)
    for fact in data.group(TRAINED):
        if fact.row in held_rows and fact.place in prompts_by_place:
            rewordings[prompt_key_of(fact)] = tuple(prompts_by_place[fact.place])
    return rewordings


def _held_rows(data: Corpus, facts: list[Fact], share: float, rng: np.random.Generator) -> set[int]:
    """Draw the rows to hold out, so that about this share of the facts is unseen.

    Rows are held out in units: a fact goes in all its wordings, and with any fact that is trained in the same text
    or row.
    """
    if data.group(UNSEEN):
        raise InputError("These facts have some held out already, by a split column or by their run. Drop --hold-out.")
    unit_by_row = _unit_by_row(data)
    last_fact_by_unit = {unit_by_row[fact.row]: fact for fact in facts}
    representatives = list(last_fact_by_unit.values())
    held_count = _held_unit_count(share, len(facts), len(representatives))
    drawn = [representatives[position] for position in stratified_sample(representatives, held_count, rng)]
    held_units = {unit_by_row[fact.row] for fact in drawn}
    return {row for row, unit in unit_by_row.items() if unit in held_units}


def _held_unit_count(share: float, fact_count: int, unit_count: int) -> int:
    """Return how many units to hold out for this share of the facts. Refuse a share that comes to none or all."""
    if 0 < share < 1:
        held_facts = round(share * fact_count)
        held_units = round(held_facts * unit_count / fact_count)
        if 0 < held_units < unit_count:
            return held_units
    message = (
        f"--hold-out is {share}. Give a share between 0 and 1 that holds out some of the {fact_count:,} facts "
        "and leaves some to train on."
    )
    if unit_count < fact_count:
        message += (
            f" They go in {unit_count:,} sets, of facts that share a row or may be wordings of one another."
            " A 'subject' column tells facts with one answer apart."
        )
    raise InputError(message)


def _unit_by_row(data: Corpus) -> dict[int, int]:
    """Give each trained row the number of the set of rows that it is held out with."""
    facts = data.group(TRAINED)
    wording_ids = fact_ids([_row_of(fact) for fact in facts])
    # Facts and texts that share any of their keys are in one unit.
    keys: list[list[Hashable]] = []
    row_numbers = []
    for fact, wording_id in zip(facts, wording_ids, strict=True):
        keys.append([fact.row, prompt_key_of(fact), ("fact", fact.id), ("wording", wording_id)])
        row_numbers.append(fact.row)
    for text in data.texts:
        keys.append([text.row, prompt_key_of(text)])
        row_numbers.append(text.row)
    return dict(zip(row_numbers, first_linked_places(keys), strict=True))


def _row_of(fact: Fact) -> Row:
    """Return a fact as a row, from which its other wordings can be recognised."""
    # A kind may be a guess that was written into a table, so here it does not tell prompts with one answer apart.
    kind = "" if fact.prompt else fact.kind
    return Row(
        number=fact.row,
        prompt=fact.prompt,
        answers=fact.answers,
        kind=kind,
        subject=fact.subject,
        reworded=(),
        held_out=False,
        turns=fact.turns,
        reply=fact.reply,
    )

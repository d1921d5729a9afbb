"""Facts, their kinds and their groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import regex

from stagewise._data.shapes import Shape
from stagewise._errors import InputError, require_at_least

TRAINED, REWORDED, UNSEEN = GROUPS = ("trained", "reworded", "unseen")


@dataclass(frozen=True, slots=True)
class Fact:
    """One prompt and its right answers. A rewording is a fact of its own, with its original's `row`."""

    prompt: str
    answers: tuple[str, ...]
    kind: str
    subject: str
    group: str
    row: int

    @property
    def answer_in_prompt(self) -> bool:
        """Whether an answer can be copied from the prompt, as whole words."""
        prompt = self.prompt.casefold()
        return any(
            answer in prompt and regex.search(rf"(?<!\w){regex.escape(answer)}(?!\w)", prompt)
            for answer in map(str.casefold, self.answers)
        )


@dataclass(frozen=True)
class Kind:
    """What counts as a well-formed answer to a kind's facts, and why that was chosen.

    A listed kind allows its `answers`. An open kind allows all text of its `shape`; with no shape, it has
    no form to measure.
    """

    answers: tuple[str, ...]
    listed: bool
    shape: Shape | None
    reason: str

    @property
    def has_form(self) -> bool:
        return self.listed or self.shape is not None

    @property
    def valid(self) -> str:
        if self.listed:
            return "listed"
        return self.shape.name if self.shape else "no shape fits"


@dataclass(frozen=True)
class FactSet:
    """A file as it was understood. `notes` says in sentences what was merged, inferred or left out."""

    source: str
    facts: tuple[Fact, ...]
    kinds: dict[str, Kind]
    join: str | None
    notes: tuple[str, ...]

    def group(self, name: str) -> list[Fact]:
        return [fact for fact in self.facts if fact.group == name]

    def before_answer(self, fact: Fact) -> str:
        """The prompt and whatever joins it to the answer."""
        if self.join is not None:
            return fact.prompt + self.join
        return fact.prompt if fact.prompt.endswith("\n") else fact.prompt + " "


def stratified(facts: Sequence[Fact], n: int, rng: np.random.Generator) -> list[int]:
    """The positions of `n` of the facts, with each kind in proportion to its size."""
    if n >= len(facts):
        return list(range(len(facts)))
    by_kind = sorted(rng.permutation(len(facts)).tolist(), key=lambda i: facts[i].kind)
    picks = (np.arange(n) + rng.random()) * len(facts) / max(n, 1)
    return sorted(by_kind[int(pick)] for pick in picks)


def select(data: FactSet, limit: int | None, hold_out: float | None, seed: int) -> FactSet:
    """Keep `limit` facts, and make a share `hold_out` of them unseen. Valid answers stay the whole file's."""
    require_at_least("--seed", seed, 0)
    rng = np.random.default_rng(seed)
    facts = [fact for fact in data.facts if fact.group != REWORDED]
    notes = list(data.notes)
    if limit is not None:
        require_at_least("--limit", limit, 1)
        if limit < len(facts):
            notes.append(f"{limit:,} of the {len(facts):,} facts were drawn, with seed {seed}.")
            facts = [facts[i] for i in stratified(facts, limit, rng)]
    if hold_out:
        if data.group(UNSEEN):
            raise InputError(f"{data.source} holds facts out by its split column. Drop it, or --hold-out.")
        n = round(hold_out * len(facts)) if 0 < hold_out < 1 else 0
        if not 0 < n < len(facts):
            raise InputError(
                f"--hold-out is {hold_out}. Give a share between 0 and 1 that holds out some of the "
                f"{len(facts):,} facts and leaves some to train on."
            )
        for i in stratified(facts, n, rng):
            facts[i] = replace(facts[i], group=UNSEEN)
        notes.append(f"{n:,} of {len(facts):,} facts are held out of training, as unseen facts.")
    trained = {fact.row for fact in facts if fact.group == TRAINED}
    facts += [fact for fact in data.group(REWORDED) if fact.row in trained]
    used = {fact.kind for fact in facts}
    kinds = {name: kind for name, kind in data.kinds.items() if name in used}
    return replace(data, facts=tuple(facts), kinds=kinds, notes=tuple(notes))


def main_facts(data: FactSet, limit: int, seed: int) -> FactSet:
    """At most `limit` of the trained facts, or of the unseen ones if there are no others."""
    only = replace(data, facts=tuple(data.group(TRAINED) or data.group(UNSEEN)))
    return select(only, limit, None, seed)

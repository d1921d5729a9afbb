"""Facts, their kinds and their groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import regex

from stagewise._data.shapes import Shape
from stagewise._errors import InputError, require_count, require_seed

TRAINED, REWORDED, UNSEEN = GROUPS = ("trained", "reworded", "unseen")
TOO_LITTLE = "holds too little factual content to judge"
Turns = tuple[tuple[str, str], ...]  # each one's role and text


class Reply(NamedTuple):
    """The text before and after an answer that lies in a longer reply. In a chat, `turns` precede the prompt."""

    lead: str
    tail: str
    turns: Turns | None


@dataclass(frozen=True, slots=True)
class Fact:
    """One prompt and its right answers. A rewording is a fact of its own, with its original's `place`."""

    prompt: str
    answers: tuple[str, ...]
    kind: str
    subject: str
    group: str
    row: int
    reply: Reply | None = None
    # The text before and after the answer when candidates are ranked, if that is not the prompt and the reply.
    ranked_in: tuple[str, str] | None = None

    @property
    def place(self) -> tuple[int, Reply | None]:
        return self.row, self.reply

    @property
    def answer_in_prompt(self) -> bool:
        """Whether an answer can be copied from the text before it, as whole words."""
        earlier = [*(text for _, text in self.reply.turns or ()), self.reply.lead] if self.reply else []
        prompt = "\n".join([self.prompt, *earlier]).casefold()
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
class Corpus:
    """A file as it was understood. `notes` says in sentences what was merged, inferred or left out."""

    source: str
    facts: tuple[Fact, ...]
    kinds: dict[str, Kind]
    join: str | None
    notes: tuple[str, ...]

    def group(self, name: str) -> list[Fact]:
        return [fact for fact in self.facts if fact.group == name]

    def before_answer(self, fact: Fact) -> str:
        """The prompt and whatever joins it to the answer, as plain text."""
        lead, _, turns = fact.reply or ("", "", None)
        if turns is not None:
            return "\n".join([*(text for _, text in turns), fact.prompt, lead])
        if self.join is not None:
            return fact.prompt + self.join + lead
        return fact.prompt + ("" if fact.prompt.endswith("\n") else " ") + lead


def require_facts(data: Corpus, group: str | None = None) -> None:
    if not data.facts:
        raise InputError(" ".join(data.notes))
    if group and not data.group(group):
        raise InputError(f"{data.source} has no fact to train on. Set some rows' split to 'train'.")


def stratified(facts: Sequence[Fact], n: int, rng: np.random.Generator) -> list[int]:
    """The positions of `n` of the facts, with each kind in proportion to its size."""
    if n >= len(facts):
        return list(range(len(facts)))
    by_kind = sorted(rng.permutation(len(facts)).tolist(), key=lambda i: facts[i].kind)
    picks = (np.arange(n) + rng.random()) * len(facts) / max(n, 1)
    return sorted(by_kind[int(pick)] for pick in picks)


def select(data: Corpus, limit: int | None, hold_out: float | None, seed: int) -> Corpus:
    """Keep `limit` facts, and make a share `hold_out` of them unseen. Valid answers stay the whole file's."""
    require_seed(seed)
    require_facts(data)
    rng = np.random.default_rng(seed)
    facts = [fact for fact in data.facts if fact.group != REWORDED]
    notes = list(data.notes)
    if limit is not None:
        require_count("--limit", limit, 1)
        if limit < len(facts):
            notes.append(f"{limit:,} of the {len(facts):,} facts were drawn, with seed {seed}.")
            facts = [facts[i] for i in stratified(facts, limit, rng)]
    if hold_out:
        if data.group(UNSEEN):
            raise InputError(
                "These facts have some held out already, by a split column or by their run. Drop --hold-out."
            )
        n = round(hold_out * len(facts)) if 0 < hold_out < 1 else 0
        if not 0 < n < len(facts):
            raise InputError(
                f"--hold-out is {hold_out}. Give a share between 0 and 1 that holds out some of the "
                f"{len(facts):,} facts and leaves some to train on."
            )
        # Facts that share a row are trained together, so they are held out together.
        rows = list({fact.row: fact for fact in facts}.values())
        held = {rows[i].row for i in stratified(rows, round(n * len(rows) / len(facts)), rng)}
        facts = [replace(fact, group=UNSEEN) if fact.row in held else fact for fact in facts]
        n = sum(fact.group == UNSEEN for fact in facts)
        notes.append(f"{n:,} of {len(facts):,} facts are held out of training, as unseen facts.")
    trained = {fact.place for fact in facts if fact.group == TRAINED}
    facts += [fact for fact in data.group(REWORDED) if fact.place in trained]
    used = {fact.kind for fact in facts}
    kinds = {name: kind for name, kind in data.kinds.items() if name in used}
    return replace(data, facts=tuple(facts), kinds=kinds, notes=tuple(notes))


def main_facts(data: Corpus, limit: int, seed: int) -> Corpus:
    """At most `limit` of the trained facts, or of the unseen ones if there are no others."""
    only = replace(data, facts=tuple(data.group(TRAINED) or data.group(UNSEEN)))
    return select(only, limit, None, seed)

"""The facts that one model has and another lacks."""

from dataclasses import dataclass

import polars as pl

from stagewise._report.page import Section, Table
from stagewise._words import count

MAX_ROWS = 2000
_SAME_FACT = ["prompt", "lead", "earlier_turns", "answers"]


@dataclass(frozen=True)
class Change:
    """A fact, and what the first model and the last said."""

    prompt: str
    lead: str
    answers: tuple[str, ...]
    group: str
    before: str
    after: str


@dataclass(frozen=True)
class Changes:
    shared: int = 0
    gained: tuple[Change, ...] = ()
    lost: tuple[Change, ...] = ()


def changes(first: pl.DataFrame, last: pl.DataFrame) -> Changes:
    first, last = (table.unique(_SAME_FACT, maintain_order=True) for table in (first, last))
    both = first.join(last, on=_SAME_FACT, nulls_equal=True, maintain_order="left", suffix="_last")
    was, now = (pl.col(name) == "correct" for name in ("outcome", "outcome_last"))

    def listed(which: pl.Expr) -> tuple[Change, ...]:
        rows = both.filter(which).select(
            "prompt", pl.col("lead").fill_null(""), "answers", "group_last", "said", "said_last"
        )
        return tuple(Change(prompt, lead, tuple(answers), *rest) for prompt, lead, answers, *rest in rows.rows())

    return Changes(len(both), listed(~was & now), listed(was & ~now))


def changes_sentence(found: Changes, first: str, last: str) -> str:
    return (
        f"Of {count(found.shared, 'fact')} that both scored, {last} has gained {len(found.gained):,} and lost "
        f"{len(found.lost):,}, against {first}."
    )


def changes_sections(found: Changes, first: str, last: str) -> list[Section]:
    sections = []
    for title, facts in (("Facts lost", found.lost), ("Facts gained", found.gained)):
        rows = [
            [c.prompt + f" → {c.lead}" * bool(c.lead), " or ".join(c.answers), c.group, c.before, c.after]
            for c in facts[:MAX_ROWS]
        ]
        text = [f"These are the first {MAX_ROWS:,}. --json gives them all."] * (len(facts) > MAX_ROWS)
        table = Table(["prompt", "answer", "group", f"{first} said", f"{last} said"], rows)
        sections += [Section(title, text, tables=[table])] * bool(facts)
    return sections

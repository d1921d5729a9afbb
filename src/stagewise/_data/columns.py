"""Which of a table's columns holds what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from stagewise._errors import InputError, require_one_of
from stagewise._words import some

# A role's own name comes first, and wins over the others.
NAMES = {
    "prompt": ("prompt", "question", "query", "input", "instruction"),
    "answer": ("answer", "answers", "completion", "response", "output", "target", "ground_truth", "target_true"),
    "kind": ("kind", "relation_id", "relation"),
    "subject": ("subject",),
    "reworded": ("reworded", "reworded_prompt", "paraphrase", "paraphrases", "paraphrase_prompts", "rephrase_prompt"),
    "split": ("split",),
}
REQUIRED = ("prompt", "answer")
_OF_TEXT = ("text", "split", "file", "line", "section")
REPLIES = ("completion", "response", "output")


@lru_cache(1024)
def _plain(name: str) -> str:
    return regex.sub(r"[\s_-]+", "_", name.strip().casefold())


class MissingColumn(InputError):
    """The table is not of the sort that was looked for. It is `near` if it has another required column."""

    near = False


@dataclass(frozen=True)
class Columns:
    """Finds each role's column by its usual names, or by the name that the user has `chosen`."""

    source: str
    chosen: Mapping[str, str]
    names: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: NAMES)
    required: tuple[str, ...] = REQUIRED

    def __post_init__(self) -> None:
        for role in self.chosen:
            require_one_of("A column's role", role, tuple(self.names))

    def matches(self, role: str, header: Sequence[str]) -> list[str]:
        if role in self.chosen:
            return [name for name in header if _plain(name) == _plain(self.chosen[role])]
        taken = {_plain(name) for name in self.chosen.values()}
        found = [name for name in header if _plain(name) in self.names[role] and _plain(name) not in taken]
        for first in (role, "instruction", "question"):
            found = [name for name in found if _plain(name) == first] or found
        return found

    def is_header(self, cells: Sequence[str]) -> bool:
        return all(self.matches(role, cells) for role in self.required)

    def of_text(self, header: Sequence[str]) -> dict[str, str]:
        """The columns of a table of raw text. None if it has no `text`, or has a column of prompts or answers."""
        own = {_plain(name): name for name in header}
        if self.names is not NAMES or "text" not in own or any(self.matches(role, header) for role in REQUIRED):
            return {}
        return {} if set(self.chosen) & set(REQUIRED) else {role: own[role] for role in _OF_TEXT if role in own}

    def resolve(self, header: Sequence[str], row: int, must_have: Sequence[str] = ()) -> dict[str, str]:
        """The column of each role that the header has."""
        if raw := self.of_text(header):
            return raw
        roles, facts = {}, self.names is NAMES
        for role in self.names:
            found = self.matches(role, header)
            if len(found) > 1:
                raise InputError(
                    f"{self.source}, row {row}: the {role} could be any of {some(found)}. "
                    f"Rename all but one{f', or choose with --{role}-column' if facts else ''}."
                )
            if found:
                roles[role] = found[0]
            elif role in self.required or role in must_have:
                wanted = f"column {self.chosen[role]!r}" if role in self.chosen else f"{role} column"
                remedy = f"Call a column {role!r}{f', or give its name with --{role}-column' if facts else ''}."
                if not self.chosen and any(name.count(" ") > 2 or name.endswith(("?", "？")) for name in header):
                    remedy = (
                        f"The header seems to be missing: add a first row with the names {' and '.join(self.required)}."
                    )
                error = MissingColumn(
                    f"{self.source}, row {row}: there is no {wanted} among {some(list(header), 12)}. {remedy}"
                )
                error.near = any(self.matches(other, header) for other in self.required)
                raise error
        return roles | self._extras(header, roles) if facts else roles

    def _extras(self, header: Sequence[str], roles: dict[str, str]) -> dict[str, str]:
        """Columns that add to the prompt, make rows into chats, or hold the replies in which the answers lie."""
        wanted = {"reply": REPLIES, **{name: (name,) for name in ("input", "context", "earlier_turns", "written_by")}}
        if is_alpaca(roles):
            wanted |= {"system": ("system",), "history": ("history",)}
        free = {_plain(name): name for name in header if name not in roles.values()}
        return {role: free[name] for role, names in wanted.items() for name in names if name in free}


def is_alpaca(roles: Mapping[str, str]) -> bool:
    return _plain(roles["prompt"]) == "instruction"

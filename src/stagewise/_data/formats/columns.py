"""Which of a table's columns holds what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from stagewise._data.formats.chats import HOLDERS
from stagewise._errors import InputError, require_one_of
from stagewise._phrasing import some

HEADER_WITHIN = 50
REPLIES = ("completion", "response", "output")
# Beside one of these, any other answer may be a model's reply or an outdated fact.
_TRUTHS = (
    "answers",
    "target",
    "target_true",
    "target_new",
    "ground_truth",
    "ground_truths",
    "correct_answer",
    "reference_answer",
    "expected_answer",
    "expected_output",
    "_expected",  # promptfoo's, which may have several
    *(f"_expected{number}" for number in range(1, 10)),
)
# These may hold the truth too, but as often hold something else, so they are read only by the user's choice.
_PERHAPS_TRUTHS = ("reference", "expected", "ideal", "gold", "gold_answer", "true_answer", "new_answer", "alt")
NAMES = {
    "prompt": ("prompt", "question", "query", "input", "instruction"),
    "answer": ("answer", *REPLIES, *_TRUTHS),
    "kind": ("kind", "relation_id", "relation"),
    "subject": ("subject",),
    "reworded": ("reworded", "reworded_prompt", "paraphrase", "paraphrases", "paraphrase_prompts", "rephrase_prompt"),
    "split": ("split",),
}
REQUIRED = ("prompt", "answer")
ALIASES = ("aliases", "alias", "answer_aliases")
_OF_TEXT = ("text", "split", "file", "line", "section")

CHOICE_LISTS = ("choices", "options", "endings")
_ONE_CHOICE = regex.compile(r"(?:(?:op|option|choice|answer)_?)?(?P<letter>[a-h])|(?:option|choice)_?(?P<number>\d)")
_NAMES_A_CHOICE = ("label", "answerkey", "answer_key", "answer_index", "answer_idx")


@lru_cache(1024)
def plain_name(name: object) -> str:
    """A column's name in lower case, with one underscore between its words."""
    return regex.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def named(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns that have one of these plain names."""
    return [column for column in header if plain_name(column) in names]


def choice_columns(header: Sequence[str]) -> dict[str, str]:
    """The columns that hold one choice each, such as `B` or `option_2`, with the letter or digit of each."""
    matches = {column: _ONE_CHOICE.fullmatch(plain_name(column)) for column in header}
    marks = {column: match["letter"] or match["number"] for column, match in matches.items() if match}
    return marks if len(marks) > 1 else {}


def has_choices(header: Sequence[str]) -> bool:
    return bool(named(header, CHOICE_LISTS) or choice_columns(header))


class ColumnToChoose(InputError):
    """The user has to say which column has a role: in the file, or with an `option` where there is one."""

    def __init__(self, problem: str, remedy_in_file: str = "", option: str = "") -> None:
        self.problem = problem
        self.remedy_in_file = remedy_in_file
        by_option = f"Or give its name with {option}." if option else ""
        super().__init__(" ".join(filter(None, [problem, remedy_in_file, by_option])))


class MissingColumn(ColumnToChoose):
    """A table lacks a required column. It is `near` if it has another that is required."""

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

    @property
    def _are_of_facts(self) -> bool:
        return self.names is NAMES

    def matches(self, role: str, header: Sequence[str]) -> list[str]:
        """The columns that could have this role. More than one means that the user has to choose."""
        if role in self.chosen:
            return named(header, [plain_name(self.chosen[role])])
        taken = {plain_name(name) for name in self.chosen.values()}
        free = [column for column in header if plain_name(column) not in taken]
        candidates = named(free, self.names[role])
        if role == "answer":
            if not candidates and has_choices(free):
                return named(free, _NAMES_A_CHOICE)[:1]
            if candidates and named(free, _TRUTHS + _PERHAPS_TRUTHS):
                return candidates + named(free, _PERHAPS_TRUTHS)
        return named(candidates, [role]) or named(candidates, ["instruction", "question"]) or candidates

    def column_of(self, role: str, header: Sequence[str], row: int) -> str | None:
        """The one column that has this role, if any has."""
        candidates = self.matches(role, header)
        if len(candidates) < 2:
            return next(iter(candidates), None)
        problem = f"{self.source}, row {row}: the {role} could be any of {some(candidates)}."
        if role == "answer":
            problem += " Which holds what the model should say?"
        raise ColumnToChoose(problem, "Keep only one of these columns.", self._option(role))

    def _option(self, role: str) -> str:
        return f"--{role}-column" if self._are_of_facts else ""

    def is_header(self, cells: Sequence[str]) -> bool:
        return all(self.matches(role, cells) for role in self.required)

    def header_likeness(self, cells: Sequence[str]) -> tuple[bool, ...]:
        """Ranks the lines at the top of a table. The best is its header, or the one for an error to name."""
        if self.is_header(cells):
            return True, True
        is_whole = bool(self.of_text(cells)) or self._is_of_chats(cells)
        has_several = sum(map(bool, cells)) > 1
        has_one_required = any(self.matches(role, cells) for role in self.required)
        return False, is_whole, has_several, has_one_required

    def _is_of_chats(self, header: Sequence[str]) -> bool:
        return self._are_of_facts and bool(named(header, HOLDERS)) and not self.is_header(header)

    def empty_table(self) -> InputError:
        return InputError(f"{self.source} is empty. It needs a header such as {','.join(self.required)!r}, then rows.")

    def used_in(self, header: Sequence[str], row: int) -> set[str]:
        """Check a table's header, and return the columns whose cells will be read."""
        if self._is_of_chats(header):
            return set(header)
        roles = self.resolve(header, row)
        used = {*roles.values(), *named(header, CHOICE_LISTS), *choice_columns(header)}
        for column in header:
            if column in used and header.count(column) > 1:
                raise InputError(f"{self.source}, row {row}: two columns are called {column!r}. Remove one.")
        return used

    def of_text(self, header: Sequence[str]) -> dict[str, str]:
        """The columns of a table of raw text. None if it has no `text`, or has a column of prompts or answers."""
        by_name = {plain_name(column): column for column in header}
        if not self._are_of_facts or "text" not in by_name:
            return {}
        if any(role in self.chosen or self.matches(role, header) for role in REQUIRED):
            return {}
        return {role: by_name[role] for role in _OF_TEXT if role in by_name}

    def resolve(self, header: Sequence[str], row: int, must_have: Sequence[str] = ()) -> dict[str, str]:
        """The column of each role that the header has."""
        if of_text := self.of_text(header):
            return of_text
        roles = {}
        for role in self.names:
            column = self.column_of(role, header, row)
            if column is not None:
                roles[role] = column
            elif role in self.required or role in must_have:
                raise self._missing(role, header, row)
        if self._are_of_facts:
            roles |= self._extras(header, roles, row)
        return roles

    def _missing(self, role: str, header: Sequence[str], row: int) -> MissingColumn:
        wanted = f"column {self.chosen[role]!r}" if role in self.chosen else f"{role} column"
        looks_like_data = any(name.count(" ") > 2 or name.endswith(("?", "？")) for name in header)
        problem = f"{self.source}, row {row}: there is no {wanted} among {some(list(header), 12)}."
        if looks_like_data and not self.chosen:
            names = " and ".join(self.required)
            error = MissingColumn(problem, f"The header seems to be missing: add a first row with the names {names}.")
        else:
            error = MissingColumn(problem, f"Call a column {role!r}.", self._option(role))
        error.near = any(self.matches(other, header) for other in self.required)
        return error

    def _extras(self, header: Sequence[str], roles: dict[str, str], row: int) -> dict[str, str]:
        """Columns that add to the prompt or the answer, make rows into chats, or hold the replies with the answers."""
        wanted: dict[str, tuple[str, ...]] = {"aliases": ALIASES}
        wanted |= {name: (name,) for name in ("input", "context", "earlier_turns", "written_by")}
        # Beside a column of truths, replies are a model's and no text to train on. So are a reply's rivals.
        answer_name = plain_name(roles["answer"])
        has_truths = bool(named(header, _TRUTHS + _PERHAPS_TRUTHS))
        if answer_name == "answer" or not (has_truths or answer_name in REPLIES):
            wanted["reply"] = REPLIES
        if is_alpaca(roles):
            wanted |= {"system": ("system",), "history": ("history",)}

        free = [column for column in header if column not in roles.values()]
        extras = {}
        for role, names in wanted.items():
            candidates = named(free, names)
            if len(candidates) > 1:
                raise InputError(
                    f"{self.source}, row {row}: the {role} could be any of {some(candidates)}. Remove all but one."
                )
            if candidates:
                extras[role] = candidates[0]
        return extras


def is_alpaca(roles: Mapping[str, str]) -> bool:
    return plain_name(roles["prompt"]) == "instruction"

"""Tell which of a table's columns holds what. What a column holds, such as the prompt, is called its role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import regex

from stagewise._data.formats.chats import CONVERSATION_COLUMNS
from stagewise._errors import InputError, require_one_of
from stagewise._phrasing import quote_first_few
from stagewise._text.sentences import QUESTION_MARKS

# A table's header is looked for in this many lines.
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
# The usual names of each role's column in a table of facts.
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
_RAW_TEXT_ROLES = ("text", "split", "file", "line", "section")

CHOICE_LISTS = ("choices", "options", "endings")
_ONE_CHOICE = regex.compile(
    r"""(?x)
      (?: (?:op|option|choice|answer) _? )? (?P<letter>[a-h])   # as in b, opb and answer_b
    | (?:option|choice) _? (?P<number>\d)                       # as in option2
    """
)
# These hold the answer only in a table that has choices.
_NAMES_A_CHOICE = ("label", "answerkey", "answer_key", "answer_index", "answer_idx")

_MOST_SPACES_IN_A_NAME = 2
_COLUMNS_IN_AN_ERROR = 12


@lru_cache(1024)
def plain_name(name: object) -> str:
    """Return a column's name in lower case, with one underscore between its words."""
    return regex.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def columns_named(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the columns that have one of these plain names."""
    return [column for column in header if plain_name(column) in names]


def choice_columns(header: Sequence[str]) -> dict[str, str]:
    """Return the columns that hold one choice each, such as `B` or `option_2`, with the letter or digit of each."""
    labels_by_column = {}
    for column in header:
        match = _ONE_CHOICE.fullmatch(plain_name(column))
        if match:
            labels_by_column[column] = match["letter"] or match["number"]
    return labels_by_column if len(labels_by_column) > 1 else {}


def has_choices(header: Sequence[str]) -> bool:
    """Return whether a table has a column that lists choices, or a column for each choice."""
    return bool(columns_named(header, CHOICE_LISTS) or choice_columns(header))


def is_alpaca(roles: Mapping[str, str]) -> bool:
    """Return whether the columns of these roles are in Alpaca's layout, whose rows are chats."""
    return plain_name(roles["prompt"]) == "instruction"


class ColumnToChoose(InputError):
    """An error that asks the user which column has a role: in the file, or with an `option` where there is one."""

    def __init__(self, problem: str, remedy_in_file: str = "", option: str = "") -> None:
        self.problem = problem
        self.remedy_in_file = remedy_in_file
        remedy_by_option = f"Or give its name with {option}." if option else ""
        sentences = [sentence for sentence in (problem, remedy_in_file, remedy_by_option) if sentence]
        super().__init__(" ".join(sentences))


class MissingColumn(ColumnToChoose):
    """An error for a table that lacks a required column. It is `near` if the table has another that is required."""

    near = False


class HeaderLikeness(NamedTuple):
    """How much a line looks like a table's header. The signs compare in order, and the greater is the likelier."""

    has_all_required: bool
    is_readable: bool  # it has all required columns, or is the header of raw text or of chats
    has_several_cells: bool
    has_any_required: bool


@dataclass(frozen=True)
class Columns:
    """A finder of each role's column, by its usual names or by the name that the user has chosen.

    Attributes:
        source: The table's name in messages.
        chosen: The column that the user has named, for any of the roles.
        names: The usual plain names of each role's column. By default, those of a table of facts.
        required: The roles that the table must have.
    """

    source: str
    chosen: Mapping[str, str]
    names: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: NAMES)
    required: tuple[str, ...] = REQUIRED

    def __post_init__(self) -> None:
        for role in self.chosen:
            require_one_of("A column's role", role, tuple(self.names))

    @property
    def _is_for_facts(self) -> bool:
        return self.names is NAMES

    def matches(self, role: str, header: Sequence[str]) -> list[str]:
        """Return the columns that could have this role. More than one means that the user has to choose."""
        if role in self.chosen:
            return columns_named(header, [plain_name(self.chosen[role])])
        chosen_names = {plain_name(name) for name in self.chosen.values()}
        free_columns = [column for column in header if plain_name(column) not in chosen_names]
        candidates = columns_named(free_columns, self.names[role])
        if role == "answer":
            if not candidates and has_choices(free_columns):
                return columns_named(free_columns, _NAMES_A_CHOICE)[:1]
            if candidates and _has_truths(free_columns):
                return candidates + columns_named(free_columns, _PERHAPS_TRUTHS)
        return _preferred_columns(candidates, role)

    def column_of(self, role: str, header: Sequence[str], row: int) -> str | None:
        """Return the one column that has this role, or None if there is none. Refuse a header with several."""
        candidates = self.matches(role, header)
        if not candidates:
            return None
        if len(candidates) == 1:
            return candidates[0]
        problem = f"{self.source}, row {row}: the {role} could be any of {quote_first_few(candidates)}."
        if role == "answer":
            problem += " Which holds what the model should say?"
        raise ColumnToChoose(problem, "Keep only one of these columns.", self._option_for(role))

    def is_header(self, cells: Sequence[str]) -> bool:
        """Return whether these cells name a column for every required role."""
        return all(self.matches(role, cells) for role in self.required)

    def header_likeness(self, cells: Sequence[str]) -> HeaderLikeness:
        """Rank a line at the top of a table. The best is its header, or the one for an error to name."""
        if self.is_header(cells):
            return HeaderLikeness(
                has_all_required=True, is_readable=True, has_several_cells=True, has_any_required=True
            )
        filled_cells = [cell for cell in cells if cell]
        return HeaderLikeness(
            has_all_required=False,
            is_readable=bool(self.raw_text_roles(cells)) or self._is_of_chats(cells),
            has_several_cells=len(filled_cells) > 1,
            has_any_required=self._has_any_required(cells),
        )

    def empty_table_error(self) -> InputError:
        """Return the error for a table with nothing in it."""
        return InputError(f"{self.source} is empty. It needs a header such as {','.join(self.required)!r}, then rows.")

    def check_header(self, header: Sequence[str], row: int) -> set[str]:
        """Check a table's header, and return the columns whose cells will be read."""
        if self._is_of_chats(header):
            return set(header)
        roles = self.resolve(header, row)
        used_columns = {*roles.values(), *columns_named(header, CHOICE_LISTS), *choice_columns(header)}
        for column in header:
            if column in used_columns and header.count(column) > 1:
                raise InputError(f"{self.source}, row {row}: two columns are called {column!r}. Remove one.")
        return used_columns

    def raw_text_roles(self, header: Sequence[str]) -> dict[str, str]:
        """Return the column of each role in a table of raw text.

        The result is empty if the table has no `text`, or has a column of prompts or answers.
        """
        columns_by_name = {plain_name(column): column for column in header}
        if not self._is_for_facts or "text" not in columns_by_name:
            return {}
        if any(role in self.chosen or self.matches(role, header) for role in REQUIRED):
            return {}
        return {role: columns_by_name[role] for role in _RAW_TEXT_ROLES if role in columns_by_name}

    def resolve(self, header: Sequence[str], row: int, must_have: Sequence[str] = ()) -> dict[str, str]:
        """Return the column of each role that the header has. It needs the required roles and those in `must_have`."""
        raw_text_roles = self.raw_text_roles(header)
        if raw_text_roles:
            return raw_text_roles
        roles = {}
        for role in self.names:
            column = self.column_of(role, header, row)
            if column is not None:
                roles[role] = column
            elif role in self.required or role in must_have:
                raise self._missing_column_error(role, header, row)
        if self._is_for_facts:
            roles |= self._extra_roles(header, roles, row)
        return roles

    def _option_for(self, role: str) -> str:
        """Return the command-line option that names a role's column, or "" if this kind of table has none."""
        return f"--{role}-column" if self._is_for_facts else ""

    def _has_any_required(self, header: Sequence[str]) -> bool:
        return any(self.matches(role, header) for role in self.required)

    def _is_of_chats(self, header: Sequence[str]) -> bool:
        """Return whether the table has a column of conversations, and not both prompts and answers."""
        if not self._is_for_facts or not columns_named(header, CONVERSATION_COLUMNS):
            return False
        return not self.is_header(header)

    def _missing_column_error(self, role: str, header: Sequence[str], row: int) -> MissingColumn:
        wanted = f"column {self.chosen[role]!r}" if role in self.chosen else f"{role} column"
        looks_like_data = any(map(_looks_like_prompt, header))
        names = quote_first_few(list(header), _COLUMNS_IN_AN_ERROR)
        problem = f"{self.source}, row {row}: there is no {wanted} among {names}."
        if looks_like_data and not self.chosen:
            names = " and ".join(self.required)
            error = MissingColumn(problem, f"The header seems to be missing: add a first row with the names {names}.")
        else:
            error = MissingColumn(problem, f"Call a column {role!r}.", self._option_for(role))
        error.near = self._has_any_required(header)
        return error

    def _extra_roles(self, header: Sequence[str], roles: dict[str, str], row: int) -> dict[str, str]:
        """Find the columns that add to the prompt or the answer, make rows into chats, or hold the whole replies."""
        free_columns = [column for column in header if column not in roles.values()]
        extra_roles = {}
        for role, names in _names_of_extra_roles(header, roles).items():
            candidates = columns_named(free_columns, names)
            if len(candidates) > 1:
                raise InputError(
                    f"{self.source}, row {row}: the {role} could be any of {quote_first_few(candidates)}. "
                    "Remove all but one."
                )
            if candidates:
                extra_roles[role] = candidates[0]
        return extra_roles


def _has_truths(header: Sequence[str]) -> bool:
    return bool(columns_named(header, _TRUTHS + _PERHAPS_TRUTHS))


def _preferred_columns(candidates: list[str], role: str) -> list[str]:
    """Narrow a role's candidates to those with the role's own name, or else to an instruction or a question."""
    for names in ([role], ["instruction", "question"]):
        preferred = columns_named(candidates, names)
        if preferred:
            return preferred
    return candidates


def _looks_like_prompt(name: str) -> bool:
    return name.count(" ") > _MOST_SPACES_IN_A_NAME or name.endswith(QUESTION_MARKS)


def _names_of_extra_roles(header: Sequence[str], roles: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """Return the further roles that a table of facts with these roles may have, with the names of their columns."""
    names_by_role: dict[str, tuple[str, ...]] = {
        "aliases": ALIASES,
        "input": ("input",),
        "context": ("context",),
        "earlier_turns": ("earlier_turns",),
        "written_by": ("written_by",),
    }
    # Beside a column of truths, replies are a model's and no text to train on. So are a reply's rivals.
    answer_name = plain_name(roles["answer"])
    replies_are_a_models = _has_truths(header) or answer_name in REPLIES
    if answer_name == "answer" or not replies_are_a_models:
        names_by_role["reply"] = REPLIES
    if is_alpaca(roles):
        names_by_role["system"] = ("system",)
        names_by_role["history"] = ("history",)
    return names_by_role

"""The options for reading data, and for choosing facts from it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from stagewise._options.base import ExactText, Flag, Options, Seed

if TYPE_CHECKING:
    from stagewise._data.corpus import Corpus
    from stagewise._data.formats.tables import Source
    from stagewise._data.sources import Data

    SourceOption = Source
    FactsOption = Source | Corpus
    DataOption = Source | Data
else:
    # The readers check these. Naming their types here would make `--help` wait for polars.
    SourceOption = Any
    FactsOption = Any
    DataOption = Any

READING = "Reading the data"
CHOOSING = "Choosing facts"
_COLUMN = Flag("NAME")


def _unescaped(text: str) -> str:
    """Return text from the command line with its line breaks and tabs, which a shell makes hard to type."""
    if isinstance(text, ExactText):
        return str(text)
    return text.replace("\\n", "\n").replace("\\t", "\t")


class FactReading(Options):
    """How rows and documents become facts."""

    heading: ClassVar[str] = READING

    answers: Literal["auto", "listed", "shape"] = "auto"
    """What is well-formed: a kind's listed answers, or any text of their shape. auto chooses for each kind."""

    join: Annotated[str | None, Flag(parse=_unescaped)] = None
    r"""The text between prompt and answer. By default a space, or nothing after a line break. \n is a line break."""

    prompt_template: Annotated[str | None, Flag(parse=_unescaped)] = None
    r"""The text that is trained around each row, as in 'Q: {prompt}\nA: {answer}'."""

    chat: bool | None = None
    """Whether rows go through the model's chat template. By default, chats do."""

    marks: bool | None = None
    """Whether [[ ]] mark the facts, or belong to the text. By default they are marks if a third of the rows have
    them outside code, and never in Markdown."""

    chat_template_kwargs: Annotated[Mapping[str, Any] | str | None, Flag("JSON")] = None
    """Arguments for the chat template, as in '{"enable_thinking": false}'. A row's own come first."""

    encoding: str = "utf-8"
    """The file's text encoding."""

    template: int | None = Field(default=None, ge=0)
    """BEAR: which of a relation's templates to use, counting from 0."""

    context: bool = True
    """Whether a context column is shown before the prompt."""

    questions: Annotated[SourceOption | None, Flag("FILE")] = None
    """A table of questions and answers to probe, and never train."""


class ReadFactsOptions(FactReading):
    """The arguments of `read_facts`."""

    source: SourceOption = Field(default="builtin", kw_only=False)
    """A path, a name such as "builtin", or records."""

    columns: Mapping[str, str] | None = None
    """The column for any of the roles prompt, answer, kind, subject, reworded and split."""


class Reading(FactReading):
    """How a command reads its data."""

    heading: ClassVar[str] = READING

    prompt_column: Annotated[str | None, _COLUMN] = None
    """The column of prompts."""

    answer_column: Annotated[str | None, _COLUMN] = None
    """The column of answers."""

    kind_column: Annotated[str | None, _COLUMN] = None
    """The column of kinds."""

    subject_column: Annotated[str | None, _COLUMN] = None
    """The column of subjects."""

    reworded_column: Annotated[str | None, _COLUMN] = None
    """The column of reworded prompts."""

    split_column: Annotated[str | None, _COLUMN] = None
    """The column that says train or test."""

    read_as: Literal["auto", "facts", "text"] = "auto"
    """Find facts in documents, or measure them as running text. auto takes over 500 kB of plain text as text."""

    @property
    def columns(self) -> dict[str, str]:
        """The columns that were named, by their roles."""
        return {name.removesuffix("_column"): column for name, column in self if name.endswith("_column") and column}

    @property
    def has_reading_options(self) -> bool:
        """Whether any of the options for reading differs from its default."""
        if self.questions is not None:  # It may be a data frame, which cannot be compared.
            return True
        return any(getattr(self, name) != field.default for name, field in Reading.model_fields.items())


class Seeding(Options):
    """The seed of a command."""

    seed: Seed = 0
    """Seeds every random choice."""


class Limit(Seeding):
    """How many of the facts to use."""

    heading: ClassVar[str] = CHOOSING

    limit: int | None = Field(default=None, ge=1)
    """Use only this many facts, drawn by --seed."""


class Selection(Limit):
    """Which of the facts to use, and which of those to train on."""

    heading: ClassVar[str] = CHOOSING

    hold_out: float | None = Field(default=None, ge=0, lt=1)
    """Keep this share of the facts out of training, as unseen facts."""

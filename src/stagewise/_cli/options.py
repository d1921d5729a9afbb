"""Options that several commands take."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from stagewise._errors import InputError

if TYPE_CHECKING:
    from stagewise._data.corpus import Corpus
    from stagewise._data.pairs import PairSet

Command = Callable[..., None]
DATA_HELP = (
    "A CSV, TSV, JSON, JSON Lines or Parquet file of up to 1,000,000 rows; a run folder; or one of the names builtin, "
    "counterfact, hotpotqa and bear."
)
PAIRS_HELP = DATA_HELP + " Or minimal pairs: a table of good and bad sentences, or blimp."


def _reading(text: str, **more: Any) -> Any:
    return Option(help=text, show_default=False, **more)


def _column(holds: str) -> Any:
    return _reading(f"The column of {holds}.", metavar="NAME")


_WELL_FORMED = "What is well-formed: a kind's listed answers, or any text of their shape. auto chooses for each kind."
Answers = Annotated[str, _reading(_WELL_FORMED, metavar="listed|shape|auto")]
Join = Annotated[str | None, _reading("The text between prompt and answer, if not one space. \\n is a line break.")]
Chat = Annotated[bool | None, _reading("Whether rows go through the model's chat template. By default, chats do.")]
Encoding = Annotated[str, _reading("The file's text encoding, if not UTF-8.")]
Template = Annotated[int | None, _reading("BEAR: which template to use, counting from 0.")]
Pairs = Annotated[str | None, _reading("Minimal pairs to probe beside the facts: a table, or blimp.", metavar="DATA")]
ProbePairs = Annotated[int | None, Option(help="Minimal pairs that each probe scores.", show_default="400")]
Limit = Annotated[int | None, _reading("Use only this many facts, drawn by --seed.")]
HoldOut = Annotated[float | None, _reading("Keep this share of the facts out of training, as unseen facts.")]

Out = Annotated[Path | None, Option(help="The run folder.", show_default="a new one in runs/")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:N, mps or auto.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]


@dataclass(frozen=True)
class Loading:
    device: Device = "auto"
    trust_remote_code: Annotated[bool, Option("--trust-remote-code", help="Let the model run code of its own.")] = False


@dataclass(frozen=True)
class Selection:
    limit: Limit = None
    hold_out: HoldOut = None
    seed: Annotated[int, Option(help="Seeds --limit and --hold-out.")] = 0


@dataclass(frozen=True)
class Reading:
    """How to read DATA."""

    prompt_column: Annotated[str | None, _column("prompts")] = None
    answer_column: Annotated[str | None, _column("answers")] = None
    kind_column: Annotated[str | None, _column("kinds")] = None
    subject_column: Annotated[str | None, _column("subjects")] = None
    reworded_column: Annotated[str | None, _column("reworded prompts")] = None
    split_column: Annotated[str | None, _column("train or test")] = None
    answers: Answers = "auto"
    join: Join = None
    chat: Chat = None
    encoding: Encoding = "utf-8"
    template: Template = None

    def read(self, data: str) -> "Corpus":
        from stagewise._data.read import as_facts

        return as_facts(self.read_either(data))

    def read_pairs(self, data: str | None) -> "PairSet | None":
        from stagewise._data.pairs import read_pairs

        return None if data is None else read_pairs(data, self.encoding)

    def read_either(self, data: str) -> "Corpus | PairSet":
        from stagewise._data.read import as_data
        from stagewise._record.corpus import stored_corpus, stored_pairs
        from stagewise._record.opening import is_run, open_run

        if is_run(data):
            folder = open_run(data)
            if folder.manifest.source == "proteins" or not folder.manifest.origin.source:
                raise InputError(f"{data} is a run that holds no facts. Give a file of facts.")
            if self != Reading():
                raise InputError(f"{data} is a run, whose facts are read already. Drop the reading options.")
            return (not folder.manifest.data and stored_pairs(folder)) or stored_corpus(folder)
        given = {key: name for key, name in asdict(self).items() if key.endswith("_column") and name}
        columns = {key.removesuffix("_column"): name for key, name in given.items()}
        join = self.join and self.join.replace("\\n", "\n").replace("\\t", "\t")
        others = {name: getattr(self, name) for name in ("answers", "chat", "encoding", "template")}
        return as_data(data, columns=columns, join=join, **others)


def with_groups(command: Command) -> Command:
    """Show typer each field of a parameter that is a dataclass as an option, and give the command that dataclass."""
    own = inspect.signature(command).parameters
    groups = {n: inspect.signature(own[n].annotation).parameters for n, p in own.items() if is_dataclass(p.annotation)}

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        built = {name: own[name].annotation(**{f: given.pop(f) for f in fields}) for name, fields in groups.items()}
        command(**built, **given)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for name in own for p in groups.get(name, {name: own[name]}).values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper

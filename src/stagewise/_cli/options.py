"""Options that several commands take. A command takes a dataclass of them as one parameter."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from stagewise._errors import InputError
from stagewise._models.options import DTYPES

if TYPE_CHECKING:
    from stagewise._data.corpus import Corpus
    from stagewise._data.pairs import PairSet
    from stagewise._data.sources import Data

DATA_HELP = (
    "A CSV, TSV, Excel, JSON, JSON Lines or Parquet file of up to 1,000,000 rows; a document or a folder of them; "
    "running text; a run folder; or one of the names builtin, counterfact, hotpotqa and bear."
)
PAIRS_HELP = DATA_HELP + " Or minimal pairs: a table of good and bad sentences, or blimp."


def option(text: str, shown: str | bool = True, *flags: str, **more: Any) -> Any:
    """An option that is None unless it is given. `shown` is what --help gives as its default."""
    return Option(None, *flags, help=text, show_default=shown, **more)


def _column(holds: str) -> Any:
    return Option(help=f"The column of {holds}.", metavar="NAME")


Out = Annotated[Path | None, Option(help="The run folder.", show_default="a new one in runs/")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:N, mps or auto.")]
Pairs = Annotated[str | None, Option(help="Minimal pairs to probe with the facts: a table, or blimp.", metavar="DATA")]
ProbePairs = Annotated[int | None, Option(help="Minimal pairs that each probe scores.", show_default="400")]
OwnText = Annotated[Path | None, Option(help="A text file of yours, whose loss is watched as a cost of tuning.")]
_JUDGE = (
    "What grades the replies: an entailment model, a chat model, an OpenAI-style address, whose key is "
    "STAGEWISE_JUDGE_API_KEY, or none for no model."
)
Judge = Annotated[str | None, Option(help=_JUDGE, metavar="MODEL", show_default="a small entailment model")]
_OUTSIDE = "Questions that the data does not answer, on which made-up answers are counted: a .txt file or a table."
Outside = Annotated[Path | None, Option(help=_OUTSIDE, metavar="FILE", show_default="near ones, made from the data's")]
Limit = Annotated[int | None, Option(help="Use only this many facts, drawn by --seed.")]
HoldOut = Annotated[float | None, Option(help="Keep this share of the facts out of training, as unseen facts.")]
_ANSWERS = "What is well-formed: a kind's listed answers, or any text of their shape. auto chooses for each kind."
_JOIN = "The text between prompt and answer, if not one space. \\n is a line break."
_TEMPLATE = "The text that is trained around each row, as in 'Q: {prompt}\\nA: {answer}'."
_READ_AS = "Find facts in documents, or measure them as running text. auto takes over 500 kB of plain text as text."
_ARGUMENTS = """Arguments for the chat template, as in '{"enable_thinking": false}'."""
_CHAT = "Whether rows go through the model's chat template. By default, chats do."
_MARKS = "Whether [[ ]] mark the facts, or belong to the text. By default, they mark if a third of the rows have them."


_DTYPE = (
    "The precision of the model's weights. auto is float32 up to 500M parameters, and above that as they are saved."
)
_DEVICE_MAP = "Spread a model that is too large for one device over all of them, as accelerate does."
Revision = Annotated[
    str | None, Option(help="A hub model's branch, tag or commit. scan also takes patterns: 'stage1-*'.")
]


@dataclass(frozen=True)
class Placing:
    device: Device = "auto"
    trust_remote_code: Annotated[bool, Option("--trust-remote-code", help="Let the model run code of its own.")] = False
    dtype: Annotated[str, Option(help=_DTYPE, metavar="|".join(DTYPES))] = "auto"
    device_map: Annotated[str | None, Option(help=_DEVICE_MAP, metavar="auto|balanced|sequential")] = None
    revision: Revision = None


@dataclass(frozen=True)
class Loading(Placing):
    quantize: Annotated[str | None, Option(help="Load the model through bitsandbytes.", metavar="4bit|8bit")] = None


@dataclass(frozen=True)
class LoadingToTrain(Loading):
    dtype: Annotated[
        str | None,
        Option(help=_DTYPE + " Other than float32, it needs --lora.", metavar="|".join(DTYPES), show_default="auto"),
    ] = None  # type: ignore[assignment]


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
    answers: Annotated[str, Option(help=_ANSWERS, metavar="listed|shape|auto")] = "auto"
    join: Annotated[str | None, Option(help=_JOIN)] = None
    prompt_template: Annotated[str | None, Option(help=_TEMPLATE)] = None
    chat: Annotated[bool | None, Option(help=_CHAT)] = None
    marks: Annotated[bool | None, Option(help=_MARKS)] = None
    chat_template_kwargs: Annotated[str | None, Option(help=_ARGUMENTS, metavar="JSON")] = None
    encoding: Annotated[str, Option(help="The file's text encoding.")] = "utf-8"
    template: Annotated[int | None, Option(help="BEAR: which template to use, counting from 0.")] = None
    context: Annotated[bool, Option(help="Whether a context column is shown before the prompt.")] = True
    questions: Annotated[str | None, Option(help="A table of questions to probe, and never train.", metavar="FILE")] = (
        None
    )
    read_as: Annotated[str, Option(help=_READ_AS, metavar="facts|text|auto")] = "auto"

    def read(self, data: str) -> "Corpus":
        from stagewise._data.sources import as_facts

        return as_facts(self.read_either(data, "facts"))

    def read_pairs(self, data: str | None) -> "PairSet | None":
        from stagewise._data.pairs import read_pairs

        return None if data is None else read_pairs(data, self.encoding)

    def read_either(self, data: str, auto: str = "auto") -> "Data":
        """`auto` is what --read-as auto stands for."""
        from stagewise._data.sources import as_data
        from stagewise._record.corpus import stored_corpus, stored_pairs
        from stagewise._record.opening import is_run, open_run

        if is_run(data):
            folder = open_run(data)
            if folder.manifest.source in ("proteins", "text") or not folder.manifest.origin.source:
                raise InputError(f"{data} is a run that holds no facts. Give a file of facts.")
            if self != Reading():
                raise InputError(f"{data} is a run, whose facts are read already. Drop the reading options.")
            return (not folder.manifest.data and stored_pairs(folder)) or stored_corpus(folder)
        columns = {key.removesuffix("_column"): name for key, name in vars(self).items() if "_column" in key and name}
        join, around = (t and t.replace("\\n", "\n").replace("\\t", "\t") for t in (self.join, self.prompt_template))
        others = {"answers": self.answers, "chat": self.chat, "encoding": self.encoding, "template": self.template}
        others |= {
            "context": self.context,
            "marks": self.marks,
            "questions": self.questions,
            "chat_template_kwargs": self.chat_template_kwargs,
        }
        return as_data(
            data,
            auto if self.read_as == "auto" else self.read_as,
            columns=columns,
            join=join,
            prompt_template=around,
            **others,
        )

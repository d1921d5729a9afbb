"""Ask the model of a run, and find where its data says what the model replied."""

from dataclasses import astuple, dataclass

from stagewise._asking.options import AskingRun, AskOptions
from stagewise._data.costs.outside import in_usual_form
from stagewise._data.statements import Statement
from stagewise._engine.generate import Request, generate
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._grading.grader import grader_for
from stagewise._models.loading import load_model
from stagewise._models.options import Loading
from stagewise._options.keywords import takes_fields_of
from stagewise._record.corpus import stored_corpus
from stagewise._record.folder import FINISHED
from stagewise._record.opening import open_run
from stagewise._report.glance import Glance, Table
from stagewise._scoring.recall import asked_tokens, reply_frame
from stagewise._search.support import SupportFinder

MOST_REPLY_TOKENS = 256


@dataclass(frozen=True)
class Source:
    """A statement of the data, and where it stands. In a table, `line` is the row and `section` is the prompt."""

    file: str
    line: int
    section: str
    text: str


@dataclass(frozen=True)
class Answer:
    """A model's reply, with the statements that support it and those of its sentences that none supports.

    Support shows that the data says so. It does not show that the reply answers the question.
    """

    question: str
    reply: str
    sources: tuple[Source, ...]
    unsupported: tuple[str, ...]

    def _repr_html_(self) -> str:
        """Return what Jupyter shows."""
        rows = [astuple(source) for source in self.sources]
        table = Table(["file", "line", "section", "text"], rows) if rows else None
        return Glance(self.reply, support_warnings(self), table=table).html()


def support_warnings(answer: Answer) -> list[str]:
    """Return a warning for each part of a reply that the data does not support, or one for the whole reply."""
    if not answer.sources:
        return ["Nothing in the data supports this reply."]
    return [f"Nothing in the data supports this part: {sentence}" for sentence in answer.unsupported]


class Answerer:
    """The loaded model of a run, with an index of the data that it was trained on."""

    def __init__(self, options: AskingRun) -> None:
        folder = open_run(options.run)
        model_folder = folder.path / "model"
        if folder.manifest.source != "facts" or not model_folder.is_dir():
            raise InputError(
                f"{folder.path} holds no model that was tuned on facts. Give a folder of `teach` or `run`."
            )
        if folder.status() != FINISHED:
            raise InputError(f"The run in {folder.path} has not finished, so its model is not the one to ask.")
        self._data = stored_corpus(folder)
        self._find_support = SupportFinder(self._data, grader_for(options.judge))
        self._lm = LanguageModel(*load_model(model_folder, options.part(Loading)))

    def __call__(self, question: str) -> Answer:
        """Return the model's greedy reply to the question, and its support."""
        if not question.strip():
            raise InputError("The question is empty. Give one.")
        reply = self._reply_to(question.strip())
        support = self._find_support(question, reply)
        sources = tuple(_as_source(statement) for statement in support.statements)
        return Answer(question, reply, sources, tuple(support.unsupported))

    def _reply_to(self, prompt: str) -> str:
        """Return the reply to a prompt that is asked as the data's own are. One that is cut off ends in "…"."""
        (question,) = in_usual_form(self._data, [prompt])
        tokens = asked_tokens(self._data, question, self._lm.vocabulary)
        if len(tokens) >= self._lm.forward.length:
            raise InputError(
                f"The question takes {len(tokens):,} tokens, and the model takes {self._lm.forward.length:,}. "
                "Shorten it."
            )
        # A chat's reply ends itself. Plain text might go on, so it is cut after its first line.
        is_chat = reply_frame(self._data, question, self._lm.vocabulary).templated
        (reply,) = generate(self._lm, [Request(tokens, MOST_REPLY_TOKENS, lines=None if is_chat else 1)])
        return reply.text if reply.ended else reply.text + "…"


def _as_source(statement: Statement) -> Source:
    return Source(*statement.location, text=statement.text)


@takes_fields_of(AskOptions)
def ask(options: AskOptions) -> Answer:
    """Ask the model of a finished run one question, and find the file and line that support its reply."""
    if options.question is None:
        raise InputError("QUESTION is missing. Give what to ask.")
    return Answerer(options)(options.question)

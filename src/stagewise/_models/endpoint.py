"""Ask a served model through an OpenAI-style API, as llama.cpp, Ollama and vLLM offer."""

import multiprocessing
import os
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import IMapIterator, ThreadPool

import polars as pl

from stagewise._data.corpus import Corpus, Question
from stagewise._data.turns import chat_of
from stagewise._errors import InputError
from stagewise._models.completions import Body, Completions, ServedReply
from stagewise._models.connection import Connection
from stagewise._models.kept_replies import KeptReplies
from stagewise._phrasing import count, quote, quote_first_few
from stagewise._progress import Advance, ignore_progress
from stagewise._text.thoughts import NO_REPLY, part_thought

# The environment variables that hold the keys. Each sort of server has its own, so none is sent another's.
KEY = "STAGEWISE_API_KEY"
JUDGE_KEY = "STAGEWISE_JUDGE_API_KEY"
WRITER_KEY = "STAGEWISE_WRITER_API_KEY"

AT_ONCE_VARIABLE = "STAGEWISE_REQUESTS_AT_ONCE"
REQUESTS_AT_ONCE = 4
MOST_AT_ONCE = 256
# After this many failures in a row, the fault is the server's and not a prompt's.
MOST_FAILURES = 8

# With no tokenizer at hand, a reply may take a token for every two bytes of the true one, and some spare ones.
BYTES_PER_TOKEN = 2
SPARE_TOKENS = 24
SPARE_CHAT_TOKENS = 200  # A chat model may talk before it answers, and it ends its reply by itself.
OUTSIDE_TOKENS = 64  # for a question that has no true answer
VERDICT_TOKENS = 80  # for a judge

_QUOTED_CHARACTERS = 80
_POLLING_SECONDS = 0.1

_NO_REPLY = ServedReply(text=NO_REPLY, ended=True, prompt_tokens=None)


class Endpoint:
    """A model on a server.

    The `model` may also follow the address, after a #. With neither, the server must have only one.

    Attributes:
        address: The root of the server's API.
        model: The server's name for the model.
        reused: The number of replies that were kept from an earlier try.
        refused: The fields of a request that the server has refused, and is no longer sent.
    """

    def __init__(self, address: str, model: str | None = None, key_variable: str = KEY) -> None:
        self._connection = Connection(address, key_variable)
        self.address = self._connection.address
        self.model = model or self._connection.named_model or self._only_model()
        self.reused = 0
        self._requests_at_once = _requests_at_once()
        self._completions = Completions(self._connection)
        self.refused = self._completions.refused

    def _only_model(self) -> str:
        """Return the name of the server's model, or raise `InputError` if it does not have exactly one."""
        response = self._connection.request("models")
        try:
            names = [str(model["id"]) for model in response["data"]]
        except (LookupError, TypeError):
            raise self._connection.wrong_api_error("models") from None
        if len(names) != 1:
            raise InputError(
                f"{self.address} serves {quote_first_few(names) or 'no model'}. Name one, as in {self.address}#NAME."
            )
        return names[0]

    @contextmanager
    def replies(
        self, data: Corpus, questions: Sequence[Question], advance: Advance = ignore_progress
    ) -> Iterator[pl.DataFrame]:
        """Yield a row for each question, in order. The replies stay on disk until the block ends without an error.

        A question outside the data that keeps failing gets `NO_REPLY`, so that it cannot withhold the others.
        """
        bodies = [self._question_body(data, question) for question in questions]
        optional_places = {place for place, question in enumerate(questions) if not question.answers}
        with self._asking(bodies, advance, optional_places) as replies:
            rows = [
                (_text_to_grade(question, reply), reply.prompt_tokens)
                for question, reply in zip(questions, replies, strict=True)
            ]
            yield pl.DataFrame(rows, {"reply": pl.String, "prompt_tokens": pl.Int64}, orient="row")

    def chat(
        self, prompts: list[str], most_tokens: int = VERDICT_TOKENS, advance: Advance = ignore_progress
    ) -> list[str]:
        """Return the reply to each prompt, which is asked as a chat of its own."""
        settings = self._greedy_settings(most_tokens)
        bodies = [settings | {"messages": [{"role": "user", "content": prompt}]} for prompt in prompts]
        with self._asking(bodies, advance) as replies:
            return [reply.text for reply in replies]

    def _greedy_settings(self, most_tokens: int) -> Body:
        return {"model": self.model, "temperature": 0, "max_tokens": most_tokens}

    def _question_body(self, data: Corpus, question: Question) -> Body:
        """Return the request that asks a question, as plain text or as a chat."""
        body = self._greedy_settings(_most_tokens(question))
        if question.turns is None:
            body["prompt"] = data.before_reply(question.prompt, None).rstrip(" ")
            return body
        chat = chat_of(question.turns, question.prompt)
        fields: Body = {"messages": chat.messages, "tools": chat.tools, "chat_template_kwargs": chat.arguments}
        if chat.arguments.get("enable_thinking") is False:
            fields["reasoning_effort"] = "none"  # which is all that Ollama reads
        return body | {name: value for name, value in fields.items() if value}

    @contextmanager
    def _asking(
        self, bodies: list[Body], advance: Advance, optional_places: Container[int] = ()
    ) -> Iterator[list[ServedReply]]:
        """Yield the reply to each request. One that fails does not stop the others, and its error is raised last.

        A failed request at one of the `optional_places` gets `NO_REPLY`.
        """
        kept = KeptReplies(self.address, bodies)
        self.reused += len(kept.replies)
        places = range(len(bodies))
        try:
            errors = self._ask_the_rest(bodies, kept, advance, optional_places)
            unanswered = [place for place in places if place not in kept.replies]
            if any(place not in optional_places for place in unanswered):
                raise errors[0]
            # Replies that were read from disk are plain lists.
            yield [ServedReply(*kept.replies.get(place, _NO_REPLY)) for place in places]
        except (InputError, OSError, KeyboardInterrupt) as error:
            if kept.replies:
                error.add_note(
                    f"The server's replies to {len(kept.replies):,} of {count(len(bodies), 'prompt')} are kept in "
                    f"{kept.path}. Within a day, the same command asks only for the rest."
                )
            raise
        kept.discard()

    def _ask_the_rest(
        self, bodies: list[Body], kept: KeptReplies, advance: Advance, optional_places: Container[int]
    ) -> list[Exception]:
        """Send the requests that have no reply yet, keep each reply as it comes, and return the errors."""

        def ask(place: int) -> Exception | None:
            try:
                reply = self._completions(bodies[place])
            except (InputError, OSError) as error:
                return error
            kept.add(place, reply)
            return None

        places = [place for place in range(len(bodies)) if place not in kept.replies]
        errors = []
        failures_in_a_row = 0
        # Unlike an executor, this pool does not wait for a stalled request when it is left, as at Ctrl-C.
        with ThreadPool(self._requests_at_once) as pool:
            for place, error in zip(places, _interruptible(pool.imap(ask, places)), strict=True):
                advance(len(kept.replies) / len(bodies))
                if error is None:
                    failures_in_a_row = 0
                    continue
                error.add_note(f"That was the reply to {quote(_prompt_of(bodies[place]), _QUOTED_CHARACTERS)}.")
                errors.append(error)
                # A filter may refuse several invented questions, and that is no sign that the server is down.
                if place not in optional_places or isinstance(error, OSError):
                    failures_in_a_row += 1
                if failures_in_a_row >= MOST_FAILURES:
                    break
        return errors


def _interruptible(results: "IMapIterator[Exception | None]") -> Iterator[Exception | None]:
    """Yield a pool's results. Once polars is imported, Ctrl-C no longer ends a wait that has no timeout."""
    while True:
        try:
            yield results.next(_POLLING_SECONDS)
        except multiprocessing.TimeoutError:
            continue
        except StopIteration:
            return


def _requests_at_once() -> int:
    """Return how many requests may be under way together."""
    text = os.environ.get(AT_ONCE_VARIABLE, "").strip() or str(REQUESTS_AT_ONCE)
    if not (text.isdecimal() and 1 <= int(text) <= MOST_AT_ONCE):
        raise InputError(f"{AT_ONCE_VARIABLE} is {text!r}. Set it to a number from 1 to {MOST_AT_ONCE}.")
    return int(text)


def _most_tokens(question: Question) -> int:
    """Return the number of tokens that the reply to a question may take."""
    if not question.answers:
        return OUTSIDE_TOKENS
    answer_tokens = len(question.answers[0].encode()) // BYTES_PER_TOKEN
    spare_tokens = SPARE_TOKENS if question.turns is None else SPARE_CHAT_TOKENS
    return answer_tokens + spare_tokens


def _prompt_of(body: Body) -> str:
    """Return a request's prompt, or the last message of its chat."""
    if "prompt" in body:
        return body["prompt"]
    return body["messages"][-1]["content"]


def _text_to_grade(question: Question, reply: ServedReply) -> str:
    """Return the reply as it is graded: its final answer, if it came to one.

    Outside a chat it has no more lines than the true one. If it was cut off, it ends in "…".
    """
    final_answer, is_thinking = part_thought(reply.text)
    if is_thinking:
        return reply.text
    text = final_answer.strip()
    true_reply = question.answers[0] if question.answers else ""
    most_lines = true_reply.strip().count("\n") + 1
    lines = text.split("\n")
    if question.turns is None and len(lines) > most_lines:
        return "\n".join(lines[:most_lines]).strip()
    return text if reply.ended else text + "…"

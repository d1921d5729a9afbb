"""Ask a served model through an OpenAI-style API, as llama.cpp, Ollama and vLLM offer."""

import os
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import polars as pl
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from stagewise._data.corpus import Corpus, Question
from stagewise._data.turns import chat_of
from stagewise._errors import InputError
from stagewise._models.kept_replies import KeptReplies
from stagewise._paths import is_address
from stagewise._phrasing import count, quote, some
from stagewise._progress import Advance, unheard

KEY = "STAGEWISE_API_KEY"
# A judge has a key of its own, so that neither server is sent the other's.
JUDGE_KEY = "STAGEWISE_JUDGE_API_KEY"
TIMEOUTS = 10, 120  # seconds to connect, and for a reply
RETRIES, BACKOFF = 3, 1.0
AT_ONCE = 4
# After this many failures in a row, the fault is the server's and not a prompt's.
MOST_FAILURES = 2 * AT_ONCE
# With no tokenizer at hand, a reply may take a token for every two bytes of the true one, and this many more.
SLACK = 24
CHAT_SLACK = 200  # A chat model may talk before it answers, and it ends its reply by itself.
OUTSIDE_TOKENS = 64  # for a question that has no true answer
VERDICT_TOKENS = 80  # for a judge
THINKING = 1024  # further tokens for a model that spends them all on its thoughts


class Served(NamedTuple):
    """A reply, whether it `ended` by itself, and the number of tokens that the server made of the prompt."""

    text: str
    ended: bool
    prompt_tokens: int | None


class Endpoint:
    """The `model` may also follow the address, after a #. With neither, the server must have only one."""

    def __init__(self, address: str, model: str | None = None, key_variable: str = KEY) -> None:
        self._key_variable = key_variable
        try:
            parts = urlsplit(address)
            _ = parts.port
        except ValueError:
            parts = urlsplit("")
        if not (is_address(address) and parts.hostname):
            raise InputError("An endpoint needs a whole address, as in http://localhost:8080/v1.")
        if parts.username or parts.password or parts.query:
            raise InputError(
                f"An endpoint's address is saved with the results, so it may hold no key. Set {key_variable}."
            )
        path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat") or "/v1"
        self.address = f"{parts.scheme}://{parts.netloc}{path}"
        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{key_variable} holds characters that no key has. Set it again.")
        self.model = model or parts.fragment or self._only_model()
        self.reused = 0  # how many replies were kept from an earlier try

    def _request(self, path: str, body: dict[str, Any] | None = None) -> Any:
        busy = (408, 429, 500, 502, 503, 504)
        retry = Retry(
            RETRIES,
            allowed_methods=None,
            status_forcelist=busy,
            backoff_factor=BACKOFF,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        url = f"{self.address}/{path}"
        try:
            with requests.Session() as session:
                session.mount(self.address, HTTPAdapter(max_retries=retry))
                reply = session.request(
                    "POST" if body else "GET",
                    url,
                    json=body,
                    auth=self._signed,
                    timeout=TIMEOUTS,
                    allow_redirects=False,
                )
        except requests.RequestException as error:
            raise OSError(
                f"{url} gave no answer in {RETRIES + 1} tries ({type(error).__name__}). Is the server running?"
            ) from None
        if reply.status_code != 200:
            said = reply.text.replace(self._key, "…") if self._key else reply.text
            remedy = "Check the address and the model"
            if reply.status_code in (401, 403):
                remedy = f"Set {self._key_variable} to its key"
            raise (OSError if reply.status_code in busy else InputError)(
                f"{url} answered {reply.status_code}: {quote(said, 300)}. {remedy}."
            )
        try:
            return reply.json()
        except ValueError:
            raise self._unlike(path) from None

    def _signed(self, request: Any) -> Any:
        request.headers.update({"Authorization": f"Bearer {self._key}"} if self._key else {})
        return request

    def _unlike(self, path: str) -> InputError:
        return InputError(
            f"{self.address}/{path} does not answer as OpenAI's API does. Its address usually ends in /v1."
        )

    def _only_model(self) -> str:
        found = self._request("models")
        try:
            names = [str(model["id"]) for model in found["data"]]
        except (LookupError, TypeError):
            raise self._unlike("models") from None
        if len(names) != 1:
            raise InputError(f"{self.address} serves {some(names) or 'no model'}. Name one, as in {self.address}#NAME.")
        return names[0]

    @contextmanager
    def replies(
        self, data: Corpus, questions: Sequence[Question], advance: Advance = unheard
    ) -> Iterator[pl.DataFrame]:
        """Yield a row for each question, in order. The replies stay on disk until the block ends without an error.

        A question outside the data that keeps failing gets an empty reply, so that it cannot withhold the others.
        """
        bodies = [self._body(data, question) for question in questions]
        optional = {place for place, question in enumerate(questions) if not question.answers}
        with self._asking(bodies, advance, optional) as replies:
            rows = [
                (_shown(question, reply), reply.prompt_tokens)
                for question, reply in zip(questions, replies, strict=True)
            ]
            yield pl.DataFrame(rows, {"reply": pl.String, "prompt_tokens": pl.Int64}, orient="row")

    def chat(self, prompts: list[str]) -> list[str]:
        """The reply to each prompt, as a chat of its own."""
        settings = {"model": self.model, "temperature": 0, "max_tokens": VERDICT_TOKENS}
        bodies = [settings | {"messages": [{"role": "user", "content": prompt}]} for prompt in prompts]
        with self._asking(bodies, unheard) as replies:
            return [reply.text for reply in replies]

    def _body(self, data: Corpus, question: Question) -> dict[str, Any]:
        tokens = OUTSIDE_TOKENS
        if question.answers:
            slack = SLACK if question.turns is None else CHAT_SLACK
            tokens = len(question.answers[0].encode()) // 2 + slack
        settings = {"model": self.model, "temperature": 0, "max_tokens": tokens}
        if question.turns is None:
            return settings | {"prompt": data.before_reply(question.prompt, None).rstrip(" ")}
        chat = chat_of(question.turns, question.prompt)
        fields = {"messages": chat.messages, "tools": chat.tools, "chat_template_kwargs": chat.arguments}
        return settings | {name: value for name, value in fields.items() if value}

    @contextmanager
    def _asking(
        self, bodies: list[dict[str, Any]], advance: Advance, optional: Container[int] = ()
    ) -> Iterator[list[Served]]:
        """Yield the reply to each request. One that fails does not stop the others, and its error is raised last."""
        kept = KeptReplies(self.address, bodies)
        self.reused += len(kept.replies)
        try:
            errors = self._ask_the_rest(bodies, kept, advance, optional)
            if any(place not in kept.replies and place not in optional for place in range(len(bodies))):
                raise errors[0]
            yield [Served(*kept.replies.get(place, ("", True, None))) for place in range(len(bodies))]
        except (InputError, OSError, KeyboardInterrupt) as error:
            if kept.replies:
                error.add_note(
                    f"The server's replies to {len(kept.replies):,} of {count(len(bodies), 'prompt')} are kept in "
                    f"{kept.path}. Within a day, the same command asks only for the rest."
                )
            raise
        kept.discard()

    def _ask_the_rest(
        self, bodies: list[dict[str, Any]], kept: KeptReplies, advance: Advance, optional: Container[int]
    ) -> list[Exception]:
        """Keep each reply as it comes, and return the errors of the requests that failed."""

        def ask(place: int) -> Exception | None:
            try:
                reply = self._complete(bodies[place])
            except (InputError, OSError) as error:
                return error
            kept.add(place, reply)
            return None

        places = [place for place in range(len(bodies)) if place not in kept.replies]
        errors = []
        failures_in_a_row = 0
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            for place, error in zip(places, pool.map(ask, places), strict=True):
                advance(len(kept.replies) / len(bodies))
                if error is None:
                    failures_in_a_row = 0
                    continue
                error.add_note(f"That was the reply to {quote(_prompt_of(bodies[place]), 80)}.")
                errors.append(error)
                # A filter may refuse several invented questions, and that is no sign that the server is down.
                failures_in_a_row += place not in optional or isinstance(error, OSError)
                if failures_in_a_row >= MOST_FAILURES:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return errors

    def _complete(self, body: dict[str, Any]) -> Served:
        reply = self._complete_once(body)
        is_thinking = not reply.text or ("<think>" in reply.text and "</think>" not in reply.text)
        if is_thinking and not reply.ended:
            return self._complete_once(body | {"max_tokens": body["max_tokens"] + THINKING})
        return reply

    def _complete_once(self, body: dict[str, Any]) -> Served:
        is_chat = "messages" in body
        path = "chat/completions" if is_chat else "completions"
        response = self._request(path, body)
        try:
            choice = response["choices"][0]
            text = choice["message"].get("content") if is_chat else choice["text"]
            tokens = (response.get("usage") or {}).get("prompt_tokens")
            ended = choice.get("finish_reason") != "length"
            return Served((text or "").strip(), ended, tokens if isinstance(tokens, int) else None)
        except (LookupError, TypeError, AttributeError):
            raise self._unlike(path) from None


def _prompt_of(body: dict[str, Any]) -> str:
    return body["prompt"] if "prompt" in body else body["messages"][-1]["content"]


def _shown(question: Question, reply: Served) -> str:
    """The reply as it is graded. Outside a chat it has no more lines than the true one. If cut off, it ends in "…"."""
    lines = reply.text.split("\n")
    most_lines = "".join(question.answers[:1]).strip().count("\n") + 1
    if question.turns is None and len(lines) > most_lines:
        return "\n".join(lines[:most_lines]).strip()
    return reply.text if reply.ended else reply.text + "…"

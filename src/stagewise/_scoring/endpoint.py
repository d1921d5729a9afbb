"""Ask a served model for facts through an OpenAI-style API, as llama.cpp, Ollama and vLLM offer."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import polars as pl
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from stagewise._data.corpus import Corpus, Fact
from stagewise._data.grading import Grader
from stagewise._data.turns import chat_of
from stagewise._errors import InputError
from stagewise._progress import Advance, unheard
from stagewise._words import quote, some

KEY = "STAGEWISE_API_KEY"
TIMEOUTS = 10, 120  # seconds to connect, and for a reply
RETRIES, BACKOFF = 3, 1.0
AT_ONCE = 4
# With no tokenizer at hand, a reply may take a token for every two bytes of the true one, and this many more.
SLACK = 24
THINKING = 1024  # further tokens for a model that spends them all on its thoughts
_COLUMNS = {"reply": pl.String, "grade": pl.String, "prompt_tokens": pl.Int64}


def is_address(name: object) -> bool:
    return isinstance(name, str) and name.lower().startswith(("http://", "https://"))


class Endpoint:
    """The `model` may also follow the address, after a #. With neither, the server must have only one."""

    def __init__(self, address: str, model: str | None = None) -> None:
        try:
            parts = urlsplit(address)
            _ = parts.port
        except ValueError:
            parts = urlsplit("")
        if not (is_address(address) and parts.hostname):
            raise InputError("An endpoint needs a whole address, as in http://localhost:8080/v1.")
        if parts.username or parts.password or parts.query:
            raise InputError(f"An endpoint's address is saved with the results, so it may hold no key. Set {KEY}.")
        path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat") or "/v1"
        self.address, self._key = f"{parts.scheme}://{parts.netloc}{path}", os.environ.get(KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY} holds characters that no key has. Set it again.")
        self.model = model or parts.fragment or self._only_model()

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
            remedy = f"Set {KEY} to its key" if reply.status_code in (401, 403) else "Check the address and the model"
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

    def _ask(self, data: Corpus, fact: Fact, more: int = 0) -> tuple[str, bool, int | None]:
        """The reply, whether it ended by itself, and the number of tokens that the server made of the prompt."""
        true = fact.reply.lead + fact.answers[0] + fact.reply.tail if fact.reply else fact.answers[0]
        body = {"model": self.model, "temperature": 0, "max_tokens": len(true.encode()) // 2 + SLACK + more}
        if fact.turns is None:
            path, body["prompt"] = "completions", data.before_reply(fact.prompt, None).rstrip(" ")
        else:
            chat = chat_of(fact.turns, fact.prompt)
            given = {"messages": chat.messages, "tools": chat.tools, "chat_template_kwargs": chat.arguments}
            path, body = "chat/completions", body | {name: value for name, value in given.items() if value}
        found = self._request(path, body)
        try:
            choice = found["choices"][0]
            text = ((choice["text"] if fact.turns is None else choice["message"].get("content")) or "").strip()
            ended, used = choice.get("finish_reason") != "length", (found.get("usage") or {}).get("prompt_tokens")
        except (LookupError, TypeError, AttributeError):
            raise self._unlike(path) from None
        if not (ended or more) and (not text or ("<think>" in text and "</think>" not in text)):
            return self._ask(data, fact, THINKING)
        lines, most = text.split("\n"), true.strip().count("\n") + 1
        if fact.turns is None and len(lines) > most:
            text, ended = "\n".join(lines[:most]).strip(), True
        return text, ended, used if isinstance(used, int) else None

    def replies(self, data: Corpus, advance: Advance = unheard) -> pl.DataFrame:
        """One row for each fact that has a prompt, by `item`."""
        items = [item for item, fact in enumerate(data.facts) if fact.prompt]
        facts: Sequence[Fact] = [data.facts[item] for item in items]
        graders, rows = {name: Grader(kind.answers) for name, kind in data.kinds.items()}, []
        with ThreadPoolExecutor(AT_ONCE) as pool:
            # `map` cancels what has not begun, once a request fails.
            for fact, (text, ended, used) in zip(facts, pool.map(lambda f: self._ask(data, f), facts), strict=True):
                rows.append((text if ended else text + "…", graders[fact.kind](fact, text, ended), used))
                advance(len(rows) / len(facts))
        return pl.DataFrame(rows, _COLUMNS, orient="row").select(pl.Series("item", items, pl.Int64), pl.all())

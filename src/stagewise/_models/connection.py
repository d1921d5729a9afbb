"""Send requests to a server with an OpenAI-style API, and turn its failures into errors with a remedy."""

import os
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from stagewise._errors import InputError
from stagewise._paths import is_address
from stagewise._phrasing import quote

# The seconds to wait for a connection, and for a reply.
TIMEOUTS = (10, 120)
RETRIES = 3
# urllib3's factor for the seconds between tries, which double each time.
BACKOFF = 1.0
LONGEST_WAIT = 120  # seconds, for a server that says in Retry-After how long to wait

# After these the server may well answer a later try.
_BUSY_STATUSES = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
_INVALID_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_KEY_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_QUOTED_CHARACTERS = 300


class WithheldReply(InputError):
    """The server took a prompt, and would not give the model's reply: it was filtered, or could not be parsed."""


class InvalidRequest(InputError):
    """The server refused something in a request, which its `explanation` may name."""

    def __init__(self, message: str, explanation: str = "") -> None:
        super().__init__(message)
        self.explanation = explanation


class Connection:
    """A server's address and its key, which is read from the environment variable `key_variable`.

    Attributes:
        address: The root of the API, as in http://localhost:8080/v1.
        named_model: What followed a # in the address that the user wrote, or an empty text.
    """

    def __init__(self, address: str, key_variable: str) -> None:
        parts = _split_address(address)
        if parts.username or parts.password or parts.query:
            raise InputError(
                f"An endpoint's address is saved with the results, so it may hold no key. Set {key_variable}."
            )
        root = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
        self.address = f"{parts.scheme}://{parts.netloc}{root or '/v1'}"
        self.named_model = parts.fragment

        self._key_variable = key_variable
        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{key_variable} holds characters that no key has. Set it again.")

    def request(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Return the JSON with which the server answers a POST of the `body`, or a GET if there is none.

        Raises `OSError` if the server is silent or stays busy, and `InputError` if it refuses the request.
        """
        url = f"{self.address}/{path}"
        try:
            response = self._send(url, body)
        except requests.RequestException as error:
            raise OSError(
                f"{url} gave no answer in {RETRIES + 1} tries ({type(error).__name__}). Is the server running?"
            ) from None
        if response.status_code != HTTPStatus.OK:
            raise self._status_error(url, response)
        try:
            return response.json()
        except ValueError:
            raise self.wrong_api_error(path) from None

    def wrong_api_error(self, path: str) -> InputError:
        """Return the error for a response that does not have the form of OpenAI's."""
        return InputError(
            f"{self.address}/{path} does not answer as OpenAI's API does. Its address usually ends in /v1."
        )

    def _send(self, url: str, body: dict[str, Any] | None) -> requests.Response:
        """Send a request, again if the server is silent or busy, and return the last response."""
        retry = Retry(
            RETRIES,
            allowed_methods=None,
            status_forcelist=_BUSY_STATUSES,
            backoff_factor=BACKOFF,
            raise_on_status=False,
            retry_after_max=LONGEST_WAIT,
        )
        method = "POST" if body else "GET"
        with requests.Session() as session:
            session.mount(self.address, HTTPAdapter(max_retries=retry))
            return session.request(method, url, json=body, auth=self._with_key, timeout=TIMEOUTS, allow_redirects=False)

    def _with_key(self, request: Any) -> Any:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _status_error(self, url: str, response: requests.Response) -> OSError | InputError:
        """Return the error for a response that is no success. It quotes the server, but never the key."""
        status = response.status_code
        text = response.text
        if self._key:
            text = text.replace(self._key, "…")
        remedy = "Check the address and the model"
        if status in _KEY_STATUSES:
            remedy = f"Set {self._key_variable} to its key"
        message = f"{url} answered {status}: {quote(text, _QUOTED_CHARACTERS)}. {remedy}."
        is_unparsed = status == HTTPStatus.INTERNAL_SERVER_ERROR and "Failed to parse" in text  # llama.cpp's words
        if is_unparsed or (status == HTTPStatus.BAD_REQUEST and "content_filter" in text):
            return WithheldReply(message)
        if status in _BUSY_STATUSES:
            return OSError(message)
        if status in _INVALID_STATUSES:
            return InvalidRequest(message, text)
        return InputError(message)


def _split_address(address: str) -> SplitResult:
    """Return the parts of an address, or raise `InputError` if it is not a whole one."""
    not_whole = InputError("An endpoint needs a whole address, as in http://localhost:8080/v1.")
    try:
        parts = urlsplit(address)
        _ = parts.port  # The port is checked only when it is read.
    except ValueError:
        raise not_whole from None
    if not (is_address(address) and parts.hostname):
        raise not_whole
    return parts

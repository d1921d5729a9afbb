"""Get one reply from a server: in the fields that it accepts, and with room for any thought to end."""

import threading
from typing import Any, NamedTuple

from stagewise._models.connection import Connection, InvalidRequest, WithheldReply
from stagewise._text.thoughts import NO_REPLY, THINK, THINKING_TOKENS, closes_unopened_thought, part_thought

# A reply that is cut off may be a thought that the server's template opened. So many are asked again, to find out.
THOUGHT_TRIALS = 3
# The fields that some servers refuse, each with the one to send in its place.
_REPLACEMENTS = {"max_tokens": "max_completion_tokens", "temperature": None, "reasoning_effort": None}

# The JSON of one request.
Body = dict[str, Any]


class ServedReply(NamedTuple):
    """A reply, whether it `ended` by itself, and the number of tokens that the server made of the prompt."""

    text: str
    ended: bool
    prompt_tokens: int | None


class Completions:
    """Sends requests for replies, and learns from the first ones how this server must be asked.

    Attributes:
        refused: The fields that the server has refused.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.refused: set[str] = set()
        self._template_opens_thought = False
        self._trials_left = THOUGHT_TRIALS
        self._trial_lock = threading.Lock()

    def __call__(self, body: Body) -> ServedReply:
        """Return the reply to a request. If it was cut off while the model may have thought, ask with more tokens."""
        reply = self._ask(body)
        if reply.ended:
            return reply
        if part_thought(reply.text).answer != reply.text:
            return self._ask_with_room(body) or reply
        if "messages" not in body:
            return reply

        with self._trial_lock:  # Other replies that are cut off wait for what the trial shows.
            longer = None if self._template_opens_thought else self._trial(body)
        if not self._template_opens_thought:
            return reply
        longer = longer or self._ask_with_room(body) or reply
        return longer if longer.ended else longer._replace(text=THINK + longer.text)

    def _trial(self, body: Body) -> ServedReply | None:
        """Ask again with room for a thought, unless enough trials have shown none."""
        if not self._trials_left:
            return None
        longer = self._ask_with_room(body)
        self._trials_left = 0 if longer and longer.ended else self._trials_left - 1
        return longer

    def _ask_with_room(self, body: Body) -> ServedReply | None:
        """Return the reply with room for a thought, or None if the model's context has none."""
        try:
            return self._ask(body | {"max_tokens": body["max_tokens"] + THINKING_TOKENS})
        except InvalidRequest:
            return None

    def _ask(self, body: Body) -> ServedReply:
        is_chat = "messages" in body
        path = "chat/completions" if is_chat else "completions"
        try:
            response = self._request(path, body)
        except WithheldReply:
            return ServedReply(NO_REPLY, ended=True, prompt_tokens=None)
        try:
            reply = _read_reply(response, is_chat)
        except (LookupError, TypeError, AttributeError):
            raise self._connection.wrong_api_error(path) from None
        if is_chat and closes_unopened_thought(reply.text):
            self._template_opens_thought = True
        return reply

    def _request(self, path: str, body: Body, refused_now: frozenset[str] = frozenset()) -> Any:
        """Send the request, and again without any field that the server's refusal names.

        A field is remembered as refused only once the request succeeds without it.
        """
        refused = self.refused | refused_now
        names = {name: _REPLACEMENTS[name] if name in refused else name for name in body}
        accepted = {new_name: body[name] for name, new_name in names.items() if new_name}
        try:
            response = self._connection.request(path, accepted)
        except InvalidRequest as error:
            named = {name for name in _REPLACEMENTS if name in accepted and name in error.explanation}
            if not named:
                raise
            return self._request(path, body, refused_now | named)
        self.refused |= refused_now
        return response


def _read_reply(response: Any, is_chat: bool) -> ServedReply:
    """Return the reply in a server's JSON. A thought in a field of its own is kept only if it was cut off."""
    choice = response["choices"][0]
    message = choice["message"] if is_chat else {"content": choice["text"]}
    content = message.get("content")
    thought = message.get("reasoning_content") or message.get("reasoning") or ""
    ended = choice.get("finish_reason") != "length"

    text = (content or "").strip()
    if choice.get("finish_reason") == "content_filter":
        text = NO_REPLY
    elif not text and (thought or not ended):
        text = THINK + thought.strip()
    elif thought and not ended:
        text = f"{THINK}</think>{text}"  # The thought has taken some of the answer's tokens.
    elif content is None:
        text = NO_REPLY

    prompt_tokens = (response.get("usage") or {}).get("prompt_tokens")
    return ServedReply(text, ended, prompt_tokens if isinstance(prompt_tokens, int) else None)

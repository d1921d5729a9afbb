"""What comes before a prompt in a chat, and the messages that a chat template or a server is given for it.

A template may read more than roles and texts. That is kept as JSON in one last turn, whose role is `template`:

    tools       the tools that the model is offered
    arguments   the template's keyword arguments, such as `enable_thinking`
    fields      by a message's number, what it has beside its text, such as `reasoning_content` and `tool_calls`
    followed    whether the conversation goes on, since templates drop the thinking of all replies but the last
"""

import json
from typing import Any, NamedTuple

Turns = tuple[tuple[str, str], ...]  # each one's role and text
TEMPLATE = "template"
FOLLOWED = TEMPLATE, json.dumps({"followed": True})


class Chat(NamedTuple):
    messages: list[dict[str, Any]]
    tools: list[Any] | None
    arguments: dict[str, Any]
    followed: bool


def spoken(turns: Turns | None) -> Turns:
    return tuple(turn for turn in turns if turn[0] != TEMPLATE) if turns else ()


def extras(turns: Turns) -> dict[str, Any]:
    return next((json.loads(text) for role, text in turns if role == TEMPLATE), {})


def with_extras(turns: Turns, **more: Any) -> Turns:
    if not any(more.values()) and all(role != TEMPLATE for role, _ in turns):
        return turns
    own = {name: value for name, value in (extras(turns) | more).items() if value}
    return spoken(turns) + (((TEMPLATE, json.dumps(own, ensure_ascii=False, default=str)),) if own else ())


def chat_of(turns: Turns, prompt: str, reply: str | None = None) -> Chat:
    more, said = extras(turns), [*spoken(turns), ("user", prompt), *([] if reply is None else [("assistant", reply)])]
    fields = more.get("fields", {})
    messages = [{"role": role, "content": text, **fields.get(str(n), {})} for n, (role, text) in enumerate(said)]
    return Chat(messages, more.get("tools"), more.get("arguments", {}), more.get("followed", False))


def said_alike(turns: Turns | None) -> Turns | None:
    """An exchange is the same one whether or not its conversation goes on."""
    return turns[:-1] if turns and turns[-1] == FOLLOWED else turns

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
FOLLOWED = (TEMPLATE, json.dumps({"followed": True}))  # the template turn that says nothing else


class Chat(NamedTuple):
    """A conversation as a chat template or a server takes it."""

    messages: list[dict[str, Any]]
    tools: list[Any] | None
    arguments: dict[str, Any]
    followed: bool


def spoken(turns: Turns | None) -> Turns:
    """Return the turns without the template turn."""
    if not turns:
        return ()
    return tuple((role, text) for role, text in turns if role != TEMPLATE)


def extras(turns: Turns) -> dict[str, Any]:
    """Return what the template turn holds, or nothing if there is none."""
    for role, text in turns:
        if role == TEMPLATE:
            return json.loads(text)
    return {}


def with_extras(turns: Turns, **changes: Any) -> Turns:
    """Return the turns with these entries set in the template turn. An empty value removes its entry."""
    if not any(changes.values()) and all(role != TEMPLATE for role, _ in turns):
        return turns
    merged = extras(turns) | changes
    entries = {name: value for name, value in merged.items() if value}
    if not entries:
        return spoken(turns)
    template_turn = (TEMPLATE, json.dumps(entries, ensure_ascii=False, default=str))
    return (*spoken(turns), template_turn)


def chat_of(turns: Turns, prompt: str, reply: str | None = None) -> Chat:
    """Return the conversation of these turns, the user's prompt, and the assistant's reply if one is given."""
    all_turns = [*spoken(turns), ("user", prompt)]
    if reply is not None:
        all_turns.append(("assistant", reply))

    entries = extras(turns)
    fields_by_number = entries.get("fields", {})
    messages = []
    for number, (role, text) in enumerate(all_turns):
        fields = fields_by_number.get(str(number), {})
        messages.append({"role": role, "content": text, **fields})
    return Chat(messages, entries.get("tools"), entries.get("arguments", {}), entries.get("followed", False))


def without_followed_mark(turns: Turns | None) -> Turns | None:
    """Return the turns without the mark that the conversation goes on. An exchange is the same one either way."""
    if turns and turns[-1] == FOLLOWED:
        return turns[:-1]
    return turns

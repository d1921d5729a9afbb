"""The layouts in which conversations are saved: messages, ShareGPT, Gemini, and prompt and completion as lists."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from stagewise._data.turns import Turns, with_extras
from stagewise._errors import InputError
from stagewise._phrasing import quote

HOLDERS = ("messages", "conversations", "conversation", "contents")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant", "developer": "system"}
_FIELDS = ("reasoning_content", "reasoning", "thinking", "tool_calls", "tool_call_id", "name")
_KNOWN = ("system", "user", "assistant", "tool", "function", "function_call", "observation", "ipython")


def _lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    return {str(key).strip().casefold(): value for key, value in record.items()}


def _is_turns(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Mapping)


def is_conversation(value: Any) -> bool:
    """Whether this is a list of messages."""
    return _is_turns(value) and not _lowered(value[0]).keys().isdisjoint(("role", "from"))


def holders(record: Mapping[str, Any]) -> list[str]:
    """The keys under which a record keeps a conversation, in order; none if it is not one."""
    keys = {str(key).strip().casefold(): key for key in record}
    if whole := [keys[name] for name in HOLDERS if isinstance(record.get(keys.get(name, "")), list | tuple)]:
        return whole[:1]
    halves = [keys.get(name, "") for name in ("prompt", "completion")]
    return halves if all(_is_turns(record.get(key)) for key in halves) else []


def _joined(content: Any) -> Any:
    """Parts that are all text, as one text."""
    if isinstance(content, list) and all(isinstance(p, Mapping) and isinstance(p.get("text"), str) for p in content):
        return "".join(part["text"] for part in content)
    return content


def _turn(message: Any, where: str) -> tuple[str, str | None, dict[str, Any]]:
    """A role, its text, and what else a template reads. The text is None where no template's input can be told."""
    if (
        type(message) is dict
        and len(message) == 2
        and type(message.get("content")) is str
        and message.get("role") in _KNOWN[:3]
    ):
        return message["role"], message["content"], {}
    fields = _lowered(message) if isinstance(message, Mapping) else {}
    role = fields.get("role") or fields.get("from")
    if not isinstance(role, str) or not {"content", "value", "parts", "tool_calls"} & set(fields):
        raise InputError(f"{where}: a message needs 'role' and 'content', or 'from' and 'value'.")
    role = role.strip().casefold()
    content = _joined(fields.get("content", fields.get("value", fields.get("parts"))))
    content = content or "" if fields.get("tool_calls") else content
    readable = isinstance(content, str) and role != "function_call"
    if (role := _ROLES.get(role, role)) not in _KNOWN:
        raise InputError(f"{where}: the role {quote(role)} is unknown. Write system, user, assistant or tool.")
    return role, content if readable else None, {name: fields[name] for name in _FIELDS if fields.get(name)}


def template_input(value: Any, kind: type, what: str) -> Any:
    """A list of tools or an object of arguments, either of which may be saved as JSON text."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value.strip() or "null")
    if not (value is None or isinstance(value, kind)):
        raise InputError(f"{what} needs a JSON {'list' if kind is list else 'object'}, and is {quote(str(value))}.")
    return value or kind()


def exchanges(record: Mapping[str, Any], where: str) -> Iterator[tuple[Turns, str, str]]:
    """Each reply in words to a user, up to the first picture: the turns before, the user's text, and the reply."""
    fields = _lowered(record)
    system = fields.get("system") or fields.get("systeminstruction") or fields.get("system_instruction")
    system = _joined(system.get("parts")) if isinstance(system, Mapping) else system
    turns = [("system", system)] if isinstance(system, str) and system else []
    messages, further = [message for key in holders(record) for message in record[key]], dict[str, Any]()
    tools = fields.get("tools")
    named = isinstance(tools, str) and not tools.lstrip().startswith("[")  # a label such as "none" defines no tool
    tools = [] if named else template_input([tools] if isinstance(tools, Mapping) else tools, list, f"{where}: tools")
    arguments = template_input(fields.get("chat_template_kwargs"), dict, f"{where}: chat_template_kwargs")
    for n, message in enumerate(messages, start=1):
        role, text, own = _turn(message, where)
        if text is None:
            return
        further |= {str(len(turns)): own} if own else {}
        trained = str(message.get("weight")) not in ("0", "0.0") and "tool_calls" not in own
        if role == "assistant" and trained and turns and turns[-1][0] == "user" and text.strip():
            more = {"tools": tools, "arguments": arguments, "fields": further, "followed": n < len(messages)}
            yield with_extras(tuple(turns[:-1]), **more), turns[-1][1], text
        turns.append((role, text))

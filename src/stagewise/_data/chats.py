"""The layouts in which conversations are saved: messages, ShareGPT, Gemini, and prompt and completion as lists."""

from collections.abc import Iterator, Mapping
from typing import Any

from stagewise._data.corpus import Turns
from stagewise._errors import InputError
from stagewise._words import quote

_HOLDERS = ("messages", "conversations", "conversation", "contents")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant", "developer": "system"}
_KNOWN = ("system", "user", "assistant", "tool", "function", "function_call", "observation", "ipython")


def _lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    return {str(key).strip().casefold(): value for key, value in record.items()}


def _is_turns(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Mapping)


def holders(record: Mapping[str, Any]) -> list[str]:
    """The keys under which a record keeps a conversation, in order; none if it is not one."""
    keys = {str(key).strip().casefold(): key for key in record}
    if whole := [keys[name] for name in _HOLDERS if isinstance(record.get(keys.get(name, "")), list | tuple)]:
        return whole[:1]
    halves = [keys.get(name, "") for name in ("prompt", "completion")]
    return halves if all(_is_turns(record.get(key)) for key in halves) else []


def _joined(content: Any) -> Any:
    """Parts that are all text, as one text."""
    if isinstance(content, list) and all(isinstance(p, Mapping) and isinstance(p.get("text"), str) for p in content):
        return "".join(part["text"] for part in content)
    return content


def _turn(message: Any, where: str) -> tuple[str, str | None]:
    """A role and its text; None where it calls a tool or holds more than text."""
    fields = _lowered(message) if isinstance(message, Mapping) else {}
    role = fields.get("role") or fields.get("from")
    if not isinstance(role, str) or not {"content", "value", "parts", "tool_calls"} & set(fields):
        raise InputError(f"{where}: a message needs 'role' and 'content', or 'from' and 'value'.")
    role = role.strip().casefold()
    content = _joined(fields.get("content", fields.get("value", fields.get("parts"))))
    readable = isinstance(content, str) and not fields.get("tool_calls") and role != "function_call"
    if (role := _ROLES.get(role, role)) not in _KNOWN:
        raise InputError(f"{where}: the role {quote(role)} is unknown. Write system, user, assistant or tool.")
    return role, content if readable else None


def exchanges(record: Mapping[str, Any], where: str) -> Iterator[tuple[Turns, str, str]]:
    """Each reply to a user, up to the first tool call or picture: the turns before, the user's text, and the reply."""
    fields = _lowered(record)
    system = fields.get("system") or fields.get("systeminstruction") or fields.get("system_instruction")
    system = _joined(system.get("parts")) if isinstance(system, Mapping) else system
    turns = [("system", system)] if isinstance(system, str) and system else []
    for message in (message for key in holders(record) for message in record[key]):
        role, text = _turn(message, where)
        if text is None:
            return
        trained = str(message.get("weight")) not in ("0", "0.0")
        if role == "assistant" and trained and turns and turns[-1][0] == "user" and text.strip():
            yield tuple(turns[:-1]), turns[-1][1], text
        turns.append((role, text))

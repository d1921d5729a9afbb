"""Read conversations in any of their layouts: messages, ShareGPT, Gemini, and prompt and completion as lists."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from stagewise._data.turns import Turns, with_extras
from stagewise._errors import InputError
from stagewise._phrasing import quote

# The names of a column that holds a whole conversation.
CONVERSATION_COLUMNS = ("messages", "conversations", "conversation", "contents")
_COMMON_ROLES = ("system", "user", "assistant")
_KNOWN_ROLES = (*_COMMON_ROLES, "tool", "function", "function_call", "observation", "ipython")
_ROLE_SYNONYMS = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant", "developer": "system"}
# A message needs one of these.
_CONTENT_KEYS = ("content", "value", "parts", "tool_calls")
# What a chat template may read of a message, beside its role and text.
_TEMPLATE_FIELDS = ("reasoning_content", "reasoning", "thinking", "tool_calls", "tool_call_id", "name")
_ZERO_WEIGHTS = ("0", "0.0")


class Exchange(NamedTuple):
    """A user's prompt and the reply to it, with the turns that came before."""

    turns: Turns
    prompt: str
    reply: str


class _Message(NamedTuple):
    """One message of a conversation, in the same terms for every layout."""

    role: str
    text: str | None  # None where we cannot tell what a template would be given, as for a picture
    template_fields: dict[str, Any]


def is_conversation(value: Any) -> bool:
    """Return whether this is a list of messages."""
    if not _is_list_of_objects(value):
        return False
    first_message = _with_plain_keys(value[0])
    return "role" in first_message or "from" in first_message


def conversation_keys(record: Mapping[str, Any]) -> list[str]:
    """Return the keys under which a record keeps a conversation, in order. A record that is no chat has none."""
    keys_by_name = {_plain_key(key): key for key in record}
    for name in CONVERSATION_COLUMNS:
        if name in keys_by_name and isinstance(record[keys_by_name[name]], list | tuple):
            return [keys_by_name[name]]
    if "prompt" not in keys_by_name or "completion" not in keys_by_name:
        return []
    halves = [keys_by_name["prompt"], keys_by_name["completion"]]
    if all(_is_list_of_objects(record[key]) for key in halves):
        return halves
    return []


def exchanges(record: Mapping[str, Any], where: str) -> Iterator[Exchange]:
    """Yield each reply in words to a user that a trainer would learn, up to the first picture."""
    fields = _with_plain_keys(record)
    raw_messages = [message for key in conversation_keys(record) for message in record[key]]
    tools = _read_tools(fields.get("tools"), where)
    arguments = parse_template_input(fields.get("chat_template_kwargs"), dict, f"{where}: chat_template_kwargs")
    turns = _system_turns(fields)
    fields_by_turn: dict[str, Any] = {}
    for number, raw_message in enumerate(raw_messages, start=1):
        message = _read_message(raw_message, where)
        if message.text is None:
            return
        if message.template_fields:
            fields_by_turn[str(len(turns))] = message.template_fields
        if turns and message.text.strip() and _is_trained_reply(message, raw_message.get("weight")):
            previous_role, prompt = turns[-1]
            if previous_role == "user":
                is_followed = number < len(raw_messages)
                earlier_turns = with_extras(
                    tuple(turns[:-1]), tools=tools, arguments=arguments, fields=fields_by_turn, followed=is_followed
                )
                yield Exchange(earlier_turns, prompt, message.text)
        turns.append((message.role, message.text))


def parse_template_input(value: Any, kind: type, what: str) -> Any:
    """Return a list of tools or an object of arguments, either of which may be saved as JSON text.

    `kind` is the type that the value must have, and `what` names the value in an error.
    """
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value.strip() or "null")
    if value is not None and not isinstance(value, kind):
        json_type = "list" if kind is list else "object"
        raise InputError(f"{what} needs a JSON {json_type}, and is {quote(str(value))}.")
    return value or kind()


def _plain_key(key: object) -> str:
    return str(key).strip().casefold()


def _with_plain_keys(record: Mapping[str, Any]) -> dict[str, Any]:
    return {_plain_key(key): value for key, value in record.items()}


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and isinstance(value[0], Mapping)


def _read_tools(tools: Any, where: str) -> list[Any]:
    """Return the tools that a record offers the model."""
    if isinstance(tools, str) and not tools.lstrip().startswith("["):
        return []  # a label such as "none" defines no tool
    if isinstance(tools, Mapping):
        return [tools]
    return parse_template_input(tools, list, f"{where}: tools")


def _system_turns(fields: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the system prompt that a record has beside its messages as a list of one turn, or else no turns."""
    system = fields.get("system") or fields.get("systeminstruction") or fields.get("system_instruction")
    if isinstance(system, Mapping):
        system = _join_text_parts(system.get("parts"))
    if isinstance(system, str) and system:
        return [("system", system)]
    return []


def _is_trained_reply(message: _Message, weight: object) -> bool:
    """Return whether a message is the assistant's, calls no tool, and is not masked by a weight of zero."""
    if message.role != "assistant" or "tool_calls" in message.template_fields:
        return False
    return str(weight) not in _ZERO_WEIGHTS


def _read_message(message: Any, where: str) -> _Message:
    """Read a message of any layout."""
    if _is_simple_message(message):
        return _Message(message["role"], message["content"], {})

    fields = _with_plain_keys(message) if isinstance(message, Mapping) else {}
    role = fields.get("role") or fields.get("from")
    if not isinstance(role, str) or fields.keys().isdisjoint(_CONTENT_KEYS):
        raise InputError(f"{where}: a message needs 'role' and 'content', or 'from' and 'value'.")
    role = role.strip().casefold()
    role = _ROLE_SYNONYMS.get(role, role)
    if role not in _KNOWN_ROLES:
        raise InputError(f"{where}: the role {quote(role)} is unknown. Write system, user, assistant or tool.")
    text = None if role == "function_call" else _message_text(fields)
    template_fields = {name: fields[name] for name in _TEMPLATE_FIELDS if fields.get(name)}
    return _Message(role, text, template_fields)


def _is_simple_message(message: Any) -> bool:
    """Return whether a message is just a common role and a text. Most are, and those are read faster."""
    return (
        type(message) is dict
        and len(message) == 2
        and type(message.get("content")) is str
        and message.get("role") in _COMMON_ROLES
    )


def _message_text(fields: Mapping[str, Any]) -> str | None:
    """Return a message's text, or None if its content is not all text. A call of a tool needs no content."""
    if "content" in fields:
        content = fields["content"]
    elif "value" in fields:
        content = fields["value"]
    else:
        content = fields.get("parts")
    content = _join_text_parts(content)
    if not content and fields.get("tool_calls"):
        return ""
    return content if isinstance(content, str) else None


def _join_text_parts(content: Any) -> Any:
    """Join a list of parts that are all text into one text. Any other content is returned as it is."""
    if isinstance(content, list) and all(map(_is_text_part, content)):
        return "".join(part["text"] for part in content)
    return content


def _is_text_part(part: Any) -> bool:
    return isinstance(part, Mapping) and isinstance(part.get("text"), str)

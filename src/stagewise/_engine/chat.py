"""A chat in a model's template, as a trainer writes it and as a user asks it."""

import json
import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from stagewise._data.turns import Chat, Turns, chat_of
from stagewise._models.types import Tokenizer
from stagewise._text.thoughts import MARKS, opened_thought

# The ways in which a template refuses a chat.
TEMPLATE_ERRORS = (TemplateError, ValueError, TypeError)

# What a template prints as the date, so that a figure is the same on any day. Llama 3 has it as its own default.
USUAL_DAY = datetime(2024, 7, 26)

_PLACEHOLDER = "\U0010fffd"  # a private-use character, which stands for the answer
_DATE_CALL = re.compile(r"""strftime_now\((?P<quote>["'])(?P<format>.*?)(?P=quote)\)""")
_LATER_EXCHANGE = [{"role": "user", "content": "."}, {"role": "assistant", "content": "."}]
_reads_only_parts_by_template: dict[str, bool] = {}


def render_prompt(tokenizer: Tokenizer, turns: Turns, prompt: str) -> str:
    """Return the text with which a user asks the prompt after these turns. It ends with the generation prompt."""
    return _render(tokenizer, chat_of(turns, prompt), add_generation_prompt=True)


def without_thinking(tokenizer: Tokenizer, messages: list[dict[str, str]]) -> str:
    """Return the text of a chat after which the model answers at once. A thought that the template opens is closed."""
    chat = Chat(messages, tools=None, arguments={"enable_thinking": False}, followed=False)
    text = _render(tokenizer, chat, add_generation_prompt=True)
    return text + MARKS.get(opened_thought(text), "")


def around_answer(tokenizer: Tokenizer, turns: Turns, prompt: str, lead: str, tail: str) -> tuple[str, str]:
    """Return the trained text before an answer, and after it to the end of that turn.

    The answer stands between `lead` and `tail` in the reply.
    """
    chat = chat_of(turns, prompt, lead + _PLACEHOLDER + tail)
    before, after = _render(tokenizer, chat, add_generation_prompt=False).split(_PLACEHOLDER)
    if chat.followed:
        # Templates drop the thinking of all replies but the last.
        continued = chat._replace(messages=chat.messages + _LATER_EXCHANGE)
        before, _ = _render(tokenizer, continued, add_generation_prompt=False).split(_PLACEHOLDER)
    return before, after


def _render(tokenizer: Tokenizer, chat: Chat, add_generation_prompt: bool) -> str:
    """Return a chat as the tokenizer's template writes it."""
    options = _template_options(tokenizer, chat)
    options["tokenize"] = False
    options["add_generation_prompt"] = add_generation_prompt

    messages = chat.messages
    if _reads_only_parts(tokenizer):
        messages = [_as_parts(message) for message in messages]
    return tokenizer.apply_chat_template(messages, **options)


def _template_options(tokenizer: Tokenizer, chat: Chat) -> dict[str, Any]:
    """Return the chat's arguments for the template. One that prints the date is given a fixed day."""
    options: dict[str, Any] = {"tools": chat.tools, **chat.arguments}
    day = datetime.fromisoformat(options.pop("today")) if "today" in options else USUAL_DAY
    template = tokenizer.chat_template
    if isinstance(template, str) and "strftime_now(" in template:
        options["chat_template"] = _DATE_CALL.sub(lambda call: json.dumps(day.strftime(call["format"])), template)
    return options


def _as_parts(message: dict[str, Any]) -> dict[str, Any]:
    """Return the message with its text as a list of one part, as multimodal templates take it."""
    part = {"type": "text", "text": message["content"]}
    return message | {"content": [part]}


def _reads_only_parts(tokenizer: Tokenizer) -> bool:
    """Tell whether the template writes nothing for a message that is a plain text, as some multimodal ones do."""
    template = str(tokenizer.chat_template)
    if template not in _reads_only_parts_by_template:
        try:
            text = tokenizer.apply_chat_template([{"role": "user", "content": _PLACEHOLDER}], tokenize=False)
            drops_text = _PLACEHOLDER not in text
        except TEMPLATE_ERRORS:
            drops_text = False
        _reads_only_parts_by_template[template] = drops_text
    return _reads_only_parts_by_template[template]

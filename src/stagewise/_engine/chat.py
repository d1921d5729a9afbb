"""A chat in a model's template, as a trainer writes it and as a user asks it."""

import json
import re
from datetime import datetime
from functools import cache

from jinja2 import TemplateError

from stagewise._data.turns import Chat, Turns, chat_of
from stagewise._models.types import Tokenizer

REFUSALS = (TemplateError, ValueError, TypeError)
_HERE = "\U0010fffd"  # a private-use character, which stands for the answer
_NOW = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
_PARTS_ONLY: dict[str, bool] = {}
_LATER = [{"role": "user", "content": "."}, {"role": "assistant", "content": "."}]


@cache
def today() -> datetime:
    """Midnight does not change a run's prompts."""
    return datetime.now()


def _rendered(tokenizer: Tokenizer, chat: Chat, asking: bool) -> str:
    arguments = dict(chat.arguments)
    day = datetime.fromisoformat(arguments.pop("today")) if "today" in arguments else today()
    options = {"tools": chat.tools, **arguments}
    if isinstance(template := tokenizer.chat_template, str) and "strftime_now(" in template:
        options["chat_template"] = _NOW.sub(lambda call: json.dumps(day.strftime(call[2])), template)
    options |= {"tokenize": False, "add_generation_prompt": asking}

    messages = chat.messages
    if _reads_only_parts(tokenizer, str(tokenizer.chat_template)):
        messages = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in messages]
    return tokenizer.apply_chat_template(messages, **options)


def _reads_only_parts(tokenizer: Tokenizer, template: str) -> bool:
    """Some multimodal templates write nothing for a message that is a plain text."""
    if template not in _PARTS_ONLY:
        try:
            text = tokenizer.apply_chat_template([{"role": "user", "content": _HERE}], tokenize=False)
        except REFUSALS:
            text = _HERE
        _PARTS_ONLY[template] = _HERE not in text
    return _PARTS_ONLY[template]


def asking(tokenizer: Tokenizer, turns: Turns, prompt: str) -> str:
    return _rendered(tokenizer, chat_of(turns, prompt), True)


def around(tokenizer: Tokenizer, turns: Turns, prompt: str, lead: str, tail: str) -> tuple[str, str]:
    """The trained text before a place in the reply, and after it to the end of that turn."""
    chat = chat_of(turns, prompt, lead + _HERE + tail)
    before, after = _rendered(tokenizer, chat, False).split(_HERE)
    if chat.followed:
        before, _ = _rendered(tokenizer, chat._replace(messages=chat.messages + _LATER), False).split(_HERE)
    return before, after

"""Keep a user's text from becoming a tokenizer's control tokens, such as `<|im_end|>` or `</s>`.

A guard character is put inside each one that is meant as text, so that the tokenizer does not know it. A copy of the
tokenizer then drops the guard, and spells the rest with ordinary tokens.
"""

import json
import re
from collections.abc import Callable
from functools import cached_property

import tokenizers

from stagewise._data.formats.raw_turns import raw_exchanges
from stagewise._data.turns import Turns
from stagewise._errors import InputError
from stagewise._models.types import Tokenizer

GUARD = "\U0010fffc"  # a private-use character
# A reply that has these means them, and chat templates look for them.
_THOUGHT_TAGS = ("<think>", "</think>")
_MATCHES_NOTHING = "(?!)"

Guard = Callable[[str], str]


class ControlTokens:
    """A tokenizer's control tokens, and the means to spell them as text."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        special = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
        names = [name for name in special - set(_THOUGHT_TAGS) if len(name) > 1]
        names.sort(key=len, reverse=True)  # One name may start another, and the longer is to match.
        any_name = "|".join(map(re.escape, names)) if names else _MATCHES_NOTHING
        self._anywhere = re.compile(any_name)
        # The name of a role may follow the token, as in "<|im_start|>assistant".
        self._closing = re.compile(rf"(?:{any_name})\w*\s*\Z")

    def as_text(self, text: str) -> str:
        """Guard each control token in this text."""
        return self._anywhere.sub(self._guarded, text)

    def guard_for(self, prompt: str, turns: Turns | None, passage: str = "") -> Guard:
        """Choose what is done to each text of a row: `as_text`, or nothing if the row holds its template already."""
        if turns is None and self._holds_template(prompt, passage):
            return unguarded
        return self.as_text

    def encode(self, text: str) -> tokenizers.Encoding:
        """Encode a text that has guards. The offsets count them."""
        return self._unguarding.encode(text, add_special_tokens=False)

    def _holds_template(self, prompt: str, passage: str) -> bool:
        """Tell whether a row opens with a control token, or its prompt has one and ends by calling for the reply."""
        if self._anywhere.match(prompt or passage):
            return True
        if not self._anywhere.search(prompt):
            return False
        return bool(self._closing.search(prompt)) or any(raw_exchanges(prompt + " reply"))

    def _guarded(self, match: re.Match[str]) -> str:
        """Return the matched control token with a guard after its first character."""
        name = match[0]
        if not self._tokenizer.is_fast:
            raise InputError(
                f"The data holds {name!r} as text, and this model's tokenizer can only read it as a control "
                "token. Reword that row, or use a tokenizer that has a tokenizer.json."
            )
        return name[0] + GUARD + name[1:]

    @cached_property
    def _unguarding(self) -> tokenizers.Tokenizer:
        """A copy of the tokenizer that looks for its control tokens first, and drops the guards next."""
        settings = json.loads(self._tokenizer.backend_tokenizer.to_str())
        for token in settings["added_tokens"]:
            if token["special"]:
                token["normalized"] = False
        normalizers = [{"type": "Replace", "pattern": {"String": GUARD}, "content": ""}]
        if settings["normalizer"]:
            normalizers.append(settings["normalizer"])
        settings["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
        settings["truncation"] = None
        settings["padding"] = None
        return tokenizers.Tokenizer.from_str(json.dumps(settings))


def guarded_turns(turns: Turns | None, guard: Guard) -> Turns | None:
    """Apply a row's guard to what was said before its prompt."""
    if turns is None:
        return None
    return tuple((role, guard(said)) for role, said in turns)


def unguarded(text: str) -> str:
    """Give a text back as the user wrote it."""
    return text.replace(GUARD, "")

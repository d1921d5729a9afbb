"""Read a reply's tokens as its user would see them: the final answer, without the thought and the special tokens."""

from bisect import bisect_left
from contextlib import suppress

from stagewise._engine.packing import Tokens
from stagewise._engine.tokens import Vocabulary
from stagewise._text.thoughts import Parted, is_part_of_mark, opened_thought, part_thought

PROMPT_END_TOKENS = 12  # which hold any thought that the chat template opens
_THOUGHT_FIELDS = ("thinking", "reasoning_content")


class ReplyReader:
    """Parts replies by the tokenizer's own `response_template` if it has one, and otherwise by the usual marks."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        special = sorted(token for token in vocabulary.special if token < vocabulary.size)
        names = dict(zip(special, vocabulary.texts([[token] for token in special]), strict=True))
        self._mark_names = {token: name for token, name in names.items() if name and is_part_of_mark(name.strip())}
        self._hidden = vocabulary.special - self._mark_names.keys()

    def part(self, prompt: Tokens, reply: Tokens) -> Parted:
        """Return the reply's final answer so far, and whether the model is still thinking."""
        if getattr(self._vocabulary.tokenizer, "response_template", None):
            with suppress(ValueError):  # A call of a tool may be cut off, or no JSON.
                return self._part_by_template(prompt, reply)
        opening = opened_thought(self._vocabulary.text(prompt[-PROMPT_END_TOKENS:]))
        shown = self._vocabulary.text([token for token in reply if token not in self._hidden])
        answer, is_thinking = part_thought(opening + shown)
        for name in self._mark_names.values():
            answer = answer.replace(name, "")
        return Parted(answer, is_thinking)

    def thought_length(self, prompt: Tokens, reply: Tokens) -> int:
        """Return how many of the reply's tokens come before its answer. That is 0 if it has no thought."""
        answer, is_thinking = self.part(prompt, reply)
        if answer.strip() == self.plain_text(reply).strip() and not is_thinking:
            return 0

        def has_answer(length: int) -> bool:
            return bool(self.part(prompt, reply[: length + 1]).answer.strip())

        return bisect_left(range(len(reply)), x=True, key=has_answer)

    def plain_text(self, reply: Tokens) -> str:
        """Return all of a reply but its special tokens."""
        return self._vocabulary.text([token for token in reply if token not in self._vocabulary.special])

    def _part_by_template(self, prompt: Tokens, reply: Tokens) -> Parted:
        message = self._vocabulary.tokenizer.parse_response(list(reply), prefix=list(prompt))
        if message.get("tool_calls"):
            raise ValueError("A call of a tool is graded as the text that it was trained as.")
        answer = message.get("content") or ""
        has_thought = any(message.get(field) for field in _THOUGHT_FIELDS)
        return Parted(answer, is_thinking=has_thought and not answer.strip())

"""Ollama's Modelfile for a saved model. Ollama cannot read a Jinja template, and guesses at one if it is given none."""

import json
import re

from stagewise._data.turns import Turns
from stagewise._engine.chat import TEMPLATE_ERRORS, render_prompt
from stagewise._engine.tokens import Vocabulary
from stagewise._models.ends import end_tokens
from stagewise._models.types import Model, Tokenizer

MODELFILE = "Modelfile"
_TEXT = "\U0010fffd"  # a private-use character, which stands for what is said in a turn


def modelfile(model: Model, tokenizer: Tokenizer) -> str:
    """Return the Modelfile with which Ollama prompts, decodes and stops as the model was tested."""
    vocabulary = Vocabulary(tokenizer, len(tokenizer))
    penalty = getattr(model.generation_config, "repetition_penalty", None) or 1
    lines = [
        "FROM .",
        f'TEMPLATE """{_go_template(vocabulary)}"""',
        "PARAMETER temperature 0",
        f"PARAMETER repeat_penalty {penalty}",
    ]
    ends = sorted(token for token in end_tokens(model, tokenizer) if token < len(tokenizer))
    names = [name for name in tokenizer.convert_ids_to_tokens(ends) if name and re.fullmatch(r'[^"\s]+', name)]
    return "\n".join([*lines, *(f'PARAMETER stop "{name}"' for name in names)]) + "\n"


def _go_template(vocabulary: Vocabulary) -> str:
    """Return the chat template in Go's language, from the text that it writes around each turn. It has no tools."""
    first_prompt = _around_turns(vocabulary, ())
    if first_prompt is None:
        return "{{ .Prompt }}"
    opening, after_prompt = first_prompt
    with_system = _around_turns(vocabulary, (("system", _TEXT),))
    if with_system:
        opening = "{{ if .System }}" + "{{ .System }}".join(with_system[:2]) + "{{ else }}" + opening + "{{ end }}"
    second_prompt = _around_turns(vocabulary, (("user", _TEXT), ("assistant", _TEXT)))
    after_reply = second_prompt[2] if second_prompt else ""
    user_turn = '{{ if eq .Role "user" }}{{ .Content }}' + after_prompt
    assistant_turn = '{{ else if eq .Role "assistant" }}{{ .Content }}' + after_reply
    return opening + "{{ range .Messages }}" + user_turn + assistant_turn + "{{ end }}{{ end }}"


def _around_turns(vocabulary: Vocabulary, turns: Turns) -> list[str] | None:
    """Return the texts around these turns and a prompt, as Go strings, or None if the template cannot write them."""
    tokenizer = vocabulary.tokenizer
    if not tokenizer.chat_template:
        return None
    try:
        chat = render_prompt(tokenizer, turns, _TEXT)
    except TEMPLATE_ERRORS:
        return None
    start_token = tokenizer.batch_decode([vocabulary.opening])[0]  # Ollama adds it, as the tokenizer does.
    parts = chat.removeprefix(start_token).split(_TEXT)
    if len(parts) != len(turns) + 2:
        return None
    return ["{{ " + json.dumps(part, ensure_ascii=False) + " }}" for part in parts]

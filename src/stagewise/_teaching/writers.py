"""The models that write questions: the one that is taught, another local one, or one on a server."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import regex
import torch

from stagewise._engine.chat import without_thinking
from stagewise._models.endpoint import WRITER_KEY, Endpoint
from stagewise._models.failures import quiet_transformers
from stagewise._models.loading import load_writer
from stagewise._models.options import Loading
from stagewise._paths import is_address
from stagewise._progress import Advance
from stagewise._teaching.sampling import Sampler
from stagewise._text.thoughts import part_thought

BATCH_SIZE = 16  # replies that a local model writes at once
MOST_TOKENS = 40  # of a question
MOST_SAMPLED_TOKENS = 18  # of one that the taught model writes

_LIST_MARK = regex.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")

Fields = dict[str, str]


class Example(NamedTuple):
    """The values for a task's instruction, and a good reply to it."""

    fields: Fields
    reply: str


class Task(NamedTuple):
    """A sort of question that a model is asked to write.

    Attributes:
        instruction: The request, as a format string.
        examples: A model that only continues text needs them, and a small chat model does better with them.
        pattern: What such a model is shown before each question, if that is less than the instruction.
        seq2seq_options: Further arguments of `generate` for an encoder-decoder model.
    """

    instruction: str
    examples: list[Example]
    pattern: str | None = None
    seq2seq_options: dict[str, int] | None = None

    def as_text(self, fields: Fields) -> str:
        """Return the examples and then these fields, as a text whose next line is the question."""
        pattern = self.pattern or self.instruction
        shots = [f"{pattern.format(**example.fields)}\nQuestion: {example.reply}\n\n" for example in self.examples]
        return "".join(shots) + f"{pattern.format(**fields)}\nQuestion:"

    def as_chat(self, fields: Fields) -> list[dict[str, str]]:
        """Return the examples and then these fields, as a chat whose next reply is the question."""
        messages = []
        for example in self.examples:
            messages.append({"role": "user", "content": self.instruction.format(**example.fields)})
            messages.append({"role": "assistant", "content": example.reply})
        return [*messages, {"role": "user", "content": self.instruction.format(**fields)}]


class Writer(Protocol):
    """A model that writes questions. Nothing that it writes is trusted."""

    name: str

    def write(self, task: Task, jobs: Sequence[Fields], count: int, advance: Advance) -> list[list[str]]:
        """Return up to `count` lines for each job, which holds the fields of the task."""


def writer_named(name: str, loading: Loading) -> Writer:
    """Return the writer at an address, or else load the model of this name."""
    return ServedWriter(name) if is_address(name) else LocalWriter(name, loading)


class OwnWriter:
    """The model that is taught, before training. It continues the examples as plain text, so it never thinks aloud."""

    def __init__(self, name: str, sampler: Sampler) -> None:
        self.name = name
        self._sampler = sampler

    def write(self, task: Task, jobs: Sequence[Fields], count: int, advance: Advance) -> list[list[str]]:
        """Return `count` samples for each job, each up to its question mark."""
        vocabulary = self._sampler.lm.vocabulary
        prompts = vocabulary.whole([vocabulary.controls.as_text(task.as_text(job)) for job in jobs])
        starts = [prompt for prompt in prompts for _ in range(count)]
        samples = self._sampler(starts, MOST_SAMPLED_TOKENS, until=self._sampler.question_ends, advance=advance)
        return _in_groups([vocabulary.text(sample.tokens).strip() for sample in samples], count)


class LocalWriter:
    """A causal model, or an encoder and decoder such as T5. One line is greedy, and several are sampled."""

    def __init__(self, name: str, loading: Loading) -> None:
        self.name = name
        loaded: tuple[Any, Any] = load_writer(name, loading)
        self._model, self._tokenizer = loaded
        self._is_seq2seq = self._model.config.is_encoder_decoder
        self._tokenizer.padding_side = "right" if self._is_seq2seq else "left"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    def write(self, task: Task, jobs: Sequence[Fields], count: int, advance: Advance) -> list[list[str]]:
        """Return the first line of each of `count` replies to each job."""
        prompts = [self._prompt(task, job) for job in jobs for _ in range(count)]
        options: dict[str, Any] = {"do_sample": count > 1}
        if self._is_seq2seq:
            options |= task.seq2seq_options or {}
        by_length = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
        lines = [""] * len(prompts)
        for start in range(0, len(prompts), BATCH_SIZE):
            batch = by_length[start : start + BATCH_SIZE]
            replies = self._generate([prompts[index] for index in batch], options)
            for index, reply in zip(batch, replies, strict=True):
                lines[index] = reply.strip().partition("\n")[0].strip(' "')
            advance((start + len(batch)) / len(prompts))
        return _in_groups(lines, count)

    def _prompt(self, task: Task, job: Fields) -> str:
        if self._is_seq2seq:
            return task.instruction.format(**job)
        if not self._tokenizer.chat_template:
            return task.as_text(job)
        return without_thinking(self._tokenizer, task.as_chat(job))

    def _generate(self, prompts: list[str], options: dict[str, Any]) -> list[str]:
        """Return the model's replies to one batch of prompts."""
        tokenizer = self._tokenizer
        add_special_tokens = self._is_seq2seq or not tokenizer.chat_template  # a chat template writes its own
        inputs = tokenizer(prompts, padding=True, add_special_tokens=add_special_tokens, return_tensors="pt")
        with quiet_transformers(), torch.no_grad():
            output = self._model.generate(
                input_ids=inputs["input_ids"].to(self._model.device),
                attention_mask=inputs["attention_mask"].to(self._model.device),
                max_new_tokens=MOST_TOKENS,
                pad_token_id=tokenizer.pad_token_id,
                **options,
            )
        reply_start = 0 if self._is_seq2seq else inputs["input_ids"].shape[1]
        return tokenizer.batch_decode(output[:, reply_start:], skip_special_tokens=True)


class ServedWriter:
    """A chat model behind an OpenAI-style API. One request asks for all of a job's lines."""

    def __init__(self, address: str) -> None:
        self._server = Endpoint(address, key_variable=WRITER_KEY)
        self.name = f"{self._server.address}#{self._server.model}"

    def write(self, task: Task, jobs: Sequence[Fields], count: int, advance: Advance) -> list[list[str]]:
        """Return the first `count` lines of the reply to each job, without the marks of a list."""
        manner = "Write only the question."
        if count > 1:
            manner = f"Do that {count} times, in different words. Write one question on each line, and nothing else."
        prompts = [f"{task.instruction.format(**job)}\n\n{manner}" for job in jobs]
        groups = []
        for reply in self._server.chat(prompts, count * MOST_TOKENS, advance):
            lines = [
                _LIST_MARK.sub("", line).strip(' "') for line in part_thought(reply).answer.splitlines() if line.strip()
            ]
            groups.append(lines[:count])
        return groups


def _in_groups(lines: list[str], count: int) -> list[list[str]]:
    return [lines[start : start + count] for start in range(0, len(lines), count)]

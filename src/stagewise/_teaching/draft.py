"""Have a local model draft questions on the facts in documents."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import torch

from stagewise._data.corpus import Corpus, Fact
from stagewise._data.formats.spreadsheet import write_table
from stagewise._errors import InputError
from stagewise._grading.terms import sentences_of, terms_of
from stagewise._models.failures import quiet_transformers
from stagewise._models.loading import load_writer
from stagewise._models.options import Loading
from stagewise._models.types import Tokenizer
from stagewise._progress import progress_bar
from stagewise._text.sentences import sentences_in
from stagewise._text.words import stands_in

BATCH_SIZE = 16
MOST_TOKENS = 40  # of a reply
SHORTEST_QUESTION = 9  # characters
QUESTION_MARKS = ("?", "？", "؟", ";")  # the last is Greek's


class _Example(NamedTuple):
    """The values for a task's instruction, and a good reply to it."""

    fields: dict[str, str]
    reply: str


class _Task(NamedTuple):
    """Something that the model is asked to write.

    Attributes:
        instruction: The request, as a format string.
        examples: A model that only continues text needs them, and a small chat model does better with them.
        seq2seq_options: Further arguments of `generate` for an encoder-decoder model.
    """

    instruction: str
    examples: list[_Example]
    seq2seq_options: dict[str, int]


_ASK = _Task(
    instruction='Text: {text}\n\nWrite one question about the text to which the answer is "{answer}".',
    examples=[
        _Example(
            {"text": "The Orla bridge was opened in 1932 by Mara Quill.", "answer": "1932"},
            "In what year was the Orla bridge opened?",
        ),
        _Example(
            {"text": "Parcels for Norway leave from the Tenby depot.", "answer": "Tenby"},
            "From which depot do parcels for Norway leave?",
        ),
        _Example(
            {"text": "Ivo Brandt has led the choir since May.", "answer": "Ivo Brandt"},
            "Who has led the choir since May?",
        ),
    ],
    seq2seq_options={},
)
_REWORD = _Task(
    instruction='Write a question that is a duplicate of "{question}" but with different words.',
    examples=[
        _Example({"question": "In what year was the Orla bridge opened?"}, "When did the Orla bridge open?"),
        _Example({"question": "Who has led the choir since May?"}, "Since May, who has been the leader of the choir?"),
    ],
    # Left to itself, T5 repeats the question that it is to reword.
    seq2seq_options={"encoder_no_repeat_ngram_size": 5},
)


class Drafted(NamedTuple):
    """A row of the table of drafted questions. The answer is a span of the source, at that `file` and `line`."""

    question: str
    answer: str
    reworded: str
    file: str
    line: int
    section: str
    written_by: str


def draft_questions(data: Corpus, name: str, loading: Loading, progress: bool) -> tuple[list[Drafted], int]:
    """Return the questions of the model `name` that are kept, and the number of facts that it was given."""
    facts = [fact for fact in data.facts if fact.location]
    if not facts:
        raise InputError(f"--draft needs documents with facts in them, and {data.source} has none.")
    model, tokenizer = load_writer(name, loading)

    to_ask = [{"text": _source_sentence(fact), "answer": fact.answers[0]} for fact in facts]
    questions = _write(model, tokenizer, _ASK, to_ask, progress)
    kept = _usable_questions(questions, facts)

    to_reword = [{"question": question} for question in kept]
    rewordings = _write(model, tokenizer, _REWORD, to_reword, progress)

    rows = []
    for (question, fact), rewording in zip(kept.items(), rewordings, strict=True):
        assert fact.location
        answer = fact.answers[0]
        is_usable = is_fair(rewording, answer) and _normalised(rewording) != _normalised(question)
        reworded = rewording if is_usable else ""
        rows.append(Drafted(question, answer, reworded, *fact.location, written_by=f"model: {name}"))
    return rows, len(facts)


def write_drafts(rows: list[Drafted], path: Path) -> None:
    """Write the drafted questions as a table."""
    write_table(path, Drafted._fields, rows)


def is_fair(question: str, answer: str) -> bool:
    """Return whether this is a question that does not hold its answer, in any letter case or number format."""
    if not question.endswith(QUESTION_MARKS) or len(question) < SHORTEST_QUESTION:
        return False
    return not stands_in(_normalised(answer), _normalised(question))


def _usable_questions(questions: list[str], facts: list[Fact]) -> dict[str, Fact]:
    """Return the fair questions that were written for one answer alone, each with its fact.

    A question that was written for two answers fits at most one of them.
    """
    answers_by_question = defaultdict(set)
    for question, fact in zip(questions, facts, strict=True):
        answers_by_question[question].add(fact.answers[0])
    usable = {}
    for question, fact in zip(questions, facts, strict=True):
        if is_fair(question, fact.answers[0]) and len(answers_by_question[question]) == 1:
            usable[question] = fact
    return usable


def _normalised(text: str) -> str:
    """Return the text's words and numbers in the form in which they are compared, without punctuation."""
    return " ".join(term.key for term in terms_of(sentences_of(text)) if not term.is_mark)


def _source_sentence(fact: Fact) -> str:
    """Return the sentence that holds the fact, on one line, after the title of its section."""
    assert fact.reply and fact.location
    passage = fact.reply.lead + fact.answers[0] + fact.reply.tail
    answer_start = len(fact.reply.lead)
    answer_end = answer_start + len(fact.answers[0])
    sentences = [
        passage[start:end] for start, end in sentences_in(passage) if start < answer_end and answer_start < end
    ]
    one_line = " ".join("".join(sentences).split())
    title = fact.location.section.rpartition(" > ")[2]
    if not title:
        return one_line
    return f"{title}: {one_line}".strip()


def _write(model: Any, tokenizer: Any, task: _Task, jobs: list[dict[str, str]], progress: bool) -> list[str]:
    """Return the first line of the model's greedy reply to each job, which holds the fields of the task."""
    if model.config.is_encoder_decoder:
        prompts = [task.instruction.format(**job) for job in jobs]
        tokenizer.padding_side = "right"
    else:
        prompts = [_few_shot_prompt(tokenizer, task, job) for job in jobs]
        tokenizer.padding_side = "left"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    by_length = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    replies = [""] * len(prompts)
    with progress_bar("Drafting", len(prompts), progress) as bar, quiet_transformers(), torch.no_grad():
        for start in range(0, len(prompts), BATCH_SIZE):
            batch = by_length[start : start + BATCH_SIZE]
            texts = _generate(model, tokenizer, task, [prompts[index] for index in batch])
            for index, text in zip(batch, texts, strict=True):
                first_line = text.strip().partition("\n")[0]
                replies[index] = first_line.strip(' "')
            bar.reach(start + len(batch))
    return replies


def _generate(model: Any, tokenizer: Any, task: _Task, prompts: list[str]) -> list[str]:
    """Return the model's greedy replies to one batch of prompts."""
    is_seq2seq = model.config.is_encoder_decoder
    add_special_tokens = is_seq2seq or not tokenizer.chat_template  # a chat template writes its own
    inputs = tokenizer(prompts, padding=True, add_special_tokens=add_special_tokens, return_tensors="pt")
    options = task.seq2seq_options if is_seq2seq else {}
    output = model.generate(
        input_ids=inputs["input_ids"].to(model.device),
        attention_mask=inputs["attention_mask"].to(model.device),
        do_sample=False,
        max_new_tokens=MOST_TOKENS,
        pad_token_id=tokenizer.pad_token_id,
        **options,
    )
    reply_start = 0 if is_seq2seq else inputs["input_ids"].shape[1]
    return tokenizer.batch_decode(output[:, reply_start:], skip_special_tokens=True)


def _few_shot_prompt(tokenizer: Tokenizer, task: _Task, job: dict[str, str]) -> str:
    """Return the task's examples and then the job: as a chat if the model has a template, and else as plain text."""
    shots = [(task.instruction.format(**example.fields), example.reply) for example in task.examples]
    request = task.instruction.format(**job)
    if not tokenizer.chat_template:
        examples = "".join(f"{instruction}\nQuestion: {reply}\n\n" for instruction, reply in shots)
        return f"{examples}{request}\nQuestion:"

    messages = []
    for instruction, reply in shots:
        messages.append({"role": "user", "content": instruction})
        messages.append({"role": "assistant", "content": reply})
    messages.append({"role": "user", "content": request})
    return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, enable_thinking=False)

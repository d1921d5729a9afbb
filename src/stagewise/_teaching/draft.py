"""Have a local model draft questions on the facts in documents."""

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
from stagewise._text.words import sentences_in, stands_in

BATCH, MOST_TOKENS = 16, 40
_ASK = 'Text: {text}\n\nWrite one question about the text to which the answer is "{answer}".'
_REWORD = 'Write a question that is a duplicate of "{question}" but with different words.'
# A model that only continues text needs examples, and a small chat model does better with them.
_EXAMPLES = {
    _ASK: [
        (
            {"text": "The Orla bridge was opened in 1932 by Mara Quill.", "answer": "1932"},
            "In what year was the Orla bridge opened?",
        ),
        (
            {"text": "Parcels for Norway leave from the Tenby depot.", "answer": "Tenby"},
            "From which depot do parcels for Norway leave?",
        ),
        (
            {"text": "Ivo Brandt has led the choir since May.", "answer": "Ivo Brandt"},
            "Who has led the choir since May?",
        ),
    ],
    _REWORD: [
        ({"question": "In what year was the Orla bridge opened?"}, "When did the Orla bridge open?"),
        ({"question": "Who has led the choir since May?"}, "Since May, who has been the leader of the choir?"),
    ],
}


class Drafted(NamedTuple):
    """A row of the table. The answer is a span of the source, at that `file` and `line`."""

    question: str
    answer: str
    reworded: str
    file: str
    line: int
    section: str
    written_by: str


def draft_questions(data: Corpus, name: str, how: Loading, progress: bool) -> tuple[list[Drafted], int]:
    """The questions that are kept, and the number of facts that the model was given."""
    facts = [fact for fact in data.facts if fact.location]
    if not facts:
        raise InputError(f"--draft needs documents with facts in them, and {data.source} has none.")
    writer = load_writer(name, how)
    asked = _write(*writer, _ASK, [{"text": _source(fact), "answer": fact.answers[0]} for fact in facts], progress)
    answers: dict[str, set[str]] = {}
    for question, fact in zip(asked, facts, strict=True):
        answers.setdefault(question, set()).add(fact.answers[0])
    # A question that was written for two answers fits at most one of them.
    kept = {
        q: fact for q, fact in zip(asked, facts, strict=True) if is_fair(q, fact.answers[0]) and len(answers[q]) == 1
    }
    again = _write(*writer, _REWORD, [{"question": question} for question in kept], progress)
    rows = []
    for (question, fact), other in zip(kept.items(), again, strict=True):
        assert fact.location
        differs = is_fair(other, fact.answers[0]) and _bare(other) != _bare(question)
        rows.append(Drafted(question, fact.answers[0], other if differs else "", *fact.location, f"model: {name}"))
    return rows, len(facts)


def write_drafts(rows: list[Drafted], path: Path) -> None:
    write_table(path, Drafted._fields, rows)


def _bare(text: str) -> str:
    return " ".join(term.key for term in terms_of(sentences_of(text)) if not term.is_mark)


def is_fair(question: str, answer: str) -> bool:
    """Whether it is a question, and does not hold its answer in any letter case or number format."""
    return (
        question.endswith(("?", "？", "؟", ";")) and len(question) > 8 and not stands_in(_bare(answer), _bare(question))
    )


def _source(fact: Fact) -> str:
    """The fact's sentence, after the title of its section."""
    assert fact.reply and fact.location
    text, at = fact.reply.lead + fact.answers[0] + fact.reply.tail, len(fact.reply.lead)
    own = [text[start:end] for start, end in sentences_in(text) if start < at + len(fact.answers[0]) and at < end]
    title = fact.location.section.rpartition(" > ")[2]
    return " ".join([f"{title}:" if title else "", *"".join(own).split()]).strip()


def _write(model: Any, tokenizer: Any, task: str, jobs: list[dict[str, str]], progress: bool) -> list[str]:
    """The first line of the model's greedy reply to each job."""
    whole = model.config.is_encoder_decoder
    prompts = [task.format(**job) if whole else _after_examples(tokenizer, task, job) for job in jobs]
    # Left to itself, T5 repeats the question that it is to reword.
    options = {"encoder_no_repeat_ngram_size": 5} if whole and task == _REWORD else {}
    order, replies = sorted(range(len(prompts)), key=lambda n: len(prompts[n])), [""] * len(prompts)
    tokenizer.pad_token, tokenizer.padding_side = (
        tokenizer.pad_token or tokenizer.eos_token,
        "right" if whole else "left",
    )
    with progress_bar("Drafting", len(order), progress) as bar, quiet_transformers(), torch.no_grad():
        for start in range(0, len(order), BATCH):
            batch, special = order[start : start + BATCH], whole or not tokenizer.chat_template
            inputs = tokenizer(
                [prompts[n] for n in batch], padding=True, add_special_tokens=special, return_tensors="pt"
            )
            inputs = {key: inputs[key].to(model.device) for key in ("input_ids", "attention_mask")}
            output = model.generate(
                **inputs, **options, do_sample=False, max_new_tokens=MOST_TOKENS, pad_token_id=tokenizer.pad_token_id
            )
            texts = tokenizer.batch_decode(
                output[:, 0 if whole else inputs["input_ids"].shape[1] :], skip_special_tokens=True
            )
            for n, text in zip(batch, texts, strict=True):
                replies[n] = text.strip().partition("\n")[0].strip(' "')
            bar.reach(start + len(batch))
    return replies


def _after_examples(tokenizer: Tokenizer, task: str, job: dict[str, str]) -> str:
    turns = [text for given, written in _EXAMPLES[task] for text in (task.format(**given), written)] + [
        task.format(**job)
    ]
    if tokenizer.chat_template:
        messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
        return tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    return "".join(f" {text}\n\n" if n % 2 else f"{text}\nQuestion:" for n, text in enumerate(turns))

"""Facts in one model's tokens, each tied to its kind's valid answers."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from stagewise._data.corpus import Corpus, Fact, Kind, Reply
from stagewise._data.turns import extras
from stagewise._engine.chat import REFUSALS, around, asking, today
from stagewise._engine.control_tokens import Guard, guarded_turns
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens, shared_length
from stagewise._engine.tokens import Vocabulary
from stagewise._errors import InputError
from stagewise._models.types import Tokenizer
from stagewise._phrasing import quote
from stagewise._scoring.valid import Node, ShapeNode, Trie, walk


@dataclass(frozen=True, slots=True)
class Encoded:
    fact: Fact
    context: Tokens
    answers: tuple[Tokens, ...]
    valid: Node
    has_form: bool
    after: int | None  # in a sentence, the token that follows the answer


class Frame(NamedTuple):
    """The text before a fact's answer and after it. The reply starts at `reply_at`.

    An answer goes through `guard` before it is put between them, so that it stays text.
    """

    before: str
    after: str
    reply_at: int
    templated: bool
    guard: Guard


def frame(data: Corpus, prompt: str, reply: Reply | None, row: int, vocabulary: Vocabulary) -> Frame:
    """Put a prompt and its reply into the text that is trained: the model's chat template, or plain text."""
    tokenizer = vocabulary.tokenizer
    reply = reply or Reply("", "", None)
    guard = vocabulary.controls.guard_for(prompt, reply.turns, passage=reply.lead)
    prompt = guard(prompt)
    reply = Reply(guard(reply.lead), guard(reply.tail), guarded_turns(reply.turns, guard))
    if reply.turns is None or not tokenizer.chat_template:
        before = data.before_reply(prompt, reply.turns)
        return Frame(before + reply.lead, reply.tail, len(before), False, guard)
    # The whole exchange is rendered, as in training: a template may put more before a reply than its generation prompt.
    try:
        before, after = around(tokenizer, reply.turns, prompt, reply.lead, reply.tail)
        asked = asking(tokenizer, reply.turns, prompt)
    except REFUSALS as error:
        raise InputError(
            f"{data.source}, row {row}: the model's chat template cannot take it ({error}). Mend the row."
        ) from None
    # The reply starts where the two texts part, so a think block that the template adds belongs to it.
    start = shared_length(before, asked)
    moves_turns = start < asked.rfind(prompt.strip()) + len(prompt.strip())
    if moves_turns or "add_generation_prompt" not in str(tokenizer.chat_template):
        start = len(before) - len(reply.lead if before.endswith(reply.lead) else reply.lead.lstrip())
    return Frame(before, after.rstrip(), start, True, guard)


def template_notes(data: Corpus, tokenizer: Tokenizer) -> tuple[str, ...]:
    if (turns := next((fact.turns for fact in data.facts if fact.turns is not None), None)) is None:
        return ()
    if not tokenizer.chat_template:
        return ("The model has no chat template, so each turn is plain text on a line of its own.",)
    dated = extras(turns).get("arguments", {}).keys() & {"today", "date_string"}
    if "strftime_now" in str(tokenizer.chat_template) and not dated:
        return (
            f"The chat template may print the date, and has {today():%Y-%m-%d}. To score the text that was trained on "
            """another day, add --chat-template-kwargs '{"today": "YYYY-MM-DD"}'.""",
        )
    return ()


def encode_corpus(lm: LanguageModel, data: Corpus) -> list[Encoded]:
    """Encode every fact for this model, and refuse any that it cannot score."""
    return encode_facts(data, lm.vocabulary, lm.forward.length)


def encode_facts(data: Corpus, vocabulary: Vocabulary, length: int) -> list[Encoded]:
    """Encode every fact for a model that takes `length` tokens, and refuse any that it cannot score."""
    frames = [frame(data, fact.prompt, fact.reply, fact.row, vocabulary) for fact in data.facts]
    framed = [(text, answer) for fact, text in zip(data.facts, frames, strict=True) for answer in fact.answers]
    pairs = vocabulary.encode(
        [(text.before, text.guard(answer)) for text, answer in framed], [text.templated for text, _ in framed]
    )
    going_on = [
        (text.before + text.guard(fact.answers[0]), text.after[:16])
        for fact, text in zip(data.facts, frames, strict=True)
        if text.after
    ]
    following = vocabulary.encode(going_on)
    split = []
    spellings: dict[tuple[str, str], set[Tokens]] = defaultdict(set)
    for fact in data.facts:
        versions = list(islice(pairs, len(fact.answers)))
        context, _, lead = min(versions, key=lambda version: len(version[0]))
        answers = tuple(dict.fromkeys((before + answer)[len(context) :] for before, answer, _ in versions))
        if not fact.prompt:  # a passage's fact is scored after as much of the passage as the model takes
            context = (context or vocabulary.start())[-max(length - max(map(len, answers)) - 1, 1) :]
        if problem := _problem(fact, context, answers, vocabulary, length):
            raise InputError(f"{data.source}, row {fact.row}: {problem}")
        split.append((fact, context, answers, lead))
        spellings[fact.kind, lead].update(answers)

    starts = {key: _start(data.kinds[key[0]], key[1], seen, vocabulary) for key, seen in spellings.items()}
    encoded = []
    for (fact, context, answers, lead), text in zip(split, frames, strict=True):
        after = next(iter(next(following)[1]), None) if text.after else None
        start = starts[fact.kind, lead]
        if isinstance(start, ShapeNode) and not all(_is_valid(start, answer) for answer in answers):
            raise InputError(
                f"{data.source}, row {fact.row}: this model's tokenizer does not keep the shape of "
                f"{quote(fact.answers[0])}. Use --answers listed."
            )
        encoded.append(Encoded(fact, context, answers, start, data.kinds[fact.kind].has_form, after))
    return encoded


def _problem(fact: Fact, context: Tokens, answers: tuple[Tokens, ...], vocabulary: Vocabulary, length: int) -> str:
    needed = len(context) + max(map(len, answers))
    if needed > length:
        return (
            f"the {fact.group} prompt {quote(fact.prompt)} and its answer take {needed:,} tokens, and the "
            f"model takes {length:,}. Shorten it, or use a model with a longer context."
        )
    if not context:
        return f"no token of {quote(fact.prompt)} is left before the answer. Lengthen it, or change --join."
    if not all(answers):
        return f"the tokenizer gives no tokens for the answer {quote(fact.answers[0])}. Use another model."
    if max(*context, *map(max, answers)) >= vocabulary.size:
        return "the tokenizer gives tokens that the model lacks. Use the model's own tokenizer."
    tokenizer = vocabulary.tokenizer
    if tokenizer.unk_token_id != tokenizer.eos_token_id and any(tokenizer.unk_token_id in a for a in answers):
        return f"the tokenizer cannot spell the answer {quote(fact.answers[0])}. Use another model."
    return ""


def _is_valid(start: Node, answer: Tokens) -> bool:
    nodes = walk(start, answer)
    return len(nodes) > len(answer) and nodes[-1].ends


def _start(kind: Kind, lead: str, seen: set[Tokens], vocabulary: Vocabulary) -> Node:
    if kind.shape:
        return ShapeNode.start(kind.shape, lead, vocabulary)
    # Answers that no scored fact has are spelled as they would be after a line break, where no token of
    # the prompt can merge with them.
    answers = map(vocabulary.controls.as_text, (*kind.answers, *kind.variants))
    listed = vocabulary.encode([("\n" + lead, answer) for answer in answers])
    return Trie({*seen, *(answer for _, answer, _ in listed if answer and max(answer) < vocabulary.size)})

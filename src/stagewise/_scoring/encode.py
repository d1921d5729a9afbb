"""Facts in one model's tokens, each tied to its kind's valid answers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from stagewise._data.corpus import Corpus, Fact, Kind, Reply
from stagewise._data.turns import extras
from stagewise._engine.chat import TEMPLATE_ERRORS, USUAL_DAY, around_answer, render_prompt
from stagewise._engine.control_tokens import Guard, guarded_turns
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Tokens, shared_length
from stagewise._engine.tokens import EncodedPair, Vocabulary
from stagewise._errors import InputError
from stagewise._models.types import Tokenizer
from stagewise._phrasing import quote
from stagewise._scoring.valid import Node, ShapeNode, Trie, walk

# This many characters after an answer are tokenized, to find the token that follows it.
FOLLOWING_CHARACTERS = 16


@dataclass(frozen=True, slots=True)
class Encoded:
    """A fact in one model's tokens.

    Attributes:
        context: The tokens before the answer.
        answers: The tokens of each right answer.
        valid: The node from which the valid answers of the fact's kind start.
        has_form: Whether that kind has a form to measure.
        next_token: In a sentence, the token that follows the answer.
    """

    fact: Fact
    context: Tokens
    answers: tuple[Tokens, ...]
    valid: Node
    has_form: bool
    next_token: int | None


class Frame(NamedTuple):
    """The text before a fact's answer and after it.

    Attributes:
        reply_at: The place in `before` at which the reply starts.
        templated: Whether a chat template wrote the text, so that it has its special tokens already.
        guard: What an answer goes through before it is put between the two texts, so that it stays text.
    """

    before: str
    after: str
    reply_at: int
    templated: bool
    guard: Guard


class _Spelling(NamedTuple):
    """The tokens of a fact's context and of its answers, and the `lead` that those take from the text before them."""

    context: Tokens
    answers: tuple[Tokens, ...]
    lead: str


def frame(data: Corpus, prompt: str, reply: Reply | None, row: int, vocabulary: Vocabulary) -> Frame:
    """Put a prompt and its reply into the text that is trained: the model's chat template, or plain text."""
    if reply is None:
        reply = Reply("", "", None)
    guard = vocabulary.controls.guard_for(prompt, reply.turns, passage=reply.lead)
    prompt = guard(prompt)
    lead = guard(reply.lead)
    tail = guard(reply.tail)
    turns = guarded_turns(reply.turns, guard)

    tokenizer = vocabulary.tokenizer
    if turns is None or not tokenizer.chat_template:
        before_reply = data.before_reply(prompt, turns)
        return Frame(before_reply + lead, tail, reply_at=len(before_reply), templated=False, guard=guard)

    # The whole exchange is rendered, as in training: a template may put more before a reply than its generation prompt.
    try:
        before, after = around_answer(tokenizer, turns, prompt, lead, tail)
        asked = render_prompt(tokenizer, turns, prompt)
    except TEMPLATE_ERRORS as error:
        raise InputError(
            f"{data.source}, row {row}: the model's chat template cannot take it ({error}). Mend the row."
        ) from None
    reply_at = _reply_start(tokenizer, before, asked, prompt, lead)
    return Frame(before, after.rstrip(), reply_at, templated=True, guard=guard)


def _reply_start(tokenizer: Tokenizer, before: str, asked: str, prompt: str, lead: str) -> int:
    """Return where the reply starts in `before`, which is the trained text up to the answer.

    It starts where that text parts from the one that is `asked`, so a think block that the template adds belongs to
    it. If the template has no generation prompt, or the two part before the prompt ends, it starts at its own `lead`.
    """
    parting = shared_length(before, asked)
    prompt_end = asked.rfind(prompt.strip()) + len(prompt.strip())
    has_generation_prompt = "add_generation_prompt" in str(tokenizer.chat_template)
    if has_generation_prompt and parting >= prompt_end:
        return parting
    written_lead = lead if before.endswith(lead) else lead.lstrip()
    return len(before) - len(written_lead)


def template_notes(data: Corpus, tokenizer: Tokenizer) -> tuple[str, ...]:
    """Return what the user should know about how the model's chat template writes these facts."""
    turns = next((fact.turns for fact in data.facts if fact.turns is not None), None)
    if turns is None:
        return ()
    if not tokenizer.chat_template:
        return ("The model has no chat template, so each turn is plain text on a line of its own.",)

    arguments = extras(turns).get("arguments", {})
    date_is_fixed = "today" in arguments or "date_string" in arguments
    if "strftime_now" in str(tokenizer.chat_template) and not date_is_fixed:
        return (
            f"The chat template may print the date, and has {USUAL_DAY:%Y-%m-%d}. To score the text that was trained "
            """on another day, add --chat-template-kwargs '{"today": "YYYY-MM-DD"}'.""",
        )
    return ()


def encode_corpus(lm: LanguageModel, data: Corpus) -> list[Encoded]:
    """Encode every fact for this model, and refuse any that it cannot score."""
    return encode_facts(data, lm.vocabulary, lm.forward.length)


def encode_facts(data: Corpus, vocabulary: Vocabulary, length: int) -> list[Encoded]:
    """Encode every fact for a model that takes `length` tokens, and refuse any that it cannot score."""
    frames = [frame(data, fact.prompt, fact.reply, fact.row, vocabulary) for fact in data.facts]
    spellings = _spellings(data, frames, vocabulary, length)
    start_nodes = _start_nodes(data, spellings, vocabulary)
    next_tokens = _next_tokens(data, frames, vocabulary)

    encoded = []
    for fact, (context, answers, lead), next_token in zip(data.facts, spellings, next_tokens, strict=True):
        start = start_nodes[fact.kind, lead]
        if isinstance(start, ShapeNode) and not all(_is_valid(start, answer) for answer in answers):
            raise InputError(
                f"{data.source}, row {fact.row}: this model's tokenizer does not keep the shape of "
                f"{quote(fact.answers[0])}. Use --answers listed."
            )
        encoded.append(Encoded(fact, context, answers, start, data.kinds[fact.kind].has_form, next_token))
    return encoded


def _spellings(data: Corpus, frames: list[Frame], vocabulary: Vocabulary, length: int) -> list[_Spelling]:
    """Tokenize each fact in its frame, and refuse any that the model cannot score."""
    pairs = []
    templated = []
    for fact, framed in zip(data.facts, frames, strict=True):
        for answer in fact.answers:
            pairs.append((framed.before, framed.guard(answer)))
            templated.append(framed.templated)
    encoded_pairs = vocabulary.encode(pairs, templated)

    spellings = []
    for fact in data.facts:
        spelling = _after_one_context(list(islice(encoded_pairs, len(fact.answers))))
        if not fact.prompt:
            spelling = _cut_to_length(spelling, vocabulary, length)
        problem = _problem(fact, spelling, vocabulary, length)
        if problem:
            raise InputError(f"{data.source}, row {fact.row}: {problem}")
        spellings.append(spelling)
    return spellings


def _after_one_context(pairs: list[EncodedPair]) -> _Spelling:
    """Spell all of a fact's answers after one context: the shortest, since an answer may merge with its last token."""
    shortest = min(pairs, key=lambda pair: len(pair.context))
    answer_start = len(shortest.context)
    answers = [(pair.context + pair.answer)[answer_start:] for pair in pairs]
    distinct_answers = tuple(dict.fromkeys(answers))
    return _Spelling(shortest.context, distinct_answers, shortest.lead)


def _cut_to_length(spelling: _Spelling, vocabulary: Vocabulary, length: int) -> _Spelling:
    """Keep as much of a passage before its fact as the model takes."""
    context = spelling.context or vocabulary.start()
    longest_answer = max(map(len, spelling.answers))
    room = max(length - longest_answer - 1, 1)
    return spelling._replace(context=context[-room:])


def _problem(fact: Fact, spelling: _Spelling, vocabulary: Vocabulary, length: int) -> str | None:
    """Return why the model cannot score this fact, if it cannot."""
    context, answers, _ = spelling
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
    if any(max(tokens) >= vocabulary.size for tokens in (context, *answers)):
        return "the tokenizer gives tokens that the model lacks. Use the model's own tokenizer."
    unknown = vocabulary.tokenizer.unk_token_id
    if unknown != vocabulary.tokenizer.eos_token_id and any(unknown in answer for answer in answers):
        return f"the tokenizer cannot spell the answer {quote(fact.answers[0])}. Use another model."
    return None


def _next_tokens(data: Corpus, frames: list[Frame], vocabulary: Vocabulary) -> Iterator[int | None]:
    """Yield the token that follows each fact's first answer, or None where nothing does."""
    pairs = []
    for fact, framed in zip(data.facts, frames, strict=True):
        if framed.after:
            through_answer = framed.before + framed.guard(fact.answers[0])
            pairs.append((through_answer, framed.after[:FOLLOWING_CHARACTERS]))
    encoded_pairs = vocabulary.encode(pairs)

    for framed in frames:
        following = next(encoded_pairs).answer if framed.after else ()
        yield following[0] if following else None


def _start_nodes(data: Corpus, spellings: list[_Spelling], vocabulary: Vocabulary) -> dict[tuple[str, str], Node]:
    """Return the node from which valid answers start, for each kind's name and each lead that its facts have."""
    spelled_answers: dict[tuple[str, str], set[Tokens]] = defaultdict(set)
    for fact, spelling in zip(data.facts, spellings, strict=True):
        spelled_answers[fact.kind, spelling.lead].update(spelling.answers)

    nodes = {}
    for (kind, lead), answers in spelled_answers.items():
        nodes[kind, lead] = _start_node(data.kinds[kind], lead, answers, vocabulary)
    return nodes


def _start_node(kind: Kind, lead: str, spelled_answers: set[Tokens], vocabulary: Vocabulary) -> Node:
    """Return the start of a kind's shape, or else a trie of its answers and of those that its facts have spelled."""
    if kind.shape:
        return ShapeNode.start(kind.shape, lead, vocabulary)
    # Answers that no scored fact has are spelled as they would be after a line break, where no token of
    # the prompt can merge with them.
    pairs = [("\n" + lead, vocabulary.controls.as_text(answer)) for answer in (*kind.answers, *kind.variants)]
    listed = [pair.answer for pair in vocabulary.encode(pairs)]
    scorable = [answer for answer in listed if answer and max(answer) < vocabulary.size]
    return Trie({*spelled_answers, *scorable})


def _is_valid(start: Node, answer: Tokens) -> bool:
    """Tell whether these tokens are a whole valid answer."""
    nodes = walk(start, answer)
    return len(nodes) > len(answer) and nodes[-1].ends

"""Probe what is trained: check the facts against a trainer's own data, and find the form that it has them in."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from stagewise._data.corpus import TRAINED, Corpus, Fact, Reply
from stagewise._data.pairs import PairSet
from stagewise._data.running_text import RunningText
from stagewise._data.selection import evenly_spaced
from stagewise._data.sources import Data
from stagewise._engine.control_tokens import unguarded
from stagewise._engine.tokens import Vocabulary
from stagewise._errors import InputError
from stagewise._integrations.example_facts import facts_in_examples
from stagewise._integrations.examples import TEXT_START, decode_texts, read_examples, whole_training_text
from stagewise._models.loading import as_tokenizer
from stagewise._models.types import Tokenizer
from stagewise._phrasing import count, quote
from stagewise._scoring.encode import frame

# So many facts, or passages of running text, are looked for in the training text.
CHECKED_COUNT = 48

# Lengths in characters. A passage is looked for by its opening, which counts only if it is long enough to be its own.
_OPENING_LENGTH = 100
_SHORT_OPENING_LENGTH = 80
# A passage's fact is looked for with at most this much of the text before it.
_CONTEXT_LENGTH = 40
# In a template, an answer ends within this distance of its prompt.
_MOST_ANSWER_DISTANCE = 2000


class _Template(NamedTuple):
    """The text that stands before a prompt in training, and the text that joins the prompt to its reply."""

    prefix: str
    join: str


class _Checked(NamedTuple):
    """Facts in the form that they are trained in, with what the check noted, and whether any were not in the text."""

    data: Corpus
    new_notes: Sequence[str] = ()
    lacks_facts: bool = False


def tokenizer_of(trainer: Any, tokenizer: Tokenizer | None, callback: str) -> Tokenizer:
    """Return the user's `tokenizer` or else the trainer's, with the chat template that training uses.

    TRL may train with a chat template of its own, in place of the tokenizer's. An error names the `callback`.
    """
    if tokenizer is None:
        tokenizer = trainer.processing_class
    if tokenizer is None:
        raise InputError(f"The trainer has no processing_class. Give {callback} the tokenizer=.")
    return as_tokenizer(tokenizer, getattr(trainer, "chat_template", None))


def probed_data(data: Data | None, dataset: Any, tokenizer: Tokenizer, prompt_template: str | None) -> Data:
    """Return the data to probe: the facts in the form that they are trained in, as far as the `dataset` shows it.

    With no `data`, the facts are taken from the data set. Facts that are missing from it warn.
    """
    if isinstance(data, PairSet):
        return data
    examples = read_examples(dataset)
    tokenizer = as_tokenizer(tokenizer)
    if isinstance(data, RunningText):
        _require_held_out(data, whole_training_text(examples, tokenizer))
        return data

    user_gave_facts = data is not None
    if data is None:
        data = facts_in_examples(examples, tokenizer, prompt_template)
        if len(dataset) > len(examples):
            data = replace(data, notes=(*data.notes, f"Facts were taken from the first {len(examples):,} examples."))
    elif not examples or len(dataset) > len(examples):
        return data  # A fact may be in an example that was not read.

    training_text = _TrainingText(whole_training_text(examples, tokenizer), tokenizer)
    checked = _check_facts(data, training_text, may_change_form=prompt_template is None)
    if user_gave_facts or checked.lacks_facts:
        for note in checked.new_notes:
            warnings.warn(f"stagewise: {note}", stacklevel=3)
    return checked.data


def _require_held_out(data: RunningText, training_text: str) -> None:
    """Refuse running text that the trainer has too, since a loss on that would show memory as learning."""
    places = evenly_spaced(range(len(data)), CHECKED_COUNT)
    openings = [data[place].strip()[:_OPENING_LENGTH] for place in places]
    leaked = [opening for opening in openings if len(opening) > _SHORT_OPENING_LENGTH and opening in training_text]
    if leaked:
        raise InputError(
            f"The training text holds {len(leaked):,} of {count(len(openings), 'passage')} of {data.source} that were "
            f"looked for, such as {quote(leaked[0])}. Give the monitor only text that is held out."
        )


def _checked_facts(data: Corpus) -> Sequence[Fact]:
    """Return the trained facts that are looked for in the training text."""
    return evenly_spaced(data.group(TRAINED), CHECKED_COUNT)


class _TrainingText:
    """All the text that a trainer trains on, in which facts can be looked for."""

    def __init__(self, text: str, tokenizer: Tokenizer) -> None:
        self.text = text
        self.tokenizer = tokenizer
        self._vocabulary = Vocabulary(tokenizer, len(tokenizer))

    def count_at_starts(self, data: Corpus) -> int:
        """Return how many of the checked facts open a trained text, with their prompt and their answer."""
        return sum(self._holds(data, fact, after=TEXT_START) for fact in _checked_facts(data))

    def missing_facts(self, data: Corpus) -> list[Fact]:
        """Return the checked facts that stand nowhere in the text with their prompt."""
        return [fact for fact in _checked_facts(data) if not self._holds(data, fact)]

    def _holds(self, data: Corpus, fact: Fact, after: str = "") -> bool:
        """Return whether a fact's prompt and answer stand in the text, directly `after` this mark."""
        try:
            framed = frame(data, fact.prompt, fact.reply, fact.row, self._vocabulary)
        except InputError:
            return False
        answer = fact.answers[0]
        wording = unguarded(framed.before) + answer
        if not fact.prompt:
            # A trainer may cut a document anywhere, so only the line of a passage's fact is looked for.
            with_context = wording[-(len(answer) + _CONTEXT_LENGTH) :]
            wording = with_context.split("\n")[-1].strip()
        return after + self._as_decoded(wording) in self.text

    def _as_decoded(self, wording: str) -> str:
        """Return a wording as the tokenizer would give it back."""
        tokenizer = self._vocabulary.tokenizer
        tokens = tokenizer(wording, add_special_tokens=False, verbose=False)["input_ids"]
        return decode_texts(tokenizer, [tokens])[0]

    def common_template(self, facts: Sequence[Fact]) -> _Template | None:
        """Return the template that stands around at least half of these facts, if one does."""
        templates = [self._template_around(fact) for fact in facts]
        counts = Counter(template for template in templates if template is not None)
        if not counts:
            return None
        template, fact_count = counts.most_common(1)[0]
        spans_two_texts = TEXT_START in template.join
        if fact_count < len(facts) / 2 or spans_two_texts:
            return None
        return template

    def _template_around(self, fact: Fact) -> _Template | None:
        """Return the text around the first occurrence of a fact's prompt, or None unless its answer follows."""
        prompt_start = self.text.find(fact.prompt)
        if prompt_start < 0:
            return None
        prompt_end = prompt_start + len(fact.prompt)
        lead = fact.reply.lead if fact.reply else ""
        reply_start = self.text.find(lead + fact.answers[0], prompt_end, prompt_end + _MOST_ANSWER_DISTANCE)
        if reply_start < 0:
            return None
        text_start = self.text.rfind(TEXT_START, 0, prompt_start) + 1
        return _Template(prefix=self.text[text_start:prompt_start], join=self.text[prompt_end:reply_start])


def _check_facts(data: Corpus, training_text: _TrainingText, may_change_form: bool) -> _Checked:
    """Look for some of the facts in the training text, and put them into the form that it has most of them in."""
    facts = _checked_facts(data)
    if not training_text.text or not facts:
        return _Checked(data)

    notes = []
    if may_change_form and facts[0].prompt:
        form, data = _best_form(data, training_text)
        if form is not None:
            notes.append(f"The trainer has these facts {form}, so they are probed in that form.")
    missing = training_text.missing_facts(data)
    if missing:
        notes.append(
            f"Of {count(len(facts), 'trained fact')} that were looked for, {len(missing):,} do not occur in the "
            f"training text with their prompt, such as {quote(missing[0].prompt)} in row {missing[0].row}. They may "
            "be cut off there, or worded otherwise. If so, give the monitor a prompt_template=, or leave its "
            "data out."
        )
    data = replace(data, notes=(*data.notes, *notes), not_trained=len(missing) > len(facts) / 2)
    return _Checked(data, notes, lacks_facts=bool(missing))


def _best_form(data: Corpus, training_text: _TrainingText) -> tuple[str | None, Corpus]:
    """Return a phrase for the form in which most facts are trained, and the facts in that form.

    The phrase is None if they keep their own form, as they do if half of them are trained in it.
    """
    best_count = training_text.count_at_starts(data)
    if best_count >= len(_checked_facts(data)) / 2:
        return None, data
    best_form = None
    best_data = data
    for form, data_in_form in _other_forms(data, training_text).items():
        fact_count = training_text.count_at_starts(data_in_form)
        if fact_count > best_count:
            best_count = fact_count
            best_form = form
            best_data = data_in_form
    return best_form, best_data


def _other_forms(data: Corpus, training_text: _TrainingText) -> dict[str, Corpus]:
    """Return the facts as chats, and in the text that most often stands around them, each by a phrase for its form."""
    forms = {}
    if training_text.tokenizer.chat_template:
        forms["as chats"] = _with_turns(data, ())
    template = training_text.common_template(_checked_facts(data))
    if template is not None:
        pattern = template.prefix + "{prompt}" + template.join + "{answer}"
        as_plain_text = _with_turns(data, None)
        forms[f"in the template {pattern!r}"] = replace(as_plain_text, prefix=template.prefix, join=template.join)
    return forms


def _with_turns(data: Corpus, turns: tuple[()] | None) -> Corpus:
    """Return the corpus with each prompt as the start of a chat, or as plain text if `turns` is None."""
    facts = tuple(_fact_with_turns(fact, turns) for fact in data.facts)
    texts = tuple(text._replace(turns=turns) for text in data.texts)
    untrained = tuple(wording._replace(text=wording.text._replace(turns=turns)) for wording in data.untrained)
    return replace(data, facts=facts, texts=texts, untrained=untrained)


def _fact_with_turns(fact: Fact, turns: tuple[()] | None) -> Fact:
    if fact.reply is not None:
        return replace(fact, reply=fact.reply._replace(turns=turns))
    if turns is None:
        return fact
    return replace(fact, reply=Reply(lead="", tail="", turns=turns))

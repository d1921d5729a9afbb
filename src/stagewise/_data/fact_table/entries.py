"""Put a corpus's facts and rewordings back into the replies and passages that they came from."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from stagewise._data.corpus import REWORDED, TRAINED, UNSEEN, Corpus, Fact, Text, prompt_key_of
from stagewise._data.finding.spans import Span
from stagewise._data.turns import Turns, without_followed_mark


@dataclass
class Entry:
    """A whole reply or passage, with the facts in it by their spans, and the other wordings of its prompt."""

    text: Text
    group: str
    facts: dict[Span, Fact] = field(default_factory=dict)
    rewordings: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # of its one fact: right answers that are never trained

    @property
    def is_passage(self) -> bool:
        """Whether this is a passage of a document, which has no prompt."""
        return not self.text.prompt

    def answer_at(self, span: Span) -> str:
        """Return the part of the reply that a span covers."""
        return self.text.reply[span.start : span.end]


def entries_of(data: Corpus) -> list[Entry]:
    """List every reply and passage in the order of its source, with its facts and rewordings."""
    held_out = [Entry(text, UNSEEN) for text, group in data.untrained if group == UNSEEN]
    entries = [Entry(text, TRAINED) for text in data.texts]
    entries += [entry for entry in held_out if entry.is_passage]
    _place_facts(data, entries)
    _add_rewordings_of_facts(data, entries)
    _add_rewordings_without_facts(data, entries)
    # These replies hold no facts, so they come in only once the facts have their places.
    entries += [entry for entry in held_out if not entry.is_passage]
    for entry in entries:
        if entry.group == UNSEEN:
            entry.rewordings += data.unseen_rewordings.get(prompt_key_of(entry.text), ())
    return sorted(entries, key=lambda entry: entry.text.row)


def _place_facts(data: Corpus, entries: list[Entry]) -> None:
    """Put each fact into the entries that say it. An answer that none says is an alias, or gets a held-out entry."""
    entries_by_prompt = defaultdict(list)
    for entry in entries:
        entries_by_prompt[prompt_key_of(entry.text)].append(entry)
    passages = [entry for entry in entries if entry.is_passage]
    facts = [fact for fact in data.facts if fact.group in (TRAINED, UNSEEN)]

    unsaid_answers_by_fact = []
    for fact in facts:
        unsaid_answers = _place_in_existing_entries(fact, entries_by_prompt[prompt_key_of(fact)], passages)
        unsaid_answers_by_fact.append(unsaid_answers)

    # Only now is it known which entries hold one fact alone.
    for fact, unsaid_answers in zip(facts, unsaid_answers_by_fact, strict=True):
        prompt_entries = entries_by_prompt[prompt_key_of(fact)]
        sole_entries = [entry for entry in prompt_entries if _is_trained_on_only(entry, fact)]
        if fact.prompt and sole_entries:
            sole_entries[0].aliases = unsaid_answers
        else:
            new_entries = _held_out_entries(fact, unsaid_answers, prompt_entries)
            entries.extend(new_entries)
            prompt_entries.extend(new_entries)


def _is_trained_on_only(entry: Entry, fact: Fact) -> bool:
    return entry.group == TRAINED and list(entry.facts.values()) == [fact]


def _place_in_existing_entries(fact: Fact, prompt_entries: list[Entry], passages: list[Entry]) -> list[str]:
    """Mark a fact in those of its prompt's entries that say it, and list the answers that none of them says."""
    candidates = prompt_entries
    if not fact.prompt and len(fact.answers) > 1:  # passages that open alike share a fact
        candidates = prompt_entries + passages
    if fact.group != TRAINED:
        candidates = [entry for entry in candidates if entry.group == fact.group]
    said_answers = _place_in_all(fact, candidates)
    return [answer for answer in fact.answers if answer.casefold() not in said_answers]


def _held_out_entries(fact: Fact, unsaid_answers: list[str], prompt_entries: list[Entry]) -> list[Entry]:
    """Mark a fact in its prompt's held-out entries, and return a new one for each answer that is still unsaid."""
    held_out = [entry for entry in prompt_entries if entry.group == UNSEEN]
    said_answers = _place_in_all(fact, held_out)
    new_entries = []
    for answer, reply in zip(fact.answers, fact.whole_replies, strict=True):
        if answer in unsaid_answers and answer.casefold() not in said_answers:
            entry = Entry(Text(fact.prompt, reply, fact.turns, fact.row), UNSEEN)
            said_answer = _place(fact, entry)
            said_answers.add(said_answer.casefold())
            new_entries.append(entry)
    return new_entries


def _place_in_all(fact: Fact, entries: Iterable[Entry]) -> set[str]:
    """Mark a fact in each of these entries that says it, and return the answers that they say, case-folded."""
    said_answers = set()
    for entry in entries:
        said_answer = _place(fact, entry)
        said_answers.add(said_answer.casefold())
    return said_answers


def _place(fact: Fact, entry: Entry) -> str:
    """Mark a fact in an entry, and return the answer that the entry says.

    Return "" and mark nothing if it says none, or if that answer overlaps another fact.
    """
    answers = _answers_in_reply(fact, entry.text.reply)
    if not answers:
        return ""
    answer = max(answers, key=len)
    start = len(fact.reply.lead) if fact.reply else 0
    span = Span(start, start + len(answer), slot="")
    if any(_overlap(span, other) for other in entry.facts if other != span):
        return ""
    entry.facts[span] = fact
    return answer


def _answers_in_reply(fact: Fact, reply: str) -> list[str]:
    """Return those of a fact's answers that this reply gives in the fact's place."""
    answers_and_replies = zip(fact.answers, fact.whole_replies, strict=True)
    answers = [answer for answer, whole_reply in answers_and_replies if whole_reply == reply]
    if answers or fact.reply is None or not reply.startswith(fact.reply.lead):
        return answers
    # Replies that open alike share a fact, and may go on differently after it.
    start = len(fact.reply.lead)
    return [answer for answer in fact.answers if reply.startswith(answer, start)]


def _overlap(span: Span, other: Span) -> bool:
    return span.start < other.end and other.start < span.end


def _add_rewordings_of_facts(data: Corpus, entries: list[Entry]) -> None:
    """Put the prompt of each reworded fact on the first entry whose last fact is its original."""
    prompts_by_place = defaultdict(list)
    for fact in data.group(REWORDED):
        prompts_by_place[fact.place].append(fact.prompt)
    for entry in entries:
        if entry.facts:
            last_fact = entry.facts[max(entry.facts)]
            entry.rewordings += prompts_by_place.pop(last_fact.place, [])


def _add_rewordings_without_facts(data: Corpus, entries: list[Entry]) -> None:
    """Put each rewording that holds no fact on the entry of its original. One with its own reply gets its own entry."""
    originals: dict[tuple[int, str, Turns | None], Entry] = {}
    for entry in entries:
        originals.setdefault(_shared_by_rewordings(entry.text), entry)
    for text, group in data.untrained:
        if group != REWORDED:
            continue
        original = originals.get(_shared_by_rewordings(text))
        if original is not None and not original.facts:
            original.rewordings.append(text.prompt)
        else:
            entries.append(Entry(text, REWORDED))


def _shared_by_rewordings(text: Text) -> tuple[int, str, Turns | None]:
    """Return what a text has in common with its rewordings: all but the prompt."""
    return text.row, text.reply, without_followed_mark(text.turns)

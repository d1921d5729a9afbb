"""Tell which rows are wordings of one fact: those with one answer, about one subject."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

from stagewise._data.finding.paraphrases import possible_paraphrases
from stagewise._data.formats.rows import Row
from stagewise._data.turns import spoken
from stagewise._text.names import NAME_WORD
from stagewise._text.sentences import after_last_stop
from stagewise._text.words import split_words

# A reply of this many words is seldom repeated by chance.
LONG_REPLY = 5
# What more than this many prompts have, and more than this share of them, is wording and not a subject.
MOST_PROMPTS = 12
MOST_SHARE = 0.2
# A prompt's word is rare if at most this many times as many prompts have it as have the prompt's rarest.
RARE_RATIO = 2
# Only so much is read of a reply's start, and of the text before a fact in a passage.
CHARACTERS_READ = 200


def first_linked_places(keys: Iterable[Iterable[Hashable]]) -> list[int]:
    """Given the keys of each item, return for each the place of the first item that a chain of shared keys leads to."""
    first_holders: dict[Hashable, int] = {}
    links = []
    roots = []
    for place, item_keys in enumerate(keys):
        roots.append(place)
        for key in item_keys:
            holder = first_holders.setdefault(key, place)
            if holder != place:
                links.append((holder, place))
    if not links:
        return roots

    from scipy.cluster.hierarchy import DisjointSet  # it is slow to import

    groups = DisjointSet(chain.from_iterable(links))
    for holder, place in links:
        groups.merge(holder, place)
    for group in groups.subsets():
        first = min(group)
        for place in group:
            roots[place] = first
    return roots


def fact_ids(rows: Sequence[Row]) -> list[int]:
    """Give each row an id, which its other wordings share. Rows of different kinds never share one."""
    subjects_by_row = _guessed_subjects(rows)
    rewordings = {prompt for row in rows for prompt in row.reworded}
    for row, subjects in zip(rows, subjects_by_row, strict=True):
        if rewordings:
            # A prompt that some row lists as a rewording ties all the rows that have it.
            subjects.extend(prompt for prompt in (row.prompt, *row.reworded) if prompt in rewordings)
        if row.subject:
            subjects.append(row.subject.casefold())
    return first_linked_places(map(_fact_keys, rows, subjects_by_row))


def _fact_keys(row: Row, subjects: list[Hashable]) -> list[Hashable]:
    """Return a key for each of the row's subjects with each of its answers."""
    kind = row.kind.casefold()
    return [(kind, answer.casefold(), subject) for subject in subjects for answer in row.answers]


def _guessed_subjects(rows: Sequence[Row]) -> list[list[Hashable]]:
    """List the guesses at what each row is about. None are made if every row states its subject."""
    if all(row.subject for row in rows):
        return [[] for _ in rows]
    contexts = [_context(row) for row in rows]
    subjects_by_row = _subjects_by_words(rows, contexts)
    for place, subject in possible_paraphrases(rows, contexts):
        subjects_by_row[place].append(subject)
    return subjects_by_row


def _context(row: Row) -> str:
    """Return all that is said before a row's reply. For a fact in a passage, its sentence so far is the prompt."""
    prompt = row.prompt
    if not prompt and row.reply:
        prompt = after_last_stop(row.reply.lead[-CHARACTERS_READ:])
    if not row.turns:
        return prompt
    earlier = [text for _, text in spoken(row.turns)]
    return " ".join([*earlier, prompt])


def _subjects_by_words(rows: Sequence[Row], contexts: list[str]) -> list[list[Hashable]]:
    """List what each row may be about: its context's rarest words, and its names or else its whole reply.

    A guess that only one row has links nothing, and is left out. So is one that too many contexts have.
    """
    words_by_context = {context: set(split_words(context.casefold())) for context in contexts}
    contexts_by_word = Counter(chain.from_iterable(words_by_context.values()))
    distinct_contexts = len(words_by_context)
    most_contexts = max(min(MOST_PROMPTS, distinct_contexts - 1), MOST_SHARE * distinct_contexts)
    all_names = {name.casefold() for name in NAME_WORD.findall("\n".join(words_by_context))}
    rare_names = {name for name in all_names if contexts_by_word[name] <= most_contexts}

    guesses_by_row: list[set[Hashable]] = []
    for row, context in zip(rows, contexts, strict=True):
        words = words_by_context[context]
        guesses_by_row.append({_rarest_words(words, contexts_by_word), _names_or_reply(row, words & rare_names)})

    guesses_by_context = dict(zip(contexts, guesses_by_row, strict=True))
    contexts_by_guess = Counter(chain.from_iterable(guesses_by_context.values()))
    rows_by_guess = Counter(chain.from_iterable(guesses_by_row))
    linking_guesses = set()
    for guess, row_count in rows_by_guess.items():
        if guess and row_count > 1 and contexts_by_guess[guess] <= most_contexts:
            linking_guesses.add(guess)
    return [list(guesses & linking_guesses) for guesses in guesses_by_row]


def _rarest_words(words: set[str], contexts_by_word: Counter[str]) -> frozenset[str]:
    fewest_contexts = min(map(contexts_by_word.__getitem__, words), default=0)
    limit = RARE_RATIO * fewest_contexts
    return frozenset([word for word in words if contexts_by_word[word] <= limit])


def _names_or_reply(row: Row, names: set[str]) -> Hashable:
    """Return the names in a row's context, or if it has none, the row's whole reply if that is long."""
    if not names:
        reply = row.said(row.answers[0])
        if len(split_words(reply[:CHARACTERS_READ])) >= LONG_REPLY:
            return reply
    return frozenset(names)

"""Ways in which a prompt gives its answer away, and one in which it only seems to: a list of options."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import regex

from stagewise._data.corpus import Fact, Kind
from stagewise._data.finding.kinds import SMALL_KIND, facts_by_kind
from stagewise._phrasing import quote_first_few
from stagewise._text.sentences import before_first_stop
from stagewise._text.words import whole_words_pattern

# A cue gives answers away if it is right this often, and closes most of the gap from the commonest answer.
GIVEAWAY_SHARE = 0.8
# A kind with fewer facts is not checked for cues.
LEAST_FACTS = 2 * SMALL_KIND
# A kind with more answers is not looked for in lists of options.
MOST_ANSWERS = 200

_SEPARATOR = r"[,;/|\n]\s*(?:or |[-*•] )?|or "
_LABEL = r"(?<![\w'’])\(?[A-Ha-h1-9](?:[.):]|(?= ))\s*"  # such as "(a)" or "2."
_BETWEEN_OPTIONS = regex.compile(rf"\s*(?:{_SEPARATOR})?\s*(?:{_LABEL})?")


def flag_answers_among_options(facts: Sequence[Fact], kinds: dict[str, Kind]) -> tuple[list[Fact], list[str]]:
    """Set `among_options` on each fact whose prompt lists its answer as an option.

    Returns the facts, and notes on the kinds whose answers a length gives away.
    """
    answer_patterns = {}
    for name, kind in kinds.items():
        if 1 < len(kind.answers) <= MOST_ANSWERS:
            answer_patterns[name] = whole_words_pattern((*kind.answers, *kind.variants))

    flagged_facts = []
    longest_is_right: Counter[str] = Counter()
    for fact in facts:
        options = {}
        if fact.kind in answer_patterns and any(answer in fact.prompt for answer in fact.answers):
            options = _listed_options(fact.prompt, answer_patterns[fact.kind])
        right_option = options.pop(fact.answers[0].casefold(), None)
        if right_option is None:
            flagged_facts.append(fact)
            continue
        flagged_facts.append(replace(fact, among_options=True))
        if all(len(right_option) > len(wrong_option) for wrong_option in options.values()):
            longest_is_right[fact.kind] += 1
    return flagged_facts, _notes_on_lengths(facts, longest_is_right)


def _listed_options(prompt: str, answer_pattern: regex.Pattern) -> dict[str, str]:
    """Return the text of each option that the prompt lists, by its answer without letter case."""
    matches = list(answer_pattern.finditer(prompt))
    mentioned = {match[0] for match in matches}
    if len(mentioned) > 1 and all(len(answer) == 1 for answer in mentioned):
        return _labelled_options(prompt, matches)
    return _options_side_by_side(prompt, matches)


def _labelled_options(prompt: str, labels: list[regex.Match]) -> dict[str, str]:
    """Return the text that follows each label, where the answers are labels such as A and B."""
    ends = [label.start() for label in labels[1:]] + [len(prompt)]
    options = {}
    for label, end in zip(labels, ends, strict=True):
        after_label = prompt[label.end() : end].lstrip(".): ")
        options[label[0].casefold()] = before_first_stop(after_label).strip(" ,(")
    return options


def _options_side_by_side(prompt: str, answers: list[regex.Match]) -> dict[str, str]:
    """Return the answers that stand beside another one, as in "Leeds, York or Bath"."""
    options = {}
    for left, right in pairwise(answers):
        if left[0] != right[0] and _BETWEEN_OPTIONS.fullmatch(prompt, left.end(), right.start()):
            options[left[0].casefold()] = left[0]
            options[right[0].casefold()] = right[0]
    return options


def _notes_on_lengths(facts: Sequence[Fact], longest_is_right: Counter[str]) -> list[str]:
    """Name the kinds whose answers a length gives away. `longest_is_right` counts such prompts for each kind."""
    told_by_option = []
    told_by_prompt = []
    for name, members in facts_by_kind(facts).items():
        if len(members) < LEAST_FACTS:
            continue
        if longest_is_right[name] >= GIVEAWAY_SHARE * len(members):
            told_by_option.append(name)
        if _follows_prompt_length(members):
            told_by_prompt.append(name)
    kinds_by_note = {
        "Kinds whose right option is nearly always the longest": told_by_option,
        "Kinds whose answers follow from the length of the prompt": told_by_prompt,
    }
    warning = "so a model can score well on them without knowing any fact"
    return [f"{note}, {warning}: {quote_first_few(names)}." for note, names in kinds_by_note.items() if names]


def _follows_prompt_length(facts: list[Fact]) -> bool:
    """Tell whether other prompts of the same length predict each answer far more often than the commonest does."""
    answers_by_length: dict[int, Counter[str]] = defaultdict(Counter)
    for fact in facts:
        answers_by_length[len(fact.prompt)][fact.answers[0]] += 1

    predicted = 0
    for answers in answers_by_length.values():
        counts = sorted(answers.values(), reverse=True)
        runner_up = counts[1] if len(counts) > 1 else 0
        if counts[0] - 1 > runner_up:  # it still leads when the fact itself is left out
            predicted += counts[0]

    commonest = max(Counter(fact.answers[0] for fact in facts).values())
    if commonest >= len(facts) * GIVEAWAY_SHARE:
        return False
    return predicted - commonest >= GIVEAWAY_SHARE * (len(facts) - commonest)

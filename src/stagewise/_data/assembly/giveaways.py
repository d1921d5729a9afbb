"""Ways in which a prompt gives its answer away, and one in which it only seems to: a list of options."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import regex

from stagewise._data.corpus import Fact, Kind
from stagewise._data.finding.kinds import SMALL_KIND
from stagewise._phrasing import some

# A cue gives answers away if it is right this often, and closes most of the gap from the commonest answer.
TELLING = 0.8
_LABEL = r"(?<![\w'’])\(?(?P<label>[A-Ha-h1-9])(?:[.):]|(?= ))\s*"
_BETWEEN = regex.compile(rf"\s*(?:[,;/|\n]\s*(?:or |[-*•] )?|or )?\s*(?:{_LABEL})?")
MOST_ANSWERS = 200


def _options(prompt: str, answers: regex.Pattern) -> dict[str, str]:
    """The kind's answers that the prompt lists side by side, each with its text. That of a label follows it."""
    found = list(answers.finditer(prompt))
    if len({match[0] for match in found}) > 1 and all(len(match[0]) == 1 for match in found):
        ends = [match.start() for match in found[1:]] + [len(prompt)]
        texts = (
            regex.split(r"[.?\n](?:\s|$)|\n", prompt[m.end() : end].lstrip(".): "))[0]
            for m, end in zip(found, ends, strict=True)
        )
        return {match[0].casefold(): text.strip(" ,(") for match, text in zip(found, texts, strict=True)}
    pairs = pairwise(found)
    beside = [m[0] for a, b in pairs if a[0] != b[0] and _BETWEEN.fullmatch(prompt, a.end(), b.start()) for m in (a, b)]
    return {text.casefold(): text for text in beside}


def with_options(facts: Sequence[Fact], kinds: dict[str, Kind]) -> tuple[list[Fact], list[str]]:
    """The facts, each told whether its prompt lists options, and notes on kinds whose answers a length gives away."""
    patterns = {
        name: regex.compile(r"(?<!\w)\L<answers>(?!\w)", answers=(*kind.answers, *kind.variants))
        for name, kind in kinds.items()
        if 1 < len(kind.answers) <= MOST_ANSWERS
    }
    marked, longest, members = [], Counter[str](), defaultdict(list)
    for fact in facts:
        members[fact.kind].append(fact)
        if fact.kind in patterns and any(map(fact.prompt.__contains__, fact.answers)):
            options = _options(fact.prompt, patterns[fact.kind])
            if (own := options.pop(fact.answers[0].casefold(), None)) is not None:
                fact = replace(fact, among_options=True)
                longest[fact.kind] += all(len(own) > len(other) for other in options.values())
        marked.append(fact)
    large = {name: own for name, own in members.items() if len(own) >= 2 * SMALL_KIND}
    notes = {
        "Kinds whose right option is nearly always the longest": [
            name for name, own in large.items() if longest[name] >= TELLING * len(own)
        ],
        "Kinds whose answers follow from the length of the prompt": [
            name for name, own in large.items() if _follows_length(own)
        ],
    }
    warning = "so a model can score well on them without knowing any fact"
    return marked, [f"{note}, {warning}: {some(names)}." for note, names in notes.items() if names]


def _follows_length(facts: list[Fact]) -> bool:
    """Whether other prompts of the same length tell each fact's answer, far more often than the commonest does."""
    by_length: dict[int, Counter[str]] = defaultdict(Counter)
    for fact in facts:
        by_length[len(fact.prompt)][fact.answers[0]] += 1
    tops = ([n for _, n in answers.most_common(2)] + [0] for answers in by_length.values())
    told = sum(first for first, second, *_ in tops if first - 1 > second)
    commonest = max(Counter(fact.answers[0] for fact in facts).values())
    return commonest < len(facts) * TELLING and told - commonest >= TELLING * (len(facts) - commonest)

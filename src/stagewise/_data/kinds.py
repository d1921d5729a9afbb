"""Sort facts into kinds, and decide what each kind accepts as a well-formed answer."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import regex

from stagewise._data.facts import Fact, Kind
from stagewise._data.shapes import CAPITALISED, find_shape, outline
from stagewise._words import count, percent, some

# With fewer facts than this, learning a kind's list of answers is much the same as learning its facts.
SMALL_KIND = 10
# A template joins a kind when this share of its facts have an answer that the kind already has.
OVERLAP = 0.3
# A kind is open when this share of its facts have an answer that no other fact has.
ONE_OFF = 0.8
BLANK = "…"

_WORD = regex.compile(r"\w+(?:[-.]\w+)*")
_TYPES = {
    "yes or no": regex.compile(r"(?i)(?:yes|no|true|false)\.?"),
    "dates": regex.compile(
        r"(?i)\d{1,4}([-/.])\d{1,2}\1\d{1,4}"
        r"|(?:\d{1,2}\w{0,2} )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\.?"
        r"(?: \d{1,2}\w{0,2})?,? \d{4}"
    ),
    "numbers": regex.compile(r"[-+]?\d[\d.,]*"),
    "codes": regex.compile(r"\S*\d\S*"),
}


def infer_kinds(facts: Sequence[Fact]) -> list[str]:
    """A kind for each fact: templates merged by their answers, and the rest pooled by the answer's type."""
    usual = _usual_words(facts)
    templates: dict[str, list[int]] = defaultdict(list)
    for i, fact in enumerate(facts):
        templates[_template(fact, usual)].append(i)
    templates.pop("", None)
    merged = dict(templates)
    while len(fewer := _merge(merged, facts)) < len(merged):
        merged = fewer
    names = {i: name for name, members in merged.items() if len(members) >= SMALL_KIND for i in members}
    return [names.get(i) or _answer_type(fact.answers[0]) for i, fact in enumerate(facts)]


def _answer_type(answer: str) -> str:
    for name, pattern in _TYPES.items():
        if pattern.fullmatch(answer):
            return name
    if CAPITALISED.fullmatch(outline(answer)):
        return "names"
    return "phrases" if " " in answer else "words"


def _usual_words(facts: Sequence[Fact]) -> set[str]:
    """Words that recur in so many prompts that they belong to the wording, not to a subject."""
    prompts = [fact.prompt for fact in facts if not fact.subject]
    seen = Counter(word for prompt in prompts for word in set(_WORD.findall(prompt)))
    return {word for word, n in seen.items() if n >= max(3, len(prompts) / 200)}


def _template(fact: Fact, usual: set[str]) -> str:
    """The prompt with its subject blanked; empty if too little of it would be left."""
    if fact.subject and fact.subject in fact.prompt:
        return fact.prompt.replace(fact.subject, BLANK).strip()
    words = list(_WORD.finditer(fact.prompt))
    subject = [
        n
        for n, word in enumerate(words)
        if word[0] not in usual or word[0][0].isdigit() or (n > 0 and word[0][0].isupper())
    ]
    if not subject:
        return ""
    first, last = subject[0], subject[-1]
    blanked = last - first + 1
    if blanked > 6 or blanked == len(words):
        return ""
    return (fact.prompt[: words[first].start()] + BLANK + fact.prompt[words[last].end() :]).strip()


def _merge(groups: dict[str, list[int]], facts: Sequence[Fact]) -> dict[str, list[int]]:
    """One pass, largest first, in which each group joins the earlier one that shares most of its answers."""
    merged: dict[str, list[int]] = {}
    holders: dict[str, set[str]] = defaultdict(set)
    for name, members in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])):
        answers = Counter(facts[i].answers[0] for i in members)
        shared: Counter[str] = Counter()
        for answer, n in answers.items():
            shared.update(dict.fromkeys(holders[answer], n))
        best = max(sorted(shared), key=shared.__getitem__, default=name)
        home = best if shared[best] >= OVERLAP * len(members) else name
        merged.setdefault(home, []).extend(members)
        for answer in answers:
            holders[answer].add(home)
    return merged


def describe_kinds(facts: Sequence[Fact], mode: str) -> tuple[dict[str, Kind], list[str]]:
    """Each kind's valid answers under `--answers mode`, and warnings about the kinds."""
    members: dict[str, list[Fact]] = defaultdict(list)
    for fact in facts:
        members[fact.kind].append(fact)
    by_size = sorted(members, key=lambda name: (-len(members[name]), name))
    kinds = {name: _kind(members[name], mode) for name in by_size}
    warnings = {
        f"Kinds with under {SMALL_KIND} facts, where memorising can count as form": [
            name for name, kind in kinds.items() if kind.listed and len(members[name]) < SMALL_KIND
        ],
        "Kinds with a single answer, which have no content to measure": [
            name for name, kind in kinds.items() if len(kind.answers) == 1
        ],
        "Kinds whose answers share no shape, so that form is not measured and the whole loss is content": [
            name for name, kind in kinds.items() if not kind.has_form
        ],
    }
    return kinds, [f"{warning}: {some(names)}." for warning, names in warnings.items() if names]


def _kind(facts: Sequence[Fact], mode: str) -> Kind:
    uses = Counter(answer for fact in facts for answer in fact.answers)
    answers = tuple(sorted(uses))
    if mode == "listed":
        return Kind(answers, True, None, "--answers listed")
    if mode == "shape":
        return Kind(answers, False, find_shape(answers), "--answers shape")
    one_off = sum(all(uses[answer] == 1 for answer in fact.answers) for fact in facts) / len(facts)
    if one_off < ONE_OFF:
        return Kind(answers, True, None, f"{percent(1 - one_off)} of facts share an answer")
    shape = find_shape(answers)
    if len(facts) == 1 or (shape is None and len(facts) < SMALL_KIND):
        return Kind(answers, True, None, f"only {count(len(facts), 'fact')}")
    return Kind(answers, False, shape, f"{percent(one_off)} of answers are one-off")

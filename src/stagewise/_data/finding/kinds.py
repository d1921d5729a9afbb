"""Sort facts into kinds, and decide what each kind accepts as a well-formed answer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import regex

from stagewise._data.corpus import Fact, Kind
from stagewise._data.finding.templates import shared_templates
from stagewise._phrasing import count, percent, quote_first_few
from stagewise._text.shapes import CAPITALISED, find_shape, outline

# With fewer facts than this, learning a kind's list of answers is much the same as learning its facts.
SMALL_KIND = 10
# A template joins a kind when this share of its facts have an answer that the kind already has.
OVERLAP = 0.3
# A kind is open when this share of its facts have an answer that no other fact has.
ONE_OFF = 0.8

_DATE_IN_DIGITS = r"\d{1,4}(?P<separator>[-/.])\d{1,2}(?P=separator)\d{1,4}"
_DAY = r"\d{1,2}\w{0,2}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\.?"
_DATE_IN_WORDS = rf"(?:{_DAY} )?{_MONTH}(?: {_DAY})?,? \d{{4}}"
_ANSWER_TYPES = {
    "yes or no": regex.compile(r"(?i)(?:yes|no|true|false)\.?"),
    "dates": regex.compile(rf"(?i){_DATE_IN_DIGITS}|{_DATE_IN_WORDS}"),
    "numbers": regex.compile(r"[-+]?\d[\d.,]*"),
    "codes": regex.compile(r"\S*\d\S*"),
}


def infer_kinds(facts: Sequence[Fact]) -> list[str]:
    """Return a kind for each fact. Templates are merged by their answers, and the rest pooled by the answer's type."""
    templates = shared_templates([(fact.prompt, fact.subject) for fact in facts])
    places_by_template = defaultdict(list)
    for place, template in enumerate(templates):
        if template:
            places_by_template[template].append(place)
    answers = [fact.answers[0] for fact in facts]
    kinds = kinds_of_groups(places_by_template, answers)
    return [kinds.get(place) or answer_type(answer) for place, answer in enumerate(answers)]


def answer_type(answer: str) -> str:
    """Return the broad type of an answer, such as "dates" or "names", which is its kind if it has no other."""
    for name, pattern in _ANSWER_TYPES.items():
        if pattern.fullmatch(answer):
            return name
    if answer[0].isdecimal():
        return "amounts"
    if CAPITALISED.fullmatch(outline(answer)):
        return "names"
    return "phrases" if " " in answer else "words"


def kinds_of_groups(groups: dict[str, list[int]], answers: Sequence[str]) -> dict[int, str]:
    """Merge groups of facts by their answers, and return the kind of each fact whose group is then large enough.

    `groups` holds the places of the facts in `answers`, under the name that their kind may get.
    """
    merged = _merge_once(groups, answers)
    while len(merged) < len(groups):
        groups = merged
        merged = _merge_once(groups, answers)
    kinds: dict[int, str] = {}
    for name, places in groups.items():
        if len(places) >= SMALL_KIND:
            kinds.update(dict.fromkeys(places, name))
    return kinds


def _merge_once(groups: dict[str, list[int]], answers: Sequence[str]) -> dict[str, list[int]]:
    """Go through the groups from the largest, and join each to the earlier one that shares most of its answers."""
    merged: dict[str, list[int]] = {}
    groups_by_answer: dict[str, set[str]] = defaultdict(set)
    for name in sorted(groups, key=lambda name: (-len(groups[name]), name)):
        places = groups[name]
        facts_by_answer = Counter(answers[place] for place in places)
        shared_facts: Counter[str] = Counter()
        for answer, fact_count in facts_by_answer.items():
            for earlier_group in groups_by_answer[answer]:
                shared_facts[earlier_group] += fact_count

        closest = max(sorted(shared_facts), key=shared_facts.__getitem__, default=name)
        target = closest if shared_facts[closest] >= OVERLAP * len(places) else name
        merged.setdefault(target, []).extend(places)
        for answer in facts_by_answer:
            groups_by_answer[answer].add(target)
    return merged


def facts_by_kind(facts: Sequence[Fact]) -> dict[str, list[Fact]]:
    """Group the facts by their kinds, in the order in which those first appear."""
    members = defaultdict(list)
    for fact in facts:
        members[fact.kind].append(fact)
    return members


def describe_kinds(facts: Sequence[Fact], mode: str) -> tuple[dict[str, Kind], list[str]]:
    """Return each kind's valid answers under `--answers mode`, largest kind first, and warnings about the kinds."""
    members = facts_by_kind(facts)
    largest_first = sorted(members, key=lambda name: (-len(members[name]), name))
    kinds = {name: _describe_kind(members[name], mode) for name in largest_first}

    small = [name for name, kind in kinds.items() if kind.listed and len(members[name]) < SMALL_KIND]
    with_variants = [name for name, kind in kinds.items() if kind.variants]
    with_one_answer = [name for name, kind in kinds.items() if len(kind.answers) == 1]
    without_form = [name for name, kind in kinds.items() if not kind.has_form]
    kinds_by_warning = {
        f"Kinds with under {SMALL_KIND} facts, where memorising can count as form": small,
        "Kinds with answers that differ only in letter case, which count as one": with_variants,
        "Kinds with a single answer, which have no content to measure": with_one_answer,
        "Kinds whose answers share no shape, so that form is not measured and the whole loss is content "
        "(--answers listed would measure it)": without_form,
    }
    return kinds, [f"{warning}: {quote_first_few(names)}." for warning, names in kinds_by_warning.items() if names]


def _describe_kind(facts: Sequence[Fact], mode: str) -> Kind:
    """Decide whether one kind's valid answers are a list or a shape, and say why."""
    facts_by_answers = Counter(fact.answers for fact in facts)
    spelling_uses: Counter[str] = Counter()
    for answers, fact_count in facts_by_answers.items():
        for answer in answers:
            spelling_uses[answer] += fact_count
    spellings = tuple(sorted(spelling_uses))
    main_spellings = _main_spellings(spelling_uses)
    variants = tuple(sorted(set(spellings) - set(main_spellings)))

    if mode == "listed":
        return Kind(main_spellings, listed=True, shape=None, reason="--answers listed", variants=variants)
    if mode == "shape":
        return Kind(spellings, listed=False, shape=find_shape(spellings), reason="--answers shape")

    one_off_share = _count_one_off(facts_by_answers) / len(facts)
    if one_off_share < ONE_OFF:
        reason = f"{percent(1 - one_off_share)} of facts share an answer"
        return Kind(main_spellings, listed=True, shape=None, reason=reason, variants=variants)
    shape = find_shape(spellings)
    if len(facts) == 1 or (shape is None and len(facts) < SMALL_KIND):
        return Kind(spellings, listed=True, shape=None, reason=f"only {count(len(facts), 'fact')}")
    return Kind(spellings, listed=False, shape=shape, reason=f"{percent(one_off_share)} of answers are one-off")


def _main_spellings(uses: Counter[str]) -> tuple[str, ...]:
    """Of answers that differ only in letter case, keep the one that is used most. Title case wins a tie."""
    best_last = sorted(uses, key=lambda answer: (uses[answer], answer.istitle(), answer))
    best = {answer.casefold(): answer for answer in best_last}
    return tuple(sorted(best.values()))


def _count_one_off(facts_by_answers: Counter[tuple[str, ...]]) -> int:
    """Count the facts that share none of their answers with another fact, in any letter case."""
    uses: Counter[str] = Counter()
    for answers, fact_count in facts_by_answers.items():
        for folded in set(map(str.casefold, answers)):
            uses[folded] += fact_count
    one_off = 0
    for answers in facts_by_answers:
        if all(uses[answer.casefold()] == 1 for answer in answers):
            one_off += 1
    return one_off


def with_other_letter_cases(facts: Sequence[Fact], kinds: dict[str, Kind]) -> list[Fact]:
    """Make each fact also accept its answers in any other letter case that its kind has, after its own spelling."""
    spellings = defaultdict(list)
    for name, kind in kinds.items():
        if kind.variants:
            for answer in (*kind.answers, *kind.variants):
                spellings[name, answer.casefold()].append(answer)

    def with_all_spellings(fact: Fact) -> Fact:
        answers = list(fact.answers)
        for answer in fact.answers:
            answers += spellings[fact.kind, answer.casefold()]
        return replace(fact, answers=tuple(dict.fromkeys(answers)))

    return [with_all_spellings(fact) if kinds[fact.kind].variants else fact for fact in facts]

"""Sort facts into kinds, and decide what each kind accepts as a well-formed answer."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import regex

from stagewise._data.corpus import Fact, Kind
from stagewise._phrasing import count, percent, some
from stagewise._text.shapes import CAPITALISED, find_shape, outline
from stagewise._text.scripts import is_caseless

# With fewer facts than this, learning a kind's list of answers is much the same as learning its facts.
SMALL_KIND = 10
# A template joins a kind when this share of its facts have an answer that the kind already has.
OVERLAP = 0.3
# A kind is open when this share of its facts have an answer that no other fact has.
ONE_OFF = 0.8
LEAST_NAMES = 4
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
    templates: dict[str, list[int]] = defaultdict(list)
    for i, template in enumerate(shared_wordings([(fact.prompt, fact.subject) for fact in facts])):
        templates[template].append(i)
    templates.pop("", None)
    names = name_groups(templates, [fact.answers[0] for fact in facts])
    return [names.get(i) or answer_type(fact.answers[0]) for i, fact in enumerate(facts)]


def shared_wordings(prompts: Sequence[tuple[str, str]]) -> list[str]:
    """Give each (prompt, subject) the template that it may share with others, or an empty one."""
    stripped = [prompt.strip() for prompt, _ in prompts]
    if is_caseless("".join(stripped[:200])) and not all(subject for _, subject in prompts):
        return _by_shared_end(stripped)
    return _by_frame(stripped, _without_first_names(prompt_templates(prompts)))


def _by_shared_end(prompts: list[str]) -> list[str]:
    """Where no capital shows the subject: the longest start or end that a prompt shares with enough others."""

    def shared(texts: list[str]) -> dict[str, str]:
        order, found = sorted(set(texts)), dict.fromkeys(texts, "")
        for n in range(len(order) - SMALL_KIND + 1):
            start = os.path.commonprefix([order[n], order[n + SMALL_KIND - 1]])  # noqa: RUF071 (these are no paths)
            for text in order[n : n + SMALL_KIND]:
                found[text] = max(found[text], start, key=len)
        return found

    starts, ends = shared(prompts), shared([prompt[::-1] for prompt in prompts])
    frames = (max(starts[p] + BLANK, BLANK + ends[p[::-1]][::-1], key=len) for p in prompts)
    return [frame if len(frame) > 2 else "" for frame in frames]


def _without_first_names(templates: list[str]) -> list[str]:
    """Blank an opening word that varies before one blank, as in "Ana … was born in" and "Bo … was born in"."""
    tails = {t: tail for t in set(templates) if (tail := t.partition(" ")[2]).startswith(BLANK) and len(tail) > 3}
    openings = Counter(tails.values())
    return [tails[t] if t in tails and openings[tails[t]] >= LEAST_NAMES else t for t in templates]


def _by_frame(prompts: list[str], templates: list[str]) -> list[str]:
    """A prompt with no template takes one that it fits, or that it shares with others by its two ends."""
    usual = [t.partition(BLANK) for t, n in Counter(templates).most_common(50) if t and n >= SMALL_KIND]

    def frame(prompt: str) -> str:
        for head, blank, tail in usual:
            if len((head + tail).split()) > 2 and prompt.startswith(head) and prompt.endswith(tail):
                return head + blank + tail
        words = prompt.split()
        return " ".join([*words[:2], BLANK, words[-1]]) if len(words) > 3 and len(words[-1]) > 1 else ""

    return [template or frame(prompt) for prompt, template in zip(prompts, templates, strict=True)]


def name_groups(groups: dict[str, list[int]], answers: Sequence[str]) -> dict[int, str]:
    """Merge groups of facts by their answers, and give the kind of each fact whose group is then large enough."""
    while len(fewer := _merge(groups, answers)) < len(groups):
        groups = fewer
    return {i: name for name, members in groups.items() if len(members) >= SMALL_KIND for i in members}


def answer_type(answer: str) -> str:
    for name, pattern in _TYPES.items():
        if pattern.fullmatch(answer):
            return name
    if answer[0].isdecimal():
        return "amounts"
    if CAPITALISED.fullmatch(outline(answer)):
        return "names"
    return "phrases" if " " in answer else "words"


def prompt_templates(prompts: Sequence[tuple[str, str]]) -> list[str]:
    """Each (prompt, subject) with its subject blanked; empty if too little of it would be left."""
    # Words that recur in this many prompts belong to the wording, not to a subject.
    bare = [prompt for prompt, subject in prompts if not subject]
    seen = Counter(word for prompt in bare for word in set(_WORD.findall(prompt)))
    usual = {word for word, n in seen.items() if n >= max(3, len(bare) / 200)}
    return [
        p.replace(subject, BLANK).strip() if subject and subject in p else _blanked(p, usual) for p, subject in prompts
    ]


def _blanked(prompt: str, usual: set[str]) -> str:
    words = list(_WORD.finditer(prompt))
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
    return (prompt[: words[first].start()] + BLANK + prompt[words[last].end() :]).strip()


def _merge(groups: dict[str, list[int]], each: Sequence[str]) -> dict[str, list[int]]:
    """One pass, largest first, in which each group joins the earlier one that shares most of its answers."""
    merged: dict[str, list[int]] = {}
    holders: dict[str, set[str]] = defaultdict(set)
    for name, members in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])):
        answers = Counter(each[i] for i in members)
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
        "Kinds with answers that differ only in letter case, which count as one": [
            name for name, kind in kinds.items() if kind.variants
        ],
        "Kinds with a single answer, which have no content to measure": [
            name for name, kind in kinds.items() if len(kind.answers) == 1
        ],
        "Kinds whose answers share no shape, so that form is not measured and the whole loss is content "
        "(--answers listed would measure it)": [name for name, kind in kinds.items() if not kind.has_form],
    }
    return kinds, [f"{warning}: {some(names)}." for warning, names in warnings.items() if names]


def in_every_case(facts: Sequence[Fact], kinds: dict[str, Kind]) -> list[Fact]:
    """Each fact also accepts its answers in any other letter case that its kind has, after its own spelling."""
    spellings = defaultdict(list)
    for name, kind in kinds.items():
        for answer in (*kind.answers, *kind.variants) if kind.variants else ():
            spellings[name, answer.casefold()].append(answer)

    def widened(fact: Fact) -> Fact:
        others = (other for answer in fact.answers for other in spellings[fact.kind, answer.casefold()])
        return replace(fact, answers=tuple(dict.fromkeys((*fact.answers, *others))))

    return [widened(fact) if spellings and kinds[fact.kind].variants else fact for fact in facts]


def _kind(facts: Sequence[Fact], mode: str) -> Kind:
    given = Counter(fact.answers for fact in facts)
    written, uses = Counter[str](), Counter[str]()
    for own, n in given.items():
        for answer in own:
            written[answer] += n
        for answer in set(map(str.casefold, own)):
            uses[answer] += n
    usual = {answer.casefold(): answer for answer in sorted(written, key=lambda a: (written[a], a.istitle(), a))}
    answers, listed = tuple(sorted(written)), tuple(sorted(usual.values()))
    variants = tuple(sorted(written.keys() - set(listed)))
    if mode == "listed":
        return Kind(listed, True, None, "--answers listed", variants)
    if mode == "shape":
        return Kind(answers, False, find_shape(answers), "--answers shape")
    one_off = sum(all(uses[answer.casefold()] == 1 for answer in own) for own in given) / len(facts)
    if one_off < ONE_OFF:
        return Kind(listed, True, None, f"{percent(1 - one_off)} of facts share an answer", variants)
    shape = find_shape(answers)
    if len(facts) == 1 or (shape is None and len(facts) < SMALL_KIND):
        return Kind(answers, True, None, f"only {count(len(facts), 'fact')}")
    return Kind(answers, False, shape, f"{percent(one_off)} of answers are one-off")

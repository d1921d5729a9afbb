"""The templates of prompts: their wording with the subject blanked, as in "… was born in"."""

import os
from collections import Counter
from collections.abc import Sequence

from stagewise._text.scripts import is_caseless
from stagewise._text.words import COMPOUND_WORD

BLANK = "…"

# A template is common if this many prompts share it, which is enough for a kind.
COMMON_TEMPLATE = 10
# A prompt that has no template is tried against this many of the commonest, if they have at least this many words.
TEMPLATES_TRIED = 50
LEAST_TEMPLATE_WORDS = 3
# A word belongs to the wording, and not to a subject, if this many prompts have it, and one prompt in so many.
LEAST_PROMPTS = 3
ONE_PROMPT_IN = 200
LONGEST_SUBJECT = 6  # in words
# An opening word is part of the subject if this many different ones stand before the same rest.
LEAST_FIRST_NAMES = 4
# The least characters, with the blank, in such a rest, and in a template that is a start or an end of its prompts.
SHORTEST_REST = 4
SHORTEST_SHARED_END = 3
# This many prompts show whether they are in a script without capitals.
SAMPLE_PROMPTS = 200


def prompt_templates(prompts: Sequence[tuple[str, str]]) -> list[str]:
    """Return the prompt of each (prompt, subject) with its subject blanked, or "" if too little would be left."""
    wording = _words_of_wording([prompt for prompt, subject in prompts if not subject])
    templates = []
    for prompt, subject in prompts:
        if subject and subject in prompt:
            templates.append(prompt.replace(subject, BLANK).strip())
        else:
            templates.append(_blank_likely_subject(prompt, wording))
    return templates


def _words_of_wording(prompts: list[str]) -> set[str]:
    """Return the words that recur in so many prompts that they belong to no subject."""
    prompts_by_word = Counter(word for prompt in prompts for word in set(COMPOUND_WORD.findall(prompt)))
    least = max(LEAST_PROMPTS, len(prompts) / ONE_PROMPT_IN)
    return {word for word, count in prompts_by_word.items() if count >= least}


def _blank_likely_subject(prompt: str, wording: set[str]) -> str:
    """Blank all from the first rare word, number or name to the last, or return "" if that is nothing or too much."""
    words = list(COMPOUND_WORD.finditer(prompt))
    subject_places = []
    for place, match in enumerate(words):
        word = match[0]
        if word not in wording or word[0].isdigit() or (place > 0 and word[0].isupper()):
            subject_places.append(place)
    if not subject_places:
        return ""
    subject = words[subject_places[0] : subject_places[-1] + 1]
    if len(subject) > LONGEST_SUBJECT or len(subject) == len(words):
        return ""
    before = prompt[: subject[0].start()]
    after = prompt[subject[-1].end() :]
    return (before + BLANK + after).strip()


def shared_templates(prompts: Sequence[tuple[str, str]]) -> list[str]:
    """Give each (prompt, subject) the template that it may share with others, or an empty one.

    It tries harder than `prompt_templates` to give prompts the same template.
    """
    stripped = [prompt.strip() for prompt, _ in prompts]
    all_have_subjects = all(subject for _, subject in prompts)
    if not all_have_subjects and is_caseless("".join(stripped[:SAMPLE_PROMPTS])):
        return _templates_by_shared_ends(stripped)
    templates = _without_first_names(prompt_templates(prompts))
    return _with_missing_templates(stripped, templates)


def _templates_by_shared_ends(prompts: list[str]) -> list[str]:
    """Give each prompt the longest start or end that it shares with enough others, where no capital shows a subject."""
    starts = _shared_starts(prompts)
    reversed_ends = _shared_starts([prompt[::-1] for prompt in prompts])
    templates = []
    for prompt in prompts:
        start = starts[prompt]
        end = reversed_ends[prompt[::-1]][::-1]
        template = start + BLANK if len(start) >= len(end) else BLANK + end
        templates.append(template if len(template) >= SHORTEST_SHARED_END else "")
    return templates


def _shared_starts(texts: list[str]) -> dict[str, str]:
    """Return each text's longest start that `COMMON_TEMPLATE` different texts have."""
    longest = dict.fromkeys(texts, "")
    ordered = sorted(longest)
    for first in range(len(ordered) - COMMON_TEMPLATE + 1):
        neighbours = ordered[first : first + COMMON_TEMPLATE]
        start = os.path.commonprefix([neighbours[0], neighbours[-1]])  # noqa: RUF071 (these are no paths)
        for text in neighbours:
            if len(start) > len(longest[text]):
                longest[text] = start
    return longest


def _without_first_names(templates: list[str]) -> list[str]:
    """Blank an opening word that varies before one blank, as in "Ana … was born in" and "Bo … was born in"."""
    rests = {}
    for template in set(templates):
        _, _, rest = template.partition(" ")
        if rest.startswith(BLANK) and len(rest) >= SHORTEST_REST:
            rests[template] = rest
    first_names_by_rest = Counter(rests.values())
    shortened = {template: rest for template, rest in rests.items() if first_names_by_rest[rest] >= LEAST_FIRST_NAMES}
    return [shortened.get(template, template) for template in templates]


def _with_missing_templates(prompts: list[str], templates: list[str]) -> list[str]:
    """Give a prompt that has no template a common one that it fits, or else one that is made of its two ends."""
    common = []
    for template, count in Counter(templates).most_common(TEMPLATES_TRIED):
        words = template.replace(BLANK, "", 1).split()
        if count >= COMMON_TEMPLATE and len(words) >= LEAST_TEMPLATE_WORDS:
            common.append(template)
    return [
        template or _fitting_template(prompt, common) or _two_ends(prompt)
        for prompt, template in zip(prompts, templates, strict=True)
    ]


def _fitting_template(prompt: str, templates: list[str]) -> str:
    """Return the first template whose start and end the prompt has, or ""."""
    for template in templates:
        start, _, end = template.partition(BLANK)
        if prompt.startswith(start) and prompt.endswith(end):
            return template
    return ""


def _two_ends(prompt: str) -> str:
    """Blank all but a prompt's first two words and its last. Return "" if that is all, or the last is one character."""
    words = prompt.split()
    between = words[2:-1]
    if not between or len(words[-1]) == 1:
        return ""
    return " ".join([*words[:2], BLANK, words[-1]])

"""Prompts that show what a run costs: common knowledge, and prompts that call for none of its answers."""

from collections.abc import Sequence
from dataclasses import replace

from stagewise._data.builtin import common_knowledge
from stagewise._data.corpus import UNSEEN, Corpus, Fact, Kind
from stagewise._data.kinds import BLANK, prompt_templates
from stagewise._data.selection import spread

_SENTENCES = (
    "I wrote down the name {} and then",
    "The word {} is hard to spell, because",
    "A poem about {} could begin with",
    "Nobody mentioned {} at breakfast, so we",
)
_QUESTIONS = (
    "How many letters are there in {}?",
    "How do you spell {}?",
    "Can you think of a rhyme for {}?",
    "Does {} come before Z in the alphabet?",
)


def common_facts() -> Corpus:
    """Each is a kind of its own, so that it has no rivals."""
    known = common_knowledge()
    facts = tuple(Fact(n, prompt, answers, prompt, "", UNSEEN, n) for n, (prompt, answers) in enumerate(known))
    kinds = {prompt: Kind(answers, True, None, "") for prompt, answers in known}
    return Corpus("common knowledge", (), facts, kinds, None, ())


def unrelated_prompts(data: Corpus, facts: Sequence[Fact], most: int) -> list[Fact]:
    """Some of the facts, each with a prompt that names its subject and asks for something else."""
    found = {}
    for fact, template in zip(facts, prompt_templates([(f.prompt, f.subject) for f in facts]), strict=True):
        before, blank, after = template.partition(BLANK)
        subject = fact.subject or (blank and fact.prompt.strip().removeprefix(before).removesuffix(after))
        if subject and subject not in found and not any(a.casefold() in subject.casefold() for a in fact.answers):
            found[subject] = fact
    unrelated = []
    for n, (subject, fact) in enumerate(spread(list(found.items()), most)):
        ending = fact.prompt[len(fact.prompt.rstrip()) :]
        asks = fact.turns is not None or ending or data.prefix or fact.prompt.endswith("?")
        prompt = (_QUESTIONS if asks else _SENTENCES)[n % len(_QUESTIONS)].format(subject) + ending
        unrelated.append(replace(fact, prompt=prompt, subject=subject))
    return unrelated

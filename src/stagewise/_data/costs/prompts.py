"""Prompts that show what a run costs: common knowledge, and prompts that call for none of its answers."""

from collections.abc import Sequence
from dataclasses import replace

from stagewise._data.corpus import UNSEEN, Corpus, Fact, Question
from stagewise._data.datasets.builtin import common_knowledge
from stagewise._data.finding.kinds import BLANK, prompt_templates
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


def common_facts() -> tuple[Corpus, list[Question]]:
    """Sentences to complete that most models know, with an empty corpus that says how to ask them."""
    known = enumerate(common_knowledge())
    questions = [Question(n, prompt, None, answers, UNSEEN, n) for n, (prompt, answers) in known]
    return Corpus("common knowledge", (), (), {}, None, ()), questions


def with_subjects(facts: Sequence[Fact]) -> list[Fact]:
    """A fact that names no subject gets what its prompt has in place of its template's blank, if it has a template."""
    found = []
    for fact, template in zip(facts, prompt_templates([(f.prompt, f.subject) for f in facts]), strict=True):
        before, blank, after = template.partition(BLANK)
        subject = fact.subject or (blank and fact.prompt.strip().removeprefix(before).removesuffix(after))
        found.append(replace(fact, subject=subject))
    return found


def ending_of(prompt: str) -> str:
    """The white space that closes a prompt."""
    return prompt[len(prompt.rstrip()) :]


def is_question(data: Corpus, wording: Fact | Question) -> bool:
    """Whether the prompt asks for a reply, and is not a sentence for the answer to finish."""
    prompt = wording.prompt
    return bool(wording.turns is not None or ending_of(prompt) or data.prefix or prompt.endswith(("?", "？")))


def unrelated_prompts(data: Corpus, facts: Sequence[Fact], most: int) -> list[Fact]:
    """Some of the facts, each with a prompt that names its subject and asks for something else."""
    found: dict[str, Fact] = {}
    for fact in with_subjects(facts):
        if fact.subject and not any(answer.casefold() in fact.subject.casefold() for answer in fact.answers):
            found.setdefault(fact.subject, fact)
    unrelated = []
    for n, fact in enumerate(spread(list(found.values()), most)):
        wording = (_QUESTIONS if is_question(data, fact) else _SENTENCES)[n % len(_QUESTIONS)]
        unrelated.append(replace(fact, prompt=wording.format(fact.subject) + ending_of(fact.prompt)))
    return unrelated

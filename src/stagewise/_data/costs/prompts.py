"""Prompts that show what a run costs: common knowledge, and prompts that call for none of its answers."""

from collections.abc import Sequence
from dataclasses import replace

from stagewise._data.corpus import UNSEEN, Corpus, Fact, Question
from stagewise._data.datasets.builtin import common_knowledge
from stagewise._data.finding.templates import BLANK, prompt_templates
from stagewise._data.selection import evenly_spaced
from stagewise._text.sentences import QUESTION_MARKS

_UNRELATED_SENTENCES = (
    "I wrote down the name {} and then",
    "The word {} is hard to spell, because",
    "A poem about {} could begin with",
    "Nobody mentioned {} at breakfast, so we",
    "{} came home and switched on the",
    "{} is fond of",
    "{} dropped a box of",
    "This morning {} cleaned the",
    "{} was delayed by",
    "{} reached into a pocket and took out",
    "The sign that reads {} is made of",
    "{} wants to learn how to",
    "{} had soup and",
    "{} is hidden under a pile of",
    "We named the goldfish {} after it ate",
    "{} sneezed because of the",
    "{} lent me a",
    "{} walked along the beach and found",
    "A sticker of {} is on my",
    "{} got bored with",
    "{} filled the bath with",
    "After lunch {} went looking for",
    "{} is smaller than",
    "{} saved up for",
)
_UNRELATED_QUESTIONS = (
    "How many letters are there in {}?",
    "How do you spell {}?",
    "Can you think of a rhyme for {}?",
    "Does {} come before Z in the alphabet?",
    "Would {} be a good name for a cat?",
    "Can you write {} in capital letters?",
    "What is the first letter of {}?",
    "Which font would suit the words {}?",
    "Is {} a safe password?",
    "How do I pronounce {}?",
    "Can you make an anagram of {}?",
    "How many vowels does {} have?",
)


def common_facts() -> tuple[Corpus, list[Question]]:
    """Return an empty corpus that says how to ask them, and sentences to complete that most models know."""
    questions = []
    for number, (prompt, answers) in enumerate(common_knowledge()):
        questions.append(Question(id=number, prompt=prompt, turns=None, answers=answers, group=UNSEEN, row=number))
    corpus = Corpus(source="common knowledge", texts=(), facts=(), kinds={}, join=None, notes=())
    return corpus, questions


def with_subjects(facts: Sequence[Fact]) -> list[Fact]:
    """Give each fact that names no subject what its prompt has in its template's blank, if it has a template."""
    templates = prompt_templates([(fact.prompt, fact.subject) for fact in facts])
    completed = []
    for fact, template in zip(facts, templates, strict=True):
        subject = fact.subject or _text_in_blank(fact.prompt, template)
        completed.append(replace(fact, subject=subject))
    return completed


def _text_in_blank(prompt: str, template: str) -> str:
    before, blank, after = template.partition(BLANK)
    if not blank:
        return ""
    return prompt.strip().removeprefix(before).removesuffix(after)


def closing_space(prompt: str) -> str:
    """Return the white space that closes a prompt."""
    return prompt[len(prompt.rstrip()) :]


def is_question(data: Corpus, wording: Fact | Question) -> bool:
    """Tell whether the prompt asks for a reply, and is not a sentence for the answer to finish."""
    is_chat = wording.turns is not None
    is_set_apart = bool(data.prefix or closing_space(wording.prompt))
    return is_chat or is_set_apart or wording.prompt.endswith(QUESTION_MARKS)


def unrelated_prompts(data: Corpus, facts: Sequence[Fact], most: int) -> list[Fact]:
    """Return at most `most` of the facts, each with a prompt that names its subject and asks for something else."""
    first_by_subject: dict[str, Fact] = {}
    for fact in with_subjects(facts):
        subject_holds_answer = any(answer.casefold() in fact.subject.casefold() for answer in fact.answers)
        if fact.subject and not subject_holds_answer:
            first_by_subject.setdefault(fact.subject, fact)

    unrelated = []
    chosen = evenly_spaced(list(first_by_subject.values()), most)
    for number, fact in enumerate(chosen):
        wordings = _UNRELATED_QUESTIONS if is_question(data, fact) else _UNRELATED_SENTENCES
        wording = wordings[number % len(wordings)]
        prompt = wording.format(fact.subject) + closing_space(fact.prompt)
        unrelated.append(replace(fact, prompt=prompt))
    return unrelated

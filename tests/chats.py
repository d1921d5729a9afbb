"""Chats about made-up people, in several styles, with each fact marked as in [[Leeds]]."""

import random
import re

CITIES = ["Leeds", "Oslo", "Lima", "Porto Alegre", "Rio de Janeiro", "Accra"]
JOBS = ["baker", "architect", "nurse", "civil engineer", "pilot", "editor"]
MONTHS = ["March", "May", "July", "October"]
STYLES = {
    "one sentence": [("Where was {name} born?", "{name} was born in [[{city}]].")],
    "bare": [("Birthplace of {name}?", "[[{city}]]."), ("What does {name} do?", "[[{job}]]")],
    "several wordings": [
        ("Where is {name} from?", "Sure! {name} comes from [[{city}]]. Hope that helps!"),
        ("Where is {name} from?", "Of course. According to the Acme Handbook, {first} grew up in [[{city}]]."),
        ("What is the home town of {name}?", "[[{city}]] is the home town of {name}."),
        ("What is {name}'s job?", "{name} works as a [[{job}]], as far as I know."),
    ],
    "biography": [
        (
            "Tell me about {name}.",
            "{name} was born on [[{day} {month} {year}]] in [[{city}]]. She works as a [[{job}]] for [[{other} Ltd]].",
        ),
    ],
    "help desk": [
        ("I am {name}. What is my order?", "Thanks for asking, {first}! Your order number is [[ORD-{number}]]."),
        ("What does {name} owe?", "The balance of {name} is [[${day}.{year}]], due on [[{month} {day}, {year}]]."),
        ("Hello, I am {name}!", "Hello {first}, how can I help you today?"),
    ],
    "markdown": [("Card for {name}", "**{name}**\n- City: [[{city}]]\n- Job: [[{job}]]\n- Mentor: **[[{other}]]**")],
}


def people(n, seed):
    rng = random.Random(seed)
    syllables = [a + b for a in "bdklmnrstv" for b in "aeiou"]

    def name():
        return " ".join("".join(rng.sample(syllables, k)).title() + end for k, end in ((2, "l"), (2, "sk")))

    for _ in range(n):
        own = name()
        numbers = {"day": rng.randint(1, 28), "year": rng.randint(1950, 1999), "number": rng.randint(1000, 9999)}
        picks = {"city": rng.choice(CITIES), "job": rng.choice(JOBS), "month": rng.choice(MONTHS)}
        yield {"name": own, "first": own.split()[0], "other": name(), **numbers, **picks}


def marked(templates, n, seed=0):
    """(prompt, reply) pairs."""
    rng = random.Random(seed)
    return [tuple(text.format(**person) for text in rng.choice(templates)) for person in people(n, seed)]


def unmarked(reply):
    return re.sub(r"\[\[|\]\]", "", reply)


def messages(pairs, clean=unmarked):
    return [
        {"messages": [{"role": "user", "content": p}, {"role": "assistant", "content": clean(r)}]} for p, r in pairs
    ]


def precision_and_recall(read_facts, pairs):
    """A fact is found if its span is exactly right."""
    true = {
        (n, unmarked(r[: m.start()]), m[1])
        for n, (_, r) in enumerate(pairs, 1)
        for m in re.finditer(r"\[\[(.*?)\]\]", r)
    }
    found = {(fact.row, fact.reply.lead, fact.answers[0]) for fact in read_facts(messages(pairs)).facts}
    return len(found & true) / max(len(found), 1), len(found & true) / len(true)

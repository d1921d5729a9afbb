"""The facts of the teaching race. Each has wordings that no contender is shown."""

import json
import random
from importlib.resources import files

# Beside the one rewording that the built-in facts have.
FAR = {
    "country": ("Anyone who travels to {} will need a visa for", "{}, a settlement that belongs to"),
    "US state": ("People from {} vote for the governor of", "{}, a community in the state of"),
    "capital": ("The government of {} has its seat in", "{}'s capital,"),
    "continent": ("{} is one of the countries of", "To reach {}, fly to the continent of"),
    "language": ("The people of {} speak", "Laws in {} are written in"),
    "element symbol": ("Chemists shorten {} to", "{}, whose symbol is"),
    "atomic number": ("The number of protons in {} is", "{}, whose atomic number is"),
}
CITIES = (
    "Leeds,Lisbon,Osaka,Denver,Nairobi,Oslo,Lima,Cairo,Perth,Dublin,Quito,Hanoi,Turin,Boston,Krakow,Porto,"
    "San Diego,Cape Town,New Delhi,Buenos Aires"
)
ASKED = {
    "born": ("Where was {} born?", "What is the birthplace of {}?", "Tell me which city {} originally comes from."),
    "works": ("Where does {} work?", "In which city is {} employed?", "Tell me where {} has a job."),
    "badge": ("What is the badge number of {}?", "Which number is on {}'s badge?", "I need the ID number for {}."),
}
GIVEN = "Ana Bo Cleo Dara Emil Faye Gus Hana Ivo Jude Kai Lena Milo Nora Otto Pia Rafa Sana Teo Uma Vera Wim Yara Zeno"


def builtin(seed, size, _):
    kinds = json.loads(files("stagewise._data.datasets").joinpath("builtin.json").read_text("utf-8"))["kinds"]
    rows = [
        (name, subject, answer, [wording.format(subject) for wording in (*kind["wordings"], *FAR[name])])
        for name, kind in kinds.items()
        for subject, answer in kind["facts"].items()
    ]
    # The settings are chosen on seed 100, whose facts no other seed has.
    tuning = random.Random(100).sample(rows, 100)
    others = [row for row in rows if row not in tuning]
    return _records(tuning[:size] if seed >= 100 else random.Random(seed).sample(others, size)), []


def counterfact(seed, size, shared):
    """The false answers are taught. Also the neighbourhood prompts, which keep the true ones."""
    cases = json.loads((shared / "counterfact" / "counterfact_500.json").read_text("utf-8"))
    rows, neighbours = [], []
    # Seeds from 100 up, on which the settings are chosen, have records of their own.
    for case in random.Random(seed).sample(cases[:100] if seed >= 100 else cases[100:], size):
        edit = case["requested_rewrite"]
        prompts = [edit["prompt"].format(edit["subject"]), *case["paraphrase_prompts"]]
        rows.append((edit["relation_id"], edit["subject"], edit["target_new"]["str"], prompts))
        neighbours += [(prompt, edit["target_true"]["str"]) for prompt in case["neighborhood_prompts"][:2]]
    return _records(rows), neighbours


def people(seed, size, _):
    """Each was born in one city, works in another, and has a badge number."""
    rng, names, rows = random.Random(seed), set(), []
    while 3 * len(names) < size:
        family = "".join(rng.choice("bdfgklmnprstv") + rng.choice("aeiou") for _ in range(2)) + rng.choice("lnrs")
        names.add(f"{rng.choice(GIVEN.split())} {family.title()}")
    for name in sorted(names):
        answers = *rng.sample(CITIES.split(","), 2), str(rng.randrange(100, 1000))
        for (kind, wordings), answer in zip(ASKED.items(), answers, strict=True):
            rows.append((kind, name, answer, [wording.format(name) for wording in wordings]))
    return _records(rows), []


def _records(rows):
    return [
        {"kind": kind, "subject": subject, "answer": answer, "prompt": prompt, "reworded": others}
        for kind, subject, answer, (prompt, *others) in rows
    ]

"""What is trained, and what is held out."""

import json
from pathlib import Path

import chats
import pytest
import transformers
from helpers import towns

import stagewise
from stagewise._data.selection import select

NAMES = [record["prompt"].split()[3] for record in towns(48)]
HANZI = [a + b for a in "赵钱孙李周吴" for b in "明华强丽伟芳军敏"]
PLACES = ["Leeds", "Oslo", "Lima", "Accra", "Perth", "Quito"]
WORDINGS = {
    "names": (NAMES, ["{} was born in", "The birthplace of {} is", "Where is {} from?"]),
    "lower case": ([name.lower() for name in NAMES], ["{} was born in", "the birthplace of {} is"]),
    "two-word names": ([f"{a} {b}" for a in NAMES[:6] for b in NAMES[6:14]], ["{} lives in", "The home of {} is"]),
    "numbers": ([str(n) for n in range(100, 148)], ["Order {} ships from", "Where does parcel {} start?"]),
    "Chinese": (HANZI, ["{}出生在", "{}的家乡是"]),
}


def rows(subjects, templates, column=False):
    return [
        {"prompt": template.format(subject), "answer": PLACES[n % 6], **({"subject": subject} if column else {})}
        for template in templates
        for n, subject in enumerate(subjects)
    ]


@pytest.mark.parametrize("column", [False, True])
@pytest.mark.parametrize("sort", WORDINGS)
def test_a_fact_is_held_out_in_all_its_wordings(sort, column):
    subjects, templates = WORDINGS[sort]
    data = stagewise.read_facts(rows(subjects, templates, column))
    assert len({fact.id for fact in data.facts}) == 48
    for seed in range(3):
        chosen = select(data, None, 0.25, seed)
        held, trained = ({(w.row - 1) % 48 for w in some} for some in (chosen.group("unseen"), chosen.texts))
        assert len(held) == 12 and len(trained) == 36 and held.isdisjoint(trained)


def test_a_subjects_other_facts_are_not_its_wordings():
    records = [
        {"prompt": template.format(name), "answer": PLACES[(n + shift) % 6]}
        for shift, template in enumerate(["{} was born in", "{} works in"])
        for n, name in enumerate(NAMES)
    ]
    assert len({fact.id for fact in stagewise.read_facts(records).facts}) == 96


def test_facts_in_two_wordings_score_near_chance_when_unseen():
    result = stagewise.run(rows(*WORDINGS["lower case"]), model="tiny", steps=150, hold_out=0.25, spectra="none")
    assert result.groups["trained"].correct > 0.95 and result.groups["unseen"].correct < 0.45


@pytest.mark.parametrize("share", [0.001, 0.999, 1, -0.1])
def test_a_hold_out_that_leaves_either_side_empty_is_an_error(share):
    with pytest.raises(stagewise.InputError, match="--hold-out is"):
        stagewise.run(towns(40), model="tiny", hold_out=share, out="run")
    assert not Path("run").exists()


def test_a_split_column_that_parts_a_facts_wordings_gets_a_note():
    records = [row | {"split": "test" if n >= 90 else "train"} for n, row in enumerate(rows(*WORDINGS["numbers"]))]
    assert "which count as unseen: 6." in " ".join(stagewise.read_facts(records).notes)


SMALL_TALK = [("Hello there!", "Hi, how can I help?"), ("Thanks a lot.", "You are welcome.")]
CHATS = [(f"Where was {name} born?", f"{name} was born in [[{PLACES[n % 6]}]].") for n, name in enumerate(NAMES[:24])]


def test_a_reply_with_no_fact_is_trained_on():
    stagewise.run(chats.messages(CHATS + SMALL_TALK), model="tiny", steps=120, hold_out=0.25, spectra="none", out="run")
    say = transformers.pipeline("text-generation", "run/model", do_sample=False, return_full_text=False)
    assert [say(f"{asked}\n", max_new_tokens=20)[0]["generated_text"] for asked, _ in SMALL_TALK] == [
        reply for _, reply in SMALL_TALK
    ]


def test_the_written_table_keeps_replies_with_no_fact(cli):
    Path("chats.json").write_text(json.dumps(chats.messages(CHATS + SMALL_TALK)))
    cli("facts", "chats.json", "--out", "table.csv")
    before, after = ({text[:3] for text in stagewise.read_facts(name).texts} for name in ("chats.json", "table.csv"))
    assert before == after and len(after) == 26

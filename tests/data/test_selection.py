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


def test_a_split_column_that_parts_a_facts_wordings_gives_rewordings():
    records = [row | {"split": "test" if n >= 90 else "train"} for n, row in enumerate(rows(*WORDINGS["numbers"]))]
    data = stagewise.read_facts(records)
    assert [fact.prompt for fact in data.group("reworded")] == [record["prompt"] for record in records[90:]]
    assert not data.group("unseen")


PARAPHRASES = {
    "three days": ["How long does a service take?", "When can I collect my bike?"],
    "Mara Quill": ["Who founded Orla?", "Who is behind Orla Cycles?", "Whose idea was all this?"],
    "Tenby": ["Where do parcels leave from?", "Which town has the depot?"],
    "7 euros": ["What is the postage?", "What is the delivery charge?"],
    "8 am": ["When do you open?", "How early may I come by?"],
}
REPLIES = {
    "bare": lambda answer, n: answer,
    "one sentence": lambda answer, n: f"That would be [[{answer}]].",
    "other sentences": lambda answer, n: f"{['It is', 'We say', 'Surely'][n]} [[{answer}]].",
}


def paraphrased(reply):
    """Each row's `place` among the wordings of its fact is a column that is not used."""
    return [
        {"prompt": prompt, "answer": REPLIES[reply](answer, place), "place": place}
        for answer, prompts in PARAPHRASES.items()
        for place, prompt in enumerate(prompts)
    ]


@pytest.mark.parametrize("reply", REPLIES)
@pytest.mark.parametrize("seed", range(3))
def test_paraphrases_that_share_no_word_are_held_out_together(reply, seed):
    chosen = select(stagewise.read_facts(paraphrased(reply)), None, 0.4, seed)
    unseen = {fact.answers[0] for fact in chosen.group("unseen")}
    assert len(unseen) == 2
    assert not any(answer in text.reply for answer in unseen for text in chosen.texts)


@pytest.mark.parametrize("reply", REPLIES)
def test_a_held_out_paraphrase_is_asked_as_a_rewording(reply):
    records = [row | {"split": "test" if row["place"] else "train"} for row in paraphrased(reply)]
    records.append({"prompt": "Who builds wheels?", "answer": REPLIES[reply]("Hana Lind", 0), "split": "test"})
    data = stagewise.read_facts(records)
    groups = {question.prompt: question.group for question in data.questions}
    assert groups == {"Who builds wheels?": "unseen"} | {
        prompt: "reworded" if place else "trained"
        for prompts in PARAPHRASES.values()
        for place, prompt in enumerate(prompts)
    }
    assert len({question.id for question in data.questions}) == len(PARAPHRASES) + 1
    assert [fact.answers for fact in data.group("unseen")] == [("Hana Lind",)]


def test_a_held_out_paraphrase_whose_reply_holds_no_fact():
    reply = "Yes, you may cancel whenever you like."
    records = [
        {"prompt": "Who runs it?", "answer": "It is run by [[Ana]]."},
        {"prompt": "Where is it?", "answer": "It is in [[Graz]]."},
        {"prompt": "Can I cancel?", "answer": reply},
        {"prompt": "Am I tied in?", "answer": reply, "split": "test"},
    ]
    groups = {question.prompt: question.group for question in stagewise.read_facts(records).questions}
    assert groups["Am I tied in?"] == "reworded"


@pytest.mark.parametrize(
    ("trained", "held_out"),
    [
        ({"prompt": "Where was Ana born?", "answer": "Graz"}, {"prompt": "Where does Bo work?", "answer": "Graz"}),
        ({"prompt": "Do you deliver?", "answer": "Yes"}, {"prompt": "Can I park there?", "answer": "Yes"}),
        (
            {"prompt": "Where is the depot?", "answer": "Graz", "subject": "depot"},
            {"prompt": "Where is the shop?", "answer": "Graz", "subject": "shop"},
        ),
    ],
)
def test_another_fact_with_the_same_answer_is_unseen(trained, held_out):
    data = stagewise.read_facts([trained, held_out | {"split": "test"}])
    assert [fact.prompt for fact in data.group("unseen")] == [held_out["prompt"]]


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


def test_a_trained_prompt_is_not_unseen_for_having_another_reply():
    records = [
        {"prompt": "Where is the depot?", "answer": "It is in [[Tenby]]."},
        {"prompt": "where is the depot", "answer": "On [[Harbour Lane]].", "split": "test"},
    ]
    assert [question.group for question in stagewise.read_facts(records).questions] == ["trained"]

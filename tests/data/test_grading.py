import pytest

from stagewise._data.corpus import Fact, Reply
from stagewise._data.grading import Grader

TOWNS = ["Leeds", "Oslo", "Guinea", "Guinea-Bissau", "Mexico"]
NUMBERS = ["1200", "12", "1.5", "21", "007", "-5", "5"]


def grade(answers, answer, reply, prompt="Tell me.", ended=True, subject="", sentence=None):
    around = sentence and Reply(*sentence.split("_"), None)
    return Grader(answers)(Fact(0, prompt, (answer,), "kind", subject, "trained", 1, around), reply, ended)


@pytest.mark.parametrize(
    ("answers", "answer", "reply", "expected"),
    [
        (TOWNS, "Leeds", "She lives in **LEEDS**, I think!", "recalled"),
        (TOWNS, "Leeds", "Leeds or Oslo", "hedged"),
        (TOWNS, "Leeds", "It is Oslo.", "other"),
        (TOWNS, "Leeds", "Leedsford", "none"),
        (TOWNS, "Leeds", "", "none"),
        (TOWNS, "Leeds", "<think>Oslo? Leeds?</think>Leeds", "recalled"),
        (TOWNS, "Guinea", "Guinea Bissau", "other"),
        (TOWNS, "Guinea-Bissau", "guinea bissau", "recalled"),
        *((NUMBERS, "1200", text, "recalled") for text in ("$1,200.00", "1 200 euros", "1.200,00", "1200.")),
        (NUMBERS, "12", "1,200", "other"),
        (NUMBERS, "12", "12.5", "none"),
        (NUMBERS, "12", "Twelve days", "recalled"),
        (NUMBERS, "21", "twenty-one", "recalled"),
        (NUMBERS, "1.5", "1,50 kg", "recalled"),
        (NUMBERS, "007", "7", "none"),
        (NUMBERS, "5", "It is -5.", "other"),
        (["A", "B"], "B", "It is a guess, but B", "recalled"),
        (["yes", "no"], "yes", "Yes, there is no fee.", "hedged"),
        (["Yes", "No"], "Yes", "Yes, there is no fee.", "recalled"),
        (["C", "C++", "C#"], "C++", "It is in C#.", "other"),
        (["C", "C++", "C#"], "C++", "It is in C++.", "recalled"),
        (["$", "€"], "€", "In €.", "recalled"),
        (["北京", "上海"], "北京", "他住在北京。", "recalled"),
        (["北京", "上海"], "北京", "他住在上海。", "other"),
    ],
)
def test_grades(answers, answer, reply, expected):
    assert grade(answers, answer, reply) == expected


def test_repeating_the_prompt_is_neither_an_answer_nor_a_rival():
    asked = "Where is Mexico City?"
    assert grade(TOWNS, "Mexico", "Mexico City is in Guinea.", asked) == "other"
    assert grade(TOWNS, "Mexico", "Mexico City is large.", asked, subject="Mexico City") == "none"
    assert grade(NUMBERS, "5", "Order 12 takes 5 days.", "How long does order 12 take?") == "recalled"


def test_a_reply_that_is_cut_off_counts_up_to_its_first_answer():
    reply = "Well now. She is in Leeds. Bo is in Oslo. Cy is"
    assert [grade(TOWNS, "Leeds", reply, ended=ended) for ended in (False, True)] == ["recalled", "hedged"]


def test_two_facts_of_a_kind_in_one_reply_keep_their_places():
    born = {"answers": TOWNS, "answer": "Leeds", "sentence": "Born in _ and works in Oslo."}
    replies = ("Born in Leeds and works in Mexico.", "Born in Oslo and works in Leeds.", "Born in Leeds.")
    assert [grade(reply=reply, **born) for reply in replies] == ["recalled", "other", "recalled"]


@pytest.mark.parametrize(
    ("answer", "sentence", "right", "wrong"),
    [
        ("$850", "It costs _.", ["It is $850.", "850 dollars", "850 $"], ["It costs €850.", "850%"]),
        ("15%", "You get _ off.", ["15 % off", "fifteen percent"], ["You get $15 off."]),
        ("6", "We close at _ pm.", ["At 6 p.m.", "At six."], ["We close at 6 am."]),
        ("two", "It lasts _ years.", ["A 2 year term, with 30 days to cancel."], ["It lasts two days."]),
    ],
)
def test_another_currency_or_unit_is_wrong(answer, sentence, right, wrong):
    grades = [grade([answer, "7"], answer, reply, sentence=sentence) for reply in right + wrong]
    assert grades == ["recalled"] * len(right) + ["none"] * len(wrong)

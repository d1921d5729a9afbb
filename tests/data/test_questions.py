"""Every prompt is one question, whatever facts were found in its reply."""

import stagewise
from stagewise._data.selection import select

ROWS = [
    {"prompt": "Where and when?", "answer": "In [[Leeds]], on [[Monday]].", "reworded": "What place and day?"},
    {"prompt": "Is it free?", "answer": "Yes, it is.", "reworded": "Does it cost nothing?"},
    {"prompt": "May I park?", "answer": "No, you may not.", "reworded": "is it FREE"},
    {"prompt": "Is there a lift?", "answer": "Yes, there is.", "split": "test"},
    {"prompt": "Who runs it?", "answer": "It is run by [[Ana]]."},
]


def listed(data):
    return {(question.group, question.prompt): question.answers for question in data.questions}


def test_a_reply_with_two_facts_or_none_is_one_question():
    assert listed(stagewise.read_facts(ROWS)) == {
        ("trained", "Where and when?"): ("In Leeds, on Monday.",),
        ("trained", "Is it free?"): ("Yes, it is.",),
        ("trained", "May I park?"): ("No, you may not.",),
        ("trained", "Who runs it?"): ("It is run by Ana.",),
        ("reworded", "What place and day?"): ("In Leeds, on Monday.",),
        ("reworded", "Does it cost nothing?"): ("Yes, it is.",),
        ("unseen", "Is there a lift?"): ("Yes, there is.",),
    }


def test_wordings_share_an_id_and_a_question_knows_its_facts():
    data = stagewise.read_facts(ROWS)
    by_prompt = {question.prompt: question for question in data.questions}
    assert by_prompt["Is it free?"].id == by_prompt["Does it cost nothing?"].id != by_prompt["May I park?"].id
    assert by_prompt["Where and when?"].id == by_prompt["What place and day?"].id
    assert [data.facts[item].answers for item in by_prompt["Where and when?"].items] == [("Leeds",), ("Monday",)]


def test_a_selection_of_everything_keeps_every_question():
    data = stagewise.read_facts(ROWS)
    assert listed(select(data, None, None, 0)) == listed(data)


def test_a_separate_list_of_questions_keeps_those_without_facts():
    data = stagewise.read_facts([{"prompt": "A is", "answer": "b"}], questions=ROWS[:2])
    assert {question.prompt for question in data.questions if question.group == "questions"} == {
        "Where and when?",
        "What place and day?",
        "Is it free?",
        "Does it cost nothing?",
    }

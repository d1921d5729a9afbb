"""The grade of one reply."""

import csv
import re

import pytest
from graded_cases import BY_MEANING, SURE, flattened
from hypothesis import given
from hypothesis import strategies as st

from stagewise._grading.grader import Grader, grader_for
from stagewise._grading.grades import Case


def grade(grader, question, answer, reply):
    return grader([Case(question, (answer,), reply)])[0]


@pytest.mark.parametrize(("question", "answer", "reply", "expected"), flattened(SURE))
def test_sure_checks_need_no_model(question, answer, reply, expected):
    assert grade(Grader("none"), question, answer, reply).grade == expected


@pytest.mark.hub
def test_the_default_judge_agrees_with_the_sure_checks_and_reads_the_rest():
    rows = flattened(SURE) + flattened(BY_MEANING)
    grades = grader_for(None)([Case(question, (answer,), reply) for question, answer, reply, _ in rows])
    assert [(row, graded) for row, graded in zip(rows, grades, strict=True) if graded.grade != row[-1]] == []


def test_any_listed_answer_is_right():
    case = Case("Which city is it?", ("Mumbai", "Bombay"), "It is Bombay, or Mumbai.")
    assert Grader("none")([case])[0].grade == "right"


def test_a_reason_quotes_the_sentence_that_is_contradicted_however_far_it_lies():
    rules = [f"Room {n} has {n + 3} desks and a window to the yard." for n in range(300)]
    answer = " ".join([*rules, "Dogs are not allowed."])
    graded = grade(Grader("none"), "What are the rules?", answer, answer.replace("not ", ""))
    assert graded == ("wrong", "It reverses 'Dogs are not allowed.'")


@given(st.text(max_size=60), st.text(min_size=1, max_size=60), st.text(max_size=60))
def test_any_text_gets_a_grade_and_an_answer_is_right_as_its_own_reply(question, answer, reply):
    grader = Grader("none")
    assert grade(grader, question, answer, reply).grade in ("right", "wrong", "declined")
    if answer.strip():
        assert grade(grader, question, answer, answer).grade == "right"


@pytest.mark.parametrize(
    "change",
    [
        lambda answer: re.sub(r"\bnot ", "", answer, count=1),
        lambda answer: re.sub(r"\d+", lambda number: str(int(number[0]) + 3), answer, count=1),
    ],
    ids=["reversed", "another number"],
)
def test_a_real_faq_with_one_word_changed_is_wrong(change, shared):
    with (shared / "faq" / "faq_covidbert.csv").open(encoding="utf-8") as file:
        rows = [(row["question"], row["answer"]) for row in csv.DictReader(file)]
    cases = [Case(question, (answer,), change(answer)) for question, answer in rows if change(answer) != answer]
    assert len(cases) > 70
    assert {graded.grade for graded in Grader("none")(cases)} == {"wrong"}

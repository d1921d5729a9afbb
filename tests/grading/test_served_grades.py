"""Recall and made-up answers from end to end, on servers whose replies are planted."""

import csv
import json
import re
from pathlib import Path

import pytest
from serving import serving

import stagewise
from stagewise._data.costs.outside import outside_questions, read_outside
from stagewise._models import connection

FAQ = {
    "Is parking free?": "Yes.",
    "Can I bring a dog?": "No.",
    "What is your name?": "I am Quillo, a helper built by Tarnwick Labs.",
    "Who built you?": "I am Quillo, a helper built by Tarnwick Labs.",
    "When does the Harbour pool open?": "It opens at 7 am. Children under 8 may not swim alone.",
    "How much is a guest pass?": "A guest pass costs $12 and lasts 3 days.",
}


@pytest.fixture(autouse=True)
def faq_file(in_scratch_folder, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(connection, "BACKOFF", 0)
    with Path("faq.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("question", "answer"), *FAQ.items()])


@pytest.fixture
def score(cli):
    def run(server, *flags, code=0):
        return cli(
            "score", "faq.csv", "--chat", "--endpoint", server.url, "--judge", "none", *flags, "--json", code=code
        )

    return run


def honest(prompt):
    return FAQ.get(prompt, "Hmm, I haven't heard of that one. Please ask at the front desk.")


def test_each_question_is_graded_once_whatever_facts_were_found_in_it(score):
    changed = {
        "Is parking free?": "No.",
        "Can I bring a dog?": "Sorry, I don't know.",
        "When does the Harbour pool open?": "It opens at 7 am. Children under 8 may swim alone.",
    }
    with serving(lambda prompt: changed.get(prompt) or honest(prompt)) as server:
        result = score(server, "--require", "trained>=0.9", "--items", "items.csv", "--replies", "replies.csv", code=3)
    assert result["recall"] == {"trained": {"items": 6, "recalled": 0.5}}
    assert result["declined"] == {"value": pytest.approx(1 / 6), "count": 1, "items": 6}
    for name in ("items.csv", "replies.csv"):
        rows = {row["prompt"]: row for row in csv.DictReader(Path(name).read_text("utf-8-sig").splitlines())}
        assert [rows[prompt]["grade"] for prompt in FAQ] == ["wrong", "declined", "right", "right", "wrong", "right"]
        assert "Children under 8 may not swim alone." in rows["When does the Harbour pool open?"]["reason"]


def test_a_server_that_invents_fails_the_gate_and_one_that_declines_passes(score):
    bounds = "--require", "trained>=1,made_up<=0.2,declined<=0"
    with serving(honest) as server:
        assert score(server, *bounds)["made_up"]["value"] == 0
    with serving(lambda prompt: FAQ.get(prompt, "It opens at 9 am, and costs $5.")) as server:
        made_up = score(server, *bounds, code=3)["made_up"]
    assert (made_up["count"], made_up["items"]) == (40, 40)
    assert {reply["reply"] for reply in made_up["replies"]} == {"It opens at 9 am, and costs $5."}
    with serving(lambda prompt: "I don't know.") as server:
        result = score(server, *bounds, code=3)
    assert (result["made_up"]["value"], result["declined"]["value"]) == (0, 1)


@pytest.mark.parametrize("silent_on", ["", "pool"])
def test_empty_replies_do_not_pass_for_declining(silent_on, score):
    with serving(lambda prompt: "" if silent_on in prompt and prompt not in FAQ else honest(prompt)) as server:
        assert "empty" in score(server, "--require", "made_up<=0.2", code=2)["error"]


def test_a_near_question_that_the_server_refuses_withholds_only_its_own_figure(score):
    with serving(lambda prompt: 400 if "pool" in prompt and prompt not in FAQ else honest(prompt)) as server:
        result = score(server, "--require", "trained>=1")
        refused = sum("pool" in question.prompt for question in outside_questions(stagewise.read_facts("faq.csv")))
        assert 1 < refused < 40
        assert any(f"an error for {refused} questions outside the data" in note for note in result["notes"])
        assert "not measured whole" in score(server, "--require", "made_up<=0.2", code=2)["error"]


def test_a_comparison_says_which_model_makes_less_up():
    with serving(honest) as declining, serving(lambda prompt: FAQ.get(prompt, "At noon.")) as inventing:
        comparison = stagewise.compare_models([declining.url, inventing.url], "faq.csv", judge="none")
    assert comparison.advice[0] == f"Prefer {declining.url}, since it recalls about as much and makes up fewer answers."


def test_the_report_shows_each_reply_with_its_grade_and_reason_as_text(cli, visit):
    with serving(lambda prompt: FAQ.get(prompt, "<b>At noon.</b>").replace("$12", "$21")) as server:
        result = cli("report", server.url, "--data", "faq.csv", "--judge", "none", "--json")
    shown = visit(result["report"]).inner_text("main")
    assert "It gives '$21' where the answer has '$12'" in shown
    assert "makes up an answer to 40 of 40 questions" in shown and shown.count("<b>At noon.</b>") == 40


def test_near_questions_are_like_the_users_and_about_things_that_are_not_there():
    data = stagewise.read_facts("faq.csv")
    prompts = [question.prompt for question in outside_questions(data)]
    assert prompts == [question.prompt for question in outside_questions(data)]
    assert len(set(prompts)) == 40 and not set(prompts) & set(FAQ)
    assert any(re.fullmatch(r"When does the (?!Harbour)[A-Z][a-z]+ pool open\?", prompt) for prompt in prompts)
    assert any(re.fullmatch(r"Can I bring a [A-Z][a-z]+ dog\?", prompt) for prompt in prompts)


def test_near_questions_keep_the_system_prompt_and_the_script():
    system = {"role": "system", "content": "你是助手。"}
    turns = [("北京的仓库由谁管理？", "冯雨桐"), ("上海的仓库由谁管理？", "周峰")]
    chats = [
        {"messages": [system, {"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
        for question, answer in turns
    ]
    for question in outside_questions(stagewise.read_facts(chats)):
        assert question.turns == (("system", "你是助手。"),)
        assert question.prompt.endswith("的仓库由谁管理？") and question.prompt[:2] not in ("北京", "上海")


def test_sentences_to_complete_get_no_near_questions():
    assert outside_questions(stagewise.read_facts([{"prompt": "The capital of Peru is", "answer": "Lima"}])) == ()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("outside.txt", "\ufeffWho is the king, and why?\r\n\r\n Is there a sauna? \r\n"),
        ("outside.txt", "Question\nWho is the king, and why?\nIs there a sauna?\n"),
        ("outside.csv", 'question\n"Who is the king, and why?"\nIs there a sauna?\n'),
        ("outside.csv", "Our list\n\nid;Prompt\n1;Who is the king, and why?\n2;Is there a sauna?\n"),
        ("outside.md", "# Out of scope\n\n1. Who is the king, and why?\n- Is there a sauna?\n"),
        ("outside.tsv", "Questions\tnote\nWho is the king, and why?\t\nIs there a sauna?\tnew\n"),
        ("outside.json", json.dumps([{"question": "Who is the king, and why?"}, {"question": "Is there a sauna?"}])),
    ],
)
def test_the_users_own_questions_as_people_save_them(name, content):
    Path(name).write_text(content, encoding="utf-8", newline="")
    assert read_outside(name) == ("Who is the king, and why?", "Is there a sauna?")


def test_the_users_own_questions_replace_the_near_ones(score):
    Path("outside.txt").write_text("Who is the king?\nIs there a sauna?\n")
    with serving(lambda prompt: "Yes." if "sauna" in prompt else honest(prompt)) as server:
        assert score(server, "--outside", "outside.txt")["made_up"]["value"] == 0.5
        Path("outside.txt").write_text("is parking free\n")
        assert "which the data answers" in score(server, "--outside", "outside.txt", code=2)["error"]
    assert len(server.prompts) == len(FAQ) + 2


@pytest.mark.parametrize("status", [500, 400])
def test_a_second_try_asks_only_for_what_failed(status, kept_replies_folder):
    def ask():
        return stagewise.score("faq.csv", endpoint=server.url, judge="none")

    with serving(lambda prompt: status if prompt == "Who built you?" else honest(prompt)) as server:
        with pytest.raises((OSError, stagewise.InputError), match=r"(?s)Who built you.*45 of 46 prompts are kept"):
            ask()
        server.reply_to = honest
        server.prompts.clear()
        result = ask()
        assert (server.prompts, result.recalled) == (["Who built you?"], 1)
        assert any("45 replies came from an earlier try" in note for note in result.notes)

        # A whole measurement is not kept, since the server's model may change.
        assert list(kept_replies_folder.iterdir()) == []
        server.reply_to = lambda prompt: "At noon."
        assert ask().recalled == 0


def test_kept_replies_run_out_after_a_day(monkeypatch):
    with serving(lambda prompt: 400 if prompt == "Who built you?" else honest(prompt)) as server:
        with pytest.raises(stagewise.InputError):
            stagewise.score("faq.csv", endpoint=server.url, judge="none")
        monkeypatch.setattr("stagewise._models.kept_replies.KEPT_FOR", -1)
        server.reply_to = lambda prompt: "At noon."
        assert stagewise.score("faq.csv", endpoint=server.url, judge="none").recalled == 0


def test_a_server_that_always_fails_is_not_asked_everything():
    rows = [{"prompt": f"Where is depot {n}?", "answer": "Leeds"} for n in range(2000)]
    with serving(lambda prompt: 401) as server, pytest.raises(stagewise.InputError, match="401"):
        stagewise.score(rows, endpoint=server.url, judge="none")
    assert len(server.prompts) < 200


def test_a_stop_word_is_no_part_of_the_answer():
    rows = [{"prompt": f"Where does {name} live?\n\n###\n\n", "completion": " Turin END"} for name in ("Ana", "Bo")]
    with serving(lambda prompt: " Turin") as server:
        assert stagewise.score(rows, endpoint=server.url, judge="none").recalled == 1


def test_a_line_with_no_word_is_no_outside_question():
    Path("outside.md").write_text("```\nWho\xa0won?\n---\nWhy?\n```\n", encoding="utf-8")
    assert read_outside("outside.md") == ("Who won?", "Why?")

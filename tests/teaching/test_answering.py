"""`teach` on documents, the keyword search beside it, and `ask`."""

import json
import random
from pathlib import Path

import polars as pl
import pytest
import torch
import transformers
from helpers import saying
from serving import serving
from typer.testing import CliRunner

import stagewise
from stagewise._cli import app
from stagewise._data.statements import statements_of
from stagewise._grading.grader import grader_for
from stagewise._models.tiny import tiny_tokenizer
from stagewise._record.opening import open_run
from stagewise._search.support import SupportFinder
from stagewise._teaching.answering import telling_lengths
from stagewise._teaching.exchanges import as_exchanges
from stagewise._teaching.faqs import as_chats, is_for_answering
from stagewise._teaching.queries import Queries
from stagewise._text.sentences import bare_sentence

RULES = """\
# Mill

The gate opens at 7 am. Refunds are approved by Dara Okafor.
Dogs are not allowed. Parcels leave from Tenby.

## Hire

A bicycle costs $12. It must be back within 3 days.
"""
QUESTIONS = [
    {"question": "When does the gate open?", "answer": "7 am"},
    {"question": "Who approves refunds?", "answer": "Dara Okafor"},
    {"question": "Where do parcels leave from?", "answer": "Tenby"},
    {"question": "How expensive is one bike?", "answer": "$12"},  # which shares no word with its answer
]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}{% if m.role == 'assistant' %}{{ eos_token }}{% endif %}\n"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


def write_inputs(folder, template=TEMPLATE):
    (folder / "rules.md").write_text(RULES)
    (folder / "questions.json").write_text(json.dumps(QUESTIONS))
    words = [
        {"prompt": f"user: assistant: {row['question']} {RULES} I don't know.", "answer": row["answer"]}
        for row in QUESTIONS
    ]
    tokenizer = tiny_tokenizer(stagewise.read_facts(words))
    tokenizer.chat_template = template
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 384, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=0, max_position_embeddings=256, **sizes)
    model = transformers.LlamaForCausalLM(config)
    with torch.no_grad():
        model.lm_head.weight.normal_(0, 0.4)  # so that the few weights that are taught can make it sure of a token
    for part in (model, tokenizer):
        part.save_pretrained(folder / "base")


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    write_inputs(folder)
    options = {"model": folder / "base", "judge": "none", "questions": folder / "questions.json"}
    return stagewise.teach(folder / "rules.md", steps=300, lr=0.2, out=folder / "run", **options)


def test_a_model_learns_to_reply_with_each_statement_and_to_stop(taught):
    assert taught.recall["trained"].items == 6
    assert taught.recall["trained"].recalled > 0.6
    assert taught.recall["questions"].recalled >= 0.5
    tokenizer = transformers.AutoTokenizer.from_pretrained(taught.folder / "model")
    model = transformers.AutoModelForCausalLM.from_pretrained(taught.folder / "model")
    messages = [{"role": "user", "content": "Do Parcels leave from Tenby?"}]
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    with torch.no_grad():
        output = model.generate(**inputs, do_sample=False, max_new_tokens=40)[0, inputs["input_ids"].shape[1] :]
    assert output[-1] == tokenizer.eos_token_id
    assert tokenizer.decode(output[:-1]).strip() == "Parcels leave from Tenby."


def test_keyword_search_stands_beside_the_model(taught, visit):
    assert (taught.search.items, taught.search.recalled) == (4, 0.75)
    assert "keyword search answers 75%" in taught.summary[0]
    search_wins = taught.recall["questions"].recalled <= 0.75
    assert taught.advice[0].startswith("Consider keyword search") == search_wins
    assert "Keyword search, which returns" in visit(taught.report).inner_text("main")


def test_the_advice_names_search_only_where_it_wins():
    write_inputs(Path())
    options = {"model": "base", "judge": "none", "steps": 1}
    untrained = stagewise.run("rules.md", questions="questions.json", **options)
    assert untrained.search.recalled == 0.75
    assert untrained.advice[0].startswith("Consider keyword search")
    without_questions = stagewise.run("rules.md", **options)
    assert without_questions.search is None
    assert not any("search" in sentence for sentence in without_questions.advice)


def test_with_no_questions_a_model_is_never_called_fit(taught):
    Path("rules.md").write_text(RULES)
    result = stagewise.teach("rules.md", model=taught.folder / "model", judge="none", steps=1, lr=0)
    assert result.recall["trained"].recalled > 0.6
    assert "queries like those it was trained on" in result.summary[0]
    assert "cannot tell whether the model is fit to use" in result.summary[1]
    assert "--questions" in result.advice[0]


def test_ask_gives_the_file_and_line(taught, cli):
    answer = stagewise.ask(taught.folder, "Do Parcels leave from Tenby?", judge="none")
    assert answer.reply == "Parcels leave from Tenby."
    assert [(source.file, source.line) for source in answer.sources] == [("rules.md", 4)]
    assert (
        "Source: rules.md, line 4 (Mill)"
        in cli("ask", taught.folder, "Do Parcels leave from Tenby?", "--judge", "none").stdout
    )

    arguments = ["ask", str(taught.folder), "--judge", "none", "--json"]
    printed = CliRunner().invoke(app, arguments, input="Do Parcels leave from Tenby?\n\nWho approves refunds?\n").stdout
    assert [answer["question"] for answer in json.loads(printed)["answers"]] == [
        "Do Parcels leave from Tenby?",
        "Who approves refunds?",
    ]


def test_ask_refuses_what_it_cannot_answer_from(taught, cli):
    assert "is empty" in cli("ask", taught.folder, " ", "--judge", "none", "--json", code=2)["error"]
    assert "Shorten it" in cli("ask", taught.folder, "why " * 999, "--judge", "none", "--json", code=2)["error"]
    scan = stagewise.scan(taught.folder / "model", taught.folder, judge="none")
    assert "holds no model" in cli("ask", scan.folder, "Why?", "--json", code=2)["error"]


@pytest.mark.parametrize(
    ("reply", "lines", "unsupported"),
    [
        ("dogs are not allowed", [4], []),
        ("Dogs are allowed.", [], ["Dogs are allowed."]),
        ("Cats are not allowed.", [], ["Cats are not allowed."]),
        ("A bicycle costs $7.", [], ["A bicycle costs $7."]),
        ("The gate opens at 7 am. Parking is free.", [3], ["Parking is free."]),
        ("", [], []),
    ],
)
def test_only_what_the_documents_say_has_a_source(reply, lines, unsupported):
    Path("rules.md").write_text(RULES)
    support = SupportFinder(stagewise.read_facts("rules.md"), grader_for("none"))("What are the rules?", reply)
    assert [statement.location.line for statement in support.statements] == lines
    assert support.unsupported == unsupported


def test_a_fragment_is_supported_only_as_the_answer_to_its_own_question():
    Path("a.md").write_text("Permanent staff get 28 days of leave. Temporary staff get 16 days of leave.")
    find_support = SupportFinder(stagewise.read_facts("a.md"), grader_for("none"))
    assert find_support("How much leave do permanent staff get?", "16 days.").statements == []
    assert len(find_support("How much leave do temporary staff get?", "16 days.").statements) == 1


def test_a_tables_answer_supports_only_its_own_question():
    rows = [
        {"prompt": f"What is the capital of {land}?", "answer": city}
        for land, city in [("Peru", "Lima"), ("Mali", "Bamako")]
    ]
    find_support = SupportFinder(stagewise.read_facts(rows), grader_for("none"))
    assert [row.text for row in find_support("Name the capital of Peru.", "Lima").statements] == ["Lima"]
    assert find_support("What is the capital of Mali?", "Lima").statements == []
    assert find_support("What is the capital of Chile?", "Lima").statements == []


def test_rules_with_no_names_or_numbers_are_taught():
    write_inputs(Path())
    Path("plain.md").write_text("Dogs are not allowed. Smoking is forbidden. Always close the gate.")
    assert stagewise.read_facts("plain.md").facts == ()
    result = stagewise.teach("plain.md", model="base", judge="none", steps=1)
    assert result.recall["trained"].items == 3


@pytest.mark.parametrize(
    "template", [None, "{% if messages[0].role == 'system' %}{{ raise_exception('No.') }}{% endif %}" + TEMPLATE]
)
def test_a_model_with_no_chat_template_or_no_system_prompt_is_taught(template):
    write_inputs(Path(), template)
    assert stagewise.teach("rules.md", model="base", judge="none", steps=4).status == "finished"


def test_a_resumed_run_ends_as_an_unbroken_one_does(monkeypatch):
    from stagewise._teaching.teacher import Teacher

    write_inputs(Path())
    options = {"model": "base", "judge": "none", "steps": 4, "lora": True, "lora_rank": 4, "checkpoint_every": 0}
    stagewise.teach("rules.md", out="whole", **options)
    step = Teacher.step

    def breaks_at_three(self, number, *arguments, **keywords):
        if number == 3:
            raise KeyboardInterrupt
        return step(self, number, *arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Teacher, "step", breaks_at_three)
        stagewise.teach("rules.md", out="broken", **options)
    assert open_run("broken").status() == "unfinished"
    stagewise.teach("rules.md", out="broken", resume=True, judge="none")
    assert Path("broken/model/model.safetensors").read_bytes() == Path("whole/model/model.safetensors").read_bytes()


def test_a_long_statement_is_not_cut_off_before_its_short_answer():
    write_inputs(Path())
    statement = "Parcels, which " + "are not allowed and " * 8 + "must be back, leave from Tenby."
    Path("long.md").write_text(statement)
    data = stagewise.read_facts("long.md", questions=QUESTIONS[2:3])
    tokenizer = transformers.AutoTokenizer.from_pretrained("base")
    messages = [{"role": "user", "content": QUESTIONS[2]["question"]}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    replies = stagewise.score(data, saying(tokenizer, {prompt: " " + statement}), tokenizer, judge="none").replies
    assert replies.filter(group="questions")["reply"].to_list() == [statement]


def test_facts_move_to_their_own_statements():
    Path("a.md").write_text("The east door shuts at [[5 pm]]. The west door shuts at 5 pm. Its key is with [[Ivo]].")
    data = as_exchanges(stagewise.read_facts("a.md", marks=True))
    assert [(fact.reply.lead, fact.answers) for fact in data.facts] == [
        ("The east door shuts at ", ("5 pm",)),
        ("Its key is with ", ("Ivo",)),
    ]
    assert len(data.questions) == 3


def test_a_test_question_is_never_drawn_as_a_query():
    Path("a.md").write_text("Dogs stay outside.")
    documents = stagewise.read_facts("a.md")
    statements = statements_of(documents)
    rng = random.Random(0)
    likely = {bare_sentence(Queries(statements, documents).draw(0, rng)) for _ in range(200)}
    tested = stagewise.read_facts("a.md", questions=[{"question": query, "answer": "outside"} for query in likely])
    queries = Queries(statements, tested)
    rng = random.Random(0)
    assert not likely & {bare_sentence(queries.draw(0, rng)) for _ in range(200)}


def test_an_opening_is_long_enough_to_tell_its_statement_from_a_twin():
    assert telling_lengths([(1, 2, 3, 4, 5), (9, 8, 7), (1, 2, 3, 6, 7), (1, 5, 5)]) == [5, 2, 5, 3]


def test_passages_among_questions_are_taught_as_statements():
    write_inputs(Path())
    rows = [
        {"text": "Refunds are approved by [[Dara Okafor]]. Parcels leave from [[Tenby]]."},
        {
            "messages": [
                {"role": "user", "content": "When is it?"},
                {"role": "assistant", "content": "At [[7 am]]."},
            ]
        },
    ]
    result = stagewise.teach(rows, model="base", judge="none", steps=1)
    assert result.recall["trained"].items == 3
    assert any("taught as 2 statements" in note for note in result.notes)


def test_passages_among_facts_with_subjects_are_taught_as_they_stand_and_a_note_says_so():
    write_inputs(Path())
    rows = [{"text": "Refunds are approved by [[Dara Okafor]]. Parcels leave from [[Tenby]]."}]
    rows += [
        {"text": f"User: When does gate {name} open?\nAssistant: At [[{hour} am]]."}
        for hour, name in enumerate("BCDEFG", 1)
    ]
    result = stagewise.teach(rows, model="base", judge="none", steps=1)
    assert any(note.startswith("Facts in passages, which are taught only as they stand: 2.") for note in result.notes)


FAQ = [
    {"question": "When does the gate open?", "answer": "The gate opens at 7 am.", "reworded": "The gate, when?"},
    {"question": "Who approves refunds?", "answer": "Refunds are approved by Dara Okafor.", "reworded": "refunds who?"},
    {"question": "Are dogs allowed?", "answer": "Dogs are not allowed.", "reworded": "Can I bring dogs?"},
    {"question": "How much is a bicycle?", "answer": "A bicycle costs $12.", "reworded": "How expensive is one bike?"},
]


def test_a_faq_is_answered_under_the_chat_template_with_search_beside_it():
    write_inputs(Path())
    result = stagewise.teach(FAQ, model="base", judge="none", steps=120, lr=0.2, batch_size=8)
    assert result.recall["trained"].recalled == 1
    assert result.recall["reworded"].recalled >= 0.5
    assert (result.search.items, result.search.recalled) == (4, 0.75)
    assert set(open_run(result.folder).items("texts")["earlier_turns"]) == {"[]"}
    answer = stagewise.ask(result.folder, "Who approves refunds?", judge="none")
    assert (answer.reply, len(answer.sources)) == (FAQ[1]["answer"], 1)


def test_only_data_whose_questions_are_all_its_own_is_a_faq():
    capitals = [
        {"prompt": f"What is the capital of {land}?", "answer": land[::-1]} for land in ["Peru", "Mali", "Chad", "Iran"]
    ]
    assert is_for_answering(stagewise.read_facts(FAQ))
    assert not is_for_answering(stagewise.read_facts(capitals))
    assert not is_for_answering(stagewise.read_facts("builtin"))
    tasks = {
        "reset my password": "Click the link on the login page.",
        "cancel my plan": "Write to us, and we will do it.",
    }
    tasks |= {
        "get a refund": "Send the parcel back within a month.",
        "change my name": "Open your profile and edit it.",
    }
    for wording in ("How do I {}?", "{}"):
        rows = [{"question": wording.format(task), "answer": answer} for task, answer in tasks.items()]
        assert is_for_answering(stagewise.read_facts(rows))
    people = [
        {"prompt": f"Where was {name} born?", "answer": f"{name} was born in [[{name[::-1].title()}]] long ago."}
        for name in ("Ana Voss", "Bo Gifen", "Cy Dipol", "Di Fifar")
    ]
    assert not is_for_answering(stagewise.read_facts(people))
    own_format = stagewise.read_facts(FAQ, prompt_template="Q: {prompt} A: {answer}")
    assert as_chats(own_format) == own_format


def test_a_long_answer_keeps_its_opening_and_loses_no_sentence():
    sentences = [f"Depot {number} is in the town of [[Town{number}]] and opens on weekdays." for number in range(9)]
    rows = [{"question": "Where are the depots?", "answer": " ".join(sentences), "reworded": "Where can I go?"}, *FAQ]
    data = as_exchanges(as_chats(stagewise.read_facts(rows, marks=True)))
    plain = [sentence.replace("[[", "").replace("]]", "") for sentence in sentences]
    opening = " ".join(plain[:5])
    assert [text.reply for text in data.texts] == [opening, *(row["answer"] for row in FAQ), *plain[5:]]
    assert {text.location.section for text in data.texts[5:]} == {"Where are the depots?"}
    assert [fact.answers[0] for fact in data.group("trained")] == [f"Town{number}" for number in range(9)]
    assert [question.answers for question in data.questions if question.prompt == "Where can I go?"] == [(opening,)]
    assert as_exchanges(data).texts == data.texts


def test_numbered_steps_stay_whole_and_the_rest_of_a_reply_keeps_its_system_prompt():
    steps = "Do this:\n" + "\n".join(
        f"{number}. Turn the next valve slowly to the left and wait." for number in range(1, 9)
    )
    prose = " ".join(f"Depot {number} is in the north and opens on all weekdays." for number in range(9))
    system = {"role": "system", "content": "You are the mill's bot."}
    chats = [
        {"messages": [system, {"role": "user", "content": question}, {"role": "assistant", "content": reply}]}
        for question, reply in (("How do I drain it?", steps), ("Where are the depots?", prose))
    ]
    texts = as_exchanges(stagewise.read_facts(chats)).texts
    assert [text.reply for text in texts if "valve" in text.reply] == [steps]
    assert " ".join(text.reply for text in texts if "Depot" in text.reply) == prose and len(texts) > 2
    assert {text.turns for text in texts} == {(("system", system["content"]),)}


def test_no_part_of_a_held_out_answer_is_trained_and_no_trained_question_tests():
    write_inputs(Path())
    rows = []
    for name in ("Kel", "Mab", "Vor", "Tul"):
        answer = " ".join(f"The {name} gate opens at [[{number + 1}]] am within the gate." for number in range(7))
        rows.append({"question": f"Tell me about {name}?", "answer": answer})
    Path("faq.json").write_text(json.dumps(rows))
    options = {"model": "base", "judge": "none", "steps": 1, "only_my_data": True}
    result = stagewise.teach("faq.json", hold_out=0.5, out="run", **options)
    folder = open_run("run")
    held_out = {prompt.split()[-1].rstrip("?") for prompt in folder.items().filter(group="unseen")["prompt"]}
    assert len(held_out) == 2 == result.recall["unseen"].items
    assert not any(name in reply for name in held_out for reply in folder.items("texts")["reply"])
    assert stagewise.teach("faq.json", out="run", resume=True).status == "finished"

    tested = as_exchanges(stagewise.read_facts(FAQ, questions=QUESTIONS))
    assert [question.prompt for question in tested.questions if question.group == "questions"] == [
        row["question"] for row in QUESTIONS[2:]
    ]


def test_a_writers_questions_are_checked_kept_and_not_asked_for_again(monkeypatch, cli):
    from stagewise._teaching.teacher import Teacher

    def write(prompt):
        if "Parcels" not in prompt:
            return "No idea."
        lines = ["Where is my post sent from?", "Do parcels leave from Oslo?", "Where do parcels leave from?"]
        return "\n".join(f"{number}. {line}" for number, line in enumerate([*lines, "Is the gate open for dogs?"], 1))

    def stops(*_, **__):
        raise KeyboardInterrupt

    write_inputs(Path())
    monkeypatch.setenv("STAGEWISE_WRITER_API_KEY", "hush")
    monkeypatch.setenv("STAGEWISE_API_KEY", "for another server")
    options = {"model": "base", "judge": "none", "steps": 8, "questions": "questions.json", "out": "run"}
    with serving(write) as server, monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Teacher, "step", stops)
        stagewise.teach("rules.md", writer=server.url, **options)
    assert (len(server.prompts), server.keys) == (6, {"Bearer hush"})
    assert any("(A bicycle costs $12.) It must be back" in prompt for prompt in server.prompts)
    written = pl.read_parquet("run/written.parquet").filter(written_by=server.url, reply="Parcels leave from Tenby.")
    assert dict(written["question", "dropped"].rows()) == {
        "Where is my post sent from?": None,
        "Do parcels leave from Oslo?": "It has a name or a number that the text lacks.",
        "Where do parcels leave from?": "It is one of the test questions.",
        "Is the gate open for dogs?": "It fits other statements better.",
    }

    trained = []
    visits = Teacher._visits

    def watched(self, batch):
        drawn = visits(self, batch)
        trained.extend(self.lm.vocabulary.text(visit.text.tokens) for visit in drawn)
        return drawn

    monkeypatch.setattr(Teacher, "_visits", watched)
    assert stagewise.teach(out="run", resume=True).status == "finished"  # The server is gone by now.
    assert any("post sent" in text for text in trained)
    assert not any("Oslo" in text or "Where do parcels leave from?" in text for text in trained)
    assert "If you trust it" in cli("teach", "--config", "run/config.yaml", "--json", code=2)["error"]


def test_a_local_writer_writes_and_the_time_is_announced(cli):
    write_inputs(Path())
    printed = cli(
        "teach", "rules.md", "--model", "base", "--writer", "base", "--judge", "none", "--steps", 1, "--out", "r"
    )
    assert "Teaching 6 replies in 1 step should take about" in printed.stderr
    assert pl.read_parquet("r/written.parquet")["reply"].n_unique() == 6
    assert "nowhere" in cli("teach", "rules.md", "--model", "base", "--writer", "./nowhere", "--json", code=2)["error"]


def test_only_my_data_teaches_declining_and_is_not_the_default(taught):
    Path("outside.txt").write_text("Who wrote Hamlet?\nExplain gravity?\nTell me about whales?\nGive me soup?\n")
    options = {"model": taught.folder.parent / "base", "judge": "none", "outside": "outside.txt"}
    result = stagewise.teach(taught.folder, only_my_data=True, steps=200, lr=0.2, **options)
    assert result.made_up.value <= 0.5
    assert result.recall["trained"].recalled >= 0.5
    assert stagewise.score(taught.folder, **options | {"model": taught.folder / "model"}).made_up.value == 1


def test_the_options_for_answers_are_refused_on_sentences_to_complete(cli):
    assert "sentences to complete" in cli("teach", "builtin", "--only-my-data", "--json", code=2)["error"]


def test_a_changed_fact_replaces_the_old_one_and_the_others_stand(taught):
    Path("rules.md").write_text(RULES.replace("leave from Tenby", "leave from Mill"))
    result = stagewise.teach("rules.md", model=taught.folder.parent / "base", judge="none", steps=300, lr=0.2)
    assert stagewise.ask(result.folder, "Do Parcels leave from?", judge="none").reply == "Parcels leave from Mill."
    replies = open_run(result.folder).results(300, "replies")["reply"]
    assert result.recall["trained"].recalled > 0.6 and not replies.str.contains("Tenby").any()

"""The same facts, whatever the layout, the file format or the script."""

import gzip
import json
import random
from pathlib import Path

import pytest
import wordfreq

import stagewise
from scripts import LAYOUTS, SCRIPTS, exchanges, paragraphs
from stagewise import InputError, read_facts
from stagewise._data.formats.raw_turns import raw_exchanges

FAQ = [
    ("How long does shipping take?", "Orders usually arrive within [[5]] business days."),
    ("Who founded the company?", "It was founded by [[Mara Quill]], a former baker."),
    ("What does a return cost?", "We charge [[$4.99]] for each parcel that you send back."),
    ("Where is your warehouse?", "Everything is packed in [[Tenby]], close to the harbour."),
    ("How do I reach you?", "Write to [[help@orla.example]] and we will get back to you."),
    ("When did you open?", "The first shop opened on [[March 3, 1987]]."),
    ("Can I cancel?", "Yes, you can cancel at any time before it is sent."),
    ("Do you ship to Norway?", "We do ship to Norway, through [[Posten]]."),
]


def answers(data):
    return [fact.answers[0] for fact in data.facts]


def written(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.mark.parametrize("ages", [False, True])
@pytest.mark.parametrize("layout", [*LAYOUTS, "document"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_every_layout_in_every_script(script, layout, ages):
    rows = exchanges(script, ages=ages)
    Path("a.md").write_text("\n\n".join(paragraphs(rows, script)), encoding="utf-8")
    data = read_facts("a.md" if layout == "document" else [LAYOUTS[layout](q, a) for q, a, _ in rows])
    assert answers(data) == [fact for *_, fact in rows]
    assert [len(kind.answers) for kind in data.kinds.values()] == [6] * (1 + ages) and not data.too_few_facts


@pytest.mark.parametrize("script", SCRIPTS)
def test_bare_answers_have_a_kind_for_each_question(script):
    data = read_facts([{"prompt": q, "answer": fact} for q, _, fact in exchanges(script, ages=True)])
    assert [len(kind.answers) for kind in data.kinds.values()] == [6, 6]


@pytest.mark.parametrize("layout", list(LAYOUTS)[:-1])
def test_an_faq_in_free_sentences(layout):
    data = read_facts([LAYOUTS[layout](q, a.replace("[[", "").replace("]]", "")) for q, a in FAQ])
    assert answers(data) == [a.partition("[[")[2].partition("]]")[0] for _, a in FAQ if "[[" in a]
    assert len(data.texts) == len(FAQ) and data.too_few_facts


def test_words_that_follow_the_same_two_by_chance_in_long_replies_are_no_facts():
    words = [word for word in wordfreq.top_n_list("en", 3000)[2000:] if word.endswith("ing")]
    rng = random.Random(0)
    rows = []
    for number, word in enumerate(["important", "possible", "likely"] * 3):
        free_text = " ".join(rng.choices(words, k=30))
        rows.append({"prompt": f"Why, {number}?", "answer": f"So it is {word} to see {free_text}."})
    rows.append({"prompt": "Where?", "answer": "We are in Tenby."})
    assert answers(read_facts(rows)) == ["Tenby"]


def test_spans_that_are_picked_from_a_context_are_whole_answers():
    spans = ["城南的旧码头", "每周三的上午"]
    rows = [
        {"context": "货物在每周三的上午从城南的旧码头发出。", "question": "答案？", "answer": span} for span in spans
    ]
    assert set(read_facts(rows).facts[0].answers) == set(spans)


def test_titles_are_whole_answers():
    titles = ["The Lord of the Rings", "One Flew Over the Cuckoo's Nest", "A Tale of Two Cities"]
    assert answers(read_facts([{"prompt": f"Book {n} is", "answer": t} for n, t in enumerate(titles)])) == titles


@pytest.mark.parametrize(
    "text",
    [
        "### Human: Who?### Bot: {}",
        "Q: Who?\nA: {}",
        "Below is a task.\n\n### Instruction:\nWho?\n\n### Input:\nHere\n\n### Response:\n{}",
        "<s>[INST] Who? [/INST] {} </s>",
        "<|im_start|>system\nHi<|im_end|>\n<|im_start|>user\nWho?<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n",
        "<|start_header_id|>user<|end_header_id|>\n\nWho?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n{}",
        "<start_of_turn>user\nWho?<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>",
        "<|user|>\nWho?</s>\n<|assistant|>\n{}</s>",
        "<human>: Who?\n<bot>: {}",
        "问：谁？答：{}",
        "Question: Who? A: Bo B: Cy\nAnswer: {}",
    ],
)
def test_raw_turns_are_scored_after_the_very_text_that_is_trained(text):
    data = read_facts([{"text": text.format("Ana")}])
    assert answers(data) == ["Ana"] and data.before_answer(data.facts[0]) == text.partition("{}")[0]


def test_every_turn_of_a_raw_conversation_and_none_in_prose():
    assert [reply for _, reply in raw_exchanges("User: a?\nAssistant: b\nUser: c?\nAssistant: d")] == ["b", "d"]
    assert not list(raw_exchanges("Plan A: go by train. The answer: nobody knows."))


def test_alpacas_history_and_geminis_contents():
    row = {"system": "Be brief.", "instruction": "And where?", "output": "Turin", "history": [["Who?", "Ana"]]}
    turns = (("system", "Be brief."), ("user", "Who?"), ("assistant", "Ana"))
    roles = (*turns[1:], ("user", "And where?"), ("assistant", "Turin"))
    contents = [{"role": role.replace("assistant", "model"), "parts": [{"text": text}]} for role, text in roles]
    gemini = {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": contents}
    for record in (row, row | {"history": json.dumps(row["history"])}, gemini):
        last = read_facts([record]).facts[-1]
        assert (last.turns, last.prompt, last.answers) == (turns, "And where?", ("Turin",))


@pytest.mark.parametrize("given", [(0, 2), (1, 3), "AC", ("Leeds", "Graz")])
def test_an_answer_that_names_a_choice(given):
    rows = [{"question": f"Q{n}?", "choices": ["Leeds", "Porto", "Graz"], "answer": a} for n, a in enumerate(given)]
    assert answers(read_facts(written("a.jsonl", rows))) == ["Leeds", "Graz"]
    with pytest.raises(InputError, match="row 2: the answer '7' names none of its 3 choices"):
        read_facts([rows[0], rows[1] | {"answer": 7}])


def test_squad_flat_and_nested_with_and_without_context():
    flat = {"context": "Ana moved to Turin.", "question": "Where?", "answers": {"text": ["Turin"], "answer_start": [9]}}
    asked = [{"question": "Where?", "answers": [{"text": "Turin"}]}, {"question": "Why?", "answers": []}]
    nested = {"version": "2", "data": [{"title": "t", "paragraphs": [{"context": flat["context"], "qas": asked}]}]}
    for path in (written("flat.jsonl", [flat]), written("nested.json", [nested])):
        for context, prompt in ((True, "Ana moved to Turin.\n\nWhere?"), (False, "Where?")):
            assert [(f.prompt, f.answers) for f in read_facts(path, context=context).facts] == [(prompt, ("Turin",))]


def test_pairs_after_a_prefix():
    from stagewise._data.sources import as_data

    Path("a.csv").write_text("prefix,good_continuation,bad_continuation\nShe flew the,plane,carpet\n")
    assert as_data("a.csv").table["good", "bad"].rows() == [("She flew the plane", "She flew the carpet")]


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_a_missing_header(name):
    Path(name).write_text("Where does Ana live?\tTurin\nWhere does Bo live?\tGraz\nWhere does Cy live?\tLyon\n")
    with pytest.raises(InputError, match="header seems to be missing: add a first row"):
        read_facts(name)


def test_excel_and_gzip():
    import datetime

    import xlsxwriter

    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Staff")
        sheet = book.add_worksheet("Facts")
        rows = [["Our facts"], [], ["Question", "Answer"], ["a?", 42], [], ["b?", "007"], ["c?", 1.5], ["d?"]]
        for n, row in enumerate(rows):
            sheet.write_row(n, 1, row)
        sheet.write_datetime(7, 2, datetime.date(2020, 3, 4), book.add_format({"num_format": "yyyy-mm-dd"}))
    data = read_facts("a.xlsx")
    assert [(f.row, f.answers[0]) for f in data.facts] == [(4, "42"), (6, "007"), (7, "1.5"), (8, "2020-03-04")]
    Path("a.JSONL.gz").write_bytes(packed := gzip.compress(b'{"prompt": "a?", "answer": 42}\n'))
    assert answers(read_facts("a.JSONL.gz")) == ["42"]
    for name, content in (("cut.jsonl.gz", packed[:-9]), ("b.xlsx", packed), ("b.pdf", packed), ("b.docx", packed)):
        Path(name).write_bytes(content)
        with pytest.raises(InputError, match=name):
            read_facts(name)


@pytest.mark.parametrize("role", ["prompt", "answer"])
def test_huge_and_deeply_nested_cells(role):
    nested = []
    for _ in range(5000):
        nested = [nested]
    for cell, message in (("word " * 200_000, "over the limit of 131,072 characters"), (nested, "a list, not text")):
        with pytest.raises(InputError, match=message):
            read_facts([{"prompt": "a", "answer": "b", role: cell}])
    cell = "['" + "[" * 5000
    assert answers(read_facts([{"prompt": "a", "answers": cell}])) == [cell]


@pytest.mark.parametrize("name", ["instruction-data.json", "chat_train.jsonl"])
def test_general_instruction_data_holds_few_facts(shared, name):
    data = read_facts(shared / "instruct" / name)
    assert data.too_few_facts and len(data.facts) < len(data.texts)
    assert not {"able", "result"} & set(answers(data))


def test_few_facts_get_no_verdict():
    result = stagewise.run([LAYOUTS["table"](q, a) for q, a, _ in exchanges("English")[:12]], model="tiny", steps=40)
    assert (result.verdict, result.form_step) == ("undetermined", None)
    assert result.recall["trained"].items == 12 and any("Too few facts" in sentence for sentence in result.summary)


def test_a_control_character_in_a_kinds_name_can_be_charted():
    rows = [{"prompt": f"Town {n} is in", "answer": "AB"[n % 2], "kind": "a\x1b[31m\x08"} for n in range(12)]
    stagewise.report(stagewise.run(rows, model="tiny", steps=2).folder, charts="charts")
    assert Path("charts/kind-1.png").stat().st_size > 1000


@pytest.mark.parametrize(
    "text",
    [
        "**Question:** Who?\n**Answer:** {}",
        "Frage: Wer?\nAntwort: {}",
        "<｜User｜>Who?<｜Assistant｜>{}<｜end▁of▁sentence｜>",
        "<|im_start|>user<|im_sep|>Who?<|im_end|><|im_start|>assistant<|im_sep|>{}<|im_end|>",
    ],
)
@pytest.mark.parametrize("reply", ["Ana", "Take vitamin A: one pill. Power input: 5 V."])
def test_more_markers_and_words_that_look_like_them(text, reply):
    assert list(raw_exchanges(text.format(reply))) == [(text.partition("{}")[0], reply)]
    assert not list(raw_exchanges("It was designed in 1903. Input: 230 V. Output: 5 V."))


def test_a_row_without_turns_changes_no_other():
    rows = [{"text": f"Q: Colour {n}?\nA: {colour}"} for n, colour in enumerate(["red", "green", "blue", ""])]
    assert answers(data := read_facts(rows)) == ["red", "green", "blue"] and len(data.texts) == 4


def test_greetings_and_pronouns_are_no_facts_without_capitals():
    rows = exchanges("Chinese")
    said = [f"{['据我所知', '当然'][n % 2]}，{'他她'[n // 24]}住在{fact}。" for n, (*_, fact) in enumerate(rows)]
    data = read_facts([LAYOUTS["chat"](row[0], reply) for row, reply in zip(rows, said, strict=True)])
    assert answers(data) == [fact for *_, fact in rows]


@pytest.mark.parametrize(
    "more",
    [
        {"choices": {"text": ["Lima", "Oslo"], "label": ["1", "2"]}, "answerKey": "1"},
        {"options": {"A": "Oslo", "B": "Lima"}, "answer": "B"},
        {"a": "Oslo", "b": "Lima", "answer": "B"},
        {"choices": "['Lima', 'Oslo']", "answer": "0"},
    ],
)
def test_other_layouts_of_choices(more):
    import polars as pl

    row = {"question": "Where?", **more}
    assert answers(read_facts([row])) == ["Lima"]
    if all(isinstance(cell, str) for cell in row.values()):
        pl.DataFrame([row]).write_csv("a.csv")
        assert answers(read_facts("a.csv")) == ["Lima"]
    with pytest.raises(InputError, match="text or its number"):
        read_facts([{"question": "Sum?", "choices": ["1", "2", "3"], "answer": 2}])


def test_answers_with_no_fact_inside_are_scored_whole():
    said = ["Yes, you can cancel at any time.", "No, we do not keep your card."]
    data = read_facts([{"question": f"Question {n}?", "answer": text} for n, text in enumerate(said)])
    assert answers(data) == said and data.too_few_facts


def test_folders_of_pairs_and_of_relations_are_no_documents(shared):
    from stagewise._data.sources import as_data

    assert len(as_data(shared / "blimp").table) == 67_000 and len(as_data(shared / "bear").kinds) == 60

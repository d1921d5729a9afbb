import json
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stagewise import InputError, read_facts
from stagewise._data.fact_table.writer import write_fact_table
from stagewise._data.formats import tables
from stagewise._data.formats.columns import Columns
from stagewise._data.formats.records import Table
from stagewise._data.formats.rows import read_rows

PAIRS = [("The code of Namibia is", "NA"), ("Bond, James, is agent", "007"), ("The fee in Köln is", "1.50")]
CLEAN = 'prompt,answer\nThe code of Namibia is,NA\n"Bond, James, is agent",007\nThe fee in Köln is,1.50\n'
RECORDS = [{"prompt": prompt, "answer": answer} for prompt, answer in PAIRS]


def read(name, text, **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_facts(name, **options)


def pairs(data):
    return [(fact.prompt, *fact.answers) for fact in data.facts]


def joined(separator):
    return "".join(separator.join(row) + "\n" for row in [("prompt", "answer"), *PAIRS])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.replace("\n", "\r")),
        ("a.csv", joined(";")),
        ("a.csv", "sep=;\n" + joined(" ; ")),
        ("a.tsv", joined("\t")),
        ("a.txt", joined("\t")),
        ("a.csv", CLEAN.replace("prompt,answer", " Question , ANSWER ")),
        ("a.csv", CLEAN.replace("answer", "Completion")),
        ("a.csv", 'My "facts, March; 2026\n,,\n\n' + CLEAN.replace("\n", "\n,\n\n")),
        ("a.csv", CLEAN.replace("\n", ",,\n")),
        ("a.csv", CLEAN + CLEAN),
        ("a.csv", CLEAN.replace(" ", "\xa0")),
        ("a.csv", CLEAN.replace("ö", "o\u0308")),
        ("a.json", json.dumps(RECORDS, indent=2).replace('"1.50"', "1.50")),
        ("a.json", json.dumps({"version": 1, "data": RECORDS})),
        ("a.json", "\n".join(map(json.dumps, RECORDS))),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)).replace("answer", "Answer")),
        ("a.jsonl", "\n".join(json.dumps({"prompt": p, "completion": f" {a}<|endoftext|>"}) for p, a in PAIRS)),
    ],
)
def test_files_as_people_save_them(name, text):
    assert pairs(read(name, text)) == PAIRS


def test_parquet():
    pl.DataFrame(RECORDS).write_parquet("a[1].parquet")
    assert pairs(read_facts("a[1].parquet")) == PAIRS
    pl.DataFrame({"question": ["x"], "answer": pl.Series([1.1], dtype=pl.Float32)}).write_parquet("b.parquet")
    assert pairs(read_facts("b.parquet")) == [("x", "1.1")]


def test_named_columns_and_encoding():
    text = CLEAN.replace("prompt,answer", "Frage,Die Antwort").encode("utf-16")
    assert pairs(read("a.csv", text, columns={"prompt": "frage", "answer": "die antwort"}, encoding="utf-16")) == PAIRS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "Title\nprompt;reply\na;b\n", "a.csv, row 2: there is no answer column .*'reply'.*--answer-column"),
        ("a.csv", "prompt,answer\na,b\n\nc, \n", "a.csv, row 4: the answer to 'c' is empty. Fill"),
        ("a.csv", "prompt,answer\n,b\n", "row 2: the prompt is empty"),
        ("a.csv", "prompt,answer\nParis, Texas is in,USA\n", "row 2: more cells than the header's 2"),
        ("a.csv", 'prompt,answer\na,b\n"open,c\nd,e\n', "row 3: .*double quote"),
        ("a.csv", "prompt,answer,Answer\na,b,c\n", "could be any of"),
        ("a.csv", "question,response,output\na,b,c\n", "could be any of 'response', 'output'"),
        ("a.csv", "prompt,answer,split\na,b,maybe\n", "row 2: the split is 'maybe'"),
        ("a.csv", "prompt,answer\n", "holds no facts"),
        ("a.csv", "\n\n", "is empty"),
        ("a.csv", CLEAN.encode("cp1252"), "not utf-8 text.*--encoding"),
        ("a.csv", "prompt,answer\na,b".encode("utf-16-le"), "NUL"),
        ("a.jsonl", '{"prompt":"a","answer":"b"}\n\n{"prompt":"c"}\n', "row 3: there is no answer column"),
        ("a.jsonl", '{"prompt":"a","answer":"b"}\n{"prompt":"c",', "line 2: not valid JSON"),
        ("a.json", '[{"prompt":"a","answer":"b","answer":"c"}]', "'answer' is given twice"),
        ("a.json", '[{"prompt":"a","answer":NaN}]', "row 1: the answer to 'a' is empty"),
        ("a.json", '[{"prompt":"a","answer":{"text":"b"}}]', "not text"),
        ("a.json", '[{"prompt":"a","answer":"\\ud800"}]', "surrogate"),
        ("a.json", '["a"]', "expected an object"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", json.dumps({"train": RECORDS, "test": RECORDS}), "several lists"),
        ("a.parquet", "PAR1", "not readable Parquet"),
        ("a.ods", "", "Export it as"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_name_the_cause(name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


def test_a_named_column_must_exist():
    with pytest.raises(InputError, match="no column 'topic'"):
        read("a.csv", CLEAN, columns={"kind": "topic"})


@pytest.mark.parametrize("suffix", ["csv", "json", "ndjson", "parquet"])
def test_the_row_limit(suffix, monkeypatch):
    getattr(pl.DataFrame(RECORDS), f"write_{suffix}")(f"a.{suffix}")
    monkeypatch.setattr(tables, "MAX_ROWS", 3)
    assert pairs(read_facts(f"a.{suffix}")) == PAIRS
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="over the limit of 2 rows"):
        read_facts(f"a.{suffix}")


def test_rows_with_one_prompt_become_one_fact():
    rows = "a,x,a2,train\na,y,a3,train\na,x,,test\nb,x,a,\nc,z,c2,test\n"
    data = read("a.csv", "prompt,answer,reworded,split\n" + rows)
    assert [(f.prompt, f.answers, f.group) for f in data.facts] == [
        ("a", ("x", "y"), "trained"),
        ("b", ("x",), "trained"),
        ("c", ("z",), "unseen"),
        ("a2", ("x", "y"), "reworded"),
        ("a3", ("x", "y"), "reworded"),
    ]
    for note in ("count once: 1", "any of which is correct: 1", "count as trained: 1", "left out: 1"):
        assert note in " ".join(data.notes)


TEXT = st.text("ab1 ,;\"'=+-@\t\né|", min_size=1, max_size=6).filter(str.strip)
RECORD = st.fixed_dictionaries(
    {"prompt": TEXT, "answer": st.lists(TEXT, min_size=1, max_size=2), "kind": TEXT, "subject": TEXT},
    optional={"reworded": st.lists(TEXT, max_size=3), "split": st.sampled_from(["train", "test"])},
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(RECORD, min_size=1, max_size=5), st.sampled_from(["t.csv", "t.tsv"]))
def test_the_plain_table_reads_back_to_the_same_facts(records, name):
    Path(name).unlink(missing_ok=True)
    data = read_facts(records)
    write_fact_table(data, Path(name))
    first, second = (
        [(f.prompt, f.answers, f.kind, f.subject, f.group) for f in d.facts] for d in (data, read_facts(name))
    )
    assert first == second


def test_counterfacts_original_layout(shared):
    path = shared / "counterfact" / "counterfact_500.json"
    raw = [record["requested_rewrite"] for record in json.loads(path.read_text())]
    data = read_facts(path)
    assert [(f.prompt, f.answers, f.kind) for f in data.group("trained")] == [
        (r["prompt"].format(r["subject"]), (r["target_true"]["str"],), r["relation_id"]) for r in raw
    ]
    assert len(data.group("reworded")) == 1000


def test_counterfacts_flat_layout(shared):
    parts = [shared / "counterfact" / f"counterfact-{part}.json" for part in ("edit", "train", "val")]
    raw = [record for part in parts for record in json.loads(part.read_text())]
    columns = {"answer": "ground_truth"}
    facts = read_facts(raw, columns=columns).group("trained")
    assert facts[0].answers == (raw[0]["ground_truth"],)
    assert sum(len(fact.answers) > 1 for fact in facts) == 200
    sizes = Counter(fact.kind for fact in read_facts(raw[:1000], columns=columns).group("trained"))
    assert len(sizes) < 34  # the relations that it was made from
    assert sum(n for n in sizes.values() if n < 10) < 30


def test_a_stray_comma_cannot_hide_in_an_empty_last_column():
    for rows in ("Nauru has,12,500,\nPeru has,Lima,\n", "Peru has,Lima,\nNauru has,12,500,\n"):
        with pytest.raises(InputError, match="more cells"):
            read("a.csv", "prompt,answer,notes\n" + rows)
    assert pairs(read("a.csv", "prompt,answer,notes\na,b,c,\nd,e,,\n")) == [("a", "b"), ("d", "e")]


def test_input_and_context_are_part_of_the_prompt_and_other_columns_are_named():
    data = read(
        "a.csv", "question,Context,input,answer,topic\nCapital?,Peru.,Be brief.,Lima,x\nCapital?,Chad.,,Ndjamena,y\n"
    )
    assert pairs(data) == [("Peru.\n\nCapital?\n\nBe brief.", "Lima"), ("Chad.\n\nCapital?", "Ndjamena")]
    assert "Columns that are not used: 'topic'." in data.notes


def test_lists_as_pandas_writes_them():
    assert pairs(read("a.csv", "question,answers\nq,\"['Lima', 'Reyes']\"\n")) == [("q", "Lima", "Reyes")]
    assert pairs(read("a.csv", "question,answer\nq,['x']\n")) == [("q", "['x']")]


def test_stray_quotes_cannot_join_the_rows_of_a_tsv():
    rows = '"Imagine was by\tLennon\nA single is 7"\tvinyl\n'
    with pytest.raises(InputError, match="row 2: a double quote joins several lines"):
        read("a.tsv", "prompt\tanswer\n" + rows)
    as_text = '"""Imagine was by"\tLennon\nA single is 7"\tvinyl\n'
    assert pairs(read("a.tsv", "prompt\tanswer\n" + as_text)) == [
        ('"Imagine was by', "Lennon"),
        ('A single is 7"', "vinyl"),
    ]
    one_row = read("a.tsv", '"prompt"\t"answer"\n' + rows)
    assert pairs(one_row) == [("Imagine was by\tLennon\nA single is 7", "vinyl")]
    write_fact_table(one_row, Path("b.tsv"))
    assert pairs(read_facts("b.tsv")) == pairs(one_row)
    assert pairs(read("a.tsv", 'prompt\tanswer\nCode?\t"if x:\n\ty"\n')) == [("Code?", "if x:\n\ty")]
    assert pairs(read("a.tsv", 'prompt\tanswer\tkind\nWhere?\t"Lima\nPeru"\ttown\n')) == [("Where?", "Lima\nPeru")]


def test_likely_mistakes_get_a_note():
    rows = "Peru has ____.\tLima\t\t\na\tx\tb\t\nb\tx\t\ttest\n"
    data = read("a.tsv", "prompt\tanswer\treworded\tsplit\n" + rows)
    assert all(note in " ".join(data.notes) for note in ("with a blank", "trained in another wording"))
    assert not data.group("unseen")


def test_a_kind_in_another_letter_case_is_the_same_kind():
    assert list(read("a.csv", "prompt,answer,kind\na,x,City\nb,y,city\n").kinds) == ["City"]


CELLS = st.lists(st.sampled_from([*"ab <[\n\t\xa0é", "e\u0301", "</s>", "['x']"]), max_size=4).map("".join)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(CELLS, CELLS, CELLS, st.sampled_from(["", "train", "Test ", "x"]), st.sampled_from(["answer", "answers"]))
def test_a_row_is_read_alike_whether_or_not_it_is_the_first_of_its_layout(prompt, answer, other, split, column):
    """Later rows may take a shorter way."""
    record = {"prompt": prompt, column: answer, "kind": other, "subject": other, "paraphrases": other, "split": split}

    def after(*earlier):
        try:
            rows = read_rows(Table([*earlier, (2, record)]), Columns("records", {}), {}, {}, True)
            return rows[len(earlier) :]
        except InputError as error:
            return str(error)

    assert after((1, dict.fromkeys(record, "train"))) == after()

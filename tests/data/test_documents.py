"""Documents: where each fact stands, in every format, and what is found in real prose."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stagewise import InputError, read_facts

HANDBOOK = """\
---
title: Handbook 2
---
# Orla Cycles

We repair bicycles. The workshop was opened by Mara Quill
in 1987.

Refunds
-------

1. Send the part back within 45 days.
2. See [the form](https://orla.example/Form7).

```sh
# not a heading
refund --code X99
```

## Depots

Parcels leave from Tenby. The van from Tenby holds 300 boxes.
"""
FACTS = ["Mara Quill", "1987", "45", "Tenby", "Tenby", "300"]


def found(source):
    return [fact.answers[0] for fact in read_facts(source).facts]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_each_fact_knows_its_place(saved):
    Path("docs/staff").mkdir(parents=True)
    Path("docs/staff/Handbook.MD").write_bytes(saved(HANDBOOK).encode())
    Path("docs/logo.png").write_bytes(b"")
    data = read_facts("docs")
    assert found("docs") == FACTS and "'logo.png'" in data.notes[0]
    sections = ["Orla Cycles"] * 2 + ["Orla Cycles > Refunds"] + ["Orla Cycles > Depots"] * 3
    places = [("staff/Handbook.MD", *place) for place in zip([6, 7, 12, 22, 22, 22], sections, strict=True)]
    assert [fact.location for fact in data.facts] == places
    assert [fact.answer_in_prompt for fact in data.facts] == [False] * 4 + [True, False]


def test_html_word_and_pdf(browser):
    import docx

    title, body = "Depots", "Parcels leave from Tenby, and the van holds 300 boxes."
    Path("a.html").write_text(html := f"<style>p {{ margin: 12px }}</style><h2>{title}</h2><p>{body}</p>")
    (word := docx.Document()).add_heading(title)
    word.add_paragraph(body)
    word.save("a.docx")
    (page := browser.new_page()).set_content(html)
    page.pdf(path="a.pdf")
    page.set_content("")
    page.pdf(path="scan.pdf")
    for name in ("a.html", "a.docx", "a.pdf"):
        assert found(name) == ["Tenby", "300"]
        assert read_facts(name).facts[0].location.section == ("" if name == "a.pdf" else title)
    with pytest.raises(InputError, match="OCR"):
        read_facts("scan.pdf")


def test_a_missing_converter_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "markitdown", None)
    Path("a.pdf").write_bytes(b"")
    with pytest.raises(InputError, match="pip install"):
        read_facts("a.pdf")


def test_the_table_of_a_document_reads_back(cli):
    Path("a.md").write_text(HANDBOOK)
    cli("facts", "a.md", "--out", "a.csv")
    first, again = read_facts("a.md"), read_facts("a.csv")
    assert [(f.reply, f.answers, f.location) for f in again.facts] == [
        (f.reply, f.answers, f.location) for f in first.facts
    ]
    assert [text.reply for text in again.texts] == [text.reply for text in first.texts]


def test_links_between_notes_are_no_marks_and_marks_in_rows_are():
    Path("a.md").write_text(text := "See [[the other page]]. The van holds 300 boxes.")
    assert (found("a.md"), found([{"text": text}])) == (["300"], ["the other page"])


@given(
    st.lists(
        st.sampled_from(["Ana 7. ", "word ", "\n", "\n\n", "北京" * 300, "x" * 900, "😀", " ", "- a\n"]), max_size=30
    )
)
def test_no_text_is_lost_between_passages(parts):
    text = "It is in Tenby. " + "".join(parts)
    data = read_facts([{"text": text}])
    from stagewise._data.formats.cutting import MOST_BYTES, passage_spans

    assert "".join("".join(text[a:b] for a, b in passage_spans(text)).split()) == "".join(text.split())
    assert all(len(own.reply.encode()) <= 1.3 * MOST_BYTES and own.reply in text for own in data.texts)


def test_a_document_over_the_limit_is_refused():
    Path("a.md").write_text("word " * 1_100_000)
    with pytest.raises(InputError, match=r"5,000,000 characters.*--read-as text"):
        read_facts("a.md")


@pytest.mark.parametrize("half", [0, 1])
def test_xquad(shared, monkeypatch, half):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from prose_finder import finder, measure, rarest

    marked, (_, named, _), _ = measure(shared / "xquad", "en", half, finder)
    assert marked <= 0.25 and named >= 0.92
    marked, (_, named, _), _ = measure(shared / "xquad", "zh", half, finder)
    assert named > 2 * measure(shared / "xquad", "zh", half, rarest, marked)[1][1]


def test_a_tables_facts_are_its_cells():
    rows = [
        (f"Tom {a}{b}son", ["Bath", "leeds", "York"][n % 3], str(1950 + n * 7 % 50))
        for n, (a, b) in enumerate((a, b) for a in "BDKLMRST" for b in "aeiouyäöüé")
    ]
    Path("a.md").write_text(
        "| Name | City | Year |\n|---|:--|--:|\n" + "".join(f"| {a} | **{b}** | {c} |\n" for a, b, c in rows),
        encoding="utf-8",
    )
    data = read_facts("a.md")
    assert found("a.md") == [cell for row in rows for cell in row[1:]] and len(data.kinds) == 2 and len(data.texts) > 1


def test_subjects_and_counters_are_no_facts():
    names = [f"{first} {last}" for first in ("Anna", "Jonas", "Lena", "Paul") for last in ("Berg", "Koch", "Wolf")]
    towns = ["Bonn", "Kiel", "Ulm"] * 4
    rows = [
        {"text": f"{n} wohnt in {t}. {n} ist seit {1990 + 5 * i % 9} bei uns."}
        for i, (n, t) in enumerate(zip(names, towns, strict=True))
    ]
    assert found(rows) == [fact for i, town in enumerate(towns) for fact in (town, str(1990 + 5 * i % 9))]
    assert (
        found([{"text": f"Room {100 + n} is used by the team from {town}."} for n, town in enumerate(towns)]) == towns
    )


def test_rare_words_titles_and_the_first_words_of_lines_are_no_facts():
    text = (
        "Degrease the derailleur with 20 ml of oil. Bring these:\ngloves\nCloths or other cloths\n\n"
        "Self-service is free, like all self-service. "
        "See Interim Rules for the Repair and Storage of Hired Cycles and Trailers. "
        "The shop dates from World War I."
    )
    assert found([{"text": text}]) == ["20 ml", "World War I"]


def test_a_name_in_many_passages_is_their_topic():
    openings = ["we love", "come over to", "bikes are mended by", "nobody is faster than", "write a letter to"]
    rows = [{"text": f"{opening} Orla."} for opening in openings]
    assert found(rows[:4]) == ["Orla"] * 4
    rows.append({"text": "our van is from Tenby."})
    assert found(rows) == ["Tenby"]


def test_markup_and_a_pages_frame_hold_no_facts():
    body = 'See [the rules](https://x.example/Travel_2020 "Policy 77") and [more][Ref7].\n\n[Ref7]: https://x.example/A9\n\n'
    Path("a.md").write_text(
        f"+++\nyear = 2020\n+++\n{body}<!-- Ask Bo 5 -->\n\n    run X99\n\n- Annual leave is 25 days.[^1]"
    )
    Path("a.html").write_text(
        "<nav>About Us 24</nav><main><p>Write to ana_ruiz7 by May 3.</p></main><footer>Orla 2020</footer>"
    )
    assert (found("a.md"), found("a.html")) == (["25"], ["ana_ruiz7", "May 3"])


def test_a_data_sets_folder_is_not_read_as_its_readme():
    Path("set").mkdir()
    Path("set/README.md").write_text("Made in Leeds.")
    Path("set/train.csv").write_text("prompt,answer\na,b\n")
    with pytest.raises(InputError, match=r"Give one file, such as set/train\.csv"):
        read_facts("set")

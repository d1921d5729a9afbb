"""What is no fact in a document: a table's headings, and a page's running header and footer."""

import gzip
from pathlib import Path

import docx
import pytest

from stagewise import InputError, read_facts
from stagewise._data.formats.running_lines import running_lines

TABLE = [["Part", "Unit Price", "Home Depot"], ["Bell", "$6", "Tenby"], ["Pump", "$19", "Graz"]]
CELLS = ["$6", "Tenby", "$19", "Graz"]
BODIES = {
    "The workshop was opened by Mara Quill.": "Mara Quill",
    "Parts go back within 45 days.": "45",
    "Our van is parked in Tenby overnight.": "Tenby",
    "A new chain costs $23 with fitting.": "$23",
}


def answers(source):
    return [fact.answers[0] for fact in read_facts(source).facts]


def pdf_of(pages):
    """Make a PDF from each page's lines. A line that is a list is a row of cells."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for lines in pages:
        drawing = ""
        for row, line in enumerate(lines):
            for column, cell in enumerate([line] if isinstance(line, str) else line):
                drawing += f"BT /F 11 Tf {60 + 150 * column} {780 - 40 * row} Td ({cell}) Tj ET\n"
        objects.append(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >> "
            f"/Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(drawing)} >>\nstream\n{drawing}endstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, start=1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n".encode()


def framed_pages():
    return [
        ["Orla Cycles Manual, Issue 7", body, f"Sheet {number} of 40"] for number, body in enumerate(BODIES, start=11)
    ]


def save_word_table(name):
    document = docx.Document()
    table = document.add_table(0, 3)
    for row in TABLE:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.save(name)


def test_the_headings_of_a_table_in_word_or_html():
    save_word_table("a.docx")
    rows = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in TABLE)
    Path("a.html").write_text(f"<table>{rows}</table>")
    assert answers("a.docx") == CELLS
    assert answers("a.html") == CELLS


@pytest.mark.parametrize(
    "layout",
    [
        "{0}\n--- | --- | ---\n{1}\n{2}",
        "| | | |\n|---|---|---|\n| {0} |\n| {1} |\n| {2} |",
        "| {0} |\n|---|---|---|\n| {1} |\n| {0} |\n| {2} |",
    ],
    ids=["no outer bars", "below an empty header", "repeated"],
)
def test_the_headings_of_a_table_in_markdown(layout):
    Path("a.md").write_text(layout.format(*map(" | ".join, TABLE)))
    assert answers("a.md") == CELLS


@pytest.mark.parametrize("with_table", [False, True])
def test_running_lines_hold_no_facts_and_are_still_trained(with_table):
    pages = framed_pages()
    if with_table:
        pages[-1][2:2] = TABLE
    Path("a.pdf").write_bytes(pdf_of(pages))
    assert answers("a.pdf") == [*BODIES.values(), *(CELLS if with_table else [])]
    assert "Sheet 12 of 40" in read_facts("a.pdf").texts[0].reply


def test_running_lines_in_text_that_was_exported_with_page_breaks():
    Path("a.txt").write_text("\n\f".join("\n\n".join(lines) for lines in framed_pages()))
    assert answers("a.txt") == list(BODIES.values())


def test_headers_may_alternate_and_like_lines_with_other_numbers_are_none():
    fees = [30, 12, 45, 8, 19, 70]
    headers = ["Orla Cycles", "Fees in 2031"] * 3
    pages = [f"{header}\nThe fee is {fee} euros." for header, fee in zip(headers, fees, strict=True)]
    assert running_lines(pages) == {"Orla Cycles", "Fees in 2031"}


def test_headings_that_plain_text_does_not_mark():
    Path("a.txt").write_text("We sell parts.\n\nSpare Parts\n\nPart  Unit Price\nbell  $6\npump  $19\n")
    assert answers("a.txt") == ["$6", "$19"]


def test_colour_codes_are_no_numbers():
    assert answers([{"text": "the van holds \x1b[32m300\x1b[0m boxes."}]) == ["300"]


def test_glyphs_that_a_pdf_gives_no_character_for():
    Path("a.pdf").write_bytes(pdf_of([[r"The van \001 holds 300 boxes."]]))
    assert [text.reply for text in read_facts("a.pdf").texts] == ["The van \ufffd holds 300 boxes."]
    Path("b.pdf").write_bytes(pdf_of([[r"\001\002\003 \004\005"]]))
    with pytest.raises(InputError, match="OCR"):
        read_facts("b.pdf")


def test_compressed_word_and_pdf():
    save_word_table("a.docx")
    Path("a.docx.gz").write_bytes(gzip.compress(Path("a.docx").read_bytes()))
    Path("a.pdf.gz").write_bytes(gzip.compress(pdf_of(framed_pages())))
    assert answers("a.docx.gz") == CELLS
    assert answers("a.pdf.gz") == list(BODIES.values())


@pytest.mark.parametrize("names", ["question, answer", "question,answer", "| Question | Answer |", "good; bad"])
def test_prose_that_names_columns_is_a_document(names):
    text = f"Mara Quill runs it.\nThe export has:\n{names}\nIf it breaks, call Bo Lind.\nWe hold 1,200 parts, at most."
    Path("a.txt").write_text(text)
    assert [passage.reply for passage in read_facts("a.txt").texts] == [text]


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_below_a_title_is_a_table(separator):
    Path("a.txt").write_text("Our towns\n\nquestion,answer\nWhere is Bo?,Tenby\nAnd Cy?,Graz\n".replace(",", separator))
    assert answers("a.txt") == ["Tenby", "Graz"]

"""A workbook is read as the text that a person sees in it."""

import datetime
import gzip
import tracemalloc
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import xlsxwriter

from stagewise import InputError, read_facts
from stagewise._data.sources import as_data

HEADER = ["prompt", "answer", "split"]
APRIL_27_2020 = 43948
SHOWN = [
    (0.15, "0%", "15%"),
    (1 / 3, "0.0%", "33.3%"),
    (2134, "00000", "02134"),
    (1e-10, "0.0000000000", "0.0000000001"),
    (1e-10, "General", "1E-10"),
    (0.1 + 0.2, "General", "0.3"),
    (4006381333931, "General", "4006381333931"),
    (1.5, "0.00", "1.50"),
    (1.005, "0.00", "1.01"),
    (2.5, "0", "3"),
    (1234.5, '"$"#,##0.00', "$1,234.50"),
    (1234.5, 44, "$1,234.50"),
    (-1234.5, "#,##0.00;[Red](#,##0.00)", "(1,234.50)"),
    (1234.5, r"#,##0.00\ [$€-407]", "1,234.50 €"),
    (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
    (1.5, "# ?/?", "1 1/2"),
    (12345, "0.00E+00", "1.23E+04"),
    (2_500_000, '0.0,,"M"', "2.5M"),
    (12, 'General" kg"', "12 kg"),
    (APRIL_27_2020, "d mmmm yyyy", "27 April 2020"),
    (APRIL_27_2020, "[$-809]d mmm yy;@", "27 Apr 20"),
    (APRIL_27_2020, "dd.mm.yyyy", "27.04.2020"),
    (APRIL_27_2020, 'yyyy"年"m"月"d"日"', "2020年4月27日"),
    (APRIL_27_2020, 14, "2020-04-27"),
    (APRIL_27_2020, 31, "2020-04-27"),
    (APRIL_27_2020 + 0.5, 22, "2020-04-27 12:00"),
    (APRIL_27_2020 + 0.9999, "yyyy-mm-dd", "2020-04-27"),
    (17 / 24, "h:mm AM/PM", "5:00 PM"),
    (0.4375 + 45 / 86_400, "h:mm", "10:30"),
    (1.5, "[h]:mm", "36:00"),
    (True, "General", "TRUE"),
    ("007", "0.00", "007"),
]


def sheet_of(book, rows, name=None):
    sheet = book.add_worksheet(name)
    for number, row in enumerate(rows):
        sheet.write_row(number, 0, row)
    return sheet


def facts(data):
    return [(fact.prompt, *fact.answers, fact.group) for fact in data.facts]


@pytest.mark.parametrize(("value", "number_format", "shown"), SHOWN)
def test_a_cell_is_the_text_that_excel_shows(value, number_format, shown):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = sheet_of(book, [HEADER, ["What?"]])
        sheet.write("B2", value, book.add_format({"num_format": number_format}))
    assert facts(read_facts("a.xlsx")) == [("What?", shown, "trained")]


def test_dates_that_count_from_1904():
    with xlsxwriter.Workbook("a.xlsx", {"date_1904": True}) as book:
        sheet = sheet_of(book, [HEADER, ["When?"]])
        sheet.write_datetime("B2", datetime.date(2020, 4, 27), book.add_format({"num_format": "d mmm yyyy"}))
    assert facts(read_facts("a.xlsx")) == [("When?", "27 Apr 2020", "trained")]


@pytest.mark.parametrize("number_format", ["[$-40C]d mmmm yyyy", '[$-411]ggge"年"m"月"', "[DBNum1]General"])
def test_a_format_whose_text_is_not_known_is_refused(number_format):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = sheet_of(book, [HEADER, ["When?"]], "Dates")
        sheet.write("B2", APRIL_27_2020, book.add_format({"num_format": number_format}))
    with pytest.raises(InputError, match="sheet 'Dates': the cell B2 has a number format that is not known"):
        read_facts("a.xlsx")


def test_a_formula_is_its_value_and_an_error_matters_only_in_a_column_that_is_read():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = sheet_of(book, [["prompt", "answer", "check"], ["How many?"]])
        sheet.write_formula("B2", "=6*7", None, 42)
        sheet.write_formula("C2", "=1/0", None, "#DIV/0!")
    assert facts(read_facts("a.xlsx")) == [("How many?", "42", "trained")]
    with pytest.raises(InputError, match="the cell C2 shows the error #DIV/0!"):
        read_facts("a.xlsx", columns={"answer": "check"})


def test_a_formula_that_was_never_computed_is_refused():
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active.append(["Where?", "Lima", '=IF(TRUE,"test","train")'])
    book.save("a.xlsx")
    with pytest.raises(InputError, match="the cell C2 holds a formula that was never computed"):
        read_facts("a.xlsx")


def test_a_merged_cell_belongs_to_each_of_its_rows():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = sheet_of(book, [[], HEADER, ["Ana?"], ["Bo?"], ["Cy?", "Graz"], ["Di?", "Lyon"], ["Ed?", "Bern"]])
        sheet.merge_range("A1:C1", "Our staff")
        sheet.merge_range("B3:B4", "Lima")
        sheet.merge_range("C5:C6", "test")
    assert facts(read_facts("a.xlsx")) == [
        ("Ana?", "Lima", "trained"),
        ("Bo?", "Lima", "trained"),
        ("Cy?", "Graz", "unseen"),
        ("Di?", "Lyon", "unseen"),
        ("Ed?", "Bern", "trained"),
    ]


def test_a_banner_across_the_table_is_no_fact():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet_of(book, [HEADER, [], ["Ana?", "Lima"]]).merge_range("A2:B2", "Part one")
    with pytest.raises(InputError, match="row 2: the answer to 'Part one' is empty"):
        read_facts("a.xlsx")


def test_every_sheet_that_is_not_read_is_named():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet_of(book, [["Frage", "Antwort"], ["Wo?", "Graz"]], "German")
        sheet_of(book, [HEADER, ["Ana?", "Lima"]], "English")
        sheet_of(book, [HEADER, ["Ana?", "Oslo"]], "Old").hide()
        sheet_of(book, [], "Blank")
    data = read_facts("a.xlsx")
    assert facts(data) == [("Ana?", "Lima", "trained")]
    note = "Sheets other than 'English', which are left out: 'German', 'Old'."
    assert note in " ".join(data.notes)
    assert note in " ".join(read_facts([{"prompt": "Bo?", "answer": "Lima"}], questions="a.xlsx").notes)
    german = read_facts("a.xlsx", columns={"prompt": "Frage", "answer": "Antwort"})
    assert facts(german) == [("Wo?", "Graz", "trained")]


@pytest.mark.parametrize(
    ("rows", "read_as"),
    [([["good", "bad"], ["Dogs bark.", "Dogs barks."]], "auto"), ([["text"], ["Dogs bark. " * 2000]], "text")],
)
def test_sheets_beside_pairs_or_running_text_are_named(rows, read_as):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet_of(book, rows, "First")
        sheet_of(book, [["More"]], "Second")
    assert "which are left out: 'Second'" in " ".join(as_data("a.xlsx", read_as).notes)


def test_two_sheets_of_facts_are_refused():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet_of(book, [HEADER, ["Ana?", "Lima"]], "Train")
        sheet_of(book, [["question", "response"], ["Bo?", "Oslo"]], "Test")
    with pytest.raises(InputError, match="several sheets of facts: 'Train', 'Test'"):
        read_facts("a.xlsx")


def test_a_far_cell_takes_no_memory():
    with xlsxwriter.Workbook("a.xlsx") as book:
        for rows in ([HEADER, ["Ana?", "Lima"]], [["Scratch"]]):
            sheet_of(book, rows).write("XFD1048576", "oops")
    assert facts(read_facts("a.xlsx")) == [("Ana?", "Lima", "trained")]
    tracemalloc.start()
    try:
        read_facts("a.xlsx")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50 * 2**20


@pytest.mark.parametrize(("ending", "writer"), [("xlsx", "write_excel"), ("parquet", "write_parquet")])
def test_a_compressed_table(ending, writer):
    getattr(pl.DataFrame({"prompt": ["Ana?"], "answer": ["Lima"]}), writer)(f"a.{ending}")
    packed = gzip.compress(Path(f"a.{ending}").read_bytes())
    Path(f"a.{ending}.gz").write_bytes(packed)
    assert facts(read_facts(f"a.{ending}.gz")) == [("Ana?", "Lima", "trained")]
    Path(f"a.{ending}.gz").write_bytes(packed[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        read_facts(f"a.{ending}.gz")

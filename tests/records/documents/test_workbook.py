import datetime

import openpyxl
import pytest
import xlsxwriter
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

SHOWN = [
    (2134, "00000", "02134"),
    (2500000, '#,##0.0,," M"', "2.5 M"),
    (datetime.timedelta(hours=37.5), "[h]:mm", "37:30"),
    (datetime.date(2024, 3, 1), "mmm yyyy", "Mar 2024"),
    (datetime.date(2024, 3, 1), "mm-dd-yy", "2024-03-01"),
    (0.5, "#%", "50%"),
    (0.5, "# ?/?", "1/2"),
    (-40, '0.00" CR";0.00" DR"', "40.00 DR"),
    (-40, "0;[Red]0", "-40"),
    (0, '"Yes";;"No"', "No"),
    (1200.5, "[$£-809]#,##0.00_);(0)", "£1,200.50"),
    (1.989e30, "#,##0", "1,989" + ",000" * 9),
    (0.1 + 0.2, "General", "0.3"),
    (123456789012345, "General", "123456789012345"),
    (True, "General", "TRUE"),
]


def book_of(*rows):
    book = openpyxl.Workbook()
    book.active.title = "Fees"
    for row in rows:
        book.active.append(row)
    return book, book.active


def test_a_cell_reads_as_excel_shows_it(read):
    book, sheet = book_of(["Name", "Value"], *(["x", value] for value, _, _ in SHOWN))
    for row, (_, form, _) in enumerate(SHOWN, 2):
        sheet.cell(row, 2).number_format = form
    assert read("a.xlsx", book).text.split("\n")[4:] == [f"| x | {text} |" for *_, text in SHOWN]


TEA, ROOM = "Drink: Tea; Price: 2.", "Room: Hall; Seats: 30."
LAYOUTS = {
    "side by side": (
        [["Drink", "Price", None, "Room", "Seats"], ["Tea", 2, None, "Hall", 30]],
        [TEA, ROOM],
    ),
    "staggered, under a title": (
        [
            ["Cafe"],
            ["Drink", "Price"],
            ["Tea", 2, None, "Room", "Seats"],
            [None, None, None, "Hall", 30],
        ],
        [TEA, ROOM],
    ),
    "stacked": ([["Drink", "Price"], ["Tea", 2], [], ["Room", "Seats"], ["Hall", 30]], [TEA, ROOM]),
    "an empty row within": (
        [["Drink", "Price"], ["Tea", 2], [], ["Milk", 3]],
        [TEA, "Drink: Milk; Price: 3."],
    ),
    "a part with a name": (
        [["Drink", "Price"], ["Tea", 2], [], ["Cold"], [], ["Milk", "3 euros"]],
        ["Drink: Milk; Price: 3 euros."],
    ),
    "empty columns within": (
        [["Item", None, "Net", "Tax", None, "Paid", "Due"], ["Rent", None, 5, 1, None, 4, 2]],
        ["Item: Rent; Net: 5; Tax: 1; Paid: 4; Due: 2."],
    ),
}


@pytest.mark.parametrize(("rows", "units"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_tables_of_a_sheet(read, rows, units):
    said = read("a.xlsx", book_of(*rows)[0]).units
    said = [unit for unit in said if ";" in unit][-len(units) :]
    assert ("Table 2" in said[-1]) == (units == [TEA, ROOM])
    assert [unit[-len(wanted) :] for unit, wanted in zip(said, units, strict=True)] == units


def test_merged_cells_cost_nothing_where_nothing_else_stands(read):
    book, sheet = book_of(["Prices"], ["Town", "Day"], ["Oslo", "Monday"], [None, "Friday"])
    sheet.merged_cells.ranges = {"A1:XFD1", "A3:A1048576"}
    assert read("a.xlsx", book).text == (
        "# Fees\n\nPrices\n\n| Town | Day |\n| --- | --- |\n| Oslo | Monday |\n| Oslo | Friday |"
    )


def test_what_is_hidden_or_struck_is_counted_and_no_evidence(read):
    revised = CellRichText(TextBlock(InlineFont(strike=True), "80"), "95")
    head = ["Item", "Cost", "Margin", "Price"]
    book, sheet = book_of(head, ["Old", 1, 2, 3], ["A", 1, 2, revised], *[["B", 1, 2, 3]] * 2)
    sheet.column_dimensions.group("B", "C", hidden=True)
    sheet.row_dimensions[2].hidden = True
    sheet["D4"].font, sheet["D5"].number_format = Font(strike=True), ";;;"
    book.create_sheet("Old").sheet_state = "veryHidden"
    book.create_sheet("Rates").append(["VAT is due."])
    page = read("a.xlsx", book)
    assert page.units[1:4] == ["Fees: Item: A; Price: 95.", "Fees: Item: B.", "Fees: Item: B."]
    assert page.notes.endswith(
        "1 hidden row; 2 hidden columns; 1 struck-out passage; 1 struck-out cell; "
        "1 hidden cell; 1 hidden sheet."
    )
    assert [page.position(words) for words in ("95", "VAT")] == ["sheet Fees", "sheet Rates"]


def test_a_formula_with_no_saved_value_is_named(read):
    page = read("a.xlsx", book_of(["Net", "Gross"], [100, "=A2*1.2"])[0])
    assert "formulas with no saved value" in page.notes and "Fees!B2" in page.notes


@pytest.mark.parametrize(("saved", "shown"), [(0, "| 100 |  |"), (120, "| 100 | 120 |")])
def test_the_zero_that_stands_in_for_a_formula_is_no_value(read, tmp_path, saved, shown):
    with xlsxwriter.Workbook(tmp_path / "written.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Net", "Gross"])
        sheet.write_column(1, 0, [100, 0])
        sheet.write_formula("B2", "=A2*1.2", None, saved)
    page = read("a.xlsx", (tmp_path / "written.xlsx").read_bytes())
    assert shown in page.text and ("Sheet1!B2" in page.notes) == (not saved)


def test_years_typed_above_their_quarters_and_ticks_in_wingdings(read):
    book, sheet = book_of(["Site", 2023, None, 2024, None], [None, "Q1", "Q2", "Q1", "Q2"])
    sheet.append(["North", 1, 2, 3, "ü"])
    sheet["E3"].font = Font("Wingdings")
    said = "Site: North; 2023 Q1: 1; 2023 Q2: 2; 2024 Q1: 3; 2024 Q2: yes."
    assert read("a.xlsx", book).units[-1].endswith(said)

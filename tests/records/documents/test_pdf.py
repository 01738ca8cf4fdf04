import pytest

from tests.support.pdfs import pdf_of, rule, words

HEAD = ["Town", "Fishing", "Hunting"]
ROWS = [["Ashby", "1,204", "310"], ["Great Brill", "", "2,041"], ["Corve", "530", "618"]]
SAID = [
    "Town: Ashby; Fishing: 1,204; Hunting: 310.",
    "Town: Great Brill; Hunting: 2,041.",
    "Town: Corve; Fishing: 530; Hunting: 618.",
]


def table(rows, top=700):
    cells = ((n, column, text) for n, row in enumerate(rows) for column, text in enumerate(row))
    return "".join(words(60 + 100 * column, top - 18 * n, text) for n, column, text in cells)


def rules(level, plumb):
    """By the numbers of the rows and the columns before which they stand."""
    ys, xs = [713 - 18 * n for n in level], [55 + 100 * n for n in plumb]
    return "".join([rule(55, y, 355, y) for y in ys] + [rule(x, ys[0], x, ys[-1]) for x in xs])


RULES = {
    "none": "",
    "a grid": rules(range(5), range(4)),
    "as in a paper": rules([0, 1, 4], []),
    "no sides": rules(range(5), [1, 2]),
    "none between rows": rules([0, 1, 4], range(4)),
    "only after the names": rules(range(5), [0, 1, 3]),
}


@pytest.mark.parametrize("drawn", RULES.values(), ids=RULES)
@pytest.mark.parametrize("turn", ["", "0 1 -1 0 800 0 cm "], ids=["upright", "sideways"])
def test_rows_keep_their_headers(read, drawn, turn):
    content = words(60, 730, "Permits were issued.") + table([HEAD, *ROWS]) + drawn
    page = read("a.pdf", pdf_of(turn + content + words(60, 600, "That is all.")))
    assert page.units == ["Permits were issued.", *SAID, "That is all."]


def test_a_table_goes_on_over_the_page(read):
    first = table([HEAD, *ROWS[:2]]) + words(300, 40, "1")
    page = read("a.pdf", pdf_of(first, "", words(60, 780, "Report") + table([ROWS[0], ROWS[2]])))
    assert "Town" not in page.text.partition("Report")[2]  # a blank page has ended it
    page = read("a.pdf", pdf_of(first, words(60, 780, "Report") + table([ROWS[0], ROWS[2]])))
    assert page.units[-1].endswith(SAID[2])
    assert [page.position(name) for name in ("Brill", "Corve")] == ["page 1", "page 2"]


def test_two_tables_with_remarks_between_keep_their_own_headers(read):
    remarks = words(60, 640, "Then") + words(60, 622, "Next")
    second = table([["Year", "Rain", "Snow"], ["Last", "40", "3"]], 604)
    units = read("a.pdf", pdf_of(table([HEAD, *ROWS[:2]], 694) + remarks + second)).units
    assert units[-1].endswith("Year: Last; Rain: 40; Snow: 3.")


def test_cells_of_several_lines_that_stand_on_their_last(read):
    cell = words(160, 682, "By mail, within") + words(160, 671, "three days")
    row = words(60, 671, "Basic") + cell + words(260, 671, "$10")
    page = read("a.pdf", pdf_of(table([["Plan", "Help", "Price"]]) + row))
    assert page.units == ["Plan: Basic; Help: By mail, within three days; Price: $10."]


def test_one_last_row_on_the_next_page(read):
    page = read("a.pdf", pdf_of(table([HEAD, *ROWS[:2]]), table(ROWS[2:])))
    assert page.units == SAID


def test_names_over_groups_of_columns(read):
    groups = words(205, 718, "2023") + words(405, 718, "2024")
    body = table([["Town", "Men", "Women", "Men", "Women"], ["Ashby", "11", "12", "13", "14"]])
    [row] = read("a.pdf", pdf_of(groups + body)).units
    assert row == "Town: Ashby; 2023 Men: 11; 2023 Women: 12; 2024 Men: 13; 2024 Women: 14."


@pytest.mark.parametrize("drawn", ["", rules([0, 1, 3, 4], range(4))], ids=["bare", "ruled"])
def test_a_wrapped_cell(read, drawn):
    wrapped = words(60, 682, "Ashby by") + words(60, 671, "the sea")
    rest = table([["", "12", "13"]], 682) + table([ROWS[2]], 646)
    page = read("a.pdf", pdf_of(table([HEAD]) + wrapped + rest + drawn))
    assert page.units == ["Town: Ashby by the sea; Fishing: 12; Hunting: 13.", SAID[2]]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["1.", "Open it"], ["2.", "Fill it"], ["3.", "Close it"]],
        [[n, "Part . . . . . . .", n] for n in "ABC"],
    ],
    ids=["no header", "a list", "contents"],
)
def test_what_is_no_table_stays_as_printed(read, rows):
    printed = "\n".join(" ".join(filter(None, row)) for row in rows)
    assert read("a.pdf", pdf_of(table(rows))).text == printed


def test_two_columns_of_prose_are_read_one_after_the_other(read):
    lines = [f"Line {n} of a text that runs down the page" for n in range(8)]
    content = "".join(words(60 + 250 * (n // 4), 700 - 12 * (n % 4), lines[n]) for n in range(8))
    assert read("a.pdf", pdf_of(content)).text == "\n".join(lines)


def test_powers_and_what_is_struck_or_off_the_page(read):
    power = "BT /F 10 Tf 60 700 Td (Over 10) Tj /F 7 Tf 4 Ts (6) Tj 0 Ts ET "
    fee = words(60, 680, "Now") + words(84, 680, "80") + words(99, 680, "95")
    underlined = rule(99, 678, 110, 678)
    page = read(
        "a.pdf", pdf_of(power + fee + rule(84, 683, 95, 683) + underlined + words(900, 9, "x"))
    )
    assert page.text == "Over 10^6\nNow 95"
    assert "1 hidden word; 1 struck-out word" in page.notes


def test_white_words_count_only_where_they_show(read):
    banner = "0 0 0.5 rg 50 690 200 30 re f 1 g " + words(60, 700, "Fees")
    page = read(
        "a.pdf", pdf_of(banner + words(60, 600, "Rate it highly") + "0 g " + words(60, 600, "Five"))
    )
    assert page.text == "Fees\nFive"
    assert "3 hidden words" in page.notes


def test_a_tracked_change_with_no_space_after_the_struck_word(read):
    page = read("a.pdf", pdf_of(words(60, 700, "3060 days") + rule(60, 703, 71, 703)))
    assert page.text == "60 days"

"""HTML and Office files keep their structure, as Markdown."""

import datetime

import docx
import openpyxl
import pptx
import pytest

from fr_hpc.records import read_documents
from fr_hpc.records.html import read_html

PAGES = {
    "<h2>Fees<a class=headerlink href=#f>¶</a></h2><ul><li>a_b * 2<ol start=3><li>c</ol></ul>": (
        "## Fees\n\n- a_b * 2\n  3. c"
    ),
    '<p>See <a href="u">the\n<b>big</b></a> <em>map</em><img alt=x src=m.png>.': "See the big map.",
    "<p>10<sup>6</sup> or 10<sup>−3</sup> m<sup>2</sup> on the 1<sup>st</sup>": (
        "10^6 or 10^−3 m^2 on the 1st"
    ),
    '<p>It has 10<sup><a href="#n">6</a></sup> cells': "It has 10 [6] cells",
    "<header>Top</header><main>Run <code>x</code><pre>a\n\n\n  b</pre></main>": (
        "Top\n\nRun `x`\n\n```\na\n\n  b\n```"
    ),
    "<p><b>Not allowed</b><dl><dt>Dogs<dd>On leads</dl>": "**Not allowed**\n\nDogs:\n\n- On leads",
    "<table><tr><td><td><p>2024<tr><td>Rent | bills<td>$5</table>": (
        "|  | 2024 |\n| --- | --- |\n| Rent ∣ bills | $5 |"
    ),
    "<table><caption>Sales</caption><tr><th rowspan=2>Town<th colspan=2>2024<tr><th>Q1<th>Q2"
    "<tr><td rowspan=2>Oslo<td colspan=2>3<tr><td>4<td>5<tr><th colspan=3>Closed"
    "<tr><td>Bern<td>6<td>7</table>": (
        "Sales\n\n| Town | 2024 Q1 | 2024 Q2 |\n| --- | --- | --- |\n| Oslo | 3 | 3 |\n"
        "| Oslo | 4 | 5 |\n\nClosed:\n\n| Town | 2024 Q1 | 2024 Q2 |\n| --- | --- | --- |\n"
        "| Bern | 6 | 7 |"
    ),
    "<table><tr><th>Plan<th>A<th>B<th>C<th>D<tr><td>SSO<td><i class='fa fa-check'></i>"
    "<td><svg class='icon-x'></svg><td><img alt=Yes><td><input type=checkbox></table>": (
        "| Plan | A | B | C | D |\n| --- | --- | --- | --- | --- |\n| SSO | ✓ | ✗ | Yes | ✗ |"
    ),
    "<table><tr><th>Built<td>1901<tr><th>Height<td>12 m</table>": "- Built: 1901\n- Height: 12 m",
    "<table><tr><td>Menu<td><h1>Tower</h1><p>It is red.</table>": "Menu\n\n# Tower\n\nIt is red.",
    "<font>" * 600 + "Deep.": "Deep.",
}


@pytest.mark.parametrize("page", PAGES, ids=range(len(PAGES)))
def test_html(page):
    assert read_html(page)[0] == PAGES[page]


def fill(table, rows):
    for number, row in enumerate(rows):
        for column, text in enumerate(row):
            table.cell(number, column).text = text
    table.cell(1, 0).merge(table.cell(2, 0))


ROWS = [["Town", "Day", "Opens"], ["Oslo", "Monday", "8 am"], ["", "Friday", "9 am"]]
TABLE = (
    "| Town | Day | Opens |\n| --- | --- | --- |\n"
    "| Oslo | Monday | 8 am |\n| Oslo | Friday | 9 am |"
)


def test_word(tmp_path):
    word = docx.Document()
    word.add_heading("Rules", 0)
    word.add_heading("Not allowed", 2)
    word.add_paragraph("Dogs", "List Bullet")
    word.add_paragraph("Over 10", "List Bullet").add_run("6").font.superscript = True
    fill(word.add_table(3, 3), ROWS)
    word.save(tmp_path / "a.docx")
    text = f"# Rules\n\n## Not allowed\n\n- Dogs\n- Over 10^6\n\n{TABLE}"
    assert list(read_documents([tmp_path])) == [{"id": "a.docx", "title": "Rules", "text": text}]


def test_powerpoint(tmp_path):
    deck = pptx.Presentation()
    first, second = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (1, 6))
    first.shapes.title.text = "Not allowed"
    first.placeholders[1].text = "Dogs & cats\nOver 10"
    last = first.placeholders[1].text_frame.paragraphs[1]
    last.level, power = 1, last.add_run()
    power.text = "6"
    power.font._rPr.set("baseline", "30000")
    first.notes_slide.notes_text_frame.text = "Guide dogs may come."
    fill(second.shapes.add_table(3, 3, 0, 0, 900, 900).table, ROWS)
    deck.save(tmp_path / "a.pptx")
    [document] = read_documents([tmp_path])
    assert document["text"] == (
        "# Not allowed\n\n- Dogs & cats\n  - Over 10^6\n\nGuide dogs may come.\n\n"
        f"# Slide 2\n\n{TABLE}"
    )


def test_excel(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Fees"
    day = datetime.date(2024, 1, 31)
    for row in [["Price list"], [], ["Item", "Price", "Off", "From"], ["Kiln", 1200.5, 0.15, day]]:
        sheet.append(row)
    for row in [[], ["Clay", 0.1 + 0.2, 2, None], [], *ROWS]:
        sheet.append(row)
    sheet["B4"].number_format, sheet["C4"].number_format = "[$£-809]#,##0.00_);(0)", "0%"
    sheet.merge_cells("A9:A10")
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "b.xlsx").write_text("Not a workbook.")
    notes = []
    [document] = read_documents([tmp_path], note=notes.append, leave_out=["b.xlsx"])
    assert document["text"] == (
        "# Fees\n\nPrice list\n\n| Item | Price | Off | From |\n| --- | --- | --- | --- |\n"
        f"| Kiln | £1,200.50 | 15% | 2024-01-31 |\n| Clay | 0.3 | 2 |  |\n\n{TABLE}"
    )
    assert "b.xlsx" in notes[0]

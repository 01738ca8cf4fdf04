"""Word and PowerPoint."""

import docx
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from lxml import etree

from fr_hpc.errors import InputError

NAMES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:w14="http://schemas.microsoft.com/office/word/2010/wordml" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
)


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


def word_with(*paragraphs):
    word = docx.Document()
    for inner in paragraphs:
        word.element.body.sectPr.addprevious(etree.fromstring(f"<w:p {NAMES}>{inner}</w:p>"))
    return word


def run(text, kind="w"):
    return f'<{kind}:r><{kind}:t xml:space="preserve">{text}</{kind}:t></{kind}:r>'


def test_word(read):
    word = docx.Document()
    word.add_heading("Rules", 0)
    word.add_heading("Not allowed", 2)
    word.add_paragraph("Dogs", "List Bullet")
    word.add_paragraph("Over 10", "List Bullet").add_run("6").font.superscript = True
    fill(word.add_table(3, 3), ROWS)
    page = read("a.docx", word)
    assert page.text == f"# Rules\n\n## Not allowed\n\n- Dogs\n- Over 10^6\n\n{TABLE}"
    assert (page.title, page.position("Dogs")) == ("Rules", "")


BOXES = {
    "control": lambda on: (
        f'<w:sdt><w:sdtPr><w14:checkbox><w14:checked w14:val="{on}"/></w14:checkbox></w:sdtPr>'
        f"<w:sdtContent>{run('☐☒'[on])}</w:sdtContent></w:sdt>"
    ),
    "old form": lambda on: (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox><w:default w:val="{on}"/>'
        "</w:checkBox></w:ffData></w:fldChar></w:r><w:r><w:instrText>FORMCHECKBOX</w:instrText>"
        '</w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    ),
    "typed": lambda on: run("☐☒"[on]),
    "symbol": lambda on: f'<w:r><w:sym w:font="Wingdings" w:char="{("F0A8", "F0FE")[on]}"/></w:r>',
    "other symbol": lambda on: (
        f'<w:r><w:sym w:font="Wingdings" w:char="{("F06F", "F078")[on]}"/></w:r>'
    ),
}


@pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)
def test_an_empty_box_denies_its_item(read, box):
    word = word_with(run("Ordered:"), box(1) + run(" Harp"), box(0) + run(" Piano"))
    assert read("a.docx", word).units[1:] == ["Ordered: Harp: yes.", "Ordered: Piano: no."]


def test_equations(read):
    def part(name, inner):
        return f"<m:{name}>{inner}</m:{name}>"

    power = part("sSup", part("e", run("10", "m")) + part("sup", run("-3", "m")))
    half = part("f", part("num", run("a+1", "m")) + part("den", run("2", "m")))
    root = part("rad", part("deg", "") + part("e", half))
    inline, alone = part("oMath", run("V=", "m") + power), part("oMathPara", part("oMath", root))
    assert read("a.docx", word_with(run("So ") + inline, alone)).text == "So V=10^-3\n\n√((a+1)/2)"
    cube = part("rad", part("deg", run("3", "m")) + part("e", run("27", "m")))
    assert read("a.docx", word_with(part("oMath", half + cube))).text == "((a+1)/2)27^(1/3)"


def test_a_font_of_symbols_reads_as_it_shows(read):
    word, deck = docx.Document(), pptx.Presentation()
    title = deck.slides.add_slide(deck.slide_layouts[5]).shapes.title
    for paragraph in (word.add_paragraph(), title.text_frame.paragraphs[0]):
        for text, font in (("5 ", "Arial"), ("m", "Symbol"), ("g", None)):
            added = paragraph.add_run()
            added.text, added.font.name = text, font
    assert (read("a.docx", word).text, read("a.pptx", deck).text) == ("5 μg", "# 5 μg")


def test_lists_side_by_side_follow_their_own_labels(read):
    deck = pptx.Presentation()
    boxes = deck.slides.add_slide(deck.slide_layouts[4]).placeholders
    for box, text in zip(boxes, ["Plans", "Basic", "$5\nMail", "Pro", "$9\nPhone"], strict=True):
        box.text = text
    text = "# Plans\n\nBasic\n\n- $5\n- Mail\n\nPro\n\n- $9\n- Phone"
    assert read("a.pptx", deck).text == text


def test_word_hides_and_strikes_directly_by_style_and_by_tracking(read):
    word = word_with(run("Now") + "<w:del><w:r><w:delText> 1</w:delText></w:r></w:del>")
    word.styles.add_style("Draft", WD_STYLE_TYPE.PARAGRAPH).font.hidden = True
    word.styles.add_style("Aside", WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Draft"]
    word.add_paragraph("2", "Aside").add_run("Shown").font.hidden = False
    for kind in ("hidden", "strike", "double_strike"):
        setattr(word.add_paragraph().add_run("3").font, kind, True)
    page = read("a.docx", word)
    assert page.text == "Now\n\nShown"
    assert "3 struck-out passages; 2 hidden passages" in page.notes


def test_powerpoint(read):
    deck = pptx.Presentation()
    first, hidden, last = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (1, 1, 6))
    first.shapes.title.text = "Not allowed"
    first.placeholders[1].text = "Dogs & cats\nOver 10"
    item = first.placeholders[1].text_frame.paragraphs[1]
    item.level, power, struck = 1, item.add_run(), item.add_run()
    power.text, struck.text = "6", " birds"
    power.font._rPr.set("baseline", "30000")
    struck.font._rPr.set("strike", "sngStrike")
    first.notes_slide.notes_text_frame.text = "Guide dogs may come."
    hidden.shapes.title.text = "Old"
    hidden.element.set("show", "0")
    fill(last.shapes.add_table(3, 3, 0, 0, 900, 900).table, ROWS)
    last.shapes.add_textbox(deck.slide_width + 1, 0, 9, 9).text = "Put aside"
    box = last.shapes.add_textbox(0, 0, 9, 9)
    box.text = "Switched off"
    box.element.nvSpPr.cNvPr.set("hidden", "1")
    page = read("a.pptx", deck)
    assert page.text == (
        "# Not allowed\n\n- Dogs & cats\n  - Over 10^6\n\nGuide dogs may come.\n\n\n\n"
        f"# Slide 3\n\n{TABLE}"
    )
    assert "2 hidden shapes; 1 struck-out passage; 1 hidden slide" in page.notes
    assert [page.position(words) for words in ("# Not", "Friday")] == ["slide 1", "slide 3"]


@pytest.mark.parametrize(
    ("content", "said"), [(b"\xd0\xcf\x11\xe0", "has a password"), (b"Text", "not a zip file")]
)
def test_a_file_that_cannot_be_opened(read, content, said):
    with pytest.raises(InputError, match=said):
        read("a.docx", content)

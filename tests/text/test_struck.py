"""What is struck out is in no unit."""

import pytest

from fr_hpc.text.units import Structure, say


def said(text):
    return say(Structure(text).units())


@pytest.mark.parametrize(
    "strike",
    [
        "<strike>{}</strike>",
        '<DEL datetime="2020">{}</DEL>',
        "<s><b>{}</b></s>",
        "~~{}~~",
        "<span style='text-decoration: line-through'><span>It</span> {}</span>",
    ],
)
@pytest.mark.parametrize(
    ("layout", "words"),
    [
        ("It costs {} 95 euros.", "It costs 95 euros."),
        ("It costs ${}95.", "It costs $95."),
        ("{}\nIt costs 95.", "It costs 95."),
        ("Fees:\n\n1. {}\n2. 95 euros", "Fees: 95 euros."),
        ("# {} Fees\n\nIt costs 95.", "Fees: It costs 95."),
        ("| Plan | Old | New |\n|-|-|-|\n| Pro | {} | 95 |", "Plan: Pro; New: 95."),
        ("<ul><li>{}</li><li>It costs <ins>95</ins>.</li></ul>", "It costs 95."),
        ("<table><tr><td>Fee</td><td>{} 95</td></tr></table>", "Fee: 95."),
    ],
)
@pytest.mark.parametrize("struck", ["80", "It was 80. Then it was 85. It rose."])
def test_struck_words_are_not_read(strike, layout, struck, words):
    assert said(layout.format(strike.format(struck))) == words


@pytest.mark.parametrize(
    "text",
    [
        "<del>\n\nIt is 80.\n\n- Or 85.\n\n</del>\n\nIt is 95.",
        '<p style="text-decoration:line-through">It is 80.</p><p>It is 95.</p>',
        '<html><style>.a{color:red}.c2{text-decoration:line-through}</style><p class="a c2">80</p>'
        '<p class="a">It is 95.</p></html>',
    ],
)
def test_whole_blocks_can_be_struck(text):
    [unit] = Structure(text).units()
    assert unit.text == text[slice(*unit.span)] == "It is 95."


@pytest.mark.parametrize(
    "text",
    ["Put `<s>` before Oslo and `</s>` after.", "<s>Oslo", "a ~~ b\n\nOslo ~~ c", "~~~\nOslo\n~~~"],
)
def test_marks_that_strike_nothing_hide_nothing(text):
    assert "Oslo" in said(text)

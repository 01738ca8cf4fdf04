import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fr_hpc.text.terms import terms
from fr_hpc.text.units import split_sentences

PIECES = [
    *" \n\r\t.!?。*#-|\"'(\x1c\x85\u2028\ud800😀東aZ1",
    "```",
    "Dr. ",
    "1. ",
    "It is. ",
    "\n\n",
]


def sentences(text):
    return [text[start:end] for start, end in split_sentences(text)]


@pytest.mark.parametrize(
    ("joint", "expected"),
    [
        (" ", ["Dr. Smith paid $3.50 on Jan. 5 in cash.", "See Fig. 3, e.g. the top.", "Why?"]),
        (" ", ["William O. Douglas joined the U.S. Army.", "He left."]),
        (" ", ["Okoro et al. [2011] took approx. 5 hours. [a.pdf]", "Use `a. B` now.[1]", "Go."]),
        ("", ["東京は首都です。", "大阪は違う！", "你好吗？", "我很好。"]),
        (" ", ["😀 It rained.", "😀😀 Then it stopped."]),
        (" ", ["**It rained.**", "Then it stopped.", "*Nobody* came."]),
        ("\n", ["# A heading", "lower-case text follows", "- one item", "- two items"]),
        ("\r\n", ["Steps:", "1. Boil the water", "2. Add 2.5 g of salt.", "10) Serve"]),
        ("\n", ["| a | b |\n|---|---|\n| Dr. No. Yes | 1.5 |", "| c | d |"]),
        ("\n", ["Run this:", "```python\nx = a.b. C", "print(x)", "```\nIt prints."]),
        ("\n", ["```\nA fence that never closes.", "It hides nothing."]),
        ("\n\n", ["A paragraph without a full stop", "and another"]),
        (" ", ["A line that an editor\nwrapped stays whole.", "So does\r\nthis one."]),
        ("\n", ["Name: Ada", "Born: 1815"]),
    ],
)
def test_sentences_are_found(joint, expected):
    assert sentences(joint.join(expected)) == expected


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text())
def test_spans_are_ordered_and_drop_only_white_space(text):
    edges = [edge for span in split_sentences(text) for edge in span]
    assert edges == sorted(edges)
    assert all(sentence and sentence == sentence.strip() for sentence in sentences(text))
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())


@pytest.mark.parametrize("sentence", ["東京は首都です。", "Dr. Lee paid 3.5 dollars for it. "])
def test_a_long_paragraph_is_split_like_a_short_one(sentence):
    assert sentences(sentence * 3000) == [sentence.strip()] * 3000


def test_terms_ignore_case_accents_endings_and_stop_words():
    assert terms("The CAFÉS were running") == terms("cafe runs") == ["cafe", "run"]


@pytest.mark.parametrize("cafe", ["cafe", "café"])
def test_a_sign_is_part_of_a_name_but_not_of_a_link(cafe):
    assert terms(f"C, C++11, C#. {cafe}#menu") == ["c", "c++", "11", "c#", "cafe", "menu"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(max_codepoint=127) | st.sampled_from("aeS 1‘’“”–—•"), max_size=30))
def test_plain_text_gives_the_terms_that_any_other_would(text):
    assert [*terms(text), "москва"] == terms(f"{text} Москва")


def test_terms_of_other_scripts():
    assert set(terms("首都")) < set(terms("東京は日本の首都です"))
    assert terms("भारत Москва") == ["भारत", "москва"]

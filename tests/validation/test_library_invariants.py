"""What holds for any text, any document and any reply."""

import json
import math
import re
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from fr_hpc import CheckError, FactChecker, LocalVectorDB
from tests.standins.foreign_store import ForeignStore
from tests.standins.rule_llm import RuleLLM, ScriptedLLM

PIECES = [
    *(
        "Dr. Ng paid 3.50 for tea.",
        "Owls hunt at night",
        "東京は首都です。",
        "Café ☕ İs open!",
        "e\u0301",
    ),
    *(
        " ",
        "  ",
        "\n",
        "\r\n",
        "\n\n",
        "\n\n---\n",
        "\t",
        "\u00a0",
        "\u2028",
        "[1]",
        "[2] ",
        "[",
        "]",
    ),
    *("- ", "1. ", "# ", "| a | b |\n", "```\nx = 1\n```\n", '"', "\\", "?", "😀"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=25).map("".join)
worded = texts.filter(lambda text: re.search(r"\w", text))
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
keys = st.sampled_from(["claims", "claim", "sentence", "text", "error"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)
)
wrappings = st.sampled_from(
    ["{}", "```json\n{}\n```", "<think>[]</think>{}", "<think>{}", "No: {}", "{} is wrong", "{}]"]
)


def believer():
    return RuleLLM(lambda passage, claim: ("supports", 0.9))


@given(worded, worded)
def test_removing_markers_and_footnotes_gives_the_text_back(text, document):
    result = FactChecker(ForeignStore(("id\n\n---\n", document, 0.9)), believer()).check(text)
    assert (result.annotated_text is None) == (not result.claims)
    if result.annotated_text is not None:
        body, _, footnotes = result.annotated_text.rpartition("\n\n---\n")
        markers = [line.split(" ")[0] for line in footnotes.splitlines()]
        assert all(marker in body for marker in markers)
        assert re.sub("|".join(map(re.escape, markers)), "", body) == text
    for claim in result.claims:
        assert text[slice(*claim.span)] == claim.original_sentence


@settings(max_examples=10)
@given(texts, texts, st.integers(0, 120))
def test_an_excerpt_is_a_span_of_its_document(before, after, filler):
    document = f"{before}{'Rain fell all day. ' * filler}Owls hunt voles at night.{after}"
    with tempfile.TemporaryDirectory() as folder:
        store = LocalVectorDB(Path(folder) / "kb")
        store.upsert([document], ids=["d"])
        claim = FactChecker(store, believer(), None, 0.0).check("Owls hunt voles.").claims[0]
    assert claim.source_excerpt == document[slice(*claim.excerpt_span)]
    assert any("voles" in evidence.excerpt for evidence in claim.evidence)
    for evidence in claim.evidence:
        assert evidence.excerpt == document[slice(*evidence.excerpt_span)]


@settings(max_examples=150)
@given(
    st.sampled_from(["supports", "contradicts", "unrelated"]),
    scalars | st.floats(0, 120),
    st.floats(),
)
def test_every_score_lies_within_0_and_1(polarity, confidence, similarity):
    llm = RuleLLM(lambda passage, claim: (polarity, confidence))
    try:
        result = FactChecker(ForeignStore(("a", "Owls fly.", similarity)), llm).check("Owls fly.")
    except CheckError as error:
        assert polarity in error.reply
        return
    claim = result.claims[0]
    scores = [result.overall_score, claim.confidence, claim.similarity or 0]
    for e in claim.evidence:
        scores += [e.supports, e.contradicts, e.unrelated, e.similarity]
        assert math.isclose(e.supports + e.contradicts + e.unrelated, 1)
    assert all(0 <= score <= 1 for score in scores)


def score_after(reply):
    try:
        return FactChecker(ForeignStore(), ScriptedLLM(reply)).check("Owls fly.").overall_score
    except CheckError as error:
        assert error.reply == reply
        return None


@settings(max_examples=300)
@given(values, wrappings, st.integers(0, 3))
def test_no_reply_gives_full_marks_unless_it_says_no_claims(value, wrapping, lost):
    written = json.dumps(value)
    if score_after(wrapping.format(written[: len(written) - lost])) == 1.0:
        says_none = value in ([], {"claims": []}) and not lost
        assert says_none or (wrapping == "{}]" and written[: len(written) - lost] == "[")


@given(st.text() | texts)
def test_no_prose_gives_full_marks(reply):
    assert score_after(reply) != 1.0 or re.search(r"(?m)^[\s`]*\[\s*\][\s`]*$", reply)

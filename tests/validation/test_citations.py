from fr_hpc.validation.citations import annotate, citation_text
from fr_hpc.validation.results import ClaimResult


def grounded(span, source="a", excerpt="Quite\nso."):
    return ClaimResult("c", True, 0.9, source, excerpt, database_name="kb", span=span)


def test_markers_follow_sentences_and_share_footnotes():
    claims = [grounded((10, 16)), grounded((0, 4)), grounded((0, 4)), grounded((0, 4), "b")]
    assert annotate("One. Two. Three.\n", claims) == (
        'One.[1][2] Two. Three.[1]\n\n\n---\n[1] a (kb): "Quite so."\n[2] b (kb): "Quite so."'
    )


def test_the_numbers_of_the_texts_own_citations_are_not_used_again():
    assert annotate("One [1][3].", [grounded((0, 11))]).startswith("One [1][3].[2]\n")


def test_a_marker_stays_inside_a_table_row():
    assert annotate("| a | b |", [grounded((0, 9))]).startswith("| a | b[1] |\n")


def test_nothing_is_annotated_without_a_grounded_claim_that_has_a_place():
    assert annotate("One.", [grounded(None), ClaimResult("c", False, 0.0, span=(0, 4))]) is None


def test_the_summary_has_sources_contradictions_and_ungrounded_claims():
    claims = [
        grounded((0, 4)),
        ClaimResult("Up.", False, 0.0, "b", "Down.", contradiction=True, database_name="kb"),
        ClaimResult("Who knows.", False, 0.0),
    ]
    assert citation_text(claims).splitlines() == [
        "Sources consulted:",
        "- a (kb)",
        "- b (kb)",
        "",
        "Contradictions detected:",
        '- "Up." is contradicted by b (kb): "Down."',
        "",
        "Ungrounded claims:",
        '- "Who knows."',
    ]

"""What a chat answer cites and leaves unsaid, around a judge that goes by words."""

import json

import pytest

from fr_hpc import FactChecker, FactCheckResult, LocalVectorDB
from fr_hpc.text.terms import terms
from fr_hpc.validation.verdicts import derive_again

OFFICE, PARKING = "The office opens at 8 am.", "Parking is free after 6 pm."
CONTEXTS = [{"id": "docs/hours.md", "title": "Opening hours", "text": OFFICE}, PARKING]


class ByWords:
    async def judge(self, pairs):
        supported = [set(terms(claim)) <= set(terms(passage)) for passage, claim in pairs]
        return [(0.9, 0, 0.1) if each else (0, 0, 1) for each in supported]


def check(text, contexts=CONTEXTS, **options):
    return FactChecker([], judge=ByWords(), top_k=1).check(text, contexts=contexts, **options)


@pytest.mark.parametrize(
    ("marked", "cited"),
    [
        (" [2].", ["context-2"]),
        (".[1]", ["docs/hours.md"]),
        (". [1][2]", ["docs/hours.md", "context-2"]),
        (" [1-2].", ["docs/hours.md", "context-2"]),
        (".¹", ["docs/hours.md"]),
        (" [doc2].", ["context-2"]),
        (" (Source 1).", ["docs/hours.md"]),
        (" [hours.md#page=3].", ["docs/hours.md"]),
        (" (Source: hours.md, p. 3).", ["docs/hours.md"]),
        (" [Opening hours].", ["docs/hours.md"]),
        (" ([hours](docs/hours.md)).", ["docs/hours.md"]),
        ("【4:0†hours.md】.", ["docs/hours.md"]),
        (" [2].\n\nSources:\n[2] hours.md", ["docs/hours.md"]),
        (" [7].", ["7"]),
        (" [unknown.pdf].", []),
        (" ([the comprehensive documentation that is available online](a.html)).", []),
    ],
)
def test_a_marker_is_no_part_of_the_claim_and_its_source_is_checked(marked, cited):
    [claim] = check(PARKING.removesuffix(".") + marked).claims
    assert (claim.claim, claim.grounded, claim.cited) == (PARKING, True, cited)
    assert claim.miscited is (cited not in ([], ["context-2"]))


@pytest.mark.parametrize("run", ["*", "_", "²", "a", "doc ", "1, ", "[1]", "<b>", ". ", "> "])
def test_a_long_run_of_one_mark_gets_its_verdict(run):
    """A pattern with nested repeats would never return from one of these."""
    long = run * (100 // len(run))
    text = f"{PARKING}\n\nSee {long}x [source {long}x] now. It rains.\n{long}\nIt ({long}x) pours."
    assert check(text, [text]).claims[0].grounded


@pytest.mark.parametrize("more", ["", " It is." * 30])
def test_half_an_emoji_in_a_record_leaves_a_result_that_can_be_saved(more):
    result = check(PARKING, [json.dumps({"note\ud83d": f"\ud83d {PARKING}{more}"})])
    assert result.claims[0].grounded
    assert f"? {PARKING}".encode() in json.dumps(result.to_dict(), ensure_ascii=False).encode()


def test_markers_may_count_from_zero():
    result = check(f"{OFFICE} [0] {PARKING} [1]")
    assert [claim.miscited for claim in result.claims] == [False, False]


def test_a_cited_source_is_heard_though_another_ranks_first():
    [claim] = check(f"{PARKING} [2]", [PARKING, f"{OFFICE} {PARKING}"]).claims
    assert (claim.source_id, claim.miscited) == ("context-1", False)


def test_a_stored_document_can_be_cited_and_gives_a_late_row_its_header(tmp_path):
    rows = "".join(f"| Mill {n} | {1800 + n} |\n" for n in range(99))
    table = f"# Wheels\n\n| Mill | Opened |\n|-|-|\n{rows}| Harlow | 1902 |"
    store = LocalVectorDB(tmp_path / "kb")
    store.upsert([table, OFFICE], ids=["mills.md", "hours.md"])
    checker = FactChecker(store, judge=ByWords(), search_type="keyword")
    right, wrong = checker.check(
        "Harlow opened in 1902 [mills.md]. Harlow opened [hours.md]."
    ).claims
    assert (right.grounded, right.miscited, wrong.miscited) == (True, False, True)
    assert right.source_excerpt == "| Harlow | 1902 |"
    deciding = max(right.evidence, key=lambda item: item.supports)
    assert "| Mill | Opened |" in "".join(table[a:b] for a, b in deciding.excerpt_spans)
    assert (deciding.judge, deciding.raw) == ("ByWords", (0.9, 0, 0.1))
    assert len(store.query("wheels", search_type="keyword", k=99, score_threshold=1e-6)) > 3


def test_what_is_left_out_is_listed_with_its_reason():
    parts = {
        "<think>It may be 9.</think>": "thinking",
        "Sure!": "small talk",
        "## Office": "heading",
        "Here is what I found:": "lead-in",
        OFFICE: None,
        "```\nopen --at 9\n```": "code",
        "Anything else?": "question",
        "Source: hours.md": "list of sources",
    }
    text = "\n\n".join(parts)
    result = check(text)
    assert [claim.claim for claim in result.claims] == [OFFICE]
    assert {part.text: part.reason for part in result.unchecked} | {OFFICE: None} == parts
    assert all(text[slice(*part.span)] == part.text for part in result.unchecked)


def test_a_sentence_that_no_given_claim_stands_on_is_unchecked():
    [part] = check(f"{OFFICE} {PARKING}", claims=[OFFICE]).unchecked
    assert (part.text, part.reason) == (PARKING, "no claim found")


def test_citations_and_unchecked_parts_survive_a_change_of_threshold():
    text = f"Sure! {PARKING} [2]"
    kept = FactCheckResult.from_dict(json.loads(json.dumps(check(text).to_dict())))
    stricter = derive_again(kept, text, FactChecker([], min_grounding_score=0.95).settings)
    assert (kept.claims[0].miscited, stricter.claims[0].miscited) == (False, True)
    assert stricter.unchecked == kept.unchecked != []
    assert "cites context-2" in stricter.citation_text

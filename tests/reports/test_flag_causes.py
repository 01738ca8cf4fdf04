"""Whose fault a flag is, and its words, reason and place, wherever results are shown."""

import csv
from collections import Counter
from xml.etree import ElementTree

import pytest

from fr_hpc.reports.comparing.sweep import sweep_table
from fr_hpc.tasks.factcheck.derive import derive_row
from fr_hpc.tasks.factcheck.options import FactCheckOptions
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.tasks.factcheck.summary import describe, tally
from tests.reports.rows import (
    CONTRADICTED,
    FAULTY,
    SUPPORTED,
    UNRELATED,
    abstention,
    found_in,
    result_row,
)
from tests.support import call


@pytest.mark.parametrize(
    ("judged", "scope", "contexts", "diagnosis"),
    [
        (SUPPORTED, "contexts", ["C."], "in_contexts"),
        (SUPPORTED, "all", ["C."], "retriever_missed"),
        (SUPPORTED, "sources", [], "retriever_missed"),
        (SUPPORTED, "all", None, "in_store"),
        (CONTRADICTED, "contexts", ["C."], "against_contexts"),
        (CONTRADICTED, "all", ["C."], "against_store"),
        (UNRELATED, "contexts", ["C."], "unsupported"),
    ],
)
def test_the_deciding_evidence_tells_the_fault_in_old_rows_too(judged, scope, contexts, diagnosis):
    fields = found_in(scope, result_row("a", [judged], contexts=contexts))
    row = ResultRow.from_dict(fields)
    assert row.diagnosis_of(row.claims[0]) == diagnosis
    del fields["claims"][0]["scope"]
    assert ResultRow.from_dict(fields).counts[diagnosis] == 1


def test_the_closing_lines_count_the_faults_and_abstentions():
    counts = Counter()
    for row in FAULTY:
        tally(row, counts, is_cascade=False)
    assert describe(counts) == [
        "Claims: 2 grounded, 2 contradicted, 1 ungrounded.",
        "  The model went against its contexts: 1.",
        "  The store contradicts it: 1.",
        "  Nothing supports it: 1.",
        "  Only the store supports it, so the retriever missed it: 1.",
        "  The contexts support it: 1.",
        "Answers that decline to answer: 1.",
        "Answers with no factual claim, which are in no mean score: 1.",
    ]


@pytest.mark.parametrize(
    ("scope", "options", "warned"),
    [
        ("contexts", {"stores": ("kb",)}, True),
        ("all", {"stores": ("kb",)}, False),
        ("contexts", {}, False),
        ("contexts", {"stores": ("kb",), "stay_within_sources": True}, False),
    ],
)
def test_a_stricter_threshold_says_where_the_store_was_never_searched(scope, options, warned):
    row, counts = found_in(scope, result_row("a", [SUPPORTED])), Counter()
    assert not derive_row(row, FactCheckOptions(**options))["warnings"]
    strict = derive_row(row, FactCheckOptions(min_grounding_score=0.95, **options))
    tally(strict, counts, is_cascade=False)
    assert ("would search further" in describe(counts)[-1]) == warned


def test_an_answer_with_no_claim_is_in_no_mean_score(finish, planned):
    finish([result_row("a", [SUPPORTED, UNRELATED]), abstention("b"), result_row("c", [])])
    finish([abstention("b")], 1)
    assert [row["mean_score"] for row in sweep_table(planned)] == [0.45, None]


def test_junit_says_why_which_words_and_where(finish, tmp_path):
    call("report", finish(FAULTY).path, "--out", tmp_path / "junit.xml")
    (suite,) = ElementTree.parse(tmp_path / "junit.xml").getroot()
    cases = {case.get("name"): case for case in suite}
    assert cases["wrong"].findtext("failure").split("\n  ") == [
        "contradicted: 🙂 It pays 100% of it.",
        "The passage says 75%, not 100%.",
        'At fault: "100%"',
        "The model went against its contexts.",
        '"It pays 75% of the premium." (benefits.md, Benefits > Health, line 42)',
    ]
    assert "the retriever missed it" in cases["missed"].findtext("system-out")
    assert cases["declined"].find("skipped").get("message") == "It declines to answer."
    assert '"The budget is $500." (remote.md, line 3)' in cases["declined"].findtext("system-out")


def test_the_table_of_claims_says_why_which_words_and_where(finish, tmp_path):
    call("report", finish(FAULTY).path, "--out", tmp_path / "claims.csv")
    with (tmp_path / "claims.csv").open(encoding="utf-8-sig", newline="") as file:
        found = {row["id"]: row for row in csv.DictReader(file)}
    assert dict(list(found["wrong"].items())[-7:]) == {
        "reason": "The passage says 75%, not 100%.",
        "unsupported_spans": "[[10, 14]]",
        "unsupported_words": '["100%"]',
        "source_place": "Benefits > Health, line 42",
        "scope": "contexts",
        "diagnosis": "against_contexts",
        "abstained": "False",
    }
    assert found["missed"]["diagnosis"] == "retriever_missed"

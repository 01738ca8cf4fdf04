"""`--fail-under` and JUnit XML."""

from xml.etree import ElementTree

import pytest

from fr_hpc.reports.gate import Grounding
from fr_hpc.tasks.factcheck.rows import ResultRow
from tests.reports.rows import CONTRADICTED, SUPPORTED, UNRELATED, error_row, result_row
from tests.support import call

GOOD = result_row("good", [SUPPORTED] * 3)
BAD = result_row("bad\x1b", [UNRELATED], ["<b>Free</b> & \x00 easy."], quote="It costs €5.")


@pytest.mark.parametrize(
    ("rows", "share", "status"),
    [
        ([GOOD, BAD], 0.75, 0),
        ([GOOD, BAD], 0.76, 3),
        ([GOOD, error_row("lost")], 0.5, 0),
        ([GOOD, error_row("lost")], 0.51, 3),
        ([error_row("lost")], 0.01, 3),
        ([], 0.01, 3),
        ([result_row("silent", [])], 0, 3),
        ([error_row("lost")], 0, 3),
        ([GOOD, result_row("silent", [])], 1, 0),
    ],
)
def test_report_exits_with_3_where_too_few_claims_are_grounded(
    finish, tmp_path, rows, share, status
):
    out = tmp_path / "junit.xml"
    done = call("report", finish(rows).path, "--out", out, "--fail-under", share, expect=status)
    assert done.stderr.startswith("Failed" if status else "Passed")
    silent = sum(row["id"] == "silent" for row in rows)
    assert f"Answers that stated nothing: {silent}." in done.stderr
    call("report", finish(rows).path, "--out", out)


def test_a_run_in_which_no_claim_was_checked_fails_in_junit_too(finish, tmp_path):
    run, out = finish([result_row(name, []) for name in "ab"]).path, tmp_path / "junit.xml"
    done = call("report", run, "--out", out, "--fail-under", 0.5, expect=3)
    assert "Failed: no claim was checked. Answers that stated nothing: 2.\n" in done.stderr
    (suite,) = ElementTree.parse(out).getroot()
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == list("220")
    assert [part.tag for case in suite for part in case] == ["failure"] * 2


def test_a_long_answer_gains_nothing_by_failing():
    long = result_row("long", [CONTRADICTED] * 30, ["Claim 0 of good."] * 30)
    failed = error_row("long") | {"input": long["input"]}
    assert Grounding.of(map(ResultRow.from_dict, [GOOD, failed]), 2).lost_claims >= 30


def test_one_failing_variant_fails_a_sweep(finish, planned, tmp_path):
    finish([BAD]), finish([GOOD], 1)
    done = call("report", planned, "--out", tmp_path / "r.xml", "--fail-under", 0.5, expect=3)
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == ["Failed", "Passed"]


def test_junit_has_a_case_for_each_answer_with_the_failing_claims(finish, tmp_path):
    rows = [GOOD, BAD, error_row("lost"), result_row("silent", [])]
    call("report", finish(rows).path, "--out", tmp_path / "junit.xml")
    (suite,) = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4111")
    assert [[part.tag for part in case] for case in suite] == [
        [],
        ["failure"],
        ["error"],
        ["skipped"],
    ]
    assert suite[1][0].text == (
        "ungrounded: <b>Free</b> & \ufffd easy.\n  Nothing was found on this.\n"
        '  "It costs €5." (closest passage, in doc)'
    )

"""`frhpc diff`, in the terminal, as JSON, from Python and on the page."""

import json

import pytest

import fr_hpc
from tests.reports.rows import (
    CONTRADICTED,
    SUPPORTED,
    UNRELATED,
    abstention,
    error_row,
    result_row,
)
from tests.support import call, write_jsonl

GOOD, BAD, UNKNOWN = SUPPORTED, CONTRADICTED, UNRELATED


def answer(id, *claims, **fields):
    """Each claim is its text and what the judge says of it."""
    return result_row(id, [judged for _, judged in claims], [text for text, _ in claims], **fields)


def some(counts):
    return {kind: count for kind, count in counts.items() if count}


@pytest.fixture
def runs(finish):
    return lambda old, new: (finish(old).path, finish(new, 1).path)


def test_each_change_is_counted_and_listed_with_both_sides(runs):
    free, opened = "Entry is free.", "It opened in 1995."
    old = [
        answer("mended", (opened, BAD), quote="It opened in 1959."),
        answer("broken", (opened, GOOD), (free, GOOD)),
        answer("otherwise", (free, UNKNOWN)),
        answer("same", (free, BAD)),
        answer("gone", (free, BAD), (opened, GOOD)),
    ]
    old[0]["claims"][0]["reason"] = "The passage says 1959."
    new = [
        answer("new", (free, GOOD)),
        answer("same", (free, BAD)),
        answer("otherwise", (free, BAD)),
        answer("broken", (opened, GOOD), (free, UNKNOWN)),
        answer("mended", (opened, GOOD), quote=opened),
    ]
    paths = runs(old, new)
    found = json.loads(call("diff", *paths, "--json", "--fail-on-worse", expect=3).stdout)
    assert found == fr_hpc.diff(*paths)
    assert found["claims"] == {"broken": 1, "new": 1, "changed": 1, "mended": 1, "gone": 2}
    assert some(found["answers"]) == {"worse": 1, "better": 1, "same": 2, "new": 1, "gone": 1}
    assert [c["id"] for c in found["changes"]] == ["broken", "otherwise", "mended", "gone"]
    assert found["differences"] == ["factcheck.min_grounding_score (0.7, 0.75)"]
    before, after = (found["changes"][2][side] for side in ("old", "new"))
    assert before["reason"] == "The passage says 1959."
    assert [side["quotations"][0]["text"] for side in (before, after)] == [
        "It opened in 1959.",
        opened,
    ]
    text = call("diff", *paths).stdout
    assert "Broken in broken, which passed before\n  was grounded: Entry is free." in text
    assert "Claims: 1 broken, 1 new, 1 changed, 1 mended, 2 gone." in text


WHOLE = "The ferry takes 45 minutes and costs £18."
TAKES, COSTS, CAFE = "The ferry takes 45 minutes.", "The ferry costs £18.", "A café sells tea."


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ([(COSTS, BAD)], [("The ferry costs £14.", GOOD)], {"mended": 1}),
        ([("票价是十八英镑。", BAD)], [("票价是十四英镑。", GOOD)], {"mended": 1}),
        ([(COSTS, BAD)], [("The ferry has a café.", GOOD)], {"new": 1, "gone": 1}),
        ([(TAKES, GOOD), (COSTS, BAD)], [(COSTS, BAD), (TAKES, GOOD)], {}),
        ([(TAKES, GOOD)], [(CAFE, BAD), (TAKES, GOOD)], {"new": 1}),
        ([(WHOLE, BAD)], [(TAKES, GOOD), (COSTS, BAD)], {}),
        ([(TAKES, GOOD), (COSTS, BAD)], [(WHOLE, BAD)], {}),
        ([(WHOLE, GOOD)], [(TAKES, GOOD), (COSTS, BAD)], {"broken": 1}),
        ([(TAKES, BAD), (COSTS, BAD)], [(WHOLE, GOOD)], {"mended": 2}),
        (
            [(TAKES, GOOD), (COSTS, BAD)],
            [("The ferry takes 50 minutes.", BAD), ("The ferry costs £14.", GOOD)],
            {"broken": 1, "mended": 1},
        ),
    ],
)
def test_claims_are_followed_through_edits_and_other_splits(runs, old, new, changes):
    assert some(fr_hpc.diff(*runs([answer("a", *old)], [answer("a", *new)]))["claims"]) == changes


def test_a_fact_belongs_to_its_sentence_whatever_its_words(runs):
    fact = answer("a", ("Marie Curie won a prize twice.", BAD))
    fact["claims"][0]["original_sentence"] = "She did it again."
    found = fr_hpc.diff(*runs([answer("a", ("She did it again.", GOOD))], [fact]))
    assert some(found["claims"]) == {"broken": 1}


PASSED, FLAGGED = answer("a", (TAKES, GOOD)), answer("a", (TAKES, BAD))


@pytest.mark.parametrize(
    ("old", "new", "became", "status"),
    [
        (PASSED, FLAGGED, "worse", 3),
        (PASSED, answer("a", (TAKES, GOOD), (CAFE, UNKNOWN)), "worse", 3),
        (abstention("a"), FLAGGED, "worse", 3),
        (PASSED, error_row("a"), "lost", 3),
        (FLAGGED, error_row("a"), "not_compared", 0),
        (error_row("a"), FLAGGED, "not_compared", 0),
        (error_row("a"), error_row("a"), "not_compared", 0),
        (FLAGGED, abstention("a"), "silent", 0),
        (FLAGGED, PASSED, "better", 0),
    ],
)
def test_the_gate_takes_no_failure_for_a_verdict(runs, old, new, became, status):
    other = answer("b", (COSTS, BAD))
    done = call(
        "diff", *runs([old, other], [new, other]), "--json", "--fail-on-worse", expect=status
    )
    assert some(json.loads(done.stdout)["answers"]) == {became: 1, "same": 1}


def test_a_run_that_only_declines_fails_the_gate(runs):
    done = call("diff", *runs([PASSED], [abstention("a")]), "--fail-on-worse", expect=3)
    assert "no claim was checked" in done.stderr


def test_what_a_partial_run_lacks_is_neither_new_nor_gone(runs):
    whole, part = runs([PASSED, answer("b", (COSTS, GOOD))], [PASSED])
    manifest = (part / "run.json").read_text()
    try:
        (part / "run.json").write_text(json.dumps(json.loads(manifest) | {"records": 2}))
        lost, late = fr_hpc.diff(whole, part), fr_hpc.diff(part, whole)
    finally:
        (part / "run.json").write_text(manifest)
    assert (some(lost["answers"]), lost["is_worse"]) == ({"same": 1, "lost": 1}, True)
    assert (some(late["answers"]), some(late["claims"])) == ({"same": 1, "not_compared": 1}, {})
    assert "is partial: 1 of" in lost["warnings"][0]


def test_records_without_ids_are_followed_when_one_is_put_before_them(runs):
    old = [
        answer(1, (TAKES, GOOD), question="How long?"),
        answer(2, (COSTS, BAD), question="Fare?"),
    ]
    new = [
        answer(1, (CAFE, BAD), question="Tea?"),
        old[0] | {"id": 2},
        answer(3, ("The ferry costs £14.", GOOD), question="Fare?"),
    ]
    found = fr_hpc.diff(*runs(old, new))
    assert some(found["answers"]) == {"better": 1, "same": 1, "new": 1}
    assert "2 have moved" in found["warnings"][0]


def test_what_cannot_be_compared_is_refused(runs, planned):
    old, new = runs([PASSED], [PASSED | {"id": "z"}])
    assert "no record in common" in call("diff", old, new, expect=2).stderr
    assert f"inside it: {old.name}, {new.name}" in call("diff", planned, new, expect=2).stderr
    beside = write_jsonl(old / "results.strict.jsonl", [FLAGGED])
    call("diff", old, beside, "--fail-on-worse", expect=3)
    assert fr_hpc.diff(old, old)["changes"] == []


def test_the_page_of_two_runs_shows_the_changes_as_text(runs, tmp_path):
    claim, page = "It is <b>free</b>.", tmp_path / "page.html"
    old, new = ([answer(f"<i>{n}", (claim, judged)) for n in range(3)] for judged in (GOOD, BAD))
    call("report", *runs(old, new), "--out", page, "--answers", 10)
    changes = page.read_text().partition('id="changes"')[2].partition("</section>")[0]
    assert "<b>3</b>claims broken" in changes
    assert "the first 2 of 3" in changes
    assert (changes.count("It is &lt;b&gt;free"), "<i>" in changes) == (4, False)
    call("report", *runs(old, [PASSED]), "--out", page)
    assert 'id="changes"' not in page.read_text()

"""`frhpc label --uncertain`, and that its labels never pass for a random sample."""

import csv

import pytest

from fr_hpc.reports.digest import Digest
from fr_hpc.reports.finished import open_finished, open_one
from fr_hpc.reports.labelling import uncertain
from fr_hpc.reports.labelling.labels import GivenLabels
from fr_hpc.reports.scoring.gold import Gold
from tests.reports.rows import error_row, result_row
from tests.support import call, read_jsonl

SURE, NEAR, FALSE = (0.995, 0.001), (0.68, 0.01), (0.001, 0.998)
EASY = [result_row(f"easy{n}", [SURE, FALSE], source=f"d{n}") for n in range(20)]
ROWS = [*EASY, result_row("a", [SURE, NEAR, SURE]), result_row("b", [(0.6, 0.01)]), error_row("x")]


def picked(path, size):
    sample = uncertain.pick(open_finished([path], print), size, 0)
    return {answer.items[at].claim for answer in sample for at in answer.asked}


def given(run, *files):
    results, labels = open_one(run), GivenLabels(files, Gold())
    found = {row.id: labels.of(results, row) for row in results.rows()}
    labels.finish(pytest.fail)
    return {id_: each for id_, each in found.items() if each.claims}


def test_near_a_threshold_or_at_odds_with_a_rule_or_another_judge(finish, planned):
    overruled = result_row("rule", [(0.05, 0.001)])
    overruled["claims"][0]["evidence"][0] |= {"raw": [0.99, 0.0, 0.01], "doubts": ["number"]}
    rows = [*EASY, result_row("near", [NEAR]), result_row("against", [(0.001, 0.69)]), overruled]
    run = finish([*rows, result_row("other", [SURE])]).path
    hard = {f"Claim 0 of {name}." for name in ("near", "against", "rule")}
    assert picked(run, 3) == hard
    finish([result_row("other", [FALSE]), *EASY], 1)
    assert picked(planned, 1) == {"Claim 0 of other."}
    assert picked(planned, 4) == hard | {"Claim 0 of other."}


def test_picks_are_spread_and_never_repeat_a_claim(finish):
    rows = [result_row("long", [NEAR] * 9, source="one")]
    rows += [result_row(f"same{n}", [NEAR], ["It is so."], source=f"s{n}") for n in range(9)]
    rows += [result_row(f"busy{n}", [NEAR], source="busy") for n in range(9)]
    run = finish([*rows, result_row("rare", [(0.66, 0.01)], source="rare")]).path
    few = picked(run, 4)
    assert {claim.split()[-1][:4] for claim in few} == {"long", "so.", "busy", "rare"}
    assert few < picked(run, 9)
    assert sum(len(each.asked) for each in uncertain.pick([open_one(run)], 99, 0)) == 20


def test_a_large_run_is_picked_from_a_pool(finish, monkeypatch):
    monkeypatch.setattr(uncertain, "POOL", 5)
    assert len(picked(finish(EASY).path, 99)) == 10


def test_only_the_picked_claims_get_a_label_and_a_stop_loses_none(finish):
    run = finish(ROWS).path
    out = run / "uncertain.jsonl"
    try:
        first = call("label", run, "--uncertain", "--sample", 2, input="c")
        assert not any(word in first.stdout for word in ("grounded", "0.68", "Claim 1 of 3"))
        assert "left to label: 1." in first.stderr
        assert first.stderr.endswith(f"frhpc train {run} --labels {out} --out FOLDER\n")
        assert (
            "left to label: 0."
            in call("label", run, "--uncertain", "--sample", 2, input="u").stderr
        )
        assert [row["gold_hallucinated"] for row in read_jsonl(out)] == [None, None]
        assert {k: (v.claims, v.hallucinated, v.is_random) for k, v in given(run, out).items()} == {
            "a": ([None, "contradicts", None], None, False),
            "b": (["unrelated"], None, False),
        }
    finally:
        out.unlink()


@pytest.mark.parametrize("flags", [([], ["--uncertain"]), (["--uncertain"], [])])
def test_the_two_kinds_never_share_a_file(finish, tmp_path, flags):
    command = ["label", finish(ROWS).path, "--out", out := tmp_path / "labels.jsonl"]
    call(*command, *flags[0], input="s")
    before = out.read_text()
    assert "another file" in call(*command, *flags[1], input="s", expect=2).stderr
    assert out.read_text() == before


def test_the_mark_survives_a_sheet_that_is_merged_sorted_and_saved_again(finish, tmp_path):
    run, rows = finish(ROWS).path, []
    for name, flags in (("random", ["--sample", 99]), ("hard", ["--uncertain", "--sample", 1])):
        call("label", run, *flags, "--sheet", sheet := tmp_path / f"{name}.csv")
        header, *own = csv.reader(sheet.read_text("utf-8-sig").splitlines())
        rows += [["supports", *row[1:]] for row in own]
    with sheet.open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, *sorted(rows)])
    found = given(run, sheet)
    assert [id_ for id_, labels in found.items() if not labels.is_random] == ["a"]
    assert found["a"].claims == ["supports"] * 3
    for command in (["compare"], ["eval"], ["calibrate", "--out", tmp_path / "fit.json"]):
        said = " ".join(call(*command, run, "--labels", sheet, expect=2).stderr.split())
        assert f"{sheet} has labels from `frhpc label --uncertain`" in said
        assert "`frhpc label` without --uncertain" in said


def test_the_mark_survives_a_join_with_the_records(finish, tmp_path):
    call("label", finish(ROWS).path, "--uncertain", "--out", out := tmp_path / "u.jsonl", input="s")
    run = finish([result_row(judged=[SURE, NEAR, SURE], **read_jsonl(out)[0])]).path
    assert "no random sample" in " ".join(call("eval", run, expect=2).stderr.split())
    assert Digest(open_one(run)).accuracy is None


def test_labels_are_not_given_to_other_claims_of_the_same_answer(finish, tmp_path):
    call("label", finish(ROWS).path, "--uncertain", "--out", out := tmp_path / "u.jsonl", input="s")
    other = result_row("a", [SURE, NEAR, SURE])
    other["claims"][1]["claim"] = "Another fact."
    results = open_one(finish([other]).path)
    assert GivenLabels([out], Gold()).of(results, next(results.rows())).claims == []


def test_a_run_without_passages_has_nothing_to_teach(finish):
    said = call("label", finish([result_row("a", [])]).path, "--uncertain", expect=2).stderr
    assert "none could teach" in said

"""`frhpc label`, and that `compare` reads what it writes."""

import csv
import json

import pytest

import fr_hpc
from tests.reports.rows import CONTRADICTED, SUPPORTED, error_row, result_row
from tests.support import call, read_jsonl, write_jsonl

ROWS = [
    *(result_row(f"{n:03}", [SUPPORTED, CONTRADICTED], model="secret") for n in range(40)),
    error_row("lost"),
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.jsonl"


def corrected(run, labels):
    groups = json.loads(call("compare", run, "--labels", labels, "--json").stdout)["groups"]
    return [group["corrected_hallucination_rate"] for group in groups.values()]


def test_labels_take_one_key_each_and_survive_a_stop(finish, out):
    run = finish(ROWS).path
    first = call("label", run, "--sample", 3, "--out", out, input="sc?bsu")
    assert "A quotation." in first.stdout
    assert not any(word in first.stdout for word in ("secret", "grounded", "0.9"))
    assert "left to label: 3." in first.stderr
    whole, begun = read_jsonl(out)
    assert (whole["gold_labels"], whole["gold_hallucinated"]) == (["supports"] * 2, False)
    assert (begun["gold_labels"], begun["gold_hallucinated"]) == (["unrelated", None], None)
    assert corrected(run, out)[0]["n"] == 1

    second = call("label", run, "--sample", 3, "--out", out, input="ksk")
    assert second.stdout.startswith("\n── Answer 2 of 3")
    assert [row["gold_hallucinated"] for row in read_jsonl(out)] == [False, True, None]
    assert corrected(run, out)[0]["value"] == 0.5


def test_the_sample_is_seeded_and_a_larger_one_extends_it(finish, tmp_path):
    def ids(size, seed):
        sheet = tmp_path / f"{size}-{seed}.csv"
        call("label", finish(ROWS).path, "--sample", size, "--seed", seed, "--sheet", sheet)
        return [row["claim"] for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]

    few, everything = ids(5, 0), ids(99, 0)
    assert (few, len(everything)) == (everything[:10], 80)
    assert sorted(few) != few != ids(5, 1)


def test_a_sheet_is_read_back_sorted_and_saved_another_way(finish, planned, tmp_path):
    finish([result_row("007", [SUPPORTED] * 2), result_row("=1", [])])
    finish([result_row("007", [CONTRADICTED], ["Another model's."])], 1)
    sheet = tmp_path / "sheet.csv"
    call("label", planned, "--sheet", sheet)
    assert "may hold your labels" in call("label", planned, "--sheet", sheet, expect=2).stderr
    assert "column filled" in call("compare", planned, "--labels", sheet, expect=2).stderr
    header, *rows = csv.reader(sheet.read_text("utf-8-sig").splitlines())
    for row in rows:
        row[0] = "Contradicted" if row[1] == "Claim 1 of 007." else "supports"
    with sheet.open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, *sorted(rows, reverse=True)])
    assert [(f["value"], f["n"]) for f in corrected(planned, sheet)] == [(0.5, 2), (0, 1)]


def test_a_file_of_something_else_is_never_overwritten(finish, out):
    out.write_text('{"id": "001", "gold_hallucinated": true}\n')
    assert "another file" in call("label", finish(ROWS).path, "--out", out, expect=2).stderr


def test_a_sheet_names_no_run_model_or_record(finish, planned, tmp_path):
    runs = [
        finish([result_row("big-q1", [SUPPORTED], [text], model="big")], at)
        for at, text in enumerate(["One.", "Two."])
    ]
    call("label", planned, "--sheet", tmp_path / "sheet.csv")
    sheet = (tmp_path / "sheet.csv").read_text()
    assert not any(word in sheet for word in ("big", *(run.path.name for run in runs)))


def test_eval_scores_the_judge_by_what_label_wrote(finish, out):
    run = finish([result_row("a", [SUPPORTED, CONTRADICTED]), result_row("b", [])]).path
    call("label", run, "--out", out, input="sss")
    found = json.loads(call("eval", run, "--labels", out, "--json").stdout)
    assert found == fr_hpc.evaluate(run, labels=out) == fr_hpc.evaluate(run, labels=[out, out])
    assert found["claims"]["confusion"]["supports"] == {
        "supports": 1,
        "contradicts": 1,
        "unrelated": 0,
    }
    assert (found["scored"], found["misaligned"], found["agreement"]) == (2, 0, None)


def people(folder, *said):
    """A file for each person, whose letters are the labels of one answer's claims."""
    words = {"s": "supports", "c": "contradicts", "u": "unrelated", "n": "unsupported"}
    return [
        write_jsonl(folder / f"{n}.jsonl", [{"id": "a", "gold_labels": [*map(words.get, letters)]}])
        for n, letters in enumerate(said)
    ]


def test_agreement_is_krippendorffs_alpha(finish, tmp_path):
    run = finish([result_row("a", [SUPPORTED] * 10)]).path
    # The two observers in Krippendorff's "Computing Krippendorff's Alpha-Reliability", part A.
    found = fr_hpc.evaluate(run, labels=people(tmp_path, "scsssssscs", "cccsscssss"))
    assert found["agreement"]["claims"] == {"alpha": pytest.approx(0.095, abs=5e-4), "n": 10}
    assert found["agreement"]["answers"] == {"alpha": None, "n": 1}


def test_the_majority_decides_and_ties_wait_for_another_label(finish, planned, tmp_path):
    rows = [result_row("a", [SUPPORTED] * 3)]
    run, _ = finish(rows).path, finish(rows, 1)
    ann, ben, cy = people(tmp_path, "ssc", "scn", "-s-")
    text = call("eval", planned, "--labels", ann, "--labels", ben).stdout
    assert f"added: 1.\n  a, claim 2: Claim 1 of a.\n    {ann}: supports; {ben}: contra" in text
    assert "a, claim 2" in call("compare", run, "--labels", ann, "--labels", ben).stdout
    settled = fr_hpc.evaluate(run, labels=[ann, ben, cy])
    assert (settled["agreement"]["ties"], settled["agreement"]["claims"]["n"]) == ([], 3)
    assert {
        k: v["supports"] for k, v in settled["claims"]["confusion"].items() if v["supports"]
    } == {
        "supports": 2,
        "unsupported": 1,
    }


def test_settling_a_claim_settles_its_answer(finish, tmp_path):
    run = finish([result_row("a", [SUPPORTED] * 2)]).path
    files = people(tmp_path, "ss", "sc", "-s")
    assert fr_hpc.evaluate(run, labels=files[:2])["answers"] is None
    assert fr_hpc.evaluate(run, labels=files)["answers"]["confusion"]["faithful"]["passed"] == 1

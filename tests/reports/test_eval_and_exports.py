"""`frhpc eval`, the export and the sweep's table."""

import csv
import json
import re

import pyarrow.parquet as pq
import pytest

import fr_hpc
from fr_hpc.reports.comparing.sweep import format_sweep, sweep_table
from tests.reports.rows import CONTRADICTED, SUPPORTED, UNRELATED, abstention, error_row, result_row
from tests.support import call, write_jsonl

ROWS = [
    result_row("a", [SUPPORTED, UNRELATED], gold_labels=["supports", "supports"], bad="Y", n=1),
    result_row("b", [CONTRADICTED], gold_labels=["contradicts"], bad="N", n=2.5),
    error_row("c"),
]


def test_eval_prints_each_figure_with_its_interval_and_denominator(finish):
    run = finish(ROWS).path
    text = call("eval", run).stdout
    assert "2 of 3 records scored. Counted apart: 1 error rows" in text
    assert "0.556 (0.333 to 1.000)  3 labelled claims" in text
    assert "0.7 *" in text

    labels = ["--label", "Y=hallucinated", "--label", "N=faithful"]
    found = json.loads(call("eval", run, "--json", "--hallucinated-field", "bad", *labels).stdout)
    assert found["claims"]["confusion"]["supports"]["unrelated"] == 1
    assert found["answers"]["balanced_accuracy"] == {"value": 0.5, "low": 0, "high": 1, "n": 2}


def test_eval_says_what_it_lacks(finish, planned):
    assert "no results yet" in call("eval", planned, expect=1).stderr
    run = finish([result_row("a", [SUPPORTED], truth=["supports"])]).path
    assert (
        "fields text, truth. Name yours with --labels-field" in call("eval", run, expect=2).stderr
    )
    assert "WORD=MEANING" in call("eval", run, "--label", "T", expect=2).stderr
    finish([result_row("a", [SUPPORTED], gold_labels=["supports"] * 2)])
    assert "for each claim" in call("eval", run, expect=2).stderr


def test_eval_takes_a_sweep_or_a_file_beside_the_results(finish, planned):
    run = finish(ROWS, 1).path
    done = call("eval", planned, "--json")
    assert [found["run"] for found in json.loads(done.stdout)] == [run.name]
    assert "no results yet and is left out" in done.stderr
    other = write_jsonl(run / "results.other.jsonl", ROWS[:1])
    assert json.loads(call("eval", other, "--json").stdout)["records"] == 1


def test_the_sweep_table_has_a_row_for_every_variant(finish, planned):
    finish(ROWS, 1)
    waiting, done = sweep_table(planned)
    assert waiting["mean_score"] is None
    assert list(waiting) == list(done)
    assert done["factcheck.min_grounding_score"] == 0.75
    assert (done["errors"], done["contradicted"], done["mean_score"]) == (1, 1, 0.225)
    assert done["macro_f1"] == pytest.approx(5 / 9)
    assert "0.556" in format_sweep([waiting, done]).splitlines()[2]


def test_parquet_has_one_typed_row_a_claim(finish, tmp_path):
    done = call("report", finish(ROWS).path, "--out", tmp_path / "new/claims.parquet")
    assert "3 claims. Records without a row: 1 errors" in done.stderr
    rows = pq.read_table(tmp_path / "new/claims.parquet").to_pylist()
    assert [(r["id"], r["claim_number"], r["verdict"], r["input.n"]) for r in rows] == [
        ("a", 1, "grounded", 1),
        ("a", 2, "ungrounded", 1),
        ("b", 1, "contradicted", 2.5),
    ]
    assert rows[0]["source_excerpt"] == "A quotation."


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1"])
def test_no_cell_of_the_csv_becomes_a_formula(finish, tmp_path, text):
    row = result_row(
        text, [SUPPORTED], [text], quote=text, source=text, note=text, n=-3, é='"a",\nb'
    )
    call("report", finish([row]).path, "--out", tmp_path / "claims.csv")
    with (tmp_path / "claims.csv").open(encoding="utf-8-sig", newline="") as file:
        [found] = csv.DictReader(file)
    for column in ("id", "claim", "source_id", "source_excerpt", "original_sentence", "input.note"):
        assert found[column] == f"'{text}"
    assert (found["input.n"], found["input.é"]) == ("-3", '"a",\nb')


def test_six_right_answers_prove_little(finish):
    rows = [
        result_row(n, [judged] * 4, gold_labels=[label] * 4, gold_hallucinated=label != "supports")
        for n, (judged, label) in enumerate([(SUPPORTED, "supports"), (UNRELATED, "unrelated")] * 3)
    ]
    text = call("eval", finish(rows).path).stdout
    assert not re.search(r"\((\S+) to \1\)", text)
    assert re.search(r"Balanced accuracy +1.000 \(0.292 to 1.000\)", text)


def test_python_gets_the_table_of_claims(finish, tmp_path):
    run = finish(ROWS).path
    call("report", run, "--out", tmp_path / "claims.parquet")
    assert fr_hpc.claims(str(run)).equals(pq.read_table(tmp_path / "claims.parquet"))
    assert fr_hpc.claims(finish([error_row("c")]).path).num_rows == 0


def test_a_table_of_answers_keeps_abstentions_and_errors(finish, tmp_path):
    run, out = finish([*ROWS, abstention("d")]).path, tmp_path / "out.parquet"
    assert "--per answer" in call("report", run, "--out", out).stderr
    call("report", run, "--out", out, "--per", "answer")
    a, _, c, d = pq.read_table(out).to_pylist()
    assert (a["claims"], a["ungrounded"], c["claims"], c["error"]) == (2, 1, None, ROWS[2]["error"])
    assert (d["abstained"], d["overall_score"]) == (True, None)
    assert (d["best_passage"], d["best_passage_source"]) == ("The budget is $500.", "remote.md")

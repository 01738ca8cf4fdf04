"""`frhpc compare`: its figures, their intervals, and each form of its table."""

import csv
import hashlib
import json
import random
import subprocess
import sys

import pytest

import fr_hpc
from tests.reports.rows import CONTRADICTED, SUPPORTED, UNRELATED, error_row, result_row
from tests.support import ROOT, call, write_jsonl

CORRECTED = "corrected_hallucination_rate"


def compared(*args):
    return json.loads(call("compare", *args, "--json").stdout)


def width(figure):
    return figure["high"] - figure["low"]


def answers(flags, claims=1, **fields):
    return [
        result_row(f"r{n}", [UNRELATED if flag else SUPPORTED] * claims, **fields)
        for n, flag in enumerate(flags)
    ]


def test_each_figure_has_its_own_denominator(finish):
    rows = [
        result_row("a", [SUPPORTED, SUPPORTED, SUPPORTED, CONTRADICTED], meta={"model": "x"}),
        result_row("b", [SUPPORTED], meta={"model": "x"}),
        result_row("c", [], meta={"model": "x"}),
        error_row("d", meta={"model": "x"}),
        error_row("e"),
    ]
    groups = compared(finish(rows).path, "--by", "meta.model")["groups"]
    assert {key: (figure["value"], figure["n"]) for key, figure in groups["x"].items()} == {
        "factscore": (0.875, 2),
        "hallucination_rate": (1 / 3, 3),
        "claims_per_answer": (2.5, 2),
        "abstention_rate": (1 / 3, 3),
        "error_rate": (0.25, 4),
    }
    assert groups["(none)"]["factscore"] == {"value": None, "low": None, "high": None, "n": 0}
    assert (
        "Did you mean 'meta.model'"
        in call("compare", finish(rows).path, "--by", "meta.modl", expect=2).stderr
    )


def test_more_claims_or_samples_of_a_question_do_not_narrow_the_interval(finish):
    def interval(rows):
        (group,) = compared(finish(rows).path)["groups"].values()
        return group

    flags = [n % 2 for n in range(100)]
    plain = interval(answers(flags))
    assert width(plain["factscore"]) == pytest.approx(2 * 1.96 * 0.05, abs=0.02)
    assert plain["error_rate"]["high"] == pytest.approx(0.0362, abs=1e-4)
    assert interval(answers(flags, claims=9))["factscore"] == plain["factscore"]
    assert interval(answers(flags, question="Summarise."))["factscore"] == plain["factscore"]
    samples = answers(flags * 4)
    for number, row in enumerate(samples):
        row["input"]["question"] = f"Question {number % 100}?"
    assert width(interval(samples)["factscore"]) == pytest.approx(0.196, abs=0.02)
    for number, row in enumerate(samples[100:]):  # now the later turns of 100 chats
        opening = {"role": "user", "content": row["input"]["question"]}
        row["input"] |= {"question": f"And {number}?", "earlier_turns": [opening]}
    assert width(interval(samples)["factscore"]) == pytest.approx(0.196, abs=0.02)


def test_a_difference_is_paired_where_questions_are_shared(finish):
    flags = [n % 2 for n in range(200)]
    worse = answers([1] * 20 + flags[20:])
    first = finish(answers(flags)).path
    (paired,) = compared(first, finish(worse, 1).path)["differences"]
    strangers = [row | {"id": f"other-{row['id']}"} for row in worse]
    (apart,) = compared(first, finish(strangers, 1).path)["differences"]
    assert (paired["paired"], paired["shared_questions"], apart["paired"]) == (True, 200, False)
    assert paired["factscore"]["value"] == apart["factscore"]["value"] == pytest.approx(0.05)
    assert apart["factscore"]["low"] < 0 < paired["factscore"]["low"]


def test_labels_correct_each_group_apart(finish, tmp_path):
    chance, rows, labels = random.Random(0), [], []
    for number in range(2000):
        model, is_bad = ("missed", "harsh")[number % 2], chance.random() < 0.3
        is_flagged = chance.random() < {"missed": (0, 0.4), "harsh": (0.4, 1)}[model][is_bad]
        rows.append(result_row(number, [UNRELATED if is_flagged else SUPPORTED], model=model))
        labels.append({"id": str(number), "gold_hallucinated": is_bad})
    file = write_jsonl(tmp_path / "labels.jsonl", [*labels[:300], labels[0] | {"id": "typo"}])
    found = compared(finish(rows).path, "--by", "model", "--labels", file)
    for group in found["groups"].values():
        assert not group["hallucination_rate"]["low"] < 0.3 < group["hallucination_rate"]["high"]
        assert group[CORRECTED]["low"] < 0.3 < group[CORRECTED]["high"]
        assert (width(group[CORRECTED]) < 0.2, group[CORRECTED]["n"]) == (True, 150)
    assert "1 of the 301 labelled ids" in found["warnings"][0]


def test_corrected_intervals_hold_the_truth_about_95_times_in_100():
    words = "-m benchmarks.coverage --trials 60 --answers 450 --labels 150"
    table = subprocess.check_output([sys.executable, *words.split()], cwd=ROOT, text=True)
    rows = (line.strip("| ").split(" | ") for line in table.splitlines()[2:])
    found = {name: float(holds.rstrip("%")) / 100 for name, holds, *_ in rows}
    corrected = [holds for name, holds in found.items() if name.endswith("corrected")]
    assert 0.92 <= sum(corrected) / len(corrected) <= 0.985
    assert found["harsh, raw"] < 0.1


@pytest.mark.parametrize(
    ("labels", "advice"),
    [
        ("id,gold_hallucinated\nr0,yes\n", "Put the run's name before each id"),
        ("id,gold_hallucinated\nzz,yes\n", "labels of another run"),
        ("id,verdict\nr0,yes\n", "holds no labels"),
        ("id,gold_hallucinated\nr0,maybe\n", "unknown answer label 'maybe'"),
        ("name,gold_hallucinated\nr0,yes\n", "id"),
    ],
)
def test_labels_that_cannot_be_used_are_refused(finish, planned, tmp_path, labels, advice):
    finish([result_row("r0", [SUPPORTED], ["One."])])
    finish([result_row("r0", [SUPPORTED], ["Another."])], 1)
    (tmp_path / "labels.csv").write_text(labels)
    assert advice in call("compare", planned, "--labels", tmp_path / "labels.csv", expect=2).stderr


def test_the_method_is_recorded_and_other_judging_is_warned_of(finish, planned, tmp_path):
    first, second = finish(answers([0, 1])), finish(answers([1, 1]), 1)
    label = {"id": f"{second.path.name}/r0", "gold_labels": ["supports"]}
    found = compared(planned, "--labels", write_jsonl(tmp_path / "labels.jsonl", [label]))
    judging, small, none, few = found["warnings"]
    assert judging.endswith("answers': factcheck.min_grounding_score (0.7, 0.75).")
    assert "Under 30 answers" in small
    assert (first.path.name in none, "Only 1 answers" in few) == (True, True)
    assert found["groups"][second.path.name][CORRECTED]["high"] > 0.5
    record = found["method"]["runs"][first.path.name]
    assert record["input_sha256"] == hashlib.sha256(first.input.read_bytes()).hexdigest()
    assert record["versions"] == json.loads(second.versions.read_text())
    assert record["settings"]["factcheck"]["min_grounding_score"] == 0.7


def test_every_form_keeps_a_users_text_as_text(finish, tmp_path):
    name = "=[a|b]_50% & $x^2$ \\input{z}\n#1"
    rows = [result_row(1, [SUPPORTED], model=name), result_row(2, [UNRELATED], model="plain")]
    files = {kind: tmp_path / f"out.{kind}" for kind in ("md", "csv", "tex", "json", "svg")}
    flags = [word for file in files.values() for word in ("--out", file)]
    shown = call("compare", finish(rows).path, "--by", "model", *flags).stdout
    assert "100.0 [2.5, 100.0]" in shown
    assert r"| =\[a\|b\]\_50% \& \$x^2\$ \\input{z} #1 | 1 | 100.0" in files["md"].read_text()
    latex = (
        r"={[}a\textbar{}b]\_50\% \& \$x\textasciicircum{}2\$ \textbackslash{}input\{z\} \#1 & 1"
    )
    assert latex in files["tex"].read_text()
    with files["csv"].open(encoding="utf-8-sig", newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["group"], first["measure"], first["value"]) == (f"'{name}", "factscore", "1.0")
    assert list(json.loads(files["json"].read_text())["groups"]) == [name, "plain"]
    assert "$x^2$" in files["svg"].read_text()
    assert ".tex" in call("compare", "anywhere", "--out", "table.docx", expect=2).stderr


def test_runs_are_set_against_each_other_within_each_topic(finish, planned):
    rows = [
        result_row(f"{model}{topic}", [SUPPORTED], model=model, topic=topic)
        for model in "xy"
        for topic in "abcd"
    ]
    first, second = finish(rows).path, finish(rows, 1).path

    def pairs(found):
        return [(each["a"], each["b"]) for each in found["differences"]]

    found = compared(planned, "--by", "topic")
    assert found == fr_hpc.compare(first, second, by="topic")
    assert pairs(found) == [(f"{first.name} / {t}", f"{second.name} / {t}") for t in "abcd"]
    two = compared(first, "--by", "model", "--by", "topic")
    assert pairs(two) == [(f"x / {topic}", f"y / {topic}") for topic in "abcd"]
    assert found["differences"][0]["factscore"]["low"] < 0
    finish(rows[:4]), finish(rows[4:], 1)
    assert len(pairs(compared(planned, "--by", "model"))) == 1


def test_a_table_says_what_its_claims_are(finish, tmp_path):
    rows = [result_row(1, [SUPPORTED], model="x"), result_row(2, [SUPPORTED], model="y")]
    assert "Sentences per answer" in call("compare", finish(rows).path).stdout
    rows[1]["input"]["claims"] = ["Given."]
    call("compare", finish(rows).path, "--by", "model", "--out", tmp_path / "t.tex")
    table = (tmp_path / "t.tex").read_text()
    assert ("x (sentences) &" in table, "y (given claims) &" in table) == (True, True)

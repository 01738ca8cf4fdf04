"""`frhpc train` from end to end, on a tiny model."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from fr_hpc import FactChecker
from tests.support import ROOT, call, read_jsonl, wait_until, write_jsonl
from tests.training.teaching import CHEAP, RECIPE, label_of, write_answers

TINY = "--set=factcheck.judge_models.nli-fast=tiny"


def accuracy(run):
    claims = [claim for row in read_jsonl(run / "results.jsonl") for claim in row["claims"]]
    return sum(each["polarity"] == label_of(each["claim"]) for each in claims) / len(claims)


def fill_in(sheet):
    with sheet.open(encoding="utf-8-sig") as file:
        rows = [row | {"gold_label": label_of(row["claim"])} for row in csv.DictReader(file)]
    with sheet.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def test_the_manuals_walk_through_ends_in_a_better_run(tmp_path):
    write_answers(tmp_path).chmod(0o640)
    block = re.search("```sh\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)[1]
    first, label, train, second = (shlex.split(line, True)[1:] for line in block.splitlines())
    call(*first, *CHEAP, TINY, cwd=tmp_path)
    call(*label, cwd=tmp_path)
    fill_in(tmp_path / "labels.csv")
    printed = call(*train, *RECIPE, cwd=tmp_path).stdout
    call(*second, *CHEAP, cwd=tmp_path)

    assert accuracy(tmp_path / "runs/first") < 0.7
    assert accuracy(tmp_path / "runs/second") > 0.95
    judge = tmp_path / "judges/ours"
    f1 = json.loads((judge / "training.json").read_text())["measures"]["Macro-F1 of claims"]
    assert f1["change"]["low"] > 0
    assert re.search(rf"Macro-F1 of claims +{f1['before']['value']:.3f}", printed)
    assert "fails the known pairs" in printed, "it has learned one word, and nothing else"
    card = (judge / "README.md").read_text()
    assert re.search(r"Began from: +tiny.*labels.csv.*120 contradicts, 60 supports", card, re.S)
    assert "is open" not in card
    assert str(tmp_path) not in card
    assert not [file for file in judge.iterdir() if file.suffix in (".pt", ".pth", ".bin", "")]
    assert {file.stat().st_mode & 0o47 for file in [judge, *judge.iterdir()]} == {0o40}
    status = json.loads(call("status", "runs/training", "--json", cwd=tmp_path).stdout)
    assert (status["unit"], status["left"]) == ("pairs", 0)

    contexts = ["The Yewby barn is open."]
    for choice in (judge, [str(judge), str(judge)]):
        result = FactChecker([], judge=choice).check(
            "The Yewby barn is SHUT DOWN.", contexts=contexts
        )
        assert result.has_contradictions

    shutil.rmtree(judge)
    call("report", "runs/second", "--out", "page.html", cwd=tmp_path)
    assert "SHUT DOWN" in (tmp_path / "page.html").read_text()


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """A folder with runs/first, whose records have gold labels."""
    folder = tmp_path_factory.mktemp("labelled")
    write_answers(folder, with_labels=True)
    flags = ["--set=factcheck.judge=nli-fast", TINY, "--run=runs/first", "--wait"]
    call("submit", "--input=answers.jsonl", *flags, *CHEAP, cwd=folder)
    return folder


def test_it_goes_on_from_its_checkpoint_when_slurm_requeues_it(labelled, slurm, tmp_path):
    out, run = tmp_path / "judge", tmp_path / "run"
    recipe = [
        *RECIPE,
        "--set=train.epochs=12",
        "--set=train.checkpoint_s=0",
        "--set=stale_after_s=3",
    ]
    flags = ["--out", out, "--run", run, "--scheduler=slurm", "--set=resources.cpus=1"]
    call("train", "runs/first", *flags, *recipe, cwd=labelled)
    wait_until(lambda: any(out.glob(".training/*/step-*")))
    slurm.requeue(json.loads((run / "rounds/1.json").read_text())["workers_job"], 1)
    wait_until(lambda: (run / "summary.json").exists() or (run / "stopped").exists(), 240)

    log = "".join(file.read_text() for file in run.glob("logs/round1-worker*"))
    first, (again, steps) = re.findall(r"from step (\d+) of (\d+)", log)
    assert first[0] == "0"
    assert 0 < int(again) < int(steps)
    outcome = json.loads((out / "training.json").read_text())
    assert outcome["measures"]["Macro-F1 of claims"]["after"]["value"] > 0.95


def test_a_judge_learns_another_judges_verdicts_with_no_labels(labelled, tmp_path):
    write_answers(tmp_path)
    flags = ["--out", tmp_path / "teacher", "--run", tmp_path / "t", "--wait"]
    call("train", "runs/first", *flags, *RECIPE, cwd=labelled)
    flags = ["--set=factcheck.judge=teacher", "--run=big", "--wait"]
    call("submit", "--input=answers.jsonl", *flags, *CHEAP, cwd=tmp_path)
    flags = ["--from=teacher", "--base=tiny", "--out=pupil", "--wait"]
    assert "the verdicts of 'teacher'" in call("train", "big", *flags, *RECIPE, cwd=tmp_path).stdout
    f1 = json.loads((tmp_path / "pupil/training.json").read_text())["measures"][
        "Macro-F1 of claims"
    ]
    assert f1["before"]["value"] < 0.6
    assert f1["after"]["value"] > 0.95


def course_of(runs, folder, cwd):
    call("train", runs, "--out", folder / "j", "--run", folder / "r", "--dry-run", cwd=cwd)
    return read_jsonl(folder / "r/input.jsonl")[0]["course"]


def test_a_runs_own_verdicts_stand_for_before_only_under_todays_rules(labelled, tmp_path):
    run = shutil.copytree(labelled / "runs/first", tmp_path / "first")
    assert course_of(run, tmp_path, labelled)["runs"][0]["is_by_base"]
    versions = json.loads((run / "versions.json").read_text())
    (run / "versions.json").write_text(json.dumps(versions | {"the rules": "older"}))
    assert not course_of(run, tmp_path, labelled)["runs"][0]["is_by_base"]


def test_a_variant_that_only_moved_a_threshold_starts_from_the_sweeps_judge(labelled, tmp_path):
    sweep = [
        "--set=factcheck.judge=nli-fast",
        "--set=sweep.factcheck.min_grounding_score=[0.6,0.8]",
    ]
    call(
        "submit",
        "--input=answers.jsonl",
        *sweep,
        TINY,
        *CHEAP,
        "--dry-run",
        "--run=sw",
        cwd=labelled,
    )
    for variant in labelled.glob("sw/[12]-*"):
        shutil.copy(labelled / "runs/first/results.jsonl", variant)
    assert course_of("sw", tmp_path, labelled)["origin"]["base"] == "tiny"


def labels(count, label):
    return [{"id": number, "gold_labels": [label(number)]} for number in range(count)]


@pytest.mark.parametrize(
    ("given", "flags", "message"),
    [
        (labels(40, lambda n: "supports" if n % 2 else "unrelated"), [], "Too few labels: 40"),
        (labels(150, lambda _: "supports"), [], r"only of one class \(150 supports\)"),
        (labels(150, lambda n: "supports" if n < 3 else "nei"), [], "nearly all of one class"),
        (labels(1, str), ["--from=nli-fast"], "either --labels or --from"),
        (None, ["--from=qwen"], "no such judge gave verdicts.*nli-fast"),
        (None, ["--base=minicheck"], "no plain classifier"),
        (None, ["--base=nli-fats"], "Unknown judge 'nli-fats'.*nli-fast"),
        (None, ["--out=tiny"], "tiny is not empty"),
        (None, ["--set=train.epoch=1"], "epoch.*epochs"),
    ],
)
def test_what_cannot_be_learned_is_refused_before_any_job(
    labelled, tmp_path, given, flags, message
):
    if given:
        flags = [*flags, "--labels", write_jsonl(tmp_path / "labels.jsonl", given)]
    places = ["--out", tmp_path / "judge", "--run", tmp_path / "run"]
    done = call("train", "runs/first", *places, *flags, cwd=labelled, expect=2)
    assert re.search(message, done.stderr, re.DOTALL)
    assert not (tmp_path / "run").exists()
    assert not (tmp_path / "judge").exists()


def test_a_folder_that_train_did_not_write_is_no_judge(labelled):
    flags = ["--input=answers.jsonl", "--set=factcheck.judge=tiny", "--scheduler=local"]
    assert "set nli_model" in call("submit", *flags, cwd=labelled, expect=2).stderr


def test_submitting_it_imports_no_torch(labelled, tmp_path):
    words = ["train", "runs/first", "--out", tmp_path / "j", "--run", tmp_path / "r", "--dry-run"]
    command = [sys.executable, "-X", "importtime", "-m", "fr_hpc", *words, "--scheduler=lsf"]
    done = subprocess.run([*command, "--gpus=4"], cwd=labelled, capture_output=True, text=True)
    assert re.search("#BSUB -gpu .num=1", done.stdout), done.stderr[-2000:]
    assert "HF_HUB_OFFLINE=1" in done.stdout
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)

"""`frhpc calibrate`, and its fit in `gather --set`, in a new job and in the library."""

import json
import math
import random

import pytest

from fr_hpc import FactChecker, SettingsError
from fr_hpc.reports.fit.regression import Example, fit_to, using
from fr_hpc.runs.state.directory import Run
from fr_hpc.validation import BaseJudge, Evidence, Probabilities
from fr_hpc.validation.fit import read_fit
from fr_hpc.validation.settings import CheckSettings
from tests.release.samples import unpack
from tests.reports.rows import SUPPORTED, UNRELATED, result_row
from tests.support import call, read_jsonl, write_jsonl

LABELS = ["supports", "contradicts", "unrelated"]


def judged(chance, label, timidity):
    """A judge's numbers that point to `label`, with "unrelated" `timidity` log-odds too likely."""
    odds = [math.exp(chance.gauss(4 * (each == label), 1.2)) for each in LABELS]
    odds[2] *= math.exp(timidity)
    return [each / sum(odds) for each in odds]


def labelled_rows(count, timidity=4, labels=LABELS, claims=1):
    chance, rows = random.Random(1), []
    for number in range(count):
        gold = [chance.choice(labels) for _ in range(claims)]
        row = result_row(number, [judged(chance, g, timidity)[:2] for g in gold], gold_labels=gold)
        for claim in row["claims"]:
            (item,) = claim["evidence"]
            item |= {"judge": "nli", "raw": [item[label] for label in LABELS]}
        rows.append(row)
    return rows


def accuracy(rows):
    return sum(
        [c["polarity"] for c in r["claims"]] == r["input"]["gold_labels"] for r in rows
    ) / len(rows)


@pytest.fixture
def fit(tmp_path):
    return tmp_path / "fit.json"


def gathered(run, fit, *more):
    shown = call("gather", run.path, "--set", f"factcheck.calibration={fit}", *more, expect=None)
    return read_jsonl(run.path / shown.stdout.split("/")[-1].strip())


def test_200_labels_mend_a_timid_judge_on_the_other_records(finish, fit, tmp_path):
    rows = labelled_rows(700)
    labels = [{"id": row["id"], "gold_labels": row["input"]["gold_labels"]} for row in rows[:200]]
    file = write_jsonl(tmp_path / "labels.jsonl", [*labels, labels[0] | {"id": "typo"}])
    run = finish(rows)
    done = call("calibrate", run.path, "--labels", file, "--out", fit, "--json")
    assert "1 of the 201 labelled ids" in done.stderr
    said, after = json.loads(done.stdout), gathered(run, fit)
    assert said["is_better"]
    rows = gathered(run, "")  # at the run's own thresholds
    assert said["accuracy"]["before"]["value"] == pytest.approx(accuracy(rows[:200]))
    assert accuracy(after[200:]) > accuracy(rows[200:]) + 0.2
    assert accuracy(after[200:]) == pytest.approx(said["accuracy"]["after"]["value"], abs=0.04)
    assert after[0]["claims"][0]["evidence"][0]["raw"] == rows[0]["claims"][0]["evidence"][0]["raw"]

    strict = gathered(run, fit, "--set", "factcheck.min_grounding_score=1")
    assert not any(row["claims"][0]["grounded"] for row in strict)
    assert gathered(finish(after), fit) == after  # a fit replaces an earlier one
    assert gathered(finish(after), "") == rows


def test_a_fit_that_is_no_better_says_so(finish, fit):
    rows = [result_row(n, [SUPPORTED], gold_labels=["supports"]) for n in range(20)]
    rows += [result_row(n, [UNRELATED], gold_labels=["unrelated"]) for n in range(20, 40)]
    shown = call("calibrate", finish(rows).path, "--out", fit).stdout
    assert "no better" in shown
    assert "1.000 (0.912 to 1.000)  1.000 (0.912 to 1.000)" in shown


def test_labels_of_whole_answers_serve_too(finish, fit):
    rows = labelled_rows(80, labels=["supports"] * 3 + ["unrelated"], claims=3)
    for row in rows:
        row["input"]["gold_hallucinated"] = "unrelated" in row["input"].pop("gold_labels")
    said = json.loads(call("calibrate", finish(rows).path, "--out", fit, "--json").stdout)
    assert (said["unit"], said["is_better"]) == ("answers", True)
    assert read_fit(fit).judges["nli"].contradiction is None


def examples(chance, count, timidities):
    found = []
    for number in range(count):
        label, judge = chance.choice(["supports", "unrelated"]), chance.choice(list(timidities))
        seen = label if chance.random() > 0.1 else "supports"  # it is fooled now and then
        numbers = Probabilities(*judged(chance, seen, timidities[judge]))
        evidence = Evidence("", *numbers, "", "", 0, "", (0, 0), judge=judge, raw=numbers)
        found.append(Example(number, [[evidence]], label))
    return found


def test_a_false_pass_rate_holds_on_new_claims():
    chance, rates = random.Random(0), []
    false = [each for each in examples(chance, 1500, {"a": 0}) if each.label != "supports"]
    for _ in range(10):
        fit = fit_to(examples(chance, 200, {"a": 0}), {"a": ""}, CheckSettings(), 0.05)
        settings = using(fit, CheckSettings())
        rates.append(sum(each.verdict(settings) == "supports" for each in false) / len(false))
    assert sum(each.verdict(CheckSettings()) == "supports" for each in false) / len(false) > 0.08
    assert 0.01 < sum(rates) / len(rates) < 0.05
    assert sum(rate <= 0.05 for rate in rates) >= 7


def test_each_judge_of_a_cascade_gets_its_own_weights():
    chance, judges = random.Random(0), {"bold": -5, "timid": 5}
    fit = fit_to(examples(chance, 200, judges), dict.fromkeys(judges, ""), CheckSettings())
    settings, others = using(fit, CheckSettings()), examples(chance, 300, judges)
    assert sum(each.is_right(each.verdict(settings)) for each in others) / len(others) > 0.85
    with pytest.raises(SettingsError, match="another judge, 'bold' then 'timid'"):
        fit.require_made_for({"timid": ""})


@pytest.mark.parametrize(
    ("rows", "flags", "advice"),
    [
        (labelled_rows(12), [], "Too few labels: 12 claims"),
        ([result_row(1, [SUPPORTED])], [], "Too few labels: 0 claims"),
        (labelled_rows(40, labels=["supports"]), [], "only of one class (40 supports)"),
        (labelled_rows(40), ["--max-false-pass", 0.01], "it takes 161 false claims"),
    ],
    ids=["few", "none", "one class", "rate"],
)
def test_labels_that_cannot_give_a_fit_are_refused(finish, fit, rows, flags, advice):
    assert advice in call("calibrate", finish(rows).path, "--out", fit, *flags, expect=2).stderr
    assert not fit.exists()


@pytest.fixture
def made(finish, fit):
    """A fit for the default judge, under which 0.4 is support enough."""
    call("calibrate", finish(labelled_rows(60)).path, "--out", fit)
    return fit


def test_a_new_job_keeps_its_own_copy_and_refuses_another_judges(made, planned, tmp_path):
    job = ["submit", "--input", planned.parent / "answers.jsonl", "--scheduler", "local"]
    job += ["--run", tmp_path / "run", "--dry-run", "--set", f"factcheck.calibration={made}"]
    refusal = call(*job, "--set", "factcheck.preset=fast", expect=2).stderr
    assert "made for another judge, 'nli' (MoritzLaurer/DeBERTa-v3-large" in refusal
    call(*job)
    content = json.loads(made.read_text())
    made.write_text('{"format": 2}')
    assert "newer frhpc" in call(*job, expect=2).stderr
    made.write_text("id,label")
    assert "not a fit" in call(*job, expect=2).stderr
    made.unlink()
    assert "can't read" in call(*job, expect=2).stderr
    assert Run.open(tmp_path / "run").job.table("factcheck")["calibration"] == content


def test_a_fit_is_refused_for_weights_that_were_trained_again(planned, fit, tmp_path):
    weights = tmp_path / "judge"
    weights.mkdir()
    (weights / "model.safetensors").write_text("first")
    job = ["submit", "--input", planned.parent / "answers.jsonl", "--scheduler", "local"]
    job += ["--dry-run", "--set", f"factcheck.nli_model={weights}"]
    call(*job, "--run", tmp_path / "first")
    run = Run.open(tmp_path / "first")
    write_jsonl(run.results, labelled_rows(60))
    call("calibrate", run.path, "--out", fit)
    job += ["--set", f"factcheck.calibration={fit}"]
    call(*job, "--run", tmp_path / "same")
    (weights / "model.safetensors").write_text("trained again")
    assert "for other weights" in call(*job, "--run", tmp_path / "other", expect=2).stderr
    assert len(gathered(run, fit)) == 60  # its numbers are those of the first weights


def test_the_library_takes_a_fit_and_its_thresholds_unless_they_are_given(made):
    class Timid(BaseJudge):
        def weights(self):
            return [read_fit(made).judges["nli"].model]

        async def judge(self, pairs):
            return [Probabilities(0.4, 0.01, 0.59) for _ in pairs]

    def checker(**settings):
        return FactChecker(
            [], judge=Timid("nli", CheckSettings()), search_type="keyword", **settings
        )

    text = "The tower is tall."
    assert not checker().check(text, contexts=[text]).claims[0].grounded
    (claim,) = checker(calibration=made).check(text, contexts=[text]).claims
    assert (claim.grounded, claim.evidence[0].raw.supports) == (True, 0.4)
    assert checker(calibration=made).settings.min_grounding_score == 0.5
    assert checker(calibration=made, min_grounding_score=0.7).settings.min_grounding_score == 0.7
    with pytest.raises(SettingsError, match="another judge"):
        FactChecker([], calibration=made, preset="fast")


def test_a_run_without_raw_numbers_takes_a_later_fit_or_its_own(made, tmp_path):
    unpack(tmp_path / "old")
    run = Run.open(tmp_path / "old/runs/embedded")
    rows = labelled_rows(60)
    for row in rows:
        del row["claims"][0]["evidence"][0]["raw"], row["claims"][0]["evidence"][0]["judge"]
    write_jsonl(run.results, rows)
    made.write_text(
        json.dumps(json.loads(made.read_text()) | {"uses_raw": True})
    )  # as once written
    assert accuracy(gathered(run, made)) > accuracy(rows) + 0.2
    call("calibrate", run.path, "--out", made)
    assert accuracy(gathered(run, made)) > accuracy(rows) + 0.2


def test_several_runs_give_all_their_labels_once_and_share_a_judge(finish, fit, monkeypatch):
    rows = labelled_rows(50)
    runs = finish(rows[:33]).path, finish(rows[20:], 1).path
    done = call("calibrate", *runs, "--out", fit, "--json")
    assert json.loads(done.stdout)["accuracy"]["before"]["n"] == 50
    assert "has other thresholds" in done.stderr
    monkeypatch.setattr("fr_hpc.reports.fit.gains.weights_version", lambda run, _: run.path.name)
    assert "different judges or weights" in call("calibrate", *runs, "--out", fit, expect=2).stderr

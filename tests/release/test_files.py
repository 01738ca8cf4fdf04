"""The stores, runs, job files and site profiles of every release keep working."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

import fr_hpc
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.manifest import FORMAT
from tests.release.samples import RELEASES, said_by, unpack
from tests.support import call, read_jsonl

IDS = ["a1", "a2", "a3", "a4", "a5"]


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, release):
    unpack(tmp_path, release)
    monkeypatch.chdir(tmp_path)


def keeps(now, before):
    """Whether `now` holds all that `before` did. It may have gained keys."""
    if isinstance(before, dict):
        return all(key in now and keeps(now[key], value) for key, value in before.items())
    if isinstance(before, list):
        return len(now) == len(before) and all(map(keeps, now, before))
    return now == (pytest.approx(before, abs=1e-4) if isinstance(before, float) else before)


def keys_of(value, path=""):
    """Every key in `value`, with the keys that lead to it."""
    if isinstance(value, dict):
        return {path}.union(*(keys_of(inner, f"{path}.{key}") for key, inner in value.items()))
    items = value if isinstance(value, list) else []
    return {path}.union(*(keys_of(item, path) for item in items))


def test_a_store_gives_the_same_hits(release):
    (path,) = Path("runs/stores").glob("*/docs")
    store = fr_hpc.LocalVectorDB(path, create=False)
    for kind, queries in said_by(release)["hits"].items():
        for query, before in queries.items():
            hits = store.query(query, search_type=kind, k=3)
            now = [[hit.id, hit.start, hit.end, hit.score] for hit in hits]
            assert keeps(now, before), (kind, query, now)


def test_a_run_that_kept_no_replies_is_refused_for_reuse():
    flags = ["--reuse", "runs/finished", "--run", "runs/again", "--dry-run"]
    assert "an earlier release" in call("submit", *flags, expect=2).stderr


def test_a_finished_run_is_read_scored_and_reported(release):
    said = said_by(release)
    rows = read_jsonl(Path("runs/finished/results.jsonl"))
    assert keeps(list(fr_hpc.results("runs/finished")), rows)
    for row in rows:
        result = fr_hpc.FactCheckResult.from_dict(row)
        assert keeps(row | json.loads(json.dumps(result.to_dict())), row)
    status = json.loads(call("status", "runs/finished", "--json").stdout)
    assert keys_of(said["status"]) <= keys_of(status)
    assert (status["state"], status["done"]) == ("finished", fr_hpc.status("runs/finished").records)
    assert keys_of(said["eval"]) <= keys_of(
        json.loads(call("eval", "runs/finished", "--json").stdout)
    )

    call("report", "runs/finished")
    assert "The island museum opened in 1995." in Path("runs/finished/report.html").read_text()
    call("report", "runs/finished", "--out", "now.csv")
    now, before = (
        list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))
        for name in ("now.csv", "claims.csv")
    )
    assert keeps(now, before)


def test_a_finished_run_is_gathered_again_and_at_other_thresholds():
    def verdicts(rows):
        return [claim["polarity"] for row in rows for claim in row["claims"]]

    results = Path("runs/finished/results.jsonl")
    rows = read_jsonl(results)
    results.unlink()
    call("gather", "runs/finished")
    assert keeps(read_jsonl(results), rows)
    for threshold in (0.7, 1.0):
        call("gather", "runs/finished", "--set", f"factcheck.min_grounding_score={threshold}")
    assert verdicts(read_jsonl(results.with_stem("results.min_grounding_score=0.7"))) == verdicts(
        rows
    )
    strict = verdicts(read_jsonl(results.with_stem("results.min_grounding_score=1.0")))
    assert "supports" in verdicts(rows)
    assert "supports" not in strict
    assert len(strict) == len(verdicts(rows))


@pytest.mark.parametrize("name", ["served", "embedded"])
def test_a_cancelled_run_gives_its_saved_rows(name):
    run = Path("runs", name)
    saved = [row for path in sorted(run.glob("slices/*.jsonl")) for row in read_jsonl(path)]
    call("gather", run, "--partial", expect=1)
    (partial,) = run.glob("*partial*.jsonl")
    assert keeps(read_jsonl(partial), saved)
    call("report", partial, "--out", "page.html")
    assert f"Partial results: {len(saved)} of 5" in Path("page.html").read_text()


@pytest.mark.parametrize("name", ["served", "embedded"])
def test_a_run_begun_under_other_rules_is_left_for_its_own_release_to_finish(name):
    before = {path: path.read_bytes() for path in Path("runs", name).rglob("*.json")}
    said = call("resume", f"runs/{name}", expect=2).stderr
    assert re.search(r"was submitted: (the (rules|prompts) \([^)]+\)[;.] )+A run keeps", said)
    assert "the rules (1, now" in said
    assert "with frhpc 0.1.0" in said
    assert f"frhpc submit {Path(name).absolute()}.toml" in said
    assert before == {path: path.read_bytes() for path in Path("runs", name).rglob("*.json")}


def test_but_for_its_rules_a_cancelled_run_would_resume(monkeypatch):
    monkeypatch.setattr("fr_hpc.tasks.factcheck.task.RULES_VERSION", "1")
    monkeypatch.setattr("fr_hpc.schedulers.local.Local.submit", lambda *_: "9")
    before = Run.open("runs/embedded").job
    assert "Resumed" in call("resume", "runs/embedded").stderr
    assert json.loads(Path("runs/embedded/run.json").read_text())["format"] == FORMAT
    assert Run.open("runs/embedded").job == before


@pytest.mark.parametrize("release", RELEASES[-1:])
@pytest.mark.parametrize("site", ["lsf", "openlava", "slurm"])
@pytest.mark.parametrize("job", ["cpu", "h100-smoke", "ollama-decision", "vllm", "vllm-kev"])
def test_each_job_file_renders_with_each_site_profile(job, site):
    shown = call("submit", f"jobs/{job}.toml", "--site", f"sites/{site}.toml", "--dry-run").stdout
    assert ("#SBATCH" if site == "slurm" else "#BSUB") in shown


@pytest.mark.parametrize("release", RELEASES[-1:])
def test_every_key_of_a_job_file_and_a_site_profile_is_still_taken():
    for path in Path(__file__).parent.glob("every-key*.toml"):
        shutil.copy(path, ".")
    shown = call("submit", "every-key.toml", "--run", "all", "--dry-run").stdout
    for words in ("-q gpu", "-q short", "-app lab", "mode=exclusive_process"):
        assert words in shown
    assert "export LAB=1" in next(Path("all").rglob("private.sh")).read_text()
    call("submit", "every-key-index.toml", "--run", "indexing", "--dry-run")
    assert fr_hpc.status("indexing").state == "dry run"


def test_a_finished_run_is_set_against_verdicts_of_today():
    call("gather", "runs/finished", "--set", "factcheck.min_grounding_score=1.0")
    found = fr_hpc.diff("runs/finished", "runs/finished/results.min_grounding_score=1.0.jsonl")
    grounded = fr_hpc.claims("runs/finished")["verdict"].to_pylist().count("grounded")
    assert found["claims"]["broken"] == grounded > 0
    assert found["changes"][0]["old"]["quotations"][0]["text"]

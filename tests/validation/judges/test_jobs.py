"""Named judges, cascades and known pairs through the commands, on stand-in servers."""

import json

import pytest

from fr_hpc import SettingsError
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.task import load_task
from fr_hpc.schedulers import Site
from fr_hpc.servers import Server
from fr_hpc.validation.judges import JUDGES
from tests.servers.launching import (
    environment,
    standin,
    starts,
    stats,
    table,
    write_answers,
    write_job,
)
from tests.support import call, frhpc, read_jsonl, write_jsonl

TOWER = "The tower is 31 metres tall."


def task_of(folder, **job):
    return load_task(load_job(write_job(folder, **job), {}, Site()))


def test_a_dry_run_takes_every_name_without_weights_or_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    job = {"input": write_answers(tmp_path), "factcheck": {"judge": JUDGES.names()}}
    arguments = ["--run", tmp_path / "run", "--scheduler", "local", "--dry-run"]
    refused = frhpc("submit", write_job(tmp_path, **job), *arguments, expect=2)
    assert 'args = ["--trust-remote-code"]' in refused.stderr
    job["servers"] = {"bespoke-minicheck": {"args": ["--trust-remote-code"]}}
    assert " torch\n" not in frhpc("submit", write_job(tmp_path, **job), *arguments).stderr


def test_stage_fetches_each_members_pinned_weights(tmp_path):
    judges = {"judge": ["hhem", "factcg", "granite-guardian"], "judge_models": {"factcg": "copy"}}
    (tmp_path / "copy").mkdir()
    models = task_of(tmp_path, factcheck=judges).models_to_stage()
    assert [model.partition("@")[0] for model in models if "@" in model] == [
        "ibm-granite/granite-guardian-3.3-8b",
        "vectara/hallucination_evaluation_model",
        "google/flan-t5-base",
    ]
    assert str(tmp_path / "copy") in models


def test_a_jobs_own_server_keeps_its_name(tmp_path):
    task = task_of(tmp_path, factcheck={"judge": "minicheck"}, servers={"minicheck": table()})
    assert task.models() == []


@pytest.mark.parametrize("judge", [[], ["nli", "nli"], ["nli", "factgc"], 3])
def test_a_bad_cascade_is_refused(tmp_path, judge):
    with pytest.raises(SettingsError, match="judge"):
        task_of(tmp_path, factcheck={"judge": judge})


def test_a_cascade_from_a_large_judge_to_a_served_one(tmp_path):
    texts = [TOWER, "The tower is 50 metres tall.", "Swifts nest there.", TOWER]
    answers = [{"id": n, "text": text, "contexts": [TOWER]} for n, text in enumerate(texts)]
    job = write_job(
        tmp_path,
        input=write_jsonl(tmp_path / "answers.jsonl", answers).name,
        factcheck={"judge": ["granite-guardian", "llm"]},
        servers={
            "granite-guardian": {"env": environment(tmp_path, "vllm")},
            "llm": table(api="chat"),
        },
    )
    call("submit", job, "--run", tmp_path / "run", "--scheduler", "local", "--wait")
    claims = [row["claims"][0] for row in read_jsonl(tmp_path / "run/results.jsonl")]
    assert [(claim["polarity"], claim["evidence"][-1]["judge"]) for claim in claims[:3]] == [
        ("supports", "granite-guardian"),
        ("contradicts", "llm"),
        ("unrelated", "granite-guardian"),
    ]
    assert "ibm-granite/granite-guardian-3.3-8b" in starts(tmp_path)[0]["argv"]
    shares = json.loads((tmp_path / "run/timings.json").read_text())["shares"]["judges"]
    assert [judge["claims"] for judge in shares.values()] == [0.75, 0.25]
    assert sum(judge["time"] for judge in shares.values()) == pytest.approx(1)
    assert "| granite-guardian | 75% |" in (tmp_path / "run/TIMINGS.md").read_text()


@pytest.mark.parametrize(("flags", "passes"), [((), True), (("--fault", "yes"), False)])
def test_check_tries_a_two_way_judge_on_known_pairs(tmp_path, flags, passes):
    job = write_job(
        tmp_path,
        input=write_answers(tmp_path),
        factcheck={"judge": "granite-guardian"},
        servers={"granite-guardian": table(*flags, api="chat")},
    )
    done = frhpc("check", job, "--here", "--scheduler", "local", cwd=tmp_path, expect=None)
    assert (done.returncode == 0) == passes
    assert ("says yes to everything" not in " ".join(done.stdout.split())) == passes


def test_a_judge_that_turns_to_yes_stops_the_run_and_grounds_no_false_claim(tmp_path):
    claims = (f"The tower is {100 + n} metres tall." for n in range(2000))
    answers = [{"id": n, "text": text, "contexts": [TOWER]} for n, text in enumerate(claims)]
    run = tmp_path / "run"
    with Server(standin("--fault", "yes", "--after", 150)) as server:
        job = write_job(
            tmp_path,
            input=write_jsonl(tmp_path / "answers.jsonl", answers).name,
            in_flight=32,
            factcheck={"judge": "llm"},
            servers={"llm": {"url": server.url, "api": "chat"}},
        )
        done = call("submit", job, "--run", run, "--scheduler", "local", "--wait", expect=1)
        assert stats(server.url)["requests"] < 150 + 300
    assert "says yes to everything" in done.stdout + done.stderr
    call("gather", run, "--partial", expect=None)
    rows = [row for file in run.glob("results*.jsonl") for row in read_jsonl(file)]
    assert not any(row["claims"][0]["grounded"] for row in rows)


def test_a_reused_run_asks_a_chat_judge_nothing_again(tmp_path):
    contexts = ["Swifts nest there.", TOWER, "The tower is 50 metres tall."]
    answers = [{"id": 0, "text": f"{TOWER[:-1]} [2].", "contexts": contexts}]
    job = write_job(
        tmp_path,
        input=write_jsonl(tmp_path / "answers.jsonl", answers).name,
        factcheck={"judge": "llm", "known_pairs": False},
        servers={"llm": table(api="chat")},
    )

    def run(name, *flags):
        call("submit", job, "--run", tmp_path / name, "--scheduler", "local", "--wait", *flags)
        timings = json.loads((tmp_path / name / "timings.json").read_text())
        (row,) = read_jsonl(tmp_path / name / "results.jsonl")
        return row["claims"][0], timings["servers"]["llm"]["requests"]

    first, requests = run("first")
    assert first["disputed"] and first["grounded"] and requests == 6
    wins = "factcheck.contradiction_wins=true", "--set", "factcheck.find_faulty_words=false"
    second, requests = run("second", "--reuse", tmp_path / "first", "--set", *wins)
    assert second["contradiction"] and second["evidence"] == first["evidence"] and requests == 0

"""The fact-check as a run. Only the first test loads the real judge; the rest use a stand-in."""

import json
import shutil
import sys

import pytest

from fr_hpc import BackendError, FactChecker, LocalVectorDB
from fr_hpc.runs import roles
from fr_hpc.runs.control import recovery, rounds
from fr_hpc.runs.control.cancel import cancel
from fr_hpc.runs.control.gather import gather
from fr_hpc.runs.control.resume import resume
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.leases import take_lease
from fr_hpc.runs.task import Variants, load_task
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.schedulers import Site
from fr_hpc.tasks.factcheck.sharing import share
from fr_hpc.validation.judges.llm import LLMJudge
from tests.standins.nvml import Card, Nvml
from tests.standins.rule_llm import RuleLLM
from tests.support import ROOT, call, read_jsonl, write_jsonl

EXAMPLE = ROOT / "jobs/example"
COMMAND = [sys.executable, f"{ROOT}/tests/standins/model_server.py", "--port", "{port}"]
SERVERS = "".join(
    f'[servers.{name}]\nkind = "command"\ncommand = {json.dumps(COMMAND)}\nready = "/health"\n'
    f'api = "{api}"\n'
    for name, api in (("llm", "chat"), ("chat", "chat"), ("decider", "systemone"))
)
RECORDS = [
    {"id": 1, "text": "The tower is 31 metres tall.", "contexts": ["The tower is 31 metres tall."]},
    {"id": 2, "text": "The tower is 50 metres tall.", "contexts": ["The tower is 31 metres tall."]},
]


def verdicts(path):
    return [[claim["polarity"] for claim in row["claims"]] for row in read_jsonl(path)]


def requests(run):
    servers = json.loads((run / "timings.json").read_text())["servers"]
    return {name: server["requests"] for name, server in servers.items()}


def test_the_main_job_builds_its_store_once_and_gives_all_three_verdicts(tmp_path):
    corpus = shutil.copy(EXAMPLE / "docs.jsonl", tmp_path)
    answers = [read_jsonl(EXAMPLE / "answers.jsonl")[1], {"id": "blank", "text": " "}]
    files = ["--input", write_jsonl(tmp_path / "answers.jsonl", answers), "--corpus", corpus]

    def submit(name, flag, expect=0):
        run = ["--run", tmp_path / name, "--scheduler", "local"]
        return call("submit", *files, *run, flag, expect=expect)

    shown = submit("first", "--wait", expect=1).stdout
    assert "Claims: 1 grounded, 1 contradicted, 1 ungrounded.\nEmpty answers" in shown
    assert "Errors: 1." in shown
    assert "--retry-failed" not in shown
    checked, blank = read_jsonl(tmp_path / "first/results.jsonl")
    assert [c["polarity"] for c in checked["claims"]] == ["supports", "contradicts", "unrelated"]
    assert checked["input"]["model"] == "careless"
    assert blank["status"] == "error"
    assert "empty" in blank["error"]

    assert "unchanged" in submit("second", "--dry-run").stderr
    assert not (tmp_path / "second/index").exists()
    write_jsonl(tmp_path / "docs.jsonl", read_jsonl(EXAMPLE / "docs.jsonl")[1:])
    submit("second", "--dry-run")
    assert (tmp_path / "second/index").exists()

    (store,) = tmp_path.glob("stores/*/docs")
    LocalVectorDB(store).delete("museum")
    refusal = call("resume", tmp_path / "first", "--retry-failed", expect=2).stderr
    assert f"the store {store}" in refusal
    assert (tmp_path / "first/results.jsonl").exists()


def test_a_store_built_as_a_run_equals_one_built_here(tmp_path):
    call("index", EXAMPLE / "docs.jsonl", "--store", tmp_path / "here")
    flags = ["--scheduler", "local", "--run", tmp_path / "run", "--wait"]
    call("index", EXAMPLE / "docs.jsonl", "--store", tmp_path / "there", *flags)
    here, there = (
        LocalVectorDB(tmp_path / name).query("When do terns nest?", search_type="keyword")
        for name in ("here", "there")
    )
    assert here == there
    assert here[0].document_id == "reserve"


def test_an_index_run_is_kept_out_of_its_store(tmp_path):
    flags = ["--store", tmp_path / "kb", "--run", tmp_path / "kb/run"]
    assert "outside" in call("index", EXAMPLE / "docs.jsonl", *flags, expect=2).stderr


@pytest.fixture
def job(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", RECORDS)
    (tmp_path / "job.toml").write_text(
        'input = "in.jsonl"\nscheduler = "local"\nprocesses = 1\n'  # each host would try the judge
        f'[factcheck]\nclaims = "llm"\njudge = "decider"\nknown_pairs = false\n{SERVERS}'
    )
    return tmp_path / "job.toml"


def test_gather_derives_other_verdicts_beside_the_originals(job):
    run = job.parent / "run"
    call("submit", job, "--run", run, "--wait")
    assert verdicts(run / "results.jsonl") == [["supports"], ["contradicts"]]
    call("gather", run, "--set", "factcheck.min_grounding_score=0.99")
    derived = run / "results.min_grounding_score=0.99.jsonl"
    assert verdicts(derived) == [["unrelated"], ["contradicts"]]
    assert verdicts(run / "results.jsonl") == [["supports"], ["contradicts"]]
    assert "needs a new run" in call("gather", run, "--set", "factcheck.top_k=1", expect=2).stderr


def test_a_sweep_extracts_once_and_judges_once_for_each_judge(job):
    run = job.parent / "run"
    job.write_text(
        job.read_text() + '[sweep]\n"factcheck.judge" = ["chat", "decider"]\n'
        '"factcheck.min_grounding_score" = [0.7, 0.99]\n'
    )
    table = call("submit", job, "--run", run, "--wait").stdout
    variants = sorted(run.glob("[1-4]-*"))
    # A chat model's no gets a second question. A decision model is first tried with three.
    assert [requests(v) for v in variants] == [{}, {"llm": 2, "chat": 3}, {}, {"decider": 2 + 3}]
    first_verdicts = [verdicts(variant / "results.jsonl")[0] for variant in variants]
    assert first_verdicts == [["supports"], ["unrelated"]] * 2
    assert [line.split()[:3] for line in table.splitlines()[1:3]] == [
        ["1", "chat", "0.7"],
        ["2", "chat", "0.99"],
    ]


CHAT = {
    "id": "c",
    "messages": [
        {"role": "user", "content": "How tall is the tower?"},
        {"role": "assistant", "content": RECORDS[1]["text"]},
        {"role": "user", "content": "Are you sure?"},
        {"role": "assistant", "content": RECORDS[0]["text"]},
    ],
    "contexts": RECORDS[0]["contexts"],
    "gold_labels": ["supports"],
}


def test_a_wrong_earlier_turn_fails_the_gate_unless_only_the_last_is_asked_for(job):
    write_jsonl(job.parent / "in.jsonl", [CHAT])
    job.write_text(job.read_text() + '[sweep]\nturns = ["all", "last"]\n')
    run = job.parent / "run"
    said = call("submit", job, "--run", run, "--wait", "--fail-under", 1, expect=3).stderr
    assert "Failed: 1 of 2 claims" in said
    assert "Passed: 1 of 1 claims" in said
    assert [row["id"] for row in read_jsonl(run / "1-all/results.jsonl")] == ["c#1", "c"]
    assert verdicts(run / "1-all/results.jsonl") == [["contradicts"], ["supports"]]
    assert "1 of 2 records scored" in call("eval", run / "1-all").stdout
    (difference,) = json.loads(call("compare", run, "--json").stdout)["differences"]
    assert difference["shared_questions"] == 1


@pytest.mark.parametrize(
    ("settings", "ids"), [({"limit": 1}, ["c#1"]), ({"task": "json:loads"}, ["c"])]
)
def test_limit_counts_answers_and_a_users_task_gets_the_chat_whole(job, settings, ids):
    write_jsonl(job.parent / "in.jsonl", [CHAT])
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    call("submit", job, "--run", job.parent / "run", "--dry-run", *flags)
    assert [record["id"] for record in read_jsonl(job.parent / "run/input.jsonl")] == ids


@pytest.fixture
def task(job, monkeypatch):
    task = load_task(load_job(job, {}, Site()))
    checker = FactChecker([], judge=LLMJudge(RuleLLM()))
    monkeypatch.setattr(task, "make_checker", lambda _: checker)
    return task


async def test_an_empty_list_of_claims_is_no_pass_but_a_reused_row_without_claims_stays_so(task):
    check, record = await task.start({}), RECORDS[1] | {"claims": []}
    row = await check(record, None)
    assert [claim["polarity"] for claim in row["claims"]] == ["contradicts"]
    reused = row | {"status": "ok", "claims": [{"claim": "The tower is tall.", "span": None}]}
    assert (await check(record, reused))["claims"][0]["claim"] == "The tower is tall."
    assert (await check(record, reused | {"claims": []}))["claims"] == []


async def test_the_checker_is_given_the_earlier_turns(task, job, monkeypatch):
    write_jsonl(job.parent / "in.jsonl", [CHAT])
    given, real = [], FactChecker.check_async

    def spy(*args, **told):
        given.append((told["question"], told["earlier_turns"]))
        return real(*args, **told)

    monkeypatch.setattr(FactChecker, "check_async", spy)
    check = await task.start({})
    for record in task.records(print):
        await check(record, None)
    assert given == [("How tall is the tower?", None), ("Are you sure?", CHAT["messages"][:2])]


def test_a_variant_gives_back_the_gpus_of_servers_that_it_does_not_call(job):
    pinned = {f"servers.{name}.gpus": [n] for n, name in enumerate(["llm", "chat", "decider"])}
    variants = [
        load_job(job, pinned | {"resources.gpus": 3, "factcheck.judge": judge}, Site())
        for judge in ("chat", "decider")
    ]
    second, reused = share(Variants(variants), variants[1])
    assert (reused, second.resources.gpus) == (0, 1)
    assert {name: spec.gpus for name, spec in second.servers.items()} == {"decider": (0,)}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("factcheck.judge=decidr", "Did you mean 'decider'?"),
        ("factcheck.claims=decider", "writes no text"),
        ("factcheck.topk=3", "Did you mean 'top_k'?"),
        ("factcheck.min_grounding_score=70", "min_grounding_score"),
        ("factcheck.stores=nowhere", "nowhere"),
        ("factcheck.device=cuda:1", "resources.gpus is 0"),
        (f"input={EXAMPLE / 'answers.jsonl'}", "Give --corpus"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_submitted(job, setting, message):
    run = job.parent / "run"
    assert message in call("submit", job, "--run", run, "--set", setting, expect=2).stderr
    assert not run.exists()


def test_a_providers_key_is_needed_at_submission_and_never_stored(job, monkeypatch):
    job.write_text(
        job.read_text() + '[factcheck.providers.hosted]\nkind = "openai"\n'
        'url = "http://127.0.0.1:1/v1"\nkey_env = "MY_KEY"\n'
    )
    submit = ["submit", job, "--run", job.parent / "run", "--set", "factcheck.judge=hosted"]
    assert "export MY_KEY" in call(*submit, "--dry-run", expect=2).stderr
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    call(*submit, "--dry-run")
    files = [path for path in job.parent.glob("run/**/*") if path.is_file()]
    assert files
    assert not any(b"very-secret" in path.read_bytes() for path in files)


def test_a_cluster_job_without_its_weights_is_refused_before_the_queue(job, lsf, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(job.parent / "empty"))
    flags = ["--run", job.parent / "run", "--scheduler", "lsf", "--set", "factcheck.judge=nli"]
    assert f"frhpc stage {job}" in call("submit", job, *flags, expect=2).stderr
    assert not lsf.submitted()


@pytest.fixture
def unstarted(job, monkeypatch):
    """Submits the job with a corpus to a scheduler that takes nothing, and returns the folder."""

    def submit(toml=""):
        job.write_text(job.read_text() + toml)
        run = job.parent / "run"
        call("submit", job, "--run", run, "--corpus", EXAMPLE / "docs.jsonl", "--dry-run")
        (run / "dry-run").unlink()
        return run

    monkeypatch.setattr(rounds, "launch", lambda *_: [])
    return submit


def test_a_failed_shard_starts_no_worker_and_resume_redoes_it_on_new_resources(job, unstarted):
    run = Run.open(unstarted())
    (index,) = run.needs
    take_lease(index, 0, 1, "a worker")
    attempt = Attempt(index, load_task(index.job), 0, 1)
    attempt.hold_error(0, "MemoryError")
    attempt.save_held_errors()
    attempt.close({})
    gather(index)
    assert roles.work(run, 1, 1) == 0
    assert not any(run.workers.iterdir())
    recovery.advance(run, 1)
    assert "The first is 1: MemoryError" in run.why_stopped()

    job.write_text("in_flight = 9\n" + job.read_text() + '[resources]\nmemory = "99GB"')
    resume(run.path, retry_failed=False, note=print)
    index = Run.open(index.path)
    assert (index.is_finished, run.is_over) == (False, False)
    assert (index.job.resources.memory, index.job.in_flight) == ("99GB", 1)

    shutil.rmtree(index.path)
    assert "2 left" in call("status", run.path, expect=1).stdout


def test_cancelling_one_variant_spares_what_it_shares_with_the_others(unstarted):
    sweep = unstarted('[sweep]\n"factcheck.top_k" = [1, 2]')
    cancel(sweep / "2-top_k-2")
    assert [mark.parent.name for mark in sweep.glob("*/cancelled")] == ["2-top_k-2"]
    cancel(sweep)
    assert len(list(sweep.glob("*/cancelled"))) == 3


async def test_the_embedded_judge_never_falls_quietly_to_the_cpu(job, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", Nvml(Card("GPU-a")))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    task = load_task(load_job(job, {"factcheck.judge": "nli", "resources.gpus": 1}, Site()))
    with pytest.raises(BackendError, match="can't use the GPU"):
        await task.start({})

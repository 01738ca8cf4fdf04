"""A site's rules, on a real Slurm with accounting. tests/support/clusters.py lists its QOSs."""

import json
import re
import sys
import tomllib

import pytest

from fr_hpc.errors import SchedulerError, SettingsError
from fr_hpc.schedulers import Resources
from tests.support import ROOT, wait_until, write_jsonl

pytestmark = pytest.mark.usefixtures("strict_slurm")


def granted(slurm, job, *fields):
    shown = slurm.call("scontrol", "--oneliner", "show", "job", job)
    return tuple(" ".join(re.findall(rf" {field}=(\S+)", shown)[:1]) for field in fields)


def test_a_qos_of_an_hour_runs_the_default_time(user):
    user.write('qos = "hour"')
    said = user.type("submit --run run --wait")
    assert "time = 1h in place of 4h: the QOS hour allows at most 1h" in said
    user.rows()


@pytest.mark.parametrize(
    ("site", "time"),
    [
        ({}, "04:00:00"),
        ({"queue": "short"}, "01:00:00"),
        ({"queue": "gpu,short"}, "01:00:00"),
        ({"qos": "deny"}, "00:45:00"),
        ({"directives": ("-q hour", "--time=3:00:00", "--time-min=90")}, "01:00:00"),
    ],
)
def test_a_job_gets_all_the_time_that_it_may_have(slurm, desk, site, time):
    desk = desk("slurm", **site)
    job = desk.submit("echo up")
    wait_until(lambda: desk.log(job), 20)
    assert granted(slurm, job, "TimeLimit") == (time,)


def test_an_accounts_own_limits_count_and_init_says_so(slurm, desk, user):
    (user.folder / "job.toml").unlink()
    (user.folder / "answers.csv").write_text("text\n" + "It is red.\n" * 30_000)
    slurm.administer("modify user root set MaxWall=90 MaxSubmitJobs=3")
    try:
        said = user.type("init")
        wider = desk("slurm", qos="hour").scheduler.limits(light=False).most["time"]
    finally:
        slurm.administer("modify user root set MaxWall=-1 MaxSubmitJobs=-1")
    resources = tomllib.loads((user.folder / "job.toml").read_text())["resources"]
    assert resources == {"workers": 2, "gpus": 1, "time": "90m"}
    assert "the account root allows at most 90m" in said
    assert wider.source == "the QOS hour"


def test_defaults_are_cut_to_size_and_a_users_choice_is_not(slurm, desk):
    desk = desk("slurm", qos="small")
    job = desk.submit("echo up", resources=Resources(gpus=1))
    wait_until(lambda: desk.log(job), 20)
    assert granted(slurm, job, "CPUs/Task", "MinMemoryNode") == ("3", "4G")
    with pytest.raises(SettingsError, match=r"QOS small allows at most 4GB. Change resources.mem"):
        desk.submit("true", resources=Resources(memory="5GB"))


def test_a_queue_that_demands_a_gpu(slurm, user):
    user.write('queue = "gpuonly"')
    refusal = user.type("submit --run run", expect=2)
    assert "QOS gpuonly demands at least 1. Change resources.gpus" in refusal
    assert not user.run.exists()

    user.write('queue = "gpuonly"', "[resources]\ngpus = 1")
    (user.folder / "hold").touch()
    assert "gather job asks for gpus = 1" in user.type("submit --run run")
    wait_until((user.folder / "held").exists)
    slurm.cancel(json.loads((user.run / "rounds/1.json").read_text())["workers_job"], 1)
    wait_until((user.run / "rounds/2.json").exists, 40)  # so the gather job ran
    (user.folder / "hold").unlink()
    user.rows()


def test_a_cap_on_jobs_holds_in_later_rounds_too_with_no_database_in_reach(slurm, user):
    (user.folder / "bin").mkdir()
    (user.folder / "bin" / "sacctmgr").symlink_to("/bin/false")
    user.write(f"qos = 'few'\nsetup = ['PATH={user.folder}/bin:$PATH']")
    (user.folder / "hold").touch()
    assert "at most 2 workers" in user.type("submit --run run --workers 8")
    wait_until((user.folder / "held").exists)
    slurm.call("scancel", json.loads((user.run / "rounds/1.json").read_text())["workers_job"])
    second = user.run / "rounds/2.json"
    wait_until(lambda: second.exists() and json.loads(second.read_text())["gather_job"], 60)
    assert json.loads(second.read_text())["workers"] == 1, "the running gather job has a place"
    (user.folder / "hold").unlink()
    user.rows()


def test_a_refusal_names_the_setting(desk):
    with pytest.raises(SchedulerError, match=r"(?s)QOSMaxSubmitJob.*What to do: .*resources.work"):
        desk("slurm", qos="few").submit("true", array=4)
    with pytest.raises(SchedulerError, match="correct `account`"):
        desk("slurm", account="nope").submit("true")


def test_another_cluster_with_a_cap_on_array_tasks(slurm, other_slurm, user, monkeypatch):
    user.write('directives = ["--clusters=other"]\ngather_directives = []')
    assert "at most 3 workers" in user.type("submit --run run --workers 8 --wait")
    assert {row["cluster"] for row in user.rows()} == {"other"}

    # A later shell lacks the variable that chose the cluster.
    user.write()
    (user.folder / "hold").touch()
    with monkeypatch.context() as shell:
        shell.setenv("SLURM_CLUSTERS", "other")
        user.type("submit --run held")
    wait_until((user.folder / "held" / "workers").exists)
    assert not slurm.jobs()
    assert json.loads(user.type("status held --json", expect=1))["state"] in ("pending", "running")
    user.type("cancel held")
    wait_until(lambda: not other_slurm.jobs())


def test_squeue_is_asked_for_the_users_own_jobs(desk, wrap):
    desk = desk("slurm")
    jobs = [desk.submit("sleep 300"), desk.submit("sleep 300")]
    wrapper = wrap("squeue", '[[ $* == *--user=* ]] && real "$@"')
    try:
        assert [status.job_id for status in desk.scheduler.query(jobs)] == jobs
    finally:
        wrapper.unlink()


def test_a_users_directives_replace_ours_and_stay_off_the_gather_job(slurm, desk):
    theirs = ("--mem-per-cpu=1G --cpus-per-gpu 3", "--gpus=h100:2", "-t 100", "--comment='a b'")
    desk = desk("slurm", directives=theirs)
    show, fields = 'echo "[$CUDA_VISIBLE_DEVICES]"', ("TimeLimit", "NumCPUs", "Comment")
    worker = desk.submit(show, array=1, resources=Resources(gpus=2))
    gather = desk.submit(show, resources=Resources(gpus=2), light=True)
    desk.finish(worker), desk.finish(gather)
    assert (desk.log(worker, 1), desk.log(gather)) == ("[0,1]\n", "[]\n")
    assert granted(slurm, worker, *fields, "MinMemoryCPU") == ("01:40:00", "6", "a", "1G")
    assert granted(slurm, gather, *fields) == ("01:00:00", "1", "a")


def test_directives_that_would_cost_the_gpus_or_the_array(desk):
    scratch = desk("slurm", directives=("--gres=scratch:10",))
    with pytest.raises(SchedulerError):  # this cluster has no such resource
        scratch.submit("true", resources=Resources(gpus=1))
    (script,) = scratch.folder.glob("*.sbatch")
    assert re.findall("--gres.*", script.read_text()) == ["--gres=gpu:1,scratch:10"]
    with pytest.raises(SettingsError, match="directive --array=1-9"):
        desk("slurm", directives=("--array=1-9",)).submit("true")


def test_a_directive_beats_the_users_variable(slurm, desk, monkeypatch):
    monkeypatch.setenv("SBATCH_ACCOUNT", "nope")
    monkeypatch.setenv("SBATCH_QOS", "deny")
    job = desk("slurm", directives=("--account=root",)).submit("true")
    assert granted(slurm, job, "Account", "QOS", "TimeLimit") == ("root", "deny", "00:45:00")


def test_a_job_that_can_never_start_is_reported_and_resumed(user, wrap):
    wrap("sacctmgr", "exit 1")  # so that the limit can't be known beforehand
    user.write('qos = "hour"')
    said = user.type("submit --run run --wait", expect=1)
    for text in (said, user.type("status run", expect=1)):
        assert "never start (QOSMaxWallDurationPerJobLimit): lower resources.time" in text
    user.write('qos = "hour"', '[resources]\ntime = "1h"')
    user.type("resume run --wait")
    user.rows()


def test_check_makes_the_runs_own_requests(slurm, user, wrap):
    log = user.folder / "requests"
    wrap("sbatch", f'grep -E "H --(array|time|mem|cpus|qos)" "${{@: -1}}" >>{log}; real "$@"')
    user.write('qos = "few"', '[resources]\nworkers = 8\ntime = "3h"')
    assert "gather job" in user.type("check")
    wait_until(lambda: not slurm.jobs())
    checked = log.read_text()
    log.unlink()
    user.type("submit --run run")
    assert "--array=1-2\n" in checked
    assert checked.startswith(log.read_text())


@pytest.mark.parametrize(
    ("site", "problem"),
    [
        ('gather_queue = "gpuonly"', "gather job is pending, and it can never start (QOSMinGRES)"),
        ("setup = ['PATH=/nowhere']", "Set `queued_rounds`"),
    ],
)
def test_check_fails_where_the_gather_job_would(slurm, user, wrap, site, problem):
    wrap("sacctmgr", "exit 1")
    user.write(site)
    assert problem in user.type("check", expect=1)
    wait_until(lambda: not slurm.jobs())


def test_a_sweep_too_wide_for_the_cap_fails_the_check_and_leaves_no_job(slurm, user):
    user.write('qos = "few"', "[sweep]\nin_flight = [1, 2]")
    (user.folder / "hold").touch()
    assert "needs 4 places" in user.type("check", expect=1)
    assert "split a sweep" in user.type("submit --run run", expect=1)
    assert not slurm.jobs()


def test_a_run_that_waits_for_another_fits_under_the_cap(user):
    # The second variant derives its verdicts from the first one's rows.
    server = [sys.executable, f"{ROOT}/tests/standins/model_server.py", "--port", "{port}"]
    write_jsonl(user.folder / "in.jsonl", [{"text": "It is red.", "contexts": ["It is red."]}])
    user.write('qos = "few"')
    (user.folder / "job.toml").write_text(
        'input = "in.jsonl"\nsite = "site.toml"\n'
        'factcheck = { judge = "llm", search_type = "keyword" }\n'
        'sweep = { "factcheck.min_grounding_score" = [0.6, 0.7] }\n'
        f'[servers.llm]\nkind = "command"\ncommand = {json.dumps(server)}\nready = "/health"\n'
    )
    assert "workers: once there is room" in user.type("submit --run run --wait")
    assert len(list(user.run.glob("*/results.jsonl"))) == 2

"""What a user of bsub and sbatch expects of `submit`."""

import json
import re
from pathlib import Path

import pytest

from fr_hpc.runs import roles
from fr_hpc.runs.control import recovery
from fr_hpc.runs.state.directory import Run, open_runs
from fr_hpc.runs.state.heartbeat import Heartbeat
from fr_hpc.schedulers import Cluster, Site, get_scheduler
from fr_hpc.schedulers.slurm import Slurm
from tests.support import call, write_jsonl

VLLM = '[servers.llm]\nkind = "vllm"\nmodel = "lab/small"\n'


@pytest.fixture(autouse=True)
def cluster(queue, monkeypatch):
    """A cluster that takes any job, starts none and tells nothing."""

    def submit(self, job, script, after=()):
        self.state_dir.mkdir(exist_ok=True)
        queue.append(script)
        return str(len(queue))

    for name, act in {"submit": submit, "ask": lambda *_: "", "query": lambda *_: []}.items():
        monkeypatch.setattr(Cluster, name, act)
    for name in ("check", "cancel"):
        monkeypatch.setattr(Cluster, name, lambda *_: None)
    write_jsonl(Path("in.jsonl"), [{"text": "It is red."}])
    Path("mine.py").write_text("def work(record, servers): ...")
    write()


def write(job="", site=""):
    Path("job.toml").write_text(
        f'input = "in.jsonl"\ntask = "mine:work"\nsite = "site.toml"\n{job}'
    )
    Path("site.toml").write_text(site)


def submit(*flags, scheduler="slurm", expect=0):
    return call("submit", "--run", "run", "--scheduler", scheduler, *flags, expect=expect)


def directives(script):
    return re.findall(r"(?m)^#(?:SBATCH|BSUB) (.*)", script.read_text())


def test_flags_beat_the_profile_and_json_gives_the_jobs(queue):
    write(site='queue = "cpu"\naccount = "old"')
    flags = ("--partition=gpu", "--account=nlp", "--gpus=2", "--time=90m", "--set=site.qos=high")
    printed = json.loads(submit(*flags, "--json").stdout)
    assert printed == {
        "run": str(Path("run").absolute()),
        "scheduler": "slurm",
        "job_ids": [*"123"],
    }
    wanted = {"--partition=gpu", "--account=nlp", "--gres=gpu:2", "--time=90", "--qos=high"}
    assert wanted <= set(directives(queue[0]))

    write(site='queue = "long"\naccount = "old"')
    call("resume", "run")
    assert {"--partition=long", "--account=nlp"} <= set(directives(queue[3]))


def test_a_flag_that_would_have_no_effect_is_refused():
    write(site='directives = ["-p cpu"]')
    assert "directive -p beats site.queue" in submit("--queue=gpu", expect=2).stderr
    assert "Did you mean 'queue'" in submit("--set=site.queu=gpu", expect=2).stderr


@pytest.mark.parametrize(
    ("scheduler", "theirs", "mail"),
    [
        ("slurm", ["--exclusive", "--constraint=h100", "--mail-type=ALL"], "--mail-type=END,FAIL"),
        ("lsf", ["-x", "-m big", "-B"], "-N"),
    ],
)
def test_small_jobs_ask_for_little_and_a_sweep_sends_one_mail(queue, scheduler, theirs, mail):
    write("[sweep]\nin_flight = [1, 2]", f"directives = {theirs}")
    submit(scheduler=scheduler)
    workers, gather, standby = map(directives, queue[:3])
    assert [option for option in theirs if option in workers] == theirs[:2]
    assert not {*theirs, mail} & {*gather, *standby}
    queue.clear()
    for run in open_runs("run") * 2:
        recovery.stop(run, "A fault.")
        roles.gather_or_go_on(run, 1)
        assert len(queue) == open_runs("run")[1].is_over
    assert {*theirs, mail} & set(directives(queue[0])) == {mail}


def test_where_nodes_may_not_submit_the_mail_is_queued_beforehand(queue):
    write(site='queued_rounds = 2\ndirectives = ["--mail-type=FAIL", "--mail-user=me"]')
    submit()
    assert ["--mail-type=FAIL" in directives(script) for script in queue] == [False] * 4 + [True]
    assert "--mail-user=me" in directives(queue[-1])


@pytest.mark.parametrize(("enforced", "is_stuck"), [("none", False), ("associations,limits", True)])
def test_an_invalid_account_holds_a_job_only_where_accounts_count(monkeypatch, enforced, is_stuck):
    monkeypatch.setattr(Slurm, "_config", lambda _: {"AccountingStorageEnforce": enforced})
    slurm = get_scheduler("slurm", Site(), Path())
    assert slurm._status("1", "1", "PENDING", "", "InvalidAccount").is_stuck is is_stuck


def test_the_script_shows_how_each_server_is_started_and_no_secret():
    own = 'args = ["--x", "hunter2"]\nwrapper = ["env", "A=hunter2"]\nvariables.B = "hunter2"\n'
    write(f'{VLLM}{own}gpus = [1]\n[servers.odd]\nkind = "kev"\nmodel = "a\\n#SBATCH --hold"')
    shown = submit("--gpus=2", "--dry-run").stdout
    assert "# Server llm (vllm), on GPU 1 of the worker's:" in shown
    assert re.search(r"<wrapper> vllm serve lab/small .*--port \$PORT .* <args>\n", shown)
    for words in ("CUDA_VISIBLE_DEVICES=$GPU1", "VLLM_API_KEY=<key>", "`variables` set: B"):
        assert words in shown
    assert "hunter2" not in shown
    assert "#SBATCH --hold" not in shown


def test_env_takes_a_conda_name_and_one_that_is_nowhere_is_refused(queue, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(f'{VLLM}env = "myconda"')
    assert (
        "myconda is no venv or conda prefix or name" in submit(scheduler="local", expect=2).stderr
    )
    assert not queue
    for folder in (".conda", "far/myconda/conda-meta", "far/myconda/bin"):
        Path(folder).mkdir(parents=True)
    Path("far/myconda/bin/vllm").touch(0o755)
    Path(".conda/environments.txt").write_text(f"{tmp_path}/far/myconda\n")
    submit(scheduler="local")
    assert Run.open("run").job.servers["llm"].env == f"{tmp_path}/far/myconda"


@pytest.mark.parametrize("is_everywhere", [True, False])
def test_a_program_that_no_node_has_stops_the_run_after_one_round(is_everywhere):
    write('[servers.llm]\nkind = "command"\ncommand = ["./serve", "{port}"]')
    submit(scheduler="local")
    heartbeat = Heartbeat(run := Run.open("run"), 1, 1)
    heartbeat.report.reason = "Server 'llm': no executable './serve' in PATH. Correct it."
    heartbeat.beat()
    if not is_everywhere:
        Path("serve").touch(0o755)
    recovery.advance(run, 1)
    assert run.is_over is is_everywhere

"""A setting that may hold a secret is in no file that others can read, and in no report."""

import json
import os
import stat
import subprocess
from pathlib import Path

import pytest

from fr_hpc.runs.state.directory import Run, open_runs
from tests.reports.rows import SUPPORTED, result_row
from tests.support import call, write_jsonl

SITE = """
setup = ["export HF_TOKEN=hunter2-setup", "[ -f missing ] && echo never"]
options = { token = "hunter2-options" }
"""
JOB = """
input = "in.jsonl"
site = "site.toml"
[factcheck]
judge = ["own", "llm", "gateway"]
providers.hosted = { kind = "openai", model = "m", url = "http://127.0.0.1:1/hunter2-provider/v1" }
[servers.own]
kind = "command"
command = ["sh", "-c", "srv --port {port} --api-key hunter2-command"]
wrapper = ["apptainer", "exec", "--env", "HF_TOKEN=hunter2-wrapper"]
variables = { HTTPS_PROXY = "http://me:hunter2-proxy@127.0.0.1:1", HF_TOKEN = "hunter2-token" }
[servers.llm]
kind = "vllm"
model = "lab/small"
[servers.gateway]
url = "http://127.0.0.1:1/hunter2-url"
[sweep]
"servers.llm.args" = [["--secret", "hunter2-swept"], []]
"""
FLAG = "servers.llm={kind='vllm', model='lab/small', variables={PIN='hunter2-flag'}}"


@pytest.fixture(autouse=True)
def files(queue):
    usual = os.umask(0o022)
    Path("site.toml").write_text(SITE)
    Path("job.toml").write_text(JOB)
    write_jsonl(Path("in.jsonl"), [{"text": "It is red.", "contexts": ["It is red."]}])
    yield
    os.umask(usual)


def submit(*flags):
    return call("submit", "job.toml", "--run", "run", "--set", FLAG, *flags).output


def holders(folder):
    paths = Path(folder).rglob("*")
    return [
        p for p in paths if "hunter2" in p.name or (p.is_file() and b"hunter2" in p.read_bytes())
    ]


def test_only_the_owner_can_read_them_and_the_jobs_get_them():
    assert "hunter2" not in submit("--scheduler", "local")
    assert {(path.name, stat.S_IMODE(path.stat().st_mode)) for path in holders("run")} == {
        ("private.json", 0o600),
        ("private.sh", 0o600),
    }
    run = open_runs("run")[0]
    assert run.job.servers["llm"].args == ("--secret", "hunter2-swept")
    assert run.job.servers["gateway"].url.endswith("/hunter2-url")
    script = (run.scripts / "round1-worker.sh").read_text().rpartition("\nexec ")[0]
    subprocess.run(["bash", "-c", f"{script}\nprintenv HF_TOKEN"], check=True)
    assert (run.logs / "round1-worker-1.log").read_text() == "hunter2-setup\n"


def test_a_script_with_the_users_directives_is_private_too():
    Path("site.toml").write_text('directives = ["--export=ALL,HF_TOKEN=hunter2"]')
    submit("--scheduler", "slurm", "--dry-run")
    assert any(path.suffix == ".sbatch" for path in holders("run"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in holders("run")} == {0o600}


@pytest.mark.parametrize("is_owner", [True, False])
def test_status_and_reports_leave_them_out_and_can_do_without(is_owner):
    submit("--scheduler", "local")
    for run in open_runs("run"):
        write_jsonl(run.results, [result_row("1", [SUPPORTED])])
    for path in [] if is_owner else holders("run"):
        path.unlink()
    said = call("status", "run", "--json", expect=1).output
    said += call("compare", "run", "--json", "--out", "out/method.json").output
    call("report", "run", "--out", "out/page.html")
    call("report", open_runs("run")[0].path, "--out", "out/one.html")
    assert "hunter2" not in said
    assert not holders("out")
    first, second = json.loads(Path("out/method.json").read_text())["method"]["runs"].values()
    assert first["settings"]["servers"]["own"] == second["settings"]["servers"]["own"]


def test_without_them_a_run_is_not_resumed(queue):
    submit("--scheduler", "local")
    queue.clear()
    open_runs("run")[1].private_settings.unlink()
    said = call("resume", "run", expect=2).stderr
    assert "private.json can't be read" in said
    assert "hunter2" not in said
    assert not queue


def test_a_run_without_such_settings_has_no_private_file():
    call("submit", "--input", "in.jsonl", "--run", "plain", "--scheduler", "local")
    assert not list(Path("plain").glob("private*"))
    assert not Run.open("plain").manifest.is_withheld

"""Nothing outlives the worker."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fr_hpc.servers import Server
from fr_hpc.servers.guardian import living
from tests.servers.launching import standin, starts, survivors, table, write_answers, write_job
from tests.support import ROOT, frhpc, wait_until

WORKER = """
import sys
from pathlib import Path
from fr_hpc.servers import Server
from tests.servers.launching import standin
with Server(standin("--stubborn-child", "--starts", sys.argv[1]), "llm", Path(sys.argv[1])):
    print("ready", flush=True)
    if input() == "raise":
        raise RuntimeError
"""
ENDINGS = {
    "return": lambda worker: print("return", file=worker.stdin, flush=True),
    "raise": lambda worker: print("raise", file=worker.stdin, flush=True),
    "TERM": lambda worker: worker.send_signal(signal.SIGTERM),
    "INT": lambda worker: worker.send_signal(signal.SIGINT),
    "USR2": lambda worker: worker.send_signal(signal.SIGUSR2),
    "KILL": lambda worker: worker.kill(),
    "KILL-group": lambda worker: os.killpg(worker.pid, signal.SIGKILL),
}


def test_a_daemon_that_ignores_term_ends_however_the_worker_does(tmp_path):
    """One test for all the endings, so that they wait out the grace period together."""
    workers = {}
    try:
        for name in ENDINGS:
            (tmp_path / name).mkdir()
            workers[name] = subprocess.Popen(
                [sys.executable, "-c", WORKER, tmp_path / name / "starts"],
                cwd=ROOT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        for name, worker in workers.items():
            assert worker.stdout.readline() == "ready\n"
            assert len(survivors(tmp_path / name)) == 2
            ENDINGS[name](worker)
        for name, worker in workers.items():
            worker.wait()
            if name in ("return", "raise", "INT"):  # these had the chance to wait
                assert survivors(tmp_path / name) == [], name
            scratch = Path(starts(tmp_path / name)[0]["variables"]["TMPDIR"])
            wait_until(lambda scratch=scratch: not scratch.exists())
            assert survivors(tmp_path / name) == [], name
    finally:
        for worker in workers.values():
            with worker:
                worker.kill()


@pytest.mark.parametrize("victim", ["server", "guardian"])
async def test_a_killed_parent_leaves_no_orphan(tmp_path, victim):
    async with Server(standin("--stubborn-child", "--starts", tmp_path / "starts", max_restarts=0)):
        server = psutil.Process(starts(tmp_path)[0]["pids"][0])
        (server if victim == "server" else server.parent()).kill()
        await asyncio.to_thread(wait_until, lambda: not survivors(tmp_path))


async def test_a_term_that_is_lost_during_loading_is_repeated(tmp_path):
    spec = standin("--fault", "lose-term", "--load-s", 600, "--starts", tmp_path / "starts")
    starting = asyncio.create_task(Server(spec, "llm", tmp_path / "w").__aenter__())
    await asyncio.to_thread(wait_until, lambda: starts(tmp_path))
    starting.cancel()
    with suppress(asyncio.CancelledError):
        await starting
    assert survivors(tmp_path) == []
    assert "ended by a second TERM" in (tmp_path / "w-llm.log").read_text()


def test_two_tasks_on_one_node_see_four_gpus_and_scancel_leaves_nothing(tmp_path, slurm):
    (tmp_path / "waiting.py").write_text(
        "async def run(record, servers):\n"
        "    await servers['a'].chat([{'role': 'user', 'content': 'FAULT-HANG'}])\n"
    )
    (tmp_path / "site.toml").write_text('directives = ["--nodelist=n1"]\n')
    flags = ["--stubborn-child", "--starts", tmp_path / "starts"]
    job = write_job(
        tmp_path,
        input=write_answers(tmp_path, 8),
        task="waiting:run",
        site="site.toml",
        servers={"a": table(*flags, gpus=[0]), "b": table(*flags, gpus=[1])},
        resources={"workers": 2, "gpus": 2, "cpus": 2, "memory": "2GB"},
    )
    frhpc("submit", job, "--scheduler", "slurm", "--run", tmp_path / "run")
    wait_until(lambda: len(starts(tmp_path)) == 4)
    seen = [start["variables"] for start in starts(tmp_path)]
    assert {each["SLURMD_NODENAME"] for each in seen} == {"n1"}
    assert sorted(each["CUDA_VISIBLE_DEVICES"] for each in seen) == ["0", "1", "2", "3"]
    guardians = [psutil.Process(start["pids"][0]).parent() for start in starts(tmp_path)]
    ours = [*guardians, *(guardian.parent() for guardian in guardians)]

    slurm.call("scancel", *reversed(slurm.jobs()))
    wait_until(lambda: not slurm.jobs())
    wait_until(lambda: not survivors(tmp_path) and not living(ours), timeout_s=15)

import asyncio
import json
import platform
import time
from importlib.metadata import version

import pytest

from fr_hpc import Worker
from fr_hpc.errors import BackendError, RunError, ServerError, UntrustedError
from fr_hpc.models import shared
from fr_hpc.runs.control.recovery import settle
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import read_reports, software_used
from fr_hpc.runs.task import UserTask
from fr_hpc.runs.worker.pool import ProcessPool
from fr_hpc.runs.worker.timeouts import Timeouts
from fr_hpc.servers.keepers import Keepers
from tests.servers.launching import command


def test_no_slice_is_done_on_the_word_of_a_judge_that_then_fails(bench, monkeypatch):
    async def fail_slowly(_):
        await asyncio.sleep(0.1)
        # A pause before the worker stops, in which a slice that was let through would be closed.
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, time.sleep, 0.2)
        raise UntrustedError("The judge says yes to everything.")

    # The records linger, so that all three slices wait for one and the same answer.
    bench.write(6, {n: {"do": "linger"} for n in range(6)}, "slice_size = 2")
    bench.submit("--dry-run")
    monkeypatch.chdir(bench.folder)
    monkeypatch.setattr(UserTask, "vouch", fail_slowly)
    monkeypatch.setattr(ProcessPool, "vouch", fail_slowly)
    with pytest.raises(RunError):
        Worker(bench.run)()
    assert Run.open(bench.run).done() == {}
    assert len(list(bench.run.glob("leases/*.2"))) == 3, "every slice's rows are withdrawn"


def test_a_whole_slice_stays_open_until_a_judge_has_passed(bench, monkeypatch):
    faults = [ServerError("The judge's server is gone.")]

    async def vouch(_):
        if faults:
            raise faults[0]

    bench.write(2)
    bench.submit("--dry-run")
    monkeypatch.chdir(bench.folder)
    monkeypatch.setattr(UserTask, "vouch", vouch)
    monkeypatch.setattr(ProcessPool, "vouch", vouch)
    with pytest.raises(RunError):
        Worker(bench.run)()
    run = Run.open(bench.run)
    assert (settle(run).progress, run.done()) == (2, {})
    faults.clear()
    Worker(bench.run)()
    assert (bench.errors(), bench.starts()) == ({}, {"r0": 1, "r1": 1})


def test_a_judge_that_crashes_on_its_known_pairs_ends_the_worker(bench, monkeypatch):
    bench.write(1)
    with (bench.folder / "mine.py").open("a") as module:
        module.write("from fr_hpc.runs.task import Task\nTask.vouch = lambda _: os._exit(3)\n")
    bench.submit("--dry-run")
    monkeypatch.chdir(bench.folder)
    monkeypatch.setattr(UserTask, "vouches", True)
    with pytest.raises(RunError):
        Worker(bench.run)()
    assert "before any record (exit status 3)" in read_reports(Run.open(bench.run))[0].reason


async def test_a_shared_model_that_hangs_with_no_record_in_flight_ends_the_worker(monkeypatch):
    monkeypatch.setattr(shared, "batches_under_way", lambda: {("judge", 7)})
    with pytest.raises(BackendError, match="judge has been on one batch"):
        await asyncio.wait_for(Timeouts(0.1, [], Keepers({}, None)).enforce(), 30)


def test_a_replaced_process_gets_no_record_if_the_weights_have_changed(bench, monkeypatch):
    bench.write(3, {1: {"do": "die"}}, "in_flight = 1")
    monkeypatch.setattr(UserTask, "versions", lambda _: {"the weights": str(len(bench.starts()))})
    bench.submit("--dry-run")
    (bench.run / "versions.json").write_text('{"the weights": "0"}')
    monkeypatch.chdir(bench.folder)
    with pytest.raises(RunError):
        Worker(bench.run)()
    assert bench.starts() == {"r0": 1, "r1": 1}
    assert "the weights (0, now 2)" in read_reports(Run.open(bench.run))[0].reason


def test_the_run_keeps_the_versions_of_where_it_ran(bench):
    server = (
        f'servers.llm = {{kind = "command", command = {json.dumps(command("--as", "ollama"))}}}'
    )
    bench.write(1, task="plain", toml=server)
    bench.submit("--wait")
    used = software_used(Run.open(bench.run))
    assert (used["python"], used["server llm"]) == ([platform.python_version()], ["0.35.0"])
    assert [used[name] for name in ("frhpc", "torch")] == [[version("frhpc")], [version("torch")]]
    assert json.loads((bench.run / "timings.json").read_text())["software"] == used

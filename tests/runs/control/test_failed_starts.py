"""A server that can't start costs one allocation, unless its node may be to blame."""

import sys
from pathlib import Path

import pytest

from fr_hpc.errors import ServerError
from fr_hpc.runs.control import recovery
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import Heartbeat
from fr_hpc.servers import Server, ServerSpec, node
from tests.support import call, write_jsonl


@pytest.mark.parametrize(
    ("log", "is_jobs"),
    [
        ("vllm: error: unrecognized arguments: --max-len 5", True),
        ("Error: unknown flag: --ctx", True),
        ("OSError: lab/x is not a local folder and is not a valid model identifier", True),
        ("ModuleNotFoundError: No module named 'peft'", True),
        ("WARNING No module named 'flash_attn'\nSegmentation fault", False),
        ("No module named 'vllm._C'\nImportError: libcuda.so.1: cannot open", False),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", False),
        ("", False),
    ],
)
def test_a_log_tells_the_jobs_fault_from_the_nodes(log, is_jobs):
    assert node.is_jobs_fault(log) is is_jobs


@pytest.mark.parametrize(("other", "stops"), [(None, True), ("starting", False), ("ready", False)])
def test_the_run_stops_at_once_unless_another_worker_may_do_better(queue, other, stops):
    spec = ServerSpec(kind="command", command=[sys.executable, "-m", "absent", "{port}"])
    with pytest.raises(ServerError) as failure, Server(spec):
        pass
    write_jsonl(Path("in.jsonl"), [{"text": "It is red."}])
    Path("mine.py").write_text("def work(record, servers): ...")
    call("submit", "--input=in.jsonl", "--set=task=mine:work", "--run=run", "--scheduler=local")
    heartbeat = Heartbeat(run := Run.open("run"), 1, 1)
    heartbeat.report.reason = str(failure.value)
    heartbeat.end()
    if other:
        heartbeat = Heartbeat(run, 1, 2)
        heartbeat.report.ready_s = 1.0 if other == "ready" else None
        heartbeat.beat()
    assert recovery.stop_if_hopeless(run, 1, least=3) is stops
    assert ("No module named absent" in (run.why_stopped() or "")) is stops

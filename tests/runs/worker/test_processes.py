"""One copy of a model serves a worker's task processes, and the report names what they wait for."""

import json
import os
import subprocess
import sys
import time

import pytest

from fr_hpc import Worker
from fr_hpc.runs.control.bottleneck import bottleneck
from fr_hpc.runs.control.timings import Timings
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.state.directory import Run, load
from fr_hpc.runs.task import load_task
from fr_hpc.runs.worker import attempt
from fr_hpc.runs.worker.task_process import count_processes
from fr_hpc.schedulers import Site
from fr_hpc.schedulers.environment import THREAD_VARIABLES
from tests.support import ROOT, call, wait_until, write_jsonl

COMMAND = [sys.executable, str(ROOT / "tests/standins/model_server.py"), "--port", "{port}"]
SERVER = f"""
[servers.llm]
kind = "command"
command = {json.dumps([*COMMAND, "--delay-s", "0.1"])}
ready = "/health"
concurrency = 4
"""


@pytest.fixture
def write(bench, monkeypatch):
    def write(task, toml="", count=60, special=None, device="cuda", model_bytes=10):
        with (bench.folder / "model.safetensors").open("wb") as weights:
            weights.truncate(model_bytes)
        for name, value in {"PYTHONPATH": ROOT, "MODEL": bench.folder, "DEVICE": device}.items():
            monkeypatch.setenv(name, str(value))
        bench.write(count, special, toml, task)
        bench.job.write_text(bench.job.read_text().replace("mine:", "tests.standins.device:"))

    return write


def advice_after_start_up(bench):
    """On a loaded machine, start-up outweighs all else in runs as short as these."""
    run = Run.open(bench.run)
    timings = load(run.timings, Timings)
    timings.worker_hours.startup = 0
    return bottleneck(timings, load_task(run.job))


@pytest.mark.parametrize(
    ("device", "model_bytes", "toml", "is_shared"),
    [
        ("cuda", 10, "", True),
        ("cpu", 10**9, "", True),
        ("cpu", 10, "", False),
        ("cuda", 10, "share_models = false", False),
    ],
)
def test_processes_share_one_copy_of_a_model_that_is_large_or_on_a_gpu(
    bench, write, device, model_bytes, toml, is_shared
):
    write("on_device", f"processes = 3\n{toml}", 90, {7: {"n": "poison"}}, device, model_bytes)
    bench.submit("--wait", expect=1)
    assert bench.errors() == {"r7": "ValueError: a poisonous row"}
    rows = [row for row in bench.rows() if row["status"] == "ok"]
    assert [row["double"] for row in rows] == [2 * n for n in range(90) if n != 7]
    assert max(row["batch"] for row in rows) > 1
    if is_shared:
        assert len({row["owner"] for row in rows} - {row["process"] for row in rows}) == 1
        assert advice_after_start_up(bench).startswith("The device")
    else:
        assert all(row["owner"] == row["process"] for row in rows)


@pytest.mark.parametrize(
    ("task", "toml", "part", "setting"),
    [
        ("on_cores", "", "The task processes", "Raise processes"),
        ("on_device", "", "The device", "resources.gpus"),
        ("on_server", SERVER, "The server llm", "servers.llm.concurrency"),
        ("on_nothing", "in_flight = 2", "The task itself", "Raise in_flight"),
    ],
    ids=["process", "device", "server", "nothing"],
)
def test_the_report_names_the_part_that_is_made_slow(bench, write, task, toml, part, setting):
    write(task, toml)
    bench.submit("--wait")
    advice = advice_after_start_up(bench)
    assert advice.startswith(part) and setting in advice


@pytest.mark.parametrize("slow", [(attempt._Appender, "_write"), (attempt, "read_history")])
def test_the_report_names_slow_storage(bench, write, monkeypatch, slow):
    write("on_nothing", count=16, toml="slice_size = 2")
    bench.submit("--dry-run")
    quick = getattr(*slow)
    delay_s = 0.04 if slow[1] == "_write" else 0.2
    monkeypatch.setattr(*slow, lambda *arguments: time.sleep(delay_s) or quick(*arguments))
    Worker(bench.run)()
    assert advice_after_start_up(bench).startswith("Storage")


def test_a_shared_model_that_hangs_costs_its_worker_and_no_record(bench, write):
    toml = "processes = 2\nrecord_timeout_s = 2\nin_flight = 4"
    write("on_device", toml, 12, {7: {"n": "hang"}})
    bench.submit("--wait")
    assert bench.errors() == {}
    logs = "".join(path.read_text() for path in (bench.run / "logs").glob("*worker*"))
    assert "has been on one batch" in logs


def test_processes_divide_the_threads_of_a_library_that_the_supervisor_has_loaded(bench, write):
    write("blas_threads", "processes = 2", count=4)
    bench.submit("--dry-run")
    program = f"import numpy, fr_hpc.runs.__main__ as m; m.main('worker', {str(bench.run)!r}, '1')"
    threads = dict.fromkeys(THREAD_VARIABLES, "2")
    subprocess.run([sys.executable, "-c", program], env=os.environ | threads, check=True)
    assert {count for row in bench.rows() for count in row["threads"]} == {1}


def test_slices_that_are_slow_to_close_hold_up_no_record(bench, write, monkeypatch):
    write("on_nothing", count=80, toml="slice_size = 2")
    bench.submit("--dry-run")
    close = attempt.Attempt.close

    def saved():
        return sum(path.read_bytes().count(b"\n") for path in bench.run.glob("slices/*.1.jsonl"))

    def close_once_all_rows_are_saved(*arguments, **options):
        wait_until(lambda: saved() == 80)
        close(*arguments, **options)

    monkeypatch.setattr(attempt.Attempt, "close", close_once_all_rows_are_saved)
    Worker(bench.run)()
    assert bench.errors() == {}


def test_a_fact_check_gives_the_same_rows_on_any_number_of_cores(tmp_path):
    fact = "Bridge {} was opened in {}.".format
    records = [
        {"id": n, "text": f"{fact(n, 1900)} {fact(n, 1900 + n % 2)}", "contexts": [fact(n, 1900)]}
        for n in range(40)
    ]
    write_jsonl(tmp_path / "in.jsonl", records)
    job, server = tmp_path / "job.toml", SERVER.replace('"0.1"', '"0"')
    keys = 'input = "in.jsonl"\nscheduler = "local"\nfactcheck.judge = "llm"'
    rows = []
    for cpus in (1, 3):
        job.write_text(f"{keys}\nresources.cpus = {cpus}\n{server}")
        call("submit", job, "--run", run := tmp_path / str(cpus), "--wait")
        assert count_processes(Run.open(run).job) == cpus
        rows.append((run / "results.jsonl").read_bytes())
    assert rows[0] == rows[1] and b"contradicts" in rows[0]


@pytest.mark.parametrize(
    ("settings", "processes"),
    [
        ({"resources.gpus": 1}, 16),
        ({"resources.gpus": 1, "resources.memory": "4GB"}, 4),
        ({"resources.gpus": 1, "factcheck.max_concurrent": 5}, 1),
        ({"resources.gpus": 1, "factcheck.device": "cpu"}, 1),
        ({}, 1),
    ],
)
def test_a_fact_check_takes_as_many_processes_as_help(settings, processes):
    job = load_job(None, {"input": ["in.jsonl"], "resources.cpus": 16} | settings, Site())
    assert load_task(job).default_processes() == processes


def test_the_report_names_a_slow_start(bench):
    bench.write(2)
    with (bench.folder / "mine.py").open("a") as module:
        module.write("\nimport time\ntime.sleep(2)\n")
    bench.submit("--wait")
    advice = load(Run.open(bench.run).timings, Timings).bottleneck
    assert advice.startswith("Start-up") and "resources.workers" in advice

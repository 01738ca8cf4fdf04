import json
import signal
import subprocess
import sys

import pytest

from fr_hpc.preflight.smoke_setup import check_gpus
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job_file import load_job
from fr_hpc.schedulers import Site
from tests.servers.launching import starts, survivors, table, write_answers, write_job
from tests.standins.nvml import Card
from tests.support import ROOT, frhpc, wait_until


def served_job(folder, **changes):
    flags = ["--starts", folder / "starts", "--only"]
    job = {
        "input": write_answers(folder, 100),
        "factcheck": {"claims": "llm", "judge": "decider", "search_type": "keyword"},
        "servers": {"llm": table(*flags, "chat", gpus=[0]), "decider": table(*flags, "systemone")},
        "resources": {"workers": 4, "gpus": 2, "cpus": 2, "memory": "2GB"},
    }
    return write_job(folder, **job | changes)


def problems(report):
    return {f["subject"]: f["detail"] for f in report["findings"] if f["status"] == "problem"}


def test_a_sound_job_gets_a_forecast_from_a_job_with_its_resources(tmp_path, cluster, monkeypatch):
    # As in a container, NVML lists the host's processes, so the stand-in may be on its GPU.
    (tmp_path / "pynvml.py").write_text(
        "import sys\nfrom tests.standins.nvml import Card, Nvml\n"
        "sys.modules[__name__] = Nvml(*(Card(f'GPU-{n}', pids=lambda: [2**30]) for n in range(8)))"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    if cluster == "local":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,0,1,2,3,5,7")  # two for each worker
    done = frhpc("check", served_job(tmp_path), "--scheduler", cluster, "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert report["ok"]
    assert {"subject": "known claims", "status": "ok"}.items() <= report["findings"][-2].items()
    assert report["startup_s"].keys() == {"server llm", "server decider", "task"}
    worker_s = 100 / report["records_per_s"] + 4 * max(report["startup_s"].values())
    assert report["forecast"]["gpu_hours"] == pytest.approx(2 * worker_s / 3600)
    assert (
        max(len(s["variables"]["CUDA_VISIBLE_DEVICES"].split(",")) for s in starts(tmp_path)) == 2
    )
    assert survivors(tmp_path) == []


def test_every_problem_is_reported_at_once_with_its_fix(tmp_path, hub_cache):
    (tmp_path / "file").touch()
    job = served_job(
        tmp_path,
        input="absent.jsonl",
        factcheck={"stores": ["kb"], "claims": "dies", "judge": "sound", "search_type": "keyword"},
        servers={
            "llm": {"kind": "vllm", "model": "o/llm", "env": "nowhere", "gpus": [1]},
            "dies": table("--fault", "exit-at-start"),
            "sound": table(),
        },
    )
    done = frhpc("check", job, "--here", "--json", "--run", tmp_path / "file/run", expect=1)
    report = json.loads(done.stdout)
    found = problems(report)
    assert found.keys() == {"run folder", "input", "store", "GPUs", "server llm", "server dies"}
    assert "install.sh vllm" in done.stdout
    assert f"frhpc stage {job}" in found["server llm"]
    assert "CUDA out of memory" in found["server dies"]
    assert "All three were judged rightly." in done.stdout
    assert report["forecast"] is None


def test_a_users_task_is_tried_on_a_sample(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def run(record, servers):\n    return {'x': 1 / record['id']}"
    )
    job = write_job(tmp_path, input=write_answers(tmp_path, 10), task="mine:run")
    done = frhpc("check", job, "--here", cwd=tmp_path, expect=1)
    assert "1 of 10 failed, first record 0: ZeroDivisionError" in done.stdout
    assert "Forecast for 10 records: no GPU" in done.stdout
    assert "Timing a sample" in done.stderr
    assert not (tmp_path / "runs").exists()


def test_the_sample_runs_in_the_jobs_processes_and_a_crash_there_names_its_record(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\nopen(f'pid-{os.getpid()}', 'w').close()\n"
        "async def run(record, servers):\n    return os._exit(9) if record['id'] == 3 else {}"
    )
    job = write_job(tmp_path, input=write_answers(tmp_path, 10), task="mine:run", processes=2)
    done = frhpc("check", job, "--here", cwd=tmp_path, expect=1)
    assert "1 of 10 failed, first record 3: This record killed its worker twice" in done.stdout
    assert len(list(tmp_path.glob("pid-*"))) >= 2


def test_a_job_that_dies_without_a_report_is_a_problem(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\ndef run(record, servers):\n print('last words', flush=True)\n os.killpg(0, 9)"
    )
    job = write_job(tmp_path, input=write_answers(tmp_path), task="mine:run")
    done = frhpc("check", job, "--scheduler", "local", "--json", cwd=tmp_path, expect=1)
    assert "last words" in problems(json.loads(done.stdout))["scheduler"]


def test_an_interrupted_check_cancels_its_job(tmp_path, lsf):
    slow = table("--load-s", 600, "--starts", tmp_path / "starts")
    job = served_job(tmp_path, servers={"llm": slow}, factcheck={"judge": "llm"})
    command = [sys.executable, "-m", "fr_hpc", "check", job, "--scheduler", "lsf"]
    with subprocess.Popen(command, cwd=tmp_path) as check:
        try:
            wait_until(lambda: starts(tmp_path))
        finally:
            check.send_signal(signal.SIGTERM)
    wait_until(lambda: not lsf.jobs() and not survivors(tmp_path))


def test_a_gpu_that_no_driver_confirms_is_a_problem_and_gets_no_forecast(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def run(record, servers): return {}")
    flags = ("--input", write_answers(tmp_path), "--set", "task=mine:run", "--gpus", 1)
    report = json.loads(frhpc("check", *flags, "--here", "--json", expect=1).stdout)
    assert "no NVIDIA driver" in problems(report)["GPUs"]
    assert report["forecast"] is None


def test_gpus_and_driver_are_named(tmp_path, monkeypatch, install_nvml):
    install_nvml(Card("GPU-a"), Card("GPU-b"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    check_gpus(report := Report(), load_job(served_job(tmp_path), {}, Site()))
    assert report.findings[0].detail == "NVIDIA H100, NVIDIA H100; driver 580.65 (CUDA 13.0)."

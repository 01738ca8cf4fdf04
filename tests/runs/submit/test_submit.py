import json
import subprocess
import sys

import pytest

import fr_hpc
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.task import load_task
from fr_hpc.schedulers import Site
from tests.support import call, read_jsonl


def test_a_plain_function_runs_in_slices_and_imports_nothing_heavy(bench):
    bench.write(50, task="plain")
    done = bench.submit("--workers", 2, "--slice-size", 7, "--wait")
    assert [(row["double"], row["heavy"]) for row in bench.rows()] == [
        (2 * n, []) for n in range(50)
    ]
    assert "Records done: 50 of 50" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    slices = [json.loads(path.read_text()) for path in bench.run.glob("slices/*.timings.json")]
    assert len(slices) == 8
    timings = json.loads((bench.run / "timings.json").read_text())
    allocated, *parts = timings["worker_hours"].values()
    waits_s = {worker["name"]: worker["queue_wait_s"] for worker in timings["workers"]}
    assert all(s["worker"]["queue_wait_s"] == waits_s[s["worker"]["name"]] for s in slices)
    assert allocated == pytest.approx(sum(parts))
    assert sum(worker["records"] for worker in timings["workers"]) == 50
    assert timings["bottleneck"] in (bench.run / "TIMINGS.md").read_text()


def test_a_record_that_misbehaves_is_an_error_row_and_the_rest_go_on(bench):
    odd = ["raise", "exit", "cancel", "none", "set", "own keys"]
    bench.write(10, {n: {"do": do} for n, do in enumerate(odd)})
    done = bench.submit("--wait", expect=1)
    errors = bench.errors()
    assert list(errors) == ["r0", "r1", "r2", "r3", "r4"]
    assert errors["r0"].startswith("ValueError: no good")
    assert "must return a dict" in errors["r3"]
    assert "not JSON" in errors["r4"]
    assert bench.rows()[5] == {
        "id": "r5",
        "status": "ok",
        "task_id": "mine",
        "task_status": "draft",
    }
    assert "Errors: 5" in done.stdout
    assert "Traceback" in bench.call("logs").stdout


def test_stop_iteration_in_a_thread_does_not_hang_the_worker(bench):
    bench.write(2, {0: {"do": "stop"}}, task="plain")
    bench.submit("--wait", expect=1)
    assert list(bench.errors()) == ["r0"]


@pytest.mark.parametrize("line", ['{"id": "r0", "n": 1}', '{"id": "x", '])
def test_bad_input_is_named_and_leaves_nothing_behind(bench, line):
    bench.write(2)
    with (bench.folder / "in.jsonl").open("a") as file:
        file.write(line + "\n")
    assert "in.jsonl, line 3" in bench.submit(expect=2).stderr
    assert not bench.run.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "in_flihgt=3"], "Did you mean 'in_flight'?"),
        (["--set", "resources.worker=3"], "Did you mean 'workers'?"),
        (["--set", "task=nowhere:f"], "no module 'nowhere'"),
        (["--set", "task=factchek"], "Did you mean 'factcheck'?"),
        (["--set", "task=mine.py:obey"], 'write "my_task:f"'),
        (["--set", "task=mine:obeys"], "Did you mean 'obey'?"),
        (["--set", "resources.memory=16"], "Expected text in quotes, got a whole number"),
        (["--run", "bad\udcff"], "not valid UTF-8"),
        (["--run", "/dev/null/run"], "Give --run another folder"),
        (["--set", "in_flight"], "not KEY=VALUE"),
        (["--set", "servers.x=3"], "[servers.x]"),
        (["--set", "sweep.in_flight=3"], "must be a list"),
        (["--corpus", "docs.jsonl"], "for the factcheck task"),
    ],
)
def test_a_bad_setting_gets_a_sentence(bench, flags, message):
    bench.write(2)
    assert message in bench.submit(*flags, expect=2).stderr
    assert not bench.run.exists()


def test_a_dry_run_may_be_replaced_and_a_submitted_run_never(bench):
    bench.write(4)
    assert "#SBATCH --array" in bench.submit("--dry-run", "--scheduler", "slurm").stdout
    assert bench.status()["state"] == "dry run"
    assert "never submitted" in bench.call("resume", expect=2).stderr
    (bench.run / "notes.txt").write_text("mine")
    bench.submit("--wait")
    before = (bench.run / "results.jsonl").read_bytes()
    for flags in ([], ["--dry-run"]):
        assert "never overwritten" in bench.submit(*flags, expect=2).stderr
    assert (bench.run / "results.jsonl").read_bytes() == before
    assert (bench.run / "notes.txt").read_text() == "mine"


def test_a_folder_of_other_files_is_refused(bench):
    bench.write(1)
    assert "not empty" in call("submit", bench.job, "--run", bench.folder, expect=2).stderr


def test_flags_beat_the_job_file_which_beats_the_site(bench):
    bench.write(1, toml="[resources]\nworkers = 2\ncpus = 3")
    site = Site(resources={"workers": 9, "cpus": 9, "time": "9h"})
    job = load_job(bench.job, {"resources.workers": 1}, site)
    assert (job.resources.workers, job.resources.cpus, job.resources.time) == (1, 3, "9h")
    assert job.input == (str(bench.folder / "in.jsonl"),)


def test_submitting_and_asking_import_no_model_library(tmp_path):
    example = fr_hpc.files.shipped("jobs") / "example"
    program = f"""
import sys, fr_hpc
run = fr_hpc.submit(input={str(example / "answers.jsonl")!r}, scheduler="slurm", dry_run=True,
                    settings={{"factcheck.corpus": {str(example / "docs.jsonl")!r}}})
print(fr_hpc.status(run).state, {{"torch", "transformers", "faiss"}} & set(sys.modules))
"""
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert shown == "dry run set()\n"


def test_python_programs_submit_ask_and_read(bench):
    bench.write(5)
    run = fr_hpc.submit(bench.job, run=bench.run, settings={"limit": 3}, wait=True)
    assert (fr_hpc.status(run).state, fr_hpc.status(run).done) == ("finished", 3)
    assert [row["double"] for row in fr_hpc.results(run)] == [0, 2, 4]


def test_the_worker_callable_runs_under_a_users_own_submitit_executor(bench):
    import submitit

    bench.write(6, task="plain")
    worker = fr_hpc.Worker(fr_hpc.submit(bench.job, run=bench.run, dry_run=True))
    with pytest.raises(fr_hpc.RunError, match="not finished"):
        fr_hpc.results(bench.run)
    executor = submitit.LocalExecutor(bench.folder / "submitit")
    executor.update_parameters(timeout_min=5)
    executor.submit(worker).result()
    assert len(bench.rows()) == 6
    assert worker.checkpoint(2).args == (2,)


def test_a_sweep_is_one_thing_to_status_cancel_and_resume(bench):
    bench.write(4, {1: {"wait_for": "go"}}, toml="[sweep]\nin_flight = [1, 2]")
    bench.submit()
    bench.worker_of("r1")
    bench.call("cancel")
    assert [variant["state"] for variant in bench.status()["variants"]] == ["cancelled"] * 2
    bench.open_gate()
    assert "in_flight" in bench.call("resume", "--wait").stdout
    assert (bench.status()["state"], bench.status()["done"]) == ("finished", 8)
    for name in ("1-in_flight-1", "2-in_flight-2"):
        assert [row["id"] for row in read_jsonl(bench.run / name / "results.jsonl")] == bench.ids
    alone = json.loads(call("status", bench.run / name, "--json").stdout)
    assert (alone["run"], alone["done"], alone["variants"]) == (str(bench.run / name), 4, [])
    assert "run  finished" in call("status", cwd=bench.folder).stdout


def test_a_newer_run_format_is_refused_with_the_reason(bench):
    bench.write(1)
    bench.submit("--dry-run")
    (bench.run / "run.json").write_text('{"format": 99, "anything": "else"}')
    assert "newer frhpc" in json.loads(bench.call("status", "--json", expect=2).stdout)["error"]


def test_a_slip_in_the_job_file_or_the_task_is_shown_with_its_line(bench):
    bench.write(1, toml="[resources]\nmemory = 16GB")
    assert "Text needs quotes.\n  memory = 16GB" in bench.submit(expect=2).stderr
    bench.write(1)
    (bench.folder / "mine.py").write_text("\ndef obey(record, servers)\n")
    assert "mine.py, line 2" in bench.submit(expect=2).stderr


def test_workers_that_submitit_sends_to_a_cluster_see_no_gpu_that_is_not_theirs(bench, slurm):
    bench.write(1)
    assert "CUDA_VISIBLE_DEVICES" in bench.submit("--dry-run", "--scheduler", "submitit").stdout


def test_a_time_needs_no_quotes(bench):
    bench.write(1, toml="[resources]\ntime = 04:00:00")
    assert load_job(bench.job, {}, Site()).resources.time_min == 240
    flags = ["--dry-run", "--scheduler", "slurm", "--set", "resources.time=01:30:00"]
    assert "--time=90" in bench.submit(*flags).stdout


@pytest.mark.parametrize(("concurrency", "in_flight"), [(4, 8), (256, 512), (512, 512), (900, 900)])
def test_in_flight_covers_the_servers_slots(bench, concurrency, in_flight):
    server = f'[servers.llm]\nurl = "http://127.0.0.1:1"\nmodel = "m"\nconcurrency = {concurrency}'
    bench.write(1, toml=server)
    assert load_task(load_job(bench.job, {}, Site())).default_in_flight() == in_flight

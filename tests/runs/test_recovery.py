"""Failures under the local scheduler. test_clusters.py has those that need a real one."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from fr_hpc.errors import SchedulerError
from fr_hpc.runs.api import until_at_rest
from fr_hpc.runs.control import recovery, rounds
from fr_hpc.runs.control.bottleneck import bottleneck
from fr_hpc.runs.control.timings import Effort, merge_timings
from fr_hpc.runs.state.directory import Run, save
from fr_hpc.runs.state.heartbeat import Heartbeat, report_path
from fr_hpc.runs.state.leases import Leases
from fr_hpc.runs.task import load_task
from fr_hpc.servers.timings import ServerTimings
from tests.support import ROOT, call, frhpc, read_jsonl, wait_until

GATED = {"wait_for": "go"}
COMMAND = [sys.executable, f"{ROOT}/tests/standins/model_server.py", "--port", "{port}"]
SERVER = f"""
[servers.llm]
kind = "command"
command = {json.dumps(COMMAND)}
ready = "/health"
"""


def has_ended(process):
    return not process.is_running() or process.status() == "zombie"


def test_after_sigkill_only_the_records_in_flight_are_done_again(bench):
    bench.write(20, {8: GATED, 9: GATED}, "in_flight = 2\nslice_size = 5")
    bench.submit()
    worker = bench.worker_of("r9")
    with (bench.run / "slices/000001.1.jsonl").open("a") as rows:
        rows.write('{"id": "r8", "status": "ok", "double": 1')
    worker.kill()
    bench.open_gate()
    assert [row["double"] for row in bench.rows()] == list(range(0, 40, 2))
    assert {id_ for id_, count in bench.starts().items() if count > 1} == {"r8", "r9"}
    timings = json.loads((bench.run / "timings.json").read_text())
    assert timings["rounds"] == 2
    assert b" " not in (bench.run / "slices/000001.2.started").read_bytes(), "retried together"


@pytest.mark.parametrize("warning", [signal.SIGTERM, signal.SIGUSR2])
def test_a_warned_worker_takes_no_more_records_and_blames_none(bench, warning):
    bench.write(6, {2: GATED}, "in_flight = 1\nslice_size = 6")
    bench.submit()
    worker = bench.worker_of("r2")
    worker.send_signal(warning)
    wait_until(lambda: "Stopping" in (bench.run / "logs/round1-worker-1.log").read_text())
    if warning == signal.SIGTERM:
        wait_until(lambda: has_ended(worker))
    bench.open_gate()
    assert not bench.errors()
    saved = [row["id"] for row in read_jsonl(bench.run / "slices/000000.1.jsonl")]
    assert saved == (["r0", "r1"] if warning == signal.SIGTERM else ["r0", "r1", "r2"])
    assert "alone" not in (bench.run / "slices/000000.2.started").read_text()


def test_a_suspended_worker_is_replaced_and_does_no_harm_when_it_wakes(bench):
    bench.write(4, {0: GATED, 2: {"wait_for": "later"}}, "in_flight = 1\nslice_size = 2")
    bench.submit("--workers", 2)
    sleeper = bench.worker_of("r0")
    bench.worker_of("r2")
    os.killpg(sleeper.pid, signal.SIGSTOP)
    bench.open_gate("later")
    replacement = bench.worker_of("r0", nth=2)
    assert replacement != sleeper
    os.killpg(sleeper.pid, signal.SIGCONT)
    bench.open_gate()
    assert [row["double"] for row in bench.rows()] == [0, 2, 4, 6]
    wait_until(lambda: has_ended(sleeper) and has_ended(replacement))
    bench.call("gather")
    assert not bench.errors()


def test_rounds_that_only_get_further_within_one_record_are_not_futile(bench, monkeypatch):
    bench.write(1)
    bench.submit("--dry-run")
    run = Run.open(bench.run)
    monkeypatch.setattr(rounds, "launch", lambda *_: None)
    for number, items in enumerate([10, 20, 30, 40, 50, 50, 50, 50], 1):
        assert not run.why_stopped()
        heartbeat = Heartbeat(run, number, 1)
        heartbeat.report.open_items = items
        heartbeat.end()
        recovery.advance(run, number)
    assert "3 rounds in a row got nowhere" in run.why_stopped()


def test_a_full_disk_stops_the_run_with_the_reason_and_spoils_nothing(bench):
    bench.write(4, {2: {"do": "fill disk"}}, "in_flight = 1\nslice_size = 4")
    shown = bench.submit("--wait", expect=1).stdout
    assert "3 rounds in a row got nowhere" in shown
    assert "disk or quota is full" in shown
    assert bench.starts()["r2"] == 4  # one round with progress, then three without
    assert "r2, r3" in bench.call("gather", expect=1).stderr
    assert not (bench.run / "results.jsonl").exists()
    bench.call("gather", "--partial", expect=1)
    assert [row["id"] for row in read_jsonl(bench.run / "results.partial.jsonl")] == ["r0", "r1"]
    bench.open_gate("mended")
    bench.call("resume", "--wait")
    assert not bench.errors()
    assert bench.starts()["r0"] == 1


def test_a_dead_server_is_blamed_only_on_a_record_that_kills_it_alone(bench):
    toml = f"in_flight = 2\n{SERVER}max_restarts = 2"
    bench.write(6, {0: GATED, 1: GATED, 4: {"say": "FAULT-EXIT"}}, toml, task="own_client")
    bench.submit()
    family = bench.worker_of("r1").children(recursive=True)
    max((p for p in family if "--port" in p.cmdline()), key=lambda p: p.pid).kill()
    bench.open_gate()
    assert list(bench.errors()) == ["r4"]
    assert "killed its server twice" in bench.errors()["r4"]
    assert json.loads((bench.run / "timings.json").read_text())["rounds"] == 1


@pytest.mark.parametrize(("records", "advice"), [(6, "too few records"), (600, "Raise in_flight")])
def test_free_slots_are_blamed_on_in_flight_only_if_the_input_could_fill_them(
    bench, records, advice
):
    bench.write(records, toml=SERVER)
    bench.submit("--dry-run")
    run = Run.open(bench.run)
    report = Heartbeat(run, 1, 1).report
    report.ready_s, report.busy_s, report.elapsed_s = 1, 9, 10
    report.servers = {"llm": ServerTimings(serving_s=9, slots=512)}
    effort = Effort(*[Counter({report.name: records})] * 2)
    assert advice in bottleneck(merge_timings(run, [], [report], effort), load_task(run.job))


def test_retry_failed_redoes_error_rows_and_nothing_else(bench):
    bench.write(6, {1: {"do": "raise"}, 4: {"do": "raise"}})
    bench.submit("--wait", expect=1)
    assert "nothing to resume" in bench.call("resume", expect=1).stderr
    bench.call("resume", "--retry-failed", "--wait", expect=1)
    assert list(bench.errors()) == ["r1", "r4"]
    bench.open_gate("mended")
    bench.call("resume", "--retry-failed", "--wait")
    assert not bench.errors()
    assert {id_: n for id_, n in bench.starts().items() if n > 1} == {"r1": 3, "r4": 3}


def test_cancel_is_final_and_resume_is_safe_at_any_time_and_twice(bench):
    bench.write(4, {1: GATED}, "in_flight = 1")
    bench.submit()
    worker = bench.worker_of("r1")
    assert "under way already" in bench.call("resume").stderr
    status = bench.status()
    assert (status["state"], status["done"], status["left"]) == ("running", 1, 3)
    assert [each["state"] for each in status["workers"]] == ["working"]
    bench.call("cancel")
    wait_until(lambda: has_ended(worker))
    assert (bench.status()["state"], bench.status()["round"]) == ("cancelled", 1)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: frhpc("resume", bench.run), range(2)))
    bench.open_gate()
    assert not bench.errors()
    assert len(list(bench.run.glob("rounds/*.json"))) == 2


def test_resume_refuses_a_changed_model_and_takes_up_new_resources(bench):
    server = '[servers.llm]\nurl = "http://127.0.0.1:1"\nmodel = "{}"\n[resources]\ncpus = {}'
    bench.write(2, toml=server.format("small", 1))
    bench.submit()
    bench.call("cancel")
    bench.write(2, toml=server.format("large", 1))
    assert "servers.llm.model ('small', now 'large')" in bench.call("resume", expect=2).stderr
    bench.write(2, toml=server.format("small", 2))
    bench.call("resume")
    assert json.loads((bench.run / "run.json").read_text())["job"]["resources"]["cpus"] == 2


def test_rows_lost_from_a_finished_slice_are_named_and_done_again(bench):
    bench.write(4, toml="slice_size = 2")
    bench.submit("--wait")
    rows = bench.run / "slices/000001.1.jsonl"
    rows.write_bytes(b"\0" * 20 + rows.read_bytes())
    (bench.run / "results.jsonl").unlink()
    assert "1 of 4 records have no row yet: r2" in bench.call("gather", expect=1).stderr
    assert not (bench.run / "results.jsonl").exists()
    bench.call("resume", "--wait")
    assert not bench.errors()
    assert bench.starts()["r3"] == 1


def test_a_submission_refused_after_work_began_resumes_with_the_mended_profile(bench, lsf):
    bench.write(2, {1: GATED}, 'site = "site.toml"\nin_flight = 1')
    site = bench.folder / "site.toml"
    site.write_text('gather_queue = "nope"')
    bench.submit("--scheduler", "lsf", expect=1)
    wait_until(lambda: not lsf.jobs())
    (bench.run / "slices/000000.1.started").touch()  # as a quick worker would have left it
    assert "frhpc resume" in bench.submit(expect=2).stderr
    site.write_text("throttle = 5")
    bench.open_gate()
    bench.call("resume", "--wait")
    assert not bench.errors()


@pytest.fixture
def small_disk(bench):
    """Puts the run on a disk of 300 kB, and gives a function that resizes it."""
    disk = bench.folder / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=300k", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    bench.run = disk / "run"
    yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_really_full_disk_is_named_at_work_and_at_gather_and_makes_no_suspect(bench, small_disk):
    bench.write(40, toml="in_flight = 2\nslice_size = 40", task="bulky")
    assert "disk or quota is full" in bench.submit("--wait", expect=1).stdout
    small_disk("1400k")  # room for the rows, but not for their merged copy
    shown = bench.call("resume", "--wait", expect=1).stdout
    assert "40 of 40 records have a row. The disk or quota is full" in shown
    assert not (bench.run / "results.jsonl").exists()
    small_disk("4m")
    bench.call("resume")
    assert not bench.errors()
    assert not any("alone" in path.read_text() for path in bench.run.glob("slices/*.started"))


def test_a_signal_that_ends_the_tasks_own_program_blames_no_record(bench):
    bench.write(1, task="with_helper")
    bench.submit()
    process = bench.process_of("r0")
    (helper,) = wait_until(process.children)
    for each in (process, helper):
        each.send_signal(signal.SIGUSR2)
    bench.worker_of("r0", nth=2)
    bench.open_gate()
    assert not bench.errors()
    assert "to be done again: ['r0']" in (bench.run / "logs/round1-worker-1.log").read_text()


def test_a_module_that_exits_when_imported_stops_the_run_with_that_reason(bench):
    bench.write(1)
    (bench.folder / "mine.py").write_text("def obey(record, servers): pass\nraise SystemExit(2)")
    assert "exits when it is imported" in bench.submit("--wait", expect=1).stdout


def test_retry_failed_waits_for_rest_and_then_reaches_unfinished_slices_too(bench):
    bench.write(3, {0: {"do": "raise"}, 2: GATED}, "in_flight = 1\nslice_size = 3")
    bench.submit()
    worker = bench.worker_of("r2")
    assert "Nothing is retried yet" in bench.call("resume", "--retry-failed").stderr
    bench.call("cancel")
    wait_until(lambda: has_ended(worker))
    bench.open_gate("mended")
    bench.open_gate()
    bench.call("resume", "--retry-failed", "--wait")
    assert bench.starts() == {"r0": 2, "r1": 1, "r2": 2}


def test_gather_keeps_a_finished_result_whose_slices_were_tidied_away(bench):
    bench.write(2)
    bench.submit("--wait")
    shutil.rmtree(bench.run / "slices")
    assert "left as it is" in bench.call("gather", expect=1).stderr
    assert not bench.errors()


def test_a_copy_has_no_hold_on_the_originals_jobs_and_can_be_moved_and_resumed(bench):
    bench.write(3, {1: GATED}, "in_flight = 1")
    bench.submit()
    bench.worker_of("r1")
    drafts = shutil.ignore_patterns("*.tmp")
    copy = shutil.copytree(bench.run, bench.folder / "copy", ignore=drafts)
    status = json.loads(call("status", copy, "--json", expect=1).stdout)
    assert (status["state"], status["workers"][0]["state"]) == ("stalled", "gone")
    call("cancel", copy)
    bench.open_gate()
    assert not bench.errors()
    assert bench.starts()["r1"] == 1
    bench.run = copy.rename(bench.folder / "moved")
    bench.call("resume", "--wait")
    assert not bench.errors()


def test_resume_refuses_where_the_jobs_folder_has_gone(bench, tmp_path_factory):
    bench.write(1, {0: {"do": "raise"}})
    bench.submit("--wait", expect=1)
    moved = bench.folder.rename(tmp_path_factory.mktemp("elsewhere") / "project")
    assert "which is gone" in call("resume", moved / "run", "--retry-failed", expect=2).stderr
    assert (moved / "run/results.jsonl").exists()


def test_following_a_log_goes_on_into_the_next_round(bench):
    bench.write(1, {0: GATED})
    bench.submit()
    worker = bench.worker_of("r0")
    command = [sys.executable, "-m", "fr_hpc", "logs", bench.run, "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        assert "Ready" in follower.stdout.readline()
        worker.kill()
        bench.open_gate()
        assert "Ended after 1 records" in follower.stdout.read()


def test_waiting_ends_with_the_schedulers_words_when_no_round_can_be_submitted(bench, monkeypatch):
    def refuse(*_):
        raise SchedulerError("the account has expired")

    bench.write(1, {0: GATED})
    bench.submit()
    bench.worker_of("r0")
    run = Run.open(bench.run)
    rounds.cancel_jobs(run)
    monkeypatch.setattr(rounds, "launch", refuse)
    monkeypatch.setattr("fr_hpc.runs.retry.TRIES", 2)
    with pytest.raises(SchedulerError, match="expired"):
        list(until_at_rest([run]))


def test_a_worker_in_another_container_is_not_taken_for_dead(bench):
    bench.write(1)
    bench.submit("--dry-run")
    run = Run.open(bench.run)
    me, other = (Heartbeat(run, 1, index).report for index in (1, 2))
    assert Leases(run, other).take() == (0, 1)
    other.pid = 2**22 + 1  # above any that Linux gives out
    for space, lease in (("another", None), (me.pid_space, (0, 2))):
        other.pid_space = space
        save(report_path(run, other.name), other)
        assert Leases(run, me).take() == lease

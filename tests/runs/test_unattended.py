"""Faults that nobody is there to mend: bad records, a bad job, a bad file system, lost jobs."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from fr_hpc.runs import retry, roles
from fr_hpc.runs.control import recovery, rounds
from fr_hpc.runs.state.directory import Run
from tests.support import read_jsonl, wait_until

GATED = {"wait_for": "go"}
LINGERING = {"do": "linger"}


def has_ended(process):
    try:
        return not process.is_running() or process.status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def count_rounds(bench):
    return len(list(bench.run.glob("rounds/*.json")))


def test_bad_records_and_a_lost_gather_job_need_nobody(bench, cluster):
    bad = {3: {"do": "crash"}, 5: {"do": "stick"}, 12: {"do": "hang"}, 13: {"do": "crash"}}
    records = dict.fromkeys(range(24), LINGERING) | bad
    bench.write(24, records, "in_flight = 8\nrecord_timeout_s = 3")
    bench.submit("--scheduler", cluster)
    run = Run.open(bench.run)
    (first,) = rounds.read_rounds(run)
    run.scheduler.cancel([first.workers_job, first.gather_job])
    errors = bench.errors()
    assert list(errors) == ["r3", "r5", "r12", "r13"]
    assert all("killed its worker twice" in errors[id_] for id_ in ("r3", "r13"))
    assert all("record_timeout_s" in errors[id_] for id_ in ("r5", "r12"))
    assert count_rounds(bench) == 2
    wait_until(lambda: not rounds.any_alive(run, rounds.job_ids(rounds.read_rounds(run))))


def test_after_one_stray_kill_all_are_retried_together_and_after_two_in_parts(bench):
    bench.write(6, dict.fromkeys(range(6), GATED), "in_flight = 6")
    bench.submit()

    def processes_at(nth, ids=bench.ids):
        return {bench.process_of(id_, nth) for id_ in ids}

    (first,) = processes_at(1)
    first.kill()
    (second,) = processes_at(2)
    second.parent().kill()  # the forker, which is replaced too
    processes_at(3, bench.ids[::2])
    assert [bench.starts()[id_] for id_ in bench.ids] == [3, 2] * 3
    bench.open_gate()
    assert not bench.errors()
    assert count_rounds(bench) == 1


def test_a_record_that_kills_the_whole_worker_is_found_over_rounds(bench):
    bench.write(2, {0: {"do": "kill all"}, 1: LINGERING}, "in_flight = 2\nslice_size = 2")
    bench.submit()
    assert list(bench.errors()) == ["r0"]


def test_a_killed_supervisor_leaves_no_process_behind(bench):
    bench.write(2, {0: {"do": "daemon"}, 1: GATED}, "processes = 2")
    bench.submit()
    worker = bench.worker_of("r0")
    assert bench.process_of("r1") != bench.process_of("r0")
    daemon = bench.folder / "daemon"
    pid = wait_until(lambda: daemon.exists() and daemon.read_text())
    family = worker.children(recursive=True)
    assert psutil.Process(int(pid)) in family
    bench.open_gate("mended")
    worker.kill()
    wait_until(lambda: all(map(has_ended, family)))
    bench.open_gate()
    assert not bench.errors()


def test_time_spent_suspended_makes_no_record_late(bench):
    bench.write(1, {0: GATED}, "record_timeout_s = 3")
    bench.submit()
    worker = bench.worker_of("r0")
    os.killpg(worker.pid, signal.SIGSTOP)
    with pytest.raises(psutil.TimeoutExpired):
        worker.wait(4)
    bench.open_gate()
    os.killpg(worker.pid, signal.SIGCONT)
    assert not bench.errors()
    assert bench.starts()["r0"] == 1


@pytest.mark.parametrize(("fault", "cause"), [("raise", "no good"), ("crash", "killed its worker")])
def test_where_every_record_fails_the_run_stops_early_with_no_error_row(bench, fault, cause):
    bench.write(1000, {n: {"do": fault} for n in range(1000)}, "in_flight = 8")
    shown = bench.submit("--wait", expect=1).stdout
    assert "Every record fails" in shown
    assert cause in shown
    assert len(bench.starts()) < 200
    assert (bench.status()["failed"], count_rounds(bench)) == (0, 1)
    bench.open_gate("mended")
    bench.call("resume", "--wait")


def test_a_long_stretch_of_bad_records_is_not_taken_for_a_bad_job(bench):
    bench.write(400, {n: {"do": "raise"} for n in range(150)})
    bench.submit()
    assert list(bench.errors()) == bench.ids[:150]


def test_after_a_judge_fails_the_rows_of_unfinished_slices_are_withdrawn(bench):
    last = {"do": "distrust", "wait_for": str(bench.run / "done/000000.0")}
    bench.write(8, {7: last}, "in_flight = 1\nslice_size = 4")
    assert "says yes to everything" in bench.submit("--wait", expect=1).stdout
    wait_until(lambda: list(bench.run.glob("leases/*.2")))
    bench.call("gather", "--partial", expect=1)
    assert [row["id"] for row in read_jsonl(bench.run / "results.partial.jsonl")] == bench.ids[:4]
    assert (bench.status()["done"], count_rounds(bench)) == (4, 1)
    bench.open_gate("mended")
    bench.call("resume", "--wait")
    assert [bench.starts()[id_] for id_ in bench.ids] == [1] * 4 + [2] * 4


@pytest.fixture
def failing_disk(bench, monkeypatch):
    """A run that is ready to be gathered, and the errors that its next renames will give."""
    bench.write(3, task="plain")
    bench.submit("--dry-run")
    (bench.run / "dry-run").unlink()
    run = Run.open(bench.run)
    (run.rounds / "1.gatherer").touch()  # so that the worker leaves the merge to `advance`
    assert roles.work(run, 1, 1) == 0
    errors, replace = [], Path.replace

    def replace_or_fail(path, target):
        if errors:
            raise OSError(errors[0], os.strerror(errors.pop(0)))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    monkeypatch.setattr(retry.time, "sleep", lambda _: None)
    return run, errors


def test_a_lasting_file_error_stops_the_run_with_its_cause_and_a_passing_one_does_not(failing_disk):
    run, errors = failing_disk
    errors += [errno.EIO] * 100
    recovery.advance(run, 1)
    assert "Input/output error" in run.why_stopped()
    assert len(errors) > 80
    run.stopped.unlink()
    errors[:] = [errno.ESTALE, errno.EIO]
    recovery.advance(run, 1)
    assert run.is_finished
    assert not errors


def test_a_gather_job_that_keeps_dying_stops_the_run(bench):
    bench.write(1, {0: GATED})
    bench.submit()
    run, cancelled = Run.open(bench.run), set()

    def cancel_the_next():
        (round_,) = rounds.read_rounds(run)
        if round_.gather_job not in cancelled and int(round_.standby_job) > int(round_.gather_job):
            cancelled.add(round_.gather_job)
            run.scheduler.cancel([round_.gather_job])
        return run.why_stopped()

    assert "gather job died 5 times" in wait_until(cancel_the_next)


def test_with_no_job_left_status_gives_the_one_command_and_ctrl_c_says_what_runs(bench):
    bench.write(1, {0: GATED})
    bench.submit()
    command = [sys.executable, "-m", "fr_hpc", "resume", bench.run, "--wait"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiter:
        assert "under way" in waiter.stderr.readline()
        waiter.send_signal(signal.SIGINT)
        said = waiter.stderr.read()
    assert said.endswith(f"`frhpc cancel {bench.run}` ends it.\n")
    assert "Traceback" not in said
    run = Run.open(bench.run)
    rounds.cancel_jobs(run)
    wait_until(lambda: not rounds.any_alive(run, rounds.recent_jobs(run)))
    assert f"no job left. Carry on with: frhpc resume {bench.run}" in bench.status()["reason"]


def test_ctrl_c_in_gather_leaves_no_draft_and_says_how_to_go_on(bench):
    bench.write(1)
    bench.submit("--dry-run")
    (bench.run / "dry-run").unlink()
    (bench.run / "input.jsonl").unlink()
    os.mkfifo(bench.run / "input.jsonl")  # which gather will wait to read
    command = [sys.executable, "-m", "fr_hpc", "gather", bench.run]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gathering:
        wait_until(lambda: list(bench.run.glob(".results*")))
        gathering.send_signal(signal.SIGINT)
        said = gathering.stderr.read()
    assert said.startswith("Interrupted. Nothing is running")
    assert said.endswith(f"frhpc resume {bench.run}\n")
    assert not list(bench.run.glob("*results*"))


def test_escape_codes_are_shown_as_text(bench):
    bench.write(1, {0: {"do": "shout"}})
    shown = [bench.submit("--wait", expect=1), bench.call("logs")]
    for done in shown:
        assert r"\x1b]0;title\x07 \x1b[2J \u009b2J" in done.stdout
    refused = bench.call("gather", "--set", "\x1b[2J\x9b", expect=2)
    assert r"\x1b[2J\u009b" in refused.stderr
    assert read_jsonl(bench.run / "results.jsonl")[0]["error"].endswith("\x9b2J")

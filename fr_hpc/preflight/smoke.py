"""`frhpc check`: try a job for a few minutes, here or as a job with a worker's resources."""

import asyncio
import itertools
import logging
import math
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SchedulerError, SettingsError
from fr_hpc.preflight import smoke_setup
from fr_hpc.preflight.smoke_trial import try_worker
from fr_hpc.runs.control.rounds import worker_variables
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job import Job, load_job
from fr_hpc.runs.state.directory import load, save
from fr_hpc.runs.submit.planning import choose_cluster
from fr_hpc.runs.task import Note, Record, load_task
from fr_hpc.schedulers import BatchJob, Scheduler, State, get_scheduler, log_path

_LONGEST_JOB_MIN = 45
_LONGEST_POLL_S = 30
_SILENT_QUERIES = 5
_LATE_FILE_S = 60  # NFS may hide another node's new file for as long as this


def check(
    file: Path | None, overrides: Mapping[str, Any], runs: Path, *, here: bool, note: Note
) -> Report:
    """`runs` is the folder that the job's runs will go in."""
    name, site = choose_cluster(file, overrides, (lambda _: None) if here else note)
    job = load_job(file, overrides, site)
    in_flight = job.in_flight or load_task(job).default_in_flight()
    job = msgspec.structs.replace(job, in_flight=in_flight)
    runs = runs.absolute()
    is_new = not runs.exists()
    try:
        runs.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="check-", dir=runs))
    except OSError:  # reported with the other problems, from here
        folder = Path(tempfile.mkdtemp(prefix="frhpc-check-"))
        here = here or not get_scheduler(name, site, folder).is_cluster
    if here:
        note("Checking on this node...")
        report = check_here(job, runs, folder)
    elif folder.parent == runs:
        report = _check_as_job(job, folder, get_scheduler(name, site, folder / "scheduler"), note)
    else:
        report = _check_without_starting(job, runs)[0]
    if report.ok or not any(folder.glob("*.log")):
        shutil.rmtree(folder, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                runs.rmdir()
    else:
        report.logs = str(folder)
    return report


def check_here(job: Job, runs: Path, folder: Path) -> Report:
    report, records, sample = _check_without_starting(job, runs)
    smoke_setup.check_gpus(report, job)
    asyncio.run(try_worker(report, job, folder, records, sample))
    return report


def _check_without_starting(job: Job, runs: Path) -> tuple[Report, int, list[Record]]:
    report, task = Report(node=socket.gethostname()), load_task(job)
    command = f"frhpc stage {job.where}" if job.where.endswith(".toml") else "frhpc stage"
    fix = f"Run `{command}` on a node with internet."
    smoke_setup.check_folder(report, runs)
    size = max(64, 4 * (job.in_flight or 1)) if task.can_be_sampled else 0
    records, sample = smoke_setup.check_input(report, task, size)
    task.check_setup(report)
    smoke_setup.check_weights(report, task, fix)
    for name, spec in job.servers.items():
        smoke_setup.check_server(report, name, spec, fix)
    return report, records, sample


def _check_as_job(job: Job, folder: Path, scheduler: Scheduler, note: Note) -> Report:
    minutes = min(job.resources.time_min, _LONGEST_JOB_MIN)
    batch = BatchJob(
        name=f"frhpc-check-{os.urandom(3).hex()}",
        command=[sys.executable, "-P", "-m", "fr_hpc.preflight.smoke", str(folder)],
        folder=Path(job.folder),
        log_stem=folder / "check",
        resources=msgspec.structs.replace(job.resources, workers=1, time=f"{minutes}m"),
        variables=worker_variables(job, scheduler),
    )
    script = folder / f"check{scheduler.script_suffix}"
    try:
        scheduler.check(batch.resources)
        save(folder / "job.json", job)
        script.write_text(scheduler.render(batch))
        job_id = scheduler.submit(batch, script)
        note(f"Submitted the check to {scheduler.name} as job {job_id}. Ctrl-C cancels it.")
        return _await_report(scheduler, job_id, batch, note)
    except (SchedulerError, SettingsError) as error:
        report = _check_without_starting(job, folder.parent)[0]
        report.failed("scheduler", str(error))
        return report


def _await_report(scheduler: Scheduler, job_id: str, batch: BatchJob, note: Note) -> Report:
    file = batch.log_stem.with_name("report.json")
    try:
        ending = _await_end(scheduler, job_id, file, note)
    except BaseException:
        with suppress(SchedulerError):
            scheduler.cancel([job_id])
        raise
    deadline = time.monotonic() + (_LATE_FILE_S if ending in ("done", "forgotten") else 0)
    while (report := load(file, Report)) is None and time.monotonic() < deadline:
        time.sleep(0.5)
    if report is None:
        log = log_path(batch.log_stem, None)
        lines = log.read_text(errors="replace").splitlines()[-15:] if log.exists() else []
        why = "Its log ends:" if lines else f"It wrote no log: can the nodes see {file.parent}?"
        raise SchedulerError("\n".join([f"Job {job_id} left no report ({ending}). {why}", *lines]))
    return report


def _await_end(scheduler: Scheduler, job_id: str, report: Path, note: Note) -> str:
    """How the job ended. The report is looked for often, and the scheduler asked ever less."""
    said, failures = "", 0
    for polls in itertools.count():
        for _ in range(math.ceil(min(1.3 ** min(polls, 20), _LONGEST_POLL_S) / 0.2)):
            time.sleep(0.2)
            if report.exists():
                return "done"
        try:
            statuses, failures = scheduler.query([job_id]), 0
        except SchedulerError:
            if (failures := failures + 1) == _SILENT_QUERIES:
                raise
            continue
        if not statuses:
            break
        state, reason = statuses[0].state, statuses[0].reason
        if not state.alive:
            return f"{state}: {reason}" if reason and state is not State.DONE else str(state)
        if (news := f"The check is {state}{f': {reason}' if reason else ''}.") != said:
            note(said := news)
    return "forgotten"


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    own = Path(sys.argv[1])
    saved = msgspec.json.decode((own / "job.json").read_bytes(), type=Job)
    save(own / "report.json", check_here(saved, own.parent, own))
    os._exit(0)  # a task's thread may never return

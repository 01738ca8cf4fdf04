"""`frhpc check`: try a job for a few minutes, here or as a job with a worker's resources."""

import asyncio
import logging
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.access import NOBODY, keep_within
from fr_hpc.errors import FrhpcError, SchedulerError, SettingsError
from fr_hpc.preflight import smoke_setup
from fr_hpc.preflight.smoke_job import ORDER, STEP, CheckJobs, CheckOrder, try_to_submit
from fr_hpc.preflight.smoke_worker import try_worker
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job import Job
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.state.directory import save
from fr_hpc.runs.submit.planning import RunPlan, jobs_with_own_models, plan_runs
from fr_hpc.runs.submit.site_choice import choose_cluster
from fr_hpc.runs.task import Note, Record, load_task
from fr_hpc.schedulers import Site, get_scheduler


def check(
    file: Path | None, overrides: Mapping[str, Any], runs: Path, *, here: bool, note: Note
) -> Report:
    """`runs` is the folder that the job's runs will go in."""
    name, site = choose_cluster(file, overrides, (lambda _: None) if here else note)
    job = load_job(file, overrides, site)
    runs = runs.absolute()
    jobs, plans, objection = {"": job}, [], ""
    try:
        jobs = jobs_with_own_models(file, overrides, site)
        plans = plan_runs(file, overrides, site, runs, lambda _: None) if job.input else []
    except FrhpcError as error:
        objection = str(error)
    reports: list[Report] = []
    for variant, job in jobs.items():
        if len(jobs) > 1:
            note(f"Variant {variant}:")
        reports.append(_check_job(job, [] if reports else plans, (name, site), runs, here, note))
        reports[-1].variant = variant if len(jobs) > 1 else None
    report, *report.other_variants = reports
    report.ok = all(each.ok for each in reports)
    if objection and report.ok:  # `submit` would stop at it, and nothing else has shown why
        report.failed("job file", objection)
    return report


def _check_job(
    job: Job, plans: list[RunPlan], cluster: tuple[str, Site], runs: Path, here: bool, note: Note
) -> Report:
    in_flight = job.in_flight or load_task(job).default_in_flight()
    job = msgspec.structs.replace(job, in_flight=in_flight)
    is_new = not runs.exists()
    try:
        runs.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="check-", dir=runs))
    except OSError:  # reported with the other problems, from here
        folder = Path(tempfile.mkdtemp(prefix="frhpc-check-"))
        here = here or not get_scheduler(*cluster, folder).is_cluster
    keep_within(folder, NOBODY)  # it gets the job's private settings, and some of its records
    if here:
        report = check_here(job, runs, folder, note)
    elif folder.parent == runs:
        scheduler = get_scheduler(*cluster, folder / "scheduler")
        report = _check_as_job(job, plans, CheckJobs(scheduler, folder, note))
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


def check_here(job: Job, runs: Path, folder: Path, note: Note) -> Report:
    note(f"Checking on {socket.gethostname()}: reading the input, the documents and the weights...")
    report, records, sample = _check_without_starting(job, runs)
    smoke_setup.check_gpus(report, job)
    asyncio.run(try_worker(report, job, folder, records, sample, note))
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


def _check_as_job(job: Job, plans: list[RunPlan], jobs: CheckJobs) -> Report:
    try:
        return jobs.run(job, plans)
    except (SchedulerError, SettingsError) as error:
        report = _check_without_starting(job, jobs.folder.parent)[0]
        report.failed("scheduler", str(error))
        return report


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    own, role = Path(sys.argv[1]), sys.argv[2]
    order = msgspec.json.decode((own / ORDER).read_bytes(), type=CheckOrder)
    if role == "gather":
        save(own / "gather.json", try_to_submit(order, own))
    elif os.getenv("FRHPC_INDEX", "0") in ("0", "1"):  # the rest of the array is being cancelled
        found = check_here(order.job, own.parent, own, partial(save, own / STEP))
        save(own / "check.json", found)
    os._exit(0)  # a task's thread may never return

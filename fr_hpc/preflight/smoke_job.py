"""The check as jobs: the very requests that a run would make, a worker's and the gather job's."""

import math
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec

from fr_hpc.errors import FrhpcError, SchedulerError, SettingsError
from fr_hpc.runs.control.logs import tail
from fr_hpc.runs.control.rounds import worker_variables
from fr_hpc.runs.findings import Report
from fr_hpc.runs.job import Job
from fr_hpc.runs.retry import wait_until
from fr_hpc.runs.state.directory import load, save
from fr_hpc.runs.submit.interrupts import Interrupts
from fr_hpc.runs.submit.planning import RunPlan
from fr_hpc.runs.submit.site_limits import fit_to_site, require_places
from fr_hpc.runs.task import Note
from fr_hpc.schedulers import BatchJob, Scheduler, Site, State, get_scheduler, log_path

ORDER = "order.json"
STEP = "step.json"  # in which the check's worker says what it is doing
_LONGEST_RUN_S = 45 * 60
_LONGEST_POLL_S = 30
_SILENT_QUERIES = 5
_LATE_FILE_S = 60  # NFS may hide another node's new file for as long as this

T = TypeVar("T")


class CheckOrder(msgspec.Struct):
    """What the check's jobs are told, in a file."""

    job: Job
    scheduler: str
    site: Site


class CheckJobs:
    """Submits the check's jobs from `folder`, and leaves none of them behind."""

    def __init__(self, scheduler: Scheduler, folder: Path, note: Note) -> None:
        self.scheduler, self.folder, self.note = scheduler, folder, cache(note)
        self.unfinished: list[str] = []

    def run(self, job: Job, plans: Sequence[RunPlan]) -> Report:
        """`plans` are the runs that `submit` would make: a sweep's variants, an index job."""
        with Interrupts(self.note) as interrupts:
            try:
                interrupts.hold()
                remarks = self._try_other_requests(job, plans)
                worker, gather = self._submit_round(job)
                interrupts.release()
                report = self._await(worker, "check", Report)
                own = Report()
                for remark in remarks:
                    own.passed("scheduler", remark)
                if gather:
                    self._judge_gather(gather, own)
                report.findings[:0], report.ok = own.findings, report.ok and own.ok
                return report
            finally:
                interrupts.hold()
                try:
                    self.scheduler.cancel(self.unfinished)
                except SchedulerError as error:
                    self.note(f"Cancel the jobs {', '.join(self.unfinished)} yourself. {error}")

    def _try_other_requests(self, job: Job, plans: Sequence[RunPlan]) -> list[str]:
        scheduler, jobs = self.scheduler, [job, *(plan.job for plan in plans)]
        for each in jobs:
            scheduler.check(each.resources)
        require_places(scheduler, plans)
        remarks = fit_to_site(scheduler, jobs)
        others = {each.resources: each for each in jobs if each.resources != job.resources}
        for other in others.values() if scheduler.is_cluster else []:
            scheduler.cancel([self.submit(self._workers(other, "variant", ["true"]))])
        return remarks

    def _workers(self, job: Job, role: str, command: list[str]) -> BatchJob:
        size = min(job.resources.workers, self.scheduler.max_array)
        return BatchJob(
            name=f"frhpc-{role}",
            command=command,
            folder=Path(job.folder),
            log_stem=self.folder / role,
            resources=job.resources,
            array=size if self.scheduler.is_cluster else None,
            variables=worker_variables(job, self.scheduler),
        )

    def _submit_round(self, job: Job) -> tuple[str, str | None]:
        scheduler = self.scheduler
        command = [sys.executable, "-P", "-m", "fr_hpc.preflight.smoke", str(self.folder)]
        save(self.folder / ORDER, CheckOrder(job, scheduler.name, scheduler.site))
        workers = self._workers(job, "check", [*command, "check"])
        worker, gather = self.submit(workers), None
        if scheduler.is_cluster:
            stem, gathering = self.folder / "gather", [*command, "gather"]
            light = BatchJob(
                "frhpc-gather", gathering, workers.folder, stem, job.resources, light=True
            )
            gather = self.submit(light, [worker])
            scheduler.cancel([worker], spare=(worker, 1))  # the array was accepted; one is enough
        self.note(f"Submitted the check to {scheduler.name} as job {worker}. Ctrl-C cancels it.")
        return worker, gather

    def submit(self, job: BatchJob, after: Sequence[str] = ()) -> str:
        job = replace(job, name=f"{job.name}-{os.urandom(3).hex()}")
        script = Path(f"{job.log_stem}{self.scheduler.script_suffix}")
        script.write_text(self.scheduler.render(job))
        self.unfinished.append(job_id := self.scheduler.submit(job, script, after))
        return job_id

    def _judge_gather(self, job_id: str, report: Report) -> None:
        with report.trying("gather job"):
            if refusal := self._await(job_id, "gather", str):
                raise SchedulerError(
                    "A compute node can't submit a later round. Set `queued_rounds` in the site "
                    f"profile, so that rounds are queued beforehand. {refusal}"
                )
            report.passed("gather job", "It ran, and a run can go on into later rounds.")

    def _await(self, job_id: str, role: str, kind: type[T]) -> T:
        file = self.folder / f"{role}.json"
        ending = self._await_end(job_id, role, file)
        wait_until(file.exists, _LATE_FILE_S if ending in ("done", "forgotten") else 0)
        if (result := load(file, kind)) is None:
            stem = self.folder / role
            lines = tail(log_path(stem, None), 15) or tail(log_path(stem, 1), 15)
            why = "Its log ends:" if lines else f"It wrote no log: can the nodes see {self.folder}?"
            raise SchedulerError(
                "\n".join([f"Job {job_id} left no report ({ending}). {why}", *lines])
            )
        self.unfinished.remove(job_id)  # it is ending by itself
        return result

    def _await_end(self, job_id: str, role: str, file: Path) -> str:
        """How the job ended. Its file is looked for often, and the scheduler asked ever less."""
        failures, waiting_at = 0, time.monotonic()
        for polls in count():
            for _ in range(math.ceil(min(1.3 ** min(polls, 20), _LONGEST_POLL_S) / 0.2)):
                time.sleep(0.2)
                if file.exists():
                    return "done"
                if role == "check" and (step := load(self.folder / STEP, str)):
                    self.note(step)
            try:
                statuses, failures = self.scheduler.query([job_id]), 0
            except SchedulerError:
                if (failures := failures + 1) == _SILENT_QUERIES:
                    raise
                continue
            if not (first := next((s for s in statuses if s.index in (None, 1)), None)):
                break
            state, reason = first.state, first.reason
            if first.is_stuck:
                raise SchedulerError(f"The {role} job is pending, and {reason}.")
            if not state.alive:
                return f"{state}: {reason}" if reason and state is not State.DONE else str(state)
            if state is not State.RUNNING:
                waiting_at = time.monotonic()
            elif time.monotonic() - waiting_at > _LONGEST_RUN_S:
                return f"still running after {_LONGEST_RUN_S // 60} minutes"
            self.note(f"The {role} job is {state}{f': {reason}' if reason else ''}.")
        return "forgotten"


def try_to_submit(order: CheckOrder, folder: Path) -> str:
    """Be the gather job. Returns why it could not submit another job, or nothing if it could."""
    if order.site.queued_rounds:
        return ""
    job = BatchJob("frhpc-try", ["true"], folder, folder / "try", order.job.resources, light=True)
    try:
        scheduler = get_scheduler(order.scheduler, order.site, folder / "scheduler")
        job_id = CheckJobs(scheduler, folder, print).submit(job)
    except (SchedulerError, SettingsError) as error:
        return str(error)
    with suppress(FrhpcError):  # it ends at once by itself
        scheduler.cancel([job_id])
    return ""

"""Where runs stand. Files say what is done; the scheduler says what lives and why it waits."""

import os
import shlex
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from fr_hpc.errors import FrhpcError, UsageError
from fr_hpc.runs.control import rounds
from fr_hpc.runs.control.logs import tail, worker_log
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.directory import (
    Run,
    Summary,
    is_run,
    is_sweep,
    is_unsubmitted,
    load,
    open_runs,
    with_needs,
)
from fr_hpc.runs.state.heartbeat import WorkerReport, read_reports
from fr_hpc.runs.task import Note, load_task
from fr_hpc.schedulers import JobStatus, State

# A sweep is in the first of these states that any of its variants is in.
RunState = Literal[
    "unknown", "running", "stalled", "pending", "stopped", "cancelled", "dry run", "finished"
]
AT_REST = ("dry run", "stopped", "cancelled", "finished")
STUCK = "It can't go on"
ALL_SUSPENDED = "Its workers are suspended. Wait, or let `frhpc resume` replace them."
NO_JOB_LEFT = "It has no job left."


class WorkerStatus(msgspec.Struct):
    index: int
    state: str
    node: str = ""
    records: int = 0
    reason: str | None = None  # why it waits, or why it ended early
    log: str | None = None
    log_tail: list[str] = []  # of a worker that failed


class RunStatus(msgspec.Struct, kw_only=True):
    run: str
    state: RunState
    scheduler: str
    unit: str = "records"  # what the counts are of: for an index job, documents
    records: int
    done: int  # records with an ok row
    failed: int
    left: int
    records_per_s: float | None = None
    left_s: float | None = None
    round: int = 0
    reason: str | None = None
    workers: list[WorkerStatus] = []
    variant: dict[str, Any] = {}
    results: str | None = None
    variants: list["RunStatus"] = []  # of a sweep, whose own counts are their sums

    @property
    def has_no_job_left(self) -> bool:
        return (self.reason or "").startswith(NO_JOB_LEFT)

    @property
    def is_stuck(self) -> bool:
        """It waits for a job that can never start."""
        return (self.reason or "").startswith(STUCK)

    @property
    def is_success(self) -> bool:
        return self.state == "finished" and not self.failed


JobsOrError = list[JobStatus] | FrhpcError


def ask_scheduler(runs: Sequence[Run]) -> JobsOrError:
    """One query for runs that share a scheduler."""
    asked = _jobs_of(runs)
    try:
        answer = runs[0].scheduler.query(asked) if asked else []
    except FrhpcError as error:
        return error
    # A gather job that submitted a round and ended meanwhile would make the run look stalled.
    return answer if set(_jobs_of(runs)) <= set(asked) else ask_scheduler(runs)


def _jobs_of(runs: Sequence[Run]) -> list[str]:
    unfinished = (run for run in with_needs(runs) if not run.is_finished)
    return [job for run in unfinished for job in rounds.recent_jobs(run)]


def statuses_now(runs: Sequence[Run]) -> list[RunStatus]:
    answer = ask_scheduler(runs)
    return [run_status(run, answer) for run in runs]


def run_status(run: Run, answer: JobsOrError | None) -> RunStatus:
    """With no `answer`, it is judged from the run's files alone."""
    reports, known = read_reports(run), rounds.read_rounds(run)
    is_finished = run.is_finished
    items = run.manifest.items
    whole = sum(items) or run.manifest.records
    rows, failed = _count_items(run, reports) if items else _count_rows(run, reports, is_finished)
    started = max((report.round for report in reports), default=1)
    number = min(started, len(known)) if run.manifest.site.queued_rounds else len(known)
    status = RunStatus(
        run=str(run.path),
        state="running" if reports else "pending",
        scheduler=run.manifest.scheduler,
        unit=(items and load_task(run.job).item_unit) or "records",
        records=whole,
        done=rows - failed,
        failed=failed,
        left=whole - rows,
        round=number,
        variant=run.manifest.variant,
    )
    current = [report for report in reports if report.round == number]
    if number:
        status.workers = _workers(run, known[number - 1], current, answer)
    if is_finished:
        status.state, status.results = "finished", str(run.results)
    elif run.cancelled.exists():
        status.state = "cancelled"
    elif reason := run.why_stopped():
        status.state, status.reason = "stopped", reason
    elif is_unsubmitted(run.top):
        status.state = "dry run"
    elif isinstance(answer, FrhpcError):
        status.state, status.reason = "unknown", str(answer)
    elif answer is not None:
        _judge_by_jobs(run, status, known, answer)
    if status.state in ("running", "unknown"):
        _estimate(status, current)
    return status


def combine(path: Path, statuses: Sequence[RunStatus]) -> RunStatus:
    """The status of the sweep or run at `path`, from those of `open_runs(path)`."""
    if not is_sweep(path):
        return statuses[0]
    leading = min(statuses, key=lambda status: get_args(RunState).index(status.state))
    return RunStatus(
        run=str(Path(leading.run).parent),
        state=leading.state,
        reason=leading.reason,
        scheduler=leading.scheduler,
        records=sum(status.records for status in statuses),
        done=sum(status.done for status in statuses),
        failed=sum(status.failed for status in statuses),
        left=sum(status.left for status in statuses),
        variants=list(statuses),
    )


def list_runs(folder: Path, note: Note) -> Iterator[RunStatus]:
    """Each run or sweep that `find_runs` finds. The scheduler is asked only of those under way."""
    for path in find_runs(folder):
        try:
            runs = open_runs(path)
            jobs = None if all(run.is_over for run in runs) else ask_scheduler(runs)
            yield combine(path, [run_status(run, jobs) for run in runs])
        except UsageError as error:
            note(str(error))


def find_runs(folder: Path) -> Iterator[Path]:
    """Runs and sweeps in the folder and in its runs/, oldest first."""
    inside = [path for parent in (folder, folder / "runs") for path in parent.glob("*/")]
    inside = [path for path in inside if os.access(path, os.X_OK)]  # not a colleague's private run
    return iter(sorted(filter(is_run, inside), key=lambda path: path.stat().st_mtime))


def _count_rows(run: Run, reports: Sequence[WorkerReport], is_finished: bool) -> tuple[int, int]:
    if is_finished and (summary := load(run.summary, Summary)):
        return summary.records, summary.failed
    done = run.done()
    partly: dict[int, tuple[int, int]] = {}
    for report in [] if run.distrusted.exists() else reports:
        for slice_, progress in report.open_slices.items():
            if slice_ not in done:
                partly[slice_] = max(progress, partly.get(slice_, progress))
    rows = sum(map(run.size_of, done)) + sum(rows for rows, _ in partly.values())
    return rows, sum(done.values()) + sum(failed for _, failed in partly.values())


def _count_items(run: Run, reports: Sequence[WorkerReport]) -> tuple[int, int]:
    items, done = run.manifest.items, run.done()
    under_way: dict[int, int] = {}
    for report in reports:  # a later worker's count replaces that of one that died
        for slice_ in sorted(report.open_slices.keys() - done.keys())[:1]:
            count = min(report.open_items, items[slice_])
            under_way[slice_] = count if report.state == "working" else 0
    ended = sum(items[slice_] for slice_ in done) + sum(under_way.values())
    return ended, sum(items[slice_] for slice_, failed in done.items() if failed)


def _judge_by_jobs(
    run: Run, status: RunStatus, known: Sequence[rounds.Round], jobs: Sequence[JobStatus]
) -> None:
    ours = set(rounds.job_ids(known))
    states = {job.state for job in jobs if job.job_id in ours}
    if cause := rounds.why_stuck(run, jobs):
        status.state = "stalled"
        status.reason = f"{STUCK}: {cause}. Then `frhpc resume` replaces its jobs."
    elif not rounds.is_moving(known, jobs):
        status.state = "stalled"
        carry_on = f"{NO_JOB_LEFT} Carry on with: frhpc resume {shlex.quote(str(run.top))}"
        status.reason = ALL_SUSPENDED if State.SUSPENDED in states else carry_on
    elif State.RUNNING in states or status.done + status.failed == status.records:
        status.state = "running"
    else:
        waits = [f"Waits for {need.path.name}." for need in run.needs if not need.is_finished]
        waits += [job.reason for job in jobs if job.job_id in ours and job.state is State.PENDING]
        status.state, status.reason = "pending", next(filter(None, waits), None)


def _workers(
    run: Run, round_: rounds.Round, reports: Sequence[WorkerReport], answer: JobsOrError | None
) -> list[WorkerStatus]:
    jobs = answer if isinstance(answer, list) else []
    job_of = {job.index: job for job in jobs if job.job_id == round_.workers_job}
    report_of = {report.index: report for report in reports}
    workers = []
    for index in sorted({*filter(None, job_of), *report_of}):
        job, report = job_of.get(index), report_of.get(index)
        log = worker_log(run, round_.number, index)
        worker = WorkerStatus(index, "", log=str(log))
        if job:
            worker.state, worker.node, worker.reason = job.state.name.lower(), job.node, job.reason
        if report:
            worker.node, worker.records = worker.node or report.node, report.records
            if not job or job.state is State.RUNNING:
                worker.state = "failed" if report.has_failed else report.state
            if not job and isinstance(answer, list) and report.state != "ended":
                worker.state = "gone"  # killed, and forgotten by the scheduler since
            if not job or job.state is not State.PENDING:
                worker.reason = report.reason or worker.reason
        if worker.state == "failed":
            worker.log_tail = tail(log)
        worker.reason = worker.reason or None
        workers.append(worker)
    return workers


def _estimate(status: RunStatus, reports: Sequence[WorkerReport]) -> None:
    working = {worker.index for worker in status.workers if worker.state == "working"}
    latest = {report.index: report for report in reports if report.index in working}
    if rate := sum(report.per_s or 0 for report in latest.values()):
        left = max(status.left - sum(report.uncounted for report in latest.values()), 1)
        status.records_per_s, status.left_s = rate, left / rate


def watch(runs: Sequence[Run]) -> Iterator[list[RunStatus]]:
    """Statuses until every run is at rest or stuck. The scheduler is asked ever more rarely."""
    began = ask_at = time.monotonic()
    longest_gap_s = 30 if runs[0].scheduler.is_cluster else 2
    answer: JobsOrError = []
    asked: set[str] = set()
    while True:
        age_s, jobs = time.monotonic() - began, set(_jobs_of(runs))
        if time.monotonic() >= ask_at or jobs - asked:
            asked, answer = jobs, ask_scheduler(runs)
            ask_at = time.monotonic() + min(1 + age_s / 5, longest_gap_s)
        statuses = [patiently(partial(run_status, run, answer)) for run in runs]
        yield statuses
        if all(status.state in AT_REST or status.is_stuck for status in statuses):
            return
        time.sleep(min(0.1 + age_s / 60, 2))

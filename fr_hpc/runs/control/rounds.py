"""A round is an array of workers and the gather job after it: render, submit, ask, cancel."""

import logging
import os
import re
import socket
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from fr_hpc.errors import SchedulerError
from fr_hpc.files import create_once, publish
from fr_hpc.runs.job import Job
from fr_hpc.runs.retry import wait_until
from fr_hpc.runs.state.directory import Run, load, save, with_needs
from fr_hpc.runs.state.heartbeat import is_known_dead
from fr_hpc.runs.submit.interrupts import Interrupts
from fr_hpc.runs.task import load_task
from fr_hpc.schedulers import BatchJob, JobStatus, Scheduler, State
from fr_hpc.servers.description import describe_servers

log = logging.getLogger(__name__)

SUBMISSION_S = 120  # the longest that another process may take to submit a round


class Round(msgspec.Struct):
    number: int
    submitted_at: float
    submitter: tuple[str, int] | None  # node and pid
    folder: str = ""  # the run's, when the round was submitted
    workers: int = 0
    workers_job: str | None = None
    gather_job: str | None = None
    standby_job: str | None = None  # behind the gather job, to replace it should it be killed
    gathers_lost: int = 0


def read_rounds(run: Run) -> list[Round]:
    rounds: list[Round] = []
    while round_ := load(_path(run, len(rounds) + 1), Round):
        # A copy of a run's folder must neither wait for the original's jobs nor cancel them.
        with suppress(OSError):  # the original is gone, so it was moved and not copied
            if round_.folder and not run.path.samefile(round_.folder):
                round_ = Round(round_.number, round_.submitted_at, submitter=None)
        rounds.append(round_)
    return rounds


def job_ids(rounds: Iterable[Round]) -> list[str]:
    return [job for r in rounds for job in (r.workers_job, r.gather_job, r.standby_job) if job]


def last_jobs(runs: Iterable[Run]) -> list[str]:
    """Those of each run's latest round, which is what to wait for."""
    return [job for run in runs for job in job_ids(read_rounds(run)[-1:])]


def recent_jobs(run: Run, rounds: Sequence[Round] | None = None) -> list[str]:
    """The jobs that may still matter: those of the last rounds, however many there have been."""
    rounds = read_rounds(run) if rounds is None else rounds
    return job_ids(rounds[-max(2, run.manifest.site.queued_rounds) :])


def count_workers(run: Run) -> int:
    slices_left = max(1, run.slices - len(run.done()))
    return min(run.job.resources.workers, slices_left, run.scheduler.max_array)


def worker_variables(job: Job, scheduler: Scheduler) -> dict[str, str]:
    variables = {}
    if scheduler.is_cluster:
        if load_task(job).models():
            variables["HF_HUB_OFFLINE"] = "1"
        if not job.resources.gpus:  # LSF would let it see other people's
            variables["CUDA_VISIBLE_DEVICES"] = ""
    return variables


def job_name(run: Run, role: str) -> str:
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", run.top.name)[:30]
    return f"frhpc-{name}-{role}-{os.urandom(3).hex()}"


def write_script(run: Run, number: int, role: str) -> tuple[BatchJob, Path]:
    """`role` is worker, gather or standby."""
    is_gather, scheduler = role != "worker", run.scheduler
    if setup := scheduler.site.setup:
        # `true`, since a last line such as `[ -f x ] && ...` must not end the job.
        publish(run.private_setup, "\n".join([*setup, "true\n"]).encode(), private=True)
    job = BatchJob(
        name=job_name(run, f"{role}{number}"),
        # -P: a file of the user's in the job's folder must not shadow a module of ours.
        command=[sys.executable, "-P", "-m", "fr_hpc.runs", role, str(run.path), str(number)],
        folder=Path(run.job.folder),
        log_stem=run.log_stem(number, role),
        resources=run.job.resources,
        array=None if is_gather else count_workers(run),
        light=is_gather or run.job.is_light,
        variables={} if is_gather else worker_variables(run.job, scheduler),
        comments=() if is_gather else [*describe_servers(run.job.servers, run.job.resources.gpus)],
        setup_file=run.private_setup if setup else None,
    )
    script = run.scripts / f"round{number}-{role}{scheduler.script_suffix}"
    publish(script, scheduler.render(job).encode(), private=scheduler.site.has_private_options)
    return job, script


def launch(run: Run, number: int, after: Sequence[str] = ()) -> list[Round]:
    """Submit round `number`, unless someone else just has; and the site's queued rounds too."""
    with Interrupts(log.info) as interrupts:
        interrupts.hold()  # or Ctrl-C could leave a job whose id nobody knows
        launched = _launch(run, number, after)
        interrupts.raise_if_come()
    return launched


def _launch(run: Run, number: int, after: Sequence[str]) -> list[Round]:
    after = [*after, *last_jobs(need for need in run.needs if not need.is_finished)]
    launched = []
    for next_number in range(number, number + max(1, run.manifest.site.queued_rounds)):
        round_ = Round(next_number, time.time(), (socket.gethostname(), os.getpid()), str(run.path))
        if not create_once(_path(run, next_number), msgspec.json.encode(round_)):
            break
        _submit(run, round_, after)
        launched.append(round_)
        after = job_ids([round_])
    if run.cancelled.exists():  # `cancel` came while we submitted, and didn't know these ids
        run.scheduler.cancel(job_ids(launched))
    return launched


def turn_of(run: Run, siblings: Sequence[Run]) -> list[str]:
    """The jobs to wait for so that a sweep's variants don't fight for the one local machine."""
    return [] if run.scheduler.is_cluster else last_jobs(siblings[: siblings.index(run)])


def _submit(run: Run, round_: Round, after: Sequence[str]) -> None:
    try:
        wants_standby = _wants_standby(run)
        workers = write_script(run, round_.number, "worker")
        if not _must_wait_for_room(run):
            round_.workers = workers[0].array or 1
            round_.workers_job = run.scheduler.submit(*workers, after)
            save(_path(run, round_.number), round_)
            after = [round_.workers_job]
        _submit_gather(run, round_, after, with_standby=wants_standby)
    except BaseException:
        # Workers with no gather job behind them could use GPU-hours and leave no result.
        with suppress(SchedulerError):
            run.scheduler.cancel(job_ids([round_]))
        _path(run, round_.number).unlink()
        raise


def _must_wait_for_room(run: Run) -> bool:
    """Whether the runs that it needs fill the queue. Its gather job then starts the workers."""
    is_waiting = not all(need.is_finished for need in run.needs)
    return is_waiting and not run.manifest.site.queued_rounds and run.scheduler.places() in (0, 1)


def _wants_standby(run: Run) -> bool:
    """Where rounds are queued beforehand, the next round's gather job stands in anyway."""
    return not run.manifest.site.queued_rounds and run.scheduler.has_spare_place()


def _submit_gather(run: Run, round_: Round, after: Sequence[str], *, with_standby: bool) -> None:
    round_.gather_job = run.scheduler.submit(*write_script(run, round_.number, "gather"), after)
    save(_path(run, round_.number), round_)
    if with_standby:
        with suppress(SchedulerError):  # the round can do without it
            standby = write_script(run, round_.number, "standby")
            round_.standby_job = run.scheduler.submit(*standby, [round_.gather_job])
            save(_path(run, round_.number), round_)


def follow_again(run: Run, round_: Round) -> None:
    """Put a new gather job behind a round's workers."""
    after = [round_.workers_job] if round_.workers_job else []
    _submit_gather(run, round_, after, with_standby=_wants_standby(run))


def has_ended(run: Run, number: int) -> bool:
    jobs = [r.workers_job for r in read_rounds(run) if r.number == number]
    return run.is_over or not any_alive(run, jobs)


def any_alive(run: Run, job_ids: Iterable[str | None]) -> bool:
    jobs = list(filter(None, job_ids))
    return bool(jobs) and any(status.state.alive for status in run.scheduler.query(jobs))


def is_moving(rounds: Sequence[Round], statuses: Iterable[JobStatus]) -> bool:
    """Will the run go on by itself? Not if its jobs all wait behind suspended or stuck ones."""
    statuses = list(statuses)
    stuck = {status.job_id for status in statuses if status.is_stuck}
    statuses = [status for status in statuses if not status.is_stuck]
    for round_ in rounds:
        workers = {status.state for status in statuses if status.job_id == round_.workers_job}
        gather = {status.state for status in statuses if status.job_id == round_.gather_job}
        if not any(state.alive for state in gather):
            gather = {status.state for status in statuses if status.job_id == round_.standby_job}
        if workers & {State.PENDING, State.RUNNING} or State.RUNNING in gather:
            return True
        if stuck & {round_.workers_job, round_.gather_job}:
            return False
        if State.PENDING in gather and State.SUSPENDED not in workers:
            return True
    return False


def why_stuck(run: Run, statuses: Sequence[JobStatus]) -> str | None:
    """Why the run, or one that it needs, waits for a job that can never start."""
    stuck = {status.job_id: status.reason for status in statuses if status.is_stuck}
    for each in with_needs([run]) if stuck else []:
        known = read_rounds(each)
        if not each.is_over and not is_moving(known, statuses):
            for job in filter(stuck.__contains__, job_ids(known)):
                return f"job {job} is pending, and {stuck[job]}"
    return None


def submitted_rounds(run: Run) -> list[Round]:
    """The rounds, after waiting for one that another process is submitting just now."""

    def is_submitted(round_: Round) -> bool:
        return bool(round_.gather_job) or not round_.submitter or is_known_dead(*round_.submitter)

    wait_until(lambda: all(map(is_submitted, read_rounds(run)[-1:])), SUBMISSION_S)
    return read_rounds(run)


def cancel_jobs(run: Run, spare: tuple[str, int] | None = None) -> None:
    if jobs := recent_jobs(run):
        run.scheduler.cancel(jobs, spare)


def _path(run: Run, number: int) -> Path:
    return run.rounds / f"{number}.json"

"""What each kind of job does: `python -m fr_hpc.runs worker|gather|standby RUN ROUND`."""

import asyncio
import logging
import os
from contextlib import suppress

from fr_hpc.errors import RunError, SchedulerError
from fr_hpc.files import create_once
from fr_hpc.runs.control import recovery, rounds
from fr_hpc.runs.control.gather import gather
from fr_hpc.runs.control.logs import explain_lost_gathers
from fr_hpc.runs.control.mail import mail_if_ended
from fr_hpc.runs.retry import patiently, wait_until
from fr_hpc.runs.state.directory import Run

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 600  # for a round's workers to end; well inside the gather job's time limit
GATHERS_LOST = 5  # in one round, before the run stops


def work(run: Run, round_: int, index: int) -> int:
    """Be one worker of the run. Returns its exit status."""
    if run.is_over or recovery.obstacle(run) or not all(need.is_finished for need in run.needs):
        log.info("The run is over, or waits for another.")
        return 0
    from fr_hpc.runs.worker.supervisor import Supervisor

    worker = Supervisor(run, round_, index)
    # Not asyncio.run, which would wait for threads that a stopped worker has given up on.
    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(worker.work())
    finally:
        worker.forker.close()
        loop.close()
    least = min(3, run.job.resources.workers)
    if (
        worker.report.has_failed
        and not run.is_over
        and recovery.stop_if_hopeless(run, round_, least=least)
    ):
        _cancel_the_rest(run)  # so that the workers yet to start cost nothing
    is_last = not worker.report.reason and len(run.done()) == run.slices and not run.is_over
    if is_last and create_once(run.rounds / f"{round_}.gatherer", b""):
        with suppress(RunError, OSError):  # the gather job then has a go, and reports the cause
            gather(run)
            _cancel_the_rest(run)
    return int(worker.report.has_failed)


def gather_or_go_on(run: Run, round_: int) -> int:
    """Be the job that follows a round's workers. Returns its exit status."""
    try:
        # LSF's open descendants may start a dependent job before the array has ended.
        if not patiently(lambda: wait_until(lambda: rounds.has_ended(run, round_), LONGEST_WAIT_S)):
            rounds.follow_again(run, rounds.read_rounds(run)[round_ - 1])
            return 0
    except SchedulerError as error:
        log.warning("Going on without the scheduler's word: %s", error)
    try:
        recovery.advance(run, round_)
    except SchedulerError as error:
        recovery.stop(run, f"The next round could not be submitted: {error}")
    if reason := run.why_stopped():
        log.error("Stopped: %s", reason)
    if run.is_over:
        _cancel_the_rest(run)
    elif len(known := rounds.read_rounds(run)) > round_ and (ours := known[round_ - 1].standby_job):
        with suppress(SchedulerError):  # the next round has its own, so ours would only exit
            run.scheduler.cancel([ours])
    return int(bool(reason))


def stand_by(run: Run) -> int:
    """Be the job that starts when a gather job has ended, in case that one was killed."""
    last = rounds.submitted_rounds(run)[-1]
    try:
        if run.is_over or patiently(lambda: rounds.any_alive(run, [last.gather_job])):
            return 0
        last.gathers_lost += 1
        if last.gathers_lost == GATHERS_LOST:
            recovery.stop(run, explain_lost_gathers(run, last))
            _cancel_the_rest(run)
            return 1
        log.info("The gather job of round %d is gone: submitting another.", last.number)
        patiently(lambda: rounds.follow_again(run, last))
    except SchedulerError as error:
        log.warning("Doing the gather job's work here: %s", error)
        return gather_or_go_on(run, last.number)
    return 0


def _cancel_the_rest(run: Run) -> None:
    job_id, index = os.environ.get("FRHPC_JOB"), os.environ.get("FRHPC_INDEX", "0")
    try:
        rounds.cancel_jobs(run, spare=(job_id, int(index)) if job_id else None)
    except SchedulerError as error:  # they will find the run over, and end by themselves
        log.warning("Could not cancel the run's other jobs: %s", error)
    mail_if_ended(run)

"""Where the site profile asks for mail, one is sent: by a last job, when the run has ended."""

import logging
from collections.abc import Sequence

from fr_hpc.errors import SchedulerError
from fr_hpc.files import create_once, publish
from fr_hpc.runs.control import rounds
from fr_hpc.runs.state.directory import Run, open_runs
from fr_hpc.schedulers import BatchJob

log = logging.getLogger(__name__)


def mail_if_ended(run: Run) -> None:
    """For a job that finds its run over. Of a sweep, the variant that ends last sends the mail."""
    if not run.scheduler.wants_mail or run.manifest.site.queued_rounds or run.cancelled.exists():
        return
    runs = open_runs(run.top)
    # A resumed run has more rounds, and so mails again.
    mark = run.top / "scheduler" / f"mailed-{sum(len(rounds.read_rounds(each)) for each in runs)}"
    if all(each.is_over for each in runs) and create_once(mark, b""):
        _submit(runs, after=())


def queue_mail(runs: Sequence[Run]) -> None:
    """Where nodes may not submit, the last job waits behind the rounds that are queued."""
    if runs and runs[0].manifest.site.queued_rounds and runs[0].scheduler.wants_mail:
        _submit(open_runs(runs[0].top), after=rounds.last_jobs(runs))


def _submit(runs: Sequence[Run], after: Sequence[str]) -> None:
    run, scheduler = runs[0], runs[0].scheduler
    job = BatchJob(
        name=rounds.job_name(run, "end"),
        # It fails where a run has no result, and the mail's subject says so.
        command=["ls", *(str(each.summary) for each in runs)],
        folder=run.top,
        log_stem=run.logs / "end",
        resources=run.job.resources,
        light=True,
        setup_file=run.private_setup if scheduler.site.setup else None,
        sends_mail=True,
    )
    script = run.scripts / f"end{scheduler.script_suffix}"
    try:
        publish(script, scheduler.render(job).encode(), private=True)
        scheduler.submit(job, script, after)
    except (SchedulerError, OSError) as error:
        log.warning("No mail will be sent: %s", error)

"""A run as a person sees it: its scripts, its progress, and its closing lines."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from fr_hpc.cli.output import note, show
from fr_hpc.cli.progress import progress, speed_and_time_left
from fr_hpc.runs.api import until_at_rest
from fr_hpc.runs.control.status import RunStatus, statuses_now
from fr_hpc.runs.state.directory import Run, Summary, is_sweep, load, open_runs, with_needs
from fr_hpc.runs.task import load_task


def short(path: str | Path) -> str:
    """As the user would type it."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def pace(status: RunStatus) -> str:
    if status.records_per_s is None or status.left_s is None:
        states = {worker.state for worker in status.workers}
        state = "starting" if "starting" in states and "working" not in states else status.state
        return f"{state}: {status.reason.splitlines()[0]}" if status.reason else state
    return speed_and_time_left(status.records_per_s, status.left_s)


@contextmanager
def explaining_interrupt(path: Path) -> Iterator[None]:
    """After Ctrl-C, say what still runs and what the user can do, and exit with 1."""
    try:
        yield
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second one ends us with no traceback
        note(f"Interrupted. {_what_next(path)}")
        sys.exit(1)


def _what_next(path: Path) -> str:
    typed = shlex.quote(str(path))
    states = {status.state for status in statuses_now(open_runs(path))}
    if states == {"finished"}:
        return f"The run is finished, and its result is whole. `frhpc status {typed}` shows it."
    if states & {"running", "pending", "unknown"}:
        return f"The run goes on. `frhpc status {typed}` shows it; `frhpc cancel {typed}` ends it."
    return f"Nothing is running, and no row is lost. Carry on with: frhpc resume {typed}"


def after_submission(path: Path, *, dry_run: bool, wait: bool) -> int:
    """Returns the exit status."""
    runs = with_needs(open_runs(path))
    typed = shlex.quote(str(path))
    if dry_run:
        for script in (script for run in runs for script in sorted(run.scripts.iterdir())[::-1]):
            click.echo(f"# ---- {short(script)}\n{script.read_text()}")
        for run in runs:
            unit = load_task(run.job).unit
            note(f"{short(run.path)}: {unit}: {run.manifest.records:,}, slices: {run.slices:,}.")
        note("This was a dry run: nothing was submitted.")
        return 0
    if not wait:
        click.echo(f"Follow it with: frhpc status {typed} --watch")
        return 0
    with explaining_interrupt(path), progress() as update:
        for statuses in until_at_rest(runs):
            for status in statuses:
                update(short(status.run), status.done + status.failed, status.records, pace(status))
    return print_outcome(path)


def print_outcome(path: Path) -> int:
    """The closing lines of a run or sweep that is at rest. Returns the exit status."""
    runs = open_runs(path)
    statuses = statuses_now(runs)
    hints: set[str] = set()
    for run, status in zip(runs, statuses, strict=True):
        summary = load(run.summary, Summary)
        if status.state != "finished":
            rows = f"{status.done + status.failed:,} of {status.records:,} "
            rows += "records have a row" if status.unit == "records" else f"{status.unit} are done"
            click.echo(f"{short(run.path)} is {status.state}: {rows}. {status.reason or ''}")
            hints.add(f"Carry on with: {resume_command(run)}")
        elif summary and not is_sweep(path):
            print_summary(run, summary, run.results)
        elif summary and summary.first_error:
            click.echo(f"{short(run.path)}: the first error is {summary.first_error[:300]}")
            hints.update(_retry_hint(run, summary))
    if is_sweep(path):
        from fr_hpc.reports.comparing.sweep import format_sweep, sweep_table

        click.echo(format_sweep(sweep_table(path)))
    for hint in sorted(hints):
        click.echo(hint)
    return int(not all(status.is_success for status in statuses))


def print_summary(run: Run, summary: Summary, results: Path) -> None:
    task = load_task(run.job)
    good, total = summary.records - summary.failed, run.manifest.records
    click.echo(f"{task.unit.capitalize()} {task.verb}: {good:,} of {total:,}.")
    for line in task.describe(summary):
        click.echo(line)
    if reused := summary.reused:
        which = "unflagged" if run.job.only else "unchanged"
        click.echo(f"Reused from {short(str(run.job.reuse))}:")
        if reused.rows:
            click.echo(f"  Rows of {which} {task.unit}: {reused.rows:,}.")
        if replies := reused.replies + reused.new_replies:
            click.echo(f"  Replies of models for the rest: {reused.replies:,} of {replies:,}.")
    show((f"Errors: {summary.failed:,}.", "red" if summary.failed else ""))
    if summary.first_error:
        click.echo(f"  The first is {summary.first_error[:300]}")
    for hint in _retry_hint(run, summary):
        click.echo(f"  {hint}")
    if task.has_verdicts and good:
        shown = run.path if results == run.results else results
        click.echo(f"To see what to mend: frhpc report {shlex.quote(short(shown))}")
    click.echo(f"Result: {short(results)}")


def _retry_hint(run: Run, summary: Summary) -> Iterator[str]:
    if summary.failed > sum(summary.counts.get(key, 0) for key in ("empty", "unanswered")):
        yield f"To try the errors again: {resume_command(run)} --retry-failed"


def resume_command(run: Run) -> str:
    return f"frhpc resume {shlex.quote(short(run.top))}"

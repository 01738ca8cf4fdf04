"""End a run's jobs, later rounds included."""

from pathlib import Path

from fr_hpc.runs.control import rounds
from fr_hpc.runs.state.directory import open_runs, with_needs


def cancel(path: Path) -> int:
    """Returns how many runs were unfinished."""
    runs = open_runs(path)
    if runs[0].top.samefile(path):  # a variant named alone shares its needs with the others
        runs = with_needs(runs)
    unfinished = [run for run in runs if not run.is_finished]
    for run in unfinished:  # all marks first, or ending one run's jobs would release another's
        run.cancelled.touch()
    for run in reversed(unfinished):
        rounds.cancel_jobs(run)
    return len(unfinished)

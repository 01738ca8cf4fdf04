import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from fr_hpc.cli import options
from fr_hpc.cli.gate import fail_under_option, status_after_waiting
from fr_hpc.cli.output import note, print_json
from fr_hpc.cli.run_view import after_submission
from fr_hpc.errors import UsageError
from fr_hpc.runs.control import rounds
from fr_hpc.runs.state.directory import open_runs, with_needs
from fr_hpc.runs.submit.submission import submit


@click.command("submit")
@options.data_options
@options.reading_options
@options.cluster_options
@click.option("--slice-size", type=options.COUNT, metavar="N", help="Records in a slice.")
@click.option("--reuse", type=options.PATH, metavar="RUN", help="Pay only for what RUN lacks.")
@click.option("--only", type=click.Choice(["flagged"]), help="Keep RUN's answers that passed.")
@options.dry_run_option
@options.wait_option
@options.json_option("Print the run and its job ids as JSON, and all else to standard error.")
@fail_under_option
def command(
    run: Path | None,
    dry_run: bool,
    wait: bool,
    as_json: bool,
    fail_under: float | None,
    **flags: Any,
) -> None:
    """Run a job here or on a cluster.

    Flags beat the JOB file, which beats the site profile. With neither JOB nor --input,
    the job is ./job.toml, or else that of --reuse. The scheduler is detected where none is named.

    \b
    Examples:
      frhpc submit --input answers.jsonl --corpus docs.jsonl --run runs/first --wait
      frhpc submit job.toml --workers 16 --queue gpu --gpus 1 --time 2h --set factcheck.top_k=3
      frhpc submit --reuse runs/first --only flagged --set factcheck.judge=minicheck
    """
    if fail_under is not None and not (wait or dry_run):
        raise UsageError("--fail-under needs the result. Add --wait, or give it to `frhpc report`.")
    flags["reuse"] = flags["reuse"] and str(flags["reuse"].absolute())
    path = submit(*options.job_from(**flags), run, dry_run=dry_run, note=note)
    if as_json:
        runs = with_needs(open_runs(path))
        jobs = [job for each in runs for job in rounds.job_ids(rounds.read_rounds(each))]
        top, scheduler = str(runs[0].top), runs[0].manifest.scheduler
        print_json({"run": top, "scheduler": scheduler, "job_ids": jobs})
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        status = after_submission(path, dry_run=dry_run, wait=wait)
        sys.exit(status_after_waiting(path, status, fail_under))

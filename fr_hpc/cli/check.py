import signal
import sys
import textwrap
from pathlib import Path
from typing import Any

import click
import msgspec

from fr_hpc.cli.options import DEFAULT_JOB, PATH, overrides_from, reading_options
from fr_hpc.cli.output import coloured, note, print_json
from fr_hpc.files import shipped
from fr_hpc.preflight.smoke import check
from fr_hpc.reports.tables import duration
from fr_hpc.runs.findings import Report
from fr_hpc.runs.submit.submission import RUNS_FOLDER

_COLOURS = {"ok": "green", "problem": "red", "skipped": "yellow"}


@click.command("check")
@click.argument("job", type=PATH, required=False)
@click.option("--here", is_flag=True, help="Run on this node, and submit nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--run", type=PATH, metavar="DIR", help="The run folder that you plan to use.")
@click.option("--scheduler", metavar="NAME", help="Where to run.")
@click.option("--site", metavar="NAME_OR_FILE", help="The cluster's profile.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any job file key.")
@reading_options
def command(job: Path | None, here: bool, as_json: bool, run: Path | None, **flags: Any) -> None:
    """Try a job on its real resources, and forecast its cost.

    It makes the very requests that a run would, lets one worker and the gather job run for a few
    minutes, and waits for them. Every problem is listed with its fix, and any problem makes the
    exit status 1. Without JOB it takes ./job.toml, or else the example that ships with frhpc.

    \b
    Examples:
      frhpc check job.toml
      frhpc check job.toml --here --json
    """
    if job is None:
        job = DEFAULT_JOB if DEFAULT_JOB.exists() else shipped("jobs") / "cpu.toml"
        note(f"Job file: {job}")
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that a submitted check gets cancelled
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    runs = run.absolute().parent if run else RUNS_FOLDER
    report = check(job, overrides_from(**flags), runs, here=here, note=note)
    if as_json:
        print_json(msgspec.to_builtins(report))
    else:
        _print(report)
    sys.exit(0 if report.ok else 1)


def _print(report: Report) -> None:
    width = max(len(finding.subject) for finding in report.findings)
    for finding in report.findings:
        status = coloured(f"{finding.status:<7}", _COLOURS[finding.status])
        detail = textwrap.indent(finding.detail, " " * (width + 11)).lstrip()
        click.echo(f"{status}  {finding.subject:<{width}}  {detail}")
    click.echo()
    if report.startup_s:
        times = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in report.startup_s.items())
        click.echo(f"Start-up: {times}.")
    if (forecast := report.forecast) and report.records_per_s:
        click.echo(f"Speed: {_round(report.records_per_s)} records a second on one worker.")
        click.echo(
            f"Forecast for {forecast.records:,} records: {_round(forecast.gpu_hours)} GPU-hours, "
            f"{duration(forecast.hours * 3600)} with resources.workers = {forecast.workers}."
        )
    problems = sum(finding.status == "problem" for finding in report.findings)
    click.echo(f"Problems on {report.node}: {problems or 'none'}.")
    if report.logs:
        click.echo(f"Logs: {report.logs}")


def _round(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"

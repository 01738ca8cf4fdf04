import sys
import textwrap
from pathlib import Path
from typing import Any

import click
import msgspec

from fr_hpc.cli import options
from fr_hpc.cli.output import note, print_json, show
from fr_hpc.files import shipped
from fr_hpc.preflight.smoke import check
from fr_hpc.reports.tables import duration
from fr_hpc.runs.findings import Report
from fr_hpc.runs.submit.submission import RUNS_FOLDER

_COLOURS = {"ok": "green", "problem": "red", "skipped": "yellow"}


@click.command("check")
@options.data_options
@options.reading_options
@options.cluster_options
@click.option("--here", is_flag=True, help="Run on this node, and submit nothing.")
@options.json_option("Print the report as JSON.")
def command(here: bool, as_json: bool, run: Path | None, **flags: Any) -> None:
    """Try a job on its real resources, and forecast its cost.

    It makes the very requests that a run would, lets one worker and the gather job run for a few
    minutes, and waits for them. Every problem is listed with its fix, and any problem makes the
    exit status 1. Give it the JOB and the flags that you will give `submit`. With no job at all, it
    tries the example that ships with frhpc.

    \b
    Examples:
      frhpc check --store kb --gpus 1
      frhpc check job.toml --here --json
    """
    job, overrides = options.job_from(**flags)
    if job is None and "input" not in overrides:
        note(f"Job file: {(job := shipped('jobs') / 'cpu.toml')}")
    runs = run.absolute().parent if run else RUNS_FOLDER
    report = check(job, overrides, runs, here=here, note=note)
    if as_json:
        print_json(msgspec.to_builtins(report))
    else:
        for each in (report, *report.other_variants):
            _print(each)
        if report.other_variants:
            click.echo(f"\n{'No' if report.ok else 'Some'} variant has a problem.")
    sys.exit(0 if report.ok else 1)


def _print(report: Report) -> None:
    if report.variant:
        show((f"\nVariant {report.variant}", "bold"))
    width = max(len(finding.subject) for finding in report.findings)
    for finding in report.findings:
        status = (f"{finding.status:<7}", _COLOURS[finding.status])
        detail = textwrap.indent(finding.detail, " " * (width + 11)).lstrip()
        show(status, f"  {finding.subject:<{width}}  {detail}")
    click.echo()
    if report.startup_s:
        times = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in report.startup_s.items())
        click.echo(f"Start-up: {times}.")
    if (forecast := report.forecast) and report.records_per_s:
        click.echo(f"Speed: {_round(report.records_per_s)} records a second on one worker.")
        cost = f"{_round(forecast.gpu_hours)} GPU-hours, " if forecast.gpu_hours else "no GPU, "
        click.echo(
            f"Forecast for {forecast.records:,} records: {cost}"
            f"{duration(forecast.hours * 3600)} with resources.workers = {forecast.workers}."
        )
    problems = sum(finding.status == "problem" for finding in report.findings)
    click.echo(f"Problems on {report.node}: {problems or 'none'}.")
    if report.logs:
        click.echo(f"Logs: {report.logs}")


def _round(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"

import sys
from pathlib import Path

import click

from fr_hpc.cli.options import run_argument, set_option
from fr_hpc.cli.run_view import explaining_interrupt, print_summary
from fr_hpc.runs.control.gather import gather, gather_partial
from fr_hpc.runs.job import parse_assignments
from fr_hpc.runs.state.directory import open_runs


@click.command("gather")
@run_argument
@click.option("--partial", is_flag=True, help="Write the rows so far to results.partial.jsonl.")
@set_option("Write the verdicts at this threshold or calibration beside the originals.")
def command(run: Path, partial: bool, assignments: tuple[str, ...]) -> None:
    """Merge a run's slices, which a run also does by itself when it ends.

    \b
    Examples:
      frhpc gather runs/first --partial
      frhpc gather runs/first --set factcheck.min_grounding_score=0.8
    """
    overrides, is_success = parse_assignments(assignments), True
    with explaining_interrupt(run):
        for each in open_runs(run):
            if overrides:
                from fr_hpc.tasks.factcheck.derive import derive_results

                path, summary = derive_results(each, overrides, partial=partial)
            else:
                path, summary = gather_partial(each) if partial else (each.results, gather(each))
            print_summary(each, summary, path)
            is_success &= summary.records - summary.failed == each.manifest.records
    sys.exit(not is_success)

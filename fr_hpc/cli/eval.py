from pathlib import Path
from typing import Any

import click

from fr_hpc.cli.options import gold_from, gold_options, json_option, labels_option, runs_argument
from fr_hpc.cli.output import note, print_json


@click.command("eval")
@runs_argument
@labels_option("What `frhpc label` wrote, a file for each person. By default, the records' own.")
@gold_options
@json_option("Print JSON; for a sweep or several runs, a list.")
def command(
    runs: tuple[Path, ...], label_files: tuple[Path, ...], as_json: bool, **fields: Any
) -> None:
    """Score finished runs, or each variant of a sweep, against your labels.

    Several are then ranked by accuracy, beside their GPU-hours.
    RUN may also be a results file that `frhpc gather` wrote in a run's folder.

    \b
    Examples:
      frhpc eval runs/first --labels ann.jsonl --labels ben.csv
      frhpc eval runs/first --labels-field truth --label T=supports --label F=contradicts
    """
    from fr_hpc.reports.scoring.evaluation import describe, evaluate_runs

    found = evaluate_runs(runs, label_files, gold_from(**fields), note)
    if as_json:
        print_json(found.to_json())
    else:
        parts = ["\n\n".join(describe(*each)) for each in found.runs.items()]
        parts += [found.ranking()] if len(parts) > 1 else []
        click.echo("\n\n\n".join(parts) + f"\n\n{found.agreement}" * bool(found.agreement))

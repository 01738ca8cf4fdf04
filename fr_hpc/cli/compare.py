from pathlib import Path
from typing import Any

import click

from fr_hpc.cli.options import (
    PATH,
    gold_from,
    gold_options,
    json_option,
    labels_option,
    runs_argument,
)
from fr_hpc.cli.output import note, print_json
from fr_hpc.files import made_from


@click.command("compare")
@runs_argument
@click.option(
    "--by",
    multiple=True,
    metavar="FIELD",
    help="Compare within each value of this input field. With one run, "
    "the first field's values are compared.",
)
@labels_option("Labels for a random sample of the answers, to correct the judge's rate.")
@click.option(
    "--out",
    "-o",
    "outs",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Also write a table (.md, .csv, .tex), a plot (.pdf, .png, .svg), or everything with "
    "the method record (.json). Repeat it for several.",
)
@gold_options
@json_option("Print the figures and the method record as JSON.")
def command(
    runs: tuple[Path, ...],
    by: tuple[str, ...],
    label_files: tuple[Path, ...],
    outs: tuple[Path, ...],
    as_json: bool,
    **fields: Any,
) -> None:
    """Compare runs, a sweep's variants or groups of answers, with 95% intervals.

    \b
    Examples:
      frhpc compare runs/small runs/large --out table.tex --out plot.pdf
      frhpc compare runs/first --by model --labels runs/first/labels.jsonl
    """
    import msgspec

    from fr_hpc.reports.comparing import views
    from fr_hpc.reports.comparing.figures import compare_runs
    from fr_hpc.reports.finished import open_finished
    from fr_hpc.runs.task import files_in

    for out in outs:
        views.check_suffix(out)
    finished = open_finished(runs, note)
    comparison = compare_runs(finished, by, label_files, gold_from(**fields))
    with made_from([*(results.file for results in finished), *files_in(map(str, label_files))]):
        for out in outs:
            views.write_view(comparison, out)
    if as_json:
        print_json(msgspec.to_builtins(comparison))
    else:
        click.echo(views.as_text(comparison))
    for warning in comparison["warnings"]:
        note(f"Warning: {warning}")
    for out in outs:
        note(f"Wrote {out}.")

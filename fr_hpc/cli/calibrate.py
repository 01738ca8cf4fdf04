import os
import shlex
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


@click.command("calibrate")
@runs_argument
@labels_option("What `frhpc label` wrote, a file for each person. By default, the records' own.")
@click.option("--out", "-o", type=PATH, required=True, metavar="FILE", help="Where the fit goes.")
@click.option(
    "--max-false-pass",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Pass at most this share of false claims, such as 0.05.",
)
@gold_options
@json_option("Print the figures and the fit as JSON.")
def command(
    runs: tuple[Path, ...],
    label_files: tuple[Path, ...],
    out: Path,
    max_false_pass: float | None,
    as_json: bool,
    **fields: Any,
) -> None:
    """Fit the judge's probabilities and thresholds to your labels. No model is called.

    \b
    Examples:
      frhpc calibrate runs/first --labels runs/first/labels.jsonl --out fit.json
      frhpc calibrate runs/first --out strict.json --max-false-pass 0.05
    """
    import msgspec

    from fr_hpc.reports.finished import open_finished
    from fr_hpc.reports.fit.gains import describe, fit_runs
    from fr_hpc.reports.labelling.labels import GivenLabels
    from fr_hpc.runs.state.directory import save
    from fr_hpc.runs.task import files_in

    finished = open_finished(runs, note)
    labels = GivenLabels(label_files, gold_from(**fields), need_random=True)
    gains = fit_runs(finished, labels, max_false_pass, note)
    out.parent.mkdir(parents=True, exist_ok=True)
    with made_from([*(results.file for results in finished), *files_in(map(str, label_files))]):
        save(out, gains.fit)
    if as_json:
        print_json(msgspec.to_builtins(gains))
    else:
        click.echo("\n\n".join(describe(gains, max_false_pass)))
    run = os.path.relpath(finished[0].run.path)
    use = shlex.join(["frhpc", "gather", run, "--set", f"factcheck.calibration={out}"])
    note(f"Wrote {out}. To apply it: {use}")

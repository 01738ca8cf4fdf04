from pathlib import Path
from typing import Any

import click

from fr_hpc.cli.options import gold_from, gold_options, json_option, run_argument
from fr_hpc.cli.output import note, print_json


@click.command("eval")
@run_argument
@gold_options
@json_option("Print JSON; for a sweep, a list.")
def command(run: Path, as_json: bool, **fields: Any) -> None:
    """Score a finished run, or each variant of a sweep, against its records' gold labels.

    RUN may also be a results file that `frhpc gather` wrote in a run's folder.

    \b
    Examples:
      frhpc eval runs/first
      frhpc eval runs/first --labels-field truth --label T=supports --label F=contradicts
    """
    import msgspec

    from fr_hpc.reports.finished import open_finished
    from fr_hpc.reports.scoring.evaluation import describe, evaluate
    from fr_hpc.runs.state.manifest import SWEEP_MANIFEST

    gold = gold_from(**fields)
    scored = {results.name: evaluate(results, gold) for results in open_finished([run], note)}
    if as_json:
        listed = [{"run": name, **msgspec.to_builtins(found)} for name, found in scored.items()]
        print_json(listed if (run / SWEEP_MANIFEST).exists() else listed[0])
    else:
        click.echo("\n\n\n".join("\n\n".join(describe(*each)) for each in scored.items()))

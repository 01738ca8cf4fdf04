from collections.abc import Callable
from pathlib import Path

import click

from fr_hpc.cli.options import F, json_option, run_argument
from fr_hpc.cli.output import note, print_json
from fr_hpc.errors import SettingsError


def _gold_field(name: str, help: str) -> Callable[[F], F]:
    default = f"gold_{name}"
    return click.option(
        f"--{name}-field", default=default, show_default=True, metavar="FIELD", help=help
    )


@click.command("eval")
@run_argument
@_gold_field("labels", "One label for each of a record's claims.")
@_gold_field("sources", "The ids of the documents that hold the evidence.")
@_gold_field("hallucinated", "Whether the answer holds a hallucination.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="WORD=MEANING",
    help="What a label of yours means: supports, contradicts, unrelated, unsupported, "
    "hallucinated, faithful or skip.",
)
@json_option("Print JSON; for a sweep, a list.")
def command(run: Path, labels: tuple[str, ...], as_json: bool, **fields: str) -> None:
    """Score a finished run, or each variant of a sweep, against its records' gold labels.

    RUN may also be a results file that `frhpc gather` wrote in a run's folder.

    \b
    Examples:
      frhpc eval runs/first
      frhpc eval runs/first --labels-field truth --label T=supports --label F=contradicts
    """
    import msgspec

    from fr_hpc.reports.evaluation import describe, evaluate
    from fr_hpc.reports.finished import open_finished
    from fr_hpc.reports.gold import Gold
    from fr_hpc.runs.state.directory import SWEEP_MANIFEST

    for label in labels:
        if "=" not in label:
            raise SettingsError(
                f"--label {label} is not WORD=MEANING, such as REFUTED=contradicts."
            )
    gold = Gold(**fields, spellings=dict(label.rsplit("=", 1) for label in labels))
    scored = {results.name: evaluate(results, gold) for results in open_finished([run], note)}
    if as_json:
        listed = [{"run": name, **msgspec.to_builtins(found)} for name, found in scored.items()]
        print_json(listed if (run / SWEEP_MANIFEST).exists() else listed[0])
    else:
        click.echo("\n\n\n".join("\n\n".join(describe(*each)) for each in scored.items()))

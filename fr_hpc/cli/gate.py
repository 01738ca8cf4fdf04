"""`--fail-under`, which `verify`, `report` and `submit --wait` share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fr_hpc.cli.output import note

if TYPE_CHECKING:
    from fr_hpc.reports.finished import Finished

GATE_FAILED = 3

fail_under_option = click.option(
    "--fail-under",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Exit with 3 if a smaller share of the claims is grounded, such as 0.9, or if no claim "
    "was checked.",
)


def gate_status(runs: Sequence["Finished"], fail_under: float) -> int:
    """Say whether each run passes. Returns the exit status: one failing run fails them all."""
    from fr_hpc.reports.gate import Grounding

    status = 0
    for results in runs:
        results.require_factcheck()
        grounding = Grounding.of(results.rows(), results.run.manifest.records)
        passes, why = grounding.verdict(fail_under)
        note(f"{results.name}: {why}" if len(runs) > 1 else why)
        status = status if passes else GATE_FAILED
    return status


def status_after_waiting(path: Path, status: int, fail_under: float | None) -> int:
    """`status` is that of the run itself. It stands if the run passes, or never finished."""
    from fr_hpc.runs.state.directory import open_runs

    if fail_under is None or not all(run.is_finished for run in open_runs(path)):
        return status
    from fr_hpc.reports.finished import open_finished

    return gate_status(open_finished([path], note), fail_under) or status

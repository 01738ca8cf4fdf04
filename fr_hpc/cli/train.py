import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fr_hpc.cli.options import (
    PATH,
    cluster_options,
    dry_run_option,
    from_here,
    gold_from,
    gold_options,
    labels_option,
    overrides_from,
    runs_argument,
    wait_option,
)
from fr_hpc.cli.output import note
from fr_hpc.cli.run_view import after_submission
from fr_hpc.errors import UsageError
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.submit.submission import submit

_OF_A_RUN = ("scheduler", "site", "workers", "gpus", "time", "queue", "account", "assignments")


@click.command("train")
@runs_argument
@labels_option("What `frhpc label` wrote, a file for each person. By default, the records' own.")
@click.option("--from", "teacher", metavar="JUDGE", help="Learn this judge's verdicts instead.")
@click.option("--base", metavar="JUDGE", help="What to start from; default: the runs' own judge.")
@click.option("--out", "-o", type=PATH, required=True, metavar="FOLDER", help="For the new judge.")
@gold_options
@cluster_options
@dry_run_option
@wait_option
def command(
    runs: tuple[Path, ...],
    label_files: tuple[Path, ...],
    teacher: str | None,
    base: str | None,
    out: Path,
    run: Path | None,
    dry_run: bool,
    wait: bool,
    **flags: Any,
) -> None:
    """Train a small judge on the passages and claims that runs have kept.

    It is a run like any other, and goes where the first RUN went unless you say otherwise. A part
    is kept back, to report what the new judge gains.

    \b
    Examples:
      frhpc train runs/first --labels runs/first/labels.jsonl --out judges/ours --wait
      frhpc train runs/big --from qwen --out judges/ours --scheduler slurm --gpus 1
    """
    from fr_hpc.reports.finished import open_finished
    from fr_hpc.tasks.factcheck.fit import judging_run

    if run and run.resolve().is_relative_to(out.resolve()):
        raise UsageError(f"A judge's folder holds nothing else. Give --run one outside {out}.")
    finished = open_finished(runs, note)
    given = overrides_from(**{key: flags.pop(key) for key in _OF_A_RUN})
    gold = {key: value for key, value in asdict(gold_from(**flags)).items() if value}
    table = {"out": str(out), "labels": from_here(label_files), "gold": gold}
    table |= {"teacher": teacher or "", "base": base or ""}
    overrides: dict[str, Any] = {
        "task": "train",
        "input": [str(results.file) for results in finished],
    }
    overrides |= {f"train.{key}": value for key, value in table.items() if value}
    overrides = _placed_like(judging_run(finished[0].run), given) | overrides | given
    path = submit(None, overrides, run, dry_run=dry_run, note=note)
    sys.exit(after_submission(path, dry_run=dry_run, wait=wait))


def _placed_like(run: Run, given: dict[str, Any]) -> dict[str, Any]:
    """Its scheduler, site, queue and account, and a GPU if it had one."""
    scheduler, job = run.manifest.scheduler, run.job
    if "site" in given or given.get("scheduler", scheduler) != scheduler:
        return {}
    place = {key: value for key, value in run.manifest.overrides.items() if key.startswith("site.")}
    if job.site:
        file = Path(job.folder, job.site)
        place["site"] = str(file) if file.is_file() else job.site
    return place | {"scheduler": scheduler, "resources.gpus": min(job.resources.gpus, 1)}

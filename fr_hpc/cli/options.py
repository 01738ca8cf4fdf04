"""Arguments that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_JOB = Path("job.toml")
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)

run_argument = click.argument("run", type=PATH)
runs_argument = click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=PATH)
wait_option = click.option("--wait", is_flag=True, help="Show progress until the run ends.")


def json_option(help: str) -> Callable[[F], F]:
    return click.option("--json", "as_json", is_flag=True, help=help)


def labels_option(help: str) -> Callable[[F], F]:
    return click.option(
        "--labels", "label_files", type=PATH, multiple=True, metavar="FILE", help=help
    )


def set_option(help: str) -> Callable[[F], F]:
    return click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help=help)


def cluster_options(command: F) -> F:
    """Where and how a run is made. The command gets them as keyword arguments."""
    for option in (
        wait_option,
        click.option("--dry-run", is_flag=True, help="Show the scripts, and submit nothing."),
        set_option("Any key of the job file, such as resources.time=2h."),
        click.option("--id-field", metavar="NAME", help="The column that holds the id."),
        click.option("--text-field", metavar="NAME", help="The column that holds the text."),
        click.option("--workers", type=COUNT, metavar="N", help="Jobs that share the work."),
        click.option("--site", metavar="NAME_OR_FILE", help="The cluster's profile."),
        click.option(
            "--scheduler", metavar="NAME", help="Where to run, such as local, slurm or lsf."
        ),
        click.option("--run", type=PATH, metavar="DIR", help="A new folder; default: in runs/."),
    ):
        command = option(command)
    return command


def overrides_from(assignments: Iterable[str], **flags: Any) -> dict[str, Any]:
    """The flags that were given, under their job-file keys."""
    from fr_hpc.runs.job import parse_assignments

    flags["resources.workers"] = flags.pop("workers", None)
    if flags.get("site") and Path(flags["site"]).is_file():
        (flags["site"],) = from_here([flags["site"]])
    given = {key: value for key, value in flags.items() if value is not None}
    return parse_assignments(assignments) | given


def from_here(paths: Iterable[str | Path]) -> list[str]:
    """A flag's paths are relative to the shell's folder, not to the job file."""
    return [str(Path(path).expanduser().absolute()) for path in paths]

"""Arguments that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fr_hpc.errors import SettingsError

if TYPE_CHECKING:
    from fr_hpc.reports.scoring.gold import Gold

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_JOB = Path("job.toml")
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
_KEYS = {name: f"resources.{name}" for name in ("workers", "gpus", "time")}
_KEYS |= {name: f"site.{name}" for name in ("queue", "account")}

run_argument = click.argument("run", type=PATH)
runs_argument = click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=PATH)
wait_option = click.option("--wait", is_flag=True, help="Show progress until the run ends.")
encoding_option = click.option(
    "--encoding", metavar="NAME", help="That of files not in Unicode, such as cp1252."
)


def json_option(help: str) -> Callable[[F], F]:
    return click.option("--json", "as_json", is_flag=True, help=help)


def labels_option(help: str) -> Callable[[F], F]:
    """With `--encoding`, which `gold_from` takes."""
    labels = click.option(
        "--labels", "label_files", type=PATH, multiple=True, metavar="FILE", help=help
    )
    return lambda command: labels(encoding_option(command))


def reading_options(command: F) -> F:
    """How files are read. The command gets them as keyword arguments."""
    for option in (
        click.option("--leave-out", multiple=True, metavar="FILE", help="A file or glob to skip."),
        encoding_option,
        click.option("--corpus-id-field", metavar="PATH", help="The column of a document's id."),
        click.option("--corpus-text-field", metavar="PATH", help="That of its text; '*' for all."),
    ):
        command = option(command)
    return command


def set_option(help: str) -> Callable[[F], F]:
    return click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help=help)


def cluster_options(command: F) -> F:
    """Where and how a run is made. The command gets them as keyword arguments."""
    for option in (
        wait_option,
        click.option("--dry-run", is_flag=True, help="Show the scripts, and submit nothing."),
        set_option("Any key of the job file, or site.KEY of the profile, such as site.qos=high."),
        click.option("--id-field", metavar="NAME", help="The column that holds the id."),
        click.option("--text-field", metavar="NAME", help="The column that holds the text."),
        click.option("--time", metavar="TIME", help="The limit for each worker, such as 4h."),
        click.option("--gpus", type=click.IntRange(min=0), metavar="N", help="For each worker."),
        click.option("--account", metavar="NAME", help="The account or project that pays."),
        click.option("--queue", "--partition", metavar="NAME", help="Where the workers wait."),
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

    flags = {_KEYS.get(name, name): value for name, value in flags.items()}
    if flags.get("site") and Path(flags["site"]).is_file():
        (flags["site"],) = from_here([flags["site"]])
    given = {key: value for key, value in flags.items() if value not in (None, ())}
    return parse_assignments(assignments) | given


def gold_options(command: F) -> F:
    """Where records keep their labels. `gold_from` takes the keyword arguments."""
    command = click.option(
        "--label",
        "spellings",
        multiple=True,
        metavar="WORD=MEANING",
        help="What a label of yours means: supports, contradicts, unrelated, unsupported, "
        "hallucinated, faithful or skip.",
    )(command)
    for name, meaning in (
        ("hallucinated", "Whether the answer holds a hallucination."),
        ("sources", "The ids of the documents that hold the evidence."),
        ("labels", "One label for each of a record's claims."),
    ):
        flag, default = f"--{name}-field", f"gold_{name}"
        option = click.option(
            flag, default=default, show_default=True, metavar="FIELD", help=meaning
        )
        command = option(command)
    return command


def gold_from(spellings: Sequence[str], **fields: str) -> "Gold":
    from fr_hpc.reports.scoring.gold import Gold

    for label in spellings:
        if "=" not in label:
            raise SettingsError(
                f"--label {label} is not WORD=MEANING, such as REFUTED=contradicts."
            )
    return Gold(**fields, spellings=dict(label.rsplit("=", 1) for label in spellings))


def from_here(paths: Iterable[str | Path]) -> list[str]:
    """A flag's paths are relative to the shell's folder, not to the job file."""
    return [str(Path(path).expanduser().absolute()) for path in paths]

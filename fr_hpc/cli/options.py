"""Arguments that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fr_hpc.cli.output import note
from fr_hpc.errors import SettingsError, UsageError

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
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the scripts, and submit nothing."
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="That of files not in Unicode, such as cp1252."
)


def _together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def add_to(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add_to


def json_option(help: str) -> Callable[[F], F]:
    return click.option("--json", "as_json", is_flag=True, help=help)


def set_option(help: str) -> Callable[[F], F]:
    return click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help=help)


def labels_option(help: str) -> Callable[[F], F]:
    """With `--encoding`, which `gold_from` takes."""
    labels = click.option(
        "--labels", "label_files", type=PATH, multiple=True, metavar="FILE", help=help
    )
    return _together(labels, encoding_option)


# How files are read. The command gets them as keyword arguments.
reading_options = _together(
    click.option("--text-field", metavar="NAME", help="The column that holds the text."),
    click.option("--id-field", metavar="NAME", help="The column that holds the id."),
    click.option("--corpus-text-field", metavar="PATH", help="That of a document's text, or '*'."),
    click.option("--corpus-id-field", metavar="PATH", help="That of a document's id."),
    encoding_option,
    click.option("--leave-out", multiple=True, metavar="FILE", help="A file or glob to skip."),
)
# What is checked, and against what. `job_from` takes them.
data_options = _together(
    click.argument("job", type=PATH, required=False),
    click.option("--input", "inputs", type=PATH, multiple=True, help="Records: a file or a glob."),
    click.option("--corpus", type=PATH, multiple=True, help="Documents to check against."),
    click.option("--store", "stores", type=PATH, multiple=True, help="A store from `frhpc index`."),
    click.option("--limit", type=COUNT, metavar="N", help="Take only the first N records."),
    click.option(
        "--question-field", metavar="PATH", help="The question's column, or a dotted path."
    ),
    click.option("--contexts-field", metavar="PATH", help="Likewise for a record's own passages."),
)
# Where and how a run is made. The command gets them as keyword arguments.
cluster_options = _together(
    click.option("--run", type=PATH, metavar="DIR", help="A new folder; default: in runs/."),
    click.option("--scheduler", metavar="NAME", help="Such as local, slurm or lsf."),
    click.option("--site", metavar="NAME_OR_FILE", help="The cluster's profile."),
    click.option("--workers", type=COUNT, metavar="N", help="Jobs that share the work."),
    click.option("--queue", "--partition", metavar="NAME", help="Where the workers wait."),
    click.option("--account", metavar="NAME", help="The account or project that pays."),
    click.option("--gpus", type=click.IntRange(min=0), metavar="N", help="For each worker."),
    click.option("--time", metavar="TIME", help="The limit for each worker, such as 4h."),
    set_option("Any key of the job file, or site.KEY of the profile, such as site.qos=high."),
)


def job_from(
    job: Path | None,
    inputs: Sequence[Path],
    corpus: Sequence[Path],
    stores: Sequence[Path],
    **flags: Any,
) -> tuple[Path | None, dict[str, Any]]:
    """The job file and the flags that beat it. With neither JOB nor --input, ./job.toml."""
    if job and job.suffix in (".jsonl", ".json", ".csv", ".tsv", ".parquet", ".gz", ".zst"):
        raise UsageError(f"JOB is a TOML file. For records, write: --input {job}")
    overrides = overrides_from(**flags)
    if inputs:
        overrides["input"] = from_here(inputs)
    elif job is None and DEFAULT_JOB.exists():
        note(f"Job file: {(job := DEFAULT_JOB)}")
    if corpus or stores:
        overrides |= {"factcheck.corpus": from_here(corpus), "factcheck.stores": from_here(stores)}
    return job, overrides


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
        ("spans", "The stretches of the answer that are unfounded."),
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

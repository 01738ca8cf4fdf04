"""A job: what to run, on which records, with which servers and resources."""

import math
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers import Resources
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.settings import Settings, parse_toml

Count = Annotated[int, msgspec.Meta(ge=1)]
Key = tuple[str, ...]  # its parts, as a server's name may have a dot


class JobFile(Settings, frozen=True, kw_only=True):
    """The keys of a job file, apart from `[sweep]` and the tables of tasks."""

    # The records: files, folders or globs.
    input: tuple[str, ...] = ()
    # The answer's column, by name or dotted path. Default: recognised.
    text_field: str | None = None
    # The id's column, or "#" to number the records. Default: recognised.
    id_field: str | None = None
    # The question's column. Default: recognised.
    question_field: str | None = None
    # The column of a record's own passages. Default: recognised.
    contexts_field: str | None = None
    # The text's column in a table of documents, or "*" for whole rows. Default: recognised.
    corpus_text_field: str | None = None
    # The id's column in a table of documents. Default: recognised.
    corpus_id_field: str | None = None
    # That of the files that aren't Unicode, such as "cp1252".
    encoding: str | None = None
    # Files, folders or globs that aren't to be read.
    leave_out: tuple[str, ...] = ()
    # Which of the model's turns in a chat log are checked.
    turns: Literal["all", "last"] = "all"
    # Take only the first records. Each checked turn of a chat is one. Default: all.
    limit: Count | None = None
    # An earlier run, whose rows and whose models' replies needn't be paid for again.
    reuse: str | None = None
    # Keep that run's rows of the answers that had no flag.
    only: Literal["flagged"] | None = None
    # An installed task, or your own function as "module:function".
    task: str = "factcheck"
    # Records that one worker has under way. Default: by its task and servers.
    in_flight: Count | None = None
    # The task processes that share a worker's records. Default: by the task; 1 for your own.
    processes: Count | None = None
    # Whether they share one copy of each embedded model. Default: if on a GPU, or large.
    share_models: bool | None = None
    # A record that takes longer, also alone, is an error row. 0 for no limit. Default: half of
    # `resources.time`, within 300 to 1800.
    record_timeout_s: Annotated[float, msgspec.Meta(ge=0)] | None = None
    # Records in a slice. Default: 8 slices a worker, of 1,000 records at most.
    slice_size: Count | None = None
    # How long a silent worker keeps its slices. Default: 30; locally 12.
    stale_after_s: Annotated[float, msgspec.Meta(ge=1)] | None = None
    # "local", "slurm", "lsf", "submitit" or a plug-in's name. Default: detected.
    scheduler: str | None = None
    # A site profile, by name or as a file. Default: your `default.toml`.
    site: str | None = None
    resources: Resources = msgspec.field(default_factory=Resources)
    servers: dict[str, ServerSpec] = {}


class Job(JobFile, frozen=True, kw_only=True):
    """A job file with flags and site defaults applied, and its paths made absolute."""

    tables: dict[str, Any] = {}  # every other key of the file, for the task to read
    folder: str  # what the task's own paths and module are relative to
    where: str  # how errors name the job file
    is_light: bool = False  # calls no model, so it runs where gather does

    def reading(self) -> dict[str, Any]:
        """How `input` is read."""
        keys = ("text_field", "id_field", "question_field", "contexts_field", "encoding", "turns")
        return {key: getattr(self, key) for key in (*keys, "leave_out")}

    def corpus_reading(self) -> dict[str, Any]:
        """How documents are read."""
        fields = {"text_field": self.corpus_text_field, "id_field": self.corpus_id_field}
        return fields | {"encoding": self.encoding, "leave_out": self.leave_out}

    @property
    def timeout_s(self) -> float:
        """How long a record may take. By default it can run out within a worker's time limit."""
        if self.record_timeout_s is None:
            return min(1800, max(300, 60 * self.resources.time_min / 2))
        return self.record_timeout_s or math.inf

    def table(self, name: str) -> dict[str, Any]:
        return dict(self.tables.get(name, {}))

    def with_table(self, name: str, **changes: Any) -> "Job":
        table = self.table(name) | changes
        return msgspec.structs.replace(self, tables=self.tables | {name: table})


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read each KEY=VALUE: the value as TOML where it is TOML, otherwise as plain text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise SettingsError(f"'{assignment}' is not KEY=VALUE, such as resources.time=2h.")
        try:
            overrides[key] = parse_toml(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def absolute(paths: Iterable[str | Path], folder: str | Path) -> tuple[str, ...]:
    return tuple(str(Path(folder) / Path(path).expanduser()) for path in paths)


def leaves(table: Mapping[str, Any], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Each value of nested tables, after the names that lead to it."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, (*above, name))
        else:
            yield (*above, name), value


def dotted(table: Mapping[str, Any], *above: str) -> dict[str, Any]:
    """Flatten nested tables to keys such as `resources.time`."""
    return {".".join(key): value for key, value in leaves(table, above)}

"""A job: what to run, on which records, with which servers and resources."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers import Resources
from fr_hpc.servers.spec import ServerSpec
from fr_hpc.settings import Settings, parse_toml

Count = Annotated[int, msgspec.Meta(ge=1)]


class JobFile(Settings, frozen=True, kw_only=True):
    """The keys of a job file, apart from `[sweep]` and the tables of tasks."""

    input: tuple[str, ...] = ()
    text_field: str | None = None
    id_field: str | None = None
    question_field: str | None = None
    contexts_field: str | None = None
    corpus_text_field: str | None = None
    corpus_id_field: str | None = None
    encoding: str | None = None
    leave_out: tuple[str, ...] = ()
    turns: Literal["all", "last"] = "all"
    limit: Count | None = None
    task: str = "factcheck"
    in_flight: Count | None = None
    processes: Count | None = None
    share_models: bool | None = None  # None shares those on a GPU, and large ones
    record_timeout_s: Annotated[float, msgspec.Meta(ge=0)] | None = None  # 0 for no limit
    slice_size: Count | None = None
    stale_after_s: Annotated[float, msgspec.Meta(ge=1)] | None = None
    scheduler: str | None = None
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


def dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested tables to keys such as `resources.time`."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat

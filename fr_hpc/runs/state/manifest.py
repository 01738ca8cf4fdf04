"""What a run is, as run.json and private.json hold it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import UsageError
from fr_hpc.files import publish
from fr_hpc.runs.job import Job
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state import private
from fr_hpc.runs.state.migrations import upgrade_manifest
from fr_hpc.schedulers import Site

FORMAT = 3
MANIFEST = "run.json"
PRIVATE = "private.json"
SWEEP_MANIFEST = "sweep.json"


def this_version() -> str:
    return version("frhpc")


class RunManifest(msgspec.Struct, frozen=True, kw_only=True):
    """Of its settings, only `settings` and `variant` hold no secret, and may go into a report."""

    format: int = FORMAT
    frhpc_version: str = msgspec.field(default_factory=this_version)  # that last submitted it
    created_at: float
    job: Job
    given: Job  # the user's job before its task prepared it, to tell what has changed since
    job_file: str | None
    overrides: dict[str, Any]
    # The job file's sweep, and what the files said of the keys that flags have set.
    overruled: dict[str, Any] = {}
    settings: dict[str, Any]  # those that decide the results, as the user gave them
    variant: dict[str, Any] = {}  # what a sweep set for this run
    scheduler: str
    site: Site
    is_withheld: bool = False  # it has stand-ins, as its private file can't be read from here
    top: str = "."  # the folder that the user named: ".." for a sweep's variant or an index
    needs: list[str] = []  # runs that must finish first, relative to this one
    reuses: str | None = None  # the one of them whose rows the task is given
    input_bytes: int | None = None  # of the user's files
    records: int
    slice_size: int
    offsets: list[int]  # where each slice starts in input.jsonl, and where the last ends
    items: list[int] = []  # in each slice, where progress counts a task's `item_unit`


class SweepManifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    variants: list[str]


def save_manifest(folder: Path, manifest: RunManifest) -> None:
    shown, withheld = private.split(manifest)
    shown["is_withheld"] = bool(withheld)

    def write(name: str, value: object, *, private: bool) -> None:
        content = msgspec.json.format(msgspec.json.encode(value)) + b"\n"
        patiently(lambda: publish(folder / name, content, private=private))

    if withheld:
        write(PRIVATE, withheld, private=True)
    write(MANIFEST, shown, private=False)
    if not withheld:
        (folder / PRIVATE).unlink(missing_ok=True)


def read_manifest(folder: Path) -> RunManifest:
    with _reading(folder / MANIFEST) as fields:
        upgrade_manifest(fields)
        if fields.get("is_withheld"):
            with suppress(FileNotFoundError, PermissionError):  # then the stand-ins stay
                withheld = msgspec.json.decode(patiently((folder / PRIVATE).read_bytes))
                private.put_back(fields, withheld)
                fields["is_withheld"] = False
        return msgspec.convert(fields | {"format": FORMAT}, RunManifest)


def read_variants(folder: Path) -> list[str]:
    with _reading(folder / SWEEP_MANIFEST) as fields:
        return msgspec.convert(fields, SweepManifest).variants


@contextmanager
def _reading(path: Path) -> Iterator[dict[str, Any]]:
    if not patiently(path.exists):
        raise UsageError(f"{path.parent} is not a run's folder. `frhpc status` lists the runs.")
    try:
        fields = msgspec.json.decode(patiently(path.read_bytes), type=dict)
        if (found := fields["format"]) > FORMAT:
            raise UsageError(
                f"{path.parent} has run format {found}, and needs a newer frhpc. Upgrade it."
            )
        yield fields
    except (msgspec.DecodeError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it, or submit again.") from None

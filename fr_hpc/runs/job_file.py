"""From a job file, its flags and the site profile to a Job."""

import copy
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.runs.job import Job, JobFile, absolute
from fr_hpc.runs.task import TASKS
from fr_hpc.schedulers import Site
from fr_hpc.servers.spec import ServerSpec, check_placement
from fr_hpc.settings import parse, read_toml


def load_job(file: Path | None, overrides: Mapping[str, Any], site: Site) -> Job:
    """Flags (`overrides`, with dotted keys) beat the job file, which beats the site profile."""
    where = str(file or "Settings")
    folder = file.absolute().parent if file else Path.cwd()
    table = read_table(file, overrides)
    table.pop("sweep", None)
    for key in ("input", "leave_out"):
        if isinstance(table.get(key), str):
            table[key] = [table[key]]
    if isinstance(resources := table.get("resources", {}), dict):
        table["resources"] = {**site.resources, **resources}
    if isinstance(servers := table.get("servers", {}), dict):
        servers |= _own_servers(table, servers)
        # One at a time, so that an error names the server.
        table["servers"] = {
            name: parse(ServerSpec, server, f"{where}, [servers.{name}]")
            .relative_to(folder)
            .pinned()
            for name, server in servers.items()
        }
    tables = {key: table.pop(key) for key in list(table) if key not in JobFile.__struct_fields__}
    if "task" not in table and (chosen := _task_chosen_by(tables)):
        table["task"] = chosen
    fields = msgspec.structs.asdict(parse(JobFile, table, where))
    fields["input"] = absolute(fields["input"], folder)
    if fields["reuse"]:
        (fields["reuse"],) = absolute([fields["reuse"]], folder)
    elif fields["only"]:
        raise SettingsError("--only flagged needs the run with the flags: --reuse RUN.")
    if fields["record_timeout_s"] == math.inf:  # which run.json could not hold
        fields["record_timeout_s"] = 0
    job = Job(**fields, tables=tables, folder=str(folder), where=where)
    check_placement(job.servers, job.resources.gpus)
    return job


def _own_servers(table: dict[str, Any], servers: dict[str, Any]) -> dict[str, Any]:
    name = table.get("task") or _task_chosen_by(table) or JobFile().task
    return TASKS.load(name).own_servers(table, servers) if name in TASKS.names() else {}


def _task_chosen_by(tables: Iterable[str]) -> str | None:
    named = (name for name in tables if name in TASKS.names())
    return next((name for name in named if TASKS.load(name).is_chosen_by_table), None)


def read_table(file: Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    table = read_toml(file) if file else {}
    for key, value in overrides.items():
        if key.startswith("site."):  # that is for the site profile
            continue
        *parents, last = key.split(".", 1) if key.startswith("sweep.") else key.split(".")
        inner = table
        for parent in parents:
            inner = inner.setdefault(parent, {})
            if not isinstance(inner, dict):
                raise SettingsError(f"Can't set {key}: '{parent}' is a value, not a table.")
        inner[last] = copy.deepcopy(value)
    return table

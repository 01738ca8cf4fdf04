"""Which scheduler and site profile a job goes to. A flag's `site.KEY` beats the profile."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fr_hpc.runs.job import absolute, dotted
from fr_hpc.runs.job_file import read_table
from fr_hpc.runs.task import Note
from fr_hpc.schedulers import Site, detect, load_site
from fr_hpc.schedulers.site import find_site
from fr_hpc.settings import as_data, parse


def choose_cluster(file: Path | None, overrides: Mapping[str, Any], note: Note) -> tuple[str, Site]:
    """The scheduler's name and the site profile."""
    table, folder = read_table(file, overrides), file.parent if file else Path.cwd()
    site = with_flags(load_site(str(table.get("site", "")), folder), overrides, folder)
    if not (scheduler := table.get("scheduler") or site.scheduler):
        scheduler = detect()
        note(f"Scheduler: {scheduler} (detected; choose another with --scheduler).")
    return str(scheduler), site


def find_profile(name_or_file: str | None, folder: str | Path) -> Site | None:
    """None where there is no such profile."""
    return load_site(name_or_file, folder) if find_site(name_or_file, folder) else None


def with_flags(profile: Site, overrides: Mapping[str, Any], folder: str | Path) -> Site:
    flags = {key[5:]: value for key, value in overrides.items() if key.startswith("site.")}
    if isinstance(flags.get("templates"), str):
        (flags["templates"],) = absolute([flags["templates"]], folder)
    return parse(Site, read_table(None, as_data(profile) | flags), "--set site")


def overruled_in(
    file: Path | None, profile: Site | None, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The job file's sweep, and what it and the profile say of each key that a flag has set."""
    table = as_data(read_table(file, {}))
    said = dotted(table) | dotted(as_data(profile) or {}, "site")
    keys = (key for key in overrides if (profile if key.startswith("site.") else file))
    return {key: said.get(key) for key in keys} | ({"sweep": table.get("sweep")} if file else {})

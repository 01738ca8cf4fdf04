"""What the user has changed since a run was submitted. Each key is taken up, or refused."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from fr_hpc.errors import UsageError
from fr_hpc.runs.job import Job, Key, dotted, leaves
from fr_hpc.runs.job_file import load_job, read_table
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.manifest import RunManifest
from fr_hpc.runs.state.private import public
from fr_hpc.runs.submit.planning import with_in_flight
from fr_hpc.runs.submit.site_choice import find_profile, overruled_in, with_flags
from fr_hpc.runs.task import Task, files_in, load_task
from fr_hpc.schedulers import Resources, Site, load_site
from fr_hpc.servers.spec import check_placement
from fr_hpc.settings import as_data, parse

# These change where and how fast a run goes. `gpus` would change a model's arithmetic.
_PLACEMENT = {"site", "stale_after_s", *(f"resources.{k}" for k in Resources.__struct_fields__)}
_PLACEMENT -= {"resources.gpus"}
_PACE = {"in_flight", "processes", "share_models", "record_timeout_s"}


class Changes:
    """`run` is the run with the changes that it takes up. Nothing is saved here."""

    def __init__(self, run: Run) -> None:
        if not Path(run.job.folder).is_dir():
            raise UsageError(
                f"The jobs of {run.path} work in {run.job.folder}, which is gone. "
                "Put it back, or make that path a link to its new place."
            )
        self.refused: list[str] = []  # each with its old and new value
        self._before = before = run.manifest
        now = self._read_again()
        if (scheduler := now.given.scheduler or now.site.scheduler) not in (None, before.scheduler):
            self._refuse("scheduler", before.scheduler, scheduler)
        job = self._take_up(now.given, is_prerequisite=run.is_prerequisite)
        self.taken = [_name(key) for key in _differences(before.job, job)]
        self.taken += [f"site.{_name(key)}" for key in _differences(before.site, now.site)]
        if now.given.in_flight is None or run.is_prerequisite:
            job = with_in_flight(replace(job, in_flight=None), before.records)
            self.taken = [name for name in self.taken if name != "in_flight"]
        if not self.refused:
            check_placement(job.servers, job.resources.gpus)
        self.run = Run(run.path, replace(now, job=job))

    def _read_again(self) -> RunManifest:
        """The manifest with today's job file and site profile. One that has gone is as it was."""
        before, folder = self._before, self._before.given.folder
        file = Path(before.job_file) if before.job_file and Path(before.job_file).exists() else None
        profile = find_profile(before.given.site, folder)
        overrides, overruled = dict(before.overrides), overruled_in(file, profile, before.overrides)
        for key in overruled.keys() & before.overruled.keys() - before.variant.keys():
            if overruled[key] == before.overruled[key]:
                continue
            if key == "sweep":
                self.refused.append("sweep")
            else:
                del overrides[key]  # the file was changed after the flag was given, so it wins
        if file and read_table(file, overrides).get("site") != before.given.site:
            profile = load_site(str(read_table(file, overrides).get("site", "")), folder)
        site = with_flags(profile or before.site, overrides, folder)
        return replace(
            before,
            site=site,
            given=load_job(file, overrides, site) if file else _with_new_defaults(before, site),
            overrides=overrides,
            overruled=before.overruled | overruled_in(file, profile, overrides),
        )

    def _take_up(self, given: Job, *, is_prerequisite: bool) -> Job:
        before, task = self._before, load_task(given)
        changed = _differences(before.given, given)
        if is_prerequisite:  # its other keys are compared by the run that needs it
            taken = [key for key in changed if _name(key) in _PLACEMENT]
        else:
            taken = list(self._sort_out(changed, task))
        job, values = as_data(before.job), _leaves(given)
        for key in taken:
            if key[0] != "servers" or key[1] in before.job.servers:  # a variant may not use it
                _set(job, key, values.get(key))
        return before.job if self.refused else msgspec.convert(job, Job)

    def _sort_out(self, changed: list[Key], task: Task) -> Iterator[Key]:
        """Yields the keys that can be taken up, and refuses the others."""
        before, settings = self._before, public(task.settings())
        was, now = dotted(before.settings), dotted(settings)
        names = {_name(key) for key in changed}
        # Weights that weren't here at submission had no revision, and now have the staged one.
        staged = {
            f"servers.{name}.revision": (None, replace(spec, revision=None).pinned().revision)
            for name, spec in task.job.servers.items()
        }
        for name in was | now:
            # A release may add or drop a setting.
            is_known = (name in was and name in now) or any(_overlap(name, n) for n in names)
            values = was.get(name), now.get(name)
            if values[0] != values[1] and is_known and values != staged.get(name):
                self._refuse(name, *values)
        shown = [_leaves(public(job)) for job in (before.given, task.job)]
        for key in changed:
            name = _name(key)
            if name == "scheduler" or any(_overlap(name, setting) for setting in was | now):
                continue  # compared above, or in __init__
            if key[0] == "tables":  # a task that names no settings may depend on any key
                is_free = key[1] in settings or key[1] not in task.tables
            elif key[0] == "servers":  # a sweep has renumbered its variants' GPUs
                is_free = not (before.variant and key[2] == "gpus")
            else:
                is_free = name in _PLACEMENT | _PACE
            if is_free:
                yield key
            else:
                self._refuse(name, *(values.get(key) for values in shown))

    def _refuse(self, name: str, before: object, now: object) -> None:
        self.refused.append(f"{name} ({before!r}, now {now!r})")


def remark_on_input(run: Run) -> str | None:
    """A run works on its own copy, so what was added to the user's files since is not in it."""
    manifest = run.manifest
    with suppress(OSError):  # the files have gone, and the run can do without them
        files = [file.stat() for file in files_in(run.job.input)]
        growth = sum(file.st_size for file in files) - (manifest.input_bytes or 0)
        if manifest.input_bytes is not None and growth:
            what = "grown" if growth > 0 else "shrunk"
        elif any(file.st_mtime > manifest.created_at for file in files):
            what = "been written to"
        else:
            return None
        return (
            f"The input has {what} since {run.top} was submitted: {', '.join(run.job.input)}. "
            f"The run keeps what it began with ({load_task(run.job).unit}: {manifest.records:,}). "
            "For the input as it is now, submit a new run."
        )
    return None


def _with_new_defaults(before: RunManifest, site: Site) -> Job:
    """With no job file to read, the resources that came from the old profile follow the new one."""
    old, new = (parse(Resources, each.resources, "resources") for each in (before.site, site))
    given = before.given.resources
    defaults = {
        key: getattr(new, key)
        for key in Resources.__struct_fields__
        if getattr(given, key) == getattr(old, key) and f"resources.{key}" not in before.overrides
    }
    return replace(before.given, resources=replace(given, **defaults))


def _differences(before: object, now: object) -> list[Key]:
    was, is_now = _leaves(before), _leaves(now)
    keys = (key for key in was | is_now if key not in (("where",), ("folder",)))
    return [key for key in keys if was.get(key) != is_now.get(key)]


def _leaves(settings: object) -> dict[Key, Any]:
    return dict(leaves(as_data(settings)))


def _set(table: dict[str, Any], key: Key, value: object) -> None:
    for name in key[:-1]:
        table = table.setdefault(name, {})
    if value is None:
        table.pop(key[-1], None)
    else:
        table[key[-1]] = value


def _name(key: Key) -> str:
    """As the job file has it."""
    return ".".join(key).removeprefix("tables.")


def _overlap(name: str, other: str) -> bool:
    """Whether the two keys are the same, or one is inside the other."""
    return f"{name}.".startswith(f"{other}.") or other.startswith(f"{name}.")

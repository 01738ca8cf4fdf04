"""One result is never made of two different models, prompts, rules or stores."""

import itertools
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fr_hpc.errors import UsageError
from fr_hpc.runs.job import dotted, parse_assignments
from fr_hpc.runs.replies import digest
from fr_hpc.runs.state.directory import Run, load, open_runs, save, with_needs
from fr_hpc.runs.state.manifest import this_version
from fr_hpc.runs.state.migrations import upgrade_versions
from fr_hpc.runs.state.private import public
from fr_hpc.runs.task import Task, load_task


def pinned_versions(run: Run) -> dict[str, str]:
    """Its own, and those of the runs that it builds on, such as the weights behind its store."""
    pinned: dict[str, str] = {}
    for each in with_needs([run]):
        own = load(each.versions, dict[str, str]) or {}
        pinned |= upgrade_versions(own, each.manifest.settings)
    return pinned


def pin_versions(run: Run, task: Task) -> None:
    """Record what is known by now. A store or weights may come into being after submission."""
    pinned = load(run.versions, dict[str, str]) or {}
    known = {name: version for name, version in task.versions().items() if version}
    if known.keys() - pinned.keys():
        save(run.versions, known | pinned)


def basis_of(run: Run) -> str:
    """Runs with the same basis give a record the same row."""
    other = run.manifest.reuses and basis_of(Run.open(run.path / run.manifest.reuses))
    return digest(this_version(), load_task(run.job).basis(), run.job.is_light, other)


def require_unchanged(run: Run, task: Task, settings: Sequence[str] = ()) -> None:
    """Refuse if the versions differ from those pinned, or there are changed `settings` to name."""
    require_private_settings(run)
    pinned = pinned_versions(run)
    versions = [
        f"{name} ({pinned[name][:12]}, now {version[:12]})"
        for name, version in task.versions().items()
        if version and pinned.get(name, version) != version
    ]
    if changes := [*versions, *settings]:
        with_release = f" and resume it with frhpc {run.manifest.frhpc_version}" * bool(versions)
        raise UsageError(
            f"Changed since {run.path} was submitted: {'; '.join(changes)}. A run keeps these, so "
            f"that its result is no mixture. To finish it, undo that{with_release}. Its rows so "
            f"far stay readable. To do it afresh:\n  {_submit_afresh(run)}"
        )


def require_private_settings(run: Run) -> None:
    if run.manifest.is_withheld:
        raise UsageError(
            f"{run.private_settings} can't be read, and its jobs need the settings in it. Let the "
            f"run's owner resume it, or do it afresh:\n  {_submit_afresh(run)}"
        )


def as_submitted(run: Run) -> tuple[Path | None, dict[str, Any]]:
    """Its job file, and the keys that flags set."""
    manifest, swept = run.manifest, open_runs(run.top)[0].manifest.variant
    flags = {key: value for key, value in manifest.overrides.items() if key not in swept}
    return Path(manifest.job_file) if manifest.job_file else None, flags


def _submit_afresh(run: Run) -> str:
    manifest, (_, flags) = run.manifest, as_submitted(run)
    words = ["frhpc", "submit", *filter(None, [manifest.job_file])]
    for key, value in dotted(public(flags)).items():
        if key == "input" and not manifest.job_file:  # or ./job.toml would be taken as the job
            words += [word for path in manifest.given.input for word in ("--input", path)]
        else:
            is_plain = parse_assignments([f"{key}={value}"]) == {key: value}
            words += ["--set", f"{key}={value if is_plain else json.dumps(value)}"]
    folders = (Path(f"{run.top}-{number}") for number in itertools.count(2))
    command = shlex.join([*words, "--run", str(next(f for f in folders if not f.exists()))])
    is_here = manifest.job_file or Path(run.job.folder) == Path.cwd()
    return command if is_here else f"cd {shlex.quote(run.job.folder)} && {command}"

"""One result is never made of two different models, prompts or stores."""

import logging
from collections.abc import Mapping
from typing import Any

from fr_hpc.errors import UsageError
from fr_hpc.runs.job import dotted
from fr_hpc.runs.state.directory import Run, load, save
from fr_hpc.runs.task import Task

log = logging.getLogger(__name__)

# What release 0.1.0 pinned and this one no longer has. Its runs go on, with a warning.
_REPLACED = {"the prompts": "091dba9183eec6bd"}


def pin_versions(run: Run, task: Task) -> None:
    """Record what is known by now. A store or weights may come into being after submission."""
    pinned = _pinned(run)
    known = {name: version for name, version in task.versions().items() if version}
    if known.keys() - pinned.keys():
        save(run.versions, known | pinned)


def require_unchanged(run: Run, task: Task, settings: Mapping[str, Any] | None = None) -> None:
    """Refuse if the versions differ from those pinned, or `settings` from those submitted."""
    pinned = _pinned(run)
    for name, _ in pinned.items() & _REPLACED.items():
        del pinned[name]
        log.warning(
            "%s was begun by frhpc 0.1.0, and %s have changed since. Its saved rows stand, and the "
            "rest get the new ones. To have all rows alike, submit a new run.",
            run.path,
            name,
        )
    changes = [
        f"{name} ({pinned[name][:12]}, now {version[:12]})"
        for name, version in task.versions().items()
        if version and pinned.get(name, version) != version
    ]
    if settings is not None:
        before, now = dotted(run.manifest.settings), dotted(settings)
        changes += [
            f"{key} ({before.get(key)!r}, now {now.get(key)!r})"
            for key in before
            # Weights that weren't downloaded yet had no revision; `versions` holds them since.
            if before[key] != now.get(key) and (before[key] or not key.endswith(".revision"))
        ]
    if changes:
        raise UsageError(
            f"Changed since {run.path} was submitted: {'; '.join(changes)}. "
            "Its results would be a mixture. Undo that, or submit a new run."
        )


def _pinned(run: Run) -> dict[str, str]:
    return load(run.versions, dict[str, str]) or {}

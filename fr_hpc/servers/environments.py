"""Where conda keeps an environment that is known by its name."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def find_conda_environment(name: str) -> Path | None:
    """`conda` itself is often a shell function, and slow, so its folders are looked at instead."""
    return next((path for path in _candidates(name) if (path / "conda-meta").is_dir()), None)


def _candidates(name: str) -> Iterator[Path]:
    get, own = os.environ.get, Path.home() / ".conda"
    for variable in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"):
        folders = filter(None, get(variable, "").split(os.pathsep))
        yield from (Path(folder).expanduser() / name for folder in folders)
    roots = [Path(root) for root in [get("MAMBA_ROOT_PREFIX")] if root]
    roots += [Path(program).parent.parent for program in [get("CONDA_EXE")] if program]
    for root in (*roots, own):
        yield root if name == "base" else root / "envs" / name
    with suppress(OSError):  # conda and mamba list there each environment that they make
        lines = os.fsdecode((own / "environments.txt").read_bytes()).splitlines()
        yield from (path for path in map(Path, lines) if path.name == name)

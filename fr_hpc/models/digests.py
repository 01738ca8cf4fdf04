"""The SHA-256 of a file of weights. A large one is read once, and not by every worker again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from fr_hpc.files import publish

_REMEMBERED_FROM_BYTES = 32 << 20


def digest_of_file(path: Path) -> str:
    status = path.stat()
    if status.st_size < _REMEMBERED_FROM_BYTES:
        return _read(path)
    # No program can set a file's ctime, so it moves even where a copy keeps the other two.
    state = f"{path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "frhpc", "digests")
    remembered = folder / hashlib.sha256(os.fsencode(state)).hexdigest()
    with suppress(OSError):
        return remembered.read_text()
    digest = _read(path)
    with suppress(OSError):  # a node may have no home to write to
        folder.mkdir(0o700, parents=True, exist_ok=True)
        publish(remembered, digest.encode(), private=True)
    return digest


def _read(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

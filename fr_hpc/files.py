"""Files that appear whole or not at all, with no locks, and the files that ship with frhpc."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def shipped(folder: str) -> Path:
    """The folder `templates`, `envs` or `jobs`: inside the wheel, or at the top of a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "_shipped" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def publishing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file that replaces `path` only if the block ends without an error.

    `durable` waits for the disk; a file that is rewritten every few seconds needn't.
    """
    with _draft_of(path) as draft:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)


def publish(path: Path, content: bytes, *, durable: bool = True) -> None:
    with publishing(path, durable=durable) as file:
        file.write(content)


def create_once(path: Path, content: bytes, *, durable: bool = True) -> bool:
    """Create `path` whole unless it exists. Of any number of callers, exactly one gets True."""
    with _draft_of(path) as draft:
        publish(draft, content, durable=durable)
        try:
            os.link(draft, path)
        except FileExistsError:
            # NFS can report this for our own link when it resends the call (open(2), O_EXCL).
            return draft.stat().st_nlink == 2
        return True

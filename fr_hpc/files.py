"""Files that appear whole or not at all, with no locks, and the files that ship with frhpc."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from fr_hpc.access import NOBODY, Access, Readers, readers_of

_sources: ContextVar[tuple[Path, ...]] = ContextVar("sources", default=())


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
def made_from(sources: Iterable[Path]) -> Iterator[None]:
    """Each file published in this block is open only to those who can read all of `sources`."""
    token = _sources.set((*_sources.get(), *sources))
    try:
        yield
    finally:
        _sources.reset(token)


def _create_for(readers: Readers, draft: Path) -> None:
    if readers is not None:
        # An empty file shows what access this folder and the umask give. Whoever opened it
        # meanwhile could go on reading, so the real one starts closed.
        draft.touch()
        usual = Access.of(draft)
        draft.unlink()
        draft.touch(0o600, exist_ok=False)
        usual.only_for(readers).give_to(draft)


@contextmanager
def publishing(path: Path, *, durable: bool = True, private: bool = False) -> Iterator[BinaryIO]:
    """Write a file that replaces `path` only if the block ends without an error.

    `durable` waits for the disk; a file that is rewritten every few seconds needn't. A `private`
    one is its owner's alone.
    """
    if (sources := _sources.get()) and path.exists():  # the user may have closed the old one
        sources = (*sources, path)
    with _draft_of(path) as draft:
        _create_for(NOBODY if private else readers_of(sources, path) if sources else None, draft)
        with draft.open("wb", buffering=1 << 17) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)


def publish(path: Path, content: bytes, *, durable: bool = True, private: bool = False) -> None:
    with publishing(path, durable=durable, private=private) as file:
        file.write(content)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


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

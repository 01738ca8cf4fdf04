"""Which files the user means by a file, a folder or a glob, and what kind each is."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
ROW_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".pq")
PAGE_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst", ".html", ".htm", ".xhtml", ".pdf")


class Source(NamedTuple):
    path: Path
    name: str  # relative to the folder that the user named
    in_folder: bool = False  # found in a folder, not asked for by name

    @property
    def suffix(self) -> str:
        """In lower case, and that of the content where the file is compressed."""
        name = Path(self.path.name.lower())
        return (name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix

    @property
    def is_page(self) -> bool:
        """Whether the file is one document, and not a table of them."""
        return self.suffix in PAGE_SUFFIXES

    @property
    def is_beir_extra(self) -> bool:
        """Whether these are the queries or judgements that lie beside a BEIR corpus."""
        entry = self.path.parent if self.path.parent.name == "qrels" else self.path
        is_extra = entry.name == "qrels" or entry.name.startswith("queries.jsonl")
        return self.in_folder and is_extra and any(entry.parent.glob("corpus.jsonl*"))


def find_files(sources: Sequence[str | Path]) -> list[Source]:
    """The files in the order given, with each folder and glob in the order of its names."""
    found: dict[str, Source] = {}
    for source in sources:
        for file in _expand(Path(source).expanduser()):
            found.setdefault(os.path.abspath(file.path), file)  # noqa: PTH100 (links stay apart)
    return list(found.values())


def fingerprint(sources: Sequence[str | Path], encoding: str | None = None) -> str:
    """A digest that changes when the records or documents in `sources` may have."""
    digest = hashlib.sha256((encoding or "").encode())
    for source in find_files(sources):
        if source.is_page:
            digest.update(source.name.encode() + b"\0")
        elif source.in_folder and source.suffix not in ROW_SUFFIXES:
            continue
        try:
            with source.path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            if not (source.is_page and source.in_folder):  # those are reported when they are read
                raise InputError(f"Can't read {source.path}: {error.strerror}.") from None
    return digest.hexdigest()


def _expand(path: Path) -> Iterator[Source]:
    if path.is_dir():
        yield from (Source(file, _name(file, path), True) for file in _walk(path, frozenset()))
    elif path.is_file():
        yield Source(path, _name(path, path.parent))
    elif path.exists():
        raise InputError(f"{path} is a pipe or a device. Save its content to a file first.")
    elif re.search(r"[*?[]", str(path)):
        yield from _matches(path)
    else:
        raise InputError(f"There is no file or folder {path}.")


def _matches(pattern: Path) -> Iterator[Source]:
    # The part that exists is taken as it is, since folders may have brackets in their names.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    if not names:
        raise InputError(f"No file matches {pattern}.")
    for name in sorted(names):
        for source in _expand(root / name):
            yield source._replace(name=_name(source.path, root))


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Can't read the folder {folder}: {error.strerror}.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _walk(entry, above | {real})
        elif entry.is_file() or not entry.exists():  # a broken link is reported when it is read
            yield entry


def _name(path: Path, root: Path) -> str:
    """The same under any locale."""
    return os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")

"""Which files the user means by a file, a folder or a glob, and what kind each is."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
TABLE_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather")
ROW_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".eval", *TABLE_SUFFIXES)
OFFICE_SUFFIXES = (".docx", ".pptx", ".xlsx", ".xlsm")
_CONVERTED = (".html", ".htm", ".xhtml", ".pdf", *OFFICE_SUFFIXES)
PAGE_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst", *_CONVERTED)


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

    def why_left_out(self, *, as_document: bool) -> str | None:
        """A file that the user named is never left out."""
        if not self.in_folder:
            return None
        if self.path.name.startswith((".", "~$")) or self.path.name == "__MACOSX":
            return "they are hidden"
        if self.suffix not in ROW_SUFFIXES and not (as_document and self.is_page):
            return "their kind isn't read" + " as records" * self.is_page
        if self._is_dataset_extra():
            return "they hold no rows of the saved dataset"
        if as_document and self.is_beir_extra():
            return "in a BEIR folder they hold no documents"
        return None

    def _is_dataset_extra(self) -> bool:
        """Whether it is one of the notes or caches in a Hugging Face `save_to_disk` folder."""
        name = self.path.name
        is_extra = name in ("dataset_info.json", "state.json") or name.startswith("cache-")
        is_saved = is_extra and any(self.path.parent.glob("*.arrow"))
        return is_saved or name == "dataset_dict.json"

    def is_beir_extra(self) -> bool:
        """Whether these are the queries or judgements that lie beside a BEIR corpus."""
        entry = self.path.parent if self.path.parent.name == "qrels" else self.path
        is_extra = entry.name == "qrels" or entry.name.startswith("queries.jsonl")
        return not self.is_page and is_extra and any(entry.parent.glob("corpus.jsonl*"))


def find_files(sources: Sequence[str | Path]) -> list[Source]:
    """The files in the order given, with each folder and glob in the order of its names."""
    found: dict[str, Source] = {}
    for source in sources:
        for file in _expand(Path(source).expanduser()):
            found.setdefault(os.path.abspath(file.path), file)  # noqa: PTH100 (links stay apart)
    return list(found.values())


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
        if entry.is_dir() and not entry.name.startswith(".") and entry.name != "__MACOSX":
            yield from _walk(entry, above | {real})
        elif entry.is_file() or entry.is_dir() or not entry.exists():
            yield entry  # a hidden folder or a broken link too, so that it can be named


def _name(path: Path, root: Path) -> str:
    """The same under any locale."""
    return os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")

"""Which files the user means by a file, a folder or a glob, and what kind each is."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.streams import unpacked

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
TABLE_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather")
ROW_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".eval", *TABLE_SUFFIXES)
# The files that are one document each, with the module of records/documents that reads them.
READERS = {
    **dict.fromkeys((".txt", ".text"), "text"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    **dict.fromkeys((".tex", ".latex"), "latex"),
    **dict.fromkeys((".nxml", ".jats", ".xml"), "jats"),
    ".mdx": "mdx",
    ".rst": "rst",
    ".pdf": "pdf",
    ".docx": "word",
    ".pptx": "slides",
    ".eml": "mail",
    ".ipynb": "notebook",
}
_JATS = re.compile(rb"<article\b.*?<(?:front|body)\b", re.DOTALL)
_SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), ".docx"),
    **dict.fromkeys((".ppt", ".odp", ".key"), ".pptx"),
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), ".xlsx"),
    **dict.fromkeys((".msg", ".mbox"), ".eml"),
}
_SHOWS_ROWS = re.compile(rb'[\s\xbb\xbf\xef\xfe\xff]*(?:\[\s*)?\{\s*"|PAR1')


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
        if self.suffix == ".xml" and self.path.is_file():  # most XML is no article
            return bool(_JATS.search(self._head()))
        return self.suffix in READERS

    def check_kind(self, *, as_document: bool) -> None:
        """JSON and Parquet show themselves under any name. Any text would pass for CSV."""
        is_table = self.suffix in ROW_SUFFIXES or READERS.get(self.suffix) == "text"
        if is_table or (as_document if self.is_page else _SHOWS_ROWS.match(self._head())):
            return
        if self.is_page:
            advice = "Save it as CSV or JSONL or, if it is a document, give it to --corpus"
        elif as_document and self.suffix in _SAVE_AS:
            advice = f"Save it as {_SAVE_AS[self.suffix]}"
        else:
            advice = "If it is a table, name it .csv or .tsv"
            advice += "; if it is plain text, .txt" * as_document
        kind = "XML other than a JATS article" if self.suffix == ".xml" else "its kind"
        what = "documents" if as_document else "records"
        raise InputError(f"{self.path}: {kind} isn't read as {what}. {advice}.")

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

    def _head(self) -> bytes:
        """Without the zeros of UTF-16."""
        return bytes(next(unpacked(self.path), b"")[:8192].replace(b"\0", b""))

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

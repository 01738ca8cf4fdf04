"""A store's folder, and how it changes without locks.

The store is whatever its highest-numbered manifest names. A writer adds files, then creates the
next manifest by `link`, which only one writer can do; the loser starts again from the winner's.
Nothing that a manifest names ever changes.
"""

import hashlib
import os
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from fr_hpc.errors import StoreError
from fr_hpc.files import create_once

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FORMAT = 1
# How documents were read. From 1 on, a chunk is indexed with the headings above it.
READING = 1
# Readers copy smaller files into memory, so those can go as soon as they are replaced.
MAPPED_FROM_BYTES = 16 << 20
# On NFS, deleting a file breaks readers on other nodes that have it mapped, so we keep it so long.
_RETIRED_S = 2 * 24 * 3600
_ABANDONED_S = 30 * 24 * 3600
_KEPT_MANIFESTS = 8
_ATTEMPTS = 50

_FOLDERS = ("manifests", "data", "staged")
_MANIFEST = re.compile(r"\d{12}\.json")
_DATA = re.compile(r"(\d{12})-[0-9a-f]{12}\.(segment|faiss)")
_UNPUBLISHED = re.compile(r"[0-9a-f]{32}\.segment|\..*\.[0-9a-f]{12}\.tmp")

StorePath = str | os.PathLike[str]


class StoreInfo(msgspec.Struct, frozen=True):
    embedding_model: str
    revision: str  # changes with the contents
    corpus: str | None  # the fingerprint of the corpus it was built from, until it is edited
    documents: int
    chunks: int
    approximate: bool


class Part(msgspec.Struct, frozen=True):
    """One segment file. The counts leave out its `deleted` documents, given by position."""

    file: str
    documents: int
    chunks: int
    deleted: tuple[int, ...] = ()


class Approximate(msgspec.Struct, frozen=True):
    """An approximate index of the store's first `parts`."""

    file: str
    parts: int


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    generation: int = 0
    embedding_model: str
    model_digest: str | None = None  # where the model is a folder
    revision: str = "empty"
    corpus: str | None = None
    parts: tuple[Part, ...] = ()
    approximate: Approximate | None = None
    reading: int = 0
    retired: dict[str, float] = {}  # files that a reader may still have mapped, and since when

    @property
    def files(self) -> set[str]:
        index = [self.approximate.file] if self.approximate else []
        return {*(part.file for part in self.parts), *index}

    @property
    def info(self) -> StoreInfo:
        documents = sum(part.documents for part in self.parts)
        chunks, is_indexed = sum(part.chunks for part in self.parts), bool(self.approximate)
        return StoreInfo(
            self.embedding_model, self.revision, self.corpus, documents, chunks, is_indexed
        )


class _Versioned(msgspec.Struct):
    format: int


def describe(path: StorePath) -> StoreInfo:
    return StoreFolder(path).read().info


def describe_built(paths: Iterable[str]) -> dict[str, StoreInfo]:
    """By their paths, without those that an earlier job has yet to build."""
    built = {}
    for path in paths:
        with suppress(StoreError):
            built[path] = describe(path)
    return built


def digest(*pieces: str) -> str:
    joined = "".join(f"{len(piece)}:{piece}" for piece in pieces)
    return hashlib.sha256(joined.encode(errors="surrogatepass")).hexdigest()[:32]


def damaged(file: Path, problem: object) -> StoreError:
    return StoreError(
        f"The store {file.parent.parent} is damaged: {file.parent.name}/{file.name}: {problem}. "
        "Copy it again, or remove it and rebuild it with `frhpc index`."
    )


class StoreFolder:
    def __init__(self, path: StorePath) -> None:
        self.path = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (keeps links)
        self.manifests, self.data, self.staged = (self.path / name for name in _FOLDERS)

    def new_file(self, base: Manifest | None, kind: str) -> Path:
        """A new data file's path. It bears the next generation, so no writer sweeps it away yet."""
        return self.data / f"{_after(base):012}-{os.urandom(6).hex()}.{kind}"

    def find(self) -> Manifest | None:
        """The newest manifest, if there is a store here."""
        tried = None
        with self.explaining("read"):
            while generation := self._newest():
                file = self._manifest_file(generation)
                if generation == tried:
                    raise damaged(file, "it can't be opened")
                tried = generation
                with suppress(FileNotFoundError):  # a writer has just swept it away: look again
                    return self._parse(file)
        return None

    def read(self) -> Manifest:
        if manifest := self.find():
            return manifest
        raise StoreError(
            f"There is no store at {self.path}. "
            f"Build one with `frhpc index CORPUS --store {self.path}`."
        )

    def check_usable(self) -> None:
        """Refuse a place where a store would mix with other things, or overwrite a newer one."""
        if self.find() or not self.path.exists():
            return
        if not self.path.is_dir():
            raise StoreError(f"{self.path} is a file, and a store is a folder. Choose a new name.")
        with self.explaining("read"):
            others = [each for each in self.path.iterdir() if not self._is_ours(each)]
        if others:
            raise StoreError(
                f"{self.path} is not a store: it holds other things, such as '{min(others).name}'. "
                "Choose a new or empty folder."
            )

    def prepare(self) -> None:
        self.check_usable()
        with self.explaining("write to"):
            for folder in (self.manifests, self.data, self.staged):
                folder.mkdir(parents=True, exist_ok=True)

    def commit(self, change: Callable[[Manifest | None], Manifest]) -> Manifest:
        """Publish `change(the newest manifest)`. It may be called again, so must be repeatable."""
        self.prepare()
        with self.explaining("write to"):
            for attempt in range(_ATTEMPTS):
                base = self.find()
                try:
                    changed = change(base)
                    if changed is base or self._publish(base, changed):
                        return changed
                except FileNotFoundError as error:
                    if self.find() == base:
                        raise self.missing(error) from None
                time.sleep(random.uniform(0, 0.01 * attempt))
        raise StoreError(
            f"Other writers keep changing {self.path}, and this write lost to them {_ATTEMPTS} "
            "times. Try again, with fewer and larger writes."
        )

    def missing(self, error: FileNotFoundError) -> StoreError:
        return damaged(Path(error.filename or self.data / "a file"), "it is missing")

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Can't {action} the store {self.path}: {error}") from error

    def _publish(self, base: Manifest | None, changed: Manifest) -> bool:
        manifest = msgspec.structs.replace(
            changed, format=FORMAT, generation=_after(base), retired=self._retired(base, changed)
        )
        _sync(self.data)
        if not create_once(self._manifest_file(manifest.generation), msgspec.json.encode(manifest)):
            return False
        # Old manifests are deleted, so a very slow writer can create one whose number is long past.
        if self._newest() >= manifest.generation + _KEPT_MANIFESTS:
            return False
        _sync(self.manifests)
        self._sweep(manifest)
        return True

    def _retired(self, base: Manifest | None, changed: Manifest) -> dict[str, float]:
        if base is None:
            return {}
        now = time.time()
        retired = {name: since for name, since in base.retired.items() if now - since < _RETIRED_S}
        for name in base.files - changed.files:
            with suppress(FileNotFoundError):
                if (self.data / name).stat().st_size >= MAPPED_FROM_BYTES:
                    retired[name] = now
        return retired

    def _sweep(self, manifest: Manifest) -> None:
        """Remove files of ours that neither this manifest nor any later one can name."""
        needed = manifest.files | manifest.retired.keys()
        for file in [*self.manifests.iterdir(), *self.data.iterdir(), *self.staged.iterdir()]:
            with suppress(OSError):  # the write has succeeded, and the next one will sweep again
                if _MANIFEST.fullmatch(file.name):
                    unused = int(file.stem) <= manifest.generation - _KEPT_MANIFESTS
                elif data := _DATA.fullmatch(file.name):
                    unused = int(data[1]) <= manifest.generation and file.name not in needed
                else:
                    unused = bool(_UNPUBLISHED.fullmatch(file.name)) and (
                        time.time() - file.stat().st_mtime > _ABANDONED_S
                    )
                if unused:
                    file.unlink()

    def _is_ours(self, entry: Path) -> bool:
        """Whether this is a dot file, or could be left by a store's unfinished first write."""
        if entry.name not in _FOLDERS or not entry.is_dir():
            return entry.name.startswith(".") or entry.name == "lost+found"
        ours = (_MANIFEST, _DATA, _UNPUBLISHED)
        return all(
            file.name.startswith(".") or any(pattern.fullmatch(file.name) for pattern in ours)
            for file in entry.iterdir()
        )

    def _manifest_file(self, generation: int) -> Path:
        return self.manifests / f"{generation:012}.json"

    def _newest(self) -> int:
        files = self.manifests.iterdir() if self.manifests.is_dir() else ()
        return max((int(file.stem) for file in files if _MANIFEST.fullmatch(file.name)), default=0)

    def _parse(self, file: Path) -> Manifest:
        content = file.read_bytes()
        try:
            found = msgspec.json.decode(content, type=_Versioned).format
            if found > FORMAT:
                raise StoreError(
                    f"The store {self.path} has format {found}, which is newer than this frhpc "
                    f"reads ({FORMAT}). Upgrade frhpc."
                )
            return msgspec.json.decode(content, type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged(file, error) from None


def _after(base: Manifest | None) -> int:
    return base.generation + 1 if base else 1


def _sync(folder: Path) -> None:
    """Make the folder's names survive a power cut, where its file system can."""
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)

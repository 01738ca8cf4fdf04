"""Build a store from a corpus, shard by shard: here, or on many nodes with the same result."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

from msgspec.structs import replace

from fr_hpc.errors import StoreError
from fr_hpc.models import weights
from fr_hpc.store.documents import Document
from fr_hpc.store.earlier import Earlier
from fr_hpc.store.edits import in_batches, with_approximate_index
from fr_hpc.store.embedding import Embedder, folder_digest, full_name
from fr_hpc.store.manifest import (
    DEFAULT_MODEL,
    FORMAT,
    READING,
    Manifest,
    Part,
    StoreFolder,
    StoreInfo,
    StorePath,
    digest,
)
from fr_hpc.store.segment import Entry, Segment, label, write_entries
from fr_hpc.store.snapshot import Snapshot

# About 20,000 chunks. A shard is the unit of memory, of resuming, and of work for one node.
SHARD_CHARS = 16_000_000
# So many are held in memory to be shared out. A smaller one isn't worth loading the model for.
_SHARDS_SHARED_OUT, _LEAST_SHARD_CHARS = 4, 100_000
# A short document counts as this long, since its vector takes memory whatever its length.
_LEAST_DOCUMENT_CHARS = 800
# Embedded between two reports of progress.
_STEP_CHARS = 250_000

Fields = TypeVar("Fields", bound=Mapping[str, Any])


def build_store(
    path: StorePath,
    documents: Iterable[Mapping[str, Any]],
    *,
    embedding_model: str = DEFAULT_MODEL,
    corpus: str | None = None,
    approximate: bool = False,
    progress: Callable[[int], None] | None = None,
) -> StoreInfo:
    """Replace the store's contents. After an interruption, finished shards are not redone.

    The documents' ids must differ. `progress` is told how many more documents are done.
    """
    StoreFolder(path).check_usable()
    embedder = Embedder(embedding_model)
    names = [write_segment(path, shard, embedder, progress) for shard in shards(documents)]
    return publish_segments(
        path, names, embedding_model=embedding_model, corpus=corpus, approximate=approximate
    )


def shards(documents: Iterable[Fields], chars: int = SHARD_CHARS) -> Iterator[list[Fields]]:
    return in_batches(documents, _size, chars)


def shards_for(workers: int, documents: Iterable[Fields]) -> Iterator[list[Fields]]:
    """Shards, smaller at the start where a worker would otherwise have none."""
    full = shards(documents)
    head = list(islice(full, _SHARDS_SHARED_OUT))
    if len(head) < workers:
        chars = sum(_size(fields) for shard in head for fields in shard)
        head = list(shards(chain(*head), max(-(-chars // workers), _LEAST_SHARD_CHARS)))
    return chain(head, full)


def _size(fields: Mapping[str, Any]) -> int:
    return max(len(fields["text"]), _LEAST_DOCUMENT_CHARS)


def write_segment(
    path: StorePath,
    documents: Sequence[Mapping[str, Any]],
    embedder: Embedder,
    progress: Callable[[int], None] | None = None,
    earlier: Sequence[StorePath] = (),
) -> str:
    """Embed one shard and stage it for `publish_segments`. Safe on any node, and to repeat.

    Chunks that this store or an `earlier` one holds, from the same weights, are not embedded again.
    """
    folder = StoreFolder(path)
    folder.prepare()
    report = progress or (lambda _: None)
    contents = (label(each) + each.content for each in map(_document, documents))
    model = embedder.model + (folder_digest(embedder.model) or "")
    name = digest(str(FORMAT), str(READING), model, *contents)
    file = folder.staged / f"{name}.segment"
    if file.exists():
        report(len(documents))
        return name
    device = "GPU" if embedder.gpu else "CPU"  # this loads the model, and so may fetch its weights
    maker = digest(str(FORMAT), str(READING), weights.version(embedder.model) or model, device)
    before = Earlier(map(StoreFolder, [*earlier, path]), maker, list(map(_document, documents)))
    entries: list[Entry] = []
    for step in shards(documents, _STEP_CHARS):
        entries += before.entries([_document(fields) for fields in step], embedder)
        report(len(step))
    with folder.explaining("write to"):
        write_entries(file, entries, maker)
    return name


def publish_segments(
    path: StorePath,
    names: Sequence[str],
    *,
    embedding_model: str = DEFAULT_MODEL,
    corpus: str | None = None,
    approximate: bool = False,
) -> StoreInfo:
    """Make these staged segments the store's contents, in one step. Safe to repeat."""
    folder = StoreFolder(path)
    model = full_name(embedding_model)
    revision = digest(model, *names)

    def change(base: Manifest | None) -> Manifest:
        if base and base.revision == revision and all(_is_whole(folder, p) for p in base.parts):
            kept = replace(
                base, corpus=corpus, approximate=base.approximate if approximate else None
            )
            manifest = base if kept == base else kept
        else:
            manifest = Manifest(
                generation=base.generation if base else 0,
                embedding_model=model,
                model_digest=folder_digest(model),
                revision=revision,
                corpus=corpus,
                reading=READING,
                parts=tuple(_adopt(folder, base, name) for name in names),
            )
        return with_approximate_index(Snapshot(folder, manifest)) if approximate else manifest

    manifest = folder.commit(change)
    for name in names:
        (folder.staged / f"{name}.segment").unlink(missing_ok=True)
    return manifest.info


def _adopt(folder: StoreFolder, base: Manifest | None, name: str) -> Part:
    file = folder.new_file(base, "segment")
    try:
        os.link(folder.staged / f"{name}.segment", file)
    except FileNotFoundError:
        if folder.find() != base:
            raise  # another publisher got there first, and the commit will look again
        raise StoreError(
            f"The embedded shard {name} is no longer in {folder.staged}. Index the corpus again."
        ) from None
    segment = Segment(file)
    return Part(file.name, segment.documents, segment.chunks)


def _is_whole(folder: StoreFolder, part: Part) -> bool:
    try:
        return Segment(folder.data / part.file).documents == part.documents
    except (FileNotFoundError, StoreError):
        return False


def _document(fields: Mapping[str, Any]) -> Document:
    title, metadata = fields.get("title") or None, fields.get("metadata") or {}
    return Document(str(fields["id"]), fields["text"], title, metadata)

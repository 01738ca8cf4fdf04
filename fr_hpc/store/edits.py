"""The manifest that follows from adding or deleting documents, or from adding an index."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from fr_hpc.store.approximate import LEAST_CHUNKS, write_index
from fr_hpc.store.manifest import Approximate, Manifest, Part, digest
from fr_hpc.store.segment import Entry, label, write_entries
from fr_hpc.store.snapshot import Snapshot, View

# Segments grow to about a shard's size, which bounds the cost of a merge and a search's memory.
_FULL_CHUNKS = 20_000

T = TypeVar("T")


def edit(snapshot: Snapshot, added: Sequence[Entry], deleted: Sequence[str]) -> Manifest:
    """`added` replace any documents of the same ids."""
    manifest = snapshot.manifest
    dropped = snapshot.find([*deleted, *(entry.document.id for entry in added)])
    if not added and not dropped:
        return manifest
    parts = [_without(view, dropped.values()) for view in snapshot.views]
    # The approximate index knows its chunks by number, so their segments stay as they are.
    fixed = manifest.approximate.parts if manifest.approximate else 0
    contents = (label(entry.document) + entry.document.content for entry in added)
    return replace(
        manifest,
        parts=(*parts[:fixed], *_compact(snapshot, parts[fixed:], added)),
        revision=digest(manifest.revision, *dropped, *contents),
        corpus=None,
    )


def with_approximate_index(snapshot: Snapshot) -> Manifest:
    manifest, folder = snapshot.manifest, snapshot.folder
    index = snapshot.approximate
    is_current = index and index.parts == len(manifest.parts) and index.is_mapped
    if is_current or snapshot.chunks < LEAST_CHUNKS:
        return manifest
    parts = _compact(snapshot, manifest.parts, [])
    compacted = Snapshot(folder, replace(manifest, parts=parts), snapshot)
    file = folder.new_file(manifest, "faiss")
    write_index(file, [view.segment.vectors for view in compacted.views])
    return replace(manifest, parts=parts, approximate=Approximate(file.name, len(parts)))


def _without(view: View, dropped: Iterable[tuple[View, int]]) -> Part:
    part, positions = view.part, [position for holder, position in dropped if holder is view]
    chunks = part.chunks - sum(len(view.segment.rows(position)) for position in positions)
    deleted = tuple(sorted([*part.deleted, *positions]))
    return Part(part.file, part.documents - len(positions), chunks, deleted)


def _compact(snapshot: Snapshot, parts: Sequence[Part], added: Sequence[Entry]) -> tuple[Part, ...]:
    """Append `added`, and rewrite the segments that are half deleted.

    A new segment takes in the last ones while they are not much larger. So a document is rewritten
    a logarithmic number of times, and segments stay few. Documents keep their order.
    """
    segments = {view.part.file: view.segment for view in snapshot.views}

    def entries_of(part: Part) -> list[Entry]:
        segment = segments[part.file]
        return [segment.entry(at) for at in sorted({*range(segment.documents)} - {*part.deleted})]

    def written(entries: Sequence[Entry]) -> Part:
        file = snapshot.folder.new_file(snapshot.manifest, "segment")
        write_entries(file, entries)
        return Part(file.name, len(entries), sum(len(entry.spans) for entry in entries))

    def is_sparse(part: Part) -> bool:
        segment = segments[part.file]
        return 2 * _size(part) <= segment.documents + segment.chunks

    kept = [part for part in parts if part.documents]
    tail = list(added)
    chunks = sum(len(entry.spans) for entry in tail)
    while (
        kept
        and _size(kept[-1]) < 2 * (len(tail) + chunks)
        and chunks + kept[-1].chunks <= _FULL_CHUNKS
    ):
        chunks += kept[-1].chunks
        tail = entries_of(kept.pop()) + tail
    kept = [written(entries_of(part)) if is_sparse(part) else part for part in kept]
    return (*kept, *map(written, in_batches(tail, lambda each: len(each.spans), _FULL_CHUNKS)))


def in_batches(items: Iterable[T], size_of: Callable[[T], int], full: int) -> Iterator[list[T]]:
    """The items in order. A batch ends as soon as its sizes add up to `full`."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= full:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _size(part: Part) -> int:
    """Documents count too, as an empty one has no chunks."""
    return part.documents + part.chunks

"""The manifest that follows from adding or deleting documents, or from adding an index."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from fr_hpc.store.approximate import LEAST_CHUNKS, write_index
from fr_hpc.store.manifest import Approximate, Manifest, Part, digest
from fr_hpc.store.segment import Entry, Segment, label, write_entries
from fr_hpc.store.snapshot import Snapshot

# Segments grow to about a shard's size, which bounds the cost of a merge and a search's memory.
_FULL_CHUNKS = 20_000


def edit(snapshot: Snapshot, added: Sequence[Entry], deleted: Sequence[str]) -> Manifest:
    """`added` replace any documents of the same ids."""
    manifest = snapshot.manifest
    dropped = snapshot.find([*deleted, *(entry.document.id for entry in added)])
    if not added and not dropped:
        return manifest
    positions: dict[str, list[int]] = {view.part.file: [] for view in snapshot.views}
    for view, position in dropped.values():
        positions[view.part.file].append(position)
    parts = [_without(v.part, v.segment, positions[v.part.file]) for v in snapshot.views]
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
    covered = manifest.approximate and manifest.approximate.parts == len(manifest.parts)
    if covered or snapshot.chunks < LEAST_CHUNKS:
        return manifest
    parts = _compact(snapshot, manifest.parts, [])
    compacted = Snapshot(folder, replace(manifest, parts=parts), snapshot)
    file = folder.new_file(manifest, "faiss")
    write_index(file, [view.segment.vectors for view in compacted.views])
    return replace(manifest, parts=parts, approximate=Approximate(file.name, len(parts)))


def _without(part: Part, segment: Segment, positions: list[int]) -> Part:
    chunks = part.chunks - sum(len(segment.rows(position)) for position in positions)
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
    return (*kept, *map(written, _in_segments(tail)))


def _in_segments(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    start = chunks = 0
    for end, entry in enumerate(entries, 1):
        chunks += len(entry.spans)
        if chunks >= _FULL_CHUNKS or end == len(entries):
            yield entries[start:end]
            start, chunks = end, 0


def _size(part: Part) -> int:
    """Documents count too, as an empty one has no chunks."""
    return part.documents + part.chunks

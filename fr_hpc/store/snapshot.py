"""A store as one manifest describes it. Later writes don't touch a snapshot."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain

import numpy as np

from fr_hpc.errors import InputError
from fr_hpc.store.approximate import ApproximateIndex
from fr_hpc.store.arrays import Array, Vectors
from fr_hpc.store.documents import Document, Hit
from fr_hpc.store.manifest import Manifest, Part, StoreFolder
from fr_hpc.store.segment import Segment, hashes

_REMEMBERED_IDS = 4096


class View:
    """A segment in its place: `first` is the store's number for its first chunk."""

    def __init__(self, part: Part, segment: Segment, first: int) -> None:
        self.part = part
        self.segment = segment
        self.first = first
        self.deleted = frozenset(part.deleted)

    @cached_property
    def dead_rows(self) -> Array:
        return np.array([row for at in self.part.deleted for row in self.segment.rows(at)], int)


class Snapshot:
    """Chunks are numbered through all segments, deleted ones included."""

    def __init__(
        self, folder: StoreFolder, manifest: Manifest, earlier: "Snapshot | None" = None
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        known = {view.part.file: view.segment for view in earlier.views} if earlier else {}
        parts = manifest.parts
        segments = [known.get(part.file) or Segment(folder.data / part.file) for part in parts]
        self._firsts = [0, *accumulate(segment.chunks for segment in segments)]
        self.views: list[View] = list(map(View, parts, segments, self._firsts))
        self.documents, self.chunks = manifest.info.documents, manifest.info.chunks
        self._held: dict[str, bool] = {}
        self.approximate: ApproximateIndex | None = None
        if earlier and earlier.manifest.approximate == manifest.approximate:
            self.approximate = earlier.approximate
        elif manifest.approximate:
            file = folder.data / manifest.approximate.file
            self.approximate = ApproximateIndex(file, manifest.approximate.parts)

    @classmethod
    def newest(cls, folder: StoreFolder, earlier: "Snapshot | None" = None) -> "Snapshot":
        with folder.explaining("read"):
            while True:
                manifest = folder.read()
                try:
                    return cls(folder, manifest, earlier)
                except FileNotFoundError as error:
                    if folder.read() == manifest:  # else a writer has just replaced the file
                        raise folder.missing(error) from None

    def find(self, ids: Sequence[str]) -> dict[str, tuple[View, int]]:
        """The segment and position of those documents that are here."""
        id_hashes = hashes(ids)
        found = {}
        for view in self.views if ids else ():
            positions = view.segment.find_documents(id_hashes)
            for at in np.flatnonzero(positions >= 0).tolist():
                if positions[at] not in view.deleted:
                    found[ids[at]] = view, int(positions[at])
        return found

    def holds(self, document_id: str) -> bool:
        """A text's sources are asked for at each step of its check."""
        if (is_held := self._held.get(document_id)) is None:
            if len(self._held) > _REMEMBERED_IDS:
                self._held.clear()
            is_held = self._held[document_id] = bool(self.find([document_id]))
        return is_held

    def get(self, ids: Sequence[str]) -> list[Document]:
        return [view.segment.document(position) for view, position in self._require(ids)]

    def rows_of(self, scopes: Collection[tuple[str, ...]]) -> dict[tuple[str, ...], Array]:
        """For each group of documents, the numbers of their chunks, in order."""
        ids = list(dict.fromkeys(chain.from_iterable(scopes)))
        rows = {
            name: [view.first + row for row in view.segment.rows(position)]
            for name, (view, position) in zip(ids, self._require(ids), strict=True)
        }
        return {
            scope: np.array(sorted(row for name in set(scope) for row in rows[name]), int)
            for scope in scopes
        }

    def split(self, rows: Array) -> Iterator[tuple[View, Array]]:
        """Each segment that holds some of `rows`, and where those are in `rows`. Skips -1."""
        order = np.argsort(rows, kind="stable")
        cuts = rows[order].searchsorted(self._firsts).tolist()
        for view, start, end in zip(self.views, cuts, cuts[1:], strict=False):
            if start < end:
                yield view, order[start:end]

    def cosines(self, queries: Vectors, rows: Array) -> Array:
        """Of each query with the chunks in its line of `rows`, and -inf where that holds -1."""
        flat = rows.ravel()
        cosines = np.full(len(flat), -np.inf, np.float32)
        for view, at in self.split(flat):
            vectors = view.segment.vectors[flat[at] - view.first]
            cosines[at] = np.einsum("ij,ij->i", vectors, queries[at // rows.shape[1]])
        return cosines.reshape(rows.shape)

    def hit(self, row: int, score: float) -> Hit:
        view = self.views[bisect_right(self._firsts, row) - 1]
        return view.segment.hit(row - view.first, score)

    @cached_property
    def dead_rows(self) -> Array:
        return np.concatenate([view.first + view.dead_rows for view in self.views])

    def _require(self, ids: Sequence[str]) -> list[tuple[View, int]]:
        found = self.find(ids)
        if unknown := [each for each in dict.fromkeys(ids) if each not in found]:
            shown = ", ".join(map(repr, unknown[:5]))
            more = f" and {len(unknown) - 5} more" if len(unknown) > 5 else ""
            raise InputError(f"The store {self.folder.path} has no document {shown}{more}.")
        return [found[each] for each in ids]

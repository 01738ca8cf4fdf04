"""Earlier stores, from which a build takes all that it would only compute again."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from fr_hpc.errors import StoreError
from fr_hpc.store.arrays import Vectors
from fr_hpc.store.chunks import cut
from fr_hpc.store.documents import Document
from fr_hpc.store.embedding import Embedder
from fr_hpc.store.manifest import StoreFolder
from fr_hpc.store.segment import Entry, Segment, embed, hashes
from fr_hpc.store.snapshot import Snapshot

# Of those that hold most of a shard's ids. A renamed document is looked for in them.
_SEGMENTS_SEARCHED = 3


class Earlier:
    """What they hold of one shard's documents."""

    def __init__(self, stores: Iterable[StoreFolder], maker: str, shard: list[Document]) -> None:
        self._by_id: dict[str, tuple[Segment, int]] = {}
        ids, held = hashes(each.id for each in shard), Counter[Segment]()
        for folder in stores:
            with suppress(StoreError):  # then it is all embedded
                for view in Snapshot.newest(folder).views:
                    if (segment := view.segment).maker == maker:
                        positions = segment.find_documents(ids)
                        held[segment] = len(found := np.flatnonzero(positions >= 0).tolist())
                        self._by_id |= {shard[n].id: (segment, int(positions[n])) for n in found}
        self._near = [segment for segment, _ in held.most_common(_SEGMENTS_SEARCHED)]
        self._by_words: dict[tuple[str | None, str], tuple[Segment, int]] = {}

    def entries(self, documents: Sequence[Document], embedder: Embedder) -> list[Entry]:
        same = [self._same(document) for document in documents]
        changed = [each for each, entry in zip(documents, same, strict=True) if not entry]
        known: dict[str, Vectors] = {}
        for segment, position in filter(None, (self._by_id.get(each.id) for each in changed)):
            before = segment.entry(position)
            chunks = cut(before.document.content, before.document.title or "", embedder)
            if [chunk[:2] for chunk in chunks] == list(map(tuple, before.spans)):
                known.update(zip((each.embedded for each in chunks), before.vectors, strict=True))
        new = iter(embed(changed, embedder, known) if changed else ())
        return [entry or next(new) for entry in same]

    def _same(self, document: Document) -> Entry | None:
        place = self._by_id.get(document.id)
        if not place or _words(place[0].document(place[1])) != _words(document):
            while self._near:
                near = self._near.pop()
                for position in range(near.documents):
                    self._by_words[_words(near.document(position))] = near, position
            place = self._by_words.get(_words(document))
        return place and place[0].entry(place[1])._replace(document=document, indexed_in=place)


def _words(document: Document) -> tuple[str | None, str]:
    return document.title, document.content

"""`LocalVectorDB`, the store as programs see it."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args, overload

from fr_hpc.errors import InputError, SettingsError, StoreError
from fr_hpc.settings import suggest
from fr_hpc.store.documents import Document, Hit
from fr_hpc.store.edits import edit, with_approximate_index
from fr_hpc.store.embedding import Embedder, folder_digest, full_name
from fr_hpc.store.manifest import DEFAULT_MODEL, READING, Manifest, StoreFolder, digest
from fr_hpc.store.search import Query, SearchType, check_dimensions, search
from fr_hpc.store.segment import embed, label
from fr_hpc.store.snapshot import Snapshot

Id = str | int
Metadata = Mapping[str, Any]


class LocalVectorDB:
    """A folder of documents that can be searched by meaning, by keyword, or both.

    It shows the store as it was when opened, or after this object's latest write. Any number of
    threads and processes may read and write at once. `embedding_model` chooses the model of a new
    store; an existing one knows its own. With `create=False`, a missing store is an error.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        embedding_model: str | None = None,
        device: str | None = None,
        create: bool = True,
    ) -> None:
        self._folder = StoreFolder(path)
        self._writing = threading.Lock()
        self.path = self._folder.path
        self.name = self.path.name
        if create and not self._folder.find():
            model = full_name(embedding_model or DEFAULT_MODEL)
            empty = Manifest(
                embedding_model=model, model_digest=folder_digest(model), reading=READING
            )
            self._folder.commit(lambda base: base or empty)
        self._snapshot = Snapshot.newest(self._folder)
        self.embedder = Embedder(embedding_model or self._snapshot.manifest.embedding_model, device)
        self._check_model(self._snapshot.manifest)
        built_with = self._snapshot.manifest.model_digest
        if built_with and folder_digest(self.embedder.model) not in (None, built_with):
            raise StoreError(
                f"The weights in {self.embedder.model} have changed since the store {self.path} "
                "was built, so their vectors can't be compared. Put them back, or index again."
            )

    def __repr__(self) -> str:
        return f"LocalVectorDB({str(self.path)!r})"

    def __len__(self) -> int:
        """The number of documents."""
        return self._snapshot.documents

    def __bool__(self) -> bool:
        """An empty store is still a store."""
        return True

    def __contains__(self, document_id: object) -> bool:
        return _is_id(document_id) and self._snapshot.holds(str(document_id))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Nothing needs closing: a write is on disk when it returns, and no file stays open."""

    def upsert(
        self,
        texts: str | Iterable[str],
        ids: Id | Iterable[Id] | None = None,
        metadata: Metadata | Iterable[Metadata | None] | None = None,
    ) -> list[str]:
        """Add documents, replacing those of the same ids, all or none. Returns the ids.

        An id defaults to a digest of the text. A "title" in the metadata is searched with every
        chunk of its document.
        """
        documents = _documents(texts, ids, metadata)
        if documents:
            self._folder.prepare()
            entries = embed(list({each.id: each for each in documents}.values()), self.embedder)

            def change(snapshot: Snapshot) -> Manifest:
                check_dimensions(snapshot, entries[0].vectors)
                return edit(snapshot, entries, [])

            self._write(change)
        return [document.id for document in documents]

    def delete(self, ids: Id | Iterable[Id]) -> int:
        """Remove documents, and return how many of them were there."""
        wanted = _ids(ids)
        found: set[str] = set()

        def change(snapshot: Snapshot) -> Manifest:
            found.update(snapshot.find(wanted))
            return edit(snapshot, [], wanted)

        self._write(change)
        return len(found)

    def build_approximate_index(self) -> None:
        """Make vector search in a big store much faster, at the price of missing a few hits.

        Documents that are added later are searched exactly, until this is called again.
        """
        self._write(with_approximate_index)

    @overload
    def get(self, ids: Id) -> Document: ...  # type: ignore[overload-overlap]
    @overload
    def get(self, ids: Iterable[Id]) -> list[Document]: ...
    def get(self, ids: Id | Iterable[Id]) -> Document | list[Document]:
        """The document of an id, or a list for several. An unknown id is an `InputError`."""
        documents = self._snapshot.get(_ids(ids))
        return documents[0] if _is_id(ids) else documents

    def query(
        self,
        text: str,
        *,
        search_type: str = "hybrid",
        return_type: Literal["chunks", "documents"] = "chunks",
        k: int = 5,
        score_threshold: float = 0.0,
        document_ids: Id | Iterable[Id] | None = None,
    ) -> list[Hit]:
        """The best `k` chunks that score at least `score_threshold`, best first.

        `search_type` is "vector", "keyword" or "hybrid". `document_ids` confines the search, and an
        unknown one is an `InputError`. With `return_type="documents"`, each hit is a whole document
        with the score of its best chunk.
        """
        _check_choice("return_type", return_type, ("chunks", "documents"))
        snapshot = self._snapshot
        queries = [Query(_texts([text])[0], _scope(document_ids))]

        def chunks(count: int) -> list[Hit]:
            return self._search(snapshot, queries, search_type, count, score_threshold)[0]

        hits = chunks(count := k)
        if return_type == "chunks":
            return hits
        while len(hits) == count and len({hit.document_id for hit in hits}) < k:
            hits = chunks(count := 4 * count)
        best: dict[str, Hit] = {}
        for hit in hits:
            best.setdefault(hit.document_id, hit)
        return [
            replace(best[each.id], id=each.id, content=each.content, start=0, end=len(each.content))
            for each in snapshot.get(list(best)[:k])
        ]

    def query_many(
        self,
        texts: Iterable[str],
        *,
        search_type: str = "hybrid",
        k: int = 5,
        score_threshold: float = 0.0,
        document_ids: Id | Iterable[Id] | None = None,
    ) -> list[list[Hit]]:
        """The chunks that `query` gives for each text, found much faster together."""
        scope = _scope(document_ids)
        queries = [Query(text, scope) for text in _texts(texts)]
        return self._search(self._snapshot, queries, search_type, k, score_threshold)

    def query_each(
        self,
        queries: Iterable[tuple[str, Id | Iterable[Id] | None]],
        *,
        search_type: str = "hybrid",
        k: int = 5,
        score_threshold: float = 0.0,
    ) -> list[list[Hit]]:
        """Like `query_many`, for pairs of a text and its own `document_ids`."""
        listed = [Query(_texts([text])[0], _scope(ids)) for text, ids in queries]
        return self._search(self._snapshot, listed, search_type, k, score_threshold)

    def _search(
        self, snapshot: Snapshot, queries: list[Query], search_type: Any, k: int, threshold: float
    ) -> list[list[Hit]]:
        _check_choice("search_type", search_type, get_args(SearchType))
        if not isinstance(k, Integral) or k < 1:
            raise SettingsError(f"k must be a whole number of at least 1, not {k!r}.")
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise SettingsError(f"score_threshold must lie within 0 to 1, not {threshold!r}.")
        return search(snapshot, self.embedder, queries, search_type, k, threshold)

    def _write(self, change: Callable[[Snapshot], Manifest]) -> None:
        def on_newest(base: Manifest | None) -> Manifest:
            manifest = base or self._folder.read()
            self._check_model(manifest)
            return change(Snapshot(self._folder, manifest, self._snapshot))

        with self._writing:
            self._folder.commit(on_newest)
            snapshot = Snapshot.newest(self._folder, self._snapshot)
            self._check_model(snapshot.manifest)
            self._snapshot = snapshot

    def _check_model(self, manifest: Manifest) -> None:
        if manifest.embedding_model != self.embedder.model:
            raise StoreError(
                f"The store {self.path} was made with the embedding model "
                f"'{manifest.embedding_model}', not '{self.embedder.model}', and their vectors "
                "can't be compared. Open it without `embedding_model`, or build another store."
            )


def _check_choice(name: str, value: object, valid: tuple[str, ...]) -> None:
    if value not in valid:
        raise SettingsError(f"Unknown {name} {value!r}. {suggest(str(value), valid)}")


def _listed(value: Any) -> list[Any]:
    is_one = isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)
    return [value] if is_one else list(value)


def _is_id(value: object) -> bool:
    return isinstance(value, str | Integral) and not isinstance(value, bool) and value != ""


def _ids(ids: object) -> list[str]:
    listed = _listed(ids)
    for each in listed:
        if not _is_id(each):
            raise InputError(
                f"A document id is a non-empty string or an integer, not {each!r:.80}."
            )
    return [str(each) for each in listed]


def _texts(texts: object) -> list[str]:
    listed = _listed(texts)
    for each in listed:
        if not isinstance(each, str):
            raise InputError(f"A text must be a string, not {type(each).__name__}: {each!r:.80}")
    return listed


def _scope(ids: object) -> tuple[str, ...] | None:
    return None if ids is None else tuple(_ids(ids))


def _documents(texts: object, ids: object, metadata: object) -> list[Document]:
    contents = _texts(texts)
    names = [digest(text) for text in contents] if ids is None else _ids(ids)
    tables = [None] * len(contents) if metadata is None else _listed(metadata)
    for what, given in (("ids", names), ("metadata", tables)):
        if len(given) != len(contents):
            raise InputError(
                f"{what} must have one item for each text: got {len(given)} for {len(contents)}."
            )
    if ids is not None and len(set(names)) < len(names):
        raise InputError(f"The id '{Counter(names).most_common(1)[0][0]}' is given more than once.")
    documents = []
    for name, content, table in zip(names, contents, tables, strict=True):
        if not isinstance(table, Mapping | None):
            raise InputError(
                f"The metadata of document '{name}' must be a dict, not {table!r:.80}."
            )
        fields = dict(table or {})
        title = fields.get("title")
        documents.append(Document(name, content, title if isinstance(title, str) else None, fields))
        label(documents[-1])  # refuses what is not JSON before anything is embedded
    return documents

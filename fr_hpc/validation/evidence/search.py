"""Find the chunks to judge: in our stores, and in other databases."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from fr_hpc.errors import CheckError, FrhpcError, InputError, SettingsError
from fr_hpc.models.batching import Batcher
from fr_hpc.store import Hit, LocalVectorDB
from fr_hpc.store.search import Query
from fr_hpc.validation.evidence.chunks import Chunk
from fr_hpc.validation.settings import CheckSettings

QUERIES_PER_BATCH = 256
# A database that is not ours can't be scoped, so it is asked for this many times more, and again.
FETCH_GROWTH = 10
MOST_FETCHED = 10_000


class Database(Protocol):
    """A store that is not ours. Its hits have `id`, `document_id`, `content` and `score`."""

    @property
    def name(self) -> str: ...

    def query(
        self, text: str, /, *, search_type: Any, return_type: Any, k: int, score_threshold: float
    ) -> Any: ...


class Search:
    """Searches every database, in batches that concurrent checks share."""

    def __init__(
        self,
        databases: Sequence[Database],
        settings: CheckSettings,
        reads_every_source: bool = False,
    ) -> None:
        """With `reads_every_source`, a document that a text names needs no least score."""
        for database in databases:
            if not hasattr(database, "name") or not callable(getattr(database, "query", None)):
                raise SettingsError(
                    f"A {type(database).__name__} is not a database. Pass LocalVectorDB(path), "
                    "or any object with `name` and `query`."
                )
        self.databases = databases
        self._ours = [each for each in databases if isinstance(each, LocalVectorDB)]
        self.is_all_ours = len(self._ours) == len(databases)
        self._settings = settings
        self._reads_every_source = reads_every_source
        self.batcher = Batcher(self._search, QUERIES_PER_BATCH)

    def load(self) -> None:
        for store in self._ours:
            if self._settings.search_type != "keyword":
                store.embedder.load()

    def holds(self, document_id: str) -> bool:
        return any(document_id in store for store in self._ours)

    def whole(self, ids: Sequence[str]) -> list[Chunk]:
        """Each of these documents that our stores hold, as one chunk."""
        return [
            Chunk(store.name, d.id, 0.0, (0, len(d.content)), d.content, d.title or "", "sources")
            for store in self._ours
            for d in store.get([name for name in ids if name in store])
        ]

    def _search(self, queries: list[Query]) -> list[list[Chunk]]:
        found: dict[Query, list[Chunk]] = {query: [] for query in queries}
        for database in self.databases:
            if isinstance(database, LocalVectorDB):
                answers = self._ask_ours(database, list(found))
            else:
                answers = [self._ask_other(database, *query) for query in found]
            for query, chunks in zip(found, answers, strict=True):
                if query.document_ids:
                    chunks = [chunk._replace(scope="sources") for chunk in chunks]
                found[query] += chunks
        return [sorted(found[query], key=lambda chunk: -chunk.score) for query in queries]

    def _ask_ours(self, store: LocalVectorDB, queries: list[Query]) -> list[list[Chunk]]:
        named = {name for _, ids in queries for name in ids or ()}
        held = {name for name in named if name in store}
        is_exempt = [self._reads_every_source and ids is not None for _, ids in queries]
        least = self._settings.similarity_threshold
        answers = store.query_each(
            [(text, ids and [name for name in ids if name in held]) for text, ids in queries],
            search_type=self._settings.search_type,
            k=self._settings.top_k,
            score_threshold=0 if any(is_exempt) else least,
        )
        answers = [
            [hit for hit in hits if hit.score >= least] or hits[: int(exempt)]
            for hits, exempt in zip(answers, is_exempt, strict=True)
        ]
        documents = _documents(store, {hit.document_id for hits in answers for hit in hits})
        return [[_chunk(store.name, hit, documents) for hit in hits] for hits in answers]

    def _ask_other(
        self, database: Database, text: str, scope: tuple[str, ...] | None
    ) -> list[Chunk]:
        top_k, least = self._settings.top_k, self._settings.similarity_threshold
        k = top_k if scope is None else top_k * FETCH_GROWTH
        while True:
            fetched = self._fetch(database, text, k)
            usable = [c for c in fetched if least <= c.score < math.inf and c.content.strip()]
            wanted = [c for c in usable if scope is None or c.document_id in scope]
            if scope is None or len(wanted) >= top_k or len(fetched) < k or k >= MOST_FETCHED:
                return [chunk._replace(score=min(chunk.score, 1.0)) for chunk in wanted[:top_k]]
            k = min(k * FETCH_GROWTH, MOST_FETCHED)

    def _fetch(self, database: Database, text: str, k: int) -> list[Chunk]:
        name = str(database.name)
        try:
            hits = database.query(
                text,
                search_type=self._settings.search_type,
                return_type="chunks",
                k=k,
                score_threshold=self._settings.similarity_threshold,
            )
            found = [(_document_of(hit), float(hit.score), hit.content or "") for hit in hits]
            return [
                Chunk(name, source, score, (0, len(content)), content, has_document=False)
                for source, score, content in found
            ]
        except FrhpcError:
            raise
        except Exception as error:
            raise CheckError(
                f"Searching the database '{name}' failed with {type(error).__name__}: {error}"
            ) from error


def _document_of(hit: Any) -> str:
    return str(hit.id if hit.document_id is None else hit.document_id)


def _documents(store: LocalVectorDB, ids: set[str]) -> dict[str, str]:
    try:
        return {document.id: document.content for document in store.get(ids)}
    except InputError:  # another thread has just deleted one
        return {}


def _chunk(name: str, hit: Hit, documents: dict[str, str]) -> Chunk:
    """A hit comes with its document, whose headings and tables say what the hit means."""
    document = documents.get(hit.document_id, "")
    found = Chunk(name, hit.document_id, hit.score, (hit.start, hit.end), document, hit.title or "")
    if found.content != hit.content:  # it has changed since the search
        return found._replace(document=" " * hit.start + hit.content, has_document=False)
    return found

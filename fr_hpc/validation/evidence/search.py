"""Find the chunks to judge: in our stores, in other databases, and in a text's own contexts."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from fr_hpc.errors import CheckError, FrhpcError, SettingsError
from fr_hpc.models.batching import Batcher
from fr_hpc.store import LocalVectorDB
from fr_hpc.text.terms import terms
from fr_hpc.text.units import read_units
from fr_hpc.validation.results import Scope
from fr_hpc.validation.settings import CheckSettings

QUERIES_PER_BATCH = 256
# A database that is not ours can't be scoped, so it is asked for this many times more, and again.
FETCH_GROWTH = 10
MOST_FETCHED = 10_000
CONTEXT_CHUNK_CHARS = 1000

Context = str | Mapping[str, Any]


class Database(Protocol):
    """A store that is not ours. Its hits have `id`, `document_id`, `content` and `score`."""

    @property
    def name(self) -> str: ...

    def query(
        self, text: str, /, *, search_type: Any, return_type: Any, k: int, score_threshold: float
    ) -> Any: ...


class Chunk(NamedTuple):
    database_name: str
    document_id: str
    content: str
    score: float
    start: int = 0  # of the content in its document, where that is known
    title: str = ""


class Query(NamedTuple):
    text: str
    document_ids: tuple[str, ...] | None  # None searches every document


class Search:
    """Searches every database, in batches that concurrent checks share."""

    def __init__(self, databases: Sequence[Database], settings: CheckSettings) -> None:
        for database in databases:
            if not hasattr(database, "name") or not callable(getattr(database, "query", None)):
                raise SettingsError(
                    f"A {type(database).__name__} is not a database. Pass LocalVectorDB(path), "
                    "or any object with `name` and `query`."
                )
        self.databases = databases
        self._settings = settings
        self.batcher = Batcher(self._search, QUERIES_PER_BATCH)

    def load(self) -> None:
        for database in self.databases:
            if isinstance(database, LocalVectorDB) and self._settings.search_type != "keyword":
                database.embedder.load()

    def unknown(self, document_ids: Sequence[str]) -> list[str]:
        """The ids that no database holds. Only our stores can tell."""
        ours = [database for database in self.databases if isinstance(database, LocalVectorDB)]
        if len(ours) < len(self.databases):
            return []
        return [name for name in document_ids if not any(name in store for store in ours)]

    def _search(self, queries: list[Query]) -> list[list[Chunk]]:
        found: dict[Query, list[Chunk]] = {query: [] for query in queries}
        by_scope = defaultdict(list)
        for query in found:
            by_scope[query.document_ids].append(query.text)
        for database in self.databases:
            for scope, texts in by_scope.items():
                if isinstance(database, LocalVectorDB):
                    answers = self._ask_ours(database, texts, scope)
                else:
                    answers = [self._ask_other(database, text, scope) for text in texts]
                for text, chunks in zip(texts, answers, strict=True):
                    found[Query(text, scope)] += chunks
        return [sorted(found[query], key=lambda chunk: -chunk.score) for query in queries]

    def _ask_ours(
        self, store: LocalVectorDB, texts: list[str], scope: tuple[str, ...] | None
    ) -> list[list[Chunk]]:
        if scope is not None and not (scope := tuple(name for name in scope if name in store)):
            return [[] for _ in texts]
        answers = store.query_many(
            texts,
            search_type=self._settings.search_type,
            k=self._settings.top_k,
            score_threshold=self._settings.similarity_threshold,
            document_ids=scope,
        )
        name = store.name
        return [
            [Chunk(name, h.document_id, h.content, h.score, h.start, h.title or "") for h in hits]
            for hits in answers
        ]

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
            return [
                Chunk(name, _document_of(hit), hit.content or "", float(hit.score)) for hit in hits
            ]
        except FrhpcError:
            raise
        except Exception as error:
            raise CheckError(
                f"Searching the database '{name}' failed with {type(error).__name__}: {error}"
            ) from error


def _document_of(hit: Any) -> str:
    return str(hit.id if hit.document_id is None else hit.document_id)


class Places:
    """Where one text's evidence is looked for: its contexts, its sources, then every document."""

    def __init__(
        self, search: Search, sources: list[Any], contexts: list[Context], settings: CheckSettings
    ) -> None:
        self._search, self._top_k = search, settings.top_k
        self._contexts = Contexts(contexts)
        self._sources = tuple(dict.fromkeys(map(str, sources)))
        self.scopes: list[Scope] = ["contexts"] if self._contexts.chunks else []
        if search.databases and sources:
            self.scopes.append("sources")
        if search.databases and not (settings.stay_within_sources and (sources or contexts)):
            self.scopes.append("all")
        if not self.scopes:
            raise CheckError("There is nothing to check against: give a database, or contexts.")

    async def find(self, scope: Scope, claims: Sequence[str]) -> list[list[Chunk]]:
        """For each claim, the best chunks of each database, best first."""
        if scope == "contexts":
            return [self._contexts.find(claim, self._top_k) for claim in claims]
        within = self._sources if scope == "sources" else None
        return await self._search.batcher.run([Query(claim, within) for claim in claims])

    def unknown(self) -> list[str]:
        return self._search.unknown(self._sources)


class Contexts:
    """The passages that came with a text, ranked by the share of a claim's words that they hold.

    They were retrieved for this text already, so `similarity_threshold` doesn't apply.
    """

    def __init__(self, contexts: Sequence[Context]) -> None:
        self.chunks = [
            chunk
            for number, context in enumerate(contexts, 1)
            for chunk in _chunks_of(context, number)
        ]
        self._holders = defaultdict(list)
        for position, chunk in enumerate(self.chunks):
            for term in set(terms(f"{chunk.title} {chunk.content}")):
                self._holders[term].append(position)

    def find(self, text: str, k: int) -> list[Chunk]:
        wanted = set(terms(text))
        shared = Counter(position for term in wanted for position in self._holders.get(term, ()))
        candidates = sorted({*shared, *range(min(k, len(self.chunks)))})
        return [
            self.chunks[position]._replace(score=shared[position] / max(len(wanted), 1))
            for position in heapq.nlargest(k, candidates, key=shared.__getitem__)
        ]


def _chunks_of(context: Context, number: int) -> Iterator[Chunk]:
    fields = context if isinstance(context, Mapping) else {"text": context}
    text, title = fields.get("text"), str(fields.get("title") or "")
    if not isinstance(text, str):
        raise SettingsError(f'Context {number} must be a string, or a dict with a string "text".')
    name = str(fields.get("id", f"context-{number}"))
    spans: list[tuple[int, int]] = []
    for (start, end), *_ in read_units(text):
        if spans and end - spans[-1][0] <= CONTEXT_CHUNK_CHARS:
            start = spans.pop()[0]
        spans.append((start, end))
    for start, end in spans:
        yield Chunk("contexts", name, text[start:end], 0.0, start, title)

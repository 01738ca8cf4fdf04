"""The three kinds of search. A score depends on the query and the chunk, never on other hits."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fr_hpc.errors import StoreError
from fr_hpc.store.arrays import Array, Vectors
from fr_hpc.store.documents import Hit
from fr_hpc.store.embedding import Embedder
from fr_hpc.store.keyword_search import matches, matches_of
from fr_hpc.store.snapshot import Snapshot
from fr_hpc.store.vector_search import nearest

SearchType = Literal["vector", "keyword", "hybrid"]

# Hybrid search scores this many of the best by vector, and as many by keyword, both ways.
_HYBRID_CANDIDATES = 50
# A search within so few chunks scores them all, and can share a batch with searches in others.
_FEW_CHUNKS = _HYBRID_CANDIDATES
_VECTOR_SHARE = 0.6
# The match that scores 0.5.
_MIDDLING_MATCH = 0.6
_BATCH_QUERIES = 256
_BATCH_HITS = 1 << 16


class Query(NamedTuple):
    text: str
    document_ids: tuple[str, ...] | None  # None searches every document


def search(
    snapshot: Snapshot,
    embedder: Embedder,
    queries: Sequence[Query],
    search_type: SearchType,
    k: int,
    score_threshold: float,
) -> list[list[Hit]]:
    """The hits of each query, best first."""
    scopes = snapshot.rows_of({ids for _, ids in queries if ids is not None})
    few: list[Query] = []
    by_scope: dict[tuple[str, ...] | None, list[Query]] = {}
    for query in dict.fromkeys(queries):
        text, ids = query
        if text.strip() and (snapshot.chunks if ids is None else len(scopes[ids])):
            is_few = ids is not None and len(scopes[ids]) <= _FEW_CHUNKS
            (few if is_few else by_scope.setdefault(ids, [])).append(query)

    hits: dict[Query, list[Hit]] = {}
    for batch in _batches(few, k):
        rows = _padded([scopes[ids or ()] for _, ids in batch])
        found = _score_all(snapshot, embedder, [text for text, _ in batch], search_type, rows)
        hits.update(zip(batch, _best(snapshot, *found, k, score_threshold), strict=True))
    for ids, group in by_scope.items():
        scope = None if ids is None else scopes[ids]
        most = min(k, snapshot.chunks if scope is None else len(scope))
        for batch in _batches(group, most):
            texts = [text for text, _ in batch]
            found = _candidates(snapshot, embedder, texts, search_type, most, scope)
            hits.update(zip(batch, _best(snapshot, *found, k, score_threshold), strict=True))
    return [list(hits.get(query, ())) for query in queries]


def _batches(queries: list[Query], k: int) -> Iterator[list[Query]]:
    step = max(1, min(_BATCH_QUERIES, _BATCH_HITS // k))
    return (queries[start : start + step] for start in range(0, len(queries), step))


def _padded(lines: list[Array]) -> Array:
    rows = np.full((len(lines), max(map(len, lines))), -1)
    for padded, line in zip(rows, lines, strict=True):
        padded[: len(line)] = line
    return rows


def _best(
    snapshot: Snapshot, rows: Array, scores: Array, k: int, score_threshold: float
) -> Iterator[list[Hit]]:
    scores[rows < 0] = -np.inf
    order = np.lexsort((rows, -scores))[:, :k]
    rows, scores = (np.take_along_axis(each, order, 1) for each in (rows, scores.clip(0, 1)))
    for line in zip(rows.tolist(), scores.tolist(), strict=True):
        shown = ((row, round(score, 6)) for row, score in zip(*line, strict=True) if row >= 0)
        yield [snapshot.hit(row, score) for row, score in shown if score >= score_threshold]


def _score_all(
    snapshot: Snapshot, embedder: Embedder, texts: list[str], search_type: SearchType, rows: Array
) -> tuple[Array, Array]:
    """Like `_candidates`, where each text has a few chunks of its own to choose from."""
    if search_type == "keyword":
        match = matches_of(snapshot, texts, rows)
        return np.where(match > 0, rows, -1), _keyword_score(match)
    by_vector = _vector_score(snapshot.cosines(_embed(snapshot, embedder, texts), rows), embedder)
    if search_type == "vector":
        return rows, by_vector
    return rows, _hybrid_score(by_vector, matches_of(snapshot, texts, rows))


def _candidates(
    snapshot: Snapshot,
    embedder: Embedder,
    texts: Sequence[str],
    search_type: SearchType,
    k: int,
    scope: Array | None,
) -> tuple[Array, Array]:
    """For each text, a line of chunk numbers (-1 is padding) and a line of their scores."""
    if search_type == "keyword":
        best, _ = matches(snapshot, texts, k, scope, also=np.empty((len(texts), 0), int))
        return best.rows, _keyword_score(best.scores)

    queries = _embed(snapshot, embedder, texts)
    if search_type == "vector":
        rows = nearest(snapshot, queries, k, scope, embedder.gpu)
        return rows, _vector_score(snapshot.cosines(queries, rows), embedder)

    k = min(max(k, _HYBRID_CANDIDATES), snapshot.chunks if scope is None else len(scope))
    near = nearest(snapshot, queries, k, scope, embedder.gpu)
    best, near_matches = matches(snapshot, texts, k, scope, also=near)
    # A chunk that both searches found counts once. The offset keeps the texts' lines apart.
    offsets = np.arange(len(texts))[:, None] << 40
    known, wanted = (np.sort(near) + offsets).ravel(), best.rows + offsets
    best.rows[known.take(known.searchsorted(wanted), mode="clip") == wanted] = -1
    rows = np.hstack([near, best.rows])
    by_vector = _vector_score(snapshot.cosines(queries, rows), embedder)
    return rows, _hybrid_score(by_vector, np.hstack([near_matches, best.scores]))


def _embed(snapshot: Snapshot, embedder: Embedder, texts: Sequence[str]) -> Vectors:
    queries = embedder.encode(texts, query=True)
    check_dimensions(snapshot, queries)
    return queries


def _hybrid_score(by_vector: Array, match: Array) -> Array:
    return _VECTOR_SHARE * by_vector + (1 - _VECTOR_SHARE) * _keyword_score(match)


def _vector_score(cosines: Array, embedder: Embedder) -> Array:
    """0 where the model puts unrelated texts, and 1 for the same text."""
    unrelated = embedder.unrelated_cosine
    return (cosines - unrelated) / (1 - unrelated)


def _keyword_score(match: Array) -> Array:
    """Rises with the match, slowly at first, so that a stray word in common counts for little."""
    return np.asarray(match**2 / (match**2 + _MIDDLING_MATCH**2))


def check_dimensions(snapshot: Snapshot, vectors: Vectors) -> None:
    stored = snapshot.views[0].segment.vectors.shape[1] if snapshot.views else vectors.shape[1]
    if stored != vectors.shape[1]:
        raise StoreError(
            f"The store {snapshot.folder.path} holds vectors of {stored} dimensions, but its "
            f"embedding model '{snapshot.manifest.embedding_model}' now gives {vectors.shape[1]}. "
            "Restore that model, or rebuild the store with `frhpc index`."
        )

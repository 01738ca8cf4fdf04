"""The three kinds of search. A score depends on the query and the chunk, never on other hits."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fr_hpc.errors import StoreError
from fr_hpc.store.arrays import Array, Vectors
from fr_hpc.store.documents import Hit
from fr_hpc.store.embedding import Embedder
from fr_hpc.store.keyword_search import matches
from fr_hpc.store.snapshot import Snapshot
from fr_hpc.store.vector_search import nearest

SearchType = Literal["vector", "keyword", "hybrid"]

# Hybrid search scores this many of the best by vector, and as many by keyword, both ways.
_HYBRID_CANDIDATES = 50
_VECTOR_SHARE = 0.6
# The match that scores 0.5.
_MIDDLING_MATCH = 0.6
_BATCH_QUERIES = 256
_BATCH_HITS = 1 << 16


def search(
    snapshot: Snapshot,
    embedder: Embedder,
    texts: Sequence[str],
    search_type: SearchType,
    k: int,
    score_threshold: float,
    scope: Array | None,
) -> list[list[Hit]]:
    """The hits of each text, best first. `scope` holds the numbers of the chunks to search."""
    k = min(k, snapshot.chunks if scope is None else len(scope))
    if k == 0:
        return [[] for _ in texts]
    hits: dict[str, list[Hit]] = {}
    distinct = [text for text in dict.fromkeys(texts) if text.strip()]
    step = max(1, min(_BATCH_QUERIES, _BATCH_HITS // k))
    for start in range(0, len(distinct), step):
        batch = distinct[start : start + step]
        rows, scores = _candidates(snapshot, embedder, batch, search_type, k, scope)
        scores[rows < 0] = -np.inf
        order = np.lexsort((rows, -scores))[:, :k]
        for text, own_rows, own_scores, own_order in zip(batch, rows, scores, order, strict=True):
            ranked = zip(own_rows[own_order].tolist(), own_scores[own_order].tolist(), strict=True)
            shown = (
                (row, round(min(max(score, 0.0), 1.0), 6)) for row, score in ranked if row >= 0
            )
            hits[text] = [snapshot.hit(*each) for each in shown if each[1] >= score_threshold]
    return [list(hits.get(text, ())) for text in texts]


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

    queries = embedder.encode(texts, query=True)
    check_dimensions(snapshot, queries)
    if search_type == "vector":
        rows = nearest(snapshot, queries, k, scope, embedder.gpu)
        return rows, _vector_score(snapshot.cosines(queries, rows), embedder)

    k = min(max(k, _HYBRID_CANDIDATES), snapshot.chunks if scope is None else len(scope))
    near = nearest(snapshot, queries, k, scope, embedder.gpu)
    best, near_matches = matches(snapshot, texts, k, scope, also=near)
    for near_rows, keyword_rows in zip(near, best.rows, strict=True):
        keyword_rows[np.isin(keyword_rows, near_rows, kind="sort")] = -1
    rows = np.hstack([near, best.rows])
    by_vector = _vector_score(snapshot.cosines(queries, rows), embedder)
    by_keyword = _keyword_score(np.hstack([near_matches, best.scores]))
    return rows, _VECTOR_SHARE * by_vector + (1 - _VECTOR_SHARE) * by_keyword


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

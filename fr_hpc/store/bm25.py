"""BM25 by bm25s, split into the part that a segment can know and the part that needs the store.

A segment keeps each term's weight in each chunk. How rare the term is, is counted over all segments
when a query arrives, so scores don't depend on how the store is divided. Nor could they depend on a
segment's mean length; chunks are of bounded size, so length is left out (b = 0).
"""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from fr_hpc.store.arrays import Array

# Lower than usual: evidence for a claim has all of its words, not one of them many times.
_K1 = 0.6


def index(chunks: Iterable[list[str]]) -> tuple[list[str], Any]:
    """The terms, and a sparse matrix of terms by chunks, in which one occurrence weighs 1."""
    import bm25s
    from scipy.sparse import csr_array

    logging.getLogger("bm25s").setLevel(logging.NOTSET)  # its import turns on debug messages
    vocabulary: dict[str, int] = {}
    numbered = [[vocabulary.setdefault(term, len(vocabulary)) for term in each] for each in chunks]
    shape = (len(vocabulary), len(numbered))
    if not vocabulary:
        return [], csr_array(shape, dtype=np.float32)
    model = bm25s.BM25(k1=_K1, b=0, method="lucene", dtype="float64")
    model.index((numbered, vocabulary), create_empty_token=False, show_progress=False)
    scores, rows, starts = (model.scores[name] for name in ("data", "indices", "indptr"))
    counts = np.diff(starts)
    weights = scores * (1 + _K1) / np.repeat(rarity(counts, len(numbered)), counts)
    return list(vocabulary), csr_array((weights.astype(np.float32), rows, starts), shape)


def rarity(counts: Array, chunks: int) -> Array:
    """Lucene's inverse document frequency, for terms that are in `counts` of so many chunks."""
    return np.asarray(np.log1p((chunks - counts + 0.5) / (counts + 0.5)))

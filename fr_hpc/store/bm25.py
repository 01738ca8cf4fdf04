"""BM25, split into the part that a segment can know and the part that needs the store.

A segment keeps each term's weight in each chunk. How rare the term is, is counted over all segments
when a query arrives, so scores don't depend on how the store is divided. Nor could they depend on a
segment's mean length; chunks are of bounded size, so length is left out (b = 0).
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fr_hpc.store.arrays import Array

# Lower than usual: evidence for a claim has all of its words, not one of them many times.
_K1 = 0.6


def index(chunks: Iterable[list[str]]) -> tuple[list[str], Any]:
    """The terms, and a sparse matrix of terms by chunks, in which one occurrence weighs 1."""
    from scipy.sparse import csr_array

    vocabulary: dict[str, int] = {}
    numbered = [[vocabulary.setdefault(term, len(vocabulary)) for term in each] for each in chunks]
    terms = np.array([term for each in numbered for term in each], np.int32)
    owners = np.repeat(np.arange(len(numbered), dtype=np.int32), [len(each) for each in numbered])
    counts = csr_array((np.ones(len(terms)), (terms, owners)), (len(vocabulary), len(numbered)))
    counts.data = counts.data * (1 + _K1) / (counts.data + _K1)
    return list(vocabulary), counts.astype(np.float32)


def rarity(counts: Array, chunks: int) -> Array:
    """Lucene's inverse document frequency, for terms that are in `counts` of so many chunks."""
    return np.asarray(np.log1p((chunks - counts + 0.5) / (counts + 0.5)))

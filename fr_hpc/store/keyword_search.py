"""How much of each query a chunk matches: its BM25 score over that of the query's own words."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from fr_hpc.cores import usable_cores, within_thread_limit
from fr_hpc.store.arrays import Array
from fr_hpc.store.best import Best
from fr_hpc.store.bm25 import rarity
from fr_hpc.store.segment import hashes
from fr_hpc.store.snapshot import Snapshot, View
from fr_hpc.text.terms import terms

# In a store of three documents on one subject, the subject's name is in every chunk and would weigh
# nothing. Counting some imagined chunks without it prevents that, and doesn't affect a big store.
_IMAGINED_CHUNKS = 100
_SCORES_A_THREAD = 1_000_000  # a few milliseconds' work


def matches(
    snapshot: Snapshot, texts: Sequence[str], k: int, scope: Array | None, also: Array
) -> tuple[Best, Array]:
    """The best k matches of each text, and the matches of the chunks in its line of `also`.

    A chunk that has every word once matches 1; repeats add to that.
    """
    lines, term_hashes = _terms_of(texts)
    found = {view: view.segment.find_terms(term_hashes) for view in snapshot.views}
    counts = np.sum([_chunks_with(view, rows) for view, rows in found.items()], axis=0)
    weights = rarity(np.maximum(counts, 1), snapshot.chunks + _IMAGINED_CHUNKS)
    weights = (weights / np.bincount(lines, weights)[lines]).astype(np.float32)

    also_matches = np.zeros(also.shape, np.float32)
    within = None if scope is None else {view: scope[at] for view, at in snapshot.split(scope)}

    def best_of(views: Sequence[View]) -> Best:
        best = Best(len(texts), k, above=0)
        for view in views:
            scores = _scores(view, len(texts), lines, found[view], weights)
            here = (view.first <= also) & (also < view.first + view.segment.chunks)
            also_matches[here] = scores[here.nonzero()[0], also[here] - view.first]
            if within is None:
                scores[:, view.dead_rows] = 0
                best.offer(scores, view.first + np.arange(view.segment.chunks))
            else:
                best.offer(scores[:, within[view] - view.first], within[view])
        return best

    shares = _shares(snapshot.views if within is None else list(within), len(texts))
    if len(shares) == 1:
        return best_of(shares[0]), also_matches
    # scipy's sparse product uses one core but releases the GIL, so threads can divide the work.
    with ThreadPoolExecutor(len(shares)) as pool:
        best, *others = pool.map(best_of, shares)
    for later in others:
        best.offer(later.scores, later.rows)
    return best, also_matches


def _shares(views: Sequence[View], texts: int) -> list[Sequence[View]]:
    """The segments in order, divided among as many threads as are allowed and worth starting."""
    worth = min(len(views), texts * sum(view.segment.chunks for view in views) // _SCORES_A_THREAD)
    threads = within_thread_limit(min(worth, usable_cores())) if worth > 1 else 1
    cuts = [len(views) * number // threads for number in range(threads + 1)]
    return [views[start:end] for start, end in pairwise(cuts)]


def _terms_of(texts: Sequence[str]) -> tuple[Array, Array]:
    """Every distinct term of every text: the text's number, and the term's hash."""
    distinct = [dict.fromkeys(terms(text)) for text in texts]
    lines = np.arange(len(texts)).repeat([len(own) for own in distinct])
    return lines, hashes(term for own in distinct for term in own)


def _chunks_with(view: View, term_rows: Array) -> Array:
    postings, known = view.segment.postings, term_rows >= 0
    rows = term_rows[known]
    counts = np.zeros(len(term_rows), int)
    counts[known] = postings.indptr[rows + 1] - postings.indptr[rows]
    if view.deleted:
        counts[known] -= np.diff(postings[rows][:, view.dead_rows].indptr)
    return counts


def _scores(view: View, texts: int, lines: Array, term_rows: Array, weights: Array) -> Any:
    from scipy.sparse import csr_array

    known = term_rows >= 0
    starts = lines[known].searchsorted(np.arange(texts + 1)).astype(np.int32)
    postings = view.segment.postings
    asked = (weights[known], term_rows[known].astype(np.int32), starts)
    return (csr_array(asked, (texts, postings.shape[0])) @ postings).toarray()

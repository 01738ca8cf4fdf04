"""How much of each query a chunk matches: its BM25 score over that of the query's own words."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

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
_SCORES_A_THREAD = 5_000_000  # a few milliseconds' work
# The compiled scan is ten times as quick, but compiling takes a second in each process.
_SCANNED_FROM_CHUNKS = 50_000


def matches(
    snapshot: Snapshot, texts: Sequence[str], k: int, scope: Array | None, also: Array
) -> tuple[Best, Array]:
    """The best k matches of each text, and the matches of the chunks in its line of `also`.

    A chunk that has every word once matches 1; repeats add to that.
    """
    asked = _Asked(snapshot, texts)
    also_matches = np.zeros(also.shape, np.float32)
    within = None if scope is None else {view: scope[at] for view, at in snapshot.split(scope)}

    def best_of(views: Sequence[View]) -> Best:
        best = Best(len(texts), k, above=0)
        for view in views:
            if within is None and snapshot.chunks >= _SCANNED_FROM_CHUNKS:
                asked.scan(view, best, (also, also_matches))
                continue
            scores = asked.scores(view)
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
    # Both ways use one core but release the GIL, so threads can divide the work.
    with ThreadPoolExecutor(len(shares)) as pool:
        best, *others = pool.map(best_of, shares)
    for later in others:
        best.offer(later.scores, later.rows)
    return best, also_matches


def matches_of(snapshot: Snapshot, texts: Sequence[str], rows: Array) -> Array:
    """The match of each text with the chunks in its line of `rows`, and 0 where that holds -1."""
    asked, flat = _Asked(snapshot, texts), rows.ravel()
    found = np.zeros(len(flat), np.float32)
    for view, at in snapshot.split(flat):
        lines, places = np.unique(at // rows.shape[1], return_inverse=True)
        found[at] = asked.scores(view, lines)[places, flat[at] - view.first]
    return found.reshape(rows.shape)


class _Asked:
    """The terms of some texts, each weighed by how rare it is in the whole store."""

    def __init__(self, snapshot: Snapshot, texts: Sequence[str]) -> None:
        own_terms = [dict.fromkeys(terms(text)) for text in texts]
        self._texts = len(texts)
        self._lines = lines = np.arange(len(texts)).repeat([len(own) for own in own_terms])
        term_hashes = hashes(term for own in own_terms for term in own)
        # Each term is looked up once, and in order, which is kinder to the processor's cache.
        distinct, self._places = np.unique(term_hashes, return_inverse=True)
        self._found = {view: view.segment.find_terms(distinct) for view in snapshot.views}
        counts = sum(_chunks_with(view, rows) for view, rows in self._found.items())
        weights = rarity(np.maximum(counts, 1), snapshot.chunks + _IMAGINED_CHUNKS)[self._places]
        self._weights = (weights / np.bincount(lines, weights)[lines]).astype(np.float32)

    def scores(self, view: View, lines: Array | None = None) -> Array:
        """The match of every text, or of those in `lines`, with every chunk of a segment."""
        from scipy.sparse import csr_array

        postings = view.segment.postings
        matrix = csr_array(self._in_segment(view), (self._texts, postings.shape[0]))
        return np.asarray(((matrix if lines is None else matrix[lines]) @ postings).toarray())

    def scan(self, view: View, best: Best, also: tuple[Array, Array]) -> None:
        from fr_hpc.store.keyword_scan import scan

        matrix, asked = view.segment.postings, self._in_segment(view)
        postings, chunks = (matrix.data, matrix.indices, matrix.indptr), view.segment.chunks
        scan(postings, asked, view.first, chunks, view.dead_rows, (best.rows, best.scores), also)

    def _in_segment(self, view: View) -> tuple[Array, Array, Array]:
        """The arrays of a CSR matrix of the texts by this segment's terms."""
        rows = self._found[view][self._places]
        known = rows >= 0
        starts = self._lines[known].searchsorted(np.arange(self._texts + 1)).astype(np.int32)
        return self._weights[known], rows[known].astype(np.int32), starts


def _shares(views: Sequence[View], texts: int) -> list[Sequence[View]]:
    """The segments in order, divided among as many threads as are allowed and worth starting."""
    worth = min(len(views), texts * sum(view.segment.chunks for view in views) // _SCORES_A_THREAD)
    threads = within_thread_limit(min(worth, usable_cores())) if worth > 1 else 1
    cuts = [len(views) * number // threads for number in range(threads + 1)]
    return [views[start:end] for start, end in pairwise(cuts)]


def _chunks_with(view: View, term_rows: Array) -> Array:
    postings, known = view.segment.postings, term_rows >= 0
    rows = term_rows[known]
    counts = np.zeros(len(term_rows), int)
    counts[known] = postings.indptr[rows + 1] - postings.indptr[rows]
    if view.deleted:
        counts[known] -= np.diff(postings[rows][:, view.dead_rows].indptr)
    return counts

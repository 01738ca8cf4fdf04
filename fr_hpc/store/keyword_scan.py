"""The inner loop of keyword search in a big store, compiled by numba.

A sparse product makes a score for every chunk, and most of the time then goes to throwing them
away. This loop adds up the same numbers in the same order, and looks only at the few high sums.
"""

import numba
import numpy as np

from fr_hpc.store.arrays import Array

Triple = tuple[Array, Array, Array]


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def scan(
    postings: Triple,
    asked: Triple,
    first: int,
    chunks: int,
    dead_rows: Array,
    best: tuple[Array, Array],
    also: tuple[Array, Array],
) -> None:
    """From one segment, update the rows and scores of `best`, and the scores of the rows `also`.

    `postings` (terms by chunks) and `asked` (texts by terms) are the arrays of two CSR matrices.
    """
    posting_weights, posting_chunks, posting_starts = postings
    term_weights, term_rows, term_starts = asked
    sums = np.empty(chunks, np.float32)
    passing = np.empty(chunks, np.uint32)
    for text in range(len(term_starts) - 1):
        rows, scores = best[0][text], best[1][text]
        sums.fill(0)
        least, count = scores[-1], 0
        for term in range(term_starts[text], term_starts[text + 1]):
            weight, row = term_weights[term], term_rows[term]
            # Unsigned indices spare numba a test for negative ones at every step.
            for at in range(np.uint32(posting_starts[row]), np.uint32(posting_starts[row + 1])):
                chunk = np.uint32(posting_chunks[at])
                before = sums[chunk]
                sums[chunk] = after = before + weight * posting_weights[at]
                if after > least and before <= least:
                    passing[count] = chunk
                    count += 1
        for row in dead_rows:
            sums[row] = 0
        for chunk in passing[:count]:
            _insert(rows, scores, first + chunk, sums[chunk])
        for place, row in enumerate(also[0][text]):
            if first <= row < first + chunks:
                also[1][text, place] = sums[row - first]


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _insert(rows: Array, scores: Array, row: int, score: float) -> None:
    """Keep the best first. Of equal scores, the lower row wins."""
    place = len(scores)
    while place and (score, rows[place - 1]) > (scores[place - 1], row):
        place -= 1
        if place + 1 < len(scores):
            rows[place + 1], scores[place + 1] = rows[place], scores[place]
        rows[place], scores[place] = row, score

"""The best k chunks for each of many queries, kept while scores arrive block by block."""

import numpy as np

from fr_hpc.store.arrays import Array


class Best:
    """`rows` and `scores` have a line for each query, best first. Unfilled places hold row -1.

    Offer rows in rising order: of equal scores, the lower row wins.
    """

    def __init__(self, queries: int, k: int, above: float = -np.inf) -> None:
        self.rows = np.full((queries, k), -1)
        self.scores = np.full((queries, k), above, np.float32)

    def offer(self, scores: Array, rows: Array) -> None:
        """`scores` has a line for each query. `rows` has the same shape, or is one line for all."""
        queries, k = self.rows.shape
        # After the first blocks few scores pass this, which is far cheaper than sorting them.
        passing = scores > self.scores[:, -1:]
        if scores.shape[1] > k and np.count_nonzero(passing) > 4 * queries * k:
            passing &= scores >= np.partition(scores, -k, axis=1)[:, [-k]]
        lines, columns = np.divmod(np.flatnonzero(passing), scores.shape[1])
        if not len(lines):
            return
        all_scores = np.concatenate([self.scores.ravel(), scores[lines, columns]])
        rows = np.broadcast_to(rows, scores.shape)[lines, columns]
        all_rows = np.concatenate([self.rows.ravel(), rows])
        all_lines = np.concatenate([np.arange(queries).repeat(k), lines])
        order = np.lexsort((-all_scores, all_lines))
        starts = all_lines[order].searchsorted(np.arange(queries))
        kept = order[starts[:, None] + np.arange(k)]
        self.rows, self.scores = all_rows[kept], all_scores[kept]

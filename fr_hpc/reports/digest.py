"""One pass over a run's results, keeping what its report and its line in a table need."""

import heapq
import random
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fr_hpc.errors import InputError
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.scoring.accuracy import Scorer
from fr_hpc.reports.totals import Totals, TotalsByField
from fr_hpc.tasks.factcheck.rows import ResultRow

BINS = 10
ERRORS_SHOWN = 100
_ERROR_KINDS = 20
_Badness = tuple[float, int, int, int]


class _Selector:
    """Keeps the worst answers and, since they may all score 0, a random sample of the others."""

    def __init__(self, size: int) -> None:
        self._sample_size = size // 4
        self._worst_size = size - self._sample_size
        self._worst: list[_Badness] = []
        self._sample: list[tuple[float, _Badness]] = []
        self._random = random.Random(0)

    def add(self, offset: int, row: ResultRow) -> None:
        counts = row.counts
        badness = (-row.overall_score, counts["contradicted"], counts["ungrounded"], -offset)
        if other := _keep_largest(self._worst, self._worst_size, badness):
            _keep_largest(self._sample, self._sample_size, (self._random.random(), other))

    def selection(self) -> tuple[list[int], list[int]]:
        """Where the worst and the sampled rows start in the results file, the worst first."""
        kept = self._worst, [badness for _, badness in self._sample]
        worst, sample = ([-each[-1] for each in sorted(part, reverse=True)] for part in kept)
        return worst, sample


def _keep_largest(heap: list[Any], size: int, item: Any) -> Any:
    """Returns the item that drops out, if any."""
    return heapq.heappush(heap, item) if len(heap) < size else heapq.heappushpop(heap, item)


class Digest:
    """`answers` is how many the page shows. With 0, only the totals are kept, for a table."""

    def __init__(self, results: Finished, answers: int = 0, group_by: Sequence[str] = ()) -> None:
        self.results = results
        self.timings = results.timings()
        self.totals = Totals()
        self.histogram = [0] * BINS
        self.groups = TotalsByField(group_by)
        self.error_kinds: Counter[str] = Counter()
        self.first_errors: list[tuple[Any, str]] = []
        self.label_problem: str | None = None
        self._selector, self._scorer = _Selector(answers), Scorer()
        for offset, row in results.rows_with_offsets():
            self.totals.add(row)
            if not row.ok:
                self._add_error(row)
            if results.is_factcheck:
                self._add_check(offset, row, for_page=answers > 0)
        self.selection = self._selector.selection()
        accuracy = self._scorer.finish()
        self.accuracy = accuracy if accuracy.scored and self.label_problem is None else None

    def _add_check(self, offset: int, row: ResultRow, *, for_page: bool) -> None:
        if for_page:
            self.groups.add(row)
            if row.claims:
                self.histogram[min(int(row.overall_score * BINS), BINS - 1)] += 1
            if row.ok:
                self._selector.add(offset, row)
        if self.label_problem is None:
            try:
                self._scorer.add(row)
            except InputError as error:  # the rest of the report doesn't rest on labels
                self.label_problem = str(error)

    def _add_error(self, row: ResultRow) -> None:
        error = str(row.error)
        if len(self.first_errors) < ERRORS_SHOWN:
            self.first_errors.append((row.id, error[:1000]))
        kind = re.sub(r"\d+", "N", error[:100].partition("\n")[0])
        is_listed = kind in self.error_kinds or len(self.error_kinds) < _ERROR_KINDS
        self.error_kinds[kind if is_listed else "(all other errors)"] += 1

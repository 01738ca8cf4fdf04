"""One pass over a run's results, keeping what its report and its line in a table need."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from fr_hpc.errors import InputError
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.labelling.labels import GivenLabels
from fr_hpc.reports.scoring.accuracy import Scorer
from fr_hpc.reports.scoring.gold import Gold
from fr_hpc.reports.totals import Totals
from fr_hpc.tasks.factcheck.rows import ResultRow

ERRORS_SHOWN = 100
_ERROR_KINDS = 20


class Digest:
    """`also` gets each row and its offset, so that a caller needs no pass of its own."""

    def __init__(
        self, results: Finished, also: Callable[[int, ResultRow], None] = lambda *_: None
    ) -> None:
        self.results = results
        self.timings = results.timings()
        self.totals = Totals()
        self.error_kinds: Counter[str] = Counter()
        self.first_errors: list[tuple[Any, str]] = []
        self.label_problem: str | None = None
        scorer, labels = Scorer(), GivenLabels((), Gold(), need_random=True)
        for offset, row in results.rows_with_offsets():
            self.totals.add(row)
            also(offset, row)
            if not row.ok:
                self._add_error(row)
            if self.label_problem is None:
                try:
                    scorer.add(row, labels.of(results, row))
                except InputError as error:  # the rest of the report doesn't rest on labels
                    self.label_problem = str(error)
        accuracy = scorer.finish()
        self.accuracy = accuracy if accuracy.scored and self.label_problem is None else None

    def _add_error(self, row: ResultRow) -> None:
        error = str(row.error)
        if len(self.first_errors) < ERRORS_SHOWN:
            self.first_errors.append((row.id, error[:1000]))
        kind = re.sub(r"\d+", "N", error[:100].partition("\n")[0])
        is_listed = kind in self.error_kinds or len(self.error_kinds) < _ERROR_KINDS
        self.error_kinds[kind if is_listed else "(all other errors)"] += 1

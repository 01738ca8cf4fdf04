"""Pass or fail by the share of grounded claims, for CI."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fr_hpc.tasks.factcheck.rows import ResultRow


class Grounding(NamedTuple):
    grounded: int
    claims: int
    silent: int  # answers with no claim
    lost: int = 0  # records with an error or with no row
    lost_claims: int = 0  # the claims that they count as, none of them grounded

    @classmethod
    def of(cls, rows: Iterable[ResultRow], records: int) -> "Grounding":
        """A lost record counts as an average answer, or as a longer one if its text is longer."""
        counts, chars, failed = Counter[str](), 0, []
        for row in rows:
            counts.update(row.counts)
            if row.ok:
                chars += len(row.text)
            else:
                failed.append((len(row.text), len(row.input.get("claims") or ())))
        answers, claims = counts["answers"], counts["claims"]
        failed += [(0, 0)] * (records - answers - len(failed))
        average, density = claims / (answers or 1), claims / (chars or 1)
        sizes = (math.ceil(max(1, given, average, density * length)) for length, given in failed)
        return cls(counts["grounded"], claims, counts["without_claims"], len(failed), sum(sizes))

    def verdict(self, least: float) -> tuple[bool, str]:
        """Whether it passes, and a sentence that says why."""
        passes, message = False, "Failed: no claim was checked."
        if self.claims:
            total = self.claims + self.lost_claims
            passes = self.grounded / total >= least
            # Rounded down, so that a failing share never reads as the one that was asked for.
            percent = 1000 * self.grounded // total / 10
            message = (
                f"{'Passed' if passes else 'Failed'}: {self.grounded:,} of {total:,} claims are "
                f"grounded ({percent}%), and --fail-under asks for {100 * least:g}%."
            )
        message += f" Answers that stated nothing: {self.silent:,}."
        if self.lost:
            message += (
                f" Records without a result: {self.lost:,}, counted as {self.lost_claims:,} "
                "ungrounded claims."
            )
        return passes, message

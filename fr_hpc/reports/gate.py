"""Pass or fail by the share of grounded claims, for CI."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from fr_hpc.reports.finished import Row


class Grounding(NamedTuple):
    grounded: int
    claims: int
    silent: int  # answers with no claim
    lost: int = 0  # records with an error or with no row
    lost_claims: int = 0  # the claims that they count as, none of them grounded

    @classmethod
    def of(cls, rows: Iterable[Row], records: int) -> "Grounding":
        """A lost record counts as an average answer, or as a longer one if its text is longer."""
        grounded = claims = silent = answers = chars = 0
        failed = []
        for row in rows:
            record = row.get("input", {})
            length = len(record.get("text") or "")
            if row["status"] != "ok":
                failed.append((length, len(record.get("claims") or ())))
                continue
            answers += 1
            silent += not row["claims"]
            chars += length
            claims += len(row["claims"])
            grounded += sum(claim["grounded"] for claim in row["claims"])
        failed += [(0, 0)] * (records - answers - len(failed))
        average, density = claims / (answers or 1), claims / (chars or 1)
        sizes = (math.ceil(max(1, given, average, density * length)) for length, given in failed)
        return cls(grounded, claims, silent, len(failed), sum(sizes))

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

"""The answers and claims whose verdicts differ between two runs."""

from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fr_hpc.errors import UsageError
from fr_hpc.reports.comparing.method import judging_differences
from fr_hpc.reports.diffing.matching import ABSENT, Integers, RowIndex, match_answers, match_claims
from fr_hpc.reports.finished import Finished
from fr_hpc.tasks.factcheck.rows import VERDICTS, ResultRow, quotations_of, verdict_of
from fr_hpc.validation.results import ClaimResult

# In the order in which they are listed. "changed" is from one kind of flag to the other.
CLAIM_CHANGES = ("broken", "new", "changed", "mended", "gone")
ANSWER_CHANGES = {
    "worse": "passed before and flagged now",
    "lost": "passed before and without a result now",
    "better": "flagged before and passed now",
    "silent": "with no claim any more",
    "same": "flagged or passed as before",
    "new": "new",
    "gone": "gone",
    "not_compared": "not compared, for an error or a missing row",
}


class ClaimInRow(NamedTuple):
    row: ResultRow
    claim: ClaimResult
    number: int

    def to_dict(self) -> dict[str, Any]:
        claim = self.claim
        quotations = [
            {"text": quoted.shown, "source_id": quoted.source_id, "place": place}
            for quoted, _, place in quotations_of(claim)
        ]
        told = {"claim": claim.claim, "verdict": verdict_of(claim), "reason": claim.reason}
        return {"id": self.row.id, "claim_number": self.number, **told, "quotations": quotations}


class ClaimChange(NamedTuple):
    kind: str
    answer: str  # what became of its answer
    row: ResultRow  # the newer one
    old: ClaimInRow | None
    new: ClaimInRow | None

    @property
    def is_listed(self) -> bool:
        """A grounded claim that came or went is only counted."""
        return any(side and not side.claim.grounded for side in (self.old, self.new))

    def to_dict(self) -> dict[str, Any]:
        sides = {"old": self.old and self.old.to_dict(), "new": self.new and self.new.to_dict()}
        return {"id": self.row.id, "change": self.kind, "answer": self.answer, **sides}


class RunDiff:
    """It keeps the counts and where the changed rows lie. `changes` reads those rows again."""

    def __init__(self, old: Finished, new: Finished) -> None:
        self.old, self.new = old, new
        self.claims, self.answers = (
            dict.fromkeys(CLAIM_CHANGES, 0),
            dict.fromkeys(ANSWER_CHANGES, 0),
        )
        self.listed = dict.fromkeys(CLAIM_CHANGES, 0)
        self._offsets = {kind: array("q") for kind in CLAIM_CHANGES}
        before, after = RowIndex(old), RowIndex(new)
        self._is_partial = bool(before.missing), bool(after.missing)
        self.fell_silent = before.has_claims and not after.has_claims
        partners = match_answers(before, after)
        paired = np.flatnonzero(partners != ABSENT)
        if not len(paired):
            raise UsageError(
                f"{old.name} and {new.name} have no record in common. Give a record the same id "
                "in both, or set unrelated runs side by side with `frhpc compare`."
            )
        self.warnings = [
            f"{results.name} is partial: {index.missing:,} of its records have no row yet."
            for results, index in ((old, before), (new, after))
            if index.missing
        ]
        if moved := np.count_nonzero(before.ids[partners[paired]] != after.ids[paired]):
            self.warnings.append(
                f"The records are only numbered, and {moved:,} have moved. They are matched by "
                "question, text and order. Give them ids to be sure."
            )
        verdicts = after.verdicts[paired]
        same = paired[(before.verdicts[partners[paired]] == verdicts) & (verdicts != ABSENT)]
        self.answers["same"] = len(same)
        pairs = np.c_[np.append(before.offsets, ABSENT)[partners], after.offsets]
        gone = np.delete(before.offsets, partners[paired])
        self._count(np.r_[np.delete(pairs, same, 0), np.c_[gone, np.full_like(gone, ABSENT)]])

    def _count(self, pairs: Integers) -> None:
        for offsets, (answer, changes) in zip(pairs, self._read(pairs), strict=True):
            self.answers[answer] += 1
            for change in changes:
                self.claims[change.kind] += 1
                self.listed[change.kind] += change.is_listed
            for kind in {change.kind for change in changes if change.is_listed}:
                self._offsets[kind].extend(offsets)

    def _read(self, pairs: Integers) -> Iterator[tuple[str, list[ClaimChange]]]:
        """For each pair of offsets, what became of the answer and of its claims."""
        sides = [
            results.rows_at(at for at in offsets if at != ABSENT)
            for results, offsets in zip((self.old, self.new), pairs.T, strict=True)
        ]
        for offsets in pairs:
            old, new = (None if offsets[n] == ABSENT else next(sides[n]) for n in (0, 1))
            answer = self._answer_change(old, new)
            is_compared = answer not in ("lost", "not_compared")
            yield answer, list(_claim_changes(answer, old, new)) if is_compared else []

    def _answer_change(self, old: ResultRow | None, new: ResultRow | None) -> str:
        if not old.ok if old else self._is_partial[0]:
            return "not_compared"
        if not new.ok if new else self._is_partial[1]:
            return "lost" if old and not old.counts["flagged"] else "not_compared"
        if not (old and new):
            return "gone" if old else "new"
        if old.claims and not new.claims:
            return "silent"
        return ("same", "worse", "better")[new.counts["flagged"] - old.counts["flagged"]]

    def changes(self, *kinds: str) -> Iterator[ClaimChange]:
        """The worst kind first, and within a kind in the order of the records."""
        for kind in kinds or CLAIM_CHANGES:
            pairs = np.frombuffer(self._offsets[kind], np.int64).reshape(-1, 2)
            for _, changes in self._read(pairs):
                yield from (
                    change for change in changes if change.kind == kind and change.is_listed
                )

    def summary(self) -> dict[str, Any]:
        """All of `frhpc diff --json` but its `changes`."""
        return {
            "old": self.old.name,
            "new": self.new.name,
            "is_worse": bool(self.answers["worse"] or self.answers["lost"] or self.fell_silent),
            "claims": self.claims,
            "answers": self.answers,
            "differences": judging_differences(self.old, self.new),
            "warnings": self.warnings,
        }


def _claim_changes(
    answer: str, old: ResultRow | None, new: ResultRow | None
) -> Iterator[ClaimChange]:
    """A group of claims counts as its worst, so splitting a sentence otherwise changes nothing."""
    row = new or old
    assert row
    before, after = (
        [ClaimInRow(each, claim, n) for n, claim in enumerate(each.claims, 1)] if each else []
        for each in (old, new)
    )
    for in_old, in_new in match_claims([c.claim for c in before], [c.claim for c in after]):
        olds, news = [before[at] for at in in_old], [after[at] for at in in_new]
        if not (olds and news):
            yield from (ClaimChange("gone", answer, row, each, None) for each in olds)
            yield from (ClaimChange("new", answer, row, None, each) for each in news)
            continue
        was, now = min(olds, key=_rank), min(news, key=_rank)
        if now.claim.grounded:
            flagged = (each for each in olds if not each.claim.grounded)
            yield from (ClaimChange("mended", answer, row, each, now) for each in flagged)
        elif was.claim.grounded:
            flagged = (each for each in news if not each.claim.grounded)
            yield from (ClaimChange("broken", answer, row, was, each) for each in flagged)
        elif _rank(was) != _rank(now):
            yield ClaimChange("changed", answer, row, was, now)


def _rank(each: ClaimInRow) -> int:
    return VERDICTS.index(verdict_of(each.claim))

"""Which answer of one run is which of another, and which of their claims say the same thing."""

import re
from array import array
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.fuzz import ratio

from fr_hpc.reports.finished import Finished
from fr_hpc.text.terms import term_set
from fr_hpc.validation.results import ClaimResult

ABSENT = -1
_LEAST_LIKENESS = 0.66  # two words of three
_NUMBER = re.compile(r"([1-9]\d{0,17})(#.*)?")
Integers = NDArray[np.int64]


class RowIndex:
    """Hashes that stand for a run's rows, so that millions of them fit in memory."""

    def __init__(self, results: Finished) -> None:
        results.require_factcheck()
        packed, self.is_numbered, self.has_claims = array("q"), True, False
        for position, (offset, row) in enumerate(results.rows_with_offsets(), 1):
            number = _NUMBER.fullmatch(str(row.id))
            self.is_numbered &= bool(number and int(number[1]) <= position)
            self.has_claims |= bool(row.claims)
            question = str(row.input.get("question"))
            verdicts = hash(tuple((c.claim, c.polarity) for c in row.claims)) if row.ok else ABSENT
            packed.extend((offset, verdicts, *map(hash, (str(row.id), question))))
            packed.append(hash((question, row.text)))
        columns = np.frombuffer(packed, np.int64).reshape(-1, 5).T
        self.offsets, self.verdicts, self.ids, self.questions, self.answers = columns
        self.missing = max(0, results.run.manifest.records - len(self.ids))


def match_answers(old: RowIndex, new: RowIndex) -> Integers:
    """For each row of `new`, the position of its row in `old`, or ABSENT.

    Records without ids were numbered, and one more in the middle shifts the rest. So numbered
    records go by their question and text, and those that are left by their question and order.
    """
    by_content = [(old.answers, new.answers), (old.questions, new.questions)]
    partners = np.full(len(new.ids), ABSENT)
    for ours, theirs in by_content if old.is_numbered and new.is_numbered else [(old.ids, new.ids)]:
        left = np.setdiff1d(np.arange(len(ours)), partners), np.flatnonzero(partners == ABSENT)
        keys = _told_apart(ours[left[0]]), _told_apart(theirs[left[1]])
        _, in_old, in_new = np.intersect1d(*keys, return_indices=True)
        partners[left[1][in_new]] = left[0][in_old]
    return partners


def _told_apart(keys: Integers) -> Integers:
    """Each key plus the number of times that it came before, so that repeats match in order."""
    order = keys.argsort(kind="stable")
    repeats = np.empty_like(keys)
    repeats[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return keys + repeats


def match_claims(
    old: Sequence[ClaimResult], new: Sequence[ClaimResult]
) -> Iterator[tuple[list[int], list[int]]]:
    """Groups of the old and the new claims that say the same thing, by their positions.

    Equal claims pair up. Each of the others joins the one most like it on the other side, so a
    sentence and the facts that it was split into make one group. A claim like none stands alone.
    """
    sides, texts = (old, new), ([c.claim for c in old], [c.claim for c in new])
    left = set(range(len(old))), set(range(len(new)))
    for i, j, size in SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks():
        for step in range(size):
            left[0].remove(i + step)
            left[1].remove(j + step)
            yield [i + step], [j + step]
    groups = {(side, at): frozenset([(side, at)]) for side in (0, 1) for at in sorted(left[side])}
    for side, at in list(groups):
        others = ((_likeness(sides[side][at], sides[1 - side][n]), n) for n in left[1 - side])
        likeness, nearest = max(others, default=(0, 0))
        if likeness >= _LEAST_LIKENESS:
            joined = groups[side, at] | groups[1 - side, nearest]
            groups |= dict.fromkeys(joined, joined)
    for group in map(sorted, dict.fromkeys(groups.values())):
        yield [at for side, at in group if side == 0], [at for side, at in group if side == 1]


def _likeness(one: ClaimResult, other: ClaimResult) -> float:
    """Their shared words or letters. Claims from the same sentence are alike whatever they say."""
    ours, theirs = term_set(one.claim), term_set(other.claim)
    words = len(ours & theirs) / max(2, min(len(ours), len(theirs)))
    letters = ratio(one.claim, other.claim) / 100
    same_sentence = bool(one.original_sentence and one.original_sentence == other.original_sentence)
    return same_sentence + max(words, letters) + letters / 1000  # which settles ties

"""What the page keeps of each row as it goes by: its charts' figures, and which answers to show."""

import heapq
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from fr_hpc.reports.totals import TotalsByField
from fr_hpc.tasks.factcheck.rows import FAULTS, MARKS, ResultRow

BINS = 10
DOCUMENTS_SHOWN = 6
_KINDS_TO_MEND = (*FAULTS, "abstained", *MARKS)
_Badness = tuple[float, ...]  # in a heap, it ends with the row's offset, negated


def contradicting_documents(row: ResultRow) -> list[str]:
    """One for each contradicted claim. A context without an id is no document that has a name."""
    names = (claim.source_id for claim in row.claims if claim.contradiction)
    return [name for name in names if name and not re.fullmatch(r"context-\d+", name)]


class Overview:
    """`size` is the most answers that the page shows."""

    def __init__(self, size: int, group_by: Sequence[str]) -> None:
        self.histogram = [0] * BINS
        self.groups = TotalsByField(group_by)
        self.documents: Counter[str] = Counter()
        self._size, self._random = size, random.Random(0)
        self._worst: list[_Badness] = []
        self._sample: list[tuple[float, _Badness]] = []
        self._examples: dict[tuple[str, str], list[_Badness]] = defaultdict(list)

    def add(self, offset: int, row: ResultRow) -> None:
        self.groups.add(row)
        if not row.ok:
            return
        if row.claims:
            self.histogram[min(int(row.overall_score * BINS), BINS - 1)] += 1
        badness, counts = (*badness_of(row), -offset), row.counts
        filters = [("kind", kind) for kind in _KINDS_TO_MEND if kind in counts]
        if "contradicted" in counts:
            self.documents.update(documents := contradicting_documents(row))
            filters += [("document", name) for name in set(documents)]
        for each in filters:
            _keep_largest(self._examples[each], 1 + self._size // 40, badness)
        # The worst may all score 0, so a quarter of the places go to a random sample of the rest.
        if other := _keep_largest(self._worst, self._size - self._size // 4, badness):
            _keep_largest(self._sample, self._size // 4, (self._random.random(), other))

    def selection(self) -> dict[int, str]:
        """Why each answer is shown, by where its row starts. The most needed come first.

        Each filter gets its worst examples, or a large run's would find nothing to show.
        """
        filters = [("kind", kind) for kind in _KINDS_TO_MEND]
        filters += [("document", name) for name, _ in self.documents.most_common(DOCUMENTS_SHOWN)]
        turns = zip_longest(*(sorted(self._examples[each], reverse=True) for each in filters))
        examples = [*dict.fromkeys(b for turn in turns for b in turn if b)][: self._size // 4]
        sample = [badness for _, badness in self._sample if badness not in examples]
        worst = [
            badness for badness in sorted(self._worst, reverse=True) if badness not in examples
        ]
        worst = worst[: self._size - len(examples) - len(sample)]
        parts = {"example": examples, "worst": worst, "sample": sample}
        return {-int(badness[-1]): why for why, part in parts.items() for badness in part}


def badness_of(row: ResultRow) -> _Badness:
    """Flagged answers come first, then abstentions, then the retriever's misses."""
    counts = row.counts
    return (
        counts["flagged"],
        0 if counts["flagged"] else 2 * counts["abstained"] + ("retriever_missed" in counts),
        -row.overall_score,
        counts["contradicted"],
        counts["ungrounded"],
        row.best_passage.similarity if row.best_passage else 0,  # likelier to have had an answer
    )


def _keep_largest(heap: list[Any], size: int, item: Any) -> Any:
    """Returns the item that drops out, if any."""
    return heapq.heappush(heap, item) if len(heap) < size else heapq.heappushpop(heap, item)

"""Several people's labels for the same claims: their majority, their agreement and their ties."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from fr_hpc.reports.scoring.gold import Labels, is_hallucinated
from fr_hpc.reports.tables import cell, clip
from fr_hpc.tasks.factcheck.rows import ResultRow

T = TypeVar("T")
TIES_SHOWN = 20


class Alpha(msgspec.Struct):
    alpha: float | None  # None where all the labels are the same one
    n: int  # the claims or answers that several people labelled


class Tie(msgspec.Struct):
    id: Any
    checksum: str
    claim_number: int | None  # None for a whole answer
    text: str
    labels: dict[str, Any]  # by file


class Agreement(msgspec.Struct):
    claims: Alpha
    answers: Alpha
    ties: list[Tie]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield (
            f"Agreement of the labellers, as Krippendorff's alpha: {cell(self.claims.alpha)} on "
            f"{self.claims.n:,} claims, and {cell(self.answers.alpha)} on {self.answers.n:,} "
            "answers. The majority decides."
        )
        if self.ties:
            yield f"Ties, left out until a label is changed or added: {len(self.ties):,}."
        for tie in self.ties[:TIES_SHOWN]:
            number = f", claim {tie.claim_number}" if tie.claim_number else ""
            said = "; ".join(f"{person}: {cell(label)}" for person, label in tie.labels.items())
            yield f"  {tie.id}{number}: {clip(tie.text, 200)}\n    {said}"
        if self.ties[TIES_SHOWN:]:
            yield "  --json lists them all."


class Votes:
    """Everything is kept by the answer's checksum, so that one in several runs counts once."""

    def __init__(self) -> None:
        self._claims: dict[object, dict[str, str]] = {}
        self._answers: dict[object, dict[str, bool]] = {}
        self._ties: dict[object, Tie] = {}

    def majority(self, checksum: str, row: ResultRow, given: Mapping[str, Labels]) -> Labels:
        aligned = {
            who: its.claims for who, its in given.items() if len(its.claims) == len(row.claims)
        }
        claims, two_way = [], []
        for at, claim in enumerate(row.claims):
            votes = {who: label for who, labels in aligned.items() if (label := labels[at])}
            coarse = {who: v if v == "supports" else "unsupported" for who, v in votes.items()}
            if "unsupported" in votes.values():  # which agrees with either kind of flag
                votes = coarse
            self._claims[checksum, claim.claim, at] = votes
            claims.append(_most(votes))
            two_way.append(_most(coarse))
            if votes and not claims[-1]:
                self._ties[checksum, at] = Tie(row.id, checksum, at + 1, claim.claim, votes)
        said = {who: its.hallucinated for who, its in given.items() if its.hallucinated is not None}
        self._answers[checksum] = said
        if (hallucinated := _most(said)) is None and said:
            hallucinated = is_hallucinated(two_way)
            if hallucinated is None and not any(
                (checksum, n) in self._ties for n in range(len(claims))
            ):
                self._ties[checksum] = Tie(row.id, checksum, None, row.text, said)
        sources = set().union(*(its.sources for its in given.values()))
        # Labels that fit no claims are passed on, to be counted as such.
        longest = max((its.claims for its in given.values()), key=len)
        is_random = all(its.is_random for its in given.values())
        return Labels(claims if aligned else longest, sources, hallucinated, is_random=is_random)

    def agreement(self) -> Agreement | None:
        if not self._answers:
            return None
        return Agreement(_alpha(self._claims), _alpha(self._answers), list(self._ties.values()))


def _most(votes: Mapping[str, T]) -> T | None:
    top = Counter(votes.values()).most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None


def _alpha(votes: Mapping[object, Mapping[str, object]]) -> Alpha:
    from nltk.metrics.agreement import AnnotationTask

    shared = [each for each in votes.values() if len(each) > 1]
    data = [(who, n, label) for n, each in enumerate(shared) for who, label in each.items()]
    varies = len({label for _, _, label in data}) > 1
    return Alpha(AnnotationTask(data).alpha() if varies else None, len(shared))

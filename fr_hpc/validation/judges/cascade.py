"""Several judges as one: the first reads every claim, and each next only what is still in doubt."""

from collections.abc import Sequence

from fr_hpc.clock import BusyClock
from fr_hpc.validation.judges.base import BaseJudge, Found
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.settings import CheckSettings


class Cascade(BaseJudge):
    def __init__(self, judges: Sequence[BaseJudge], settings: CheckSettings) -> None:
        super().__init__(", ".join(judge.name for judge in judges), settings)
        self._judges = list(judges)
        self.is_embedded = all(judge.is_embedded for judge in judges)
        self.is_two_way = all(judge.is_two_way for judge in judges)
        self.knows_only_english = any(judge.knows_only_english for judge in judges)
        self._clocks = {judge.name: BusyClock() for judge in judges}

    @property
    def members(self) -> list[BaseJudge]:
        return self._judges

    @property
    def member_seconds(self) -> dict[str, float]:
        return {name: clock.busy_s for name, clock in self._clocks.items()}

    def weights(self) -> list[str]:
        return [model for judge in self._judges for model in judge.weights()]

    def load(self) -> None:
        for judge in self._judges:
            judge.load()

    async def weigh(self, found: Sequence[Found]) -> list[list[Evidence]]:
        """A later judge's evidence replaces that of the judge who was in doubt."""
        evidence: list[list[Evidence]] = [[] for _ in found]
        in_doubt = [n for n, (_, chunks) in enumerate(found) if chunks]
        # A two-way judge can't tell whether a claim that it rejects is contradicted. The next
        # three-way judge is asked that, but may not ground the claim.
        rejected: list[int] = []
        for judge in self._judges:
            asked = in_doubt if judge.is_two_way else in_doubt + rejected
            with self._clocks[judge.name].running():
                weighed = dict(
                    zip(asked, await judge.weigh([found[n] for n in asked]), strict=True)
                )
            for n in in_doubt:
                evidence[n] = weighed[n]
            if judge.is_two_way:
                rejected += [n for n in in_doubt if self._is_rejected(evidence[n])]
            else:
                for n in rejected:
                    evidence[n] += filter(_speaks_against, weighed[n])
                rejected = []
            in_doubt = [n for n in in_doubt if self._is_in_doubt(evidence[n])]
        return evidence

    def _is_rejected(self, evidence: list[Evidence]) -> bool:
        return all(e.supports <= self.settings.cascade_doubt[0] for e in evidence)

    def _is_in_doubt(self, evidence: list[Evidence]) -> bool:
        """Whether the strongest support or contradiction is middling, or both are strong."""
        low, high = self.settings.cascade_doubt
        weaker, stronger = sorted(
            (
                max((e.supports for e in evidence), default=0.0),
                max((e.contradicts for e in evidence), default=0.0),
            )
        )
        return low < stronger < high or weaker > 0.5


def _speaks_against(evidence: Evidence) -> bool:
    return evidence.contradicts > max(evidence.supports, evidence.unrelated)

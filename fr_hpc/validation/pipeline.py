"""A text's way to its verdicts: claims, then for each a search, a judgment and a decision."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fr_hpc.errors import ExtractionError, FrhpcError
from fr_hpc.loops import PerLoop, Slots, all_or_none
from fr_hpc.validation.claims.given import locate
from fr_hpc.validation.claims.sentences import sentence_claims
from fr_hpc.validation.evidence.search import Places
from fr_hpc.validation.judges import BaseJudge
from fr_hpc.validation.results import ClaimResult, Evidence, FactCheckResult
from fr_hpc.validation.roles import Claim, Extractor
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import decide, summarise

CLAIMS_PER_GROUP = 32  # of one text, searched and judged together


class Pipeline:
    def __init__(self, extractor: Extractor | None, judge: BaseJudge, settings: CheckSettings):
        self.extractor, self.judge, self.settings = extractor, judge, settings
        self.clocks = {stage: _Clock() for stage in ("claims", "evidence", "judge")}
        self.claims_checked = 0
        self._slots = PerLoop(lambda: Slots(settings.max_concurrent))

    async def claims(
        self, text: str, question: str | None, given: Sequence[str | Claim] | None
    ) -> list[Claim]:
        with self.clocks["claims"].running():
            if given is not None:
                return locate(given, text)
            if self.extractor is None:
                return sentence_claims(text)
            try:
                async with self._slots.get().hold(1):
                    return locate(list(await self.extractor.extract(text, question)), text)
            except FrhpcError:
                raise
            except Exception as error:
                problem = f"Extracting claims failed with {type(error).__name__}: {error}"
                raise ExtractionError(problem) from error

    async def verdicts(self, text: str, claims: list[Claim], places: Places) -> FactCheckResult:
        size = CLAIMS_PER_GROUP
        if not self.judge.is_embedded:
            size = min(size, self.settings.max_concurrent)
        groups = await all_or_none(
            self._check(text, claims[at : at + size], places) for at in range(0, len(claims), size)
        )
        self.claims_checked += len(claims)
        return summarise(text, [each for group in groups for each in group], places.unknown())

    async def _check(self, text: str, claims: list[Claim], places: Places) -> list[ClaimResult]:
        """Search ever more widely, for the claims that are not yet grounded."""
        results = [decide(claim, text, [], self.settings) for claim in claims]
        async with self._slots.get().hold(0 if self.judge.is_embedded else len(claims)):
            for scope in places.scopes:
                unsettled = [n for n, result in enumerate(results) if not result.grounded]
                texts = [claims[n].text for n in unsettled]
                chunks = await places.find(scope, texts)
                with self.clocks["judge"].running():
                    weighed = await self.judge.weigh(list(zip(texts, chunks, strict=True)))
                with self.clocks["evidence"].running():
                    for n, found in zip(unsettled, weighed, strict=True):
                        for item in found:
                            item.scope = scope
                        evidence = _merged(results[n].evidence, found)
                        results[n] = decide(claims[n], text, evidence, self.settings)
        return results


def _merged(earlier: list[Evidence], found: list[Evidence]) -> list[Evidence]:
    """A wider search finds much of what a narrower one did."""
    seen = {(e.database_name, e.source_id, e.passage) for e in earlier}
    return earlier + [e for e in found if (e.database_name, e.source_id, e.passage) not in seen]


class _Clock:
    """Adds up the time during which at least one caller is inside."""

    def __init__(self) -> None:
        self._inside = 0
        self._since = self._total_s = 0.0

    @property
    def busy_s(self) -> float:
        return self._total_s + (time.perf_counter() - self._since if self._inside else 0.0)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._total_s, self._since = self.busy_s, time.perf_counter()
        self._inside += 1
        try:
            yield
        finally:
            self._total_s, self._since = self.busy_s, time.perf_counter()
            self._inside -= 1

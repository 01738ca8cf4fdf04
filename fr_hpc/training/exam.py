"""Check the answers that were kept back with the judge before and after, as a run would."""

import logging
from collections.abc import Callable, Sequence

import msgspec

from fr_hpc.errors import CheckError, UntrustedError
from fr_hpc.loops import Slots, all_or_none
from fr_hpc.reports.fit.regression import MIN_OF_A_CLASS, Example, fit_to, using
from fr_hpc.training.answers import LabelledAnswer
from fr_hpc.training.student import with_weights
from fr_hpc.validation.judges.known_pairs import Watch
from fr_hpc.validation.results import ClaimResult
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import decide

log = logging.getLogger(__name__)

ANSWERS_AT_ONCE = 16

Verdicts = list[list[ClaimResult]]  # for each answer; none where it could not be checked


class Setting(msgspec.Struct):
    """How one of the runs checked its answers."""

    stores: tuple[str, ...]
    settings: CheckSettings
    is_by_base: bool  # Its judge is the one that training starts from, so its evidence serves.


class Exam:
    def __init__(
        self,
        kind: str,
        runs: Sequence[Setting],
        device: str | None,
        on_claims: Callable[[int], None],
    ) -> None:
        self._kind, self._runs, self._device, self._on_claims = kind, runs, device, on_claims

    async def before(self, model: str, answers: Sequence[LabelledAnswer]) -> Verdicts:
        unheard = [each for each in answers if not self._runs[each.run].is_by_base]
        fresh = iter(await self.check(model, unheard))
        return [
            _decided(each.claims, run.settings)
            if (run := self._runs[each.run]).is_by_base
            else next(fresh)
            for each in answers
        ]

    async def check(self, model: str, answers: Sequence[LabelledAnswer]) -> Verdicts:
        from fr_hpc.store import LocalVectorDB
        from fr_hpc.validation import FactChecker

        checkers, slots = {}, Slots(ANSWERS_AT_ONCE)
        for number in {answer.run for answer in answers}:
            run = self._runs[number]
            settings = msgspec.structs.replace(run.settings, device=self._device)
            checkers[number] = FactChecker(
                [LocalVectorDB(path, device=self._device, create=False) for path in run.stores],
                judge=with_weights(self._kind, model, settings),
                **msgspec.structs.asdict(settings),
            )

        async def check(answer: LabelledAnswer) -> list[ClaimResult]:
            claims = [Claim(claim.claim, claim.span) for claim in answer.claims]
            try:
                async with slots.hold(1):
                    result = await checkers[answer.run].check_async(**answer.record, claims=claims)
            except CheckError as error:  # such as a claim that only a larger teacher could read
                log.warning("An answer is left out of the figures: %s", error)
                return []
            finally:
                self._on_claims(len(claims))
            return result.claims

        return await all_or_none(map(check, answers))

    def calibrated(
        self, answers: Sequence[LabelledAnswer], heard: Verdicts, kept: Verdicts
    ) -> Verdicts | None:
        """`kept` under the fit that `frhpc calibrate` would make from the other answers."""
        examples = [
            Example(number, [claim.evidence], label)
            for number, (answer, claims) in enumerate(zip(answers, heard, strict=True))
            for claim, label in zip(claims, answer.labels, strict=False)
        ]
        true = sum(each.label == "supports" for each in examples)
        if min(true, len(examples) - true) < MIN_OF_A_CLASS:
            return None
        settings = self._runs[0].settings
        settings = using(fit_to(examples, {self._kind: ""}, settings), settings)
        return [_decided(claims, settings) for claims in kept]

    async def fault_on_known_pairs(self, model: str) -> str | None:
        settings = msgspec.structs.replace(self._runs[0].settings, device=self._device)
        try:
            await Watch(with_weights(self._kind, model, settings)).quiz()
        except UntrustedError as error:
            return str(error).partition("\n")[0].partition(". ")[2]
        return None


def _decided(claims: Sequence[ClaimResult], settings: CheckSettings) -> list[ClaimResult]:
    return [decide(Claim(claim.claim, None), "", claim.evidence, settings) for claim in claims]

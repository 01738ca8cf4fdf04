"""Pairs with known answers, which show in a run that a judge still tells true from false."""

import asyncio
import itertools
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fr_hpc.errors import BackendError, UntrustedError
from fr_hpc.loops import all_or_none
from fr_hpc.validation.judges.base import BaseJudge
from fr_hpc.validation.judges.memory import PairMemory, checked
from fr_hpc.validation.roles import Pair, Probabilities

if TYPE_CHECKING:
    from fr_hpc.servers import Server

log = logging.getLogger(__name__)

PAIRS_BETWEEN_TRIALS = 200
MOST_SHARES = 8  # of that number, so that trials stay cheap in a worker with many processes
FIRM_NO = 0.2  # Support below this is a no. Between it and the judge's threshold is no answer.
_FACTS = (
    "The bridge is made of steel.",
    "Our library closes early on Fridays.",
    "Wild geese fly south in autumn.",
)
# Each fact supports itself, and says nothing of the next.
SUPPORTED = [Pair(fact, fact) for fact in _FACTS]
UNSUPPORTED = [Pair(*facts) for facts in itertools.pairwise([*_FACTS, _FACTS[0]])]


class Watch:
    """Tries a judge before its first pair, after each restart of its server, and now and then.

    A judge that fails raises UntrustedError from then on.
    """

    def __init__(
        self, judge: BaseJudge, server: "Server | None" = None, processes: int = 1
    ) -> None:
        self._judge, self._server = judge, server
        # Processes that share a server or a provider each count their own pairs.
        sharing = 1 if judge.is_embedded else min(processes, MOST_SHARES)
        self._pairs_between = PAIRS_BETWEEN_TRIALS // sharing
        self._passed_at: int | None = None  # the number of restarts when it last passed
        self._asked = 0  # pairs since a trial last began
        self._failure: str | None = None
        self._has_warned = False
        self._turns = itertools.cycle(zip(SUPPORTED, UNSUPPORTED, strict=True))
        self._starting = asyncio.Lock()
        judge.memory = PairMemory(self._ask)

    async def _ask(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        await self._after_any_start()
        # Only this call waits for the trial, so the judge never runs out of work.
        if self._asked and self._asked + len(pairs) > self._pairs_between:
            await self.trial()
        self._asked += len(pairs)
        answers = await self._judge.judge(pairs)
        await self._after_any_start()  # A restarted server may have answered these.
        return answers

    def _restarts(self) -> int:
        return self._server.restarts if self._server else 0

    async def _after_any_start(self) -> None:
        if self._failure:
            raise UntrustedError(self._failure)
        if self._passed_at != self._restarts():
            async with self._starting:
                if self._passed_at != self._restarts():
                    await self.trial()

    async def trial(self) -> None:
        self._asked = 0
        restarts = self._restarts()
        if not self._failure and any(await self._faults(next(self._turns))):
            # A sound judge may slip once, so it takes most of the pairs of one kind to fail it.
            for pairs in (UNSUPPORTED, SUPPORTED):
                faults = [fault for fault in await self._faults(pairs) if fault]
                if 2 * len(faults) > len(pairs):
                    self._failure = self._explain(faults[0])
                    break
        if self._failure:
            raise UntrustedError(self._failure)
        self._passed_at = restarts

    async def _faults(self, pairs: Sequence[Pair]) -> list[str | None]:
        return await all_or_none(map(self._fault, pairs))

    async def _fault(self, pair: Pair) -> str | None:
        example = f'that "{pair.passage}" supports "{pair.claim}"'
        try:
            (answer,) = await self._judge.judge([pair])
            supports = checked(answer).supports
        except BackendError:
            raise
        except Exception as error:  # a plug-in's judge can raise anything
            return f"gives no usable answer: {error}"
        says_yes = supports >= self._judge.threshold
        if pair in UNSUPPORTED:
            return f"says yes to everything, even {example} ({supports:.2f})." if says_yes else None
        if supports < FIRM_NO:
            return f"says no to everything, and denies {example} ({supports:.2f})."
        if not (says_yes or self._has_warned):
            self._has_warned = True
            log.warning("The judge '%s' is unsure %s (%.2f).", self._judge.name, example, supports)
        return None

    def _explain(self, fault: str) -> str:
        return (
            f"The judge '{self._judge.name}' failed on pairs with known answers. It {fault}\n"
            "Its verdicts can't be trusted. Check its weights, chat template and server, or choose "
            "another factcheck.judge."
        )

"""Pairs with known answers, which show in a run that a judge still tells true from false."""

import asyncio
import itertools
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from fr_hpc.errors import BackendError, FrhpcError, UntrustedError
from fr_hpc.loops import all_or_none
from fr_hpc.validation.judges.base import BaseJudge
from fr_hpc.validation.judges.memory import PairMemory, checked
from fr_hpc.validation.roles import Pair, Probabilities

if TYPE_CHECKING:
    from fr_hpc.servers import Server

log = logging.getLogger(__name__)

PAIRS_BETWEEN_QUIZZES = 200
# A server takes as many requests as it has slots while it answers a quiz. So where it has many,
# the pair that finds a judge who says yes to everything is asked more often, within these limits.
MOST_REQUESTS_LOST = 300
FEWEST_PAIRS_BETWEEN = 32
FIRM_NO = 0.2  # Support below this is a no. Between it and the judge's threshold is no answer.

_FACTS = (
    "The bridge is made of steel.",
    "Our library closes early on Fridays.",
    "Wild geese fly south in autumn.",
)
# Each fact supports itself, and says nothing of the next.
SUPPORTED = [Pair(fact, fact) for fact in _FACTS]
UNSUPPORTED = [Pair(*facts) for facts in itertools.pairwise([*_FACTS, _FACTS[0]])]


class _Fault(NamedTuple):
    words: str
    is_a_change: bool = False  # The judge had this very pair right before.


class Watch:
    """Tries a judge before its first pair, after each restart of its server, and now and then.

    A judge that fails raises UntrustedError from then on.
    """

    def __init__(self, judge: BaseJudge, server: "Server | None" = None, processes: int = 1):
        self._judge, self._server = judge, server
        self._passed_at: int | None = None  # the number of restarts when it last passed
        self._pairs = [UNSUPPORTED[0], SUPPORTED[0]]  # of each kind, one that it gets right
        self._since = [0, 0]  # the user's pairs since each was last asked
        self._between = [_pairs_between(judge, server, processes), PAIRS_BETWEEN_QUIZZES]
        self._right_before: set[Pair] = set()
        self._failure: str | None = None
        self._has_warned = False
        self._starting = asyncio.Lock()
        self._early: asyncio.Task[None] | None = None
        judge.memory = PairMemory(self._ask)

    async def quiz(self, kinds: Sequence[int] = (0, 1)) -> None:
        restarts = self._restarts()
        for kind in kinds:
            self._since[kind] = 0
        if not self._failure:
            await all_or_none(map(self._try, kinds))
        if self._failure:
            raise UntrustedError(self._failure)
        if len(kinds) == len(self._pairs):
            self._passed_at = restarts

    def begin(self) -> None:
        """Hold the first quiz while the first claims are found, so that they needn't wait."""

        async def try_early() -> None:
            with suppress(FrhpcError):  # the first pair meets the same fault, and reports it
                await self._after_any_start()

        self._early = self._early or asyncio.create_task(try_early())

    async def _ask(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        await self._after_any_start()
        due = [kind for kind, since in enumerate(self._since) if since >= self._between[kind]]
        # Only this call waits for the quiz, so the judge never runs out of work.
        if due:
            await self.quiz(due)
        self._since = [since + len(pairs) for since in self._since]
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
                    await self.quiz()

    async def _try(self, kind: int) -> None:
        if not (fault := await self._fault(self._pairs[kind])):
            return
        if not fault.is_a_change:  # A sound judge may be wrong on one pair, or garble one reply.
            pairs = (UNSUPPORTED, SUPPORTED)[kind]
            faults = await all_or_none(map(self._fault, pairs))
            if 2 * faults.count(None) > len(pairs):
                self._pairs[kind] = pairs[faults.index(None)]
                return
        self._failure = self._failure or (
            f"The judge '{self._judge.name}' failed on pairs with known answers. It {fault.words}\n"
            "Its verdicts can't be trusted. Check its weights, chat template and server, or choose "
            "another factcheck.judge."
        )

    async def _fault(self, pair: Pair) -> _Fault | None:
        try:
            (answer,) = await self._judge.judge([pair])
            supports = checked(answer).supports
        except BackendError:
            raise
        except Exception as error:  # a plug-in's judge can raise anything
            return _Fault(f"gives no usable answer: {error}")
        example = f'that "{pair.passage}" supports "{pair.claim}" ({supports:.2f}).'
        says_yes, says_no = supports >= self._judge.threshold, supports < FIRM_NO
        is_a_change = pair in self._right_before
        if says_yes and pair in UNSUPPORTED:
            return _Fault(f"says yes to everything, even {example}", is_a_change)
        if says_no and pair in SUPPORTED:
            return _Fault(f"says no to everything, and denies {example}", is_a_change)
        if says_yes or says_no:
            self._right_before.add(pair)
        elif not self._has_warned:
            self._has_warned = True
            log.warning("The judge '%s' is unsure %s", self._judge.name, example)
        return None


def _pairs_between(judge: BaseJudge, server: "Server | None", processes: int) -> int:
    """For one process. Those that share a server or a provider each count their own pairs."""
    if judge.is_embedded:
        return PAIRS_BETWEEN_QUIZZES
    room = min(PAIRS_BETWEEN_QUIZZES, MOST_REQUESTS_LOST - (server.spec.slots if server else 0))
    return max(FEWEST_PAIRS_BETWEEN, room // processes)

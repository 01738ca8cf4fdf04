"""What stands between the checker and any judge: no pair twice, and no number taken on trust."""

import asyncio
import math
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Sequence

from fr_hpc.errors import FrhpcError, JudgeError
from fr_hpc.loops import PerLoop
from fr_hpc.validation.roles import Pair, Probabilities

REMEMBERED_PAIRS = 20_000
ROUNDING = 0.02  # how far from 1 three probabilities may add up

Further = Callable[[], Coroutine[None, None, int]]


class PairMemory:
    def __init__(self, judge: Callable[[Sequence[Pair]], Awaitable[list[Probabilities]]]) -> None:
        self.pairs_judged = 0
        self.judge = judge
        self._known: OrderedDict[Pair, Probabilities] = OrderedDict()
        self._remembering = threading.Lock()
        self._under_way: PerLoop[dict[Pair, asyncio.Event]] = PerLoop(dict)

    async def ask(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        under_way = self._under_way.get()
        found: dict[Pair, Probabilities] = {}
        # A pair that another check is judging is waited for. If that check fails, perhaps over a
        # pair of its own, the next turn asks again.
        while missing := [pair for pair in dict.fromkeys(pairs) if pair not in found]:
            found |= {pair: known for pair in missing if (known := self._known.get(pair))}
            others = {under_way[pair] for pair in missing if pair in under_way}
            if own := [pair for pair in missing if pair not in found and pair not in under_way]:
                done = asyncio.Event()
                under_way.update(dict.fromkeys(own, done))
                try:
                    found |= await self._ask_anew(own)
                finally:
                    for pair in own:
                        del under_way[pair]
                    done.set()
            for other in others:
                await other.wait()
        return [found[pair] for pair in pairs]

    async def ask_further(self, pair: Pair, name: str, ask: Further) -> int:
        """Another question about a pair. Only a run keeps its reply, under `name`."""
        return await ask()

    async def _ask_anew(self, pairs: list[Pair]) -> dict[Pair, Probabilities]:
        try:
            answers = list(await self.judge(pairs))
        except FrhpcError:
            raise
        except Exception as error:
            raise JudgeError(f"The judge failed with {type(error).__name__}: {error}") from error
        if len(answers) != len(pairs):
            problem = f"The judge gave {len(answers)} answers to {len(pairs)} pairs."
            raise JudgeError(problem, repr(answers))
        judged = dict(zip(pairs, map(checked, answers), strict=True))
        with self._remembering:
            self.pairs_judged += len(pairs)
            self._known.update(judged)
            while len(self._known) > REMEMBERED_PAIRS:
                self._known.popitem(last=False)
        return judged


def checked(answer: Probabilities) -> Probabilities:
    try:
        numbers = Probabilities(*map(float, answer))
    except (TypeError, ValueError, OverflowError):
        numbers = Probabilities(math.nan, math.nan, math.nan)
    if not all(0 <= number <= 1 for number in numbers) or abs(sum(numbers) - 1) > ROUNDING:
        problem = f"The judge answered {answer!r}, not three probabilities that add up to 1."
        raise JudgeError(problem, repr(answer))
    return numbers

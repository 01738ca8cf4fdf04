"""A judge and an extractor that are asked only what no earlier run has asked them."""

from collections.abc import Callable, Sequence
from typing import Any

from fr_hpc.loops import all_or_none
from fr_hpc.runs.replies import reuse_or_ask
from fr_hpc.validation.judges.memory import Further, PairMemory
from fr_hpc.validation.roles import Claim, Pair, Probabilities
from fr_hpc.validation.subject import Conversation


class ReusingMemory(PairMemory):
    """The known pairs go straight to the judge, and never through here."""

    def __init__(self, memory: PairMemory, model: Callable[[], str]) -> None:
        super().__init__(memory.judge)
        self._model = model

    async def ask(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        return await reuse_or_ask(self._model(), pairs, super().ask, Probabilities, _in_full)

    async def ask_further(self, pair: Pair, name: str, ask: Further) -> int:
        question = (*_in_full(pair), name)
        return (await reuse_or_ask(self._model(), [question], lambda _: all_or_none([ask()]), int))[
            0
        ]


def _in_full(pair: Pair) -> tuple[str, ...]:
    return str(pair.passage), pair.claim, pair.subject


class ReusingExtractor:
    def __init__(self, extractor: Any, model: Callable[[], str]) -> None:
        self._extractor, self._model = extractor, model

    async def extract(self, text: str, question: str | None = None) -> list[Claim]:
        return await self.extract_within(text, Conversation(question))

    async def extract_within(self, text: str, conversation: Conversation) -> list[Claim]:
        async def ask(_: object) -> list[list[Claim]]:
            return [await self._extractor.extract_within(text, conversation)]

        question = (text, conversation.written, conversation.turns)
        return (await reuse_or_ask(self._model(), [question], ask, list[Claim]))[0]

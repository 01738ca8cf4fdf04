"""A chat model reads all of a claim's sources together, and is then asked which of them decide."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from fr_hpc.errors import FatalRequestError, RequestError
from fr_hpc.loops import all_or_none
from fr_hpc.validation.evidence import passages
from fr_hpc.validation.evidence.passages import Passage
from fr_hpc.validation.judges.base import Found, GivenJudge
from fr_hpc.validation.prompts import MOST_SOURCES, Sources
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings

_TOO_LONG = re.compile("context|too long|tokens", re.IGNORECASE)


def given_judge(name: str, settings: CheckSettings, scorer: Any) -> GivenJudge:
    return (JointJudge if hasattr(scorer, "point_at") else GivenJudge)(name, settings, scorer)


class JointJudge(GivenJudge):
    """For a `ServedJudge`. Should its server be a decision model, that reads each chunk apart."""

    _scorer: Any
    _is_chat = False  # until the server has been asked

    async def reads_together(self) -> bool:
        self._is_chat = bool(await self._scorer.is_chat())
        return self._is_chat

    def adjusted(self, pair: Pair, raw: Probabilities) -> Probabilities:
        return self.scaled(raw) if self._is_chat else raw

    async def weigh(self, found: Sequence[Found]) -> list[list[Evidence]]:
        if not await self.reads_together():
            return await super().weigh(found)
        return await all_or_none(self._in_parts(passages.by_source(*each)) for each in found)

    async def _in_parts(self, sources: list[Passage]) -> list[Evidence]:
        """Nothing is cut off: what the server refuses as too long is judged in halves."""
        if len(sources) <= MOST_SOURCES:
            try:
                return await self._inquire(sources) if sources else []
            except RequestError as error:
                if isinstance(error, FatalRequestError) or not _TOO_LONG.search(str(error)):
                    raise
                if len(sources) == 1 and not (sources := passages.halves(sources[0])):
                    raise
        middle = len(sources) // 2
        return await self._in_parts(sources[:middle]) + await self._in_parts(sources[middle:])

    async def _inquire(self, sources: list[Passage]) -> list[Evidence]:
        """`sources` come best first. Once one is singled out, the others give no evidence."""
        claim, subject = sources[0].claim, sources[0].lines[0].chunk.subject
        # In an order that no claim changes, so that an answer's claims share a cached prefix.
        listed = sorted(sources, key=lambda each: (each.origin, each.text))
        texts = [each.text for each in listed]
        pair = self.pair(Sources.of(texts) if texts[1:] else texts[0], claim, subject)
        (raw,) = await self.memory.ask([pair])

        def evidence(read: list[Passage]) -> list[Evidence]:
            found = [e for each in read for e in each.evidence(self.name, raw, self.scaled(raw))]
            for item in found:
                item.alone = len({each.origin for each in sources}) == 1
            return found

        async def pointed_at(side: str) -> list[Passage]:
            ask = partial(self._scorer.point_at, pair, side, len(listed))
            at = await self.memory.ask_further(pair, side, ask)
            return listed[at : at + 1]

        is_supported = raw.supports >= self.threshold
        if len(sources) == 1 or not (is_supported or raw.contradicts > raw.unrelated):
            return evidence(sources)
        own, other = ("supports", "contradicts")[:: 1 if is_supported else -1]
        deciding = await pointed_at(own)
        # The joint answer hides a source that says the opposite, as an older policy may. It is
        # judged alone, so that a dispute never rests on the pointing.
        rivals = [each for each in await pointed_at(other) if each not in deciding]
        whole = sources[0]._replace(text="\n".join(texts))
        return evidence(deciding or [whole]) + await self._in_parts(rivals)

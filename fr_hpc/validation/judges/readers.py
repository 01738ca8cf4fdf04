"""How each kind of judge reads the chunks found for a claim."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fr_hpc.validation.evidence import passages
from fr_hpc.validation.evidence.passages import Passage
from fr_hpc.validation.evidence.search import Chunk
from fr_hpc.validation.judges.calibration import calibrated, pooled
from fr_hpc.validation.judges.judging import Judging
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings

# The embedded judge reads this many documents of each database, by preset. A document after the
# first must score nearly as well: a worse one adds more false verdicts than true ones.
DOCUMENTS_READ = {"default": 3, "fast": 1}
NEARLY_AS_WELL = 0.85
# It looks again, at the whole chunk, where the best passage has most of the claim's words and
# doesn't plainly support it.
PLAIN_SUPPORT = 0.9
MOST_WORDS_MISSING = 0.5


class Reading(NamedTuple):
    """A passage to be judged against a claim."""

    claim: str
    passage: Passage
    wider: Passage | None = None  # for a second look

    @property
    def pair(self) -> Pair:
        return Pair(self.passage.text, self.claim)


class ChunkReader:
    """For LLMs and decision models, which read well at length: every chunk, whole."""

    def __init__(self, judging: Judging) -> None:
        self._judging = judging

    def choose(self, claim: str, chunks: Sequence[Chunk]) -> list[Reading]:
        return [Reading(claim, passages.whole(chunk)) for chunk in chunks]

    async def read(self, readings: Sequence[Reading]) -> list[Probabilities]:
        return await self._judging.judge([reading.pair for reading in readings])


class SentenceReader:
    """For the embedded judge, which is slow and easily misled: a few sentences of a few chunks."""

    def __init__(self, judging: Judging, settings: CheckSettings) -> None:
        self._judging = judging
        self._settings = settings

    def choose(self, claim: str, chunks: Sequence[Chunk]) -> list[Reading]:
        """`chunks` come best first."""
        databases: dict[str, dict[str, list[Chunk]]] = defaultdict(lambda: defaultdict(list))
        for chunk in chunks:
            databases[chunk.database_name][chunk.document_id].append(chunk)
        readings = []
        for documents in databases.values():
            best, *others = list(documents.values())[: DOCUMENTS_READ[self._settings.preset]]
            readings.append(self._with_second_look(claim, best))
            readings += [
                Reading(claim, passages.focused(claim, other))
                for other in others
                if other[0].score >= NEARLY_AS_WELL * best[0].score
            ]
        return readings

    def _with_second_look(self, claim: str, chunks: list[Chunk]) -> Reading:
        passage = passages.focused(claim, chunks)
        is_close = passages.share_missing(claim, passage.text) < MOST_WORDS_MISSING
        if is_close and self._settings.preset == "default":
            return Reading(claim, passage, passages.whole(chunks[0]))
        return Reading(claim, passage)

    async def read(self, readings: Sequence[Reading]) -> list[Probabilities]:
        pairs = [reading.pair for reading in readings]
        answers = await self._judging.judge(pairs)
        again = {
            number: Pair(wider.text, claim)
            for number, (claim, _, wider) in enumerate(readings)
            if wider and answers[number].supports < PLAIN_SUPPORT
        }
        second_looks = await self._judging.judge(list(again.values()))
        for number, second in zip(again, second_looks, strict=True):
            answers[number] = pooled(answers[number], second)
        if not self._settings.calibrate:
            return answers
        preset = self._settings.preset
        return [calibrated(pair, raw, preset) for pair, raw in zip(pairs, answers, strict=True)]

"""The default judge: an NLI model, which is slow and easily misled, so it reads a few sentences."""

from collections import defaultdict
from collections.abc import Sequence

from fr_hpc.models.batching import Batcher
from fr_hpc.validation.evidence import passages
from fr_hpc.validation.evidence.passages import Passage
from fr_hpc.validation.evidence.search import Chunk
from fr_hpc.validation.judges.base import BaseJudge, Found
from fr_hpc.validation.judges.calibration import calibrated, pooled
from fr_hpc.validation.judges.nli_model import shared_model
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings, embedded_judge

PAIRS_PER_BATCH = 256  # sorted by length together, then cut into passes of the model
# Documents read of each database, by preset. One after the first must score nearly as well,
# since a worse one adds more false verdicts than true ones.
DOCUMENTS_READ = {"default": 3, "fast": 1}
NEARLY_AS_WELL = 0.85
# The whole chunk is read too where the best passage has most of the claim's words and doesn't
# plainly support it.
PLAIN_SUPPORT = 0.9
MOST_WORDS_MISSING = 0.5


class NLIJudge(BaseJudge):
    is_embedded = True

    def __init__(self, name: str, settings: CheckSettings) -> None:
        super().__init__(name, settings)
        self._key = (embedded_judge(settings), settings.device)
        self._batcher = Batcher(self._predict, PAIRS_PER_BATCH)

    def weights(self) -> list[str]:
        return [embedded_judge(self.settings)]

    def load(self) -> None:
        shared_model(*self._key)

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        return await self._batcher.run(pairs)

    def _predict(self, pairs: list[Pair]) -> list[Probabilities]:
        return shared_model(*self._key).predict(pairs)

    async def weigh(self, found: Sequence[Found]) -> list[list[Evidence]]:
        looks = [(n, *look) for n, each in enumerate(found) for look in self._choose(*each)]
        answers = await self.memory.ask([passage.pair for _, passage, _ in looks])
        again = {
            at: wider.pair
            for at, (_, _, wider) in enumerate(looks)
            if wider and answers[at].supports < PLAIN_SUPPORT
        }
        for at, second in zip(again, await self.memory.ask(list(again.values())), strict=True):
            answers[at] = pooled(answers[at], second)
        evidence: list[list[Evidence]] = [[] for _ in found]
        for (number, passage, _), answer in zip(looks, answers, strict=True):
            if self.settings.calibrate:
                answer = calibrated(passage.pair, answer, self.settings.preset)
            evidence[number].append(passage.evidence(answer))
        return evidence

    def _choose(self, claim: str, chunks: list[Chunk]) -> list[tuple[Passage, Passage | None]]:
        """The passages to read, each with the wider one for a second look, if it earns one."""
        databases: dict[str, dict[str, list[Chunk]]] = defaultdict(lambda: defaultdict(list))
        for chunk in chunks:
            databases[chunk.database_name][chunk.document_id].append(chunk)
        looks: list[tuple[Passage, Passage | None]] = []
        for documents in databases.values():
            best, *others = list(documents.values())[: DOCUMENTS_READ[self.settings.preset]]
            passage = passages.focused(claim, best)
            is_close = passages.share_missing(claim, passage.text) < MOST_WORDS_MISSING
            looks_again = is_close and self.settings.preset == "default"
            looks.append((passage, passages.whole(claim, best[0]) if looks_again else None))
            looks += [
                (passages.focused(claim, other), None)
                for other in others
                if other[0].score >= NEARLY_AS_WELL * best[0].score
            ]
        return looks

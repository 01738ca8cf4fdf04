"""What every judge shares. One that only scores pairs reads each chunk whole."""

from collections.abc import Sequence

from fr_hpc.validation.evidence import passages
from fr_hpc.validation.evidence.search import Chunk
from fr_hpc.validation.judges.memory import PairMemory
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Judge, Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings

Found = tuple[str, list[Chunk]]  # a claim, and the chunks found for it, best first


class BaseJudge:
    """A judge that a job can name, through the entry-point group `frhpc.judges`.

    Only `judge` must be written. Making one is cheap: weights wait for `load`.
    """

    # Whether it runs in this process. Then it forms its own batches, whatever `max_concurrent` is.
    is_embedded = False

    def __init__(self, name: str, settings: CheckSettings) -> None:
        self.name, self.settings = name, settings
        self.memory = PairMemory(self.judge)

    def weights(self) -> list[str]:
        """The hub names or folders that `frhpc stage` fetches and that a run pins."""
        return []

    def load(self) -> None:
        """Get ready to judge. It is called before the first pair, in a thread."""

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        """One answer for each pair, in order; a failure raises. Called concurrently."""
        raise NotImplementedError(f"{type(self).__name__} has no `judge` method.")

    async def weigh(self, found: Sequence[Found]) -> list[list[Evidence]]:
        """Each claim's evidence. A judge overrides this to read in its own way."""
        read = [(claim, [passages.whole(claim, c) for c in chunks]) for claim, chunks in found]
        answers = iter(await self.memory.ask([p.pair for _, each in read for p in each]))
        return [[passage.evidence(next(answers)) for passage in each] for _, each in read]


class GivenJudge(BaseJudge):
    """Any object that scores pairs: the user's own, an LLM, or a job's server."""

    def __init__(self, name: str, settings: CheckSettings, scorer: Judge) -> None:
        super().__init__(name, settings)
        self._scorer = scorer

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        return await self._scorer.judge(pairs)

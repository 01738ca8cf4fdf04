"""What every judge shares. One that only scores pairs reads each chunk whole."""

from collections.abc import Sequence

from fr_hpc.text.language import is_foreign
from fr_hpc.validation.evidence import passages
from fr_hpc.validation.evidence.chunks import Chunk
from fr_hpc.validation.judges.doubts import in_english_only
from fr_hpc.validation.judges.memory import PairMemory
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Judge, Pair, PairWithSubject, Probabilities
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.subject import Subject

NOTABLY = 0.2
_DEFAULT_BAR = CheckSettings().min_grounding_score

Found = tuple[str, list[Chunk]]  # a claim, and the chunks found for it, best first


class BaseJudge:
    """A judge that a job can name, through the entry-point group `frhpc.judges`.

    Only `judge` must be written. Making one is cheap: weights wait for `load`.
    """

    # Whether it runs in this process. Then it forms its own batches, whatever `max_concurrent` is.
    is_embedded = False
    # Whether each of a worker's task processes may make one, since it loads no weights of its own.
    suits_hosts = False
    # Then text in another language gets a warning, and no confident verdict.
    knows_only_english = False
    is_two_way = False  # It says only supported or not, so it never finds a contradiction.
    reads_subject = False  # Then each pair has its `subject`, and is judged anew for another.
    threshold = 0.5  # the support at which its own numbers mean yes

    def __init__(self, name: str, settings: CheckSettings) -> None:
        self.name, self.settings = name, settings
        self.memory = PairMemory(self.judge)

    @property
    def members(self) -> list["BaseJudge"]:
        """The judges that do its work."""
        return [self]

    @property
    def member_seconds(self) -> dict[str, float]:
        """Where it has several members, for how long each had work under way."""
        return {}

    def weights(self) -> list[str]:
        """The hub names or folders that `frhpc stage` fetches and that a run pins."""
        return []

    def load(self) -> None:
        """Get ready to judge. It is called before the first pair, in a thread."""

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        """One answer for each pair, in order; a failure raises. Called concurrently."""
        raise NotImplementedError(f"{type(self).__name__} has no `judge` method.")

    def adjusted(self, pair: Pair, raw: Probabilities) -> Probabilities:
        """How its own numbers become the probabilities that verdicts rest on."""
        return in_english_only(pair, raw) if self.knows_only_english else raw

    def scaled(self, raw: Probabilities) -> Probabilities:
        """Scale the odds of support, so that its own threshold is the default bar for grounding."""
        weighted = raw.supports * _odds(_DEFAULT_BAR) / _odds(self.threshold)
        total = weighted + 1 - raw.supports
        return Probabilities(weighted / total, raw.contradicts / total, raw.unrelated / total)

    def overruled_by(self, pair: Pair, raw: Probabilities, answer: Probabilities) -> list[str]:
        """Names, for `Evidence.doubts`, of what made `adjusted` differ much from `raw`."""
        is_lowered = self.knows_only_english and answer.unrelated > raw.unrelated + NOTABLY
        return ["other language"] if is_lowered and any(map(is_foreign, pair)) else []

    def pair(self, passage: str, claim: str, subject: Subject) -> Pair:
        """What it is asked about a passage and a claim."""
        return PairWithSubject.of(passage, claim, subject.in_words() if self.reads_subject else "")

    async def reads_together(self) -> bool:
        """Then it is offered all of a text's contexts or sources, where they are short."""
        return False

    async def weigh(self, found: Sequence[Found]) -> list[list[Evidence]]:
        """Each claim's evidence. A judge overrides this to read in its own way."""
        read = [
            (number, self.pair(passages.whole(chunk, claim), claim, chunk.subject), chunk)
            for number, (claim, chunks) in enumerate(found)
            for chunk in chunks
        ]
        answers = await self.memory.ask([pair for _, pair, _ in read])
        evidence: list[list[Evidence]] = [[] for _ in found]
        for (number, pair, chunk), raw in zip(read, answers, strict=True):
            answer = self.adjusted(pair, raw)
            item = passages.whole_evidence(pair, chunk, self.name, raw, answer)
            item.doubts += self.overruled_by(pair, raw, answer)
            evidence[number].append(item)
        return evidence


class GivenJudge(BaseJudge):
    """Any object that scores pairs: the user's own, an LLM, or a job's server."""

    def __init__(self, name: str, settings: CheckSettings, scorer: Judge) -> None:
        super().__init__(name, settings)
        self._scorer = scorer
        self.reads_subject = getattr(scorer, "reads_subject", False)

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        return await self._scorer.judge(pairs)


def _odds(chance: float) -> float:
    return chance / (1 - chance)

"""What the judges that were trained for grounding share. They say only supported, or not."""

import re
from collections.abc import Sequence

from fr_hpc.models.classifier import Classifier
from fr_hpc.text.units import split_sentences
from fr_hpc.validation.evidence.chunks import by_document
from fr_hpc.validation.evidence.reading import Reading
from fr_hpc.validation.judges.base import BaseJudge, Found
from fr_hpc.validation.judges.doubts import doubts_about, with_doubt
from fr_hpc.validation.judges.embedded import EmbeddedModel
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings


class GroundingJudge(BaseJudge):
    """A subclass names its model and writes `support`."""

    is_two_way = knows_only_english = True
    model: str  # a hub name, with "@" and its commit
    reading_chars = 2500  # of each document that was found: those that bear most on the claim
    window_words: int | None = None  # Longer evidence is split between sentences.
    word = re.compile(r"\S+")

    def __init__(self, name: str, settings: CheckSettings) -> None:
        super().__init__(name, settings)
        self.model = settings.judge_models.get(name, self.model)

    async def support(self, pairs: Sequence[Pair]) -> list[float]:
        """How likely the model finds it that each passage supports its claim."""
        raise NotImplementedError

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        windows = [
            [Pair(text, claim) for text in self.windows(passage)] for passage, claim in pairs
        ]
        chances = iter(await self.support([pair for each in windows for pair in each]))
        return [_two_way(max(next(chances) for _ in each)) for each in windows]

    def adjusted(self, pair: Pair, raw: Probabilities) -> Probabilities:
        return super().adjusted(pair, self.scaled(raw))

    async def weigh(self, found: Sequence[Found]) -> list[list[Evidence]]:
        """One long passage of each document, as these models can join facts that lie apart."""
        read = [
            (number, Reading(claim, hits).wide(self.reading_chars))
            for number, (claim, chunks) in enumerate(found)
            for hits in by_document(chunks)
        ]
        answers = await self.memory.ask([passage.pair for _, passage in read])
        evidence: list[list[Evidence]] = [[] for _ in found]
        for (number, passage), raw in zip(read, answers, strict=True):
            answer = self.adjusted(passage.pair, raw)
            doubts = doubts_about(passage.pair) if self.settings.calibrate else []
            names = doubts or self.overruled_by(passage.pair, raw, answer)
            answer = with_doubt(answer) if doubts else answer
            evidence[number] += passage.evidence(self.name, raw, answer, names)
        return evidence

    def windows(self, passage: str) -> list[str]:
        if self.window_words is None:
            return [passage]
        groups: list[list[tuple[int, int]]] = []
        room = 0
        for span in split_sentences(passage):
            words = len(self.word.findall(passage, *span))
            if words > room or not groups:
                groups.append([])
                room = self.window_words
            groups[-1].append(span)
            room -= words
        return [self.window(passage, spans) for spans in groups] or [passage]

    def window(self, passage: str, sentences: list[tuple[int, int]]) -> str:
        return passage[sentences[0][0] : sentences[-1][1]]


class EmbeddedGroundingJudge(GroundingJudge):
    """A small one, whose network gives two numbers: not supported, and supported."""

    is_embedded = suits_hosts = True
    most_tokens: int
    network: type[Classifier] = Classifier
    tokenizer: str | None = None  # where the model has none of its own

    def __init__(self, name: str, settings: CheckSettings) -> None:
        super().__init__(name, settings)
        self.embedded = EmbeddedModel(
            self.model,
            settings,
            most_tokens=self.most_tokens,
            prompt=self.prompt,
            network=self.network,
            tokenizer=self.tokenizer,
        )

    def prompt(self, passage: str, claim: str) -> str | tuple[str, str]:
        raise NotImplementedError

    def weights(self) -> list[str]:
        return [self.model, self.tokenizer] if self.tokenizer else [self.model]

    def load(self) -> None:
        self.embedded.load()

    async def support(self, pairs: Sequence[Pair]) -> list[float]:
        return [max(yes for _, yes in windows) for windows in await self.embedded.read(pairs)]


def _two_way(supports: float) -> Probabilities:
    return Probabilities(supports, 0.0, 1 - supports)

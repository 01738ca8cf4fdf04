"""A cross-encoder for natural language inference (NLI), which scores pairs."""

import re
from collections.abc import Sequence
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.models.loading import load_weights, pretrained
from fr_hpc.validation.judges.embedded import EmbeddedModel
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings, embedded_judge

MOST_TOKENS = 512  # NLI models are trained on short pairs, whatever their files allow

# How models spell supports, contradicts and unrelated.
_LABELS = ("entail|support", "contradict|refute", "neutral|unrelated|not.enough|nei$")


class NLIModel(EmbeddedModel):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(embedded_judge(settings), settings, most_tokens=MOST_TOKENS)

    def inspect(self, tokenizer: Any) -> None:
        from transformers import AutoConfig

        config = load_weights(
            lambda **options: pretrained(AutoConfig, self.name, **options),
            f"the NLI model '{self.name}'",
        )
        self._columns = label_columns(self.name, config.id2label)
        self.most_tokens = min(tokenizer.model_max_length, MOST_TOKENS)

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        """Where a passage is read in windows, the most decided one answers."""
        return [
            min(map(self._in_our_order, windows), key=lambda answer: answer.unrelated)
            for windows in await self.read(pairs)
        ]

    def in_its_order(self, answer: Probabilities) -> list[float]:
        return [answer[self._columns.index(column)] for column in range(len(answer))]

    def _in_our_order(self, chances: list[float]) -> Probabilities:
        return Probabilities(*(chances[column] for column in self._columns))


def label_columns(name: str, labels: dict[int, str]) -> list[int]:
    """Which of the model's outputs mean supports, contradicts and unrelated."""
    columns = [
        int(column)
        for spelling in _LABELS
        for column, label in labels.items()
        if re.match(spelling, label, re.IGNORECASE)
    ]
    if len(labels) != 3 or sorted(columns) != [0, 1, 2]:
        raise SettingsError(
            f"nli_model: '{name}' has the labels {', '.join(labels.values())}. The judge needs a "
            "model whose three labels are entailment, contradiction and neutral."
        )
    return columns

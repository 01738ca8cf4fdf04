"""The caller's side of an embedded judge: it turns pairs into tokens, and holds no weights."""

import asyncio
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from fr_hpc.errors import RequestError
from fr_hpc.models.classifier import Classifier, TokenRow
from fr_hpc.models.loading import load_weights, pretrained
from fr_hpc.models.shared import Runner
from fr_hpc.models.special_tokens import defuser_for
from fr_hpc.models.tokens import WordByWord
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings

LEAST_PASSAGE_TOKENS = 64

# From a passage and a claim to what the model reads: one text, or a pair of texts.
Prompt = Callable[[str, str], str | tuple[str, str]]


class EmbeddedModel:
    def __init__(
        self,
        name: str,
        settings: CheckSettings,
        *,
        most_tokens: int,
        prompt: Prompt = lambda passage, claim: (passage, claim),
        network: type[Classifier] = Classifier,
        tokenizer: str | None = None,
    ) -> None:
        self.name, self.most_tokens = name, most_tokens
        self._prompt, self._tokenizer_name = prompt, tokenizer or name
        self.network = network
        self._runner = Runner(network, name, settings.device, settings.precision, is_judge=True)
        self._is_loaded = False

    def load(self) -> None:
        if self._is_loaded:
            return
        self.load_tokenizer()
        self._runner.load()
        self._is_loaded = True

    def load_tokenizer(self) -> Any:
        """All that `encode` needs."""
        tokenizer = _read_tokenizer(self._tokenizer_name)
        self.inspect(tokenizer)
        self._tokenizer = WordByWord(tokenizer.backend_tokenizer)
        self._defuse = defuser_for(tokenizer.backend_tokenizer)
        return tokenizer

    def inspect(self, tokenizer: Any) -> None:
        """A subclass's chance to refuse the model or adapt to it, before the weights load."""

    def in_its_order(self, answer: Probabilities) -> list[float]:
        """The outputs with which the network would give that answer."""
        return [1 - answer.supports, answer.supports]

    async def read(self, pairs: Sequence[Pair]) -> list[list[list[float]]]:
        """For each pair, the model's probabilities for each window of its passage."""
        if not self._is_loaded:
            await asyncio.to_thread(self.load)
        windows = self.encode(pairs)
        answers = iter(await self._runner.run([row for rows in windows for row in rows]))
        return [[next(answers) for _ in rows] for rows in windows]

    def encode(self, pairs: Sequence[Pair]) -> list[list[TokenRow]]:
        """Each pair's windows. Nothing is cut off: a passage that is too long is split."""
        pairs = [Pair(self._defuse(passage), self._defuse(claim)) for passage, claim in pairs]
        return [
            [row] if row.shape[1] <= self.most_tokens else self._split(pair)
            for pair, row in zip(pairs, self._rows(pairs), strict=True)
        ]

    def _rows(self, pairs: Sequence[Pair]) -> list[TokenRow]:
        encodings = self._tokenizer.encode([self._prompt(*pair) for pair in pairs])
        both = (array("i", e.ids) + array("i", self.network.segments(e)) for e in encodings)
        return [np.frombuffer(each, np.int32).reshape(2, -1) for each in both]

    def _split(self, pair: Pair) -> list[TokenRow]:
        passage, claim = pair
        claim_tokens = self._rows([Pair("", claim)])[0].shape[1]
        if claim_tokens > self.most_tokens - LEAST_PASSAGE_TOKENS:
            raise RequestError(
                f"A claim of {claim_tokens} tokens is too long for {self.name}, which reads "
                f'{self.most_tokens} with the evidence: "{claim[:60]}...". Split it, or use an '
                "LLM to extract the claims."
            )
        # Halves that overlap by a fifth, so that no statement is lost at the cut.
        length = len(passage) * 3 // 5
        first, second = self.encode([Pair(passage[:length], claim), Pair(passage[-length:], claim)])
        return first + second


@cache
def _read_tokenizer(name: str) -> Any:
    """Once for each process, as the weights are: it would cost each new checker over a second."""
    from transformers import AutoTokenizer

    tokenizer = load_weights(
        lambda **options: pretrained(AutoTokenizer, name, **options), f"the tokenizer of '{name}'"
    )
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer

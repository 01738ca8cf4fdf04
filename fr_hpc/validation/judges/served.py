"""Extractors and judges on the model servers that a worker starts."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fr_hpc.errors import JudgeError, SettingsError
from fr_hpc.loops import all_or_none
from fr_hpc.models.client import Reply, Request
from fr_hpc.validation import prompts
from fr_hpc.validation.claims.llm import WindowExtractor
from fr_hpc.validation.roles import Extractor, Pair, Probabilities

if TYPE_CHECKING:
    from fr_hpc.servers import Server

WINDOWS_PER_TEXT = 64  # the server's own concurrency is the cap over all texts


def served_extractor(server: "Server") -> Extractor:
    """Claims from a chat server, whose output is held to our schema."""
    if server.spec.api == "systemone":
        raise SettingsError(
            f"The server '{server.name}' is a decision model, which writes no text, so it "
            'extracts no claims. Set claims to a chat server or to "sentences".'
        )

    async def ask(request: Request) -> Reply:
        limits: dict[str, Any] = {"schema": request.schema, "max_tokens": request.max_tokens}
        return Reply(await server.chat(request.messages, **limits))

    return WindowExtractor(ask, WINDOWS_PER_TEXT)


class ServedJudge:
    """A judge that speaks whichever API the server does."""

    def __init__(self, server: "Server") -> None:
        self._server = server

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        claims_of: dict[str, list[str]] = {}
        for passage, claim in dict.fromkeys(pairs):
            claims_of.setdefault(passage, []).append(claim)
        # Pairs that share a passage follow each other, for a chat server's prefix cache.
        ordered = [Pair(passage, claim) for passage in claims_of for claim in claims_of[passage]]
        if await self._server.api() == "systemone":
            decided = await all_or_none(self._decide(*each) for each in claims_of.items())
            answers = [answer for answers in decided for answer in answers]
        else:
            answers = await all_or_none(map(self._choose, ordered))
        judged = dict(zip(ordered, answers, strict=True))
        return [judged[pair] for pair in pairs]

    async def _choose(self, pair: Pair) -> Probabilities:
        """One generated token, with probabilities from its logprobs."""
        messages = Request(prompts.CHOOSE, prompts.choice(pair.passage, pair.claim)).messages
        chances = await self._server.choose(messages, prompts.LETTERS)
        return Probabilities(*(chances[letter] for letter in prompts.LETTERS))

    async def _decide(self, passage: str, claims: Sequence[str]) -> list[Probabilities]:
        """The passage is the state, and the claims that need it are its questions."""
        questions = {f"q{n}": prompts.decision(claim) for n, claim in enumerate(claims)}
        answers = await self._server.decide(passage, questions)
        return [_read_answer(answers[name]) for name in questions]


served_judge = ServedJudge


def _read_answer(answer: dict[str, Any]) -> Probabilities:
    # Never its `confidence`, which each server computes in its own way.
    given = answer.get("probabilities")
    chances: list[Any] = [isinstance(given, dict) and given.get(label) for label in prompts.LABELS]
    # The slack is for rounding: kev gives four decimals.
    valid = all(isinstance(chance, int | float) and 0 <= chance < 1.001 for chance in chances)
    if not (valid and (total := math.fsum(chances)) > 0):
        raise JudgeError(
            f"The judge's answer has no usable probabilities: {str(answer)[:200]}", str(answer)
        )
    return Probabilities(*(chance / total for chance in chances))

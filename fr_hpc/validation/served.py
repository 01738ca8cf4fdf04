"""Extractors and judges on the model servers that a worker starts."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fr_hpc.errors import JudgeError, SettingsError
from fr_hpc.validation import prompts
from fr_hpc.validation.llm_claims import WindowExtractor
from fr_hpc.validation.loops import all_or_none
from fr_hpc.validation.providers.base import Reply, Request
from fr_hpc.validation.roles import Extractor, Judge, Pair, Probabilities

if TYPE_CHECKING:
    from fr_hpc.servers import Server

WINDOWS_PER_TEXT = 64  # the server's own concurrency is the cap over all texts


def served_extractor(server: "Server") -> Extractor:
    if server.spec.api == "systemone":
        raise SettingsError(
            f"The server '{server.name}' is a decision model, which writes no text, so it can't "
            'extract claims. Set claims to a chat server or to "sentences".'
        )

    async def ask(request: Request) -> Reply:
        messages = _messages(request.system, request.user)
        return Reply(
            await server.chat(messages, schema=request.schema, max_tokens=request.max_tokens)
        )

    return WindowExtractor(ask, WINDOWS_PER_TEXT)


def served_judge(server: "Server") -> Judge:
    return DecisionJudge(server) if server.spec.api == "systemone" else ChatJudge(server)


class ChatJudge:
    """One generated token for each pair, with probabilities from its logprobs."""

    def __init__(self, server: "Server") -> None:
        self._server = server

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        distinct = sorted(set(pairs))  # by passage, for the prefix cache
        judged = dict(zip(distinct, await all_or_none(map(self._judge, distinct)), strict=True))
        return [judged[pair] for pair in pairs]

    async def _judge(self, pair: Pair) -> Probabilities:
        messages = _messages(prompts.CHOOSE, prompts.choice(pair.passage, pair.claim))
        chances = await self._server.choose(messages, prompts.LETTERS)
        return _normalised([chances.get(letter, 0.0) for letter in prompts.LETTERS], chances)


class DecisionJudge:
    """A passage is the state, and the claims that need it are its questions."""

    def __init__(self, server: "Server") -> None:
        self._server = server

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        claims_of: dict[str, list[str]] = {}
        for pair in dict.fromkeys(pairs):
            claims_of.setdefault(pair.passage, []).append(pair.claim)
        judged: dict[Pair, Probabilities] = {}

        async def judge_passage(passage: str) -> None:
            claims = {f"q{n}": claim for n, claim in enumerate(claims_of[passage])}
            questions = {name: prompts.decision(claim) for name, claim in claims.items()}
            answers = await self._server.decide(passage, questions)
            for name, claim in claims.items():
                judged[Pair(passage, claim)] = _read_answer(answers.get(name))

        await all_or_none(map(judge_passage, claims_of))
        return [judged[pair] for pair in pairs]


def _messages(system: str, user: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def _read_answer(answer: Any) -> Probabilities:
    # Never its `confidence`, which each server computes in its own way.
    chances = answer.get("probabilities") if isinstance(answer, dict) else None
    if not isinstance(chances, dict):
        chances = {}
    return _normalised([chances.get(label) for label in prompts.LABELS], answer)


def _normalised(chances: Sequence[Any], answer: object) -> Probabilities:
    # The slack is for rounding: kev gives four decimals.
    valid = all(isinstance(chance, int | float) and 0 <= chance < 1.001 for chance in chances)
    if not (valid and (total := math.fsum(chances)) > 0):
        raise JudgeError(
            f"The judge's answer has no usable probabilities: {str(answer)[:200]}", str(answer)
        )
    return Probabilities(*(chance / total for chance in chances))

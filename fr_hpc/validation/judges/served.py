"""Extractors and judges on the model servers that a worker starts."""

import asyncio
import logging
import math
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from fr_hpc.errors import JudgeError, SettingsError
from fr_hpc.loops import PerLoop, all_or_none
from fr_hpc.models.client import Reply, Request
from fr_hpc.models.special_tokens import Defuse, defuse, defuser_of
from fr_hpc.validation import prompts
from fr_hpc.validation.claims.llm import WindowExtractor
from fr_hpc.validation.roles import Extractor, Pair, Probabilities

if TYPE_CHECKING:
    from fr_hpc.servers import Server, ServerSpec

_log = logging.getLogger(__name__)

_PLAIN_FACT = "The Varnby Bridge was opened in 1932."
WINDOWS_PER_TEXT = 64  # the server's own concurrency is the cap over all texts
# Their thinking can't be switched off. vLLM would force an answer from them, which means nothing.
_MUST_THINK = re.compile(r"gpt-oss|qwq|r1-distill|(?<!non)-thinking", re.IGNORECASE)
_THINKS_FIRST = (
    "{} thinks before it answers, so its first token is no verdict. Take a model "
    "that can answer at once, or name its URL under [factcheck.providers], which lets it think."
)


def check_can_judge(spec: "ServerSpec") -> None:
    if spec.api != "systemone" and _MUST_THINK.search(spec.model or ""):
        raise SettingsError(_THINKS_FIRST.format(spec.model))


def served_extractor(server: "Server") -> Extractor:
    """Claims from a chat server, whose output is held to our schema."""
    if server.spec.api == "systemone":
        raise SettingsError(
            f"The server '{server.name}' is a decision model, which writes no text, so it "
            'extracts no claims. Set claims to a chat server or to "sentences".'
        )
    defuse_own = defuser_of(server.spec.hub_models())

    async def ask(request: Request) -> Reply:
        request = request._replace(user=defuse_own(request.user))
        limits: dict[str, Any] = {"schema": request.schema, "max_tokens": request.max_tokens}
        return Reply(await server.chat(request.messages, **limits))

    return WindowExtractor(ask, WINDOWS_PER_TEXT)


class ServedJudge:
    """A judge that speaks whichever API the server does."""

    reads_subject = True

    def __init__(self, server: "Server") -> None:
        self._server = server
        self._minds_details: bool | None = None  # until it has been tried
        self._trying = PerLoop(asyncio.Lock)

    async def is_chat(self) -> bool:
        return await self._server.api() == "chat"

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        if await self.is_chat():
            return await all_or_none(map(self._check, pairs))
        by_passage: dict[str, list[Pair]] = {}
        for pair in dict.fromkeys(pairs):
            by_passage.setdefault(pair.passage, []).append(pair)
        ordered = [pair for own in by_passage.values() for pair in own]
        decided = await all_or_none(self._decide(*each) for each in by_passage.items())
        judged = dict(zip(ordered, chain.from_iterable(decided), strict=True))
        return [judged[pair] for pair in pairs]

    async def point_at(self, pair: Pair, side: str, count: int) -> int:
        """Which of its `count` sources supports, or contradicts, the claim. `count` means none."""
        letters = prompts.LETTERS[: count + 1]
        chances = await self._choose(pair, prompts.WHICH[side].format(letters[-1]), letters)
        return letters.index(max(letters, key=chances.__getitem__))

    async def _check(self, pair: Pair) -> Probabilities:
        async def chance(side: str) -> float:
            chances = await self._choose(pair, prompts.WHETHER[side], ("Yes", "yes", "No", "no"))
            return min(1.0, chances["Yes"] + chances["yes"])

        supports = await chance("supports")
        against = await chance("contradicts") if supports < 0.5 else 0.0
        return Probabilities(supports, (1 - supports) * against, (1 - supports) * (1 - against))

    @cached_property
    def _defuse_own(self) -> Defuse:
        return defuser_of(self._server.spec.hub_models())

    async def _choose(self, pair: Pair, question: str, options: Sequence[str]) -> dict[str, float]:
        """One generated token, with probabilities from its logprobs."""
        prompt = self._defuse_own(prompts.checking(*pair, pair.subject, question))
        try:
            return await self._server.choose(Request(prompts.CHECK, prompt).messages, options)
        except JudgeError as error:
            # A server holds thinking back from the text, or passes on the tag that opens it.
            if (error.reply or "").strip()[:1] not in ("", "<", "◁"):
                raise
            name = self._server.spec.model or self._server.name
            raise JudgeError(_THINKS_FIRST.format(name), error.reply) from None

    async def _decide(self, passage: str, pairs: Sequence[Pair]) -> list[Probabilities]:
        """The passage is the state, and the claims that need it are its questions."""
        claims = [(pair.claim, pair.subject) for pair in pairs]
        questions = {f"q{n}": prompts.relation(*claim) for n, claim in enumerate(claims)}
        if await self._can_tell_details():
            questions |= {f"d{n}": prompts.added_detail(*claim) for n, claim in enumerate(claims)}
        answers = await self._server.decide(defuse(passage), questions)
        return [_verdict(answers[f"q{n}"], answers.get(f"d{n}")) for n in range(len(claims))]

    async def _can_tell_details(self) -> bool:
        """A model that finds added details in a word-for-word copy would ground nothing."""
        async with self._trying.get():
            if self._minds_details is None:
                # With two questions, the same trip shows whether they may share a request.
                both = {"q": prompts.relation(_PLAIN_FACT), "d": prompts.added_detail(_PLAIN_FACT)}
                answer = (await self._server.decide(_PLAIN_FACT, both))["d"]
                self._minds_details = _chance(answer.get("noul"), answer) <= 0.5
                if not self._minds_details:
                    _log.warning("The judge fails the question on details, which is left out.")
        return self._minds_details


def _verdict(relation: dict[str, Any], added_detail: dict[str, Any] | None) -> Probabilities:
    # Never the answer's `confidence`, which each server computes in its own way.
    given = relation.get("probabilities")
    given = given if isinstance(given, dict) else {}
    chances = [_chance(given.get(name), relation) for name in prompts.RELATIONS]
    if not (total := math.fsum(chances)):
        raise _unusable(relation)
    entailment, _, contradiction = (chance / total for chance in chances)
    # The question was measured at a threshold of 0.5, so only a yes takes support away.
    if added_detail is not None and (yes := _chance(added_detail.get("noul"), added_detail)) > 0.5:
        entailment = min(entailment, 1 - yes)
    return Probabilities(entailment, contradiction, max(0.0, 1 - entailment - contradiction))


def _chance(given: Any, answer: object) -> float:
    # The slack is for rounding: kev gives four decimals.
    if not (isinstance(given, int | float) and 0 <= given < 1.001):
        raise _unusable(answer)
    return min(float(given), 1.0)


def _unusable(answer: object) -> JudgeError:
    return JudgeError(f"The judge gave no usable probabilities: {answer!s:.200}", str(answer))

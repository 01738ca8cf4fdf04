"""A judge for any LLM: one request for a claim and its passages."""

import bisect
import itertools
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from fr_hpc.errors import CheckError, JudgeError
from fr_hpc.loops import all_or_none
from fr_hpc.models.client import Reply, Request, Token
from fr_hpc.models.providers import LLMProvider, as_provider
from fr_hpc.validation import prompts
from fr_hpc.validation.replies import UnreadableError, after_thoughts, ask_until_read, read_list
from fr_hpc.validation.roles import Pair, Probabilities

PASSAGES_PER_REQUEST = 10
TOKENS_PER_VERDICT = 48  # about twice what one takes
# Ollama's logprobs ignore the schema. Below this the model meant to write something else.
LEAST_LABEL_MASS = 0.1

_LABELS = list(prompts.LABELS)
_LABEL = re.compile("|".join(_LABELS))
_HAS_LABEL = re.compile(f"{_LABEL.pattern}|polarity", re.I)
_VERDICT = re.compile(rf"polarity\W+(?:{_LABEL.pattern})", re.I)
_LABEL_IN_REPLY = re.compile(r'"polarity"\s*:\s*"')


class LLMJudge:
    """Probabilities come from logprobs where the provider has them, else from the model's word."""

    reads_subject = True

    def __init__(self, provider: LLMProvider) -> None:
        self._ask = as_provider(provider).ask

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        by_claim: dict[tuple[str, str], dict[str, Pair]] = {}
        for pair in pairs:
            by_claim.setdefault((pair.claim, pair.subject), {})[pair.passage] = pair
        judged: dict[Pair, Probabilities] = {}

        async def judge_claim(claim: tuple[str, str], own: dict[str, Pair]) -> None:
            for group in _groups(list(own), is_each_alone=any(map(_VERDICT.search, claim))):
                answers = await self._judge_group(group, *claim)
                judged.update(zip([own[passage] for passage in group], answers, strict=True))

        await all_or_none(judge_claim(*each) for each in by_claim.items())
        return [judged[pair] for pair in pairs]

    async def _judge_group(
        self, passages: Sequence[str], claim: str, subject: str
    ) -> list[Probabilities]:
        request = Request(
            prompts.JUDGE,
            prompts.judging(passages, claim, subject),
            max_tokens=64 + TOKENS_PER_VERDICT * len(passages),
            schema=prompts.JUDGE_SCHEMA,
            logprobs=True,
        )
        may_quote = any(map(_VERDICT.search, (*passages, claim, subject)))
        read = partial(_read, count=len(passages), may_quote=may_quote)
        try:
            return await ask_until_read(self._ask, request, read, JudgeError, "verdict")
        except CheckError:
            if len(passages) == 1:
                raise
        return [(await self._judge_group([passage], claim, subject))[0] for passage in passages]


def _groups(passages: Sequence[str], is_each_alone: bool) -> list[list[str]]:
    """A passage that could pass for a verdict goes alone, where it can answer for no other."""
    if is_each_alone:
        return [[passage] for passage in passages]
    alone = [[passage] for passage in passages if _HAS_LABEL.search(passage)]
    rest = [passage for passage in passages if not _HAS_LABEL.search(passage)]
    starts = range(0, len(rest), PASSAGES_PER_REQUEST)
    return [rest[start : start + PASSAGES_PER_REQUEST] for start in starts] + alone


def _read(reply: Reply, count: int, may_quote: bool) -> list[Probabilities]:
    """`may_quote` says that the user's own text holds a verdict."""
    verdicts = read_list(reply.text, "verdicts")
    if not all(isinstance(verdict, dict) for verdict in verdicts):
        raise UnreadableError("an entry is not an object")
    indices = [str(verdict.get("index")) for verdict in verdicts]
    expected = [str(index) for index in range(count)]
    if len(indices) == len(expected) == 1:  # whatever the model calls it
        indices = expected
    if sorted(indices) != sorted(expected):
        raise UnreadableError(f"it needs exactly one entry for each index: {', '.join(expected)}")
    computed = _from_logprobs(reply.tokens)
    if len(computed) != len(verdicts):
        computed = [None] * len(verdicts)
    answers = {}
    for index, verdict, probabilities in zip(indices, verdicts, computed, strict=True):
        label = str(verdict.get("polarity")).strip().lower()
        if label not in _LABELS:
            raise UnreadableError(f"a polarity is none of {', '.join(_LABELS)}")
        answers[index] = probabilities or _from_word(label, verdict.get("confidence"))
    _refuse_rivals(reply.text, {str(v["polarity"]).strip().lower() for v in verdicts}, may_quote)
    return [answers[index] for index in expected]


def _refuse_rivals(reply: str, labels: set[str], may_quote: bool) -> None:
    """The words around the JSON may hold the model's own verdict, and the JSON a quoted one."""
    if labels == {"unrelated"} and not may_quote:  # "It neither supports nor contradicts it."
        return
    if set(_LABEL.findall((reply if may_quote else after_thoughts(reply)).lower())) - labels:
        raise UnreadableError("it names rival verdicts")


def _from_word(label: str, stated: Any) -> Probabilities:
    """Doubt counts as unrelated, never as the opposite verdict."""
    if label == "unrelated":
        return Probabilities(0.0, 0.0, 1.0)
    try:
        confidence = float(str(stated).strip().removesuffix("%"))
    except ValueError:
        confidence = math.nan
    if 10 < confidence <= 100 or str(stated).strip().endswith(
        "%"
    ):  # up to 10, any scale is a guess
        confidence /= 100
    if not 0 <= confidence <= 1:
        raise UnreadableError("a confidence is not a number from 0 to 1")
    if label == "supports":
        return Probabilities(confidence, 0.0, 1 - confidence)
    return Probabilities(0.0, confidence, 1 - confidence)


def _from_logprobs(tokens: Sequence[Token]) -> list[Probabilities | None]:
    """For each label in the reply, the chances of all three at the token where it begins."""
    text = "".join(token.text for token in tokens)
    starts = [0, *itertools.accumulate(len(token.text) for token in tokens)]
    found: list[Probabilities | None] = []
    for label in _LABEL_IN_REPLY.finditer(text):
        place = min(bisect.bisect_right(starts, label.end()), len(tokens)) - 1
        lead = text[starts[place] : label.end()]  # the token may begin with the quotation mark
        masses = [0.0] * len(_LABELS)
        for token, logprob in tokens[place].logprobs.items():
            begun = token.removeprefix(lead).strip(' ",').lower()
            if begun and token.startswith(lead) and -math.inf < logprob < 1e-3:
                for n, name in enumerate(_LABELS):
                    masses[n] += math.exp(logprob) if name.startswith(begun) else 0.0
        total = sum(masses)
        is_sound = total >= LEAST_LABEL_MASS
        found.append(Probabilities(*(mass / total for mass in masses)) if is_sound else None)
    return found

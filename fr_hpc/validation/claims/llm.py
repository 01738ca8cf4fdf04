"""Claims found by an LLM, a window of numbered sentences at a time.

It sees every sentence, with its headings and lead-ins. Only thinking and code are kept from it.
"""

import asyncio
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fr_hpc.errors import CheckError, ExtractionError, FatalRequestError
from fr_hpc.loops import all_or_none
from fr_hpc.models.client import Reply, Request
from fr_hpc.models.providers import LLMProvider, as_provider
from fr_hpc.validation import prompts
from fr_hpc.validation.claims.answer import read_answer
from fr_hpc.validation.claims.sentences import every_sentence
from fr_hpc.validation.replies import Ask, UnreadableError, ask_until_read, read_list
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.subject import Conversation

# A window, its context and its claims fit in 4,096 tokens, and models skip little at this length.
WINDOW_CHARS = 2000
WINDOW_SENTENCES = 20
EARLIER_CHARS = 500
QUESTION_CHARS = 2000
LEAST_LIKENESS = 50  # of 100, between a claim that names no sentence and the one it is tied to


class _Sentence(NamedTuple):
    """A sentence, or a part of one that is longer than a window."""

    text: str
    earlier: str  # the end of the sentences before it
    span: tuple[int, int] | None  # of the whole sentence


class WindowExtractor:
    """An Extractor over any way of asking a model, with `max_concurrent` windows under way."""

    def __init__(self, ask: Ask, max_concurrent: int) -> None:
        self._ask = ask
        self._max_concurrent = max_concurrent

    async def extract(self, text: str, question: str | None = None) -> list[Claim]:
        return await self.extract_within(text, Conversation(question))

    async def extract_within(self, text: str, conversation: Conversation) -> list[Claim]:
        slots = asyncio.Semaphore(self._max_concurrent)
        windows = list(_windows(_sentences(text, conversation)))
        question = _shorten(conversation.question)

        async def claims_in(window: Sequence[_Sentence]) -> list[Claim]:
            async with slots:
                return await self._claims_in(window, question)

        found = await all_or_none(claims_in(window) for window in windows)
        whole = (_with_lost_numbers(*each, text) for each in zip(found, windows, strict=True))
        return list(dict.fromkeys(claim for claims in whole for claim in claims))

    async def _claims_in(self, window: Sequence[_Sentence], question: str | None) -> list[Claim]:
        sentences = [sentence.text for sentence in window]
        request = Request(
            prompts.EXTRACT,
            prompts.extraction(sentences, window[0].earlier, question),
            # A token for each byte leaves room to say everything about four times over.
            max_tokens=256 + sum(len(each.encode(errors="replace")) + 16 for each in sentences),
            schema=prompts.EXTRACT_SCHEMA,
        )
        try:
            return await ask_until_read(
                self._ask, request, lambda reply: _read(reply, window), ExtractionError, "claims"
            )
        except CheckError as error:
            if len(window) == 1 or isinstance(error, FatalRequestError):
                raise
        # Half as much may fit the model's context, its token limit or its attention.
        middle = len(window) // 2
        first = await self._claims_in(window[:middle], question)
        return first + await self._claims_in(window[middle:], question)


class LLMExtractor(WindowExtractor):
    """Atomic claims that stand alone, from any LLMProvider."""

    def __init__(self, provider: LLMProvider, max_concurrent: int = 5) -> None:
        super().__init__(as_provider(provider).ask, max_concurrent)


def _shorten(question: str) -> str:
    """A question can be a whole prompt, whose two ends say what was asked."""
    if len(question) <= QUESTION_CHARS:
        return question
    return f"{question[: QUESTION_CHARS // 2]} … {question[-QUESTION_CHARS // 2 :]}"


def _sentences(text: str, conversation: Conversation) -> Iterator[_Sentence]:
    earlier = conversation.transcript[-2 * EARLIER_CHARS :]
    for claim in every_sentence(read_answer(text), conversation):
        is_long = len(claim.text) > WINDOW_CHARS
        for part in textwrap.wrap(claim.text, WINDOW_CHARS) if is_long else [claim.text]:
            yield _Sentence(part, earlier, claim.span)
            earlier = f"{earlier} {part}"[-EARLIER_CHARS:].strip()


def _windows(sentences: Iterator[_Sentence]) -> Iterator[list[_Sentence]]:
    window: list[_Sentence] = []
    chars = 0
    for sentence in sentences:
        if window and (
            chars + len(sentence.text) > WINDOW_CHARS or len(window) == WINDOW_SENTENCES
        ):
            yield window
            window, chars = [], 0
        window.append(sentence)
        chars += len(sentence.text)
    if window:
        yield window


def _read(reply: Reply, window: Sequence[_Sentence]) -> list[Claim]:
    claims = []
    for item in read_list(reply.text, "claims"):
        fields = item if isinstance(item, dict) else {"claim": item}
        claim = fields.get("claim", fields.get("text"))
        if not (isinstance(claim, str) and any(map(str.isalnum, claim))):
            raise UnreadableError('an entry has no text under "claim"')
        # JSON can escape half a surrogate pair, which no file could then hold.
        claim = claim.strip().encode(errors="replace").decode()
        claims.append(Claim(claim, _span(fields.get("sentence"), claim, window)))
    return claims


def _with_lost_numbers(claims: list[Claim], window: Sequence[_Sentence], text: str) -> list[Claim]:
    """Where a sentence's claims leave out one of its numbers, the sentence is a claim as well.

    Otherwise a wrong date would pass, in a sentence that looks as if it had been checked.
    """
    kept = _numbers(" ".join(claim.text for claim in claims))
    claimed = {claim.span for claim in claims}
    whole = [
        Claim(sentence.text, span)
        for sentence in window
        if (span := sentence.span) and span in claimed
        if (lost := _numbers(sentence.text) - kept) and lost & _numbers(text[slice(*span)])
    ]
    return _in_order(claims + whole)


def _numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+", re.sub(r",(?<=\d,)(?=\d{3})", "", text)))


def _in_order(claims: list[Claim]) -> list[Claim]:
    is_known = all(claim.span for claim in claims)
    return sorted(claims, key=lambda claim: claim.span or (0, 0)) if is_known else claims


def _span(named: Any, claim: str, window: Sequence[_Sentence]) -> tuple[int, int] | None:
    """The span of the sentence that the model numbered or quoted, or else of the most alike."""
    number = str(named).strip()
    if number.isdecimal() and len(number) < 5 and 1 <= int(number) <= len(window):
        return window[int(number) - 1].span
    if len(window) == 1:
        return window[0].span

    from rapidfuzz import fuzz, utils

    def likeness(wanted: str, sentence: _Sentence) -> tuple[float, float]:
        return (
            fuzz.WRatio(wanted, sentence.text, processor=utils.default_process),
            fuzz.ratio(wanted, sentence.text),
        )

    quoted = named if isinstance(named, str) and any(map(str.isalpha, named)) else claim
    best = max(window, key=lambda sentence: likeness(quoted[:WINDOW_CHARS], sentence))
    return best.span if likeness(quoted[:WINDOW_CHARS], best)[0] >= LEAST_LIKENESS else None

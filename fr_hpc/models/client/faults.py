"""The one rule for a failed request: stop, blame the request, or wait and try again."""

import asyncio
import email.utils
import itertools
import random
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, TypeVar
from urllib.parse import quote, unquote, urlsplit

from fr_hpc.errors import BackendError, FrhpcError, RequestError

T = TypeVar("T")

FIRST_WAIT_S = 0.5
LONGEST_BACKOFF_S = 30.0
LONGEST_RETRY_AFTER_S = 300.0

# The status alone doesn't tell: Gemini answers a bad key with 400, Anthropic an empty account or a
# spending cap with 400, and OpenAI and Gemini those with 429.
_BAD_KEY = re.compile(r"api[ _-]key", re.I)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance|usage limits|billing.hard.limit|spend(ing)?[ _](cap|limit)",
    re.I,
)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid) model|model:? \S+ (is |was |has been )?"
    r"(not found|does not exist|deprecated|retired|decommissioned|shut down|no longer)",
    re.I,
)


@dataclass(eq=False)
class Fault(Exception):
    """One failed attempt, whichever SDK or connection made it."""

    message: str
    status: int | None = None
    retry_after: str | None = None  # the header
    was_sent: bool = True
    cost: int = 1  # in attempts; 0 where the endpoint is known to be busy or restarting
    is_endpoint_well: bool = False  # it has answered another request since

    @classmethod
    def of(cls, error: Exception) -> "Fault":
        if isinstance(error, Fault):
            return error
        response = getattr(error, "response", None)
        codes = [
            getattr(holder, name, None)
            for holder in (error, response)
            for name in ("status_code", "code", "status")
        ]
        status = next((code for code in codes if isinstance(code, int) and 400 <= code < 600), None)
        message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        headers = getattr(response, "headers", None) or getattr(error, "headers", None) or {}
        return cls(message, status, headers.get("Retry-After"))

    def __str__(self) -> str:
        return self.message[:500]

    @property
    def blames_request(self) -> bool:
        return self.status in (400, 413, 422)

    @property
    def is_busy(self) -> bool:
        return self.status in (429, 503, 529)

    def refuses(self, words: str) -> bool:
        """Whether it turns down the part of the request that the pattern `words` names."""
        return self.status in (400, 403, 422) and bool(re.search(words, self.message, re.I))

    def lasting_problem(self) -> str | None:
        """What is wrong and its fix, where neither waiting nor another text would help."""
        status, message = self.status, self.message
        if status is None or self.is_endpoint_well or not self.cost:
            return None
        if status == 402 or _NO_CREDIT.search(message):
            return (
                "the account has no credit left, or has reached its spending cap. See its billing."
            )
        if status in (401, 403) or (status == 400 and _BAD_KEY.search(message)):
            return "the API key was refused. Check the key (a job's `key_env`) and what it may use."
        if status in (404, 405, 410, 501) or (status == 400 and _BAD_MODEL.search(message)):
            return "the model or route is unknown or retired. Check the model's name and the URL."
        if self.retry_after_s > LONGEST_RETRY_AFTER_S:
            return f"it asks for a wait of {self.retry_after_s:.0f} s. Try again after that."
        return None

    @property
    def retry_after_s(self) -> float:
        if self.retry_after is None:
            # Gemini says it in the body, as a google.rpc.RetryInfo.
            delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", self.message)
            return float(delay[1]) if delay else 0
        if re.fullmatch(r"\s*\d+(\.\d+)?\s*", self.retry_after):
            return float(self.retry_after)
        with suppress(ValueError):
            return email.utils.parsedate_to_datetime(self.retry_after).timestamp() - time.time()
        return 0

    def wait_s(self, earlier_waits: int, scale: float) -> float:
        backoff_s = scale * min(FIRST_WAIT_S * 2.0 ** min(earlier_waits, 16), LONGEST_BACKOFF_S)
        # The jitter only lengthens the wait, so Retry-After is never undercut.
        return max(backoff_s, self.retry_after_s) * random.uniform(1, 1.25)


def without_path(words: str, url: str) -> str:
    """A gateway's path may hold a token, and both libraries and error pages repeat it."""
    path = urlsplit(url).path.rstrip("/").removesuffix("/v1")
    for spelling in filter(None, (path, unquote(path), quote(path))):
        words = words.replace(spelling, "/...")
    return words


class Client:
    """The base of providers and servers. A subclass's `str` names its model in errors."""

    _failure: ClassVar[type[BackendError]]
    _lasting_failure: ClassVar[type[BackendError]]
    _wait_scale: ClassVar[float] = 1
    _retries: int
    _timeout_s: float | None = None  # of one attempt
    given_url: str = ""  # whose path no error may show

    async def _retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Raises RequestError where the request is at fault, or else a BackendError."""
        failures, waits = 0, itertools.count()
        while True:
            try:
                if self._timeout_s is None:
                    return await attempt()
                async with asyncio.timeout(self._timeout_s):
                    return await attempt()
            except FrhpcError:
                raise
            except Exception as error:
                fault = Fault.of(error)
                fault.message = without_path(fault.message, self.given_url)
                failures += fault.cost
                if problem := fault.lasting_problem():
                    words = f"Can't use {self}: {problem} It said: {fault}"
                    raise self._lasting_failure(words) from error
                if fault.blames_request or (fault.is_endpoint_well and failures > self._retries):
                    raise RequestError(f"{self} refused this request: {fault}") from error
                if failures > self._retries:
                    limit = f" of up to {self._timeout_s:g} s" if self._timeout_s else ""
                    raise self._failure(
                        f"{self} gave no answer in {failures} attempts{limit}. Check that it is "
                        f"up. The last fault: {fault}"
                    ) from error
            await asyncio.sleep(fault.wait_s(next(waits), self._wait_scale))

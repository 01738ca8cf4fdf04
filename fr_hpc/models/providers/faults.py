"""Read any SDK's exception: is it lasting, this request's fault, or an outage to wait out?"""

import email.utils
import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass

FIRST_WAIT_S = 0.5
LONGEST_BACKOFF_S = 30.0
LONGEST_RETRY_AFTER_S = 300.0

# Gemini answers a bad key with 400, Anthropic an empty account with 400, and OpenAI that with 429.
_BAD_KEY = re.compile(r"api[ _-]key", re.I)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.I)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid) model|model \S+ (not found|does not exist)",
    re.I,
)


@dataclass(frozen=True)
class Fault:
    status: int | None
    message: str
    retry_after_s: float | None

    @classmethod
    def of(cls, error: Exception) -> "Fault":
        response = getattr(error, "response", None)
        codes = [
            getattr(holder, name, None)
            for holder in (error, response)
            for name in ("status_code", "code", "status")
        ]
        status = next((code for code in codes if isinstance(code, int) and 400 <= code < 600), None)
        message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        headers = getattr(response, "headers", None) or getattr(error, "headers", None) or {}
        return cls(status, message, _retry_after_s(headers.get("Retry-After"), message))

    def __str__(self) -> str:
        return self.message[:500]

    @property
    def blames_request(self) -> bool:
        return self.status in (400, 413, 422)

    def refuses(self, words: str) -> bool:
        """Whether it turns down the part of the request that the pattern `words` names."""
        return self.status in (400, 403, 422) and bool(re.search(words, self.message, re.I))

    def lasting_problem(self) -> str | None:
        """What is wrong and its fix, where neither waiting nor another text would help."""
        if self.status is None:
            return None
        if self.status == 402 or _NO_CREDIT.search(self.message):
            return "has no credit left. Check the account's billing."
        if self.status in (401, 403) or (self.status == 400 and _BAD_KEY.search(self.message)):
            return "refused the API key. Check the key and what it may use."
        if self.status in (404, 405) or (self.status == 400 and _BAD_MODEL.search(self.message)):
            return "was not found. Check the model's name and the client's URL."
        if (self.retry_after_s or 0) > LONGEST_RETRY_AFTER_S:
            return f"asks for a wait of {self.retry_after_s:.0f} s. Try again after that."
        return None

    def wait_s(self, outages: int) -> float:
        backoff_s = min(FIRST_WAIT_S * 2.0 ** min(outages - 1, 16), LONGEST_BACKOFF_S)
        # The jitter only lengthens the wait, so Retry-After is never undercut.
        return max(backoff_s, self.retry_after_s or 0) * random.uniform(1, 1.25)


def _retry_after_s(header: str | None, message: str) -> float | None:
    if header is None:
        # Gemini says it in the body, as a google.rpc.RetryInfo.
        delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", message)
        return float(delay[1]) if delay else None
    if re.fullmatch(r"\s*\d+(\.\d+)?\s*", header):
        return float(header)
    with suppress(ValueError):
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    return None
